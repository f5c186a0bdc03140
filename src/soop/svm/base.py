"""What the four kernel SVMs share: the kernel's parameters, the checks of `X`, and the fitted attributes."""

import math
from collections.abc import Callable
from inspect import cleandoc
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from soop.engine.svm.training import NOT_FINITE, Formulation, Job, Trained
from soop.estimator.inputs import as_matrix, check_finite, numeric_matrix
from soop.estimator.parameters import CALLABLE, FLAG, VERBOSITY, Rule, one_of, real, whole
from soop.estimator.warning import warn_caller
from soop.estimator.weights import row_weights
from soop.model.svm.machine import KernelMachine
from soop.model.svm.placement import central_values, stays_sparse
from soop.model.svm.points import KERNELS, Kernel
from soop.runtime.arrays import Array, Floats, Int32s
from soop.storage.checks import (
    check_floats,
    check_types,
    count_classes,
    lies_within,
    require,
)
from soop.svm.callables import KernelFunction, prediction_values, training_values

KernelChoice = str | KernelFunction

PENALTY = real(0.0, math.inf, "(]")
NU = real(0.0, 1.0, "(]")

# Up to this many rows, solving almost exactly takes microseconds, and then their order has no effect.
_FEW_ROWS = 200
_FEW_ROWS_GAP = 1e-9
_RUN = 2**15  # values at a time, to spare a copy of X

_SHARED_PARAMETERS = """kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        With "precomputed", `X` holds kernel values against the training rows. A callable takes two sets
        of rows and returns such a matrix.
    degree : int, default=3
        Of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The factor on dot products or squared distances. "scale" is `1 / (n_features * X.var())` and "auto"
        is `1 / n_features`.
    coef0 : float, default=0.0
        Added to the dot product in the polynomial and sigmoid kernels.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that may remain.
    shrinking : bool, default=True
        Set aside, for a while, rows that seem settled. This changes the time taken, not the optimum.
    cache_size : float, default=200
        Megabytes for kernel values that are worth keeping.
    max_iter : int, default=-1
        The most solver steps, per pair of classes. -1 stops only a hopeless fit.
    verbose : bool, default=False
        Show progress."""


