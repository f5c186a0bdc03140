"""Ridge regression, and the classifier that is built on it."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.class_weight import compute_sample_weight

from soop.engine.linear.iterative import solve_iteratively
from soop.engine.linear.least_squares import LeastSquares, LeastSquaresFit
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
from soop.estimator.targets import encode_classes, target_array
from soop.estimator.weights import row_weights
from soop.linear_model.base import CLASS_WEIGHT, LinearClassifier
from soop.linear_model.docstrings import ENTRIES, LEAST_SQUARES_ENTRIES, RIDGE_ENTRIES
from soop.linear_model.least_squares import (
    LeastSquaresModel,
    LeastSquaresRegressor,
    needs_direct_solver,
    suits_direct_solver,
)
from soop.runtime.arrays import Array, Bools, Floats
from soop.storage.checks import check_types

_SOLVER = one_of("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")
_MAX_POSITIVE_COLUMNS = 500  # for the direct solver


@with_parameters
class _RidgeModel(LeastSquaresModel):
    alpha: Any = parameter(real(0) | ARRAY, default=1.0, kw_only=False)
    fit_intercept: bool = parameter(FLAG, default=True)
    copy_X: bool = parameter(FLAG, default=True)
    max_iter: int | None = parameter(whole(1) | NONE, default=None)
    tol: float = parameter(real(0), default=1e-4)
    solver: str = parameter(_SOLVER, default="auto")
    positive: bool = parameter(FLAG, default=False)
    random_state: Any = parameter(SEED, default=None)

    def _solve(self, problem: LeastSquares) -> LeastSquaresFit:
        """Solve the problem, and set `solver_` and `n_iter_`."""
        if self.solver == "lbfgs" and not self.positive:
            raise ValueError("'lbfgs' solver can be used only when positive=True. Please use another solver.")
        if self.positive and self.solver not in ("auto", "lbfgs"):
            raise ValueError(f"solver='{self.solver}' does not support positive fitting. Use 'auto' or 'lbfgs'.")
        alphas, solver = self._alphas(len(problem.targets)), self.solver
        if solver == "auto" and self.positive and (fit := problem.non_negative_by_dual(alphas)):
            self.solver_, self.n_iter_ = "cholesky", None
            return fit
        if solver == "auto":
            is_too_wide = self.positive and problem.design.n_columns > _MAX_POSITIVE_COLUMNS
            is_direct = suits_direct_solver(problem) and not is_too_wide
            solver = "cholesky" if is_direct else "lbfgs" if self.positive else "sparse_cg"
        self.solver_, self.n_iter_ = solver, None
        if solver == "cholesky":
            fit = problem.non_negative(alphas) if self.positive else problem.ridge_by_cholesky(alphas)
        elif solver == "svd":
            fit = problem.ridge_by_svd(alphas)
        else:
            fit, solutions = solve_iteratively(problem, alphas, self.tol, self.max_iter, positive=self.positive)
            is_default = self.solver == "auto" and self.max_iter is None and not self.positive
            if is_default and needs_direct_solver(problem, solutions):
                self.solver_ = "cholesky"
                return problem.ridge_by_cholesky(alphas)
            self._count_iterations(solutions, "L-BFGS-B" if self.positive else solver)
            self.n_iter_ = np.array([solution.n_iterations for solution in solutions], np.int32)
        return fit

    def _alphas(self, n_targets: int) -> Floats:
        alphas = np.asarray(self.alpha, dtype=np.float64).ravel()
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                f"Number of targets and number of penalties do not correspond: {len(alphas)} != {n_targets}"
            )
        if not (np.isfinite(alphas).all() and alphas.min() >= 0):
            raise ValueError("Every alpha must be finite and >= 0.0.")
        return np.broadcast_to(alphas, n_targets)


@shared_docs(ENTRIES, LEAST_SQUARES_ENTRIES, RIDGE_ENTRIES)
class Ridge(LeastSquaresRegressor, _RidgeModel):
    """Least squares with an L2 penalty, for one target or several.

    It minimizes ``sum(sample_weight * (y - X @ coef - intercept)**2) + alpha * sum(coef**2)``.

    Parameters
    ----------
    $alpha
    $fit_intercept
    $copy_X
    $max_iter
    $tol
    $solver
    $positive
    $random_state

    Attributes
    ----------
    $coef_
    $intercept_
    $n_iter_
    $solver_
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
            fit = self._solve(problem)
        self._set_fitted(fit, X, matrix, y, flat_coef=len(fit.coef) == 1, flat_intercept=is_flat)
        return self


