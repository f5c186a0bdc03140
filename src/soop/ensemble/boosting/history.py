"""The classic booster's record of each round: its losses, their printed table, and the rules that end a fit."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from soop.engine.boosting.classic import ClassicBooster
from soop.engine.boosting.sampling import OUT_OF_BAG, TRAINING, VALIDATION
from soop.engine.losses.classification import Binomial
from soop.engine.losses.regression import SquaredError
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.statistics import join_fitted
from soop.runtime.arrays import Floats

DERIVED = ("_estimators", "_node_numbers")  # what the estimator derives from its model on demand

Monitor = Callable[[int, Any, dict[str, Any]], bool]


class RoundHistory:
    """A warm start continues the estimator's own lists."""

    def __init__(self, estimator: Any, booster: ClassicBooster, baseline: Floats, monitor: Monitor | None) -> None:
        self._estimator, self._booster, self._baseline, self._monitor = estimator, booster, baseline, monitor
        before = vars(estimator) if estimator._continues() else {}
        self._published = [before["_model"].fitted] if before else []
        self._training, self._rates = list(before.get("train_score_", [])), list(before.get("_rates", []))
        self._has_bags = estimator.subsample < 1 or "oob_scores_" in before
        self._out_of_bag, self._improvements = (
            list(before.get(name, [0.0] * len(self._training))) for name in ("oob_scores_", "oob_improvement_")
        )
        self._recent = [np.inf] * (estimator.n_iter_no_change or 0)
        self._factor = (
            2 if type(estimator._loss) in (SquaredError, Binomial) else 1
        )  # scikit-learn reports their deviance.
        self.rounds = range(len(self._training), estimator.n_estimators)
        self._reporter = (
            _VerboseReporter(self.rounds, estimator.verbose, estimator.subsample < 1) if estimator.verbose else None
        )

    def should_stop(self, number: int) -> bool:
        estimator, objective = self._estimator, self._booster.objective
        self._record()
        if self._reporter is not None:
            self._reporter.add_line(number, self._training[-1], self._improvements[-1])
        if self._monitor is not None:
            self.publish()
            variables = {"i": number, "self": estimator, "raw_predictions": objective.scores.T}
            if self._monitor(number, estimator, variables):
                return True
        if not self._recent:
            return False
        loss = self._factor * objective.mean_loss(VALIDATION)
        is_stuck = not loss + estimator.tol < max(self._recent)
        self._recent[number % len(self._recent)] = loss
        return is_stuck

    def _record(self) -> None:
        booster, before, after = self._booster, 0.0, 0.0
        self._training.append(self._factor * booster.objective.mean_loss(TRAINING))
        self._rates.append(booster.params.learning_rate)
        if booster.params.subsample < 1:
            follows_bag = self._out_of_bag and self._out_of_bag[-1]
            before = self._out_of_bag[-1] if follows_bag else self._factor * booster.first_out_of_bag_loss
            after = self._factor * booster.objective.mean_loss(OUT_OF_BAG)
        self._out_of_bag.append(after)
        self._improvements.append(before - after)

    def publish(self) -> None:
        """Set the estimator's fitted attributes to those of the rounds so far."""
        estimator = self._estimator
        for name in (*DERIVED, "oob_scores_", "oob_improvement_", "oob_score_"):
            vars(estimator).pop(name, None)
        self._published = [join_fitted(self._published + self._booster.take_trees())]
        estimator._keep(BoostedTrees(self._published[0], self._baseline))
        estimator.train_score_, estimator._rates = np.array(self._training), np.array(self._rates, np.float64)
        if self._has_bags:
            estimator.oob_scores_, estimator.oob_improvement_ = np.array(self._out_of_bag), np.array(self._improvements)
            estimator.oob_score_ = self._out_of_bag[-1]


class _VerboseReporter:
    """`verbose=1` prints rounds 1 to 10, every tenth up to 100, and so on. A higher value prints every round."""

    def __init__(self, rounds: range, verbose: int, has_bags: bool) -> None:
        self._rounds, self._verbose, self._has_bags, self._start = rounds, verbose, has_bags, time.monotonic()
        self._print("Iter", "Train Loss", "OOB Improve", "Remaining Time")

    def add_line(self, number: int, loss: float, improvement: float) -> None:
        n_done = number + 1 - self._rounds.start
        if self._verbose > 1 or n_done % 10 ** (len(str(n_done)) - 1) == 0:
            seconds = (time.monotonic() - self._start) * (len(self._rounds) / n_done - 1)
            remaining = f"{seconds / 60:.2f}m" if seconds > 60 else f"{seconds:.2f}s"
            self._print(str(number + 1), f"{loss:.4f}", f"{improvement:.4f}", remaining)

    def _print(self, number: str, loss: str, improvement: str, remaining: str) -> None:
        cells = (loss, improvement, remaining) if self._has_bags else (loss, remaining)
        print(number.rjust(10), *(cell.rjust(16) for cell in cells), flush=True)
