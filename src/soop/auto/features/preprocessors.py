"""The preprocessors, which turn the encoder's output into a learner's input. None of them uses the target."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from soop.auto.validation.splits import mix_bits
from soop.columns.scaling import Scaling
from soop.model.trees.target_encoding import category_ids
from soop.runtime.arrays import Floats, FloatTable, Ints, IntTable, UInt64s
from soop.storage.checks import lies_within, require

OPERATIONS = (np.subtract, np.add, np.divide)
_DAMAGED = "a member's preprocessor is damaged"
_N_KNOTS = 33
_KNOT_ROWS = 20_000
_NEARLY_ALL = 0.9  # a column is nearly constant if this share of its rows has one value
RARE_COUNT = 2  # a training row counts itself and a new row does not, so lower counts would tell the two apart
CYCLE_PHASES = np.array([0, np.pi / 2])
CYCLE_STEP = 2.0**-16  # sines are rounded to this, or a tree could split on a last bit that differs between libraries
MAX_DEVIATIONS = 1e6  # standardised values are clipped to this, so that an SVM's squared distances cannot overflow


class Pairs(NamedTuple):
    """Derived numeric columns, each `operation(first, factor * second)`."""

    recipes: IntTable  # (n_pairs, 3): the operation's index in OPERATIONS, the first column and the second
    factors: Floats


class Cross(NamedTuple):
    """A feature cross: a derived column with a category for each combination of the values of up to three columns."""

    columns: Ints
    keys: UInt64s  # the hash of each category


class GroupMean(NamedTuple):
    """Two derived columns: the mean of a numeric column in the row's category, and the row's own value minus that."""

    column: int
    group: int  # the categorical column
    means: Floats  # by category code; NaN for a category that has no value


class Frequency(NamedTuple):
    """A derived column: how many training rows have the row's value in a column, but at least `RARE_COUNT`."""

    column: int
    values: Floats  # those that more rows than that have, in rising order
    counts: Ints

    def of(self, values: Floats) -> Ints:
        positions = np.searchsorted(self.values, values)
        is_known = np.append(self.values, np.nan)[positions] == values
        return np.where(is_known, np.append(self.counts, 0)[positions], RARE_COUNT)


class Cycle(NamedTuple):
    """Two derived columns, the sine and the cosine of a date's part, so that hour 23 lies beside hour 0."""

    column: int
    period: float


NO_PAIRS = Pairs(np.empty((0, 3), np.int64), np.empty(0))


def combination_keys(codes: FloatTable, columns: Ints) -> UInt64s:
    keys = np.zeros(len(codes), np.uint64)
    for column in columns:
        values = codes[:, column] + 0.0  # Adding 0 turns -0.0 into 0.0, so that both have the same bits.
        keys = mix_bits(keys + np.where(np.isnan(values), np.inf, values).view(np.uint64))
    return keys


def _positions(known: UInt64s, keys: UInt64s) -> Floats:
    """The position of each key among the known ones, or NaN. For one key, a scan is quicker than a hash table."""
    found = np.append(np.flatnonzero(known == keys), -1)[:1] if len(keys) == 1 else pd.Index(known).get_indexer(keys)
    return np.where(found < 0, np.nan, found)


def learn_cross(codes: FloatTable, columns: Ints) -> Cross:
    return Cross(columns, pd.unique(combination_keys(codes, columns)))


def learn_group_mean(codes: FloatTable, column: int, group: int) -> GroupMean:
    both = codes[:, [column, group]]
    values, categories = both[~np.isnan(both).any(axis=1)].T
    counts = np.bincount(categories := categories.astype(np.int64))
    shares = np.bincount(categories, values / counts[categories])  # Dividing first keeps the sums finite.
    return GroupMean(column, group, np.where(counts > 0, shares, np.nan))


def learn_frequency(codes: FloatTable, column: int) -> Frequency:
    values, counts = np.unique(codes[:, column] + 0.0, return_counts=True)
    is_kept = (counts > RARE_COUNT) & ~np.isnan(values)
    return Frequency(column, values[is_kept], counts[is_kept].astype(np.int64))


