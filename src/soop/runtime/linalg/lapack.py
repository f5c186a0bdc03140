"""Products and decompositions of large matrices that Ctrl-C can interrupt. Call them inside `one_blas_thread`.

Nothing can stop a call into BLAS or LAPACK. Products and Cholesky factors are therefore computed in panels, which also
lets threads share the work without changing a sum. Any other long call goes through `run_interruptibly`.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy import linalg
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf

from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint, run_interruptibly, run_tasks, thread_count

Result = TypeVar("Result")

MAX_UNBLOCKED_SIZE = 2500  # one call forms or factors a square matrix of this size in a tenth of a second
_PANEL = 1024
_SLOW_WORK = 10**9  # a decomposition that needs this many multiplications takes 0.1 to 0.3 seconds


def is_slow(matrix: FloatTable) -> bool:
    """Return whether decomposing `matrix` in one call would noticeably delay Ctrl-C."""
    return matrix.size * (min(matrix.shape) + 50) > _SLOW_WORK


def _interruptibly(decompose: Callable[[], Result], matrix: FloatTable) -> Result:
    """Return ``decompose()``, which must release the GIL."""
    if not is_slow(matrix):
        return decompose()
    require_memory(2 * matrix.nbytes, f"decomposing a {matrix.shape[0]:,} x {matrix.shape[1]:,} matrix")
    return run_interruptibly(decompose)


def svd(matrix: FloatTable) -> tuple[FloatTable, Floats, FloatTable]:
    return _interruptibly(lambda: np.linalg.svd(matrix, full_matrices=False), matrix)


def svdvals(matrix: FloatTable) -> Floats:
    if is_slow(matrix) and min(matrix.shape) <= 500:  # NumPy keeps the GIL when the result is this short
        return svd(matrix)[1]
    return _interruptibly(lambda: np.linalg.svd(matrix, compute_uv=False), matrix)


def eigh(matrix: FloatTable) -> tuple[Floats, FloatTable]:
    return _interruptibly(lambda: np.linalg.eigh(matrix), matrix)


def eigvalsh(matrix: FloatTable) -> Floats:
    return _interruptibly(lambda: np.linalg.eigvalsh(matrix), matrix)


def qr(matrix: FloatTable) -> tuple[FloatTable, FloatTable]:
    return _interruptibly(lambda: linalg.qr(matrix, mode="economic", check_finite=False), matrix)


def add_gram(sums: FloatTable, rows: FloatTable, sign: float) -> None:
    """Add ``sign * rows.T @ rows`` to the upper triangle of `sums`, and to some entries below it."""
    panels = [slice(first, first + _PANEL) for first in range(0, len(sums), _PANEL)]
    pairs = [(top, left) for index, top in enumerate(panels) for left in panels[index:]]

    def add(index: int) -> None:
        top, left = pairs[index]
        with np.errstate(invalid="ignore", over="ignore"):
            (np.add if sign > 0 else np.subtract)(sums[top, left], rows[:, top].T @ rows[:, left], sums[top, left])

    run_tasks(add, len(pairs), thread_count())


def cholesky_in_place(matrix: FloatTable) -> bool:
    """Replace the upper triangle of `matrix` by its Cholesky factor. Return whether it is positive definite."""
    if len(matrix) <= MAX_UNBLOCKED_SIZE:  # SciPy's own wrapper costs more than a small factorization
        return not dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)[1]
    for top in range(0, len(matrix), _PANEL):
        stop = top + _PANEL
        corner = matrix[top:stop, top:stop].copy()
        if not cholesky_in_place(corner):
            return False
        matrix[top:stop, top:stop] = corner
        for left in range(stop, len(matrix), MAX_UNBLOCKED_SIZE):
            checkpoint()
            part = matrix[top:stop, left : left + MAX_UNBLOCKED_SIZE]
            part[:] = dtrsm(1.0, corner.T, part.T, side=1, lower=True, trans_a=1).T
        add_gram(matrix[stop:, stop:], matrix[top:stop, stop:], -1.0)
    return True
