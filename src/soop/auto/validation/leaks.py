"""Target leakage: columns that determine the target alone, and totals of which the target is a part."""

import numpy as np
import pandas as pd
from scipy.linalg import qr
from scipy.stats import rankdata

from soop.auto.problem import EncodedRows, Problem
from soop.columns.encoder import ColumnEncoder
from soop.runtime.arrays import Array, Floats, FloatTable, Ints

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 20, 5_000, 1_000_000
_MAX_ROWS_PER_UNIT = 10  # the rows of a large group, or many duplicates, agree on the target whatever the column
_MAX_TERMS = 200  # only this many columns are considered as the terms of a sum
_MAX_DISAGREEMENT = 0.02  # between neighbouring rows, relative to that between random rows
_TOLERANCE = 1e-6
_NONE = np.empty(0, np.int64)


def find_leaks(problem: Problem, data: EncodedRows, units: Ints, encoder: ColumnEncoder) -> list[str]:
    """The names of the columns that leak the target, judged on a sample. `units` has the split unit of each row."""
    n_rows = min(_MAX_ROWS, _MAX_CELLS // data.codes.shape[1], len(data.y))
    rows = np.random.default_rng(problem.seed).choice(len(data.y), n_rows, replace=False)
    codes, y, _ = data.take(rows[pd.Series(rows).groupby(units[rows]).cumcount() < _MAX_ROWS_PER_UNIT])
    if len(y) < _MIN_ROWS or y.min() == y.max():
        return []
    leaks = _determining_columns(codes, y, problem.n_classes)
    if not len(leaks) and not problem.n_classes:
        numeric = np.flatnonzero(np.array(encoder.roles()) == "number")
        leaks = numeric[_total_column(codes[:, numeric], y)]
    names = [features.column.name for features in encoder.features_ for _ in features.roles()]
    return list(dict.fromkeys(names[column] for column in leaks))


def _determining_columns(codes: FloatTable, y: Array, n_classes: int) -> Ints:
    """The columns that, when the rows are sorted by them, give neighbouring rows the same target.

    The rows must come in random order, so that ties in a column do not look sorted by the target.
    """
    order = np.argsort(codes.T, axis=1, kind="stable")
    if not n_classes:
        ranks = rankdata(y)
        return np.flatnonzero((np.diff(ranks[order]) ** 2).mean(axis=1) <= _MAX_DISAGREEMENT * ranks.var())
    shares = np.bincount(y) / len(y)
    n_present, by_chance = np.count_nonzero(shares), len(y) * (1 - (shares**2).sum())
    if by_chance <= 1.5 * n_present + 6:  # So few changes of class are expected that their absence proves nothing.
        return _NONE
    # Even a perfect column changes class once between each class and the next.
    n_changes = np.count_nonzero(np.diff(y[order]), axis=1) - (n_present - 1)
    return np.flatnonzero(n_changes <= _MAX_DISAGREEMENT * by_chance)


def _total_column(numbers: FloatTable, y: Floats) -> Ints:
    """The column of the largest term, if the target is exactly a sum of columns with the signs +1 and -1."""
    usable = np.flatnonzero(np.isfinite(numbers).mean(axis=0) > 0.9)[:_MAX_TERMS]
    is_complete = np.isfinite(numbers[:, usable]).all(axis=1)
    table = np.column_stack([numbers[is_complete][:, usable], y[is_complete]])
    if len(table) < max(_MIN_ROWS, 2 * len(usable)) or not len(usable) or np.ptp(table[:, -1]) == 0:
        return _NONE
    table /= np.abs(table).max()
    sizes, table = np.abs(table).mean(axis=0), table - table.mean(axis=0)
    spreads = np.abs(table).max(axis=0)
    # Subtotals make the terms ambiguous, so a pivoted QR first picks linearly independent columns.
    scaled = table[:, :-1] / np.where(spreads[:-1] > 0, spreads[:-1], 1)
    triangle, order = qr(scaled, mode="r", pivoting=True)
    basis = order[np.abs(np.diag(triangle)) > _TOLERANCE * abs(triangle[0, 0])]
    signs = np.rint(np.linalg.lstsq(scaled[:, basis], table[:, -1])[0] / spreads[basis])
    is_exact = np.abs(table[:, basis] @ signs - table[:, -1]).max() <= _TOLERANCE * spreads[-1]
    if not is_exact or np.abs(signs).max() != 1:
        return _NONE
    return usable[basis[[np.argmax(sizes[basis] * np.abs(signs))]]]