class TreePreprocessor(NamedTuple):
    """The encoder's columns, then pairs, crosses, group means and counts. An unknown category becomes missing."""

    n_categories: Ints  # for each of the encoder's columns; -1 for a numeric one
    pairs: Pairs
    crosses: list[Cross]
    group_means: tuple[GroupMean, ...] = ()
    frequencies: tuple[Frequency, ...] = ()

    def output_categories(self) -> Ints:
        """The number of categories in each output column; -1 for a numeric one."""
        crossed = np.array([len(cross.keys) for cross in self.crosses], np.int64)
        n_last = 2 * len(self.group_means) + len(self.frequencies)
        return np.r_[self.n_categories, np.full(len(self.pairs.factors), -1), crossed, np.full(n_last, -1)]

    def width(self) -> int:
        n_derived = len(self.pairs.factors) + len(self.crosses) + 2 * len(self.group_means) + len(self.frequencies)
        return len(self.n_categories) + n_derived

    def apply(self, codes: FloatTable) -> FloatTable:
        out, start = np.empty((len(codes), self.width()), order="F"), codes.shape[1]
        out[:, :start] = codes
        limits = np.where(self.n_categories >= 0, self.n_categories, np.nan)
        np.copyto(out[:, :start], np.nan, where=codes >= limits)
        paired = out[:, start : start + len(self.pairs.factors)]
        with np.errstate(all="ignore"):
            for index, (operation, first, second) in enumerate(self.pairs.recipes.tolist()):
                paired[:, index] = OPERATIONS[operation](out[:, first], self.pairs.factors[index] * out[:, second])
        np.copyto(paired, np.nan, where=np.isinf(paired))
        for index, cross in enumerate(self.crosses, start + len(self.pairs.factors)):
            out[:, index] = _positions(cross.keys, combination_keys(out, cross.columns))
        for index, (column, group, means) in enumerate(self.group_means):
            place = self.width() - len(self.frequencies) - 2 * (len(self.group_means) - index)
            out[:, place] = np.append(np.nan, means)[category_ids(out[:, group], len(means) + 1)]
            with np.errstate(over="ignore"):
                deviations = out[:, column] - out[:, place]
            out[:, place + 1] = np.where(np.isfinite(deviations), deviations, np.nan)
        for index, frequency in enumerate(self.frequencies, -len(self.frequencies)):
            out[:, index] = frequency.of(out[:, frequency.column])
        return out

    def with_all_categories(self, codes: FloatTable, n_categories: Ints) -> "TreePreprocessor":
        """A copy that knows every category in these rows."""
        crosses = [learn_cross(codes, cross.columns) for cross in self.crosses]
        group_means = tuple(learn_group_mean(codes, column, group) for column, group, _ in self.group_means)
        return TreePreprocessor(n_categories, self.pairs, crosses, group_means, self.frequencies).recounted(codes)

    def recounted(self, codes: FloatTable) -> "TreePreprocessor":
        """A copy whose counts are those of these rows.

        Counts must come from a learner's training rows alone. A validation row that was counted would show the size of
        its own group or day, which a new row cannot.
        """
        return self._replace(frequencies=tuple(learn_frequency(codes, each.column) for each in self.frequencies))

    def check(self, n_columns: int) -> None:
        recipes, factors = self.pairs
        has_shape = len(self.n_categories) == n_columns and recipes.shape == (len(factors), 3)
        require(has_shape, _DAMAGED)
        require(all(len(each.values) == len(each.counts) for each in self.frequencies), _DAMAGED)
        grouped = [*(each[:2] for each in self.group_means), *(each[:1] for each in self.frequencies)]
        sources = np.concatenate([recipes[:, 1:].ravel(), *(cross.columns for cross in self.crosses), *grouped])
        is_sound = lies_within(sources, n_columns) and lies_within(recipes[:, 0], len(OPERATIONS))
        require(is_sound and all(pd.Index(cross.keys).is_unique for cross in self.crosses), _DAMAGED)


