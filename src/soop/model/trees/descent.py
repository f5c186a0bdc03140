"""Kernels that take rows down trees.

A walker is one row in one tree. Up to `WALKERS` of them take a step each in turn, so that no step waits
for the one before it and none branches on the data. Many rows share one tree; a single row fills the
group with many trees.
"""

from typing import Any

import numpy as np

from soop.model.trees.nodes import FEATURE_SHIFT, LEVEL_LIST, level_of, list_side, mask_side, threshold_side
from soop.model.trees.trees import LEVELS, NODES, VECTORS, Trees
from soop.runtime.arrays import Array, ByteTable, Floats, FloatTable, Int32Table, Ints
from soop.runtime.kernel import helper, inline, kernel
from soop.runtime.span import span, width_of

WALKERS = 256
_STEPS_PER_CULL = 4

# Rows of the scratch table. The first three shrink as walkers arrive; the last is by walker number.
_NODE, _ROW_START, _NUMBER, _LEAF = range(4)
_LEFT_OUT = -1


def new_scratch() -> Array:
    return np.empty((4, WALKERS), np.int64)


@inline
def _step(trees: Trees, values: Floats, scratch: Any, n_walking: int) -> None:
    nodes, places, row_starts = trees.nodes, scratch[_NODE], scratch[_ROW_START]
    for walker in range(n_walking):
        node = nodes[places[walker]]
        x = values[row_starts[walker] + (node.test >> FEATURE_SHIFT)]
        places[walker] += node.jump + threshold_side(node, x)


@inline
def _step_with_levels(trees: Trees, values: Floats, scratch: Any, n_walking: int, tree: int, n_rows: int) -> None:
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
def _descend(trees: Trees, values: Floats, scratch: Any, n_walking: int, tree: int, n_rows: int) -> None:
    nodes, places, row_starts, numbers = trees.nodes, scratch[_NODE], scratch[_ROW_START], scratch[_NUMBER]
    while n_walking:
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


@helper
def _visit(
    trees: Trees,
    first_tree: int,
    stop_tree: int,
    values: Floats,
    n_features: int,
    first_row: int,
    left_out: ByteTable,
    sums: FloatTable,
    found: Int32Table,
    scratch: Any,
) -> None:
    """Take the rows in `values` through a run of trees. Each row meets the trees in order."""
    n_all_rows = len(values) // n_features
    trees_per_group = max(1, WALKERS // n_all_rows)
    for tree in range(first_tree, stop_tree, trees_per_group):
        n_trees = min(trees_per_group, stop_tree - tree)
        for start in range(0, n_all_rows, WALKERS):
            n_rows, n_walking = min(WALKERS, n_all_rows - start), 0
            for member in range(n_trees):
                for row in range(n_rows):
                    number = member * n_rows + row
                    scratch[_NODE, n_walking] = trees.starts[tree + member, NODES]
                    scratch[_ROW_START, n_walking] = (start + row) * n_features
                    scratch[_NUMBER, n_walking], scratch[_LEAF, number] = number, _LEFT_OUT
                    n_walking += len(left_out) == 0 or left_out[tree + member, first_row + start + row] == 0
            _descend(trees, values, scratch, n_walking, tree, n_rows)
            for member in range(n_trees):
                leaves = scratch[_LEAF][member * n_rows : (member + 1) * n_rows]
                if len(sums):
                    _add_leaves(trees, tree + member, leaves, sums, first_row + start)
                for row in range(n_rows if len(found) else 0):
                    found[tree + member, first_row + start + row] = leaves[row] - trees.starts[tree + member, NODES]


@kernel
def visit_dense(
    trees: Trees,
    first_tree: int,
    stop_tree: int,
    values: Floats,
    n_features: int,
    first_row: int,
    left_out: ByteTable,
    sums: FloatTable,
    found: Int32Table,
    scratch: Array,
) -> None:
    """Add the rows' leaves to `sums` and record them in `found`. Either may be empty, and so may `left_out`."""
    _visit(
        trees,
        first_tree,
        stop_tree,
        span(values),
        n_features,
        first_row,
        span(left_out),
        span(sums),
        span(found),
        span(scratch),
    )


@kernel
def visit_sparse(
    trees: Trees,
    first_tree: int,
    stop_tree: int,
    row_starts: Ints,
    columns: Ints,
    entries: Floats,
    zeros: Floats,
    n_features: int,
    first_row: int,
    left_out: ByteTable,
    sums: FloatTable,
    found: Int32Table,
    scratch: Array,
) -> None:
    """Likewise for CSR rows, which are spread into `zeros` a few at a time and wiped from it again."""
    values, n_rows = span(zeros), len(row_starts) - 1
    rows_at_once = len(values) // n_features
    for start in range(0, n_rows, rows_at_once):
        stop = min(n_rows, start + rows_at_once)
        for is_wiping in range(2):
            for row in range(start, stop):
                for entry in range(row_starts[row], row_starts[row + 1]):
                    values[(row - start) * n_features + columns[entry]] = 0.0 if is_wiping else entries[entry]
            if not is_wiping:
                _visit(
                    trees,
                    first_tree,
                    stop_tree,
                    values[: (stop - start) * n_features],
                    n_features,
                    first_row + start,
                    span(left_out),
                    span(sums),
                    span(found),
                    span(scratch),
                )
