"""Newton's method wholly in one kernel, for any objective on a table that stays in the cache.

On such a table a step takes microseconds, and the interpreter's share would be most of the fit. An L1 penalty makes
the steps proximal, and a corner wraps them in the rounds that `multipliers.py` explains. Parameters are flat here,
and belong to the centred columns.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from soop.engine.linear.any_loss import AnyLoss
from soop.engine.linear.line_search import Trial, next_length
from soop.engine.linear.multipliers import FINEST, SHARP, inner_precision, next_rounding
from soop.engine.linear.objective import Objective, Step
from soop.engine.linear.quadratic import GOAL, GRADIENT, L1, START, Quadratic
from soop.engine.linear.table import Curvature, Table
from soop.engine.losses.base import LossBatch
from soop.engine.losses.classification import Multinomial
from soop.model.linear.matrix import NotFiniteError
from soop.model.linear.products import add_rows, dot_rows
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.vectors import LANES, add_scaled, dot, load_doubles
from soop.runtime.masked import store_until
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.simd import lane_sum, splat

_SCORES, _MOVES, _SHIFTS = range(3)
_MOST_TRIALS = 60
_MOST_ROUNDS = 20  # of the inner problem
_NEGLECTED = 0.1
_WORK_PER_CALL = 2**29  # multiplications, if every row is curved


class _Newton(Struct):
    loss: AnyLoss
    rows: LossBatch  # at the last trial
    table: Table
    curvature: Curvature
    model: Quadratic  # starts at the current parameters
    lines: FloatTable  # three per output: the shifted scores, their moves along the direction, and the shifts
    direction: Floats
    l2: float
    intercept_l2: float
    has_l1: bool
    is_piecewise: bool  # quadratic
    has_corner: bool
    precision: float
    negligible: float
    rounding: float
    finest: float
    share: float = 0.1  # of the objective that the duality gap was
    n_round_steps: int = 0
    loss_value: float = np.nan
    is_converged: bool = False

    @inline
    def part(self, flat: Floats, output: int) -> Floats:
        return flat[output * len(self.table.columns) : (output + 1) * len(self.table.columns)]

    @helper
    def intercept_of(self, line: Floats) -> float:
        return line[len(line) - 1] - dot(self.table.centre, line)

    @helper
    def ridge_product(self, left: Floats, right: Floats) -> float:
        total = 0.0
        for output in range(len(self.rows.scores)):
            one, other = self.part(left, output), self.part(right, output)
            total += self.l2 * dot(one[: len(one) - 1], other)
            total += self.intercept_l2 * self.intercept_of(one) * self.intercept_of(other)
        return total

    @helper
    def lasso_at(self, length: float) -> tuple[float, float]:
        """The L1 penalty along the direction, and its slope."""
        vectors, value, slope = self.model.vectors, 0.0, 0.0
        for index in range(len(self.direction) * self.has_l1):
            move = self.direction[index]
            moved = vectors[START, index] + length * move
            value += vectors[L1, index] * abs(moved)
            slope += vectors[L1, index] * (move if (moved or (-move if length else move)) > 0.0 else -move)
        return value, slope

    @helper
    def loss_at(self, length: float) -> float:
        """Move `rows` along the direction. Return the slope of the loss there."""
        rows, slope = self.rows, 0.0
        for output in range(len(rows.scores)):
            scores, moves = self.lines[3 * output + _SCORES], self.lines[3 * output + _MOVES]
            for first in range(0, len(scores), LANES):
                moved = load_doubles(scores, first) + length * load_doubles(moves, first)
                store_until(rows.scores[output], first, len(scores), moved)
        self.loss_value = self.loss.evaluate(rows, self.rounding)
        for output in range(len(rows.scores)):
            slope += dot(rows.gradients[output], self.lines[3 * output + _MOVES])
        return slope

    @helper
    def project(self, flat: Floats, kind: int) -> None:
        for output in range(len(self.rows.scores)):
            line = self.lines[3 * output + kind]
            for row in range(len(line)):
                line[row] = 0.0
            add_rows(self.table.columns, self.part(flat, output), line)

    @helper
    def find_gradient(self) -> None:
        gradient, last, n_outputs = self.model.vectors[GRADIENT], len(self.table.centre), len(self.rows.scores)
        for output in range(n_outputs):
            slopes, line = self.part(gradient, output), self.part(self.model.vectors[START], output)
            dot_rows(self.table.columns, self.rows.gradients[output], 0.0, slopes)
            pull = self.intercept_l2 * self.intercept_of(line)
            add_scaled(slopes[:last], self.l2, line)
            add_scaled(slopes[:last], -pull, self.table.centre)
            slopes[last] += pull
        # The sum over classes is only rounding error, but no curvature would resist a step along it.
        for column in range(last + 1 if n_outputs > 1 and not self.l2 else 0):
            total, size = 0.0, 1e-300
            for index in range(column, len(gradient), last + 1):
                total, size = total + gradient[index], size + abs(gradient[index])
            for index in range(column, len(gradient), last + 1):
                gradient[index] -= total * (abs(gradient[index]) / size)

    @helper
    def find_hessian(self) -> None:
        hessian, centre, last = self.model.hessian, self.table.centre, len(self.table.centre)
        self.curvature.fill(self.table, self.rows.hessians, hessian)
        pin = 0.0  # holds the sum of free intercepts, which changes nothing
        for index in range(last, len(hessian) if len(self.rows.scores) > 1 and not self.intercept_l2 else 0, last + 1):
            pin += hessian[index, index] / len(self.rows.scores) ** 2
        for index in range(len(hessian)):
            output, column = divmod(index, last + 1)
            line = self.part(hessian[index], output)
            pull = self.intercept_l2 * (-centre[column] if column < last else 1.0)
            add_scaled(line[:last], -pull, centre)
            line[last] += pull
            if column < last:
                line[column] += self.l2
            for other in range(last, len(hessian) if column == last else 0, last + 1):
                hessian[index, other] += pin
            if line[column] == 0.0 and (column < last or self.table.constant):
                line[column] = 1e-12

    @helper
    def search(self, start: Trial, ridge: float) -> float:
        """The length of a step near the line's minimum, with `rows` left there. An L1 step is whole if it can be."""
        parameters = self.model.vectors[START]
        tilt, bend = self.ridge_product(parameters, self.direction), self.ridge_product(self.direction, self.direction)
        short, long, length = start, Trial(np.inf, np.inf, np.inf), 1.0
        for _ in range(_MOST_TRIALS):
            slope = self.loss_at(length) + tilt + length * bend
            lasso, lasso_slope = self.lasso_at(length)
            value = self.loss_value + ridge + length * (tilt + length * bend / 2) + lasso
            trial = Trial(length, value, slope + lasso_slope)
            descends = trial.slope <= 0.0 or value <= start.value + 1e-4 * length * start.slope
            is_close = abs(trial.slope) <= -0.2 * start.slope
            is_close |= self.has_l1 and (length == 1.0 or short.length > 0.8 * long.length)
            if (descends and is_close) or (-start.slope <= 1e-14 * start.value and value <= start.value * (1 + 1e-14)):
                return length
            short, long = (trial, long) if trial.slope < 0.0 else (short, trial)
            length = next_length(short, long)
        self.loss_at(short.length)
        return short.length

    @helper
    def is_level(self, precision: float) -> bool:
        """As `Objective.is_level`."""
        vectors, steepest, sizes = self.model.vectors, 0.0, splat(0.0, LANES)
        for index in range(len(self.direction)):
            value, slope, l1 = vectors[START, index], vectors[GRADIENT, index], vectors[L1, index]
            steepest = max(steepest, abs(slope + math.copysign(l1, value)) if value else abs(slope) - l1)
        for output in range(len(self.rows.scores)):
            for first in range(0, len(self.rows.targets), LANES):
                sizes += abs(load_doubles(self.rows.gradients[output], first))
        return steepest <= math.sqrt(precision) / 3 * lane_sum(sizes)

    @helper
    def most_left(self) -> float:
        """A bound on what is left to gain, from the curvature of an L2 penalty on everything."""
        total, centre = 0.0, self.table.centre
        for output in range(len(self.rows.scores)):
            slopes = self.part(self.model.vectors[GRADIENT], output)
            last = slopes[len(centre)]
            for column in range(len(centre)):
                total += (slopes[column] + last * centre[column]) ** 2 / self.l2
            total += last * last / self.intercept_l2 if last else 0.0
        return total / 2

    @helper
    def step(self, precision: float) -> bool:
        """Return whether the objective, with its corner as round as it is now, is within `precision` of its minimum."""
        model, parameters, before = self.model, self.model.vectors[START], self.loss_value
        self.find_hessian()
        model.begin()
        if not self.has_l1:
            model.solve_support()
        for _ in range(_MOST_ROUNDS * self.has_l1):
            if model.improve():
                break
        for index in range(len(parameters)):
            self.direction[index] = model.vectors[GOAL, index] - parameters[index]
        self.project(self.direction, _MOVES)
        ridge, (lasso, lasso_slope) = self.ridge_product(parameters, parameters) / 2, self.lasso_at(0.0)
        start = Trial(0.0, before + ridge + lasso, dot(model.vectors[GRADIENT], self.direction) + lasso_slope)
        length = self.search(start, ridge) if start.slope < 0.0 else 0.0
        add_scaled(parameters, length, self.direction)
        for output in range(len(self.rows.scores)):
            add_scaled(self.lines[3 * output + _SCORES], length, self.lines[3 * output + _MOVES])
        self.find_gradient()
        if length < 0.3:  # perhaps for want of a row that is far out
            self.curvature.neglected /= 30
        value = self.loss_value + self.ridge_product(parameters, parameters) / 2 + self.lasso_at(0.0)[0]
        gain, allowed = abs(start.slope) * max(1.0, length) / 2, precision * value
        if value <= self.negligible or (value >= start.value and (gain <= 1e-9 * value or not length)):
            return True
        if self.is_piecewise and self.l2 and self.most_left() <= allowed * (1.0 if self.has_corner else 1e-3):
            return True
        return gain <= allowed * (1e-4 if self.has_corner else 1.0) and self.is_level(precision)

    @helper
    def next_round(self) -> bool:
        """Return whether the duality gap is closed. Otherwise shift the scores anew and sharpen the corner."""
        rows, bound, n_rows = self.rows, self.loss_value, len(self.rows.targets)
        sharper = next_rounding(self.rounding, self.n_round_steps, self.finest)
        for output in range(len(rows.scores)):
            scores, shifts = self.lines[3 * output + _SCORES], self.lines[3 * output + _SHIFTS]
            sums = splat(0.0, LANES)
            for first in range(0, n_rows, LANES):
                gradients, old = load_doubles(rows.gradients[output], first), load_doubles(shifts, first)
                slopes = gradients / (rows.load_weights(first, n_rows) + 1e-300) if len(rows.weights) else gradients
                sums += gradients * (self.rounding / 2 * slopes - old)
                plain = load_doubles(scores, first) - old
                store_until(rows.scores[output], first, n_rows, plain)
                store_until(shifts, first, n_rows, sharper * slopes)
                store_until(scores, first, n_rows, plain + sharper * slopes)
            bound += lane_sum(sums)
        value, parameters = self.loss.evaluate(rows, SHARP), self.model.vectors[START]
        total = value + self.ridge_product(parameters, parameters) / 2
        if self.share <= 30 * self.precision and value - bound <= self.precision * total:
            return True
        self.share = min(self.share, (value - bound) / total if total else 0.0)
        self.rounding, self.n_round_steps = sharper, 0
        self.loss_at(0.0)
        self.find_gradient()
        return False


