"""Coordinate descent on the dual of an SVM, which is quickest when rows are few or nearly orthogonal."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from soop.engine.linear.objective import Objective, Step
from soop.engine.losses.margin import Tube
from soop.model.linear.matrix import NotFiniteError, SparseMatrix
from soop.model.linear.products import LANES, Compressed, load_doubles, sparse_add, sparse_dot
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.intrinsics import choose, prefetch
from soop.runtime.kernel import inline, kernel
from soop.runtime.masked import store_until
from soop.runtime.random import keyed_below
from soop.runtime.span import span
from soop.runtime.struct import Struct
from soop.runtime.threads import checkpoint
from soop.runtime.vector import multiply_add

_LEAST_VISITS = 5000  # in an iteration, which otherwise has one per row however few are active
_AHEAD = 3  # rows
_GOAL, _LOWEST, _HIGHEST, _SOFTNESS, _INVERSE_CURVATURE, _DUAL = range(6)
_LABEL, _COST, _NORM, _SHARES = range(4)


class _Dual(Struct):
    """A subclass has `visit`, which improves one row's variables.

    It returns the row's part of the duality gap and its violation: the steepest descent that its bounds allowed,
    which is negative if they held it.
    """

    records: FloatTable  # what belongs to a row lies side by side, since rows are visited at random
    order: Ints  # the active rows come first
    n_active: int
    constant: float  # the square of the column that stands for the intercept
    seed: int
    value: float = 0.0  # of the dual, a lower bound on the objective
    gap: float = np.inf  # at the last sweep of all rows, each as it was when visited
    slack: float = np.inf  # the largest violation in the last sweep

    @inline
    def shuffle(self) -> None:
        self.seed += 1
        for turn in range(self.n_active):
            place = keyed_below(self.seed, turn, turn + 1)
            self.order[turn], self.order[place] = self.order[place], self.order[turn]

    @inline
    def fetch_ahead(self, rows: Compressed, turn: int) -> None:
        far, near = (
            self.order[min(turn + 2 * _AHEAD, self.n_active - 1)],
            self.order[min(turn + _AHEAD, self.n_active - 1)],
        )
        prefetch(rows.starts, far)
        prefetch(self.records[far], 0)
        for entry in range(span(rows.starts)[near], min(span(rows.starts)[near] + 48, len(rows.values)), 8):
            prefetch(rows.values, entry)
            prefetch(rows.columns, entry)


class _MarginDual(_Dual):
    """With `w = Σ β x`, minimises `½ ‖w‖² + Σ (½ softness β² - goal β + epsilon |β|)` over `lowest ≤ β ≤ highest`."""

    parameters: Floats
    epsilon: float

    @inline
    def visit(self, rows: Compressed, row: int) -> tuple[float, float]:
        record, weights, last, epsilon = self.records[row], self.parameters, len(self.parameters) - 1, self.epsilon
        dual, softness = record[_DUAL], record[_SOFTNESS]
        error = record[_GOAL] - sparse_dot(rows, row, weights) - weights[last]
        pull = error - softness * dual
        rising = choose(dual < record[_HIGHEST], pull - choose(dual >= 0.0, epsilon, -epsilon), -np.inf)
        falling = choose(dual > record[_LOWEST], -pull - choose(dual <= 0.0, epsilon, -epsilon), -np.inf)
        violation = max(rising, falling)
        if violation <= 0.0:
            return 0.0, violation
        inverse = record[_INVERSE_CURVATURE]
        aim, reach = dual + pull * inverse, epsilon * inverse
        best = max(aim - reach, 0.0) + min(aim + reach, 0.0)
        record[_DUAL] = best = min(max(best, record[_LOWEST]), record[_HIGHEST])
        move = best - dual
        self.value += move * (pull - move / inverse / 2) - epsilon * (abs(best) - abs(dual))
        sparse_add(rows, row, move, weights)
        weights[last] += move * self.constant
        bound = choose(error > 0.0, record[_HIGHEST], -record[_LOWEST])
        excess = choose(bound > 0.0, max(abs(error) - epsilon, 0.0), 0.0)
        loss = excess * excess / (2 * softness) if softness else bound * excess
        return loss - dual * (error - softness * dual / 2) + epsilon * abs(dual), violation


class _JointDual(_Dual):
    """Crammer and Singer's: a row has shares of the classes, and `w = Σ cost (true class - shares) x`."""

    parameters: FloatTable  # a row per column
    bids: Floats

    @inline
    def collect_bids(self, rows: Compressed, row: int, label: int) -> None:
        starts, columns, values = span(rows.starts), span(rows.columns), span(rows.values)
        for first in range(0, len(self.bids), LANES):
            sums = load_doubles(self.parameters[len(self.parameters) - 1], first) + 1.0
            for entry in range(starts[row], starts[row + 1]):
                sums = multiply_add(load_doubles(self.parameters[columns[entry]], first), values[entry], sums)
            store_until(self.bids, first, len(self.bids), sums)
        self.bids[label] -= 1.0

    @inline
    def visit(self, rows: Compressed, row: int) -> tuple[float, float]:
        record, bids = self.records[row], self.bids
        shares, cost, stiffness = record[_SHARES:], record[_COST], record[_COST] * record[_NORM]
        self.collect_bids(rows, row, int(record[_LABEL]))
        highest, rival, least_held, mean = -np.inf, -np.inf, np.inf, 0.0
        for label in range(len(bids)):
            highest, mean = max(highest, bids[label]), mean + shares[label] * bids[label]
            rival = max(rival, choose(shares[label] < 1.0, bids[label], -np.inf))
            least_held = min(least_held, choose(shares[label] > 0.0, bids[label], np.inf))
        if rival <= least_held:
            return 0.0, rival - least_held
        level, count, before = -np.inf, len(bids) + 1, len(bids) + 2
        while count < before:  # Michelot's projection onto the simplex
            before, count, total = count, 0, -1.0
            for label in range(len(bids)):
                aim = shares[label] + (bids[label] - highest) / stiffness
                count, total = count + (aim > level), total + choose(aim > level, aim, 0.0)
            level = total / count
        for label in range(len(bids)):
            best = max(shares[label] + (bids[label] - highest) / stiffness - level, 0.0)
            best = 1.0 if best and count == 1 else best
            move, shares[label] = best - shares[label], best
            if move != 0.0:
                self.value += cost * move * (bids[label] - highest - stiffness * move / 2)
                self.parameters[len(self.parameters) - 1, label] -= cost * move * self.constant
                for entry in range(span(rows.starts)[row], span(rows.starts)[row + 1]):
                    self.parameters[span(rows.columns)[entry], label] -= cost * move * span(rows.values)[entry]
        return cost * (highest - mean), rival - least_held


