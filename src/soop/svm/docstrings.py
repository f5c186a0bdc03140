"""Docstring entries that the kernel SVMs share."""

SVM_ENTRIES = """
kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"} or callable, default="rbf"
    The kernel function. "rbf" is ``exp(-gamma * |x - z|^2)``, "linear" is ``x.z``, "poly" is
    ``(gamma * x.z + coef0) ** degree``, "sigmoid" is ``tanh(gamma * x.z + coef0)`` and "laplacian" is
    ``exp(-gamma * sum(|x - z|))``. With "precomputed", `X` holds the kernel values against the training rows. A
    callable takes two sets of rows and returns such a matrix. It may be called on subsets of the rows.
degree : int, default=3
    The degree of the polynomial kernel.
gamma : {"scale", "auto"} or float, default="scale"
    The kernel's coefficient. Larger values fit the training rows more closely. "scale" is
    ``1 / (n_features * X.var())`` and "auto" is ``1 / n_features``.
coef0 : float, default=0.0
    The constant term of the polynomial and sigmoid kernels.
tol : float, default=1e-3
    The largest violation of the optimality (KKT) conditions that may remain. Up to 200 rows are solved almost exactly.
shrinking : bool, default=True
    Whether to set aside, for a while, the rows that seem settled. This changes the time taken, not the optimum.
cache_size : float, default=200
    The size of the kernel cache, in megabytes.
verbose : bool, default=False
    Whether to show a progress bar.
max_iter : int, default=-1
    The largest number of solver steps for each pair of classes. With -1, only a hopeless fit is stopped.
probability : bool, default=False
    Whether to offer `predict_proba`, which takes five more fits. It never changes `predict`.
class_weight : dict or "balanced", default=None
    A factor on the weights of each class's rows. "balanced" is inversely proportional to the classes' frequencies.
    It moves the boundary, while `predict_proba` stays calibrated to the true frequencies.
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    Whether `decision_function` has a column for each class or for each pair of classes.
break_ties : bool, default=False
    Whether a tied vote is settled by the decision values rather than by the order of the classes.
random_state : int or RandomState, default=None
    Seeds the folds that `probability` uses.
support_ : ndarray of shape (n_support_vectors,)
    The indices of the training rows that are support vectors. Read-only.
support_vectors_ : {ndarray, sparse matrix} of shape (n_support_vectors, n_features)
    Those rows. It is empty if the kernel is precomputed or callable. Read-only.
n_support_ : ndarray of shape (n_classes,)
    The number of support vectors of each class. A regressor has a single entry. Read-only.
dual_coef_ : {ndarray, sparse matrix} of shape (n_classes - 1, n_support_vectors)
    The coefficient of each support vector against each other class. A regressor has a single row. Read-only.
intercept_ : ndarray of shape (n_pairs,)
    The constant of the decision function of each pair of classes. A regressor has a single entry. Read-only.
coef_ : {ndarray, sparse matrix} of shape (n_pairs, n_features)
    The weights of the columns. It exists only for the linear kernel. Read-only.
fit_status_ : int
    0 if the fit converged, and 1 if it warned that it did not.
shape_fit_ : tuple of int
    The shape of the training `X`.
n_iter_ : ndarray of shape (n_pairs,)
    The number of solver steps for each pair of classes.
class_weight_ : ndarray of shape (n_classes,)
    The factor that each class's weights were given.
probA_ : ndarray of shape (n_pairs,)
    The slope of each pair's Platt sigmoid. It is empty unless `probability` is True.
probB_ : ndarray of shape (n_pairs,)
    The shift of each pair's Platt sigmoid. It is empty unless `probability` is True.
"""
