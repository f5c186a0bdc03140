"""Linear support vector machines, whose cost grows linearly with the rows."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from soop.engine.linear.design import Design
from soop.engine.linear.objective import Objective, Penalty
from soop.engine.linear.solve import Method, Settings, Solution, solve
from soop.engine.losses.margin import CrammerSinger, EpsilonInsensitive, Hinge
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.matrices import naming_bad_values
from soop.estimator.parameters import (
    FLAG,
    SEED,
    VERBOSITY,
    one_of,
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.estimator.seeds import seed_from
from soop.estimator.targets import regression_target
from soop.estimator.weights import row_weights
from soop.linear_model.base import CLASS_WEIGHT, LinearClassifier, LinearRegressor
from soop.linear_model.docstrings import CLASSIFIER_ENTRIES, ENTRIES, SVM_ENTRIES
from soop.runtime.arrays import FloatTable
from soop.runtime.parallel.threads import run_tasks, thread_count
from soop.runtime.progress import progress_bar
from soop.runtime.warning import warn_caller

_POSITIVE = real(0, brackets="()")
_THREADED_VALUES = 100_000  # in a smaller matrix, threads would mostly wait for the interpreter


@with_parameters
class _LinearSvmParameters:
    C: float = parameter(_POSITIVE, default=1.0)
    dual: bool | str = parameter(FLAG | one_of("auto"), default="auto")
    tol: float = parameter(_POSITIVE, default=1e-4)
    fit_intercept: bool = parameter(FLAG, default=True)
    intercept_scaling: float = parameter(_POSITIVE, default=1)
    verbose: int = parameter(VERBOSITY, default=0)
    random_state: Any = parameter(SEED, default=None)
    max_iter: int = parameter(whole(0), default=1000)


def _penalty(model: Any, kind: str) -> Penalty:
    """Return the penalty. As in scikit-learn, a combination for which LIBLINEAR has no solver is refused."""
    is_squared = model.loss.startswith("squared")
    if (kind == "l1" and not is_squared) or (model.dual == (kind == "l1") and (kind == "l1" or not is_squared)):
        raise ValueError(
            f"Unsupported set of arguments: The combination of penalty={kind!r} and loss={model.loss!r} is not "
            f"supported, Parameters: penalty={kind!r}, loss={model.loss!r}, dual={model.dual!r}"
        )
    return Penalty((kind == "l2") / model.C, (kind == "l1") / model.C, model.fit_intercept, model.intercept_scaling)


def _fit(model: Any, design: Design, objective_for: Callable[[int], Objective], n_problems: int) -> FloatTable:
    """Solve all problems, set `n_iter_`, and return their parameters stacked."""
    method: Method = "auto" if model.dual == "auto" else "dual" if model.dual else "primal"
    settings = Settings(model.tol, model.max_iter, seed_from(model.random_state), method, n_problems)

    def solve_one(index: int) -> Solution:
        objective = objective_for(index)
        return solve(objective, objective.zeros(), settings, (lambda _: bool(advance(1))) if model.verbose else None)

    n_threads = thread_count() if n_problems > 1 and design.matrix.values.size > _THREADED_VALUES else 1
    bar = progress_bar(type(model).__name__, None, " iterations", shown=bool(model.verbose))
    with naming_bad_values(model, design.matrix), bar as advance:
        solutions = [solve_one(0)] if n_problems == 1 else run_tasks(solve_one, n_problems, n_threads)
    model.n_iter_ = model._count_iterations(solutions, "liblinear")
    return np.concatenate([solution.parameters for solution in solutions])


@shared_docs(ENTRIES, CLASSIFIER_ENTRIES, SVM_ENTRIES)
@with_parameters
class LinearSVC(_LinearSvmParameters, LinearClassifier):
    """A linear support vector classifier.

    It minimizes ``C * sum(sample_weight * loss)`` plus ``sum(coef**2) / 2`` or ``sum(abs(coef))``.

    Parameters
    ----------
    penalty : {"l1", "l2"}, default="l2"
        The penalty. "l1" sets some coefficients to exactly 0, and needs the squared hinge and the primal.
    loss : {"hinge", "squared_hinge"}, default="squared_hinge"
        ``max(0, 1 - y * score)`` for a ``y`` of -1 or 1, or its square. "hinge" cannot go with ``dual=False``.
    $dual
    $tol
    $C
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        "ovr" fits each class against the rest. "crammer_singer" fits all classes jointly, with its own hinge loss and
        the L2 penalty.
    $fit_intercept
    $intercept_scaling
    $class_weight
    $verbose
    $random_state
    $max_iter

    Attributes
    ----------
    $classes_
    $coef_
    $intercept_
    $n_iter_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The objective is scikit-learn's, but this class also reaches its minimum on unscaled columns, where LIBLINEAR
    often stops early. "crammer_singer" honours `dual`. A model predicts from whatever `coef_`, `intercept_` and
    `classes_` hold, even if it was never fitted.

    References
    ----------
    - R.-E. Fan, K.-W. Chang, C.-J. Hsieh, X.-R. Wang and C.-J. Lin, "LIBLINEAR: a library for large linear
      classification", 2008.
    - K. Crammer and Y. Singer, "On the algorithmic implementation of multiclass kernel-based vector machines", 2001.

    Examples
    --------
    >>> from soop.svm import LinearSVC
    >>> LinearSVC().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1]).predict([[3]]).tolist()
    [1]
    """

    penalty: str = parameter(one_of("l1", "l2"), default="l2", kw_only=False)
    loss: str = parameter(one_of("hinge", "squared_hinge"), default="squared_hinge", kw_only=False)
    multi_class: str = parameter(one_of("ovr", "crammer_singer"), default="ovr")
    class_weight: Any = parameter(CLASS_WEIGHT, default=None)

    @shared_docs(ENTRIES, CLASSIFIER_ENTRIES)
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
        is_crammer_singer = self.multi_class == "crammer_singer"
        if is_crammer_singer and self.penalty == "l1":
            warn_caller("multi_class='crammer_singer' has no L1 penalty, so this fit uses penalty='l2'.")
        if is_crammer_singer:
            penalty = Penalty(1 / self.C, 0.0, self.fit_intercept, self.intercept_scaling)
        else:
            penalty = _penalty(self, self.penalty)
        matrix = self._training_matrix(X)
        labels, n_classes = self._encode(y, matrix.n_rows), len(self.classes_)
        row_weight = row_weights(sample_weight, matrix.n_rows)
        combined = self._with_class_weights(labels, row_weight)
        design = Design(matrix, combined if is_crammer_singer or n_classes == 2 else row_weight)

        def objective_for(label: int) -> Objective:
            if is_crammer_singer and n_classes > 2:
                return Objective(design, CrammerSinger(n_classes=n_classes), labels.astype(np.float64), penalty)
            loss = Hinge(smoothing=1.0, max_slope=1.0) if is_crammer_singer or self.loss == "hinge" else Hinge()
            if n_classes == 2:
                # Crammer and Singer's two rows of coefficients are w / 2 and -w / 2, which halves the penalty of w.
                l2 = penalty.l2 / 2 if is_crammer_singer else penalty.l2
                return Objective(design, loss, labels.astype(np.float64), penalty._replace(l2=l2))
            weights = None
            if self.class_weight is not None and combined is not None:
                # As in LIBLINEAR, a class's weight applies only where it is the one against the rest.
                weights = np.where(labels == label, combined, design.weights)
            return Objective(design, loss, (labels == label).astype(np.float64), penalty, weights)

        parameters = _fit(self, design, objective_for, 1 if is_crammer_singer or n_classes == 2 else n_classes)
        self.coef_ = np.copy(matrix.arranged(parameters[:, :-1]))
        self.intercept_ = parameters[:, -1].copy() if self.fit_intercept else 0.0
        return self


@shared_docs(ENTRIES, SVM_ENTRIES)
@with_parameters
class LinearSVR(_LinearSvmParameters, LinearRegressor):
    """A linear support vector regressor.

    It minimizes ``C * sum(sample_weight * loss) + sum(coef**2) / 2``.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size, in the units of `y`, cost nothing.
    $tol
    $C
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        ``max(0, abs(error) - epsilon)``, or its square. The first cannot go with ``dual=False``.
    $fit_intercept
    $intercept_scaling
    $dual
    $verbose
    $random_state
    $max_iter

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients.
    intercept_ : ndarray of shape (1,)
        The intercept.
    n_iter_ : int
        The number of iterations.
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    The objective is scikit-learn's, but this class also reaches its minimum on unscaled columns, where LIBLINEAR
    often stops early. A model predicts from whatever `coef_` and `intercept_` hold, even if it was never fitted.

    References
    ----------
    - C.-H. Ho and C.-J. Lin, "Large-scale linear support vector regression", 2012.

    Examples
    --------
    >>> from soop.svm import LinearSVR
    >>> model = LinearSVR(C=100).fit([[0], [1], [2], [3], [4]], [0, 2, 40, 6, 8])
    >>> model.coef_.round(2).tolist()  # The outlier does not move the line.
    [2.0]
    """

    epsilon: float = parameter(real(0), default=0.0)
    loss: str = parameter(one_of("epsilon_insensitive", "squared_epsilon_insensitive"), default="epsilon_insensitive")
    intercept_scaling: float = 1.0

    @shared_docs(ENTRIES)
    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,)
            The targets.
        $sample_weight

        Returns
        -------
        $self
        """
        penalty, matrix = _penalty(self, "l2"), self._training_matrix(X)
        targets = regression_target(self, y, matrix.n_rows)
        design, loss = (
            Design(matrix, row_weights(sample_weight, matrix.n_rows)),
            EpsilonInsensitive(epsilon=self.epsilon),
        )
        if self.loss == "epsilon_insensitive":
            loss.smoothing, loss.max_slope = np.average(abs(targets), weights=design.weights) or 1.0, 1.0
        parameters = _fit(self, design, lambda _: Objective(design, loss, targets, penalty), 1)
        self.coef_ = parameters[0, :-1].copy()
        self.intercept_ = parameters[:, -1].copy() if self.fit_intercept else 0.0
        return self
