"""Kernels that take rows down trees.

A walker is one row in one tree. Up to `WALKERS` of them take a step each in turn, so that no step waits
for the one before it and none branches on the data. Many rows share one tree; a single row fills the
group with many trees.
"""

import threading
from typing import NamedTuple

import numpy as np

from soop.model.trees.nodes import (
    CATEGORY_LIST,
    FEATURE_SHIFT,
    LOW_HALF,
    MAX_FEATURES,
    list_side,
    sides,
    threshold_side,
)
from soop.model.trees.trees import CATEGORIES, NODES, VECTORS, Trees
from soop.runtime.arrays import ByteTable, Floats, FloatTable, Int32s, Int32Table, Ints, IntTable, aligned
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import bit_count, trailing_zeros
from soop.runtime.jit.span import span, view_as, width_of
from soop.runtime.simd import (
    Vector,
    compress,
    lane_numbers,
    load,
    mask_bits,
    reinterpret,
    shuffle,
    splat,
    store,
    take,
    where,
)

WALKERS = 256
_STEPS_PER_CULL = 6

_LANES = 8
_NODE_WORDS = 2

# Rows of the scratch table. The first three shrink as walkers arrive, and the next three last for one step.
# The last is by walker number.
_NODE, _ROW_START, _NUMBER, _VALUE, _JUMP_AND_TEST, _CELL, _LEAF = range(7)
_LEFT_OUT = -1


class Walk(NamedTuple):
    """A block of rows through the trees. The first three arrays cover all the rows, and any may be empty."""

    sums: FloatTable  # [row, output]: leaves are added to it
    found: Int32Table  # [tree, row]: leaves are recorded in it
    left_out: ByteTable  # [tree, row]: which walks to skip
    scratch: IntTable
    n_features: int
    first_row: int
    most_alone: int  # so few walkers finish one by one
    step_limit: int  # per call, so that Ctrl-C is seen however deep the trees are


class _Scratch(threading.local):
    """One for each thread, since making it would be a good part of predicting one row."""

    def __init__(self) -> None:
        self.table = aligned((_LEAF + 1, WALKERS + _LANES), np.int64)
        self.zeros = np.zeros(2**16)  # for `visit_sparse`


SCRATCH = _Scratch()


@inline
def _four_nodes(words: Ints, places: Ints, first: int) -> Vector:
    one, two = load(words, 2 * places[first], _NODE_WORDS), load(words, 2 * places[first + 1], _NODE_WORDS)
    three, four = load(words, 2 * places[first + 2], _NODE_WORDS), load(words, 2 * places[first + 3], _NODE_WORDS)
    return shuffle(shuffle(one, two, lane_numbers(4)), shuffle(three, four, lane_numbers(4)), lane_numbers(_LANES))


@inline
def _fetch_nodes(trees: Trees, scratch: IntTable, n_walking: int) -> bool:
    """False if all are leaves."""
    words, evens, seen = view_as(trees.nodes, np.int64), 2 * lane_numbers(_LANES), splat(0, _LANES)
    for first in range(0, n_walking, _LANES):
        lower, upper = _four_nodes(words, scratch[_NODE], first), _four_nodes(words, scratch[_NODE], first + 4)
        jumps_and_tests = shuffle(lower, upper, evens + 1)
        features = (jumps_and_tests >> 32 + FEATURE_SHIFT) & MAX_FEATURES - 1
        store(scratch[_VALUE], first, shuffle(lower, upper, evens))
        store(scratch[_JUMP_AND_TEST], first, jumps_and_tests)
        store(scratch[_CELL], first, load(scratch[_ROW_START], first, _LANES) + features)
        seen |= jumps_and_tests
    return mask_bits(seen != 0) != 0


