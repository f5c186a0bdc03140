"""One number of rounds for all the folds of a booster or a network.

A fold that stops at its own best round has fitted that round to its validation rows. On a small table this flatters a
booster by about 1%, and with few groups by far more: a fold keeps its trees only where they happen to suit its groups.
So the folds' losses are added up round by round, and every fold takes the round that is best for all.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from soop.model.network import Network
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.trees import NODES
from soop.runtime.arrays import Floats, FloatTable


class LearningCurve(NamedTuple):
    """A booster's run on one fold."""

    trees: BoostedTrees  # all rounds, including those after the best
    losses: Floats  # after each round, summed over the validation rows
    X: FloatTable  # the validation rows
    n_best_rounds: int
    best_scores: FloatTable  # of `X`, after the best round

    def after(self, n_rounds: int) -> tuple[BoostedTrees, FloatTable]:
        """The model after that many rounds, or after its last, and its scores for the validation rows."""
        n_rounds, scores = min(n_rounds, len(self.losses)), self.best_scores
        if n_rounds != self.n_best_rounds:  # Only the trees between the two rounds need to predict.
            between = select_rounds(self.trees, *sorted((n_rounds, self.n_best_rounds)))
            scores = scores + np.sign(n_rounds - self.n_best_rounds) * between.scores(self.X, np.zeros(scores.shape))
        return select_rounds(self.trees, 0, n_rounds), scores


class NetworkCurve(NamedTuple):
    """A network's run on one fold."""

    networks: list[Network]  # after each round
    losses: Floats
    X: FloatTable

    def after(self, n_rounds: int) -> tuple[Network, FloatTable]:
        network = self.networks[min(n_rounds, len(self.losses)) - 1]
        return network, network.scores(self.X)


def select_rounds(model: BoostedTrees, first: int, stop: int) -> BoostedTrees:
    """A view of the rounds from `first` to `stop`."""
    ends = first * len(model.baseline), stop * len(model.baseline)
    linear = model.linear and model.linear.select(*model.fitted.trees.starts[list(ends), NODES])
    return replace(model, fitted=model.fitted.select(*ends), linear=linear)


def common_rounds(losses: Sequence[Floats]) -> int:
    """The best round among those that at least half of the folds have reached. The others count with their last."""
    n_reached = sorted(map(len, losses))[len(losses) // 2]
    total = np.sum([own[np.minimum(np.arange(n_reached), len(own) - 1)] for own in losses], axis=0)
    return int(total.argmin()) + 1
