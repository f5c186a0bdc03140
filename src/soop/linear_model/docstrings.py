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

RIDGE_ENTRIES = """
alpha : float or array-like of shape (n_targets,), default=1.0
    The strength of the penalty, for all targets or for each. A larger value gives a simpler model.
max_iter : int, default=None
    The most iterations of an iterative solver. None allows ``1000 + 10 * min(n_samples, n_features)``.
tol : float, default=1e-4
    An iterative solver ends when the residual of the normal equations has shrunk by this factor.
solver : str, default="auto"
    The method.

    - "cholesky" and "svd" are direct.
    - "lsqr", "sparse_cg", "sag" and "saga" all mean conjugate gradients.
    - "lbfgs" is L-BFGS-B, and needs `positive`.
    - "auto" is direct, unless `X` is large and sparse, or has over 500 columns with `positive`.
positive : bool, default=False
    Whether to keep every coefficient at 0 or above. `solver` must then be "auto" or "lbfgs".
random_state : int, RandomState instance or None, default=None
    In scikit-learn, the seed of "sag" and "saga". Here no solver is random, so every seed gives the same model.
n_iter_ : ndarray of shape (n_targets,) or None
    The number of iterations for each target, or None after a direct solver.
solver_ : str
    `solver`, or the name that "auto" stood for.
"""

ELASTIC_NET_ENTRIES = """
alpha : float, default=1.0
    The strength of the penalty. A larger value keeps fewer columns. It is in the units of the target times those of
    the columns, so scale the columns first.
precompute : bool or array-like of shape (n_features, n_features), default=False
    True forms the Gram matrix of all columns at the start, and False only if that is the quickest way. An array is
    taken as that matrix, ``X.T @ X``, for centered columns and weights that average 1. As in scikit-learn, this applies
    only to a dense `X`.
max_iter : int, default=1000
    The most iterations. One iteration solves the problem on a working set of columns.
tol : float, default=1e-4
    The fit ends when `dual_gap_` is at most `tol` times the mean square of the centered target, and no single
    coefficient would still move by more than about `tol`, relative to the largest one and to the residuals.
warm_start : bool, default=False
    Whether to start from the present `coef_`, which saves time along a series of penalties.
random_state : int, RandomState instance or None, default=None
    The seed for ``selection="random"``.
selection : {"cyclic", "random"}, default="cyclic"
    The order in which coordinate descent visits the columns of a working set: as in `X`, or shuffled in each iteration.
sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    `coef_` as a sparse matrix.
n_iter_ : int or list of int
    The number of iterations for each target. It is 0 if the start was the solution already.
dual_gap_ : float or ndarray of shape (n_targets,)
    A bound on how far each target's objective is above its minimum. With ``alpha=0`` it is only an estimate.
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
