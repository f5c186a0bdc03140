"""`soop.to_sklearn`: a fitted model as the scikit-learn estimator of the same name, which is called its twin."""
