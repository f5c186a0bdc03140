"""Proposes candidates: first a fixed opening portfolio, and then a random local search around the best trials.

The opening tries each learner once, and then changes that often help.
"""

from collections.abc import Iterator, Sequence
from copy import copy, deepcopy
from typing import Any, Protocol

import numpy as np

from soop.auto.ensemble.selection import Blend
from soop.auto.problem import Problem
from soop.auto.search.candidates import Candidate
from soop.auto.search.portfolio import BOOSTER, DERIVED, NETWORK, Learner, Settings
from soop.auto.search.trials import Trial
from soop.runtime.arrays import Array

_FEW_ROWS, _FEW_NETWORK_ROWS = 2_000, 20_000
_MIN_SKEWNESS = 0.7
_QUICKEST_SHARE = 0.1  # of the slowest parent's seconds; being quicker still does not raise a parent's odds


def _booster(
    leaves: int, depth: int | None, leaf_rows: int, l2: float, columns: float, rows: float, **more: Any
) -> Settings:
    """A change that replaces the shape of the trees, and keeps the best trial's input and target."""
    shape = {"leaves": leaves, "depth": depth, "leaf_rows": leaf_rows, "l2": l2, "columns": columns, "rows": rows}
    return shape | {"rate": 0.1, "linear": False, "thresholds": "best", "interactions": None} | more


# Each change is applied to its learner's best settings so far, so the changes that help accumulate. The later ones are
# there to be unlike the best trial: they were chosen greedily, for what they add to the blends of many tables.
_OPENING: tuple[tuple[str, Settings], ...] = (
    ("histogram boosting", {"target": "log"}),
    ("kernel SVM", {}),
    ("kernel SVM", {"C": 10.0, "gamma": 4.0}),
    ("histogram boosting", {"input": "crosses"}),
    ("histogram boosting", {"input": "pairs"}),
    ("histogram boosting", {"input": "triples"}),
    ("histogram boosting", {"leaves": 128, "l2": 5.0}),
    ("neural network", {}),
    ("extra trees", {}),
    ("histogram boosting", {"depth": 4, "columns": 0.5}),
    ("histogram boosting", {"thresholds": "random", "columns": 0.75, "leaf_rows": 2}),
    ("histogram boosting", {"linear": True}),
    ("histogram boosting", {"input": "groups"}),
    ("histogram boosting", {"input": "counts"}),
    ("histogram boosting", {"input": "one-hot"}),
    ("kernel SVM", {"input": "scaled"}),
    ("kernel SVM", {"C": 3.0, "gamma": 0.25}),
    ("kernel SVM", {"C": 30.0, "gamma": 0.25, "input": "stretched"}),
    ("kernel SVM", {"C": 3.0, "gamma": 0.5, "input": "normalised"}),
    ("histogram boosting", _booster(8, 3, 5, 1.0, 1.0, 0.8, thresholds="random")),
    ("histogram boosting", _booster(64, 6, 1, 20.0, 0.2, 0.5)),
    ("random forest", {}),
    ("histogram boosting", _booster(16, None, 10, 5.0, 0.5, 0.8, thresholds="random", linear=True)),
    ("neural network", {"dropout": 0.0, "frequency": 1.0}),
    ("histogram boosting", {"columns": 0.2, "rows": 0.8, "leaf_rows": 5}),
    ("histogram boosting", {"columns": 0.75, "leaves": 64, "depth": 6, "l2": 0.1}),
    ("linear", {"input": "normalised", "penalty": 10.0}),
    ("linear", {"target": "log"}),
    ("linear", {"penalty": 1e3}),
    ("histogram boosting", _booster(16, None, 5, 1.0, 0.35, 0.8, thresholds="random", input="codes")),
    ("extra trees", {"columns": 4, "leaf_rows": 2}),
    ("histogram boosting", _booster(64, None, 2, 5.0, 0.2, 0.8, thresholds="random")),
    ("histogram boosting", _booster(8, None, 5, 1.0, 0.5, 0.8, thresholds="random", interactions=2)),
    ("histogram boosting", _booster(4, None, 5, 1.0, 0.35, 0.5, interactions=1, rate=0.2)),
    ("neural network", {"length": 0.5, "rate": 0.02, "decay": 4.0, "dropout": 0.3, "frequency": 0.3}),
    ("bagged trees", {}),
    ("gradient boosting", {}),
    ("AdaBoost", {}),
)


class SearchState(Protocol):
    blend: Blend

    def best_of(self, learner: Learner) -> Trial | None: ...
    def is_promising(self, learner: Learner) -> bool: ...


