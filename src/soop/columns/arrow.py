"""Columns as Arrow arrays of four plain types: int64, float64, timestamp and string."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe

from soop.runtime.arrays import Array, Bools, FloatTable

Values: TypeAlias = Any  # an Arrow array, chunked or not

TIMESTAMP = pa.timestamp("us")
_BLOCK_CELLS = 2**20
_NUMBER_DTYPES = tuple(map(np.dtype, ("float64", "float32", "int64", "int32")))
_NUMBER_TYPES = (pa.int64().id, pa.float64().id)
_TEXT_TYPES = (pa.string().id, pa.large_string().id)
_ASCII_LETTERS = {r"\pL": "A-Za-z", r"\p{Ll}": "a-z", r"\p{Lo}": ""}
_PADDING = " \t\r\n\0\u00a0\u2007\u202f\u200b\u3000\ufeff"


def arrow_table(X: Any) -> pa.Table:
    """A frame, an Arrow table or a matrix as a table of plain columns. A matrix's are named x0, x1 and so on."""
    if is_polars_dataframe(X) or isinstance(X, pa.Table):
        table = X if isinstance(X, pa.Table) else X.to_arrow()
        return pa.table([plain(values) for values in table.columns], table.column_names)
    if not is_pandas_dataframe(X):
        columns = _number_columns(X) if X.dtype in _NUMBER_DTYPES else [arrow_column(column) for column in X.T]
        return pa.table(columns, [f"x{index}" for index in range(X.shape[1])])
    names = [str(name) for name in X.columns.tolist()]
    if len(set(names)) < len(names):
        raise ValueError(f"X has two columns named {max(names, key=names.count)!r}.")
    dtypes = X.dtypes.to_numpy()
    found: dict[int, Values] = {}
    for dtype in set(dtypes).intersection(_NUMBER_DTYPES):  # as blocks, since pandas is slow to hand out columns
        indices = [index for index, own in enumerate(dtypes) if own is dtype]
        found.update(zip(indices, _number_columns(X.iloc[:, indices].to_numpy()), strict=True))
    return pa.table([found[i] if i in found else arrow_column(X.iloc[:, i]) for i in range(len(names))], names)


def _number_columns(matrix: Array) -> list[Values]:
    flat = plain(pa.array(matrix.ravel("F")))
    return [flat.slice(index * len(matrix), len(matrix)) for index in range(matrix.shape[1])]


def arrow_column(column: Any) -> Values:
    """A pandas series or a NumPy vector as a plain column."""
    import pandas as pd

    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if not isinstance(getattr(column.dtype, "categories", column).dtype, pd.IntervalDtype | pd.PeriodDtype):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return plain(pa.array(column, from_pandas=True))
    # What is left is a mixture of numbers and words, or the ranges of `pandas.cut`.
    return pa.array(list(map(str, column)), pa.large_string(), mask=np.asarray(pd.isna(column)))


def plain(values: Values) -> Values:
    """The nearest plain type, with NaN as null and any time zone as UTC. Lists, records and bytes are left alone."""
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
        return values.cast(pa.timestamp("us", "UTC") if getattr(kind, "tz", None) else TIMESTAMP, safe=False)
    if types.is_duration(kind):
        return pc.divide(values.cast(pa.duration("us"), safe=False).cast(pa.int64()).cast(pa.float64(), False), 1e6)
    if types.is_time(kind) or types.is_string_view(kind):
        return values.cast(pa.large_string())
    return values


def is_text(values: Values) -> bool:
    return values.type.id in _TEXT_TYPES


def is_number(values: Values) -> bool:
    return values.type.id in _NUMBER_TYPES


def is_date(values: Values) -> bool:
    return pa.types.is_timestamp(values.type)


def number_blocks(table: pa.Table, columns: list[int]) -> Iterator[tuple[list[int], FloatTable]]:
    """Some numeric columns as float matrices of a few megabytes, each with the indices of its columns."""
    step = max(1, _BLOCK_CELLS // max(1, len(table)))
    for start in range(0, len(columns), step):
        indices = columns[start : start + step]
        for batch in table.select(indices).combine_chunks().to_batches():  # one, unless the table has no rows
            yield indices, batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def whole_array(values: Values) -> Values:
    if not isinstance(values, pa.ChunkedArray):
        return values
    return (values.cast(pa.large_string()) if is_text(values) else values).combine_chunks()


def without(values: Values, unwanted: Values) -> Values:
    """Nulls where `unwanted` is true; the same array if it is nowhere."""
    return pc.if_else(unwanted, pa.scalar(None, values.type), values) if pc.any(unwanted).as_py() else values


def trimmed(text: Values) -> Values:
    return pc.utf8_trim(text, _PADDING)


def may_be_padded_or_in(text: pa.Array, words: Sequence[str]) -> Bools:
    """Whether a cell's first or last byte could belong to padding, or its first byte starts one of the words."""
    _, offset_buffer, content = text.buffers()
    width = np.int32 if text.type == pa.string() else np.int64
    offsets: Array = np.frombuffer(offset_buffer, width, len(text) + 1, text.offset * np.dtype(width).itemsize)
    if offsets[0] == offsets[-1]:
        return np.ones(len(text), bool)
    is_first, is_last, content = np.zeros(256, bool), np.zeros(256, bool), np.frombuffer(content, np.uint8)
    is_first[[word.encode(errors="replace")[0] for word in (*_PADDING, *words) if word]] = True
    is_last[[character.encode()[-1] for character in _PADDING]] = True
    firsts, lasts = content.take(offsets[:-1], mode="clip"), content.take(offsets[1:] - 1, mode="clip")
    return is_first.take(firsts) | is_last.take(lasts) | (offsets[:-1] == offsets[1:])


def trim(cell: str) -> str:
    return cell.strip(_PADDING)


def trim_all(cells: list[str]) -> list[str]:
    return [cell.strip(_PADDING) for cell in cells]


def flags(values: Values) -> Bools:
    return np.asarray(values.fill_null(False))


def matches(text: Values, pattern: str) -> Bools:
    return flags(pc.match_substring_regex(text, pattern))


def groups(text: Values, pattern: str) -> dict[str, Values]:
    """The named groups of a regular expression; null where the cell does not match.

    Classes such as ``\\pL`` must stand in brackets. RE2 takes milliseconds to compile them, which ASCII text is spared.
    """
    if r"\p" in pattern and pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        for letters, ascii_letters in _ASCII_LETTERS.items():
            pattern = pattern.replace(letters, ascii_letters)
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
        return pc.replace_substring_regex(values.cast(TIMESTAMP).cast(pa.string()), r"( 00:00:00)?\.000000$", "")
    if values.type == pa.float64():
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        return pc.if_else(whole, values.cast(pa.int64(), safe=False).cast(pa.string()), values.cast(pa.string()))
    return values if is_text(values) else values.cast(pa.string())


def distinct(values: Values) -> tuple[Values, Array, Array]:
    """The distinct values in order of appearance, how often each occurs, and each row's index among them or -1."""
    encoded = whole_array(values).dictionary_encode()
    indices = np.asarray(encoded.indices.fill_null(-1))
    return encoded.dictionary, np.bincount(indices + 1, minlength=len(encoded.dictionary) + 1)[1:], indices
