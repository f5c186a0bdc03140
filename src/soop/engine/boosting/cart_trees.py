"""One round's CART tree, for the classic booster and AdaBoost: growing it, and finding the leaf of each row."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.pruning import prune
from soop.engine.cart.scratch import low_half
from soop.model.trees.predict import find_leaves
from soop.model.trees.statistics import FittedTrees, Impurity, NodeTable, with_statistics
from soop.model.trees.trees import Trees, join_trees
from soop.runtime.arrays import Floats, Int32s, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span


class CartTree(NamedTuple):
    """A tree with the statistics of all its nodes. Compacting those takes longer than growing a small tree."""

    trees: Trees
    impurity: Impurity
    table: NodeTable


def grow_tree(builder: CartBuilder, seed: int, weights: Floats | None, ccp_alpha: float) -> CartTree:
    trees, table = builder.grow_one(seed, weights)
    if ccp_alpha:
        pruned = prune(with_statistics(trees, builder.impurity, table), ccp_alpha)
        return CartTree(pruned.trees, pruned.impurity, pruned.node_table())
    return CartTree(trees, builder.impurity, NodeTable(*map(np.ndarray.copy, table)))


def join_cart_trees(grown: Sequence[CartTree]) -> FittedTrees:
    table = NodeTable(*map(np.concatenate, zip(*(tree.table for tree in grown), strict=True)))
    return with_statistics(join_trees([tree.trees for tree in grown]), grown[0].impurity, table)


class LeafFinder:
    """For the rows of `X`, a float matrix that is dense or CSC."""

    def __init__(self, X: Any) -> None:
        self._X = X

    @cached_property
    def rows(self) -> Any:
        """`X` in the layout that prediction reads."""
        return np.ascontiguousarray(self._X, np.float64) if isinstance(self._X, np.ndarray) else self._X.tocsr()

    def find(self, tree: CartTree, builder: CartBuilder | None) -> Int32s:
        """If `builder` has just grown the tree on all the rows, it has sorted them into the leaves already."""
        n_rows = tree.table.n_rows
        if builder is None or n_rows.item(0) < self._X.shape[0]:
            return find_leaves(tree.trees, self.rows)[0]
        leaves = np.empty(self._X.shape[0], np.int32)
        _label_rows(tree.trees, n_rows, builder.partitioned_samples(), np.empty_like(n_rows), leaves)
        return leaves


@jit_entry
def _label_rows(trees: Trees, n_rows: Ints, samples: Ints, starts: Ints, leaves: Int32s) -> None:
    """`starts` is room for each node's position in `samples`."""
    starts[0] = 0
    for node in range(len(trees.nodes)):
        start, left = starts[node], node + trees.nodes[node].jump
        if left != node:
            starts[left], starts[left + 1] = start, start + n_rows[left]
            continue
        for index in range(start, start + n_rows[node]):
            span(leaves)[low_half(span(samples)[index])] = node
