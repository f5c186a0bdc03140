"""Weighted Gram matrices ``Z.T @ Z``, which are the Hessians of linear models.

`weights` has the shape ``(n_outputs, n_rows)``. With ``w = weights[:, i]``, row ``i`` of ``Z`` is
``kron(w / sqrt(sum(w)), append(X[i] - center, 1))``, so for one output it is scaled by the square root of its weight.
BLAS reaches only a third of the processor's speed on few columns, so there compiled code forms the matrix from a *tile*
of a few rows of ``Z`` at a time.
"""

import math
from collections.abc import Callable

import numpy as np

from soop.model.linear.matrix import BLOCK_VALUES, DenseMatrix, Matrix, NotFiniteError, SparseMatrix, for_kernel
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.intrinsics import trailing_zeros
from soop.runtime.jit.span import span
from soop.runtime.linalg import lapack
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.linalg.symmetric import BLOCK_HEIGHT, BLOCK_WIDTH, add_outer_products, padded_zeros, symmetrize
from soop.runtime.linalg.vectors import LANES, load_doubles
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.simd import load_until, mask_bits, splat, store_until

_MAX_TILED_SIZE = 700
_TILE_ROWS = 64
_LARGE_BLOCK_ROWS = 2048
_SPARSE_WORK_PER_CALL = 2**27  # multiplications


@jit_entry
def _fill_tile(
    block: FloatTable, center: Floats, weights: FloatTable, start: int, index: int, tile: FloatTable
) -> tuple[int, int]:
    """Write the nonzero rows of ``Z`` from ``block[index]`` on. Return the next index and the number written."""
    n_filled, n_columns, n_outputs = 0, len(center), len(weights)
    while index < len(block) and n_filled + LANES <= len(tile):
        totals = splat(0.0, LANES)
        for output in range(n_outputs):
            totals += load_until(span(weights)[output][start:], index, len(block), LANES)
        bits = mask_bits(totals != 0.0)  # A branch on each row's weight would often be mispredicted.
        while bits:
            lane, bits = trailing_zeros(bits), bits & (bits - 1)
            row, root = span(block)[index + lane], 1.0 if totals[lane] == 1.0 else math.sqrt(totals[lane])
            for output in range(n_outputs):
                target = span(tile)[n_filled][output * (n_columns + 1) :]
                scale = root if n_outputs == 1 else span(weights)[output, start + index + lane] / root
                for first in range(0, n_columns, LANES):
                    centered = load_doubles(row, first) - load_doubles(span(center), first)
                    store_until(target, first, n_columns, scale * centered)
                target[n_columns] = scale
            n_filled += 1
        index += LANES
    return index, n_filled


@jit_entry
def _add_dense_gram(
    block: FloatTable, center: Floats, weights: FloatTable, start: int, tile: FloatTable, sums: FloatTable
) -> None:
    """Add to the upper triangle of `sums`. `start` is the number of the block's first row."""
    index, size = 0, len(weights) * (len(center) + 1)
    while index < len(block):
        index, n_filled = _fill_tile(block, center, weights, start, index, tile)
        for left in range(0, size, BLOCK_WIDTH):
            for top in range(0, min(left + BLOCK_WIDTH, size), BLOCK_HEIGHT):
                add_outer_products(span(tile), n_filled, 1.0, span(sums), top, left)


@jit_entry
def _add_sparse_gram(
    block: Compressed,
    center: Floats,
    weights: Floats,
    columns: Ints,
    n_dense: int,
    scratch: FloatTable,
    sums: FloatTable,
) -> None:
    """Add a matrix ``S`` to `sums` such that ``S + S.T`` is the block's Gram matrix.

    `columns` begins with the `n_dense` columns of ``Z`` that are not sparse: those with a center, and the constant.
    """
    columns, values, dense_row = span(columns), span(scratch)[0], span(scratch)[1]
    for row in range(len(weights)):
        if weights[row] == 0.0:
            continue
        count, indices, data = n_dense, block.indices_of(row), block.data_of(row)
        for place in range(n_dense):
            dense_row[columns[place]] = 0.0
        for entry in range(len(data)):
            column = columns[count] = indices[entry]
            values[count] = dense_row[column] = data[entry]
            count += span(center)[column] == 0.0
        for place in range(n_dense - 1):
            values[place] = dense_row[columns[place]] - span(center)[columns[place]]
        values[n_dense - 1] = 1.0
        for place in range(count):
            target, scale = span(sums)[columns[place]], weights[row] * values[place]
            target[columns[place]] += scale * values[place] / 2
            for other in range(place):
                target[columns[other]] += scale * values[other]


