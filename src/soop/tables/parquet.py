"""Parquet, whole or in batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from soop.columns.arrow import plain
from soop.runtime.memory import require_memory
from soop.tables.cells import Cells
from soop.tables.options import TableError, check_width, damaged


def read_parquet(source: str, path: Path) -> Cells:
    with _opened(path) as file:
        require_memory(8 * file.metadata.num_rows * len(file.schema_arrow), f"reading {source}")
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


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with pa.OSFile(str(path)) as raw:
        try:
            file = pq.ParquetFile(raw, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True)
            names = file.schema_arrow.names
            check_width(len(names))
            if len(set(names)) < len(names):
                raise TableError(f"it has two columns named {max(names, key=names.count)!r}")
            yield file
        except (OSError, UnicodeError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise damaged(error) from None


def _cells(source: str, table: pa.Table, start: int) -> Cells:
    table.validate(full=True)  # Parquet's reader trusts text to be UTF-8
    pairs = zip(table.column_names, table.columns, strict=True)
    columns = {name: plain(values) for name, values in pairs if not name.startswith("__index_level_")}
    return Cells(source, pa.table(columns), lambda row: start + row + 1)
