"""Parquet, whole or in batches."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from soop.columns.arrow import plain
from soop.tables.cells import Cells
from soop.tables.options import MOST_PARQUET_CELLS, TableError, check_width


def read_parquet(source: str, path: Path) -> Cells:
    with _opened(path) as file:
        if file.metadata.num_rows * file.metadata.num_columns > MOST_PARQUET_CELLS:
            raise TableError(f"it has over {MOST_PARQUET_CELLS:,} cells, which is the limit for reading at once")
        return _cells(source, file.read(), 0)


def parquet_batches(source: str, path: Path, n_cells: int) -> Iterator[Cells]:
    """Memory holds one batch, whatever the length of the file and of its row groups."""
    with _opened(path) as file:
        start = 0
        for batch in file.iter_batches(max(1, n_cells // max(1, file.metadata.num_columns))):
            yield _cells(source, batch, start)
            start += len(batch)
        if not start:
            yield _cells(source, file.schema_arrow.empty_table(), 0)


def _opened(path: Path) -> pq.ParquetFile:
    file = pq.ParquetFile(pa.OSFile(str(path)), buffer_size=2**16, pre_buffer=False)
    names = file.schema_arrow.names
    check_width(len(names))
    if len(set(names)) < len(names):
        raise TableError(f"it has two columns named {max(names, key=names.count)!r}")
    return file


def _cells(source: str, table: pa.Table, start: int) -> Cells:
    pairs = zip(table.column_names, table.columns, strict=True)
    columns = {name: plain(values) for name, values in pairs if not name.startswith("__index_level_")}
    return Cells(source, pa.table(columns), lambda row: start + row + 1)
