"""Cholesky's factor `U`, with `UᵀU` the matrix, for kernels. Its table comes from `padded_square`."""

import math

from soop.engine.linear.gram import LINE, add_products
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import helper
from soop.runtime.linalg.vectors import LANES, add_scaled, dot, load_doubles
from soop.runtime.masked import store_until


@helper
def _factor_in_place(factor: FloatTable, size: int) -> bool:
    for top in range(0, size, 4):
        for right in range(top // LINE * LINE, size, LINE):
            add_products(factor, top, -1.0, factor, top, right)
        for row in range(top, min(top + 4, size)):
            line = factor[row][row:size]
            for earlier in range(top, row):
                add_scaled(line, -factor[earlier, row], factor[earlier][row:size])
            if not 0.0 < line[0] < math.inf:
                return False
            scale = 1.0 / math.sqrt(line[0])
            for first in range(0, len(line), LANES):
                store_until(line, first, len(line), scale * load_doubles(line, first))
    return True


@helper
def factorise(matrix: FloatTable, chosen: Ints, damping: float, factor: FloatTable) -> bool:
    """Of the `chosen` rows and columns, with the diagonal raised by as small a share as will do. False if none does."""
    size = len(chosen)
    while damping < 100.0:
        for row in range(size):
            source, line = matrix[chosen[row]], factor[row]
            for column in range(row // LINE * LINE, -(-size // LINE) * LINE):
                line[column] = source[chosen[column]] if row <= column < size else 0.0
            line[row] *= 1.0 + damping
        if _factor_in_place(factor, size):
            return True
        damping = max(100.0 * damping, 1e-15)
    return False


@helper
def solve_in_place(factor: FloatTable, right: Floats) -> None:
    size = len(right)
    for row in range(size):
        right[row] /= factor[row, row]
        add_scaled(right[row + 1 :], -right[row], factor[row][row + 1 : size])
    for row in range(size - 1, -1, -1):
        right[row] = (right[row] - dot(right[row + 1 :], factor[row][row + 1 : size])) / factor[row, row]


@helper
def remove(factor: FloatTable, size: int, place: int) -> None:
    """Make that row and column of the matrix those of the identity, by rotating the row into the later ones."""
    spare = factor[place][:size]
    for row in range(place + 1, size):
        line, rest = factor[row][row:size], spare[row:]
        length = math.sqrt(line[0] * line[0] + rest[0] * rest[0])
        cosine, sine = line[0] / length, rest[0] / length
        for first in range(0, len(line), LANES):
            kept, moved = load_doubles(line, first), load_doubles(rest, first)
            store_until(line, first, len(line), cosine * kept + sine * moved)
            store_until(rest, first, len(line), cosine * moved - sine * kept)
        rest[0] = 0.0
    for row in range(place):
        factor[row, place] = 0.0
    factor[place, place] = 1.0
