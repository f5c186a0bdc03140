"""The docstring entries that the forests have in common."""

FOREST_ENTRIES = """
n_estimators : int, default=100
    The number of trees. More trees take longer, and do not overfit.
max_samples : int or float, default=None
    How many rows each tree draws with ``bootstrap=True``: a count, a fraction of the total sample weight, or with None
    as many as there are.
oob_score : bool or callable, default=False
    Score each row by the trees that did not draw it, which needs ``bootstrap=True``. True uses accuracy or R², and a
    callable is used as ``metric(y_true, y_predicted)``.
verbose : int, default=0
    If positive, show a progress bar.
warm_start : bool, default=False
    Keep the trees of the last fit, and add new ones until there are `n_estimators`. The features and the classes must
    be the same.
class_weight : dict, list of dict, "balanced" or "balanced_subsample", default=None
    A weight for each class label, which multiplies the sample weights. Several outputs take a list of dicts.
    "balanced" weights each class by the inverse of its frequency, and "balanced_subsample" does so within each tree's
    bootstrap sample.
keep_rows : bool, default=False
    Keep a copy of the training rows in the model, which `predict_quantiles` needs.
estimator_ : decision tree
    An unfitted tree of the kind that the forest grows.
estimators_ : list of decision trees
    The fitted trees. Slicing, extending or replacing the list changes the forest, as long as every tree has the
    forest's features, categories and classes.
estimators_samples_ : list of ndarray
    The rows that each tree drew, with repeats.
oob_score_ : float
    The out-of-bag score, if `oob_score` is set. Rows that every tree drew are left out.
oob_decision_function_ : ndarray of shape (n_samples, n_classes) or (n_samples, n_classes, n_outputs)
    The out-of-bag class probabilities, if `oob_score` is set. They are NaN for a row that every tree drew.
oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
    The out-of-bag predictions, if `oob_score` is set. They are NaN for a row that every tree drew.
"""


def bootstrap_entry(*, default: bool) -> str:
    """The entry for `bootstrap`, whose default differs between the forests."""
    return f"""
bootstrap : bool, default={default}
    If True, each tree learns from rows drawn with replacement, in proportion to their weights. If False, each tree
    gets every row with its weight.
"""
