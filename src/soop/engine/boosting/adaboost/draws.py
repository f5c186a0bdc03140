"""Weighted resampling for AdaBoost.R2. The weights change in every round, so an alias table would not pay off."""

import math

import numpy as np

from soop.engine.cart.bootstrap import DRAWS_KEY
from soop.runtime.arrays import Floats, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.random import keyed_bits, keyed_uniform


def draw_counts(seed: int, weights: Floats) -> Floats:
    """Return how often each row is drawn in `n_rows` draws with probabilities proportional to `weights`.

    The normalised cumulative sums of exponential spacings are sorted uniform points. One merge with the cumulative
    weights counts the points that fall on each row, in linear time.
    """
    spacings, (ends, counts) = np.empty(len(weights) + 1), np.empty((2, len(weights)))
    _fill_uniform(seed, spacings)
    _count_points(np.log(spacings, out=spacings), weights, ends, counts)
    return counts


def draw_rows(seed: int, weights: Floats) -> Ints:
    """Return the rows that `draw_counts` counts, in a random order."""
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
    while row < n_rows:  # the merge has no branch, because it would be unpredictable
        passed[row], step = n_passed, int(points[n_passed] < ends[row])
        row, n_passed = row + 1 - step, n_passed + step
    for row in range(n_rows - 1, 0, -1):
        passed[row] -= passed[row - 1]
