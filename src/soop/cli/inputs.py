"""The table that a verb was given, read and judged as its options say."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import NamedTuple

from soop.cli.arguments import KIND_OPTIONS
from soop.cli.console import say, say_notes
from soop.columns.kinds import Column, infer_columns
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


def read_input(arguments: Namespace) -> Input:
    options = reading_options(arguments)
    wanted = [*arguments.target, *arguments.id, *arguments.category, *arguments.text]
    verbatim = [f"{start}{part}" for given in wanted for part in (given, *given.split(",")) for start in ("", "column")]
    cells = read_cells(arguments.table, options, verbatim)
    targets = find_columns(arguments.target, cells)
    kinds = _asked_kinds(arguments, cells, targets)
    unread = [name for name, kind in kinds.items() if kind not in ("number", "date")]
    with naming(cells.source):
        if not len(cells.table):
            raise TableError("it has column names but no rows")
        typed = type_cells(cells, replace(options, as_typed=unread))
    columns = infer_columns(typed.table.drop_columns(targets), kinds)
    say_read(cells, len(cells.table))
    say_notes(cells.source, typed.notes)
    return Input(cells, typed, targets, columns)


def say_read(cells: Cells, n_rows: int) -> None:
    encoding = f", {cells.dialect.encoding}" if cells.dialect else ""
    say(f"Read {cells.source}: {counted(n_rows, 'row')}, {counted(cells.table.num_columns, 'column')}{encoding}")
    say_notes(cells.source, cells.notes)


def find_columns(wanted: Sequence[str], cells: Cells) -> list[str]:
    """Each of `wanted` is a name, or several with commas between. With no header, 3 is short for column3."""
    names = Names(cells.table.column_names)
    parts = [part for given in wanted for part in ([given] if names.get(given) else given.split(","))]
    found = (names.get(part) or names.get(f"column{part}") or names.find(part, cells.source) for part in parts)
    return list(dict.fromkeys(found))


def _asked_kinds(arguments: Namespace, cells: Cells, targets: list[str]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for option, (kind, _) in KIND_OPTIONS.items():
        for name in find_columns(getattr(arguments, option), cells):
            if name in targets:
                raise ValueError(f"{name!r} is the target, so --{option} does not apply to it; see --task")
            # A key may be learned from as well: --id with --date, say.
            if kinds.get(name, kind) not in (kind, "identifier") and kind != "identifier":
                raise ValueError(f"{name!r} cannot be both {kinds[name]} and {kind}")
            kinds[name] = kind
    return kinds


def without_columns(arguments: Namespace, names: list[str]) -> Namespace:
    """The same options with these columns dropped, whatever kind they had been given."""
    dropped = Names(names)
    kinds = {option: [name for name in getattr(arguments, option) if not dropped.get(name)] for option in KIND_OPTIONS}
    return Namespace(**vars(arguments) | kinds | {"drop": kinds["drop"] + names})
