"""Kernel SVMs for numbers."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from soop.engine.svm.training import Formulation, train_regressor
from soop.estimator.fitting import fitting
from soop.estimator.parameters import Rule, real
from soop.estimator.targets import regression_target
from soop.model.svm.machine import KernelMachine
from soop.runtime.arrays import Floats
from soop.svm.base import NU, PENALTY, KernelChoice, KernelSVM, weights_of


class _KernelRegressor(RegressorMixin, KernelSVM):
    def _formulation(self) -> Formulation:
        raise NotImplementedError

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the machine. A row's weight multiplies its `C`."""
        X = self._training_matrix(X)
        targets = regression_target(self, y, X.shape[0])
        weights = weights_of(sample_weight, len(targets))
        # Targets that span less than `tol` would otherwise be met by a constant.
        unit = min(1.0, np.ptp(targets[weights > 0])) or 1.0
        trained = train_regressor(self._job(X, self._formulation(), unit), targets, weights)
        self.n_iter_ = int(trained.n_steps[0])
        self._keep(trained)
        return self

    def predict(self, X: Any) -> Floats:
        """The fitted function at each row."""
        return self._apply(KernelMachine.decide, X)[:, 0]


class SVR(_KernelRegressor):
    """Support vector regression. Scale the columns first, and mind that `C` and `epsilon` are in the target's units.

    Parameters
    ----------
    C : float, default=1.0
        The price of each unit of error outside the tube. Larger values fit the training rows more closely.
    epsilon : float, default=0.1
        The half-width of the tube, inside which errors cost nothing.
    {shared}

    Examples
    --------
    >>> from soop.svm import SVR
    >>> SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(6).tolist()
    [7.0]
    """

    _rules: ClassVar[dict[str, Rule]] = KernelSVM._rules | {"C": PENALTY, "epsilon": real(0.0)}

    def __init__(
        self,
        *,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    def _formulation(self) -> Formulation:
        return Formulation(C=float(self.C), epsilon=float(self.epsilon))


class NuSVR(_KernelRegressor):
    """Support vector regression that is given the share of support vectors instead of `epsilon`.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lies outside the tube, and at least this share are support vectors.
    C : float, default=1.0
        The price of each unit of error outside the tube. It must be finite.
    {shared}
    """

    _rules: ClassVar[dict[str, Rule]] = KernelSVM._rules | {"C": real(0.0, brackets="()"), "nu": NU}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    def _formulation(self) -> Formulation:
        return Formulation(C=float(self.C), nu=float(self.nu))
