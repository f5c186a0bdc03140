"""Every estimator beside scikit-learn's, on inputs that the headline suites leave out."""
