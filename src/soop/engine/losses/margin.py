"""The losses of linear SVMs, which are functions of how far a score violates its margin.

Their kinks are smoothed as in the Huber loss, over a width of `smoothing`. `engine.linear.augmented_lagrangian` finds
the minimum of the true loss from the smoothed one.
"""

import math

from soop.engine.losses.base import Loss, LossBatch
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.linalg.vectors import LANES
from soop.runtime.simd import Vector, lane_sum, load_until, mask_bits, maximum, minimum, splat, store_until, where


class Hinge(Loss):
    """A hinge loss for the classes 0 and 1, whose slope is ``clip(violation / smoothing, 0, max_slope)``.

    The defaults give the squared hinge. ``max_slope=1`` gives the smoothed hinge.
    """

    smoothing: float = 0.5
    max_slope: float = math.inf

    @inline
    def violations(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector]:
        """Return the margin violations and their derivatives by the score, which are 1 or -1."""
        signs = 1.0 - 2.0 * targets
        return 1.0 + signs * scores, signs

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        violations, signs = self.violations(targets, scores)
        hessian = 1.0 / self.smoothing
        slopes = minimum(maximum(violations * hessian, 0.0), self.max_slope)
        hessians = where((violations >= 0.0) & (slopes < self.max_slope), abs(signs) * hessian, 0.0)
        return slopes * (violations - 0.5 * self.smoothing * slopes), signs * slopes, hessians


class EpsilonInsensitive(Hinge):
    """The loss of support vector regression, where the violation is the absolute error less `epsilon`."""

    epsilon: float

    @inline
    def violations(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector]:
        errors = scores - targets
        return abs(errors) - self.epsilon, where(errors < 0.0, -1.0, 1.0)


class CrammerSinger(Loss):
    """The multiclass hinge ``max_k(score[k] + (k != y)) - score[y]`` of Crammer and Singer (2001), smoothed.

    The gradient is ``p - onehot(y)``, where ``p`` is the projection of ``augmented_scores / smoothing`` onto the
    simplex. `hessians` receives the ``m`` of each row's Hessian ``diag(m) - outer(m, m) / sum(m)``.
    """

    n_classes: int
    smoothing: float = 1.0

    @inline
    def augmented_scores(self, batch: LossBatch, label: int, first: int, stop: int) -> Vector:
        is_true = load_until(batch.targets, first, stop, LANES) == label
        return load_until(batch.scores[label], first, stop, LANES) + where(is_true, self.smoothing, 1.0)

    @inline
    def simplex_threshold(self, batch: LossBatch, highest: Vector, first: int, stop: int) -> tuple[Vector, Vector]:
        """Return the projection's threshold, less `highest`, and the number of classes above it (Michelot, 1986)."""
        threshold, counts = splat(-self.smoothing, LANES), splat(0.0, LANES)
        for _ in range(self.n_classes + 1):  # each round drops a class or is the last
            previous_counts, counts, sums = counts, splat(0.0, LANES), splat(-self.smoothing, LANES)
            for label in range(self.n_classes):
                scores = self.augmented_scores(batch, label, first, stop) - highest
                counts += where(scores > threshold, 1.0, 0.0)
                sums += where(scores > threshold, scores, 0.0)
            threshold = sums / counts
            if not mask_bits(counts != previous_counts):
                break
        return threshold, counts

    @helper
    def evaluate(self, batch: LossBatch, start: int, stop: int, with_value: bool) -> float:
        totals = splat(0.0, LANES)
        for first in range(start, stop, LANES):
            highest = splat(-math.inf, LANES)
            for label in range(self.n_classes):
                highest = maximum(highest, self.augmented_scores(batch, label, first, stop))
            threshold, counts = self.simplex_threshold(batch, highest, first, stop)
            weights, targets = batch.load_weights(first, stop), load_until(batch.targets, first, stop, LANES)
            for label in range(self.n_classes):
                excess = self.augmented_scores(batch, label, first, stop) - highest - threshold
                p, scores = maximum(excess, 0.0) / self.smoothing, load_until(batch.scores[label], first, stop, LANES)
                slopes = where(targets == label, p - 1.0, p)
                totals += weights * (slopes * (scores - self.smoothing / 2 * slopes) + where(targets == label, 0.0, p))
                if len(batch.gradients):
                    hessians = where((p > 0.0) & (counts > 1.0), weights / self.smoothing, 0.0)
                    store_until(batch.gradients[label], first, stop, weights * slopes)
                    store_until(batch.hessians[label], first, stop, hessians)
        return lane_sum(totals)
