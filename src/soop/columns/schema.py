"""The schema of a plain estimator: which columns are categorical, and how the others are written."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_pandas_dataframe

from soop.columns.categories import CategoryEncoder, ValueCounts
from soop.columns.errors import ColumnError, ColumnWarning
from soop.columns.formats import NUMBER, Format, infer_reading
from soop.columns.frames import is_frame
from soop.columns.series import Series, series_of
from soop.columns.spelling import counted, quoted
from soop.runtime.arrays import Array, Bools, Ints
from soop.runtime.warning import warn_caller

_FEW_ROWS = 16  # up to here, one conversion to objects is quicker than fetching each column


@dataclass(frozen=True)
class Schema:
    """Turns a table into a matrix of numbers and category codes, with one column for each of the table's."""

    categories: tuple[Array | None, ...]  # in the order of their codes; None for a column of numbers or dates
    formats: tuple[Format | None, ...]  # None for a categorical column, and where an old model file does not say
    n_rows: int  # of the training table

    @property
    def is_categorical(self) -> Bools:
        return np.array([categories is not None for categories in self.categories])

    @property
    def n_categories(self) -> Ints:
        """For each column, its number of categories, or -1 if it holds numbers."""
        return np.array([-1 if categories is None else len(categories) for categories in self.categories])

    @cached_property
    def _encoders(self) -> list[CategoryEncoder | None]:
        return [None if categories is None else CategoryEncoder(categories) for categories in self.categories]

    @cached_property
    def _reads_like_float(self) -> bool:
        """Whether every cell that `float` accepts means what `float` makes of it."""
        return all(format.type == "number" and format.style != "comma" for format in self.formats if format)

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.categories, self.formats, self.n_rows)

    def select(self, columns: Ints) -> "Schema":
        """The schema of some of the columns."""
        return Schema(tuple(self.categories[i] for i in columns), tuple(self.formats[i] for i in columns), self.n_rows)

    def extended(self, other: "Schema") -> "Schema":
        """This schema, with the categories that only `other` has put after its own."""
        if not np.array_equal(self.is_categorical, other.is_categorical):
            raise ValueError("A warm start needs the same numeric and categorical columns as the first fit.")
        categories = (
            None if own is None or more is None else _objects(list(dict.fromkeys([*own, *more])))
            for own, more in zip(self.categories, other.categories, strict=True)
        )
        return replace(self, categories=tuple(categories))

    def union(self, other: "Schema") -> "Schema":
        """The schema of two partitions of a table. A column is categorical if it is so in either."""
        categories, formats = [], []
        for index in range(len(self.categories)):
            known = [each for schema in (self, other) if (each := schema.categories[index]) is not None]
            categories.append(_objects(Series(index, np.concatenate(known)).categories()) if known else None)
            found = [format for schema in (self, other) if (format := schema.formats[index]) is not None]
            formats.append(None if known else max(found, key=lambda format: (format.has_words, format.style)))
        return Schema(tuple(categories), tuple(formats), self.n_rows + other.n_rows)

    def encode(self, table: Any) -> Array:
        """The float matrix, in which a missing value or an unseen category is NaN."""
        matrix = np.empty(table.shape, order="F")
        if len(table) <= _FEW_ROWS and self._reads_like_float and (is_frame(table) or table.dtype.kind not in "Mm"):
            cells: Any = _cells(table) if isinstance(table, pd.DataFrame) else table
            try:
                for row, values in enumerate(cells.rows() if is_frame(cells) else cells.tolist()):
                    matrix[row] = [
                        value if encoder is None or value is None or value != value else encoder.codes[value]
                        for value, encoder in zip(values, self._encoders, strict=True)
                    ]
                return matrix
            except (KeyError, TypeError, ValueError):
                pass  # an unseen category, a date, pd.NA or a mistake, which the general path tells apart
        counts = ValueCounts()
        for index, (series, encoder) in enumerate(zip(series_of(table), self._encoders, strict=True)):
            if encoder is None:
                matrix[:, index] = series.numbers(self.formats[index])
                continue
            column = series.factorized()
            matrix[:, index] = codes = encoder.encode(column)
            if np.isnan(codes).any():
                counts.count_unseen(series.name, column, codes, len(encoder.codes), self.n_rows)
        counts.warn()
        return matrix

    def _check_loaded(self) -> None:
        known = [categories for categories in self.categories if categories is not None]
        if len(self.formats) != len(self.categories) or any(categories.ndim != 1 for categories in known):
            raise ValueError("its categories and formats do not describe the same columns")
        for categories in known:
            CategoryEncoder(categories)  # which raises if one cannot be hashed


def _cells(frame: pd.DataFrame) -> Array:
    """The cells as objects. Taking one row is quicker, but serves only if it has not cast them to a common type."""
    if len(frame) == 1 and (row := frame.iloc[0]).dtype == object:
        return row.to_numpy()[None]
    return frame.to_numpy(object)


def learn_schema(table: Any, categorical_features: Any) -> Schema:
    """The schema of a frame or a two-dimensional array, with `categorical_features` as scikit-learn spells it."""
    from_dtype = isinstance(categorical_features, str)
    chosen = _chosen(table, None if from_dtype else categorical_features)
    columns = list(series_of(table))
    formats = [
        None if is_chosen else _format(series, may_be_categorical=from_dtype and is_frame(table))
        for series, is_chosen in zip(columns, chosen, strict=True)
    ]
    pairs = zip(columns, formats, strict=True)
    categories = [None if format else _objects(series.categories()) for series, format in pairs]
    return Schema(tuple(categories), tuple(formats), len(table))


def _format(series: Series, *, may_be_categorical: bool) -> Format | None:
    """How a column's numbers or dates are written, or None if it is categorical."""
    has_category_dtype = series.has_category_dtype()
    if not has_category_dtype and not series.holds_text():
        return series.dtype_format()
    cells = None if has_category_dtype else series.text()
    if cells is None or (reading := infer_reading(cells, ("number", "date"))) is None:
        if may_be_categorical:
            return None
        try:
            series.numbers(NUMBER)
        except ColumnError:
            raise ColumnError(
                f"Column {series.name!r} is not categorical, so it must hold numbers; add it to categorical_features."
            ) from None
        return NUMBER
    if len(reading.unread):
        warn_caller(
            f"column {series.name!r} holds {reading.format.type}s, so {counted(len(reading.unread), 'cell')} such as "
            f"{quoted(cells[reading.unread[0]].as_py())} will count as missing; the category dtype keeps them",
            ColumnWarning,
        )
    return reading.format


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
