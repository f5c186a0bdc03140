"""The predictions that trees would make if they had stopped growing at a smaller depth."""

from typing import Any

import numpy as np

from soop.model.trees.numbering import number_nodes
from soop.model.trees.predict import find_leaves
from soop.model.trees.statistics import FittedTrees
from soop.model.trees.trees import NODES, Trees
from soop.runtime.arrays import FloatTable, Int32s, Int32Table
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint

_PATHS_PER_CALL = 10_000_000
_PROBABILITY_DIGITS = 12


class TruncatedTrees:
    """The rows of a validated matrix are traversed once. At any depth, a row gets the value of its leaf's ancestor."""

    def __init__(self, fitted: FittedTrees, X: Any, *, are_probabilities: bool) -> None:
        require_memory(8 * len(fitted.trees.nodes) * fitted.trees.width, "the value of every node of the trees")
        self._trees, self._depths = fitted.trees, number_nodes(fitted.trees, False).depths
        self.max_depth = int(self._depths.max())
        self._leaves, self._values = find_leaves(fitted.trees, X), fitted.node_table().values
        if are_probabilities:  # values derived from the leaves may break a tie between classes by rounding
            np.round(self._values, _PROBABILITY_DIGITS, out=self._values)
        self._ancestors = np.empty(len(self._depths), np.int32)

    def sums(self, depth: int) -> FloatTable:
        """Return the sum of the trees' values at that depth, with shape (n_rows, width)."""
        n_trees, n_rows = self._leaves.shape
        sums, trees_per_call = np.zeros((n_rows, self._trees.width)), max(1, _PATHS_PER_CALL // n_rows)
        for first in range(0, n_trees, trees_per_call):
            checkpoint()
            leaves = self._leaves[first : first + trees_per_call]
            _add_ancestors(self._trees, first, leaves, self._depths, depth, self._values, self._ancestors, sums)
        return sums


@jit_entry
def _add_ancestors(
    trees: Trees,
    first_tree: int,
    leaves: Int32Table,
    depths: Int32s,
    depth: int,
    values: FloatTable,
    ancestors: Int32s,
    sums: FloatTable,
) -> None:
    """Map each node to its ancestor at `depth`, or to itself if it is no deeper. Then add up the rows' values."""
    for offset in range(len(leaves)):
        root, stop = trees.starts[first_tree + offset, NODES], trees.starts[first_tree + offset + 1, NODES]
        tree_ancestors = span(ancestors)[root:]
        tree_ancestors[0] = 0
        for node in range(stop - root):
            left = node + np.int64(trees.nodes[root + node].jump)
            if left > node:
                for child in range(left, left + 2):
                    tree_ancestors[child] = child if span(depths)[root + node] < depth else tree_ancestors[node]
        for row in range(len(sums)):
            value, total = span(values)[root + tree_ancestors[span(leaves)[offset, row]]], span(sums)[row]
            for output in range(len(total)):
                total[output] += value[output]
