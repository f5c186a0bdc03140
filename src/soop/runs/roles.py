"""Columns that describe the rows: their identifier, weight, group and order in time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.columns.arrow import Values, floats, is_date, is_number, is_text
from soop.columns.kinds import USED_KINDS, Column, convert_column
from soop.runs.inputs import TrainingTable, find_columns
from soop.runs.log import Log
from soop.runs.options import TrainOptions

_MIN_LATER_SHARE = 0.95  # of the test table's dates, for it to count as following the training table
_MIN_DISTINCT_DATES = 6


def assign_roles(options: TrainOptions, table: TrainingTable) -> TrainingTable:
    """Put the exact names of the weight, group and order columns into `options`.

    The weight and the group are dropped from the features, unless another option gives them a kind.
    """
    for option in ("weight", "group", "order"):
        if wanted := getattr(options, option):
            name, *others = find_columns([wanted], table.cells)
            if others:
                raise ValueError(f"--{option} takes one column")
            if name in table.targets:
                raise ValueError(f"{name!r} is the target, so --{option} does not apply to it")
            setattr(options, option, name)
    reasons = {options.group: "it groups the rows", options.weight: "it holds the row weights"}
    features = find_columns([*options.number, *options.category, *options.date, *options.text], table.cells)

    def with_role(column: Column) -> Column:
        is_dropped = column.name in reasons and column.kind in USED_KINDS and column.name not in features
        return column._replace(kind="dropped", reason=reasons[column.name]) if is_dropped else column

    return table._replace(columns=list(map(with_role, table.columns)))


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


def fit_parameters(options: TrainOptions, table: TrainingTable, test: pa.Table | None, log: Log) -> dict[str, Values]:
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
    elif test is not None and not options.group and (found := _dates_before_test(table, test)):
        name, parameters["order"] = found
        log.info(f"Splitting by time, because the test table's {name!r} follows that of the training rows")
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


def _dates_before_test(table: TrainingTable, test: pa.Table) -> tuple[str, Values] | None:
    """Find the first date column that the test table continues. A row with no date counts as the earliest."""
    for column in table.columns:
        if column.kind == "date":
            training, later = (convert_column(part[column.name], column) for part in (table.typed.table, test))
            if pc.count_distinct(training).as_py() >= _MIN_DISTINCT_DATES and later.null_count < len(later):
                last, dates = np.asarray(training.drop_null()).max(), np.asarray(later.drop_null())
                if (dates >= last).mean() >= _MIN_LATER_SHARE and dates.max() > last:
                    return column.name, training.fill_null(pc.min(training))
    return None
