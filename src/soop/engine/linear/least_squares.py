"""Direct solvers for weighted least squares with an L2 penalty. For each output they minimize::

    sum(weights * (y - X @ coef - intercept)**2) + alpha * sum(coef**2)

Targets have the shape ``(n_outputs, n_rows)``, and `alphas` one entry per output. The normal equations are solved
where they are accurate enough, with iterative refinement if need be, and the SVD of ``X`` is used elsewhere. ``A``
stands for ``X`` with its columns centered and its rows multiplied by the square roots of the weights.
See Björck (1996), Numerical Methods for Least Squares Problems, chapter 2.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from soop.engine.linear.active_set import minimize_quadratic
from soop.engine.linear.cholesky import damped_cholesky, solve_factored
from soop.engine.linear.design import Design
from soop.engine.linear.gram import blas_gram, gram
from soop.engine.linear.nnls import nnls, non_negative_ridge
from soop.model.linear.matrix import NotFiniteError, SparseMatrix
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.linalg.conjugate_gradient import Operator
from soop.runtime.linalg.lapack import eigh, eigvalsh, qr, svd, svdvals
from soop.runtime.memory import require_memory

# Bounds on the reciprocal condition number, `rcond`, of the normal equations:
_WELL_CONDITIONED = 1e-6  # above it, they leave ten digits without refinement
_SINGULAR = 1e-14  # below it, rounding errors hide the smallest eigenvalue
_MAX_REFINEMENTS = 3
_MAX_DUAL_ROWS = 2000  # each Newton step factors a matrix of that order
_MAX_ACTIVE_SET_COLUMNS = 2000  # compiled code factors their Gram matrix in a tenth of a second


class LeastSquaresFit(NamedTuple):
    coef: FloatTable
    intercepts: Floats
    rank: int = 0
    singular_values: Floats | None = None


def _cholesky_solver(square: FloatTable, alphas: Floats) -> tuple[Operator, float]:
    """Return a solver for each output's ``square + alpha * I``, and the least ratio of a pivot to its diagonal."""
    diagonal, factors = square.diagonal().copy(), {}
    for alpha in set(alphas.tolist()):
        square.flat[:: len(square) + 1] = diagonal + alpha
        factors[alpha] = damped_cholesky(square, 0.0)

    def solve(right_sides: FloatTable) -> FloatTable:
        solutions = np.empty_like(right_sides)
        for alpha, factor in factors.items():
            outputs = alphas == alpha if len(factors) > 1 else slice(None)
            solutions[outputs] = solve_factored(factor, right_sides[outputs])
        return solutions

    return solve, min((factor.diagonal() ** 2 / (diagonal + alpha)).min() for alpha, factor in factors.items())


