"""Weighted votes and weighted medians."""

import math

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, Ints, read_only
from soop.runtime.jit.decorators import helper, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.masked import load_until
from soop.runtime.simd import lane_max, lane_min, lane_numbers, lane_sum, maximum, minimum, splat, where

_LANES = 8
_ROWS_AT_ONCE = 16  # so that an addition need not wait for the one before it


def add_votes(ballots: FloatTable, weights: Floats, votes: FloatTable) -> None:
    """Add each member's weight to `votes[row, class]`, in the order of the members."""
    _add_votes(read_only(ballots), read_only(weights), votes)


def weighted_medians(ballots: FloatTable, weights: Floats) -> Floats:
    """Each row's lowest value that, with those below it, has half the weight. Later members have no say."""
    medians = np.empty(len(ballots))
    # As integers the weights add up exactly, in any order.
    amounts = np.ldexp(weights, 60 - math.frexp(weights.sum())[1]).astype(np.int64)
    _find_medians(read_only(ballots), amounts, medians)
    return medians


@jit_entry
def _add_votes(ballots: FloatTable, weights: Floats, votes: FloatTable) -> None:
    for start in range(0, len(ballots), _ROWS_AT_ONCE):
        for member in range(len(weights)):
            for row in range(start, min(start + _ROWS_AT_ONCE, len(ballots))):
                span(votes)[row, int(span(ballots)[row, member])] += weights[member]


@jit_entry
def _find_medians(ballots: FloatTable, amounts: Ints, medians: Floats) -> None:
    """Bisect between the lowest and the highest value, moving each end on to a value that is present."""
    total = 0
    for member in range(len(amounts)):
        total += amounts[member]
    for row in range(len(ballots)):
        values = span(ballots)[row]
        low = high = values[0]
        for member in range(len(amounts)):
            low, high = min(low, values[member]), max(high, values[member])
        while low < high:
            middle = low / 2 + high / 2
            amount, below, above = _part(values, span(amounts), middle if low <= middle < high else low)
            low, high = (low, below) if 2 * amount >= total else (above, high)
        medians[row] = low


@helper
def _part(values: Floats, amounts: Ints, pivot: float) -> tuple[int, float, float]:
    """The amount of the values up to `pivot`, the highest of them, and the lowest of the others."""
    amount, below, above = splat(0, _LANES), splat(-math.inf, _LANES), splat(math.inf, _LANES)
    for start in range(0, len(amounts), _LANES):
        some, inside = load_until(values, start, len(amounts), _LANES), lane_numbers(_LANES) < len(amounts) - start
        amount += where(some <= pivot, load_until(amounts, start, len(amounts), _LANES), 0)
        below = where(inside & (some <= pivot), maximum(below, some), below)
        above = where(inside & (some > pivot), minimum(above, some), above)
    return lane_sum(amount), lane_max(below), lane_min(above)
