"""The search loop: run trials until the time is up or they stop helping, and keep the best blend of them."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from soop.auto.ensemble.objective import best_for_metric, blend_for_metric
from soop.auto.ensemble.selection import Blend, blended, select_blend
from soop.auto.features.factory import PreprocessorFactory
from soop.auto.search.budget import Budget, affordable_members
from soop.auto.search.candidates import Candidate, CandidateKey
from soop.auto.search.executor import Executor
from soop.auto.search.history import Start, TrialRecord
from soop.auto.search.portfolio import BASELINE, BOOSTER, LEARNERS, VOTING, Learner
from soop.auto.search.sampler import Sampler
from soop.auto.search.speculation import TOO_SLOW, PendingTrial, TrialQueue
from soop.auto.search.trials import CrossValidator, LeaderboardRow, Trial, TrialPlan, reported_metrics
from soop.auto.validation.metrics import METRICS
from soop.columns.errors import ColumnWarning
from soop.runtime.arrays import Array, FloatTable, Ints

ONLY_CLASSES = "skipped: it predicts only classes"

# The search ends after this many tuning trials without a gain, or with a long limit after so many for each second.
_PATIENCE, _PATIENCE_PER_SECOND = 60, 0.6
_MIN_GAIN = 0.05  # a relative gain below this, divided by the square root of the validation rows, is noise
_MAX_REPEATS = 200  # this many proposals in a row that were tried before or are too slow exhaust the space
_LOADING_SECONDS = 0.7  # a learner's first trial may spend these on loading compiled code
_N_KEPT = 12  # this many best trials keep their models, beside each learner's best and those in the blend
_N_KEPT_BOOSTERS = 20  # these do too, since a booster is small, and one that is unlike the best may yet join the blend
_MAX_BOOSTED_CLASSES = 20  # a booster grows a tree for each class, so with more classes it may be unaffordable


class Scheduler:
    """Chooses, runs and blends trials.

    The time limit may cancel or skip any trial but the required one. That is the first trial of the main learner,
    which is the booster, or the cheapest learner where the booster is excluded or there are many classes. If it fails
    and nothing else has finished, the next trial is required instead. So a short limit still gives a real model.
    """

    row: LeaderboardRow  # of the blend
    n_inherited = 0  # of `n_completed`, from an earlier search

    def __init__(
        self,
        validator: CrossValidator,
        factory: PreprocessorFactory,
        budget: Budget,
        families: Sequence[str],
        executor: Executor,
        groups: Ints | None = None,
    ) -> None:
        """`groups` are those of `validator.rows`."""
        self.groups = groups
        self.validator, self.problem, self.budget = validator, validator.problem, budget
        self._factory, self._families, self._executor = factory, families, executor
        self._queue = TrialQueue(executor, keeps_speculative=budget.clock.has_limit)
        self._learners = [learner for learner in LEARNERS if learner.family in families]
        self._suitable = [learner for learner in self._learners if self.problem.n_classes or not learner.needs_classes]
        can_boost = BOOSTER in self._suitable and self.problem.n_classes <= _MAX_BOOSTED_CLASSES
        self._main_learner = BOOSTER if can_boost else next(iter(self._suitable), BASELINE)
        self.trials: list[Trial] = []
        self.blend: Blend = {}
        self.n_without_gain, self._loss_to_beat = 0, math.inf
        self._tried: set[CandidateKey] = set()
        self._recipe: Blend = {}  # the trials of an earlier search that have run again, with their weights in it
        self._repeating: TrialRecord | None = None

    def run(
        self, y: Array, n_trials: int | None, report: Callable[["Scheduler"], None], start: Start | None = None
    ) -> None:
        """Search, calling `report` after each trial. Once the baseline is fitted, `blend` is always a usable model."""
        clock = self.budget.clock
        baseline = Candidate(BASELINE, BASELINE.start | ({"target": "log"} if self.problem.metric == "rmsle" else {}))
        self._add(self.validator.run(TrialPlan(baseline), self._factory.get("codes"), clock))
        for learner in self._learners:
            if learner not in self._suitable:
                self._skip(Candidate(learner, {}), ONLY_CLASSES)
        sampler = Sampler(self.problem, y, self._suitable, self, counts_seconds=clock.has_limit)
        with self._executor.sharing(self.validator, clock, n_trials):
            if start is not None:
                self._repeat(start, sampler, y, report)
                if start.is_refit:
                    return
                n_trials = n_trials and n_trials + len(self._tried)
            for candidate in self._new_candidates(sampler):
                if self._is_required(candidate.learner) or not self._is_spent():
                    for pending in self._run_candidate(candidate, sampler, n_trials):
                        self._record(pending)
                        report(self)
                has_model = self._has_row(self._main_learner) and self.n_completed()
                if len(self._tried) == n_trials or (has_model and self._is_spent()):
                    break
        self._serve_metric()

    def _repeat(self, start: Start, sampler: Sampler, y: Array, report: Callable[["Scheduler"], None]) -> None:
        """Take over an earlier search's trials. The time limit cancels none of those that run again."""
        self._recipe = {self.trials[0]: start.history.trials[0].row.weight}
        for record, runs_again in start.steps(self._families):
            candidate = record.candidate()
            if not runs_again:
                self._tried.add(candidate.key())
                self._append(record.as_trial())
                continue
            candidate = self._canonical(candidate if start.is_refit and y.min() >= 0 else sampler.adapted(candidate))
            self._repeating = record
            for pending in self._run_candidate(candidate, sampler, 0):
                if isinstance(pending.outcome, Trial):
                    self._recipe[pending.outcome] = record.row.weight
                self._record(pending)
                report(self)
        self._repeating, recipe, self._recipe = None, self._recipe, {}
        self.n_inherited = self.n_completed()
        if start.is_refit:
            self._learners = []  # None is listed as skipped.
            if chosen := sorted(filter(recipe.get, recipe), key=lambda each: -recipe[each]):
                self.choose({each: recipe[each] / sum(recipe.values()) for each in chosen})

    def best_of(self, learner: Learner) -> Trial | None:
        own = [trial for trial in self.trials if trial.candidate.learner is learner and trial.members]
        return min(own, key=lambda trial: trial.loss, default=None)

    def is_promising(self, learner: Learner) -> bool:
        """Whether the learner is in the blend, or is close to the best after allowing for a smaller sample."""
        if (best := self.best_of(learner)) is None:
            return False
        margin = 1.1 * (len(self.validator.folds[0].training.y) / best.n_rows) ** 0.25
        margin **= 1 if self.problem.n_classes else 0.5  # regression errors are on the scale of a loss's square root
        in_blend = any(trial.candidate.learner is learner for trial in self.blend)
        return in_blend or best.loss <= margin * min(trial.loss for trial in self.trials)

    def n_completed(self) -> int:
        """The number of trials that gave a model, apart from the baseline."""
        return sum(trial.n_rows > 0 for trial in self.trials[1:])

    def predictions(self) -> FloatTable:
        """The out-of-fold predictions of the blend, for `validator.rows`."""
        return blended(self.blend)

    def leaderboard(self, reason: str) -> list[LeaderboardRow]:
        """All trials, best first. A learner that was never reached is listed as skipped for this `reason`."""
        for learner in self._learners:
            if not self._has_row(learner):
                self._skip(Candidate(learner, {}), f"skipped: {reason}")
        rows = [trial.row._replace(weight=self.blend.get(trial, 0.0)) for trial in self.trials]
        return sorted([self.row, *rows] if len(self.blend) > 1 else rows, key=self._metric_loss)

    def _metric_loss(self, row: LeaderboardRow) -> float:
        return METRICS[self.problem.metric].loss(row.scores[self.problem.metric])

    def _has_row(self, learner: Learner) -> bool:
        return any(trial.candidate.learner is learner for trial in self.trials)

    def _is_required(self, learner: Learner) -> bool:
        if self._repeating:
            return True
        return not self.n_completed() if self._has_row(self._main_learner) else learner is self._main_learner

    def _is_spent(self) -> bool:
        return self.budget.is_spent(self.blend, self._executor.n_workers())

    def _has_stalled(self) -> bool:
        # Trials that ran at the same time as the last gain could not build on it, so they do not count.
        patience = max(_PATIENCE, _PATIENCE_PER_SECOND * self.budget.clock.limit)
        return self.n_without_gain >= patience + self._executor.n_workers() - 1

    def _new_candidates(self, sampler: Sampler) -> Iterator[Candidate]:
        yield from (each for each in map(self._canonical, sampler.opening()) if each.key() not in self._tried)
        self.n_without_gain = n_repeats = 0
        while n_repeats < _MAX_REPEATS and not self._has_stalled() and (candidate := sampler.tuning()):
            candidate, n_before = self._canonical(candidate), len(self.trials)
            if candidate.key() not in self._tried:
                yield candidate
            n_repeats = n_repeats + 1 if len(self.trials) == n_before else 0

    def _likely_candidates(self, sampler: Sampler) -> Iterator[Candidate]:
        """What `_new_candidates` will yield if no pending trial changes the sampler's choices."""
        fork, seen = sampler.fork(), set(self._tried)
        for candidate in map(self._canonical, chain(fork.opening(), islice(iter(fork.tuning, None), _MAX_REPEATS))):
            if candidate.key() not in seen:
                seen.add(candidate.key())
                yield candidate

    def _canonical(self, candidate: Candidate) -> Candidate:
        """Drop the settings that would have no effect, so that equivalent candidates have the same key."""
        if candidate.learner is BOOSTER and candidate.settings["depth"]:
            candidate = candidate.changed(leaves=min(candidate.settings["leaves"], 2 ** candidate.settings["depth"]))
        return candidate.changed(input=self._factory.canonical_name(candidate.settings["input"]))

    def _run_candidate(self, candidate: Candidate, sampler: Sampler, n_trials: int | None) -> Iterator[PendingTrial]:
        """Start the candidate's trial, and yield each trial that finishes until that one has."""
        key, queue = candidate.key(), self._queue
        self._tried.add(key)
        if pending := queue.get(key) or self._plan(candidate):
            queue[key] = pending
        elif not self._has_row(candidate.learner):
            self._skip(candidate, TOO_SLOW)
        while key in queue:
            if not self._is_spent():
                n_left = None if n_trials is None else max(0, n_trials - len(self._tried))
                queue.speculate(key, islice(self._likely_candidates(sampler), n_left), self._plan)
            yield from queue.collect(key, math.inf if self._is_required(candidate.learner) else 0.0)

    def _plan(self, candidate: Candidate) -> PendingTrial | None:
        """None if the candidate is too slow, or if the cheaper version that the time allows has been tried."""
        preprocessor = self._factory.get(candidate.settings["input"])
        by_fold = self._factory.by_fold(candidate.settings["input"])
        if self._repeating:
            repeated = self._repeating.plan(candidate, self.budget.clock.limit)
            return PendingTrial(candidate, repeated, preprocessor, math.inf, by_fold)
        # With many classes a booster is slow, and a learner that beats it on all rows may trail it on a sample.
        has_no_favourite = len(self._learners) < 3 or self.problem.n_classes > _MAX_BOOSTED_CLASSES
        is_promising = has_no_favourite or self.is_promising(candidate.learner)
        is_required = self._is_required(candidate.learner)
        plan = self.budget.plan(candidate, preprocessor, is_promising=is_promising, is_required=is_required)
        if plan is None or (plan.candidate != candidate and self._was_started(plan.candidate)):
            return None
        timeout = math.inf if is_required else min(3 * plan.seconds + _LOADING_SECONDS, self.budget.clock.left())
        return PendingTrial(candidate, plan, preprocessor, timeout, by_fold)

    def _was_started(self, candidate: Candidate) -> bool:
        return candidate.key() in self._tried or any(each.plan.candidate == candidate for each in self._queue.values())

    def _record(self, pending: PendingTrial) -> None:
        candidate, trial = pending.candidate, pending.outcome
        self._tried |= {candidate.key(), pending.plan.candidate.key()}
        if not isinstance(trial, Trial):
            self._skip(candidate, str(trial))
            return
        self.budget.record(trial)
        self.n_without_gain += 1
        if candidate.learner is BOOSTER and candidate.settings["input"] == "codes":
            self._factory.learn_from(trial.members, self.validator.rows, trial.predictions)
        self._add(trial)

    def _skip(self, candidate: Candidate, note: str) -> None:
        scores = dict.fromkeys(reported_metrics(self.problem), np.nan)
        self._append(Trial(candidate, LeaderboardRow.of(candidate)._replace(scores=scores, note=note)))

    def _append(self, trial: Trial) -> None:
        """A learner's later trials are numbered, so that each row has a name of its own."""
        if n_earlier := sum(each.row.learner == trial.row.learner for each in self.trials):
            trial.row = trial.row._replace(model=f"{trial.row.learner} {n_earlier + 1}")
        self.trials.append(trial)

    def _add(self, trial: Trial) -> None:
        """Add a finished trial, choose the blend again, and free the models that can no longer be chosen."""
        self._append(trial)
        fitted = sorted((each for each in self.trials if each.members), key=lambda each: each.loss)
        eligible = [each for each in fitted if each.row.family in self._families] or fitted
        best = min(eligible, key=lambda each: self._metric_loss(each.row))
        blend = self._select(eligible) if VOTING in self._families else {best: 1.0}
        if blend != self.blend:
            predictions = blended(blend)
            self.blend, self.row = blend, self._row_of(blend, predictions)
            if (loss := self.validator.loss(predictions)) < self._loss_to_beat:
                self._loss_to_beat, self.n_without_gain = loss * (1 - _MIN_GAIN / len(predictions) ** 0.5), 0
        kept = {
            *blend,
            *self._recipe,
            best,
            *fitted[:_N_KEPT],
            *[each for each in fitted if each.candidate.learner is BOOSTER][:_N_KEPT_BOOSTERS],
            *(self.best_of(each.candidate.learner) for each in fitted),
        }
        for beaten in set(fitted) - kept:
            beaten.release()

    def _select(self, trials: list[Trial]) -> Blend:
        costs = np.array([self.budget.prediction_cost(each) for each in trials])
        max_members = affordable_members(self.budget.clock.limit)
        return select_blend(self.problem, self.validator.rows, trials, max_members, costs, self.groups)

    def _serve_metric(self) -> None:
        """The last choice of the blend. It scores the user's metric too often to be made after every trial."""
        rows, fitted = self.validator.rows, [each for each in self.trials if each.members]
        eligible = sorted((each for each in fitted if each.row.family in self._families), key=lambda each: each.loss)
        if VOTING in self._families:
            self.choose(blend_for_metric(self.problem, rows, self.blend, eligible))
        elif eligible and METRICS[self.problem.metric].objective:
            self.choose({best_for_metric(self.problem, rows, eligible): 1.0})

    def choose(self, blend: Blend) -> None:
        if blend != self.blend:
            self.blend, self.row = blend, self._row_of(blend, blended(blend))

    def _row_of(self, blend: Blend, predictions: FloatTable) -> LeaderboardRow:
        if len(blend) == 1:
            return next(iter(blend)).row
        note = ", ".join(f"{weight:.0%} {trial.row.model}" for trial, weight in blend.items())
        row = LeaderboardRow(VOTING, VOTING, VOTING, {}, seconds=sum(each.row.seconds for each in blend), note=note)
        in_sample = np.sum([weight * trial.in_sample for trial, weight in blend.items()], axis=0)
        return self.validator.with_scores(row, predictions, in_sample)


@contextmanager
def ignore_learner_warnings() -> Iterator[None]:
    """A solver that stops early, or a category that a fold lacks, shows in the score, and the user can do nothing."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # A learner's columns are numbered, whereas a warning about the user's table quotes a name.
        warnings.filterwarnings("ignore", r"\d+% of the values of \d+ were not seen", ColumnWarning)
        yield
