"""One row through trees of up to 32 leaves, with the same bits as `add_predictions`.

A table says, for each code of each column, which leaves of each tree a row with that code can still reach.
The AND of a row's entries leaves one bit for each tree, so no tree is walked.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import typeof, types

from soop.model.trees.binned_predictor import GROUP, MOVE_WORDS, ROWS, BinnedPredictor
from soop.model.trees.bins import N_BINS, coarse_cuts, code_of
from soop.runtime.arrays import Array, Floats, FloatTable, Ints, UInt32s
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.intrinsics import trailing_zeros
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import Vector, load, splat
from soop.runtime.spill import spill

_MOST_LEAVES = 32
_MOST_BYTES = 2**25
_TREES_AT_ONCE = 128
_ANY_ROW = types.Array(types.float64, 2, "A", readonly=True)


class LeafMasks(Struct):
    """Derived from `BinnedPredictor`, and never stored."""

    trees: BinnedPredictor
    baseline: Floats
    first_codes: Ints  # by line of codes, and their end
    masks: UInt32s  # by code and then by tree, a bit for each label; padded for the last load


def leaf_masks(trees: BinnedPredictor, baseline: Floats) -> LeafMasks | None:
    """None if the trees do not suit."""
    n_trees, n_leaves = trees.values.shape
    first_codes = np.r_[0, np.cumsum(np.count_nonzero(trees.cuts[:, :N_BINS] < np.inf, axis=1) + 2)]
    if n_leaves > _MOST_LEAVES or 4 * n_trees * first_codes[-1] > _MOST_BYTES:
        return None
    masks = np.full(first_codes[-1] * n_trees + _TREES_AT_ONCE, 2**32 - 1, np.uint32)
    table = LeafMasks(trees=trees, baseline=baseline, first_codes=first_codes, masks=masks)
    _rule_out_leaves(table, np.empty(_MOST_LEAVES, np.int64), np.zeros(N_BINS, np.bool_))
    return table


def row_scorers(table: LeafMasks) -> tuple[Callable[[FloatTable], float], Callable[[FloatTable, Floats], None]]:
    """`score_row` and `add_row` for this table, without Numba's check of types, which takes longer than the trees."""

    def bound(function: Any, *others: Any) -> Any:
        return partial(function.compile((typeof(table), _ANY_ROW, *others)), table)

    return bound(score_row), bound(add_row, types.float64[::1])


@jit_entry
def _rule_out_leaves(table: LeafMasks, below: Ints, goes_right: Array) -> None:
    """Undo each tree's moves from the last to the first, collecting in `below` the leaves under each label."""
    moves, first_moves = table.trees.moves, table.trees.first_moves
    n_trees = len(first_moves) - 1
    for tree in range(n_trees):
        for label in range(_MOST_LEAVES):
            below[label] = 1 << label
        for index in range(first_moves[tree + 1] - 1, first_moves[tree] - 1, -1):
            move = moves[index * MOVE_WORDS :]
            line, left, right = move[0] // ROWS, move[1] % N_BINS, move[2] % N_BINS
            for step in range(move[4] % N_BINS + 1):
                goes_right[(move[3] + step) % N_BINS] = True
            if index > first_moves[tree] and moves[(index - 1) * MOVE_WORDS + 2] == move[2]:
                continue  # another range of the same split
            first = table.first_codes[line]
            for code in range(table.first_codes[line + 1] - first):
                table.masks[(first + code) * n_trees + tree] &= ~below[left if goes_right[code] else right]
            for code in range(N_BINS):
                goes_right[code] = False
            below[left] |= below[right]


@inline
def _reachable_leaves(table: LeafMasks, row: FloatTable, first_tree: int) -> Vector:
    trees, reachable = table.trees, splat(np.uint32(2**32 - 1), _TREES_AT_ONCE)
    for line in range(len(trees.columns)):
        code = code_of(row[0, np.uint64(trees.columns[line])], trees.cuts[line], coarse_cuts(trees.cuts[line]))
        place = (table.first_codes[line] + code) * len(trees.values) + first_tree
        reachable &= load(table.masks, place, _TREES_AT_ONCE)
    return reachable


@inline
def _add_group(trees: BinnedPredictor, first_tree: int, leaves: UInt32s, total: float) -> float:
    for member in range(GROUP):
        total += trees.values[first_tree + member, trailing_zeros(leaves[member])]
    return total


@jit_entry
def score_row(table: LeafMasks, row: FloatTable) -> float:
    """The score of a float64 matrix of one row, by a model with one output."""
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
