"""Very sparse rows through boosted trees, with the same bits as `add_predictions`.

A row reaches the leaf that a row of zeros would, unless it has an entry in a column on the path to that leaf.
Only the trees for which it has are walked.
"""

from typing import Any

import numpy as np

from soop.model.trees.nodes import FEATURE_SHIFT, threshold_side
from soop.model.trees.trees import NODES, Trees
from soop.runtime.arrays import Bools, Floats, FloatTable, Int32s, Ints
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.threads import run_blocks, thread_count

_WORK_PER_BLOCK = 2**20  # rows times trees


class ZeroPaths(Struct):
    """Derived from whole rounds of trees without categories, and never stored."""

    trees: Trees
    values: Floats  # by tree, for a row of zeros
    is_tested: Bools  # by column: whether any split does
    first_watchers: Ints  # by column, and their end
    watchers: Ints  # the trees whose path for zeros tests that column

    def add_predictions(self, X: Any, sums: FloatTable) -> None:
        def add_block(start: int, stop: int) -> None:
            entries = slice(X.indptr[start], X.indptr[stop])
            rows = np.subtract(X.indptr[start : stop + 1], entries.start, dtype=np.int64)
            block = _Block(
                first_entries=rows,
                columns=np.ascontiguousarray(X.indices[entries], np.int32),
                entries=np.ascontiguousarray(X.data[entries], np.float64),
                kept=np.empty(np.diff(rows).max(), np.int64),
                row=np.zeros(X.shape[1]),
                values=self.values.copy(),
                last_rows=np.full(len(self.values), -1),
            )
            _add_rows(self, block, sums[start:stop])

        run_blocks(add_block, X.shape[0], max(1, _WORK_PER_BLOCK // len(self.values)), thread_count())


class _Block(Struct):
    first_entries: Ints
    columns: Int32s
    entries: Floats
    kept: Ints  # a row's entries in tested columns
    row: Floats  # all zero between rows
    # By tree:
    values: Floats
    last_rows: Ints  # the last row that was walked through it


def zero_paths(trees: Trees, n_features: int) -> ZeroPaths:
    nodes, ends, owners = trees.nodes, trees.starts[:-1, NODES].copy(), np.arange(trees.n_trees)
    columns, watchers = [owners[:0]], [owners[:0]]
    while len(owners := owners[nodes["jump"][ends[owners]] > 0]):
        splits = nodes[ends[owners]]
        columns.append(splits["test"] >> FEATURE_SHIFT)
        watchers.append(owners)
        ends[owners] += splits["jump"] + (splits["value"] < 0)
    tested = np.concatenate(columns)
    return ZeroPaths(
        trees=trees,
        values=nodes["value"][ends],
        is_tested=np.bincount(nodes["test"][nodes["jump"] > 0] >> FEATURE_SHIFT, minlength=n_features) > 0,
        first_watchers=np.bincount(tested + 1, minlength=n_features + 1).cumsum(),
        watchers=np.concatenate(watchers)[tested.argsort()],
    )


@inline
def _walk(trees: Trees, tree: int, row: Floats) -> float:
    place = trees.starts[tree, NODES]
    while trees.nodes[place].jump:
        node = trees.nodes[place]
        place += np.int64(node.jump) + threshold_side(node, row[node.test >> FEATURE_SHIFT])
    return trees.nodes[place].value


@jit_entry
def _add_rows(paths: ZeroPaths, block: _Block, sums: FloatTable) -> None:
    values, n_outputs = block.values, sums.shape[1]
    for row in range(len(sums)):
        kept, n_kept = block.kept, 0
        for entry in range(block.first_entries[row], block.first_entries[row + 1]):
            kept[n_kept] = entry
            n_kept += paths.is_tested[block.columns[entry]]
        for place in range(n_kept):
            block.row[block.columns[kept[place]]] = block.entries[kept[place]]
        for place in range(n_kept):
            column = block.columns[kept[place]]
            for watcher in range(paths.first_watchers[column], paths.first_watchers[column + 1]):
                tree = paths.watchers[watcher]
                if block.last_rows[tree] != row:
                    values[tree], block.last_rows[tree] = _walk(paths.trees, tree, block.row), row
        for place in range(n_kept):
            block.row[block.columns[kept[place]]] = 0.0
        for output in range(n_outputs):
            total = span(sums)[row, output]
            for tree in range(output, len(values), n_outputs):
                total += values[tree]
                values[tree] = paths.values[tree]
            span(sums)[row, output] = total
