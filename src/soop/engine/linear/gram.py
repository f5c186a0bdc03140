"""The sum over rows of `z zᵀ`, where `z` is the Kronecker product of a row's roots with `(x - centre, 1)`.

BLAS reaches a third of the processor's speed on so few columns, so up to `_MOST_COLUMNS` a kernel does it, from
a *tile* of a few rows at a time.
"""

import numpy as np

from soop.engine.linear.blocked import SIDE_AT_ONCE, large_gram
from soop.model.linear.matrix import BLOCK_VALUES, Matrix, NotFiniteError, SparseMatrix, for_kernel
from soop.runtime.arrays import Floats, FloatTable, Ints, aligned
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.numba_compat import HAS_AVX512
from soop.runtime.jit.span import span
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.masked import store_until
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.simd import load, multiply_add, splat, store

# Four lines of sums must stay in registers.
LINE = 16 if HAS_AVX512 else 8
_MOST_COLUMNS = 700
_SPARSE_WORK = 2**27  # products in a call, at most
TILE_ROWS = 64


def _padded(n_rows: int, size: int) -> FloatTable:
    # An odd number of cache lines in a row spreads a column over all the cache's sets.
    shape = n_rows, -(-size // LINE) * LINE | LANES
    return aligned(shape, make=np.zeros) if size > LINE else np.zeros(shape)


def padded_tile(size: int) -> FloatTable:
    return _padded(TILE_ROWS, size)


def padded_square(size: int) -> FloatTable:
    return _padded(-(-size // 4) * 4, size)


@inline
def put_row(line: Floats, row: Floats, centre: Floats, root: float, constant: float) -> None:
    for first in range(0, len(centre), LANES):
        store_until(line, first, len(centre), root * (load_doubles(row, first) - load_doubles(centre, first)))
    line[len(centre)] = root * constant


@inline
def add_products(tile: FloatTable, n_rows: int, sign: float, sums: FloatTable, top: int, right: int) -> None:
    """Add `sign` times the products of the tile's columns to four lines of `sums`, from `top` and `right` on."""
    first = second = third = fourth = splat(0.0, LINE)
    for index in range(n_rows):
        row = tile[index]
        values = load(row, right, LINE)
        first, second = multiply_add(values, row[top], first), multiply_add(values, row[top + 1], second)
        third, fourth = multiply_add(values, row[top + 2], third), multiply_add(values, row[top + 3], fourth)
    store(sums[top], right, multiply_add(first, sign, load(sums[top], right, LINE)))
    store(sums[top + 1], right, multiply_add(second, sign, load(sums[top + 1], right, LINE)))
    store(sums[top + 2], right, multiply_add(third, sign, load(sums[top + 2], right, LINE)))
    store(sums[top + 3], right, multiply_add(fourth, sign, load(sums[top + 3], right, LINE)))


@helper
def add_tile(tile: FloatTable, n_rows: int, sums: FloatTable, size: int, is_first: bool) -> None:
    """Adds to the upper triangle of `sums`, and to some entries below it. The first tile replaces them."""
    for right in range(0, size, LINE):
        for top in range(0, min(right + LINE, size), 4):
            for line in range(top, top + 4 * is_first):
                store(sums[line], right, splat(0.0, LINE))
            add_products(tile, n_rows, 1.0, sums, top, right)


@jit_entry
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
            line = span(tile)[n_filled][output * (width + 1) :]
            put_row(line, span(block)[index], span(centre), span(roots)[output, start + index], 1.0)
        n_filled, index = n_filled + counts, index + 1
    return index, n_filled


@jit_entry
def _add_squares(
    block: FloatTable, centre: Floats, roots: FloatTable, start: int, tile: FloatTable, sums: FloatTable
) -> None:
    index = 0
    while index < len(block):
        index, n_filled = _fill_tile(block, centre, roots, start, index, tile)
        add_tile(span(tile), n_filled, span(sums), len(roots) * (len(centre) + 1), False)


@jit_entry
def _mirror(sums: FloatTable, square: FloatTable) -> None:
    for row in range(len(square)):
        for column in range(row, len(square)):
            span(square)[row, column] = span(square)[column, row] = span(sums)[row, column]


@jit_entry
def _add_sparse_squares(
    block: Compressed, centre: Floats, roots: Floats, columns: Ints, n_common: int, values: Floats, sums: FloatTable
) -> None:
    """Each pair of columns goes to one side of the diagonal or the other, and a column with itself counts half.

    `columns` starts with the `n_common` that no row lacks: those with a centre, in order, and the constant.
    """
    starts, columns, values = block.indptr, span(columns), span(values)
    for row in range(len(roots)):
        if roots[row] == 0.0:
            continue
        count = n_common
        for place in range(n_common):
            values[len(columns) + columns[place]] = 0.0
        for entry in range(starts[row], starts[row + 1]):
            column, value = block.indices[entry], block.data[entry]
            columns[count], values[count], values[len(columns) + column] = column, value, value
            count += span(centre)[column] == 0.0
        for place in range(n_common - 1):
            values[place] = values[len(columns) + columns[place]] - span(centre)[columns[place]]
        values[n_common - 1] = 1.0
        for place in range(count):
            line, scale = span(sums)[columns[place]], roots[row] * roots[row] * values[place]
            line[columns[place]] += scale * values[place] / 2
            for other in range(place):
                line[columns[other]] += scale * values[other]


def sparse_price(matrix: SparseMatrix) -> float:
    """Nanoseconds per row, if the entries are multiplied one by one."""
    return 20 + (len(matrix.values) / matrix.n_rows + 4) ** 2


def _sparse_gram(matrix: SparseMatrix, roots: Floats, centre: Floats) -> FloatTable:
    size, common = len(centre) + 1, np.append(np.flatnonzero(centre), len(centre))
    columns, values, sums = np.resize(common, size + 1), np.empty(2 * size + 1), np.zeros((size, size))
    block = max(1, _SPARSE_WORK // (int(np.diff(matrix.rows.indptr).max()) + len(common)) ** 2)
    for start in range(0, matrix.n_rows, block):
        checkpoint()
        rows = matrix.block(start, min(start + block, matrix.n_rows))
        _add_sparse_squares(rows, centre, for_kernel(roots[start : start + block]), columns, len(common), values, sums)
    with np.errstate(invalid="ignore", over="ignore"):
        return sums + sums.T


def gram(matrix: Matrix, roots: FloatTable, centre: Floats) -> FloatTable:
    size, centre = len(roots) * (matrix.n_columns + 1), for_kernel(centre)
    require_memory(16 * size**2, f"a square matrix of {size:,} coefficients")

    def by_kernel(start: int, stop: int) -> FloatTable:
        sums = padded_square(size)
        _add_squares(matrix.dense_block(start, stop), centre, roots, start, padded_tile(size), sums)
        return sums

    def tile_of(start: int, stop: int) -> FloatTable:
        tile = np.empty((stop - start, size))
        return tile[: _fill_tile(matrix.dense_block(start, stop), centre, roots, start, 0, tile)[1]]

    def by_blas(start: int, stop: int) -> FloatTable:
        tile = tile_of(start, stop)
        with np.errstate(invalid="ignore", over="ignore"):
            return tile.T @ tile

    block = max(1024, BLOCK_VALUES // 2 // size)
    if isinstance(matrix, SparseMatrix) and len(roots) == 1 and sparse_price(matrix) < size * (1.2 + 0.01 * size):
        square = _sparse_gram(matrix, roots[0], centre)
    elif size <= _MOST_COLUMNS:
        square = np.empty((size, size))
        _mirror(matrix.sum_blocks(by_kernel, block, size * size), square)
    elif size <= SIDE_AT_ONCE:
        square = matrix.sum_blocks(by_blas, block, size * size)
    else:
        square = large_gram(tile_of, matrix.n_rows, size)
    if not np.isfinite(square.trace()):
        raise NotFiniteError
    return square
