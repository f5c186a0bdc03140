"""The loop of AdaBoost, and its two schemes. With e a member's weighted error and K the number of classes:

    SAMME   vote = rate * log((1 - e) (K - 1) / e)    a wrong row's weight grows by exp(vote)
    R2      vote = rate * log((1 - e) / e)            a row's weight shrinks by exp(vote * (1 - its loss))

SAMME is from Zhu, Zou, Rosset and Hastie (2009), and R2 from Drucker (1997).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from soop.runtime.arrays import Bools, Floats, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.parallel.threads import checkpoint

_LEAST_WEIGHT = float(np.finfo(np.float64).eps)  # lets a row that has long been easy come back

# From a seed and the rows' weights to a fitted member and its ballot for each row.
Learner = Callable[[int, Floats], tuple[Any, Floats]]


class Scheme(Protocol):
    chance_error: float

    def error(self, ballots: Floats, weights: Floats) -> float: ...

    def reweigh(self, weights: Floats, vote: float) -> float:
        """Change the weights by the ballots that `error` last saw, and return their new sum."""


class Rounds(NamedTuple):
    members: list[Any]
    votes: Floats  # these two have an entry for every seed: 0 and 1 for a round that never counted
    errors: Floats
    has_overflowed: bool


def boost(
    learn: Learner, scheme: Scheme, weights: Floats, seeds: Ints, rate: float, advance: Callable[[int], None]
) -> Rounds:
    """Stops early at a perfect member, or at one no better than chance, which is kept only if it is the first."""
    members: list[Any] = []
    votes, errors = np.zeros(len(seeds)), np.ones(len(seeds))
    floors = np.where(weights > 0, _LEAST_WEIGHT, 0.0)
    weights = weights / weights.max()
    total = float(weights.sum())
    for index, seed in enumerate(seeds.tolist()):
        checkpoint()
        _normalise(weights, total, floors)
        member, ballots = learn(seed, weights)
        error = scheme.error(ballots, weights)
        if error > 0 and error >= scheme.chance_error:
            return Rounds(members or [member], votes, errors, False)
        members.append(member)
        advance(1)
        odds = (1 - error) / (1 - scheme.chance_error) * scheme.chance_error
        votes[index], errors[index] = rate * math.log(odds / error) if error else 1.0, error
        if not error or index == len(seeds) - 1:
            break
        total = scheme.reweigh(weights, votes[index])
        if not 0 < total < math.inf:
            break
    return Rounds(members, votes, errors, not total < math.inf)


class Samme:
    def __init__(self, labels: Ints, n_classes: int) -> None:
        self.chance_error = 1 - 1 / n_classes
        self._labels, self._is_wrong = labels.astype(np.float64), np.empty(len(labels), np.bool_)

    def error(self, ballots: Floats, weights: Floats) -> float:
        return _share_of(np.not_equal(ballots, self._labels, out=self._is_wrong), weights)

    def reweigh(self, weights: Floats, vote: float) -> float:
        return _raise_weights(self._is_wrong, weights, vote)


class R2:
    chance_error = 0.5

    def __init__(self, targets: Floats, loss: str) -> None:
        self._targets, self._loss, self._losses = targets, loss, np.empty(len(targets))

    def error(self, ballots: Floats, weights: Floats) -> float:
        losses = np.abs(np.subtract(ballots, self._targets, out=self._losses), out=self._losses)
        if not weights.all():
            losses[weights == 0] = 0
        largest = losses.max()
        if not math.isfinite(largest):
            raise ValueError("A member predicted NaN or infinity for a training row, so its error is unknown.")
        losses /= largest or 1
        if self._loss == "square":
            losses *= losses
        elif self._loss == "exponential":
            losses[:] = -np.expm1(-losses)
        return float(np.einsum("i,i", losses, weights))

    def reweigh(self, weights: Floats, vote: float) -> float:
        weights *= np.exp((self._losses - 1) * vote)
        return float(weights.sum())


@jit_entry
def _normalise(weights: Floats, total: float, floors: Floats) -> None:
    for row in range(len(weights)):
        weights[row] = max(weights[row] / total, floors[row])


@jit_entry(reassociate=True)
def _share_of(is_wrong: Bools, weights: Floats) -> float:
    wrong = right = 0.0
    for row in range(len(weights)):
        wrong += weights[row] if is_wrong[row] else 0.0
        right += 0.0 if is_wrong[row] else weights[row]
    return wrong / (wrong + right)


@jit_entry(reassociate=True)
def _raise_weights(is_wrong: Bools, weights: Floats, vote: float) -> float:
    factor, total = math.exp(vote), 0.0
    for row in range(len(weights)):
        weights[row] *= factor if is_wrong[row] else 1.0
        total += weights[row]
    return total
