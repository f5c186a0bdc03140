"""Docstring entries that the linear models share."""

ENTRIES = """
fit_intercept : bool, default=True
    Whether to fit an intercept. If False, it is 0.
class_weight : dict or "balanced", default=None
    A factor for the weights of each class's rows, as ``{label: factor}``. "balanced" gives every class the same total
    weight.
verbose : int, default=0
    If positive, show a count of the iterations.
copy_X : bool, default=True
    False permits `fit` to overwrite `X`. It never needs to, so both values act alike.
positive : bool, default=False
    Whether to keep every coefficient at 0 or above.
self : object
    The fitted estimator.
"""

CLASSIFIER_ENTRIES = """
y : array-like of shape (n_samples,)
    The class labels.
coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    The coefficients. With two classes there is one row, which scores ``classes_[1]``.
intercept_ : ndarray of shape (1,) or (n_classes,)
    The intercept of each row of `coef_`.
"""

LEAST_SQUARES_ENTRIES = """
y : array-like of shape (n_samples,) or (n_samples, n_targets)
    The targets.
coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    The coefficients.
intercept_ : float or ndarray of shape (n_targets,)
    The intercept of each target.
"""

SVM_ENTRIES = """
C : float, default=1.0
    The weight of the loss against the penalty. A smaller value gives a simpler model.
dual : "auto" or bool, default="auto"
    False takes Newton or L-BFGS steps on the coefficients. True is coordinate descent on the dual, which hands over to
    those steps if it converges slowly, as it does on unscaled columns. "auto" chooses by the shape of the data. All
    reach the same minimum.
tol : float, default=1e-4
    The fit ends when the objective is within a fraction of about ``100 * tol**2`` of its minimum for a squared loss,
    or ``tol / 10`` for the others.
intercept_scaling : float, default=1
    The intercept is penalized like the coefficient of a column of this value, so a larger value penalizes it less.
random_state : int, RandomState instance or None, default=None
    The seed for the order of coordinate descent.
max_iter : int, default=1000
    The most iterations. One iteration is a Hessian with the steps taken from it, or a pass over the dual.
n_iter_ : int
    The number of iterations, or the largest number among the classes.
"""
