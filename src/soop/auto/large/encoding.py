"""From the batches of a table to a booster's bins. Categories and derived columns are learned from all batches.

Nothing here uses the target. The booster does its own target encoding, in an order that leaks none.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from soop.auto.features.preprocessors import NO_PAIRS, RARE_COUNT, TreePreprocessor, combination_keys
from soop.auto.large.holdout import HOLDOUT, SPARE, TRAINING, VALIDATION, SplitRule
from soop.auto.large.table import TableRows
from soop.columns.arrow import distinct
from soop.columns.encoder import ColumnEncoder
from soop.columns.kinds import convert_column
from soop.engine.boosting.hist.binned_rows import BinnedRows, Binning
from soop.runtime.arrays import Array, Floats, FloatTable, Ints
from soop.tables.partitioned import Batch

Reader = Callable[[Batch], TableRows]  # it gives the rows that have a target and a weight above 0

MAX_CATEGORIES = 200_000  # of a column or a cross; rarer ones count as missing
_MAX_CROSSED = 1_000_000  # categories in all crosses together, which bounds the model's size


@dataclass(frozen=True)
class Tally:
    """Sums by key, for the keys of the most rows. Tallies add up, and so do lists of them in `Tallies`."""

    table: pa.Table  # the columns are key, rows and sum

    @classmethod
    def of(cls, keys: Array | pa.Array, values: Array) -> "Tally":
        return cls(pa.table({"key": keys, "rows": np.ones(len(values)), "sum": values}).drop_null())._merged()

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(pa.concat_tables([self.table, other.table]))._merged()

    def _merged(self) -> "Tally":
        keys, _, places = distinct(self.table["key"])
        sums = {name: np.bincount(places, np.asarray(self.table[name]), len(keys)) * 1.0 for name in ("rows", "sum")}
        tally = Tally(pa.table({"key": keys} | sums))
        return Tally(tally.commonest(2 * MAX_CATEGORIES)) if len(keys) > 4 * MAX_CATEGORIES else tally

    def commonest(self, n_keys: int) -> pa.Table:
        return self.table.sort_by([("rows", "descending"), ("key", "ascending")])[:n_keys]


@dataclass(frozen=True)
class Tallies:
    items: list[Tally]

    def __add__(self, other: "Tallies") -> "Tallies":
        return Tallies([first + second for first, second in zip(self.items, other.items, strict=True)])


def tally_categories(
    batch: Batch, read: Reader, encoder: ColumnEncoder, indices: list[int], rule: SplitRule
) -> Tallies:
    """The categories of some of the encoder's features, each with its number of training rows."""
    rows = read(batch)
    is_training, columns = rule.parts(rows) == TRAINING, [encoder.features_[index].column for index in indices]
    cells = (convert_column(rows.table[column.name], column).cast(pa.large_string()) for column in columns)
    return Tallies([Tally.of(own, is_training * 1.0) for own in cells])


def with_categories(encoder: ColumnEncoder, indices: list[int], found: Tallies) -> tuple[ColumnEncoder, dict[str, int]]:
    """A wider encoder, and for each of those columns how many of its categories, the first, training has."""
    wider, features, n_trained = copy(encoder), list(encoder.features_), {}
    for index, tally in zip(indices, found.items, strict=True):
        table = tally.commonest(MAX_CATEGORIES)
        trained = features[index].widened(table["key"].filter(np.asarray(table["sum"]) > 0))
        features[index], n_trained[trained.column.name] = trained.widened(table["key"]), len(trained.terms)
    wider.features_ = features
    return wider, n_trained


class Coder(NamedTuple):
    """Encodes rows for one use. That of new entities sees none of their column, as it will when it predicts."""

    encoder: ColumnEncoder
    blind: list[int]  # columns of the codes

    def codes(self, table: pa.Table) -> FloatTable:
        codes = self.encoder.codes(self.encoder.convert(table, warn=False))
        codes[:, self.blind] = np.nan
        return codes

    def n_categories(self) -> Ints:
        n_categories = self.encoder.n_categories()
        n_categories[self.blind] = 0
        return n_categories


