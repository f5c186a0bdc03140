"""When a solver stops, and what it hands back."""

from typing import NamedTuple

from soop.engine.svm.problem import Dual, Problem
from soop.runtime.arrays import Floats

_LEAST_MARGIN = 1e-4


class Settings(NamedTuple):
    tolerance: float
    aim: float  # the gap to try for, at most `tolerance`
    most_steps: int | None
    shrinking: bool
    cache_bytes: int


class Solution(NamedTuple):
    beta: Floats
    outputs: Floats  # K beta, perhaps only to float32 precision at points far from the margin
    intercept: float
    n_steps: int
    converged: bool


def step_limit(settings: Settings, n_points: int) -> int:
    """By default far more than any problem needs that can be solved at all."""
    return 10**7 + 1000 * n_points if settings.most_steps is None else settings.most_steps


def margin_scale(dual: Dual, levels: Floats) -> float:
    """The factor on the tolerance that a narrow margin calls for."""
    return min(max(_margin(dual, levels), _LEAST_MARGIN), 1.0)


def conclude(dual: Dual, problem: Problem, levels: Floats, n_steps: int, tolerance: float) -> Solution:
    margin = _margin(dual, levels)
    converged = margin > 0 and problem.gap <= tolerance * min(margin, 1.0)
    beta, outputs = problem.beta(), problem.gradient[: len(dual.rows)] + dual.targets
    divisor = abs(margin) or 1.0
    return Solution(beta / divisor, outputs / divisor, -(levels[0] + levels[1]) / (2 * divisor), n_steps, converged)


def _margin(dual: Dual, levels: Floats) -> float:
    return (levels[0] - levels[1]) / 2 if dual.per_margin else 1.0
