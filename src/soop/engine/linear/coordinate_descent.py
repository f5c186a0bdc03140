"""Coordinate descent on the quadratic model of a proximal Newton step, without forming its Hessian.

This is the inner loop of GLMNET (Friedman, Hastie and Tibshirani, 2010), with the shrinking and the random order of
newGLMNET (Yuan, Ho and Lin, 2012). Updating a coefficient reads one column of ``X`` twice.
"""

import numpy as np
from scipy.sparse import csc_array, hstack

from soop.engine.linear.active_set import soft_threshold
from soop.engine.linear.objective import Objective, Point, centered_gradient
from soop.model.linear.matrix import Matrix, SparseMatrix
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.random import keyed_below

_MAX_SWEEPS = 100
_TOL = 0.02  # the model is solved once a sweep adds less than this fraction to the decrease
_WORK_PER_CALL = 2**25  # entries
_MIN_WORK = 2**14  # entries; so many cost less than the Python code around a step


class _Model(Struct):
    columns: Compressed  # X by columns, with a last column of ones
    l1: Floats
    l2: Floats
    weights: FloatTable  # from `Objective.hessian_weights`
    inverse_totals: Floats  # 1 / weights.sum(axis=0), or empty if there is one output
    gradient: FloatTable  # of the loss, at the start
    parameters: FloatTable
    diagonal: FloatTable  # of the Hessian; an entry is 0 until it is first needed
    changes: FloatTable  # the change of each score, times its weight
    mean_changes: Floats  # the weighted mean change of each row's scores
    active: Ints  # the flat indices of the parameters that may move
    n_active: int
    seed: int
    n_sweeps: int = 0
    total_decrease: float = 0.0
    # The sweep in progress:
    n_visited: int = 0
    n_kept: int = 0
    decrease: float = 0.0

    @inline
    def gradient_change(self, output: int, column: int) -> float:
        if not len(self.inverse_totals):
            return self.columns.dot(column, self.changes[0])
        values, changes, total = self.columns.data_of(column), self.changes[output], 0.0
        for entry in range(len(values)):
            row = self.columns.position(column, entry)
            total += values[entry] * (changes[row] - self.weights[output, row] * self.mean_changes[row])
        return total

    @inline
    def second_derivative(self, output: int, column: int) -> float:
        values, weights, total = self.columns.data_of(column), self.weights[output], 1e-12
        for entry in range(len(values)):
            row = self.columns.position(column, entry)
            complement = 1.0 - weights[row] * self.inverse_totals[row] if len(self.inverse_totals) else 1.0
            total += values[entry] * values[entry] * weights[row] * complement
        return total

    @inline
    def move(self, output: int, column: int, step: float) -> None:
        values, weights, changes = self.columns.data_of(column), self.weights[output], self.changes[output]
        if len(self.inverse_totals):
            for entry in range(len(values)):
                row = self.columns.position(column, entry)
                change = step * values[entry] * weights[row]
                changes[row] += change
                self.mean_changes[row] += change * self.inverse_totals[row]
        elif len(values) == len(changes):
            for row in range(len(values)):
                changes[row] += step * values[row] * weights[row]
        else:
            rows = self.columns.indices_of(column)
            for entry in range(len(values)):
                changes[rows[entry]] += step * values[entry] * weights[rows[entry]]

    @helper
    def update(self, index: int) -> int:
        """Minimize along one parameter, and return the number of entries in its column."""
        output, column = divmod(index, len(self.l1)) if len(self.inverse_totals) else (0, index)
        old, l1 = self.parameters[output, column], self.l1[column]
        slope = self.gradient[output, column] + self.l2[column] * old + self.gradient_change(output, column)
        if old != 0.0 or abs(slope) >= 0.9 * l1:
            self.active[self.n_kept] = index
            self.n_kept += 1
        if old != 0.0 or abs(slope) > l1:
            if self.diagonal[output, column] == 0.0:
                self.diagonal[output, column] = self.l2[column] + self.second_derivative(output, column)
            hessian = self.diagonal[output, column]
            self.parameters[output, column] = new = soft_threshold(old, slope, hessian, l1)
            self.decrease += l1 * (abs(old) - abs(new)) - (new - old) * (slope + hessian * (new - old) / 2)
            self.move(output, column, new - old)
        return len(self.columns.data_of(column))


