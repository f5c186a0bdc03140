"""Thresholds for scikit-learn's exact trees, which round each row to float32 before they compare it.

All values that round to one float32 go the same way there. That matters only for the float32 that the threshold
itself rounds to, its *cell*. The cell is sent where soop sends the value that is most likely to turn up in it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from soop.export.twins import column_name, refuse
from soop.model.trees.nodes import FEATURE_SHIFT, THRESHOLD
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Array, Bools, Floats, Ints

_SINGLE = np.finfo(np.float32)
_OR_CHECK = "and fit again, or pass rows to check the conversion on: to_sklearn(model, X)."
_FEWEST_SECONDS = 1e7  # of a date since 1970
_ROUNDING = 1e-12  # relative; what taking a midpoint may leave
_LAST_WHOLE_NUMBER = 2**24
# A column's thresholds must span so many float32 steps, or more where a step skips whole numbers.
_FEWEST_STEPS, _FEWEST_COARSE_STEPS = 2**8, 2**17


def single_thresholds(model: Any, features: Ints, thresholds: Floats, X: Any) -> Floats:
    """By node; NaN marks a categorical split. `X` is a checked matrix of rows that must keep their way, or None."""
    splits = np.flatnonzero((features >= 0) & (abs(thresholds) < np.finfo(np.float64).max))
    cuts = thresholds[splits]
    with np.errstate(over="ignore"):
        cells = cuts.astype(np.float32).astype(np.float64)
    goes_left = _likeliest(cuts, cells) <= cuts
    X = X.tocsc() if issparse(X) else X
    for column, own in _by_column(features[splits]):
        if X is None:
            _check_resolution(model, column, cuts[own])
        else:
            values = np.r_[0, X[:, [column]].data] if issparse(X) else X[:, column]
            goes_left[own] = _as_rows_go(np.sort(values), cuts[own], cells[own], goes_left[own])
    # A threshold moves only if it must, for the sake of tools that compare in float64.
    moved = thresholds.copy()
    moved[splits] = np.where(goes_left, np.maximum(cuts, cells), np.minimum(cuts, np.nextafter(cells, -np.inf)))
    return moved


def check_for_dates(model: Any, trees: Trees) -> None:
    """soop counts dates in seconds. scikit-learn refuses them beside numbers, but alone reads their raw ticks."""
    if model._schema is None:
        return
    tests, values = trees.nodes["test"], trees.nodes["value"]
    cuts = values[(tests & THRESHOLD != 0) & (tests >> FEATURE_SHIFT < model.n_features_in_)]
    if np.isfinite(cuts).any() and abs(cuts).min() > _FEWEST_SECONDS:
        refuse(
            model, f"its only numeric columns may be dates, which it reads otherwise. Make them numbers, {_OR_CHECK}"
        )


def _by_column(features: Ints) -> Iterator[tuple[int, Ints]]:
    order = features.argsort()
    columns, starts = np.unique(features[order], return_index=True)
    return zip(columns.tolist(), np.split(order, starts[1:]), strict=False)


def _likeliest(cuts: Floats, cells: Floats) -> Floats:
    """The float32 itself, unless the cut is a short decimal, as midway between 0.1 and 0.3: other rows hold 0.2."""
    with np.errstate(all="ignore"):
        places = 6 - np.floor(np.log10(abs(cuts)))  # for seven digits in all
        decimals = np.where(places >= 0, np.rint(cuts * 10.0**places) / 10.0**places, np.nan)
    return np.where(~_are_from_singles(cuts) & (abs(decimals - cuts) <= _ROUNDING * abs(cuts)), decimals, cells)


def _as_rows_go(values: Array, cuts: Floats, cells: Floats, otherwise: Bools) -> Bools:
    values = np.r_[np.nan, values, np.nan]
    places = values[1:].searchsorted(cuts, "right")
    with np.errstate(over="ignore"):
        has_left, has_right = (values[places + side].astype(np.float32) == cells for side in (0, 1))
    return np.where(has_left == has_right, otherwise, has_left)


def _check_resolution(model: Any, column: int, cuts: Floats) -> None:
    """The training rows are gone, so the thresholds must tell whether float32 would blur them."""
    sizes, span = abs(cuts), cuts.max() - cuts.min()
    largest = sizes.max()
    is_in_range = largest <= _SINGLE.max and not ((sizes > 0) & (sizes < _SINGLE.tiny)).any()
    n_steps = span / float(np.spacing(np.float32(largest))) if is_in_range else 0
    if largest >= _LAST_WHOLE_NUMBER:
        is_blurred = n_steps < _FEWEST_COARSE_STEPS
    else:
        is_blurred = n_steps < _FEWEST_STEPS and span > _ROUNDING * largest and not _are_from_singles(cuts).all()
    if is_blurred or not is_in_range:
        refuse(
            model,
            f"its trees round rows to float32, which may not tell apart the values of column "
            f"{column_name(model, column)} on either side of {float(cuts[sizes.argmax()])!r}. Shift or scale that "
            f"column, {_OR_CHECK}",
        )


def _are_from_singles(cuts: Floats) -> Bools:
    """A midpoint of two float32 values leaves the last bits of a float64 unused."""
    return cuts.view(np.uint64) % 2**20 == 0
