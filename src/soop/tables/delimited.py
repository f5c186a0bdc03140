"""CSV and its kin. The `csv` module reads the head, and any body that is too irregular for the quick way."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from soop.columns.formats import MISSING_VALUES
from soop.columns.numbers import PLAIN_NUMBER, SURELY_DECIMAL_POINT, WHOLE_NUMBER
from soop.columns.spelling import name_key
from soop.runtime.memory import require_memory
from soop.tables.arrow_csv import Expected, read_regular
from soop.tables.cells import Cells, Dialect, Row, gather
from soop.tables.header import find_layout, head_of
from soop.tables.options import LONGEST_CELL, Options, TableError
from soop.tables.text_file import TextFile, lines_of

LARGE_BYTES = 4 * 2**20  # from here on, bare numbers are not kept as text first

_SEPARATORS = "\t;|,"  # on a tie the first wins, since cells are likeliest to hold commas
_OTHER_FORMS = {
    r'\s*(\[\s*)?(\{\s*"|[{\[]\s*$)': "JSON, not a table; save it as CSV or Parquet",
    r"(?i)\s*<(!doctype|html|table|meta|\?xml)": "a web page or XML; save it from a spreadsheet as xlsx or CSV",
    r"version \S+git-lfs": "only a Git LFS pointer; `git lfs pull` fetches the table",
    r"([^\0]?\0){2}": "zero bytes, as text does not; if it is UTF-16, give --encoding utf-16-le",
}


def read_delimited(source: str, file: TextFile, options: Options, verbatim: Sequence[str] | None) -> Cells:
    if csv.field_size_limit() < LONGEST_CELL:
        csv.field_size_limit(LONGEST_CELL)
    try:
        file = file._replace(encoding=options.encoding) if options.encoding else file.detected()
        return _read(source, file, options, verbatim)
    except UnicodeError as error:
        raise TableError(f"it is not in {options.encoding or 'one encoding'} ({error}); give its --encoding") from None


def _read(source: str, file: TextFile, options: Options, verbatim: Sequence[str] | None) -> Cells:
    with file.text(newline="") as text:
        first_line = next(lines_of(text), "")
    if not options.separator:
        _check_form(first_line)
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', first_line)
    separator = options.separator or (declared[1] if declared else _likeliest_separator(file, options))
    rows = partial(_rows, file, separator)
    head = head_of(rows(after=1 if declared else 0), options)
    layout = find_layout(head, options)
    body = [row for row in head if row.line > layout.last_line]
    if not options.separator and body and _is_quoted_whole(head):
        raise TableError(
            "each line is quoted as one cell, as when a spreadsheet saves a file that it did not split into columns; "
            "remove those quotes, or give --separator tab to keep the one column"
        )
    dialect = Dialect(file.encoding, separator, "\r\n" if first_line.endswith("\r\n") else "\n")
    notes = list(layout.notes)
    expected = Expected()
    if body and (n_bytes := file.unpacked_size()) >= LARGE_BYTES:
        require_memory(_least_memory(body, n_bytes), f"reading {source}")
        if verbatim is not None:
            expected = _expected(layout.names, body, verbatim, (*MISSING_VALUES, *options.na))
    regular = read_regular(file, body[0].line, separator, layout.names, expected) if body else None
    if regular and not (regular[1] and options.ragged == "pad"):
        table, footer = regular
        gather(footer, layout.names, options, notes)  # for its note

        def line_of(row: int) -> int:
            with suppress(TableError, OSError, StopIteration):
                return next(islice(rows(after=body[0].line - 1), row, None)).line
            return body[0].line + row

        return Cells(source, table, line_of, notes, dialect, layout.header)
    table, lines = gather(rows(after=layout.last_line), layout.names, options, notes)
    return Cells(source, table, lines.__getitem__, notes, dialect, layout.header)


def _check_form(first_line: str) -> None:
    for start, what in _OTHER_FORMS.items():
        if re.match(start, first_line):
            raise TableError(f"it holds {what}")


def _is_quoted_whole(head: list[Row]) -> bool:
    if any(len(row.cells) > 1 for row in head):
        return False
    return any(
        len({row.cells[0].count(mark) for row in head}) == 1 and head[0].cells[0].count(mark) > 1 for mark in ",;|"
    )


def _rows(file: TextFile, separator: str, after: int = 0) -> Iterator[Row]:
    """The rows that start below a line, without the lines that are wholly empty."""
    record: list[str] = []

    def recorded(lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            record.append(line)
            yield line

    with file.text() as text:
        reader = csv.reader(recorded(lines_of(text)), delimiter=separator, skipinitialspace=True)
        start = 1
        try:
            for cells in reader:
                if cells and start > after:
                    if len(record) > 1 or cells[-1].endswith("\n"):
                        _check_quotes("".join(record), separator, start)
                    yield Row(start, cells)
                start = reader.line_num + 1
                record.clear()
        except csv.Error:
            raise TableError(
                f"line {start:,} has a quote that never closes, or a cell past the limit of {LONGEST_CELL:,} characters"
            ) from None


def _check_quotes(record: str, separator: str, line: int) -> None:
    """A stray quote would swallow the rows below it, so a cell of several lines must be quoted properly."""
    mark = re.escape(separator)
    cell = rf'(?: *+"(?:[^"]|"")*+" *+| *+(?!")[^{mark}\n]*+)'
    if not re.fullmatch(rf"{cell}(?:{mark}{cell})*+\n?", record):
        raise TableError(f"line {line:,} opens a quote that does not close where its cell ends; double it or remove it")


def _likeliest_separator(file: TextFile, options: Options) -> str:
    """The one that gives the most rows the same number of cells."""

    def n_even_rows(separator: str) -> int:
        widths = Counter[int]()
        try:
            for row in islice(_rows(file, separator, after=(options.header or 1) - 1), 100):
                widths[len(row.cells)] += 1
        except TableError:
            if 2 * widths[1] < widths.total():  # a stray quote must not hand the file to another separator
                with file.text() as text:
                    widths = Counter(line.count(separator) + 1 for line in islice(lines_of(text), 100))
        n_single = widths.pop(1, 0)
        return max(widths.values(), default=0) if 4 * widths.total() >= n_single else 0

    scores = {separator: n_even_rows(separator) for separator in _SEPARATORS}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else " " if _is_spaced(file, options) else ","


def _is_spaced(file: TextFile, options: Options) -> bool:
    """Whether spaces part columns rather than words: every row has as many cells, and some hold numbers."""
    with suppress(TableError):
        rows = islice(_rows(file, " ", after=(options.header or 1) - 1), 100)
        cells = [filled for row in rows if (filled := list(filter(None, row.cells)))]
        if len(cells) > 2 and len(set(map(len, cells))) == 1 and len(cells[0]) > 1:
            return any(all(map(PLAIN_NUMBER.fullmatch, column)) for column in zip(*cells[1:], strict=True))
    return False


def _least_memory(first_rows: list[Row], n_bytes: int) -> float:
    """A cell takes eight bytes and, unless it is a number, its text. Later rows may be longer, and so fewer."""
    cells = [cell for row in first_rows for cell in row.cells]
    in_file = sum(len(cell.encode()) + 1 for cell in cells)
    in_memory = sum(8 + (0 if PLAIN_NUMBER.fullmatch(cell) else len(cell)) for cell in cells)
    return 0.8 * n_bytes * in_memory / in_file


def _expected(names: list[str], body: list[Row], verbatim: Sequence[str], gaps: Sequence[str]) -> Expected:
    as_typed = set(map(name_key, verbatim))
    decimals, integers = set(), set()
    for index, name in enumerate(names):
        if name_key(name) not in as_typed:
            cells = {row.cells[index] for row in body if index < len(row.cells)}
            present = cells.difference(gaps)
            if all(map(WHOLE_NUMBER.fullmatch, cells)):
                integers.add(name)
            elif all(map(PLAIN_NUMBER.fullmatch, present)) and any(map(SURELY_DECIMAL_POINT.fullmatch, present)):
                decimals.add(name)
    if len(decimals) == len(names):  # then a row of NA would pass for an empty one
        decimals.remove(names[0])
    return Expected(decimals, integers, gaps)
