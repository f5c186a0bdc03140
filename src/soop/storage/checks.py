"""The pieces of `_check_loaded` methods. Each raises `ValueError`, and `owner` is the instance that is checked."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from soop.runtime.arrays import Array, Floats
from soop.storage.annotations import conforms
from soop.storage.errors import require

__all__ = [
    "check_compressed",
    "check_draws",
    "check_floats",
    "check_member",
    "check_types",
    "count_classes",
    "lies_within",
    "require",
]


def check_types(owner: Any, **annotations: Any) -> None:
    """Check the types of fields that the class does not annotate."""
    for name, annotation in annotations.items():
        require(name in vars(owner), f"it lacks {name}")
        require(conforms(vars(owner)[name], annotation), f"{name} has the wrong type")


def check_floats(owner: Any, **shapes: tuple[int, ...]) -> None:
    check_types(owner, **dict.fromkeys(shapes, np.ndarray))
    for name, shape in shapes.items():
        array = vars(owner)[name]
        require(array.dtype == np.float64 and array.shape == shape, f"{name} is not a float array of shape {shape}")


def count_classes(classes: Any) -> int:
    require(type(classes) is np.ndarray and classes.ndim == 1 and len(classes), "classes_ is not an array of labels")
    return len(classes)


def lies_within(indices: Any, stop: int) -> bool:
    """Whether `indices` is a row of whole numbers from 0 to below `stop`."""
    indices = np.asarray(indices)
    return indices.ndim == 1 and indices.dtype.kind in "iuf" and ((indices >= 0) & (indices < stop)).all().item()


def check_compressed(values: Array, indices: Array, indptr: Array) -> None:
    """Check what SciPy's `check_format` leaves out: it ignores the indptr of a matrix that claims to be empty."""
    is_typed = indptr.dtype.kind == indices.dtype.kind == "i" and values.dtype.kind in "fiub"
    require(is_typed and indptr.ndim == 1 and len(indptr), "a sparse matrix has parts of the wrong type")
    require(indptr[-1] == len(indices) and (indptr[:-1] <= indptr[1:]).all(), "a sparse matrix is out of order")


def check_member(member: Any, *, classifies: bool, n_columns: int | None, methods: Iterable[str] = ()) -> None:
    """Check that a member, which has passed its own checks, suits the ensemble that holds it."""
    is_usable = isinstance(member, BaseEstimator) and all(hasattr(member, name) for name in ("predict", *methods))
    require(is_usable and is_classifier(member) == classifies, "a member is the wrong kind of estimator")
    require(hasattr(member, "n_features_in_"), "a member is not fitted")
    require(n_columns in (None, member.n_features_in_), "a member has other columns than it is given")
    if classifies:
        count_classes(member.classes_)


def check_draws(n_rows: int, n_draws: int, weights: Floats | None) -> None:
    """Check the numbers from which a member's bootstrap sample is drawn again."""
    require(0 < n_rows < 2**31 and n_draws >= 0, "the number of rows or draws is out of range")
    if weights is not None:
        is_valid = weights.shape == (n_rows,) and weights.min() >= 0 and 0 < weights.max() < np.inf
        require(is_valid, "the weights of the rows are out of range")
