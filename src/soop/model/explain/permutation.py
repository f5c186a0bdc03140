"""The sums of trees when a group of columns is permuted, for up to 63 groups in one traversal.

Each row goes down each tree once. Wherever the permuted value would take the other branch, and that column's group has
not diverged higher up, a *detour* starts. Only the detours are traversed again, and each replaces the row's own leaf in
the sum for its group. A group's *slot* is its index among the groups of one traversal.
"""

from collections.abc import Iterator

import numpy as np

from soop.model.explain.weighted_trees import WeightedTrees
from soop.model.trees.nodes import FEATURE_SHIFT, side_of
from soop.model.trees.trees import CATEGORIES, NODES, VECTORS
from soop.runtime.arrays import Array, ByteTable, Floats, FloatTable, Ints, IntTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import width_of
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.threads import checkpoint, run_blocks

_SLOT_BITS = 6
_UNMOVED = 2**_SLOT_BITS - 1  # the slot of the columns in no group
_TILE_ROWS = 128
_STEPS_PER_COMPACTION = 3
_BLOCK_VALUES, _SUM_VALUES = 2**15, 2**25
_PATHS_PER_CALL, _PATHS_PER_THREAD = 100_000, 5_000

# The rows of the two scratch tables. _ON_PATH has a bit for each slot that has not diverged yet, and a detour's tag is
# `row << _SLOT_BITS | slot`.
_NODE, _ROW, _ON_PATH, _LEAF = range(4)
_TAG, _END_NODE, _END_TAG = range(1, 4)


class _RowBlock(Struct):
    model: WeightedTrees
    rounding_offset: float
    slots: Ints  # for each column that the trees see
    values: FloatTable  # (n_rows, 2 * n_columns): each value beside its permuted one
    in_bag: ByteTable  # (n_trees, n_bytes): a bit for each row of the block; may be empty
    sums: FloatTable  # (n_rows, (1 + n_slots) * n_outputs): the plain sums, then the change for each slot
    cursors: IntTable
    detours: IntTable


