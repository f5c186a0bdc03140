"""Non-negative least squares by the active-set method of Lawson and Hanson (1974, chapter 23)."""

import numpy as np
from scipy import linalg, optimize

from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.linalg import lapack
from soop.runtime.parallel.threads import checkpoint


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
