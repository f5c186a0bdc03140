"""The refit: each trial in the blend is fitted again, to all rows, in the time that is left."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from soop.auto.ensemble.calibration import Calibration
from soop.auto.ensemble.cost import affordable_cost
from soop.auto.ensemble.members import Member
from soop.auto.ensemble.selection import Blend
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.problem import Fold
from soop.auto.search.boosters import MOST_ROUNDS
from soop.auto.search.budget import DEFAULT_SLOWDOWN, Budget, assign_to_workers, refit_rounds, refit_rows
from soop.auto.search.candidates import FAILURES, Candidate
from soop.auto.search.clock import Clock, OutOfTime
from soop.auto.search.executor import Executor
from soop.auto.search.portfolio import BOOSTER
from soop.auto.search.trials import Trial
from soop.runtime.arrays import Ints
from soop.runtime.parallel.threads import run_tasks, thread_count

_MIN_SLOWDOWN, _MAX_SLOWDOWN = 0.5, 4.0
_MIN_RATE, _MAX_RATE = 0.015, 0.4
_MAX_LEAVES = 400_000  # in one booster, which bounds the size of the model
_ROWS_FOR_ALL_THREADS = 150_000  # with fewer rows, fitting several members at once uses the threads better
_PLANNED_SHARE = 0.85  # of the remaining time; the rest is a margin for error


def _grace_period(clock: Clock) -> float:
    """Past the limit, a booster stops after one of these, any other learner after two, and the wait after three."""
    return 0.02 * clock.limit + 0.5


class _RefitPlan(NamedTuple):
    candidate: Candidate
    preprocessor: Preprocessor
    n_rows: int
    n_rounds: int  # 0 unless the learner is a booster or a network
    calibration: Calibration
    seconds: float  # an estimate


class _RefitBatch:
    """The refits of one worker. `members` collects them by index as they finish, so that Ctrl-C does not lose them."""

    def __init__(self, plans: list[_RefitPlan]) -> None:
        self.plans = plans
        self.members: dict[int, Member] = {}

    def run(self, data: Fold, clock: Clock) -> dict[int, Member]:
        order, n_threads = list(range(len(self.plans))), thread_count()
        in_parallel = len(data.training.y) < _ROWS_FOR_ALL_THREADS and len(order) > n_threads
        if in_parallel:  # Starting with the longest lets the threads end together, and does not change the result.
            order.sort(key=lambda index: -self.plans[index].seconds)

        def fit_all() -> None:
            if in_parallel:
                run_tasks(lambda task: self._fit(order[task], data, clock), len(order), n_threads)
            else:
                for index in order:
                    self._fit(index, data, clock)

        with suppress(OutOfTime):
            clock.with_timeout(clock.left() + 2 * _grace_period(clock), fit_all)
        return dict(self.members)

    def _fit(self, index: int, data: Fold, clock: Clock) -> None:
        candidate, preprocessor, n_rows, n_rounds, calibration, _ = self.plans[index]
        with suppress(*FAILURES):
            fit = candidate.fit(data.subsample(n_rows), preprocessor, lambda: clock.left() < -_grace_period(clock))
            if fit.n_rounds_run >= 0.6 * n_rounds:  # With fewer rounds, the models of the folds are better.
                self.members[index] = fit.member._replace(calibration=calibration)


class Refit:
    """Refits a blend. A trial that has not been refitted is represented by the models of its folds."""

    def __init__(self, blend: Blend, budget: Budget, executor: Executor, share: float = 1.0) -> None:
        """It plans to take that `share` of the time that is left."""
        self._blend, self._budget, self._executor, self._share = blend, budget, executor, share
        self._batches: dict[_RefitBatch, list[Trial]] = {}

    def members(self) -> list[Member]:
        """The members of the vote as it stands, with their weights."""
        refitted, members = self._refitted(), []
        for trial, weight in self._blend.items():
            own = [refitted[trial]] if trial in refitted else trial.members
            members += [member._replace(weight=weight / len(own)) for member in own]
        return members

    def has_time(self) -> bool:
        """Whether any trial can be refitted, so that it is worth encoding all rows."""
        return bool(self._affordable(list(self._blend))[0])

    def run(self, data: Fold, n_categories: Ints) -> None:
        """Refit to `data`, whose columns have `n_categories` now that they include the holdout."""
        clock = self._budget.clock
        with self._executor.sharing(data, clock, len(self._blend)):
            self._plan(data, n_categories)
            wanted = {batch: batch.run for batch in self._batches}
            while wanted and (done := self._executor.run_until_any(wanted, 3 * _grace_period(clock))):
                for batch, members in done.items():
                    batch.members = members
                    del wanted[batch]

    def notes(self, n_rows: int, reason: str) -> list[str]:
        """A note on the members that have not learned from all `n_rows` rows, if there are any."""
        refitted = self._refitted()
        if not (others := [trial for trial in self._blend if trial not in refitted]):
            return []
        which = f"{sum(self._blend[trial] for trial in others):.0%} of the vote" if refitted else "The model"
        n_learned = max(member.n_rows for trial in others for member in trial.members)
        return [f"{which} has learned from {n_learned:,} of the {n_rows:,} rows at a time: {reason}."]

    def _refitted(self) -> dict[Trial, Member]:
        return {
            trials[index]: member._replace(preprocessor=batch.plans[index].preprocessor)
            for batch, trials in self._batches.items()
            for index, member in dict(batch.members).items()
        }

    def _plan(self, data: Fold, n_categories: Ints) -> None:
        extended: dict[int, Preprocessor] = {}  # by identity, so that members that shared a preprocessor still do
        for assigned in assign_to_workers(self._blend, self._executor.n_workers()):
            trials, slowdown = self._affordable(assigned)
            slowdown, plans = min(slowdown, self._affordable_slowdown()), []
            for trial in trials:
                old = trial.preprocessor
                assert old is not None
                if id(old) not in extended:
                    extended[id(old)] = old.with_all_categories(data.training.codes, n_categories)
                plans.append(self._plan_trial(trial, extended[id(old)], len(data.training.y), slowdown))
            if plans:
                self._batches[_RefitBatch(plans)] = trials

    def _affordable(self, trials: list[Trial]) -> tuple[list[Trial], float]:
        """The trials that one worker has time for, and the slowdown of their boosters that would use up the rest."""
        clock, chosen = self._budget.clock, list[Trial]()
        left, boosting_seconds = _PLANNED_SHARE * self._share * clock.left(), 0.0
        for trial in trials:
            seconds, is_boosted = self._budget.refit_seconds(trial), _is_boosted(trial)
            if seconds <= max(left, 0.1) or (is_boosted and not chosen and _MIN_SLOWDOWN * seconds <= left):
                chosen.append(trial)
                left, boosting_seconds = left - seconds, boosting_seconds + seconds * is_boosted
        return chosen, 1 + left / boosting_seconds if clock.has_limit and boosting_seconds else DEFAULT_SLOWDOWN

    def _affordable_slowdown(self) -> float:
        """The slowdown at which prediction costs as much as it may. The selection has allowed for the default."""
        cost, best = self._budget.prediction_cost, min(self._blend, key=lambda trial: trial.loss)
        fixed, usual = (sum(cost(trial, each) for trial in self._blend) for each in (0.0, DEFAULT_SLOWDOWN))
        return DEFAULT_SLOWDOWN * max(1.0, (affordable_cost(cost(best)) - fixed) / max(usual - fixed, 1e-9))

    def _plan_trial(self, trial: Trial, preprocessor: Preprocessor, n_all_rows: int, slowdown: float) -> _RefitPlan:
        slowdown = _bounded_slowdown(trial, slowdown, n_all_rows) if _is_boosted(trial) else 1.0
        candidate, n_rows = trial.candidate, refit_rows(trial, n_all_rows)
        n_rounds = round(refit_rounds(trial, n_rows) * slowdown)
        if candidate.learner is BOOSTER:
            candidate = candidate.changed(rounds=max(1, n_rounds), rate=candidate.settings["rate"] / slowdown)
        elif n_rounds:
            candidate = candidate.changed(rounds=n_rounds)
        seconds = self._budget.refit_seconds(trial) * slowdown
        return _RefitPlan(candidate, preprocessor, n_rows, n_rounds, trial.members[0].calibration, seconds)


def _is_boosted(trial: Trial) -> bool:
    return trial.candidate.learner is BOOSTER and trial.n_rounds > 0


def _bounded_slowdown(trial: Trial, slowdown: float, n_rows: int) -> float:
    """Spare time buys more rounds at a lower learning rate, which averages out the noise of subsampling."""
    rate, n_rounds = trial.candidate.settings["rate"], refit_rounds(trial, n_rows)
    leaves = np.mean([len(member.learner.fitted.leaf_rows) for member in trial.members if member.learner])
    leaves *= 4 if trial.candidate.settings["linear"] else 1
    highest = min(_MAX_SLOWDOWN, rate / _MIN_RATE, MOST_ROUNDS / n_rounds, _MAX_LEAVES / leaves)
    return float(np.clip(slowdown, max(_MIN_SLOWDOWN, rate / _MAX_RATE), max(1.0, highest)))
