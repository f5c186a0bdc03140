"""Kernels that are Python functions. Their rows may be anything, such as a list of strings."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from soop.engine.svm.callable_solver import CallableKernel
from soop.runtime.arrays import FloatTable, Ints

PythonKernel = Callable[[Any, Any], Any]


def training_values(kernel: PythonKernel, X: Any, max_bytes: int) -> FloatTable | CallableKernel:
    """Return the whole kernel matrix if it fits in `max_bytes`, and otherwise a way to compute parts of it."""
    n_rows = _count(X)
    if 8 * n_rows**2 <= max_bytes:
        return _call(kernel, X, X)
    X = X.tocsr() if sparse.issparse(X) else X
    return CallableKernel((n_rows, n_rows), lambda left, right: _call(kernel, _take(X, left), _take(X, right)))


def prediction_values(kernel: PythonKernel, X: Any, training_rows: Any, max_bytes: int) -> Iterator[FloatTable]:
    """Yield the kernel values against the training rows, one block of rows at a time."""
    n_rows, block = _count(X), max(1, max_bytes // (8 * _count(training_rows)))
    if n_rows <= block:
        yield _call(kernel, X, training_rows)
        return
    X = X.tocsr() if sparse.issparse(X) else X
    for start in range(0, n_rows, block):
        yield _call(kernel, _take(X, np.arange(start, min(start + block, n_rows))), training_rows)


def _count(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def _take(X: Any, rows: Ints) -> Any:
    return getattr(X, "iloc", X)[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def _call(kernel: PythonKernel, left: Any, right: Any) -> FloatTable:
    values, shape = kernel(left, right), (_count(left), _count(right))
    values = np.ascontiguousarray(values.toarray() if sparse.issparse(values) else values, dtype=np.float64)
    if values.shape != shape:
        raise ValueError(f"The kernel returned a matrix of shape {values.shape} where {shape} was expected.")
    if not np.isfinite(values).all():
        raise ValueError("The kernel returned NaN or infinity.")
    return values
