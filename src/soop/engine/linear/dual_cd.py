"""Dual coordinate descent with shrinking, for a linear model with an L2 penalty.

The coefficients are a weighted sum of the rows, ``coef = dual_coef @ X``, and each update optimizes one row's dual
variables. This is the quickest method when the rows are few or nearly orthogonal, as with text. It stops on the
duality gap. A row's *cost* is its weight divided by the L2 strength, which is LIBLINEAR's ``C``.

- Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), A dual coordinate descent method for large-scale linear SVM.
- Yu, Huang and Lin (2011), Dual coordinate descent methods for logistic regression and maximum entropy models.
- Keerthi, Sundararajan, Chang, Hsieh and Lin (2008), A sequential dual method for large scale multi-class linear SVMs.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import entr, expit

from soop.engine.linear.objective import Objective, Step
from soop.engine.losses.margin import EpsilonInsensitive
from soop.model.linear.matrix import NotFiniteError, SparseMatrix
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.intrinsics import choose, prefetch
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.linalg.vectors import LANES, dot, load_doubles
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.random import keyed_below
from soop.runtime.simd import multiply_add, store_until

_MIN_UPDATES = 2000  # in an iteration, which otherwise has as many as there are rows
_WORK_PER_CALL = 2**26  # entries
_PREFETCH_ROWS = 3
_MOMENTUM = 0.35  # it saves a quarter of the sweeps on text, where 0.65 diverges
_MAX_NEWTON_STEPS = 100

# The columns of `records` in the SVM's dual, and in the other two.
_TARGET, _LOWER, _UPPER, _RIDGE, _INVERSE_HESSIAN, _BETA, _LAST_STEP = range(7)
_LABEL, _COST, _SQUARED_NORM, _P, _LOGIT, _ENTROPY = range(6)


@jit_entry
def _squared_norms(X: Compressed, squared_scaling: float, norms: Floats) -> None:
    for row in range(len(norms)):
        norms[row] = max(dot(X.data_of(row), X.data_of(row)) + squared_scaling, 1e-100)


class _Dual(Struct):
    """The state that all the duals share. A subclass has a method `update`, which optimizes one row's variables.

    It returns the row's part of the duality gap and its KKT violation, which is negative if a bound holds the row.
    """

    X: Compressed
    records: FloatTable  # a row's numbers lie side by side, because rows are visited in random order
    order: Ints  # the active rows come first
    n_active: int
    squared_scaling: float  # the square of the constant column that stands for the intercept
    seed: int
    value: float = 0.0  # of the dual, which is a lower bound on the objective
    last_value: float = 0.0
    gap: float = np.inf  # in the last sweep of all rows, with each row as it was when visited
    max_violation: float = np.inf  # in the last sweep
    n_updates_left: int = 0  # in this iteration
    is_checking_gap: bool = False  # if so, this sweep changes nothing, so that its gap is exact
    is_converged: bool = False
    n_sweeps: int = 0
    momentum: float = 0.0  # the fraction of a row's last step that it repeats
    # The sweep in progress:
    n_visited: int = 0
    n_kept: int = 0
    new_gap: float = 0.0
    new_max_violation: float = 0.0

    @inline
    def score(self, row: int, parameters: Floats) -> float:
        return parameters[len(parameters) - 1] + self.X.dot(row, parameters)

    @inline
    def add_row(self, row: int, scale: float, parameters: Floats) -> None:
        self.X.add_to(row, scale, parameters)
        parameters[len(parameters) - 1] += scale * self.squared_scaling

    @inline
    def shuffle(self) -> None:
        self.seed += 1
        for turn in range(self.n_active):
            place = keyed_below(self.seed, turn, turn + 1)
            self.order[turn], self.order[place] = self.order[place], self.order[turn]

    @inline
    def prefetch_rows(self, turn: int) -> None:
        X, last = self.X, self.n_active - 1
        far, near = self.order[min(turn + 2 * _PREFETCH_ROWS, last)], self.order[min(turn + _PREFETCH_ROWS, last)]
        prefetch(X.indptr, far)
        prefetch(self.records[far], 0)
        for entry in range(X.indptr[near], min(X.indptr[near] + 48, X.indptr[near + 1]), 8):
            prefetch(X.data, entry)
            if len(X.indices):
                prefetch(X.indices, entry)

    @inline
    def end_sweep(self, rtol: float) -> None:
        has_seen_all, gap = self.n_active == len(self.order), self.new_gap
        self.n_updates_left -= self.n_active + 1
        if self.n_sweeps == 3:
            self.momentum = _MOMENTUM
        if self.value < self.last_value:
            self.momentum *= 0.5
        self.n_sweeps, self.last_value = self.n_sweeps + 1, self.value
        self.max_violation, self.n_active = self.new_max_violation, self.n_kept
        self.n_visited, self.n_kept, self.new_gap, self.new_max_violation = 0, 0, 0.0, 0.0
        if has_seen_all:
            self.gap, self.is_converged = gap, self.is_checking_gap and gap <= rtol * self.value
            self.is_checking_gap = not self.is_checking_gap and gap <= rtol * self.value
        if self.is_checking_gap or (not has_seen_all and gap <= max(rtol * self.value / 2, self.gap / 100)):
            self.n_active = len(self.order)


class _SvmDual(_Dual):
    """The dual of a classifier or a regressor. With ``coef = beta @ X`` and ``lower <= beta <= upper``, it minimizes::

    coef @ coef / 2 + sum(ridge * beta**2 / 2 - target * beta + epsilon * abs(beta))
    """

    parameters: Floats
    epsilon: float

    @inline
    def update(self, row: int) -> tuple[float, float]:
        record, epsilon = self.records[row], self.epsilon
        beta, ridge = record[_BETA], record[_RIDGE]
        error = record[_TARGET] - self.score(row, self.parameters)
        descent = error - ridge * beta
        upward = choose(beta < record[_UPPER], descent - choose(beta >= 0.0, epsilon, -epsilon), -np.inf)
        downward = choose(beta > record[_LOWER], -descent - choose(beta <= 0.0, epsilon, -epsilon), -np.inf)
        violation = max(upward, downward)
        if violation <= 0.0:
            record[_LAST_STEP] = 0.0
            return 0.0, violation
        bound = choose(error > 0.0, record[_UPPER], -record[_LOWER])
        excess = choose(bound > 0.0, max(abs(error) - epsilon, 0.0), 0.0)
        loss = excess * excess / (2 * ridge) if ridge else bound * excess
        gap = loss - beta * (error - ridge * beta / 2) + epsilon * abs(beta)
        if self.is_checking_gap:
            return gap, violation
        inverse = record[_INVERSE_HESSIAN]
        new, threshold = beta + descent * inverse + self.momentum * record[_LAST_STEP], epsilon * inverse
        new = max(new - threshold, 0.0) + min(new + threshold, 0.0)
        record[_BETA] = new = min(max(new, record[_LOWER]), record[_UPPER])
        record[_LAST_STEP] = step = new - beta
        self.value += step * (descent - step / inverse / 2) - epsilon * (abs(new) - abs(beta))
        self.add_row(row, step, self.parameters)
        return gap, violation


class _LogisticDual(_Dual):
    """A row's variable ``p`` is its probability of the wrong class, and ``coef = (cost * sign * p) @ X``."""

    parameters: Floats

    @inline
    def update(self, row: int) -> tuple[float, float]:
        record = self.records[row]
        sign, cost, hessian = record[_LABEL], record[_COST], record[_COST] * record[_SQUARED_NORM]
        margin, logit, old = sign * self.score(row, self.parameters), record[_LOGIT], record[_P]
        loss = max(-margin, 0.0) + math.log1p(math.exp(-abs(margin)))
        gap = cost * (loss + old * margin - record[_ENTROPY])
        if self.is_checking_gap:
            return gap, 0.0
        # Newton's method solves `logit + hessian * p = target`. It is convex for p <= 1/2, so p may stand for 1 - p.
        target = hessian * old - margin
        is_flipped = target > hessian / 2
        if is_flipped:
            target, logit = hessian - target, -logit
        logit = min(max(logit, target - hessian), 0.0, target)
        for _ in range(_MAX_NEWTON_STEPS):
            p = 1.0 / (1.0 + math.exp(-logit))
            change = (logit + hessian * p - target) / (1.0 + hessian * p * (1.0 - p))
            logit = min(logit - change, 0.0)
            if abs(change) < 0.01:
                break
        p = 1.0 / (1.0 + math.exp(-logit))
        entropy = -math.log1p(-p) - p * logit
        record[_LOGIT], record[_P] = (-logit, 1.0 - p) if is_flipped else (logit, p)
        step = record[_P] - old
        self.value += cost * (entropy - record[_ENTROPY] - step * (margin + hessian * step / 2))
        record[_ENTROPY] = entropy
        self.add_row(row, sign * cost * step, self.parameters)
        return gap, 0.0


