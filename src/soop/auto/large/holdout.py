"""The split of all rows, as a rule that any worker applies to any row.

A row's part follows from a draw that is keyed by its position, its group or its content, or else from its time. The
sample sets the cuts. The search leaves out every row that is not for training, so no model has seen a scored row.
"""

from typing import NamedTuple

import numpy as np

from soop.auto.dataset import Dataset, days
from soop.auto.large.sample import class_rates
from soop.auto.large.survey import value_keys
from soop.auto.large.table import TableRows
from soop.auto.problem import Problem
from soop.auto.validation.plan import Plan
from soop.auto.validation.splits import mix_bits, random_draws
from soop.columns.arrow import Values, flags, floats, is_date
from soop.columns.kinds import USED_KINDS, Column, convert_column
from soop.columns.spelling import counted
from soop.runtime.arrays import Floats, FloatTable, Ints

# Rows that are held out beyond those that are scored are spare. So are a held group's early rows.
HOLDOUT, VALIDATION, TRAINING, SPARE = range(4)

SCORED_ROWS = 200_000  # in the holdout, and again for validation
_MAX_SCORED_CELLS = 4_000_000  # rows times classes
_MAX_SHARE = 0.1
_ENOUGH_UNITS = 1000  # the groups, and the rows of each class, that a part should have
_MIN_UNITS, _MIN_ROWS_TO_SHARE = 5, 4
_N_ATTEMPTS = 8  # at a split by group that has every class in every part
_STREAM, _SCORING_STREAM = 20, 19  # added to the seed


class SplitRule(NamedTuple):
    problem: Problem
    seed: int
    keys: list[Column] | None  # whose equal values stay together; None stands for the given groups, and [] for none
    time: Column | None  # None stands for the given order
    draw_cuts: FloatTable | None = None  # [class, part]: a lower draw is in the holdout, or else in validation
    time_cuts: Floats | None = None  # the same for minus the time
    rates: Floats = np.ones(1)  # by class, the chance that a held row is scored

    def units(self, rows: TableRows) -> Ints:
        """A row with no group is a group of its own."""
        columns = [rows.groups] if self.keys is None else [_converted(rows, column) for column in self.keys]
        keys, has_key = np.zeros(len(rows.y), np.uint64), np.zeros(len(rows.y), bool)
        for values in (each for each in columns if each is not None):
            keys, has_key = mix_bits(keys + value_keys(values).astype(np.uint64)), has_key | flags(values.is_valid())
        return np.where(has_key, keys.view(np.int64), rows.positions)

    def times(self, rows: TableRows) -> Floats:
        """As in `Order`. In a column that was found to be the time, a missing value is the earliest."""
        values: Values = rows.order if self.time is None else _converted(rows, self.time)
        if self.time is None and values.null_count:
            found = counted(values.null_count, "row")
            raise ValueError(f"The order is missing for at least {found}; a split by time needs all.")
        return np.nan_to_num(days(values) if is_date(values) else floats(values), nan=-np.inf)

    def parts(self, rows: TableRows) -> Ints:
        strata, found = self.problem.strata(rows.y), []
        if self.draw_cuts is not None:
            found.append((random_draws(self.units(rows), self.seed)[:, None] >= self.draw_cuts[strata]).sum(axis=1))
        if self.time_cuts is not None:
            found.append(np.searchsorted(self.time_cuts, -self.times(rows), "right"))
        is_scored = random_draws(rows.positions, self.problem.seed + _SCORING_STREAM) < self.rates[strata]
        return np.where((found[0] == found[-1]) & (is_scored | (found[0] == TRAINING)), found[0], SPARE)

    def scored_weights(self, y: Floats, weights: Floats | None) -> Floats | None:
        """The weights of scored rows, which undo the greater chance of a rare class's."""
        if not np.ptp(self.rates):
            return weights
        return self.rates.min() / self.rates[self.problem.strata(y)] * (1.0 if weights is None else weights)


