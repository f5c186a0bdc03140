"""Coordinate descent on the dual of a linear model, which is quickest when rows are few or nearly orthogonal."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import entr, expit

from soop.engine.linear.objective import Objective, Step
from soop.engine.losses.margin import EpsilonInsensitive
from soop.model.linear.matrix import Matrix, NotFiniteError, SparseMatrix
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.intrinsics import choose, prefetch
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.vectors import LANES, add_scaled, dot, load_doubles
from soop.runtime.masked import store_until
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.random import keyed_below
from soop.runtime.simd import multiply_add

_LEAST_VISITS = 2000  # in an iteration, which otherwise has one per row however few are active
_WORK_PER_CALL = 2**26  # entries
_AHEAD = 3  # rows
_MOMENTUM = 0.35  # saves a quarter of the sweeps on text, where 0.65 diverges
_GOAL, _LOWEST, _HIGHEST, _SOFTNESS, _INVERSE_CURVATURE, _DUAL, _LAST_MOVE = range(7)
_LABEL, _COST, _NORM, _SHARES = range(4)
_SHARE, _LOGIT, _ENTROPY = range(_SHARES, _SHARES + 3)
_MOST_NEWTON_STEPS = 100


class _Rows(Struct):
    """In CSR form, or with no `columns` if every entry is stored."""

    starts: Ints
    columns: Int32s
    values: Floats

    @inline
    def entries(self, row: int) -> Floats:
        return self.values[self.starts[row] : self.starts[row + 1]]

    @inline
    def column_of(self, row: int, entry: int) -> int:
        return self.columns[self.starts[row] + entry] if len(self.columns) else entry

    @inline
    def dot(self, row: int, line: Floats) -> float:
        """With the intercept, which is the last of `line`."""
        entries, total = self.entries(row), line[len(line) - 1]
        if not len(self.columns):
            return total + dot(entries, line)
        columns = self.columns[self.starts[row] :]
        for entry in range(len(entries)):
            total += entries[entry] * line[columns[entry]]
        return total

    @inline
    def add(self, row: int, scale: float, line: Floats) -> None:
        entries = self.entries(row)
        if not len(self.columns):
            add_scaled(line[: len(entries)], scale, entries)
            return
        columns = self.columns[self.starts[row] :]
        for entry in range(len(entries)):
            line[columns[entry]] += scale * entries[entry]


@jit_entry
def _square_lengths(rows: _Rows, constant: float, lengths: Floats) -> None:
    for row in range(len(lengths)):
        lengths[row] = max(dot(rows.entries(row), rows.entries(row)) + constant, 1e-100)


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
    n_visits: int = 0  # that this iteration has left
    is_checking: bool = False  # the gap, by a sweep that moves nothing
    is_converged: bool = False
    n_sweeps: int = 0
    momentum: float = 0.0  # the share of a row's last move that it repeats
    last_value: float = 0.0
    # The sweep under way:
    turn: int = 0
    n_kept: int = 0
    new_gap: float = 0.0
    new_slack: float = 0.0

    @inline
    def shuffle(self) -> None:
        self.seed += 1
        for turn in range(self.n_active):
            place = keyed_below(self.seed, turn, turn + 1)
            self.order[turn], self.order[place] = self.order[place], self.order[turn]

    @inline
    def fetch_ahead(self, rows: _Rows, turn: int) -> None:
        far, near = (
            self.order[min(turn + 2 * _AHEAD, self.n_active - 1)],
            self.order[min(turn + _AHEAD, self.n_active - 1)],
        )
        prefetch(rows.starts, far)
        prefetch(self.records[far], 0)
        for entry in range(rows.starts[near], min(rows.starts[near] + 48, rows.starts[near + 1]), 8):
            prefetch(rows.values, entry)
            if len(rows.columns):
                prefetch(rows.columns, entry)

    @inline
    def end_sweep(self, precision: float) -> None:
        is_whole, gap = self.n_active == len(self.order), self.new_gap
        self.n_visits -= self.n_active + 1
        self.momentum = _MOMENTUM if self.n_sweeps == 3 else self.momentum
        self.momentum *= 1.0 if self.value >= self.last_value else 0.5
        self.n_sweeps, self.last_value = self.n_sweeps + 1, self.value
        self.slack, self.n_active = self.new_slack, self.n_kept
        self.turn, self.n_kept, self.new_gap, self.new_slack = 0, 0, 0.0, 0.0
        if is_whole:
            self.gap, self.is_converged = gap, self.is_checking and gap <= precision * self.value
            self.is_checking = not self.is_checking and gap <= precision * self.value
            self.n_active = len(self.order) if self.is_checking else self.n_active
        elif gap <= max(precision * self.value / 2, self.gap / 100):
            self.n_active = len(self.order)


class _MarginDual(_Dual):
    """With `w = Σ β x`, minimises `½ ‖w‖² + Σ (½ softness β² - goal β + epsilon |β|)` over `lowest ≤ β ≤ highest`."""

    parameters: Floats
    epsilon: float

    @inline
    def visit(self, rows: _Rows, row: int) -> tuple[float, float]:
        record, weights, last, epsilon = self.records[row], self.parameters, len(self.parameters) - 1, self.epsilon
        dual, softness = record[_DUAL], record[_SOFTNESS]
        error = record[_GOAL] - rows.dot(row, weights)
        pull = error - softness * dual
        rising = choose(dual < record[_HIGHEST], pull - choose(dual >= 0.0, epsilon, -epsilon), -np.inf)
        falling = choose(dual > record[_LOWEST], -pull - choose(dual <= 0.0, epsilon, -epsilon), -np.inf)
        violation = max(rising, falling)
        if violation <= 0.0:
            record[_LAST_MOVE] = 0.0
            return 0.0, violation
        bound = choose(error > 0.0, record[_HIGHEST], -record[_LOWEST])
        excess = choose(bound > 0.0, max(abs(error) - epsilon, 0.0), 0.0)
        loss = excess * excess / (2 * softness) if softness else bound * excess
        gap = loss - dual * (error - softness * dual / 2) + epsilon * abs(dual)
        if self.is_checking:
            return gap, violation
        inverse = record[_INVERSE_CURVATURE]
        aim, reach = dual + pull * inverse + self.momentum * record[_LAST_MOVE], epsilon * inverse
        best = max(aim - reach, 0.0) + min(aim + reach, 0.0)
        record[_DUAL] = best = min(max(best, record[_LOWEST]), record[_HIGHEST])
        record[_LAST_MOVE] = move = best - dual
        self.value += move * (pull - move / inverse / 2) - epsilon * (abs(best) - abs(dual))
        rows.add(row, move, weights)
        weights[last] += move * self.constant
        return gap, violation


class _LogisticDual(_Dual):
    """A row has `p`, its probability of the wrong class, and `w = Σ cost · sign · p · x`."""

    parameters: Floats

    @inline
    def visit(self, rows: _Rows, row: int) -> tuple[float, float]:
        record, weights = self.records[row], self.parameters
        sign, cost, stiffness = record[_LABEL], record[_COST], record[_COST] * record[_NORM]
        margin, logit, old = sign * rows.dot(row, weights), record[_LOGIT], record[_SHARE]
        gap = _softplus(-margin) + old * margin - record[_ENTROPY]
        if self.is_checking:
            return cost * gap, 0.0
        # The best logit solves `logit + stiffness · p = aim`. Mirrored to p ≤ ½, that is convex.
        aim = stiffness * old - margin
        is_mirrored = aim > stiffness / 2
        aim, logit = (stiffness - aim, -logit) if is_mirrored else (aim, logit)
        logit = min(max(logit, aim - stiffness), 0.0, aim)
        for _ in range(_MOST_NEWTON_STEPS):
            share = 1.0 / (1.0 + math.exp(-logit))
            change = (logit + stiffness * share - aim) / (1.0 + stiffness * share * (1.0 - share))
            logit = min(logit - change, 0.0)
            if abs(change) < 0.01:
                break
        share = 1.0 / (1.0 + math.exp(-logit))
        entropy = -math.log1p(-share) - share * logit
        record[_LOGIT], record[_SHARE] = (-logit, 1.0 - share) if is_mirrored else (logit, share)
        move = record[_SHARE] - old
        self.value += cost * (entropy - record[_ENTROPY] - move * (margin + stiffness * move / 2))
        record[_ENTROPY] = entropy
        rows.add(row, sign * cost * move, weights)
        weights[len(weights) - 1] += sign * cost * move * self.constant
        return cost * gap, 0.0


@inline
def _softplus(value: float) -> float:
    return max(value, 0.0) + math.log1p(math.exp(-abs(value)))


class _JointDual(_Dual):
    """Crammer and Singer's: a row has shares of the classes, and `w = Σ cost (true class - shares) x`."""

    parameters: FloatTable  # a row per column
    bids: Floats

    @inline
    def collect_bids(self, rows: _Rows, row: int, label: int) -> None:
        entries = rows.entries(row)
        for first in range(0, len(self.bids), LANES):
            sums = load_doubles(self.parameters[len(self.parameters) - 1], first) + 1.0
            for entry in range(len(entries)):
                line = self.parameters[rows.column_of(row, entry)]
                sums = multiply_add(load_doubles(line, first), entries[entry], sums)
            store_until(self.bids, first, len(self.bids), sums)
        self.bids[label] -= 1.0

    @inline
    def visit(self, rows: _Rows, row: int) -> tuple[float, float]:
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
        if self.is_checking:
            return cost * (highest - mean), rival - least_held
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
                for entry in range(len(rows.entries(row))):
                    self.parameters[rows.column_of(row, entry), label] -= cost * move * rows.entries(row)[entry]
        return cost * (highest - mean), rival - least_held


