"""Prediction of many rows with trees of up to 256 leaves. It gives the same bits as `add_predictions`.

The trees' own thresholds serve as bin edges, so that each value becomes one byte. Each row carries a one-byte *label*
for the node that it has reached. A left child keeps the label of its parent, so a split is a *move*: the rows with a
given label, and a bin within a given range, get the label of the right child. Each move is applied to 256 rows at once
by vector comparisons, with no branch and no gather. The final label indexes the tree's leaf values.

A *binned column* holds at most 253 thresholds of one feature, so a feature with more takes several.
"""

from typing import Any

import numpy as np

from soop.model.trees.bins import MAX_EDGES, N_BINS, assign_bins, edge_table, flat_rows
from soop.model.trees.nodes import CATEGORY_LIST, FEATURE_SHIFT, MASK_BITS, MISSING_RIGHT, THRESHOLD, right_categories
from soop.model.trees.trees import CATEGORIES, NODES, Trees
from soop.runtime.arrays import Array, Bytes, Floats, FloatTable, Ints, UInt32s
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.threads import run_blocks, thread_count
from soop.runtime.simd import Vector, load, reinterpret, splat, store, where

ROWS = 256
GROUP = 8  # trees whose leaves are added in one pass over the rows
# A move is the offset of its binned column, then four bytes: the label, the new label, the lowest bin, and the number
# of further bins. Each byte fills a 32-bit word, which is cheaper to broadcast.
MOVE_WORDS = 5
_MAX_CATEGORY_ID = MAX_EDGES - 2  # the other bins are for values that are no category
_WORK_PER_THREAD, _WORK_PER_CALL = 150_000, 4_000_000  # in rows times trees and columns


