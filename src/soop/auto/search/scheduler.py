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
from soop.auto.search.executor import Workshop
from soop.auto.search.portfolio import BASELINE, BOOSTER, LEARNERS, VOTING, Learner
from soop.auto.search.sampler import Proposer
from soop.auto.search.trials import Judge, Standing, Trial, reported_metrics
from soop.auto.validation.metrics import METRICS
from soop.runtime.arrays import Array, FloatTable

_PATIENCE = 20  # tuning trials without a gain
_LEAST_GAIN = 0.05  # of the loss, over the root of the validation rows: a smaller one is lost in their noise
_MOST_REPEATS = 200  # proposals in a row that were tried before or are too slow: nothing is left
_LOADING_SECONDS = 0.7  # that a learner's first trial may spend on loading its kernels
_N_KEPT = 4  # best trials, beside each learner's best and the blend


class Search:
    def __init__(
        self, judge: Judge, inputs: Inputs, budget: Budget, families: Sequence[str], workshop: Workshop
    ) -> None:
        self.judge, self.budget, self._inputs, self._families = judge, budget, inputs, families
        self._workshop, self._attempts = workshop, Attempts(workshop, guesses_count=budget.clock.is_binding)
        self._learners = [learner for learner in LEARNERS if learner.family in families]
        self.trials: list[Trial] = []
        self.blend: Blend = {}
        self.standing: Standing  # of the blend
        self._tried: set[Key] = set()
        self._loss_to_beat, self._n_idle = math.inf, 0

    def run(self, y: Array, n_trials: int | None, report: Callable[["Search"], None]) -> None:
        """At any moment after the baseline, `blend` is a model that can be delivered."""
        task, clock = self.judge.task, self.budget.clock
        baseline = Candidate(BASELINE, BASELINE.start | ({"target": "log"} if task.metric == "rmsle" else {}))
        self._add(self.judge.run(baseline, self._inputs.view("codes"), math.inf, math.inf, clock))
        for learner in self._learners:
            if learner.needs_classes and not task.n_classes:
                self._pass_over(Candidate(learner, {}), "skipped: it predicts only classes")
        suitable = [learner for learner in self._learners if task.n_classes or not learner.needs_classes]
        proposer = Proposer(task, y, suitable, self)
        with self._workshop.stocked(self.judge, clock, n_trials):
            for candidate in self._new_candidates(proposer):
                for attempt in self._try(candidate, proposer, n_trials):
                    self._take_in(attempt)
                    report(self)
                if len(self._tried) == n_trials or (self._is_spent() and self._has_model()):
                    break

    def best_of(self, learner: Learner) -> Trial | None:
        own = [trial for trial in self.trials if trial.candidate.learner is learner and trial.members]
        return min(own, key=lambda trial: trial.loss, default=None)

    def n_run(self) -> int:
        """Trials that gave a model, apart from the baseline."""
        return sum(trial.n_rows > 0 for trial in self.trials[1:])

    def predictions(self) -> FloatTable:
        return _blended(self.blend)

    def standings(self, reason: str) -> list[Standing]:
        """Best first. `reason` is why a learner was never reached."""
        for learner in self._learners:
            if not any(trial.candidate.learner is learner for trial in self.trials):
                self._pass_over(Candidate(learner, {}), f"skipped: {reason}")
        lines = [trial.standing._replace(weight=self.blend.get(trial, 0.0)) for trial in self.trials]
        metric = self.judge.task.metric
        return sorted(
            [self.standing] * (len(self.blend) > 1) + lines, key=lambda line: METRICS[metric].loss(line.scores[metric])
        )

    def _is_spent(self) -> bool:
        return self.budget.is_spent(self.blend, self._workshop.n_benches())

    def _has_model(self) -> bool:
        return self.n_run() > 0 or self.budget.clock.left() < 0

    def _new_candidates(self, proposer: Proposer) -> Iterator[Candidate]:
        yield from (each for each in map(self._possible, proposer.opening()) if each.key() not in self._tried)
        self._n_idle = n_repeats = 0
        while n_repeats < _MOST_REPEATS and not self._has_stalled() and (candidate := proposer.tuning()):
            candidate, n_before = self._possible(candidate), len(self.trials)
            if candidate.key() not in self._tried:
                yield candidate
            n_repeats = n_repeats + 1 if len(self.trials) == n_before else 0

    def _has_stalled(self) -> bool:
        """Trials that ran beside the last gain could not build on it."""
        return self.budget.clock.is_binding and self._n_idle >= _PATIENCE + self._workshop.n_benches() - 1

    def _likely_candidates(self, proposer: Proposer) -> Iterator[Candidate]:
        """What `_new_candidates` will give if no trial changes the picture."""
        fork, seen = proposer.forked(), set(self._tried)
        for candidate in map(self._possible, chain(fork.opening(), islice(iter(fork.tuning, None), _MOST_REPEATS))):
            if candidate.key() not in seen:
                seen.add(candidate.key())
                yield candidate

    def _possible(self, candidate: Candidate) -> Candidate:
        if candidate.learner is BOOSTER and candidate.settings["depth"]:
            candidate = candidate.changed(leaves=min(candidate.settings["leaves"], 2 ** candidate.settings["depth"]))
        return candidate.changed(input=self._inputs.nearest(candidate.settings["input"]))

    def _try(self, candidate: Candidate, proposer: Proposer, n_trials: int | None) -> Iterator[Attempt]:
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
                attempts.guess(key, islice(self._likely_candidates(proposer), n_left), self._planned)
            yield from attempts.take_finished(key, self._overtime())

    def _planned(self, candidate: Candidate) -> Attempt | None:
        """None if it is too slow, or if what the time allows of it has been tried."""
        view = self._inputs.view(candidate.settings["input"])
        is_promising = len(self._learners) < 3 or self.is_promising(candidate.learner)
        plan = self.budget.plan(candidate, view, is_promising=is_promising)
        if plan is None or (plan.candidate != candidate and self._is_known(plan)):
            return None
        most_seconds = min(3 * plan.seconds + _LOADING_SECONDS, self.budget.clock.left() + self._overtime())
        return Attempt(candidate, plan, view, most_seconds)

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
            self._inputs.learn_from(trial.members, self.judge.rows, trial.predictions)
        self._add(trial)

    def is_promising(self, learner: Learner) -> bool:
        """Whether it is in the blend, or came close although it had only a sample."""
        if (best := self.best_of(learner)) is None:
            return False
        margin = 1.1 * (len(self.judge.folds[0].training.y) / best.n_rows) ** 0.25
        margin **= 1 if self.judge.task.n_classes else 0.5  # an error is the root of a loss
        in_blend = any(trial.candidate.learner is learner for trial in self.blend)
        return in_blend or best.loss <= margin * min(trial.loss for trial in self.trials)

    def _pass_over(self, candidate: Candidate, note: str) -> None:
        name, family = candidate.learner.name, candidate.learner.family
        scores = dict.fromkeys(reported_metrics(self.judge.task), np.nan)
        standing = Standing(self._next_name(name), name, family, scores, settings=candidate.described(), note=note)
        self.trials.append(Trial(candidate, standing))

    def _next_name(self, name: str) -> str:
        n_earlier = sum(trial.standing.learner == name for trial in self.trials)
        return f"{name} {n_earlier + 1}" if n_earlier else name

    def _add(self, trial: Trial) -> None:
        notes = [f"on a sample of {trial.n_rows:,.0f} rows"] * trial.is_sampled + ["cut short"] * trial.is_cut_short
        trial.standing = trial.standing._replace(model=self._next_name(trial.standing.model), note=", ".join(notes))
        self.trials.append(trial)
        fitted = sorted((each for each in self.trials if each.members), key=lambda each: each.loss)
        asked = [each for each in fitted if each.standing.family in self._families] or fitted
        metric = self.judge.task.metric
        best = min(asked, key=lambda each: METRICS[metric].loss(each.standing.scores[metric]))
        chosen = blend(self.judge.task, self.judge.rows, asked) if VOTING in self._families else {best: 1.0}
        if chosen != self.blend:
            self.blend, self.standing = chosen, self._standing_of(chosen)
            loss = self.judge.loss(self.predictions())
            if loss < self._loss_to_beat:
                self._loss_to_beat, self._n_idle = loss * (1 - _LEAST_GAIN / len(self.judge.rows.y) ** 0.5), 0
        kept = {*chosen, best, *fitted[:_N_KEPT], *(self.best_of(each.candidate.learner) for each in fitted)}
        for outdone in set(fitted) - kept:
            outdone.forget()

    def _standing_of(self, chosen: Blend) -> Standing:
        if len(chosen) == 1:
            return next(iter(chosen)).standing
        note = ", ".join(f"{weight:.0%} {trial.standing.model}" for trial, weight in chosen.items())
        standing = Standing(
            VOTING, VOTING, VOTING, {}, seconds=sum(each.standing.seconds for each in chosen), note=note
        )
        fitted = np.sum([weight * trial.fitted for trial, weight in chosen.items()], axis=0)
        return self.judge.scored(standing, _blended(chosen), fitted)


def _blended(chosen: Blend) -> FloatTable:
    return np.sum([weight * trial.predictions for trial, weight in chosen.items()], axis=0)


@contextmanager
def judged_by_score() -> Iterator[None]:
    """A solver that stops early shows in its score, and its settings are not the user's to change."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
