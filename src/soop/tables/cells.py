"""A file's cells under its column names, before their types are known."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple, SupportsInt

import numpy as np
import pyarrow as pa

from soop.columns.arrow import trim, trim_all
from soop.columns.spelling import quoted
from soop.runtime.arrays import Bools, Ints

_BATCH_CELLS = 500_000


class Row(NamedTuple):
    line: int  # where it starts in the file, from 1
    cells: list[str]

    def n_filled(self) -> int:
        return len(self.cells) - trim_all(self.cells).count("")

    def is_uneven(self, width: int) -> bool:
        """Whether it holds something, and has too few cells or more than empty ones past the last column."""
        return any(map(trim, self.cells if len(self.cells) < width else self.cells[width:]))

    def shown(self) -> str:
        return quoted(", ".join(filter(None, map(trim, self.cells[:30]))))


class Dialect(NamedTuple):
    """How a text file is written, so that another can be written like it."""

    encoding: str = "utf-8"
    separator: str = ","
    line_end: str = "\n"


@dataclass(frozen=True)
class Cells:
    """Each column is text as typed, unless the file itself gives it a type."""

    source: str
    table: pa.Table
    lines: Ints  # each row's line in the file, in rising order
    notes: list[str] = field(default_factory=list)
    dialect: Dialect | None = None  # only a text file has one, and lines rather than rows
    header: list[str] | None = None  # as typed
    stored_decimals: frozenset[str] = frozenset()  # columns in which a workbook's own numbers became text
    uneven: dict[int, list[str]] = field(default_factory=dict)  # by line, the rows that were padded or cut to fit
    # The lines on which a word such as NA became a null, so that the table shows it like an empty cell.
    missing_word_lines: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def place(self, row: SupportsInt) -> str:
        return f"{'line' if self.dialect else 'row'} {self.lines[int(row)]:,}"

    def without_rows(self, unwanted: Bools) -> "Cells":
        if not unwanted.any():
            return self
        kept = np.flatnonzero(~unwanted)
        in_one_piece = len(kept) and kept[-1] - kept[0] == len(kept) - 1
        table = self.table.slice(kept[0], len(kept)) if in_one_piece else self.table.filter(~unwanted)
        return replace(self, table=table, lines=self.lines[kept])


def table_of(rows: Iterable[list[str]], names: list[str]) -> pa.Table:
    """Rows of cells as columns of text. Each row is padded or cut to have a cell for each name."""
    width, batches = len(names), []
    fitted = (cells[:width] + [""] * (width - len(cells)) for cells in rows)
    while batch := list(islice(fitted, 1 + _BATCH_CELLS // width)):
        batches.append(
            pa.record_batch([pa.array(cells, pa.large_string()) for cells in zip(*batch, strict=True)], names)
        )
    return pa.Table.from_batches(batches, pa.schema([(name, pa.large_string()) for name in names]))
