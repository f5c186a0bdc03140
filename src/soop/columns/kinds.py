"""What each column is, and why. This is judged on the whole table, without the target."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, as_text, floats, is_date, is_number, is_text, matches
from soop.columns.formats import TEXT, Format, Reading, guess_readings, mask_missing, read_as
from soop.columns.spelling import Names, counted, quoted

USED_KINDS = ("number", "category", "date", "text")
KINDS = (*USED_KINDS, "identifier", "constant", "dropped")

STRAY_SHARE = 0.05  # of words among numbers or dates, which then count as gaps
_FEW_VALUES = 10
_NEARLY_ALL = 0.95
_PROSE_SAMPLE = 2000
_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|guid|key|idx|serial|row ?(num(ber)?|names?)|unnamed: \d+)$|^(id[\W_]|(index|no\.?|#)$))"
    r"|[a-z]I[dD]$|(번호|순번|연번|아이디)$"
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


def infer_columns(table: pa.Table, kinds: Mapping[str, str] | None = None, *, named: bool = True) -> list[Column]:
    """The kind of each column, where `kinds` does not dictate it. Only `named` numbers can be identifiers."""
    names = Names(table.column_names)
    asked = {names.find(str(name), "the table"): kind for name, kind in (kinds or {}).items()}
    if unknown := set(asked.values()) - set(KINDS):
        raise ValueError(f"{unknown.pop()!r} is not a kind of column; the kinds are {', '.join(KINDS)}")
    pairs = list(zip(table.column_names, table.columns, strict=True))
    columns = [
        _as_asked(name, values, asked[name]) if name in asked else _judge(name, values, named) for name, values in pairs
    ]
    if not any(column.kind in USED_KINDS for column in columns):  # then a counter is what there is to learn from
        for index, (name, values) in enumerate(pairs):
            if name not in asked and is_number(values) and not _IDENTIFIER_NAME.search(name):
                columns[index] = _judge(name, values, named=False)
    return columns


def convert_column(values: Values, column: Column) -> Values:
    """The values as their kind needs them: numbers, timestamps or text."""
    if values.null_count == len(values):
        values = pa.nulls(len(values), pa.string())
    if column.kind in ("category", "text"):
        return mask_missing(as_text(values))
    if is_number(values) if column.kind == "number" else is_date(values):
        return values
    return read_as(as_text(values), column.format).values


def _as_asked(name: str, values: Values, kind: str) -> Column:
    if kind in USED_KINDS and not _is_plain(values):
        raise ValueError(f"column {name!r} holds {values.type}, which cannot be read as {kind}")
    if kind not in ("number", "date"):
        return Column(name, kind, "as asked")
    if values.null_count == len(values) or (is_number(values) if kind == "number" else is_date(values)):
        return Column(name, kind, "as asked", Format(kind))
    cells = as_text(values)
    types = ("number", "duration") if kind == "number" else ("date",)
    readings = guess_readings(cells, types, tolerance=0.5) or [read_as(cells, Format(kind))]
    if readings[0].values.null_count == len(values):
        raise ValueError(f"column {name!r} holds no {kind}s: it starts with {quoted(cells.drop_null()[0].as_py())}")
    if _is_open(readings):
        raise ValueError(f"column {name!r} can be read in two ways: convert it to {kind}s first, as read_table does")
    return Column(name, kind, "as asked" + _strays(cells, readings[0]), readings[0].format)


def _is_plain(values: Values) -> bool:
    return is_text(values) or is_number(values) or is_date(values)


def _is_open(readings: list[Reading]) -> bool:
    """Whether the best two readings are equally good. 1.234 is taken at its word."""
    if len(readings) < 2 or len(readings[0].unread) < len(readings[1].unread):
        return False
    return readings[0].format.type == "date" or pc.any(pc.greater(*(pc.abs(r.values) for r in readings[:2]))).as_py()


def _strays(cells: Values, reading: Reading) -> str:
    if not len(reading.unread):
        return ""
    return f"; {counted(len(reading.unread), 'cell')} such as {quoted(cells[reading.unread[0]].as_py())} taken as gaps"


def _judge(name: str, values: Values, named: bool) -> Column:
    if not _is_plain(values):
        return Column(name, "dropped", f"holds {values.type}")
    if is_text(values):
        values = mask_missing(values)
    n_distinct = pc.count_distinct(values).as_py()
    if n_distinct == 0:
        return Column(name, "constant", "empty")
    if n_distinct == 1 and not values.null_count:
        return Column(name, "constant", "the same in every row")
    if is_date(values):
        return Column(name, "date", counted(n_distinct, "distinct date"), Format("date"))
    if is_number(values):
        return _judge_numbers(name, values, n_distinct, named)
    readings = guess_readings(
        values, ("number", "date", "duration"), tolerance=STRAY_SHARE * (n_distinct > _FEW_VALUES)
    )
    if not readings or _is_open(readings):
        return _judge_words(name, values, n_distinct)
    reading = readings[0]
    if reading.format.type == "duration":
        return Column(name, "number", "times, in hours" + _strays(values, reading), reading.format)
    column = _judge(name, reading.values, named)
    return column._replace(
        reason=column.reason + _strays(values, reading),
        format=reading.format if column.format.type == reading.format.type else column.format,
    )


def _judge_numbers(name: str, values: Values, n_distinct: int, named: bool) -> Column:
    numbers = floats(values.drop_null())
    low, high = numbers.min(), numbers.max()
    if named and _DATE_NAME.search(name) and low >= _SERIALS[0] and high <= _SERIALS[1]:
        return Column(name, "date", "named like one, in days as a spreadsheet counts them", Format("date"))
    if named and np.isfinite([low, high]).all() and (numbers == np.floor(numbers)).all():
        if low >= 1900_01_01 and high <= 2099_12_31 and guess_readings(as_text(values), ("date",)):
            return Column(name, "date", "year, month and day in eight digits", Format("date"))
        if reason := _why_identifier(name, numbers, n_distinct):
            return Column(name, "identifier", reason)
    return Column(name, "number", f"{counted(n_distinct, 'value')} from {low:.7g} to {high:.7g}", Format("number"))


def _why_identifier(name: str, numbers: np.ndarray, n_distinct: int) -> str:
    n_rows, low, high = len(numbers), numbers.min(), numbers.max()
    if n_distinct >= _NEARLY_ALL * n_rows and _IDENTIFIER_NAME.search(name):
        return "named like one, and different from row to row"
    if n_distinct < n_rows or _MEASURE_NAME.search(name) or (low >= 1500 and high <= 2200):
        return ""
    if n_rows >= 10 and low in (0, 1) and (np.diff(numbers) == 1).all():
        return "counts the rows"
    # Measurements this close together would have repeated.
    if n_rows >= 100 and high - low < 2 * n_rows:
        return "serial numbers, each used once"
    return ""


def _judge_words(name: str, cells: Values, n_distinct: int) -> Column:
    present = cells.drop_null()
    sample = present.take(np.arange(0, len(present), max(1, len(present) // _PROSE_SAMPLE)))
    # Chinese and Japanese have no spaces, and about two characters to a word.
    n_words = pc.mean(
        pc.count_substring_regex(
            sample, r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|[^\s\p{Han}\p{Hiragana}\p{Katakana}]+"
        )
    ).as_py()
    share = n_distinct / len(present)
    if share >= _NEARLY_ALL and _IDENTIFIER_NAME.search(name):
        return Column(name, "identifier", "named like one, and different from row to row")
    if n_distinct > _FEW_VALUES and ((n_words >= 2.5 and share > 0.3) or (n_words >= 6 and n_distinct > 100)):
        return Column(name, "text", f"{n_words:.0f} words to a cell, {counted(n_distinct, 'distinct cell')}")
    if share >= _NEARLY_ALL and (n_distinct > _FEW_VALUES or (n_distinct > 3 and matches(sample, r"\d").all())):
        return Column(name, "identifier", "short, and different from row to row")
    return Column(name, "category", counted(n_distinct, "level"))
