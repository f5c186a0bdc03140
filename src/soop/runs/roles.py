"""Columns that describe the rows: their identifier, weight, group and order in time."""

import numpy as np
import pyarrow.compute as pc

from soop.columns.arrow import Values, floats, is_date, is_number, is_text
from soop.columns.kinds import USED_KINDS, Column
from soop.columns.spelling import Names
from soop.runs.inputs import TrainingTable, find_columns, table_cells
from soop.runs.log import Log
from soop.runs.options import TrainOptions


def assign_roles(options: TrainOptions, table: TrainingTable) -> TrainingTable:
    """Put the exact names of the weight, group and order columns into `options`.

    The weight is dropped from the features, unless another option gives it a kind. So is a group that cannot be used.
    """
    for option in ("weight", "group", "order"):
        if wanted := getattr(options, option):
            name, *others = find_columns([wanted], table.cells)
            if others:
                raise ValueError(f"--{option} takes one column")
            if name in table.targets:
                raise ValueError(f"{name!r} is the target, so --{option} does not apply to it")
            setattr(options, option, name)
    options.keep = tuple(find_columns(options.keep, table.cells))
    if unused := set(options.keep) - {column.name for column in table.columns if column.kind in USED_KINDS}:
        raise ValueError(f"--keep restores a leak, but {min(unused)!r} is not a feature; see --number and --category")
    reasons = {options.weight: "it holds the row weights"}
    if options.group and not _can_learn_from_group(options, options.group):
        reasons.setdefault(options.group, "it groups the rows")
    features = find_columns([*options.number, *options.category, *options.date, *options.text], table.cells)

    def with_role(column: Column) -> Column:
        is_dropped = column.name in reasons and column.kind in USED_KINDS and column.name not in features
        return column._replace(kind="dropped", reason=reasons[column.name]) if is_dropped else column

    return table._replace(columns=list(map(with_role, table.columns)))


def _can_learn_from_group(options: TrainOptions, name: str) -> bool:
    """With an order too there is no search for known groups. A test table must have the column."""
    if options.order or options.test is None:
        return not options.order
    test = table_cells(options.test, "the test table", options.reading)
    return not options.reading.no_header and Names(test.table.column_names).get(name) is not None


def identifier_column(options: TrainOptions, table: TrainingTable) -> str | None:
    """Give the column of --id, or else the first identifier, or else a first column of unique dates or names."""
    if options.id:
        return find_columns(options.id, table.cells)[0]
    if identifiers := [column.name for column in table.columns if column.kind == "identifier"]:
        return identifiers[0]
    first = table.columns[0]
    values = table.typed.table[first.name]
    is_label = is_date(values) or (is_text(values) and first.kind == "category")
    return first.name if is_label and pc.count_distinct(values).as_py() == len(values) else None


def fit_parameters(options: TrainOptions, table: TrainingTable, log: Log) -> dict[str, Values]:
    """Give the `sample_weight`, `groups` and `order` of the fit, and log how the rows will be split."""
    values, parameters = table.typed.table, {}
    if options.weight:
        parameters["sample_weight"] = _checked_weights(table, options.weight)
    if options.group:
        parameters["groups"] = values[options.group]
        log.info(f"Splitting by group: rows with the same {options.group!r} stay together")
    if options.order:
        parameters["order"] = values[options.order]
        log.info(f"Splitting by time: models are validated on rows with a later {options.order!r}")
    return parameters


def _checked_weights(table: TrainingTable, name: str) -> Values:
    values = table.typed.table[name]
    if not is_number(values):
        held = "dates" if is_date(values) else "text"
        raise ValueError(f"--weight needs a column of numbers, but {name!r} holds {held}")
    weights = floats(values)
    if (is_invalid := ~np.isfinite(weights) | (weights < 0)).any():
        place = table.cells.place(is_invalid.argmax())
        raise ValueError(f"{table.cells.source}: {place}: the weight {name!r} must be a number, 0 or more")
    return values
