"""The proximal Newton method (Lee, Sun and Saunders, 2014), for a smooth loss with an L1 or elastic-net penalty.

Each step minimizes a quadratic model of the loss plus the penalty. `active_set` does that on the Hessian of a working
set of columns where this is affordable, and `coordinate_descent` on the columns themselves where it is not.
"""

from collections.abc import Iterator

import numpy as np

from soop.engine.linear.active_set import minimize_quadratic
from soop.engine.linear.coordinate_descent import CoordinateDescent
from soop.engine.linear.line_search import along
from soop.engine.linear.objective import Objective, Point, Step, centered_gradient
from soop.runtime.arrays import FloatTable, Ints

_MAX_HESSIAN_PARAMETERS = 1500
_MAX_HESSIAN_COST = 60  # passes
_MIN_WORKING_SET = 200  # parameters
_HESSIAN_DECAY = 0.2
_MAX_BACKTRACKS = 70


def _working_set(objective: Objective, point: Point) -> Ints:
    """Return the columns in use, and up to half as many again of the worst violators of the KKT conditions."""
    if objective.n_parameters <= _MIN_WORKING_SET:
        return np.arange(objective.design.n_columns)
    gradient, is_used = point.gradient, point.parameters[:, :-1].any(axis=0)
    if objective.has_free_intercept and not objective.design.is_sparse:
        gradient = centered_gradient(gradient, objective.design.center)
    violations = np.where(is_used, np.inf, (abs(gradient) - objective.l1)[:, :-1].max(axis=0))
    columns, n_used = np.flatnonzero(violations > 0), int(is_used.sum())
    if not objective.penalty.l1:
        return columns
    size = n_used + max(n_used // 2, _MIN_WORKING_SET // objective.n_outputs, 10)
    return np.sort(columns[np.argsort(-violations[columns], kind="stable")[:size]])


def _minimize_on_hessian(objective: Objective, point: Point) -> FloatTable:
    design, penalty, columns = objective.design, objective.penalty, _working_set(objective, point)
    matrix = design.matrix if len(columns) == design.n_columns else design.matrix.with_columns(columns)
    center = design.center[columns] if objective.has_free_intercept else np.zeros(len(columns))
    places, hessian = np.append(columns, design.n_columns), objective.loss_hessian(matrix, center)
    flat_places = np.tile(places, objective.n_outputs)
    diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
    diagonal += objective.l2[flat_places]
    diagonal += np.where(diagonal > 0, 1e-14 * diagonal, 1e-12)
    if not penalty.has_intercept:
        diagonal[len(columns) :: len(places)] = 0.0
    start, gradient = point.parameters[:, places], centered_gradient(point.gradient[:, places], center)
    damping, l1 = 1e-14 if penalty.l1 or penalty.l2 else 1e-11, objective.l1[flat_places]
    x = minimize_quadratic(hessian, gradient.ravel(), start.ravel(), l1, damping=damping, tol=1e-3).reshape(start.shape)
    parameters = point.parameters.copy()
    parameters[:, places] = x
    parameters[:, -1] -= (x - start)[:, :-1] @ center
    return parameters


def _backtrack(objective: Objective, start: FloatTable, direction: FloatTable, value: float) -> FloatTable:
    """Return the best of ever shorter steps, after the whole step has failed. `value` is that of the start."""
    line, best = along(objective, start, direction), start
    for power in range(1, _MAX_BACKTRACKS):
        parameters = start + 0.6**power * direction
        reached = line(0.6**power).value + objective.l1_term(parameters)
        if reached < value:
            best, value = parameters, reached
        elif best is not start:
            break
    return best


def _can_afford_hessian(objective: Objective) -> bool:
    design, size = objective.design, objective.n_parameters
    is_cheap = size <= _MAX_HESSIAN_PARAMETERS and objective.hessian_cost() <= _MAX_HESSIAN_COST
    return is_cheap and (design.n_rows >= design.n_columns or size <= _MIN_WORKING_SET)


def _sweeps_cost_more_than_hessian(objective: Objective, point: Point, n_sweeps: int) -> bool:
    design = objective.design
    if n_sweeps < (50 if design.is_sparse else 15):
        return False
    size = objective.n_outputs * int(point.parameters.any(axis=0).sum())
    break_even = 0 if design.is_sparse else 0.02 * size * (1 + size / design.n_rows)
    return size <= _MAX_HESSIAN_PARAMETERS and n_sweeps >= break_even


def prox_newton_steps(
    objective: Objective, start: FloatTable, rtol: float, seed: int, *, use_hessian: bool | None
) -> Iterator[Step]:
    """Yield after each step. `use_hessian` chooses the inner solver, and None chooses it by cost."""
    point, negligible, batch = objective.at(start), objective.negligible_value(rtol), objective.batch
    starts_on_hessian = _can_afford_hessian(objective) if use_hessian is None else use_hessian
    descent = None if starts_on_hessian else CoordinateDescent(objective, seed)
    value, last_decrease, hessians = point.value + objective.l1_term(start), 0.0, np.zeros(1)
    while True:
        if objective.is_svm and objective.design.is_wide:
            # A row that has left the margin often returns, so it keeps a part of its second derivative.
            hessians = np.maximum(batch.hessians, _HESSIAN_DECAY * hessians, out=batch.hessians).copy()
        target = descent.minimize(point) if descent else _minimize_on_hessian(objective, point)
        direction, l1_term = target - point.parameters, objective.l1_term(target)
        decrease = value - point.value - l1_term - float(np.vdot(point.gradient, direction))
        trial = objective.at(target)
        is_whole_step = trial.value + l1_term <= value * (1 + 1e-14) - 0.01 * decrease
        if not is_whole_step:
            trial = objective.at(_backtrack(objective, point.parameters, direction, value))
            l1_term = objective.l1_term(trial.parameters)
        point, last_value, value = trial, value, trial.value + l1_term
        # The decreases of whole steps shrink at least geometrically, which tells how much is left.
        remaining = (
            decrease * min(1.0, 3 * decrease / last_decrease) if is_whole_step and last_decrease > 0 else decrease
        )
        is_near = remaining <= rtol * value and objective.is_stationary(point, rtol)
        is_stalled = value >= last_value and decrease <= 1e-9 * value
        last_decrease = decrease if is_whole_step else 0.0
        yield Step(point.parameters, is_stalled or is_near or value <= negligible)
        if descent and use_hessian is None and _sweeps_cost_more_than_hessian(objective, point, descent.n_sweeps):
            descent = None
