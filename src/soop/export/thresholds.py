"""Thresholds for scikit-learn's exact trees, which round each value to float32 before they compare it.

All values that round to the same float32 therefore take the same branch. This matters only for the float32 that the
threshold itself rounds to. That float32 is sent to the side where soop sends the likeliest value that rounds to it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from soop.export.copies import column_name, refuse
from soop.model.trees.nodes import FEATURE_SHIFT, THRESHOLD
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Array, Bools, Floats, Ints

_FLOAT32 = np.finfo(np.float32)
_OR_CHECK = "and fit again, or pass rows to check the conversion on: to_sklearn(model, X)."
_MIN_DATE_SECONDS = 1e7  # of a date since 1970
_ROUNDING = 1e-12  # the relative error of a computed midpoint
_LAST_WHOLE_NUMBER = 2**24
# A column's thresholds must span so many float32 steps, or more where a step skips whole numbers.
_MIN_STEPS, _MIN_COARSE_STEPS = 2**8, 2**17


def float32_thresholds(model: Any, features: Ints, by_node: Floats, X: Any) -> Floats:
    """Return the thresholds `by_node`, moved where needed. NaN marks a categorical split.

    `X` is a validated matrix of rows that must reach the same leaves as in soop, or None.
    """
    splits = np.flatnonzero((features >= 0) & (abs(by_node) < np.finfo(np.float64).max))
    thresholds = by_node[splits]
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(np.float32).astype(np.float64)
    goes_left = _likeliest_values(thresholds, rounded) <= thresholds
    X = X.tocsc() if issparse(X) else X
    for column, nodes in _by_column(features[splits]):
        if X is None:
            _check_resolution(model, column, thresholds[nodes])
        else:
            values = np.r_[0, X[:, [column]].data] if issparse(X) else X[:, column]
            goes_left[nodes] = _sides_of_rows(np.sort(values), thresholds[nodes], rounded[nodes], goes_left[nodes])
    # A threshold moves only if it must, for the sake of tools that compare in float64.
    moved = by_node.copy()
    below = np.nextafter(rounded, -np.inf)
    moved[splits] = np.where(goes_left, np.maximum(thresholds, rounded), np.minimum(thresholds, below))
    return moved


def check_for_dates(model: Any, trees: Trees) -> None:
    """Refuse a model that may be on dates alone: soop reads those as seconds, and scikit-learn as raw ticks."""
    if model._schema is None:
        return
    tests, values = trees.nodes["test"], trees.nodes["value"]
    thresholds = values[(tests & THRESHOLD != 0) & (tests >> FEATURE_SHIFT < model.n_features_in_)]
    if np.isfinite(thresholds).any() and abs(thresholds).min() > _MIN_DATE_SECONDS:
        refuse(
            model, f"its only numeric columns may be dates, which it reads otherwise. Make them numbers, {_OR_CHECK}"
        )


def _by_column(features: Ints) -> Iterator[tuple[int, Ints]]:
    order = features.argsort()
    columns, starts = np.unique(features[order], return_index=True)
    return zip(columns.tolist(), np.split(order, starts[1:]), strict=False)


def _likeliest_values(thresholds: Floats, rounded: Floats) -> Floats:
    """Return the float32 itself, unless the threshold is a short decimal, such as 0.2 between 0.1 and 0.3."""
    with np.errstate(all="ignore"):
        n_decimals = 6 - np.floor(np.log10(abs(thresholds)))  # for seven digits in all
        scales = 10.0**n_decimals
        decimals = np.where(n_decimals >= 0, np.rint(thresholds * scales) / scales, np.nan)
    is_decimal = abs(decimals - thresholds) <= _ROUNDING * abs(thresholds)
    return np.where(is_decimal & ~_are_float32_midpoints(thresholds), decimals, rounded)


def _sides_of_rows(values: Array, thresholds: Floats, rounded: Floats, otherwise: Bools) -> Bools:
    """Return whether each threshold's float32 goes left. The values decide if they share it on only one side."""
    values = np.r_[np.nan, values, np.nan]
    indices = values[1:].searchsorted(thresholds, "right")
    with np.errstate(over="ignore"):
        has_left, has_right = (values[indices + side].astype(np.float32) == rounded for side in (0, 1))
    return np.where(has_left == has_right, otherwise, has_left)


def _check_resolution(model: Any, column: int, thresholds: Floats) -> None:
    """Refuse a column whose values float32 may not tell apart. Without rows, only the thresholds can show that."""
    sizes, span = abs(thresholds), thresholds.max() - thresholds.min()
    largest = sizes.max()
    is_in_range = largest <= _FLOAT32.max and not ((sizes > 0) & (sizes < _FLOAT32.tiny)).any()
    n_steps = span / float(np.spacing(np.float32(largest))) if is_in_range else 0
    if largest >= _LAST_WHOLE_NUMBER:
        is_blurred = n_steps < _MIN_COARSE_STEPS
    else:
        is_narrow = n_steps < _MIN_STEPS and span > _ROUNDING * largest
        is_blurred = is_narrow and not _are_float32_midpoints(thresholds).all()
    if is_blurred or not is_in_range:
        refuse(
            model,
            f"its trees round rows to float32, which may not tell apart the values of column "
            f"{column_name(model, column)} on either side of {float(thresholds[sizes.argmax()])!r}. "
            f"Shift or scale that column, {_OR_CHECK}",
        )


def _are_float32_midpoints(thresholds: Floats) -> Bools:
    """A midpoint of two float32 values has zeros in the last bits of a float64."""
    return thresholds.view(np.uint64) % 2**20 == 0
