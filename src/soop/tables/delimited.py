"""CSV and its kin. DuckDB reads a regular body; the `csv` module reads the head, and any body that DuckDB refuses."""

import csv
import glob
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, is_text
from soop.columns.numbers import PLAIN_NUMBER, SURELY_DECIMAL_POINT
from soop.columns.spelling import name_key
from soop.runtime.threads import thread_count
from soop.tables.cells import Cells, Dialect, Row, gather
from soop.tables.header import Layout, find_layout, head_of
from soop.tables.options import LONGEST_CELL, Options, TableError
from soop.tables.text_file import BLOCK_BYTES, TextFile, lines_of

LARGE_BYTES = 4 * 2**20  # from here on DuckDB reads the file where it lies, and parses decimals itself

_SEPARATORS = "\t;|,"  # on a tie the first wins, since cells are likeliest to hold commas
_BATCH_ROWS = 2**17
_WIDE = 5000  # DuckDB sets aside room for 2,048 cells in each column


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
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', first_line)
    separator = options.separator or (declared[1] if declared else _likeliest_separator(file, options))
    rows = partial(_rows, file, separator)
    head = head_of(rows(after=1 if declared else 0), options)
    layout = find_layout(head, options)
    body = [row for row in head if row.line > layout.last_line]
    dialect = Dialect(file.encoding, separator, "\r\n" if first_line.endswith("\r\n") else "\n")
    notes = list(layout.notes)
    decimals = _decimal_columns(layout, body, verbatim) if verbatim is not None and _is_large(file) else set()
    if body and (table := _read_regular(file, separator, layout, body[0].line, decimals)) is not None:

        def line_of(row: int) -> int:
            with suppress(TableError, OSError, StopIteration):
                return next(islice(rows(after=body[0].line - 1), row, None)).line
            return body[0].line + row

        return Cells(source, table, line_of, notes, dialect, layout.header)
    table, lines = gather(rows(after=layout.last_line), layout.names, options, notes)
    return Cells(source, table, lines.__getitem__, notes, dialect, layout.header)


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
        with suppress(TableError):
            for row in islice(_rows(file, separator, after=(options.header or 1) - 1), 100):
                widths[len(row.cells)] += 1
        n_single = widths.pop(1, 0)
        return max(widths.values(), default=0) if 4 * widths.total() >= n_single else 0

    scores = {separator: n_even_rows(separator) for separator in _SEPARATORS}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _read_regular(
    file: TextFile, separator: str, layout: Layout, first_line: int, decimals: set[int]
) -> pa.Table | None:
    """The body, unless some row does not fit the header or DuckDB has any other objection."""
    if separator == " " or not separator.isascii() or len(layout.names) == 1 or len(layout.names) > _WIDE:
        return None
    if _is_large(file) and file.is_utf8() and not file.packed and layout.last_line + 1 == first_line <= 2:
        with suppress(duckdb.Error):
            return _scan(file.path, separator, layout.names, layout.last_line, decimals)
    with _body_copy(file, first_line) as path:
        for attempt in (decimals, set()) if decimals else (decimals,):
            with suppress(duckdb.Error):
                return _scan(path, separator, layout.names, 0, attempt)
    return None


def _is_large(file: TextFile) -> bool:
    return file.path.stat().st_size >= LARGE_BYTES


def _decimal_columns(layout: Layout, body: list[Row], verbatim: Sequence[str]) -> set[int]:
    """Those that start with plain decimals. DuckDB cannot take NA as a gap in one column and as text in another."""
    as_typed = set(map(name_key, verbatim))
    found = set()
    for index, name in enumerate(layout.names):
        cells = {row.cells[index] for row in body if index < len(row.cells)} - {""}
        if (
            name_key(name) not in as_typed
            and all(map(PLAIN_NUMBER.fullmatch, cells))
            and any(map(SURELY_DECIMAL_POINT.fullmatch, cells))
        ):
            found.add(index)
    return found


@contextmanager
def _body_copy(file: TextFile, first_line: int) -> Iterator[Path]:
    """The body alone, unpacked, in UTF-8 and with one kind of line end."""
    with tempfile.TemporaryDirectory(prefix="soop-") as folder:
        path = Path(folder, "body.csv")
        with file.text() as text, path.open("w", encoding="utf-8", newline="") as copy:
            for _ in range(first_line - 1):
                text.readline()
            shutil.copyfileobj(text, copy, BLOCK_BYTES)
        yield path


def _scan(path: Path, separator: str, names: list[str], n_skipped: int, decimals: set[int]) -> pa.Table:
    """Nothing is left to DuckDB's guesses, several of which lose data silently."""
    columns = {f"c{index}": "DOUBLE" if index in decimals else "VARCHAR" for index in range(len(names))}
    settings = {"path": glob.escape(str(path.absolute())), "separator": separator, "columns": columns}
    query = f"""
        FROM read_csv($path, delim = $separator, columns = $columns, header = {bool(n_skipped)}, auto_detect = false,
            strict_mode = true, quote = '"', escape = '"', comment = '', hive_partitioning = false,
            compression = 'none')"""
    config = {"threads": thread_count(), "autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=config | {"temp_directory": ""}) as connection:
        connection.execute("SET enable_progress_bar = false")
        table = connection.sql(query, params=settings).to_arrow_table(_BATCH_ROWS).rename_columns(names)
    for name, cells in zip(names, table.columns, strict=True):
        # Counting bytes is free, and counting characters is not.
        if is_text(cells) and all(_longest(size(cells)) > LONGEST_CELL for size in (pc.binary_length, pc.utf8_length)):
            raise TableError(f"column {name!r} has a cell past the limit of {LONGEST_CELL:,} characters")
    return table


def _longest(lengths: Values) -> int:
    return pc.max(lengths).as_py() or 0