class _CrammerSingerDual(_Dual):
    """A row's variables ``p`` are a distribution over the classes, and ``coef = (cost * (onehot(y) - p)).T @ X``."""

    parameters: FloatTable  # transposed, so that the classes of a column lie side by side
    scores: Floats  # of the current row, plus 1 for each wrong class

    @inline
    def compute_scores(self, row: int, label: int) -> None:
        values = self.X.data_of(row)
        for first in range(0, len(self.scores), LANES):
            sums = load_doubles(self.parameters[len(self.parameters) - 1], first) + 1.0
            for entry in range(len(values)):
                coef = load_doubles(self.parameters[self.X.position(row, entry)], first)
                sums = multiply_add(coef, values[entry], sums)
            store_until(self.scores, first, len(self.scores), sums)
        self.scores[label] -= 1.0

    @inline
    def update(self, row: int) -> tuple[float, float]:
        record, scores, values = self.records[row], self.scores, self.X.data_of(row)
        p, cost, hessian = record[_P:], record[_COST], record[_COST] * record[_SQUARED_NORM]
        self.compute_scores(row, int(record[_LABEL]))
        highest, highest_up, lowest_down, mean = -np.inf, -np.inf, np.inf, 0.0
        for label in range(len(scores)):
            highest, mean = max(highest, scores[label]), mean + p[label] * scores[label]
            highest_up = max(highest_up, choose(p[label] < 1.0, scores[label], -np.inf))
            lowest_down = min(lowest_down, choose(p[label] > 0.0, scores[label], np.inf))
        gap, violation = cost * (highest - mean), highest_up - lowest_down
        if violation <= 0.0:
            return 0.0, violation
        if self.is_checking_gap:
            return gap, violation
        threshold, count, previous_count = -np.inf, len(scores) + 1, len(scores) + 2
        while count < previous_count:  # Michelot's projection onto the simplex
            previous_count, count, total = count, 0, -1.0
            for label in range(len(scores)):
                free = p[label] + (scores[label] - highest) / hessian
                count, total = count + (free > threshold), total + choose(free > threshold, free, 0.0)
            threshold = total / count
        for label in range(len(scores)):
            new = max(p[label] + (scores[label] - highest) / hessian - threshold, 0.0)
            new = 1.0 if new and count == 1 else new
            step, p[label] = new - p[label], new
            if step != 0.0:
                self.value += cost * step * (scores[label] - highest - hessian * step / 2)
                self.parameters[len(self.parameters) - 1, label] -= cost * step * self.squared_scaling
                for entry in range(len(values)):
                    self.parameters[self.X.position(row, entry), label] -= cost * step * values[entry]
        return gap, violation


