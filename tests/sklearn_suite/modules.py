"""The test modules of scikit-learn that are run against soop, by the short names used here."""

_HISTOGRAM = "sklearn.ensemble._hist_gradient_boosting.tests"

MODULES = {
    "test_tree": "sklearn.tree.tests.test_tree",
    "test_split": "sklearn.tree.tests.test_split",
    "test_monotonic_tree": "sklearn.tree.tests.test_monotonic_tree",
    "test_export": "sklearn.tree.tests.test_export",
    "test_forest": "sklearn.ensemble.tests.test_forest",
    "test_bagging": "sklearn.ensemble.tests.test_bagging",
    "test_weight_boosting": "sklearn.ensemble.tests.test_weight_boosting",
    "test_voting": "sklearn.ensemble.tests.test_voting",
    "test_stacking": "sklearn.ensemble.tests.test_stacking",
    "test_iforest": "sklearn.ensemble.tests.test_iforest",
    "ensemble_common": "sklearn.ensemble.tests.test_common",
    "test_gradient_boosting": "sklearn.ensemble.tests.test_gradient_boosting",
    "hist_gradient_boosting": f"{_HISTOGRAM}.test_gradient_boosting",
    "hist_monotonic_constraints": f"{_HISTOGRAM}.test_monotonic_constraints",
    "hist_warm_start": f"{_HISTOGRAM}.test_warm_start",
    "test_partial_dependence": "sklearn.inspection.tests.test_partial_dependence",
    "plot_partial_dependence": "sklearn.inspection._plot.tests.test_plot_partial_dependence",
    "test_svm": "sklearn.svm.tests.test_svm",
    "svm_sparse": "sklearn.svm.tests.test_sparse",
    "test_naive_bayes": "sklearn.tests.test_naive_bayes",
    "test_logistic": "sklearn.linear_model.tests.test_logistic",
    "test_ridge": "sklearn.linear_model.tests.test_ridge",
    "coordinate_descent": "sklearn.linear_model.tests.test_coordinate_descent",
    "sparse_coordinate_descent": "sklearn.linear_model.tests.test_sparse_coordinate_descent",
    "linear_base": "sklearn.linear_model.tests.test_base",
}

# These take long and fit only scikit-learn's own models, so they say nothing about soop.
DESELECTED = {
    "test_lbfgs_solver_consistency",
    "test_linear_models_cv_fit_with_loky",
    "test_ridge_gcv_vs_ridge_loo_cv",
    "test_regularization_limits_ridge_gcv",
    "test_regularization_limits_ridge_classifier_gcv",
}
