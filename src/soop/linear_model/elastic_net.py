"""The lasso and the elastic net."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import UNUSED

from soop.engine.linear.elastic_net import ElasticNetParams, ElasticNetSolver
from soop.engine.linear.least_squares import LeastSquares
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.parameters import (
    ARRAY,
    FLAG,
    NONE,
    SEED,
    one_of,
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.estimator.seeds import seed_from
from soop.linear_model.base import as_sparse
from soop.linear_model.docstrings import ELASTIC_NET_ENTRIES, ENTRIES, LEAST_SQUARES_ENTRIES
from soop.linear_model.least_squares import LeastSquaresRegressor
from soop.runtime.arrays import FloatTable
from soop.runtime.warning import warn_caller

_GRAM_RTOL = 1e-4  # A given Gram matrix may have been summed in float32.
_DEFAULT_MAX_ITER = 1000


@shared_docs(ENTRIES, LEAST_SQUARES_ENTRIES, ELASTIC_NET_ENTRIES)
@with_parameters
class ElasticNet(LeastSquaresRegressor):
    """Least squares with an L1 and an L2 penalty, for one target or several.

    For each target it minimizes::

        average((y - X @ coef - intercept)**2, weights=sample_weight) / 2
        + alpha * l1_ratio * sum(abs(coef)) + alpha * (1 - l1_ratio) * sum(coef**2) / 2

    The L1 term sets coefficients to exactly 0, and the L2 term shares a coefficient among correlated columns.

    Parameters
    ----------
    $alpha
    l1_ratio : float, default=0.5
        The L1 term's fraction of the penalty, from 0 to 1. With 1 this is `Lasso`.
    $fit_intercept
    $precompute
    $max_iter
    $copy_X
    $tol
    $warm_start
    $positive
    $random_state
    $selection

    Attributes
    ----------
    $coef_
    $sparse_coef_
    $intercept_
    $n_iter_
    $dual_gap_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The objective is scikit-learn's. An iteration solves it on a working set of columns, exactly where that is cheap, so
    there are far fewer iterations, and correlated or unscaled columns do not slow them.

    References
    ----------
    - H. Zou and T. Hastie, "Regularization and variable selection via the elastic net", 2005.
    - J. Friedman, T. Hastie and R. Tibshirani, "Regularization paths for generalized linear models via coordinate
      descent", 2010.

    Examples
    --------
    >>> from soop.linear_model import ElasticNet
    >>> ElasticNet(alpha=1).fit([[-1, 0.1], [1, -0.1], [-1, -0.1], [1, 0.1]], [-2, 2, -2, 2]).coef_.round(6).tolist()
    [1.0, 0.0]
    """

    alpha: float = parameter(real(0), default=1.0, kw_only=False)
    l1_ratio: float = parameter(real(0, 1, "[]"), default=0.5)
    fit_intercept: bool = parameter(FLAG, default=True)
    precompute: Any = parameter(FLAG | ARRAY, default=False)
    max_iter: int | None = parameter(whole(1) | NONE, default=1000)
    copy_X: bool = parameter(FLAG, default=True)
    tol: float = parameter(real(0), default=1e-4)
    warm_start: bool = parameter(FLAG, default=False)
    positive: bool = parameter(FLAG, default=False)
    random_state: Any = parameter(SEED, default=None)
    selection: str = parameter(one_of("cyclic", "random"), default="cyclic")

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"check_input": UNUSED}

    @shared_docs(ENTRIES, LEAST_SQUARES_ENTRIES)
    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the model. Only the ratios of the weights matter.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        check_input : bool, default=True
            False skips the check of a Gram matrix given as `precompute`. The other checks cost next to nothing.

        Returns
        -------
        $self
        """
        previous = vars(self).get("coef_") if self.warm_start else None
        with self._problem(X, y, sample_weight) as (problem, is_flat, matrix):
            total = float(problem.design.weights.sum())
            params = ElasticNetParams(
                l1=total * self.alpha * self.l1_ratio,
                l2=total * self.alpha * (1 - self.l1_ratio),
                is_non_negative=self.positive,
                tol=self.tol,
                max_iter=min(self.max_iter or _DEFAULT_MAX_ITER, 2**62),
            )
            random = np.random.default_rng(seed_from(self.random_state)) if self.selection == "random" else None
            solver = ElasticNetSolver(problem, params, random, self._gram(problem, check_input))
            starts = _starts(previous, (len(problem.targets), matrix.n_columns))
            solutions, gaps = zip(*(solver.solve(output, start) for output, start in enumerate(starts)), strict=True)
            fit = problem.result(np.concatenate([solution.parameters for solution in solutions]))
        self._set_fitted(fit, X, matrix, y, flat_coef=len(gaps) == 1, flat_intercept=is_flat)
        counts, mean_gaps = [solution.n_iterations for solution in solutions], np.divide(gaps, total)
        self.n_iter_: Any = counts[0] if len(gaps) == 1 else counts
        self.dual_gap_: Any = mean_gaps[0] if len(gaps) == 1 else mean_gaps
        if not all(solution.is_converged for solution in solutions):
            warn_caller(  # Programs filter scikit-learn's warning by its first words.
                "Objective did not converge. You might want to increase the number of iterations. "
                f"The duality gap is {mean_gaps.max():.3g} after max_iter={params.max_iter}.",
                ConvergenceWarning,
            )
        return self

    def _gram(self, problem: LeastSquares, check: bool) -> FloatTable | None:
        """Return the Gram matrix that `precompute` asks for or gives, or None to leave the choice to the solver."""
        design = problem.design
        if isinstance(self.precompute, bool) or design.is_sparse:
            return problem.column_gram() if self.precompute is True and not design.is_sparse else None
        gram = np.array(self.precompute, np.float64, order="C")
        if gram.shape != (design.n_columns,) * 2:
            raise ValueError(f"precompute has the shape {gram.shape}, but X has {design.n_columns} columns.")
        gram *= design.weights.mean()  # It is given for weights that average 1.
        problem.find_means()
        lengths = np.sqrt(abs(gram.diagonal()))
        if (abs(problem.means) * np.sqrt(design.weights.sum()) > _GRAM_RTOL * lengths + 1e-8).any():
            warn_caller("Gram matrix was provided but X was centered to fit intercept: recomputing Gram matrix.")
            return problem.column_gram()
        if check:  # Its product with one arbitrary vector tests every entry.
            probe = np.cos(np.arange(design.n_columns)) / np.where(lengths > 0, lengths, 1.0)
            errors = abs(gram @ probe - problem.correlate(problem.predict(probe[None]))[0])
            if not (errors <= _GRAM_RTOL * np.sqrt(design.n_columns) * lengths + 1e-8).all():
                raise ValueError("The Gram matrix in precompute did not pass validation: it is not X.T @ X.")
        return gram

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        return as_sparse(np.atleast_2d(self.coef_))

    @staticmethod
    @shared_docs(LEAST_SQUARES_ENTRIES)
    def path(X: Any, y: Any, **params: Any) -> Any:
        """Compute the coefficients for a series of penalties, by scikit-learn's `enet_path`.

        Parameters
        ----------
        $X
        $y
        **params : dict
            The other arguments of `enet_path`. As there, `l1_ratio` is 0.5 unless it is given, and no intercept is
            fitted.

        Returns
        -------
        path : tuple
            The penalties, the coefficients for each, and their duality gaps.
        """
        from sklearn.linear_model import enet_path  # Importing that package takes longer than most fits.

        return enet_path(X, y, **params)


