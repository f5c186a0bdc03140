"""The sum over rows of `z zᵀ`, where `z` is the Kronecker product of a row's roots with `(x - centre, 1)`.

BLAS reaches a third of the processor's speed on so few columns, so up to `_MOST_COLUMNS` a kernel does it.
"""

import numpy as np
from numba.core.registry import cpu_target

from soop.model.linear.matrix import BLOCK_VALUES, Matrix, NotFiniteError, for_kernel
from soop.model.linear.products import LANES, load_doubles
from soop.runtime.arrays import Floats, FloatTable, aligned
from soop.runtime.kernel import kernel
from soop.runtime.masked import store_until
from soop.runtime.span import span
from soop.runtime.vector import load, multiply_add, store

# Four lines of sums must stay in registers.
_LINE = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
_MOST_COLUMNS = 700
_TILE_ROWS = 64


@kernel
def _fill_tile(
    block: FloatTable, centre: Floats, roots: FloatTable, start: int, index: int, tile: FloatTable
) -> tuple[int, int]:
    """From `block[index]` on, leaving out rows whose roots are all 0. Returns the next index and the rows filled."""
    n_filled, width = 0, len(centre)
    while index < len(block) and n_filled < len(tile):
        counts = False
        for output in range(len(roots)):
            counts |= span(roots)[output, start + index] != 0.0
        for output in range(len(roots) if counts else 0):
            root, line = span(roots)[output, start + index], span(tile)[n_filled][output * (width + 1) :]
            for first in range(0, width, LANES):
                centred = load_doubles(span(block)[index], first) - load_doubles(span(centre), first)
                store_until(line, first, width, root * centred)
            line[width] = root
        n_filled, index = n_filled + counts, index + 1
    return index, n_filled


@kernel
def _add_squares(
    block: FloatTable, centre: Floats, roots: FloatTable, start: int, tile: FloatTable, sums: FloatTable
) -> None:
    """Adds to the upper triangle of `sums`, and to some entries below it."""
    index, rows, lines = 0, span(tile), span(sums)
    while index < len(block):
        index, n_filled = _fill_tile(block, centre, roots, start, index, tile)
        for right in range(0, sums.shape[1], _LINE):
            for top in range(0, min(right + _LINE, len(lines)), 4):
                first, second = load(lines[top], right, _LINE), load(lines[top + 1], right, _LINE)
                third, fourth = load(lines[top + 2], right, _LINE), load(lines[top + 3], right, _LINE)
                for filled in range(n_filled):
                    row = rows[filled]
                    values = load(row, right, _LINE)
                    first, second = multiply_add(values, row[top], first), multiply_add(values, row[top + 1], second)
                    third = multiply_add(values, row[top + 2], third)
                    fourth = multiply_add(values, row[top + 3], fourth)
                store(lines[top], right, first)
                store(lines[top + 1], right, second)
                store(lines[top + 2], right, third)
                store(lines[top + 3], right, fourth)


@kernel
def _mirror(sums: FloatTable, square: FloatTable) -> None:
    for row in range(len(square)):
        for column in range(row, len(square)):
            span(square)[row, column] = span(square)[column, row] = span(sums)[row, column]


def gram(matrix: Matrix, roots: FloatTable, centre: Floats) -> FloatTable:
    size, centre = len(roots) * (matrix.n_columns + 1), for_kernel(centre)
    width = -(-size // _LINE) * _LINE

    def by_kernel(start: int, stop: int) -> FloatTable:
        # An odd number of cache lines in a row spreads a column over all the cache's sets.
        tile, sums = aligned((_TILE_ROWS, width | LANES), make=np.zeros), np.zeros((-(-size // 4) * 4, width))
        _add_squares(matrix.dense_block(start, stop), centre, roots, start, tile, sums)
        return sums

    def by_blas(start: int, stop: int) -> FloatTable:
        tile = np.empty((stop - start, size))
        tile = tile[: _fill_tile(matrix.dense_block(start, stop), centre, roots, start, 0, tile)[1]]
        with np.errstate(invalid="ignore", over="ignore"):
            return tile.T @ tile

    block = max(1024, BLOCK_VALUES // 2 // size)
    if size <= _MOST_COLUMNS:
        square = np.empty((size, size))
        _mirror(matrix.sum_blocks(by_kernel, block, size * size), square)
    else:
        square = matrix.sum_blocks(by_blas, block, size * size)
    if not np.isfinite(square.trace()):
        raise NotFiniteError
    return square
