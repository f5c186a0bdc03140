"""Partial dependence of a sum of trees (Friedman, "Greedy function approximation", 2001, section 8.2).

A *point* is one combination of values for the features of interest. All points go down a tree together, and a split on
one of those features divides them, so each node is visited once rather than once for each point.

At a split on any other feature, the points take both branches. With rows, that split divides the rows instead, and a
leaf's value goes to each pair of a row and a point that reaches it. Without rows, each branch counts by its share of
the training weight, which is the method that scikit-learn calls recursion.
"""

from typing import Any

import numpy as np

from soop.model.explain.weighted_trees import WeightedTrees
from soop.model.trees.nodes import FEATURE_SHIFT, side_of
from soop.model.trees.trees import CATEGORIES, NODES, VECTORS
from soop.runtime.arrays import Array, Floats, FloatTable, Ints, IntTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.span import width_of
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.threads import checkpoint, run_blocks, thread_count

_WORK_PER_CALL = 10_000_000
_NODES_PER_TASK = 50_000
# Sums over a subtree: its leaves' covers, their values times those, and its splits on features of interest.
_COVER, _TOTAL, _N_DIVIDING = range(3)


class _Descent(Struct):
    """The points and the rows that have reached a node are each a range of `point_order` or `row_order`."""

    model: WeightedTrees
    slots: Ints  # for each column that the trees see, its row in `points`, or -1
    points: FloatTable  # (n_columns_of_interest, n_points)
    point_order: Ints
    rows: FloatTable  # (n_columns, n_rows), or empty
    row_order: Ints
    leaf_covers: Floats  # empty if there are rows
    subtrees: FloatTable  # for each node of the current tree, the three sums below
    # (n_rows or 1, n_outputs * (n_points + 1)). Each output's last entry collects what several points share, so that
    # a leaf takes one addition: what all points share if there are rows, and otherwise those of the pending range.
    sums: FloatTable
    pending_start: int = 0
    pending_stop: int = 0
    stack: IntTable  # a node, its range of points and its range of rows
    shares: Floats  # the factor of each node on the stack


