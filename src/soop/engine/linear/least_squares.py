"""Weighted least squares with an optional ridge, solved directly. Targets have one line per output."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.optimize import nnls

from soop.engine.linear.cholesky import cholesky, solve_factored
from soop.engine.linear.design import Design
from soop.engine.linear.gram import gram
from soop.engine.linear.row_space import row_gram
from soop.model.linear.matrix import NotFiniteError
from soop.runtime.arrays import Floats, FloatTable

_WELL_CONDITIONED = 1e-6  # least eigenvalue of a correlation matrix that leaves ten digits without refinement
_RESOLVED = 1e-14  # and the least that its rounding errors let us tell from 0
_REFINEMENTS = 3


class Line(NamedTuple):
    coefficients: FloatTable
    intercepts: Floats
    rank: int = 0
    singular_values: Floats | None = None


class LeastSquares:
    """Without an intercept, the means count as 0."""

    def __init__(self, design: Design, targets: FloatTable, *, has_intercept: bool) -> None:
        self.design, self.has_intercept = design, has_intercept
        total = design.weights.sum()
        self.target_means = targets @ design.weights / total if has_intercept else np.zeros(len(targets))
        self.targets = targets - self.target_means[:, None]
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
        sums = gram(
            design.matrix, np.sqrt(design.weights)[None] if design.is_weighted else design.weights[None], centre
        )
        shifts = self.has_intercept * sums[-1, :-1] / sums[-1, -1]
        covariance = sums[:-1, :-1] - sums[-1, -1] * shifts[:, None] * shifts
        self.means, self._is_constant = centre + shifts, covariance.diagonal() <= 0
        return covariance

    def _whitened(self) -> tuple[FloatTable, FloatTable]:
        """A dense copy of the columns, and the targets, both centred and scaled by the roots of the weights."""
        design = self.design
        values, roots = design.matrix.dense_block(0, design.n_rows), np.sqrt(design.weights)
        if self.has_intercept:
            values = values - design.centre
            shifts = design.weights @ values / design.weights.sum()
            self.means = design.centre + shifts
            values -= shifts
        values = values * roots[:, None] if design.is_weighted or not self.has_intercept else values
        if not np.isfinite(values.sum()):
            raise NotFiniteError
        return values, self.targets * roots

    def _refined(self, solve: Callable[[FloatTable], FloatTable], ridges: Floats, least: float) -> FloatTable:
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
            return self.ridge_by_svd(ridges) if ridges.any() else self.shortest(1e-7)
        values, targets = self._whitened() if self.is_wide else (None, self.targets)
        square = self._covariance() if values is None else row_gram(values)
        identity = np.eye(len(square))
        factors = {ridge: cholesky(square + ridge * identity, 0.0) for ridge in set(ridges)}
        # A pivot is the share of a column that the earlier ones do not explain.
        least = min((factor.diagonal() ** 2 / (square.diagonal() + ridge)).min() for ridge, factor in factors.items())
        if least < (100 * _RESOLVED if values is None else _WELL_CONDITIONED / 100):
            return self.ridge_by_svd(ridges)

        def solve(right: FloatTable) -> FloatTable:
            result = np.empty_like(right)
            for ridge, factor in factors.items():
                result[ridges == ridge] = solve_factored(factor, right[ridges == ridge].T).T
            return result

        return self.line(self._refined(solve, ridges, least / 100) if values is None else solve(targets) @ values)

    def ridge_by_svd(self, ridges: Floats) -> Line:
        values, targets = self._whitened()
        left, singular, right = linalg.svd(values, full_matrices=False, overwrite_a=True, check_finite=False)
        kept = singular > 1e-15 * singular[0]
        gains = singular[kept] / (singular[kept] ** 2 + ridges[:, None])
        return self.line((targets @ left[:, kept] * gains) @ right[kept])

    def shortest(self, cutoff: float) -> Line:
        """The shortest solution without a ridge. Directions under `cutoff` of the strongest count as empty.

        They are compared with every column scaled to unit length, so that units do not decide what is dropped.
        """
        if self.is_wide:
            return self._shortest_wide(cutoff)
        covariance = self._covariance()
        lengths = np.sqrt(np.where(self._is_constant, 1.0, covariance.diagonal()))
        strengths, directions = np.linalg.eigh(covariance / lengths / lengths[:, None])
        if cutoff**2 < _RESOLVED / 2 and strengths[0] < _RESOLVED * strengths[-1]:
            return self._shortest_by_svd(cutoff)
        kept = strengths > cutoff**2 * strengths[-1]
        basis, strong = directions[:, kept] / lengths[:, None], strengths[kept]
        least = strong[0] / strong[-1] if len(strong) else 1.0
        coefficients = self._refined(lambda right: right @ basis / strong @ basis.T, np.zeros(1), least)
        return self._ranked(coefficients, (directions[:, kept] * np.sqrt(strong)).T, directions[:, ~kept], lengths)

    def _shortest_wide(self, cutoff: float) -> Line:
        values, targets = self._whitened()
        strengths, directions = np.linalg.eigh(row_gram(values))
        rank = np.count_nonzero(self.design.weights) - self.has_intercept
        if not rank or strengths[-rank] <= max(_WELL_CONDITIONED, cutoff**2) * strengths[-1]:
            return self._shortest_by_svd(cutoff)
        strengths[:-rank], basis = 0.0, directions[:, -rank:]
        line = self.line(targets @ basis / strengths[-rank:] @ basis.T @ values)
        return line._replace(rank=int(rank), singular_values=np.sqrt(strengths[::-1]))

    def _shortest_by_svd(self, cutoff: float) -> Line:
        values, targets = self._whitened()
        lengths = np.linalg.norm(values, axis=0)
        lengths[lengths == 0] = 1.0
        left, singular, right = linalg.svd(values / lengths, full_matrices=False, overwrite_a=True, check_finite=False)
        kept = singular > max(cutoff, 1e-15) * singular[0]
        root = singular[kept, None] * right[kept]
        if not self.is_wide:
            coefficients = targets @ left[:, kept] / singular[kept] @ right[kept] / lengths
            return self._ranked(coefficients, root, right[~kept].T, lengths)
        # Householder QR keeps the small columns accurate if the large ones come first.
        order, coefficients = np.argsort(-lengths), np.zeros((len(targets), len(lengths)))
        basis, triangle = linalg.qr((root * lengths).T[order], mode="economic")
        coefficients[:, order] = (basis @ linalg.solve_triangular(triangle, (targets @ left[:, kept]).T, trans="T")).T
        return self._ranked(coefficients, root, right[:0].T, lengths)

    def _ranked(self, coefficients: FloatTable, root: FloatTable, empty: FloatTable, lengths: Floats) -> Line:
        """Remove the part along the `empty` directions. `rootᵀ root` is the correlation matrix."""
        if empty.size:
            basis = np.linalg.qr(np.where(abs(empty) > 1e-12, empty, 0.0) / lengths[:, None])[0]
            coefficients = coefficients - coefficients @ basis @ basis.T
        singular = np.zeros(min(self.design.n_rows, self.design.n_columns))
        singular[: len(root)] = np.linalg.svd(root * lengths, compute_uv=False)
        return self.line(coefficients)._replace(rank=len(root), singular_values=singular)

    def non_negative(self, ridges: Floats) -> Line:
        """By Lawson and Hanson's method, on a square root of the covariance when that is smaller."""
        if self.is_wide and not ridges.any():
            values, targets = self._whitened()
            return self.line(np.array([nnls(values, target, maxiter=30 * values.shape[1])[0] for target in targets]))
        covariance = self._covariance()
        descents = np.where(self._is_constant, 0.0, self.descent(self.targets))
        if not np.isfinite(descents).all():
            raise NotFiniteError
        for output, ridge in enumerate(ridges):
            factor = np.tril(cholesky(covariance + ridge * np.eye(len(covariance)), 1e-15))
            right, lengths = (
                linalg.solve_triangular(factor, descents[output], lower=True),
                np.linalg.norm(factor, axis=1),
            )
            descents[output] = nnls(factor.T / lengths, right, maxiter=30 * len(factor))[0] / lengths
        return self.line(descents)
