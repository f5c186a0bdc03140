"""The training table: read, typed, and with the kind of each column inferred or taken from the options."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals
from narwhals.dependencies import is_into_dataframe

from soop.columns.kinds import Column, infer_columns
from soop.columns.spelling import Names, counted
from soop.runs.log import Log
from soop.runs.options import KIND_OF_OPTION, TrainOptions, is_path
from soop.tables.cells import Cells
from soop.tables.frames import frame_cells
from soop.tables.options import Options, TableError
from soop.tables.reading import naming, read_cells
from soop.tables.values import Typed, type_cells


class TrainingTable(NamedTuple):
    cells: Cells
    typed: Typed
    targets: list[str]
    columns: list[Column]  # all but the targets


def read_training_table(options: TrainOptions, log: Log) -> TrainingTable:
    cells = table_cells(options.table, "the table", options.reading, verbatim_columns(options))
    return type_training_table(options, cells, log)


def verbatim_columns(options: TrainOptions) -> list[str]:
    """The names, in any way that they may be meant, of the columns whose spelling matters."""
    wanted = [*options.target, *options.id, *options.category, *options.text]
    return [f"{start}{part}" for given in wanted for part in (given, *given.split(",")) for start in ("", "column")]


def type_training_table(options: TrainOptions, cells: Cells, log: Log, n_rows: int | None = None) -> TrainingTable:
    """`n_rows` is given if the cells are a sample of so many."""
    targets = find_columns(options.target, cells)
    kinds = _requested_kinds(options, cells, targets)
    kinds = {name: "category" for name in _categorical_columns(options.table) if name not in targets} | kinds
    as_typed = [name for name, kind in kinds.items() if kind not in ("number", "date")]
    with naming(cells.source):
        if not len(cells.table):
            raise TableError("it has column names but no rows")
        typed = type_cells(cells, replace(options.reading, as_typed=[*options.reading.as_typed, *as_typed]))
    columns = infer_columns(typed.table.drop_columns(targets), kinds)
    log_reading(log, cells, n_rows or len(cells.table))
    log.notes(cells.source, typed.notes)
    return TrainingTable(cells, typed, targets, columns)


def table_cells(table: Any, frame_name: str, reading: Options, verbatim: Sequence[str] | None = None) -> Cells:
    """Read a file, or take a data frame, which messages will call `frame_name`."""
    return read_cells(table, reading, verbatim) if is_path(table) else frame_cells(table, frame_name)


def log_reading(log: Log, cells: Cells, n_rows: int) -> None:
    encoding = f", {cells.dialect.encoding}" if cells.dialect else ""
    log.info(f"Read {cells.source}: {counted(n_rows, 'row')}, {counted(cells.table.num_columns, 'column')}{encoding}")
    log.notes(cells.source, cells.notes)


def find_columns(wanted: Sequence[str], cells: Cells) -> list[str]:
    """Match names to columns. An item may hold several names with commas between, and 3 is short for column3."""
    names = Names(cells.table.column_names)
    parts = [part for given in wanted for part in ([given] if names.get(given) else given.split(","))]
    found = (names.get(part) or names.get(f"column{part}") or names.find(part, cells.source) for part in parts)
    return list(dict.fromkeys(found))


def _categorical_columns(table: Any) -> list[str]:
    """Find the columns that a data frame declares to be categorical. Those that never repeat are left to inference."""
    if not is_into_dataframe(table):
        return []
    frame = narwhals.from_native(table, eager_only=True)
    declared = (
        frame.get_column(name) for name, kind in frame.schema.items() if kind in (narwhals.Categorical, narwhals.Enum)
    )
    return [str(column.name) for column in declared if column.n_unique() < len(frame)]


def _requested_kinds(options: TrainOptions, cells: Cells, targets: list[str]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for option, kind in KIND_OF_OPTION.items():
        for name in find_columns(getattr(options, option), cells):
            if name in targets:
                raise ValueError(f"{name!r} is the target, so --{option} does not apply to it; see --task")
            # The identifier may be a feature as well, as when --id and --date name the same column.
            if kinds.get(name, kind) not in (kind, "identifier") and kind != "identifier":
                raise ValueError(f"{name!r} cannot be both {kinds[name]} and {kind}")
            kinds[name] = kind
    return kinds
