"""The solver for problems that fit in one working set. It solves pair after pair without returning to Python.

Consecutive small classes form a *class block*. The Gram matrix within each block is computed once, and that between two
blocks once for all their pairs, so no kernel value is computed twice however many classes there are.
"""

import math
from typing import NamedTuple

import numpy as np

from soop.engine.svm.dual_problem import DualProblem, check_kkt
from soop.engine.svm.gram import AnyKernel, GramFunction
from soop.engine.svm.kernel_matrix import PRECOMPUTED_ERROR
from soop.engine.svm.newton import FreeSet, make_free_set, solve_working_set
from soop.engine.svm.one_vs_one import ALL_FOLDS, PairIterator, advance
from soop.engine.svm.working_set import WorkingSet, make_working_set
from soop.model.svm.points import Points
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.symmetric import mirror_rows
from soop.runtime.linalg.vectors import add_scaled

_CALL_EFFORT = 3e7  # Between two checks for Ctrl-C.
_MAX_EFFORT = 1e7  # On one problem, before the general solver takes over.


class ClassBlock(NamedTuple):
    classes: range
    start: int  # Its rows are `fit.rows[start:stop]`.
    stop: int


GramCache = dict[ClassBlock, FloatTable]  # The Gram matrix within each block. All threads share it.


class DenseSolver(Struct):
    """Holds the kernel values within and between two class blocks, and solves their pairs."""

    pairs: PairIterator
    free_set: FreeSet
    magnitudes: Floats = np.empty(0)  # Of the points. For given kernel values, the diagonal stands in for them.
    relative_error: float = PRECOMPUTED_ERROR
    first_gram: FloatTable = np.empty((0, 0))
    second_gram: FloatTable = np.empty((0, 0))
    cross_gram: FloatTable = np.empty((0, 0))
    first_start: int = 0
    second_start: int = 0
    effort: float = 0.0

    def load(self, first: ClassBlock, second: ClassBlock, gram: GramFunction, cache: GramCache) -> None:
        """Get the kernel values for the pairs between two blocks."""
        rows = {block: self.pairs.fit.rows[block.start : block.stop] for block in (first, second)}
        for block, own in rows.items():
            if block not in cache:
                cache[block] = gram(own, own)
        self.first_start, self.second_start = first.start, second.start
        self.first_gram, self.second_gram = cache[first], cache[second]
        self.cross_gram = self.first_gram if first == second else gram(rows[first], rows[second])


def make_dense_solver(kernel: AnyKernel, pairs: PairIterator, n_variables: int) -> DenseSolver:
    solver = DenseSolver(pairs=pairs, free_set=make_free_set(make_working_set(n_variables)))
    if isinstance(kernel, Points):
        solver.magnitudes, solver.relative_error = kernel.magnitudes, kernel.relative_error(np.float64)
    return solver


@jit_entry
def solve_dense(solver: DenseSolver) -> bool:
    """Solve the current problem and, for a moment, those after it. Returns False if one needs the general solver."""
    solver.effort = 0.0
    while True:
        if solver.pairs.fold == ALL_FOLDS:
            _assemble_gram(solver)
        if not _solve(solver):
            return False
        if solver.effort > _CALL_EFFORT or not advance(solver.pairs):
            return True


@helper
def _assemble_gram(solver: DenseSolver) -> None:
    """The working set holds the first class on the positive side, and then the second on the negative side."""
    pairs, fit, ws = solver.pairs, solver.pairs.fit, solver.free_set.working_set
    n_first, n_second = fit.class_size(pairs.first), fit.class_size(pairs.second)
    first = fit.class_starts[pairs.first] - solver.first_start
    second = fit.class_starts[pairs.second] - solver.second_start
    ws.size = n_first + n_second
    ws.lay_out()
    for member in range(n_first):
        _copy(solver.first_gram[first + member][first:], ws.gram_row(member)[:n_first])
        _copy(solver.cross_gram[first + member][second:], ws.gram_row(member)[n_first : ws.size])
    mirror_rows(ws.gram, ws.stride, n_first, ws.size)
    for member in range(n_second):
        _copy(solver.second_gram[second + member][second:], ws.gram_row(n_first + member)[n_first : ws.size])
    for member in range(ws.size):
        ws.sides[member], ws.points[member] = member >= n_first, member % pairs.problem.n_points
    solver.effort += ws.size**2 / 4


@helper
def _solve(solver: DenseSolver) -> bool:
    """Returns False if the problem takes long, or needs more precision than the Gram matrix has."""
    params, problem, ws = solver.pairs.fit.params, solver.pairs.problem, solver.free_set.working_set
    ws.n_groups = problem.n_groups
    for member in range(ws.size):
        point, side = ws.points[member], ws.sides[member]
        ws.lower[member], ws.upper[member] = problem.bounds(side, point)
        ws.alpha[member], ws.groups[member] = problem.alpha[side, point], side * (problem.n_groups - 1)
    max_steps, effort_limit, is_stuck = params.step_limit(problem.n_points), solver.effort + _MAX_EFFORT, False
    while True:
        noise, scale = _refresh(solver, problem, ws), problem.tol_scale()
        problem.violation += noise  # A margin can be so narrow that meeting `tol` relative to it is luck.
        if problem.n_steps >= max_steps:
            return True
        if not noise <= 0.01 * params.tol * scale:
            return False
        if problem.violation <= max(0.98 * params.target_tol * scale, 2 * noise):
            return True
        if is_stuck or solver.effort > effort_limit:
            return problem.violation <= 0.98 * params.tol * scale
        inner_tol = max(0.9 * params.target_tol * scale, noise / 2)
        n_steps, effort = solve_working_set(solver.free_set, inner_tol, max_steps - problem.n_steps, _MAX_EFFORT / 4)
        problem.n_steps += n_steps
        solver.effort += effort + ws.size**2 / 16
        is_stuck = n_steps == 0


@inline
def _refresh(solver: DenseSolver, problem: DualProblem, ws: WorkingSet) -> float:
    """Copy `alpha` to the problem, and compute the gradient afresh. Returns a bound on its rounding error."""
    gradient, alpha_norm, largest = ws.gradient[: ws.size], 0.0, 0.0
    for member in range(ws.size):
        gradient[member] = -problem.targets[ws.points[member]]
    for member in range(ws.size):
        point, alpha, row = ws.points[member], ws.alpha[member], ws.gram_row(member)
        problem.alpha[ws.sides[member], point] = alpha
        magnitude = solver.magnitudes[problem.rows[point]] if len(solver.magnitudes) else math.sqrt(abs(row[member]))
        alpha_norm, largest = alpha_norm + abs(alpha) * magnitude, max(largest, magnitude)
        if alpha != 0:
            add_scaled(gradient, alpha, row)
    _copy(gradient, problem.gradient[: problem.n_points])
    for member in range(ws.size):
        gradient[member] = problem.derivative(ws.sides[member], ws.points[member])
    check_kkt(problem, gradient[:0])
    return solver.relative_error * alpha_norm * largest


@inline
def _copy(source: Floats, target: Floats) -> None:
    for index in range(len(target)):
        target[index] = source[index]
