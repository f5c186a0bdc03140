"""The ways in which a column of text can be read as numbers or dates.

`guess_readings` finds the format of a training column. `read_as` reads a new column in a known format, and
`check_reading` holds the checks that estimators and the command both make on it.
"""

import re
from collections.abc import Callable, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import (
    TIMESTAMP,
    Values,
    as_text,
    distinct,
    is_date,
    matches,
    may_be_padded_or_in,
    trim,
    trimmed,
    without,
)
from soop.columns.dates import LAST_SHORT_YEAR, has_time_zone, parse_dates, parse_durations, plain_dates
from soop.columns.errors import ColumnError, ColumnWarning
from soop.columns.numbers import are_codes, parse_numbers, plain_numbers
from soop.columns.spelling import counted, quoted
from soop.runtime.arrays import Array, Ints
from soop.runtime.warning import warn_caller

MISSING_CELLS = ("", "?", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# These mean missing only among numbers and dates. Among words, each may be a category.
MISSING_VALUES = (
    *MISSING_CELLS,
    *("NA", "na", "N/A", "n/a", "N.A.", "n.a.", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null", "Null"),
    *("None", "none", "\\N", "-", "--", "\u2013", "\u2014", ".", "..", "...", "…"),
)
STRAY_SHARE = 0.05  # up to this share of a training column of numbers or dates may be words
_SAMPLE = 60
_LARGE = 3000  # cells, from which a format is tried on the sample first
_NO_ROWS = np.empty(0, np.int64)
# Every number, date and duration starts like this. The test is far cheaper than parsing.
_MAY_BE_VALUE = re.compile(
    r"(?i)\W*(\d|inf|∞)|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|mon|tue|wed|thu|fri|sat|sun)\D{0,20}\d"
)
_LONGEST_VALUE = 100  # characters


class Format(NamedTuple):
    """How a column is written."""

    type: str  # number, date, duration or text
    # The decimal mark (point, comma) or the order of a date (day-first, month-first, year-first), if it mattered.
    style: str = ""
    unit: str = ""  # such as % or kg, and UTC for dates with a time zone
    last_year: int = LAST_SHORT_YEAR  # two-digit years lie in the century that ends here
    has_words: bool = False  # whether the training column had a few words, which counted as missing


TEXT, NUMBER = Format("text"), Format("number")


class Reading(NamedTuple):
    format: Format
    values: Values
    unread: Ints = _NO_ROWS  # the rows that hold something else, which are null in `values`


def mask_missing(cells: Values, missing: Sequence[str] = MISSING_CELLS) -> Values:
    """The cells without padding, and with null for those that mean missing."""
    words = pa.array(missing, cells.type)
    if len(cells) > _LARGE:  # most columns are clean, and a look at two bytes of each cell shows that far sooner
        if isinstance(cells, pa.ChunkedArray):
            return pa.chunked_array([mask_missing(chunk, missing) for chunk in cells.chunks], cells.type)
        doubtful = cells.filter(may_be_padded_or_in(cells, missing))
        if trimmed(doubtful).equals(doubtful) and not pc.any(pc.is_in(doubtful, words)).as_py():
            return cells
    cells = trimmed(cells)
    return without(cells, pc.is_in(cells, words))


def guess_readings(
    cells: Values, types: Sequence[str], missing: Sequence[str] = (), tolerance: float = 0
) -> list[Reading]:
    """The best readings as the first of `types` that fits: none for text, and several if the cells are ambiguous.

    `tolerance` is the share of cells that may be something else.
    """
    if not missing and "number" in types and (numbers := plain_numbers(cells)) is not None:
        return [plain_reading(numbers)]
    missing = (*MISSING_VALUES, *missing)
    sample = [trim(cell[:_LONGEST_VALUE]) for cell in _sample(cells) if cell is not None]
    sample = [cell for cell in sample if cell not in missing]
    n_plausible = sum(len(cell) < _LONGEST_VALUE - 1 and bool(_MAY_BE_VALUE.match(cell)) for cell in sample)
    if n_plausible < (1 - tolerance) * len(sample) / 2 and len(sample) >= min(10, len(cells)):
        return []
    cells = mask_missing(cells, missing)
    n_present = len(cells) - cells.null_count
    if not n_present:
        return []
    for name in types:
        if n_present > _LARGE and sample:
            on_sample = _readings(pa.array(sample), name, None)
            if all(len(reading.unread) > max(0.5, tolerance) * len(sample) for reading in on_sample):
                continue
        readings = _readings(cells, name, None)
        if readings and len(unread_by_all(readings)) <= tolerance * n_present:
            return readings
    return []


def _sample(cells: Values) -> list[str | None]:
    step = 1 + len(cells) // _SAMPLE
    return [cells[row].as_py() for row in range(0, len(cells), step)]


def infer_reading(cells: Values, types: Sequence[str]) -> Reading | None:
    """How a training column of text is read, or None if it holds categories or dates in an unknown order."""
    readings = guess_readings(cells, types, tolerance=STRAY_SHARE)
    if not readings or (readings[0].format.type == "date" and is_ambiguous(readings)):
        return None
    best = readings[0]
    if len(best.unread) and pc.count_distinct(cells).as_py() <= 10:  # categories such as 0, 1, 2 and "3 or more"
        return None
    return best._replace(format=best.format._replace(has_words=len(best.unread) > 0))


def is_ambiguous(readings: list[Reading]) -> bool:
    """Whether the best two readings are equally good. A number such as 1.234 is taken to have a decimal point."""
    if len(readings) < 2 or len(readings[0].unread) < len(readings[1].unread):
        return False
    return readings[0].format.type == "date" or pc.any(pc.greater(*(pc.abs(r.values) for r in readings[:2]))).as_py()


def known_readings(cells: Values, known: Format, missing: Sequence[str] = ()) -> list[Reading]:
    """The best readings as the type and unit of `known`, however many cells stay unread. There is at least one."""
    return _readings(mask_missing(cells, (*MISSING_VALUES, *missing)), known.type, known)


def read_as(name: object, values: Values, known: Format) -> Values:
    """Read any plain Arrow column as the numbers or dates that `known` describes."""
    if known.type == "date" and is_date(values):
        readings = [Reading(date_format(values), values.cast(TIMESTAMP))]
    else:
        readings = known_readings(as_text(values), known)
    reading = next((reading for reading in readings if reading.format.style == known.style), None)
    if reading is None and known.type == "date" and is_ambiguous(readings):
        raise ColumnError(
            f"the order of day and month in column {name!r} is unclear, and the training rows do not settle it; "
            "convert it to dates first"
        )
    check_reading(name, values, reading or readings[0], known)
    return (reading or readings[0]).values


def check_reading(
    name: object, cells: Values, reading: Reading, known: Format, place: Callable[[int], str] = "row {}".format
) -> None:
    """Refuse a new column whose reading would differ from that of the training column. `place` names a row."""
    found, n_unread = reading.format, len(reading.unread)
    n_read = len(cells) - reading.values.null_count
    if known.type == "date" and known.style and found.style not in ("", known.style):
        raise ColumnError(
            f"the dates in {name!r} were {known.style} in training, but here some can only be {found.style}; "
            f"convert them to dates first, or give --dates {found.style} if they all are"
        )
    if n_unread and (not known.has_words or n_unread > max(10, n_read)):
        row = int(reading.unread[0])
        raise ColumnError(
            f"column {name!r} must hold {known.type}s, but has {counted(n_unread, 'other cell')}, such as "
            f"{quoted(str(cells[row].as_py()))} on {place(row)}; if that means missing, empty the cell or give --na"
        )
    if known.type == "date" and n_read and found.unit != known.unit:
        had, has = ("a", "none") if known.unit else ("no", "one")
        message = f"the dates in {name!r} had {had} time zone in training, but here have {has}"
        warn_caller(f"{message}; those without one are taken to be in UTC", ColumnWarning)


def date_format(dates: Values, last_year: int = LAST_SHORT_YEAR) -> Format:
    """The format of timestamps. Two-digit years in later rows are read in the century centred on these dates."""
    years = pc.year(dates.cast(TIMESTAMP))  # with a time zone, even UTC, Arrow needs a database that Windows may lack
    if extremes := [moment.as_py() for moment in pc.min_max(years).values() if moment.is_valid]:
        last_year = int(np.clip(extremes, last_year - 99, last_year).mean()) + 50
    return Format("date", unit="UTC" if dates.type.tz else "", last_year=last_year)


def unread_by_all(readings: list[Reading]) -> Ints:
    unread = readings[0].unread
    for reading in readings[1:]:
        unread = np.intersect1d(unread, reading.unread)
    return unread


def plain_reading(numbers: Values, unit: str = "") -> Reading:
    return Reading(Format("number", "point" if numbers.type == pa.float64() else "", unit), numbers)


def _readings(cells: Values, name: str, known: Format | None) -> list[Reading]:
    """The readings as one type. `known` is None while that type is only a guess."""
    unit = None if known is None else known.unit
    if name == "number" and (numbers := plain_numbers(cells)) is not None:
        return [plain_reading(numbers, unit or "")]
    if name == "date" and (dates := plain_dates(cells)) is not None:
        return [Reading(date_format(dates), dates)]
    spellings, counts, indices = distinct(cells)
    if name == "number":
        if known is None and are_codes(spellings):
            return []
        by_style, unit = parse_numbers(spellings, counts, unit)
    elif name == "date":
        last_year = _last_short_year(spellings, counts) if known is None else known.last_year
        by_style = parse_dates(spellings, last_year, serials=known is not None)
        unit = "UTC" if has_time_zone(spellings) else ""
    else:
        by_style = {"": parse_durations(spellings)}
    readings = []
    for style, parsed in _best_styles(by_style).items():
        values = _narrowest(parsed, spellings)
        format = date_format(values, last_year) if name == "date" else Format(name)
        unread = np.flatnonzero(np.append(np.isnan(parsed), False)[indices])
        rows = pa.array(indices, mask=indices < 0)
        readings.append(Reading(format._replace(style=style, unit=unit or ""), values.take(rows), unread))
    return readings


def _last_short_year(spellings: Values, counts: Array) -> int:
    """The last year that two digits can mean: this one, unless the column runs on into the future."""
    if matches(spellings, r"\d{4}").all():
        return LAST_SHORT_YEAR
    this_year = date.today().year
    late, early = (
        min(parse_dates(spellings, last, serials=False).values(), key=lambda dates: np.isnat(dates).sum())
        for last in (LAST_SHORT_YEAR, this_year)
    )
    in_future, is_read = late > early, ~np.isnat(late) & ~np.isnat(early)
    if not in_future.any():
        return LAST_SHORT_YEAR
    # Dates that run on from the past into the future lie closer together by the spreadsheet's rule.
    # If most lie there, that must span under 25 years, or birth dates from 1920 to 1949 would pass for it.
    span, is_mostly_future = np.ptp(late[is_read]), 2 * counts[in_future].sum() > counts[is_read].sum()
    runs_on = span < np.ptp(early[is_read]) and not (is_mostly_future and span > np.timedelta64(25 * 365, "D"))
    return LAST_SHORT_YEAR if runs_on else this_year


def _best_styles(by_style: dict[str, Array]) -> dict[str, Array]:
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
