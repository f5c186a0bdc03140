"""The training rows of a linear model, and the summaries of them that solvers need."""

import threading
from functools import cached_property

import numpy as np

from soop.engine.bayes.moments import class_moments
from soop.engine.linear.gram import sparse_price
from soop.engine.linear.row_space import RowSpace
from soop.engine.linear.table import Table
from soop.model.linear.matrix import DenseMatrix, Matrix, SparseMatrix, for_kernel
from soop.runtime.arrays import Floats, FloatTable, Ints

_CENTRE_ROWS = 32
_SCALE_ROWS = 1000
_ALIKE = 1000  # a ratio of variances


def _dense_moments(values: FloatTable, weights: Floats) -> tuple[Floats, Floats]:
    moments = class_moments(DenseMatrix(values), for_kernel(np.zeros(len(values)), np.int32), for_kernel(weights), 1)
    return moments.means[0].copy(), moments.variances[0]


class Design:
    def __init__(self, matrix: Matrix, weights: Floats | None) -> None:
        self.matrix = matrix.packed() if isinstance(matrix, DenseMatrix) else matrix
        self.n_rows, self.n_columns = matrix.n_rows, matrix.n_columns
        self.weights = np.ones(matrix.n_rows) if weights is None else weights
        self._row_space: tuple[RowSpace, Design] | None = None
        self._tables: dict[tuple[bool, bool], Table] = {}
        self._lock = threading.Lock()
        self.is_weighted, self.is_sparse = weights is not None, isinstance(matrix, SparseMatrix)
        self.is_wide = not self.is_sparse and 2 * self.n_rows <= self.n_columns

    def _sample(self, size: int) -> Ints:
        """Evenly spread rows that have a weight."""
        if not self.is_weighted:
            return np.arange(0, self.n_rows, max(1, self.n_rows // size))
        rows = np.flatnonzero(self.weights)
        return rows[:: max(1, len(rows) // size)]

    @cached_property
    def centre(self) -> Floats:
        """A typical value of each column. Sums of squares are measured from it, so an offset costs no digits."""
        matrix, rows = self.matrix, self._sample(_CENTRE_ROWS)
        if not isinstance(matrix, SparseMatrix):
            return for_kernel(np.sort(matrix.values[rows], axis=0)[len(rows) // 2])
        sample, centre = matrix.as_scipy[rows], np.zeros(self.n_columns)
        common = np.flatnonzero(np.bincount(sample.indices) >= len(rows) / 2)
        centre[common] = np.sort(sample[:, common].toarray(), axis=0)[len(rows) // 2]
        return for_kernel(centre)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The weighted mean and variance of each column, closely enough to scale it."""
        matrix = self.matrix
        if isinstance(matrix, SparseMatrix):
            shares = (self.weights / self.weights.sum())[None]
            means, squares = (part.weighted_sums(shares)[0] for part in (matrix, matrix.with_values(matrix.values**2)))
            return means, np.maximum(squares - means**2, 1e-14 * squares)
        rows = self._sample(max(_SCALE_ROWS // (8 if self.is_wide else 1), self.n_rows // 16))
        means, variances = _dense_moments(
            matrix.values[rows] if len(rows) < self.n_rows else matrix.values, self.weights[rows]
        )
        if len(rows) < self.n_rows and (rare := variances == 0).any():
            means[rare], variances[rare] = _dense_moments(matrix.values.compress(rare, axis=1), self.weights)
        return means, variances

    @cached_property
    def scales(self) -> Floats:
        """The variances that a diagonal model of the Hessian should assume.

        With few rows, most directions are curved by the penalty alone, and the others more than any one column is.
        Steps keep out of the former if all columns are scaled alike, which saves more than scaling them exactly would.
        """
        variances = self.moments[1]
        if not self.is_wide:
            return variances
        usual = np.median(variances)
        alike = np.where((variances > usual / _ALIKE) & (variances < usual * _ALIKE), usual, variances)
        return alike * (1 + 2 * self.n_columns / self.n_rows)

    def in_row_space(self, l2: float) -> tuple[RowSpace, "Design"]:
        """Of a dense matrix. It is found once for all the problems that share this design."""
        with self._lock:
            if self._row_space is None:
                space = RowSpace(self.matrix, self.weights.max() / l2)
                self._row_space = (
                    space,
                    Design(DenseMatrix(space.coordinates), self.weights if self.is_weighted else None),
                )
            return self._row_space

    def table(self, *, is_centred: bool, has_intercept: bool) -> Table:
        with self._lock:
            if (key := (is_centred, has_intercept)) not in self._tables:
                centre = self.centre if is_centred else np.zeros(self.n_columns)
                rows = self.matrix.dense_block(0, self.n_rows)
                self._tables[key] = Table.of(rows, centre, has_intercept=has_intercept)
            return self._tables[key]

    # These costs come from timings in nanoseconds.

    def _pass_cost(self, n_outputs: int) -> float:
        reading = self.matrix.values.size * (1.2 if self.is_sparse else 0.25) * max(1, n_outputs / 3)
        return 50_000 + reading + 3 * self.n_rows * n_outputs + 20 * n_outputs * (self.n_columns + 1)

    def passes_per_gram(self, n_outputs: int, n_curved_rows: int) -> float:
        """The cost of forming and factoring a Hessian, in evaluations of the objective."""
        size = n_outputs * (self.n_columns + 1)
        summing = self.n_rows * self.n_columns * (0.7 if self.is_sparse else 0.1)
        summing += n_curved_rows * size * (0.5 + 0.01 * size)
        if isinstance(self.matrix, SparseMatrix) and n_outputs == 1:
            summing = min(summing, sparse_price(self.matrix) * n_curved_rows)
        return (30_000 + summing + size**2 * (5 + 0.008 * size)) / self._pass_cost(n_outputs)

    def passes_per_row_space(self, n_outputs: int) -> float:
        return 0.013 * self.n_rows**2 * (self.n_columns + self.n_rows) / self._pass_cost(n_outputs)
