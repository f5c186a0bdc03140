"""The four formulations, each as a reduction to the one dual in `problem`.

The problem comes with its points, and with their weights as the caps of both sides.
"""

import math

from soop.engine.svm.plan import Plan
from soop.engine.svm.problem import Problem
from soop.runtime.arrays import Floats
from soop.runtime.jit.decorators import helper, inline


@helper
def classify(plan: Plan, problem: Problem, n_positive: int) -> None:
    """Each point has one variable, on the side of its class. A point of weight zero only receives an output."""
    for point in range(problem.count):
        is_positive = point < n_positive
        problem.caps[int(is_positive), point] = 0.0
        problem.targets[point] = 0.0 if plan.nu else 1.0 if is_positive else -1.0
    if not plan.nu:
        _scale_caps(problem, plan.C, 1.0)
        return
    largest = 0.0
    for point in range(problem.count):
        largest = max(largest, problem.caps[0, point], problem.caps[1, point])
    _scale_caps(problem, 1.0, largest)  # only their ratios matter, and the tolerance assumes caps near 1
    positive, negative = _total(problem.caps[0][: problem.count]), _total(problem.caps[1][: problem.count])
    _fill_sides(problem, min(plan.nu * (positive + negative) / 2, positive, negative))
    problem.per_margin = True


@helper
def regress(plan: Plan, problem: Problem) -> None:
    """Each point has both variables: for lying above the tube, and below."""
    for point in range(problem.count):
        problem.targets[point] = plan.targets[point]
    _scale_caps(problem, plan.C, 1.0)
    if plan.nu:
        _fill_sides(problem, plan.nu * _total(problem.caps[0][: problem.count]) / 2)
    else:
        problem.epsilon = plan.epsilon


@helper
def _scale_caps(problem: Problem, factor: float, divisor: float) -> None:
    for side in range(2):
        caps = problem.caps[side]
        for point in range(problem.count):
            caps[point] = caps[point] * factor / divisor if caps[point] > 0 else 0.0  # the factor may be infinite


@inline
def _total(values: Floats) -> float:
    total = 0.0
    for place in range(len(values)):
        total += values[place]
    return total


@helper
def _fill_sides(problem: Problem, total: float) -> None:
    """Make each side a group whose sizes add up to `total`, with the first variables at their caps."""
    problem.n_groups, crumb = 2, 1e-13 * total
    for side in range(2):
        filled = 0.0
        for point in range(problem.count):
            cap, remaining = problem.caps[side, point], total - filled
            size = 0.0 if remaining < crumb else cap if remaining > cap - crumb else remaining
            problem.values[side, point] = math.copysign(size, 0.5 - side)
            filled += cap
