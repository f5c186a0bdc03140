"""A wide matrix in a basis of its own rows. An L2 penalty keeps the weights in their span, so nothing is lost."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from soop.engine.linear.blocked import SIDE_AT_ONCE, large_gram
from soop.engine.linear.cholesky import cholesky
from soop.engine.linear.decompositions import qr
from soop.model.linear.matrix import BLOCK_VALUES, DenseMatrix, Matrix, NotFiniteError
from soop.runtime.arrays import FloatTable

_DAMPING = 1e-13
_HARMLESS_ERROR = 1e-7  # in a score


def row_gram(columns_between: Callable[[int, int], FloatTable], n_rows: int, n_columns: int) -> FloatTable:
    """The products of all rows with each other, from a few columns at a time."""

    def square(start: int, stop: int) -> FloatTable:
        block = columns_between(start, stop)
        with np.errstate(invalid="ignore", over="ignore"):
            return block @ block.T

    if n_rows <= SIDE_AT_ONCE:
        columns = DenseMatrix(np.empty((n_columns, 0)))
        gram = columns.sum_blocks(square, max(1024, BLOCK_VALUES // n_rows), n_rows**2)
    else:
        gram = large_gram(lambda start, stop: columns_between(start, stop).T, n_columns, n_rows)
    if not np.isfinite(gram.trace()):
        raise NotFiniteError
    return gram


class RowSpace:
    """`coordinates` is square, and times an orthonormal basis it gives the matrix."""

    def __init__(self, matrix: Matrix, highest_cost: float) -> None:
        """`highest_cost` is the largest weight of a row over the strength of the penalty."""
        self._matrix, self._basis = matrix, None
        gram = row_gram(lambda start, stop: np.asarray(matrix.values[:, start:stop], float), *matrix.values.shape)
        if _DAMPING * gram.diagonal().max() * highest_cost <= _HARMLESS_ERROR:
            self._triangle = np.tril(cholesky(gram, _DAMPING))  # in which a row of zeros has a 1
            self.coordinates = self._triangle * (gram.diagonal() > 0)[:, None]
        else:  # several times slower, but it does not square the condition number
            self._basis, triangle = qr(matrix.values.T.astype(np.float64))
            self.coordinates = triangle.T

    def reduced(self, parameters: FloatTable) -> FloatTable:
        reduced = np.zeros((len(parameters), self._matrix.n_rows + 1))
        weights, reduced[:, -1] = parameters[:, :-1], parameters[:, -1]
        if self._basis is not None:
            reduced[:, :-1] = weights @ self._basis
        elif weights.any():
            scores = self._matrix.scores(weights, np.zeros(len(weights)))
            reduced[:, :-1] = linalg.solve_triangular(self._triangle, scores.T, lower=True).T
        return reduced

    def restored(self, parameters: FloatTable) -> FloatTable:
        if self._basis is not None:
            weights = parameters[:, :-1] @ self._basis.T
        else:
            factors = linalg.solve_triangular(self._triangle, parameters[:, :-1].T, lower=True, trans="T")
            weights = self._matrix.weighted_sums(np.ascontiguousarray(factors.T))
        return np.concatenate([weights, parameters[:, -1:]], axis=1)
