"""From the arguments of `fit` to the rows of a search: weighted, sampled if necessary, typed and split."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from soop.auto.problem import Problem, reweighted
from soop.auto.search.budget import affordable_rows
from soop.auto.validation.assessment import NEW_SCOPE, RANDOM_SCOPE, UNNAMED_TIME
from soop.auto.validation.metrics import Weights
from soop.auto.validation.splits import Split, can_keep_together, find_duplicates, sample_rows, split_rows
from soop.columns.arrow import Values, arrow_table, floats, is_date, is_text
from soop.columns.formats import NUMBER, TEXT
from soop.columns.kinds import Column, convert_column, infer_columns
from soop.columns.spelling import counted, listed
from soop.columns.typed_table import TypedTable, infer_types
from soop.engine.cart.bootstrap import extreme_weight_factors
from soop.estimator.weights import row_weights
from soop.runtime.arrays import Array, Floats, Ints

_PROBED_ROWS = 1000
_MIN_SAMPLE_ROWS = 5000  # a table is never sampled down to fewer, however short the time
_LONG_TEXT = 20  # characters; a column of longer cells is free text, which costs as much as a cell for two of them


class FitInputs(NamedTuple):
    X: Any  # a frame, a `TypedTable` or a two-dimensional array
    y: Array  # class indices or numbers
    sample_weight: Any
    groups: Any
    order: Any
    X_test: Any = None
    factors: Weights = None  # if the rows are a sample, those of the table that each stands for; 0 leaves it out

    def take(self, rows: Ints) -> "FitInputs":
        """Some rows of inputs that have no test table."""
        others = (None if part is None else part.take(rows) for part in self[1:])
        return FitInputs._make([take_rows(self.X, rows), *others])


class Order(NamedTuple):
    name: str | None  # of the column, if it is known
    values: Floats  # dates are in days from 1970
    is_date: bool

    def label(self, value: float) -> str:
        if not self.is_date:
            return f"{value:.15g}"
        return str(np.datetime64(round(value * 86_400), "s")).replace("T", " ").removesuffix(" 00:00:00")


class Dataset(NamedTuple):
    rows: Ints  # the indices into `X` of the rows that are used
    table: pa.Table  # all columns
    columns: list[Column]
    typed: pa.Table  # the columns to learn from
    y: Array
    weights: Weights  # scaled to a mean of 1, as the learners' penalties assume; extreme weights count only in part
    split: Split
    notes: list[str]
    duplicates: Ints | None  # a key that duplicate rows share
    groups: Ints | None  # these two are what the split follows
    order: Order | None
    scope: str  # what a score on the holdout is a score of
    has_chosen_folds: bool = False  # by the `cv` parameter, so all are used and none is added
    group_name: str | None = None  # of the groups that were given, if they have one


def prepare_dataset(inputs: FitInputs, problem: Problem, kinds: Mapping[str, str] | None, limit: float) -> Dataset:
    X, y, n_input_rows, notes = inputs.X, inputs.y, len(inputs.y), []
    weights = row_weights(inputs.sample_weight, n_input_rows)
    counted_weights = reweighted(weights, inputs.factors)
    rows = np.arange(n_input_rows) if counted_weights is None else np.flatnonzero(counted_weights)
    if len(rows) < 2:
        raise ValueError("The search needs two rows with a weight above zero.")
    max_rows: float = max(_MIN_SAMPLE_ROWS, 2 * problem.n_classes)
    if len(rows) > max_rows:
        max_rows = max(max_rows, affordable_rows(limit, _cells_per_row(X, problem)))
    factors = None
    if len(rows) > max_rows:
        sampled, factors = sample_rows(problem.strata(y[rows]), int(max_rows), problem.seed, rows)
        rows = rows[sampled]
        if inputs.factors is None:  # Otherwise the caller tells of its own sample.
            notes.append(
                f"Learning from a sample of {len(rows):,} of the {n_input_rows:,} rows: more need a longer time limit."
                + " The sample favours the rare classes, and its weights undo that." * (factors is not None)
            )
    if inputs.factors is not None and np.ptp(earlier := inputs.factors[rows]):
        factors = earlier if factors is None else earlier * factors
        factors = factors / factors.mean()
    inferred = infer_types(X if len(rows) == n_input_rows else take_rows(X, rows), kinds)
    if problem.is_exportable and (texts := [column.name for column in inferred.columns if column.kind == "text"]):
        reason = "free text, which an exportable model cannot read"
        kept = [Column(each.name, "dropped", reason) if each.name in texts else each for each in inferred.columns]
        inferred = TypedTable(inferred.table, kept)
        notes.append(f"Left out {listed(texts)}: {reason}.")
    table, columns, typed, y = inferred.table, inferred.columns, inferred.used(), y[rows]
    weights = (
        None if weights is None else weights[rows] / (weights[rows] / extreme_weight_factors(weights[rows])).mean()
    )
    weights = reweighted(weights, factors)
    groups = None if inputs.groups is None else _group_codes(_row_values(inputs.groups, "groups", n_input_rows, rows))
    order = None if inputs.order is None else _order(_row_values(inputs.order, "order", n_input_rows, rows))
    order = order and order._replace(name=_name_of(inputs.order))
    duplicates = find_duplicates(typed) if typed.num_columns else None
    split = _split(y, rows, problem, duplicates, groups, order)
    scope = _scope(groups, name := _name_of(inputs.groups), order)
    return Dataset(
        rows, table, columns, typed, y, weights, split, notes, duplicates, groups, order, scope, group_name=name
    )


def with_split(dataset: Dataset, problem: Problem, groups: Ints | None = None, order: Order | None = None) -> Dataset:
    """The same rows, split by these groups and times, or at random."""
    split = _split(dataset.y, dataset.rows, problem, dataset.duplicates, groups, order)
    return dataset._replace(split=split, groups=groups, order=order, scope=_scope(groups, None, order))


def with_columns(dataset: Dataset, changes: Mapping[str, tuple[str, str]]) -> Dataset:
    """The same rows and split, with a new kind and reason for the named columns."""
    if not changes:
        return dataset

    def changed(column: Column) -> Column:
        kind, reason = changes.get(column.name, (column.kind, column.reason))
        format = column.format if kind == column.kind else NUMBER if kind == "number" else TEXT
        return Column(column.name, kind, reason, format)

    columns = list(map(changed, dataset.columns))
    typed = TypedTable.of(dataset.table, columns)
    return dataset._replace(table=typed.table, columns=columns, typed=typed.used())


def split_notes(dataset: Dataset, problem: Problem) -> list[str]:
    """What the user should know about the split."""
    notes, duplicates, (kind, _, train, holdout, *_) = [], dataset.duplicates, dataset.split
    if duplicates is not None and can_keep_together(duplicates, dataset.groups, is_timed=dataset.order is not None):
        found = counted(len(duplicates) - duplicates.max() - 1, "duplicate row")
        notes.append(f"Found {found}; duplicates stay on the same side of every split.")
    if problem.n_classes and kind != "random" and len(holdout):
        cause = "too few groups" if kind == "group" else "only a part of the time"
        for part, rows in (("training", train), ("holdout", holdout)):
            if n_absent := len(np.setdiff1d(dataset.y, dataset.y[rows])):
                notes.append(
                    f"The {part} rows lack {n_absent:,} of the {problem.n_classes:,} classes, so the score says little "
                    f"about {'it' if n_absent == 1 else 'them'}: such a class occurs in {cause}."
                )
    return notes


def _split(
    y: Array, rows: Ints, problem: Problem, duplicates: Ints | None, groups: Ints | None, order: Order | None
) -> Split:
    times = None if order is None else np.unique(order.values, return_inverse=True)[1]
    if duplicates is not None and not can_keep_together(duplicates, groups, is_timed=order is not None):
        duplicates = None
    return split_rows(problem.strata(y), duplicates, groups, times, problem.seed, rows)


def _scope(groups: Ints | None, group_name: str | None, order: Order | None) -> str:
    new = f"{NEW_SCOPE} values of {group_name!r}" if group_name else f"{NEW_SCOPE} groups"
    if order is None:
        return RANDOM_SCOPE if groups is None else new
    later = f"a later {order.name!r}" if order.name else UNNAMED_TIME
    return f"for {later}" if groups is None else f"{new}, at {later}"


def _name_of(values: Any) -> str | None:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def take_rows(X: Any, rows: Ints) -> Any:
    return X.take(rows) if isinstance(X, pd.DataFrame) else X[rows]


def _cells_per_row(X: Any, problem: Problem) -> float:
    """The rough cost of a row. It grows with the length of text, and with the classes, which each need a tree."""
    probe = take_rows(X, np.arange(0, len(X), 1 + len(X) // _PROBED_ROWS))
    probe = probe.table if isinstance(probe, TypedTable) else arrow_table(probe)
    lengths = [pc.mean(pc.utf8_length(values)).as_py() or 0 for values in probe.columns if is_text(values)]
    n_cells = 2 + probe.num_columns + sum(length / 2 for length in lengths if length > _LONG_TEXT)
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


def _order(table: pa.Table) -> Order:
    values = table.column(0)
    if is_text(values):
        (column,) = infer_columns(table, named=False)
        if column.kind not in ("number", "date", "constant"):
            raise ValueError("The order of the rows must be given by numbers or dates.")
        values = values if column.kind == "constant" else convert_column(values, column)
    if values.null_count:
        raise ValueError(f"The order is missing for {counted(values.null_count, 'row')}; a split by time needs all.")
    if is_text(values):
        return Order(None, np.zeros(len(values)), is_date=False)
    return Order(None, days(values) if is_date(values) else floats(values), is_date(values))


def days(dates: Values) -> Floats:
    """Timestamps in days from 1970, as the encoder counts them."""
    return floats(dates.cast(pa.int64())) / 86_400e6
