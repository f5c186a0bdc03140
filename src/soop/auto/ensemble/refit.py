"""The last fit: the members of the blend learn again, from all rows."""

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from soop.auto.ensemble.calibration import Calibration
from soop.auto.ensemble.members import Member
from soop.auto.ensemble.selection import Blend
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.problem import Fold
from soop.auto.search.boosters import MOST_ROUNDS
from soop.auto.search.budget import Budget, dealt, more_rounds
from soop.auto.search.candidates import FAILURES, Candidate
from soop.auto.search.clock import Clock, OutOfTime
from soop.auto.search.executor import Executor
from soop.auto.search.portfolio import BOOSTER
from soop.auto.search.trials import Trial
from soop.runtime.arrays import Ints
from soop.runtime.parallel.threads import run_tasks, thread_count

_MOST_SLOWING, _UNTIMED_SLOWING, _LEAST_SLOWING = 4.0, 2.0, 0.5
_LOWEST_RATE, _HIGHEST_RATE = 0.015, 0.4
_MOST_LEAVES = 400_000  # in one booster, which bounds the model's size
_ROWS_FOR_ALL_THREADS = 150_000  # below these, members side by side use the threads better
_SURE_SHARE = 0.85  # of the time left, to plan with
# A booster stops one grace past the limit and anything else at two. After three, a worker is no longer awaited.
_GRACE_SECONDS, _GRACE_SHARE = 0.5, 0.02


def fold_members(trial: Trial, weight: float) -> list[Member]:
    return [member._replace(weight=weight / len(trial.members)) for member in trial.members]


class _Refit(NamedTuple):
    candidate: Candidate
    preprocessor: Preprocessor
    most_rows: float
    n_rounds: int  # of a booster
    calibration: Calibration
    seconds: float  # that it is expected to take


class _Shift:
    """The last fits of one worker, heaviest in the blend first. `members` has those that are done, by their place."""

    def __init__(self, refits: list[_Refit]) -> None:
        self.refits = refits
        self.members: dict[int, Member] = {}

    def run(self, whole: Fold, clock: Clock) -> dict[int, Member]:
        refit, places, n_threads = partial(self._refit, whole, clock), range(len(self.refits)), thread_count()
        seconds = clock.left() + _overtime(clock, 2)
        with suppress(OutOfTime):
            if len(whole.training.y) < _ROWS_FOR_ALL_THREADS and len(places) > n_threads:
                # The longest first, so that the threads end together. The order has no effect on what each one learns.
                order = sorted(places, key=lambda place: -self.refits[place].seconds)
                clock.within(seconds, lambda: run_tasks(lambda index: refit(order[index]), len(order), n_threads))
            else:
                clock.within(seconds, lambda: list(map(refit, places)))
        return dict(self.members)

    def _refit(self, whole: Fold, clock: Clock, place: int) -> None:
        candidate, preprocessor, most_rows, n_rounds, calibration, _ = self.refits[place]
        with suppress(*FAILURES):
            fit = candidate.fit(whole.at_most(most_rows), preprocessor, lambda: clock.left() < -_overtime(clock, 1))
            if fit.n_rounds_run >= 0.6 * n_rounds:
                self.members[place] = fit.member._replace(calibration=calibration)


def _overtime(clock: Clock, n_graces: float) -> float:
    return n_graces * (_GRACE_SHARE * clock.limit + _GRACE_SECONDS)


