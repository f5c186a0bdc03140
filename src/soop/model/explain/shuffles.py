"""What trees predict once a group of columns takes its values from other rows, for many groups at once.

Each row goes down each tree once. Where the other row's value would take the other branch, and the column's group
has not yet left the path, a detour starts. Only the detours are walked again.
"""

from collections.abc import Iterator

import numpy as np

from soop.model.explain.sums import WeightedTrees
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
_STEPS_PER_CULL = 3
_BLOCK_VALUES, _SUM_VALUES = 2**15, 2**25
_WALKS_PER_CALL, _WALKS_PER_THREAD = 100_000, 5_000

# Lines of the scratch tables. A detour's tag is its row, shifted over its group's slot.
_NODE, _ROW, _ON_PATH, _LEAF = range(4)
_TAG, _END_NODE, _END_TAG = range(1, 4)


class _Block(Struct):
    model: WeightedTrees
    rounder: float
    slots: Ints  # by column that the trees see
    values: FloatTable  # [row, 2 * column + whether it is the other row's]
    in_bag: ByteTable  # [tree, row] in bits, from the block's first row on; or empty
    sums: FloatTable  # [row, (1 + slot) * n_outputs + output]: the plain sums, then each group's change
    walkers: IntTable
    detours: IntTable


class Shuffler:
    """`X` is a checked dense matrix. A tree skips the rows whose bits are set in its line of `in_bag`."""

    def __init__(self, model: WeightedTrees, X: Array, in_bag: ByteTable | None, n_threads: int) -> None:
        self._model, self._X = model, np.ascontiguousarray(X)
        self._in_bag = np.empty((0, 0), np.uint8) if in_bag is None else in_bag
        self._n_threads = max(1, min(n_threads, len(X) * model.trees.n_trees // _WALKS_PER_THREAD))
        self._rounder = _rounder(model)

    def plain_sums(self) -> FloatTable:
        return self._sums(np.full(len(self._model.sources), _UNMOVED), 0, np.arange(len(self._X)))[:, 0]

    def shuffled_sums(self, groups: list[Ints], others: Ints) -> Iterator[FloatTable]:
        """For each group of the table's columns in turn, the sums when row r has their values from `others[r]`."""
        model, first = self._model, 0
        most = max(1, min(_UNMOVED, _SUM_VALUES // (len(self._X) * model.n_outputs)))
        while first < len(groups):
            slots, n_slots = np.full(len(model.sources), _UNMOVED), 0
            for group in groups[first : first + most]:
                if (slots[group] != _UNMOVED).any():  # groups that overlap take turns
                    break
                slots[group], n_slots = n_slots, n_slots + 1
            sums, first = self._sums(slots[model.sources], n_slots, others), first + n_slots
            plain = np.ascontiguousarray(sums[:, 0])
            yield from (plain + sums[:, 1 + slot] for slot in range(n_slots))

    def _sums(self, slots: Ints, n_slots: int, others: Ints) -> Array:
        model, X, n_trees = self._model, self._X, self._model.trees.n_trees
        sums = np.zeros((len(X), (1 + n_slots) * model.n_outputs))

        def walk_block(start: int, stop: int) -> None:
            block = _Block(
                model=model,
                rounder=self._rounder,
                slots=slots,
                values=np.stack([X[start:stop], X[others[start:stop]]], 2, dtype=np.float64).reshape(stop - start, -1),
                in_bag=np.ascontiguousarray(self._in_bag[:, start // 8 : stop // 8 + 1]),
                sums=sums[start:stop],
                walkers=np.empty((4, _TILE_ROWS), np.int64),
                detours=np.empty((4, _TILE_ROWS * n_slots + 1), np.int64),
            )
            trees_per_call = max(1, _WALKS_PER_CALL // (stop - start))
            for first in range(0, n_trees, trees_per_call):
                checkpoint()
                _walk(block, first, min(n_trees, first + trees_per_call))

        n_rows = min(max(_TILE_ROWS, _BLOCK_VALUES // X.shape[1]), -(-len(X) // self._n_threads))
        run_blocks(walk_block, len(X), -(-n_rows // 8) * 8, self._n_threads)
        return sums.reshape(len(X), 1 + n_slots, -1)


def _rounder(model: WeightedTrees) -> float:
    """Adding and subtracting this puts the leaves on a grid where their sums are exact.

    Otherwise old + (new - old) would miss new by a bit, which breaks ties and makes probabilities of -1e-17.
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
def _walk(block: _Block, first_tree: int, stop_tree: int) -> None:
    walkers, detours, n_outputs = block.walkers, block.detours, block.model.n_outputs
    for tree in range(first_tree, stop_tree):
        weight = block.model.weights[tree]
        for start in range(0, len(block.values), _TILE_ROWS):
            stop = min(len(block.values), start + _TILE_ROWS)
            n_detours = _follow_paths(block, tree, start, _enlist(block, tree, start, stop))
            _follow_detours(block, tree, n_detours)
            for row in range(start, stop):
                if walkers[_LEAF, row - start] >= 0:
                    _add_leaf(block, tree, walkers[_LEAF, row - start], weight, block.sums[row])
            for detour in range(n_detours):
                row, slot = detours[_END_TAG, detour] >> _SLOT_BITS, detours[_END_TAG, detour] & _UNMOVED
                change = block.sums[row][(1 + slot) * n_outputs :]
                _add_leaf(block, tree, detours[_END_NODE, detour], weight, change)
                _add_leaf(block, tree, walkers[_LEAF, row - start], -weight, change)


@inline
def _enlist(block: _Block, tree: int, start: int, stop: int) -> int:
    walkers, n_walking = block.walkers, 0
    for row in range(start, stop):
        walkers[_NODE, n_walking], walkers[_ROW, n_walking] = block.model.trees.starts[tree, NODES], row
        walkers[_ON_PATH, n_walking], walkers[_LEAF, row - start] = 2**_UNMOVED - 1, -1
        n_walking += len(block.in_bag) == 0 or np.int64(block.in_bag[tree, row >> 3]) >> (row & 7) & 1 == 0
    return n_walking


@helper
def _follow_paths(block: _Block, tree: int, start: int, n_walking: int) -> int:
    """Find the rows' own leaves, and return the number of detours that start on the way."""
    trees, values, slots = block.model.trees, block.values, block.slots
    nodes, has_categories, levels = (
        trees.nodes,
        trees.has_categories,
        trees.categories[trees.starts[tree, CATEGORIES] :],
    )
    places, rows, on_path = block.walkers[_NODE], block.walkers[_ROW], block.walkers[_ON_PATH]
    detour_places, tags, n_detours = block.detours[_NODE], block.detours[_TAG], 0
    while n_walking:
        for _ in range(_STEPS_PER_CULL):
            for walker in range(n_walking):
                place, row, staying = places[walker], rows[walker], on_path[walker]
                node = nodes[place]
                feature, left = np.int64(node.test >> FEATURE_SHIFT), place + np.int64(node.jump)
                slot, own = slots[feature], side_of(node, values[row, 2 * feature], has_categories, levels)
                other = side_of(node, values[row, 2 * feature + 1], has_categories, levels)
                leaves = (own ^ other) & (staying >> slot)
                places[walker], on_path[walker] = left + own, staying ^ leaves << slot
                detour_places[n_detours], tags[n_detours] = left + other, row << _SLOT_BITS | slot
                n_detours += leaves
        n_left = 0
        for walker in range(n_walking):
            place, row = places[walker], rows[walker]
            block.walkers[_LEAF, row - start] = place
            places[n_left], rows[n_left], on_path[n_left] = place, row, on_path[walker]
            n_left += nodes[place].jump != 0
        n_walking = n_left
    return n_detours


@helper
def _follow_detours(block: _Block, tree: int, n_walking: int) -> None:
    trees, values, slots = block.model.trees, block.values, block.slots
    nodes, has_categories, levels = (
        trees.nodes,
        trees.has_categories,
        trees.categories[trees.starts[tree, CATEGORIES] :],
    )
    places, tags, n_ended = block.detours[_NODE], block.detours[_TAG], 0
    end_places, end_tags = block.detours[_END_NODE], block.detours[_END_TAG]
    while n_walking:
        for _ in range(_STEPS_PER_CULL):
            for walker in range(n_walking):
                node, tag = nodes[places[walker]], tags[walker]
                feature = np.int64(node.test >> FEATURE_SHIFT)
                x = values[tag >> _SLOT_BITS, 2 * feature + (slots[feature] == tag & _UNMOVED)]
                places[walker] += np.int64(node.jump) + side_of(node, x, has_categories, levels)
        n_left = 0
        for walker in range(n_walking):
            place, tag = places[walker], tags[walker]
            goes_on = int(nodes[place].jump != 0)
            places[n_left], tags[n_left], end_places[n_ended], end_tags[n_ended] = place, tag, place, tag
            n_left, n_ended = n_left + goes_on, n_ended + 1 - goes_on
        n_walking = n_left


@inline
def _add_leaf(block: _Block, tree: int, leaf: int, weight: float, target: Floats) -> None:
    trees, rounder = block.model.trees, block.rounder
    width, column, value = width_of(trees.vectors), trees.output_columns[tree], trees.nodes[leaf].value
    if width == 1:
        target[column] += weight * value + rounder - rounder
    elif value < width:
        target[column + int(value)] += weight + rounder - rounder
    else:
        vector = trees.vectors[trees.starts[tree, VECTORS] + int(value) - width]
        for output in range(width):
            target[column + output] += weight * vector[output] + rounder - rounder
