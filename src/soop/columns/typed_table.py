"""A table whose column types have been inferred, so that no later step infers them again."""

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
        by_name = dict(zip(table.column_names, table.columns, strict=True))
        converted = [
            convert_column(by_name[column.name], column) if column.kind in USED_KINDS else by_name[column.name]
            for column in columns
        ]
        return cls(pa.table(converted, [column.name for column in columns]), columns)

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
