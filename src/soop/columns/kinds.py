"""Infers the kind of each column, with a reason, from the whole table and without the target."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, as_text, floats, is_date, is_number, is_text, number_blocks
from soop.columns.formats import (
    NUMBER,
    TEXT,
    Format,
    Reading,
    date_format,
    guess_readings,
    infer_reading,
    is_ambiguous,
    known_readings,
    mask_missing,
    read_as,
)
from soop.columns.parts import has_code_category
from soop.columns.spelling import Names, counted, quoted
from soop.runtime.arrays import FloatTable

USED_KINDS = ("number", "category", "date", "text")
KINDS = (*USED_KINDS, "identifier", "constant", "dropped")
ENTITY = "it names the entity that a row belongs to"  # the reason for a category in which new values are expected
ORDERS_ROWS = "it orders the rows in time"  # the reason for a column whose later values are to be predicted
COUNTS_ROWS = "counts the rows"  # the reason for an identifier that may be a time

_FEW_VALUES = 10
_NEARLY_ALL = 0.95
_MANY_NAMES = 500  # so many names, as of products, share enough words to learn from
_TEXT_SAMPLE, _SAMPLED_CHARACTERS = 500, 500
# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{1,2}|[^\s\u3040-\u30ff\u3400-\u9fff]+")
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|guid|key|idx|serial|row ?(num(ber)?|names?)|unnamed: \d+)$|^(id[\W_]|(index|no\.?|#)$))"
    r"|[a-z]I[dD]$|(번호|순번|연번|아이디)$"
)
_NUMBERED_NAME = re.compile(
    r"(?i:[\W_](num(ber)?|no\.?|nr\.?|ref|code|#)|nummer)$|[a-z](Num(ber)?|No|Nr)$|(코드|番号|编号)$"
)
_MEASURE_NAME = re.compile(
    r"(?i:(^|[\W_])(year|month|week|day|hour|minute|second|time|timestamp|date|period|age|step)s?($|[\W_]))"
    r"|연도|년도|나이|연령|시간|일차|주차"
)
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datum|fecha)$|^date[\W_]of[\W_])|[a-z]Date$|(날짜|일자|연월일)$")
_SERIALS = (25_569, 54_789)  # the years 1970 to 2049


class Column(NamedTuple):
    name: str
    kind: str
    reason: str
    format: Format = TEXT  # how to read it, where numbers or dates come as text


class _Summary(NamedTuple):
    """What inference needs to know of a column of numbers."""

    n_present: int
    n_distinct: int
    low: float
    high: float
    is_whole: bool


def infer_columns(table: pa.Table, kinds: Mapping[str, str] | None = None, *, named: bool = True) -> list[Column]:
    """The kind of each column, unless `kinds` gives it. Numbers can be identifiers or dates only if `named`."""
    names, arrays = table.column_names, table.columns
    lookup = Names(names if kinds else ())
    asked = {lookup.find(str(name), "the table"): kind for name, kind in (kinds or {}).items()}
    if unknown := set(asked.values()) - set(KINDS):
        raise ValueError(f"{unknown.pop()!r} is not a kind of column; the kinds are {', '.join(KINDS)}")
    summaries: dict[int, _Summary] = {}
    for indices, block in number_blocks(table, [index for index, values in enumerate(arrays) if is_number(values)]):
        summaries.update(zip(indices, _summaries(block), strict=True))
    columns = [
        _as_asked(name, values, asked[name]) if name in asked else _infer(name, values, summaries.get(index), named)
        for index, (name, values) in enumerate(zip(names, arrays, strict=True))
    ]
    if not any(column.kind in USED_KINDS for column in columns):  # then a row counter is all there is to learn from
        for index, summary in summaries.items():
            if names[index] not in asked and not _IDENTIFIER_NAME.search(names[index]):
                columns[index] = _infer(names[index], arrays[index], summary, named=False)
    return columns


def is_named_like_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(name) or _NUMBERED_NAME.search(name))


def convert_column(values: Values, column: Column) -> Values:
    """The values as their kind needs them: numbers, timestamps or text. Raises `ColumnError` if they do not fit."""
    if column.kind == "number" and is_number(values):
        return values
    if values.null_count == len(values):
        values = pa.nulls(len(values), pa.string())
    if column.kind in ("category", "text"):
        return mask_missing(as_text(values))
    converted = read_as(column.name, values, column.format)
    return converted.cast(pa.timestamp("us", column.format.unit or None)) if column.kind == "date" else converted


def _as_asked(name: str, values: Values, kind: str) -> Column:
    if kind in USED_KINDS and not _is_plain(values):
        raise ValueError(f"column {name!r} holds {values.type}, which cannot be read as {kind}")
    if kind not in ("number", "date"):
        return Column(name, kind, "as asked")
    if kind == "date" and is_date(values):
        return Column(name, kind, "as asked", date_format(values))
    if values.null_count == len(values) or (kind == "number" and is_number(values)):
        return Column(name, kind, "as asked", Format(kind))
    cells = as_text(values)
    types = ("number", "duration") if kind == "number" else ("date",)
    readings = guess_readings(cells, types, tolerance=0.5) or known_readings(cells, Format(kind))
    best = readings[0]
    if best.values.null_count == len(values):
        raise ValueError(f"column {name!r} holds no {kind}s: it starts with {quoted(cells.drop_null()[0].as_py())}")
    if is_ambiguous(readings):
        raise ValueError(f"column {name!r} can be read in two ways: convert it to {kind}s first, as read_table does")
    return Column(name, kind, "as asked" + _strays(cells, best), best.format._replace(has_words=len(best.unread) > 0))


def _is_plain(values: Values) -> bool:
    return is_number(values) or is_text(values) or is_date(values)


def _strays(cells: Values, reading: Reading) -> str:
    if not len(reading.unread):
        return ""
    example = quoted(cells[reading.unread[0]].as_py())
    return f"; {counted(len(reading.unread), 'cell')} such as {example} taken as missing"


def _summaries(block: FloatTable) -> list[_Summary]:
    ordered = np.sort(block, axis=0)  # NaN comes last
    n_present = len(block) - np.isnan(ordered).sum(axis=0)
    n_distinct = (ordered[1:] > ordered[:-1]).sum(axis=0) + (n_present > 0)
    low, high = ordered[0], ordered[n_present - 1, np.arange(block.shape[1])]
    is_whole = ~(ordered > np.floor(ordered)).any(axis=0) & np.isfinite(low) & np.isfinite(high)
    fields = (n_present, n_distinct, low, high, is_whole)
    return list(map(_Summary._make, zip(*(field.tolist() for field in fields), strict=True)))


def _infer(name: str, values: Values, summary: _Summary | None, named: bool) -> Column:
    """`summary` is given for numbers."""
    if summary is None and not _is_plain(values):
        return Column(name, "dropped", f"holds {values.type}")
    if summary is None and is_text(values):
        values = mask_missing(values)
    is_exact = summary is not None and max(-summary.low, summary.high) < 2**53  # floats round larger integers
    n_distinct = summary.n_distinct if summary and is_exact else pc.count_distinct(values).as_py()
    if n_distinct == 0:
        return Column(name, "constant", "empty")
    if n_distinct == 1 and not values.null_count:
        return Column(name, "constant", "the same in every row")
    if summary is not None:
        return _infer_numbers(name, values, summary if is_exact else summary._replace(n_distinct=n_distinct), named)
    if is_date(values):
        return Column(name, "date", counted(n_distinct, "distinct date"), date_format(values))
    if (reading := infer_reading(values, ("number", "date", "duration"))) is None:
        return _infer_words(name, values, n_distinct)
    if reading.format.type == "duration":
        return Column(name, "number", "times, in hours" + _strays(values, reading), reading.format)
    summary = _summaries(floats(reading.values)[:, None])[0] if is_number(reading.values) else None
    column = _infer(name, reading.values, summary, named)
    format = reading.format if column.format.type == reading.format.type else column.format
    return column._replace(
        reason=column.reason + _strays(values, reading), format=format._replace(has_words=reading.format.has_words)
    )


def _infer_numbers(name: str, values: Values, summary: _Summary, named: bool) -> Column:
    _, n_distinct, low, high, is_whole = summary
    if named and low >= _SERIALS[0] and high <= _SERIALS[1] and _DATE_NAME.search(name):
        return Column(name, "date", "named like one, in days as a spreadsheet counts them", Format("date"))
    if named and is_whole:
        if low >= 1900_01_01 and high <= 2099_12_31 and guess_readings(as_text(values), ("date",)):
            return Column(name, "date", "year, month and day in eight digits", Format("date"))
        if reason := _why_identifier(name, values, summary):
            return Column(name, "identifier", reason)
    return Column(name, "number", f"{counted(n_distinct, 'value')} from {low:.7g} to {high:.7g}", NUMBER)


def _why_identifier(name: str, values: Values, summary: _Summary) -> str:
    n_rows, n_distinct, low, high, _ = summary
    if n_distinct >= _NEARLY_ALL * n_rows and _IDENTIFIER_NAME.search(name):
        return "named like one, and different from row to row"
    if n_rows >= 100 and n_distinct >= 0.99 * n_rows and low > 0 and _NUMBERED_NAME.search(name) and high < 10 * low:
        return "named like a reference number, and different from row to row"
    if n_distinct < _NEARLY_ALL * n_rows or _MEASURE_NAME.search(name) or (low >= 1500 and high <= 2200):
        return ""
    if n_rows >= 10 and low in (0, 1) and (np.diff(floats(values.drop_null())) == 1).all():
        return COUNTS_ROWS
    # Measurements this close together would have repeated far more often. The quartiles ignore a stray value.
    width = 2 * np.subtract(*np.quantile(floats(values.drop_null()), [0.75, 0.25])) + 1
    by_chance = n_rows + width * np.expm1(-n_rows / width)
    if n_rows >= 100 and by_chance >= 20 + 5 * (n_rows - n_distinct):
        return "serial numbers, each used once" if n_distinct == n_rows else "serial numbers, nearly all used once"
    return ""


def _infer_words(name: str, cells: Values, n_distinct: int) -> Column:
    present = cells.drop_null()
    share = n_distinct / len(present)
    if share >= _NEARLY_ALL and _IDENTIFIER_NAME.search(name):
        return Column(name, "identifier", "named like one, and different from row to row")
    if n_distinct > 100 or share > 0.3:
        sample = present.take(np.arange(0, len(present), 1 + len(present) // _TEXT_SAMPLE)).to_pylist()
        starts = " ".join(cell[:_SAMPLED_CHARACTERS] for cell in sample)
        n_words = len(_WORD.findall(starts)) / len(sample) * (sum(map(len, sample)) + len(sample)) / (len(starts) + 1)
        if n_distinct > _FEW_VALUES and n_words >= (2.5 if share > 0.3 else 6):
            return Column(name, "text", f"{n_words:.0f} words to a cell, {counted(n_distinct, 'distinct cell')}")
        are_numbered = n_distinct > 3 and all(re.search(r"\d", cell) for cell in sample)
        if share >= _NEARLY_ALL and n_distinct >= _MANY_NAMES and n_words >= 1.5 and not are_numbered:
            return Column(name, "text", f"short names, {counted(n_distinct, 'distinct cell')}")
        is_shared_code = _NEARLY_ALL <= share < 1 and has_code_category(present)
        if share >= _NEARLY_ALL and (n_distinct > _FEW_VALUES or are_numbered) and not is_shared_code:
            return Column(name, "identifier", "short, and different from row to row")
    return Column(name, "category", f"{n_distinct:,} {'category' if n_distinct == 1 else 'categories'}")
