"""Proximal Newton steps, for a smooth loss with an L1 or elastic-net penalty.

Each step minimises a quadratic model plus the penalty: on the Hessian of the columns that matter where that is
affordable, and otherwise by coordinate descent on the columns themselves.
"""

from collections.abc import Iterator

import numpy as np

from soop.engine.linear.columns import ColumnModel
from soop.engine.linear.objective import Objective, Point, Step, centred_gradient
from soop.engine.linear.quadratic import GOAL, GRADIENT, L1, START, Quadratic
from soop.engine.losses.base import LossBatch, evaluate
from soop.runtime.arrays import FloatTable, Ints

_MOST_GRAM_PARAMETERS = 1500
_ALL_AT_ONCE = 200  # parameters; among more, choosing pays
_DEAREST_HESSIAN = 60  # passes
_LINGERING = 0.2  # share of a row's curvature that outlives a step
_MOST_SHORTENINGS = 70


def _working_columns(objective: Objective, point: Point) -> Ints:
    """Those in use, and the steepest of the others that would be, up to half as many again."""
    if point.parameters.size <= _ALL_AT_ONCE:
        return np.arange(objective.design.n_columns)
    gradient, is_used = point.gradient, point.parameters[:, :-1].any(axis=0)
    if objective.has_free_intercept and not objective.design.is_sparse:
        gradient = centred_gradient(gradient, objective.design.centre)
    excess = np.where(is_used, np.inf, (abs(gradient) - objective.l1)[:, :-1].max(axis=0))
    wanted, n_used = np.flatnonzero(excess > 0), int(is_used.sum())
    room = n_used + max(n_used // 2, _ALL_AT_ONCE // objective.n_outputs, 10) if objective.penalty.l1 else len(wanted)
    return np.sort(wanted[np.argsort(-excess[wanted], kind="stable")[:room]])


def _minimise_on_hessian(objective: Objective, point: Point) -> FloatTable:
    design, columns = objective.design, _working_columns(objective, point)
    matrix = design.matrix if len(columns) == design.n_columns else design.matrix.with_columns(columns)
    centre = design.centre[columns] if objective.has_free_intercept else np.zeros(len(columns))
    places, hessian = np.append(columns, design.n_columns), objective.loss_hessian(matrix, centre)
    diagonal, start = hessian.reshape(-1)[:: len(hessian) + 1], point.parameters[:, places]
    diagonal += np.tile(objective.l2[places], objective.n_outputs)
    diagonal += np.where(diagonal > 0, 1e-14 * diagonal, 1e-12)
    if not objective.penalty.has_intercept:
        diagonal[len(columns) :: len(places)] = 0.0
    model = Quadratic.around(hessian, 1e-14 if objective.penalty.l1 or objective.penalty.l2 else 1e-11)
    vectors = model.vectors.reshape(-1, *start.shape)
    vectors[START], vectors[L1] = start, objective.l1[places]
    vectors[GRADIENT] = centred_gradient(point.gradient[:, places], centre)
    model.minimise()
    goal = point.parameters.copy()
    goal[:, places] = vectors[GOAL]
    goal[:, -1] -= (vectors[GOAL] - start)[:, :-1] @ centre
    return goal


def _shortened(
    objective: Objective, start: FloatTable, direction: FloatTable, scores: FloatTable, value: float
) -> FloatTable:
    """The best of ever shorter steps. `scores` and `value` belong to the start, and `rows` to the whole step."""
    rows, best = objective.rows, start
    moves, moved = rows.scores - scores, np.empty(scores.shape)
    values_only = LossBatch(targets=rows.targets, scores=moved, weights=rows.weights)
    for power in range(1, _MOST_SHORTENINGS):
        parameters = start + 0.6**power * direction
        np.add(scores, 0.6**power * moves, out=moved)
        reached = evaluate(objective.loss, values_only, 0, len(rows.targets), True)
        reached += (parameters**2 @ objective.l2 / 2 + abs(parameters) @ objective.l1).sum()
        if reached < value:
            best, value = parameters, reached
        elif best is not start:
            break
    return best


def _prefers_hessian(objective: Objective) -> bool:
    design, size = objective.design, objective.n_outputs * len(objective.l2)
    is_affordable = size <= _MOST_GRAM_PARAMETERS and objective.passes_per_hessian() <= _DEAREST_HESSIAN
    return is_affordable and (design.n_rows >= design.n_columns or size <= _ALL_AT_ONCE)


def _is_crawling(objective: Objective, point: Point, n_sweeps: int) -> bool:
    """Whether those sweeps over the columns in use cost about as much as their Hessian would."""
    design = objective.design
    if n_sweeps < (50 if design.is_sparse else 15):
        return False
    size = objective.n_outputs * int(point.parameters.any(axis=0).sum())
    return size <= _MOST_GRAM_PARAMETERS and (design.is_sparse or n_sweeps >= 0.02 * size * (1 + size / design.n_rows))


def _lasso(objective: Objective, parameters: FloatTable) -> float:
    return float((abs(parameters) @ objective.l1).sum())


def lasso_steps(
    objective: Objective, start: FloatTable, precision: float, seed: int, *, on_hessian: bool | None
) -> Iterator[Step]:
    """`on_hessian` is None to let the costs decide."""
    point, negligible, rows = objective.at(start), objective.negligible_value(precision), objective.rows
    columns = (
        None if on_hessian or (on_hessian is None and _prefers_hessian(objective)) else ColumnModel(objective, seed)
    )
    value, last_gain, curvatures = point.value + _lasso(objective, start), 0.0, np.zeros(1)
    while True:
        if objective.is_piecewise and objective.design.is_wide:  # a row that has left the margin often returns
            curvatures = np.maximum(rows.hessians, _LINGERING * curvatures, out=rows.hessians).copy()
        goal = columns.minimise(point) if columns else _minimise_on_hessian(objective, point)
        direction, penalty = goal - point.parameters, _lasso(objective, goal)
        gain = value - point.value - penalty - float(np.vdot(point.gradient, direction))
        scores, trial = rows.scores.copy(), objective.at(goal)
        if not (is_whole := trial.value + penalty <= value * (1 + 1e-14) - 0.01 * gain):
            trial = objective.at(_shortened(objective, point.parameters, direction, scores, value))
            penalty = _lasso(objective, trial.parameters)
        point, before, value = trial, value, trial.value + penalty
        # The gains of whole steps fall at least at a steady rate, which tells how much is left.
        left = gain * min(1.0, 3 * gain / last_gain) if is_whole and last_gain > 0 else gain
        is_near = left <= precision * value and objective.is_level(point, precision)
        is_stalled, last_gain = value >= before and gain <= 1e-9 * value, gain * is_whole
        yield Step(point.parameters, is_stalled or is_near or value <= negligible)
        if columns and on_hessian is None and _is_crawling(objective, point, columns.n_sweeps):
            columns = None