@jit_entry
def _sweep(dual: _SvmDual | _LogisticDual | _CrammerSingerDual, max_updates: int, rtol: float) -> bool:
    """Continue for at most `max_updates`. Return whether the iteration has used its updates or has converged."""
    while max_updates > 0:
        if dual.n_visited == 0 and not dual.is_checking_gap:
            dual.shuffle()
        n_kept, gap, max_violation = dual.n_kept, 0.0, dual.new_max_violation
        stop = min(dual.n_active, dual.n_visited + max_updates)
        for turn in range(dual.n_visited, stop):
            dual.prefetch_rows(turn)
            row = dual.order[turn]
            row_gap, violation = dual.update(row)
            gap, max_violation = gap + row_gap, max(max_violation, violation)
            dual.order[turn], dual.order[n_kept] = dual.order[n_kept], row
            n_kept += violation >= -dual.max_violation / 2  # shrinking: the others wait for a sweep of all rows
        max_updates -= stop - dual.n_visited + 1
        dual.n_visited, dual.n_kept, dual.new_gap, dual.new_max_violation = (
            stop,
            n_kept,
            dual.new_gap + gap,
            max_violation,
        )
        if stop == dual.n_active:
            dual.end_sweep(rtol)
            if dual.is_converged or (dual.n_updates_left <= dual.n_active // 2 and not dual.is_checking_gap):
                return True
    return False


def _svm_dual(objective: Objective, costs: Floats, norms: Floats, **fields: Any) -> _SvmDual:
    loss, targets, records = objective.loss, objective.batch.targets, np.zeros((len(costs), 8))
    bounds = costs if objective.is_nonsmooth else np.inf
    if isinstance(loss, EpsilonInsensitive):
        records[:, _TARGET], records[:, _LOWER], records[:, _UPPER] = targets, -bounds, bounds
    else:
        records[:, _TARGET] = 2 * targets - 1
        records[:, _LOWER], records[:, _UPPER] = np.where(targets > 0, 0.0, -bounds), np.where(targets > 0, bounds, 0.0)
    if not objective.is_nonsmooth:
        records[:, _RIDGE] = loss.smoothing / np.where(costs > 0, costs, 1.0)
    records[:, _INVERSE_HESSIAN] = 1 / (norms + records[:, _RIDGE])
    return _SvmDual(records=records, parameters=objective.zeros()[0], epsilon=getattr(loss, "epsilon", 0.0), **fields)


def _logistic_dual(
    objective: Objective, start: FloatTable, costs: Floats, norms: Floats, **fields: Any
) -> _LogisticDual:
    matrix, signs = objective.design.matrix, 2 * objective.batch.targets - 1
    records = np.column_stack([signs, costs, norms, np.zeros((len(costs), 3))])
    dual = _LogisticDual(records=records, parameters=objective.zeros()[0], **fields)
    if start.any():  # each row begins with the probability that `start` gives it
        records[:, _LOGIT] = logits = -signs * matrix.scores(start[:, :-1], start[:, -1])[0]
        records[:, _P] = p = expit(logits)
        records[:, _ENTROPY] = entr(p) + entr(1 - p)
        dual_coef = signs * costs * p
        coef, total = matrix.weighted_sums(dual_coef[None])[0], dual_coef.sum()
        dual.parameters[:-1], dual.parameters[-1] = coef, total * dual.squared_scaling
        dual.value = costs @ records[:, _ENTROPY] - (coef @ coef + total**2 * dual.squared_scaling) / 2
    return dual


def _make_dual(objective: Objective, start: FloatTable, seed: int) -> _SvmDual | _LogisticDual | _CrammerSingerDual:
    matrix, penalty, n_rows = objective.design.matrix, objective.penalty, objective.design.n_rows
    X = matrix.rows if isinstance(matrix, SparseMatrix) else Compressed.from_dense(matrix.dense_block(0, n_rows))
    squared_scaling, norms = float(penalty.intercept_scaling) ** 2 if penalty.has_intercept else 0.0, np.empty(n_rows)
    _squared_norms(X, squared_scaling, norms)
    if not (np.isfinite(norms).all() and norms.max() < 1e300 / n_rows):
        raise NotFiniteError
    costs, order = objective.weights / penalty.l2, np.flatnonzero(objective.weights)
    fields: dict[str, Any] = {"X": X, "order": order, "n_active": len(order), "seed": seed}
    fields["squared_scaling"] = squared_scaling
    if objective.n_outputs > 1:
        labels, scores = objective.batch.targets, np.zeros(objective.n_outputs)
        records = np.column_stack([labels, costs, norms, labels[:, None] == np.arange(objective.n_outputs)])
        return _CrammerSingerDual(records=records, parameters=objective.zeros().T.copy(), scores=scores, **fields)
    if objective.is_svm:
        return _svm_dual(objective, costs, norms, **fields)
    return _logistic_dual(objective, start, costs, norms, **fields)


def dual_cd_steps(objective: Objective, start: FloatTable, rtol: float, seed: int) -> Iterator[Step]:
    """Yield after about one update per row. Any intercept must be penalized, and only the log loss uses `start`."""
    dual = _make_dual(objective, start, seed)
    n_rows, n_values = objective.design.n_rows, len(dual.X.data)
    max_updates = 1 + _WORK_PER_CALL // (objective.n_outputs * (n_values // n_rows + 50))
    min_updates = int(_MIN_UPDATES * min(1.0, 1000 * n_rows / (n_values + 1)))
    while True:
        checkpoint()
        dual.n_updates_left = max(len(dual.order), min_updates)
        while not _sweep(dual, max_updates, rtol):
            checkpoint()
        yield Step(dual.parameters.T.reshape(objective.n_outputs, -1), dual.is_converged)
