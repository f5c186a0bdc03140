"""What a search is told when its rows are a sample of a larger table."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from soop.auto.dataset import FitInputs
from soop.auto.large.sample import Sample
from soop.auto.problem import Problem
from soop.auto.study import Study
from soop.auto.targets import label_codes
from soop.auto.validation.plan import Plan
from soop.columns.arrow import Values, as_text, flags, floats, is_text
from soop.columns.formats import Format
from soop.columns.kinds import Column, convert_column, infer_columns
from soop.columns.typed_table import TypedTable, infer_types
from soop.runtime.arrays import Array, Bools, Floats, Ints
from soop.tables.options import Options
from soop.tables.partitioned import Batch, conformed
from soop.tables.reading import naming
from soop.tables.values import type_cells

# With a cluster, the client takes a table of up to the first size whole, and of a larger one a sample of the second.
GATHERED_BYTES, CLUSTER_SAMPLE_BYTES = 200e6, 40e6

# From the inputs, and an earlier plan whose entities and times are to be kept.
Planner = Callable[[FitInputs, Plan | None], Plan]


class TableRows(NamedTuple):
    """Some rows of the table as a fit takes them."""

    table: pa.Table
    y: Array  # class indices or numbers
    weights: Floats | None
    groups: Values | None
    order: Values | None  # numbers or timestamps
    positions: Ints

    def take(self, rows: Ints) -> "TableRows":
        return TableRows._make(None if part is None else part.take(rows) for part in self)


class RowReader(NamedTuple):
    """Reads any batch as the sample was read. The target and the next three name columns."""

    schema: pa.Schema
    target: str
    weight: str | None
    groups: str | None
    order: str | None
    # For a file:
    formats: Mapping[str, Format] | None = None
    reading: Options = Options()
    labels: list[str] | None = None
    # From `completed`:
    classes: Array | None = None
    order_column: Column | None = None  # how to read an order that is text

    def completed(self, sample: Sample, classes: Array | None) -> "RowReader":
        reader = self._replace(classes=classes)
        order = self.order and reader.rows(Batch(sample.cells, sample.positions)).order
        if order is None or not is_text(order):
            return reader
        return reader._replace(order_column=infer_columns(pa.table({"order": order}), named=False)[0])

    def rows(self, batch: Batch) -> TableRows:
        """The rows that have a target and a weight above 0."""
        cells = replace(batch.cells, table=(table := conformed(batch.cells.table, self.schema)))
        if self.formats is not None:
            with naming(cells.source):
                table = type_cells(cells, self.reading, self.formats).table
        if self.labels is not None:
            y = label_codes(as_text(cells.table[self.target]), self.labels)
            _check_classes(np.isnan(y) & flags(table[self.target].is_valid()))
        elif self.classes is not None:
            y = pd.Index(self.classes).get_indexer(np.asarray(table[self.target]))
            _check_classes(y < 0)
        else:
            y = floats(table[self.target])
        weights = None if self.weight is None else floats(table[self.weight])
        groups, order = (None if name is None else table[name] for name in (self.groups, self.order))
        order = order if self.order_column is None else convert_column(order, self.order_column)
        is_used = ~np.isnan(y) if weights is None else ~np.isnan(y) & (weights > 0)
        rows = TableRows(table, y, weights, groups, order, batch.positions)
        rows = rows if is_used.all() else rows.take(np.flatnonzero(is_used))
        return rows if self.classes is None else rows._replace(y=rows.y.astype(np.int64))


def _check_classes(is_unknown: Bools) -> None:
    if is_unknown.any():
        raise ValueError("The target has so many classes that the sample lacks some of them.")


def check_parameters_for_sample(cv: Any, *, resumes: bool) -> None:
    """Refuse what needs the whole table in one place."""
    if not isinstance(cv, int | np.integer | None):
        raise ValueError(
            "cv cannot be a splitter or a list of folds for a table this large, since the search sees only a sample. "
            "Give a number of folds, with groups or an order."
        )
    if resumes:
        raise ValueError(
            "--resume (warm_start) does not work on a table this large, since the earlier search may have learned "
            "from rows of the new holdout. Train a new model."
        )


class LargeTable:
    """A table of which only the sample is learned. On a cluster, a subclass goes on to learn from all rows."""

    def __init__(self, sample: Sample, positions: Ints, remedy: str) -> None:
        """`positions` are those of the rows that the fit is given. `remedy` says how to learn from all rows."""
        self.sample, self.positions, self.remedy = sample, positions, remedy

    def typed(self, X: Any, kinds: Mapping[str, str] | None) -> TypedTable:
        """The sample with the kinds of all rows. The command has typed its table so already."""
        if isinstance(X, TypedTable):
            return X
        inferred = infer_types(X, kinds)
        return TypedTable.of(inferred.table, self.sample.revised(inferred.columns, inferred.table))

    def plan(self, estimator: Any, problem: Problem, inputs: FitInputs, planner: Planner) -> Plan:
        return planner(inputs, None)

    def complete(self, estimator: Any, plan: Plan, studies: Mapping[str, Study], say: Callable[[str], None]) -> None:
        """Finish an estimator that has the results of the `studies`, which are by their scope."""
        dataset = plan.headline.dataset
        estimator.sample_rows_ = self.positions[dataset.rows]
        estimator._out_of_fold = estimator._out_of_fold[dataset.rows]
        if (holdout := estimator._holdout) is not None:
            estimator._holdout = holdout._replace(rows=self.positions[holdout.rows])
        note = f"The search saw a sample of {len(dataset.y):,} of the {self.sample.survey.n_rows:,} rows."
        if np.ptp(self.sample.factors[self.sample.factors > 0]):
            note += " The sample favours the rare classes, and its weights undo that."
        estimator.notes_ = [*estimator.notes_, note := f"{note} {self.remedy}".strip()]
        say(note)
