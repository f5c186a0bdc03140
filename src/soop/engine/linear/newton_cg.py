"""Truncated Newton steps, which need only products with the Hessian and so never store it."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from soop.engine.linear.curvature import DiagonalCurvature
from soop.engine.linear.line_search import search
from soop.engine.linear.objective import Objective, Step
from soop.runtime.arrays import FloatTable

_MOST_PRODUCTS = 500  # in a step


def _hessian_product(objective: Objective) -> Callable[[FloatTable], FloatTable]:
    matrix, masses = objective.design.matrix, objective.masses()
    shares = masses / np.maximum(masses.sum(axis=0), 1e-300)

    def product(direction: FloatTable) -> FloatTable:
        pulls = masses * matrix.scores(direction[:, :-1], direction[:, -1])
        if len(pulls) > 1:
            pulls -= shares * pulls.sum(axis=0)
        result = objective.l2 * direction
        result[:, :-1] += matrix.weighted_sums(pulls)
        result[:, -1] += pulls.sum(axis=1) * objective.penalty.has_intercept
        return result

    return product


def _newton_direction(objective: Objective, gradient: FloatTable, value: float) -> FloatTable:
    """By conjugate gradients, to a precision that rises as the gain falls."""
    product, diagonal = _hessian_product(objective), DiagonalCurvature(objective)
    residual, step, gain = -gradient, np.zeros(gradient.shape), 0.0
    direction = diagonal.solve(residual)
    first = size = float(np.vdot(residual, direction))
    for _ in range(min(_MOST_PRODUCTS, 3 * gradient.size)):
        response = product(direction)
        if not (bend := float(np.vdot(direction, response))) > 1e-14 * size:
            return step if gain else direction
        step += size / bend * direction
        residual -= size / bend * response
        scaled, before, gain = diagonal.solve(residual), size, gain + size * size / bend / 2
        size = float(np.vdot(residual, scaled))
        if size <= first * min(0.01, max(math.sqrt(gain / value), 1e-5)):
            break
        direction = scaled + size / before * direction
    return step


def newton_cg_steps(objective: Objective, start: FloatTable, precision: float) -> Iterator[Step]:
    point, negligible = objective.at(start), objective.negligible_value(precision)
    while True:
        direction = _newton_direction(objective, point.gradient, max(point.value, 1e-300))
        slope = float(np.vdot(point.gradient, direction))
        old, (point, length) = point, search(objective, point, direction, slope) if slope < 0 else (point, 0.0)
        gain = abs(slope) * max(1.0, length) / 2
        is_stalled = point.value >= old.value and gain <= 1e-9 * point.value
        is_near = gain <= precision * point.value and objective.is_level(point, precision)
        yield Step(point.parameters, is_stalled or is_near or point.value <= negligible)
