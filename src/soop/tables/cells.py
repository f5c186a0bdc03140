"""A file's cells under its column names, before their types are known."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, SupportsInt

import numpy as np
import pyarrow as pa

from soop.columns.arrow import trim
from soop.columns.spelling import counted, quoted
from soop.runtime.arrays import Bools
from soop.tables.options import Options, TableError

_BATCH_CELLS = 500_000


class Row(NamedTuple):
    line: int  # where it starts in the file, from 1
    cells: list[str]

    def n_filled(self) -> int:
        return sum(1 for cell in self.cells if trim(cell))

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
    line_of: Callable[[int], int]  # a row's line in the file; may be slow
    notes: list[str] = field(default_factory=list)
    dialect: Dialect | None = None  # only a text file has one, and lines rather than rows
    header: list[str] | None = None  # as typed
    stored_decimals: frozenset[str] = frozenset()  # columns in which a workbook's own numbers became text

    def place(self, row: SupportsInt) -> str:
        return f"{'line' if self.dialect else 'row'} {self.line_of(int(row)):,}"

    def without_rows(self, unwanted: Bools) -> "Cells":
        if not unwanted.any():
            return self
        kept, line_of = np.flatnonzero(~unwanted), self.line_of
        in_one_piece = len(kept) and kept[-1] - kept[0] == len(kept) - 1
        table = self.table.slice(kept[0], len(kept)) if in_one_piece else self.table.filter(~unwanted)
        return replace(self, table=table, line_of=lambda row: line_of(int(kept[row])))


def gather(rows: Iterable[Row], names: list[str], options: Options, notes: list[str]) -> tuple[pa.Table, list[int]]:
    """The slow way to a table, for rows of any length, and the line of each of its rows."""
    lines: list[int] = []
    batches, batch = [], []
    for row in _even_rows(rows, len(names), options, notes):
        lines.append(row.line)
        batch.append(row.cells)
        if len(batch) * len(names) >= _BATCH_CELLS:
            batches.append(_transposed(batch, names))
            batch = []
    return pa.concat_tables([*batches, _transposed(batch, names)]), lines


def _transposed(batch: list[list[str]], names: list[str]) -> pa.Table:
    columns = list(zip(*batch, strict=True)) or [()] * len(names)
    return pa.table([pa.array(column, pa.string()) for column in columns], names)


def _even_rows(rows: Iterable[Row], width: int, options: Options, notes: list[str]) -> Iterator[Row]:
    left_out: list[Row] = []
    remarks: list[Row] = []  # footnotes, unless a full row follows
    for row in rows:
        n_cells = len(row.cells)
        if n_cells == width and not remarks:
            yield row
        elif not row.n_filled():
            continue
        elif n_cells >= width and not any(map(trim, row.cells[width:])):
            if remarks:
                raise _uneven(remarks[0], width)
            yield Row(row.line, row.cells[:width])
        elif n_cells < width and options.ragged == "pad":
            yield Row(row.line, row.cells + [""] * (width - n_cells))
        elif options.ragged == "skip":
            left_out.append(row)
        elif n_cells < width and (remarks or n_cells == 1 or (2 * n_cells <= width and " " in trim(row.cells[0]))):
            remarks.append(row)
        else:
            raise _uneven(row, width)
    if left_out := left_out or remarks:
        first, lines = left_out[0], counted(len(left_out), "line")
        notes.append(f"left out {lines} without {width} cells, from line {first.line:,}: {first.shown()}")


def _uneven(row: Row, width: int) -> TableError:
    cure = (
        "--ragged pad fills short rows with gaps, "
        if len(row.cells) < width
        else "quote cells that hold the separator; "
    )
    return TableError(
        f"line {row.line:,} has {counted(len(row.cells), 'cell')} for {counted(width, 'column')}: {row.shown()}; "
        f"{cure}--ragged skip leaves such rows out"
    )
