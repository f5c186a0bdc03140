"""The search's best boosting recipe, fitted to the binned rows of all workers."""

import math
import time
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from soop.auto.ensemble.members import Member, learner_targets
from soop.auto.large.encoding import EncodedBatch, Labelled
from soop.auto.large.holdout import HOLDOUT, SPARE, TRAINING, VALIDATION, SplitRule
from soop.auto.search.boosters import boost
from soop.auto.search.budget import refit_rounds
from soop.auto.search.candidates import Candidate
from soop.auto.search.portfolio import BOOSTER
from soop.auto.search.rounds import select_rounds
from soop.auto.search.trials import Trial
from soop.engine.boosting.communicator import Communicator
from soop.model.trees.boosted import BoostedTrees
from soop.runtime.arrays import Floats

STOPPED_EARLY, ALL_ROWS = [[TRAINING], [VALIDATION]], [[HOLDOUT, VALIDATION, TRAINING, SPARE]]

MIN_ROUNDS = 100  # the clock does not stop the booster before it has these
_MAX_RATE = 0.4


def recipe_for(trial: Trial | None, n_folds: int, n_rows: int, n_workers: int, seconds: float) -> Candidate:
    """The trial's settings, with a higher learning rate if the time allows fewer rounds than the rows can use.

    Linear leaves need the values themselves, which take eight times the memory of their bins.
    """
    if trial is None:  # The search ended before a booster's turn.
        return Candidate(BOOSTER, BOOSTER.start)
    rate = trial.candidate.settings["rate"]
    if math.isfinite(seconds):
        round_seconds = trial.row.seconds / n_folds / trial.n_rounds_run * n_rows / trial.n_rows / n_workers
        shortfall = refit_rounds(trial, n_rows) / max(MIN_ROUNDS, seconds / max(round_seconds, 1e-9))
        rate = max(rate, min(_MAX_RATE, round(rate * shortfall, 3)))
    return trial.candidate.changed(rate=rate, linear=False)


class Boosted(NamedTuple):
    trees: BoostedTrees
    is_cut_short: bool


class BoostingJob(NamedTuple):
    member: Member  # with no learner yet
    settings: dict[str, Any]
    rule: SplitRule
    sets: list[list[int]]  # the parts to learn from and, optionally, those that stop the fit
    seconds: float
    resumed: Any = None  # a checkpoint

    def run(self, comm: Communicator, batches: Sequence[EncodedBatch]) -> Boosted:
        """Every worker calls this with its own batches."""
        sets = [[batch.labelled[part] for part in parts for batch in batches] for parts in self.sets]
        y, weights = [np.concatenate([each.y for each in own]) for own in sets], list(map(_weights, sets))
        if len(sets) > 1:
            weights[1] = self.rule.scored_weights(y[1], weights[1])
        rounds, start = count(1 + (self.resumed[0].n_rounds if self.resumed else 0)), time.monotonic()

        def is_late() -> bool:
            if next(rounds) < MIN_ROUNDS or math.isinf(self.seconds):
                return False
            return bool(comm.allreduce(np.array([time.monotonic() - start]), np.maximum)[0] > self.seconds)

        parts, y = [each.binned for own in sets for each in own], [learner_targets(self.member, own) for own in y]
        trees, watch = boost(
            self.member,
            self.settings,
            (parts, y, weights),
            seed=self.rule.problem.seed,
            validates=len(sets) > 1,
            is_late=is_late,
            comm=comm,
            resumed=self.resumed,
        )
        return Boosted(select_rounds(trees, 0, watch.n_best_rounds), watch.is_cut_short)


def _weights(rows: list[Labelled]) -> Floats | None:
    found = [each.weights for each in rows if each.weights is not None]
    return np.concatenate(found) if found else None
