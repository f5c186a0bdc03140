"""Products of dense rows with a few vectors. BLAS would first copy the rows, which takes longer than the products.

One or two vectors each take a pass over the rows. More are taken four at a time, so that each value that is loaded is
used four times. A last group of fewer than four repeats its last vector.
"""

from typing import Any, TypeAlias

import numpy as np

from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import prefetch
from soop.runtime.jit.numba_compat import HAS_AVX512
from soop.runtime.jit.span import span, width_of
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.simd import Vector, convert, lane_sum, load_until, multiply_add, splat, store_until

_Four: TypeAlias = tuple[Any, Any, Any, Any]

FEW_OUTPUTS = 2  # for so few, one pass per output is the quickest, as it is for sparse rows
_ROWS_AT_ONCE = 16  # that one output adds up in registers before it updates its totals
_CACHED_ROWS = 64  # that stay in the cache while each group of four outputs passes over them
_PREFETCH_VALUES = 1024  # The processor's own prefetching falls behind when several rows are read side by side.
_SHORT_ROW = 5
_REGISTER_LANES = 8 if HAS_AVX512 else 4  # The eight sums of a tile must stay in registers.


@jit_entry
def multiply_dense(X: Array, start: int, stop: int, coef: FloatTable, intercepts: Floats, scores: FloatTable) -> None:
    multiply_rows(span(X), start, stop, span(coef), span(intercepts), span(scores))


@jit_entry
def accumulate_dense(X: Array, start: int, stop: int, factors: FloatTable, totals: FloatTable) -> None:
    accumulate_rows(span(X), start, stop, span(factors), span(totals))


@inline
def multiply_rows(X: Array, start: int, stop: int, coef: FloatTable, intercepts: Floats, scores: FloatTable) -> None:
    """Do ``scores[:, start:stop] = coef @ X[start:stop].T + intercepts[:, None]``."""
    if len(coef) > FEW_OUTPUTS:
        for first in range(start, stop, _CACHED_ROWS):
            _multiply_tiles(X, first, min(first + _CACHED_ROWS, stop), coef, intercepts, scores)
        return
    for output in range(len(coef)):
        if width_of(X) <= _SHORT_ROW:
            _dot_short_rows(X, start, stop, coef[output], intercepts[output], scores[output][start:])
        else:
            _dot_rows(X, start, stop, coef[output], intercepts[output], scores[output][start:])


@inline
def accumulate_rows(X: Array, start: int, stop: int, factors: FloatTable, totals: FloatTable) -> None:
    """Do ``totals[:, : X.shape[1]] += factors[:, start:stop] @ X[start:stop]``."""
    if len(totals) > FEW_OUTPUTS:
        for first in range(start, stop, _CACHED_ROWS):
            _accumulate_tiles(X, first, min(first + _CACHED_ROWS, stop), factors, totals)
        return
    for output in range(len(totals)):
        _add_rows(X, start, stop, factors[output][start:], totals[output][: width_of(X)])


@helper
def _dot_rows(X: Array, start: int, stop: int, vector: Floats, intercept: float, results: Floats) -> None:
    """Do ``results[: stop - start] = X[start:stop] @ vector + intercept``, four rows at a time."""
    last = stop - 1
    for index in range(start, stop, 4):
        one, two, three = X[index], X[min(index + 1, last)], X[min(index + 2, last)]
        four, n_columns = X[min(index + 3, last)], len(one)
        first_sums = second_sums = third_sums = fourth_sums = splat(0.0, LANES)
        for first in range(0, n_columns, LANES):
            coef = load_until(vector, first, n_columns, LANES)
            for row in range(4):
                prefetch(one, row * n_columns + first + max(_PREFETCH_VALUES, 4 * n_columns))
            first_sums = multiply_add(load_doubles(one, first), coef, first_sums)
            second_sums = multiply_add(load_doubles(two, first), coef, second_sums)
            third_sums = multiply_add(load_doubles(three, first), coef, third_sums)
            fourth_sums = multiply_add(load_doubles(four, first), coef, fourth_sums)
        results[min(index + 3, last) - start] = lane_sum(fourth_sums) + intercept
        results[min(index + 2, last) - start] = lane_sum(third_sums) + intercept
        results[min(index + 1, last) - start] = lane_sum(second_sums) + intercept
        results[index - start] = lane_sum(first_sums) + intercept


