"""The multiclass hinge `max(score + 1 for a wrong class) - score of the true class`, with its corners rounded."""

import numpy as np

from soop.engine.losses.base import LANES, Loss, LossBatch
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.masked import load_until, store_until
from soop.runtime.simd import Vector, lane_sum, mask_bits, maximum, splat, where


class CrammerSinger(Loss):
    """The slopes are shares of the classes, less 1 for the true one. `curvatures` holds the masses of the Hessian.

    The shares are the bids' excess over a level, which is set so that the excesses sum to `rounding`.
    """

    n_classes: int
    rounding: float = 1.0

    @inline
    def bids(self, rows: LossBatch, label: int, first: int, stop: int) -> Vector:
        is_true = load_until(rows.targets, first, stop, LANES) == label
        return load_until(rows.scores[label], first, stop, LANES) + where(is_true, self.rounding, 1.0)

    @helper
    def evaluate(self, rows: LossBatch, start: int, stop: int, with_value: bool) -> float:
        totals = splat(0.0, LANES)
        for first in range(start, stop, LANES):
            highest = splat(-np.inf, LANES)
            for label in range(self.n_classes):
                highest = maximum(highest, self.bids(rows, label, first, stop))
            level, counts = splat(-self.rounding, LANES), splat(0.0, LANES)
            for _ in range(self.n_classes + 1):  # Michelot's iteration: each round drops a class or is the last
                before, counts, sums = counts, splat(0.0, LANES), splat(-self.rounding, LANES)
                for label in range(self.n_classes):
                    bids = self.bids(rows, label, first, stop) - highest
                    counts += where(bids > level, 1.0, 0.0)
                    sums += where(bids > level, bids, 0.0)
                level = sums / counts
                if not mask_bits(counts != before):
                    break
            weights, targets = rows.load_weights(first, stop), load_until(rows.targets, first, stop, LANES)
            for label in range(self.n_classes):
                shares = maximum(self.bids(rows, label, first, stop) - highest - level, 0.0) / self.rounding
                slopes = where(targets == label, shares - 1.0, shares)
                scores = load_until(rows.scores[label], first, stop, LANES)
                totals += weights * (
                    slopes * (scores - self.rounding / 2 * slopes) + where(targets == label, 0.0, shares)
                )
                if len(rows.gradients):
                    store_until(rows.gradients[label], first, stop, weights * slopes)
                    masses = where((shares > 0.0) & (counts > 1.0), weights / self.rounding, 0.0)
                    store_until(rows.hessians[label], first, stop, masses)
        return lane_sum(totals)
