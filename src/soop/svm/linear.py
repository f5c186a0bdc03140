"""Linear support vector machines, whose cost grows linearly with the rows."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from soop.engine.linear.crammer_singer import CrammerSinger
from soop.engine.linear.design import Design
from soop.engine.linear.objective import Objective, Penalty
from soop.engine.linear.solve import Method, Settings, Solution, solve
from soop.engine.losses.margin import EpsilonInsensitive, Hinge
from soop.estimator.fitting import fitting
from soop.estimator.matrices import naming_bad_values
from soop.estimator.parameters import FLAG, SEED, VERBOSITY, Rule, one_of, real, whole
from soop.estimator.seeds import seed_from
from soop.estimator.targets import regression_target
from soop.estimator.warning import warn_caller
from soop.estimator.weights import row_weights
from soop.linear_model.base import CLASS_WEIGHT, LinearClassifier, LinearRegressor
from soop.runtime.arrays import FloatTable
from soop.runtime.parallel.threads import run_tasks, thread_count
from soop.runtime.progress import progress_bar

_POSITIVE = real(0, brackets="()")
_RULES = {
    "dual": FLAG | one_of("auto"),
    "tol": _POSITIVE,
    "C": _POSITIVE,
    "fit_intercept": FLAG,
    "intercept_scaling": _POSITIVE,
    "verbose": VERBOSITY,
    "random_state": SEED,
    "max_iter": whole(0),
}
_THREADED_VALUES = 100_000  # in a smaller matrix, threads would mostly wait for the interpreter


def _penalty(model: Any, kind: str) -> Penalty:
    """Refuses what LIBLINEAR has no solver for, as scikit-learn does."""
    is_squared = model.loss.startswith("squared")
    if (kind == "l1" and not is_squared) or (model.dual == (kind == "l1") and (kind == "l1" or not is_squared)):
        raise ValueError(
            f"Unsupported set of arguments: The combination of penalty={kind!r} and loss={model.loss!r} is not "
            f"supported, Parameters: penalty={kind!r}, loss={model.loss!r}, dual={model.dual!r}"
        )
    return Penalty((kind == "l2") / model.C, (kind == "l1") / model.C, model.fit_intercept, model.intercept_scaling)


def _fit(model: Any, design: Design, objective_for: Callable[[int], Objective], n_problems: int) -> FloatTable:
    """The parameters of all problems, one line each. Sets `n_iter_`."""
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


class LinearSVC(LinearClassifier):
    """A linear classifier that minimises `C` times the (squared) hinge loss, plus `w**2 / 2` or `|w|`.

    Several classes are fitted one against the rest, or jointly with `multi_class="crammer_singer"`, which has its own
    loss and the L2 penalty. The intercept is penalised as the weight of a column whose value is `intercept_scaling`.

    `dual=False` takes Newton or L-BFGS steps on the coefficients. `dual=True` is coordinate descent on the dual, in an
    order that `random_state` sets, and changes to those steps only if it crawls, as it does on unscaled columns.
    "auto" chooses by the shape of the data. All reach the same minimum: within a share of about `100 * tol**2` for a
    squared loss, and `tol / 10` otherwise. `class_weight` multiplies `C` for the rows of each class.

    >>> LinearSVC().fit([[-2], [-1], [1], [2]], [0, 0, 1, 1]).predict([[3]]).tolist()
    [1]
    """

    _rules: ClassVar[dict[str, Rule]] = _RULES | {
        "penalty": one_of("l1", "l2"),
        "loss": one_of("hinge", "squared_hinge"),
        "multi_class": one_of("ovr", "crammer_singer"),
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        is_joint = self.multi_class == "crammer_singer"
        if is_joint and self.penalty == "l1":
            warn_caller("multi_class='crammer_singer' has no L1 penalty, so this fit uses penalty='l2'.")
        joint_penalty = Penalty(1 / self.C, 0.0, self.fit_intercept, self.intercept_scaling)
        penalty = joint_penalty if is_joint else _penalty(self, self.penalty)
        matrix = self._training_matrix(X)
        labels, n_classes = self._encode(y, matrix.n_rows), len(self.classes_)
        plain = row_weights(sample_weight, matrix.n_rows)
        weighted = self._with_class_weights(labels, plain)
        design = Design(matrix, weighted if is_joint or n_classes == 2 else plain)

        def objective_for(label: int) -> Objective:
            if is_joint and n_classes > 2:
                return Objective(design, CrammerSinger(n_classes=n_classes), labels.astype(np.float64), penalty)
            loss = Hinge(rounding=1.0, steepest=1.0) if is_joint or self.loss == "hinge" else Hinge()
            if n_classes == 2:  # jointly, the two lines are ±w/2 and their penalty half that of w
                return Objective(design, loss, labels.astype(np.float64), penalty._replace(l2=penalty.l2 / 2**is_joint))
            # As in LIBLINEAR, a class's weight applies only where it is the one against the rest.
            weights = (
                None if weighted is plain or weighted is None else np.where(labels == label, weighted, design.weights)
            )
            return Objective(design, loss, (labels == label).astype(np.float64), penalty, weights)

        parameters = _fit(self, design, objective_for, 1 if is_joint or n_classes == 2 else n_classes)
        self.coef_ = np.copy(matrix.arranged(parameters[:, :-1]))
        self.intercept_ = parameters[:, -1].copy() if self.fit_intercept else 0.0
        return self


class LinearSVR(LinearRegressor):
    """A linear regression that minimises `C` times the (squared) error beyond `epsilon`, plus `w**2 / 2`.

    Other parameters are those of `LinearSVC`.
    """

    _rules: ClassVar[dict[str, Rule]] = _RULES | {
        "epsilon": real(0),
        "loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        penalty, matrix = _penalty(self, "l2"), self._training_matrix(X)
        targets = regression_target(self, y, matrix.n_rows)
        design, loss = (
            Design(matrix, row_weights(sample_weight, matrix.n_rows)),
            EpsilonInsensitive(epsilon=self.epsilon),
        )
        if self.loss == "epsilon_insensitive":
            loss.rounding, loss.steepest = np.average(abs(targets), weights=design.weights) or 1.0, 1.0
        parameters = _fit(self, design, lambda _: Objective(design, loss, targets, penalty), 1)
        self.coef_ = parameters[0, :-1].copy()
        self.intercept_ = parameters[:, -1].copy() if self.fit_intercept else 0.0
        return self
