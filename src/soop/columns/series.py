"""One column of a pandas frame, a polars frame or an array: as numbers, or as codes of its categories."""

from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from narwhals.dependencies import get_polars, is_pandas_dataframe, is_polars_dataframe, is_polars_series

from soop.columns.arrow import Values, arrow_column, as_text, floats, is_date, plain
from soop.columns.categories import Factorized
from soop.columns.errors import ColumnError
from soop.columns.formats import MISSING_VALUES, NUMBER, Format, date_format, mask_missing, read_as
from soop.columns.frames import is_frame
from soop.columns.numbers import PLAIN_NUMBER, booleans_as_digits
from soop.runtime.arrays import Floats

_FEW_ROWS = 1000  # up to here, looking each cell up is quicker than finding the distinct ones
_TEXT = ("string", "mixed", "mixed-integer")


class Series(NamedTuple):
    name: Any
    values: Any  # a NumPy array, a pandas series, or a polars series of text or categories

    def has_category_dtype(self) -> bool:
        """Whether the type alone makes it categorical, whatever its cells spell."""
        dtype = self.values.dtype
        if is_polars_series(self.values):
            return dtype != get_polars().String
        if isinstance(dtype, np.dtype):
            return dtype.kind in "OS" and pd.api.types.infer_dtype(self.values) == "bytes"
        is_dictionary = isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type")
        return is_dictionary or isinstance(dtype, pd.CategoricalDtype) or issubclass(dtype.type, bytes)

    def holds_text(self) -> bool:
        if is_polars_series(self.values):
            return True
        dtype = self.values.dtype
        if isinstance(dtype, np.dtype):
            return pd.api.types.infer_dtype(self.values) in _TEXT if dtype.kind == "O" else dtype.kind == "U"
        return issubclass(dtype.type, str)

    def has_number_dtype(self) -> bool:
        return isinstance(self.values.dtype, np.dtype) and self.values.dtype.kind in "fiub"

    def arrow(self) -> Values:
        return plain(self.values.to_arrow()) if is_polars_series(self.values) else arrow_column(self.values)

    def text(self) -> Values | None:
        """The cells as Arrow text, or None if they are lists or the like."""
        values = self.arrow()
        return None if pa.types.is_nested(values.type) else as_text(values)

    def dtype_format(self) -> Format:
        """The format of a column that does not hold text."""
        if self.values.dtype.kind in "fiubc":
            return NUMBER
        return date_format(values) if is_date(values := self.arrow()) else NUMBER

    def categories(self) -> list[Any]:
        """Sorted, so that codes do not depend on the order of the rows."""
        values, indices = self._distinct()
        values = list(compress(values, np.bincount(indices + 1)[1:]))  # an enum also lists categories that no row has
        try:
            return sorted(values)
        except TypeError:
            return sorted(values, key=repr)

    def factorized(self) -> Factorized:
        if len(self.values) <= _FEW_ROWS:
            cells = self.values.to_list() if is_polars_series(self.values) else self.values.tolist()
            if all(kind.__hash__ for kind in set(map(type, cells))):
                return Factorized(cells, np.arange(len(cells)))
        return self._distinct()

    def numbers(self, format: Format | None) -> Floats:
        """The values as floats, given the format of the training column if that is known.

        Dates and periods count seconds from 1970, and times of day count them from midnight.
        """
        expects_dates = format is not None and format.type == "date"
        if self.has_number_dtype() and not (expects_dates and isinstance(self.name, str)):
            return np.asarray(self.values)  # a matrix, whose columns have no names, may hold dates as seconds
        is_text = self.holds_text() or self.has_category_dtype()
        if is_text or expects_dates or (format is not None and self.dtype_format().type == "date"):
            if (cells := self.arrow()).null_count == len(cells):
                return np.full(len(cells), np.nan)
            if pa.types.is_nested(cells.type):
                raise ColumnError(f"column {self.name!r} must hold numbers, but holds {cells.type}")
            values = read_as(self.name, cells, format or NUMBER)
            return floats(values.cast(pa.int64())) / 1e6 if is_date(values) else floats(values)
        try:
            if self.values.dtype.kind == "c":
                raise TypeError("Complex data not supported")
            return _in_seconds(pd.Series(self.values)).to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ColumnError(f"column {self.name!r} must hold numbers: {error}") from None

    def _distinct(self) -> Factorized:
        if is_polars_series(self.values):
            return Factorized.of(self.arrow())
        try:
            indices, values = pd.factorize(self.values)
        except (TypeError, NotImplementedError) as error:
            raise ColumnError(f"Column {self.name!r} must hold one plain value in each cell: {error}") from None
        return Factorized(values.tolist(), indices)


def parse_text_columns(table: Any) -> Any:
    """A frame or a matrix as floats if some of its columns are numbers stored as text, and otherwise as it is.

    This serves estimators that keep no schema. With no record of a column's format, they accept only cells that
    every batch of rows reads alike: bare numbers, True and False, and the words for a missing value.
    """
    columns = list(series_of(table))
    texts = [series.text() if series.holds_text() else None for series in columns]
    if all(text is None for text in texts):
        return table
    if not is_frame(table) and any(issubclass(kind, Mapping) for kind in set(map(type, table.flat))):
        return table  # for which scikit-learn's check raises the TypeError that its users expect
    matrix = np.empty(table.shape, order="F")
    for index, (series, text) in enumerate(zip(columns, texts, strict=True)):
        matrix[:, index] = series.numbers(NUMBER) if text is None else _bare_numbers(series.name, text)
    return matrix


def _bare_numbers(name: Any, text: Values) -> Floats:
    cells = booleans_as_digits(mask_missing(text, MISSING_VALUES))
    try:
        return floats(cells)
    except pa.ArrowInvalid:
        word = next(cell for cell in cells.to_pylist() if cell and not PLAIN_NUMBER.fullmatch(cell))
        raise ColumnError(
            f"could not convert string to float: {word!r} in column {name!r}, which must hold numbers"
        ) from None


def series_of(table: Any) -> Iterator[Series]:
    if is_pandas_dataframe(table):
        return map(Series._make, table.items())
    if is_polars_dataframe(table):
        return (Series(column.name, _from_polars(column)) for column in table.get_columns())
    return map(Series._make, enumerate(table.T))


def _from_polars(column: Any) -> Any:
    dtype, polars = column.dtype, get_polars()
    if isinstance(dtype, polars.String | polars.Categorical | polars.Enum):
        return column
    if dtype.is_float() or ((dtype.is_integer() or isinstance(dtype, polars.Boolean)) and not column.has_nulls()):
        return column.to_numpy()
    return column.to_pandas(use_pyarrow_extension_array=True)


def _in_seconds(series: pd.Series) -> pd.Series:
    """Dates, times and durations in seconds, and any other column as it is."""
    is_time = str(series.dtype).startswith(("time32", "time64"))
    held = "time" if is_time else pd.api.types.infer_dtype(series)
    if held == "period":
        series = pd.Series(pd.PeriodIndex(series).to_timestamp())
    elif held == "time":
        series = pd.to_timedelta(series.astype(object).map(lambda time: str(time.replace(tzinfo=None)), "ignore"))
    elif held == "timedelta":
        series = pd.to_timedelta(series)
    if series.dtype.kind == "M" or held in ("date", "datetime"):
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")  # nanoseconds end in 2262
    return series.dt.total_seconds() if series.dtype.kind == "m" else series
