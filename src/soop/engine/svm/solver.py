"""Drives the rounds: shrinking, the choice of precision, and the final check in float64."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from soop.engine.svm import rounds
from soop.engine.svm.matrix import ComputedMatrix, LinearMatrix, Matrix, computed_matrix, linear_matrix, stored_matrix
from soop.engine.svm.problem import Dual, Problem, pose, survey
from soop.model.kernels.points import LINEAR, Points, rounding
from soop.model.kernels.tiles import aligned, padded
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints

_CALL_EFFORT = 5e7  # nanoseconds, roughly, between two looks at Ctrl-C
_ROUNDS_PER_LOOK = 8
_MOST_NEW = 256  # variables in a block
_SMALLEST_ROUGH = 2000  # points
_SMALLEST_SHRUNK = 1500
_SHRINK_BELOW = 0.6  # the share of points that are contested
_PATIENCE = 4  # work on contested points for this many times the cost of updating the others
_MOST_CHECKS = 5
_LEAST_MARGIN = 1e-4


class Settings(NamedTuple):
    tolerance: float
    aim: float  # the gap to try for, at most `tolerance`
    most_steps: int | None
    shrinking: bool
    cache_bytes: int


class Solution(NamedTuple):
    beta: Floats
    outputs: Floats  # K beta, in float32 precision for points far from the margin
    intercept: float
    n_steps: int
    converged: bool


class Solver:
    """Solves duals of up to `n_points` points over one kernel, given as points or as a table, reusing its memory."""

    def __init__(
        self,
        kernel: Points | FloatTable,
        n_points: int,
        settings: Settings,
        n_threads: int,
        report: Callable[[int], None],
    ) -> None:
        self._kernel, self._n_points, self._settings, self._report = kernel, n_points, settings, report
        self._n_threads = n_threads
        self._work = rounds.make_workspace(n_points)
        self._dimensions = (n_threads, self._work.block, n_points)
        self._rounding = rounding(kernel, np.float64) if isinstance(kernel, Points) else 2.0**-51

    @cached_property
    def _cache(self) -> Floats:
        needed = 8 * padded(self._n_points) * (self._n_points + self._work.block.capacity)
        return aligned(min(self._settings.cache_bytes, needed) // 8)

    @cached_property
    def _exact(self) -> Matrix:
        if not isinstance(self._kernel, Points):
            return stored_matrix(self._kernel, self._work.block, self._n_points)
        if self._kernel.link == LINEAR:
            return linear_matrix(self._kernel, *self._dimensions)
        return computed_matrix(self._kernel, *self._dimensions, self._cache, np.float64)

    @cached_property
    def _rough(self) -> Matrix | None:
        points = self._kernel
        if not isinstance(points, Points) or points.link == LINEAR or points.by_differences or points.sizes.max() > 1e8:
            return None
        return computed_matrix(points, *self._dimensions, self._cache, np.float32)

    def solve(self, dual: Dual) -> Solution:
        """Most of the way in float32, if that pays, and the rest in float64."""
        work, settings, n_points = self._work, self._settings, len(dual.rows)
        work.n_steps, work.most_steps, work.selection.most_kept = 0, step_limit(settings, n_points), 0
        problem, sizes = pose(dual, dual.start.copy()), self._exact.sizes[dual.rows]
        errors, scale = np.zeros(n_points), 1.0  # bounds on the rounding in each gradient
        rough = self._rough if n_points >= _SMALLEST_ROUGH else None
        matrix = rough or self._exact
        if dual.start.any():
            problem.gradient[:n_points] += self._product(matrix, dual.rows, dual.rows, problem.beta())
        for _ in range(_MOST_CHECKS):
            work.travel = (np.abs(problem.beta()) * sizes).sum() if dual.n_groups > 1 else 0.0
            self._descend(matrix, problem, (0.9 if matrix is rough else 0.98) * settings.aim * scale)
            errors += self._rounding_of(matrix) * work.travel * sizes
            levels = self._settle_doubts(dual, problem, errors, 0.01 * settings.tolerance * scale)
            matrix, scale = self._exact, margin_scale(dual, levels)
            if not problem.gap > 0.98 * settings.tolerance * scale or work.n_steps >= work.most_steps:
                break
        return conclude(dual, problem, levels, work.n_steps, settings.tolerance)

    def improve(self, problem: Problem, tolerance: float, most_steps: int) -> int:
        """Narrow the gap of a problem whose gradient is known. Returns the steps taken."""
        self._work.n_steps, self._work.most_steps = 0, most_steps
        self._descend(self._exact, problem, tolerance)
        return self._work.n_steps

    def _settle_doubts(self, dual: Dual, problem: Problem, errors: Floats, negligible: float) -> Floats:
        """Compute afresh, in float64, each gradient whose error could bear on the gap. Returns the levels."""
        while True:
            levels, slack = survey(problem)
            if errors.max() <= negligible:
                return levels
            doubtful = np.flatnonzero((errors > negligible) & ~(slack > errors))
            if not len(doubtful):
                return levels
            outputs = self._product(self._exact, dual.rows[doubtful], dual.rows, problem.beta())
            problem.gradient[doubtful], errors[doubtful] = outputs - dual.targets[doubtful], 0.0

    def _descend(self, matrix: Matrix, problem: Problem, tolerance: float, n_waiting: int = 0) -> None:
        """Narrow the gap to `tolerance`, if precision and steps allow.

        `n_waiting` points have been set aside. A descent returns early, to have them looked at again,
        once that would add little to what it has spent.
        """
        work, n_points = self._work, len(problem.rows)
        start, start_effort = problem.values.copy() if n_waiting else problem.values, matrix.effort
        may_shrink = self._settings.shrinking and n_points >= _SMALLEST_SHRUNK
        self._focus(matrix, problem)
        focus_effort = matrix.effort
        while True:
            n_steps = work.n_steps
            most_rounds = _ROUNDS_PER_LOOK * (1 if may_shrink else 8)
            run = partial(rounds.run_rounds, work, matrix, problem, tolerance, most_rounds, _CALL_EFFORT)
            rounds.call(run, matrix, self._n_threads)
            self._report(work.n_steps - n_steps)
            if problem.gap <= tolerance or work.is_stuck or work.n_steps >= work.most_steps:
                return
            if not problem.gap > self._noise(matrix, problem):
                return
            if n_waiting:
                cost = self._update_cost(matrix, np.count_nonzero(problem.values != start), n_waiting + n_points)
                if matrix.effort - start_effort > _PATIENCE * cost:
                    return
            if may_shrink and not self._cache_is_paying(matrix, problem, matrix.effort - focus_effort):
                is_contested = survey(problem).slack <= 0
                if np.count_nonzero(is_contested) < _SHRINK_BELOW * n_points:
                    self._descend_within(matrix, problem, is_contested, tolerance)
                    self._focus(matrix, problem)
                    focus_effort = matrix.effort

    def _descend_within(self, matrix: Matrix, problem: Problem, is_contested: Bools, tolerance: float) -> None:
        """Work on the contested points alone, and then tell the others the net change."""
        inside, outside = np.flatnonzero(is_contested), np.flatnonzero(~is_contested)
        part = problem.part(inside)
        before = part.beta()
        self._descend(matrix, part, tolerance, len(outside))
        problem.values[:, inside], problem.gradient[inside] = part.values, part.gradient[: len(inside)]
        problem.gradient[outside] += self._product(matrix, problem.rows[outside], part.rows, part.beta() - before)

    def _focus(self, matrix: Matrix, problem: Problem) -> None:
        rounds.focus(matrix, problem.rows)
        matrix.sums = problem.gradient
        selection, capacity = self._work.selection, self._work.block.capacity
        n_new = min(max(32, 2 * math.sqrt(len(problem.rows))), _MOST_NEW, capacity // 2)
        selection.n_new = int(n_new) // 4 * 4
        selection.most_kept = min(max(selection.most_kept, selection.n_new), capacity - selection.n_new)
        selection.n_kept = -1

    def _product(self, matrix: Matrix, rows: Ints, sources: Ints, weights: Floats) -> Floats:
        """`K[rows, sources] @ weights`."""
        used = np.flatnonzero(weights)
        matrix.sums = sums = np.zeros(padded(len(rows)))
        if len(used):
            rounds.focus(matrix, rows)
        affordable = 4 * _CALL_EFFORT / (len(rows) * matrix.value_cost)
        capacity = self._work.block.capacity
        batch = len(sources) if isinstance(matrix, LinearMatrix) else int(min(max(32, affordable), capacity))
        for start in range(0, len(used), batch):
            some = used[start : start + batch]
            rounds.call(partial(rounds.add_product, matrix, sources[some], weights[some]), matrix, self._n_threads)
        return sums[: len(rows)]

    def _noise(self, matrix: Matrix, problem: Problem) -> float:
        """The typical rounding error of a gradient. A narrower gap would mean nothing."""
        free = np.where(np.abs(problem.values) < problem.caps, problem.values, 0.0).sum(axis=0)
        errors = free * np.square(matrix.sizes[problem.rows])
        return self._rounding_of(matrix) * math.sqrt(np.einsum("i,i", errors, errors)) / 4

    def _rounding_of(self, matrix: Matrix) -> float:
        return self._rounding * (1 if matrix is self._exact else 2.0**29)  # float32 has 29 bits fewer

    @staticmethod
    def _update_cost(matrix: Matrix, n_changed: int, n_points: int) -> float:
        n_passes = 1 if isinstance(matrix, LinearMatrix) else n_changed
        return 2e5 + n_points * (50 + (n_passes + 8) * matrix.value_cost)

    @staticmethod
    def _cache_is_paying(matrix: Matrix, problem: Problem, effort: float) -> bool:
        """Shrinking empties the cache. That waits until reading it has cost as much as filling it."""
        if not isinstance(matrix, ComputedMatrix) or matrix.is_full:
            return False
        return effort < 2 * matrix.n_cached * len(problem.rows) * matrix.value_cost


def step_limit(settings: Settings, n_points: int) -> int:
    """By default far more than any problem needs that can be solved at all."""
    return 10**7 + 1000 * n_points if settings.most_steps is None else settings.most_steps


def margin_scale(dual: Dual, levels: Floats) -> float:
    """The factor on the tolerance that a narrow margin calls for."""
    return min(max((levels[0] - levels[1]) / 2, _LEAST_MARGIN), 1.0) if dual.per_margin else 1.0


def conclude(dual: Dual, problem: Problem, levels: Floats, n_steps: int, tolerance: float) -> Solution:
    margin = (levels[0] - levels[1]) / 2 if dual.per_margin else 1.0
    converged = margin > 0 and problem.gap <= tolerance * min(margin, 1.0)
    outputs, margin = problem.gradient[: len(dual.rows)] + dual.targets, abs(margin) or 1.0
    return Solution(problem.beta() / margin, outputs / margin, -levels.sum() / (2 * margin), n_steps, converged)
