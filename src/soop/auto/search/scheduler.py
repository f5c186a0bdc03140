"""The search: trials until the time is up or more would not help, and the best blend of them so far."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from soop.auto.ensemble.selection import Blend, blend
from soop.auto.features.inputs import Inputs
from soop.auto.search.attempts import TOO_SLOW, Attempt, Attempts, Key
from soop.auto.search.budget import Budget, Plan
from soop.auto.search.candidates import Candidate
from soop.auto.search.executor import Executor
from soop.auto.search.portfolio import BASELINE, BOOSTER, LEARNERS, VOTING, Learner
from soop.auto.search.sampler import Sampler
from soop.auto.search.trials import CrossValidator, LeaderboardRow, Trial, reported_metrics
from soop.auto.validation.metrics import METRICS
from soop.runtime.arrays import Array, FloatTable

_PATIENCE = 20  # tuning trials without a gain
_LEAST_GAIN = 0.05  # of the loss, over the root of the validation rows: a smaller one is lost in their noise
_MOST_REPEATS = 200  # proposals in a row that were tried before or are too slow: nothing is left
_LOADING_SECONDS = 0.7  # that a learner's first trial may spend on loading its kernels
_N_KEPT = 4  # best trials, beside each learner's best and the blend


class Search:
    def __init__(
        self, validator: CrossValidator, inputs: Inputs, budget: Budget, families: Sequence[str], executor: Executor
    ) -> None:
        self.validator, self.budget, self._inputs, self._families = validator, budget, inputs, families
        self._executor, self._attempts = executor, Attempts(executor, guesses_count=budget.clock.is_binding)
        self._learners = [learner for learner in LEARNERS if learner.family in families]
        self.trials: list[Trial] = []
        self.blend: Blend = {}
        self.row: LeaderboardRow  # of the blend
        self._tried: set[Key] = set()
        self._loss_to_beat, self._n_idle = math.inf, 0

    def run(self, y: Array, n_trials: int | None, report: Callable[["Search"], None]) -> None:
        """At any moment after the baseline, `blend` is a model that can be delivered."""
        problem, clock = self.validator.problem, self.budget.clock
        baseline = Candidate(BASELINE, BASELINE.start | ({"target": "log"} if problem.metric == "rmsle" else {}))
        self._add(self.validator.run(baseline, self._inputs.preprocessor("codes"), math.inf, math.inf, clock))
        for learner in self._learners:
            if learner.needs_classes and not problem.n_classes:
                self._pass_over(Candidate(learner, {}), "skipped: it predicts only classes")
        suitable = [learner for learner in self._learners if problem.n_classes or not learner.needs_classes]
        sampler = Sampler(problem, y, suitable, self)
        with self._executor.sharing(self.validator, clock, n_trials):
            for candidate in self._new_candidates(sampler):
                for attempt in self._try(candidate, sampler, n_trials):
                    self._take_in(attempt)
                    report(self)
                if len(self._tried) == n_trials or (self._is_spent() and self._has_model()):
                    break

    def best_of(self, learner: Learner) -> Trial | None:
        own = [trial for trial in self.trials if trial.candidate.learner is learner and trial.members]
        return min(own, key=lambda trial: trial.loss, default=None)

    def n_completed(self) -> int:
        """Trials that gave a model, apart from the baseline."""
        return sum(trial.n_rows > 0 for trial in self.trials[1:])

    def predictions(self) -> FloatTable:
        return _blended(self.blend)

    def leaderboard(self, reason: str) -> list[LeaderboardRow]:
        """Best first. `reason` is why a learner was never reached."""
        for learner in self._learners:
            if not any(trial.candidate.learner is learner for trial in self.trials):
                self._pass_over(Candidate(learner, {}), f"skipped: {reason}")
        lines = [trial.row._replace(weight=self.blend.get(trial, 0.0)) for trial in self.trials]
        metric = self.validator.problem.metric
        return sorted(
            [self.row] * (len(self.blend) > 1) + lines, key=lambda line: METRICS[metric].loss(line.scores[metric])
        )

    def _is_spent(self) -> bool:
        return self.budget.is_spent(self.blend, self._executor.n_workers())

    def _has_model(self) -> bool:
        return self.n_completed() > 0 or self.budget.clock.left() < 0

    def _new_candidates(self, sampler: Sampler) -> Iterator[Candidate]:
        yield from (each for each in map(self._possible, sampler.opening()) if each.key() not in self._tried)
        self._n_idle = n_repeats = 0
        while n_repeats < _MOST_REPEATS and not self._has_stalled() and (candidate := sampler.tuning()):
            candidate, n_before = self._possible(candidate), len(self.trials)
            if candidate.key() not in self._tried:
                yield candidate
            n_repeats = n_repeats + 1 if len(self.trials) == n_before else 0

    def _has_stalled(self) -> bool:
        """Trials that ran beside the last gain could not build on it."""
        return self.budget.clock.is_binding and self._n_idle >= _PATIENCE + self._executor.n_workers() - 1

    def _likely_candidates(self, sampler: Sampler) -> Iterator[Candidate]:
        """What `_new_candidates` will give if no trial changes the picture."""
        fork, seen = sampler.forked(), set(self._tried)
        for candidate in map(self._possible, chain(fork.opening(), islice(iter(fork.tuning, None), _MOST_REPEATS))):
            if candidate.key() not in seen:
                seen.add(candidate.key())
                yield candidate

    def _possible(self, candidate: Candidate) -> Candidate:
        if candidate.learner is BOOSTER and candidate.settings["depth"]:
            candidate = candidate.changed(leaves=min(candidate.settings["leaves"], 2 ** candidate.settings["depth"]))
        return candidate.changed(input=self._inputs.nearest(candidate.settings["input"]))

    def _try(self, candidate: Candidate, sampler: Sampler, n_trials: int | None) -> Iterator[Attempt]:
        """The attempts that finish and count, until the candidate's own has."""
        key, attempts = candidate.key(), self._attempts
        self._tried.add(key)
        if attempt := attempts.get(key) or self._planned(candidate):
            attempts[key] = attempt
        elif not any(trial.candidate.learner is candidate.learner for trial in self.trials):
            self._pass_over(candidate, TOO_SLOW)
        while key in attempts:
            if not self._is_spent():
                n_left = None if n_trials is None else n_trials - len(self._tried)
                attempts.guess(key, islice(self._likely_candidates(sampler), n_left), self._planned)
            yield from attempts.take_finished(key, self._overtime())

    def _planned(self, candidate: Candidate) -> Attempt | None:
        """None if it is too slow, or if what the time allows of it has been tried."""
        preprocessor = self._inputs.preprocessor(candidate.settings["input"])
        is_promising = len(self._learners) < 3 or self.is_promising(candidate.learner)
        plan = self.budget.plan(candidate, preprocessor, is_promising=is_promising)
        if plan is None or (plan.candidate != candidate and self._is_known(plan)):
            return None
        most_seconds = min(3 * plan.seconds + _LOADING_SECONDS, self.budget.clock.left() + self._overtime())
        return Attempt(candidate, plan, preprocessor, most_seconds)

    def _is_known(self, plan: Plan) -> bool:
        under_way = (attempt.plan.candidate for attempt in self._attempts.values())
        return plan.candidate.key() in self._tried or plan.candidate in under_way

    def _overtime(self) -> float:
        """Seconds past the limit that are better spent than delivering the baseline."""
        return 0.0 if self._has_model() else _LOADING_SECONDS

    def _take_in(self, attempt: Attempt) -> None:
        candidate, trial = attempt.candidate, attempt.outcome
        self._tried |= {candidate.key(), attempt.plan.candidate.key()}
        if not isinstance(trial, Trial):
            self._pass_over(candidate, str(trial))
            return
        self.budget.record(trial)
        self._n_idle += 1
        if candidate.learner is BOOSTER and candidate.settings["input"] == "codes":
            self._inputs.learn_from(trial.members, self.validator.rows, trial.predictions)
        self._add(trial)

    def is_promising(self, learner: Learner) -> bool:
        """Whether it is in the blend, or came close although it had only a sample."""
        if (best := self.best_of(learner)) is None:
            return False
        margin = 1.1 * (len(self.validator.folds[0].training.y) / best.n_rows) ** 0.25
        margin **= 1 if self.validator.problem.n_classes else 0.5  # an error is the root of a loss
        in_blend = any(trial.candidate.learner is learner for trial in self.blend)
        return in_blend or best.loss <= margin * min(trial.loss for trial in self.trials)

    def _pass_over(self, candidate: Candidate, note: str) -> None:
        name, family = candidate.learner.name, candidate.learner.family
        scores = dict.fromkeys(reported_metrics(self.validator.problem), np.nan)
        row = LeaderboardRow(self._next_name(name), name, family, scores, settings=candidate.described(), note=note)
        self.trials.append(Trial(candidate, row))

    def _next_name(self, name: str) -> str:
        n_earlier = sum(trial.row.learner == name for trial in self.trials)
        return f"{name} {n_earlier + 1}" if n_earlier else name

    def _add(self, trial: Trial) -> None:
        notes = [f"on a sample of {trial.n_rows:,.0f} rows"] * trial.is_sampled + ["cut short"] * trial.is_cut_short
        trial.row = trial.row._replace(model=self._next_name(trial.row.model), note=", ".join(notes))
        self.trials.append(trial)
        fitted = sorted((each for each in self.trials if each.members), key=lambda each: each.loss)
        asked = [each for each in fitted if each.row.family in self._families] or fitted
        metric = self.validator.problem.metric
        best = min(asked, key=lambda each: METRICS[metric].loss(each.row.scores[metric]))
        chosen = blend(self.validator.problem, self.validator.rows, asked) if VOTING in self._families else {best: 1.0}
        if chosen != self.blend:
            self.blend, self.row = chosen, self._standing_of(chosen)
            loss = self.validator.loss(self.predictions())
            if loss < self._loss_to_beat:
                self._loss_to_beat, self._n_idle = loss * (1 - _LEAST_GAIN / len(self.validator.rows.y) ** 0.5), 0
        kept = {*chosen, best, *fitted[:_N_KEPT], *(self.best_of(each.candidate.learner) for each in fitted)}
        for outdone in set(fitted) - kept:
            outdone.forget()

    def _standing_of(self, chosen: Blend) -> LeaderboardRow:
        if len(chosen) == 1:
            return next(iter(chosen)).row
        note = ", ".join(f"{weight:.0%} {trial.row.model}" for trial, weight in chosen.items())
        row = LeaderboardRow(VOTING, VOTING, VOTING, {}, seconds=sum(each.row.seconds for each in chosen), note=note)
        fitted = np.sum([weight * trial.fitted for trial, weight in chosen.items()], axis=0)
        return self.validator.scored(row, _blended(chosen), fitted)


def _blended(chosen: Blend) -> FloatTable:
    return np.sum([weight * trial.predictions for trial, weight in chosen.items()], axis=0)


@contextmanager
def ignore_convergence_warnings() -> Iterator[None]:
    """A solver that stops early shows in its score, and its settings are not the user's to change."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