class KernelSVM(BaseEstimator):
    _rules: ClassVar[dict[str, Rule]] = {
        "kernel": one_of(*KERNELS, "precomputed") | CALLABLE,
        "degree": whole(0),
        "gamma": one_of("scale", "auto") | real(0.0),
        "coef0": real(brackets="()"),
        "tol": real(0.0, brackets="()"),
        "shrinking": FLAG,
        "cache_size": real(0.0, brackets="()"),
        "verbose": VERBOSITY,
        "max_iter": whole(-1),
    }

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if cls.__doc__:
            cls.__doc__ = cleandoc(cls.__doc__).replace("{shared}", cleandoc(_SHARED_PARAMETERS))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_machine" in vars(self)

    @property
    def support_(self) -> Int32s:
        """The training rows that are support vectors."""
        return self._fitted().support

    @property
    def support_vectors_(self) -> Any:
        """Those rows of `X`, or nothing if the kernel is precomputed or callable."""
        return self._like_input(self._fitted().vectors)

    @property
    def n_support_(self) -> Int32s:
        """The number of support vectors of each class."""
        return self._fitted().counts

    @property
    def dual_coef_(self) -> Any:
        """Each support vector's coefficient, with a row for each class that it is set against."""
        return self._like_input(self._fitted().coefficients)

    @property
    def intercept_(self) -> Floats:
        """One for each pair of classes."""
        return self._fitted().intercepts

    @property
    def coef_(self) -> Any:
        """The linear kernel's weights, with a row for each pair of classes. Read-only."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        machine = self._fitted()
        if machine.kernel is None or machine.kernel.name != "linear":
            raise AttributeError("coef_ is only available after fitting with a linear kernel")
        normals = self._like_input(machine.normals.copy())
        (normals.data if self._sparse else normals).flags.writeable = False
        return normals

    def _fitted(self) -> KernelMachine:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self._machine

    def _like_input(self, matrix: Any) -> Any:
        if not self._sparse:
            return matrix
        return (sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix)(matrix)

    def _training_matrix(self, X: Any) -> Any:
        """The rows, or their kernel values, in float64."""
        self._sparse = sparse.issparse(X) and not callable(self.kernel)
        self._training_rows = X if callable(self.kernel) else None
        if callable(self.kernel):
            self.shape_fit_ = X.shape if hasattr(X, "shape") else (len(X),)
            return training_values(self.kernel, X, self._cache_bytes())
        if self._sparse and self.kernel == "precomputed":
            raise TypeError("Sparse precomputed kernels are not supported.")
        X = numeric_matrix(self, X, reset=True)
        self.shape_fit_ = X.shape
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        if stays_sparse(X):
            return sparse.csr_array(X, dtype=np.float64)
        return np.ascontiguousarray(X.toarray() if self._sparse else X, dtype=np.float64)

    def _cache_bytes(self) -> int:
        return int(self.cache_size * 2**20)

    def _apply(self, method: Callable[..., Array], X: Any, *more: Any) -> Array:
        """`method(machine, X, *more)`, with `X` checked or, for a callable kernel, turned into its values."""
        machine = self._fitted()
        if self._training_rows is not None:
            blocks = prediction_values(self.kernel, X, self._training_rows, self._cache_bytes())
            return np.concatenate([method(machine, block, *more) for block in blocks])
        if machine.kernel is None and getattr(X, "shape", ())[1:] != (self.n_features_in_,):
            check_finite(self, as_matrix(self, X, "csr"))  # scikit-learn reports a NaN before a wrong width
        X = numeric_matrix(self, X, reset=False)
        if sparse.issparse(X) and not self._sparse:
            raise ValueError(f"cannot use sparse input in {type(self).__name__!r} trained on dense data")
        return method(machine, X, *more)

    def _job(self, X: Any, formulation: Formulation, unit: float = 1.0) -> Job:
        """`unit` scales the gap that the solver tries for."""
        kernel, self._gamma = None, 0.0
        if self.kernel in KERNELS:
            self._gamma = _gamma_of(self.gamma, X)
            kernel = Kernel(self.kernel, self._gamma, int(self.degree), float(self.coef0), central_values(X))
        aim = unit * (min(self.tol, _FEW_ROWS_GAP) if X.shape[0] <= _FEW_ROWS else self.tol)
        limits = float(self.tol), float(aim), min(int(self.max_iter), 2**62)
        return Job(X, kernel, formulation, *limits, bool(self.shrinking), self._cache_bytes(), bool(self.verbose))

    def _keep(self, trained: Trained) -> None:
        self._machine = trained.machine
        self.fit_status_ = int(not trained.converged)
        if trained.converged:
            return
        cause = f"max_iter={self.max_iter}"
        if self.max_iter not in trained.n_steps:
            remedy = "a larger nu" if hasattr(self, "nu") and not hasattr(self, "C") else "a smaller C"
            cause = f"tol={self.tol} is out of reach; try {remedy} or a milder kernel"
        advice = "Consider pre-processing your data with StandardScaler or MinMaxScaler."
        warn_caller(f"Solver terminated early ({cause}).  {advice}", ConvergenceWarning)

    def _check_loaded(self) -> None:
        """Raise `ValueError` if state that came from a file does not fit together."""
        check_types(self, _machine=KernelMachine, _sparse=bool, _training_rows=type(None), n_features_in_=int)
        machine = self._machine
        machine.check()
        if machine.kernel is None:
            require(lies_within(machine.support, self.n_features_in_), "a support vector is out of range")
        else:
            require(len(machine.kernel.centre) == self.n_features_in_, "the support vectors do not match the columns")
        n_classes = count_classes(self.classes_) if is_classifier(self) else 1
        require(len(machine.counts) == n_classes >= 1 + is_classifier(self), "the machine does not match the classes")
        if is_classifier(self):
            shape = machine.intercepts.shape if len(self.probA_) else (0,)
            check_floats(self, probA_=shape, probB_=shape)


def weights_of(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is not None and np.asarray(sample_weight, dtype=np.float64).max(initial=0) <= 0:
        raise ValueError("Invalid input - all samples have zero or negative weights. One weight must be above zero.")
    weights = row_weights(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights


def _gamma_of(gamma: str | float, X: Any) -> float:
    if gamma != "scale":
        return 1 / X.shape[1] if gamma == "auto" else float(gamma)
    n_values = X.shape[0] * X.shape[1]
    stored = X.data if sparse.issparse(X) else X.ravel()
    with np.errstate(over="ignore", invalid="ignore"):
        mean = stored.sum() / n_values
        runs = (stored[start : start + _RUN] - mean for start in range(0, len(stored), _RUN))
        variance = (sum(np.einsum("i,i", run, run) for run in runs) + (n_values - len(stored)) * mean**2) / n_values
    if not np.isfinite(variance):
        raise ValueError(NOT_FINITE)
    return float(1 / (X.shape[1] * variance)) if variance else 1.0
