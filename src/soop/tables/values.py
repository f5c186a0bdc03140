"""Gives each column of cells its type, and uses the whole file to resolve a column that is ambiguous by itself."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import (
    TIMESTAMP,
    Values,
    as_text,
    flags,
    floats,
    is_date,
    is_number,
    is_text,
    matches,
    trim,
    without,
)
from soop.columns.dates import SERIAL
from soop.columns.formats import (
    MISSING_CELLS,
    MISSING_VALUES,
    STRAY_SHARE,
    TEXT,
    Format,
    Reading,
    check_reading,
    date_format,
    guess_readings,
    known_readings,
    mask_missing,
    plain_reading,
    unread_by_all,
)
from soop.columns.numbers import first_in_another_unit
from soop.columns.spelling import Names, counted, quoted
from soop.runtime.arrays import Ints
from soop.runtime.parallel.threads import run_tasks, thread_count
from soop.tables.cells import Cells
from soop.tables.options import Options, TableError
from soop.tables.sentinel_values import sentinel_notes

_EAST_ASIAN = re.compile("[\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7a3]")
_STARTS_AS_NUMBER = re.compile(r"\W{0,3}\d")
_THREADED_ROWS = 20_000
_SAMPLE = 1000
_FEW_VALUES = 10  # so few are categories, such as 1st, 2nd and 3rd


class Typed(NamedTuple):
    table: pa.Table
    formats: dict[str, Format]
    notes: list[str]


class _Found(NamedTuple):
    readings: list[Reading]
    note: str = ""


def type_cells(cells: Cells, options: Options, known: Mapping[str, Format] | None = None) -> Typed:
    """The cells as numbers, dates and text. A column in `known` is read as it was in training."""
    names, columns, known = cells.table.column_names, cells.table.columns, known or {}
    as_typed = set(map(Names(names).get, options.as_typed))

    def read(index: int) -> _Found:
        if names[index] in as_typed and is_text(columns[index]):
            return _Found([Reading(TEXT, mask_missing(columns[index], ("", *options.na)))])
        return _read_column(cells, names[index], columns[index], options, known.get(names[index]))

    found = run_tasks(read, len(names), thread_count() if len(cells.table) > _THREADED_ROWS else 1)
    styles = {
        each.readings[0].format[:2]
        for name, each in zip(names, found, strict=True)
        # A workbook's own numbers say nothing of how its author types them.
        if len(each.readings) == 1 and each.readings[0].format.style and name not in cells.stored_decimals
    }
    notes = [each.note for each in found if each.note]
    values, formats = {}, {}
    for name, each in zip(names, found, strict=True):
        reading = _choose_reading(cells, name, each.readings, options, styles, known.get(name))
        if name in known and known[name].type != "text":
            wanted = known[name]._replace(style="") if options.dates else known[name]
            check_reading(name, cells.table[name], reading, wanted, cells.place)
        if len(reading.unread):
            notes.append(_unread_note(cells, name, reading))
        values[name] = _without_numbers(reading.values, options)
        own = reading.format
        formats[name] = own if own.style else own._replace(style=_shared_style(own, styles))
    table = pa.table(values)
    return Typed(table, formats, notes + ([] if known else sentinel_notes(table)))


def _read_column(table: Cells, name: str, cells: Values, options: Options, known: Format | None) -> _Found:
    if not is_text(cells):
        if is_number(cells):
            own = plain_reading(cells)
        else:
            own = Reading(date_format(cells), cells.cast(TIMESTAMP)) if is_date(cells) else Reading(TEXT, cells)
        if known is None or own.format.type in ("text", known.type):
            return _Found([own])
        cells = as_text(cells)
    if known is not None and known.type != "text":
        return _read_known(table, name, cells, options, known)
    readings = [] if known else guess_readings(cells, ("number", "date"), options.na, STRAY_SHARE)
    if readings and not len(unread_by_all(readings)):
        return _Found(readings)
    text = mask_missing(cells, (*MISSING_CELLS, *options.na))
    if known is None and text.null_count == len(text):
        text = pa.nulls(len(text), pa.float64())
    note = _stray_note(table, name, readings[0], unread_by_all(readings)) if readings else ""
    return _Found([Reading(TEXT, text)], note or ("" if known else _units_note(name, text)))


def _read_known(table: Cells, name: str, cells: Values, options: Options, known: Format) -> _Found:
    """Numbers or dates as in training, even after a spreadsheet has turned 12% into 0.12 and a day into 45292."""
    readings = known_readings(cells, known._replace(unit="%") if "%" in name and not known.unit else known, options.na)
    if known.type == "date" and matches(cells.slice(0, _SAMPLE), SERIAL).any():
        return _Found(readings, f"in {name!r}, read numbers as a spreadsheet's count of days since 1900")
    if known.unit == "%" and name in table.stored_decimals and not matches(cells, "%").any():
        fractions = readings[0].values.cast(pa.float64())
        if np.nanmedian(np.abs(floats(fractions))) <= 1:
            percents = readings[0]._replace(values=pc.round(pc.multiply(fractions, 100), 10))
            return _Found([percents], f"in {name!r}, read 0.12 as 12%, which is how a workbook stores it")
    return _Found(readings)


def _stray_note(cells: Cells, name: str, reading: Reading, strays: Ints) -> str:
    cell = quoted(trim(cells.table[name][strays[0]].as_py()))
    return (
        f"{name!r} holds {reading.format.type}s but for {counted(len(strays), 'cell')} such as {cell} on "
        f"{cells.place(strays[0])}; if that means missing, give --na {cell}"
    )


def _units_note(name: str, text: Values) -> str:
    """Say why a column of numbers stays text, if that is because its units differ."""
    if not any(cell and _STARTS_AS_NUMBER.match(cell) for cell in text.slice(0, _FEW_VALUES).to_pylist()):
        return ""
    sample = text.take(np.arange(0, len(text), 1 + len(text) // _SAMPLE))
    spellings = pc.unique(mask_missing(sample, MISSING_VALUES).drop_null())
    if len(spellings) <= _FEW_VALUES or (other := first_in_another_unit(spellings)) is None:
        return ""
    shown = " and ".join(quoted(spellings[index].as_py()) for index in (0, other))
    return f"{name!r} stays text, since its numbers are not all in one unit: {shown}; convert them to one"


def _shared_style(format: Format, styles: set[tuple[str, str]]) -> str:
    shared = [style for kind, style in styles if kind == format.type]
    return shared[0] if len(shared) == 1 else ""


def _choose_reading(
    cells: Cells,
    name: str,
    readings: list[Reading],
    options: Options,
    styles: set[tuple[str, str]],
    known: Format | None,
) -> Reading:
    """Choose among a column's readings by the options, the training file or the other columns, or else ask."""
    first = readings[0]
    if len(readings) == 1:
        return first
    kind, column = first.format.type, cells.table[name]
    by_style = {reading.format.style: reading for reading in readings}
    asked, trained = options.decimal if kind == "number" else options.dates, known.style if known else ""
    only_points = kind == "number" and not matches(column, ",").any()
    if only_points and name in cells.stored_decimals:
        return by_style["point"]
    shared = _shared_style(first.format, styles)
    if kind == "number" and trained and cells.dialect:  # the whole file may have been saved in another locale
        trained = shared or trained
    if chosen := by_style.get(asked or "") or by_style.get(trained):
        return chosen
    east_asian = any(map(_EAST_ASIAN.search, cells.table.column_names))
    if not east_asian and matches(column, r"^\s*\d\d/").any() and not all(len(r.unread) for r in readings):
        readings = [reading for reading in readings if reading.format.style != "year-first"]
    if not any(len(reading.unread) for reading in readings):
        if len(readings) == 1 or shared in by_style:
            return by_style.get(shared, readings[0])
        if kind == "number":
            usual = only_points and (cells.dialect.separator != ";" if cells.dialect else cells.header is None)
            if usual or east_asian or first.format.unit in ("$", "£", "¥", "₩", "원"):
                return by_style["point"]
    raise _ambiguity_error(cells, name, readings)


