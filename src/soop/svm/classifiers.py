"""Kernel SVMs for classes."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.metaestimators import available_if

from soop.engine.svm.training import Calibration, Formulation, train_classifier
from soop.estimator.fitting import fitting
from soop.estimator.parameters import DICT, FLAG, NONE, SEED, Rule, one_of
from soop.estimator.seeds import seed_from
from soop.estimator.targets import encode_classes, target_array
from soop.model.svm.machine import KernelMachine
from soop.model.svm.pairs import class_probabilities, class_scores, tally
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.svm.base import NU, PENALTY, KernelChoice, KernelSVM, weights_of


class _KernelClassifier(ClassifierMixin, KernelSVM):
    _rules: ClassVar[dict[str, Rule]] = KernelSVM._rules | {
        "probability": FLAG | one_of("deprecated"),  # scikit-learn's default, which means False
        "class_weight": one_of("balanced") | DICT | NONE,
        "decision_function_shape": one_of("ovr", "ovo"),
        "break_ties": FLAG,
        "random_state": SEED,
    }

    def _formulation(self, class_totals: Floats) -> Formulation:
        raise NotImplementedError

    def _wants_probabilities(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one machine for each pair of classes. A row's weight multiplies its `C`."""
        X = self._training_matrix(X)
        labels = target_array(self, y, X.shape[0])
        self.classes_, codes = encode_classes(labels)
        if len(self.classes_) < 2:
            raise ValueError("The number of classes has to be greater than one; got 1 class")
        row_weights = weights_of(sample_weight, len(codes))
        self.class_weight_ = self._class_weights(labels)
        weights = row_weights * self.class_weight_[codes]
        class_totals = np.bincount(codes, weights)
        formulation = self._formulation(class_totals)
        if np.count_nonzero(class_totals) < 2:
            raise ValueError("Invalid input - all samples with positive weights belong to the same class.")
        calibration = Calibration(row_weights, seed_from(self.random_state)) if self._wants_probabilities() else None
        trained = train_classifier(self._job(X, formulation), codes, weights, calibration)
        self.n_iter_ = trained.n_steps
        self.probA_, self.probB_ = trained.sigmoids
        self._keep(trained)
        return self

    def _class_weights(self, labels: Array) -> Floats:
        if self.class_weight is None:
            return np.ones(len(self.classes_))
        weights = compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
        if not (np.isfinite(weights).all() and weights.min() >= 0):
            raise ValueError(f"class_weight must hold finite numbers that are not negative, not {self.class_weight}.")
        return weights

    def decision_function(self, X: Any) -> Array:
        """With two classes, a value that is positive for the second. With more, a column for each class or pair."""
        n_classes = len(self._fitted().counts)
        if n_classes == 2:
            return self._apply(KernelMachine.decide, X)[:, 0]
        if self.decision_function_shape == "ovo":
            return self._apply(KernelMachine.decide, X)
        return self._apply(KernelMachine.decide, X, partial(class_scores, n_classes=n_classes))

    def predict(self, X: Any) -> Array:
        """The class with the most votes or, if fitted with `probability=True`, the most probable one."""
        n_classes = len(self._fitted().counts)
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if n_classes == 2 and not len(self.probA_):
            return self.classes_.take(self._apply(KernelMachine.is_positive, X))
        return self.classes_.take(self._apply(KernelMachine.decide, X, self._winners))

    @available_if(_wants_probabilities)
    def predict_proba(self, X: Any) -> FloatTable:
        """The probability of each class in `classes_`."""
        self._fitted()
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return self._apply(KernelMachine.decide, X, self._probabilities)

    @available_if(_wants_probabilities)
    def predict_log_proba(self, X: Any) -> FloatTable:
        """The logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _probabilities(self, decisions: FloatTable) -> FloatTable:
        n_classes = len(self.classes_)
        return class_probabilities(-decisions if n_classes == 2 else decisions, self.probA_, self.probB_, n_classes)

    def _winners(self, decisions: FloatTable) -> Array:
        if len(self.probA_):
            return self._probabilities(decisions).argmax(axis=1)
        n_classes = len(self.classes_)
        return (class_scores(decisions, n_classes) if self.break_ties else tally(decisions, n_classes)[0]).argmax(
            axis=1
        )


class SVC(_KernelClassifier):
    """A support vector classifier. Scale the columns first, since a kernel weighs them by their spread.

    Parameters
    ----------
    C : float, default=1.0
        The price of a row inside the margin. Larger values fit the training rows more closely.
    {shared}
    probability : bool, default=False
        Also learn `predict_proba`, from five more fits. `predict` then gives the most probable class.
    class_weight : dict or "balanced", default=None
        Multiplies the weights of each class's rows.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A column for each class, or for each pair of classes.
    break_ties : bool, default=False
        Settle a tied vote by the decision values rather than by the order of the classes.
    random_state : int or RandomState, default=None
        Shuffles the folds of `probability`.

    Examples
    --------
    >>> from soop.svm import SVC
    >>> SVC().fit([[0, 0], [0, 1], [2, 2], [3, 2]], ["a", "a", "b", "b"]).predict([[3, 3]]).tolist()
    ['b']
    """

    _rules: ClassVar[dict[str, Rule]] = _KernelClassifier._rules | {"C": PENALTY}

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _formulation(self, class_totals: Floats) -> Formulation:
        return Formulation(C=float(self.C))


class NuSVC(_KernelClassifier):
    """A support vector classifier that is given the share of support vectors instead of `C`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lies inside the margin, and at least this share are support vectors.
        It cannot exceed twice the smaller class's share of any pair.

    The other parameters are those of `SVC`.
    """

    _rules: ClassVar[dict[str, Rule]] = _KernelClassifier._rules | {"nu": NU}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _formulation(self, class_totals: Floats) -> Formulation:
        weighted = class_totals[class_totals > 0]
        highest = 2 * weighted.min() / (weighted.min() + weighted.max()) if len(weighted) > 1 else 0.0
        if self.nu > highest * (1 + 1e-12):
            raise ValueError(
                f"specified nu is infeasible: with classes of these weights it can be {highest:.4g} at most."
            )
        return Formulation(nu=float(self.nu))
