"""Proximal Newton steps, for a smooth loss with an L1 or elastic-net penalty.

Each step minimises a quadratic model plus the penalty by coordinate descent: on the Hessian where that is
affordable, and otherwise on the columns themselves.
"""

from collections.abc import Iterator

import numpy as np

from soop.engine.linear.cholesky import cholesky, solve_factored
from soop.engine.linear.objective import Objective, Point, Step, centred_gradient
from soop.model.linear.matrix import SparseMatrix
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.kernel import inline, kernel
from soop.runtime.random import keyed_below
from soop.runtime.span import span
from soop.runtime.struct import Struct
from soop.runtime.threads import checkpoint

_MOST_GRAM_PARAMETERS = 1500
_DEAREST_HESSIAN = 60  # passes
_MOST_ROUNDS = 100
_STEP_POWERS = np.linspace(0, 1, 5)[:, None]
# A model counts as solved once a round gains this share of all rounds so far.
_HESSIAN_SHARE, _COLUMN_SHARE = 1e-3, 1e-2


@inline
def _best_value(value: float, slope: float, curvature: float, l1: float) -> float:
    """The soft threshold."""
    pull = curvature * value - slope
    return (max(pull - l1, 0.0) + min(pull + l1, 0.0)) / curvature if curvature > 0.0 else value


@kernel
def _sweep_hessian(hessian: FloatTable, slopes: Floats, values: Floats, l1: Floats, n_sweeps: int) -> None:
    for _ in range(n_sweeps):
        for index in range(len(values)):
            line = span(hessian)[index]
            best = _best_value(values[index], slopes[index], line[index], l1[index])
            move = best - values[index]
            if move != 0.0:
                values[index] = best
                for other in range(len(line)):
                    span(slopes)[other] += move * line[other]