class BinnedPredictor(Struct):
    """Derived from `Trees`, and never stored. Trees are sorted by output, and groups are padded with empty trees."""

    columns: Ints  # (n_binned,): the feature of each binned column
    edges: FloatTable  # see `edge_table`
    moves: UInt32s  # (n_moves * MOVE_WORDS,)
    first_moves: Ints  # (n_trees + 1,)
    values: FloatTable  # (n_trees, n_labels)
    outputs: Ints  # (n_groups,)

    def add_predictions(self, X: Array, sums: FloatTable, n_jobs: int | None = None) -> None:
        def add_block(start: int, stop: int) -> None:
            scratch = np.empty((len(self.columns) + GROUP + 1) * ROWS, np.uint8)
            _add_leaves(self, *flat_rows(X[start:stop]), sums[start:stop], scratch[-scratch.ctypes.data % 64 :])

        row_work = len(self.values) + 4 * X.shape[1]
        wanted_threads = len(X) * row_work // _WORK_PER_THREAD
        n_threads = min(wanted_threads, thread_count(n_jobs)) if wanted_threads > 1 else 1
        max_rows = max(ROWS, min(_WORK_PER_CALL // row_work, 2**17 // X.shape[1]))
        n_blocks = n_threads * -(-len(X) // (max_rows * n_threads))
        run_blocks(add_block, len(X), ROWS * -(-len(X) // (ROWS * n_blocks)), n_threads)


def make_binned_predictor(trees: Trees) -> BinnedPredictor | None:
    """Return None if the trees have too many leaves or categories, or vectors in their leaves."""
    sizes = np.diff(trees.starts[:, NODES])
    if (
        trees.width > 1
        or not 0 < sizes.max(initial=0) < 2 * N_BINS
        or trees.categories.max(initial=0) > _MAX_CATEGORY_ID
    ):
        return None
    nodes, tree_of = trees.nodes, np.repeat(np.arange(trees.n_trees), sizes)
    is_split = nodes["jump"] > 0
    splits, leaves = np.flatnonzero(is_split), np.flatnonzero(~is_split)
    labels = _labels(trees, splits, tree_of)
    slots, outputs = _group_by_output(trees.output_columns)
    values = np.full((GROUP * len(outputs), sizes.max() // 2 + 1), -0.0)  # adding -0.0 changes no bit
    values[slots[tree_of[leaves]], labels[leaves]] = nodes["value"][leaves]

    is_threshold = nodes["test"][splits] & THRESHOLD > 0
    columns: list[int] = []
    edges: list[Floats] = []
    ranges = [_threshold_ranges(trees, splits[is_threshold], columns, edges)]
    if not is_threshold.all():
        ranges.append(_category_ranges(trees, splits[~is_threshold], tree_of, columns, edges))
    split_nodes, binned, lowest, highest = np.concatenate(ranges, axis=1)
    rights = split_nodes + nodes["jump"][split_nodes] + 1
    bins = np.stack([labels[split_nodes], labels[rights], lowest, highest - lowest], axis=1) % N_BINS
    moves = np.column_stack([binned * ROWS, bins * 0x01010101]).astype(np.uint32)
    return BinnedPredictor(
        columns=np.array(columns, np.int64),
        edges=edge_table(edges),
        moves=moves[np.argsort(slots[tree_of[split_nodes]] * len(nodes) + split_nodes, kind="stable")].ravel(),
        first_moves=np.r_[0, np.bincount(slots[tree_of[split_nodes]], minlength=len(values)).cumsum()],
        values=values,
        outputs=outputs,
    )


def _labels(trees: Trees, splits: Ints, tree_of: Ints) -> Ints:
    """Return each node's label. Right children count from 1 in each tree, and other nodes inherit their parent's."""
    lefts = splits + trees.nodes["jump"][splits]
    labels, sources = np.zeros(len(tree_of), np.int64), np.arange(len(tree_of))
    labels[lefts + 1] = 1 + np.arange(len(splits)) - np.searchsorted(splits, trees.starts[tree_of[splits], NODES])
    sources[lefts] = splits
    for _ in range(8):  # pointer doubling: eight rounds cover a chain of 256 left children
        sources = sources[sources]
    return labels[sources]


def _group_by_output(output_columns: Ints) -> tuple[Ints, Ints]:
    """Return the slot of each tree among the padded groups, and the output of each group."""
    counts = np.bincount(output_columns)
    n_groups = -(-counts // GROUP)
    padding = np.r_[0, np.cumsum(n_groups * GROUP - counts)]
    slots = np.argsort(np.argsort(output_columns, kind="stable")) + padding[output_columns]
    return slots, np.repeat(np.arange(len(counts)), n_groups)


def _threshold_ranges(trees: Trees, splits: Ints, columns: list[int], edges: list[Floats]) -> Array:
    """Return the moves of numeric splits, and append the binned columns that they need to `columns` and `edges`.

    The four rows of the result are the node, its binned column, and the lowest and highest bins that go right.
    """
    tests, thresholds = trees.nodes["test"][splits], trees.nodes["value"][splits]
    order = np.argsort(tests >> FEATURE_SHIFT, kind="stable")
    used, firsts = np.unique(tests[order] >> FEATURE_SHIFT, return_index=True)
    binned, ranks = np.empty((2, len(splits)), np.int64)
    for column, on_column in zip(used, np.split(order, firsts)[1:], strict=True):
        distinct, inverse = np.unique(thresholds[on_column], return_inverse=True)
        binned[on_column], ranks[on_column] = len(edges) + inverse // (MAX_EDGES - 1), inverse % (MAX_EDGES - 1)
        for first in range(0, len(distinct), MAX_EDGES - 1):
            columns.append(column)
            edges.append(distinct[first : first + MAX_EDGES - 1])
    # A range that is to include missing values wraps around to bin 0.
    return np.stack([splits, binned, ranks + 2, N_BINS - 1 + (tests & MISSING_RIGHT > 0)])


def _category_ranges(trees: Trees, splits: Ints, tree_of: Ints, columns: list[int], edges: list[Floats]) -> Array:
    """Like `_threshold_ranges`, for categorical splits. Each run of consecutive category ids is one move."""
    tests, goes_right = trees.nodes["test"][splits], np.zeros((len(splits), N_BINS + 2), np.int8)
    by_id = goes_right[:, 2:]
    masks = trees.nodes["value"][splits].view(np.uint8).reshape(-1, 8)
    by_id[:, :MASK_BITS] = np.unpackbits(masks, axis=1, bitorder="little") * (tests & CATEGORY_LIST == 0)[:, None]
    for index in np.flatnonzero(tests & CATEGORY_LIST):
        ids = trees.categories[trees.starts[tree_of[splits[index]], CATEGORIES] :]
        by_id[index, right_categories(trees.nodes, splits[index], ids)] = 1
    # Category id i is in bin i + 1. Id 0 also takes bin 0, for NaN, and the last bin, for numbers from 2**31 on.
    goes_right[:, 1] = goes_right[:, N_BINS] = by_id[:, 0]
    used, binned = np.unique(tests >> FEATURE_SHIFT, return_inverse=True)
    owners, bounds = np.nonzero(np.diff(goes_right, axis=1))
    ranges = np.stack([splits[owners[::2]], len(edges) + binned[owners[::2]], bounds[::2], bounds[1::2] - 1])
    columns += used.tolist()
    edges += [np.nextafter(np.r_[: _MAX_CATEGORY_ID + 1, 2.0**31], -np.inf)] * len(used)
    return ranges


@inline
def _in_every_lane(four_bytes: Any) -> Vector:
    return reinterpret(splat(four_bytes, 64), np.uint8)


@jit_entry
def _add_leaves(
    trees: BinnedPredictor, values: Floats, row_step: int, column_step: int, sums: FloatTable, scratch: Bytes
) -> None:
    labels, bins = span(scratch), span(scratch)[GROUP * ROWS :]
    for start in range(0, len(sums), ROWS):
        n_rows = min(ROWS, len(sums) - start)
        rows = span(values)[start * row_step :]
        assign_bins(rows, row_step, column_step, n_rows, trees.columns, trees.edges, bins, ROWS)
        for group in range(len(trees.outputs)):
            for tree in range(group * GROUP, (group + 1) * GROUP):
                reached = splat(np.uint8(0), ROWS)
                for index in range(trees.first_moves[tree], trees.first_moves[tree + 1]):
                    move = trees.moves[index * MOVE_WORDS :]
                    is_within = load(bins, move[0], ROWS) - _in_every_lane(move[3]) <= _in_every_lane(move[4])
                    reached = where(is_within & (reached == _in_every_lane(move[1])), _in_every_lane(move[2]), reached)
                store(labels, (tree - group * GROUP) * ROWS, reached)
            totals, output = span(sums), trees.outputs[group]
            for row in range(n_rows):
                total = totals[start + row, output]
                for member in range(GROUP):
                    total += trees.values[group * GROUP + member, labels[member * ROWS + row]]
                totals[start + row, output] = total
