"""Products of a block of rows with a few vectors, for which BLAS is slow or has no routine.

``multiply_*`` sets ``scores[:, start:stop]`` to ``coef @ block.T + intercepts[:, None]``. ``accumulate_*`` adds
``factors[:, start:stop] @ block`` to `totals`. The ``interleaved`` forms take `coef` and `totals` transposed, so that
the outputs of a column lie side by side.
"""

from soop.runtime.arrays import Array, Floats, FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.simd import (
    Vector,
    lane_numbers,
    lane_sum,
    load_until,
    minimum,
    multiply_add,
    splat,
    store_until,
    take,
)

_ROWS_AT_ONCE = 16
_SHORT_ROW = 5


@inline
def store_down(scores: FloatTable, first_output: int, row: int, values: Vector) -> None:
    """Write one row's scores for `LANES` outputs."""
    for lane in range(min(LANES, len(scores) - first_output)):
        scores[first_output + lane, row] = values[lane]


@inline
def dot_rows(block: Array, start: int, stop: int, vector: Floats, intercept: float, results: Floats) -> None:
    """Do ``results[: stop - start] = block[start:stop] @ vector + intercept``, four rows at a time."""
    last = stop - 1
    for index in range(start, stop, 4):
        one, two, three = block[index], block[min(index + 1, last)], block[min(index + 2, last)]
        four, n_columns = block[min(index + 3, last)], len(one)
        first_sums = second_sums = third_sums = fourth_sums = splat(0.0, LANES)
        for first in range(0, n_columns, LANES):
            coef = load_until(vector, first, n_columns, LANES)
            first_sums = multiply_add(load_doubles(one, first), coef, first_sums)
            second_sums = multiply_add(load_doubles(two, first), coef, second_sums)
            third_sums = multiply_add(load_doubles(three, first), coef, third_sums)
            fourth_sums = multiply_add(load_doubles(four, first), coef, fourth_sums)
        results[min(index + 3, last) - start] = lane_sum(fourth_sums) + intercept
        results[min(index + 2, last) - start] = lane_sum(third_sums) + intercept
        results[min(index + 1, last) - start] = lane_sum(second_sums) + intercept
        results[index - start] = lane_sum(first_sums) + intercept


@inline
def add_rows(block: Array, start: int, stop: int, scales: Floats, totals: Floats) -> None:
    """Do ``totals += scales[: stop - start] @ block[start:stop]``."""
    for group in range(start, stop, _ROWS_AT_ONCE):
        for first in range(0, len(totals), LANES):
            sums = splat(0.0, LANES)
            for index in range(group, min(group + _ROWS_AT_ONCE, stop)):
                sums = multiply_add(load_doubles(block[index], first), scales[index - start], sums)
            store_until(totals, first, len(totals), sums + load_doubles(totals, first))


@helper
def _dot_short_rows(block: Array, vector: Floats, intercept: float, results: Floats) -> None:
    """Do what `dot_rows` does without SIMD, since adding up the lanes would take longer than such a row does."""
    last = len(block) - 1
    for index in range(0, len(block), 4):
        one, two, three = block[index], block[min(index + 1, last)], block[min(index + 2, last)]
        four = block[min(index + 3, last)]
        first_sum = second_sum = third_sum = fourth_sum = 0.0
        for column in range(len(vector)):
            first_sum += one[column] * vector[column]
            second_sum += two[column] * vector[column]
            third_sum += three[column] * vector[column]
            fourth_sum += four[column] * vector[column]
        results[min(index + 3, last)] = fourth_sum + intercept
        results[min(index + 2, last)] = third_sum + intercept
        results[min(index + 1, last)] = second_sum + intercept
        results[index] = first_sum + intercept


@jit_entry
def multiply_dense(block: Array, coef: FloatTable, intercepts: Floats, scores: FloatTable, start: int) -> None:
    for output in range(len(coef)):
        vector, results = span(coef)[output], span(scores)[output][start:]
        if len(vector) <= _SHORT_ROW:
            _dot_short_rows(span(block), vector, intercepts[output], results)
        else:
            dot_rows(span(block), 0, len(block), vector, intercepts[output], results)


@jit_entry
def accumulate_dense(block: Array, factors: FloatTable, start: int, totals: FloatTable) -> None:
    for output in range(len(totals)):
        add_rows(span(block), 0, len(block), span(factors)[output][start:], span(totals)[output])


@jit_entry
def multiply_sparse(block: Compressed, coef: FloatTable, intercepts: Floats, scores: FloatTable, start: int) -> None:
    for output in range(len(coef)):
        vector, results = span(coef)[output], span(scores)[output][start:]
        for row in range(block.n_rows()):
            results[row] = block.dot(row, vector) + intercepts[output]


@jit_entry
def accumulate_sparse(block: Compressed, factors: FloatTable, start: int, totals: FloatTable) -> None:
    for output in range(len(totals)):
        vector, scales = span(totals)[output], span(factors)[output][start:]
        for row in range(block.n_rows()):
            if scales[row] != 0.0:
                block.add_to(row, scales[row], vector)


@jit_entry
def multiply_interleaved(
    block: Compressed, coef: FloatTable, intercepts: Floats, scores: FloatTable, start: int
) -> None:
    indptr, indices, values = block.indptr, block.indices, block.data
    for row in range(len(indptr) - 1):
        for first in range(0, len(intercepts), LANES):
            sums = load_doubles(span(intercepts), first)
            for entry in range(indptr[row], indptr[row + 1]):
                sums = multiply_add(load_doubles(span(coef)[indices[entry]], first), values[entry], sums)
            store_down(span(scores), first, start + row, sums)


@jit_entry
def accumulate_interleaved(block: Compressed, factors: FloatTable, start: int, totals: FloatTable) -> None:
    indptr, indices, values = block.indptr, block.indices, block.data
    n_outputs, n_rows = factors.shape
    for row in range(len(indptr) - 1):
        for first in range(0, n_outputs, LANES):
            scales = take(factors, minimum(lane_numbers(LANES) + first, n_outputs - 1) * n_rows + (start + row))
            for entry in range(indptr[row], indptr[row + 1]):
                vector = span(totals)[indices[entry]]
                store_until(vector, first, n_outputs, multiply_add(scales, values[entry], load_doubles(vector, first)))


@jit_entry
def is_well_formed(rows: Compressed, n_columns: int, last_rows: Ints) -> bool:
    """Return whether all indices are in range and, if `last_rows` has a 0 for each column, distinct in each row."""
    indptr, indices, seen = rows.indptr, rows.indices, span(last_rows)
    is_damaged = indptr[0] != 0 or indptr[len(indptr) - 1] != len(indices) or len(indices) != len(rows.data)
    for row in range(len(indptr) - 1):
        is_damaged |= indptr[row] > indptr[row + 1]
    for entry in range(len(indices)):
        is_damaged |= (indices[entry] < 0) | (indices[entry] >= n_columns)
    if len(seen) and not is_damaged:
        for row in range(1, len(indptr)):
            for entry in range(indptr[row - 1], indptr[row]):
                is_damaged |= seen[indices[entry]] == row
                seen[indices[entry]] = row
    return not is_damaged
