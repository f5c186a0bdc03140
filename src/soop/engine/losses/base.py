"""What a loss is, and the one loop that applies it to a block of rows."""

import numpy as np

from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.masked import load_until, store_until
from soop.runtime.simd import Vector, lane_numbers, lane_sum, splat, where

LANES = 8


class LossBatch(Struct):
    """The rows that a loss reads and writes. Tables have one line per output, and a column per row.

    Leave `weights` empty if all are 1, and `gradients` and `curvatures` if only the value is wanted.
    `values`, unless it is empty, receives each row's loss whenever the total is asked for.
    """

    targets: Floats
    scores: FloatTable
    weights: Floats = np.empty(0)
    gradients: FloatTable = np.empty((0, 0))
    hessians: FloatTable = np.empty((0, 0))
    values: Floats = np.empty(0)

    @inline
    def store_values(self, start: int, stop: int, values: Vector) -> Vector:
        if len(self.values):
            store_until(self.values, start, stop, values)
        return values

    @inline
    def load_weights(self, start: int, stop: int) -> Vector:
        """A vector of weights, 0 in lanes that would pass `stop`."""
        if len(self.weights):
            return load_until(self.weights, start, stop, LANES)
        return where(lane_numbers(LANES) < stop - start, 1.0, 0.0)


class Loss(Struct):
    """A loss of one score per row. A new one needs only `terms` and, unless it is the identity, its link."""

    has_exponential_tails = False  # if so, a Newton step can overshoot without bound

    @property
    def leaf_quantile(self) -> float | None:
        """For a loss without curvature: the quantile of its residuals that a boosted leaf takes."""
        return None

    @inline
    def terms(self, targets: Vector, scores: Vector) -> tuple[Vector, Vector, Vector]:
        """The value and its first two derivatives by the score, on float32 or float64 vectors of any length.

        A caller pays only for the terms that it uses.
        """
        raise NotImplementedError

    @helper
    def evaluate(self, rows: LossBatch, start: int, stop: int, with_value: bool) -> float:
        """Fill in the weighted derivatives of `rows[start:stop]`. Return their weighted loss, or 0 if not asked."""
        totals = splat(0.0, LANES)
        for first in range(start, stop, LANES):
            weights, targets = rows.load_weights(first, stop), load_until(rows.targets, first, stop, LANES)
            values, gradients, curvatures = self.terms(targets, load_until(rows.scores[0], first, stop, LANES))
            if with_value:
                totals += rows.store_values(first, stop, weights * values)
            if len(rows.gradients):
                store_until(rows.gradients[0], first, stop, weights * gradients)
                store_until(rows.hessians[0], first, stop, weights * curvatures)
        return lane_sum(totals)

    def link(self, means: Array) -> Array:
        """From predictions on the scale of the target to scores."""
        return means

    def inverse_link(self, scores: Array) -> Array:
        return scores

    def best_constant(self, targets: Floats, weights: Floats | None) -> Floats:
        """The score of least loss that ignores the columns, one per output. Not for a loss with `leaf_quantile`."""
        return self.link(np.array([np.average(targets, weights=weights)]))


@jit_entry
def evaluate(loss: Loss, rows: LossBatch, start: int, stop: int, with_value: bool) -> float:
    """`Loss.evaluate`, for Python."""
    return loss.evaluate(rows, start, stop, with_value)
