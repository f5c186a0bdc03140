"""Prediction of very sparse rows with boosted trees. It gives the same bits as `add_predictions`.

A row reaches the same leaf as a row of zeros, unless it has an entry in a feature on the path to that leaf. An inverted
index from features to trees finds the few trees that must be traversed.
"""

from typing import Any

import numpy as np

from soop.model.trees.nodes import FEATURE_SHIFT, threshold_side
from soop.model.trees.trees import NODES, Trees
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.parallel.threads import run_blocks, thread_count

_WORK_PER_BLOCK = 2**20  # rows times trees


class ZeroPaths(Struct):
    """The index. It is derived from whole rounds of trees without categorical splits, and is never stored."""

    trees: Trees
    values: Floats  # (n_trees,): the leaf value for a row of zeros
    is_tested: Bools  # (n_features,): whether any split uses the feature
    feature_starts: Ints  # (n_features + 1,): where each feature's list starts in the next array
    trees_by_feature: Ints  # the trees whose path for a row of zeros tests the feature

    def add_predictions(self, X: Any, sums: FloatTable, n_jobs: int | None = None) -> None:
        rows = Compressed.from_scipy(X)

        def add_block(start: int, stop: int) -> None:
            scratch = _Scratch(
                kept=np.empty(np.diff(rows.indptr[start : stop + 1]).max(), np.int64),
                dense=np.zeros(X.shape[1]),
                values=self.values.copy(),
                last_rows=np.full(len(self.values), -1),
            )
            _add_rows(self, rows.between(start, stop), scratch, sums[start:stop])

        run_blocks(add_block, X.shape[0], max(1, _WORK_PER_BLOCK // len(self.values)), thread_count(n_jobs))


class _Scratch(Struct):
    kept: Ints  # the current row's entries in features that some split uses
    dense: Floats  # (n_features,): the current row; all zero between rows
    values: Floats  # (n_trees,): the current row's leaf values
    last_rows: Ints  # (n_trees,): the last row for which the tree was traversed


def zero_paths(trees: Trees, n_features: int) -> ZeroPaths:
    """Build the index by taking a row of zeros down all trees, one level at a time."""
    nodes, ends, active = trees.nodes, trees.starts[:-1, NODES].copy(), np.arange(trees.n_trees)
    columns, trees_by_feature = [active[:0]], [active[:0]]
    while len(active := active[nodes["jump"][ends[active]] > 0]):
        splits = nodes[ends[active]]
        columns.append(splits["test"] >> FEATURE_SHIFT)
        trees_by_feature.append(active)
        ends[active] += splits["jump"] + (splits["value"] < 0)
    tested = np.concatenate(columns)
    return ZeroPaths(
        trees=trees,
        values=nodes["value"][ends],
        is_tested=np.bincount(nodes["test"][nodes["jump"] > 0] >> FEATURE_SHIFT, minlength=n_features) > 0,
        feature_starts=np.bincount(tested + 1, minlength=n_features + 1).cumsum(),
        trees_by_feature=np.concatenate(trees_by_feature)[tested.argsort()],
    )


@inline
def _leaf_value(trees: Trees, tree: int, row: Floats) -> float:
    index = trees.starts[tree, NODES]
    while trees.nodes[index].jump:
        node = trees.nodes[index]
        index += np.int64(node.jump) + threshold_side(node, row[node.test >> FEATURE_SHIFT])
    return trees.nodes[index].value


@jit_entry
def _add_rows(paths: ZeroPaths, rows: Compressed, scratch: _Scratch, sums: FloatTable) -> None:
    values, n_outputs = scratch.values, sums.shape[1]
    for row in range(len(sums)):
        kept, n_kept = scratch.kept, 0
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            kept[n_kept] = entry
            n_kept += paths.is_tested[rows.indices[entry]]
        for index in range(n_kept):
            scratch.dense[rows.indices[kept[index]]] = rows.data[kept[index]]
        for index in range(n_kept):
            feature = rows.indices[kept[index]]
            for position in range(paths.feature_starts[feature], paths.feature_starts[feature + 1]):
                tree = paths.trees_by_feature[position]
                if scratch.last_rows[tree] != row:
                    values[tree], scratch.last_rows[tree] = _leaf_value(paths.trees, tree, scratch.dense), row
        for index in range(n_kept):
            scratch.dense[rows.indices[kept[index]]] = 0.0
        for output in range(n_outputs):
            total = span(sums)[row, output]
            for tree in range(output, len(values), n_outputs):
                total += values[tree]
                values[tree] = paths.values[tree]
            span(sums)[row, output] = total
