"""A line search for the strong Wolfe conditions (Nocedal and Wright, Numerical Optimization, section 3.5).

The whole step is tried first. Scores are linear in the step's length, so further trials need no product with ``X``.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soop.engine.linear.objective import Objective, Point
from soop.engine.losses.base import evaluate
from soop.runtime.arrays import FloatTable

_MAX_TRIALS = 60
_ARMIJO = 1e-4


class LinePoint(NamedTuple):
    length: float
    value: float
    slope: float


class Descent(NamedTuple):
    point: Point
    decrease: float  # as a quadratic model predicts it, which is less noisy than the difference of two values
    is_stalled: bool  # rounding errors allow no further progress


def along(objective: Objective, start: FloatTable, direction: FloatTable) -> Callable[[float], LinePoint]:
    """Return the objective, without its L1 term, on the line through the last two points at which it was evaluated."""
    batch, scores, penalty_gradient = objective.batch, objective.previous_scores, objective.l2 * start
    moves = batch.scores - scores
    penalty, penalty_slope = float(np.vdot(penalty_gradient, start)) / 2, float(np.vdot(penalty_gradient, direction))
    curvature = float(np.vdot(objective.l2 * direction, direction))

    def trial(length: float) -> LinePoint:
        np.add(np.multiply(moves, length, batch.scores), scores, batch.scores)
        value = evaluate(objective.loss, batch, 0, len(batch.targets), True)
        value += penalty + length * (penalty_slope + length * curvature / 2)
        return LinePoint(length, value, float(np.vdot(batch.gradients, moves)) + penalty_slope + length * curvature)

    return trial


def descend(objective: Objective, start: Point, direction: FloatTable, slope_ratio: float) -> Descent:
    """Move from the objective's last point until the slope has shrunk to `slope_ratio` of what it was."""
    point, length, slope = start, 0.0, float(np.vdot(start.gradient, direction))
    if slope < 0:
        point, length = objective.at(start.parameters + direction), 1.0
        origin, whole = (
            LinePoint(0.0, start.value, slope),
            LinePoint(1.0, point.value, float(np.vdot(point.gradient, direction))),
        )
        if not _is_acceptable(origin, whole, slope_ratio):
            length = _search(along(objective, start.parameters, direction), origin, whole, slope_ratio)
            point = objective.at(start.parameters + length * direction, has_scores=True)
    decrease = abs(slope) * max(1.0, length) / 2
    return Descent(point, decrease, point.value >= start.value and (decrease <= 1e-9 * point.value or not length))


def _is_acceptable(origin: LinePoint, trial: LinePoint, slope_ratio: float) -> bool:
    if -origin.slope <= 1e-14 * origin.value and trial.value <= origin.value * (1 + 1e-14):
        return True  # the values differ by rounding errors alone
    # On a convex function a slope that is still negative proves descent, however noisy the values are.
    descends = trial.slope <= 0 or trial.value <= origin.value + _ARMIJO * trial.length * origin.slope
    return descends and abs(trial.slope) <= -slope_ratio * origin.slope


def _search(line: Callable[[float], LinePoint], origin: LinePoint, trial: LinePoint, slope_ratio: float) -> float:
    """Return the length of the step, with `line` last evaluated there."""
    low, high = origin, LinePoint(math.inf, math.inf, math.inf)
    for _ in range(_MAX_TRIALS):
        low, high = (trial, high) if trial.slope < 0 else (low, trial)
        trial = line(3 * low.length if high.length == math.inf else _interpolate(low, high))
        if _is_acceptable(origin, trial, slope_ratio):
            return trial.length
    return line(low.length).length


def _interpolate(low: LinePoint, high: LinePoint) -> float:
    """Return the minimum of the cubic through both trials, kept away from the ends."""
    width = high.length - low.length
    d1 = low.slope + high.slope - 3 * (high.value - low.value) / width if width else math.nan
    d2 = math.hypot(d1, math.sqrt(-low.slope) * math.sqrt(high.slope))
    fraction = 1 - (high.slope + d2 - d1) / (high.slope - low.slope + 2 * d2)
    return low.length + width * (min(max(fraction, 0.01), 0.9) if math.isfinite(fraction) else 0.01)
