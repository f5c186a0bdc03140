"""Finds a column of times, by which the latest rows are harder to predict than rows picked at random.

A candidate holds dates, or numbers that behave like times: they order the table at a steady pace, or they are years
that order it in runs, or Unix times. The probe then predicts the latest rows twice: from earlier rows alone, and from
rows of all times.
"""

from collections.abc import Collection

import numpy as np

from soop.auto.dataset import Dataset, Order
from soop.auto.validation.entities import Entity, targets_within
from soop.auto.validation.probe import PROBE_ROWS, Probe, error_ratio
from soop.columns.arrow import floats, is_number
from soop.columns.kinds import COUNTS_ROWS
from soop.runtime.arrays import Floats

_MIN_TIMES = 6
_MATERIAL_RATIO = 1.15  # of squared errors
_PLAIN_RATIO, _MIN_PLAIN_ROWS = 1.6, 200  # within entities, such a ratio on so many rows needs no test
_MIN_PLAIN_ERROR = 0.02  # of the target's variance
_MAX_PROBED = 2
_MAX_MISSING_SHARE = 0.05
_MIN_SORTED_SHARE, _MIN_RUN_SHARE = 0.98, 0.8  # of the steps from one row to the next
_MIN_STEADINESS = 0.985  # the correlation with the row's position; a sorted bell curve has 0.977
_MIN_LATER_SHARE = 0.95  # of a test table's times, for it to follow the training table
_YEARS, _UNIX_SECONDS = (1800, 2100), (6e8, 2.5e9)
_RUN_ROWS = 10  # the sample keeps this many neighbours together, since they are what a random split leaks
_ORIGINS = (0.55, 0.7, 0.85)
_N_BLOCKS, _N_FOLDS = 15, 3


def order_of(probe: Probe, index: int) -> Order:
    """A column as the order of the rows. A row with no time counts as the earliest."""
    column, values = probe.columns[index], probe.values[:, index]
    return Order(column.name, np.where(np.isnan(values), np.nanmin(values), values), column.kind == "date")


def follows(times: Floats, test_times: Floats) -> bool:
    """Whether the test table continues the training table."""
    times, later = times[~np.isnan(times)], test_times[~np.isnan(test_times)]
    if not len(times) or not len(later) or later.max() <= times.max():
        return False
    return bool((later >= times.max()).mean() >= _MIN_LATER_SHARE) and len(np.unique(times)) >= _MIN_TIMES


def time_candidates(probe: Probe, dataset: Dataset, excluded: Collection[int]) -> list[Order]:
    """Dates first, and of those first the ones that order the table."""
    values = probe.values[:: 1 + len(probe.y) // PROBE_ROWS]
    is_usable = np.isnan(values).mean(axis=0) <= _MAX_MISSING_SHARE
    is_date = np.array([column.kind == "date" for column in probe.columns])
    is_numeric = np.array([column.kind == "number" for column in probe.columns]) & is_usable
    steps = np.diff(probe.values[:PROBE_ROWS], axis=0), np.diff(values, axis=0)
    in_runs, in_order = (np.maximum((each >= 0).mean(axis=0), (each <= 0).mean(axis=0)) for each in steps)
    is_timed = is_date & is_usable
    if not _is_sorted_by_target(probe):
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        is_timed |= is_numeric & (low >= _YEARS[0]) & (high <= _YEARS[1]) & (in_runs >= _MIN_RUN_SHARE)
        for unit in (1, 1000):
            is_timed |= is_numeric & (low >= unit * _UNIX_SECONDS[0]) & (high <= unit * _UNIX_SECONDS[1])
        for index in np.flatnonzero(is_numeric & (in_order >= _MIN_SORTED_SHARE)):
            is_timed[index] |= _is_steady(values[:, index])
    indices = sorted(set(np.flatnonzero(is_timed).tolist()) - {*excluded, *probe.ignored})
    orders = [order_of(probe, index) for index in sorted(indices, key=lambda each: (~is_date[each], -in_order[each]))]
    orders = [order for order in orders if len(np.unique(order.values)) >= _MIN_TIMES]
    return orders or row_counters(probe, dataset)


def row_counters(probe: Probe, dataset: Dataset) -> list[Order]:
    """The identifiers that count the rows and are not named like identifiers."""
    counters = [column.name for column in dataset.columns if column.reason == COUNTS_ROWS]
    whole = [name for name in counters if is_number(dataset.table[name]) and not dataset.table[name].null_count]
    return [Order(name, floats(dataset.table[name]), False) for name in whole if not _is_sorted_by_target(probe)]


def find_order(probe: Probe, candidates: list[Order], entity: Entity | None = None) -> Order | None:
    """With `entity`, time is judged within the entities, whose differences can drown a trend in the probe's errors."""
    probed = candidates[:_MAX_PROBED]
    return next((order for order in probed if _ratio(probe, order, entity) >= _MATERIAL_RATIO), None)


def _is_steady(values: Floats) -> bool:
    values = values[~np.isnan(values)]
    if values.min() == values.max():
        return False
    return bool(abs(np.corrcoef(values / np.abs(values).max(), np.arange(len(values)))[0, 1]) >= _MIN_STEADINESS)


def _is_sorted_by_target(probe: Probe) -> bool:
    """Then the order of the rows is the work of whoever saved the table."""
    steps = np.diff(probe.y.astype(np.float64))
    if probe.problem.n_classes:
        return bool(np.count_nonzero(steps) < probe.problem.n_classes)
    return bool(min((steps > 0).mean(), (steps < 0).mean()) <= 1 - _MIN_SORTED_SHARE and (steps != 0).mean() < 0.9)


def _ratio(probe: Probe, order: Order, entity: Entity | None) -> float:
    """The error on three forward windows, over that on the same rows in a random split."""
    rows = np.argsort(order.values, kind="stable")
    if len(rows) > PROBE_ROWS:
        starts = np.linspace(0, len(rows) - _RUN_ROWS, PROBE_ROWS // _RUN_ROWS).astype(np.int64)
        rows = rows[(starts[:, None] + np.arange(_RUN_ROWS)).ravel()]
    times = order.values[rows]
    targets = probe.targets(rows) if entity is None else targets_within(probe, entity, rows)
    X = probe.features(rows, targets, without=[] if entity is None else [entity.column])
    places = times.searchsorted(times) / len(rows)
    windows = np.digitize(places, _ORIGINS)
    is_late = windows > 0
    folds = [(windows < window, windows == window) for window in range(1, len(_ORIGINS) + 1)]
    forward = targets[is_late] - np.concatenate(probe.predict(X, targets, folds))
    if not len(forward):
        return 1.0
    # A generator with the user's seed could repeat the draws that made a simulated table, and hold out its entities.
    mixed = probe.out_of_fold(X, targets, (probe.draws[rows] * _N_FOLDS).astype(np.int64))
    blocks = np.arange(len(forward)) * _N_BLOCKS // len(forward)
    later, within = np.square(forward).sum(axis=1), np.square(mixed[is_late]).sum(axis=1)
    # A trend's error grows through each window, so the blocks can differ too much for their test to see a plain gap.
    is_plain = entity is not None and len(later) >= _MIN_PLAIN_ROWS and later.mean() >= _PLAIN_RATIO * within.mean()
    return max(error_ratio(later, within, blocks), _PLAIN_RATIO * bool(is_plain and later.mean() >= _MIN_PLAIN_ERROR))
