"""Symmetric matrices in compiled code: sums of outer products, and copying the upper triangle to the lower."""

import numpy as np

from soop.runtime.arrays import Floats, FloatTable, aligned
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.numba_compat import HAS_AVX512
from soop.runtime.jit.span import span
from soop.runtime.linalg.vectors import LANES
from soop.runtime.simd import Vector, lane_numbers, load, multiply_add, shuffle, splat, store

# Matrices are updated in blocks of this shape, which must fit in the vector registers.
BLOCK_HEIGHT = 4
BLOCK_WIDTH = 16 if HAS_AVX512 else 8


def padded_zeros(n_rows: int, n_columns: int) -> FloatTable:
    """Return zeros of at least that shape, with room for whole blocks."""
    # An odd number of cache lines in a row spreads a column over all the sets of the cache.
    shape = -(-n_rows // BLOCK_HEIGHT) * BLOCK_HEIGHT, -(-n_columns // BLOCK_WIDTH) * BLOCK_WIDTH | LANES
    return aligned(shape, make=np.zeros) if n_columns > BLOCK_WIDTH else np.zeros(shape)


@inline
def add_outer_products(rows: FloatTable, n_rows: int, sign: float, sums: FloatTable, top: int, left: int) -> None:
    """Add ``sign * rows[:n_rows].T @ rows[:n_rows]`` to the one block of `sums` that starts at ``[top, left]``."""
    first = second = third = fourth = splat(0.0, BLOCK_WIDTH)
    for index in range(n_rows):
        row = rows[index]
        values = load(row, left, BLOCK_WIDTH)
        first, second = multiply_add(values, row[top], first), multiply_add(values, row[top + 1], second)
        third, fourth = multiply_add(values, row[top + 2], third), multiply_add(values, row[top + 3], fourth)
    store(sums[top], left, multiply_add(first, sign, load(sums[top], left, BLOCK_WIDTH)))
    store(sums[top + 1], left, multiply_add(second, sign, load(sums[top + 1], left, BLOCK_WIDTH)))
    store(sums[top + 2], left, multiply_add(third, sign, load(sums[top + 2], left, BLOCK_WIDTH)))
    store(sums[top + 3], left, multiply_add(fourth, sign, load(sums[top + 3], left, BLOCK_WIDTH)))


@jit_entry
def symmetrize(matrix: Floats, size: int) -> None:
    """Copy the upper triangle of a flattened square matrix to its lower triangle."""
    for start in range(0, size, LANES):
        stop = min(start + LANES, size)
        mirror_rows(span(matrix), size, start, stop)
        for row in range(start, stop):
            for column in range(start, row):
                span(matrix)[row * size + column] = span(matrix)[column * size + row]


@helper
def mirror_rows(matrix: Floats, stride: int, start: int, stop: int) -> None:
    """Do ``A[start:stop, :start] = A[:start, start:stop].T`` in a flat matrix whose rows are `stride` apart."""
    whole = stop - (stop - start) % 4
    for column in range(0, start - start % LANES, LANES):
        for row in range(start, whole, 4):
            _transpose_block(matrix, column * stride + row, row * stride + column, stride)
    for row in range(start, stop):
        first_left_out = start - start % LANES if row < whole else 0
        for column in range(first_left_out, start):
            matrix[row * stride + column] = matrix[column * stride + row]


@inline
def _transpose_block(matrix: Floats, source: int, target: int, stride: int) -> None:
    """Copy eight rows of four values to four rows of eight."""
    lanes, lower_source = lane_numbers(16), source + 4 * stride
    upper = shuffle(_two_rows(matrix, source, stride), _two_rows(matrix, source + 2 * stride, stride), lanes)
    lower = shuffle(_two_rows(matrix, lower_source, stride), _two_rows(matrix, source + 6 * stride, stride), lanes)
    picks = lane_numbers(LANES) * 4
    store(matrix, target, shuffle(upper, lower, picks))
    store(matrix, target + stride, shuffle(upper, lower, picks + 1))
    store(matrix, target + 2 * stride, shuffle(upper, lower, picks + 2))
    store(matrix, target + 3 * stride, shuffle(upper, lower, picks + 3))


@inline
def _two_rows(matrix: Floats, source: int, stride: int) -> Vector:
    return shuffle(load(matrix, source, 4), load(matrix, source + stride, 4), lane_numbers(LANES))
