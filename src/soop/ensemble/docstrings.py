"""Numpydoc entries that AdaBoost, bagging, voting and stacking share."""

ENSEMBLE_ENTRIES = """
X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
    The input rows, in any form that the members accept.
y : array-like of shape (n_samples,)
    The class labels or target values.
random_state : int, RandomState instance or None, default=None
    Gives each member a seed, which decides the rows that it draws and replaces every ``random_state`` in it.
verbose : int, default=0
    Any value above 0 shows a progress bar.
n_jobs : int, default=None
    The number of threads or workers. With None, soop's members run on threads on every core, and members from other
    libraries run one after another. With a number, those run on that many joblib workers.
params : dict
    Metadata for the members' method. It needs ``sklearn.set_config(enable_metadata_routing=True)``.
estimator_ : estimator
    An unfitted clone of `estimator`, or the default tree.
estimators_ : list of estimators
    The fitted members. Changing or replacing the list changes the predictions.
n_classes_ : int
    The number of classes.
self : object
    The fitted estimator.
"""

ADABOOST_ENTRIES = """
n_estimators : int, default=50
    The largest number of rounds. Boosting ends early at a member that is perfect, or no better than chance.
learning_rate : float, default=1.0
    Multiplies the weight of each member, and with it the change to the rows' weights. Smaller values need more rounds.
estimator_weights_ : ndarray of shape (n_estimators,)
    The weight of each member, and 0 for rounds after an early end. Changing it changes the predictions.
estimator_errors_ : ndarray of shape (n_estimators,)
    The weighted training error of each member, and 1 for rounds after an early end.
feature_importances_ : ndarray of shape (n_features,)
    The mean of the members' importances, weighted by `estimator_weights_`. It is defined only if they have any.
"""

BAGGING_ENTRIES = """
n_estimators : int, default=10
    The number of members.
max_samples : int or float, default=None
    How many rows each member draws. A float is a fraction of the rows, or of their total weight if there are sample
    weights. None means as many as there are rows.
max_features : int or float, default=1.0
    How many columns each member draws. A float is a fraction of the columns.
bootstrap : bool, default=True
    Whether rows are drawn with replacement.
bootstrap_features : bool, default=False
    Whether columns are drawn with replacement.
oob_score : bool, default=False
    Whether to score each training row by the members that did not draw it. It needs ``bootstrap=True``.
warm_start : bool, default=False
    Whether `fit` keeps the fitted members and adds more, up to `n_estimators`.
estimators_samples_ : list of ndarray
    The rows that each member drew, with repeats. They are drawn again from the seeds at each access.
estimators_features_ : list of ndarray
    The sorted columns that each member gets. Changing or replacing the list changes the predictions.
oob_score_ : float
    The out-of-bag accuracy of a classifier, or R² of a regressor. It is defined only with ``oob_score=True``.
"""

VOTING_ENTRIES = """
estimators : list of (str, estimator) tuples
    The members and their names. Each name is also a parameter, and setting it to "drop" leaves the member out.
weights : array-like of shape (n_members,), default=None
    The weight of each member. None weighs them equally. They are read at prediction, so changing them needs no refit.
verbose : bool, default=False
    Whether to print how long each member took to fit.
input_features : array-like of str, default=None
    The names of the input columns. They are only checked against those seen by `fit`.
estimators_ : list of estimators
    The fitted clones of the members that are not dropped. Changing or replacing the list changes the predictions.
named_estimators_ : Bunch
    A read-only view of `estimators_` by name, with "drop" for the members that are left out.
"""

STACKING_ENTRIES = """
cv : int, cross-validation splitter, iterable or "prefit", default=None
    The folds from which the final estimator gets its training rows. Each row must be held out exactly once. A number
    makes that many unshuffled folds, stratified for a classifier, and None makes 5. With "prefit" the members must be
    fitted already, on other rows than those given to `fit`, and are used as they are.
passthrough : bool, default=False
    Whether the final estimator also gets the columns of `X`, after the predictions. A data frame with text or
    categories reaches it as a data frame, with those columns unchanged.
verbose : int, default=0
    Any value above 0 shows a progress bar.
estimators_ : list of estimators
    The members that are not dropped, fitted on all rows. Replacing one changes the predictions.
stack_method_ : list of str
    The method that is called on each member.
"""