class LeastSquares:
    """A problem, and its solvers. Without an intercept, the means of ``X`` and of the targets count as 0."""

    def __init__(self, design: Design, targets: FloatTable, *, has_intercept: bool) -> None:
        self.design, self.has_intercept, self.is_wide = design, has_intercept, design.n_columns > design.n_rows
        self.target_means = targets @ design.weights / design.weights.sum() if has_intercept else np.zeros(len(targets))
        self.targets = targets - self.target_means[:, None]
        self.roots = np.sqrt(design.weights) if design.is_weighted else design.weights
        # Each solver sets these during a pass over X that it makes anyway.
        self.means, self._is_constant = np.zeros(design.n_columns), np.zeros(design.n_columns, bool)

    def result(self, coef: FloatTable, rank: int = 0, singular_values: Floats | None = None) -> LeastSquaresFit:
        if not np.isfinite(coef).all():
            raise NotFiniteError
        return LeastSquaresFit(coef, self.target_means - coef @ self.means, rank, singular_values)

    def find_means(self) -> None:
        if self.has_intercept:
            self.means = self.design.matrix.weighted_sums(self.design.weights[None])[0] / self.design.weights.sum()

    def predict(self, coef: FloatTable) -> FloatTable:
        """Return ``coef @ (X - means).T``."""
        return self.design.matrix.scores(coef, -(coef @ self.means))

    def correlate(self, residuals: FloatTable) -> FloatTable:
        """Return ``(weights * residuals) @ (X - means)``."""
        return self.combine_rows(residuals * self.design.weights if self.design.is_weighted else residuals)

    def _right_sides(self, residuals: FloatTable) -> FloatTable:
        """Return `correlate` without the rounding errors in constant columns, which a solver would amplify."""
        return np.where(self._is_constant, 0.0, self.correlate(residuals))

    def combine_rows(self, factors: FloatTable) -> FloatTable:
        """Return ``factors @ (X - means)``."""
        sums = self.design.matrix.weighted_sums(factors)
        sums -= factors.sum(axis=1, keepdims=True) * self.means
        return sums

    def column_gram(self) -> FloatTable:
        """Return ``A.T @ A``."""
        center = self.design.center if self.has_intercept else self.means
        sums = gram(self.design.matrix, self.design.weights[None], center)
        shifts = self.has_intercept * sums[-1, :-1] / sums[-1, -1]
        square = sums[:-1, :-1] - sums[-1, -1] * shifts[:, None] * shifts
        self.means, self._is_constant = center + shifts, square.diagonal() <= 0
        return square

    def _dense_columns(self, start: int, stop: int) -> FloatTable:
        """Return ``A[:, start:stop]``."""
        design, matrix = self.design, self.design.matrix
        if isinstance(matrix, SparseMatrix):
            values = matrix.as_scipy[:, start:stop].toarray()
        else:
            values = matrix.values[:, start:stop]
        with np.errstate(invalid="ignore", over="ignore"):
            if self.has_intercept:  # Subtracting a row first makes a constant column exactly 0.
                center = values[design.weights.argmax()].astype(np.float64)
                values = values - center
                shifts = design.weights @ values / design.weights.sum()
                self.means[start:stop] = center + shifts
                values -= shifts
            return values * self.roots[:, None] if design.is_weighted else np.asarray(values, np.float64)

    def dense(self) -> FloatTable:
        """Return ``A``."""
        require_memory(16 * self.design.n_rows * self.design.n_columns, "a dense copy of X for this solver")
        A = self._dense_columns(0, self.design.n_columns)
        if not np.isfinite(A.sum()):
            raise NotFiniteError
        return A

    def _row_gram(self) -> FloatTable:
        """Return ``A @ A.T``."""
        design, matrix = self.design, self.design.matrix
        if not isinstance(matrix, SparseMatrix) or (self.has_intercept and design.center.any()):
            return blas_gram(lambda *part: self._dense_columns(*part).T, design.n_columns, design.n_rows, matrix.n_jobs)
        # Columns that are mostly 0 lose no digits by being centered afterwards.
        columns, weights = matrix.as_scipy.tocsc(), design.weights / design.weights.sum()
        transposed = SparseMatrix(columns.indptr, columns.indices, columns.data, design.n_rows)
        square = gram(transposed, np.ones((1, design.n_columns)), np.zeros(design.n_rows))[:-1, :-1]
        if self.has_intercept:
            self.find_means()
            square -= weights @ square
            square -= (square @ weights)[:, None]
        return square * self.roots * self.roots[:, None]

    def _smaller_gram(self) -> FloatTable:
        return self._row_gram() if self.is_wide else self.column_gram()

    def _solve_normal_equations(self, solve: Operator, alphas: Floats, rcond: float) -> FloatTable:
        """Return the coefficients, given a solver for `_smaller_gram` plus the penalty."""
        if self.is_wide:
            return self.combine_rows(solve(self.targets * self.roots) * self.roots)
        coef = solve(self._right_sides(self.targets))
        if rcond < _WELL_CONDITIONED:  # Solving again for the residuals wins back the digits that were lost.
            for _ in range(_MAX_REFINEMENTS):
                correction = solve(self._right_sides(self.targets - self.predict(coef)) - alphas[:, None] * coef)
                coef += correction
                if (abs(correction) <= 1e-7 * abs(coef)).all():  # The next would be smaller by that factor again.
                    break
        return coef

    def ridge_by_cholesky(self, alphas: Floats) -> LeastSquaresFit:
        if not alphas.all():
            return self._ridge_by_full_svd(alphas) if alphas.any() else self.minimum_norm(1e-7)
        solve, least_pivot = _cholesky_solver(self._smaller_gram(), alphas)
        if least_pivot < (_WELL_CONDITIONED / 100 if self.is_wide else 100 * _SINGULAR):
            return self._ridge_by_full_svd(alphas)
        return self.result(self._solve_normal_equations(solve, alphas, least_pivot / 100))

    def ridge_by_svd(self, alphas: Floats) -> LeastSquaresFit:
        """Take the singular vectors from the smaller Gram matrix, unless that is ill-conditioned."""
        eigenvalues, vectors = eigh(self._smaller_gram())
        if eigenvalues[0] + alphas.min() <= _WELL_CONDITIONED * eigenvalues[-1]:
            return self._ridge_by_full_svd(alphas)
        shifted = eigenvalues + alphas[:, None]
        return self.result(self._solve_normal_equations(lambda b: b @ vectors / shifted @ vectors.T, alphas, 1.0))

    def _ridge_by_full_svd(self, alphas: Floats) -> LeastSquaresFit:
        A = self.dense()
        U, s, Vt = svd(A)
        kept = s > s[0] * (1e-15 if alphas.all() else max(1e-15, max(A.shape) * np.finfo(float).eps))
        filters = s[kept] / (s[kept] ** 2 + alphas[:, None])
        return self.result((self.targets * self.roots @ U[:, kept] * filters) @ Vt[kept])

    def minimum_norm(self, cutoff: float) -> LeastSquaresFit:
        """Solve without a penalty. Singular values below `cutoff` times the largest count as 0.

        They are those of ``A`` with every column scaled to unit length, so that units do not decide what is dropped.
        """
        if self.is_wide:
            return self._minimum_norm_of_wide(cutoff)
        square, alphas = self.column_gram(), np.zeros(len(self.targets))
        norms = np.sqrt(np.where(self._is_constant, 1.0, square.diagonal()))
        if norms.max() < 100 * norms.min() and not self._is_constant.any():
            eigenvalues = eigvalsh(square)  # For columns of similar lengths, these alone can prove a full rank.
            if (rcond := eigenvalues[0] / eigenvalues[-1]) > max(_WELL_CONDITIONED / 10, len(norms) * cutoff**2):
                coef = self._solve_normal_equations(_cholesky_solver(square, alphas)[0], alphas, rcond)
                return self.result(coef, len(norms), np.sqrt(eigenvalues[::-1]))
        eigenvalues, vectors = eigh(square / norms / norms[:, None])
        if cutoff**2 < _SINGULAR / 2 and eigenvalues[0] < _SINGULAR * eigenvalues[-1]:
            return self._minimum_norm_by_svd(cutoff)
        kept = eigenvalues > cutoff**2 * eigenvalues[-1]
        basis, eigenvalues = vectors[:, kept] / norms[:, None], eigenvalues[kept]
        rcond = eigenvalues[0] / eigenvalues[-1] if kept.any() else 1.0
        coef = self._solve_normal_equations(lambda b: b @ basis / eigenvalues @ basis.T, alphas, rcond)
        return self._without_null_space(coef, (vectors[:, kept] * np.sqrt(eigenvalues)).T, vectors[:, ~kept], norms)

    def _minimum_norm_of_wide(self, cutoff: float) -> LeastSquaresFit:
        eigenvalues, vectors = eigh(self._row_gram())
        rank = int(np.count_nonzero(self.design.weights)) - self.has_intercept
        if not rank or eigenvalues[-rank] <= max(_WELL_CONDITIONED, cutoff**2) * eigenvalues[-1]:
            return self._minimum_norm_by_svd(cutoff)
        eigenvalues[:-rank], basis = 0.0, vectors[:, -rank:]
        coef = self._solve_normal_equations(lambda b: b @ basis / eigenvalues[-rank:] @ basis.T, np.zeros(1), 1.0)
        return self.result(coef, rank, np.sqrt(eigenvalues[::-1]))

    def _minimum_norm_by_svd(self, cutoff: float) -> LeastSquaresFit:
        A = self.dense()
        norms = np.linalg.norm(A, axis=0)
        norms[norms == 0] = 1.0
        U, s, Vt = svd(A / norms)
        kept = s > max(cutoff, 1e-15) * s[0]
        root, projected = s[kept, None] * Vt[kept], self.targets * self.roots @ U[:, kept]
        if not self.is_wide:
            return self._without_null_space(projected / s[kept] @ Vt[kept] / norms, root, Vt[~kept].T, norms)
        # Householder QR keeps the small columns accurate if the large ones come first.
        order, coef = np.argsort(-norms), np.zeros((len(projected), len(norms)))
        Q, R = qr((root * norms).T[order])
        coef[:, order] = (Q @ solve_triangular(R, projected.T, trans="T")).T
        return self._without_null_space(coef, root, Vt[:0].T, norms)

    def _without_null_space(
        self, coef: FloatTable, root: FloatTable, null: FloatTable, norms: Floats
    ) -> LeastSquaresFit:
        """`null` spans the null space of ``A / norms``, and ``root.T @ root`` is the Gram matrix of that."""
        if null.size:
            basis = qr(np.where(abs(null) > 1e-12, null, 0.0) / norms[:, None])[0]
            coef = coef - coef @ basis @ basis.T
        singular_values = np.zeros(min(self.design.n_rows, self.design.n_columns))
        singular_values[: len(root)] = svdvals(root * norms)
        return self.result(coef, len(root), singular_values)

    def non_negative_by_dual(self, alphas: Floats) -> LeastSquaresFit | None:
        """Solve a wide, dense problem with ``coef >= 0``. Return None for any other, or if a penalty is too weak."""
        if not self.is_wide or self.design.is_sparse or self.design.n_rows > _MAX_DUAL_ROWS:
            return None
        A = self.dense()
        rows = [non_negative_ridge(A, *pair) for pair in zip(self.targets * self.roots, alphas, strict=True)]
        return None if any(row is None for row in rows) else self.result(np.array(rows))

    def non_negative(self, alphas: Floats) -> LeastSquaresFit:
        """Solve with ``coef >= 0``, on the Gram matrix of the columns unless that is singular or too large."""
        if (self.is_wide or self.design.n_columns > _MAX_ACTIVE_SET_COLUMNS) and not alphas.any():
            A = self.dense()
            return self.result(np.array([nnls(A, target) for target in self.targets * self.roots]))
        square = self.column_gram()
        square[self._is_constant] = square[:, self._is_constant] = 0.0
        diagonal, gradients = square.diagonal().copy(), np.negative(self._right_sides(self.targets), order="C")
        if not np.isfinite(gradients).all():
            raise NotFiniteError
        coef = np.zeros(gradients.shape)
        for output, alpha in enumerate(alphas):
            np.fill_diagonal(square, diagonal + alpha)
            coef[output] = minimize_quadratic(square, gradients[output], coef[output], None, damping=1e-15, tol=1e-15)
        return self.result(coef)
