"""The truncated Newton method (Nocedal and Wright, Numerical Optimization, section 7.1).

Each step solves ``H @ step = -gradient`` roughly, by conjugate gradients, so the Hessian ``H`` is never stored.
"""

import math
from collections.abc import Iterator

import numpy as np

from soop.engine.linear.hessian import DiagonalHessian
from soop.engine.linear.line_search import descend
from soop.engine.linear.objective import Objective, Point, Step
from soop.runtime.arrays import FloatTable
from soop.runtime.linalg.conjugate_gradient import conjugate_gradient

_MAX_PRODUCTS = 500  # in one step


def _newton_direction(objective: Objective, point: Point, is_exact: bool) -> FloatTable:
    matrix, weights = objective.design.matrix, objective.hessian_weights()
    normalized = weights / np.maximum(weights.sum(axis=0), 1e-300)

    def multiply(direction: FloatTable) -> FloatTable:
        changes = weights * matrix.scores(direction[:, :-1], direction[:, -1])
        if len(changes) > 1:
            changes -= normalized * changes.sum(axis=0)
        product = objective.l2 * direction
        product[:, :-1] += matrix.weighted_sums(changes)
        product[:, -1] += changes.sum(axis=1) * objective.penalty.has_intercept
        return product

    precondition = DiagonalHessian(objective, objective.design.pooled_variances).solve
    iterates = conjugate_gradient(multiply, precondition, -point.gradient, min_curvature=1e-14)
    step, first_norm, decrease = next(iterates)
    for count, (_, norm, decrease) in enumerate(iterates, 1):
        # The forcing term falls with the decrease, which makes the convergence superlinear.
        forcing = 1e-18 if is_exact else min(0.01, max(math.sqrt(decrease / max(point.value, 1e-300)), 1e-5))
        if norm <= forcing * first_norm or count == min(_MAX_PRODUCTS, 3 * step.size):
            break
    return step if decrease else precondition(-point.gradient)


def newton_cg_steps(objective: Objective, start: FloatTable, rtol: float, *, is_exact: bool) -> Iterator[Step]:
    """Yield after each step. `is_exact` solves for the steps to nine digits."""
    point, negligible = objective.at(start), objective.negligible_value(rtol)
    while True:
        point, decrease, is_stalled = descend(objective, point, _newton_direction(objective, point, is_exact), 0.9)
        is_near = decrease <= rtol * point.value and objective.is_stationary(point, rtol)
        yield Step(point.parameters, is_stalled or is_near or point.value <= negligible)