class PermutedSums:
    """`X` is a validated dense matrix. A tree skips the rows whose bits are set in its row of `in_bag`."""

    def __init__(self, model: WeightedTrees, X: Array, in_bag: ByteTable | None, n_threads: int) -> None:
        self._model, self._X = model, np.ascontiguousarray(X)
        self._in_bag = np.empty((0, 0), np.uint8) if in_bag is None else in_bag
        self._n_threads = max(1, min(n_threads, len(X) * model.trees.n_trees // _PATHS_PER_THREAD))
        self._rounding_offset = _rounding_offset(model)

    def plain_sums(self) -> FloatTable:
        return self._sums(np.full(len(self._model.sources), _UNMOVED), 0, np.arange(len(self._X)))[:, 0]

    def permuted_sums(self, groups: list[Ints], permutation: Ints) -> Iterator[FloatTable]:
        """Yield, for each group of input columns, the sums when row r has the values of row ``permutation[r]``."""
        model, first = self._model, 0
        max_slots = max(1, min(_UNMOVED, _SUM_VALUES // (len(self._X) * model.n_outputs)))
        while first < len(groups):
            slots, n_slots = np.full(len(model.sources), _UNMOVED), 0
            for group in groups[first : first + max_slots]:
                if (slots[group] != _UNMOVED).any():  # overlapping groups need separate traversals
                    break
                slots[group], n_slots = n_slots, n_slots + 1
            sums, first = self._sums(slots[model.sources], n_slots, permutation), first + n_slots
            plain = np.ascontiguousarray(sums[:, 0])
            yield from (plain + sums[:, 1 + slot] for slot in range(n_slots))

    def _sums(self, slots: Ints, n_slots: int, permutation: Ints) -> Array:
        model, X, n_trees = self._model, self._X, self._model.trees.n_trees
        sums = np.zeros((len(X), (1 + n_slots) * model.n_outputs))

        def traverse_block(start: int, stop: int) -> None:
            block = _RowBlock(
                model=model,
                rounding_offset=self._rounding_offset,
                slots=slots,
                values=np.stack([X[start:stop], X[permutation[start:stop]]], 2, dtype=np.float64).reshape(
                    stop - start, -1
                ),
                in_bag=np.ascontiguousarray(self._in_bag[:, start // 8 : stop // 8 + 1]),
                sums=sums[start:stop],
                cursors=np.empty((4, _TILE_ROWS), np.int64),
                detours=np.empty((4, _TILE_ROWS * n_slots + 1), np.int64),
            )
            trees_per_call = max(1, _PATHS_PER_CALL // (stop - start))
            for first in range(0, n_trees, trees_per_call):
                checkpoint()
                _traverse(block, first, min(n_trees, first + trees_per_call))

        n_rows = min(max(_TILE_ROWS, _BLOCK_VALUES // X.shape[1]), -(-len(X) // self._n_threads))
        run_blocks(traverse_block, len(X), -(-n_rows // 8) * 8, self._n_threads)
        return sums.reshape(len(X), 1 + n_slots, -1)


def _rounding_offset(model: WeightedTrees) -> float:
    """Return a number that, when added and subtracted, rounds leaf values to a grid on which their sums are exact.

    Otherwise ``old + (new - old)`` could miss ``new`` by a bit, which breaks ties and gives probabilities of -1e-17.
    """
    trees = model.trees
    if trees.width == 1:
        sizes = np.where(trees.nodes["jump"], 0, np.abs(trees.nodes["value"]))
        largest = np.maximum.reduceat(sizes, trees.starts[:-1, NODES])
    else:
        has_units = ((trees.nodes["jump"] == 0) & (trees.nodes["value"] < trees.width)).any()
        largest = np.abs(trees.vectors).max(initial=float(has_units))
    return float(np.ldexp(3.0, np.frexp((largest * np.abs(model.weights)).sum())[1]))


@jit_entry
def _traverse(block: _RowBlock, first_tree: int, stop_tree: int) -> None:
    cursors, detours, n_outputs = block.cursors, block.detours, block.model.n_outputs
    for tree in range(first_tree, stop_tree):
        weight = block.model.weights[tree]
        for start in range(0, len(block.values), _TILE_ROWS):
            stop = min(len(block.values), start + _TILE_ROWS)
            n_detours = _follow_paths(block, tree, start, _start_cursors(block, tree, start, stop))
            _follow_detours(block, tree, n_detours)
            for row in range(start, stop):
                if cursors[_LEAF, row - start] >= 0:
                    _add_leaf(block, tree, cursors[_LEAF, row - start], weight, block.sums[row])
            for detour in range(n_detours):
                row, slot = detours[_END_TAG, detour] >> _SLOT_BITS, detours[_END_TAG, detour] & _UNMOVED
                change = block.sums[row][(1 + slot) * n_outputs :]
                _add_leaf(block, tree, detours[_END_NODE, detour], weight, change)
                _add_leaf(block, tree, cursors[_LEAF, row - start], -weight, change)


@inline
def _start_cursors(block: _RowBlock, tree: int, start: int, stop: int) -> int:
    cursors, n_active = block.cursors, 0
    for row in range(start, stop):
        cursors[_NODE, n_active], cursors[_ROW, n_active] = block.model.trees.starts[tree, NODES], row
        cursors[_ON_PATH, n_active], cursors[_LEAF, row - start] = 2**_UNMOVED - 1, -1
        n_active += len(block.in_bag) == 0 or np.int64(block.in_bag[tree, row >> 3]) >> (row & 7) & 1 == 0
    return n_active


@helper
def _follow_paths(block: _RowBlock, tree: int, start: int, n_active: int) -> int:
    """Find the rows' own leaves, and return the number of detours that start on the way."""
    trees, values, slots = block.model.trees, block.values, block.slots
    nodes, has_categories = trees.nodes, trees.has_categories
    ids = trees.categories[trees.starts[tree, CATEGORIES] :]
    nodes_at, rows, on_path = block.cursors[_NODE], block.cursors[_ROW], block.cursors[_ON_PATH]
    detour_nodes, tags, n_detours = block.detours[_NODE], block.detours[_TAG], 0
    while n_active:
        for _ in range(_STEPS_PER_COMPACTION):
            for cursor in range(n_active):
                index, row, staying = nodes_at[cursor], rows[cursor], on_path[cursor]
                node = nodes[index]
                feature, left = np.int64(node.test >> FEATURE_SHIFT), index + np.int64(node.jump)
                slot, own = slots[feature], side_of(node, values[row, 2 * feature], has_categories, ids)
                other = side_of(node, values[row, 2 * feature + 1], has_categories, ids)
                diverges = (own ^ other) & (staying >> slot)
                nodes_at[cursor], on_path[cursor] = left + own, staying ^ diverges << slot
                detour_nodes[n_detours], tags[n_detours] = left + other, row << _SLOT_BITS | slot
                n_detours += diverges
        n_left = 0
        for cursor in range(n_active):
            index, row = nodes_at[cursor], rows[cursor]
            block.cursors[_LEAF, row - start] = index
            nodes_at[n_left], rows[n_left], on_path[n_left] = index, row, on_path[cursor]
            n_left += nodes[index].jump != 0
        n_active = n_left
    return n_detours


@helper
def _follow_detours(block: _RowBlock, tree: int, n_active: int) -> None:
    """Take the detours to their leaves. A detour reads the permuted value of every column in its group."""
    trees, values, slots = block.model.trees, block.values, block.slots
    nodes, has_categories = trees.nodes, trees.has_categories
    ids = trees.categories[trees.starts[tree, CATEGORIES] :]
    nodes_at, tags, n_ended = block.detours[_NODE], block.detours[_TAG], 0
    end_nodes, end_tags = block.detours[_END_NODE], block.detours[_END_TAG]
    while n_active:
        for _ in range(_STEPS_PER_COMPACTION):
            for cursor in range(n_active):
                node, tag = nodes[nodes_at[cursor]], tags[cursor]
                feature = np.int64(node.test >> FEATURE_SHIFT)
                x = values[tag >> _SLOT_BITS, 2 * feature + (slots[feature] == tag & _UNMOVED)]
                nodes_at[cursor] += np.int64(node.jump) + side_of(node, x, has_categories, ids)
        n_left = 0
        for cursor in range(n_active):
            index, tag = nodes_at[cursor], tags[cursor]
            goes_on = int(nodes[index].jump != 0)
            nodes_at[n_left], tags[n_left], end_nodes[n_ended], end_tags[n_ended] = index, tag, index, tag
            n_left, n_ended = n_left + goes_on, n_ended + 1 - goes_on
        n_active = n_left


@inline
def _add_leaf(block: _RowBlock, tree: int, leaf: int, weight: float, target: Floats) -> None:
    trees, rounding_offset = block.model.trees, block.rounding_offset
    width, column, value = width_of(trees.vectors), trees.output_columns[tree], trees.nodes[leaf].value
    if width == 1:
        target[column] += weight * value + rounding_offset - rounding_offset
    elif value < width:
        target[column + int(value)] += weight + rounding_offset - rounding_offset
    else:
        vector = trees.vectors[trees.starts[tree, VECTORS] + int(value) - width]
        for output in range(width):
            target[column + output] += weight * vector[output] + rounding_offset - rounding_offset
