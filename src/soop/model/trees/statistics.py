"""Node statistics: the count, weight, impurity and value of the training rows at each node.

Only those of the leaves are stored. A parent's impurity is the weighted mean of its children's, plus a term between
them that depends only on their weights and values: a variance for Gini and squared error, and a Kullback-Leibler
divergence for entropy and Poisson deviance. Other criteria store the impurity and value of every split as well.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soop.model.trees.nodes import FEATURE_SHIFT, Nodes
from soop.model.trees.trees import NODES, Trees, join_trees
from soop.runtime.arrays import Array, Floats, FloatTable, Ints, narrowed, read_only
from soop.runtime.jit.decorators import inline, jit_entry

# How a parent's value and impurity follow from its children's.
MERGE_VARIANCE, MERGE_ENTROPY, STORED = "squares", "logarithms", "stored"


class Impurity(NamedTuple):
    """How to derive the impurity of a split from its children."""

    merging: str
    scale: float = 1.0  # averages over outputs, and turns nats into bits
    is_two_class: bool = False  # the only stored value is the probability of the second class


class NodeTable(NamedTuple):
    """The statistics of every node, in storage order."""

    n_rows: Ints
    weights: Floats
    impurities: Floats
    values: FloatTable  # as wide as the trees' leaves


class FittedTrees(NamedTuple):
    """Trees with their statistics, which are in node order and in the narrowest dtypes that hold them exactly."""

    trees: Trees
    impurity: Impurity
    leaf_rows: Array
    leaf_weights: Array
    leaf_impurities: Array
    split_impurities: Floats  # these two are empty unless the merging is STORED
    split_values: FloatTable

    def select(self, first: int, stop: int) -> "FittedTrees":
        # Each tree has one leaf more than it has splits.
        begin, end = self.trees.starts[[first, stop], NODES]
        leaves, splits = slice((begin + first) // 2, (end + stop) // 2), slice((begin - first) // 2, (end - stop) // 2)
        parts = [array[leaves] for array in self[2:5]] + [array[splits] for array in self[5:]]
        return FittedTrees(self.trees.select(first, stop), self.impurity, *parts)

    def n_bytes(self) -> int:
        return sum(array.nbytes for array in (self.trees.nodes, self.trees.categories, self.trees.vectors, *self[2:]))

    def node_table(self) -> NodeTable:
        """Derive the statistics of all nodes from those of the leaves."""
        nodes = self.trees.nodes
        is_leaf, n_nodes = nodes["jump"] == 0, len(nodes)
        table = NodeTable(
            np.zeros(n_nodes, np.int64), np.zeros(n_nodes), np.zeros(n_nodes), np.zeros((n_nodes, self.trees.width))
        )
        for column, stored in zip(table, (*self[2:5], self.trees.leaf_values()), strict=True):
            column[is_leaf] = stored
        merging, scale, is_two_class = self.impurity
        _merge_upwards(read_only(nodes), *table, merging == MERGE_ENTROPY, float(scale), bool(is_two_class))
        if merging == STORED:
            table.impurities[~is_leaf], table.values[~is_leaf] = self.split_impurities, self.split_values
        return table

    def impurity_decreases(self, n_features: int) -> Floats:
        """Return each feature's weighted decrease in impurity, summed over all splits."""
        nodes, table = self.trees.nodes, self.node_table()
        splits = np.flatnonzero(nodes["jump"])
        left, costs = splits + nodes["jump"][splits], table.weights * table.impurities
        decreases = np.maximum(costs[splits] - costs[left] - costs[left + 1], 0)
        return np.bincount(nodes["test"][splits] >> FEATURE_SHIFT, decreases, n_features).astype(np.float64)

    def check(self, n_features: int, n_outputs: int) -> None:
        self.trees.check(n_features, n_outputs)
        n_leaves = (len(self.trees.nodes) + self.trees.n_trees) // 2
        n_stored = n_leaves - self.trees.n_trees if self.impurity.merging == STORED else 0
        shapes = [(n_leaves,)] * 3 + [(n_stored,), (n_stored, self.trees.width)]
        is_known = self.impurity.merging in (MERGE_VARIANCE, MERGE_ENTROPY, STORED)
        if not is_known or [array.shape for array in self[2:] if array.dtype.kind in "iuf"] != shapes:
            raise ValueError("the trees are damaged: their statistics do not match their nodes")


