"""One column of a pandas frame, a polars frame or an array: as numbers, or as codes of its categories."""

from collections.abc import Iterator
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from narwhals.dependencies import get_polars, is_pandas_dataframe, is_polars_dataframe, is_polars_series

from soop.runtime.arrays import Floats, Ints

_FEW_ROWS = 1000  # up to here, looking each cell up is quicker than finding the distinct ones
_TEXT = ("string", "bytes", "mixed", "mixed-integer")


class Series(NamedTuple):
    name: Any
    values: Any  # a NumPy array, a pandas series, or a polars series of text

    def holds_categories(self) -> bool:
        if is_polars_series(self.values):
            return True
        dtype = self.values.dtype
        if isinstance(dtype, np.dtype):
            return pd.api.types.infer_dtype(self.values) in _TEXT if dtype.kind == "O" else dtype.kind in "US"
        is_dictionary = isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type")
        return is_dictionary or isinstance(dtype, pd.CategoricalDtype) or issubclass(dtype.type, str | bytes)

    def categories(self) -> list[Any]:
        """Sorted, so that codes do not depend on the order of the rows."""
        if is_polars_series(self.values):
            cells = self.values if len(self.values) <= _FEW_ROWS else self.values.unique()
            return sorted(set(cells.to_list()) - {None})
        places, distinct = self._factorized()
        distinct = list(
            compress(distinct, np.bincount(places + 1)[1:])
        )  # an enum also lists categories that no row has
        try:
            return sorted(distinct)
        except TypeError:
            return sorted(distinct, key=repr)

    def coded(self, codes: dict[Any, int]) -> Floats:
        """NaN for a gap or an unknown category."""
        if len(self.values) <= _FEW_ROWS:
            cells = self.values.to_list() if is_polars_series(self.values) else self.values.tolist()
            try:
                found = np.fromiter(map(codes.get, cells, repeat(np.nan)), np.float64, len(cells))
                if not np.isnan(found).all():
                    return found
            except TypeError:
                pass  # the general path names the cause
        places, distinct = self._factorized()
        found = np.array([*(codes.get(value, np.nan) for value in distinct), np.nan])
        if np.isnan(found).all() and (retyped := set(map(str, distinct)).intersection(map(str, codes))):
            raise ValueError(
                f"Column {self.name!r} has {min(retyped)} as {type(distinct[0]).__name__}, but its categories "
                f"were {type(next(iter(codes))).__name__} in training. Give it the same type."
            )
        return found[places]

    def numbers(self) -> Floats:
        """Dates and periods count seconds from 1970, times of day from midnight."""
        dtype = self.values.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
            return np.asarray(self.values)
        series = pd.Series(self._not_polars())
        try:
            if series.dtype.kind == "c":
                raise TypeError("Complex data not supported")
            series = series.astype(object) if self.holds_categories() else _in_seconds(series)
            return series.to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {self.name!r} is not categorical, so it must hold numbers: {error}") from None

    def _not_polars(self) -> Any:
        return self.values.to_pandas(use_pyarrow_extension_array=True) if is_polars_series(self.values) else self.values

    def _factorized(self) -> tuple[Ints, list[Any]]:
        """Each row's place among the distinct values, or -1 if it is missing."""
        try:
            places, distinct = pd.factorize(self._not_polars())
        except (TypeError, NotImplementedError) as error:
            raise ValueError(f"Column {self.name!r} must hold one plain value in each cell: {error}") from None
        return places, distinct.tolist()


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
    """Any other column as it is."""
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
