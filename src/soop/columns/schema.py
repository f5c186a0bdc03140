"""Which columns are categorical, what their categories are, and a table as a matrix of numbers and codes."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_pandas_dataframe

from soop.columns.frames import is_frame
from soop.columns.series import series_of
from soop.runtime.arrays import Array, Bools, Ints

_FEW_ROWS = 16  # up to here, one conversion to objects is quicker than fetching each column


@dataclass(frozen=True)
class Schema:
    """`categories` has the categories of each categorical column in the order of their codes, and None elsewhere."""

    categories: tuple[Array | None, ...]

    @property
    def is_categorical(self) -> Bools:
        return np.array([categories is not None for categories in self.categories])

    @property
    def n_categories(self) -> Ints:
        """Per column; -1 for numbers."""
        return np.array([-1 if categories is None else len(categories) for categories in self.categories])

    @cached_property
    def _codes(self) -> list[dict[Any, int] | None]:
        return [
            None if found is None else {level: code for code, level in enumerate(found)} for found in self.categories
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.categories,)

    def select(self, columns: Ints) -> "Schema":
        """The schema of some of the columns."""
        return Schema(tuple(self.categories[column] for column in columns))

    def extended(self, other: "Schema") -> "Schema":
        """This schema, with the categories that only `other` has put after its own."""
        if not np.array_equal(self.is_categorical, other.is_categorical):
            raise ValueError("A warm start needs the same numeric and categorical columns as the first fit.")
        return Schema(
            tuple(
                None if codes is None or more is None else _objects(list(codes | dict.fromkeys(more)))
                for codes, more in zip(self._codes, other.categories, strict=True)
            )
        )

    def encode(self, table: Any) -> Array:
        """Categories match by value. A missing or unknown one becomes NaN."""
        matrix = np.empty(table.shape, order="F")
        if len(table) <= _FEW_ROWS and (is_frame(table) or table.dtype.kind not in "Mm"):
            cells = table.to_numpy(object) if is_pandas_dataframe(table) else table
            try:
                for row, values in enumerate(cells.rows() if is_frame(cells) else cells.tolist()):
                    matrix[row] = [
                        value if codes is None or value is None or value != value else codes[value]
                        for value, codes in zip(values, self._codes, strict=True)
                    ]
                return matrix
            except (KeyError, TypeError, ValueError):
                pass  # an unknown category, a date, pd.NA or a mistake: the general path knows which
        for index, (series, codes) in enumerate(zip(series_of(table), self._codes, strict=True)):
            matrix[:, index] = series.numbers() if codes is None else series.coded(codes)
        return matrix

    def _check_loaded(self) -> None:
        if any(categories is not None and categories.ndim != 1 for categories in self.categories):
            raise ValueError("a column's categories are not a row")
        for categories in self.categories:
            tuple(map(hash, () if categories is None else categories))


def learn_schema(table: Any, categorical_features: Any) -> Schema:
    """The schema of a frame or a two-dimensional array, with `categorical_features` as scikit-learn spells it."""
    columns = list(series_of(table))
    if isinstance(categorical_features, str):
        chosen = [is_frame(table) and series.holds_categories() for series in columns]
    else:
        chosen = _chosen(table, categorical_features).tolist()
    pairs = zip(columns, chosen, strict=True)
    return Schema(tuple(_objects(series.categories()) if is_chosen else None for series, is_chosen in pairs))


def needs_schema(X: Any, categorical_features: Any) -> bool:
    """Whether `X` may be more than a matrix of numbers."""
    if not (categorical_features is None or isinstance(categorical_features, str)):
        return (len(categorical_features) > 0 and bool(_chosen(X, categorical_features).any())) or is_frame(X)
    if is_pandas_dataframe(X):
        return any(dtype.kind not in "fiub" or isinstance(dtype, pd.CategoricalDtype) for dtype in X.dtypes)
    return is_frame(X) and not all(dtype.is_integer() or dtype.is_float() for dtype in X.dtypes)


def _chosen(table: Any, wanted: Any) -> Bools:
    n_columns = np.shape(table)[1] if not is_frame(table) else table.shape[1]
    entries = [] if wanted is None else list(wanted)
    if entries and all(isinstance(entry, bool | np.bool_) for entry in entries):
        if len(entries) != n_columns:
            raise ValueError(
                f"categorical_features set as a boolean mask must have shape (n_features,), got: ({len(entries)},)"
            )
        return np.array(entries)
    if entries and all(isinstance(entry, str) for entry in entries):
        entries = _positions(table, entries)
    if not all(isinstance(entry, Integral) for entry in entries):
        dtype = np.asarray(wanted).dtype
        kinds = ", ".join(sorted({type(entry).__name__ for entry in entries})) if dtype.kind == "O" else dtype.name
        raise ValueError(f"categorical_features must be an array-like of bool, int or str, got: {kinds}.")
    if not all(0 <= entry < n_columns for entry in entries):
        raise ValueError("categorical_features set as integer indices must be in [0, n_features - 1]")
    return np.isin(np.arange(n_columns), entries)


def _positions(table: Any, names: list[str]) -> list[int]:
    if not is_frame(table):
        raise ValueError(
            "categorical_features should be passed as an array of integers or as a boolean mask "
            "when the model is fitted on data without feature names."
        )
    positions = {name: index for index, name in enumerate(table.columns)}
    for name in names:
        if name not in positions:
            raise ValueError(
                f"categorical_features has an item value '{name}' which is not a valid feature name of the "
                f"training data. Observed feature names: {list(positions)}"
            )
    return [positions[name] for name in names]


def _objects(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))
