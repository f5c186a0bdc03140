"""The docstring entries that the trees, the forests and the functions that show a tree have in common."""

TREE_ENTRIES = """
max_depth : int, default=None
    The greatest number of splits between the root and a leaf. None sets no limit.
min_samples_split : int or float, default=2
    A node with fewer rows is not split. A float is a fraction of the training rows, rounded up.
min_samples_leaf : int or float, default=1
    The fewest rows that each child of a split must get. A float is a fraction of the training rows, rounded up.
min_weight_fraction_leaf : float, default=0.0
    The least fraction of the total sample weight that each child of a split must get.
max_leaf_nodes : int, default=None
    If set, a tree grows best-first, always making the split that lowers its impurity most, until it has this many
    leaves.
min_impurity_decrease : float, default=0.0
    A split is made only if it lowers the node's impurity, times the node's fraction of the total weight, by at least
    this much.
ccp_alpha : float, default=0.0
    The price of a leaf in minimal cost-complexity pruning. A grown tree is cut back to the subtree with the lowest
    sum of its leaves' weighted impurity and this price for each leaf.
monotonic_cst : array-like of shape (n_features,), default=None
    For each feature, 1 if predictions must not fall as it rises, -1 if they must not rise, and 0 for no constraint.
    A classifier constrains the probability of its second class. It needs one output and at most two classes.
categorical_features : "from_dtype", array-like or None, default="from_dtype"
    The features that are split by subsets of their values. "from_dtype" takes a data frame's category and text
    columns. A list gives names or positions, or is a boolean mask, and works for arrays too. None takes no feature.
    A category that training never saw counts as a missing value.
random_state : int, RandomState or None, default=None
    Seeds every random choice, including that between splits of equal gain. An int gives the same model to the bit
    on every run and with any number of threads.
splitter : {"best", "random"}, default="best"
    "best" tries every threshold of each candidate feature. "random" tries one, drawn uniformly from the feature's
    range in the node.
y : array-like of shape (n_samples,) or (n_samples, n_outputs)
    The class labels or the numbers to predict.
check_input : bool, default=True
    If False, `X` is taken as a bare matrix, whose column names are neither stored nor compared. Its shape is still
    checked.
n_outputs_ : int
    The number of columns of `y`.
n_classes_ : int or ndarray of shape (n_outputs,)
    The number of classes, for each output if there are several.
feature_importances_ : ndarray of shape (n_features_in_,)
    Each feature's fraction of the decrease in impurity. It favours features with many distinct values, which
    permutation importance does not.
is_categorical_ : ndarray of shape (n_features_in_,) or None
    Which features are categorical, or None if none is.
categories_ : tuple of length n_features_in_
    Each feature's categories in the order of their codes, or None for a numeric feature.
max_features_ : int
    The number of features that `max_features` stands for.
tree_ : TreeView
    The nodes as read-only arrays, named and numbered as in scikit-learn. A categorical split has a NaN
    ``threshold``, and ``tree_.right_codes(node)`` lists the categories that go right.
"""

CLASSIFIER_ENTRIES = """
criterion : {"gini", "entropy", "log_loss"}, default="gini"
    The impurity that splits reduce: the Gini index, or the entropy in bits, for which "log_loss" is another name.
class_weight : dict, list of dict or "balanced", default=None
    A weight for each class label, which multiplies the sample weights. Several outputs take a list of dicts.
    "balanced" weights each class by the inverse of its frequency.
classes_ : ndarray of shape (n_classes,) or list of ndarray
    The class labels, sorted. With several outputs there is an array for each.
"""

REGRESSOR_ENTRIES = """
criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}, default="squared_error"
    The loss that splits reduce. Leaves predict a mean, or with "absolute_error" a median. "poisson" is for counts,
    and needs targets that are not negative. "friedman_mse" is another name for "squared_error".
"""

RANDOM_SPLITTER_ENTRY = """
splitter : {"random", "best"}, default="random"
    "random" tries one threshold for each candidate feature, drawn uniformly from its range in the node. "best" tries
    every threshold.
"""

DISPLAY_ENTRIES = """
decision_tree : fitted decision tree
    One of soop's trees, such as a member of a forest's ``estimators_``, or a scikit-learn tree of numeric features.
feature_names : array-like of shape (n_features,), default=None
    Names for the features. By default they are the column names from the fit, or else numbered.
label : {"all", "root", "none"}, default="all"
    Which nodes name their figures, as in ``samples = 20``.
filled : bool, default=False
    Colour each node by its majority class and that class's lead, or by its value for a regressor.
impurity : bool, default=True
    Show each node's impurity.
node_ids : bool, default=False
    Show each node's number.
proportion : bool, default=False
    Show rows and class weights as fractions rather than as counts.
rounded : bool, default=False
    Round the corners of the boxes.
precision : int, default=3
    The number of decimals in thresholds, impurities and values.
fill_colors : list of colours, default=None
    A Matplotlib colour for each class, or a single one for a regressor, in place of the default palette.
"""


def max_features_entry(default: str) -> str:
    """The entry for `max_features`, whose default differs between the estimators."""
    return f"""
max_features : int, float, {{"sqrt", "log2"}} or None, default={default}
    How many features are drawn as candidates at each node: a count, a fraction, that function of their number, or with
    None all. More are drawn if none of them can split the node.
"""
