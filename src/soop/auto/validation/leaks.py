"""Columns that give the target away: alone, or as a total of which the target is a part."""

import numpy as np
from scipy.linalg import qr
from scipy.stats import rankdata

from soop.runtime.arrays import Array, Floats, FloatTable, Ints

MOST_ROWS, MOST_CELLS = 5_000, 1_000_000
MOST_OF_A_UNIT = 10  # the rows of a large group, or many copies, agree whatever the column
_FEWEST_ROWS = 20
_MOST_SUMMED = 200  # columns
_SURPRISE_LEFT = 0.02  # of what there is between rows at random
_EXACT = 1e-6


def giveaways(codes: FloatTable, y: Array, n_classes: int) -> Ints:
    """Places among the columns of `codes`, whose rows come in random order.

    Sorted by such a column, neighbouring rows have the same target.
    """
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


def totals(numbers: FloatTable, y: Floats) -> Ints:
    """The place of the largest term, if the target is exactly some of the columns added up, less some others."""
    usable = np.flatnonzero(np.isfinite(numbers).mean(axis=0) > 0.9)[:_MOST_SUMMED]
    is_whole = np.isfinite(numbers[:, usable]).all(axis=1)
    table = np.column_stack([numbers[is_whole][:, usable], y[is_whole]])
    if len(table) < max(_FEWEST_ROWS, 2 * len(usable)) or not len(usable) or np.ptp(table[:, -1]) == 0:
        return np.empty(0, np.int64)
    table /= np.abs(table).max()
    sizes, table = np.abs(table).mean(axis=0), table - table.mean(axis=0)
    spreads = np.abs(table).max(axis=0)
    # Subtotals leave the terms ambiguous, so they are sought among columns that do not follow from each other.
    scaled = table[:, :-1] / np.where(spreads[:-1] > 0, spreads[:-1], 1)
    triangle, order = qr(scaled, mode="r", pivoting=True)
    free = order[np.abs(np.diag(triangle)) > _EXACT * abs(triangle[0, 0])]
    signs = np.rint(np.linalg.lstsq(scaled[:, free], table[:, -1])[0] / spreads[free])
    is_exact = np.abs(table[:, free] @ signs - table[:, -1]).max() <= _EXACT * spreads[-1]
    if not is_exact or np.abs(signs).max() != 1:
        return np.empty(0, np.int64)
    return usable[free[[np.argmax(sizes[free] * np.abs(signs))]]]