class _HessianModel:
    def __init__(self, objective: Objective) -> None:
        self._objective, design = objective, objective.design
        self._centre = design.centre if objective.has_free_intercept else np.zeros(design.n_columns)
        self._l1, self._l2 = np.tile(objective.l1, objective.n_outputs), np.tile(objective.l2, objective.n_outputs)

    def minimise(self, point: Point) -> FloatTable:
        objective, l1 = self._objective, self._l1
        hessian, width = objective.loss_hessian(self._centre), len(objective.l2)
        diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
        diagonal += self._l2
        diagonal += np.where(diagonal > 0, 1e-14 * diagonal, 1e-12)
        if not objective.penalty.has_intercept:
            diagonal[width - 1 :: width] = 0.0
        start, values = point.parameters.ravel(), point.parameters.flatten()
        gradient = centred_gradient(point.gradient, self._centre).ravel()
        slopes, gain = gradient.copy(), 0.0
        for _ in range(_MOST_ROUNDS):
            checkpoint()
            _sweep_hessian(hessian, slopes, values, l1, 5 + len(values) // 30)
            while not self._solve_support(hessian, slopes, values):
                checkpoint()
            before, gain = gain, l1 @ (abs(start) - abs(values)) - (values - start) @ (gradient + slopes) / 2
            if gain - before <= _HESSIAN_SHARE * gain or gain <= 0:
                break
        goal = values.reshape(point.parameters.shape)
        goal[:, -1] -= (goal - point.parameters)[:, :-1] @ self._centre
        return goal

    def _solve_support(self, hessian: FloatTable, slopes: Floats, values: Floats) -> bool:
        """Head for the minimum among points of the same signs, which sweeps alone near slowly on correlated columns.

        Returns False if a value reached 0 on the way, which leaves a smaller support to try.
        """
        support = np.flatnonzero(((values != 0) | (self._l1 == 0)) & (hessian.diagonal() > 0))
        if not len(support):
            return True
        lines, signs = hessian.take(support, axis=0), np.sign(values[support]) * self._l1[support]
        square = lines.take(support, axis=1)
        moves = -solve_factored(cholesky(square, 1e-14), slopes[support] + signs)
        old = values[support]
        crossing = np.flatnonzero(signs * (old + moves) < 0)
        if len(crossing):
            # Stopping each value at 0 usually gains most. Stopping all where the first reaches 0 is sure to gain.
            shares = -old[crossing] / moves[crossing]
            choices = shares.min() ** _STEP_POWERS * moves
            choices[:, crossing] = np.where(
                abs(choices[:, crossing]) < abs(old[crossing]) * (1 - 1e-12), choices[:, crossing], -old[crossing]
            )
            moves = choices[((slopes[support] + signs + choices @ square / 2) * choices).sum(axis=1).argmin()]
        values[support] += moves
        slopes += moves @ lines
        return not len(crossing) or bool(values[support].all())


class _Columns(Struct):
    """The matrix in CSC form with a last column of ones, and a quadratic model on it."""

    starts: Ints
    rows: Int32s  # empty if every entry is stored
    entries: Floats
    l1: Floats
    l2: Floats
    masses: FloatTable
    couplings: Floats  # per row, 1 over its total mass; empty if there is one output
    gradient: FloatTable  # of the loss alone
    curvatures: FloatTable  # 0 until first needed
    values: FloatTable
    pulls: FloatTable  # the change in each score, times its mass
    mean_moves: Floats  # the mean change of a row's scores, by mass

    @inline
    def entries_of(self, column: int) -> Floats:
        return self.entries[self.starts[column] : self.starts[column + 1]]

    @inline
    def row_of(self, first: int, entry: int) -> int:
        return self.rows[first + entry] if len(self.rows) else entry


@kernel(reassociate=True)
def _sweep_columns(model: _Columns, active: Ints, seed: int) -> tuple[float, int]:
    """Visit the active parameters in a random order. Return the gain, and how many stay active at the front."""
    gain, n_kept, is_coupled = 0.0, 0, len(model.couplings) > 0
    mean_moves, is_plain = model.mean_moves, not (is_coupled or len(model.rows))  # plain loops compile to vectors
    for turn in range(len(active)):
        place = turn + keyed_below(seed, turn, len(active) - turn)
        index, active[place] = active[place], active[turn]
        output, column = divmod(index, len(model.l1)) if is_coupled else (0, index)
        masses, pulls, value = model.masses[output], model.pulls[output], model.values[output, column]
        first, entries, l1 = model.starts[column], model.entries_of(column), model.l1[column]
        slope = model.gradient[output, column] + model.l2[column] * value
        if is_plain:
            for row in range(len(entries)):
                slope += entries[row] * pulls[row]
        else:
            for entry in range(len(entries)):
                row = model.row_of(first, entry)
                slope += entries[entry] * (pulls[row] - masses[row] * mean_moves[row] if is_coupled else pulls[row])
        if value != 0.0 or abs(slope) >= 0.9 * l1:
            active[n_kept] = index
            n_kept += 1
        if value == 0.0 and abs(slope) <= l1:
            continue
        curvature = model.curvatures[output, column]
        if curvature == 0.0:
            curvature = model.l2[column] + 1e-12
            for entry in range(len(entries)):
                row = model.row_of(first, entry)
                share = 1.0 - masses[row] * model.couplings[row] if is_coupled else 1.0
                curvature += entries[entry] * entries[entry] * masses[row] * share
            model.curvatures[output, column] = curvature
        model.values[output, column] = best = _best_value(value, slope, curvature, l1)
        move = best - value
        gain += l1 * (abs(value) - abs(best)) - move * (slope + curvature * move / 2)
        if is_plain:
            for row in range(len(entries)):
                pulls[row] += move * entries[row] * masses[row]
        else:
            for entry in range(len(entries)):
                row = model.row_of(first, entry)
                pull = move * entries[entry] * masses[row]
                pulls[row] += pull
                if is_coupled:
                    mean_moves[row] += pull * model.couplings[row]
    return gain, n_kept


class _ColumnModel:
    def __init__(self, objective: Objective, seed: int) -> None:
        self._objective, self._seed = objective, seed
        matrix, n_rows = objective.design.matrix, objective.design.n_rows
        self._centre = np.zeros(matrix.n_columns)
        if isinstance(matrix, SparseMatrix):
            columns = matrix.as_scipy.tocsc()
            self._starts = np.append(columns.indptr, columns.nnz + n_rows).astype(np.int64)
            self._rows = np.concatenate([columns.indices, np.arange(n_rows)], dtype=np.int32)
            self._entries = np.concatenate([columns.data, np.ones(n_rows)])
        else:
            self._centre = objective.design.moments[0] if objective.has_free_intercept else self._centre
            lines = np.ones((matrix.n_columns + 1, n_rows))
            np.subtract(matrix.values.T, self._centre[:, None], out=lines[:-1])
            self._starts, self._rows, self._entries = (
                np.arange(len(lines) + 1) * n_rows,
                np.empty(0, np.int32),
                lines.ravel(),
            )

    def minimise(self, point: Point) -> FloatTable:
        objective, masses = self._objective, self._objective.masses()
        gradient = centred_gradient(point.gradient, self._centre)
        wanted = (point.parameters != 0) | (abs(gradient) >= objective.l1)
        wanted[:, -1] = objective.penalty.has_intercept
        model = _Columns(
            starts=self._starts,
            rows=self._rows,
            entries=self._entries,
            l1=objective.l1,
            l2=objective.l2,
            masses=masses,
            couplings=1 / np.maximum(masses.sum(axis=0), 1e-300) if len(masses) > 1 else np.empty(0),
            gradient=gradient - objective.l2 * point.parameters,
            values=point.parameters.copy(),
            curvatures=np.zeros(gradient.shape),
            pulls=np.zeros(masses.shape),
            mean_moves=np.zeros(masses.shape[1]),
        )
        active, total = np.flatnonzero(wanted), 0.0
        for _ in range(_MOST_ROUNDS):
            checkpoint()
            self._seed += 1
            gain, n_kept = _sweep_columns(model, active, self._seed)
            total, active = total + gain, active[:n_kept]
            if gain <= _COLUMN_SHARE * total:
                break
        model.values[:, -1] -= (model.values - point.parameters)[:, :-1] @ self._centre
        return model.values


def lasso_steps(objective: Objective, start: FloatTable, precision: float, seed: int) -> Iterator[Step]:
    def penalty(parameters: FloatTable) -> float:
        return float((abs(parameters) @ objective.l1).sum())

    point, design = objective.at(start), objective.design
    negligible = objective.negligible_value(precision)
    is_affordable = start.size <= _MOST_GRAM_PARAMETERS and objective.passes_per_hessian() <= _DEAREST_HESSIAN
    is_tall = design.n_rows >= design.n_columns or start.size <= 200
    model = _HessianModel(objective) if is_affordable and is_tall else _ColumnModel(objective, seed)
    while True:
        goal, value = model.minimise(point), point.value + penalty(point.parameters)
        direction = goal - point.parameters
        promise = point.value - value + penalty(goal) + float(np.vdot(point.gradient, direction))
        for length in 0.5 ** np.arange(50):
            trial = objective.at(goal if length == 1 else point.parameters + length * direction)
            if trial.value + penalty(trial.parameters) <= value * (1 + 1e-14) + 0.01 * length * promise:
                break
        is_stalled = trial.value + penalty(trial.parameters) >= value and -promise <= 1e-9 * value
        point = trial
        is_near = -promise <= precision * value and objective.is_level(point, precision)
        yield Step(point.parameters, is_stalled or is_near or value <= negligible)
