"""Quantile regression forests: quantiles of the targets of the training rows that share leaves with a row.

Each tree spreads a mass of 1 / n_trees over the training rows in the row's leaf. If all trees point at the same few
rows, those say nothing about the tails. Each leaf is then replaced by an ancestor, until the effective sample size
``1 / sum(mass ** 2)`` is large enough.

See Meinshausen, "Quantile Regression Forests" (2006).
"""

from typing import Any

import numpy as np

from soop.model.trees.predict import find_leaves
from soop.model.trees.trees import NODES, Trees
from soop.runtime.arrays import Floats, FloatTable, Int32s, Int32Table, Ints
from soop.runtime.jit.decorators import helper, jit_entry
from soop.runtime.jit.intrinsics import trailing_zeros
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.threads import run_blocks, run_tasks, thread_count

_MIN_NEIGHBOURS = 19  # the fewest whose range holds a further row nine times in ten
_MAX_ROWS_PER_NODE = 256  # a larger node is sampled evenly
_PATHS_PER_BLOCK = 50_000

_FIRST, _SIZE, _PARENT = range(3)


class Neighbours(Struct):
    """The training rows of each node. A row is identified by the rank of its target."""

    trees: Trees
    targets: Floats  # ascending
    weights: Floats
    rows: Int32Table  # (n_trees, n_rows): each node's rows are contiguous, and each leaf's ascend
    nodes: Int32Table  # (n_nodes, 3): _FIRST row, _SIZE and _PARENT, each relative to the tree


def find_neighbours(trees: Trees, X: Any, targets: Floats, weights: Floats, n_jobs: int | None) -> Neighbours:
    """Index the training rows, whose weights must be positive."""
    order = np.argsort(targets, kind="stable")
    neighbours = Neighbours(
        trees=trees,
        targets=targets[order],
        weights=weights[order] / weights.max(),
        rows=find_leaves(trees, X[order], n_jobs),
        nodes=np.zeros((len(trees.nodes), 3), np.int32),
    )
    run_tasks(lambda i: _sort_by_node(neighbours, i, neighbours.rows[i].copy()), trees.n_trees, thread_count(n_jobs))
    return neighbours


def neighbour_quantiles(neighbours: Neighbours, X: Any, levels: Floats, n_jobs: int | None) -> FloatTable:
    """Return an array of shape (n_rows, n_levels), for a validated matrix and ascending quantile levels."""
    result, n_training = np.empty((X.shape[0], len(levels))), len(neighbours.targets)

    def predict_block(start: int, stop: int) -> None:
        found, marks = find_leaves(neighbours.trees, X[start:stop], 1), np.zeros(n_training // 64 + 1, np.int64)
        leaves = np.ascontiguousarray(found.T)
        _predict_quantiles(neighbours, leaves, levels, np.zeros(n_training), marks, result[start:stop])

    run_blocks(predict_block, len(result), max(1, _PATHS_PER_BLOCK // neighbours.trees.n_trees), thread_count(n_jobs))
    return result


@jit_entry
def _sort_by_node(neighbours: Neighbours, tree: int, leaves: Int32s) -> None:
    trees, ranges, rows = neighbours.trees, neighbours.nodes, neighbours.rows[tree]
    root, stop = trees.starts[tree, NODES], trees.starts[tree + 1, NODES]
    for row in range(len(leaves)):
        ranges[root + leaves[row], _SIZE] += 1
    for node in range(stop - 1, root - 1, -1):
        left = node + np.int64(trees.nodes[node].jump)
        if left > node:
            ranges[node, _SIZE] = ranges[left, _SIZE] + ranges[left + 1, _SIZE]
            ranges[left, _PARENT] = ranges[left + 1, _PARENT] = node - root
    for node in range(root, stop):
        left = node + np.int64(trees.nodes[node].jump)
        if left > node:
            ranges[left, _FIRST] = ranges[node, _FIRST]
            ranges[left + 1, _FIRST] = ranges[node, _FIRST] + ranges[left, _SIZE]
        else:
            ranges[node, _FIRST] += ranges[node, _SIZE]  # the next loop fills the leaf backwards from here
    for row in range(len(leaves) - 1, -1, -1):
        ranges[root + leaves[row], _FIRST] -= 1
        rows[ranges[root + leaves[row], _FIRST]] = row


@jit_entry
def _predict_quantiles(
    neighbours: Neighbours, found: Int32Table, levels: Floats, masses: Floats, marks: Ints, result: FloatTable
) -> None:
    """`masses` has an entry and `marks` a bit for each training row. Both are all zero between rows."""
    for row in range(len(found)):
        min_size, is_enough = 1, False
        while not is_enough:
            effective_size = _add_masses(neighbours, span(found)[row], min_size, span(masses), span(marks))
            is_enough = effective_size >= _MIN_NEIGHBOURS or min_size >= 2 * _MIN_NEIGHBOURS
            _interpolate(neighbours, span(levels), effective_size, span(masses), span(marks), span(result)[row])
            min_size += (min_size + 1) // 2


@helper
def _add_masses(neighbours: Neighbours, nodes: Int32s, min_size: int, masses: Floats, marks: Ints) -> float:
    """Spread a mass of 1 over each tree's deepest node with `min_size` rows. Returns the effective sample size."""
    ranges, weights, n_trees, squares = neighbours.nodes, neighbours.weights, len(nodes), 0.0
    for tree in range(n_trees):
        root, rows = neighbours.trees.starts[tree, NODES], neighbours.rows[tree]
        while nodes[tree] and ranges[root + nodes[tree], _SIZE] < min_size:
            nodes[tree] = ranges[root + nodes[tree], _PARENT]
        first, size = ranges[root + nodes[tree], _FIRST], ranges[root + nodes[tree], _SIZE]
        stride = (size - 1) // _MAX_ROWS_PER_NODE + 1
        start, total = first + (2 * tree + 1) * stride // (2 * n_trees), 0.0
        for position in range(start, first + size, stride):
            total += weights[rows[position]]
        for position in range(start, first + size, stride):
            row = np.int64(rows[position])
            mass = weights[row] / (total * n_trees)
            squares += mass * (2 * masses[row] + mass)
            masses[row] += mass
            marks[row >> 6] |= 1 << (row & 63)
    return 1 / squares


@helper
def _interpolate(
    neighbours: Neighbours, levels: Floats, effective_size: float, masses: Floats, marks: Ints, found: Floats
) -> None:
    """Interpolate the quantiles between the midpoints of the masses, and reset the masses to zero.

    The k-th of n equal masses stands at level k / (n + 1), which is the probability that a new row falls below it.
    """
    n_found, passed, last_level, last_target = 0, 0.0, -1.0, 0.0
    for word in range(len(marks)):
        while marks[word]:
            row = word * 64 + trailing_zeros(marks[word])
            marks[word] &= marks[word] - 1
            level = ((passed + masses[row] / 2) * effective_size + 0.5) / (effective_size + 1)
            target = neighbours.targets[row]
            while n_found < len(levels) and levels[n_found] <= level:
                fraction = (levels[n_found] - last_level) / (level - last_level)
                found[n_found] = (
                    target if last_level < 0 else min(target, last_target + fraction * (target - last_target))
                )
                n_found += 1
            passed, masses[row], last_level, last_target = passed + masses[row], 0.0, level, target
    for index in range(n_found, len(levels)):
        found[index] = last_target
