"""How the time is shared out: what a trial may take, and what must be kept for the fit to all rows."""

import math
from typing import NamedTuple

from soop.auto.ensemble.selection import Blend
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.problem import Fold
from soop.auto.search.candidates import Candidate
from soop.auto.search.clock import Clock
from soop.auto.search.portfolio import BOOSTER, Learner
from soop.auto.search.trials import Trial

# Shares of the limit.
_FIRST_LOOK, _SECOND_LOOK, _MAIN_TRIAL = 0.02, 0.08, 0.15
_LEAST_SEARCH, _MOST_SEARCH = 0.33, 0.7

_CELLS_PER_SECOND = 1_000_000  # of the limit: about the most on which a booster still gets far enough
_FEWEST_ROWS = 500
_USUAL_ROWS = 10_000  # at which a learner's `cost` holds
_ROW_CELLS = 10  # what a row costs apart from its columns
_MOST_CELLS = 100_000_000  # in one preprocessor of the rows
_MORE_ROUNDS = 1.1  # a booster can use for more rows


class Plan(NamedTuple):
    candidate: Candidate
    most_rows: float
    seconds: float  # that a booster stops at; anything else is abandoned at a few times this


def affordable_rows(limit: float, cells_per_row: float) -> float:
    return max(_USUAL_ROWS / 2, max(limit, 1) * _CELLS_PER_SECOND / cells_per_row)


def affordable_folds(limit: float, n_folds: int, shape: tuple[int, ...], n_classes: int, n_threads: int) -> int:
    """Fewer folds, with boosters that have time to finish, tell more than many that are cut short."""
    seconds = _guessed_cost(BOOSTER, n_classes, n_threads) * shape[0] * (shape[1] + _ROW_CELLS) / 1e6
    return next((n for n in (n_folds, 4) if n <= n_folds and n * seconds <= 2 * _MAIN_TRIAL * limit), min(n_folds, 2))


def _guessed_cost(learner: Learner, n_classes: int, n_threads: int) -> float:
    per_class = n_classes > 2 and learner.family in ("boosting", "linear")
    return learner.cost * (n_classes / 2 if per_class else 1) / math.sqrt(n_threads)


def more_rounds(trial: Trial, n_rows: int) -> float:
    return trial.n_rounds * _MORE_ROUNDS * (n_rows / trial.n_rows) ** 0.3


def dealt(blend: Blend, n_workers: int) -> list[list[Trial]]:
    """The trials that each worker fits to all rows, heaviest first."""
    return [list(blend)[first::n_workers] for first in range(n_workers)]


class Budget:
    def __init__(self, clock: Clock, folds: list[Fold], n_all_rows: int, n_threads: int, *, has_booster: bool) -> None:
        self.clock, self._n_all_rows, self._has_booster = clock, n_all_rows, has_booster
        self._n_folds, self._n_rows = len(folds), max(len(fold.training.y) for fold in folds)
        self._n_classes, self._n_threads = folds[0].problem.n_classes, n_threads
        self._costs: dict[str, float] = {}  # by learner, as last measured

    def is_spent(self, blend: Blend, n_workers: int) -> bool:
        """Whether the rest of the time is better given to the last fit."""
        share = self.clock.elapsed() / self.clock.limit
        needed = max(sum(map(self.last_fit_seconds, trials)) for trials in dealt(blend, n_workers))
        return share > _MOST_SEARCH or (share > _LEAST_SEARCH and self.clock.left() < 2 * needed)

    def plan(self, candidate: Candidate, preprocessor: Preprocessor, *, is_promising: bool) -> Plan | None:
        """With as many rows as its share of the time allows, or None if those are too few."""
        learner, limit = candidate.learner, self.clock.limit
        most_rows = min(learner.most_rows, max(_USUAL_ROWS, _MOST_CELLS / preprocessor.width()))
        if not self.clock.is_binding:
            return Plan(candidate, most_rows, math.inf)
        share = _MAIN_TRIAL if learner is BOOSTER else _SECOND_LOOK if is_promising else _FIRST_LOOK
        seconds = min(limit * (share if self._has_booster else 2 * share), self.clock.left() / 3)
        if learner is BOOSTER:
            # A higher rate needs fewer rounds.
            while (
                self._seconds(candidate, preprocessor, self._n_rows) > 1.5 * seconds
                and candidate.settings["rate"] < 0.2
            ):
                candidate = candidate.changed(rate=2 * candidate.settings["rate"])
            return Plan(candidate, most_rows, seconds)
        n_rows = self._n_rows
        while n_rows > most_rows or (
            n_rows > _FEWEST_ROWS and self._seconds(candidate, preprocessor, n_rows) > seconds
        ):
            n_rows //= 2
        return (
            Plan(candidate, n_rows, seconds) if self._seconds(candidate, preprocessor, n_rows) <= 2 * seconds else None
        )

    def record(self, trial: Trial) -> None:
        work = self._work(trial.candidate, trial.members[0].preprocessor, trial.n_rows)
        self._costs[trial.candidate.learner.name] = trial.row.seconds * (1.5 if trial.is_cut_short else 1) / work

    def last_fit_seconds(self, trial: Trial, n_rows: float | None = None) -> float:
        learner = trial.candidate.learner
        n_rows = min(n_rows or self._n_all_rows, learner.most_rows)
        seconds = trial.row.seconds / self._n_folds * (n_rows / trial.n_rows) ** learner.growth
        return seconds * more_rounds(trial, int(n_rows)) / trial.n_rounds_run if trial.n_rounds_run else seconds

    def _seconds(self, candidate: Candidate, preprocessor: Preprocessor, n_rows: float) -> float:
        learner = candidate.learner
        cost = self._costs.get(learner.name, _guessed_cost(learner, self._n_classes, self._n_threads))
        return cost * self._work(candidate, preprocessor, n_rows)

    def _work(self, candidate: Candidate, preprocessor: Preprocessor, n_rows: float) -> float:
        """In millions of cells."""
        learner = candidate.learner
        work = (
            self._n_folds
            * (preprocessor.width() + _ROW_CELLS)
            * _USUAL_ROWS
            * (n_rows / _USUAL_ROWS) ** learner.growth
            / 1e6
        )
        return work * 0.1 / candidate.settings["rate"] if learner is BOOSTER else work