def tally_derived(batch: Batch, read: Reader, coder: Coder, preprocessor: TreePreprocessor, rule: SplitRule) -> Tallies:
    """The combinations of each cross, the sums behind each group mean, and the values that are counted.

    Means and counts are those of the training rows, since a scored row must get what a new row would.
    """
    rows = read(batch)
    codes = TreePreprocessor(coder.n_categories(), NO_PAIRS, []).apply(coder.codes(rows.table))
    crosses = [Tally.of(combination_keys(codes, cross.columns), np.zeros(len(codes))) for cross in preprocessor.crosses]
    codes = codes[rule.parts(rows) == TRAINING]
    pairs = (codes[:, [each.group, each.column]] for each in preprocessor.group_means)
    counted = (codes[:, [each.column] * 2] + 0.0 for each in preprocessor.frequencies)
    return Tallies(crosses + [Tally.of(*both[~np.isnan(both).any(axis=1)].T) for both in (*pairs, *counted)])


def with_derived(preprocessor: TreePreprocessor, found: Tallies) -> TreePreprocessor:
    n_crosses, group_means = len(preprocessor.crosses), []
    n_keys = min(MAX_CATEGORIES, _MAX_CROSSED // max(1, n_crosses))
    crosses = [
        cross._replace(keys=np.array(tally.commonest(n_keys)["key"]))
        for cross, tally in zip(preprocessor.crosses, found.items, strict=False)
    ]
    for each, tally in zip(preprocessor.group_means, found.items[n_crosses:], strict=False):
        groups, n_rows, sums = map(np.asarray, tally.table.columns)
        means = np.full(int(groups.max(initial=0)) + 1, np.nan)
        means[groups.astype(np.int64)] = sums / n_rows
        group_means.append(each._replace(means=np.where(np.isfinite(means), means, np.nan)))
    frequencies = []
    for frequency, tally in zip(preprocessor.frequencies, found.items[n_crosses + len(group_means) :], strict=True):
        values, counts, _ = map(np.asarray, tally.commonest(MAX_CATEGORIES).sort_by("key").columns)
        is_kept = counts > RARE_COUNT
        frequencies.append(frequency._replace(values=values[is_kept], counts=counts[is_kept].astype(np.int64)))
    return preprocessor._replace(crosses=crosses, group_means=tuple(group_means), frequencies=tuple(frequencies))


class Labelled(NamedTuple):
    binned: BinnedRows
    y: Array
    weights: Floats | None


class EncodedBatch(NamedTuple):
    """What a worker keeps of a batch. Only the scored rows keep their values."""

    labelled: dict[int, Labelled]  # by part
    scored: dict[int, TableRows]


class Encoding(NamedTuple):
    read: Reader
    rule: SplitRule
    coder: Coder
    preprocessor: TreePreprocessor
    binning: Binning
    weight_scale: float  # it brings the mean weight to 1, as the recipe's penalties assume
    skipped: Ints  # the positions of rows whose scores from a text model are in-sample
    known: tuple[int, int] | None  # a column of the codes, and the code from which a row is not scored

    def apply(self, batch: Batch) -> list[EncodedBatch]:
        rows = self.read(batch)
        if rows.weights is not None:
            rows = rows._replace(weights=rows.weights * self.weight_scale)
        parts, codes = self.rule.parts(rows), self.coder.codes(rows.table)
        if self.known is not None:
            parts[(parts != TRAINING) & ~(codes[:, self.known[0]] < self.known[1])] = SPARE
        parts[np.isin(rows.positions, self.skipped)] = -1
        binned = self.binning.apply(self.preprocessor.apply(codes))
        y = rows.y.astype(np.int32) if self.rule.problem.n_classes else rows.y
        labelled = {
            part: Labelled(binned.take(own), y[own], None if rows.weights is None else rows.weights[own])
            for part in (HOLDOUT, VALIDATION, TRAINING, SPARE)
            for own in [parts == part]
        }
        return [
            EncodedBatch(labelled, {part: rows.take(np.flatnonzero(parts == part)) for part in (HOLDOUT, VALIDATION)})
        ]


def count_rows(batches: list[EncodedBatch], problem_classes: int) -> Ints:
    """A table [part, class] of the rows. Numbers are one class."""
    counts = np.zeros((SPARE + 1, problem_classes or 1), np.int64)
    for batch in batches:
        for part, (_, y, _) in batch.labelled.items():
            counts[part] += np.bincount(y, minlength=problem_classes) if problem_classes else len(y)
    return counts
