"""Least squares, with and without a ridge."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from soop.engine.linear.design import Design
from soop.engine.linear.iterative import solve_iteratively
from soop.engine.linear.least_squares import LeastSquares, Line
from soop.estimator.fitting import fitting
from soop.estimator.matrices import naming_bad_values
from soop.estimator.parameters import ARRAY, FLAG, JOBS, NONE, SEED, Rule, one_of, real, whole
from soop.estimator.targets import regression_target
from soop.estimator.weights import row_weights
from soop.linear_model.base import LinearRegressor, precision_of
from soop.model.linear.matrix import Matrix
from soop.runtime.arrays import Floats
from soop.runtime.linalg.blas import one_blas_thread

_CHEAP_GRAM = 20  # passes over a sparse matrix; conjugate gradients seldom need fewer
_MOST_BOUNDED_COLUMNS = 500  # for the direct solver


class _LeastSquaresModel(MultiOutputMixin, LinearRegressor):
    fit_intercept: bool

    @contextmanager
    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[LeastSquares, bool, Matrix]]:
        """The problem, whether `y` has a single dimension, and `X` in its own dtype."""
        matrix = self._training_matrix(X)
        targets = regression_target(self, y, matrix.n_rows, multi_output=True)
        design = Design(matrix, row_weights(sample_weight, matrix.n_rows))
        lines = np.ascontiguousarray(targets.reshape(matrix.n_rows, -1).T)
        with one_blas_thread(), naming_bad_values(self, matrix), np.errstate(invalid="ignore", over="ignore"):
            yield LeastSquares(design, lines, has_intercept=self.fit_intercept), targets.ndim == 1, matrix

    def _keep(self, line: Line, X: Any, matrix: Matrix, y: Any, *, flat_weights: bool, flat_intercept: bool) -> None:
        targets, dtype = np.asarray(y), np.float64
        if targets.dtype == np.float32:
            dtype = precision_of(X, matrix, line.intercepts, abs(targets).max())
        weights, intercepts = line.coefficients.astype(dtype), line.intercepts.astype(dtype)
        self.coef_ = weights[0] if flat_weights else weights
        self.intercept_ = 0.0 if not self.fit_intercept else intercepts[0] if flat_intercept else intercepts


def _is_direct(problem: LeastSquares) -> bool:
    design = problem.design
    return not design.is_sparse or design.passes_per_gram(1, design.n_rows) <= _CHEAP_GRAM


class LinearRegression(_LeastSquaresModel):
    """Ordinary least squares for one target or several. Among equally good solutions it takes the shortest.

    With the columns scaled to equal length, directions weaker than `tol` times the strongest count as collinear.
    A large sparse `X` is solved by conjugate gradients to that tolerance, and leaves no `rank_` or `singular_`.
    `positive` keeps the coefficients at 0 or above. `X` is never overwritten, whatever `copy_X` permits.

    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6).tolist()
    [2.0]
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "fit_intercept": FLAG,
        "copy_X": FLAG,
        "tol": real(0),
        "n_jobs": JOBS,
        "positive": FLAG,
    }

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with self._problem(X, y, sample_weight) as (problem, is_flat, matrix):
            ridges = np.zeros(len(problem.targets))
            if _is_direct(problem):
                line = problem.non_negative(ridges) if self.positive else problem.shortest(self.tol)
            else:
                line, solutions = solve_iteratively(problem, ridges, self.tol, None, positive=self.positive)
                self._count_iterations(solutions, "lbfgs" if self.positive else "sparse_cg")
        self._keep(line, X, matrix, y, flat_weights=is_flat, flat_intercept=is_flat)
        if line.singular_values is not None:
            self.rank_, self.singular_ = line.rank, line.singular_values
        elif hasattr(self, "rank_"):
            del self.rank_, self.singular_
        return self


class Ridge(_LeastSquaresModel):
    """Least squares plus `alpha * w**2`, where `alpha` is a number or one per target.

    `solver` is "cholesky" or "svd" for a direct solution. "lsqr", "sparse_cg", "sag" and "saga" all mean conjugate
    gradients, which `tol` and `max_iter` govern and which draw no random numbers. "auto" is direct unless `X` is
    large and sparse. `positive` keeps the coefficients at 0 or above, with "lbfgs" or "auto", which is then direct
    up to 500 columns. `X` is never overwritten, whatever `copy_X` permits.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "alpha": real(0) | ARRAY,
        "fit_intercept": FLAG,
        "copy_X": FLAG,
        "max_iter": whole(1) | NONE,
        "tol": real(0),
        "solver": one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"),
        "positive": FLAG,
        "random_state": SEED,
    }

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.solver == "lbfgs" and not self.positive:
            raise ValueError("'lbfgs' solver can be used only when positive=True. Please use another solver.")
        if self.positive and self.solver not in ("auto", "lbfgs"):
            raise ValueError(f"solver='{self.solver}' does not support positive fitting. Use 'auto' or 'lbfgs'.")
        with self._problem(X, y, sample_weight) as (problem, is_flat, matrix):
            ridges, solver = self._ridges(len(problem.targets)), self.solver
            if solver == "auto":
                is_direct = _is_direct(problem) and not (self.positive and matrix.n_columns > _MOST_BOUNDED_COLUMNS)
                solver = "cholesky" if is_direct else "lbfgs" if self.positive else "sparse_cg"
            self.solver_, self.n_iter_ = solver, None
            if solver == "cholesky":
                line = problem.non_negative(ridges) if self.positive else problem.ridge(ridges)
            elif solver == "svd":
                line = problem.ridge_by_svd(ridges)
            else:
                line, solutions = solve_iteratively(problem, ridges, self.tol, self.max_iter, positive=self.positive)
                self._count_iterations(solutions, solver)
                self.n_iter_ = np.array([solution.n_iterations for solution in solutions], np.int32)
        self._keep(line, X, matrix, y, flat_weights=len(ridges) == 1, flat_intercept=is_flat)
        return self

    def _ridges(self, n_targets: int) -> Floats:
        ridges = np.asarray(self.alpha, dtype=np.float64).ravel()
        if len(ridges) not in (1, n_targets):
            raise ValueError(
                f"Number of targets and number of penalties do not correspond: {len(ridges)} != {n_targets}"
            )
        if not (np.isfinite(ridges).all() and ridges.min() >= 0):
            raise ValueError("Every alpha must be finite and >= 0.0.")
        return np.broadcast_to(ridges, n_targets)
