"""What trees would predict had they stopped at a smaller depth."""

from typing import Any

import numpy as np

from soop.model.explain.sums import node_depths
from soop.model.trees.predict import find_leaves
from soop.model.trees.statistics import FittedTrees
from soop.model.trees.trees import NODES, Trees
from soop.runtime.arrays import FloatTable, Int32s, Int32Table
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint

_WALKS_PER_CALL = 10_000_000
_SHARE_DIGITS = 12


class Cuts:
    """The rows of a checked matrix go down once. `are_shares` says that the leaves hold the shares of classes."""

    def __init__(self, fitted: FittedTrees, X: Any, *, are_shares: bool) -> None:
        require_memory(8 * len(fitted.trees.nodes) * fitted.trees.width, "the value of every node of the trees")
        self._trees, self._depths = fitted.trees, node_depths(fitted.trees)
        self._leaves, self._values = find_leaves(fitted.trees, X), fitted.node_table().values
        if are_shares:  # merged from below, a tie between classes may be off by a bit
            np.round(self._values, _SHARE_DIGITS, out=self._values)
        self._tops = np.empty(len(self._depths), np.int32)

    def sums(self, depth: int) -> FloatTable:
        """`[row, output]`, added over the trees."""
        n_trees, n_rows = self._leaves.shape
        sums, trees_per_call = np.zeros((n_rows, self._trees.width)), max(1, _WALKS_PER_CALL // n_rows)
        for first in range(0, n_trees, trees_per_call):
            checkpoint()
            leaves = self._leaves[first : first + trees_per_call]
            _add_tops(self._trees, first, leaves, self._depths, depth, self._values, self._tops, sums)
        return sums


@jit_entry
def _add_tops(
    trees: Trees,
    first_tree: int,
    leaves: Int32Table,
    depths: Int32s,
    depth: int,
    values: FloatTable,
    tops: Int32s,
    sums: FloatTable,
) -> None:
    """A node's top is its ancestor at `depth`, or itself if it lies no deeper."""
    for member in range(len(leaves)):
        root, stop = trees.starts[first_tree + member, NODES], trees.starts[first_tree + member + 1, NODES]
        own_tops = span(tops)[root:]
        own_tops[0] = 0
        for node in range(stop - root):
            left = node + np.int64(trees.nodes[root + node].jump)
            for child in range(left, left + 2 if left > node else left):
                own_tops[child] = child if span(depths)[root + node] < depth else own_tops[node]
        for row in range(len(sums)):
            value, total = span(values)[root + own_tops[span(leaves)[member, row]]], span(sums)[row]
            for output in range(len(total)):
                total[output] += value[output]
