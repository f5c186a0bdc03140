"""Reads a file by what it holds, whatever its name."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, is_text
from soop.columns.errors import ColumnError
from soop.columns.formats import MISSING_VALUES, mask_missing
from soop.columns.spelling import Names, listed
from soop.runtime.parallel.threads import thread_count
from soop.tables.cells import Cells
from soop.tables.delimited import read_delimited
from soop.tables.footers import keep_data
from soop.tables.options import Options, TableError, TableWarning
from soop.tables.parquet import parquet_batches, read_parquet
from soop.tables.unpacking import ZIP_START, read_bytes
from soop.tables.values import type_cells
from soop.tables.workbook import read_workbook

_BOOLEANS = ("True", "TRUE", "true", "False", "FALSE", "false")
_PARQUET_START, _XLS_START = b"PAR1", b"\xd0\xcf\x11\xe0"


def read_table(path: str | os.PathLike[str], **options: Any) -> Any:
    """Read a CSV, TSV, Parquet or Excel file into a pandas frame of numbers, dates, booleans and text.

    The format, encoding, separator, header, number style and date order are found from the file's content, whatever
    its name. It may be compressed with gzip, bzip2, xz or Zstandard, or be the one table in a zip archive.

    Parameters
    ----------
    path : str or path-like
        The file to read.
    **options : dict
        The keywords listed under Other Parameters. Messages spell them as the command does, so ``--no-header``
        there is ``no_header=True`` here.

    Other Parameters
    ----------------
    encoding : str, default=None
        The encoding of a text file. By default valid UTF-8 is UTF-8, and UTF-16 is known by its byte order mark.
        Anything else is guessed to be CP949 or CP1252, with a warning that shows a sample.
    separator : str, default=None
        One character, or "tab". By default it is the comma, semicolon, tab or bar that gives even rows.
    sheet : str or int, default=None
        A workbook's sheet, by name or counted from 1. By default it is the first that holds a table.
    header : int, default=None
        The line with the column names, counted from 1. By default it is found below any titles.
    no_header : bool, default=False
        Whether the first row is data. The columns are then named column1, column2 and so on.
    na : list of str or numbers, default=()
        More cells that mean a missing value.
    decimal : {"point", "comma"}, default=None
        The decimal mark of columns that can be read either way, as 1,234 can.
    dates : {"day-first", "month-first", "year-first"}, default=None
        The order of dates that can be read in several ways, as 01/02/2024 can.
    ragged : {"pad", "skip"}, default=None
        Whether to fill short rows with missing values, or to leave out rows of the wrong length. By default such a
        row is an error.
    keep_rows : bool, default=False
        Whether to keep rows of units, repeats of the header, totals and footnotes.
    as_typed : list of str, default=()
        The columns to leave as text.

    Returns
    -------
    pandas.DataFrame
        The table. ``attrs["encoding"]`` names the encoding, and ``attrs["notes"]`` lists the warnings.

    Raises
    ------
    soop.tables.TableError
        If the file cannot be read, or can be read in two ways. The message names the line and the option to give.
    MemoryError
        If the file cannot fit in memory.

    Warns
    -----
    soop.tables.TableWarning
        For each row that is left out, each guess, and each column that looks wrong.

    Notes
    -----
    Unlike ``pandas.read_csv``, it types each column from all of its rows, keeps codes such as 007 as text, and
    takes "NA" and "None" as missing only among numbers and dates. Times with a zone are converted to UTC.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import soop
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "air.csv")
    ...     _ = path.write_text("day;CO\\n25.03.2004;2,6\\n26.03.2004;-200\\n")
    ...     frame = soop.read_table(path, na=[-200])
    >>> frame["CO"].tolist()
    [2.6, nan]
    >>> frame["day"].dt.day.tolist()
    [25, 26]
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
    columns = zip(typed.formats, typed.table.columns, strict=True)
    table = pa.table({name: values if name in as_typed else _booleans(values) for name, values in columns})
    del cells, typed, columns  # so that each column's memory is free once it is converted
    frame = table.to_pandas(self_destruct=True, use_threads=thread_count() > 1)
    frame.attrs = attributes
    return frame


def _booleans(values: Values) -> Values:
    """A column of nothing but True, False and missing values, such as R's NA, as booleans. Any other stays as it is."""
    if not is_text(values) or not set(values.slice(0, 10).to_pylist()) <= {*_BOOLEANS, *MISSING_VALUES, None}:
        return values
    cells = mask_missing(values, MISSING_VALUES)
    indices = pc.index_in(cells, pa.array(_BOOLEANS))
    is_boolean = indices.null_count == cells.null_count < len(cells)
    return pc.less(indices, _BOOLEANS.index("False")) if is_boolean else values


def read_cells(path: str | os.PathLike[str], options: Options, verbatim: Sequence[str] | None = None) -> Cells:
    """The cells of a file. If the `verbatim` columns are named, the others may be parsed as numbers at once."""
    source, file = os.fspath(path), Path(path).expanduser()
    with naming(source):
        if file.is_dir():
            files = sorted(str(each) for each in file.iterdir() if each.is_file() and not each.name.startswith("."))
            raise TableError("it is a folder; name one file" + (f", such as {listed(files, 3)}" if files else ""))
        if is_parquet(file):
            return read_parquet(source, file)
        raw = read_bytes(source, file)
        if raw.startswith(_PARQUET_START):
            return read_parquet(source, raw)
        if raw.startswith((ZIP_START, _XLS_START)):
            return keep_data(read_workbook(source, raw, options), options)
        return keep_data(read_delimited(source, raw, options, verbatim), options)


def cell_batches(
    path: str | os.PathLike[str], options: Options, verbatim: Sequence[str], n_cells: int
) -> Iterator[Cells]:
    """Parquet in batches of about so many cells; any other file whole. There is always a first batch."""
    file = Path(path).expanduser()
    if is_parquet(file):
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
        kind = type(error) if isinstance(error, TableError) else TableError
        raise kind(f"{source}: {error}") from None


def is_parquet(path: Path) -> bool:
    """A pipe is not looked at, since it can be read only once."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == _PARQUET_START
