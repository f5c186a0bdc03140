"""The training rows of a linear model, and the summaries of them that solvers need."""

from functools import cached_property

import numpy as np

from soop.engine.bayes.moments import class_moments
from soop.model.linear.matrix import BLOCK_VALUES, DenseMatrix, Matrix, NotFiniteError, SparseMatrix, for_kernel
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.kernel import kernel
from soop.runtime.span import span

_CENTRE_ROWS = 32


@kernel
def _fill_tile(block: FloatTable, centre: Floats, roots: FloatTable, start: int, tile: FloatTable) -> int:
    """Each row, centred and with a 1 appended, times each of its roots. Rows whose roots are all 0 are left out."""
    n_filled, width = 0, len(centre) + 1
    for index in range(len(block)):
        counts = False
        for output in range(len(roots)):
            counts |= span(roots)[output, start + index] != 0.0
        if counts:
            row = span(block)[index]
            for output in range(len(roots)):
                root, line = span(roots)[output, start + index], span(tile)[n_filled][output * width :]
                for column in range(len(row)):
                    line[column] = root * (row[column] - span(centre)[column])
                line[len(row)] = root
            n_filled += 1
    return n_filled


class Design:
    def __init__(self, matrix: Matrix, weights: Floats | None) -> None:
        self.matrix = matrix.packed() if isinstance(matrix, DenseMatrix) else matrix
        self.n_rows, self.n_columns = matrix.n_rows, matrix.n_columns
        self.weights = np.ones(matrix.n_rows) if weights is None else weights
        self.is_weighted, self.is_sparse = weights is not None, isinstance(matrix, SparseMatrix)

    @cached_property
    def centre(self) -> Floats:
        """A typical value of each column. Sums of squares are measured from it, so an offset costs no digits."""
        rows = np.flatnonzero(self.weights) if self.is_weighted else range(self.n_rows)
        chosen = np.array(rows[:: max(1, len(rows) // _CENTRE_ROWS)])
        matrix = self.matrix
        sample = matrix.as_scipy[chosen].toarray() if isinstance(matrix, SparseMatrix) else matrix.values[chosen]
        return for_kernel(np.sort(sample, axis=0)[len(sample) // 2])

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The weighted mean and variance of each column."""
        matrix = self.matrix
        if isinstance(matrix, SparseMatrix):
            shares = (self.weights / self.weights.sum())[None]
            means, squares = (part.weighted_sums(shares)[0] for part in (matrix, matrix.with_values(matrix.values**2)))
            return means, np.maximum(squares - means**2, 1e-14 * squares)
        moments = class_moments(matrix, for_kernel(np.zeros(self.n_rows), np.int32), for_kernel(self.weights), 1)
        return moments.means[0], moments.variances[0]

    def gram(self, roots: FloatTable, centre: Floats) -> FloatTable:
        """The sum over rows of `z zᵀ`, where `z` is the Kronecker product of a row's roots with `(x - centre, 1)`."""
        size, centre = len(roots) * (self.n_columns + 1), for_kernel(centre)

        def square(start: int, stop: int) -> FloatTable:
            tile = np.empty((stop - start, size))
            tile = tile[: _fill_tile(self.matrix.dense_block(start, stop), centre, roots, start, tile)]
            with np.errstate(invalid="ignore", over="ignore"):
                return tile.T @ tile

        gram = self.matrix.sum_blocks(square, max(1024, BLOCK_VALUES // 2 // size), size * size)
        if not np.isfinite(gram.trace()):
            raise NotFiniteError
        return gram

    def passes_per_gram(self, n_outputs: int, n_curved_rows: int) -> float:
        """The cost of forming and factoring a Hessian, in evaluations of the objective. From timings in nanoseconds."""
        size = n_outputs * (self.n_columns + 1)
        reading = self.matrix.values.size * (1.2 if self.is_sparse else 0.35) * max(1, n_outputs / 4)
        one_pass = 50_000 + reading + 3 * self.n_rows * n_outputs + 20 * size
        expanding = self.n_rows * self.n_columns * (0.7 if self.is_sparse else 0.1)
        return (
            30_000 + expanding + n_curved_rows * size * (0.6 + 0.012 * size) + size**2 * (5 + 0.008 * size)
        ) / one_pass
