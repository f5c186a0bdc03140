"""The features of a partial dependence: their columns, their grids of values, and tables that hold those values."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse
from sklearn.utils import check_array

from soop.columns.frames import as_known_frame, is_frame
from soop.compat.scikit_learn import HAS_LINEAR_GRID_QUANTILES
from soop.runtime.arrays import Array, Bools, Floats


def as_table(X: Any) -> Any:
    """Return a data frame, an array or a CSC matrix. A list of mixed rows keeps its numbers as numbers."""
    if is_frame(X := as_known_frame(X)):
        if 0 in X.shape:
            raise ValueError(f"X has shape {X.shape}, but at least one row and one column are required.")
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size:
        return X
    is_mixed = not hasattr(X, "shape") and np.asarray(X).dtype.kind in "US"
    return check_array(X, accept_sparse="csc", dtype=object if is_mixed else None, ensure_all_finite=False)


def names_of(X: Any, feature_names: Any) -> list[Any]:
    if feature_names is None:
        return list(X.columns) if is_frame(X) else [f"x{column}" for column in range(X.shape[1])]
    names = feature_names.tolist() if hasattr(feature_names, "tolist") else list(feature_names)
    if len(set(names)) < len(names):
        raise ValueError("feature_names should not contain duplicates.")
    return names


def find_columns(features: Any, names: list[Any], X: Any) -> list[int]:
    """Return the positions for one name or position, a list of them, or a boolean mask."""
    listed = list(features) if np.iterable(features) and not isinstance(features, str) else [features]
    if listed and all(isinstance(flag, bool | np.bool_) for flag in listed):
        if len(listed) != X.shape[1]:
            raise ValueError(f"A boolean mask of features has {len(listed)} entries, but X has {X.shape[1]} columns.")
        return np.flatnonzero(listed).tolist()
    return [_find_column(feature, names, X) for feature in listed]


def _find_column(feature: Any, names: list[Any], X: Any) -> int:
    if isinstance(feature, str):
        for known in (names, names_of(X, None)):
            if feature in known:
                return known.index(feature)
        raise ValueError(f"Feature {feature!r} not in feature_names, nor among the columns of X.")
    if not isinstance(feature, Integral):
        raise ValueError(f"Each entry in features must be either an int, or a string for a name. Got {feature!r}.")
    if not 0 <= int(feature) < X.shape[1]:
        raise ValueError(f"all features must be in [0, {X.shape[1] - 1}]. Got {feature}.")
    return int(feature)


def categorical_mask(categorical_features: Any, names: list[Any], X: Any) -> Bools:
    mask = np.zeros(X.shape[1], bool)
    if categorical_features is not None:
        mask[find_columns(categorical_features, names, X)] = True
    return mask


def sorted_column(X: Any, column: int) -> tuple[Array, bool]:
    """Return the column's values in order, and whether any are missing. Those that are not numbers come only once."""
    if is_pandas_dataframe(X):
        series = X.iloc[:, column]
        values = np.asarray(series.dt.tz_convert(None) if isinstance(series.dtype, pd.DatetimeTZDtype) else series)
    elif is_frame(X):
        values = np.asarray(X.to_series(column))
    else:
        values = X[:, [column]].toarray()[:, 0] if sparse.issparse(X) else X[:, column]
    if has_missing := bool((is_missing := pd.isna(values)).any()):
        values = values[~is_missing]
    if values.dtype.kind == "O":
        values = pd.Series(values, dtype=object).infer_objects().to_numpy()
    if values.dtype.kind == "O":
        values = pd.unique(values)
        if len({isinstance(value, str) for value in values}) > 1:
            raise ValueError(f"The column #{column} contains mixed data types, which have no order. Use custom_values.")
    return np.sort(values), has_missing


