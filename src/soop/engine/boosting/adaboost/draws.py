"""The rows of one round of R2. Weights change every round, so a table for drawing from them would not pay."""

import math

import numpy as np

from soop.engine.cart.bootstrap import DRAWS_KEY
from soop.runtime.arrays import Floats, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.random import keyed_bits, keyed_uniform


def draw_counts(seed: int, weights: Floats) -> Floats:
    """How often each row comes up in as many draws as there are rows, with odds by weight.

    Running sums of exponential gaps are uniform points in ascending order. One merge with the running sums of the
    weights then counts the points that fall on each row.
    """
    gaps, (ends, counts) = np.empty(len(weights) + 1), np.empty((2, len(weights)))
    _fill_uniform(seed, gaps)
    _count_points(np.log(gaps, out=gaps), weights, ends, counts)
    return counts


def draw_rows(seed: int, weights: Floats) -> Ints:
    """The same draws, in a random order."""
    rows = np.repeat(np.arange(len(weights)), draw_counts(seed, weights).astype(np.int64))
    return np.random.default_rng(seed).permutation(rows)


@jit_entry
def _fill_uniform(seed: int, values: Floats) -> None:
    for index in range(len(values)):
        values[index] = 1 - keyed_uniform(keyed_bits(seed, DRAWS_KEY), index)


@jit_entry
def _count_points(logarithms: Floats, weights: Floats, scratch: Floats, counts: Floats) -> None:
    points, ends, passed, n_rows = span(logarithms), span(scratch), span(counts), len(weights)
    length = total = 0.0
    for row in range(n_rows):
        length, total = length - points[row], total + weights[row]
        points[row], ends[row] = length, total
    scale = total / (length - points[n_rows])
    for row in range(n_rows):
        points[row] *= scale
    points[n_rows] = math.inf
    row = n_passed = 0
    while row < n_rows:  # without a branch, which would go either way at random
        passed[row], step = n_passed, int(points[n_passed] < ends[row])
        row, n_passed = row + 1 - step, n_passed + step
    for row in range(n_rows - 1, 0, -1):
        passed[row] -= passed[row - 1]