class ScaledPreprocessor(NamedTuple):
    """Imputes, standardises, one-hot encodes and adds cycles. Then it quantile-transforms and weights columns."""

    scaling: Scaling
    quantile_maps: dict[
        int, FloatTable
    ]  # by column, (2, n_knots): the knots of a piecewise linear map and their images
    column_weights: Floats
    limits: FloatTable | None = None  # (2, n_scaled), from `learn_limits`; None clips only to MAX_DEVIATIONS
    cycles: tuple[Cycle, ...] = ()

    def output_categories(self) -> Ints:
        return np.full(self.width(), -1)

    def width(self) -> int:
        return self.scaling.width() + 2 * len(self.cycles)

    def sources(self) -> Ints:
        """For each output column, the column of the codes that it stems from."""
        return np.r_[self.scaling.sources(), np.array([cycle.column for cycle in self.cycles], np.int64).repeat(2)]

    def apply(self, codes: FloatTable) -> FloatTable:
        with np.errstate(over="ignore"):
            out = self.scaling.apply(codes, n_spare=2 * len(self.cycles))
        for index, (column, period) in enumerate(self.cycles, -len(self.cycles)):
            waves = np.sin(codes[:, [column]] * (2 * np.pi / period) + CYCLE_PHASES)
            out[:, [2 * index, 2 * index + 1]] = np.nan_to_num(np.floor(waves / CYCLE_STEP + 0.5)) * CYCLE_STEP
        numbers = out[:, : len(self.scaling.scaled)]
        low, high = (-MAX_DEVIATIONS, MAX_DEVIATIONS) if self.limits is None else self.limits
        np.clip(numbers, low, high, out=numbers)
        for column, (knots, images) in self.quantile_maps.items():
            out[:, column] = np.interp(out[:, column], knots, images)
        out *= self.column_weights
        return out

    def with_all_categories(self, codes: FloatTable, n_categories: Ints) -> "ScaledPreprocessor":
        """A copy whose limits suit these rows. The one-hot columns stay."""
        return self._replace(limits=learn_limits(self.scaling, codes))

    def recounted(self, codes: FloatTable) -> "ScaledPreprocessor":
        return self

    def check(self, n_columns: int) -> None:
        is_sound = self.scaling.is_sound(n_columns)
        are_maps = all(
            0 <= column < self.scaling.width() and len(knots) == 2 for column, knots in self.quantile_maps.items()
        )
        require(self.limits is None or self.limits.shape == (2, len(self.scaling.scaled)), _DAMAGED)
        require(all(0 <= column < n_columns and period >= 1 for column, period in self.cycles), _DAMAGED)
        require(is_sound and are_maps and len(self.column_weights) == self.width(), _DAMAGED)


Preprocessor = TreePreprocessor | ScaledPreprocessor


def learn_limits(scaling: Scaling, codes: FloatTable) -> FloatTable:
    """The lowest and the highest standardised value that a learner is given for each numeric column.

    The slope of a nearly constant column rests on a few rows, so it is followed for at most the width of their range
    beyond them. Any other column may carry a trend, and is left free.
    """
    limits = np.repeat([[-MAX_DEVIATIONS], [MAX_DEVIATIONS]], len(scaling.scaled), axis=1)
    for column, (source, fill, centre, spread) in enumerate(scaling.scaled):
        values = codes[:, source]
        # A missing value becomes `fill`, which is the median, and so the usual value of a nearly constant column.
        others = values[(values < fill) | (values > fill)]
        if len(others) <= (1 - _NEARLY_ALL) * len(values):
            with np.errstate(over="ignore"):
                ends = (np.array([others.min(initial=fill), others.max(initial=fill)]) - centre) / spread
            low, high = np.clip(ends, -MAX_DEVIATIONS, MAX_DEVIATIONS)
            limits[:, column] = np.clip([2 * low - high, 2 * high - low], -MAX_DEVIATIONS, MAX_DEVIATIONS)
    return limits


def quantile_maps(scaling: Scaling, codes: FloatTable) -> dict[int, FloatTable]:
    """Piecewise linear maps that make each numeric column roughly normal, which shortens long tails."""
    maps, shares = {}, (np.arange(_N_KNOTS) + 0.5) / _N_KNOTS
    sample = Scaling(scaling.scaled, []).apply(codes[:: 1 + len(codes) // _KNOT_ROWS])
    quantiles, normal = np.quantile(sample, np.r_[0, shares, 1], axis=0), np.r_[-3.0, ndtri(shares), 3.0]
    for column, values in enumerate(sample.T):
        knots, inverse = np.unique(quantiles[:, column], return_inverse=True)
        if len(knots) > 2 or ((values > knots[0]) & (values < knots[-1])).any():
            maps[column] = np.array([knots, np.bincount(inverse, normal) / np.bincount(inverse)])
    return maps


def importance_weights(sources: Ints, importances: Floats) -> Floats:
    """An RBF kernel weighs columns by their spread, so important columns are given a larger one."""
    return (importances[sources] / importances.mean()) ** 0.35
