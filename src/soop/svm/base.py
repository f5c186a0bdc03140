"""What the kernel SVMs share: the kernel's parameters, the checks of `X`, and the fitted attributes."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from soop.compat.scikit_learn import csr_class
from soop.engine.svm.fit_state import NU_SVC, ONE_CLASS, SolverOptions, SvmParams
from soop.engine.svm.training import NOT_FINITE, SvmJob, SvmResult
from soop.estimator.base import Estimator
from soop.estimator.inputs import as_matrix, check_finite, numeric_matrix
from soop.estimator.parameters import (
    CALLABLE,
    FLAG,
    VERBOSITY,
    Rule,
    one_of,
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.estimator.weights import row_weights
from soop.model.svm.centring import column_medians, stays_sparse
from soop.model.svm.kernels import KERNELS, KernelParams
from soop.model.svm.machine import KernelMachine
from soop.runtime.arrays import Array, Floats, Int32s, read_only
from soop.runtime.warning import warn_caller
from soop.storage.checks import check_floats, check_types, count_classes, lies_within, require
from soop.svm.callables import PythonKernel, prediction_values, training_values

KernelChoice = str | PythonKernel

C_RULE = real(0.0, math.inf, "(]")
NU_RULE = real(0.0, 1.0, "(]")
# The name is looked up when it is checked, so that a kernel can be registered at any time.
_KERNEL_NAME = Rule(lambda name: one_of(*KERNELS, "precomputed").accepts(name), one_of(*KERNELS, "precomputed").wording)

# Up to this many rows, an almost exact solution takes microseconds, and makes the order of the rows irrelevant.
_FEW_ROWS, _FEW_ROWS_TOL = 200, 1e-9
_VARIANCE_CHUNK = 2**15  # Values at a time, which spares a copy of X.


@with_parameters
class KernelSVM(Estimator):
    kernel: KernelChoice = parameter(_KERNEL_NAME | CALLABLE, default="rbf")
    degree: int = parameter(whole(0), default=3)
    gamma: str | float = parameter(one_of("scale", "auto") | real(0.0), default="scale")
    coef0: float = parameter(real(brackets="()"), default=0.0)
    tol: float = parameter(real(0.0, brackets="()"), default=1e-3)
    shrinking: bool = parameter(FLAG, default=True)
    cache_size: float = parameter(real(0.0, brackets="()"), default=200)
    verbose: bool = parameter(VERBOSITY, default=False)
    max_iter: int = parameter(whole(-1), default=-1)

    _svm_type: ClassVar[int]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_machine" in vars(self)

    # Prediction works on packed copies of these attributes, so they are read-only: an edit would be ignored.

    @property
    def support_(self) -> Int32s:
        """The indices of the training rows that are support vectors."""
        return read_only(self._fitted().support)

    @property
    def support_vectors_(self) -> Any:
        """The support vectors. It is empty if the kernel is precomputed or callable."""
        return self._exposed(self._fitted().support_vectors)

    @property
    def n_support_(self) -> Int32s:
        """The number of support vectors of each class."""
        return read_only(self._fitted().n_support)

    @property
    def dual_coef_(self) -> Any:
        """The coefficient of each support vector against each other class."""
        return self._exposed(self._fitted().dual_coef)

    @property
    def intercept_(self) -> Floats:
        """The constant of the decision function of each pair of classes."""
        return read_only(self._fitted().intercept)

    @property
    def coef_(self) -> Any:
        """The linear kernel's weights, with a row for each pair of classes."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        machine = self._fitted()
        if machine.kernel is None or machine.kernel.name != "linear":
            raise AttributeError("coef_ is only available after fitting with a linear kernel")
        return self._exposed(machine.coef.copy())

    def _fitted(self) -> KernelMachine:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self._machine

    def _exposed(self, matrix: Any) -> Any:
        """Return a read-only matrix, which is sparse if the training input was."""
        if not self._sparse:
            return read_only(matrix)
        exposed = csr_class()(matrix, copy=True)
        exposed.data.flags.writeable = False
        return exposed

    def _training_matrix(self, X: Any) -> Any:
        """Return the rows, or their kernel values, in float64."""
        self._sparse = sparse.issparse(X) and not callable(self.kernel)
        self._training_rows = X if callable(self.kernel) else None
        if callable(self.kernel):
            self.shape_fit_ = X.shape if hasattr(X, "shape") else (len(X),)
            return training_values(self.kernel, X, self._cache_bytes())
        if self._sparse and self.kernel == "precomputed":
            raise TypeError("Sparse precomputed kernels are not supported.")
        X = numeric_matrix(self, X, reset=True)
        self.shape_fit_ = n_rows, n_columns = X.shape
        if self.kernel == "precomputed" and n_rows != n_columns:
            raise ValueError(f"Precomputed matrix must be a square matrix. Input is a {n_rows}x{n_columns} matrix.")
        if stays_sparse(X):
            return sparse.csr_array(X, dtype=np.float64)
        return np.ascontiguousarray(X.toarray() if self._sparse else X, dtype=np.float64)

    def _cache_bytes(self) -> int:
        return int(self.cache_size * 2**20)

    def _apply(self, method: Callable[..., Array], X: Any, *more: Any) -> Array:
        """Call ``method(machine, X, *more)``, with `X` checked or, for a callable kernel, turned into its values."""
        machine = self._fitted()
        if self._training_rows is not None:
            blocks = prediction_values(cast(PythonKernel, self.kernel), X, self._training_rows, self._cache_bytes())
            return np.concatenate([method(machine, block, *more) for block in blocks])
        if machine.kernel is None and getattr(X, "shape", ())[1:] != (self.n_features_in_,):
            check_finite(self, as_matrix(self, X, "csr"))  # scikit-learn reports a NaN before a wrong width.
        X = numeric_matrix(self, X, reset=False)
        if sparse.issparse(X) and not self._sparse:
            raise ValueError(f"cannot use sparse input in {type(self).__name__!r} trained on dense data")
        return method(machine, X, *more)

    def _job(self, X: Any, tol_scale: float = 1.0) -> SvmJob:
        kernel, self._gamma = None, 0.0
        if isinstance(self.kernel, str) and self.kernel in KERNELS:
            self._gamma = _resolve_gamma(self.gamma, X)
            kernel = KernelParams(self.kernel, self._gamma, int(self.degree), float(self.coef0), column_medians(X))
        params = SvmParams(
            **{name: getattr(self, name) for name in self._rules.keys() & {"C", "nu", "epsilon", "tol"}},
            svm_type=self._svm_type,
            target_tol=tol_scale * (min(self.tol, _FEW_ROWS_TOL) if X.shape[0] <= _FEW_ROWS else self.tol),
            max_iter=min(self.max_iter, 2**62),
        )
        return SvmJob(X, kernel, params, SolverOptions(self.shrinking, self._cache_bytes(), bool(self.verbose)))

    def _set_result(self, result: SvmResult) -> None:
        self._machine = result.machine
        self.fit_status_ = int(not result.converged)
        if result.converged:
            return
        cause = f"max_iter={self.max_iter}"
        if self.max_iter not in result.n_steps:
            remedy = "a larger nu" if self._svm_type in (NU_SVC, ONE_CLASS) else "a smaller C"
            cause = f"tol={self.tol} is out of reach; try {remedy} or a milder kernel"
        advice = "Consider pre-processing your data with StandardScaler or MinMaxScaler."
        warn_caller(f"Solver terminated early ({cause}).  {advice}", ConvergenceWarning)

    def _check_loaded(self) -> None:
        """Raise `ValueError` if state that came from a file is inconsistent."""
        check_types(self, _machine=KernelMachine, _sparse=bool, _training_rows=type(None), n_features_in_=int)
        machine = self._machine
        machine.check()
        if machine.kernel is None:
            require(lies_within(machine.support, self.n_features_in_), "a support vector is out of range")
        else:
            require(len(machine.kernel.centre) == self.n_features_in_, "the support vectors do not match the columns")
        n_classes = count_classes(self.classes_) if is_classifier(self) else 1
        require(len(machine.n_support) == n_classes >= 1 + is_classifier(self), "the model does not match the classes")
        if is_classifier(self):
            shape = machine.intercept.shape if len(self.probA_) else (0,)
            check_floats(self, probA_=shape, probB_=shape)
            check_types(self, _predicts_most_probable=bool)


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is not None and np.asarray(sample_weight, dtype=np.float64).max(initial=0) <= 0:
        raise ValueError("Invalid input - all samples have zero or negative weights. One weight must be above zero.")
    weights = row_weights(sample_weight, n_rows)
    return np.ones(n_rows) if weights is None else weights


def _resolve_gamma(gamma: str | float, X: Any) -> float:
    if gamma != "scale":
        return 1 / X.shape[1] if gamma == "auto" else float(gamma)
    n_values = X.shape[0] * X.shape[1]
    stored = X.data if sparse.issparse(X) else X.ravel()
    with np.errstate(over="ignore", invalid="ignore"):
        mean = stored.sum() / n_values
        chunks = (stored[start : start + _VARIANCE_CHUNK] - mean for start in range(0, len(stored), _VARIANCE_CHUNK))
        squares = sum(np.einsum("i,i", chunk, chunk) for chunk in chunks)
        variance = (squares + (n_values - len(stored)) * mean**2) / n_values
    if not np.isfinite(variance):
        raise ValueError(NOT_FINITE)
    return float(1 / (X.shape[1] * variance)) if variance else 1.0
