"""The ways in which a column of text can be read as numbers or dates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, distinct, matches, trimmed, without
from soop.columns.dates import parse_dates, parse_durations, plain_dates
from soop.columns.numbers import are_codes, parse_numbers, plain_numbers
from soop.runtime.arrays import Array, Ints

MISSING_CELLS = ("", "?", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# Among words, each of these may be a label.
MISSING_VALUES = (
    *MISSING_CELLS,
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null", "Null"),
    *("None", "none", "\\N", "-", "--", "\u2013", "\u2014", ".", "..", "...", "…"),
)
_SAMPLE = 300
_NO_ROWS = np.empty(0, np.int64)


class Format(NamedTuple):
    """How a column is written.

    `type` is number, date, duration or text. `style` is the decimal mark (point, comma) or the order of
    a date (day-first, month-first, year-first), and empty if it made no difference.
    """

    type: str
    style: str = ""
    unit: str = ""


TEXT = Format("text")


class Reading(NamedTuple):
    format: Format
    values: Values
    unread: Ints = _NO_ROWS  # rows that hold something else, which are null in `values`


def mask_missing(cells: Values, gaps: Sequence[str] = MISSING_CELLS) -> Values:
    cells = trimmed(cells)
    return without(cells, pc.is_in(cells, pa.array(gaps, cells.type)))


def guess_readings(
    cells: Values, types: Sequence[str], gaps: Sequence[str] = (), tolerance: float = 0
) -> list[Reading]:
    """The best readings as the first of `types` that fits: none for text, and several if the cells leave it open.

    `tolerance` is the share of cells that may be something else.
    """
    if not gaps and "number" in types and (numbers := plain_numbers(cells)) is not None:
        return [_plain_reading(numbers, "")]
    sample = mask_missing(cells.slice(0, _SAMPLE), (*MISSING_VALUES, *gaps)).drop_null()
    if len(sample) > 20 and not matches(sample, r"\pN|(?i:inf)").any():
        return []
    cells = mask_missing(cells, (*MISSING_VALUES, *gaps))
    n_present = len(cells) - cells.null_count
    for name in types if n_present else ():
        if n_present > 10 * _SAMPLE and _fewest_unread(_readings(sample, name, None)) > len(sample) / 2:
            continue
        readings = _readings(cells, name, None)
        if readings and len(unread_by_all(readings)) <= tolerance * n_present:
            return readings
    return []


def known_readings(cells: Values, known: Format, gaps: Sequence[str] = ()) -> list[Reading]:
    """The best readings as the type and unit of `known`, however many cells stay unread. Never empty."""
    return _readings(mask_missing(cells, (*MISSING_VALUES, *gaps)), known.type, known.unit)


def read_as(cells: Values, known: Format) -> Reading:
    readings = known_readings(cells, known)
    return next((reading for reading in readings if reading.format.style == known.style), readings[0])


def _fewest_unread(readings: list[Reading]) -> float:
    return min((len(reading.unread) for reading in readings), default=np.inf)


def unread_by_all(readings: list[Reading]) -> Ints:
    unread = readings[0].unread
    for reading in readings[1:]:
        unread = np.intersect1d(unread, reading.unread)
    return unread


def _plain_reading(numbers: Values, unit: str) -> Reading:
    return Reading(Format("number", "point" if numbers.type == pa.float64() else "", unit), numbers)


def _readings(cells: Values, name: str, unit: str | None) -> list[Reading]:
    """`unit` is None while the column's type is only a guess."""
    if name == "number" and (numbers := plain_numbers(cells)) is not None:
        return [_plain_reading(numbers, unit or "")]
    if name == "date" and (dates := plain_dates(cells)) is not None:
        return [Reading(Format("date"), dates)]
    spellings, counts, places = distinct(cells)
    if name == "number":
        if unit is None and are_codes(spellings):
            return []
        by_style, unit = parse_numbers(spellings, counts, unit)
    elif name == "date":
        by_style = parse_dates(spellings, serials=unit is not None)
    else:
        by_style = {"": parse_durations(spellings)}
    rows = pa.array(places, mask=places < 0)
    return [
        Reading(
            Format(name, style, unit or ""),
            _narrowest(values, spellings).take(rows),
            np.flatnonzero(np.append(np.isnan(values), False)[places]),
        )
        for style, values in _contenders(by_style).items()
    ]


def _contenders(by_style: dict[str, Array]) -> dict[str, Array]:
    """Leave out each style that reads only some of the cells that another reads, or that repeats another."""
    read = {style: ~np.isnan(values) for style, values in by_style.items()}
    kept: dict[str, Array] = {}
    n_best = 0
    for style, values in by_style.items():
        if not any((other >= read[style]).all() and (other > read[style]).any() for other in read.values()):
            n_best += 1
            if not any(np.array_equal(values, earlier, equal_nan=True) for earlier in kept.values()):
                kept[style] = values
    if len(kept) == 1 and n_best > 1:
        return {"": kept.popitem()[1]}
    return dict(sorted(kept.items(), key=lambda item: -read[item[0]].sum()))


def _narrowest(values: Array, spellings: Values) -> Values:
    """Whole numbers as integers, unless they were written with decimals."""
    result = pa.array(values, from_pandas=True)
    if values.dtype.kind != "f" or matches(spellings, r"[.,]0\d?(\D|$)").any():
        return result
    whole = np.isnan(values) | ((np.abs(values) < 2**53) & (values == np.floor(values)))
    return result.cast(pa.int64()) if whole.all() else result
