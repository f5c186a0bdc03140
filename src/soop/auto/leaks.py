"""Columns that give the target away: sorted by such a column, neighbouring rows have the same target."""

import numpy as np
from scipy.stats import rankdata

from soop.runtime.arrays import Array, FloatTable, Ints

MOST_ROWS, MOST_CELLS = 5_000, 1_000_000
MOST_OF_A_UNIT = 10  # the rows of a large group, or many copies, agree whatever the column
_FEWEST_ROWS = 20
_SURPRISE_LEFT = 0.02  # of what there is between rows at random


def giveaways(codes: FloatTable, y: Array, n_classes: int) -> Ints:
    """Places among the columns of `codes`, whose rows come in random order."""
    if len(y) < _FEWEST_ROWS or y.min() == y.max():
        return np.empty(0, np.int64)
    order = np.argsort(codes.T, axis=1, kind="stable")
    if n_classes:
        shares = np.bincount(y) / len(y)
        by_chance = len(y) * (1 - (shares**2).sum())
        # Even a perfect column changes class between one run and the next. Too few changes by chance prove nothing.
        changes = np.count_nonzero(np.diff(y[order]), axis=1) - (np.count_nonzero(shares) - 1)
        return np.flatnonzero(
            (changes <= _SURPRISE_LEFT * by_chance) & (by_chance > 1.5 * np.count_nonzero(shares) + 6)
        )
    ranks = rankdata(y)
    return np.flatnonzero((np.diff(ranks[order]) ** 2).mean(axis=1) <= _SURPRISE_LEFT * ranks.var())
