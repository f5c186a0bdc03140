"""Interleaved, branch-free tree traversal.

A *cursor* is the position of one row in one tree. Up to `N_CURSORS` cursors advance one level at a time, eight per
vector, so that no load waits for the previous one and no branch depends on the data. Every few levels, the cursors
that have reached a leaf are removed. A group of cursors holds many rows in one tree or, if there are few rows, the
same rows in several trees.

The interleaving follows Asadi, Lin and de Vries, "Runtime Optimizations for Tree-Based Machine Learning Models" (2014).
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
from soop.runtime.arrays import ByteTable, Floats, FloatTable, Int32Table, Ints, IntTable, aligned
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import bit_count, trailing_zeros
from soop.runtime.jit.span import span, view_as, width_of
from soop.runtime.linalg.sparse import Compressed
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

N_CURSORS = 256
_STEPS_PER_COMPACTION = 6

_LANES = 8
_NODE_WORDS = 2

# The rows of the scratch table. The first three describe the active cursors, and the next three are temporaries of one
# step. The last is indexed by cursor id, which is the cursor's position before any was removed.
_NODE, _ROW_START, _CURSOR_ID, _VALUE, _JUMP_AND_TEST, _CELL, _LEAF = range(7)
_LEFT_OUT = -1


class Traversal(NamedTuple):
    """The outputs and settings for one block of rows. The first three arrays cover all rows, and each may be empty."""

    sums: FloatTable  # (n_rows, n_outputs): the leaves' values are added to it
    leaves_out: Int32Table  # (n_trees, n_rows): the leaves' indices are written to it
    left_out: ByteTable  # (n_trees, n_rows): the pairs to leave out
    scratch: IntTable
    n_features: int
    first_row: int
    max_scalar: int  # once so few cursors are active, they finish one at a time
    step_limit: int  # for one call, so that Ctrl-C is seen however deep the trees are


class _Scratch(threading.local):
    """Working memory, kept for each thread because allocating it would dominate the time to predict one row."""

    def __init__(self) -> None:
        self.table = aligned((_LEAF + 1, N_CURSORS + _LANES), np.int64)
        self.zeros = np.zeros(2**16)  # for `traverse_sparse`


SCRATCH = _Scratch()


@inline
def _four_nodes(words: Ints, nodes_at: Ints, first: int) -> Vector:
    one, two = load(words, 2 * nodes_at[first], _NODE_WORDS), load(words, 2 * nodes_at[first + 1], _NODE_WORDS)
    three, four = load(words, 2 * nodes_at[first + 2], _NODE_WORDS), load(words, 2 * nodes_at[first + 3], _NODE_WORDS)
    return shuffle(shuffle(one, two, lane_numbers(4)), shuffle(three, four, lane_numbers(4)), lane_numbers(_LANES))


@inline
def _fetch_nodes(trees: Trees, scratch: IntTable, n_active: int) -> bool:
    """Load the node of each active cursor into the scratch table. Returns False if all of them are leaves."""
    words, evens, seen = view_as(trees.nodes, np.int64), 2 * lane_numbers(_LANES), splat(0, _LANES)
    for first in range(0, n_active, _LANES):
        lower, upper = _four_nodes(words, scratch[_NODE], first), _four_nodes(words, scratch[_NODE], first + 4)
        jumps_and_tests = shuffle(lower, upper, evens + 1)
        features = (jumps_and_tests >> 32 + FEATURE_SHIFT) & MAX_FEATURES - 1
        store(scratch[_VALUE], first, shuffle(lower, upper, evens))
        store(scratch[_JUMP_AND_TEST], first, jumps_and_tests)
        store(scratch[_CELL], first, load(scratch[_ROW_START], first, _LANES) + features)
        seen |= jumps_and_tests
    return mask_bits(seen != 0) != 0


@inline
def _step(trees: Trees, values: Floats, scratch: IntTable, n_active: int, tree: int, n_rows: int) -> None:
    """Move each active cursor to the child that its row belongs to."""
    nodes_at = scratch[_NODE]
    for first in range(0, n_active, _LANES):
        x = take(values, load(scratch[_CELL], first, _LANES))
        jumps_and_tests = load(scratch[_JUMP_AND_TEST], first, _LANES)
        tests = jumps_and_tests >> 32
        rights = sides(reinterpret(load(scratch[_VALUE], first, _LANES), np.float64), tests, x, trees.has_categories)
        if trees.has_categories:
            listed = mask_bits((tests & CATEGORY_LIST != 0) & (lane_numbers(_LANES) < n_active - first))
            while listed:
                cursor, listed = first + trailing_zeros(listed), listed & (listed - 1)
                ids = trees.categories[trees.starts[tree + scratch[_CURSOR_ID, cursor] // n_rows, CATEGORIES] :]
                side = list_side(trees.nodes[nodes_at[cursor]], values[scratch[_CELL, cursor]], ids)
                rights = where(lane_numbers(_LANES) == cursor - first, side, rights)
        store(nodes_at, first, load(nodes_at, first, _LANES) + (jumps_and_tests & LOW_HALF) + rights)


@inline
def _descend_scalar(trees: Trees, row: Floats, index: int) -> tuple[int, int]:
    """Take one row from node `index` to its leaf. Returns the leaf and the number of steps.

    On sparse text features most steps go left along a chain of nodes that lie two apart. The inner loop lets the
    processor's branch prediction run ahead along such a chain.
    """
    nodes, n_steps = trees.nodes, 0
    while nodes[index].jump:
        node = nodes[index]
        index += np.int64(node.jump) + threshold_side(node, row[node.test >> FEATURE_SHIFT])  # type: ignore[assignment]
        n_steps += 1
        while nodes[index].jump == 2 and row[nodes[index].test >> FEATURE_SHIFT] <= nodes[index].value:
            index, n_steps = index + 2, n_steps + 1
    return index, n_steps


@helper
def _descend(trees: Trees, traversal: Traversal, values: Floats, n_active: int, tree: int, n_rows: int) -> int:
    """Advance a group of cursors until each has its leaf in the scratch table. Returns the number of steps."""
    scratch = span(traversal.scratch)
    nodes_at, row_starts, cursor_ids = scratch[_NODE], scratch[_ROW_START], scratch[_CURSOR_ID]
    n_steps = 0
    while n_active > (0 if trees.has_categories else traversal.max_scalar):
        n_steps += n_active * _STEPS_PER_COMPACTION
        store(nodes_at, n_active, splat(nodes_at[0], _LANES))  # unused lanes repeat the first cursor
        store(row_starts, n_active, splat(row_starts[0], _LANES))
        for _ in range(_STEPS_PER_COMPACTION):
            if not _fetch_nodes(trees, scratch, n_active):
                break
            _step(trees, values, scratch, n_active, tree, n_rows)
        n_left = 0
        for cursor in range(n_active):
            scratch[_LEAF, cursor_ids[cursor]] = nodes_at[cursor]
        for first in range(0, n_active, _LANES):
            some_nodes = load(nodes_at, first, _LANES)
            jumps = take(view_as(trees.nodes, np.int64), 2 * some_nodes + 1) & LOW_HALF
            is_active = (jumps != 0) & (lane_numbers(_LANES) < n_active - first)
            for kept in (nodes_at, row_starts, cursor_ids):
                store(kept, n_left, compress(load(kept, first, _LANES), is_active))
            n_left += bit_count(mask_bits(is_active))
        n_active = n_left
    for cursor in range(n_active):
        leaf, n_taken = _descend_scalar(trees, values[row_starts[cursor] :], nodes_at[cursor])
        scratch[_LEAF, cursor_ids[cursor]] = leaf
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
def _start_cursors(
    trees: Trees, traversal: Traversal, tree: int, n_trees: int, first_row: int, start: int, n_rows: int
) -> int:
    """Put a cursor at the root for each tree and row of a group that is not left out. Returns how many there are."""
    scratch, left_out, n_active = span(traversal.scratch), span(traversal.left_out), 0
    for offset in range(n_trees):
        root = trees.starts[tree + offset, NODES]
        for row in range(n_rows):
            cursor_id = offset * n_rows + row
            scratch[_NODE, n_active], scratch[_ROW_START, n_active] = root, (start + row) * traversal.n_features
            scratch[_CURSOR_ID, n_active], scratch[_LEAF, cursor_id] = cursor_id, _LEFT_OUT
            n_active += len(left_out) == 0 or left_out[tree + offset, first_row + start + row] == 0
    return n_active


@helper
def _traverse(
    trees: Trees, traversal: Traversal, values: Floats, first_row: int, group: int, n_steps: int
) -> tuple[int, int]:
    """Process the groups of cursors from `group` on, until all are done or the step limit is reached.

    Returns the next group, or 0 after the last, and the number of steps. Each row meets the trees in order, so its sum
    does not depend on the other rows of the block.
    """
    scratch, leaves_out = span(traversal.scratch), span(traversal.leaves_out)
    n_all_rows = len(values) // traversal.n_features
    trees_per_group, groups_per_tree = max(1, N_CURSORS // n_all_rows), (n_all_rows + N_CURSORS - 1) // N_CURSORS
    while True:
        tree, start = group // groups_per_tree * trees_per_group, group % groups_per_tree * N_CURSORS
        n_trees, n_rows = min(trees_per_group, len(trees.output_columns) - tree), min(N_CURSORS, n_all_rows - start)
        if n_trees <= 0:
            return 0, n_steps
        n_active = _start_cursors(trees, traversal, tree, n_trees, first_row, start, n_rows)
        n_steps += _descend(trees, traversal, values, n_active, tree, n_rows)
        for offset in range(n_trees):
            leaves = scratch[_LEAF][offset * n_rows : (offset + 1) * n_rows]
            if len(traversal.sums):
                _add_leaves(trees, tree + offset, leaves, span(traversal.sums), first_row + start)
            if len(leaves_out):
                root = trees.starts[tree + offset, NODES]
                for row in range(n_rows):
                    leaves_out[tree + offset, first_row + start + row] = leaves[row] - root
        group += 1
        if n_steps > traversal.step_limit:
            return group, n_steps


@jit_entry
def traverse_dense(trees: Trees, traversal: Traversal, row: int, group: int, values: Floats) -> tuple[int, int]:
    """Resume at a row of the block and a group of cursors. Returns the row and group at which to resume next."""
    group = _traverse(trees, traversal, span(values), traversal.first_row, group, 0)[0]
    return row if group else len(values) // traversal.n_features, group


@inline
def _scatter(rows: Compressed, start: int, stop: int, dense: Floats, n_features: int, erase: bool) -> None:
    for row in range(start, stop):
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            dense[(row - start) * n_features + rows.indices[entry]] = 0.0 if erase else rows.data[entry]


@jit_entry
def traverse_sparse(
    trees: Trees, traversal: Traversal, row: int, group: int, rows: Compressed, zeros: Floats
) -> tuple[int, int]:
    """Like `traverse_dense`, for CSR rows. A few at a time are scattered into `zeros`, and erased from it again."""
    n_rows, n_features, n_steps = rows.n_rows(), traversal.n_features, 0
    while row < n_rows:
        stop = min(n_rows, row + len(zeros) // n_features)
        values = span(zeros)[: (stop - row) * n_features]
        _scatter(rows, row, stop, values, n_features, False)
        group, n_steps = _traverse(trees, traversal, values, traversal.first_row + row, group, n_steps)
        _scatter(rows, row, stop, values, n_features, True)
        if group:
            break
        row = stop
    return row, group
