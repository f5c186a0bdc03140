"""Losses for a numeric target. Terms that do not depend on the score are left out."""

import numpy as np

from soop.engine.losses.base import Loss
from soop.runtime.arrays import Array, Floats
from soop.runtime.elementary import exp
from soop.runtime.kernel import inline
from soop.runtime.vector import Vector, maximum, minimum, where


@inline
def _ones_like(values: Vector) -> Vector:
    return where(values == values, 1.0, values)


def weighted_quantile(values: Floats, weights: Floats | None, quantile: float) -> float:
    """The middle of the values that minimise the pinball loss, so that a weight equals repeating the row."""
    if weights is None:
        return float(np.quantile(values, quantile, method="averaged_inverted_cdf"))
    order = np.argsort(values)
    order = order[weights[order] > 0]
    below = np.cumsum(weights[order])
    # The slack keeps a tie a tie, however the weights are scaled.
    low, high = np.searchsorted(below[:-1], quantile * below[-1] * np.array([1 - 1e-13, 1 + 1e-13]))
    return float(values[order[low]] / 2 + values[order[high]] / 2)


class SquaredError(Loss):
    has_constant_curvature = True

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        errors = scores - targets
        return 0.5 * errors * errors, errors, _ones_like(errors)


class Pinball(Loss):
    """It has no curvature, so it reports 1: a Newton step is then a gradient step."""

    quantile: float
    has_constant_curvature = True

    @property
    def leaf_quantile(self) -> float:
        return self.quantile

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        ones = _ones_like(scores)
        slopes = where(scores > targets, ones, 0.0) - self.quantile
        return slopes * (scores - targets), slopes, ones

    def best_constant(self, targets: Floats, weights: Floats | None) -> Floats:
        return np.array([weighted_quantile(targets, weights, self.quantile)])


class AbsoluteError(Loss):
    """Twice the pinball loss at the median."""

    has_constant_curvature = True

    @property
    def leaf_quantile(self) -> float:
        return 0.5

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        ones = _ones_like(scores)
        return abs(scores - targets), where(scores > targets, ones, -1.0), ones

    def best_constant(self, targets: Floats, weights: Floats | None) -> Floats:
        return np.array([weighted_quantile(targets, weights, 0.5)])


class Huber(Loss):
    """Squared up to an error of `delta` and linear beyond. It reports its largest curvature, 1, everywhere."""

    delta: float
    has_constant_curvature = True

    @property
    def leaf_quantile(self) -> float:
        return 0.5

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        errors = scores - targets
        slopes = minimum(maximum(errors, -self.delta), self.delta)
        return slopes * (errors - 0.5 * slopes), slopes, _ones_like(errors)

    def best_constant(self, targets: Floats, weights: Floats | None) -> Floats:
        """Friedman's estimate: one step from the median."""
        median = weighted_quantile(targets, weights, 0.5)
        return np.array([median + np.average(np.clip(targets - median, -self.delta, self.delta), weights=weights)])


class _LogLinked(Loss):
    has_exponential_tails = True

    def link(self, means: Array) -> Array:
        return np.log(np.maximum(means, np.finfo(np.float64).tiny))

    def inverse_link(self, scores: Array) -> Array:
        return np.exp(scores)


class Poisson(_LogLinked):
    """For targets of 0 or more."""

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        means = exp(scores)
        return means - targets * scores, means - targets, means


class Gamma(_LogLinked):
    """For positive targets."""

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        ratios = targets * exp(-scores)
        return scores + ratios, 1.0 - ratios, ratios
