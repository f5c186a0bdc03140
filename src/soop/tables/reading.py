"""From a path to cells, by what the file holds rather than by its name."""

import os
import shutil
import tempfile
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, is_text
from soop.columns.errors import ColumnError
from soop.columns.spelling import Names, listed
from soop.runtime.parallel.threads import thread_count
from soop.tables.cells import Cells
from soop.tables.delimited import read_delimited
from soop.tables.footers import trim_margins
from soop.tables.options import Options, TableError, TableWarning, damaged
from soop.tables.parquet import parquet_batches, read_parquet
from soop.tables.text_file import TextFile
from soop.tables.values import type_cells
from soop.tables.workbook import read_workbook

_TRUTHS = ("True", "False")
_PARQUET, _GZIP, _WORKBOOKS = b"PAR1", b"\x1f\x8b", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(path: str | os.PathLike[str], **options: Any) -> Any:
    """Read a CSV, TSV, gzipped, Parquet or Excel file into a pandas frame of numbers, dates and text.

    The encoding, separator, header, number style and date order are found from the file. Where it can be
    read in two ways, a `TableError` names the line and the option that settles it; `--no-header` there is
    `no_header=True` here. Whatever is left out or merged is told in a `TableWarning`. `frame.attrs` has
    those `notes` and the `encoding`.

    Parameters
    ----------
    encoding, separator : str
    sheet : str or int
        A workbook's sheet, by name or counted from 1. By default the first with a table on it.
    header : int
        The line with the column names, counted from 1.
    no_header : bool
        The first row is data, and the columns are named column1, column2 and so on.
    na : list of str or numbers
        More cells that mean missing.
    decimal : "point" or "comma"
        The decimal mark of columns that can be read either way, as 1,234 can.
    dates : "day-first", "month-first" or "year-first"
        The order of columns that can be read in several, as 01/02/2024 can.
    ragged : "pad" or "skip"
        Fill short rows with gaps, or leave out rows of the wrong length. By default both are refused.
    keep_rows : bool
        Keep rows that look like units, totals or footnotes.
    as_typed : list of str
        Columns to leave as text.
    """
    settings = Options(**options)
    cells = read_cells(path, settings, settings.as_typed)
    names = Names(cells.table.column_names)
    as_typed = [names.find(name, cells.source) for name in settings.as_typed]
    with naming(cells.source):
        typed = type_cells(cells, settings)
    attributes = {"encoding": cells.dialect and cells.dialect.encoding, "notes": cells.notes + typed.notes}
    for note in cells.notes + typed.notes:
        warnings.warn(f"{cells.source}: {note}", TableWarning, stacklevel=2)
    table = pa.table(
        {name: typed.table[name] if name in as_typed else _truths(typed.table[name]) for name in typed.formats}
    )
    del cells, typed  # so that each column's memory is free once it is converted
    frame = table.to_pandas(self_destruct=True, use_threads=thread_count() > 1)
    frame.attrs = attributes
    return frame


def _truths(values: Values) -> Values:
    """A column of nothing but True and False as booleans, which is how pandas and Parquet wrote it."""
    if is_text(values) and len(values) and not values.null_count and values[0].as_py() in _TRUTHS:
        return pc.equal(values, "True") if pc.all(pc.is_in(values, pa.array(_TRUTHS))).as_py() else values
    return values


def read_cells(path: str | os.PathLike[str], options: Options, verbatim: Sequence[str] | None = None) -> Cells:
    """Naming the `verbatim` columns lets the others arrive as numbers where that is quicker."""
    source = os.fspath(path)
    with naming(source), _regular_file(Path(path).expanduser()) as file:
        start = _first_bytes(file)
        if start == _PARQUET:
            return read_parquet(source, file)
        if start in _WORKBOOKS:
            return trim_margins(read_workbook(source, file, options), options)
        return trim_margins(read_delimited(source, TextFile(file, start.startswith(_GZIP)), options, verbatim), options)


def cell_batches(
    path: str | os.PathLike[str], options: Options, verbatim: Sequence[str], n_cells: int
) -> Iterator[Cells]:
    """Parquet in batches of about so many cells; any other file whole. There is always a first batch."""
    file = Path(path).expanduser()
    if file.is_file() and _first_bytes(file) == _PARQUET:
        with naming(os.fspath(path)):
            yield from parquet_batches(os.fspath(path), file, n_cells)
    else:
        yield read_cells(path, options, verbatim)


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Start each error with the name of the file."""
    try:
        yield
    except (TableError, ColumnError) as error:
        raise TableError(f"{source}: {error}") from None
    except (EOFError, BadGzipFile, zlib.error) as error:
        raise TableError(f"{source}: {damaged(error)}") from None


def _first_bytes(path: Path) -> bytes:
    if path.is_dir():
        files = sorted(str(file) for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
        raise TableError("it is a folder; name one file" + f", such as {listed(files, 3)}" * bool(files))
    with path.open("rb") as file:
        return file.read(4)


@contextmanager
def _regular_file(path: Path) -> Iterator[Path]:
    """A pipe can be read only once, so it is copied."""
    if not path.is_fifo():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="soop-") as folder, path.open("rb") as pipe:
        with Path(folder, "table").open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
        yield Path(folder, "table")