def _ambiguity_error(cells: Cells, name: str, readings: list[Reading]) -> TableError:
    first, second = readings[:2]
    option = "--decimal" if first.format.type == "number" else "--dates"
    choices = " or ".join(f"{option} {reading.format.style}" for reading in readings)
    column = cells.table[name]
    if len(first.unread) and len(second.unread):
        rows = [np.setdiff1d(one.unread, other.unread)[0] for one, other in ((second, first), (first, second))]
        shown = " and ".join(f"{quoted(column[row].as_py())} on {cells.place(row)}" for row in rows)
        return TableError(
            f"{name!r} mixes two styles, {shown}; correct it, or give {choices} to take the rest as missing"
        )
    row = int(flags(pc.not_equal(*(as_text(reading.values) for reading in (first, second)))).argmax())
    meanings = " or ".join(str(as_text(reading.values.slice(row, 1))[0]) for reading in (first, second))
    return TableError(
        f"{cells.place(row)}: {quoted(column[row].as_py())} in {name!r} can be {meanings}; give {choices}"
    )


def _unread_note(cells: Cells, name: str, reading: Reading) -> str:
    row, n_unread, kind = reading.unread[0], len(reading.unread), reading.format.type
    example = f"{quoted(str(cells.table[name][row].as_py()))} on {cells.place(row)}"
    return f"in {name!r}, took as missing {counted(n_unread, 'cell')} with no {kind}, such as {example}"


def _without_numbers(values: Values, options: Options) -> Values:
    """`--na -200` also stands for -200.0 and -200,0."""
    if is_number(values):
        for cell in options.na:
            with suppress(ValueError):
                number = float(cell.replace(",", "."))
                values = without(values, pc.equal(values.cast(pa.float64(), safe=False), number))
    return values
