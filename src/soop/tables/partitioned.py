"""A table that is read a batch at a time: a folder of Parquet files, or one file that may not fit in memory."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from soop.columns.arrow import Values, as_text
from soop.columns.spelling import counted, listed
from soop.runtime.arrays import Ints
from soop.tables.cells import Cells
from soop.tables.options import Options, TableError
from soop.tables.parquet import parquet_batches, parquet_layout
from soop.tables.reading import is_parquet, naming
from soop.tables.text_blocks import text_blocks
from soop.tables.writing import PARQUET_SUFFIXES

Total = TypeVar("Total")

BATCH_CELLS = 2_000_000
_PARTITION_CELLS = 30_000_000  # a larger file is divided between its row groups
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Batch(NamedTuple):
    cells: Cells
    positions: Ints  # of its rows in the whole table, from 0


class Partition(Protocol):
    def batches(self) -> Iterator[Batch]: ...


class PartitionedTable:
    """This one is read here, a partition after another. `soop.distributed` subclasses it to read on workers."""

    def __init__(
        self, source: str, partitions: Sequence[Any], names: list[str], n_bytes: int, notes: Sequence[str] = ()
    ) -> None:
        self.source, self.partitions, self.names, self.notes = source, partitions, names, list(notes)
        self.n_bytes = n_bytes  # a guess at its size in memory

    def summed(self, measure: Callable[..., Total], *arguments: Any) -> Total:
        """The sum of ``measure(batch, *arguments)`` over the batches, in their order."""
        return reduce(operator.add, (sum_over(each, measure, arguments) for each in self.partitions))

    def whole(self) -> Cells:
        table = concatenated(self.summed(_tables))
        return Cells(self.source, table, np.arange(1, len(table) + 1), self.notes)


def _tables(batch: Batch) -> list[pa.Table]:
    return [batch.cells.table]


def sum_over(partition: Partition, measure: Callable[..., Total], arguments: Sequence[Any]) -> Total:
    return reduce(operator.add, (measure(batch, *arguments) for batch in partition.batches()))


def open_partitioned(path: str | os.PathLike[str], options: Options, verbatim: Sequence[str]) -> PartitionedTable:
    """Open a folder or a regular file. Only Parquet's footers, or the start of a text, are read."""
    source, path = os.fspath(path), Path(path).expanduser()
    if path.is_dir():
        if not (files := parquet_files(path)):
            raise ValueError(f"{source} is a folder with no .parquet files; name the table itself")
        return _parquet_table(source, [(os.path.join(source, own), path / own, hive_values(own)) for own in files])
    if is_parquet(path):
        return _parquet_table(source, [(source, path, {})])
    text = _TextFile(source, path, options, verbatim)
    return PartitionedTable(source, [text], next(text.batches()).cells.table.column_names, 2 * path.stat().st_size)


def parquet_files(folder: Path) -> list[Path]:
    """Give relative paths. As in Spark and Dask, names that start with a dot or an underscore are not data."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.suffix.lower() in PARQUET_SUFFIXES)
    visible = (file for file in found if not any(part[0] in "._" for part in file.parts))
    return sorted(file for file in visible if (folder / file).is_file())


def hive_values(file: Path) -> dict[str, str]:
    """In Hive's partitioning, a folder named city=Seoul stands for a column that its files leave out."""
    pairs = (part.split("=", 1) for part in file.parent.parts if "=" in part)
    return {unquote(name): "" if value == _HIVE_NULL else unquote(value) for name, value in pairs}


class _RowGroups(NamedTuple):
    source: str
    path: Path  # absolute, since a worker has its own working directory
    groups: range
    n_rows: int
    offset: int  # the position in the table of the file's first row
    constants: Mapping[str, str]

    def batches(self) -> Iterator[Batch]:
        if not self.path.is_file():
            raise TableError(f"{self.path} cannot be seen; every worker needs the table under the same path")
        with naming(self.source):
            for cells in parquet_batches(self.source, self.path, BATCH_CELLS, self.groups):
                table = cells.table
                for name, value in self.constants.items():
                    if name not in table.column_names:
                        table = table.append_column(name, pa.repeat(value, len(table)))
                yield Batch(replace(cells, table=table), self.offset + cells.lines - 1)


class _TextFile(NamedTuple):
    source: str
    path: Path
    options: Options
    verbatim: Sequence[str]

    def batches(self) -> Iterator[Batch]:
        start = 0
        with naming(self.source):
            for cells in text_blocks(self.source, self.path, self.options, self.verbatim):
                yield Batch(cells, np.arange(start, start := start + len(cells.table)))


def _parquet_table(source: str, files: list[tuple[str, Path, dict[str, str]]]) -> PartitionedTable:
    """A file with no rows is passed over, whatever columns it claims."""
    partitions, columns, n_rows, n_bytes = [], dict[str, list[str]](), 0, 0
    for name, path, constants in files:
        with naming(name):
            names, sizes, n_stored = parquet_layout(path)
        if not sum(sizes):
            continue
        columns[name] = names = list(dict.fromkeys([*names, *constants]))
        cuts = np.unique((np.cumsum(sizes) - sizes) * len(names) // _PARTITION_CELLS, return_index=True)[1].tolist()
        for groups in map(range, cuts, [*cuts[1:], len(sizes)]):
            if n_own := sum(sizes[group] for group in groups):
                partitions.append(_RowGroups(name, path.absolute(), groups, n_own, n_rows, constants))
        n_rows, n_bytes = n_rows + sum(sizes), n_bytes + max(n_stored, 8 * sum(sizes) * len(names))
    if not n_rows:
        raise TableError(f"{source}: it has column names but no rows")
    names = list(dict.fromkeys(name for own in columns.values() for name in own))
    notes = []
    if lacking := [file for file, own in columns.items() if len(own) < len(names)]:
        absent = listed([name for name in names if name not in columns[lacking[0]]])
        notes.append(
            f"a column that a file lacks is missing in its rows; that is so in {counted(len(lacking), 'file')}, "
            f"such as {lacking[0]}, which lacks {absent}"
        )
    return PartitionedTable(source, partitions, names, n_bytes, notes)


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """The rows of tables whose columns may differ, in name or in type."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    columns: dict[str, list[Values]] = {}
    for table in tables:
        for name, values in zip(table.column_names, table.columns, strict=True):
            columns.setdefault(name, []).append(values)
    schema = pa.schema([(name, _common_type(pieces)) for name, pieces in columns.items()])
    return pa.concat_tables([conformed(table, schema) for table in tables])


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with the columns and the types that `concatenated` chose. A column that it lacks is missing."""
    if table.schema == schema:
        return table

    def column(name: str, kind: pa.DataType) -> Values:
        if name not in table.column_names or (values := table[name]).null_count == len(table):
            return pa.nulls(len(table), kind)
        try:
            return (as_text(values) if pa.types.is_large_string(kind) else values).cast(kind, safe=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise TableError(f"{name!r} holds {values.type} in some partitions and another type in others") from None

    return pa.table([column(field.name, field.type) for field in schema], schema)


def _common_type(pieces: Iterable[Values]) -> pa.DataType:
    """Integers widen to floats, and any other mixture becomes text. A piece with no values has no say."""
    pieces = list(pieces)
    kinds = {each.type for each in pieces if each.null_count < len(each)} or {pieces[0].type}
    if len(kinds) == 1:
        return kinds.pop()
    if all(map(pa.types.is_timestamp, kinds)):
        return pa.timestamp("us", "UTC")
    if all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        return pa.int64() if all(map(pa.types.is_integer, kinds)) else pa.float64()
    return pa.large_string()
