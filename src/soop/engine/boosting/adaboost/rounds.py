"""The AdaBoost loop, and its two algorithms.

Each round fits a member to the weighted rows. With e its weighted error and K the number of classes, the member gets
the weight alpha, and the rows are reweighted::

    SAMME   alpha = rate * log((1 - e) * (K - 1) / e)   a misclassified row's weight is multiplied by exp(alpha)
    R2      alpha = rate * log((1 - e) / e)             a row's weight is divided by exp(alpha * (1 - its loss))

Weights and predictions are float64 arrays of shape (n_rows,). A classifier's prediction is the index of a class.

SAMME is from Zhu, Zou, Rosset and Hastie, "Multi-class AdaBoost" (2009). R2 is from Drucker, "Improving Regressors
using Boosting Techniques" (1997).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from soop.runtime.arrays import Bytes, Floats, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.simd import lane_sum, load_until, splat, store_until, where

_LANES = 8
_MIN_WEIGHT = float(np.finfo(np.float64).eps)  # a weight that underflowed to 0 could never grow again

# From a seed and the rows' weights to a fitted member and its prediction for each row.
Learner = Callable[[int, Floats], tuple[Any, Floats]]


class Algorithm(Protocol):
    chance_error: float

    def error(self, predictions: Floats, weights: Floats) -> float: ...

    def reweigh(self, weights: Floats, alpha: float) -> float:
        """Update `weights` in place from the predictions last given to `error`, and return their new sum."""


class Rounds(NamedTuple):
    members: list[Any]
    alphas: Floats  # (n_seeds,): 0 after an early end
    errors: Floats  # (n_seeds,): 1 after an early end
    has_overflowed: bool


def boost(
    learn: Learner, algorithm: Algorithm, weights: Floats, seeds: Ints, rate: float, advance: Callable[[int], None]
) -> Rounds:
    """Run a round for each seed.

    It ends early at a perfect member, or at one that is no better than chance, which is kept only if it is the first.
    """
    members: list[Any] = []
    alphas, errors = np.zeros(len(seeds)), np.ones(len(seeds))
    floors = np.where(weights > 0, _MIN_WEIGHT, 0.0)
    weights = weights / weights.max()
    total = float(weights.sum())
    for index, seed in enumerate(seeds.tolist()):
        checkpoint()
        _normalise(weights, total, floors)
        member, predictions = learn(seed, weights)
        error = algorithm.error(predictions, weights)
        if error > 0 and error >= algorithm.chance_error:
            return Rounds(members or [member], alphas, errors, False)
        members.append(member)
        advance(1)
        odds = (1 - error) / (1 - algorithm.chance_error) * algorithm.chance_error
        alphas[index], errors[index] = rate * math.log(odds / error) if error else 1.0, error
        if not error or index == len(seeds) - 1:
            break
        total = algorithm.reweigh(weights, alphas[index])
        if not 0 < total < math.inf:
            break
    return Rounds(members, alphas, errors, not total < math.inf)


class Samme:
    def __init__(self, labels: Ints, n_classes: int) -> None:
        self.chance_error = 1 - 1 / n_classes
        self._labels, self._is_wrong = labels.astype(np.float64), np.empty(len(labels), np.uint8)

    def error(self, predictions: Floats, weights: Floats) -> float:
        np.not_equal(predictions, self._labels, out=self._is_wrong.view(np.bool_))
        return _weighted_error(self._is_wrong, weights)

    def reweigh(self, weights: Floats, alpha: float) -> float:
        return _boost_wrong_rows(self._is_wrong, weights, alpha)


class R2:
    """Each row's loss is its absolute error divided by the largest one, then optionally squared or made exponential."""

    chance_error = 0.5

    def __init__(self, targets: Floats, loss: str) -> None:
        self._targets, self._loss, self._losses = targets, loss, np.empty(len(targets))

    def error(self, predictions: Floats, weights: Floats) -> float:
        losses = np.abs(np.subtract(predictions, self._targets, out=self._losses), out=self._losses)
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

    def reweigh(self, weights: Floats, alpha: float) -> float:
        weights *= np.exp((self._losses - 1) * alpha)
        return float(weights.sum())


@jit_entry
def _normalise(weights: Floats, total: float, floors: Floats) -> None:
    for row in range(len(weights)):
        weights[row] = max(weights[row] / total, floors[row])


@jit_entry
def _weighted_error(is_wrong: Bytes, weights: Floats) -> float:
    """Explicit lanes fix the order of these sums, so that they are the same on every processor."""
    wrong = right = splat(0.0, _LANES)
    for row in range(0, len(weights), _LANES):
        mask, some = (
            load_until(is_wrong, row, len(weights), _LANES) != 0,
            load_until(weights, row, len(weights), _LANES),
        )
        wrong, right = wrong + where(mask, some, 0.0), right + where(mask, 0.0, some)
    return lane_sum(wrong) / (lane_sum(wrong) + lane_sum(right))


@jit_entry
def _boost_wrong_rows(is_wrong: Bytes, weights: Floats, alpha: float) -> float:
    factor, totals = math.exp(alpha), splat(0.0, _LANES)
    for row in range(0, len(weights), _LANES):
        factors = where(load_until(is_wrong, row, len(weights), _LANES) != 0, factor, 1.0)
        boosted = load_until(weights, row, len(weights), _LANES) * factors
        store_until(weights, row, len(weights), boosted)
        totals += boosted
    return lane_sum(totals)
