"""A candidate is a learner with its settings. This module fits one to a fold."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from soop.auto.ensemble.members import Member, learner_targets, unfitted_member
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.problem import Fold
from soop.auto.search.boosters import fit_booster
from soop.auto.search.networks import fit_network
from soop.auto.search.portfolio import BASELINE, NETWORK, Learner, LearnerInput, Settings
from soop.auto.search.rounds import LearningCurve, NetworkCurve
from soop.engine.network.training import N_ROUNDS
from soop.runtime.arrays import FloatTable
from soop.tree.base import BaseTreeModel

FAILURES = (ValueError, ArithmeticError, MemoryError)  # these fail one trial, and the search goes on
CandidateKey = tuple[str, str]
_USUAL = (None, "codes", "best")  # a description leaves out the settings that have these values
_POWERS = {"plain": 1.0, "root": 0.5, "log": 0.0}


class FitResult(NamedTuple):
    member: Member
    predictions: FloatTable | None  # for the fold's validation rows
    n_rounds_run: int = 0
    is_cut_short: bool = False
    curve: LearningCurve | NetworkCurve | None = None  # of a booster or a network that had validation rows


class Candidate(NamedTuple):
    learner: Learner
    settings: Settings

    def changed(self, **settings: Any) -> "Candidate":
        return Candidate(self.learner, self.settings | settings)

    def describe(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings.items() if value not in _USUAL)

    def key(self) -> CandidateKey:
        return self.learner.name, self.describe()

    def power(self) -> float:
        """The power of the target's `Link`."""
        return _POWERS[self.settings.get("target", "plain")]

    def fit(self, fold: Fold, preprocessor: Preprocessor, is_late: Callable[[], bool] = lambda: False) -> FitResult:
        """A booster or a network calls `is_late` after each round, and if so stops with the rounds that it has."""
        rows, build = fold.training, self.learner.build
        member = unfitted_member(fold.problem, rows, preprocessor, self.power())
        if rows.y.min() == rows.y.max() or self.learner is BASELINE:
            return FitResult(member, member.predict(fold.validation.codes) if fold.validation else None)
        if self.learner is NETWORK:
            member, n_run, curve = fit_network(member, fold, self.settings, is_late)
            predictions = member.predict(fold.matrices(preprocessor)[1]) if fold.validation else None
            return FitResult(
                member, predictions, n_run, n_run < self.settings.get("rounds", N_ROUNDS) and is_late(), curve
            )
        if build is None:
            return FitResult(*fit_booster(member, fold, self.settings, is_late))
        X, *others = fold.matrices(preprocessor)
        estimator = build(self.settings, LearnerInput(fold.problem, preprocessor, X))
        if rows.weights is not None and "min_weight_fraction_leaf" in estimator.get_params(deep=False):
            # Without this, rows of almost no weight would get leaves of their own.
            estimator.set_params(min_weight_fraction_leaf=0.5 / max(len(X), rows.weights.sum()))
        fit = estimator.fit
        if isinstance(estimator, BaseTreeModel):
            fit = partial(estimator._fit, cache=partial(fold.cached, preprocessor))
        fit(X, learner_targets(member, rows.y), sample_weight=rows.weights)
        member = member._replace(learner=estimator)
        return FitResult(member, member.predict(others[0]) if others else None)
