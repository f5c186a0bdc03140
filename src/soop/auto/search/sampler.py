"""What to try next: every learner once, changes that often pay, and then small moves from what has done well."""

from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from typing import Any, Protocol

import numpy as np

from soop.auto.ensemble.selection import Blend
from soop.auto.problem import Problem
from soop.auto.search.candidates import Candidate
from soop.auto.search.portfolio import BOOSTER, Learner, Settings
from soop.auto.search.trials import Trial
from soop.runtime.arrays import Array

_FEW_ROWS = 2_000
_SKEWED = 0.7

# Each is applied to its learner's best settings so far, so changes that pay add up.
_OPENING: tuple[tuple[str, Settings], ...] = (
    ("histogram boosting", {"target": "log"}),
    ("kernel SVM", {}),
    ("kernel SVM", {"C": 10.0, "gamma": 4.0}),
    ("histogram boosting", {"input": "crosses"}),
    ("histogram boosting", {"input": "pairs"}),
    ("histogram boosting", {"leaves": 128, "l2": 5.0}),
    ("extra trees", {}),
    ("histogram boosting", {"depth": 4, "columns": 0.5}),
    ("histogram boosting", {"linear": True}),
    ("histogram boosting", {"input": "one-hot"}),
    ("kernel SVM", {"input": "scaled"}),
    ("kernel SVM", {"C": 3.0, "gamma": 0.25}),
    ("random forest", {}),
    ("histogram boosting", {"columns": 0.2, "rows": 0.8, "leaf_rows": 5}),
    ("histogram boosting", {"columns": 0.75, "leaves": 64, "depth": 6, "l2": 0.1}),
    ("linear", {"input": "normalised", "penalty": 10.0}),
    ("linear", {"target": "log"}),
    ("bagged trees", {}),
    ("gradient boosting", {}),
    ("AdaBoost", {}),
)


class Progress(Protocol):
    blend: Blend

    def best_of(self, learner: Learner) -> Trial | None: ...
    def is_promising(self, learner: Learner) -> bool: ...


class Sampler:
    def __init__(self, problem: Problem, y: Array, learners: Sequence[Learner], progress: Progress) -> None:
        self._problem, self._n_rows, self._learners, self._progress = problem, len(y), learners, progress
        self._generator = np.random.default_rng(problem.seed)
        self._targets = _target_forms(problem, y)
        by_name, planned = {each.name: each for each in learners}, {name for name, change in _OPENING if not change}
        self._steps = [(learner, Settings()) for learner in learners if learner.name not in planned]
        self._steps += [(by_name[name], change) for name, change in _OPENING if name in by_name]

    def forked(self) -> "Sampler":
        """One that proposes what this one will, unless the trials in between change the picture."""
        fork = copy(self)
        fork._steps, fork._generator = list(self._steps), deepcopy(self._generator)
        return fork

    def opening(self) -> Iterator[Candidate]:
        """What is left of it."""
        while self._steps:
            learner, change = self._steps.pop(0)
            if not change:
                yield self._first(learner)
            elif best := self._progress.best_of(learner):
                suits = change.get("target", self._targets[0]) in self._targets
                if suits and self._may_improve(best):
                    yield _with(best.candidate, change)

    def tuning(self) -> Candidate | None:
        """Members of the blend are varied by their weight, and each promising learner's best now and then."""
        bests = [best for learner in self._learners if (best := self._progress.best_of(learner))]
        if not bests:
            return None
        leader = min(bests, key=lambda trial: trial.loss)
        chances = {best: 0.05 for best in bests if self._progress.is_promising(best.candidate.learner)}
        chances[leader] = 0.2
        for trial, weight in self._progress.blend.items():
            if best := self._progress.best_of(trial.candidate.learner):
                chances[best] = chances.get(best, 0) + weight / 2
                chances[trial] = chances.get(trial, 0) + weight / 2
        parents = [trial for trial in chances if trial.candidate.learner.space]
        shares = np.array([chances[trial] for trial in parents])
        return self._varied(parents[self._generator.choice(len(parents), p=shares / shares.sum())].candidate)

    def _may_improve(self, best: Trial) -> bool:
        losses = [trial.loss for learner in self._learners if (trial := self._progress.best_of(learner))]
        return self._progress.is_promising(best.candidate.learner) or best.loss <= 1.5 * min(losses)

    def _first(self, learner: Learner) -> Candidate:
        candidate = Candidate(learner, dict(learner.start))
        if len(self._targets) > 1 or self._targets[0] != "plain":
            boosted = self._progress.best_of(BOOSTER)
            candidate = candidate.changed(target=boosted.candidate.settings["target"] if boosted else self._targets[0])
        if learner is BOOSTER and self._n_rows < _FEW_ROWS:
            candidate = candidate.changed(rate=0.05, leaves=16, leaf_rows=5, rows=0.8)
        if learner is BOOSTER and self._problem.n_classes > 2:  # each class has less curvature to set against it
            candidate = candidate.changed(l2=0.1)
        if learner is BOOSTER and self._problem.metric == "mae":  # a median needs more rows than a mean
            candidate = candidate.changed(loss="absolute", leaf_rows=20)
        return candidate

    def _varied(self, parent: Candidate) -> Candidate:
        space: dict[str, tuple[Any, ...]] = dict(parent.learner.space)
        if "target" in parent.settings:
            space["target"] = self._targets
        if "loss" in parent.settings:
            space["loss"] = ("absolute", "squared")
        names, generator, changes = list(space), self._generator, {}
        for place in generator.permutation(len(names))[: 1 + generator.binomial(len(names) - 1, 0.3)]:
            values, now = space[names[place]], parent.settings[names[place]]
            moved = values.index(now) + generator.choice([-2, -1, -1, 1, 1, 2])
            is_ordered = not isinstance(now, str | bool)
            changes[names[place]] = values[np.clip(moved, 0, len(values) - 1) if is_ordered else moved % len(values)]
        return parent.changed(**changes)


def _with(candidate: Candidate, change: Settings) -> Candidate:
    if change.get("input") == "pairs" and candidate.settings["input"] == "crosses":
        change = {"input": "pairs and crosses"}
    return candidate.changed(**change)


def _target_forms(problem: Problem, y: Array) -> tuple[str, ...]:
    """The first is the one to start with."""
    if problem.metric == "rmsle":
        return ("log",)
    if problem.n_classes or y.min() < 0 or y.min() == y.max():
        return ("plain",)
    deviations = y / y.max() - (y / y.max()).mean()
    return ("plain", "root", "log") if (deviations**3).mean() > _SKEWED * deviations.std() ** 3 else ("plain",)
