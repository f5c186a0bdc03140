"""LAPACK's Cholesky routines, called directly: on a small matrix SciPy's wrappers cost more than the work."""

import numpy as np
from scipy.linalg.blas import dtrsm, dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs

from soop.engine.linear.blocked import PANEL, SIDE_AT_ONCE, add_square
from soop.model.linear.matrix import NotFiniteError
from soop.runtime.arrays import FloatTable
from soop.runtime.parallel.threads import checkpoint


def _factor(square: FloatTable) -> bool:
    """Replace the upper triangle by its factor, if it has one."""
    return not dpotrf(square.T, lower=True, overwrite_a=True, clean=False)[1]


def _factor_in_panels(square: FloatTable) -> bool:
    for top in range(0, len(square), PANEL):
        stop = top + PANEL
        corner = square[top:stop, top:stop].copy()
        if not _factor(corner):
            return False
        square[top:stop, top:stop] = corner
        for left in range(stop, len(square), SIDE_AT_ONCE):
            part = square[top:stop, left : left + SIDE_AT_ONCE]
            checkpoint()
            part[:] = dtrsm(1.0, corner.T, part.T, side=1, lower=True, trans_a=1).T
        add_square(square[stop:, stop:], square[top:stop, stop:], -1.0)
    return True


def cholesky(matrix: FloatTable, damping: float) -> FloatTable:
    """The lower factor of a positive semidefinite matrix, whose diagonal is raised by as small a share as will do."""
    diagonal = matrix.diagonal()
    diagonal = np.where(diagonal > 0, diagonal, 1.0)
    while damping < 100:
        factor = matrix.copy()
        factor.reshape(-1)[:: len(matrix) + 1] = diagonal * (1 + damping)
        if (_factor if len(matrix) <= SIDE_AT_ONCE else _factor_in_panels)(factor):
            return factor.T
        damping = max(100 * damping, 1e-15)
    raise NotFiniteError


def solve_factored(factor: FloatTable, right: FloatTable) -> FloatTable:
    if right.ndim == 1:  # dpotrs would first copy the factor into panels
        return dtrsv(factor, dtrsv(factor, right, lower=True), lower=True, trans=1, overwrite_x=True)
    return dpotrs(factor, right, lower=True)[0]
