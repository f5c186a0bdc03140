"""Non-negative least squares on the matrix itself, for problems whose Gram matrix is singular or too large.

Without a penalty the method is the active-set one of Lawson and Hanson (1974, chapter 23). With one it is Newton's
method on the dual (Mangasarian, "A finite Newton method for classification", 2002).
"""

import numpy as np
from scipy import linalg, optimize

from soop.engine.linear.cholesky import damped_cholesky, solve_factored
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.linalg import lapack
from soop.runtime.parallel.threads import checkpoint

_LEAST_RELATIVE_ALPHA = 1e-9
_MAX_NEWTON_STEPS = 100


def nnls(A: FloatTable, b: Floats) -> Floats:
    """Return the ``x >= 0`` that minimizes ``norm(A @ x - b)``.

    SciPy's routine holds the GIL, so nothing could interrupt it. It therefore solves only the small problems.
    """
    max_iter = 30 * A.shape[1]
    if not lapack.is_slow(A):
        return optimize.nnls(A, b, maxiter=max_iter)[0]
    if A.shape[0] > A.shape[1]:
        basis, A = lapack.qr(A)
        b = b @ basis
    x, support = np.zeros(A.shape[1]), np.empty(0, np.intp)
    Q, R = np.eye(len(A), order="F"), np.empty((len(A), 0))  # the QR decomposition of A[:, support]
    noise = 1e-13 * np.linalg.norm(b) * np.linalg.norm(A, axis=0)
    for _ in range(max_iter):
        checkpoint()
        complement = Q[:, len(support) :]
        descent = complement @ (b @ complement) @ A
        column = np.where(descent > noise, descent, 0.0).argmax()
        if descent[column] <= noise[column]:
            break
        Q, R = linalg.qr_insert(Q, R, A[:, column].copy(), len(support), "col", overwrite_qru=True, check_finite=False)
        support = np.append(support, column)
        while True:
            free = linalg.solve_triangular(R[: len(support)], b @ Q[:, : len(support)], check_finite=False)
            if (free > 0).all():
                break
            lengths = np.where(free > 0, np.inf, x[support] / np.maximum(x[support] - free, 1e-300))
            place = lengths.argmin()
            x[support] += lengths[place] * (free - x[support])
            x[support[place]], support = 0.0, np.delete(support, place)
            Q, R = linalg.qr_delete(Q, R, place, which="col", overwrite_qr=True, check_finite=False)
        x[support] = free
    return x


def non_negative_ridge(A: FloatTable, b: Floats, alpha: float) -> Floats | None:
    """Return the ``x >= 0`` that minimizes ``norm(A @ x - b)**2 + alpha * norm(x)**2``, for a wide `A`.

    It is ``max(u @ A, 0)`` for the ``u`` that minimizes ``(alpha * u @ u + x @ x) / 2 - b @ u``. That dual is piecewise
    quadratic and has a variable for each row, and a full Newton step that stays in one piece ends at its minimum.
    Return None if `alpha` is too small beside the columns for the steps to be accurate.
    """
    if alpha <= _LEAST_RELATIVE_ALPHA * np.einsum("ij,ij->i", A, A).max():
        return None
    dual, scores = np.zeros(len(A)), np.zeros(A.shape[1])
    is_free = b @ A > 0
    hessian = (free := A[:, is_free]) @ free.T + alpha * np.eye(len(A))
    for _ in range(_MAX_NEWTON_STEPS):
        checkpoint()
        step = solve_factored(damped_cholesky(hessian, 0.0), (b - alpha * dual - A @ np.maximum(scores, 0))[None])[0]
        changes = step @ A
        if np.array_equal(scores + changes > 0, is_free):
            return np.maximum(scores + changes, 0)
        length = _step_length(scores, changes, (alpha * dual - b) @ step, alpha * step @ step)
        dual, scores = dual + length * step, scores + length * changes
        moved = np.flatnonzero((scores > 0) != is_free)
        is_free[moved] ^= True
        hessian += (A[:, moved] * np.where(is_free[moved], 1, -1)) @ A[:, moved].T
    return None


def _step_length(scores: Floats, changes: Floats, slope: float, hessian: float) -> float:
    """Return the length, up to 1, at which the dual is least, given the derivatives of its terms without ``x``."""

    def derivative(length: float) -> float:
        return slope + length * hessian + np.maximum(scores + length * changes, 0) @ changes

    return optimize.brentq(derivative, 0, 1) if derivative(0) < 0 < derivative(1) else 1.0
