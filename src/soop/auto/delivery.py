"""The last fit: the members of the blend learn again, from all rows."""

import math
from contextlib import suppress
from functools import partial

import numpy as np

from soop.auto.blending import Blend
from soop.auto.boosters import MOST_ROUNDS
from soop.auto.budget import Budget, more_rounds
from soop.auto.clock import OutOfTime
from soop.auto.learners import BOOSTER
from soop.auto.members import Member
from soop.auto.problem import Fold
from soop.auto.search import FAILURES
from soop.auto.trials import Trial
from soop.auto.views import View
from soop.runtime.arrays import Ints
from soop.runtime.threads import run_tasks, thread_count

_MOST_SLOWING, _UNTIMED_SLOWING, _LEAST_SLOWING = 4.0, 2.0, 0.5
_LOWEST_RATE, _HIGHEST_RATE = 0.015, 0.4
_MOST_LEAVES = 400_000  # in one booster, which bounds the model's size
_ROWS_FOR_ALL_THREADS = 150_000  # below these, members side by side use the threads better
_SURE_SHARE = 0.85  # of the time left, to plan with
_GRACE_SECONDS = 0.5  # a booster stops this much past the limit, and anything else at twice this


def fold_members(trial: Trial, weight: float) -> list[Member]:
    return [member._replace(weight=weight / len(trial.members)) for member in trial.members]


class Delivery:
    """Until a trial has been fitted again, the models of its folds stand in for it."""

    def __init__(self, blend: Blend, budget: Budget) -> None:
        self._blend, self._budget = blend, budget
        self.refitted: dict[Trial, Member] = {}

    def members(self) -> list[Member]:
        return [
            member
            for trial, weight in self._blend.items()
            for member in ([self.refitted[trial]] if trial in self.refitted else fold_members(trial, weight))
        ]

    def run(self, whole: Fold, n_levels: Ints) -> None:
        clock, n_rows = self._budget.clock, len(whole.training.y)
        jobs = self._jobs(n_rows)
        views = {id(trial.members[0].view): trial.members[0].view for trial in jobs}
        views = {key: view.widened(whole.training.codes, n_levels) for key, view in views.items()}
        # The longest first, so that the threads end together. The order has no effect on what each one learns.
        trials = sorted(jobs, key=lambda trial: -self._budget.last_fit_seconds(trial) * jobs[trial][1])

        def refit(index: int) -> None:
            trial = trials[index]
            with suppress(*FAILURES):
                self._refit(trial, whole.at_most(jobs[trial][0]), views[id(trial.members[0].view)], jobs[trial][1])

        n_threads = thread_count()
        with suppress(OutOfTime):
            seconds = clock.left() + 0.04 * clock.limit + 2 * _GRACE_SECONDS
            if n_rows < _ROWS_FOR_ALL_THREADS and len(trials) > n_threads:
                clock.within(seconds, partial(run_tasks, refit, len(trials), n_threads))
            else:
                clock.within(seconds, lambda: list(map(refit, map(trials.index, jobs))))

    def _jobs(self, n_rows: int) -> dict[Trial, tuple[float, float]]:
        """For the trials that there is time for, heaviest first: the most rows, and how much slower to learn."""
        budget = self._budget
        jobs: dict[Trial, float] = {}
        left, boosting = _SURE_SHARE * budget.clock.left(), 0.0
        for trial in self._blend:
            most_rows = min(trial.candidate.learner.most_rows, 4 * trial.n_rows if trial.is_sampled else math.inf)
            seconds = budget.last_fit_seconds(trial, min(n_rows, most_rows))
            is_boosted = trial.candidate.learner is BOOSTER and trial.n_rounds > 0
            if seconds <= max(left, 0.1) or (is_boosted and not jobs and _LEAST_SLOWING * seconds <= left):
                jobs[trial] = most_rows
                left, boosting = left - seconds, boosting + seconds * is_boosted
        slowing = 1 + left / boosting if budget.clock.is_binding and boosting else _UNTIMED_SLOWING
        return {trial: (rows, _slowing_of(trial, slowing, n_rows)) for trial, rows in jobs.items()}

    def _refit(self, trial: Trial, fold: Fold, view: View, slowing: float) -> None:
        candidate, clock = trial.candidate, self._budget.clock
        n_rounds = round(more_rounds(trial, len(fold.training.y)) * slowing)
        if candidate.learner is BOOSTER:
            candidate = candidate.changed(rounds=max(1, n_rounds), rate=candidate.settings["rate"] / slowing)
        fit = candidate.fit(fold, view, lambda: clock.left() < -0.02 * clock.limit - _GRACE_SECONDS)
        if fit.n_rounds_run >= 0.6 * n_rounds:
            calibration = trial.members[0].calibration
            self.refitted[trial] = fit.member._replace(calibration=calibration, weight=self._blend[trial])


def _slowing_of(trial: Trial, slowing: float, n_rows: int) -> float:
    """Spare time buys more rounds at a lower learning rate, which averages out the noise of sampling."""
    if trial.candidate.learner is not BOOSTER or not trial.n_rounds:
        return 1.0
    rate, n_rounds = trial.candidate.settings["rate"], more_rounds(trial, n_rows)
    leaves = np.mean([len(member.learner.fitted.leaf_rows) for member in trial.members if member.learner])
    leaves *= 4 if trial.candidate.settings["linear"] else 1
    most = min(_MOST_SLOWING, rate / _LOWEST_RATE, MOST_ROUNDS / n_rounds, _MOST_LEAVES / leaves)
    return float(np.clip(slowing, max(_LEAST_SLOWING, rate / _HIGHEST_RATE), max(1.0, most)))