@jit_entry
def _advance(state: _Newton, n_steps: int, result: FloatTable) -> int:
    """Return the steps taken. `result` holds the parameters for the true columns, before the first call and after."""
    parameters, last = state.model.vectors[START], len(state.table.centre)
    if np.isnan(state.loss_value):
        for output in range(len(result)):
            line = state.part(parameters, output)
            for column in range(last + 1):
                line[column] = result[output, column]
            line[last] += dot(state.table.centre, line)
        state.project(parameters, _SCORES)
        state.loss_at(0.0)
        state.find_gradient()
    count = 0
    while count < n_steps and not (state.is_converged or np.isnan(state.model.gain)):
        count, state.n_round_steps = count + 1, state.n_round_steps + 1
        precision = inner_precision(state.share, state.precision) if state.has_corner else state.precision
        state.is_converged = state.step(precision) and (not state.has_corner or state.next_round())
    for output in range(len(result)):
        line = state.part(parameters, output)
        for column in range(last):
            result[output, column] = line[column]
        result[output, last] = state.intercept_of(line)
    return count


def compiled_steps(
    objective: Objective, start: FloatTable, precision: float, stride: Callable[[], int]
) -> Iterator[Step]:
    """`stride` tells how many iterations may pass before the next one is yielded."""
    loss, penalty, size = objective.loss, objective.penalty, start.size
    is_centred = objective.has_free_intercept if penalty.l1 else penalty.has_intercept
    table = objective.design.table(is_centred=is_centred, has_intercept=penalty.has_intercept)
    model = Quadratic.around(np.empty((size, size)), 1e-14 if penalty.l1 else 0.0 if penalty.l2 else 1e-11)
    if penalty.l1:
        model.vectors[L1].reshape(start.shape)[:] = objective.l1
    rounding = loss.rounding if objective.is_piecewise else 0.0
    state = _Newton(
        loss=objective.any_loss,
        rows=objective.rows,
        table=table,
        curvature=Curvature.on(table, len(start), _NEGLECTED * (type(loss) is Multinomial)),
        model=model,
        lines=np.zeros((3 * len(start), len(table.rows))),
        direction=np.zeros(size),
        l2=penalty.l2,
        intercept_l2=objective.l2[-1] * penalty.has_intercept,
        has_l1=penalty.l1 > 0,
        is_piecewise=objective.is_piecewise,
        has_corner=objective.has_corner,
        precision=precision,
        negligible=objective.negligible_value(precision),
        rounding=rounding,
        finest=FINEST * rounding,
    )
    most = 1 + _WORK_PER_CALL // ((size + 30) ** 2 * (len(table.rows) + size))
    parameters = start.copy()
    while True:
        checkpoint()
        count = _advance(state, min(most, stride()), parameters)
        if not math.isfinite(state.loss_value + model.gain):
            raise NotFiniteError
        yield Step(parameters, state.is_converged, count)
