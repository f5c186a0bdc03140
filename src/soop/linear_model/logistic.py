"""Logistic regression."""

import math
from typing import Any, Self, get_args

import numpy as np
from scipy.sparse import issparse

from soop.compat.scikit_learn import CallbackSupportMixin, with_callbacks
from soop.engine.linear.design import Design
from soop.engine.linear.objective import Objective, Penalty
from soop.engine.linear.solve import Method, Settings, solve
from soop.engine.losses.classification import Binomial, Multinomial
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.matrices import naming_bad_values
from soop.estimator.parameters import (
    FLAG,
    JOBS,
    NONE,
    SEED,
    VERBOSITY,
    one_of,
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.estimator.seeds import seed_from
from soop.estimator.weights import row_weights
from soop.linear_model.base import CLASS_WEIGHT, LinearClassifier, coef_dtype
from soop.linear_model.callbacks import callback_metadata, iteration_callback
from soop.linear_model.docstrings import CLASSIFIER_ENTRIES, ENTRIES
from soop.model.linear.decisions import probabilities
from soop.runtime.arrays import Array, FloatTable
from soop.runtime.warning import warn_caller

_L2_SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky", "sag")
_METHODS: dict[str, Method] = {name: name for name in get_args(Method)}
_SOLVER = one_of("auto", *_L2_SOLVERS, "liblinear", "newton-cd", "newton-cd-gram", "saga")
_PENALTY = one_of("l1", "l2", "elasticnet") | NONE
_UNSET = one_of("deprecated")  # how scikit-learn spells a default that it is retiring


@shared_docs(ENTRIES, CLASSIFIER_ENTRIES)
@with_parameters
class LogisticRegression(CallbackSupportMixin, LinearClassifier):
    """Binary or multinomial logistic regression, which converges whatever the scales of the columns.

    It minimizes::

        sum(sample_weight * log_loss) + alpha * (l1_ratio * sum(abs(coef)) + (1 - l1_ratio) / 2 * sum(coef**2))

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, default="deprecated"
        The older way to choose the penalty. "l1" and "l2" stand for an `l1_ratio` of 1 and 0, and None for no penalty.
        By default `l1_ratio` decides.
    alpha : float, default=1.0
        The strength of the penalty. Give either this or `C`.
    C : float, default=1.0
        The inverse of `alpha`. A smaller value gives a simpler model, and ``numpy.inf`` means no penalty.
    l1_ratio : float, default=0.0
        The mix of the penalties, from 0 for L2 to 1 for L1. An L1 term sets some coefficients to exactly 0.
    dual : bool, default=False
        With ``solver="liblinear"`` and an L2 penalty, use coordinate descent on the dual. The primal solver takes over
        if that converges slowly.
    tol : float, default=1e-4
        The fit ends when the objective is within a fraction of about ``100 * tol**2`` of its minimum.
    $fit_intercept
    intercept_scaling : float, default=1
        With ``solver="liblinear"``, the intercept is penalized like the coefficient of a column of this value.
    $class_weight
    random_state : int, RandomState instance or None, default=None
        The seed for the order of coordinate descent.
    solver : str, default="auto"
        The method. Each accepts the same penalties as in scikit-learn.

        - "auto", "lbfgs", "sag" and "saga" take the quickest method for the shape of the data: Newton or L-BFGS steps,
          or proximal Newton steps under an L1 term.
        - "liblinear" does the same for two classes, but also penalizes the intercept.
        - "newton-cholesky" factors the Hessian at every step, and "newton-cg" never forms it.
        - "newton-cd" finds each step by coordinate descent on the columns, and "newton-cd-gram" on the Hessian.
    max_iter : int, default=100
        The most iterations. One iteration is a Hessian with the steps taken from it, or a pass over the dual.
    $verbose
    warm_start : bool, default=False
        Whether to start from the current `coef_` and `intercept_`, unless a constant model has a lower objective.
    $n_jobs

    Attributes
    ----------
    $classes_
    $coef_
    $intercept_
    n_iter_ : ndarray of shape (1,)
        The number of iterations.
    solver_ : str
        `solver`, or the name that "auto" stood for.
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, this class accepts the parameters of both versions 1.9 and 1.10 without a warning, no solver
    samples rows, and `tol` bounds the objective rather than the gradient. Callbacks and `warm_start` work with every
    solver. A model predicts from whatever `coef_`, `intercept_` and `classes_` hold, even if it was never fitted.

    References
    ----------
    - D. C. Liu and J. Nocedal, "On the limited memory BFGS method for large scale optimization", 1989.
    - G.-X. Yuan, C.-H. Ho and C.-J. Lin, "An improved GLMNET for L1-regularized logistic regression", 2012.

    Examples
    --------
    >>> from soop.linear_model import LogisticRegression
    >>> model = LogisticRegression().fit([[0], [1], [4], [5]], ["no", "no", "yes", "yes"])
    >>> model.predict([[6]]).tolist()
    ['yes']
    >>> model.predict_proba([[2.5]]).round(2).tolist()
    [[0.5, 0.5]]
    """

    penalty: str | None = parameter(_PENALTY | _UNSET, default="deprecated", kw_only=False)
    alpha: float = parameter(real(0), default=1.0)
    C: Any = parameter(real(0, brackets="(]") | _UNSET, default=1.0)
    l1_ratio: float | None = parameter(real(0, 1, "[]") | NONE, default=0.0)
    dual: Any = parameter(FLAG | _UNSET, default=False)
    tol: float = parameter(real(0), default=1e-4)
    fit_intercept: bool = parameter(FLAG, default=True)
    intercept_scaling: Any = parameter(real(0, brackets="()") | _UNSET, default=1)
    class_weight: Any = parameter(CLASS_WEIGHT, default=None)
    random_state: Any = parameter(SEED, default=None)
    solver: str = parameter(_SOLVER, default="auto")
    max_iter: int = parameter(whole(0), default=100)
    verbose: int = parameter(VERBOSITY, default=0)
    warm_start: bool = parameter(FLAG, default=False)
    n_jobs: int | None = parameter(JOBS, default=None)

    @shared_docs(ENTRIES, CLASSIFIER_ENTRIES)
    @fitting
    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        **params : dict
            Metadata for callbacks, which needs scikit-learn 1.10 and ``enable_metadata_routing=True``.

        Returns
        -------
        $self
        """
        penalty, metadata = self._penalty(), callback_metadata(self, sample_weight, params)
        matrix = self._training_matrix(X)
        labels = self._encode(y, matrix.n_rows)
        if self.solver == "liblinear" and len(self.classes_) > 2:
            raise ValueError(
                "The 'liblinear' solver does not support multiclass classification (n_classes >= 3). "
                "Only binary classification is supported. "
                "Use another solver, or wrap the estimator in a OneVsRestClassifier."
            )
        design = Design(matrix, self._with_class_weights(labels, row_weights(sample_weight, matrix.n_rows)))
        loss = Binomial() if len(self.classes_) == 2 else Multinomial(n_classes=len(self.classes_))
        objective = Objective(design, loss, labels.astype(np.float64), penalty)
        l1_solver = "newton-cd-gram" if matrix.n_rows >= matrix.n_columns else "newton-cd"
        self.solver_ = self.solver if self.solver != "auto" else l1_solver if penalty.l1 else "lbfgs"
        method: Method = "dual" if self._is_dual else _METHODS.get(self.solver, "auto")
        seed = seed_from(self.random_state) if penalty.l1 or method in ("dual", "newton-cd") else 0
        start, settings = self._start(objective), Settings(self.tol, self.max_iter, seed, method)

        def attributes(parameters: FloatTable) -> dict[str, Array]:
            parameters = parameters.copy()
            if len(parameters) > 1:  # The softmax ignores what all classes have in common.
                shared = slice(-1 if penalty.l1 else 0, None)
                parameters[:, shared] -= parameters[:, shared].mean(axis=0)
            coef, intercepts = matrix.arranged(parameters[:, :-1]), parameters[:, -1]
            dtype = np.float64 if self.solver == "liblinear" else coef_dtype(X, matrix, intercepts, 1.0)
            return {"coef_": coef.astype(dtype), "intercept_": intercepts.astype(dtype)}

        with naming_bad_values(self, matrix), iteration_callback(self, X, y, metadata, start, attributes) as callback:
            solution = solve(objective, start, settings, callback)
            self.coef_, self.intercept_ = attributes(solution.parameters).values()
            self.n_iter_ = np.array([self._count_iterations([solution], self.solver_)], np.int32)
        return self

    @property
    def _is_dual(self) -> bool:
        return self.dual not in (False, "deprecated")

    def _penalty(self) -> Penalty:
        if self.C not in (1, "deprecated") and self.alpha != 1:
            raise ValueError("You must set either 'alpha' or the deprecated 'C', but not both.")
        strength = self.alpha if self.C in (1, "deprecated") else 1 / self.C
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        if self.penalty is None and (strength not in (0, 1) or self.l1_ratio):
            warn_caller("Setting penalty=None will ignore the C and l1_ratio parameters")
        l1_ratio = {"l1": 1.0, "l2": 0.0}.get(self.penalty or "l2", self.l1_ratio or 0.0)
        if self.penalty and self.l1_ratio and l1_ratio != self.l1_ratio:
            warn_caller(
                f"Inconsistent values: penalty={self.penalty} with l1_ratio={self.l1_ratio}. "
                f"The l1_ratio parameter is only used when penalty is 'elasticnet'. Got (penalty={self.penalty})."
            )
        strength = strength if self.penalty else 0.0
        self._check_solver(strength, l1_ratio if strength else 0.0)
        scaling = 1.0 if self.intercept_scaling == "deprecated" else self.intercept_scaling
        if self.solver != "liblinear":
            if scaling != 1:
                warn_caller("intercept_scaling matters only with solver='liblinear'.")
            scaling = math.inf
        return Penalty(strength * (1 - l1_ratio), strength * l1_ratio, self.fit_intercept, scaling)

    def _check_solver(self, strength: float, l1_ratio: float) -> None:
        solver, is_dual = self.solver, self._is_dual
        if solver in _L2_SOLVERS and l1_ratio:
            raise ValueError(
                f"Solver '{solver}' supports only 'l2' penalties with l1_ratio=0, got l1_ratio={l1_ratio}."
            )
        if is_dual and (solver != "liblinear" or l1_ratio):
            raise ValueError(f"Solver {solver} supports only dual=False, got dual=True (l1_ratio={l1_ratio}).")
        if solver == "liblinear" and 0 < l1_ratio < 1:
            raise ValueError(
                "Only solvers 'newton-cd', 'newton-cd-gram' and 'saga' support elasticnet penalty "
                "with 0 < l1_ratio < 1, got solver=liblinear."
            )
        if solver == "liblinear" and not strength:
            raise ValueError("Using alpha=0 (C=np.inf) is not supported for the liblinear solver.")

    def _start(self, objective: Objective) -> FloatTable:
        cold, warm = objective.zeros(), objective.zeros()
        if objective.has_free_intercept and self.max_iter:
            cold[:, -1] = objective.loss.best_constant(objective.batch.targets, objective.weights)
        if not (self.warm_start and hasattr(self, "coef_")):
            return cold
        if np.shape(self.coef_) != warm[:, :-1].shape:
            raise ValueError(
                f"warm_start: the last fit's coef_ is of shape {np.shape(self.coef_)}, "
                f"expected shape {warm[:, :-1].shape} for this data."
            )
        warm[:, :-1] = self.coef_.toarray() if issparse(self.coef_) else self.coef_
        warm[:, -1] = self.intercept_ if self.fit_intercept else 0.0
        # A model of very different data has saturated probabilities, from which no solver finds its way reliably.
        return cold if self.max_iter and objective.value(cold) < objective.value(warm) else warm

    def _probabilities(self, X: Any, *, as_logarithms: bool) -> Array:
        scores = self._scores(X)
        if len(scores) == 1:
            scores = np.concatenate([np.zeros(scores.shape), scores])
        return self._as_output(probabilities(scores, as_logarithms=as_logarithms), X)

    @shared_docs()
    def predict_proba(self, X: Any) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        $X

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The columns are in the order of `classes_`.
        """
        return self._probabilities(X, as_logarithms=False)

    @shared_docs()
    def predict_log_proba(self, X: Any) -> Array:
        """Predict the logarithm of the probability of each class.

        Parameters
        ----------
        $X

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            They stay finite where a probability rounds to 0.
        """
        return self._probabilities(X, as_logarithms=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.solver != "liblinear"
        return tags
