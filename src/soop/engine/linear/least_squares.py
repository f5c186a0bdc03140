"""Weighted least squares with an optional ridge, solved directly. Targets have one line per output."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg

from soop.engine.linear.cholesky import cholesky, solve_factored
from soop.engine.linear.decompositions import eigenvalues, eigh, nnls, qr, singular_values, svd
from soop.engine.linear.design import Design
from soop.engine.linear.gram import gram
from soop.engine.linear.quadratic import GOAL, GRADIENT, Quadratic
from soop.engine.linear.row_space import row_gram
from soop.model.linear.matrix import NotFiniteError, SparseMatrix
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.memory import require_memory

_WELL_CONDITIONED = 1e-6  # least eigenvalue of a correlation matrix that leaves ten digits without refinement
_RESOLVED = 1e-14  # and the least that its rounding errors let us tell from 0
_REFINEMENTS = 3
_MOST_BOUNDED_COLUMNS = 2000  # whose covariance a kernel factors in a tenth of a second

Solver: TypeAlias = Callable[[FloatTable], FloatTable]


class Line(NamedTuple):
    coefficients: FloatTable
    intercepts: Floats
    rank: int = 0
    singular_values: Floats | None = None


def _by_cholesky(square: FloatTable, ridges: Floats) -> tuple[Solver, float]:
    """A solver for each output's `square + ridge`, and its least pivot: the share of a line that is its own."""
    diagonal, factors = square.diagonal().copy(), {}
    for ridge in set(ridges):
        np.fill_diagonal(square, diagonal + ridge)
        factors[ridge] = cholesky(square, 0.0)

    def solve(right: FloatTable) -> FloatTable:
        result = np.empty_like(right)
        for ridge, factor in factors.items():
            part = right[ridges == ridge]
            result[ridges == ridge] = solve_factored(factor, part[0] if len(part) == 1 else part.T).T
        return result

    return solve, min((factor.diagonal() ** 2 / (diagonal + ridge)).min() for ridge, factor in factors.items())


