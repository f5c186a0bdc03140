"""Cholesky factors of matrices that may be singular, such as Hessians.

The diagonal is multiplied by ``1 + damping``, and the damping grows until the matrix is positive definite. Unlike
adding a multiple of the identity, this does not depend on the units of the columns.
"""

from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrs

from soop.model.linear.matrix import NotFiniteError
from soop.runtime.arrays import FloatTable
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.linalg.lapack import cholesky_in_place

DAMPINGS = (0.0, 1e-15, 1e-13, 1e-11, 1e-9, 1e-7, 1e-5, 1e-3, 0.1, 10.0)  # each is added to the caller's


@jit_entry
def _damp(matrix: FloatTable, damping: float) -> None:
    for index in range(len(matrix)):
        matrix[index, index] = (matrix[index, index] if matrix[index, index] > 0.0 else 1.0) * (1.0 + damping)


def damped_cholesky(matrix: FloatTable, damping: float) -> FloatTable:
    """Return a matrix whose upper triangle is the factor. A 0 on the diagonal counts as 1."""
    for extra in DAMPINGS:
        factor = matrix.copy()
        _damp(factor, damping + extra)
        if cholesky_in_place(factor):
            return factor
    raise NotFiniteError


def solve_factored(factor: FloatTable, right_sides: FloatTable) -> FloatTable:
    """Solve the system for each row of `right_sides`."""
    if len(right_sides) == 1:  # dpotrs would first copy the factor
        return dtrsv(factor.T, dtrsv(factor.T, right_sides[0], lower=True), lower=True, trans=1)[None]
    return dpotrs(factor.T, right_sides.T, lower=True)[0].T