@jit_entry
def _sweep(model: _Model) -> bool:
    """Update the active parameters in random orders, for a bounded time. Return whether the model is solved."""
    work, is_resumed = 0, model.n_sweeps + model.n_visited > 0
    while work < _WORK_PER_CALL:
        if model.n_visited < model.n_active:
            turn = model.n_visited
            place = turn + keyed_below(model.seed, turn, model.n_active - turn)
            index, model.active[place], model.n_visited = model.active[place], model.active[turn], turn + 1
            work += model.update(index) + 10
            continue
        model.total_decrease += model.decrease
        model.seed, model.n_sweeps = model.seed + 1, model.n_sweeps + 1
        tol = _TOL if work > _MIN_WORK or is_resumed else 1e-8
        if not model.decrease > tol * model.total_decrease or model.n_sweeps == _MAX_SWEEPS:
            return True
        model.n_active, model.n_visited, model.n_kept, model.decrease = model.n_kept, 0, 0, 0.0
    return False


def _by_columns(matrix: Matrix, center: Floats) -> Compressed:
    require_memory(8 * matrix.values.size, "a copy of X by columns")
    if isinstance(matrix, SparseMatrix):
        return Compressed.from_scipy(hstack([matrix.as_scipy.tocsc(), csc_array(np.ones((matrix.n_rows, 1)))]))
    columns = np.ones((matrix.n_columns + 1, matrix.n_rows))

    def transpose(start: int, stop: int) -> None:
        np.subtract(matrix.values[start:stop].T, center[:, None], out=columns[:-1, start:stop])

    matrix.each_block(transpose, max(256, matrix.block_rows(1)))
    return Compressed.from_dense(columns)


class CoordinateDescent:
    """Keeps the copy of ``X`` by columns from step to step. `n_sweeps` is the number that the last step took."""

    def __init__(self, objective: Objective, seed: int) -> None:
        design = objective.design
        self._objective, self._seed, self.n_sweeps = objective, seed, 0
        self._is_centered = objective.has_free_intercept and not design.is_sparse
        self._center = design.moments[0] if self._is_centered else np.zeros(design.n_columns)
        self._columns = _by_columns(design.matrix, self._center)

    def minimize(self, point: Point) -> FloatTable:
        """Return the parameters that minimize the model around `point`, which must be the objective's last."""
        objective, weights = self._objective, self._objective.hessian_weights()
        gradient = centered_gradient(point.gradient, self._center) if self._is_centered else point.gradient
        is_active = (point.parameters != 0) | (abs(gradient) >= objective.l1)
        is_active[:, -1] = objective.penalty.has_intercept
        model = _Model(
            columns=self._columns,
            l1=objective.l1,
            l2=objective.l2,
            weights=weights,
            inverse_totals=1 / np.maximum(weights.sum(axis=0), 1e-300) if len(weights) > 1 else np.empty(0),
            gradient=gradient - objective.l2 * point.parameters,
            parameters=point.parameters.copy(),
            diagonal=objective.zeros(),
            changes=np.zeros(weights.shape),
            mean_changes=np.zeros(objective.design.n_rows),
            active=np.flatnonzero(is_active),
            n_active=int(np.count_nonzero(is_active)),
            seed=self._seed,
        )
        while not _sweep(model):
            checkpoint()
        self._seed, self.n_sweeps = model.seed, model.n_sweeps
        if self._is_centered:
            model.parameters[:, -1] -= (model.parameters - point.parameters)[:, :-1] @ self._center
        return model.parameters