@jit_entry
def _descend(state: _MarginDual | _LogisticDual | _JointDual, rows: _Rows, most_visits: int, precision: float) -> bool:
    """Sweep on. Return whether the iteration is over: its visits spent, or the gap within `precision`."""
    while most_visits > 0:
        if state.turn == 0 and not state.is_checking:
            state.shuffle()
        n_kept, gap, slack, stop = state.n_kept, 0.0, state.new_slack, min(state.n_active, state.turn + most_visits)
        for turn in range(state.turn, stop):
            state.fetch_ahead(rows, turn)
            row = state.order[turn]
            row_gap, violation = state.visit(rows, row)
            gap, slack = gap + row_gap, max(slack, violation)
            state.order[turn], state.order[n_kept] = state.order[n_kept], row
            n_kept += violation >= -state.slack / 2  # the others rest until the next sweep of all rows
        most_visits -= stop - state.turn + 1
        state.turn, state.n_kept, state.new_gap, state.new_slack = stop, n_kept, state.new_gap + gap, slack
        if stop == state.n_active:
            state.end_sweep(precision)
            if state.is_converged or (state.n_visits <= state.n_active // 2 and not state.is_checking):
                return True
    return False


def _margin_dual(objective: Objective, costs: Floats, norms: Floats, **fields: Any) -> _MarginDual:
    loss, targets = objective.loss, objective.rows.targets
    is_tube, is_squared = isinstance(loss, EpsilonInsensitive), loss.steepest == np.inf
    records, bounds = np.zeros((len(costs), 8)), np.inf if is_squared else costs
    records[:, _GOAL] = targets if is_tube else 2 * targets - 1
    records[:, _LOWEST] = -bounds if is_tube else np.where(targets > 0, 0.0, -bounds)
    records[:, _HIGHEST] = bounds if is_tube else np.where(targets > 0, bounds, 0.0)
    records[:, _SOFTNESS] = is_squared * loss.rounding / np.where(costs > 0, costs, 1.0)
    records[:, _INVERSE_CURVATURE] = 1 / (norms + records[:, _SOFTNESS])
    epsilon = loss.epsilon if is_tube else 0.0
    return _MarginDual(records=records, parameters=objective.zeros()[0], epsilon=epsilon, **fields)


def _logistic_dual(objective: Objective, costs: Floats, norms: Floats, **fields: Any) -> _LogisticDual:
    records = np.column_stack([2 * objective.rows.targets - 1, costs, norms, np.zeros((len(costs), 3))])
    return _LogisticDual(records=records, parameters=objective.zeros()[0], **fields)


def _start_from(state: _LogisticDual, matrix: Matrix, start: FloatTable) -> None:
    """Give each row the probability that those parameters do."""
    records = state.records
    records[:, _LOGIT] = logits = -records[:, _LABEL] * matrix.scores(start[:, :-1], start[:, -1])[0]
    records[:, _SHARE] = shares = expit(logits)
    records[:, _ENTROPY] = entr(shares) + entr(1 - shares)
    factors = records[:, _LABEL] * records[:, _COST] * shares
    weights, total = matrix.weighted_sums(factors[None])[0], factors.sum()
    state.parameters[:-1], state.parameters[-1] = weights, total * state.constant
    state.value = records[:, _COST] @ records[:, _ENTROPY] - (weights @ weights + total**2 * state.constant) / 2


def _joint_dual(objective: Objective, costs: Floats, norms: Floats, **fields: Any) -> _JointDual:
    labels, n_classes = objective.rows.targets, objective.n_outputs
    records = np.column_stack([labels, costs, norms, labels[:, None] == np.arange(n_classes)])
    return _JointDual(records=records, parameters=objective.zeros().T.copy(), bids=np.zeros(n_classes), **fields)


def _rows_of(matrix: Matrix) -> _Rows:
    if isinstance(matrix, SparseMatrix):
        return _Rows(starts=matrix.rows.indptr, columns=matrix.rows.indices, values=matrix.rows.data)
    values, starts = matrix.dense_block(0, matrix.n_rows).ravel(), np.arange(matrix.n_rows + 1) * matrix.n_columns
    return _Rows(starts=starts, columns=np.empty(0, np.int32), values=values)


def dual_steps(objective: Objective, start: FloatTable, precision: float, seed: int) -> Iterator[Step]:
    """For an L2 penalty that includes the intercept, if there is one. Only the log loss can use a `start`."""
    rows, penalty, n_rows = _rows_of(objective.design.matrix), objective.penalty, objective.design.n_rows
    constant, norms = penalty.intercept_scaling**2 if penalty.has_intercept else 0.0, np.empty(n_rows)
    _square_lengths(rows, float(constant), norms)
    if not (np.isfinite(norms).all() and norms.max() < 1e300 / n_rows):
        raise NotFiniteError
    costs, order = objective.weights / penalty.l2, np.flatnonzero(objective.weights)
    make = _joint_dual if objective.n_outputs > 1 else _margin_dual if objective.is_piecewise else _logistic_dual
    state = make(objective, costs, norms, order=order, n_active=len(order), constant=constant, seed=seed)
    if isinstance(state, _LogisticDual) and start.any():
        _start_from(state, objective.design.matrix, start)
    most_visits = 1 + _WORK_PER_CALL // (objective.n_outputs * (len(rows.values) // n_rows + 50))
    least_visits = _LEAST_VISITS * min(1.0, 1000 * n_rows / (len(rows.values) + 1))
    while True:
        checkpoint()
        state.n_visits = max(len(order), int(least_visits))
        while not _descend(state, rows, most_visits, precision):
            checkpoint()
        yield Step(state.parameters.T.reshape(objective.n_outputs, -1), state.is_converged)
