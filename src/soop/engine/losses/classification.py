"""Losses for classes, whose targets are the class numbers 0, 1, 2 and so on."""

import numpy as np
from scipy.special import expit, logit, softmax

from soop.engine.losses.base import LANES, Loss, LossBatch
from soop.runtime.arrays import Array, Floats
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.simd import Vector, exp, lane_sum, load_until, log, maximum, splat, store_until, where

_MIN_PROBABILITY = 10 * np.finfo(np.float64).eps  # It keeps the score of a class without weight finite.


class Binomial(Loss):
    """The log loss of two classes. The score is the log odds."""

    has_exponential_tails = True

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        odds = exp(-abs(scores))
        total = 1.0 + odds
        likelier = 1.0 / total
        rarer = odds * likelier
        # Both lines keep their relative precision when the rarer class has a probability far below 1e-16.
        values = log(total) + (odds - (total - 1.0)) * likelier + (maximum(scores, 0.0) - targets * scores)
        gradients = where(scores > 0.0, (1.0 - targets) - rarer, rarer - targets)
        return values, gradients, likelier * rarer

    def link(self, means: Array) -> Array:
        return logit(np.clip(means, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))

    def inverse_link(self, scores: Array) -> Array:
        return expit(scores)


class Exponential(Binomial):
    """AdaBoost's loss. The score is half the log odds."""

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        signs = 1.0 - 2.0 * targets
        values = exp(signs * scores)
        return values, signs * values, values

    def link(self, means: Array) -> Array:
        return super().link(means) / 2

    def inverse_link(self, scores: Array) -> Array:
        return expit(2 * scores)


class Multinomial(Loss):
    """The log loss of a softmax, with one score for each class. It reports the Hessian's diagonal."""

    n_classes: int
    has_exponential_tails = True

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    @helper
    def evaluate(self, rows: LossBatch, start: int, stop: int, with_value: bool) -> float:
        totals = splat(0.0, LANES)
        for first in range(start, stop, LANES):
            weights, targets = rows.load_weights(first, stop), load_until(rows.targets, first, stop, LANES)
            highest = splat(-np.inf, LANES)
            for label in range(self.n_classes):
                highest = maximum(highest, load_until(rows.scores[label], first, stop, LANES))
            total = true_scores = splat(0.0, LANES)
            for label in range(self.n_classes):
                scores = load_until(rows.scores[label], first, stop, LANES) - highest
                true_scores = where(targets == label, scores, true_scores)
                odds = exp(scores)
                total += odds
                if len(rows.gradients):
                    store_until(rows.gradients[label], first, stop, odds)
            if with_value:
                totals += rows.store_values(first, stop, weights * (log(total) - true_scores))
            inverse = 1.0 / total
            for label in range(len(rows.gradients)):
                probabilities = load_until(rows.gradients[label], first, stop, LANES) * inverse
                store_until(
                    rows.gradients[label],
                    first,
                    stop,
                    weights * where(targets == label, probabilities - 1.0, probabilities),
                )
                store_until(rows.hessians[label], first, stop, weights * probabilities * (1.0 - probabilities))
        return lane_sum(totals)

    def link(self, means: Array) -> Array:
        """Classes run along the first axis, here and in `inverse_link`."""
        scores = np.log(np.maximum(means, _MIN_PROBABILITY))
        return scores - scores.mean(axis=0)

    def inverse_link(self, scores: Array) -> Array:
        return softmax(scores, axis=0)

    def best_constant(self, targets: Floats, weights: Floats | None) -> Floats:
        totals = np.bincount(targets.astype(np.intp), weights, minlength=self.n_classes)
        return self.link(totals / totals.sum())
