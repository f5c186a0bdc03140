"""The Cholesky factorization ``A = R.T @ R`` for compiled code, where ``R`` is upper triangular.

`factor` is a two-dimensional span whose top left corner holds ``R``. What lies below the diagonal has no meaning.
See Golub and Van Loan, Matrix Computations, sections 4.2 and 6.5.
"""

import math

from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import helper
from soop.runtime.linalg.symmetric import BLOCK_HEIGHT, BLOCK_WIDTH, add_outer_products
from soop.runtime.linalg.vectors import LANES, add_scaled, dot, load_doubles
from soop.runtime.simd import store_until


@helper
def factorize(factor: FloatTable, size: int) -> bool:
    """Replace the upper triangle of ``A`` by ``R``, and return whether ``A`` is positive definite.

    `factor` must come from `symmetric.padded_zeros`.
    """
    for top in range(0, size, BLOCK_HEIGHT):
        for left in range(top // BLOCK_WIDTH * BLOCK_WIDTH, size, BLOCK_WIDTH):
            add_outer_products(factor, top, -1.0, factor, top, left)
        for row in range(top, min(top + BLOCK_HEIGHT, size)):
            values = factor[row][row:size]
            for earlier in range(top, row):
                add_scaled(values, -factor[earlier, row], factor[earlier][row:size])
            if not 0.0 < values[0] < math.inf:
                return False
            scale = 1.0 / math.sqrt(values[0])
            for first in range(0, len(values), LANES):
                store_until(values, first, len(values), scale * load_doubles(values, first))
    return True


@helper
def forward_substitute(factor: FloatTable, vector: Floats) -> None:
    """Replace `vector` by the solution of ``R.T @ x = vector``."""
    size = len(vector)
    for row in range(size):
        vector[row] /= factor[row, row]
        add_scaled(vector[row + 1 :], -vector[row], factor[row][row + 1 : size])


@helper
def solve(factor: FloatTable, vector: Floats) -> None:
    """Replace `vector` by the solution of ``A @ x = vector``."""
    forward_substitute(factor, vector)
    size = len(vector)
    for row in range(size - 1, -1, -1):
        vector[row] = (vector[row] - dot(vector[row + 1 :], factor[row][row + 1 : size])) / factor[row, row]


@helper
def givens_rotate(upper: Floats, lower: Floats) -> None:
    """Rotate two rows of the same length so that ``lower[0]`` becomes 0. This leaves ``R.T @ R`` as it is."""
    length = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
    cosine, sine = upper[0] / length, lower[0] / length
    for first in range(0, len(upper), LANES):
        above, below = load_doubles(upper, first), load_doubles(lower, first)
        store_until(upper, first, len(upper), cosine * above + sine * below)
        store_until(lower, first, len(upper), cosine * below - sine * above)
    lower[0] = 0.0
