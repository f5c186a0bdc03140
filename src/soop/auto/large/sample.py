"""The rows of the search: a sample that is drawn as the table streams, in which each row has a known chance.

A draw depends only on the seed and on the row's position or entity, so the partitions do not change the sample. Rare
classes are favoured, and each row has a factor, the inverse of its chance, that undoes this wherever rows are weighed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from soop.auto.large.survey import (
    LINE,
    POSITION,
    Survey,
    TargetColumn,
    comparable,
    survey_batch,
    taken,
    telling_rows,
    value_hashes,
    value_keys,
)
from soop.auto.targets import MAX_CLASSES, MAX_NUMBERED_CLASSES
from soop.auto.validation.splits import class_quotas, random_draws
from soop.columns.arrow import as_text, distinct, flags, floats, is_number
from soop.columns.formats import NUMBER, STRAY_SHARE, guess_readings
from soop.columns.kinds import Column, infer_columns, is_named_like_identifier
from soop.runtime.arrays import Floats, Ints
from soop.tables.cells import Cells
from soop.tables.options import TableError
from soop.tables.partitioned import Batch, PartitionedTable, concatenated

MIN_ROWS = 5000
_MIN_CLASS_ROWS = 30  # a class is expected to have these in the sample, or else has all its rows there
_REPEATING_SHARE, _DISTINCT_SHARE = 0.7, 0.9  # of distinct values among a column's rows
_MAX_ENTITY_SHARE, _FEW_ROWS = 0.002, 10  # the rows of a value that exceeds both, in the sample, are drawn one by one
_STREAM = 11  # added to the seed


class Sample(NamedTuple):
    cells: Cells  # the drawn rows and the survey's telling rows, in the table's order
    positions: Ints
    factors: Floats  # the rows of the table that each stands for; 0 for one that is here only to show the types
    survey: Survey

    def revised(self, columns: list[Column], table: pa.Table) -> list[Column]:
        """Correct the kinds that depend on whether values repeat or run on, which a sample hides."""

        def revise(column: Column) -> Column:
            sketch, values = self.survey.sketches.get(column.name), table[column.name]
            if sketch is None or column.kind not in ("identifier", "number") or column.reason.startswith("as asked"):
                return column
            if column.kind == "identifier" and sketch.n_distinct() < _DISTINCT_SHARE * sketch.n_rows:
                reason = f"about {sketch.n_distinct():,} values, which repeat"
                return (
                    Column(column.name, "number", reason, NUMBER)
                    if is_number(values)
                    else Column(column.name, "category", reason)
                )
            if is_number(values) and np.ptp(starts := floats(values) - self.positions) == 0:
                counter = pa.table({column.name: starts[0] + np.arange(MIN_ROWS), "": np.zeros(MIN_ROWS)})
                run = infer_columns(counter, {"": "number"})[0]  # Alone, a counter would be kept as a feature.
                return run if run.kind == "identifier" else column
            return column

        return list(map(revise, columns))


class _Draw(NamedTuple):
    target: TargetColumn
    labels: pa.Array | None  # of the strata; with None there is one
    rates: Floats
    single_rates: Floats  # a further chance of each row by itself, for a class that whole entities might miss
    entity: str | None  # a column whose values are drawn with all their rows
    common: Floats  # the hashes of its values that are too common for that
    seed: int

    def strata(self, table: pa.Table) -> Ints:
        """-1 for a row with no target."""
        values = self.target.labels(table)
        if self.labels is None:
            return flags(values.is_valid()).astype(np.int64) - 1
        found, _, places = distinct(values)
        return np.append(pc.index_in(as_text(found).cast(self.labels.type), self.labels).fill_null(-1), -1)[places]


def draw_sample(
    table: PartitionedTable, target: TargetColumn, task: str | None, group: str | None, n_bytes: float, seed: int
) -> Sample:
    """Survey the table, and draw about `n_bytes` of its rows. With no `task`, the target's values suggest it."""
    survey = table.summed(survey_batch, target)
    if not survey.n_labelled:
        raise TableError(f"{table.source}: the target {target.name!r} is empty")
    n_rows = min(survey.n_labelled, max(MIN_ROWS, int(n_bytes * survey.n_rows / survey.n_bytes)))
    labels, counts, rates = None, np.array([survey.n_labelled]), np.array([n_rows / survey.n_labelled])
    entity, common, entity_rows = _hidden_entity(survey, n_rows, target.name, group), np.empty(0), 0.0
    if entity is not None:
        sketch, most_rows = survey.sketches[entity], max(_FEW_ROWS, _MAX_ENTITY_SHARE * n_rows)
        common, entity_rows = sketch.hashes[sketch.counts > most_rows], sketch.n_rows / sketch.n_distinct()
    single_rates = np.zeros(1)
    if survey.classes and _are_classes(names := sorted(survey.classes), task):
        by_class = np.array([survey.classes[name] for name in names])
        own = class_rates(by_class, n_rows)
        has_few_entities = by_class * (rates if own is None else own) < _MIN_CLASS_ROWS * entity_rows
        if own is not None or has_few_entities.any():
            labels, counts = pa.array(names, pa.large_string()), by_class
            rates = rates.repeat(len(names)) if own is None else own
            single_rates = has_few_entities * _MIN_CLASS_ROWS / by_class
    draw = _Draw(target, labels, rates, single_rates, entity, common, seed + _STREAM)
    drawn = table.summed(_drawn_rows, draw)

    rows = concatenated([*drawn, telling_rows(survey.telling.table)])
    positions, firsts = np.unique(np.asarray(rows[POSITION]), return_index=True)
    rows, is_drawn = rows.take(firsts), firsts < sum(map(len, drawn))
    strata, factors = draw.strata(rows)[is_drawn], np.zeros(len(rows))
    factors[is_drawn] = counts[strata] / np.bincount(strata)[strata]
    cells = replace(
        survey.telling,
        source=table.source,
        table=rows.drop_columns([POSITION, LINE]),
        lines=np.asarray(rows[LINE]),
        notes=table.notes + survey.telling.notes,
    )
    return Sample(cells, positions, factors, survey)


