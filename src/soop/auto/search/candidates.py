"""A learner with its settings, and how one is fitted to a fold."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from soop.auto.ensemble.members import Member, learner_targets, unfitted_member
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.problem import Fold
from soop.auto.search.boosters import fit_booster
from soop.auto.search.portfolio import BOOSTER, Learner, Settings
from soop.runtime.arrays import FloatTable
from soop.tree.base import BaseTreeModel

FAILURES = (ValueError, ArithmeticError, MemoryError)  # of one learner; the others may still learn this table
POWERS = {"plain": 1.0, "root": 0.5, "log": 0.0}


class Fit(NamedTuple):
    member: Member
    predictions: FloatTable | None  # of the fold's rows for validation
    n_rounds_run: int = 0
    is_cut_short: bool = False


class Candidate(NamedTuple):
    learner: Learner
    settings: Settings

    def changed(self, **settings: Any) -> "Candidate":
        return Candidate(self.learner, self.settings | settings)

    def described(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings.items() if value not in (None, "codes"))

    def key(self) -> tuple[str, str]:
        return self.learner.name, self.described()

    def power(self) -> float:
        return POWERS[self.settings.get("target", "plain")]

    def fit(self, fold: Fold, preprocessor: Preprocessor, is_late: Callable[[], bool] = lambda: False) -> Fit:
        """A booster stops when it is late, and keeps what it has."""
        rows, build = fold.training, self.learner.build
        member = unfitted_member(fold.problem, rows, preprocessor, self.power())
        if rows.y.min() == rows.y.max() or (build is None and self.learner is not BOOSTER):
            return Fit(member, member.predict(fold.validation.codes) if fold.validation else None)
        if build is None:
            return Fit(*fit_booster(member, fold, self.settings, is_late))
        X, *others = fold.matrices(preprocessor)
        estimator = build(self.settings, fold.problem, preprocessor, X)
        if rows.weights is not None and "min_weight_fraction_leaf" in estimator.get_params(deep=False):
            # Or the lightest rows get leaves of their own.
            estimator.set_params(min_weight_fraction_leaf=0.5 / max(len(X), rows.weights.sum()))
        fit = estimator.fit
        if isinstance(estimator, BaseTreeModel):
            fit = partial(estimator._fit, cache=partial(fold.cached, preprocessor))
        fit(X, learner_targets(member, rows.y), sample_weight=rows.weights)
        member = member._replace(learner=estimator)
        return Fit(member, member.predict(others[0]) if others else None)
