"""The forms in which learners see a table's codes. None of them holds anything of the target."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from soop.auto.validation.splits import mixed
from soop.columns.scaling import Scaling
from soop.runtime.arrays import Array, Floats, FloatTable, Ints, IntTable, UInt64s
from soop.storage.checks import lies_within, require

OPERATIONS = (np.subtract, np.add, np.divide)
_N_KNOTS = 33
_KNOT_ROWS = 20_000
_MOST_SPREADS = 1e6  # from the mean; beyond it, a kernel's squares could overflow


class Pairs(NamedTuple):
    """New numbers: an operation on one column, and another column times a factor."""

    recipes: IntTable  # [pair]: the operation's place in OPERATIONS, and the two columns
    factors: Floats


class Cross(NamedTuple):
    """A new category: each combination of the values of one or two columns is a level."""

    columns: Ints
    keys: UInt64s  # of the levels


NO_PAIRS = Pairs(np.empty((0, 3), np.int64), np.empty(0))


def combination_keys(codes: FloatTable, columns: Ints) -> UInt64s:
    keys = np.zeros(len(codes), np.uint64)
    for column in columns:
        values = codes[:, column] + 0.0  # one zero, and below one NaN
        keys = mixed(keys + np.where(np.isnan(values), np.inf, values).view(np.uint64))
    return keys


def learn_cross(codes: FloatTable, columns: Ints) -> Cross:
    return Cross(columns, pd.unique(combination_keys(codes, columns)))


class TreePreprocessor(NamedTuple):
    """The codes, followed by pairs and crosses. A level that came after the preprocessor was made is a gap."""

    n_levels: Ints  # by column of the codes; -1 for numbers
    pairs: Pairs
    crosses: list[Cross]

    def all_levels(self) -> Ints:
        crossed = np.array([len(cross.keys) for cross in self.crosses], np.int64)
        return np.r_[self.n_levels, np.full(len(self.pairs.factors), -1), crossed]

    def width(self) -> int:
        return len(self.all_levels())

    def apply(self, codes: FloatTable) -> FloatTable:
        out, start = np.empty((len(codes), self.width()), order="F"), codes.shape[1]
        out[:, :start] = codes
        for column in np.flatnonzero(self.n_levels >= 0):
            out[out[:, column] >= self.n_levels[column], column] = np.nan
        with np.errstate(all="ignore"):
            for place, ((operation, first, second), factor) in enumerate(zip(*self.pairs, strict=True), start):
                values = OPERATIONS[operation](out[:, first], factor * out[:, second])
                out[:, place] = np.where(np.isfinite(values), values, np.nan)
        for place, cross in enumerate(self.crosses, start + len(self.pairs.factors)):
            levels = pd.Index(cross.keys).get_indexer(combination_keys(out, cross.columns))
            out[:, place] = np.where(levels < 0, np.nan, levels)
        return out

    def widened(self, codes: FloatTable, n_levels: Ints) -> "TreePreprocessor":
        """With every level of these rows."""
        return TreePreprocessor(n_levels, self.pairs, [learn_cross(codes, cross.columns) for cross in self.crosses])

    def check(self, n_columns: int) -> None:
        recipes, factors = self.pairs
        require(
            len(self.n_levels) == n_columns and recipes.shape == (len(factors), 3), "a member's preprocessor is damaged"
        )
        sources = np.concatenate([recipes[:, 1:].ravel(), *(cross.columns for cross in self.crosses)])
        is_sound = lies_within(sources, n_columns) and lies_within(recipes[:, 0], len(OPERATIONS))
        require(
            is_sound and all(pd.Index(cross.keys).is_unique for cross in self.crosses),
            "a member's preprocessor is damaged",
        )


class ScaledPreprocessor(NamedTuple):
    """Imputed, standardised and one-hot. Some columns are then bent through knots, and all are stretched."""

    scaling: Scaling
    bends: dict[int, FloatTable]  # by column: the knots, and where they go
    stretches: Floats

    def all_levels(self) -> Ints:
        return np.full(self.width(), -1)

    def width(self) -> int:
        return self.scaling.width()

    def apply(self, codes: FloatTable) -> FloatTable:
        with np.errstate(over="ignore"):
            out = self.scaling.apply(codes)
        numbers = out[:, : len(self.scaling.scaled)]
        np.clip(numbers, -_MOST_SPREADS, _MOST_SPREADS, out=numbers)
        for column, (knots, images) in self.bends.items():
            out[:, column] = np.interp(out[:, column], knots, images)
        out *= self.stretches
        return out

    def widened(self, codes: FloatTable, n_levels: Ints) -> "ScaledPreprocessor":
        return self

    def check(self, n_columns: int) -> None:
        is_sound = self.scaling.is_sound(n_columns)
        are_bends = all(0 <= column < self.width() and len(bend) == 2 for column, bend in self.bends.items())
        require(is_sound and are_bends and len(self.stretches) == self.width(), "a member's preprocessor is damaged")


Preprocessor = TreePreprocessor | ScaledPreprocessor


def normalising_bends(scaling: Scaling, codes: FloatTable) -> dict[int, FloatTable]:
    """Bends that make each column of numbers roughly normal, which tames long tails."""
    bends, shares = {}, (np.arange(_N_KNOTS) + 0.5) / _N_KNOTS
    sample = Scaling(scaling.scaled, []).apply(codes[:: 1 + len(codes) // _KNOT_ROWS])
    for column, values in enumerate(sample.T):
        knots, places = np.unique(np.r_[values.min(), np.quantile(values, shares), values.max()], return_inverse=True)
        if len(knots) > 2 or ((values > knots[0]) & (values < knots[-1])).any():
            normal: Array = np.r_[-3.0, ndtri(shares), 3.0]
            bends[column] = np.array([knots, np.bincount(places, normal) / np.bincount(places)])
    return bends


def stretches_by(scaling: Scaling, importances: Floats) -> Floats:
    """A kernel weighs columns by their spread, so those that matter are given more."""
    return (importances[scaling.sources()] / importances.mean()) ** 0.35
