"""Interleaved, branch-free tree traversal.

A *cursor* is the position of one row in one tree. Up to `N_CURSORS` cursors advance one level at a time, eight per
vector, so that no load waits for the previous one and no branch depends on the data. Every few levels, the cursors
that have reached a leaf are removed. A group of cursors holds many rows in one tree or, if there are few rows, the
same rows in several trees.

With each step of a vector, a cache line of the next tree and one of the next rows are prefetched. Reading them in
order, behind the arithmetic, is much cheaper than missing the cache at their first use.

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
    Nodes,
    list_side,
    sides,
    threshold_side,
)
from soop.model.trees.trees import CATEGORIES, NODES, VECTORS, Trees
from soop.runtime.arrays import ByteTable, Floats, FloatTable, Int32Table, Ints, IntTable, UInt32s, aligned
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import bit_count, prefetch, trailing_zeros
from soop.runtime.jit.span import span, view_as, width_of
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.simd import (
    Vector,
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
from soop.runtime.simd.packing import store_compressed

N_CURSORS = 256
_STEPS_PER_COMPACTION = 4
_SPARSE_MAX_SCALAR = 32

_LANES = 8
_NODE_WORDS = 2
_LINE_NODES, _LINE_VALUES = 4, 8  # in a cache line

# A cursor is one int64. Its low half is its node, in words from the group's first root. Above that come its id, which
# is its position before any cursor was removed, and its row in the group.
_ID_SHIFT, _ROW_SHIFT, _ID_MASK = 32, 48, 2**16 - 1
_MAX_GROUP_NODES = 2**31

# The rows of the scratch table: the active cursors, three temporaries of one step, the cursors that have finished, and
# the leaf of each id.
_CURSOR, _VALUE, _JUMP_AND_TEST, _CELL, _FINISHED, _LEAF = range(6)
_LEFT_OUT = -1


class Traversal(Struct):
    """Working memory, kept for each thread because allocating it would dominate the time to predict one row."""

    scratch: IntTable
    step_limit: int = 20_000_000  # for one call, so that Ctrl-C is seen however deep the trees are
    prefetched_node: int = 0
    prefetched_value: int = 0  # counted from the group's first row


class _Threads(threading.local):
    def __init__(self) -> None:
        self.traversal = Traversal(scratch=aligned((_LEAF + 1, N_CURSORS + _LANES), np.int64))
        self.zeros = np.zeros(2**16)  # for `traverse_sparse`


THREAD = _Threads()


class _Rows(NamedTuple):
    """Dense rows, and the outputs for all the rows that they are part of. Each output may be empty."""

    values: Floats  # (n_rows, n_features), flat
    n_features: int
    first: int  # in the outputs
    sums: FloatTable  # (n_all_rows, n_outputs): the leaves' values are added to it
    leaves: Int32Table  # (n_trees, n_all_rows): the leaves' indices are written to it
    left_out: ByteTable  # (n_trees, n_all_rows): the pairs to leave out
    averages: bool  # whether the sums are divided by the number of trees at the end
    max_scalar: int  # once so few cursors are active, they finish one at a time


@inline
def _four_nodes(words: Ints, halves: UInt32s) -> Vector:
    one, two = load(words, halves[0], _NODE_WORDS), load(words, halves[2], _NODE_WORDS)
    three, four = load(words, halves[4], _NODE_WORDS), load(words, halves[6], _NODE_WORDS)
    return shuffle(shuffle(one, two, lane_numbers(4)), shuffle(three, four, lane_numbers(4)), lane_numbers(_LANES))


@inline
def _fetch_nodes(nodes: Nodes, scratch: IntTable, n_active: int, n_features: int) -> bool:
    """Load the node of each active cursor into the scratch table. Returns False if all of them are leaves."""
    words, halves = view_as(nodes, np.int64), view_as(scratch[_CURSOR], np.uint32)
    evens, seen = 2 * lane_numbers(_LANES), splat(0, _LANES)
    for first in range(0, n_active, _LANES):
        lower, upper = _four_nodes(words, halves[2 * first :]), _four_nodes(words, halves[2 * first + _LANES :])
        jumps_and_tests = shuffle(lower, upper, evens + 1)
        features = (jumps_and_tests >> 32 + FEATURE_SHIFT) & MAX_FEATURES - 1
        rows = load(scratch[_CURSOR], first, _LANES) >> _ROW_SHIFT & _ID_MASK
        store(scratch[_VALUE], first, shuffle(lower, upper, evens))
        store(scratch[_JUMP_AND_TEST], first, jumps_and_tests)
        store(scratch[_CELL], first, rows * (n_features & LOW_HALF) + features)  # a 32-bit product is quicker
        seen |= jumps_and_tests
    return mask_bits(seen != 0) != 0


@inline
def _step(trees: Trees, traversal: Traversal, values: Floats, n_active: int, tree: int, n_rows: int) -> None:
    """Move each active cursor to the child that its row belongs to."""
    scratch, node_ahead, value_ahead = traversal.scratch, traversal.prefetched_node, traversal.prefetched_value
    cursors, last_node = scratch[_CURSOR], trees.starts[min(tree + 2, len(trees.output_columns)), NODES] - 1
    for first in range(0, n_active, _LANES):
        node_ahead = min(node_ahead + _LINE_NODES, last_node)
        value_ahead = min(value_ahead + _LINE_VALUES, len(values) - 1)
        prefetch(trees.nodes, node_ahead)
        prefetch(values, value_ahead)
        x = take(values, load(scratch[_CELL], first, _LANES))
        jumps_and_tests = load(scratch[_JUMP_AND_TEST], first, _LANES)
        tests = jumps_and_tests >> 32
        rights = sides(reinterpret(load(scratch[_VALUE], first, _LANES), np.float64), tests, x, trees.has_categories)
        if trees.has_categories:
            listed = mask_bits((tests & CATEGORY_LIST != 0) & (lane_numbers(_LANES) < n_active - first))
            while listed:
                index, listed = first + trailing_zeros(listed), listed & (listed - 1)
                node, cursor_id = _unpacked(trees, tree, cursors[index])
                ids = trees.categories[trees.starts[tree + cursor_id // n_rows, CATEGORIES] :]
                side = list_side(trees.nodes[node], values[scratch[_CELL, index]], ids)
                rights = where(lane_numbers(_LANES) == index - first, side, rights)
        store(cursors, first, load(cursors, first, _LANES) + ((jumps_and_tests & LOW_HALF) + rights) * _NODE_WORDS)
    traversal.prefetched_node, traversal.prefetched_value = node_ahead, value_ahead


@inline
def _unpacked(trees: Trees, first_tree: int, cursor: int) -> tuple[int, int]:
    """A cursor's node among those of all trees, and its id."""
    return trees.starts[first_tree, NODES] + ((cursor & LOW_HALF) >> 1), cursor >> _ID_SHIFT & _ID_MASK


