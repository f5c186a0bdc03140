"""A fitted support vector machine: one output, or one for each pair of classes."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from soop.model.svm.expansion import Expansion
from soop.model.svm.normals import normals_of
from soop.model.svm.placement import make_placement, place
from soop.model.svm.points import KERNELS, Kernel
from soop.model.svm.terms import Terms, list_terms, weighted_sums
from soop.model.svm.tiles import padded
from soop.runtime.arrays import Array, Bools, Floats, FloatTable, Int32s
from soop.runtime.linalg.blas import one_blas_thread
from soop.runtime.parallel.threads import run_blocks, thread_count

_BLOCK_COST = 3e8  # multiply-adds: a few milliseconds
_BLOCK_VALUES = 2**19  # of input or output, so that a block stays in the cache


@dataclass
class KernelMachine:
    """The layout is LIBSVM's. Support vectors are sorted by class, `counts` of each, and a regression has one class.

    A vector of class `a` has its coefficient against class `b` in row `b - (b > a)` of `coefficients`.
    """

    kernel: Kernel | None  # None if the rows to predict are kernel values against the training rows
    support: Int32s
    vectors: Any
    counts: Int32s
    coefficients: FloatTable
    intercepts: Floats
    remainders: FloatTable | None = None  # what float64 rounds off the coefficients, where a linear kernel needs it

    def __getstate__(self) -> dict[str, Any]:
        """Whatever a kernel indexes with is derived again, from checked fields."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def check(self) -> None:
        n_classes, n_vectors = len(self.counts), len(self.support)
        sound = (
            self.counts.min() >= 0
            and self.counts.sum() == n_vectors
            and self.support.min(initial=0) >= 0
            and self.coefficients.shape == (max(1, n_classes - 1), n_vectors)
            and self.intercepts.shape == (max(1, n_classes * (n_classes - 1) // 2),)
            and (self.remainders is None or self.remainders.shape == self.coefficients.shape)
        )
        if self.kernel is not None:
            sound &= self.kernel.name in KERNELS and 0 <= self.kernel.degree < 2**63 and self.kernel.gamma >= 0
            sound &= self.vectors.shape == (n_vectors, len(self.kernel.centre)) and self.vectors.dtype == np.float64
            sound &= isinstance(self.vectors, np.ndarray | sparse.csr_array)
        if not sound:
            raise ValueError("The parts of this support vector machine do not fit together.")
        if sparse.issparse(self.vectors):
            self.vectors.check_format()

    def decide(self, X: Any, finish: Callable[[FloatTable], Array] = np.asarray) -> Array:
        """`finish` of the decision values, which have a column for each output and exist a block at a time."""
        return self._by_blocks(X, lambda block: finish(self._sums(block) + self.intercepts))

    def is_positive(self, X: Any) -> Bools:
        """`decide(X) >= 0` for a machine with one output. Only the rows that float32 leaves in doubt get float64."""
        expansion = self._expansion
        if expansion is None or not expansion.suits_float32(X.shape[0]):
            return self.decide(X)[:, 0] >= 0
        values = self._by_blocks(X, lambda block: expansion.rough_values(block, self.intercepts[0]))
        if len(doubtful := np.flatnonzero(np.isnan(values))):
            values[doubtful] = self.decide(X[doubtful])[:, 0]
        return values >= 0

    @cached_property
    def normals(self) -> Any:
        """The linear kernel's weights, with a row for each output. They are sparse if that saves much memory."""
        assert self.kernel is not None
        terms, placement = self._terms, make_placement(self.kernel, self.vectors)
        points = place(placement, self.vectors)
        normals = normals_of(placement, points, terms)
        if self.remainders is None:
            return normals
        return normals + normals_of(placement, points, list_terms(self.remainders, self.counts))

    @cached_property
    def _terms(self) -> Terms:
        self.check()
        return list_terms(self.coefficients, self.counts)

    @cached_property
    def _expansion(self) -> Expansion | None:
        if self.kernel is None or self.kernel.name == "linear":
            return None
        return Expansion(self.kernel, self.vectors, self._terms)

    @cached_property
    def _directions(self) -> Any:
        """`normals` transposed, and dense unless that is large."""
        normals = self.normals
        stays_sparse = sparse.issparse(normals) and normals.shape[0] * normals.shape[1] > 16 * _BLOCK_VALUES
        return normals.T.tocsr() if stays_sparse else np.ascontiguousarray(_dense(normals.T))

    def _sums(self, X: Any) -> FloatTable:
        if self._expansion is not None:
            return self._expansion.sums(X)
        if self.kernel is None:
            return weighted_sums(X.take(self.support, axis=1), self._terms)
        return _dense((X if sparse.issparse(X) else np.ascontiguousarray(X, np.float64)) @ self._directions)

    def _by_blocks(self, X: Any, task: Callable[[Any], Array]) -> Array:
        if (n_rows := X.shape[0]) == 1:
            return task(X)
        is_sparse = sparse.issparse(X)
        block = _BLOCK_VALUES // max(len(self.intercepts), X.nnz // n_rows if is_sparse else X.shape[1])
        if self._expansion is not None:  # a sparse block costs more to set up
            block = min(block, int(_BLOCK_COST * (2 if is_sparse else 1) / (1 + self._expansion.cost_per_row)))
        block = padded(max(1, block))
        if n_rows <= block:
            return task(X)
        with one_blas_thread():
            return np.concatenate(run_blocks(lambda start, stop: task(X[start:stop]), n_rows, block, thread_count()))


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
