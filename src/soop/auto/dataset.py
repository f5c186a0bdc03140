"""From the arguments of `fit` to the rows of a search: weighted, sampled if necessary, typed and split."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from soop.auto.problem import Problem
from soop.auto.search.budget import affordable_rows
from soop.auto.validation.metrics import Weights
from soop.auto.validation.splits import Split, can_keep_together, find_duplicates, sample_rows, split_rows
from soop.columns.arrow import arrow_table, floats, is_date, is_text
from soop.columns.kinds import Column, convert_column, infer_columns
from soop.columns.spelling import counted
from soop.columns.typed_table import TypedTable, infer_types
from soop.ensemble.extreme_weights import discounts
from soop.estimator.weights import row_weights
from soop.runtime.arrays import Array, Ints

_PROBED_ROWS = 1000
_MIN_SAMPLE_ROWS = 5000  # a table is never sampled down to fewer, however short the time
_LONG_TEXT = 20  # characters; a column of longer cells is free text, which turns into many columns


class FitInputs(NamedTuple):
    X: Any  # a frame, a `TypedTable` or a two-dimensional array
    y: Array  # class indices or numbers
    sample_weight: Any
    groups: Any
    order: Any


class Dataset(NamedTuple):
    rows: Ints  # the indices into `X` of the rows that are used
    table: pa.Table  # all columns
    columns: list[Column]
    typed: pa.Table  # the columns to learn from
    y: Array
    weights: Weights  # scaled to a mean of 1, as the learners' penalties assume; extreme weights count only in part
    split: Split
    notes: list[str]


def prepare_dataset(inputs: FitInputs, problem: Problem, kinds: Mapping[str, str] | None, limit: float) -> Dataset:
    X, y, n_input_rows, notes = inputs.X, inputs.y, len(inputs.y), []
    weights = row_weights(inputs.sample_weight, n_input_rows)
    rows = np.arange(n_input_rows) if weights is None else np.flatnonzero(weights)
    if len(rows) < 2:
        raise ValueError("The search needs two rows with a weight above zero.")
    max_rows: float = max(_MIN_SAMPLE_ROWS, 2 * problem.n_classes)
    if len(rows) > max_rows:
        max_rows = max(max_rows, affordable_rows(limit, _cells_per_row(X, problem)))
    if len(rows) > max_rows:
        rows = rows[sample_rows(problem.strata(y[rows]), int(max_rows), problem.seed)]
        notes.append(
            f"Learning from a sample of {len(rows):,} of the {n_input_rows:,} rows: more need a longer time limit."
        )
    inferred = infer_types(X if len(rows) == n_input_rows else _take_rows(X, rows), kinds)
    table, columns, typed, y = inferred.table, inferred.columns, inferred.used(), y[rows]
    weights = None if weights is None else weights[rows] / (weights[rows] / discounts(weights[rows])).mean()
    groups = None if inputs.groups is None else _group_codes(_row_values(inputs.groups, "groups", n_input_rows, rows))
    times = None if inputs.order is None else _time_codes(_row_values(inputs.order, "order", n_input_rows, rows))
    duplicates = find_duplicates(typed) if typed.num_columns else None
    if duplicates is None or not can_keep_together(duplicates, groups, times):
        duplicates = None
    else:
        n_duplicates = len(duplicates) - duplicates.max() - 1
        notes.append(
            f"Found {counted(n_duplicates, 'duplicate row')}; duplicates stay on the same side of every split."
        )
    split = split_rows(problem.strata(y), duplicates, groups, times, problem.seed)
    return Dataset(rows, table, columns, typed, y, weights, split, notes)


def _take_rows(X: Any, rows: Ints) -> Any:
    return X.take(rows) if isinstance(X, pd.DataFrame) else X[rows]


def _cells_per_row(X: Any, problem: Problem) -> float:
    """The rough cost of a row. It grows with the length of text, and with the classes, which each need a tree."""
    probe = _take_rows(X, np.arange(0, len(X), 1 + len(X) // _PROBED_ROWS))
    probe = probe.table if isinstance(probe, TypedTable) else arrow_table(probe)
    lengths = [pc.mean(pc.utf8_length(values)).as_py() or 0 for values in probe.columns if is_text(values)]
    n_cells = 2 + probe.num_columns + sum(length for length in lengths if length > _LONG_TEXT)
    return n_cells * max(1, problem.n_classes / 4)


def _row_values(values: Any, name: str, n_rows: int, rows: Ints) -> pa.Table:
    values = values if isinstance(values, pd.Series) else np.asarray(values)
    if values.shape != (n_rows,):
        raise ValueError(f"{name} has shape {values.shape}, expected ({n_rows},): one value per row.")
    return arrow_table(pd.DataFrame({name: values.take(rows)}))


def _group_codes(table: pa.Table) -> Ints:
    """A row whose group is missing is a group of its own."""
    codes = pd.factorize(table.column(0).to_pandas())[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def _time_codes(table: pa.Table) -> Ints:
    values = table.column(0)
    if is_text(values):
        (column,) = infer_columns(table, named=False)
        if column.kind not in ("number", "date", "constant"):
            raise ValueError("The order of the rows must be given by numbers or dates.")
        values = values if column.kind == "constant" else convert_column(values, column)
    if values.null_count:
        raise ValueError(f"The order is missing for {counted(values.null_count, 'row')}; a split by time needs all.")
    if is_text(values):
        return np.zeros(len(values), np.int64)
    return np.unique(np.asarray(values) if is_date(values) else floats(values), return_inverse=True)[1]
