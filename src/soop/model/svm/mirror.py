"""Completes a symmetric table from its upper part."""

from soop.runtime.arrays import Floats
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.simd import Vector, lane_numbers, load, shuffle, store

_ROWS, _COLUMNS = 4, 8  # that are written at a time


@helper
def mirror(table: Floats, stride: int, start: int, stop: int) -> None:
    """Begin the rows `start` to `stop` with what lies above `start` in those columns."""
    whole = stop - (stop - start) % _ROWS
    for column in range(0, start - start % _COLUMNS, _COLUMNS):
        for row in range(start, whole, _ROWS):
            _transpose(table, column * stride + row, row * stride + column, stride)
    for row in range(start, stop):
        for column in range(start - start % _COLUMNS if row < whole else 0, start):
            table[row * stride + column] = table[column * stride + row]


@inline
def _transpose(table: Floats, source: int, target: int, stride: int) -> None:
    """Eight rows of four values become four rows of eight."""
    lanes = lane_numbers(16)
    upper = shuffle(_two_rows(table, source, stride), _two_rows(table, source + 2 * stride, stride), lanes)
    lower = shuffle(_two_rows(table, source + 4 * stride, stride), _two_rows(table, source + 6 * stride, stride), lanes)
    picks = lane_numbers(_COLUMNS) * _ROWS
    store(table, target, shuffle(upper, lower, picks))
    store(table, target + stride, shuffle(upper, lower, picks + 1))
    store(table, target + 2 * stride, shuffle(upper, lower, picks + 2))
    store(table, target + 3 * stride, shuffle(upper, lower, picks + 3))


@inline
def _two_rows(table: Floats, source: int, stride: int) -> Vector:
    return shuffle(load(table, source, _ROWS), load(table, source + stride, _ROWS), lane_numbers(_COLUMNS))
