"""The ``tree_`` attribute: one tree in scikit-learn's arrays and node numbering, derived on first use."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import issparse

from soop.model.trees.nodes import FEATURE_SHIFT, MISSING_RIGHT, THRESHOLD, right_categories
from soop.model.trees.numbering import number_nodes
from soop.model.trees.predict import find_leaves
from soop.model.trees.statistics import FittedTrees, NodeTable
from soop.runtime.arrays import Array, Floats, Ints, read_only

LEAF, UNDEFINED = -1, -2


class TreeView:
    """A read-only view of one tree, with the attributes and methods of ``sklearn.tree._tree.Tree``.

    Each array has one entry per node. A categorical split has a NaN threshold, and `right_codes` lists its categories.
    """

    def __init__(self, fitted: FittedTrees, n_features: int, n_classes: Sequence[int], *, in_preorder: bool) -> None:
        """`n_classes` has a 1 for each regression output. `in_preorder` is False for a tree grown best-first."""
        self._fitted = fitted
        self.n_features, self.n_classes = n_features, read_only(np.array(n_classes, np.intp))
        self.n_outputs, self.max_n_classes = len(n_classes), int(max(n_classes))
        self.node_count = self.capacity = len(fitted.trees.nodes)
        self.n_leaves = (self.node_count + 1) // 2
        self._numbering = numbering = number_nodes(fitted.trees, in_preorder)
        self._numbers = numbering.preorder.astype(np.int64) if in_preorder else np.arange(self.node_count)
        self.max_depth = int(numbering.depths.max())

    def __setattr__(self, name: str, value: Any) -> None:
        if "max_depth" in vars(self):  # the last attribute that `__init__` sets
            raise AttributeError(f"tree_.{name} cannot be set, because tree_ is a read-only view of the fitted tree.")
        super().__setattr__(name, value)

    def _renumbered(self, by_storage: Array) -> Array:
        by_number = np.empty_like(by_storage)
        by_number[self._numbers] = by_storage
        return read_only(by_number)

    def _children(self, side: int) -> Ints:
        jumps = self._fitted.trees.nodes["jump"]
        children = self._numbers[np.arange(self.node_count) + jumps + side * (jumps > 0)]
        return self._renumbered(np.where(jumps > 0, children, LEAF))

    @cached_property
    def children_left(self) -> Ints:
        return self._children(0)

    @cached_property
    def children_right(self) -> Ints:
        return self._children(1)

    @cached_property
    def feature(self) -> Ints:
        nodes = self._fitted.trees.nodes
        return self._renumbered(np.where(nodes["jump"], nodes["test"].astype(np.int64) >> FEATURE_SHIFT, UNDEFINED))

    @cached_property
    def threshold(self) -> Floats:
        nodes = self._fitted.trees.nodes
        thresholds = np.where(nodes["test"] & THRESHOLD, nodes["value"], np.nan)
        return self._renumbered(np.where(nodes["jump"], thresholds, UNDEFINED))

    @cached_property
    def split_kind(self) -> Array:
        """-1 at a leaf, 0 at a numeric split and 1 at a categorical split."""
        tests = self._fitted.trees.nodes["test"]
        return self._renumbered(np.where(tests, tests & THRESHOLD == 0, LEAF).astype(np.int8))

    @cached_property
    def missing_go_to_left(self) -> Array:
        trees = self._fitted.trees
        tests = trees.nodes["test"]
        goes_left = (tests != 0) & (tests & MISSING_RIGHT == 0)
        for node in np.flatnonzero(goes_left & (tests & THRESHOLD == 0)):
            goes_left[node] = right_categories(trees.nodes, int(node), trees.categories)[0] != 0
        return self._renumbered(goes_left.astype(np.uint8))

    def right_codes(self, node: int) -> Ints:
        """Return the codes of the categories that go right at a categorical split. All others go left."""
        if not np.isnan(self.threshold[node]):
            raise ValueError(f"node {node} is not a categorical split")
        ids = right_categories(self._fitted.trees.nodes, self._stored_indices[node], self._fitted.trees.categories)
        return ids[ids > 0].astype(np.int64) - 1

    @cached_property
    def _stored_indices(self) -> Ints:
        return self._renumbered(np.arange(self.node_count))

    @cached_property
    def _table(self) -> NodeTable:
        return NodeTable(*map(self._renumbered, self._fitted.node_table()))

    @property
    def n_node_samples(self) -> Ints:
        return self._table.n_rows

    @property
    def weighted_n_node_samples(self) -> Floats:
        return self._table.weights

    @property
    def impurity(self) -> Floats:
        return self._table.impurities

    @cached_property
    def value(self) -> Array:
        stored = self._table.values
        if self._fitted.impurity.is_two_class:
            stored = np.hstack([1 - stored, stored])
        value = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        value[:, np.arange(self.max_n_classes) < self.n_classes[:, None]] = stored
        return read_only(value)

    def compute_node_depths(self) -> Ints:
        """Return the depth of each node. The root has depth 1, as in scikit-learn."""
        return self._renumbered(self._numbering.depths.astype(np.int64) + 1)

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """Return each feature's total decrease in impurity, scaled to sum to 1 if `normalize` is set."""
        decreases = self._fitted.impurity_decreases(self.n_features)
        total = decreases.sum() if normalize else self._fitted.leaf_weights.sum(dtype=np.float64)
        return decreases / total if total > 0 else decreases

    def number_leaves(self, leaves: Array) -> Ints:
        """Translate the storage indices that `find_leaves` returns into node numbers."""
        return self._numbers[leaves]

    def paths_to(self, leaves: Array) -> Any:
        """Return a CSR matrix that marks the nodes from the root to each of those storage indices."""
        return self._numbering.paths(leaves[None])

    def _find(self, X: Any) -> Array:
        X = X.tocoo().tocsr() if issparse(X) else np.asarray(X)  # COO checks indices and sums duplicates
        if X.ndim != 2 or X.shape[1] != self.n_features or not X.shape[0]:
            raise ValueError(f"X must have rows of {self.n_features} columns, but its shape is {X.shape}")
        return find_leaves(self._fitted.trees, X)[0]

    def apply(self, X: Any) -> Ints:
        """Return the number of the leaf that each row reaches."""
        return self.number_leaves(self._find(X))

    def decision_path(self, X: Any) -> Any:
        """Return a CSR matrix that marks the nodes that each row passes."""
        return self.paths_to(self._find(X))

    def predict(self, X: Any) -> Array:
        """Return the value of the leaf that each row reaches."""
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values
