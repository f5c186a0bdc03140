"""Prediction with linear leaves: a leaf gives its constant plus ``sum(slope * (x[column] - centre))``.

See Shi, Li and Li, "Gradient Boosting with Piece-Wise Linear Regression Trees" (2019).
"""

from typing import NamedTuple

import numpy as np

from soop.model.trees.nodes import Nodes
from soop.model.trees.predict import find_leaves
from soop.model.trees.trees import NODES, Trees
from soop.runtime.arrays import Array, FloatTable, Int32Table, read_only
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.parallel.threads import run_blocks, thread_count

NO_COLUMN = -1
_WALKS_PER_BLOCK = 2**19


class LinearLeaves(NamedTuple):
    """The linear terms, in arrays of shape (n_nodes, max_terms). A term is skipped where its `x` is not finite."""

    columns: Int32Table  # NO_COLUMN after a node's last term
    centres: FloatTable
    slopes: FloatTable

    def select(self, first_node: int, stop_node: int) -> "LinearLeaves":
        return LinearLeaves(*(table[first_node:stop_node] for table in self))

    def check(self, n_nodes: int, n_features: int) -> None:
        forms = [(table.shape, table.dtype, table.flags.c_contiguous) for table in self]
        expected = [((n_nodes, self.columns.shape[-1]), np.dtype(name), True) for name in ("i4", "f8", "f8")]
        if forms != expected or not ((self.columns >= NO_COLUMN) & (self.columns < n_features)).all():
            raise ValueError("the trees are damaged: their linear leaves do not match their nodes")


def add_linear_predictions(trees: Trees, linear: LinearLeaves, X: Array, sums: FloatTable) -> None:
    """Add the predictions of the trees for the dense matrix `X` to ``sums[row, output]``."""

    def add_block(start: int, stop: int) -> None:
        rows = np.ascontiguousarray(X[start:stop], np.float64)
        leaves = find_leaves(trees, rows, n_jobs=1)
        leaves += trees.starts[:-1, NODES, None].astype(np.int32)
        add_leaves(trees.nodes, linear, rows, leaves, trees.output_columns, sums[start:stop])

    block_rows = max(1, _WALKS_PER_BLOCK // max(trees.n_trees, X.shape[1]))
    run_blocks(add_block, len(X), block_rows, thread_count() if len(X) > block_rows else 1)


def add_leaves(
    nodes: Nodes, linear: LinearLeaves, X: FloatTable, leaves: Int32Table, outputs: Array, sums: FloatTable
) -> None:
    """Add the predictions of known leaves to `sums`. ``leaves[tree, row]`` is an index into `nodes`."""
    _add_leaves(*map(read_only, (nodes, *linear, X, leaves, outputs)), sums)  # type: ignore[call-arg]


@jit_entry
def _add_leaves(
    nodes: Nodes,
    columns: Int32Table,
    centres: FloatTable,
    slopes: FloatTable,
    X: FloatTable,
    leaves: Int32Table,
    outputs: Array,
    sums: FloatTable,
) -> None:
    for tree in range(len(leaves)):
        for row in range(len(X)):
            leaf = span(leaves)[tree, row]
            value = span(nodes)[leaf].value
            for term in range(columns.shape[1]):
                column = span(columns)[leaf, term]
                if column == NO_COLUMN:
                    break
                offset = span(X)[row, column] - span(centres)[leaf, term]
                if abs(offset) < np.inf:
                    value += span(slopes)[leaf, term] * offset
            span(sums)[row, outputs[tree]] += value