def average_sums(
    model: WeightedTrees, leaf_covers: Array, columns: Ints, points: FloatTable, n_jobs: int | None
) -> FloatTable:
    """Return the mean of the trees' sums under their training weights, with shape (n_outputs, n_points)."""
    n_trees, covers = model.trees.n_trees, leaf_covers.astype(np.float64)

    def descend_block(first: int, stop: int) -> FloatTable:
        return _descend_all(model, range(first, stop), columns, points, np.empty((0, 0)), covers)[0]

    # The blocks do not depend on the threads, so neither does the order of the additions.
    block = max(1, n_trees * _NODES_PER_TASK // (len(model.trees.nodes) + 2 * n_trees * points.shape[1]))
    return np.sum(run_blocks(descend_block, n_trees, block, thread_count(n_jobs) if block < n_trees else 1), axis=0)


def individual_sums(model: WeightedTrees, X: Array, columns: Ints, points: FloatTable) -> Array:
    """Return the trees' sums for each row with `columns` set to each point, as (n_rows, n_outputs, n_points)."""
    rows = np.ascontiguousarray(X.T, np.float64)
    return _descend_all(model, range(model.trees.n_trees), columns, points, rows, np.empty(0))


def _descend_all(
    model: WeightedTrees, chosen: range, columns: Ints, points: FloatTable, rows: FloatTable, covers: Floats
) -> Array:
    n_points, n_rows = points.shape[1], rows.shape[1]
    max_nodes, slots = int(np.diff(model.trees.starts[:, NODES]).max()), np.full(len(model.sources), -1)
    slots[columns] = np.arange(len(columns))
    descent = _Descent(
        model=model,
        slots=slots,
        points=points,
        point_order=np.arange(n_points),
        rows=rows,
        row_order=np.arange(n_rows),
        leaf_covers=covers,
        subtrees=np.zeros((0 if n_rows else max_nodes, 3)),
        sums=np.zeros((max(n_rows, 1), model.n_outputs * (n_points + 1))),
        stack=np.empty((max_nodes // 2 + 2, 5), np.int64),
        shares=np.empty(max_nodes // 2 + 2),
    )
    trees_per_call = max(1, _WORK_PER_CALL // (max_nodes + (n_rows + 16) * n_points))
    for first in chosen[::trees_per_call]:
        checkpoint()
        _descend(descent, first, min(chosen.stop, first + trees_per_call))
    sums = descent.sums.reshape(-1, model.n_outputs, n_points + 1)
    return sums[..., :-1] + sums[..., -1:]


@jit_entry
def _descend(descent: _Descent, first_tree: int, stop_tree: int) -> None:
    trees, stack, subtrees, has_rows = descent.model.trees, descent.stack, descent.subtrees, len(descent.rows) > 0
    takes_means = not has_rows and width_of(trees.vectors) == 1
    for tree in range(first_tree, stop_tree):
        nodes = trees.nodes[trees.starts[tree, NODES] : trees.starts[tree + 1, NODES]]
        if not has_rows:
            _sum_subtrees(descent, tree)
        size = _push(descent, 0, 0, 0, len(descent.point_order), 0, len(descent.row_order), descent.model.weights[tree])
        while size:
            size -= 1
            index, start, stop, share = stack[size, 0], stack[size, 1], stack[size, 2], descent.shares[size]
            first_row, stop_row, node = stack[size, 3], stack[size, 4], nodes[index]
            left, feature = index + np.int64(node.jump), np.int64(node.test >> FEATURE_SHIFT)
            is_constant = takes_means and subtrees[index, _N_DIVIDING] == 0  # such a subtree acts as one leaf
            if is_constant or left == index:
                value = subtrees[index, _TOTAL] / subtrees[index, _COVER] if is_constant else node.value
                _add_leaf(descent, tree, value, share, start, stop, descent.row_order[first_row:stop_row])
            elif descent.slots[feature] >= 0:
                _spread_pending(descent, tree)
                values = descent.points[descent.slots[feature]]
                middle = start + _partition(descent, tree, node, descent.point_order[start:stop], values)
                if middle < stop:
                    size = _push(descent, size, left + 1, middle, stop, first_row, stop_row, share)
                if start < middle:
                    size = _push(descent, size, left, start, middle, first_row, stop_row, share)
            elif has_rows:
                values = descent.rows[feature]
                middle = first_row + _partition(descent, tree, node, descent.row_order[first_row:stop_row], values)
                if middle < stop_row:
                    size = _push(descent, size, left + 1, start, stop, middle, stop_row, share)
                if first_row < middle:
                    size = _push(descent, size, left, start, stop, first_row, middle, share)
            else:
                left_share = share * (subtrees[left, _COVER] / subtrees[index, _COVER])
                right_share = share * (subtrees[left + 1, _COVER] / subtrees[index, _COVER])
                size = _push(descent, size, left + 1, start, stop, first_row, stop_row, right_share)
                size = _push(descent, size, left, start, stop, first_row, stop_row, left_share)
        _spread_pending(descent, tree)


@inline
def _push(
    descent: _Descent, size: int, node: int, start: int, stop: int, first_row: int, stop_row: int, share: float
) -> int:
    entry = descent.stack[size]
    entry[0], entry[1], entry[2], entry[3], entry[4] = node, start, stop, first_row, stop_row
    descent.shares[size] = share
    return size + 1


@helper
def _sum_subtrees(descent: _Descent, tree: int) -> None:
    """Each tree has one leaf more than it has splits, which tells where its leaves end in `leaf_covers`."""
    trees, subtrees = descent.model.trees, descent.subtrees
    root, stop = trees.starts[tree, NODES], trees.starts[tree + 1, NODES]
    leaf = (stop + tree + 1) // 2
    for index in range(stop - root - 1, -1, -1):
        node = trees.nodes[root + index]
        is_leaf, first = node.jump == 0, index + np.int64(node.jump)
        leaf -= is_leaf
        own, left, right = subtrees[index], subtrees[first], subtrees[first + 1 - is_leaf]
        cover, divides = descent.leaf_covers[leaf], descent.slots[np.int64(node.test >> FEATURE_SHIFT)] >= 0
        own[_COVER] = choose(is_leaf, cover, left[_COVER] + right[_COVER])
        own[_TOTAL] = choose(is_leaf, cover * node.value, left[_TOTAL] + right[_TOTAL])
        own[_N_DIVIDING] = choose(is_leaf, 0.0, left[_N_DIVIDING] + right[_N_DIVIDING] + divides)


@helper
def _partition(descent: _Descent, tree: int, node: Any, items: Ints, values: Floats) -> int:
    """Move the items whose values go left to the front, and return how many they are."""
    trees, n_left = descent.model.trees, 0
    ids, has_categories = trees.categories[trees.starts[tree, CATEGORIES] :], trees.has_categories
    for position in range(len(items)):
        item = items[position]
        items[position], items[n_left] = items[n_left], item
        n_left += 1 - side_of(node, values[item], has_categories, ids)
    return n_left


@inline
def _add_leaf(descent: _Descent, tree: int, value: float, share: float, start: int, stop: int, rows: Ints) -> None:
    trees = descent.model.trees
    width, column = width_of(trees.vectors), trees.output_columns[tree]
    if not len(rows) and (start != descent.pending_start or stop != descent.pending_stop):
        _spread_pending(descent, tree)
        descent.pending_start, descent.pending_stop = start, stop
    if width == 1:
        _add(descent, column, share * value, descent.point_order[start:stop], rows)
    elif value < width:
        _add(descent, column + int(value), share, descent.point_order[start:stop], rows)
    else:
        vector = trees.vectors[trees.starts[tree, VECTORS] + int(value) - width]
        for output in range(width):
            _add(descent, column + output, share * vector[output], descent.point_order[start:stop], rows)


@inline
def _add(descent: _Descent, output: int, amount: float, points: Ints, rows: Ints) -> None:
    n_points = len(descent.point_order)
    first = output * (n_points + 1)
    if not len(rows):
        descent.sums[0, first + n_points] += amount
    elif len(points) == n_points:
        for position in range(len(rows)):
            descent.sums[rows[position], first + n_points] += amount
    elif amount != 0:
        for position in range(len(rows)):
            sums = descent.sums[rows[position]][first:]
            for point in range(len(points)):
                sums[points[point]] += amount


@helper
def _spread_pending(descent: _Descent, tree: int) -> None:
    """Add what was collected for the pending range to each of its points, before they are reordered."""
    trees, n_points = descent.model.trees, len(descent.point_order)
    points = descent.point_order[descent.pending_start : descent.pending_stop]
    if not len(points):
        return
    for output in range(width_of(trees.vectors)):
        sums = descent.sums[0][(trees.output_columns[tree] + output) * (n_points + 1) :]
        amount, sums[n_points] = sums[n_points], 0.0
        for point in range(len(points)):
            sums[points[point]] += amount
    descent.pending_start = descent.pending_stop = 0
