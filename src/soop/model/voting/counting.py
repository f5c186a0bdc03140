"""Weighted votes and weighted medians."""

import math

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, Ints, read_only
from soop.runtime.jit.decorators import helper, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.simd import lane_max, lane_min, lane_numbers, lane_sum, load_until, maximum, minimum, splat, where

_LANES = 8
_ROWS_AT_ONCE = 16  # so that an addition need not wait for the one before it


def add_votes(predictions: FloatTable, weights: Floats, votes: FloatTable) -> None:
    """Add each member's weight to ``votes[row, predicted class]``, in the order of the members."""
    _add_votes(read_only(predictions), read_only(weights), votes)


def weighted_medians(predictions: FloatTable, weights: Floats) -> Floats:
    """Return each row's lowest prediction at which the cumulative weight reaches half of the total.

    Only the first ``len(weights)`` members count.
    """
    medians = np.empty(len(predictions))
    # As integers the weights add up exactly, in any order.
    int_weights = np.ldexp(weights, 60 - math.frexp(weights.sum())[1]).astype(np.int64)
    _find_medians(read_only(predictions), int_weights, medians)
    return medians


@jit_entry
def _add_votes(predictions: FloatTable, weights: Floats, votes: FloatTable) -> None:
    for start in range(0, len(predictions), _ROWS_AT_ONCE):
        for member in range(len(weights)):
            for row in range(start, min(start + _ROWS_AT_ONCE, len(predictions))):
                span(votes)[row, int(span(predictions)[row, member])] += weights[member]


@jit_entry
def _find_medians(predictions: FloatTable, int_weights: Ints, medians: Floats) -> None:
    """Bisect between the lowest and the highest prediction, moving each bound to a value that occurs."""
    total = 0
    for member in range(len(int_weights)):
        total += int_weights[member]
    for row in range(len(predictions)):
        values = span(predictions)[row]
        low = high = values[0]
        for member in range(len(int_weights)):
            low, high = min(low, values[member]), max(high, values[member])
        while low < high:
            middle = low / 2 + high / 2
            weight, below, above = _partition(values, span(int_weights), middle if low <= middle < high else low)
            low, high = (low, below) if 2 * weight >= total else (above, high)
        medians[row] = low


@helper
def _partition(values: Floats, int_weights: Ints, pivot: float) -> tuple[int, float, float]:
    """Return the weight of the values up to `pivot`, the highest of those values, and the lowest of the others."""
    weight, below, above = splat(0, _LANES), splat(-math.inf, _LANES), splat(math.inf, _LANES)
    for start in range(0, len(int_weights), _LANES):
        chunk, inside = (
            load_until(values, start, len(int_weights), _LANES),
            lane_numbers(_LANES) < len(int_weights) - start,
        )
        weight += where(chunk <= pivot, load_until(int_weights, start, len(int_weights), _LANES), 0)
        below = where(inside & (chunk <= pivot), maximum(below, chunk), below)
        above = where(inside & (chunk > pivot), minimum(above, chunk), above)
    return lane_sum(weight), lane_max(below), lane_min(above)
