"""The hyperparameters of one tree, as compiled code reads them."""

from soop.runtime.arrays import Int8s
from soop.runtime.jit.struct import Struct


class TreeParams(Struct):
    """scikit-learn's parameters of the same names, with fractions resolved to counts."""

    max_depth: int
    max_leaf_nodes: int  # 0 grows depth-first, without a limit
    max_features: int
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    random_splits: bool  # one random threshold for each feature, as in extremely randomised trees
    monotonic_cst: Int8s  # (n_features,), or empty if there are no constraints
    is_unsupervised: bool = False  # the targets are noise, so no feature is passed over for failing to explain them