@kernel
def _descend(state: _MarginDual | _JointDual, rows: Compressed, n_visits: int, precision: float) -> bool:
    """Sweep until the visits are spent, or return True once the gap over all rows is within `precision`."""
    while n_visits > 0:
        is_whole, n_kept, gap, slack = state.n_active == len(state.order), 0, 0.0, 0.0
        n_visits -= state.n_active + 1
        state.shuffle()
        for turn in range(state.n_active):
            state.fetch_ahead(rows, turn)
            row = state.order[turn]
            row_gap, violation = state.visit(rows, row)
            gap, slack = gap + row_gap, max(slack, violation)
            state.order[turn], state.order[n_kept] = state.order[n_kept], row
            n_kept += violation >= -state.slack / 2  # the others rest until the next sweep of all rows
        state.slack, state.n_active = slack, n_kept
        if is_whole:
            state.gap = gap
            if gap <= precision * state.value:
                return True
        elif gap <= max(precision * state.value / 2, state.gap / 100):
            state.n_active = len(state.order)
    return False


def _margin_dual(objective: Objective, costs: Floats, norms: Floats, **fields: Any) -> _MarginDual:
    loss, targets = objective.loss, objective.rows.targets
    is_tube, is_squared = isinstance(loss, Tube), loss.steepest == np.inf
    records, bounds = np.zeros((len(costs), 6)), np.inf if is_squared else costs
    records[:, _GOAL] = targets if is_tube else 2 * targets - 1
    records[:, _LOWEST] = -bounds if is_tube else np.where(targets > 0, 0.0, -bounds)
    records[:, _HIGHEST] = bounds if is_tube else np.where(targets > 0, bounds, 0.0)
    records[:, _SOFTNESS] = is_squared * loss.rounding / np.where(costs > 0, costs, 1.0)
    records[:, _INVERSE_CURVATURE] = 1 / (norms + records[:, _SOFTNESS])
    epsilon = loss.epsilon if is_tube else 0.0
    return _MarginDual(records=records, parameters=objective.zeros()[0], epsilon=epsilon, **fields)


def _joint_dual(objective: Objective, costs: Floats, norms: Floats, **fields: Any) -> _JointDual:
    labels, n_classes = objective.rows.targets, objective.n_outputs
    records = np.column_stack([labels, costs, norms, labels[:, None] == np.arange(n_classes)])
    return _JointDual(records=records, parameters=objective.zeros().T.copy(), bids=np.zeros(n_classes), **fields)


def dual_steps(objective: Objective, precision: float, seed: int) -> Iterator[Step]:
    """For the losses of SVMs, with a penalised intercept or none."""
    matrix, penalty = objective.design.matrix, objective.penalty
    sparse = matrix if isinstance(matrix, SparseMatrix) else SparseMatrix.from_dense(matrix.values)
    constant = penalty.intercept_scaling**2 if penalty.has_intercept else 0.0
    with np.errstate(over="ignore"):
        norms = sparse.with_values(sparse.values**2).scores(np.ones((1, sparse.n_columns)), np.array([constant]))[0]
    if not np.isfinite(norms.sum()):
        raise NotFiniteError
    costs, order = objective.weights / penalty.l2, np.flatnonzero(objective.weights)
    state = (_margin_dual if objective.n_outputs == 1 else _joint_dual)(
        objective, costs, np.maximum(norms, 1e-100), order=order, n_active=len(order), constant=constant, seed=seed
    )
    while True:
        checkpoint()
        is_converged = _descend(state, sparse.rows, max(len(order), _LEAST_VISITS), precision)
        yield Step(state.parameters.T.reshape(objective.n_outputs, -1), is_converged)
