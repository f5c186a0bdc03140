"""Coordinate descent on a quadratic model that is held as the matrix's columns, where its Hessian is too large."""

import numpy as np

from soop.engine.linear.objective import Objective, Point, centred_gradient
from soop.engine.linear.quadratic import best_value
from soop.model.linear.matrix import SparseMatrix
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.vectors import dot
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint
from soop.runtime.random import keyed_below

_MOST_SWEEPS = 100
_SOLVED_SHARE = 0.02  # of the gain of all sweeps so far, which the last one may add
_WORK_PER_CALL = 2**25  # entries
_LEAST_WORK = 2**14  # for a model, since that costs less than the step's Python does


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
    active: Ints  # the parameters that may move
    seed: int
    n_active: int = 0
    n_sweeps: int = 0
    n_visited: int = 0  # in this sweep
    n_kept: int = 0
    gain: float = 0.0  # of this sweep
    total_gain: float = 0.0

    @inline
    def row_of(self, first: int, entry: int) -> int:
        return self.rows[first + entry] if len(self.rows) else entry

    @inline
    def slope_of(self, output: int, first: int, entries: Floats) -> float:
        pulls, slope = self.pulls[output], 0.0
        if len(self.couplings):
            for entry in range(len(entries)):
                row = self.row_of(first, entry)
                slope += entries[entry] * (pulls[row] - self.masses[output, row] * self.mean_moves[row])
            return slope
        if len(entries) == len(pulls):
            return dot(entries, pulls)
        for entry in range(len(entries)):
            slope += entries[entry] * pulls[self.rows[first + entry]]
        return slope

    @inline
    def curvature_of(self, output: int, first: int, entries: Floats) -> float:
        masses, curvature = self.masses[output], 1e-12
        for entry in range(len(entries)):
            row = self.row_of(first, entry)
            share = 1.0 - masses[row] * self.couplings[row] if len(self.couplings) else 1.0
            curvature += entries[entry] * entries[entry] * masses[row] * share
        return curvature

    @inline
    def move(self, output: int, first: int, entries: Floats, move: float) -> None:
        masses, pulls = self.masses[output], self.pulls[output]
        if len(self.couplings):
            for entry in range(len(entries)):
                row = self.row_of(first, entry)
                pull = move * entries[entry] * masses[row]
                pulls[row] += pull
                self.mean_moves[row] += pull * self.couplings[row]
        elif len(entries) == len(pulls):
            for row in range(len(entries)):
                pulls[row] += move * entries[row] * masses[row]
        else:
            for entry in range(len(entries)):
                row = self.rows[first + entry]
                pulls[row] += move * entries[entry] * masses[row]

    @helper
    def visit(self, index: int) -> int:
        """Return the number of entries read."""
        output, column = divmod(index, len(self.l1)) if len(self.couplings) else (0, index)
        first, value, l1 = self.starts[column], self.values[output, column], self.l1[column]
        entries = self.entries[first : self.starts[column + 1]]
        slope = self.gradient[output, column] + self.l2[column] * value + self.slope_of(output, first, entries)
        if value != 0.0 or abs(slope) >= 0.9 * l1:
            self.active[self.n_kept] = index
            self.n_kept += 1
        if value != 0.0 or abs(slope) > l1:
            if self.curvatures[output, column] == 0.0:
                self.curvatures[output, column] = self.l2[column] + self.curvature_of(output, first, entries)
            curvature = self.curvatures[output, column]
            self.values[output, column] = best = best_value(value, slope, curvature, l1)
            move = best - value
            self.gain += l1 * (abs(value) - abs(best)) - move * (slope + curvature * move / 2)
            self.move(output, first, entries, move)
        return len(entries)


@jit_entry
def _sweep(model: _Columns) -> bool:
    """Visit the active parameters in random orders, for a while. Return whether the model is solved."""
    work, is_resumed = 0, model.n_sweeps + model.n_visited > 0
    while work < _WORK_PER_CALL:
        if model.n_visited < model.n_active:
            turn = model.n_visited
            place = turn + keyed_below(model.seed, turn, model.n_active - turn)
            index, model.active[place], model.n_visited = model.active[place], model.active[turn], turn + 1
            work += model.visit(index) + 10
            continue
        model.total_gain, model.seed, model.n_sweeps = model.total_gain + model.gain, model.seed + 1, model.n_sweeps + 1
        share = _SOLVED_SHARE if work > _LEAST_WORK or is_resumed else 1e-8
        is_solved = not model.gain > share * model.total_gain or model.n_sweeps == _MOST_SWEEPS
        model.n_active, model.n_visited, model.n_kept, model.gain = model.n_kept, 0, 0, 0.0
        if is_solved:
            return True
    return False


class ColumnModel:
    def __init__(self, objective: Objective, seed: int) -> None:
        matrix, n_rows, n_outputs = objective.design.matrix, objective.design.n_rows, objective.n_outputs
        require_memory(8 * matrix.values.size, "a copy of X by columns")
        self._objective, self._centre = objective, np.zeros(matrix.n_columns)
        if isinstance(matrix, SparseMatrix):
            columns = matrix.as_scipy.tocsc()
            starts = np.append(columns.indptr, columns.nnz + n_rows).astype(np.int64)
            rows = np.concatenate([columns.indices, np.arange(n_rows)], dtype=np.int32)
            entries = np.concatenate([columns.data, np.ones(n_rows)])
        else:
            self._centre = objective.design.moments[0] if objective.has_free_intercept else self._centre
            lines = np.ones((matrix.n_columns + 1, n_rows))

            def transpose(start: int, stop: int) -> None:
                np.subtract(matrix.values[start:stop].T, self._centre[:, None], out=lines[:-1, start:stop])

            matrix.each_block(transpose, max(256, matrix.block_rows(1)))
            starts, rows, entries = np.arange(len(lines) + 1) * n_rows, np.empty(0, np.int32), lines.ravel()
        self._is_centred = bool(self._centre.any())
        self._state = _Columns(
            starts=starts,
            rows=rows,
            entries=entries,
            l1=objective.l1,
            l2=objective.l2,
            masses=objective.rows.hessians,
            couplings=np.empty(0),
            gradient=objective.zeros(),
            values=objective.zeros(),
            curvatures=objective.zeros(),
            pulls=np.empty((n_outputs, n_rows)),
            mean_moves=np.empty(n_rows),
            active=np.empty(0, np.int64),
            seed=seed,
        )

    @property
    def n_sweeps(self) -> int:
        """That the last model took."""
        return self._state.n_sweeps

    def minimise(self, point: Point) -> FloatTable:
        objective, state = self._objective, self._state
        gradient = centred_gradient(point.gradient, self._centre) if self._is_centred else point.gradient
        wanted = (point.parameters != 0) | (abs(gradient) >= objective.l1)
        wanted[:, -1] = objective.penalty.has_intercept
        if objective.n_outputs > 1:
            state.masses = objective.masses()
            state.couplings = 1 / np.maximum(state.masses.sum(axis=0), 1e-300)
        np.subtract(gradient, objective.l2 * point.parameters, out=state.gradient)
        state.curvatures[:] = state.pulls[:] = state.mean_moves[:] = 0.0
        state.values, state.active = point.parameters.copy(), np.flatnonzero(wanted)
        state.n_active, state.n_sweeps, state.total_gain = len(state.active), 0, 0.0
        while not _sweep(state):
            checkpoint()
        if self._is_centred:
            state.values[:, -1] -= (state.values - point.parameters)[:, :-1] @ self._centre
        return state.values
