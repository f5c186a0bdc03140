"""Products of a block of sparse rows with a few vectors.

``multiply_*`` sets ``scores[:, start:stop]`` to ``coef @ block.T + intercepts[:, None]``. ``accumulate_*`` adds
``factors[:, start:stop] @ block`` to `totals`. The ``interleaved`` forms take `coef` and `totals` transposed, so that
the outputs of a column lie side by side.
"""

from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.simd import (
    Vector,
    lane_numbers,
    minimum,
    multiply_add,
    store_until,
    take,
)


@inline
def store_down(scores: FloatTable, first_output: int, row: int, values: Vector) -> None:
    """Write one row's scores for `LANES` outputs."""
    for lane in range(min(LANES, len(scores) - first_output)):
        scores[first_output + lane, row] = values[lane]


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