@inline
def _step(trees: Trees, values: Floats, scratch: IntTable, n_walking: int, tree: int, n_rows: int) -> None:
    places = scratch[_NODE]
    for first in range(0, n_walking, _LANES):
        x = take(values, load(scratch[_CELL], first, _LANES))
        jumps_and_tests = load(scratch[_JUMP_AND_TEST], first, _LANES)
        tests = jumps_and_tests >> 32
        rights = sides(reinterpret(load(scratch[_VALUE], first, _LANES), np.float64), tests, x, trees.has_categories)
        if trees.has_categories:
            listed = mask_bits((tests & CATEGORY_LIST != 0) & (lane_numbers(_LANES) < n_walking - first))
            while listed:
                walker, listed = first + trailing_zeros(listed), listed & (listed - 1)
                levels = trees.categories[trees.starts[tree + scratch[_NUMBER, walker] // n_rows, CATEGORIES] :]
                side = list_side(trees.nodes[places[walker]], values[scratch[_CELL, walker]], levels)
                rights = where(lane_numbers(_LANES) == walker - first, side, rights)
        store(places, first, load(places, first, _LANES) + (jumps_and_tests & LOW_HALF) + rights)


@inline
def _walk_alone(trees: Trees, row: Floats, place: int) -> tuple[int, int]:
    """Returns the leaf and the count of steps.

    In text most steps go left along a chain whose nodes lie two apart, and the processor can run ahead through those.
    """
    nodes, n_steps = trees.nodes, 0
    while nodes[place].jump:
        node = nodes[place]
        place += np.int64(node.jump) + threshold_side(node, row[node.test >> FEATURE_SHIFT])  # type: ignore[assignment]
        n_steps += 1
        while nodes[place].jump == 2 and row[nodes[place].test >> FEATURE_SHIFT] <= nodes[place].value:
            place, n_steps = place + 2, n_steps + 1
    return place, n_steps


@helper
def _descend(trees: Trees, walk: Walk, values: Floats, n_walking: int, tree: int, n_rows: int) -> int:
    scratch = span(walk.scratch)
    places, row_starts, numbers = scratch[_NODE], scratch[_ROW_START], scratch[_NUMBER]
    n_steps = 0
    while n_walking > (0 if trees.has_categories else walk.most_alone):
        n_steps += n_walking * _STEPS_PER_CULL
        store(places, n_walking, splat(places[0], _LANES))  # spare lanes shadow the first walker
        store(row_starts, n_walking, splat(row_starts[0], _LANES))
        for _ in range(_STEPS_PER_CULL):
            if not _fetch_nodes(trees, scratch, n_walking):
                break
            _step(trees, values, scratch, n_walking, tree, n_rows)
        n_left = 0
        for walker in range(n_walking):
            scratch[_LEAF, numbers[walker]] = places[walker]
        for first in range(0, n_walking, _LANES):
            some_places = load(places, first, _LANES)
            jumps = take(view_as(trees.nodes, np.int64), 2 * some_places + 1) & LOW_HALF
            walks_on = (jumps != 0) & (lane_numbers(_LANES) < n_walking - first)
            for kept in (places, row_starts, numbers):
                store(kept, n_left, compress(load(kept, first, _LANES), walks_on))
            n_left += bit_count(mask_bits(walks_on))
        n_walking = n_left
    for walker in range(n_walking):
        scratch[_LEAF, numbers[walker]], n_taken = _walk_alone(trees, values[row_starts[walker] :], places[walker])
        n_steps += n_taken
    return n_steps


@helper
def _add_leaves(trees: Trees, tree: int, leaves: Ints, sums: FloatTable, first_row: int) -> None:
    width, column = width_of(trees.vectors), trees.output_columns[tree]
    for row in range(len(leaves)):
        if leaves[row] == _LEFT_OUT:
            continue
        value, total = trees.nodes[leaves[row]].value, sums[first_row + row]
        if width == 1:
            total[column] += value
        elif value < width:
            total[column + int(value)] += 1
        else:
            vector = trees.vectors[trees.starts[tree, VECTORS] + int(value) - width]
            for output in range(width):
                total[column + output] += vector[output]


@inline
def _enlist(trees: Trees, walk: Walk, tree: int, n_trees: int, first_row: int, start: int, n_rows: int) -> int:
    scratch, left_out, n_walking = span(walk.scratch), span(walk.left_out), 0
    for member in range(n_trees):
        root = trees.starts[tree + member, NODES]
        for row in range(n_rows):
            number = member * n_rows + row
            scratch[_NODE, n_walking], scratch[_ROW_START, n_walking] = root, (start + row) * walk.n_features
            scratch[_NUMBER, n_walking], scratch[_LEAF, number] = number, _LEFT_OUT
            n_walking += len(left_out) == 0 or left_out[tree + member, first_row + start + row] == 0
    return n_walking


@helper
def _visit(trees: Trees, walk: Walk, values: Floats, first_row: int, group: int, n_steps: int) -> tuple[int, int]:
    """Go on from a group of walkers. Returns the next group, or 0 after the last, and the count of steps.

    Each row meets the trees in order, so its sum does not depend on the rows beside it.
    """
    scratch, found, n_all_rows = span(walk.scratch), span(walk.found), len(values) // walk.n_features
    trees_per_group, groups_per_tree = max(1, WALKERS // n_all_rows), (n_all_rows + WALKERS - 1) // WALKERS
    while True:
        tree, start = group // groups_per_tree * trees_per_group, group % groups_per_tree * WALKERS
        n_trees, n_rows = min(trees_per_group, len(trees.output_columns) - tree), min(WALKERS, n_all_rows - start)
        if n_trees <= 0:
            return 0, n_steps
        n_walking = _enlist(trees, walk, tree, n_trees, first_row, start, n_rows)
        n_steps += _descend(trees, walk, values, n_walking, tree, n_rows)
        for member in range(n_trees):
            leaves = scratch[_LEAF][member * n_rows : (member + 1) * n_rows]
            if len(walk.sums):
                _add_leaves(trees, tree + member, leaves, span(walk.sums), first_row + start)
            for row in range(n_rows if len(found) else 0):
                found[tree + member, first_row + start + row] = leaves[row] - trees.starts[tree + member, NODES]
        group += 1
        if n_steps > walk.step_limit:
            return group, n_steps


@jit_entry
def visit_dense(trees: Trees, walk: Walk, row: int, group: int, values: Floats) -> tuple[int, int]:
    """Go on from a row of the block and a group of walkers, and return where to go on next."""
    group = _visit(trees, walk, span(values), walk.first_row, group, 0)[0]
    return row if group else len(values) // walk.n_features, group


@jit_entry
def visit_sparse(
    trees: Trees, walk: Walk, row: int, group: int, row_starts: Ints, columns: Int32s, entries: Floats, zeros: Floats
) -> tuple[int, int]:
    """Likewise for CSR rows, which are spread into `zeros` a few at a time and wiped from it again."""
    n_rows, n_features, n_steps = len(row_starts) - 1, walk.n_features, 0
    while row < n_rows:
        stop = min(n_rows, row + len(zeros) // n_features)
        values = span(zeros)[: (stop - row) * n_features]
        for is_wiping in range(2):
            for spread in range(stop - row):
                for entry in range(row_starts[row + spread], row_starts[row + spread + 1]):
                    values[spread * n_features + columns[entry]] = 0.0 if is_wiping else entries[entry]
            if not is_wiping:
                group, n_steps = _visit(trees, walk, values, walk.first_row + row, group, n_steps)
        if group:
            break
        row = stop
    return row, group