class Sampler:
    def __init__(
        self, problem: Problem, y: Array, learners: Sequence[Learner], search: SearchState, *, counts_seconds: bool
    ) -> None:
        """With `counts_seconds`, a quick trial has more neighbours tried than a slow one of the same promise."""
        self._counts_seconds = counts_seconds
        self._problem, self._n_rows, self._learners, self._search = problem, len(y), learners, search
        self._generator = np.random.default_rng(problem.seed)
        self._targets = _target_transforms(problem, y)
        by_name, planned = {each.name: each for each in learners}, {name for name, change in _OPENING if not change}
        self._steps = [(learner, Settings()) for learner in learners if learner.name not in planned]
        self._steps += [(by_name[name], change) for name, change in _OPENING if name in by_name]

    def fork(self) -> "Sampler":
        """An independent copy, which proposes the same candidates as long as no new result changes the best trials."""
        fork = copy(self)
        fork._steps, fork._generator = list(self._steps), deepcopy(self._generator)
        return fork

    def opening(self) -> Iterator[Candidate]:
        """The remaining candidates of the opening portfolio."""
        while self._steps:
            learner, change = self._steps.pop(0)
            if not change:
                yield self._first(learner)
            elif best := self._search.best_of(learner):
                suits = change.get("target", self._targets[0]) in self._targets
                if suits and self._may_improve(best):
                    yield _apply_change(best.candidate, change)

    def tuning(self) -> Candidate | None:
        """A neighbour of a trial in the blend, chosen by weight, or now and then of a promising learner's best."""
        bests = [best for learner in self._learners if (best := self._search.best_of(learner))]
        if not bests:
            return None
        leader = min(bests, key=lambda trial: trial.loss)
        # The small odds matter once the neighbours of every promising trial have been tried.
        odds = {best: 0.05 if self._search.is_promising(best.candidate.learner) else 0.01 for best in bests}
        odds[leader] = 0.2
        for trial, weight in self._search.blend.items():
            if best := self._search.best_of(trial.candidate.learner):
                odds[best] = odds.get(best, 0) + weight / 2
                odds[trial] = odds.get(trial, 0) + weight / 2
        parents = [trial for trial in odds if trial.candidate.learner.space]
        shares = np.array([odds[trial] for trial in parents])
        if self._counts_seconds:
            seconds = np.array([trial.row.seconds for trial in parents])
            shares /= np.sqrt(np.maximum(seconds, max(_QUICKEST_SHARE * seconds.max(), 1e-3)))
        return self._neighbour(parents[self._generator.choice(len(parents), p=shares / shares.sum())].candidate)

    def adapted(self, candidate: Candidate) -> Candidate:
        """A candidate from an earlier search, with a transformation that suits this target."""
        target = candidate.settings.get("target", "plain")
        if target == "plain" and self._targets == ("plain",):
            return candidate
        return candidate.changed(target=target if target in self._targets else self._targets[0])

    def _may_improve(self, best: Trial) -> bool:
        losses = [trial.loss for learner in self._learners if (trial := self._search.best_of(learner))]
        return self._search.is_promising(best.candidate.learner) or best.loss <= 1.5 * min(losses)

    def _first(self, learner: Learner) -> Candidate:
        candidate = Candidate(learner, dict(learner.start))
        if len(self._targets) > 1 or self._targets[0] != "plain":
            boosted = self._search.best_of(BOOSTER)
            candidate = candidate.changed(target=boosted.candidate.settings["target"] if boosted else self._targets[0])
        if learner is NETWORK and not self._problem.n_classes:  # A number usually carries less noise than a class.
            candidate = candidate.changed(dropout=0.05)
        elif learner is NETWORK and self._n_rows < _FEW_NETWORK_ROWS:  # It would overfit early in a longer schedule.
            candidate = candidate.changed(length=0.5)
        if learner is BOOSTER and self._n_rows < _FEW_ROWS:
            candidate = candidate.changed(rate=0.05, leaves=16, leaf_rows=5, rows=0.8)
        if (
            learner is BOOSTER and self._problem.n_classes > 2
        ):  # Each class's Hessians are smaller, so the penalty must be.
            candidate = candidate.changed(l2=0.1)
        if learner is BOOSTER and self._problem.metric == "mae":  # A median needs more rows than a mean.
            candidate = candidate.changed(loss="absolute", leaf_rows=20)
        if learner is BOOSTER and self._problem.has_own_loss():  # With this setting, tuning tries the other loss too.
            candidate = candidate.changed(loss="squared")
        return candidate

    def _neighbour(self, parent: Candidate) -> Candidate:
        space: dict[str, tuple[Any, ...]] = dict(parent.learner.space)
        if "target" in parent.settings:
            space["target"] = self._targets
        if "loss" in parent.settings:
            space["loss"] = ("absolute", "squared")
        names, generator, changes = list(space), self._generator, {}
        for index in generator.permutation(len(names))[: 1 + generator.binomial(len(names) - 1, 0.3)]:
            values, current = space[names[index]], parent.settings[names[index]]
            if parent.learner is BOOSTER and names[index] == "input":
                changes["input"] = _toggled(current, values[generator.integers(len(values))])
                continue
            moved = values.index(current) + generator.choice([-2, -1, -1, 1, 1, 2])
            is_ordered = not isinstance(current, str | bool)
            changes[names[index]] = values[np.clip(moved, 0, len(values) - 1) if is_ordered else moved % len(values)]
        return parent.changed(**changes)


def _apply_change(candidate: Candidate, change: Settings) -> Candidate:
    if candidate.learner is BOOSTER and "input" in change:
        change = change | {"input": _toggled(candidate.settings["input"], change["input"])}
    return candidate.changed(**change)


def _toggled(name: str, part: str) -> str:
    """A booster's input with one kind of derived columns added or removed. Any other part replaces the input."""
    if part not in DERIVED:
        return part
    parts = set(name.split(" and ")) ^ {part}
    parts -= {"crosses": {"triples"}, "triples": {"crosses"}}.get(part, set())  # Triples include the crosses.
    return " and ".join(each for each in DERIVED if each in parts) or "codes"


def _target_transforms(problem: Problem, y: Array) -> tuple[str, ...]:
    """The transformations of the target that are worth trying, starting with the default."""
    if problem.metric == "rmsle":
        return ("log",)
    # An error in the logarithm is a relative error, and a deviance needs predictions above 0.
    if (problem.metric == "mape" or problem.metric.endswith("deviance")) and y.min() >= 0:
        return ("log", "root", "plain")
    if problem.n_classes or y.min() < 0 or y.min() == y.max():
        return ("plain",)
    deviations = y / y.max() - (y / y.max()).mean()
    return ("plain", "root", "log") if (deviations**3).mean() > _MIN_SKEWNESS * deviations.std() ** 3 else ("plain",)
