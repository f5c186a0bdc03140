"""Takes away what surrounds the data: empty rows and columns, repeated headers, totals and footnotes."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, as_text, flags, floats, is_text, matches, trim, trimmed
from soop.columns.formats import MISSING_VALUES, guess_readings
from soop.columns.spelling import counted, quoted
from soop.runtime.arrays import Bools, Floats
from soop.tables.cells import Cells, Row
from soop.tables.header import looks_like_value
from soop.tables.options import Options

_MOST_FOOTNOTES = 30
_SAMPLE = 50
_MOST_SUMMED_COLUMNS = 20
_TOTAL = re.compile(
    r"(?i)((grand|sub)[ -]?)?totals?|sum|summe|gesamt|average|mean|(합|총|소|누) *계|계|총합|전체|전국|평균|合計|合计"
)
_SUBTOTALS = (
    "Subtotal",
    "subtotal",
    "Sub-total",
    "Total",
    "TOTAL",
    "total",
    "Grand total",
    "Grand Total",
    "합계",
    "소계",
    "총계",
)
_NOTE = re.compile(r"(?i)[*※#†]|(sources?|notes?|출처|자료|주\d*|단위|비고) *[:)]")


def trim_margins(cells: Cells, options: Options) -> Cells:
    cells = _without_empty_columns(cells)
    cells = cells.without_rows(_rows_equal_to(cells.table, [""] * cells.table.num_columns))
    if options.keep_rows:
        return cells
    if cells.header and len(cells.header) > 1:
        repeats = _rows_equal_to(cells.table, cells.header)
        if repeats.any():
            cells.notes.append(
                f"left out {counted(repeats.sum(), 'repeat')} of the header, from {cells.place(repeats.argmax())}"
            )
            cells = cells.without_rows(repeats)
    cells = _without_subtotals(cells)
    for _ in range(_MOST_FOOTNOTES):
        last = len(cells.table) - 1
        if last < 2 or not (what := _what_else(cells.table, last)):
            break
        cells = _without_row(cells, last, what)
    if len(cells.table) > 2 and _is_total(cells.table, 0):
        cells = _without_row(cells, 0, "a total")
    _note_subtotals(cells)
    return cells


def _without_row(cells: Cells, row: int, what: str) -> Cells:
    shown = Row(0, _row(cells.table, row)).shown()
    cells.notes.append(f"left out {cells.place(row)} as {what} (--keep-rows keeps it): {shown}")
    return cells.without_rows(np.arange(len(cells.table)) == row)


def _without_empty_columns(cells: Cells) -> Cells:
    """Nameless columns with nothing in them but, from a second saving, stray separators."""
    header = cells.header
    kept = [
        index
        for index, values in enumerate(cells.table.columns)
        if (header and trim(header[index]).strip(",;")) or not is_text(values) or _holds_something(values)
    ]
    if header is None and kept:  # the others are known by their place
        kept = list(range(kept[-1] + 1))
    return replace(cells, table=cells.table.select(kept), header=header and [header[index] for index in kept])


def _holds_something(cells: Values) -> bool:
    return any(matches(part, r"[^\s,;]").any() for part in (cells.slice(0, _SAMPLE), cells))


def _rows_equal_to(table: pa.Table, wanted: list[str]) -> Bools:
    equal = np.ones(len(table), bool)
    for values, cell in sorted(zip(table.columns, map(trim, wanted), strict=True), key=lambda pair: is_text(pair[0])):
        if not is_text(values):
            equal &= not cell and values.null_count > 0 and flags(values.is_null())
        else:
            rows = np.flatnonzero(equal)
            equal[rows] = flags(pc.equal(trimmed(values.filter(equal).fill_null("")), cell))
        if not equal.any():
            break
    return equal


def _row(table: pa.Table, row: int) -> list[str]:
    return ["" if (cell := values[row].as_py()) is None else trim(str(cell)) for values in table.columns]


def _others(values: Values, row: int) -> Values:
    return values.slice(1) if row == 0 else values.slice(0, row)


def _sample(values: Values, row: int) -> list[str]:
    cells = as_text(_others(values, row).slice(0, _SAMPLE).drop_null()).to_pylist()
    return [cell for cell in map(trim, cells) if cell not in MISSING_VALUES]


def _holds_values(sample: list[str]) -> bool:
    return sum(map(looks_like_value, sample)) > 0.9 * len(sample)


def _what_else(table: pa.Table, row: int) -> str:
    """What the last row is, if it is not data."""
    first, *rest = _row(table, row)
    if first and rest and not any(rest) and not looks_like_value(first):
        sample = _sample(table.column(0), row)
        longest = max(map(len, sample), default=0)
        unlike = _holds_values(sample) or (len(first) > 2 * longest and " " in first)
        if unlike or ((mark := _NOTE.match(first)) and not any(cell.startswith(mark[0]) for cell in sample)):
            return "a footnote"
    return "a total" if _is_total(table, row) else ""


def _is_total(table: pa.Table, row: int) -> bool:
    """A label such as Total needs one more sign, since it may be a name. With no label, the sums must fit."""
    cells = _row(table, row)
    words = [index for index, cell in enumerate(cells) if cell not in MISSING_VALUES and not looks_like_value(cell)]
    labels = [index for index in words if _TOTAL.fullmatch(cells[index].strip(":*() "))]
    if not labels and (row == 0 or len(words) > 1 or (cells[0] and not words)):
        return False
    if labels:
        values = table.column(labels[0])
        if _holds_values(_sample(values, row)):
            return True
        if pc.any(pc.equal(trimmed(_others(values, row)), cells[labels[0]])).as_py():
            return False
    sums, bounds = _compare_with_sums(table, row, cells)
    if not labels:
        return len(table) > 5 and sum(sums) >= 2 and all(sums)
    lacks_words = any(not cell and _is_wordy(table.column(index), row) for index, cell in enumerate(cells[:_SAMPLE]))
    return any(sums) or (bool(bounds) and (all(bounds) or (lacks_words and len(words) == len(labels))))


def _is_wordy(values: Values, row: int) -> bool:
    sample = _sample(values, row)
    return len(sample) == min(_SAMPLE, len(values) - 1) and not _holds_values(sample)


def _numbers(values: Values, tolerance: float) -> Floats | None:
    """With 0 for anything else."""
    if is_text(values):
        if not (readings := guess_readings(values, ("number",), tolerance=tolerance)):
            return None
        values = readings[0].values
    return np.nan_to_num(floats(values), posinf=0, neginf=0)


def _compare_with_sums(table: pa.Table, row: int, cells: list[str]) -> tuple[list[bool], list[bool]]:
    """For each number in the row: whether it is the sum of its column, and whether it is above all the rest."""
    sums, bounds = [], []
    for index in [index for index, cell in enumerate(cells) if looks_like_value(cell)][:_MOST_SUMMED_COLUMNS]:
        if (numbers := _numbers(table.column(index), 0.1)) is None:
            continue
        own, others = numbers[row], np.delete(numbers, row)
        if own:
            sums.append(bool(np.count_nonzero(others) > 1 and np.isclose(own, others.sum(), rtol=1e-3, atol=0)))
            bounds.append(bool(own > 1.5 * others.max()))
            if not sums[0] and not any(map(_TOTAL.search, cells)):
                break
    return sums, bounds


def _labelled_rows(table: pa.Table) -> Iterator[tuple[str, Bools]]:
    """Each of the first columns that has labels such as Subtotal, and their rows."""
    for name, values in zip(table.column_names[:3], table.columns, strict=False):
        is_wordy = is_text(values) and not _holds_values(_sample(values, len(values)))
        if is_wordy and (found := flags(pc.is_in(values, pa.array(_SUBTOTALS)))).any():
            yield name, found


def _without_subtotals(cells: Cells) -> Cells:
    """Labelled rows that each add up the run of rows above them, or else the run below."""
    labelled = [found for _, found in _labelled_rows(cells.table)]
    if not labelled or len(rows := np.flatnonzero(np.any(labelled, axis=0))) < 2:
        return cells
    bounds = np.r_[-1, rows, len(cells.table)]
    n_fitting = np.zeros((2, len(rows)), int)
    for index in [i for i, cell in enumerate(_row(cells.table, rows[0])) if looks_like_value(cell)][
        :_MOST_SUMMED_COLUMNS
    ]:
        if (numbers := _numbers(cells.table.column(index), 0.5)) is not None:
            running = np.r_[0, np.cumsum(numbers)]
            runs, own = running[bounds[1:]] - running[bounds[:-1] + 1], numbers[rows]
            n_fitting += np.isclose([runs[:-1], runs[1:]], own, rtol=1e-3, atol=0) & (own != 0)
    side = int(np.count_nonzero(n_fitting, axis=1).argmax())
    proven, run_lengths = n_fitting[side] > 0, (np.diff(bounds) - 1)[side : side + len(rows)]
    # One row equals one other by chance, and so does a run now and then.
    if 2 * proven.sum() < len(rows) or not (run_lengths[proven] > 1).any():
        return cells
    cells.notes.append(
        f"left out {counted(proven.sum(), 'subtotal')}, from {cells.place(rows[proven][0])} (--keep-rows keeps them)"
    )
    return cells.without_rows(np.isin(np.arange(len(cells.table)), rows[proven]))


def _note_subtotals(cells: Cells) -> None:
    for name, found in _labelled_rows(cells.table):
        row = int(found.argmax())
        cells.notes.append(
            f"kept {counted(found.sum(), 'row')} with {quoted(cells.table[name][row].as_py())} in {name!r}, from "
            f"{cells.place(row)}; they are not the sums of the rows next to them, but remove any that add up others"
        )