@inline
def _remove_finished(scratch: IntTable, n_active: int, n_finished: int) -> int:
    """Move the cursors whose last fetched node was a leaf to those that have finished. Returns how many are left."""
    n_left = 0
    for first in range(0, n_active, _LANES):
        cursors, is_leaf = load(scratch[_CURSOR], first, _LANES), load(scratch[_JUMP_AND_TEST], first, _LANES) == 0
        store_compressed(scratch[_FINISHED], n_finished + first - n_left, cursors, is_leaf)
        store_compressed(scratch[_CURSOR], n_left, cursors, ~is_leaf)
        n_left += bit_count(mask_bits(~is_leaf & (lane_numbers(_LANES) < n_active - first)))
    return n_left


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
def _descend(
    trees: Trees, traversal: Traversal, rows: _Rows, start: int, n_cursors: int, tree: int, n_rows: int
) -> int:
    """Advance a group of cursors until each has its leaf in the scratch table. Returns the number of steps."""
    scratch, values, nodes = (
        traversal.scratch,
        rows.values[start * rows.n_features :],
        trees.nodes[trees.starts[tree, NODES] :],
    )
    cursors, n_active, n_steps = scratch[_CURSOR], n_cursors, 0
    while n_active > (0 if trees.has_categories else rows.max_scalar):
        n_steps += n_active * _STEPS_PER_COMPACTION
        store(cursors, n_active, splat(cursors[0], _LANES))  # unused lanes repeat the first cursor
        for _ in range(_STEPS_PER_COMPACTION):
            if not _fetch_nodes(nodes, scratch, n_active, rows.n_features):
                break
            _step(trees, traversal, values, n_active, tree, n_rows)
        n_active = _remove_finished(scratch, n_active, n_cursors - n_active)
    for index in range(n_cursors - n_active):
        leaf, cursor_id = _unpacked(trees, tree, scratch[_FINISHED, index])
        scratch[_LEAF, cursor_id] = leaf
    for index in range(n_active):
        node, cursor_id = _unpacked(trees, tree, cursors[index])
        row = values[(cursors[index] >> _ROW_SHIFT) * rows.n_features :]
        scratch[_LEAF, cursor_id], n_taken = _descend_scalar(trees, row, node)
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
    trees: Trees, scratch: IntTable, rows: _Rows, tree: int, n_trees: int, start: int, n_rows: int
) -> int:
    """Put a cursor at the root for each tree and row of a group that is not left out. Returns how many there are."""
    cursors, n_active, next_row = scratch[_CURSOR], 0, 1 << _ROW_SHIFT | 1 << _ID_SHIFT
    for offset in range(n_trees):
        root = (trees.starts[tree + offset, NODES] - trees.starts[tree, NODES]) * _NODE_WORDS
        for row in range(0, n_rows, _LANES):
            store(
                cursors,
                offset * n_rows + row,
                (lane_numbers(_LANES) + row) * next_row + (offset * n_rows << _ID_SHIFT | root),
            )
    if not len(rows.left_out):
        return n_trees * n_rows
    for offset in range(n_trees):
        for row in range(n_rows):
            cursors[n_active], scratch[_LEAF, offset * n_rows + row] = cursors[offset * n_rows + row], _LEFT_OUT
            n_active += rows.left_out[tree + offset, rows.first + start + row] == 0
    return n_active


