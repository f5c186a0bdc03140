"""Losses for a numeric target. Terms that do not depend on the score are left out."""

import numpy as np

from soop.engine.losses.base import Loss
from soop.runtime.arrays import Array
from soop.runtime.elementary import exp
from soop.runtime.jit.decorators import inline
from soop.runtime.simd import Vector, maximum, minimum, where


@inline
def _ones_like(values: Vector) -> Vector:
    return where(values == values, 1.0, values)


class SquaredError(Loss):
    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        errors = scores - targets
        return 0.5 * errors * errors, errors, _ones_like(errors)


class Pinball(Loss):
    """It has no curvature, so it reports 1: a Newton step is then a gradient step."""

    quantile: float

    @property
    def leaf_quantile(self) -> float:
        return self.quantile

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        ones = _ones_like(scores)
        slopes = where(scores > targets, ones, 0.0) - self.quantile
        return slopes * (scores - targets), slopes, ones


class AbsoluteError(Loss):
    """Twice the pinball loss at the median."""

    @property
    def leaf_quantile(self) -> float:
        return 0.5

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        ones = _ones_like(scores)
        return abs(scores - targets), where(scores > targets, ones, -1.0), ones


class Huber(Loss):
    """Squared up to an error of `delta` and linear beyond. It reports its largest curvature, 1, everywhere."""

    delta: float

    @property
    def leaf_quantile(self) -> float:
        return 0.5

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        errors = scores - targets
        slopes = minimum(maximum(errors, -self.delta), self.delta)
        return slopes * (errors - 0.5 * slopes), slopes, _ones_like(errors)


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