class LeastSquares:
    """Without an intercept, the means count as 0."""

    def __init__(self, design: Design, targets: FloatTable, *, has_intercept: bool) -> None:
        self.design, self.has_intercept = design, has_intercept
        total = design.weights.sum()
        self.target_means = targets @ design.weights / total if has_intercept else np.zeros(len(targets))
        self.targets = targets - self.target_means[:, None]
        self._roots = np.sqrt(design.weights) if design.is_weighted else design.weights
        # Each solver finds these on its way.
        self.means, self._is_constant = np.zeros(design.n_columns), np.zeros(design.n_columns, bool)

    @property
    def is_wide(self) -> bool:
        return self.design.n_columns > self.design.n_rows

    def line(self, coefficients: FloatTable) -> Line:
        if not np.isfinite(coefficients).all():
            raise NotFiniteError
        return Line(coefficients, self.target_means - coefficients @ self.means)

    def descent(self, residuals: FloatTable) -> FloatTable:
        """The weighted products of the residuals with the centred columns."""
        pulls = residuals * self.design.weights if self.design.is_weighted else residuals
        return self.design.matrix.weighted_sums(pulls) - pulls.sum(axis=1, keepdims=True) * self.means

    def fitted(self, coefficients: FloatTable) -> FloatTable:
        return self.design.matrix.scores(coefficients, -(coefficients @ self.means))

    def _covariance(self) -> FloatTable:
        design = self.design
        centre = design.centre if self.has_intercept else self.means
        sums = gram(design.matrix, self._roots[None], centre)
        shifts = self.has_intercept * sums[-1, :-1] / sums[-1, -1]
        covariance = sums[:-1, :-1] - sums[-1, -1] * shifts[:, None] * shifts
        self.means, self._is_constant = centre + shifts, covariance.diagonal() <= 0
        return covariance

    def _whitened_columns(self, start: int, stop: int) -> FloatTable:
        """A dense copy, centred and scaled by the roots of the weights. It sets their `means`."""
        design, matrix = self.design, self.design.matrix
        if isinstance(matrix, SparseMatrix):
            values = matrix.as_scipy[:, start:stop].toarray()
        else:
            values = matrix.values[:, start:stop]
        with np.errstate(invalid="ignore", over="ignore"):
            if self.has_intercept:
                centre = values[design.weights.argmax()].astype(np.float64)
                values = values - centre
                shifts = design.weights @ values / design.weights.sum()
                self.means[start:stop] = centre + shifts
                values -= shifts
            return values * self._roots[:, None] if design.is_weighted else np.asarray(values, np.float64)

    def _whitened(self) -> FloatTable:
        design = self.design
        require_memory(16 * design.n_rows * design.n_columns, "a dense copy of X for this solver")
        values = self._whitened_columns(0, design.n_columns)
        if not np.isfinite(values.sum()):
            raise NotFiniteError
        return values

    def _row_products(self) -> FloatTable:
        """Of the whitened rows with each other."""
        design, matrix = self.design, self.design.matrix
        if not isinstance(matrix, SparseMatrix) or (self.has_intercept and design.centre.any()):
            return row_gram(self._whitened_columns, design.n_rows, design.n_columns)
        # Columns that are mostly 0 lose no digits by being centred afterwards.
        columns, shares = matrix.as_scipy.tocsc(), design.weights / design.weights.sum()
        transposed = SparseMatrix(columns.indptr, columns.indices, columns.data, design.n_rows)
        square = gram(transposed, np.ones((1, design.n_columns)), np.zeros(design.n_rows))[:-1, :-1]
        if self.has_intercept:
            self.means = matrix.weighted_sums(shares[None])[0]
            square -= shares @ square
            square -= (square @ shares)[:, None]
        return square * self._roots * self._roots[:, None]

    def _from_rows(self, solve: Solver) -> FloatTable:
        """The coefficients, given a solver for `_row_products`."""
        factors = solve(self.targets * self._roots) * self._roots
        return self.design.matrix.weighted_sums(factors) - factors.sum(axis=1, keepdims=True) * self.means

    def _refined(self, solve: Solver, ridges: Floats, least: float) -> FloatTable:
        """The normal equations square the condition number. Solving again for the residuals wins the digits back."""
        descent = self.descent(self.targets)
        coefficients = solve(np.where(self._is_constant, 0.0, descent))
        for _ in range(_REFINEMENTS if least < _WELL_CONDITIONED else 0):
            descent = self.descent(self.targets - self.fitted(coefficients)) - ridges[:, None] * coefficients
            coefficients += solve(np.where(self._is_constant, 0.0, descent))
        return coefficients

    def ridge(self, ridges: Floats) -> Line:
        """By Cholesky, on the columns or on the rows, whichever are fewer. Each output has its own ridge."""
        if not ridges.all():
            return self._ridge_by_whole_svd(ridges) if ridges.any() else self.shortest(1e-7)
        solve, least = _by_cholesky(self._row_products() if self.is_wide else self._covariance(), ridges)
        if least < (_WELL_CONDITIONED / 100 if self.is_wide else 100 * _RESOLVED):
            return self._ridge_by_whole_svd(ridges)
        return self.line(self._from_rows(solve) if self.is_wide else self._refined(solve, ridges, least / 100))

    def ridge_by_svd(self, ridges: Floats) -> Line:
        """The singular vectors come from the smaller square, where that leaves ten digits."""
        strengths, directions = eigh(self._row_products() if self.is_wide else self._covariance())
        if strengths[0] + ridges.min() <= _WELL_CONDITIONED * strengths[-1]:
            return self._ridge_by_whole_svd(ridges)

        def solve(right: FloatTable) -> FloatTable:
            return right @ directions / (strengths + ridges[:, None]) @ directions.T

        return self.line(self._from_rows(solve) if self.is_wide else self._refined(solve, ridges, 1.0))

    def _ridge_by_whole_svd(self, ridges: Floats) -> Line:
        values = self._whitened()
        left, singular, right = svd(values)
        kept = singular > max(values.shape) * np.finfo(float).eps * singular[0] * (not ridges.all())
        kept &= singular > 1e-15 * singular[0]
        gains = singular[kept] / (singular[kept] ** 2 + ridges[:, None])
        return self.line((self.targets * self._roots @ left[:, kept] * gains) @ right[kept])

    def shortest(self, cutoff: float) -> Line:
        """The shortest solution without a ridge. Directions under `cutoff` of the strongest count as empty.

        They are compared with every column scaled to unit length, so that units do not decide what is dropped.
        """
        if self.is_wide:
            return self._shortest_wide(cutoff)
        covariance = self._covariance()
        lengths = np.sqrt(np.where(self._is_constant, 1.0, covariance.diagonal()))
        if lengths.max() < 100 * lengths.min() and not self._is_constant.any():  # then the values alone may tell
            strengths, ridges = eigenvalues(covariance), np.zeros(len(self.targets))
            if (least := strengths[0] / strengths[-1]) > max(_WELL_CONDITIONED / 10, len(lengths) * cutoff**2):
                line = self.line(self._refined(_by_cholesky(covariance, ridges)[0], ridges, least))
                return line._replace(rank=len(lengths), singular_values=np.sqrt(strengths[::-1]))
        strengths, directions = eigh(covariance / lengths / lengths[:, None])
        if cutoff**2 < _RESOLVED / 2 and strengths[0] < _RESOLVED * strengths[-1]:
            return self._shortest_by_svd(cutoff)
        kept = strengths > cutoff**2 * strengths[-1]
        basis, strong = directions[:, kept] / lengths[:, None], strengths[kept]
        least = strong[0] / strong[-1] if len(strong) else 1.0
        coefficients = self._refined(lambda right: right @ basis / strong @ basis.T, np.zeros(1), least)
        return self._ranked(coefficients, (directions[:, kept] * np.sqrt(strong)).T, directions[:, ~kept], lengths)

    def _shortest_wide(self, cutoff: float) -> Line:
        strengths, directions = eigh(self._row_products())
        rank = np.count_nonzero(self.design.weights) - self.has_intercept
        if not rank or strengths[-rank] <= max(_WELL_CONDITIONED, cutoff**2) * strengths[-1]:
            return self._shortest_by_svd(cutoff)
        strengths[:-rank], basis = 0.0, directions[:, -rank:]
        line = self.line(self._from_rows(lambda right: right @ basis / strengths[-rank:] @ basis.T))
        return line._replace(rank=int(rank), singular_values=np.sqrt(strengths[::-1]))

    def _shortest_by_svd(self, cutoff: float) -> Line:
        values, targets = self._whitened(), self.targets * self._roots
        lengths = np.linalg.norm(values, axis=0)
        lengths[lengths == 0] = 1.0
        left, singular, right = svd(values / lengths)
        kept = singular > max(cutoff, 1e-15) * singular[0]
        root = singular[kept, None] * right[kept]
        if not self.is_wide:
            coefficients = targets @ left[:, kept] / singular[kept] @ right[kept] / lengths
            return self._ranked(coefficients, root, right[~kept].T, lengths)
        # Householder QR keeps the small columns accurate if the large ones come first.
        order, coefficients = np.argsort(-lengths), np.zeros((len(targets), len(lengths)))
        basis, triangle = qr((root * lengths).T[order])
        coefficients[:, order] = (basis @ linalg.solve_triangular(triangle, (targets @ left[:, kept]).T, trans="T")).T
        return self._ranked(coefficients, root, right[:0].T, lengths)

    def _ranked(self, coefficients: FloatTable, root: FloatTable, empty: FloatTable, lengths: Floats) -> Line:
        """Remove the part along the `empty` directions. `rootᵀ root` is the correlation matrix."""
        if empty.size:
            basis = qr(np.where(abs(empty) > 1e-12, empty, 0.0) / lengths[:, None])[0]
            coefficients = coefficients - coefficients @ basis @ basis.T
        singular = np.zeros(min(self.design.n_rows, self.design.n_columns))
        singular[: len(root)] = singular_values(root * lengths)
        return self.line(coefficients)._replace(rank=len(root), singular_values=singular)

    def non_negative(self, ridges: Floats) -> Line:
        """On the covariance, or by Lawson and Hanson's method on the rows if that is too large."""
        if (self.is_wide or self.design.n_columns > _MOST_BOUNDED_COLUMNS) and not ridges.any():
            values = self._whitened()
            return self.line(np.array([nnls(values, target) for target in self.targets * self._roots]))
        covariance = self._covariance()
        covariance[self._is_constant] = covariance[:, self._is_constant] = 0.0
        diagonal, model = covariance.diagonal().copy(), Quadratic.around(covariance, 1e-15)
        model.is_non_negative, model.solved_share = True, 1e-15
        descents = np.where(self._is_constant, 0.0, self.descent(self.targets))
        if not np.isfinite(descents).all():
            raise NotFiniteError
        for output, ridge in enumerate(ridges):
            np.fill_diagonal(covariance, diagonal + ridge)
            model.vectors[GRADIENT] = -descents[output]
            model.minimise()
            descents[output] = model.vectors[GOAL]
        return self.line(descents)