@helper
def _traverse(trees: Trees, traversal: Traversal, rows: _Rows, group: int, n_steps: int) -> tuple[int, int]:
    """Process the groups of cursors from `group` on, until all are done or the step limit is reached.

    Returns the next group, or 0 after the last, and the number of steps. Each row meets the trees in order, so its sum
    does not depend on the other rows of the block.
    """
    scratch, n_all_rows = traversal.scratch, len(rows.values) // rows.n_features
    trees_per_group = max(1, N_CURSORS // n_all_rows) if len(trees.nodes) < _MAX_GROUP_NODES else 1
    groups_per_tree = (n_all_rows + N_CURSORS - 1) // N_CURSORS
    while True:
        tree, start = group // groups_per_tree * trees_per_group, group % groups_per_tree * N_CURSORS
        n_trees, n_rows = min(trees_per_group, len(trees.output_columns) - tree), min(N_CURSORS, n_all_rows - start)
        if n_trees <= 0:
            for row in range(rows.first, rows.first + n_all_rows * rows.averages):
                for output in range(width_of(rows.sums)):
                    rows.sums[row, output] /= len(trees.output_columns)
            return 0, n_steps
        if not start:
            traversal.prefetched_node = trees.starts[tree + n_trees, NODES]
        traversal.prefetched_value = n_rows * rows.n_features
        n_cursors = _start_cursors(trees, scratch, rows, tree, n_trees, start, n_rows)
        n_steps += _descend(trees, traversal, rows, start, n_cursors, tree, n_rows)
        for offset in range(n_trees):
            leaves = scratch[_LEAF][offset * n_rows : (offset + 1) * n_rows]
            if len(rows.sums):
                _add_leaves(trees, tree + offset, leaves, rows.sums, rows.first + start)
            if len(rows.leaves):
                root = trees.starts[tree + offset, NODES]
                for row in range(n_rows):
                    rows.leaves[tree + offset, rows.first + start + row] = leaves[row] - root
        group += 1
        if n_steps > traversal.step_limit:
            return group, n_steps


@jit_entry
def traverse_dense(
    trees: Trees,
    traversal: Traversal,
    sums: FloatTable,
    leaves: Int32Table,
    left_out: ByteTable,
    averages: bool,
    first: int,
    group: int,
    X: FloatTable,
) -> int:
    """Resume at a group of cursors of the block `X`. Returns the group at which to resume next, or 0 at the end."""
    rows = _Rows(view_as(X, np.float64), X.shape[1], first, span(sums), span(leaves), span(left_out), averages, 1)
    return _traverse(trees, traversal, rows, group, 0)[0]


@inline
def _scatter(rows: Compressed, start: int, stop: int, dense: Floats, n_features: int, erase: bool) -> None:
    for row in range(start, stop):
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            dense[(row - start) * n_features + rows.indices[entry]] = 0.0 if erase else rows.data[entry]


@jit_entry
def traverse_sparse(
    trees: Trees,
    traversal: Traversal,
    sums: FloatTable,
    leaves: Int32Table,
    left_out: ByteTable,
    averages: bool,
    first: int,
    row: int,
    group: int,
    X: Compressed,
    n_features: int,
    zeros: Floats,
) -> tuple[int, int]:
    """Like `traverse_dense`, for CSR rows. It resumes at a row and a group, and returns both.

    A few rows at a time are scattered into `zeros`, and erased from it again.
    """
    n_rows, n_steps = X.n_rows(), 0
    while row < n_rows:
        stop = min(n_rows, row + len(zeros) // n_features)
        values = span(zeros)[: (stop - row) * n_features]
        rows = _Rows(
            values, n_features, first + row, span(sums), span(leaves), span(left_out), averages, _SPARSE_MAX_SCALAR
        )
        _scatter(X, row, stop, values, n_features, False)
        group, n_steps = _traverse(trees, traversal, rows, group, n_steps)
        _scatter(X, row, stop, values, n_features, True)
        if group:
            break
        row = stop
    return row, group
