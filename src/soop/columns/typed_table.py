"""A table whose column types have been inferred, so that no later step infers them again."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from soop.columns.arrow import arrow_table
from soop.columns.frames import is_frame
from soop.columns.kinds import USED_KINDS, Column, convert_column, infer_columns
from soop.runtime.arrays import Ints


@dataclass(frozen=True)
class TypedTable:
    """`columns` describes each column of `table`. Those of a used kind hold numbers, timestamps or text to suit it."""

    table: pa.Table
    columns: list[Column]

    @classmethod
    def of(cls, table: pa.Table, columns: list[Column]) -> "TypedTable":
        """Take the described columns from an Arrow table, by name, and convert those that are used."""
        names = [column.name for column in columns]
        if table.column_names != names:
            table = table.select(names)
        arrays = table.columns
        converted = [
            convert_column(values, column) if column.kind in USED_KINDS else values
            for values, column in zip(arrays, columns, strict=True)
        ]
        is_unchanged = all(map(operator.is_, arrays, converted))  # a wide table is slow to rebuild
        return cls(table if is_unchanged else pa.table(converted, names), columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Ints) -> "TypedTable":
        return TypedTable(self.table.take(rows), self.columns)

    def used(self) -> pa.Table:
        """The columns that a model learns from."""
        return self.table.select([index for index, column in enumerate(self.columns) if column.kind in USED_KINDS])


def infer_types(X: Any, kinds: Mapping[str, str] | None = None) -> TypedTable:
    """Infer the types of a frame, an Arrow table or an array. A `TypedTable` is returned as it is."""
    if isinstance(X, TypedTable):
        return X
    table = arrow_table(X)
    return TypedTable.of(table, infer_columns(table, kinds, named=is_frame(X) or isinstance(X, pa.Table)))
