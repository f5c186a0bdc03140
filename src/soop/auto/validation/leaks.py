"""Target leakage: columns whose presence or value all but settles the target, and totals that include the target.

A column that settles the target exactly, or that looks like a noisy copy of its classes, is always a suspect. One
that only nearly does is a suspect if the other columns do far worse. A strong honest column, such as a petal's width,
has others beside it that tell much the same.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import qr
from scipy.special import bdtrc
from scipy.stats import rankdata

from soop.auto.validation.probe import PROBE_ROWS, Probe
from soop.auto.validation.splits import sample_rows
from soop.runtime.arrays import Array, Bools, Floats, FloatTable, Ints

_MIN_ROWS, _MAX_CELLS = 20, 1_000_000
_MAX_TERMS = 200  # only this many columns are considered as the terms of a sum
_TOLERANCE = 1e-6
_NONE = np.empty(0, np.int64)

# How much neighbours in a column's order disagree on the target, relative to random rows.
_EXACT_CLASSES, _NEAR_CLASSES, _NEAR_CLASSES_BY_CATEGORY = 0.02, 0.1, 0.3
_EXACT_NUMBERS, _NEAR_NUMBERS = 0.01, 0.025
_OUTLYING_SHARE = 0.12  # of the neighbours, which 6% of corrupted cells would spoil
_MIN_OTHERS_ERROR = 0.25  # of the variance; if the other columns leave less, the target is simply easy
_MAX_CHECKED, _FEW_VALUES = 3, 12
_MAX_CHANCE = 1e-6
_COMMON_SHARE = 0.2  # a number that this share of the targets has, such as 0, is an outcome of its own


class LeakWarning(UserWarning):
    """A column may leak the target, or was left out because it does.

    `AutoClassifier` and `AutoRegressor` issue it for the columns in their ``suspects_`` and their ``leaks_``.
    """


class _Rule(NamedTuple):
    """When a set of rows counts as marking one outcome."""

    min_coverage: float  # the share of the outcome's rows that are in the set
    max_noise: float  # that share for the other outcomes, relative to it
    min_purity: float  # the share of the set that has the outcome
    max_share: float = 1.0  # the outcome's share of all rows


# That a part of the rows never has the rarer outcome is often a plain fact, so the usual outcome needs more evidence.
_ONE_OUTCOME = _Rule(0.1, 0.05, 0.9, max_share=0.75), _Rule(0.8, 0.05, 0.9)
_MOSTLY_ONE_OUTCOME = _Rule(0.3, 0.1, 0.9)
_RARE_OUTCOME = _Rule(0.5, 0.07, 0.0)  # a little noise in the common class outnumbers a rare one
_BY_VALUE = _Rule(0.35, 0.05, 0.85, max_share=0.55)


class Leak(NamedTuple):
    reason: str
    is_after_outcome: bool = False  # it is filled in for one outcome only, so it cannot be known beforehand


def presence_leaks(probe: Probe, rows: Ints, units: Ints) -> dict[int, Leak]:
    """The columns in which having a value marks one outcome. `units` has the split unit of every row."""
    outcomes, units, leaks = _outcomes(probe, rows), units[rows], {}
    if not outcomes.any():
        return {}
    for index in np.flatnonzero(np.isnan(probe.values).any(axis=0)).tolist():
        is_present = ~np.isnan(probe.values[rows, index])
        if _marks(is_present, outcomes, units, *_ONE_OUTCOME):
            leaks[index] = Leak("it is filled in for only one outcome", is_after_outcome=True)
        elif _marks(is_present, outcomes, units, _MOSTLY_ONE_OUTCOME, _RARE_OUTCOME):
            leaks[index] = Leak("it is filled in mostly for one outcome")
        elif _marks(~is_present, outcomes, units, _MOSTLY_ONE_OUTCOME):
            leaks[index] = Leak("it is empty for only one outcome")
    return leaks


def value_leaks(probe: Probe, rows: Ints, units: Ints, excluded: Collection[int]) -> dict[int, Leak]:
    """The columns whose values settle the target, judged on a sample of `rows`."""
    problem, indices = probe.problem, np.setdiff1d(np.arange(len(probe.columns)), [*excluded, *probe.ignored])
    n_rows = min(PROBE_ROWS, _MAX_CELLS // len(probe.columns))
    if len(rows) > n_rows:
        rows = rows[sample_rows(problem.strata(probe.y[rows]), n_rows, problem.seed + 1)[0]]
    rows = rows[np.argsort(probe.draws[rows])]  # so that ties in a column do not look sorted by the target
    values, y, units = probe.values[np.ix_(rows, indices)], probe.y[rows], units[rows]
    if len(y) < _MIN_ROWS or y.min() == y.max() or not len(indices):
        return {}
    order = np.argsort(values.T, axis=1, kind="stable")
    if problem.n_classes:
        exact, near, marked = _class_evidence(values, order, y, units)
    else:
        exact, near, marked = *_number_evidence(order, y, units), {}
    leaks = dict.fromkeys(indices[exact].tolist(), Leak("its value settles the target"))

    parts = pd.factorize(units)[0] % 2
    targets = probe.targets(rows)
    for place in [*sorted(near, key=near.__getitem__), *marked][:_MAX_CHECKED]:
        index = int(indices[place])
        if index in leaks or len(probe.columns) == 1:
            continue
        errors = np.square(probe.out_of_fold(probe.features(rows, targets, [index, *leaks]), targets, parts))
        if place in near and errors.sum(axis=1).mean() >= max(_MIN_OTHERS_ERROR, 2 * near[place]):
            leaks[index] = Leak("its value all but settles the target")
        elif place in marked and errors[marked[place]].sum() >= _MIN_OTHERS_ERROR * (targets[marked[place]] ** 2).sum():
            leaks[index] = Leak("some of its values occur for only one outcome")
    if not leaks and not problem.n_classes:
        numeric = np.flatnonzero([probe.columns[index].kind == "number" for index in indices])
        totals = indices[numeric[_total_column(values[:, numeric], y)]]
        leaks = dict.fromkeys(totals.tolist(), Leak("the target is an exact sum or difference of it and other columns"))
    return leaks


def _outcomes(probe: Probe, rows: Ints) -> Ints:
    """The classes, or whether a number differs from a very common one, or else zeros."""
    y = probe.y[rows]
    if probe.problem.n_classes:
        return y
    values, counts = np.unique(y, return_counts=True)
    return ((y != values[counts.argmax()]) & (counts.max() >= _COMMON_SHARE * len(y))).astype(np.int64)


def _marks(is_marked: Bools, outcomes: Ints, units: Ints, *rules: _Rule) -> bool:
    """Whether the marked rows have one outcome by any of the rules, in too many units for that to be chance."""
    totals = np.bincount(outcomes)
    hits = np.bincount(outcomes[is_marked], minlength=len(totals))
    n_marked, best = hits.sum(), (hits**2 / np.maximum(totals, 1)).argmax()
    if not n_marked or totals[best] == len(outcomes):
        return False
    coverage, purity = hits[best] / totals[best], hits[best] / n_marked
    noise = (n_marked - hits[best]) / (len(outcomes) - totals[best]) / coverage
    share = totals[best] / len(outcomes)
    if not any(
        coverage >= rule.min_coverage
        and noise <= rule.max_noise
        and purity >= rule.min_purity
        and share <= rule.max_share
        for rule in rules
    ):
        return False
    n_units = len(pd.unique(units[is_marked]))
    return bool(bdtrc(round(purity * n_units) - 1, n_units, share) < _MAX_CHANCE)


def _class_evidence(
    values: FloatTable, order: Array, y: Ints, units: Ints
) -> tuple[Bools, dict[int, float], dict[int, Bools]]:
    """Which columns settle the class, how nearly some others do, and the rows that yet others settle.

    Rows of one unit agree whatever the column, so only neighbours from different units count.
    """
    shares, are_apart = np.bincount(y) / len(y), np.diff(units[order]) != 0
    n_classes, by_chance = int(np.count_nonzero(shares)), are_apart.sum(axis=1) * (1 - (shares**2).sum())
    # Even a perfect column changes class once between each class and the next.
    n_changes = np.count_nonzero((np.diff(y[order]) != 0) & are_apart, axis=1) - (n_classes - 1)
    # Where few changes of class are expected, their absence proves nothing.
    disagreements = np.where(by_chance > 1.5 * n_classes + 6, n_changes / np.maximum(by_chance, 1), 1)
    exact, near, marked = disagreements <= _EXACT_CLASSES, {}, {}
    for place, column in enumerate(values.T):
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        counts = np.bincount(codes)
        is_discrete = len(counts) <= max(_FEW_VALUES, 3 * n_classes)
        if disagreements[place] <= (_NEAR_CLASSES_BY_CATEGORY if is_discrete else _NEAR_CLASSES):
            near[place] = float(disagreements[place])
            exact[place] |= len(counts) <= n_classes + 1
            continue
        # A placeholder such as 0 or "none" hides a presence, and one status may follow from the outcome.
        masks = [codes != counts.argmax()] if counts.max() >= _COMMON_SHARE * len(y) else []
        masks += [codes == code for code in np.flatnonzero(counts >= _MIN_ROWS)] if is_discrete else []
        if (mask := next((mask for mask in masks if _marks(mask, y, units, _BY_VALUE)), None)) is not None:
            marked[place] = mask
    return exact, near, marked


def _number_evidence(order: Array, y: Floats, units: Ints) -> tuple[Bools, dict[int, float]]:
    """Which columns settle a number, and how nearly some others do once the worst neighbours are set aside."""
    ranks, are_apart = rankdata(y), np.diff(units[order]) != 0
    steps = np.sort(np.where(are_apart, np.diff(ranks[order]) ** 2 / (2 * ranks.var()), np.inf), axis=1)
    sums, n_steps = steps.cumsum(axis=1), are_apart.sum(axis=1)

    def disagreements(share: float) -> Floats:
        n_kept = np.maximum((share * n_steps).astype(np.int64), 1)
        return np.where(n_steps >= _MIN_ROWS - 1, sums[np.arange(len(sums)), n_kept - 1] / n_kept, 1)

    whole, trimmed = disagreements(1), disagreements(1 - _OUTLYING_SHARE)
    # Where most targets are equal, the neighbours that were set aside hold all the variance.
    near = np.flatnonzero((trimmed <= _NEAR_NUMBERS) & (whole <= 1.5 * _OUTLYING_SHARE))
    return whole <= _EXACT_NUMBERS, dict(zip(near.tolist(), whole[near].tolist(), strict=True))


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
