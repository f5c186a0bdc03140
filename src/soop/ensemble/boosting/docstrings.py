"""Docstring entries that the boosters share."""

BOOSTING = """
learning_rate : float, default=0.1
    The factor by which each tree's values are shrunk. A lower rate needs more rounds and usually predicts better.
categorical_features : array-like of {bool, int, str}, "from_dtype" or None, default="from_dtype"
    The categorical columns, as a mask, as positions or as names. "from_dtype" takes a data frame's category and text
    columns, and None takes none. A category that `fit` has not seen counts as a missing value.
warm_start : bool, default=False
    Whether `fit` adds rounds to the present model instead of starting again. It keeps the seed, the classes and the
    categories, and gives the model of an uninterrupted fit.
random_state : int, RandomState or None, default=None
    The seed of every random draw. An int fixes the model to the bit, whatever the number of threads.
n_trees_per_iteration_ : int
    The number of trees in a round: one for each class if there are more than two, and otherwise 1.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each column's fraction of the gain of all splits.
is_categorical_ : ndarray of shape (n_features_in_,) or None
    A read-only mask of the categorical columns, or None if there are none.
"""

HIST = """
X : {array-like, data frame} of shape (n_samples, n_features)
    The input rows. They may have missing values.
max_iter : int, default=100
    The largest number of rounds.
max_leaf_nodes : int or None, default=31
    The largest number of leaves in a tree, or None for no limit. The leaf with the highest gain is split first.
max_depth : int or None, default=None
    The largest number of splits between the root and a leaf, or None for no limit.
min_samples_leaf : int, default=20
    The smallest number of training rows in a leaf. Their weights do not count.
l2_regularization : float, default=0.0
    The L2 penalty on the leaves' values. It is added to each leaf's sum of Hessians.
max_features : float, default=1.0
    The fraction of the columns, drawn anew for each node, among which a split is sought.
max_bins : int, default=255
    The largest number of bins for a column's values, from 2 to 255. Missing values have one more.
monotonic_cst : array-like of shape (n_features,), dict or None, default=None
    For each column, 1 if the prediction must not fall as it rises, -1 if it must not rise, and 0 for no constraint.
    A dict is keyed by column name. Categorical columns and more than two classes are not supported.
interaction_cst : {"pairwise", "no_interactions"}, sequence of sets of int, or None, default=None
    The groups of columns that may occur together on a path from the root to a leaf. The columns that no group names
    make one more group. "pairwise" allows any two columns on a path, and "no_interactions" only one.
early_stopping : "auto" or bool, default="auto"
    Whether to stop once the score no longer improves. "auto" does so if there are more than 10,000 rows or if `fit` is
    given ``X_val``.
scoring : str, callable or None, default="loss"
    The score for early stopping: "loss", the name of a scikit-learn scorer, a function ``scorer(estimator, X, y)``, or
    None for the estimator's `score`. Only "loss" works on a cluster.
validation_fraction : float, int or None, default=0.1
    The fraction, or with an int the number, of rows held out for early stopping. None watches the training score.
n_iter_no_change : int, default=10
    Early stopping ends the fit when this many rounds have not beaten the score before them by ``tol``.
tol : float, default=1e-7
    The smallest change of score that counts as an improvement. It shrinks in proportion to a first loss below 0.001.
verbose : int, default=0
    1 shows a progress bar. With early stopping, 2 prints each round's scores instead.
subsample : float, default=1.0
    The probability with which each round draws each training row.
linear_leaves : bool, default=False
    Whether each leaf also fits a ridge regression on up to seven numeric columns that lead to it, so that trends
    extrapolate. It does not combine with ``monotonic_cst``, or with the absolute error or the quantile loss.
do_early_stopping_ : bool
    Whether the fit used early stopping.
n_iter_ : int
    The number of rounds in the model.
train_score_ : ndarray of shape (n_iter_ + 1,)
    The training score before the first round and after each. Higher is better. It is empty without early stopping.
validation_score_ : ndarray of shape (n_iter_ + 1,)
    The same for the validation rows. It is empty if there are none.
"""

CLASSIC = """
n_estimators : int, default=100
    The largest number of rounds.
subsample : float, default=1.0
    The fraction of the training rows, drawn without replacement, from which each round learns.
criterion : {"squared_error", "friedman_mse"}, default="deprecated"
    Deprecated, as in scikit-learn, and setting it warns. Trees always minimise the squared error of the gradients.
min_samples_split : int or float, default=2
    The smallest number of rows in a node that is split. A float is a fraction of the training rows.
min_samples_leaf : int or float, default=1
    The smallest number of rows in a leaf. A float is a fraction of the training rows.
min_weight_fraction_leaf : float, default=0.0
    The smallest fraction of the total weight in a leaf.
max_depth : int or None, default=3
    The largest number of splits between the root and a leaf, or None for no limit.
min_impurity_decrease : float, default=0.0
    The smallest decrease in impurity, times the node's fraction of the weight, that a split must bring.
init : estimator, "zero" or None, default=None
    The source of the scores before the first round. None is the best constant. An estimator is cloned and fitted, and
    in a classifier it needs ``predict_proba``.
max_features : {"sqrt", "log2"}, int, float or None, default=None
    The number of columns, drawn anew for each node, among which a split is sought. A float is a fraction of them,
    and None is all.
verbose : int, default=0
    1 prints the loss after ever fewer rounds, and 2 after every round.
max_leaf_nodes : int or None, default=None
    The largest number of leaves in a tree, which then grows best first. None is no limit.
validation_fraction : float, default=0.1
    The fraction of the rows held out for early stopping, if ``n_iter_no_change`` is set.
n_iter_no_change : int or None, default=None
    Stop when the validation loss beats none of this many earlier rounds by ``tol``. None never stops early.
tol : float, default=1e-4
    The smallest fall in the validation loss that counts as an improvement.
ccp_alpha : float, default=0.0
    The cost of a leaf in the cost-complexity pruning of each tree. 0 prunes nothing.
estimators_ : ndarray of DecisionTreeRegressor, of shape (n_estimators_, n_trees_per_iteration_)
    Read-only copies of the trees. Their values do not include the learning rate.
init_ : estimator or "zero"
    The fitted source of the first scores.
n_estimators_ : int
    The number of rounds in the model.
max_features_ : int
    The number of columns that ``max_features`` stands for.
train_score_ : ndarray of shape (n_estimators_,)
    The loss of each round's own training rows after that round.
oob_scores_ : ndarray of shape (n_estimators_,)
    The loss of each round's out-of-bag rows after that round. It is defined only if ``subsample`` is below 1.
oob_score_ : float
    The last of ``oob_scores_``.
oob_improvement_ : ndarray of shape (n_estimators_,)
    The fall in the out-of-bag loss from the round before. It is defined only if ``subsample`` is below 1.
"""