def quantiles(ascending: Array, levels: Any) -> Floats:
    """Return the quantiles that scikit-learn takes: NumPy's linear ones, or before 1.10 those of Cunnane."""
    last, levels = len(ascending) - 1, np.asarray(levels)
    positions = last * levels if HAS_LINEAR_GRID_QUANTILES else np.clip((last + 1.2) * levels - 0.6, 0, last)
    below, above = (ascending[round_to(positions).astype(int)].astype(np.float64) for round_to in (np.floor, np.ceil))
    return below + positions % 1 * (above - below)


def grid_values(X: Any, column: int, *, is_categorical: bool, percentiles: Sequence[float], resolution: int) -> Array:
    """Return a column's distinct values if they are few or categories, and otherwise evenly spaced ones."""
    values, has_missing = sorted_column(X, column)
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    is_categorical |= is_pandas_dataframe(X) and isinstance(X.dtypes.iloc[column], pd.CategoricalDtype)
    if is_categorical or values.dtype.kind not in "fiumM" or np.count_nonzero(is_new) + has_missing < resolution:
        distinct = values[is_new]
        if not has_missing or values.dtype.kind in "mM":
            return distinct
        return np.append(distinct if values.dtype.kind in "fiu" else distinct.astype(object), np.nan)
    numbers = values.view(np.int64) if values.dtype.kind in "mM" else values[np.isfinite(values)]
    low, high = quantiles(numbers, percentiles) if len(numbers) else (0, 0)
    if low == high:
        raise ValueError(
            f"percentiles are too close to each other: both are {low:g} in column {column}. Choose some that are "
            "further apart, or give custom_values."
        )
    spaced = np.linspace(low, high, resolution)
    return spaced.astype(np.int64).view(values.dtype) if values.dtype.kind in "mM" else spaced


def custom_grids(custom_values: Mapping[Any, Any] | None, names: list[Any], X: Any) -> dict[int, Array]:
    grids = {}
    for feature, given in (custom_values or {}).items():
        values = np.asarray(given)
        if values.ndim != 1:
            raise ValueError(
                "The custom grid for some features is not a one-dimensional array. "
                f"Feature {feature}: {values.ndim} dimensions"
            )
        if not len(values):
            raise ValueError(f"The custom grid for the feature {feature!r} is empty.")
        grids[_find_column(feature, names, X)] = np.asarray(given, object) if values.dtype.kind == "U" else values
    return grids


def editable_copy(X: Any, axes: Sequence[Array]) -> Any:
    """Return a table for `set_column`. An array's dtype is widened if it would round the values of `axes`."""
    if not isinstance(X, np.ndarray):
        return X.copy(deep=False) if is_pandas_dataframe(X) else X
    is_kept = X.dtype.kind == "f" and all(axis.dtype.kind in "fiub" for axis in axes)
    return X.astype(X.dtype if is_kept else np.result_type(X, *axes))


def set_column(table: Any, column: int, values: Array) -> Any:
    """Return the table with a column replaced. It may be changed in place."""
    if isinstance(table, np.ndarray):
        table[:, column] = values
        return table
    if sparse.issparse(table):
        return sparse.hstack([table[:, :column], sparse.csc_array(values[:, None]), table[:, column + 1 :]], "csc")
    if not is_pandas_dataframe(table):
        old = table.to_series(column)
        if old.dtype.is_numeric():
            return table.with_columns(type(old)(old.name, values))
        cells = pd.Series(values, dtype=object).where(pd.notna(values), None).tolist()
        return table.with_columns(type(old)(old.name, cells, old.dtype))
    dtype = table.dtypes.iloc[column]
    if isinstance(dtype, pd.CategoricalDtype):  # a custom value may be a new category
        unseen = pd.Index(pd.unique(values)).dropna().difference(dtype.categories)
        dtype = pd.CategoricalDtype(dtype.categories.append(unseen), dtype.ordered) if len(unseen) else dtype
    elif isinstance(dtype, pd.DatetimeTZDtype):  # the grid is in UTC
        values = pd.to_datetime(values, utc=True).tz_convert(dtype.tz)
    elif dtype.kind in "iub" and values.dtype.kind not in "iub":
        dtype = None
    table.isetitem(column, pd.Series(values, table.index, dtype))
    return table
