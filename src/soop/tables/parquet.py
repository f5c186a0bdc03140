"""Parquet, whole or in batches."""

from collections.abc import Iterator
from contextlib import contextmanager
from json import JSONDecodeError
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from soop.columns.arrow import plain
from soop.runtime.memory import require_memory
from soop.tables.cells import Cells
from soop.tables.options import TableError, check_width, damaged

_SETTINGS: dict[str, Any] = {
    "buffer_size": 2**16,
    "pre_buffer": False,
    "page_checksum_verification": True,
    "coerce_int96_timestamp_unit": "us",  # in nanoseconds, the 9999-12-31 of Spark and Hive would overflow
}


def read_parquet(source: str, path: Path | bytes) -> Cells:
    with _opened(path) as file:
        require_memory(8 * file.metadata.num_rows * len(file.schema_arrow), f"reading {source}")
        return _cells(source, file, file.read(), 0)


def parquet_layout(path: Path) -> tuple[list[str], list[int], int]:
    """From the footer: the columns, the rows of each row group, and the bytes of all before compression."""
    with _opened(path) as file:
        groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
        names = _cells("", file, file.schema_arrow.empty_table(), 0).table.column_names
        return names, [each.num_rows for each in groups], sum(each.total_byte_size for each in groups)


def parquet_batches(source: str, path: Path, n_cells: int, groups: range | None = None) -> Iterator[Cells]:
    """Memory holds one batch, whatever the length of the file and of its row groups. By default all are read."""
    with _opened(path) as file:
        start = sum(file.metadata.row_group(index).num_rows for index in range(groups.start if groups else 0))
        for batch in file.iter_batches(max(1, n_cells // max(1, file.metadata.num_columns)), groups and list(groups)):
            yield _cells(source, file, batch, start)
            start += len(batch)
        if not start:
            yield _cells(source, file, file.schema_arrow.empty_table(), 0)


@contextmanager
def _opened(path: Path | bytes) -> Iterator[pq.ParquetFile]:
    with pa.BufferReader(path) if isinstance(path, bytes) else pa.OSFile(str(path)) as raw:
        try:
            file = pq.ParquetFile(raw, **_SETTINGS)
            names = file.schema_arrow.names
            check_width(len(names))
            if len(set(names)) < len(names):
                raise TableError(f"it has two columns named {max(names, key=names.count)!r}")
            yield file
        except (OSError, UnicodeError, JSONDecodeError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise damaged(error) from None


def _cells(source: str, file: pq.ParquetFile, table: pa.Table, start: int) -> Cells:
    table.validate(full=True)  # Parquet's reader trusts text to be UTF-8
    pairs = zip(table.column_names, table.columns, strict=True)
    columns = {name: plain(values) for name, values in pairs if not name.startswith("__index_level_")}
    rows = np.arange(start, start + len(table))
    # pandas stores a RangeIndex as three numbers in the metadata. One with a name is a column, such as an id.
    for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", []):
        match index:
            case {"name": str(name), "start": int(first), "stop": int(stop), "step": int(step)} if name not in columns:
                if step and len(range(first, stop, step)) == file.metadata.num_rows:
                    columns[name] = pa.array(first + step * rows)
    return Cells(source, pa.table(columns), rows + 1)