class Refit:
    """Until a trial has been fitted again, the models of its folds stand in for it."""

    def __init__(self, blend: Blend, budget: Budget, executor: Executor) -> None:
        self._blend, self._budget, self._executor = blend, budget, executor
        self._shifts: dict[_Shift, list[Trial]] = {}

    def refitted(self) -> dict[Trial, Member]:
        return {
            trials[place]: member._replace(
                preprocessor=shift.refits[place].preprocessor, weight=self._blend[trials[place]]
            )
            for shift, trials in self._shifts.items()
            for place, member in dict(shift.members).items()
        }

    def members(self) -> list[Member]:
        refitted = self.refitted()
        return [
            member
            for trial, weight in self._blend.items()
            for member in ([refitted[trial]] if trial in refitted else fold_members(trial, weight))
        ]

    def run(self, whole: Fold, n_levels: Ints) -> None:
        clock = self._budget.clock
        with self._executor.sharing(whole, clock, len(self._blend)):
            self._plan(whole, n_levels)
            wanted = {shift: shift.run for shift in self._shifts}
            while wanted and (done := self._executor.run_until_any(wanted, _overtime(clock, 3))):
                for shift, members in done.items():
                    shift.members = members
                    del wanted[shift]

    def _plan(self, whole: Fold, n_levels: Ints) -> None:
        """Each worker has all the time that is left."""
        n_rows = len(whole.training.y)
        shares = [self._affordable(trials, n_rows) for trials in dealt(self._blend, self._executor.n_workers())]
        preprocessors = {
            id(trial.members[0].preprocessor): trial.members[0].preprocessor for share in shares for trial in share
        }
        preprocessors = {
            key: preprocessor.widened(whole.training.codes, n_levels) for key, preprocessor in preprocessors.items()
        }
        for share in filter(None, shares):
            refits = [
                self._refit(each, preprocessors[id(each.members[0].preprocessor)], n_rows, *share[each])
                for each in share
            ]
            self._shifts[_Shift(refits)] = list(share)

    def _affordable(self, trials: list[Trial], n_rows: int) -> dict[Trial, tuple[float, float]]:
        """For those that one worker has time for: the most rows, and how much slower to learn."""
        budget = self._budget
        jobs: dict[Trial, float] = {}
        left, boosting = _SURE_SHARE * budget.clock.left(), 0.0
        for trial in trials:
            most_rows = min(trial.candidate.learner.most_rows, 4 * trial.n_rows if trial.is_sampled else math.inf)
            seconds = budget.last_fit_seconds(trial, min(n_rows, most_rows))
            is_boosted = trial.candidate.learner is BOOSTER and trial.n_rounds > 0
            if seconds <= max(left, 0.1) or (is_boosted and not jobs and _LEAST_SLOWING * seconds <= left):
                jobs[trial] = most_rows
                left, boosting = left - seconds, boosting + seconds * is_boosted
        slowing = 1 + left / boosting if budget.clock.is_binding and boosting else _UNTIMED_SLOWING
        return {trial: (rows, _slowing_of(trial, slowing, n_rows)) for trial, rows in jobs.items()}

    def _refit(self, trial: Trial, preprocessor: Preprocessor, n_rows: int, most_rows: float, slowing: float) -> _Refit:
        candidate, n_rounds = trial.candidate, round(more_rounds(trial, int(min(n_rows, most_rows))) * slowing)
        if candidate.learner is BOOSTER:
            candidate = candidate.changed(rounds=max(1, n_rounds), rate=candidate.settings["rate"] / slowing)
        seconds = self._budget.last_fit_seconds(trial) * slowing
        return _Refit(candidate, preprocessor, most_rows, n_rounds, trial.members[0].calibration, seconds)

    def shortfall(self, n_rows: int, reason: str) -> list[str]:
        """A note on the members that have not learned from all `n_rows`, if there are any."""
        refitted = self.refitted()
        if not (others := [trial for trial in self._blend if trial not in refitted]):
            return []
        which = f"{sum(map(self._blend.__getitem__, others)):.0%} of the vote" if refitted else "The model"
        n_learned = max(member.n_rows for trial in others for member in trial.members)
        return [f"{which} has learned from {n_learned:,} of the {n_rows:,} rows at a time: {reason}."]


def _slowing_of(trial: Trial, slowing: float, n_rows: int) -> float:
    """Spare time buys more rounds at a lower learning rate, which averages out the noise of sampling."""
    if trial.candidate.learner is not BOOSTER or not trial.n_rounds:
        return 1.0
    rate, n_rounds = trial.candidate.settings["rate"], more_rounds(trial, n_rows)
    leaves = np.mean([len(member.learner.fitted.leaf_rows) for member in trial.members if member.learner])
    leaves *= 4 if trial.candidate.settings["linear"] else 1
    most = min(_MOST_SLOWING, rate / _LOWEST_RATE, MOST_ROUNDS / n_rounds, _MOST_LEAVES / leaves)
    return float(np.clip(slowing, max(_LEAST_SLOWING, rate / _HIGHEST_RATE), max(1.0, most)))
