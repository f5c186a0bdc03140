"""The table that a verb was given, read and judged as its options say."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

from soop.cli.arguments import KIND_OPTIONS
from soop.cli.console import say, say_notes
from soop.columns.kinds import Column, judge_columns
from soop.columns.spelling import Names, counted
from soop.tables.cells import Cells
from soop.tables.options import Options, TableError
from soop.tables.reading import naming, read_cells
from soop.tables.values import Typed, type_cells


class Input(NamedTuple):
    cells: Cells
    typed: Typed
    targets: list[str]
    columns: list[Column]  # all but the targets


def reading_options(arguments: Namespace) -> Options:
    return Options(
        **{field.name: getattr(arguments, field.name) for field in fields(Options) if field.name in arguments}
    )


def read_input(arguments: Namespace, targets: Sequence[str] = ()) -> Input:
    options = reading_options(arguments)
    verbatim = [*targets, *arguments.id, *arguments.category, *arguments.text]
    cells = read_cells(arguments.table, options, verbatim)
    names = Names(cells.table.column_names)
    targets = list(dict.fromkeys(names.find(target, cells.source) for target in targets))
    kinds = _asked_kinds(arguments, names, cells.source, targets)
    unread = [name for name, kind in kinds.items() if kind not in ("number", "date")]
    with naming(cells.source):
        if not len(cells.table):
            raise TableError("it has column names but no rows")
        typed = type_cells(cells, replace(options, as_typed=unread))
    columns = judge_columns(typed.table.drop_columns(targets), kinds)
    say_read(cells, len(cells.table))
    say_notes(cells.source, typed.notes)
    return Input(cells, typed, targets, columns)


def say_read(cells: Cells, n_rows: int) -> None:
    encoding = f", {cells.dialect.encoding}" if cells.dialect else ""
    say(f"Read {cells.source}: {counted(n_rows, 'row')}, {counted(cells.table.num_columns, 'column')}{encoding}")
    say_notes(cells.source, cells.notes)


def _asked_kinds(arguments: Namespace, names: Names, source: str, targets: list[str]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for option, (kind, _) in KIND_OPTIONS.items():
        for given in getattr(arguments, option):
            for wanted in [given] if names.get(given) else given.split(","):
                name = names.find(wanted, source)
                if name in targets:
                    raise ValueError(f"{name!r} is the target, so --{option} does not apply to it; see --task")
                # A key may be learned from as well: --id with --date, say.
                if kinds.get(name, kind) not in (kind, "identifier") and kind != "identifier":
                    raise ValueError(f"{name!r} cannot be both {kinds[name]} and {kind}")
                kinds[name] = kind
    return kinds