def with_statistics(trees: Trees, impurity: Impurity, table: NodeTable) -> FittedTrees:
    """Attach the parts of `table` that cannot be derived. `table.values` is read only if the merging is STORED."""
    is_leaf = trees.nodes["jump"] == 0
    leaves = np.flatnonzero(is_leaf)
    splits = np.flatnonzero(~is_leaf) if impurity.merging == STORED else leaves[:0]
    n_rows, weights, impurities = (narrowed(column[leaves]) for column in table[:3])
    return FittedTrees(trees, impurity, n_rows, weights, impurities, table.impurities[splits], table.values[splits])


def join_fitted(parts: Sequence[FittedTrees]) -> FittedTrees:
    if len(parts) == 1:
        return parts[0]
    if len({part.impurity for part in parts}) > 1:  # a warm start changed the criterion
        stored = parts[0].impurity._replace(merging=STORED)
        parts = [with_statistics(part.trees, stored, part.node_table()) for part in parts]
    arrays = (np.concatenate(column) for column in zip(*(part[2:] for part in parts), strict=True))
    return FittedTrees(join_trees([part.trees for part in parts]), parts[0].impurity, *arrays)


@inline
def _exact_mean(estimate: float, weight: float) -> float:
    """Remove the rounding error from a mean whose sum is a whole number, so that classes with equal counts tie."""
    whole = np.rint(estimate * weight)
    return whole / weight if abs(estimate * weight - whole) < 2.0**-50 * abs(whole) else estimate


@inline
def _add_between(
    total: float, left: float, right: float, left_fraction: float, right_fraction: float, is_entropy: bool
) -> float:
    """Add to `total` the impurity that comes from the difference between the children's values of one output."""
    if not is_entropy:
        return total + left_fraction * right_fraction * (left - right) ** 2
    mean = left_fraction * left + right_fraction * right
    if left_fraction * left > 0:
        total += left_fraction * left * (math.log(left) - math.log(mean))
    if right_fraction * right > 0:
        total += right_fraction * right * (math.log(right) - math.log(mean))
    return total


@jit_entry
def _merge_upwards(
    nodes: Nodes,
    n_rows: Ints,
    weights: Floats,
    impurities: Floats,
    values: FloatTable,
    is_entropy: bool,
    scale: float,
    is_two_class: bool,
) -> None:
    """Fill in each split from its two children, which are stored after it."""
    for parent in range(len(nodes) - 1, -1, -1):
        if nodes[parent].jump == 0:
            continue
        left = parent + np.int64(nodes[parent].jump)
        n_rows[parent] = n_rows[left] + n_rows[left + 1]
        weights[parent] = weights[left] + weights[left + 1]
        left_fraction, right_fraction = weights[left] / weights[parent], weights[left + 1] / weights[parent]
        between = 0.0
        for column in range(values.shape[1]):
            first, second = values[left, column], values[left + 1, column]
            if first == second == 0:  # most classes are absent from most nodes
                continue
            mean = _exact_mean(left_fraction * first + right_fraction * second, weights[parent])
            values[parent, column] = min(max(mean, min(first, second)), max(first, second))
            between = _add_between(between, first, second, left_fraction, right_fraction, is_entropy)
            if is_two_class:
                between = _add_between(between, 1 - first, 1 - second, left_fraction, right_fraction, is_entropy)
        within = left_fraction * impurities[left] + right_fraction * impurities[left + 1]
        impurities[parent] = within + scale * max(between, 0.0)
