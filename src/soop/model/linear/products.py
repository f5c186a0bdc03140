"""Products of a block of rows with a few vectors, which BLAS serves badly or not at all.

`multiply_*` sets `scores[:, start:stop]` to `weights @ block.T`. `accumulate_*` adds
`factors[:, start:stop] @ block` to `totals`. The `interleaved` forms keep the outputs of a column side by side.
"""

from soop.runtime.arrays import Array, Floats, FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.masked import load_until, store_until
from soop.runtime.simd import Vector, lane_numbers, lane_sum, minimum, multiply_add, splat, take

_ROWS_AT_ONCE = 16
_SHORT_ROW = 5


@inline
def store_down(scores: FloatTable, first_line: int, row: int, values: Vector) -> None:
    for lane in range(min(LANES, len(scores) - first_line)):
        scores[first_line + lane, row] = values[lane]


@inline
def dot_rows_between(block: Array, start: int, stop: int, line: Floats, offset: float, results: Floats) -> None:
    """`results[: stop - start] = block[start:stop] @ line + offset`. Four rows share each load of `line`."""
    last = stop - 1
    for index in range(start, stop, 4):
        one, two, three = block[index], block[min(index + 1, last)], block[min(index + 2, last)]
        four, n_columns = block[min(index + 3, last)], len(one)
        first_sums = second_sums = third_sums = fourth_sums = splat(0.0, LANES)
        for first in range(0, n_columns, LANES):
            weights = load_until(line, first, n_columns, LANES)
            first_sums = multiply_add(load_doubles(one, first), weights, first_sums)
            second_sums = multiply_add(load_doubles(two, first), weights, second_sums)
            third_sums = multiply_add(load_doubles(three, first), weights, third_sums)
            fourth_sums = multiply_add(load_doubles(four, first), weights, fourth_sums)
        results[min(index + 3, last) - start] = lane_sum(fourth_sums) + offset
        results[min(index + 2, last) - start] = lane_sum(third_sums) + offset
        results[min(index + 1, last) - start] = lane_sum(second_sums) + offset
        results[index - start] = lane_sum(first_sums) + offset


@inline
def add_rows_between(block: Array, start: int, stop: int, scales: Floats, totals: Floats) -> None:
    """`totals += scales[: stop - start] @ block[start:stop]`."""
    for group in range(start, stop, _ROWS_AT_ONCE):
        for first in range(0, len(totals), LANES):
            sums = splat(0.0, LANES)
            for index in range(group, min(group + _ROWS_AT_ONCE, stop)):
                sums = multiply_add(load_doubles(block[index], first), scales[index - start], sums)
            store_until(totals, first, len(totals), sums + load_doubles(totals, first))


@helper
def dot_rows(block: Array, line: Floats, offset: float, results: Floats) -> None:
    dot_rows_between(block, 0, len(block), line, offset, results)


@helper
def _dot_short_rows(block: Array, line: Floats, offset: float, results: Floats) -> None:
    """`dot_rows` without vectors, whose lanes would take longer to add up than such a row does."""
    last = len(block) - 1
    for index in range(0, len(block), 4):
        one, two, three = block[index], block[min(index + 1, last)], block[min(index + 2, last)]
        four = block[min(index + 3, last)]
        first_sum = second_sum = third_sum = fourth_sum = 0.0
        for column in range(len(line)):
            first_sum += one[column] * line[column]
            second_sum += two[column] * line[column]
            third_sum += three[column] * line[column]
            fourth_sum += four[column] * line[column]
        results[min(index + 3, last)] = fourth_sum + offset
        results[min(index + 2, last)] = third_sum + offset
        results[min(index + 1, last)] = second_sum + offset
        results[index] = first_sum + offset


@helper
def add_rows(block: Array, scales: Floats, totals: Floats) -> None:
    add_rows_between(block, 0, len(block), scales, totals)


@jit_entry
def multiply_dense(block: Array, weights: FloatTable, offsets: Floats, scores: FloatTable, start: int) -> None:
    for output in range(len(weights)):
        line, results = span(weights)[output], span(scores)[output][start:]
        if len(line) <= _SHORT_ROW:
            _dot_short_rows(span(block), line, offsets[output], results)
        else:
            dot_rows(span(block), line, offsets[output], results)


@jit_entry
def accumulate_dense(block: Array, factors: FloatTable, start: int, totals: FloatTable) -> None:
    for output in range(len(totals)):
        add_rows(span(block), span(factors)[output][start:], span(totals)[output])


@jit_entry
def multiply_sparse(block: Compressed, weights: FloatTable, offsets: Floats, scores: FloatTable, start: int) -> None:
    for output in range(len(weights)):
        line, results = span(weights)[output], span(scores)[output][start:]
        for row in range(block.n_lines()):
            results[row] = block.dot(row, line) + offsets[output]


@jit_entry
def accumulate_sparse(block: Compressed, factors: FloatTable, start: int, totals: FloatTable) -> None:
    for output in range(len(totals)):
        line, scales = span(totals)[output], span(factors)[output][start:]
        for row in range(block.n_lines()):
            if scales[row] != 0.0:
                block.add_to(row, scales[row], line)


@jit_entry
def multiply_interleaved(
    block: Compressed, weights: FloatTable, offsets: Floats, scores: FloatTable, start: int
) -> None:
    starts, columns, values = block.indptr, block.indices, block.data
    for row in range(len(starts) - 1):
        for first in range(0, len(offsets), LANES):
            sums = load_doubles(span(offsets), first)
            for entry in range(starts[row], starts[row + 1]):
                sums = multiply_add(load_doubles(span(weights)[columns[entry]], first), values[entry], sums)
            store_down(span(scores), first, start + row, sums)


@jit_entry
def accumulate_interleaved(block: Compressed, factors: FloatTable, start: int, totals: FloatTable) -> None:
    starts, columns, values = block.indptr, block.indices, block.data
    n_outputs, n_rows = factors.shape
    for row in range(len(starts) - 1):
        for first in range(0, n_outputs, LANES):
            scales = take(factors, minimum(lane_numbers(LANES) + first, n_outputs - 1) * n_rows + (start + row))
            for entry in range(starts[row], starts[row + 1]):
                line = span(totals)[columns[entry]]
                store_until(line, first, n_outputs, multiply_add(scales, values[entry], load_doubles(line, first)))


@jit_entry
def is_well_formed(rows: Compressed, n_columns: int, last_rows: Ints) -> bool:
    """Whether all indices are in range. Given a zeroed `last_rows` per column, also that none is repeated in a row."""
    starts, columns, seen = rows.indptr, rows.indices, span(last_rows)
    faulty = starts[0] != 0 or starts[len(starts) - 1] != len(columns) or len(columns) != len(rows.data)
    for row in range(len(starts) - 1):
        faulty |= starts[row] > starts[row + 1]
    for entry in range(len(columns)):
        faulty |= (columns[entry] < 0) | (columns[entry] >= n_columns)
    if len(seen) and not faulty:
        for row in range(1, len(starts)):
            for entry in range(starts[row - 1], starts[row]):
                faulty |= seen[columns[entry]] == row
                seen[columns[entry]] = row
    return not faulty
