"""A fitted support vector machine, with one output or one for each pair of classes."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from soop.model.svm.centring import make_centring
from soop.model.svm.coefficients import Coefficients, sparse_coefficients
from soop.model.svm.kernels import KERNELS, KernelParams
from soop.model.svm.linear_weights import linear_weights
from soop.model.svm.predictor import KernelPredictor
from soop.model.svm.tiles import padded
from soop.runtime.arrays import Array, Bools, Floats, FloatTable, Int32s
from soop.runtime.linalg.blas import one_blas_thread
from soop.runtime.parallel.threads import run_blocks, thread_count

_BLOCK_COST = 3e8  # Multiply-adds, which take a few milliseconds.
_BLOCK_VALUES = 2**19  # Of input or output, so that a block stays in the processor's cache.


@dataclass
class KernelMachine:
    """The layout is LIBSVM's. Support vectors are sorted by class, and a regression counts as one class.

    A support vector of class ``a`` has its coefficient against class ``b`` in row ``b - (b > a)`` of `dual_coef`.
    """

    kernel: KernelParams | None  # None if the rows to predict are kernel values against the training rows.
    support: Int32s
    support_vectors: Any
    n_support: Int32s
    dual_coef: FloatTable
    intercept: Floats
    remainders: FloatTable | None = None  # What float64 rounds off `dual_coef`, if the linear kernel needs it.

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the caches. All that compiled code indexes with is derived again, from checked fields."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def check(self) -> None:
        n_classes, n_vectors, vectors = len(self.n_support), len(self.support), self.support_vectors
        is_valid = (
            self.n_support.min() >= 0
            and self.n_support.sum() == n_vectors
            and self.support.min(initial=0) >= 0
            and self.dual_coef.shape == (max(1, n_classes - 1), n_vectors)
            and self.intercept.shape == (max(1, n_classes * (n_classes - 1) // 2),)
            and (self.remainders is None or self.remainders.shape == self.dual_coef.shape)
        )
        if self.kernel is not None:
            is_valid &= self.kernel.name in KERNELS and 0 <= self.kernel.degree < 2**63 and self.kernel.gamma >= 0
            is_valid &= vectors.shape == (n_vectors, len(self.kernel.centre)) and vectors.dtype == np.float64
            is_valid &= isinstance(vectors, np.ndarray | sparse.csr_array)
        if not is_valid:
            raise ValueError("The parts of this support vector machine do not fit together.")
        if sparse.issparse(vectors):
            vectors.check_format()

    def decide(self, X: Any, finish: Callable[[FloatTable], Array] = np.asarray) -> Array:
        """Apply `finish` to the decision values, of shape (n_samples, n_outputs), one block of rows at a time."""
        return self._by_blocks(X, lambda block: finish(self._sums(block) + self.intercept))

    def is_positive(self, X: Any) -> Bools:
        """Return ``decide(X) >= 0`` for a single output. Only the rows that float32 leaves in doubt get float64."""
        predictor = self._predictor
        if predictor is None or not predictor.suits_float32(X.shape[0]):
            return self.decide(X)[:, 0] >= 0
        values = self._by_blocks(X, lambda block: predictor.float32_decisions(block, self.intercept[0]))
        if len(doubtful := np.flatnonzero(np.isnan(values))):
            values[doubtful] = self.decide(X[doubtful])[:, 0]
        return values >= 0

    @cached_property
    def coef(self) -> Any:
        """The linear kernel's weights, of shape (n_outputs, n_features). They are sparse if that saves much memory."""
        assert self.kernel is not None
        coefficients, centring = self._coefficients, make_centring(self.kernel, self.support_vectors)
        vectors = centring.transform(self.support_vectors)
        weights = linear_weights(centring, vectors, coefficients)
        if self.remainders is None:
            return weights
        return weights + linear_weights(centring, vectors, sparse_coefficients(self.remainders, self.n_support))

    @cached_property
    def _coefficients(self) -> Coefficients:
        self.check()
        return sparse_coefficients(self.dual_coef, self.n_support)

    @cached_property
    def _predictor(self) -> KernelPredictor | None:
        if self.kernel is None or self.kernel.name == "linear":
            return None
        return KernelPredictor(self.kernel, self.support_vectors, self._coefficients)

    @cached_property
    def _transposed_coef(self) -> Any:
        is_large = sparse.issparse(self.coef) and self.coef.shape[0] * self.coef.shape[1] > 16 * _BLOCK_VALUES
        return self.coef.T.tocsr() if is_large else np.ascontiguousarray(_dense(self.coef.T))

    def _sums(self, X: Any) -> FloatTable:
        if self._predictor is not None:
            return self._predictor.sums(X)
        if self.kernel is None:
            return self._coefficients.apply(X.take(self.support, axis=1))
        return _dense((X if sparse.issparse(X) else np.ascontiguousarray(X, np.float64)) @ self._transposed_coef)

    def _by_blocks(self, X: Any, task: Callable[[Any], Array]) -> Array:
        if (n_rows := X.shape[0]) == 1:
            return task(X)
        is_sparse = sparse.issparse(X)
        block = _BLOCK_VALUES // max(len(self.intercept), X.nnz // n_rows if is_sparse else X.shape[1])
        if self._predictor is not None:  # A sparse block costs more to set up, so it may be larger.
            block = min(block, int(_BLOCK_COST * (2 if is_sparse else 1) / (1 + self._predictor.cost_per_row)))
        block = padded(max(1, block))
        if n_rows <= block:
            return task(X)
        with one_blas_thread():
            return np.concatenate(run_blocks(lambda start, stop: task(X[start:stop]), n_rows, block, thread_count()))


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
