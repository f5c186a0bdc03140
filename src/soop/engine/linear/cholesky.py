"""LAPACK's Cholesky routines, called directly: on a small matrix SciPy's wrappers cost more than the work."""

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs

from soop.model.linear.matrix import NotFiniteError
from soop.runtime.arrays import FloatTable


def cholesky(matrix: FloatTable, damping: float) -> FloatTable:
    """Of a positive semidefinite matrix, with the diagonal raised by as small a share as will do."""
    diagonal = matrix.diagonal()
    diagonal = np.where(diagonal > 0, diagonal, 1.0)
    while damping < 100:
        factor = matrix.copy()
        factor.reshape(-1)[:: len(matrix) + 1] = diagonal * (1 + damping)
        factor, failure = dpotrf(factor.T, lower=True, overwrite_a=True, clean=False)
        if not failure:
            return factor
        damping = max(100 * damping, 1e-15)
    raise NotFiniteError


def solve_factored(factor: FloatTable, right: FloatTable) -> FloatTable:
    if right.ndim == 1:  # dpotrs would first copy the factor into panels
        return dtrsv(factor, dtrsv(factor, right, lower=True), lower=True, trans=1, overwrite_x=True)
    return dpotrs(factor, right, lower=True)[0]
