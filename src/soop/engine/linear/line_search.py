"""How far to go in a direction of descent."""

import math
from typing import NamedTuple

import numpy as np

from soop.engine.linear.objective import Objective, Point
from soop.runtime.arrays import FloatTable
from soop.runtime.jit.decorators import helper

_MOST_TRIALS = 40


class Trial(NamedTuple):
    length: float
    value: float
    slope: float


def search(objective: Objective, start: Point, direction: FloatTable, slope: float) -> tuple[Point, float]:
    """A point that meets the strong Wolfe conditions if rounding allows one, and the length of the step to it."""
    short, long, length = Trial(0.0, start.value, slope), Trial(math.inf, math.inf, math.inf), 1.0
    is_noise = -slope <= 1e-14 * start.value
    for _ in range(_MOST_TRIALS):
        point = objective.at(start.parameters + length * direction)
        trial = Trial(length, point.value, float(np.vdot(point.gradient, direction)))
        # On a convex function a slope that is still negative proves descent, however noisy the values are.
        descends = trial.slope <= 0 or trial.value <= start.value + 1e-4 * length * slope
        if (descends and abs(trial.slope) <= -0.9 * slope) or (is_noise and trial.value <= start.value * (1 + 1e-14)):
            return point, length
        short, long = (trial, long) if trial.slope < 0 else (short, trial)
        length = next_length(short, long)
    return objective.at(start.parameters + short.length * direction), short.length


@helper
def next_length(short: Trial, long: Trial) -> float:
    """The minimum of the cubic through both trials, kept away from the ends. `long` may lie at infinity."""
    if long.length == math.inf:
        return 3 * short.length
    width = long.length - short.length
    bend = short.slope + long.slope - 3 * (long.value - short.value) / width if width else math.nan
    root = math.hypot(bend, math.sqrt(-short.slope) * math.sqrt(long.slope))
    share = 1 - (long.slope + root - bend) / (long.slope - short.slope + 2 * root)
    return short.length + width * (min(max(share, 0.01), 0.9) if math.isfinite(share) else 0.01)
