"""Columns as Arrow arrays of four plain types: int64, float64, timestamp and string."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from soop.runtime.arrays import Array, Bools

Values: TypeAlias = Any  # an Arrow array, chunked or not

TIMESTAMP = pa.timestamp("us")
_FEW = 20_000
_PADDING = " \t\r\n\0\u00a0\u2007\u202f\u200b\u3000\ufeff"


def arrow_table(X: Any) -> pa.Table:
    """A frame or a two-dimensional array as a table of plain columns. An array's are named x0, x1 and so on."""
    if is_polars_dataframe(X) or isinstance(X, pa.Table):
        table = X if isinstance(X, pa.Table) else X.to_arrow()
        return pa.table([plain(values) for values in table.columns], table.column_names)
    if is_pandas_dataframe(X):
        names = [str(name) for name in X.columns]
        if len(set(names)) < len(names):
            raise ValueError(f"X has two columns named {max(names, key=names.count)!r}.")
        return pa.table([_from_objects(column) for _, column in X.items()], names)
    return pa.table([_from_objects(column) for column in X.T], [f"x{index}" for index in range(X.shape[1])])


def _from_objects(column: Any) -> Values:
    import pandas as pd

    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(getattr(column.dtype, "categories", column).dtype, pd.IntervalDtype | pd.PeriodDtype):
        column = column.astype("str")  # such as the ranges of `pandas.cut`
    try:
        return plain(pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):  # a mixture of numbers and words
        return plain(pa.array(pd.Series(column).astype(object).astype("str"), from_pandas=True))


def plain(values: Values) -> Values:
    """The nearest plain type, with NaN as null and times in UTC. Lists, records and bytes are left as they are."""
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        if types.is_string_view(kind.value_type):
            values = values.cast(pa.dictionary(kind.index_type, pa.string()))
        return plain(values.cast(values.type.value_type))
    if types.is_boolean(kind):
        return pc.if_else(values, "True", "False")
    if types.is_integer(kind) or (types.is_decimal(kind) and kind.scale == 0):
        try:
            return values.cast(pa.int64())
        except pa.ArrowInvalid:
            return values.cast(pa.string())
    if types.is_floating(kind) or types.is_decimal(kind) or types.is_null(kind):
        values = values.cast(pa.float64())
        return without(values, pc.is_nan(values))
    if types.is_timestamp(kind) or types.is_date(kind):
        return values.cast(TIMESTAMP, safe=False)
    if types.is_duration(kind):
        return pc.divide(values.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.float64(), False), 1e6)
    if types.is_time(kind) or types.is_string_view(kind):
        return values.cast(pa.large_string())
    return values


def is_text(values: Values) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def is_number(values: Values) -> bool:
    return values.type in (pa.int64(), pa.float64())


def is_date(values: Values) -> bool:
    return values.type == TIMESTAMP


def few_distinct(values: Values) -> Values | None:
    """The distinct values, if a sample promises so few that work on them is cheaper than work on the rows."""
    if len(values.slice(0, 2 * _FEW).unique()) > _FEW:
        return None
    return values.unique().drop_null()


def whole_array(values: Values) -> Values:
    if not isinstance(values, pa.ChunkedArray):
        return values
    return (values.cast(pa.large_string()) if is_text(values) else values).combine_chunks()


def without(values: Values, unwanted: Values) -> Values:
    """Nulls where `unwanted` is true; the same array if it is nowhere."""
    return pc.if_else(unwanted, pa.scalar(None, values.type), values) if pc.any(unwanted).as_py() else values


def trimmed(text: Values) -> Values:
    return pc.utf8_trim(text, _PADDING)


def trim(cell: str) -> str:
    return cell.strip(_PADDING)


def flags(values: Values) -> Bools:
    return np.asarray(values.fill_null(False))


def matches(text: Values, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(text, pattern))


def groups(text: Values, pattern: str) -> dict[str, Values]:
    """The named groups of a regular expression; null where the cell does not match."""
    found = pc.extract_regex(text, pattern)
    return dict(zip(found.type.names, found.flatten(), strict=True))


def floats(values: Values) -> Array:
    """Numbers, or text that is known to spell them, with NaN for nulls and empty text."""
    if is_text(values):
        values = without(values, pc.equal(values, ""))
    return np.asarray(values.cast(pa.float64(), safe=False))


def as_text(values: Values) -> Values:
    """Values as a person would type them: 3 for 3.0, and a date without its midnight."""
    if is_date(values):
        return pc.replace_substring_regex(values.cast(pa.string()), r"( 00:00:00)?\.000000$", "")
    if values.type == pa.float64():
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        return pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(pa.string()), values.cast(pa.string()))
    return values if is_text(values) else values.cast(pa.string())


def distinct(values: Values) -> tuple[Values, Array, Array]:
    """The distinct values in order of appearance, how often each occurs, and each row's place among them or -1."""
    encoded = whole_array(values).dictionary_encode()
    places = np.asarray(encoded.indices.fill_null(-1))
    return encoded.dictionary, np.bincount(places + 1, minlength=len(encoded.dictionary) + 1)[1:], places
