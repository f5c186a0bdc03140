"""Docstring entries that the naive Bayes classifiers share."""

NAIVE_BAYES_ENTRIES = """
alpha : float or array-like of shape (n_features,), default=1.0
    The additive (Laplace) smoothing, which is added to every count. An array gives each column its own.
force_alpha : bool, default=True
    If False, an `alpha` below 1e-10 is raised to 1e-10, with a warning.
fit_prior : bool, default=True
    Whether the priors are the classes' frequencies. If False, they are equal.
class_prior : array-like of shape (n_classes,), default=None
    The prior probability of each class. If given, it overrides `fit_prior`.
y : array-like of shape (n_samples,)
    The class labels.
class_count_ : ndarray of shape (n_classes,)
    The total weight of the rows of each class.
class_log_prior_ : ndarray of shape (n_classes,)
    The logarithm of each class's prior probability.
feature_count_ : ndarray of shape (n_classes, n_features)
    The weighted sum of each column over the rows of each class.
"""
