"""Finds the column names among a file's first rows: below any titles, above any units."""

import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice, pairwise
from typing import NamedTuple

from soop.columns.arrow import trim, trim_all
from soop.columns.formats import MISSING_VALUES
from soop.columns.spelling import counted
from soop.tables.cells import Row
from soop.tables.options import HeaderError, Options, TableError

HEAD_ROWS = 300
_MOST_UNIT_ROWS = 3
_VALUE = re.compile(r"[-+(<>\u2212$€£¥₩\\ ]*[.,]?\d[\d.,:/' \u00a0TZeE+-]*[%)$€원년]?")
_COMMENT = re.compile(r"#+ (?!of )")
_YEAR = re.compile(r"(19|20)\d\d(\D.{0,6})?")  # also a month or a quarter, as in 2019.03
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|.{0,6}[%°℃$€£¥₩²³].{0,6}|(in )?([kcmµ]?(m|g|l|s|w|wh|pa|hz)|hpa|lbs?|ft|mph|pp[mb]|bpm|min|h"
    r"|usd|eur|krw|gbp|(year|yr|month|day|hour|minute|second|point|dollar|euro|unit)s?|percent"
    r"|count|[천만억]?(원|명|개|건|세|점))(/\w{1,3})?"
)


class Layout(NamedTuple):
    names: list[str]  # distinct, and never empty
    header: list[str] | None  # as typed
    last_line: int  # on which a row that is not data starts
    notes: list[str]


def looks_like_value(cell: str) -> bool:
    """A rough test for a number or a date."""
    return _VALUE.fullmatch(cell) is not None


def head_of(rows: Iterable[Row], options: Options) -> list[Row]:
    """The first rows that are not empty: enough to find the header."""
    return list(
        islice((row for row in rows if row.line >= (options.header or 0) and any(map(trim, row.cells))), HEAD_ROWS)
    )


def find_layout(head: list[Row], options: Options) -> Layout:
    if options.header and (not head or head[0].line != options.header):
        raise TableError(f"--header {options.header} points to a line with no names on it")
    if not head:
        raise TableError("it is empty")
    if options.no_header:
        width = statistics.mode(len(row.cells) for row in head)
        return Layout([f"column{index + 1}" for index in range(width)], None, head[0].line - 1, [])
    body = _Body([Row(row.line, trim_all(row.cells)) for row in head], options)
    index = 0 if options.header else body.header_index()
    stop = index + 1
    limit = stop if options.keep_rows else min(len(head) - 1, stop + _MOST_UNIT_ROWS)
    while stop < limit and body.continues_header(index, stop):
        stop += 1
    notes = [
        f"left out line {row.line}, which continues the header (--keep-rows keeps it): {row.shown()}"
        for row in head[index + 1 : stop]
    ]
    skipped = f"skipped {counted(index, 'line')} above the header on line {head[index].line} (--header moves it)"
    names = _names(body.rows[index], body.rows[index + 1 : stop], body.rows[:index])
    return Layout(names, head[index].cells, head[stop - 1].line, [skipped, *notes] if index else notes)


