"""Ordinary least squares, and the base classes of all models that are fitted by least squares."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from soop.engine.linear.design import Design
from soop.engine.linear.iterative import solve_iteratively
from soop.engine.linear.least_squares import LeastSquares, LeastSquaresFit
from soop.engine.linear.solve import Solution
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.matrices import naming_bad_values
from soop.estimator.parameters import (
    FLAG,
    JOBS,
    parameter,
    real,
    with_parameters,
)
from soop.estimator.targets import regression_target
from soop.estimator.weights import row_weights
from soop.linear_model.base import LinearModel, LinearRegressor, coef_dtype
from soop.linear_model.docstrings import ENTRIES, LEAST_SQUARES_ENTRIES
from soop.model.linear.matrix import Matrix
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.linalg.blas import one_blas_thread

_CHEAP_GRAM = 20  # passes over a sparse matrix; conjugate gradients seldom need fewer
_MAX_DENSE_VALUES = 2**25  # a direct solver may need a dense copy of X and its SVD


class LeastSquaresModel(LinearModel):
    fit_intercept: bool

    @contextmanager
    def _solving(self, matrix: Matrix, targets: FloatTable, weights: Floats | None) -> Iterator[LeastSquares]:
        """Yield the problem for targets of shape ``(n_outputs, n_rows)``."""
        with one_blas_thread(), naming_bad_values(self, matrix), np.errstate(invalid="ignore", over="ignore"):
            yield LeastSquares(Design(matrix, weights), targets, has_intercept=self.fit_intercept)

    def _set_fitted(
        self, fit: LeastSquaresFit, X: Any, matrix: Matrix, y: Any, *, flat_coef: bool, flat_intercept: bool
    ) -> None:
        targets, dtype = np.asarray(y), np.float64
        if targets.dtype == np.float32:
            dtype = coef_dtype(X, matrix, fit.intercepts, abs(targets).max())
        coef, intercepts = fit.coef.astype(dtype), fit.intercepts.astype(dtype)
        self.coef_ = coef[0] if flat_coef else coef
        self.intercept_ = 0.0 if not self.fit_intercept else intercepts[0] if flat_intercept else intercepts


class LeastSquaresRegressor(MultiOutputMixin, LinearRegressor, LeastSquaresModel):
    @contextmanager
    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[LeastSquares, bool, Matrix]]:
        """Yield the problem, whether `y` has a single dimension, and `X` in its own dtype."""
        matrix = self._training_matrix(X)
        targets = regression_target(self, y, matrix.n_rows, multi_output=True)
        by_output = np.ascontiguousarray(targets.reshape(matrix.n_rows, -1).T)
        with self._solving(matrix, by_output, row_weights(sample_weight, matrix.n_rows)) as problem:
            yield problem, targets.ndim == 1, matrix


def suits_direct_solver(problem: LeastSquares) -> bool:
    design = problem.design
    return not design.is_sparse or design.hessian_cost(1, design.n_rows) <= _CHEAP_GRAM


def needs_direct_solver(problem: LeastSquares, solutions: list[Solution]) -> bool:
    """Whether conjugate gradients failed to converge on a problem that is small enough to be solved directly."""
    is_small = problem.design.n_rows * problem.design.n_columns <= _MAX_DENSE_VALUES
    return is_small and not all(solution.is_converged for solution in solutions)


@shared_docs(ENTRIES, LEAST_SQUARES_ENTRIES)
@with_parameters
class LinearRegression(LeastSquaresRegressor):
    """Ordinary least squares, for one target or several.

    It minimizes ``sum(sample_weight * (y - X @ coef - intercept)**2)``. Among equally good coefficients it takes those
    of the least norm.

    Parameters
    ----------
    $fit_intercept
    $copy_X
    tol : float, default=1e-6
        With the columns scaled to equal length, singular values below `tol` times the largest count as 0. A large
        sparse `X` is solved by conjugate gradients instead, until the residual has shrunk by this factor.
    $n_jobs
    $positive

    Attributes
    ----------
    $coef_
    $intercept_
    rank_ : int
        The rank of the centered `X`. It is not defined with `positive`, or for a large sparse `X`.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of the centered `X`. It is defined when `rank_` is.
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    scikit-learn applies `tol` to the unscaled columns, and so may drop a column that is merely in small units. It also
    refuses a sparse `X` with `positive`. A model predicts from whatever `coef_` and `intercept_` hold, even if it was
    never fitted.

    References
    ----------
    - Å. Björck, "Numerical Methods for Least Squares Problems", 1996.

    Examples
    --------
    >>> from soop.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_.round(6).tolist(), model.predict([[10]]).round(6).tolist()
    ([2.0], [21.0])
    """

    fit_intercept: bool = parameter(FLAG, default=True)
    copy_X: bool = parameter(FLAG, default=True)
    tol: float = parameter(real(0), default=1e-6)
    n_jobs: int | None = parameter(JOBS, default=None)
    positive: bool = parameter(FLAG, default=False)

    @shared_docs(ENTRIES, LEAST_SQUARES_ENTRIES)
    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        $self
        """
        with self._problem(X, y, sample_weight) as (problem, is_flat, matrix):
            alphas = np.zeros(len(problem.targets))
            if suits_direct_solver(problem):
                fit = problem.non_negative(alphas) if self.positive else problem.minimum_norm(self.tol)
            else:
                fit, solutions = solve_iteratively(problem, alphas, self.tol, None, positive=self.positive)
                if not self.positive and needs_direct_solver(problem, solutions):
                    fit = problem.minimum_norm(self.tol)
                else:
                    self._count_iterations(solutions, "L-BFGS-B" if self.positive else "sparse_cg")
        self._set_fitted(fit, X, matrix, y, flat_coef=is_flat, flat_intercept=is_flat)
        if fit.singular_values is not None:
            self.rank_, self.singular_ = fit.rank, fit.singular_values
        elif hasattr(self, "rank_"):
            del self.rank_, self.singular_
        return self

    def __sklearn_clone__(self) -> Self:
        """Register as a virtual subclass of scikit-learn's class, which `RANSACRegressor` tests its clone for.

        Doing that here saves importing ``sklearn.linear_model`` in programs that do not use it.
        """
        theirs = getattr(sys.modules.get("sklearn.linear_model"), "LinearRegression", None)
        if theirs is not None and not isinstance(self, theirs):
            theirs.register(LinearRegression)
        return super().__sklearn_clone__()
