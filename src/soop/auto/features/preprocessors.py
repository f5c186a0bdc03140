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


class TreePreprocessor(NamedTuple):
    """The encoder's columns, followed by pairs, crosses and group means. An unknown category becomes missing."""

    n_categories: Ints  # for each of the encoder's columns; -1 for a numeric one
    pairs: Pairs
    crosses: list[Cross]
    group_means: tuple[GroupMean, ...] = ()

    def output_categories(self) -> Ints:
        """The number of categories in each output column; -1 for a numeric one."""
        crossed = np.array([len(cross.keys) for cross in self.crosses], np.int64)
        return np.r_[
            self.n_categories, np.full(len(self.pairs.factors), -1), crossed, np.full(2 * len(self.group_means), -1)
        ]

    def width(self) -> int:
        return len(self.n_categories) + len(self.pairs.factors) + len(self.crosses) + 2 * len(self.group_means)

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
            place = self.width() - 2 * (len(self.group_means) - index)
            out[:, place] = np.append(np.nan, means)[category_ids(out[:, group], len(means) + 1)]
            with np.errstate(over="ignore"):
                deviations = out[:, column] - out[:, place]
            out[:, place + 1] = np.where(np.isfinite(deviations), deviations, np.nan)
        return out

    def with_all_categories(self, codes: FloatTable, n_categories: Ints) -> "TreePreprocessor":
        """A copy that knows every category in these rows."""
        crosses = [learn_cross(codes, cross.columns) for cross in self.crosses]
        group_means = tuple(learn_group_mean(codes, column, group) for column, group, _ in self.group_means)
        return TreePreprocessor(n_categories, self.pairs, crosses, group_means)

    def check(self, n_columns: int) -> None:
        recipes, factors = self.pairs
        has_shape = len(self.n_categories) == n_columns and recipes.shape == (len(factors), 3)
        require(has_shape, _DAMAGED)
        grouped = [each[:2] for each in self.group_means]
        sources = np.concatenate([recipes[:, 1:].ravel(), *(cross.columns for cross in self.crosses), *grouped])
        is_sound = lies_within(sources, n_columns) and lies_within(recipes[:, 0], len(OPERATIONS))
        require(is_sound and all(pd.Index(cross.keys).is_unique for cross in self.crosses), _DAMAGED)


class ScaledPreprocessor(NamedTuple):
    """Imputes, standardises and one-hot encodes. Then some columns are quantile-transformed, and all weighted."""

    scaling: Scaling
    quantile_maps: dict[
        int, FloatTable
    ]  # by column, (2, n_knots): the knots of a piecewise linear map and their images
    column_weights: Floats
    limits: FloatTable | None = None  # (2, n_scaled), from `learn_limits`; None clips only to MAX_DEVIATIONS

    def output_categories(self) -> Ints:
        return np.full(self.width(), -1)

    def width(self) -> int:
        return self.scaling.width()

    def apply(self, codes: FloatTable) -> FloatTable:
        with np.errstate(over="ignore"):
            out = self.scaling.apply(codes)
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

    def check(self, n_columns: int) -> None:
        is_sound = self.scaling.is_sound(n_columns)
        are_maps = all(0 <= column < self.width() and len(knots) == 2 for column, knots in self.quantile_maps.items())
        require(self.limits is None or self.limits.shape == (2, len(self.scaling.scaled)), _DAMAGED)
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


def importance_weights(scaling: Scaling, importances: Floats) -> Floats:
    """An RBF kernel weighs columns by their spread, so important columns are given a larger one."""
    return (importances[scaling.sources()] / importances.mean()) ** 0.35