def choose_rule(problem: Problem, plan: Plan, dataset: Dataset, rows: TableRows, factors: Floats) -> SplitRule:
    """The rule for the use whose sample is split as `dataset` is. `rows` are the sample, with their `factors`."""
    columns = {column.name: column for column in dataset.columns}
    is_grouped, is_timed = dataset.groups is not None, dataset.order is not None
    keys: list[Column] | None = []
    if is_grouped:
        keys = None if rows.groups is not None else [columns[str(plan.entity)]]
    elif not is_timed:  # The table may have duplicates although the sample has no pair of them.
        keys = [column for column in dataset.columns if column.kind in USED_KINDS]
    rule = SplitRule(problem, problem.seed + _STREAM, keys, columns[plan.order] if plan.order else None)

    strata, n_strata = problem.strata(rows.y), problem.n_classes or 1
    counts = np.bincount(strata, factors, n_strata)
    n_scored = min(SCORED_ROWS, _MAX_SCORED_CELLS // n_strata)
    share = min(_MAX_SHARE, max(n_scored / counts.sum(), _ENOUGH_UNITS / counts[counts > 0].min()))
    if is_timed:
        share, rule = _MAX_SHARE, rule._replace(time_cuts=_cuts(-rule.times(rows), factors, _MAX_SHARE, "time"))
    if is_grouped:
        share = min(_MAX_SHARE, max(share, _ENOUGH_UNITS / len(np.unique(rule.units(rows)))))
        rule = _by_group(rule._replace(rates=np.ones(n_strata)), rows, factors, share)
    elif not is_timed:
        rule = rule._replace(
            draw_cuts=_stratified_cuts(random_draws(rule.units(rows), rule.seed), strata, counts, share)
        )
    held = counts * share ** (1 + (is_grouped and is_timed))
    rates = class_rates(held, n_scored)
    return rule._replace(rates=np.full(n_strata, min(1, n_scored / held.sum())) if rates is None else rates)


def _converted(rows: TableRows, column: Column) -> Values:
    values = rows.table[column.name]
    return convert_column(values, column) if column.kind in USED_KINDS else values


def _cuts(values: Floats, factors: Floats, share: float, kind: str) -> Floats:
    """Two cuts with about that share of the rows below each, and at least one distinct value."""
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) < _MIN_UNITS:
        raise ValueError(
            f"A split of all rows by {kind} needs {_MIN_UNITS} separate {kind}s or more, not {len(distinct)}."
        )
    below = np.bincount(places, factors).cumsum() / factors.sum()
    first = 1 + int(np.abs(below[: 1 - _MIN_UNITS] - share).argmin())
    second = first + 1 + int(np.abs(below[first : 2 - _MIN_UNITS] - below[first - 1] - share).argmin())
    return distinct[[first, second]]


def _stratified_cuts(draws: Floats, strata: Ints, counts: Floats, share: float) -> FloatTable:
    """A class whose rows are all in the sample gets exactly its share of each part, and keeps rows for training."""
    cuts = np.tile([share, 2 * share], (len(counts), 1))
    for stratum in np.flatnonzero(np.isclose(counts, np.bincount(strata, minlength=len(counts))) & (counts > 0)):
        own = np.unique(draws[strata == stratum])
        n_held = max(1, round(share * len(own))) * (len(own) >= _MIN_ROWS_TO_SHARE)
        cuts[stratum] = own[[n_held, 2 * n_held]]
    return cuts


def _by_group(rule: SplitRule, rows: TableRows, factors: Floats, share: float) -> SplitRule:
    """Of several draws, the first that keeps most rows and every class for training, and scores the most classes."""
    units, strata = rule.units(rows), rule.problem.strata(rows.y)

    def drawn(seed: int) -> SplitRule:
        cuts = _cuts(random_draws(units, seed), factors, share, "group")
        return rule._replace(seed=seed, draw_cuts=np.tile(cuts, (len(rule.rates), 1)))

    def merit(own: SplitRule) -> tuple[int, bool, int]:
        parts = own.parts(rows)
        holdout, validation, training = (len(np.unique(strata[parts == part])) for part in range(SPARE))
        return training, factors[parts == TRAINING].sum() > factors.sum() / 2, holdout + validation

    return max(map(drawn, range(rule.seed, rule.seed + _N_ATTEMPTS)), key=merit)
