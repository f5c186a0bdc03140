"""Ordinary least squares and ridge regression."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from soop.engine.linear.design import Design
from soop.engine.linear.iterative import solve_iteratively
from soop.engine.linear.least_squares import LeastSquares, LeastSquaresFit
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.matrices import naming_bad_values
from soop.estimator.parameters import ARRAY, FLAG, JOBS, NONE, SEED, Rule, one_of, real, whole
from soop.estimator.targets import regression_target
from soop.estimator.weights import row_weights
from soop.linear_model.base import LinearRegressor, coef_dtype
from soop.linear_model.docstrings import ENTRIES, LEAST_SQUARES_ENTRIES
from soop.model.linear.matrix import Matrix
from soop.runtime.arrays import Floats
from soop.runtime.linalg.blas import one_blas_thread

_CHEAP_GRAM = 20  # passes over a sparse matrix; conjugate gradients seldom need fewer
_MAX_POSITIVE_COLUMNS = 500  # for the direct solver


class _LeastSquaresModel(MultiOutputMixin, LinearRegressor):
    fit_intercept: bool

    @contextmanager
    def _problem(self, X: Any, y: Any, sample_weight: Any) -> Iterator[tuple[LeastSquares, bool, Matrix]]:
        """Yield the problem, whether `y` has a single dimension, and `X` in its own dtype."""
        matrix = self._training_matrix(X)
        targets = regression_target(self, y, matrix.n_rows, multi_output=True)
        design = Design(matrix, row_weights(sample_weight, matrix.n_rows))
        by_output = np.ascontiguousarray(targets.reshape(matrix.n_rows, -1).T)
        with one_blas_thread(), naming_bad_values(self, matrix), np.errstate(invalid="ignore", over="ignore"):
            yield LeastSquares(design, by_output, has_intercept=self.fit_intercept), targets.ndim == 1, matrix

    def _set_fitted(
        self, fit: LeastSquaresFit, X: Any, matrix: Matrix, y: Any, *, flat_coef: bool, flat_intercept: bool
    ) -> None:
        targets, dtype = np.asarray(y), np.float64
        if targets.dtype == np.float32:
            dtype = coef_dtype(X, matrix, fit.intercepts, abs(targets).max())
        coef, intercepts = fit.coef.astype(dtype), fit.intercepts.astype(dtype)
        self.coef_ = coef[0] if flat_coef else coef
        self.intercept_ = 0.0 if not self.fit_intercept else intercepts[0] if flat_intercept else intercepts


def _is_direct(problem: LeastSquares) -> bool:
    design = problem.design
    return not design.is_sparse or design.hessian_cost(1, design.n_rows) <= _CHEAP_GRAM


@shared_docs(ENTRIES, LEAST_SQUARES_ENTRIES)
class LinearRegression(_LeastSquaresModel):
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
            if _is_direct(problem):
                fit = problem.non_negative(alphas) if self.positive else problem.minimum_norm(self.tol)
            else:
                fit, solutions = solve_iteratively(problem, alphas, self.tol, None, positive=self.positive)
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


@shared_docs(ENTRIES, LEAST_SQUARES_ENTRIES)
class Ridge(_LeastSquaresModel):
    """Least squares with an L2 penalty, for one target or several.

    It minimizes ``sum(sample_weight * (y - X @ coef - intercept)**2) + alpha * sum(coef**2)``.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty, for all targets or for each. A larger value gives a simpler model.
    $fit_intercept
    $copy_X
    max_iter : int, default=None
        The most iterations of an iterative solver. None allows ``1000 + 10 * min(n_samples, n_features)``.
    tol : float, default=1e-4
        An iterative solver ends when the residual of the normal equations has shrunk by this factor.
    solver : str, default="auto"
        The method.

        - "cholesky" and "svd" are direct.
        - "lsqr", "sparse_cg", "sag" and "saga" all mean conjugate gradients.
        - "lbfgs" is L-BFGS-B, and needs `positive`.
        - "auto" is direct, unless `X` is large and sparse, or has over 500 columns with `positive`.
    positive : bool, default=False
        Whether to keep every coefficient at 0 or above. `solver` must then be "auto" or "lbfgs".
    random_state : int, RandomState instance or None, default=None
        In scikit-learn, the seed of "sag" and "saga". Here no solver is random, so every seed gives the same model.

    Attributes
    ----------
    $coef_
    $intercept_
    n_iter_ : ndarray of shape (n_targets,) or None
        The number of iterations for each target, or None after a direct solver.
    solver_ : str
        `solver`, or the name that "auto" stood for.
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, every solver accepts a sparse `X` together with an intercept, and none needs scaled columns.
    A model predicts from whatever `coef_` and `intercept_` hold, even if it was never fitted.

    References
    ----------
    - A. E. Hoerl and R. W. Kennard, "Ridge regression: biased estimation for nonorthogonal problems", 1970.

    Examples
    --------
    >>> from soop.linear_model import Ridge
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6).tolist()
    [1.0]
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
        if self.solver == "lbfgs" and not self.positive:
            raise ValueError("'lbfgs' solver can be used only when positive=True. Please use another solver.")
        if self.positive and self.solver not in ("auto", "lbfgs"):
            raise ValueError(f"solver='{self.solver}' does not support positive fitting. Use 'auto' or 'lbfgs'.")
        with self._problem(X, y, sample_weight) as (problem, is_flat, matrix):
            alphas, solver = self._alphas(len(problem.targets)), self.solver
            if solver == "auto":
                is_direct = _is_direct(problem) and not (self.positive and matrix.n_columns > _MAX_POSITIVE_COLUMNS)
                solver = "cholesky" if is_direct else "lbfgs" if self.positive else "sparse_cg"
            self.solver_, self.n_iter_ = solver, None
            if solver == "cholesky":
                fit = problem.non_negative(alphas) if self.positive else problem.ridge_by_cholesky(alphas)
            elif solver == "svd":
                fit = problem.ridge_by_svd(alphas)
            else:
                fit, solutions = solve_iteratively(problem, alphas, self.tol, self.max_iter, positive=self.positive)
                self._count_iterations(solutions, "L-BFGS-B" if self.positive else solver)
                self.n_iter_ = np.array([solution.n_iterations for solution in solutions], np.int32)
        self._set_fitted(fit, X, matrix, y, flat_coef=len(alphas) == 1, flat_intercept=is_flat)
        return self

    def _alphas(self, n_targets: int) -> Floats:
        alphas = np.asarray(self.alpha, dtype=np.float64).ravel()
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                f"Number of targets and number of penalties do not correspond: {len(alphas)} != {n_targets}"
            )
        if not (np.isfinite(alphas).all() and alphas.min() >= 0):
            raise ValueError("Every alpha must be finite and >= 0.0.")
        return np.broadcast_to(alphas, n_targets)