def class_rates(counts: Floats | Ints, n_rows: int) -> Floats | None:
    """Each class's chance in a sample of about `n_rows` rows, or None if no class needs more than its share."""
    counts = np.maximum(np.rint(counts), 1).astype(np.int64)
    quotas, has_rare = class_quotas(counts, n_rows)
    least = np.minimum(counts, _MIN_CLASS_ROWS)
    is_even = n_rows >= counts.sum() or not (has_rare or (quotas < least).any())
    return None if is_even else np.maximum(quotas, least) / counts


def _are_classes(labels: list[str], task: str | None) -> bool:
    if task is not None or len(labels) <= MAX_NUMBERED_CLASSES:
        return task != "regression"
    return len(labels) <= MAX_CLASSES and not guess_readings(pa.array(labels), ("number",), tolerance=STRAY_SHARE)


def _hidden_entity(survey: Survey, n_rows: int, target: str, group: str | None) -> str | None:
    """A column whose values repeat, but are so many that a sample of single rows would not show it."""
    hidden = [
        name
        for name, sketch in survey.sketches.items()
        if name != target
        and 2 * sketch.n_rows > survey.n_rows
        and n_rows / 2 < sketch.n_distinct() < _REPEATING_SHARE * sketch.n_rows
    ]
    return max(
        hidden,
        key=lambda name: (name == group, is_named_like_identifier(name), survey.sketches[name].is_text),
        default=None,
    )


def _drawn_rows(batch: Batch, draw: _Draw) -> list[pa.Table]:
    table, strata = batch.cells.table, draw.strata(batch.cells.table)
    draws = random_draws(batch.positions, draw.seed)
    is_single = draws < np.append(draw.single_rates, 0)[strata]
    if draw.entity in table.column_names:
        values = comparable(table[draw.entity])
        is_whole = flags(values.is_valid()) & ~np.isin(value_hashes(values), draw.common)
        draws = np.where(is_whole, random_draws(value_keys(values), draw.seed + 1), draws)
    return [taken(batch, np.flatnonzero(is_single | (draws < np.append(draw.rates, 0)[strata])))]
