"""A quicker way through trees of up to 256 leaves for many rows, with the same bits as `add_predictions`.

Values become byte codes, and each row carries a byte that labels the node it has reached. A left child keeps
its parent's label, so a split is a move: rows with this label, and a code within this range, get that label.
Every move is tried on 256 rows at once, with no branch and no look-up.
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
MOVE_WORDS = 5  # a line of codes, then each repeated in four bytes: label, new label, lowest code, codes above it
_MOST_LEVELS = MAX_EDGES - 2  # beside the codes for what is no category
_WORK_PER_THREAD, _WORK_PER_CALL = 150_000, 4_000_000  # in rows times trees and columns


class BinnedPredictor(Struct):
    """Derived from `Trees`, and never stored. Trees are sorted by output, in groups filled up with empty ones."""

    columns: Ints  # by line of codes; a column with many thresholds has several lines
    cuts: FloatTable
    moves: UInt32s
    first_moves: Ints  # by tree, and their end
    values: FloatTable  # [tree, label]
    outputs: Ints  # by group

    def add_predictions(self, X: Array, sums: FloatTable, n_jobs: int | None = None) -> None:
        def add_block(start: int, stop: int) -> None:
            scratch = np.empty((len(self.columns) + GROUP + 1) * ROWS, np.uint8)
            _add_leaves(self, *flat_rows(X[start:stop]), sums[start:stop], scratch[-scratch.ctypes.data % 64 :])

        row_work = len(self.values) + 4 * X.shape[1]
        wanted_threads = len(X) * row_work // _WORK_PER_THREAD
        n_threads = min(wanted_threads, thread_count(n_jobs)) if wanted_threads > 1 else 1
        most_rows = max(ROWS, min(_WORK_PER_CALL // row_work, 2**17 // X.shape[1]))
        n_blocks = n_threads * -(-len(X) // (most_rows * n_threads))
        run_blocks(add_block, len(X), ROWS * -(-len(X) // (ROWS * n_blocks)), n_threads)


def make_binned_predictor(trees: Trees) -> BinnedPredictor | None:
    """None if the trees do not suit: too many leaves or categories, or vectors in their leaves."""
    sizes = np.diff(trees.starts[:, NODES])
    if trees.width > 1 or not 0 < sizes.max(initial=0) < 2 * N_BINS or trees.categories.max(initial=0) > _MOST_LEVELS:
        return None
    nodes, owners = trees.nodes, np.repeat(np.arange(trees.n_trees), sizes)
    is_split = nodes["jump"] > 0
    splits, leaves = np.flatnonzero(is_split), np.flatnonzero(~is_split)
    labels = _labels(trees, splits, owners)
    places, outputs = _places(trees.output_columns)
    values = np.full((GROUP * len(outputs), sizes.max() // 2 + 1), -0.0)  # adding -0.0 changes no bit
    values[places[owners[leaves]], labels[leaves]] = nodes["value"][leaves]

    is_threshold = nodes["test"][splits] & THRESHOLD > 0
    columns: list[int] = []
    cuts: list[Floats] = []
    ranges = [_threshold_ranges(trees, splits[is_threshold], columns, cuts)]
    if not is_threshold.all():
        ranges.append(_level_ranges(trees, splits[~is_threshold], owners, columns, cuts))
    movers, lines, lowest, highest = np.concatenate(ranges, axis=1)
    rights = movers + nodes["jump"][movers] + 1
    codes = np.stack([labels[movers], labels[rights], lowest, highest - lowest], axis=1) % N_BINS
    moves = np.column_stack([lines * ROWS, codes * 0x01010101]).astype(np.uint32)
    return BinnedPredictor(
        columns=np.array(columns, np.int64),
        cuts=edge_table(cuts),
        moves=moves[np.argsort(places[owners[movers]] * len(nodes) + movers, kind="stable")].ravel(),
        first_moves=np.r_[0, np.bincount(places[owners[movers]], minlength=len(values)).cumsum()],
        values=values,
        outputs=outputs,
    )


def _labels(trees: Trees, splits: Ints, owners: Ints) -> Ints:
    """Right children count from 1 in each tree, and every other node has the label of its parent."""
    lefts = splits + trees.nodes["jump"][splits]
    labels, sources = np.zeros(len(owners), np.int64), np.arange(len(owners))
    labels[lefts + 1] = 1 + np.arange(len(splits)) - np.searchsorted(splits, trees.starts[owners[splits], NODES])
    sources[lefts] = splits
    for _ in range(8):  # each turn doubles the distance climbed
        sources = sources[sources]
    return labels[sources]


def _places(output_columns: Ints) -> tuple[Ints, Ints]:
    """Each tree's new place, and each group's output."""
    counts = np.bincount(output_columns)
    n_groups = -(-counts // GROUP)
    padding = np.r_[0, np.cumsum(n_groups * GROUP - counts)]
    places = np.argsort(np.argsort(output_columns, kind="stable")) + padding[output_columns]
    return places, np.repeat(np.arange(len(counts)), n_groups)


def _threshold_ranges(trees: Trees, splits: Ints, columns: list[int], cuts: list[Floats]) -> Array:
    """Rows of nodes, lines, and the lowest and highest codes that go right. Adds the lines that it needs."""
    tests, thresholds = trees.nodes["test"][splits], trees.nodes["value"][splits]
    order = np.argsort(tests >> FEATURE_SHIFT, kind="stable")
    used, firsts = np.unique(tests[order] >> FEATURE_SHIFT, return_index=True)
    lines, ranks = np.empty((2, len(splits)), np.int64)
    for column, own in zip(used, np.split(order, firsts)[1:], strict=True):
        distinct, places = np.unique(thresholds[own], return_inverse=True)
        lines[own], ranks[own] = len(cuts) + places // (MAX_EDGES - 1), places % (MAX_EDGES - 1)
        for first in range(0, len(distinct), MAX_EDGES - 1):
            columns.append(column)
            cuts.append(distinct[first : first + MAX_EDGES - 1])
    # A range that is to include missing values wraps round to code 0.
    return np.stack([splits, lines, ranks + 2, N_BINS - 1 + (tests & MISSING_RIGHT > 0)])


def _level_ranges(trees: Trees, splits: Ints, owners: Ints, columns: list[int], cuts: list[Floats]) -> Array:
    """Likewise, with a range for each run of neighbouring levels."""
    tests, goes_right = trees.nodes["test"][splits], np.zeros((len(splits), N_BINS + 2), np.int8)
    by_level = goes_right[:, 2:]
    masks = trees.nodes["value"][splits].view(np.uint8).reshape(-1, 8)
    by_level[:, :MASK_BITS] = np.unpackbits(masks, axis=1, bitorder="little") * (tests & CATEGORY_LIST == 0)[:, None]
    for place in np.flatnonzero(tests & CATEGORY_LIST):
        levels = trees.categories[trees.starts[owners[splits[place]], CATEGORIES] :]
        by_level[place, right_categories(trees.nodes, splits[place], levels)] = 1
    # Level l has code l + 1. Level 0 also has code 0, for NaN, and the last code, for numbers from 2**31 on.
    goes_right[:, 1] = goes_right[:, N_BINS] = by_level[:, 0]
    used, lines = np.unique(tests >> FEATURE_SHIFT, return_inverse=True)
    places, edges = np.nonzero(np.diff(goes_right, axis=1))
    ranges = np.stack([splits[places[::2]], len(cuts) + lines[places[::2]], edges[::2], edges[1::2] - 1])
    columns += used.tolist()
    cuts += [np.nextafter(np.r_[: _MOST_LEVELS + 1, 2.0**31], -np.inf)] * len(used)
    return ranges


@inline
def _in_every_lane(four_bytes: Any) -> Vector:
    return reinterpret(splat(four_bytes, 64), np.uint8)


@jit_entry
def _add_leaves(
    trees: BinnedPredictor, values: Floats, row_step: int, column_step: int, sums: FloatTable, scratch: Bytes
) -> None:
    labels, codes = span(scratch), span(scratch)[GROUP * ROWS :]
    for start in range(0, len(sums), ROWS):
        n_rows = min(ROWS, len(sums) - start)
        assign_bins(
            span(values)[start * row_step :], row_step, column_step, n_rows, trees.columns, trees.cuts, codes, ROWS
        )
        for group in range(len(trees.outputs)):
            for tree in range(group * GROUP, (group + 1) * GROUP):
                reached = splat(np.uint8(0), ROWS)
                for index in range(trees.first_moves[tree], trees.first_moves[tree + 1]):
                    move = trees.moves[index * MOVE_WORDS :]
                    is_within = load(codes, move[0], ROWS) - _in_every_lane(move[3]) <= _in_every_lane(move[4])
                    reached = where(is_within & (reached == _in_every_lane(move[1])), _in_every_lane(move[2]), reached)
                store(labels, (tree - group * GROUP) * ROWS, reached)
            totals, output = span(sums), trees.outputs[group]
            for row in range(n_rows):
                total = totals[start + row, output]
                for member in range(GROUP):
                    total += trees.values[group * GROUP + member, labels[member * ROWS + row]]
                totals[start + row, output] = total
