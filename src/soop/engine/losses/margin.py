"""The losses of linear SVMs: functions of how far a score falls short of where it should be."""

import math

from soop.engine.losses.base import Loss
from soop.runtime.jit.decorators import inline
from soop.runtime.simd import Vector, maximum, minimum, where


class Hinge(Loss):
    """For classes 0 and 1. The slope is the shortfall over `rounding`, up to `steepest`.

    The defaults give the squared hinge. `steepest=1` gives the plain hinge with its corner rounded.
    """

    rounding: float = 0.5
    steepest: float = math.inf

    @inline
    def shortfalls(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector]:
        """Each with its derivative by the score, 1 or -1."""
        signs = 1.0 - 2.0 * targets
        return 1.0 + signs * scores, signs

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        shortfalls, signs = self.shortfalls(targets, scores)
        curvature = 1.0 / self.rounding
        slopes = minimum(maximum(shortfalls * curvature, 0.0), self.steepest)
        curvatures = where((shortfalls >= 0.0) & (slopes < self.steepest), abs(signs) * curvature, 0.0)
        return slopes * (shortfalls - 0.5 * self.rounding * slopes), signs * slopes, curvatures


class EpsilonInsensitive(Hinge):
    """The same for regression, where the shortfall is the error beyond `epsilon`."""

    epsilon: float

    @inline
    def shortfalls(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector]:
        errors = scores - targets
        return abs(errors) - self.epsilon, where(errors < 0.0, -1.0, 1.0)