class _Body:
    """What the rows of data look like, going by the later half of the head."""

    def __init__(self, rows: list[Row], options: Options) -> None:
        self.rows, self.missing = rows, {*MISSING_VALUES, *options.na}
        later = rows[len(rows) // 2 :] if len(rows) > 1 else []
        self.n_filled = statistics.median_low([row.n_filled() for row in later] or [1])
        self.width = statistics.median_high([len(row.cells) for row in later] or [1])
        self.gaps = [b.line - a.line - "".join(a.cells).count("\n") for a, b in pairwise(rows)] + [0]
        self.value_columns = set()
        for column in range(self.width):
            cells = [cell for row in later if (cell := _cell(row, column)) not in self.missing]
            if 2 * sum(map(looks_like_value, cells)) > len(cells):
                self.value_columns.add(column)

    def values_and_words(self, row: Row) -> tuple[int, int]:
        """How many of each the row has in the columns that hold values."""
        cells = [cell for column in self.value_columns if (cell := _cell(row, column)) not in self.missing]
        n_values = sum(map(looks_like_value, cells))
        return n_values, len(cells) - n_values

    def n_recurring(self, index: int) -> int:
        """How many of a row's words come again further down their column."""
        row = self.rows[index]
        below = [other for other in self.rows[index + 1 :] if other.cells != row.cells or other is self.rows[index + 1]]
        return sum(
            any(_cell(other, column) == cell for other in below)
            for column, cell in enumerate(row.cells)
            if cell not in self.missing and not looks_like_value(cell)
        )

    def header_index(self) -> int:
        """Of the wide rows above the first row of data, the one with the most distinct names."""
        candidates: list[int] = []
        for index, row in enumerate(self.rows):
            n_values, n_words = self.values_and_words(row)
            n_filled = row.n_filled()
            wide = 2 * n_filled > self.n_filled or (n_filled == self.width - 1 and not row.cells[0])
            is_numbered = wide and (self._is_series(index) or self._has_periods_above_names(index))
            if is_numbered and not any(map(self._is_complete, candidates)):
                return index
            if self.value_columns:
                is_data = n_values > 0 and (n_words == 0 or (bool(candidates) and n_values >= n_words))
                is_data = is_data or (bool(candidates) and n_words == 0)
            else:
                is_data = any(map(self._is_complete, candidates)) or (wide and 2 * self.n_recurring(index) >= n_filled)
            if is_data and n_filled >= self.n_filled:
                break
            if wide and not is_data:
                candidates.append(index)
        if not candidates:
            row = next(row for row in self.rows if 2 * row.n_filled() > self.n_filled)
            raise HeaderError(
                f"line {row.line} looks like data, not like column names: {row.shown()}; "
                f"give --no-header if it is data, or --header {row.line} if these are the names"
            )
        # A row of group names repeats some or leaves cells empty. Details of an export end in a colon or an empty line.
        candidates = [index for index in candidates if not _COMMENT.match(self.rows[index].cells[0])] or candidates
        return max(candidates, key=lambda index: (self._n_names(index), self._adjoins_next(index), -index))

    def _n_names(self, index: int) -> int:
        cells = self.rows[index].cells
        return len(set(cells) - {""}) + (not cells[0] and all(cells[1:]) and len(set(cells)) == len(cells))

    def _is_complete(self, index: int) -> bool:
        return self._n_names(index) >= self.n_filled and self._adjoins_next(index)

    def _adjoins_next(self, index: int) -> bool:
        """Whether a row has no colon after its first cell, and no more empty lines below it than every row has."""
        return not self.rows[index].cells[0].endswith(":") and self.gaps[index] <= min(self.gaps[:-1], default=0)

    def _is_series(self, index: int) -> bool:
        """Whether the row's numbers are names such as 0, 1, 2 or 2019, 2020, unlike those of the next row."""
        own, *following = (
            [cell.removesuffix("년") for cell in row.cells if looks_like_value(cell)]
            for row in self.rows[index : index + 2]
        )
        if len(own) > 1 and _are_years(own):
            steps = {int(b) - int(a) for a, b in pairwise(own)}
            return len(steps) == 1 and steps != {0} and not any(map(_are_years, following))
        return len(own) > 2 and own[0] in ("0", "1") and _counts_up(own) and not any(map(_counts_up, following))

    def _has_periods_above_names(self, index: int) -> bool:
        """Whether the row's numbers are years, and the next row has only words where the data has numbers."""
        periods = [cell for cell in self.rows[index].cells if looks_like_value(cell)]
        if not periods or not all(map(_YEAR.fullmatch, periods)) or index + 2 >= len(self.rows):
            return False
        n_values, n_words = self.values_and_words(self.rows[index + 1])
        return n_words > 1 and not n_values

    def continues_header(self, header: int, index: int) -> bool:
        """Whether a row below the header has units, or the words that tell repeated or missing names apart."""
        row, names = self.rows[index], self.rows[header].cells
        n_values, n_words = self.values_and_words(row)
        if set(row.cells) <= {"", "-"} and set(self.rows[index + 1].cells) - {"", "-"}:  # no column has a unit
            return True
        if not n_words or n_values or self.n_recurring(index):
            return False
        words = {column: cell for column, cell in enumerate(row.cells) if cell not in self.missing}
        n_units = sum(bool(_UNIT.fullmatch(cell)) for column, cell in words.items() if column in self.value_columns)
        uses = Counter(names)
        unnamed = [column for column, name in enumerate(names) if column > 0 and (not name or uses[name] > 1)]
        return 2 * n_units >= n_words or any(column in words for column in self.value_columns.intersection(unnamed))


def _are_years(cells: list[str]) -> bool:
    return all(re.fullmatch(r"19\d\d|20\d\d|2100", cell) for cell in cells)


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 1 and all(a.isdecimal() and len(a) < 9 and str(int(a) + 1) == b for a, b in pairwise(cells))


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _names(header: Row, below: list[Row], above: list[Row]) -> list[str]:
    """A name that is missing or repeated is completed from the rows next to the header, or else numbered."""
    names = list(header.cells)
    for column in range(1, len(names)):
        if not names[column] and below and _cell(below[0], column):  # a name that spans columns is written once
            names[column] = names[column - 1]
    for row in below + [row for row in above[-1:] if row.n_filled() > 1]:
        uses = Counter(names)
        for column, name in enumerate(names):
            if not name or (uses[name] > 1 and row.line > header.line):
                names[column] = f"{name} {_cell(row, column)}"
    names = [unicodedata.normalize("NFC", " ".join(name.split("\n")).strip()) for name in names]
    taken, uses = set(names), Counter[str]()
    for column, name in enumerate(names):
        uses[name] += 1
        if not name or uses[name] > 1:
            names[column] = f"{name}.{uses[name] - 1}" if name else f"Unnamed: {column}"
            while names[column] in taken:
                names[column] += "_"
            taken.add(names[column])
    return names