def sparse_row_cost(matrix: SparseMatrix) -> float:
    """Estimate the nanoseconds per row of a Gram matrix that is formed entry by entry."""
    return 20 + (len(matrix.values) / matrix.n_rows + 4) ** 2


def _sparse_gram(matrix: SparseMatrix, weights: Floats, center: Floats) -> FloatTable:
    size, dense = len(center) + 1, np.append(np.flatnonzero(center), len(center))
    columns, scratch, sums = np.resize(dense, size + 1), np.empty((2, size + 1)), np.zeros((size, size))
    step = max(1, _SPARSE_WORK_PER_CALL // (int(np.diff(matrix.rows.indptr).max()) + len(dense)) ** 2)
    for start in range(0, matrix.n_rows, step):
        checkpoint()
        block = matrix.block(start, min(start + step, matrix.n_rows))
        _add_sparse_gram(block, center, weights[start : start + step], columns, len(dense), scratch, sums)
    with np.errstate(invalid="ignore", over="ignore"):
        return sums + sums.T


@jit_entry
def _trace(square: FloatTable) -> float:
    total = 0.0
    for index in range(len(square)):
        total += square[index, index]
    return total


def _checked(square: FloatTable) -> FloatTable:
    if not math.isfinite(_trace(square)):
        raise NotFiniteError
    return square


def blas_gram(rows_between: Callable[[int, int], FloatTable], n_rows: int, size: int, n_jobs: int | None) -> FloatTable:
    """Return ``Z.T @ Z`` for any ``Z`` of shape ``(n_rows, size)``, which is asked for a block of rows at a time."""

    def block_gram(start: int, stop: int) -> FloatTable:
        rows = rows_between(start, stop)
        with np.errstate(invalid="ignore", over="ignore"):
            return rows.T @ rows

    if size <= lapack.MAX_UNBLOCKED_SIZE:
        blocks = DenseMatrix(np.empty((n_rows, 0)))
        blocks.n_jobs = n_jobs
        return _checked(blocks.sum_blocks(block_gram, max(1024, BLOCK_VALUES // size), size * size))
    require_memory(16 * size**2, f"a square matrix with a side of {size:,}")
    sums = np.zeros((size, size))
    for start in range(0, n_rows, _LARGE_BLOCK_ROWS):
        lapack.add_gram(sums, rows_between(start, min(start + _LARGE_BLOCK_ROWS, n_rows)), 1.0)
    symmetrize(sums.ravel(), size)
    return _checked(sums)


def gram(matrix: Matrix, weights: FloatTable, center: Floats) -> FloatTable:
    """Return ``Z.T @ Z`` by the quickest method for its size and sparsity."""
    size = len(weights) * (matrix.n_columns + 1)
    weights, center = for_kernel(weights), for_kernel(center)
    if size > _MAX_TILED_SIZE:
        require_memory(16 * size**2, f"a square matrix of {size:,} coefficients")

    def tiled_gram(start: int, stop: int) -> FloatTable:
        scratch = padded_zeros(_TILE_ROWS + size, size)
        tile, sums = scratch[:_TILE_ROWS], scratch[_TILE_ROWS:]
        _add_dense_gram(matrix.dense_block(start, stop), center, weights, start, tile, sums)
        return sums[:size, :size].copy()

    def rows_between(start: int, stop: int) -> FloatTable:
        rows = np.empty((stop - start + LANES, size))
        return rows[: _fill_tile(matrix.dense_block(start, stop), center, weights, start, 0, rows)[1]]

    if isinstance(matrix, SparseMatrix) and len(weights) == 1 and sparse_row_cost(matrix) < size * (1.2 + 0.01 * size):
        return _checked(_sparse_gram(matrix, weights[0], center))
    if size > _MAX_TILED_SIZE:
        return blas_gram(rows_between, matrix.n_rows, size, matrix.n_jobs)
    block = max(1024, BLOCK_VALUES // (size if size <= 32 else 2 * size))  # A longer row costs more per value.
    square = matrix.sum_blocks(tiled_gram, block, size * size)
    symmetrize(square.ravel(), size)
    return _checked(square)
