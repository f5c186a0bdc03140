"""From what `fit` is given to the rows of a search: weighed, sampled if need be, typed and split."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from soop.auto.problem import Problem
from soop.auto.search.budget import affordable_rows
from soop.auto.validation.metrics import Weights
from soop.auto.validation.splits import Split, can_stay_together, find_copies, sample_rows, split_rows
from soop.columns.arrow import arrow_table, floats, is_date, is_text
from soop.columns.kinds import Column, convert_column, infer_columns
from soop.columns.spelling import counted
from soop.columns.typed_table import TypedTable, infer_types
from soop.ensemble.extreme_weights import discounts
from soop.estimator.weights import row_weights
from soop.runtime.arrays import Array, Ints

_PROBED_ROWS = 1000
_CELLS_OF_TEXT = 10  # characters up to which a cell costs no more than a number


class FitInputs(NamedTuple):
    X: Any  # a frame, or an array of two dimensions
    y: Array  # class codes or numbers
    sample_weight: Any
    groups: Any
    order: Any


class Dataset(NamedTuple):
    rows: Ints  # their places in `X`
    table: pa.Table
    columns: list[Column]
    typed: pa.Table
    y: Array
    weights: Weights  # with a mean of 1, as the learners' penalties assume, not counting a few huge ones in full
    split: Split
    notes: list[str]


def prepare_dataset(given: FitInputs, problem: Problem, kinds: Mapping[str, str] | None, limit: float) -> Dataset:
    X, y, n_given, notes = given.X, given.y, len(given.y), []
    weights = row_weights(given.sample_weight, n_given)
    rows = np.arange(n_given) if weights is None else np.flatnonzero(weights)
    if len(rows) < 2:
        raise ValueError("The search needs two rows with a weight above zero.")
    if len(rows) > (most_rows := affordable_rows(limit, _cells_per_row(X, problem))):
        rows = rows[sample_rows(problem.strata(y[rows]), int(most_rows), problem.seed)]
        notes.append(f"Learning from a sample of {len(rows):,} of the {n_given:,} rows: more need a longer time limit.")
    inferred = infer_types(X if len(rows) == n_given else _taken(X, rows), kinds)
    table, columns, typed, y = inferred.table, inferred.columns, inferred.used(), y[rows]
    weights = None if weights is None else weights[rows] / (weights[rows] / discounts(weights[rows])).mean()
    groups = None if given.groups is None else _group_codes(_column(given.groups, "groups", n_given, rows))
    times = None if given.order is None else _time_codes(_column(given.order, "order", n_given, rows))
    copies = find_copies(typed) if typed.num_columns else None
    if copies is not None and not can_stay_together(copies, groups, times):
        copies = None
    if copies is not None:
        n_copies = len(copies) - copies.max() - 1
        notes.append(f"Found {counted(n_copies, 'copied row')}; copies stay on the same side of every split.")
    split = split_rows(problem.strata(y), copies, groups, times, problem.seed)
    return Dataset(rows, table, columns, typed, y, weights, split, notes)


def _taken(X: Any, rows: Ints) -> Any:
    return X.take(rows) if isinstance(X, pd.DataFrame) else X[rows]


def _cells_per_row(X: Any, problem: Problem) -> float:
    """A rough cost. Long text turns into many columns, and a booster grows a tree for each of many classes."""
    probe = _taken(X, np.arange(0, len(X), 1 + len(X) // _PROBED_ROWS))
    probe = probe.table if isinstance(probe, TypedTable) else arrow_table(probe)
    lengths = [pc.mean(pc.utf8_length(values)).as_py() or 0 for values in probe.columns if is_text(values)]
    n_cells = 2 + probe.num_columns + sum(length for length in lengths if length > 2 * _CELLS_OF_TEXT)
    return n_cells * max(1, problem.n_classes / 4)


def _column(values: Any, name: str, n_rows: int, rows: Ints) -> pa.Table:
    values = values if isinstance(values, pd.Series) else np.asarray(values)
    if values.shape != (n_rows,):
        raise ValueError(f"{name} has shape {values.shape}, expected ({n_rows},): one value per row.")
    return arrow_table(pd.DataFrame({name: values.take(rows)}))


def _group_codes(table: pa.Table) -> Ints:
    """A row with no group is one by itself."""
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
