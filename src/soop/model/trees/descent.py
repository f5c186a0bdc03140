"""Kernels that take rows down trees.

A walker is one row in one tree. Up to `WALKERS` of them take a step each in turn, so that no step waits
for the one before it and none branches on the data. Many rows share one tree; a single row fills the
group with many trees.
"""

from typing import NamedTuple

import numpy as np

from soop.model.trees.nodes import FEATURE_SHIFT, LEVEL_LIST, level_of, list_side, mask_side, threshold_side
from soop.model.trees.trees import LEVELS, NODES, VECTORS, Trees
from soop.runtime.arrays import ByteTable, Floats, FloatTable, Int32Table, Ints, IntTable
from soop.runtime.kernel import helper, inline, kernel
from soop.runtime.span import span, width_of

WALKERS = 256
_STEPS_PER_CULL = 4

# Rows of the scratch table. The first three shrink as walkers arrive; the last is by walker number.
_NODE, _ROW_START, _NUMBER, _LEAF = range(4)
_LEFT_OUT = -1


class Walk(NamedTuple):
    """A block of rows through the trees. The first three arrays cover all the rows, and any may be empty."""

    sums: FloatTable  # [row, output]: leaves are added to it
    found: Int32Table  # [tree, row]: leaves are recorded in it
    left_out: ByteTable  # [tree, row]: which walks to skip
    scratch: IntTable
    n_features: int
    first_row: int
    step_limit: int  # per call, so that Ctrl-C is seen however deep the trees are


def new_scratch() -> IntTable:
    return np.empty((4, WALKERS), np.int64)


@inline
def _step(trees: Trees, values: Floats, scratch: IntTable, n_walking: int) -> None:
    nodes, places, row_starts = trees.nodes, scratch[_NODE], scratch[_ROW_START]
    for walker in range(n_walking):
        node = nodes[places[walker]]
        x = values[row_starts[walker] + (node.test >> FEATURE_SHIFT)]
        places[walker] += node.jump + threshold_side(node, x)


@inline
def _step_with_levels(trees: Trees, values: Floats, scratch: IntTable, n_walking: int, tree: int, n_rows: int) -> None:
    nodes, places, row_starts = trees.nodes, scratch[_NODE], scratch[_ROW_START]
    for walker in range(n_walking):
        node = nodes[places[walker]]
        x = values[row_starts[walker] + (node.test >> FEATURE_SHIFT)]
        side = threshold_side(node, x) | mask_side(node, level_of(x))
        if node.test & LEVEL_LIST:
            owner = tree + scratch[_NUMBER, walker] // n_rows
            side = list_side(node, level_of(x), trees.levels[trees.starts[owner, LEVELS] :])
        places[walker] += node.jump + side


@helper
def _descend(trees: Trees, values: Floats, scratch: IntTable, n_walking: int, tree: int, n_rows: int) -> int:
    nodes, places, row_starts, numbers = trees.nodes, scratch[_NODE], scratch[_ROW_START], scratch[_NUMBER]
    n_steps = 0
    while n_walking:
        n_steps += n_walking * _STEPS_PER_CULL
        for _ in range(_STEPS_PER_CULL):
            if trees.has_levels:
                _step_with_levels(trees, values, scratch, n_walking, tree, n_rows)
            else:
                _step(trees, values, scratch, n_walking)
        n_left = 0
        for walker in range(n_walking):
            place, number = places[walker], numbers[walker]
            scratch[_LEAF, number] = place
            places[n_left], row_starts[n_left], numbers[n_left] = place, row_starts[walker], number
            n_left += nodes[place].jump != 0
        n_walking = n_left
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
        n_steps += _descend(trees, values, scratch, n_walking, tree, n_rows)
        for member in range(n_trees):
            leaves = scratch[_LEAF][member * n_rows : (member + 1) * n_rows]
            if len(walk.sums):
                _add_leaves(trees, tree + member, leaves, span(walk.sums), first_row + start)
            for row in range(n_rows if len(found) else 0):
                found[tree + member, first_row + start + row] = leaves[row] - trees.starts[tree + member, NODES]
        group += 1
        if n_steps > walk.step_limit:
            return group, n_steps


@kernel
def visit_dense(trees: Trees, walk: Walk, row: int, group: int, values: Floats) -> tuple[int, int]:
    """Go on from a row of the block and a group of walkers, and return where to go on next."""
    group = _visit(trees, walk, span(values), walk.first_row, group, 0)[0]
    return row if group else len(values) // walk.n_features, group


@kernel
def visit_sparse(
    trees: Trees, walk: Walk, row: int, group: int, row_starts: Ints, columns: Ints, entries: Floats, zeros: Floats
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