@helper
def _add_rows(X: Array, start: int, stop: int, scales: Floats, totals: Floats) -> None:
    """Do ``totals += scales[: stop - start] @ X[start:stop]``."""
    for group in range(start, stop, _ROWS_AT_ONCE):
        for first in range(0, len(totals), LANES):
            sums = splat(0.0, LANES)
            for index in range(group, min(group + _ROWS_AT_ONCE, stop)):
                sums = multiply_add(load_doubles(X[index], first), scales[index - start], sums)
            store_until(totals, first, len(totals), sums + load_doubles(totals, first))


@helper
def _dot_short_rows(X: Array, start: int, stop: int, vector: Floats, intercept: float, results: Floats) -> None:
    """Do what `_dot_rows` does without SIMD, since adding up the lanes would take longer than such a row does."""
    last = stop - 1
    for index in range(start, stop, 4):
        one, two, three = X[index], X[min(index + 1, last)], X[min(index + 2, last)]
        four = X[min(index + 3, last)]
        first_sum = second_sum = third_sum = fourth_sum = 0.0
        for column in range(len(vector)):
            first_sum += one[column] * vector[column]
            second_sum += two[column] * vector[column]
            third_sum += three[column] * vector[column]
            fourth_sum += four[column] * vector[column]
        results[min(index + 3, last) - start] = fourth_sum + intercept
        results[min(index + 2, last) - start] = third_sum + intercept
        results[min(index + 1, last) - start] = second_sum + intercept
        results[index - start] = first_sum + intercept


@helper
def _multiply_tiles(X: Array, start: int, stop: int, coef: FloatTable, intercepts: Floats, scores: FloatTable) -> None:
    """A tile is two rows by four outputs."""
    n = width_of(X)
    for output in range(0, len(coef), 4):
        a, b, c, d = _four_rows(coef, output)
        for row in range(start, stop, 2):
            other = min(row + 1, stop - 1)
            sums = other_sums = _zeros()
            for first in range(0, n, _REGISTER_LANES):
                prefetch(X[row], first + max(_PREFETCH_VALUES, 2 * n))
                prefetch(X[other], first + max(_PREFETCH_VALUES, 2 * n))
                factors = _load(a, first, n), _load(b, first, n), _load(c, first, n), _load(d, first, n)
                sums = _add_products(sums, _load(X[row], first, n), factors)
                other_sums = _add_products(other_sums, _load(X[other], first, n), factors)
            for member in range(4):
                if output + member < len(coef):
                    scores[output + member, row] = lane_sum(sums[member]) + intercepts[output + member]
                    scores[output + member, other] = lane_sum(other_sums[member]) + intercepts[output + member]


@helper
def _accumulate_tiles(X: Array, start: int, stop: int, factors: FloatTable, totals: FloatTable) -> None:
    """A tile is two registers of columns by four outputs. If only one register is left, it is both of them."""
    n = width_of(X)
    for output in range(0, len(totals), 4):
        a, b, c, d = _four_rows(factors, output)
        for first in range(0, n, 2 * _REGISTER_LANES):
            other = first + _REGISTER_LANES if first + _REGISTER_LANES < n else first
            sums = other_sums = _zeros()
            for row in range(start, stop):
                scales = a[row], b[row], c[row], d[row]
                sums = _add_products(sums, _load(X[row], first, n), scales)
                other_sums = _add_products(other_sums, _load(X[row], other, n), scales)
            for member in range(4):
                if output + member < len(totals):
                    target = totals[output + member]
                    before, other_before = _load(target, first, n), _load(target, other, n)
                    store_until(target, first, n, before + sums[member])
                    store_until(target, other, n, other_before + other_sums[member])


@inline
def _load(values: Array, first: int, stop: int) -> Vector:
    return convert(load_until(values, first, stop, _REGISTER_LANES), np.float64)


@inline
def _four_rows(table: FloatTable, first: int) -> _Four:
    last = len(table) - 1
    return table[first], table[min(first + 1, last)], table[min(first + 2, last)], table[min(first + 3, last)]


@inline
def _zeros() -> _Four:
    zeros = splat(0.0, _REGISTER_LANES)
    return zeros, zeros, zeros, zeros


@inline
def _add_products(sums: _Four, values: Vector, factors: _Four) -> _Four:
    return (
        multiply_add(values, factors[0], sums[0]),
        multiply_add(values, factors[1], sums[1]),
        multiply_add(values, factors[2], sums[2]),
        multiply_add(values, factors[3], sums[3]),
    )
