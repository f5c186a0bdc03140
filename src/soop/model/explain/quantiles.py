"""Quantiles of the targets of the training rows that share leaves with a row (Meinshausen, 2006).

Each tree spreads a weight of 1 over the training rows in the row's leaf. If the trees all point at the same few
rows, those say nothing of the tails. Then each leaf gives way to an ancestor, until the weights are spread enough.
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

_FEWEST_NEIGHBOURS = 19  # the fewest whose range holds a further row nine times in ten
_MOST_PER_NODE = 256  # a larger node is sampled evenly
_WALKS_PER_BLOCK = 50_000

_FIRST, _SIZE, _PARENT = range(3)


class Neighbours(Struct):
    """A training row is known by the rank of its target."""

    trees: Trees
    targets: Floats  # ascending
    weights: Floats
    rows: Int32Table  # by tree, in an order where each node's are side by side, and each leaf's ascend
    nodes: Int32Table  # [node, _FIRST | _SIZE | _PARENT], each relative to its tree


def find_neighbours(trees: Trees, X: Any, targets: Floats, weights: Floats, n_jobs: int | None) -> Neighbours:
    """From the training rows, whose weights are positive."""
    order = np.argsort(targets, kind="stable")
    neighbours = Neighbours(
        trees=trees,
        targets=targets[order],
        weights=weights[order] / weights.max(),
        rows=find_leaves(trees, X[order], n_jobs),
        nodes=np.zeros((len(trees.nodes), 3), np.int32),
    )
    run_tasks(
        lambda tree: _arrange(neighbours, tree, neighbours.rows[tree].copy()), trees.n_trees, thread_count(n_jobs)
    )
    return neighbours


def neighbour_quantiles(neighbours: Neighbours, X: Any, levels: Floats, n_jobs: int | None) -> FloatTable:
    """`[row, level]` for a checked matrix and ascending levels."""
    result, n_training = np.empty((X.shape[0], len(levels))), len(neighbours.targets)

    def answer_block(start: int, stop: int) -> None:
        found, marks = find_leaves(neighbours.trees, X[start:stop], 1), np.zeros(n_training // 64 + 1, np.int64)
        _answer(neighbours, np.ascontiguousarray(found.T), levels, np.zeros(n_training), marks, result[start:stop])

    run_blocks(answer_block, len(result), max(1, _WALKS_PER_BLOCK // neighbours.trees.n_trees), thread_count(n_jobs))
    return result


@jit_entry
def _arrange(neighbours: Neighbours, tree: int, leaves: Int32s) -> None:
    trees, facts, rows = neighbours.trees, neighbours.nodes, neighbours.rows[tree]
    root, stop = trees.starts[tree, NODES], trees.starts[tree + 1, NODES]
    for row in range(len(leaves)):
        facts[root + leaves[row], _SIZE] += 1
    for node in range(stop - 1, root - 1, -1):
        left = node + np.int64(trees.nodes[node].jump)
        if left > node:
            facts[node, _SIZE] = facts[left, _SIZE] + facts[left + 1, _SIZE]
            facts[left, _PARENT] = facts[left + 1, _PARENT] = node - root
    for node in range(root, stop):
        left = node + np.int64(trees.nodes[node].jump)
        if left > node:
            facts[left, _FIRST], facts[left + 1, _FIRST] = facts[node, _FIRST], facts[node, _FIRST] + facts[left, _SIZE]
        else:
            facts[node, _FIRST] += facts[node, _SIZE]  # and back again as the leaf fills from its end
    for row in range(len(leaves) - 1, -1, -1):
        facts[root + leaves[row], _FIRST] -= 1
        rows[facts[root + leaves[row], _FIRST]] = row


@jit_entry
def _answer(
    neighbours: Neighbours, found: Int32Table, levels: Floats, masses: Floats, marks: Ints, result: FloatTable
) -> None:
    """`masses` and the bits of `marks` are by training row, and all zero between rows."""
    for row in range(len(found)):
        least_size, is_enough = 1, False
        while not is_enough:
            count = _spread(neighbours, span(found)[row], least_size, span(masses), span(marks))
            is_enough = count >= _FEWEST_NEIGHBOURS or least_size >= 2 * _FEWEST_NEIGHBOURS
            _read_off(neighbours, span(levels), count, span(masses), span(marks), span(result)[row])
            least_size += (least_size + 1) // 2


@helper
def _spread(neighbours: Neighbours, places: Int32s, least_size: int, masses: Floats, marks: Ints) -> float:
    """Spread a mass of 1 over the nodes of at least that size. Returns the number of equal rows that it is worth."""
    facts, weights, n_trees, squares = neighbours.nodes, neighbours.weights, len(places), 0.0
    for tree in range(n_trees):
        root, rows = neighbours.trees.starts[tree, NODES], neighbours.rows[tree]
        while places[tree] and facts[root + places[tree], _SIZE] < least_size:
            places[tree] = facts[root + places[tree], _PARENT]
        first, size = facts[root + places[tree], _FIRST], facts[root + places[tree], _SIZE]
        stride = (size - 1) // _MOST_PER_NODE + 1
        start, total = first + (2 * tree + 1) * stride // (2 * n_trees), 0.0
        for place in range(start, first + size, stride):
            total += weights[rows[place]]
        for place in range(start, first + size, stride):
            row = np.int64(rows[place])
            mass = weights[row] / (total * n_trees)
            squares += mass * (2 * masses[row] + mass)
            masses[row] += mass
            marks[row >> 6] |= 1 << (row & 63)
    return 1 / squares


@helper
def _read_off(neighbours: Neighbours, levels: Floats, count: float, masses: Floats, marks: Ints, found: Floats) -> None:
    """Interpolate between the middles of the masses, and wipe them.

    Of n equal rows the k-th then stands at k / (n + 1), the chance that a further row falls below it.
    """
    n_found, passed, last_level, last_target = 0, 0.0, -1.0, 0.0
    for word in range(len(marks)):
        while marks[word]:
            row = word * 64 + trailing_zeros(marks[word])
            marks[word] &= marks[word] - 1
            level, target = ((passed + masses[row] / 2) * count + 0.5) / (count + 1), neighbours.targets[row]
            while n_found < len(levels) and levels[n_found] <= level:
                share = (levels[n_found] - last_level) / (level - last_level)
                found[n_found] = target if last_level < 0 else min(target, last_target + share * (target - last_target))
                n_found += 1
            passed, masses[row], last_level, last_target = passed + masses[row], 0.0, level, target
    for index in range(n_found, len(levels)):
        found[index] = last_target
