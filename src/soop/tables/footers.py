"""Removes what is not data: empty rows and columns, repeated headers, totals and footnotes.

A row that holds anything is left out only on proof, and with a note. Any other row is kept, or refused by its line.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, as_text, flags, floats, is_number, is_text, matches, trim, trim_all, trimmed
from soop.columns.formats import MISSING_VALUES, guess_readings
from soop.columns.numbers import PLAIN_NUMBER
from soop.columns.spelling import counted, quoted
from soop.runtime.arrays import Bools, Floats, Ints
from soop.tables.cells import Cells, Row
from soop.tables.header import looks_like_value
from soop.tables.options import Options, TableError

_MOST_FOOTNOTES = 30
_SAMPLE = 50
_MOST_SUMMED_COLUMNS = 20
_TOTAL = re.compile(r"(?i)((grand|sub)[ -]?)?totals?|sum|summe|gesamt|(합|총|소|누) *계|계|총합|전체|전국|合計|合计")
_MEAN = re.compile(r"(?i)average|mean|평균")
_SUBTOTAL_LABELS = ("subtotal", "sub-total", "total", "grand total", "합계", "소계", "총계")
_SUBTOTALS = [cased(label) for label in _SUBTOTAL_LABELS for cased in (str, str.capitalize, str.title, str.upper)]
_FOOTNOTE_MARK = re.compile(r"(?i)[*※†]|#(?!\d)|(sources?|notes?|출처|자료|주\d*|단위|비고) *[:)]")


def keep_data(cells: Cells, options: Options, *, is_first: bool = True, is_last: bool = True) -> Cells:
    """Of a text that is read in blocks, only the last has footnotes, and none has all the rows that a total adds up."""
    width = cells.table.num_columns
    cells = _without_empty_columns(cells)
    is_empty = _rows_equal_to(cells.table, [""] * cells.table.num_columns)
    for lines in (list(cells.uneven), cells.missing_word_lines):  # these rows hold more than the table shows
        is_empty[np.searchsorted(cells.lines, lines)] = False
    below_empty = cells.lines[1:][is_empty[:-1] & ~is_empty[1:]]
    cells = cells.without_rows(is_empty)
    if not options.keep_rows:
        if cells.header and len(cells.header) > 1 and not _counts_columns(cells.header):
            cells = _left_out(cells, _rows_equal_to(cells.table, cells.header), "a repeat of the header")
        if is_last:
            cells = _left_out(cells, _footnotes(cells, below_empty), "a footnote")
        cells = _left_out(cells, _subtotals(cells.table), "a subtotal")
        for row in (-1, 0) if is_first and is_last else ():
            if len(cells.table) > 2 and _is_total(cells.table, row % len(cells.table)):
                cells = _left_out(cells, cells.lines == cells.lines[row], "a total")
        _note_unproven_totals(cells)
    return _without_uneven_rows(cells, width, options.ragged)


def _counts_columns(header: list[str]) -> bool:
    """Whether the names are 0, 1, 2 ..., as pandas writes them, or 1, 2, 3 ... A record can equal those by chance."""
    return any(trim_all(header) == [str(first + index) for index in range(len(header))] for first in (0, 1))


def _left_out(cells: Cells, rows: Bools, what: str, option: str = " (--keep-rows keeps it)") -> Cells:
    if rows.any():
        first, more = int(rows.argmax()), f" and {rows.sum() - 1:,} more" if rows.sum() > 1 else ""
        shown = Row(0, list(_cells(cells.table, first))).shown()
        cells.notes.append(f"left out {cells.place(first)}{more} as {what}{option}: {shown}")
    return cells.without_rows(rows)


def _without_uneven_rows(cells: Cells, width: int, ragged: str | None) -> Cells:
    is_uneven = np.isin(cells.lines, list(cells.uneven))
    if ragged == "skip":
        return _left_out(cells, is_uneven, f"a row without {width} cells", option="")
    for line in cells.lines[is_uneven].tolist():
        row = Row(line, cells.uneven[line])
        if len(row.cells) > width or ragged != "pad":
            cure = "quote cells with the separator;" if len(row.cells) > width else "--ragged pad fills short rows,"
            raise TableError(
                f"line {line:,} has {counted(len(row.cells), 'cell')} for {counted(width, 'column')}: {row.shown()}; "
                f"{cure} --ragged skip leaves such rows out"
            )
    return cells


def _without_empty_columns(cells: Cells) -> Cells:
    """Remove nameless columns that hold nothing, or only the separators that a second saving leaves."""
    header = cells.header
    kept = [
        index
        for index in range(cells.table.num_columns)
        if (header and trim(header[index]).strip(",;")) or _holds_something(cells.table[index])
    ]
    if header is None and kept:  # columns without names are known by their positions, which must not shift
        kept = list(range(kept[-1] + 1))
    return replace(cells, table=cells.table.select(kept), header=header and [header[index] for index in kept])


def _holds_something(cells: Values) -> bool:
    return not is_text(cells) or any(matches(part, r"[^\s,;]").any() for part in (cells.slice(0, _SAMPLE), cells))


def _rows_equal_to(table: pa.Table, wanted: list[str]) -> Bools:
    equal = np.ones(len(table), bool)
    is_costly = [is_text(column) for column in table.schema]
    for index in sorted(range(len(wanted)), key=is_costly.__getitem__):
        values, cell = table[index], trim(wanted[index])
        if is_number(values) and PLAIN_NUMBER.fullmatch(cell):
            equal &= floats(values) == float(cell)
        elif not is_text(values):
            equal &= not cell and values.null_count > 0 and flags(values.is_null())
        else:
            rows = np.flatnonzero(equal)
            equal[rows] = flags(pc.equal(trimmed(values.filter(equal).fill_null("")), cell))
        if not equal.any():
            break
    return equal


def _cells(table: pa.Table, row: int) -> Iterator[str]:
    """The cells of a row as text, one at a time, since a wide row is seldom needed whole."""
    for values in table.itercolumns():
        yield "" if (cell := values[row].as_py()) is None else trim(str(cell))


def _holds_values(values: Values) -> bool:
    """Whether a column starts with numbers or dates."""
    cells = map(trim, as_text(values.slice(0, _SAMPLE).drop_null()).to_pylist())
    sample = [cell for cell in cells if cell not in MISSING_VALUES]
    return sum(map(looks_like_value, sample)) > 0.9 * len(sample)


def _footnotes(cells: Cells, below_empty: Ints) -> Bools:
    """The closing rows of nothing but a remark, from the first one that cannot be a record.

    It cannot if it starts with a mark such as "Source:" that no record has. Nor can a phrase that stands in a column
    of numbers or dates, or below one of the table's few empty rows.
    """
    table, n_rows = cells.table, len(cells.table)
    start = n_rows
    while start > max(1, n_rows - _MOST_FOOTNOTES) and table.num_columns > 1:
        line, rest = cells.lines[start - 1], _cells(table, start - 1)
        first = next(rest)
        is_short = line in cells.uneven and len(cells.uneven[line]) < table.num_columns
        has_more = any(map(looks_like_value, rest)) if is_short else any(rest) or line in cells.missing_word_lines
        if not first or looks_like_value(first) or has_more:
            break
        start -= 1
    records = table.column(0).slice(0, start) if start < n_rows else None
    for row in range(start, n_rows):
        first = next(_cells(table, row))
        mark = _FOOTNOTE_MARK.match(first)
        is_marked = mark and not pc.any(pc.starts_with(as_text(records), mark[0])).as_py()
        is_set_apart = cells.lines[row] in below_empty and 2 * len(below_empty) <= start
        if is_marked or (" " in first and (is_set_apart or _holds_values(records))):
            return np.arange(n_rows) >= row
    return np.zeros(n_rows, bool)


def _number_columns(table: pa.Table, row: int) -> Iterator[Floats]:
    """The first columns in which a row has a number, with 0 for every other cell."""
    pairs = zip(table.itercolumns(), _cells(table, row), strict=True)
    for values in islice((values for values, cell in pairs if looks_like_value(cell)), _MOST_SUMMED_COLUMNS):
        if is_text(values) and (readings := guess_readings(values, ("number",), tolerance=0.5)):
            values = readings[0].values
        if not is_text(values):
            yield np.nan_to_num(floats(values), posinf=0, neginf=0)


def _is_total(table: pa.Table, row: int) -> bool:
    """Whether a row adds up the others: in one column if it is labelled so, and otherwise in all of two or more."""
    cells = _cells(table.select([index for index, column in enumerate(table.schema) if is_text(column)]), row)
    words = [cell.strip(":*() ") for cell in cells if cell not in MISSING_VALUES and not looks_like_value(cell)]
    is_labelled, is_mean = (any(map(label.fullmatch, words)) for label in (_TOTAL, _MEAN))
    has_no_label = not words and next(_cells(table, row)) in MISSING_VALUES
    is_bare = len(table) > 5 and row > 0 and (len(words) == 1 or has_no_label)
    if not (is_labelled or is_bare or (is_mean and len(words) == 1)):
        return False
    summary = np.mean if is_mean and not is_labelled else np.sum
    pairs = ((numbers[row], np.delete(numbers, row)) for numbers in _number_columns(table, row) if numbers[row])
    fits = (np.count_nonzero(rest) > 1 and np.isclose(own, summary(rest), rtol=1e-3, atol=0) for own, rest in pairs)
    return any(fits) if is_labelled else bool(next(fits, False) and next(fits, False) and all(fits))


def _labelled_rows(table: pa.Table) -> dict[str, Bools]:
    """For each of the first columns that has labels such as Subtotal, the rows that have them."""
    columns = zip(table.column_names[:3], table.itercolumns(), strict=False)
    found = {name: flags(pc.is_in(values, pa.array(_SUBTOTALS))) for name, values in columns if is_text(values)}
    return {name: rows for name, rows in found.items() if rows.any()}


def _subtotals(table: pa.Table) -> Bools:
    """The labelled rows that each add up the run of rows above them, or else the run below."""
    is_subtotal = np.zeros(len(table), bool)
    rows = np.flatnonzero(np.any([is_subtotal, *_labelled_rows(table).values()], axis=0))
    if len(rows) < 2:
        return is_subtotal
    bounds = np.r_[-1, rows, len(table)]
    fits = np.zeros((2, len(rows)), bool)
    for numbers in _number_columns(table, rows[0]):
        running = np.r_[0, np.cumsum(numbers)]
        runs, own = running[bounds[1:]] - running[bounds[:-1] + 1], numbers[rows]
        fits |= np.isclose([runs[:-1], runs[1:]], own, rtol=1e-3, atol=0) & (own != 0)
    side = int(fits.sum(axis=1).argmax())
    proven, run_lengths = fits[side], (np.diff(bounds) - 1)[side : side + len(rows)]
    # One row can equal another by chance, and now and then so can a run.
    is_subtotal[rows[proven]] = 2 * proven.sum() >= len(rows) and (run_lengths[proven] > 1).any()
    return is_subtotal


def _note_unproven_totals(cells: Cells) -> None:
    for name, found in _labelled_rows(cells.table).items():
        row = int(found.argmax())
        cells.notes.append(
            f"kept {counted(found.sum(), 'row')} with {quoted(cells.table[name][row].as_py())} in {name!r}, from "
            f"{cells.place(row)}; they are not the sums of the rows next to them, but remove any that add up others"
        )
