"""Coordinate descent on the dual of an SVM, which is quickest when rows are sparse and nearly orthogonal.

With `w = Σ βᵢ xᵢ`, it minimises `½ ‖w‖² + Σ (½ softnessᵢ βᵢ² - goalᵢ βᵢ + epsilon |βᵢ|)` over `lowestᵢ ≤ βᵢ ≤ highestᵢ`.
"""

from collections.abc import Iterator

import numpy as np

from soop.engine.linear.objective import Objective, Step
from soop.engine.losses.margin import Tube
from soop.model.linear.matrix import NotFiniteError, SparseMatrix
from soop.model.linear.products import Compressed, sparse_add, sparse_dot
from soop.runtime.arrays import Floats, Ints
from soop.runtime.kernel import inline, kernel
from soop.runtime.random import keyed_below
from soop.runtime.struct import Struct
from soop.runtime.threads import checkpoint

_VISITS_PER_ITERATION = 3  # per row, so that an iteration costs the same however few rows are active


class _Dual(Struct):
    goals: Floats
    lowest: Floats
    highest: Floats
    softness: Floats
    norms: Floats
    duals: Floats
    parameters: Floats
    order: Ints  # the active rows come first
    n_active: int
    epsilon: float
    constant: float  # the square of the column that stands for the intercept
    seed: int
    value: float = 0.0  # of the dual, a lower bound on the objective
    gap: float = np.inf  # over the rows of the last sweep, each as it was when visited
    slack: float = np.inf  # the largest violation in the last sweep

    @inline
    def gap_at(self, row: int, error: float) -> float:
        """The row's loss less its part of the dual, where `error` is the goal less the score."""
        dual, softness = self.duals[row], self.softness[row]
        bound = self.highest[row] if error > 0.0 else -self.lowest[row]
        excess = max(abs(error) - self.epsilon, 0.0) if bound > 0.0 else 0.0
        loss = excess * excess / (2 * softness) if softness else bound * excess
        return loss - dual * (error - softness * dual / 2) + self.epsilon * abs(dual)


@kernel
def _descend(state: _Dual, rows: Compressed, n_visits: int, precision: float) -> bool:
    """Sweep until the visits are spent, or return True once the gap over all rows is within `precision`."""
    weights, last = state.parameters, len(state.parameters) - 1
    while n_visits > 0:
        is_whole, turn, gap, slack = state.n_active == len(state.order), 0, 0.0, 0.0
        n_visits -= state.n_active + 1
        while turn < state.n_active:
            state.seed += 1
            place = turn + keyed_below(state.seed, turn, state.n_active - turn)
            row, state.order[place] = state.order[place], state.order[turn]
            dual, error = state.duals[row], state.goals[row] - sparse_dot(rows, row, weights) - weights[last]
            gap += state.gap_at(row, error)
            pull = error - state.softness[row] * dual
            rising = pull - (state.epsilon if dual >= 0.0 else -state.epsilon) if dual < state.highest[row] else -np.inf
            falling = (
                -pull - (state.epsilon if dual <= 0.0 else -state.epsilon) if dual > state.lowest[row] else -np.inf
            )
            violation = max(rising, falling)
            if violation < -state.slack:  # held firmly where it is
                state.n_active -= 1
                state.order[turn] = state.order[state.n_active]
                state.order[state.n_active] = row
                continue
            state.order[turn] = row
            turn += 1
            if violation > 0.0:
                slack, curvature = max(slack, violation), state.norms[row] + state.softness[row]
                aim = curvature * dual + pull
                best = (max(aim - state.epsilon, 0.0) + min(aim + state.epsilon, 0.0)) / curvature
                state.duals[row] = best = min(max(best, state.lowest[row]), state.highest[row])
                move = best - dual
                state.value += move * (pull - curvature * move / 2) - state.epsilon * (abs(best) - abs(dual))
                sparse_add(rows, row, move, weights)
                weights[last] += move * state.constant
        state.slack = slack
        if is_whole:
            state.gap = gap
            if gap <= precision * state.value:
                return True
        elif gap <= max(precision * state.value / 2, state.gap / 100):
            state.n_active = len(state.order)
    return False


def dual_steps(objective: Objective, precision: float, seed: int) -> Iterator[Step]:
    """For a `Hinge` or a `Tube`, squared or not, with a penalised intercept or none."""
    matrix, loss, penalty = objective.design.matrix, objective.loss, objective.penalty
    sparse = matrix if isinstance(matrix, SparseMatrix) else SparseMatrix.from_dense(matrix.values)
    constant = penalty.intercept_scaling**2 if penalty.has_intercept else 0.0
    with np.errstate(over="ignore"):
        norms = sparse.with_values(sparse.values**2).scores(np.ones((1, sparse.n_columns)), np.array([constant]))[0]
    if not np.isfinite(norms.sum()):
        raise NotFiniteError
    costs, targets, is_squared = objective.weights / penalty.l2, objective.rows.targets, loss.steepest == np.inf
    order, bounds = np.flatnonzero(costs), np.full(len(costs), np.inf) if is_squared else costs
    is_tube = isinstance(loss, Tube)
    state = _Dual(
        goals=targets if is_tube else 2 * targets - 1,
        lowest=-bounds if is_tube else np.where(targets > 0, 0.0, -bounds),
        highest=bounds if is_tube else np.where(targets > 0, bounds, 0.0),
        softness=is_squared * loss.rounding / np.where(costs > 0, costs, 1.0),
        norms=np.maximum(norms, 1e-100),
        duals=np.zeros(len(costs)),
        parameters=objective.zeros()[0],
        order=order,
        n_active=len(order),
        epsilon=loss.epsilon if is_tube else 0.0,
        constant=constant,
        seed=seed,
    )
    while True:
        checkpoint()
        is_converged = _descend(state, sparse.rows, _VISITS_PER_ITERATION * len(order) + 1, precision)
        yield Step(state.parameters[None], is_converged)
