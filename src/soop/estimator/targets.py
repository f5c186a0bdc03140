"""Validation and encoding of the target, `y`."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from soop.runtime.arrays import Array, Int32s


def target_array(estimator: Any, y: Any, n_rows: int, *, multi_output: bool = False) -> Array:
    """`y` as an array with one entry per row, or with `multi_output` one row of entries."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if issparse(y):
        raise ValueError("sparse multilabel-indicator for y is not supported: pass y.toarray().")
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"):
        y = check_array(_unboxed(y), ensure_2d=False, dtype=None, ensure_all_finite=False, input_name="y")
        if not multi_output:
            y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: X has {n_rows}, y {len(y)}.")
    if y.dtype.kind == "f":
        _require_finite(y)
    return y


def _unboxed(y: Any) -> Any:
    """Booleans and integers as such, where `check_array` would leave objects or turn a nullable dtype into floats."""
    if not hasattr(y, "__array__"):
        return y
    values = np.asarray(y)
    if values.dtype.kind == "O" and all(isinstance(value, bool | np.bool_) for value in values.flat):
        return values.astype(bool)
    return values if values.dtype.kind in "iub" else y


def regression_target(estimator: Any, y: Any, n_rows: int, *, multi_output: bool = False) -> Array:
    y = target_array(estimator, y, n_rows, multi_output=multi_output)
    try:
        numbers = np.ascontiguousarray(y, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{type(estimator).__name__} needs a number in every row of y: {error}") from None
    if y.dtype.kind != "f":
        _require_finite(numbers)
    return numbers


def encode_classes(labels: Array) -> tuple[Array, Int32s]:
    """The sorted classes of one column of `target_array`, and each row's index into them."""
    if labels.dtype.kind == "i" and labels.min() >= 0 and labels.max() < max(len(labels), 256):
        present = np.bincount(labels) > 0
        return np.flatnonzero(present).astype(labels.dtype), (np.cumsum(present, dtype=np.int32) - 1)[labels]
    if labels.dtype.kind == "O":
        return _encode_objects(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if labels.dtype.kind == "f" and (classes != np.floor(classes)).any():
        check_classification_targets(labels)
    return classes, codes.astype(np.int32)


def _encode_objects(labels: Array) -> tuple[Array, Int32s]:
    """Factorize by hashing first, because sorting every row's Python string can take longer than the fit."""
    from pandas import factorize

    codes, distinct = factorize(labels)
    if codes.min() < 0:
        raise ValueError(f"Input y contains NaN or None, first in row {codes.argmin()}.")
    if not all(isinstance(label, str) for label in distinct):
        raise ValueError("Unknown label type: y holds objects that are not all strings. Give it one plain dtype.")
    order = np.argsort(distinct)
    return distinct[order], np.argsort(order).astype(np.int32)[codes]


def _require_finite(y: Array) -> None:
    if not np.isfinite(y).all():
        cause = "NaN" if np.isnan(y).any() else "infinity"
        raise ValueError(f"Input y contains {cause}, first in row {np.argwhere(~np.isfinite(y))[0, 0]}.")
