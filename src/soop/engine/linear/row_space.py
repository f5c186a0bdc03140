"""A wide matrix in an orthonormal basis of its own rows: ``X = coordinates @ basis.T``.

By the representer theorem, an L2 penalty keeps the coefficients in the span of the rows. A model can therefore be
fitted to `coordinates`, which has the shape ``(n_rows, n_rows)``, and then be mapped back.
"""

import numpy as np
from scipy.linalg import solve_triangular

from soop.engine.linear.cholesky import damped_cholesky
from soop.engine.linear.gram import blas_gram
from soop.model.linear.matrix import Matrix
from soop.runtime.arrays import FloatTable
from soop.runtime.linalg.lapack import qr

_DAMPING = 1e-13
_MAX_SCORE_ERROR = 1e-7


class RowSpace:
    """The change of basis for a dense `matrix`. `max_cost` is the largest row weight divided by the L2 strength."""

    def __init__(self, matrix: Matrix, max_cost: float) -> None:
        self._matrix, self._basis = matrix, None
        columns, (n_rows, n_columns) = matrix.values.T, matrix.values.shape
        gram = blas_gram(lambda start, stop: np.asarray(columns[start:stop], float), n_columns, n_rows, matrix.n_jobs)
        if _DAMPING * gram.diagonal().max() * max_cost <= _MAX_SCORE_ERROR:
            self._lower = np.tril(damped_cholesky(gram, _DAMPING).T)
            self.coordinates = self._lower * (gram.diagonal() > 0)[:, None]  # the factor has a 1 for a row of zeros
        else:  # QR is several times slower, but it does not square the condition number.
            self._basis, upper = qr(columns.astype(np.float64))
            self.coordinates = upper.T

    def reduce(self, parameters: FloatTable) -> FloatTable:
        """Map parameters for the matrix to parameters for `coordinates`."""
        reduced = np.zeros((len(parameters), self._matrix.n_rows + 1))
        coef, reduced[:, -1] = parameters[:, :-1], parameters[:, -1]
        if self._basis is not None:
            reduced[:, :-1] = coef @ self._basis
        elif coef.any():
            scores = self._matrix.scores(coef, np.zeros(len(coef)))
            reduced[:, :-1] = solve_triangular(self._lower, scores.T, lower=True).T
        return reduced

    def expand(self, parameters: FloatTable) -> FloatTable:
        """Undo `reduce`."""
        if self._basis is not None:
            coef = parameters[:, :-1] @ self._basis.T
        else:
            dual_coef = solve_triangular(self._lower, parameters[:, :-1].T, lower=True, trans="T")
            coef = self._matrix.weighted_sums(np.ascontiguousarray(dual_coef.T))
        return np.concatenate([coef, parameters[:, -1:]], axis=1)
