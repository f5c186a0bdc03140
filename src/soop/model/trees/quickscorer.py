"""QuickScorer: prediction of one row with trees of up to 32 leaves. It gives the same bits as `add_predictions`.

For each bin of each binned column, a table has a 32-bit mask per tree of the leaves that a row in that bin can reach.
The AND of a row's masks leaves exactly one bit for each tree, so no tree is traversed.

See Lucchese et al., "QuickScorer: A Fast Algorithm to Rank Documents with Additive Ensembles of Regression Trees"
(2015). Here the masks of all the splits on a column are combined in advance.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import typeof, types

from soop.model.trees.binned_predictor import GROUP, MOVE_WORDS, ROWS, BinnedPredictor
from soop.model.trees.bins import N_BINS, bin_of, coarse_edges
from soop.runtime.arrays import Array, Floats, FloatTable, Ints, UInt32s
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.intrinsics import trailing_zeros
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import Vector, load, spill, splat

_MAX_LEAVES = 32
_MAX_BYTES = 2**25
_TREES_AT_ONCE = 128
_ANY_ROW = types.Array(types.float64, 2, "A", readonly=True)


class LeafMasks(Struct):
    """Derived from `BinnedPredictor`, and never stored."""

    trees: BinnedPredictor
    baseline: Floats
    first_bins: Ints  # (n_binned + 1,): where the bins of each binned column start
    masks: UInt32s  # (n_bins * n_trees,), padded for the last vector load; each has a bit per label


def leaf_masks(trees: BinnedPredictor, baseline: Floats) -> LeafMasks | None:
    """Return None if the trees have too many leaves, or the table would be too large."""
    n_trees, n_leaves = trees.values.shape
    first_bins = np.r_[0, np.cumsum(np.count_nonzero(trees.edges[:, :N_BINS] < np.inf, axis=1) + 2)]
    if n_leaves > _MAX_LEAVES or 4 * n_trees * first_bins[-1] > _MAX_BYTES:
        return None
    masks = np.full(first_bins[-1] * n_trees + _TREES_AT_ONCE, 2**32 - 1, np.uint32)
    table = LeafMasks(trees=trees, baseline=baseline, first_bins=first_bins, masks=masks)
    _rule_out_leaves(table, np.empty(_MAX_LEAVES, np.int64), np.zeros(N_BINS, np.bool_))
    return table


def row_scorers(table: LeafMasks) -> tuple[Callable[[FloatTable], float], Callable[[FloatTable, Floats], None]]:
    """Bind `score_row` and `add_row` to the table, skipping Numba's type dispatch, which takes longer than they do."""

    def bound(function: Any, *others: Any) -> Any:
        return partial(function.compile((typeof(table), _ANY_ROW, *others)), table)

    return bound(score_row), bound(add_row, types.float64[::1])


@jit_entry
def _rule_out_leaves(table: LeafMasks, below: Ints, goes_right: Array) -> None:
    """Fill in the masks. Each tree's moves are read backwards, and `below` collects the leaves under each label."""
    moves, first_moves = table.trees.moves, table.trees.first_moves
    n_trees = len(first_moves) - 1
    for tree in range(n_trees):
        for label in range(_MAX_LEAVES):
            below[label] = 1 << label
        for index in range(first_moves[tree + 1] - 1, first_moves[tree] - 1, -1):
            move = moves[index * MOVE_WORDS :]
            binned, left, right = move[0] // ROWS, move[1] % N_BINS, move[2] % N_BINS
            for step in range(move[4] % N_BINS + 1):
                goes_right[(move[3] + step) % N_BINS] = True
            if index > first_moves[tree] and moves[(index - 1) * MOVE_WORDS + 2] == move[2]:
                continue  # another range of the same split
            first = table.first_bins[binned]
            for bin_index in range(table.first_bins[binned + 1] - first):
                table.masks[(first + bin_index) * n_trees + tree] &= ~below[left if goes_right[bin_index] else right]
            for bin_index in range(N_BINS):
                goes_right[bin_index] = False
            below[left] |= below[right]


@inline
def _reachable_leaves(table: LeafMasks, row: FloatTable, first_tree: int) -> Vector:
    trees, reachable = table.trees, splat(np.uint32(2**32 - 1), _TREES_AT_ONCE)
    for binned in range(len(trees.columns)):
        edges = trees.edges[binned]
        bin_index = bin_of(row[0, np.uint64(trees.columns[binned])], edges, coarse_edges(edges))
        offset = (table.first_bins[binned] + bin_index) * len(trees.values) + first_tree
        reachable &= load(table.masks, offset, _TREES_AT_ONCE)
    return reachable


@inline
def _add_group(trees: BinnedPredictor, first_tree: int, leaves: UInt32s, total: float) -> float:
    for member in range(GROUP):
        total += trees.values[first_tree + member, trailing_zeros(leaves[member])]
    return total


@jit_entry
def score_row(table: LeafMasks, row: FloatTable) -> float:
    """Return the score of a float64 matrix of one row, for a model with one output."""
    trees, total = table.trees, table.baseline[0]
    for first in range(0, len(trees.values), _TREES_AT_ONCE):
        leaves = spill(_reachable_leaves(table, row, first))
        for start in range(first, min(len(trees.values), first + _TREES_AT_ONCE), GROUP):
            total = _add_group(trees, start, leaves[start - first :], total)
    return total


@jit_entry
def add_row(table: LeafMasks, row: FloatTable, sums: Floats) -> None:
    """Add to `sums` the leaves that a float64 matrix of one row reaches."""
    trees = table.trees
    for first in range(0, len(trees.values), _TREES_AT_ONCE):
        leaves = spill(_reachable_leaves(table, row, first))
        for start in range(first, min(len(trees.values), first + _TREES_AT_ONCE), GROUP):
            output = trees.outputs[start // GROUP]
            span(sums)[output] = _add_group(trees, start, leaves[start - first :], span(sums)[output])