def _starts(previous: Any, shape: tuple[int, int]) -> FloatTable:
    if previous is None:
        return np.zeros(shape)
    starts = np.atleast_2d(np.asarray(previous, np.float64))
    if starts.shape != shape or not np.isfinite(starts).all():
        raise ValueError(f"warm_start needs a finite coef_ for {shape[0]} targets and {shape[1]} columns.")
    return starts


@shared_docs(ENTRIES, LEAST_SQUARES_ENTRIES, ELASTIC_NET_ENTRIES)
@with_parameters
class Lasso(ElasticNet):
    """Least squares with an L1 penalty, which sets the coefficients of the less useful columns to exactly 0.

    For each target it minimizes::

        average((y - X @ coef - intercept)**2, weights=sample_weight) / 2 + alpha * sum(abs(coef))

    Parameters
    ----------
    $alpha
    $fit_intercept
    $precompute
    $copy_X
    $max_iter
    $tol
    $warm_start
    $positive
    $random_state
    $selection

    Attributes
    ----------
    $coef_
    $sparse_coef_
    $intercept_
    $n_iter_
    $dual_gap_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The notes on `ElasticNet` apply. If columns are collinear, several sets of coefficients may reach the minimum, and
    scikit-learn may return another. They all predict the same on the training rows.

    References
    ----------
    - R. Tibshirani, "Regression shrinkage and selection via the lasso", 1996.

    Examples
    --------
    >>> from soop.linear_model import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 0.1], [1, -0.1], [-1, -0.1], [1, 0.1]], [-2, 2, -2, 2]).coef_.round(6).tolist()
    [1.5, 0.0]
    """

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]
