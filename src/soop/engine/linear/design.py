"""The design matrix of a linear model, with the column statistics and cost estimates that solvers need."""

import threading
from functools import cached_property

import numpy as np

from soop.engine.bayes.moments import class_moments
from soop.engine.linear.gram import gram, sparse_row_cost
from soop.engine.linear.row_space import RowSpace
from soop.model.linear.matrix import DenseMatrix, Matrix, SparseMatrix, for_kernel
from soop.runtime.arrays import Floats, FloatTable, Ints

_CENTER_ROWS = 32
_SCALE_ROWS = 1000
_SIMILAR_VARIANCES, _SIMILAR_WIDE_VARIANCES = 2, 1000  # ratios to the median


def _dense_moments(values: FloatTable, weights: Floats) -> tuple[Floats, Floats]:
    moments = class_moments(DenseMatrix(values), for_kernel(np.zeros(len(values)), np.int32), for_kernel(weights), 1)
    return moments.means[0].copy(), moments.variances[0]


class Design:
    """The training matrix and its row weights. One-vs-rest problems share it between threads."""

    def __init__(self, matrix: Matrix, weights: Floats | None) -> None:
        self.matrix = matrix.packed() if isinstance(matrix, DenseMatrix) else matrix
        self.n_rows, self.n_columns = matrix.n_rows, matrix.n_columns
        self.weights = np.ones(matrix.n_rows) if weights is None else weights
        self._row_space: tuple[RowSpace, Design] | None = None
        self._grams: dict[bytes, FloatTable] = {}  # by center
        self._lock = threading.Lock()
        self.is_weighted, self.is_sparse = weights is not None, isinstance(matrix, SparseMatrix)
        self.is_wide = not self.is_sparse and 2 * self.n_rows <= self.n_columns

    def _sample(self, size: int) -> Ints:
        """Return about `size` evenly spaced rows of positive weight."""
        if not self.is_weighted:
            return np.arange(0, self.n_rows, max(1, self.n_rows // size))
        rows = np.flatnonzero(self.weights)
        return rows[:: max(1, len(rows) // size)]

    @cached_property
    def center(self) -> Floats:
        """A rough median of each column. Gram matrices are centered on it, so that an offset costs no digits."""
        matrix, rows = self.matrix, self._sample(_CENTER_ROWS)
        if not isinstance(matrix, SparseMatrix):
            return for_kernel(np.sort(matrix.values[rows], axis=0)[len(rows) // 2])
        sample, center = matrix.as_scipy[rows], np.zeros(self.n_columns)
        common = np.flatnonzero(np.bincount(sample.indices) >= len(rows) / 2)
        center[common] = np.sort(sample[:, common].toarray(), axis=0)[len(rows) // 2]
        return for_kernel(center)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The weighted mean and variance of each column, estimated from a sample if the matrix is dense."""
        matrix = self.matrix
        if isinstance(matrix, SparseMatrix):
            weights = (self.weights / self.weights.sum())[None]
            means, squares = (part.weighted_sums(weights)[0] for part in (matrix, matrix.with_values(matrix.values**2)))
            return means, np.maximum(squares - means**2, 1e-14 * squares)
        rows = self._sample(max(_SCALE_ROWS // (8 if self.is_wide else 1), self.n_rows // 16))
        sample = matrix.values[rows] if len(rows) < self.n_rows else matrix.values
        means, variances = _dense_moments(sample, self.weights[rows])
        if len(rows) < self.n_rows and (rare := variances == 0).any():
            means[rare], variances[rare] = _dense_moments(matrix.values.compress(rare, axis=1), self.weights)
        return means, variances

    @cached_property
    def pooled_variances(self) -> Floats:
        """The column variances that L-BFGS should assume in its diagonal Hessian.

        Where columns are collinear, as one-hot ones are and as all are in a wide matrix, only the penalty gives some
        directions any curvature. Steps stay out of those directions if the columns are scaled alike, which saves more
        iterations than scaling each column exactly would.
        """
        variances = self.moments[1]
        median, ratio = np.median(variances), _SIMILAR_WIDE_VARIANCES if self.is_wide else _SIMILAR_VARIANCES
        pooled = np.where((variances > median / ratio) & (variances < median * ratio), median, variances)
        return pooled * (1 + 2 * self.n_columns / self.n_rows) if self.is_wide else pooled

    def shared_gram(self, center: Floats) -> FloatTable:
        """Return the Gram matrix of all rows, computed once for all threads. The caller must not change it."""
        with self._lock:
            if (key := center.tobytes()) not in self._grams:
                self._grams[key] = gram(self.matrix, self.weights[None], center)
            return self._grams[key]

    def in_row_space(self, l2: float) -> tuple[RowSpace, "Design"]:
        """Return the row space of a dense matrix and the design in it, computed once for all threads."""
        with self._lock:
            if self._row_space is None:
                space = RowSpace(self.matrix, self.weights.max() / l2)
                weights = self.weights if self.is_weighted else None
                self._row_space = space, Design(DenseMatrix(space.coordinates), weights)
            return self._row_space

    # The constants below were fitted to timings in nanoseconds.

    def _pass_cost(self, n_outputs: int) -> float:
        reading = self.matrix.values.size * (1.2 if self.is_sparse else 0.25) * max(1, n_outputs / 3)
        return 50_000 + reading + 3 * self.n_rows * n_outputs + 20 * n_outputs * (self.n_columns + 1)

    def hessian_cost(self, n_outputs: int, n_active_rows: int) -> float:
        """Estimate the cost, in passes, of forming and factoring a Hessian to which so many rows contribute."""
        size = n_outputs * (self.n_columns + 1)
        summing = self.n_rows * self.n_columns * (0.7 if self.is_sparse else 0.1)
        summing += n_active_rows * size * (0.5 + 0.01 * size)
        if isinstance(self.matrix, SparseMatrix) and n_outputs == 1:
            summing = min(summing, sparse_row_cost(self.matrix) * n_active_rows)
        return (30_000 + summing + size**2 * (5 + 0.008 * size)) / self._pass_cost(n_outputs)

    def row_space_cost(self, n_outputs: int) -> float:
        """Estimate the cost of `in_row_space`, in passes."""
        return 0.013 * self.n_rows**2 * (self.n_columns + self.n_rows) / self._pass_cost(n_outputs)