@with_parameters
class _ClassifierParameters(_RidgeModel):
    class_weight: Any = parameter(CLASS_WEIGHT, default=None)


@shared_docs(ENTRIES, RIDGE_ENTRIES)
class RidgeClassifier(LinearClassifier, _ClassifierParameters):
    """Classification by ridge regression on targets of 1 for a class and -1 for the others.

    All classes share one factorization, so it is the quickest linear classifier for many classes. It gives no
    probabilities.

    Parameters
    ----------
    $alpha
    $fit_intercept
    $copy_X
    $max_iter
    $tol
    $class_weight
    $solver
    $positive
    $random_state

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_classes, n_features)
        The coefficients. With two classes there is one vector, which scores ``classes_[1]``.
    intercept_ : float or ndarray of shape (1,) or (n_classes,)
        The intercepts, or 0.0 without `fit_intercept`.
    $classes_
    $n_iter_
    $solver_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The notes on `Ridge` apply.

    References
    ----------
    - R. Rifkin, G. Yeo and T. Poggio, "Regularized least-squares classification", 2003.

    Examples
    --------
    >>> from soop.linear_model import RidgeClassifier
    >>> RidgeClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"]).predict([[2], [3]]).tolist()
    ['low', 'high']
    """

    _is_multilabel: bool

    @shared_docs(ENTRIES)
    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The class labels, or a column of zeros and ones for each label that a row may have.
        $sample_weight

        Returns
        -------
        $self
        """
        matrix = self._training_matrix(X)
        is_member, weights = self._memberships(y.toarray() if issparse(y) else y, matrix.n_rows)
        if (given := row_weights(sample_weight, matrix.n_rows)) is not None:
            weights = given if weights is None else row_weights(given * weights, matrix.n_rows)
        with self._solving(matrix, np.ascontiguousarray(2.0 * is_member - 1.0), weights) as problem:
            fit = self._solve(problem)
        self._set_fitted(fit, X, matrix, np.float32(1), flat_coef=len(fit.coef) == 1, flat_intercept=False)
        return self

    def _memberships(self, y: Any, n_rows: int) -> tuple[Bools, Floats | None]:
        """Set `classes_`. Return which rows are in each output's class, and the weights from `class_weight`."""
        y = target_array(self, y, n_rows, multi_output=True)
        self._is_multilabel = y.ndim == 2 and y.shape[1] > 1
        if self._is_multilabel:
            if not np.isin(y, (0, 1)).all():
                raise ValueError("Multioutput target data is not supported: a y of several columns must hold 0 and 1.")
            self.classes_ = np.arange(y.shape[1])
            return y.T == 1, compute_sample_weight(self.class_weight, y) if self.class_weight else None
        self.classes_, labels = encode_classes(y if y.ndim == 1 else target_array(self, y, n_rows))
        outputs = np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.ones(1, int)
        return labels == outputs[:, None], self._with_class_weights(labels, None)

    def _can_have_classes(self, n_classes: int, n_outputs: int) -> bool:
        return n_classes == n_outputs or super()._can_have_classes(n_classes, n_outputs)

    @shared_docs()
    def predict(self, X: Any) -> Array:
        """Predict the class with the highest score or, after a fit on several labels, those with a positive score.

        Parameters
        ----------
        $X

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_labels)
            The class labels, or a 0 or a 1 for each label.
        """
        is_multilabel = vars(self).get("_is_multilabel")  # A model with assigned coefficients lacks it.
        return (self._scores(X).T > 0).astype(int) if is_multilabel else super().predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_loaded(self) -> None:
        check_types(self, _is_multilabel=bool)
        super()._check_loaded()
