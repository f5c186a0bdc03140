"""Columns that tell `soop train` about the rows: their weights, groups and order in time."""

from argparse import Namespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.cli.console import say
from soop.cli.inputs import Input, find_columns
from soop.columns.arrow import Values, floats, is_date, is_number
from soop.columns.kinds import USED_KINDS, convert_column

_LEFT_OUT = {"weight": "it weighs the rows", "group": "it groups the rows"}
_LATER_SHARE = 0.95  # of the test file's dates
_FEWEST_DATES = 6


def with_roles(arguments: Namespace, given: Input) -> Input:
    """Finds the options' columns. Weights and groups are not learned from, unless their kind is asked for."""
    columns = given.columns
    for option in ("weight", "group", "order"):
        if wanted := getattr(arguments, option):
            name, *more = find_columns([wanted], given.cells)
            if more:
                raise ValueError(f"--{option} takes one column")
            if name in given.targets:
                raise ValueError(f"{name!r} is the target, so --{option} does not apply to it")
            setattr(arguments, option, name)
            for index, column in enumerate(columns) if option in _LEFT_OUT else ():
                if column.name == name and column.kind in USED_KINDS and not column.reason.startswith("as asked"):
                    columns = [
                        *columns[:index],
                        column._replace(kind="dropped", reason=_LEFT_OUT[option]),
                        *columns[index + 1 :],
                    ]
    return given._replace(columns=columns)


def row_facts(arguments: Namespace, given: Input, test: pa.Table | None) -> dict[str, Values]:
    """The further arguments of `fit`. Says how the rows will be split."""
    table, facts = given.typed.table, {}
    if arguments.weight:
        facts["sample_weight"] = _weights(given, arguments.weight)
    if arguments.group:
        facts["groups"] = table[arguments.group]
        say(f"Splitting by group: rows with the same {arguments.group!r} stay together")
    if arguments.order:
        facts["order"] = table[arguments.order]
        say(f"Splitting by time: models are judged on the rows with a later {arguments.order!r}")
    elif test is not None and not arguments.group and (found := _earlier_dates(given, test)):
        name, facts["order"] = found
        say(f"Splitting by time, since the test file's {name!r} follows that of the training rows")
    return facts


def _weights(given: Input, name: str) -> Values:
    values = given.typed.table[name]
    if not is_number(values):
        raise ValueError(
            f"--weight needs a column of numbers, and {name!r} holds {'dates' if is_date(values) else 'text'}"
        )
    weights = floats(values)
    if (is_wrong := ~np.isfinite(weights) | (weights < 0)).any():
        place = given.cells.place(is_wrong.argmax())
        raise ValueError(f"{given.cells.source}: {place}: the weight {name!r} must be a number from 0 up")
    return values


def _earlier_dates(given: Input, test: pa.Table) -> tuple[str, Values] | None:
    """The first column of dates that the test file continues. A row with no date counts as early."""
    for column in given.columns:
        if column.kind == "date":
            own, later = (convert_column(table[column.name], column) for table in (given.typed.table, test))
            if pc.count_distinct(own).as_py() >= _FEWEST_DATES and later.null_count < len(later):
                last, dates = np.asarray(own.drop_null()).max(), np.asarray(later.drop_null())
                if (dates >= last).mean() >= _LATER_SHARE and dates.max() > last:
                    return column.name, own.fill_null(pc.min(own))
    return None
