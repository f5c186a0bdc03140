"""Drives the rounds: shrinking, the choice of precision, and the final check in float64."""

import mmap
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from soop.engine.svm import rounds
from soop.engine.svm.block import LARGEST_BLOCK
from soop.engine.svm.matrix import (
    RUN,
    ComputedMatrix,
    LinearMatrix,
    Matrix,
    computed_matrix,
    linear_matrix,
    stored_matrix,
)
from soop.engine.svm.plan import Plan, Resources
from soop.engine.svm.problem import Problem, free_norm, margin_scale, slack_of
from soop.model.svm.points import LINEAR, Points, rounding
from soop.model.svm.tiles import padded
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints, aligned
from soop.runtime.parallel.threads import checkpoint

_CALL_EFFORT = 5e7  # nanoseconds, roughly, between two looks at Ctrl-C
_ROUNDS_PER_LOOK = 8
_SMALLEST_ROUGH = 600  # points
_LARGEST_ROUGH_SIZE = 1e8  # keeps kernel values far inside the range of float32
_SMALLEST_SHRUNK = 1500  # points
_SHRINK_BELOW = 0.6  # the share of points that are contested
_PATIENCE = 4  # work on contested points for this many times the cost of updating the others
_MOST_DESCENTS, _PLAIN_LINEAR_DESCENTS = 6, 2
_SAMPLE_POINTS, _SAMPLE_SAFETY = 96, 10
_AHEAD_ROWS = 256
_WIDE_FROM = 2.0  # nanoseconds for a kernel value
_SMALLEST_MAPPED = 2**25  # bytes; the allocator reuses smaller blocks


class Solver:
    """Solves problems of up to `n_points` points over one kernel, given as points or as a table, reusing its memory."""

    def __init__(
        self, kernel: Points | FloatTable, n_points: int, resources: Resources, report: Callable[[int], None]
    ) -> None:
        self._kernel, self._n_points, self._resources = kernel, n_points, resources
        self._n_threads, self._report = resources.n_threads, report
        self._first_costs: dict[type, float] = {}
        self._work = rounds.make_workspace(n_points)
        self._rounding = rounding(kernel, np.float64) if isinstance(kernel, Points) else 2.0**-51

    @cached_property
    def _cache(self) -> Floats:
        needed = (self._n_points + RUN) * (self._n_points + self._work.block.capacity)
        count = min(self._resources.cache_bytes // 8, needed)
        if 8 * count < _SMALLEST_MAPPED:
            return aligned(count)
        # NumPy would ask for huge pages, whose first touch in a virtual machine costs as much as the values in them.
        return np.frombuffer(mmap.mmap(-1, 8 * count, access=mmap.ACCESS_COPY))

    @cached_property
    def _exact(self) -> Matrix:
        kernel, block = self._kernel, self._work.block
        if not isinstance(kernel, Points):
            return stored_matrix(kernel, block, self._n_points)
        if kernel.link == LINEAR:
            return linear_matrix(kernel, self._n_threads, block, self._n_points)
        return computed_matrix(kernel, self._n_threads, block, self._n_points, self._cache, np.float64)

    @cached_property
    def _rough(self) -> Matrix:
        """In float32, where that can work at all."""
        exact = self._exact
        if not isinstance(exact, ComputedMatrix) or exact.points.by_differences:
            return exact
        if exact.sizes.max() > _LARGEST_ROUGH_SIZE:
            return exact
        return computed_matrix(exact.points, self._n_threads, exact.block, self._n_points, self._cache, np.float32)

    @np.errstate(over="ignore", invalid="ignore")  # the caller refuses a solution that is not finite
    def solve(self, plan: Plan, problem: Problem) -> None:
        """Most of the way in float32, if that pays, and the rest in float64."""
        work, n_points = self._work, problem.count
        work.reset(problem.n_steps, plan.step_limit(n_points))
        rows, beta = problem.rows[:n_points], problem.beta()
        matrix, sizes = self._rough if n_points >= _SMALLEST_ROUGH else self._exact, self._exact.sizes[rows]
        for used in (matrix, self._exact):  # or the bits would depend on which thread had which problem before
            used.value_cost, used.effort = self._first_costs.setdefault(type(used), used.value_cost), 0.0
        np.negative(problem.targets, out=problem.gradient)
        if problem.n_groups > 1 or problem.n_steps:  # the others start from zero
            work.mass = (np.abs(problem.values[:, :n_points]) * sizes).sum()
            problem.gradient[:n_points] += self._shared(self._product, matrix, rows, rows, beta)
        errors, scale = np.zeros(n_points), 1.0  # bounds on the rounding in each gradient
        for descent in range(_MOST_DESCENTS):
            if descent == _PLAIN_LINEAR_DESCENTS and isinstance(matrix, LinearMatrix):
                # The values need more digits. A fit that these cannot save soon is hopeless.
                problem.keeps_remainders = True
                work.most_steps = min(work.most_steps, 4 * work.n_steps + 1000 * n_points)
            self._shared(self._descend, matrix, problem, 0.9 * plan.aim * scale)
            # A kernel value's error cancels when a change is undone, but that of the sums does not.
            errors += self._rounding_of(matrix) * max(work.mass, work.travel / 10) * sizes
            if matrix is not self._exact and matrix.value_cost > _WIDE_FROM:
                self._measure_errors(problem, errors)
            self._settle_doubts(problem, errors, plan.tolerance * scale)
            matrix, scale = self._exact, margin_scale(problem)
            if not problem.gap > 0.98 * plan.tolerance * max(scale, problem.margin) or work.n_steps >= work.most_steps:
                break
        problem.n_steps = work.n_steps
        if problem.per_margin:  # a margin can be so narrow that a gap within tol of it is luck
            problem.gap += 4 * self._noise(matrix, problem) * (problem.margin < scale)

    def improve(self, problem: Problem, tolerance: float, most_steps: int) -> int:
        """Narrow the gap of a problem whose gradient is known. Returns the steps taken."""
        self._work.reset(0, most_steps)
        self._shared(self._descend, self._exact, problem, tolerance)
        return self._work.n_steps

    def _shared(self, method: Callable[..., Any], matrix: Matrix, *args: Any) -> Any:
        return rounds.with_helpers(matrix, self._n_points, self._n_threads, method, matrix, *args)

    def _measure_errors(self, problem: Problem, errors: Floats) -> None:
        """Lower the bounds to what a sample shows. On wide rows they are far too high, and settling them is costly."""
        doubtful = np.flatnonzero(~(slack_of(problem) > errors))
        if len(doubtful) >= 4 * _SAMPLE_POINTS:
            sample = doubtful[np.arange(_SAMPLE_POINTS) * len(doubtful) // _SAMPLE_POINTS]
            exact = self._exact_gradient(problem, sample)
            worst = np.max(np.abs(exact - problem.gradient[sample]) / errors[sample])
            errors *= min(1.0, _SAMPLE_SAFETY * worst)
            problem.gradient[sample] = exact

    def _settle_doubts(self, problem: Problem, errors: Floats, tolerance: float) -> None:
        """Compute afresh, in float64, each gradient whose error could take the gap past `tolerance`."""
        while True:
            slack = slack_of(problem)
            negligible = max(0.01 * tolerance, 0.49 * (tolerance - problem.gap))
            doubtful = np.flatnonzero((errors > negligible) & ~(slack > errors))
            if not len(doubtful):
                return
            problem.gradient[doubtful], errors[doubtful] = self._exact_gradient(problem, doubtful), 0.0

    def _exact_gradient(self, problem: Problem, points: Ints) -> Floats:
        sources, weights = problem.rows[: problem.count], problem.beta()
        if problem.keeps_remainders:  # in one product, since the parts are far larger than their sum
            sources, weights = np.tile(sources, 2), np.append(weights, problem.remainders[:, : problem.count].sum(0))
        return (
            self._shared(self._product, self._exact, problem.rows[points], sources, weights) - problem.targets[points]
        )

    def _descend(self, matrix: Matrix, problem: Problem, tolerance: float, n_waiting: int = 0) -> None:
        """Narrow the gap to `tolerance`, if precision and steps allow.

        `n_waiting` points have been set aside. A descent returns early, to have them looked at again,
        once that would add little to what it has spent.
        """
        n_points = problem.count
        start, spent = problem.values.copy() if n_waiting else problem.values, 0.0
        may_shrink = self._resources.shrinking and n_points >= _SMALLEST_SHRUNK and not problem.keeps_remainders
        most_rounds = _ROUNDS_PER_LOOK if may_shrink else _ROUNDS_PER_LOOK**2
        focus_effort = self._focus(matrix, problem)
        while True:
            checkpoint()
            n_steps, is_over = rounds.run_rounds(self._work, matrix, problem, tolerance, most_rounds, _CALL_EFFORT)
            self._report(n_steps)
            if is_over or not problem.gap > self._noise(matrix, problem):
                return
            if n_waiting:
                n_changed = 1 if isinstance(matrix, LinearMatrix) else np.count_nonzero(problem.values != start)
                update_cost = 2e5 + (n_waiting + n_points) * (50 + (n_changed + 8) * matrix.value_cost)
                if spent + matrix.effort - focus_effort > _PATIENCE * update_cost:
                    return
            if isinstance(matrix, ComputedMatrix) and matrix.n_cached:
                _fill_ahead(matrix, problem)
            if may_shrink and not _cache_is_paying(matrix, matrix.effort - focus_effort):
                is_contested = slack_of(problem) <= 0
                if np.count_nonzero(is_contested) < _SHRINK_BELOW * n_points:
                    self._descend_within(matrix, problem, is_contested, tolerance)
                    spent += matrix.effort - focus_effort
                    focus_effort = self._focus(matrix, problem)

    def _descend_within(self, matrix: Matrix, problem: Problem, is_contested: Bools, tolerance: float) -> None:
        """Work on the contested points alone, and then tell the others the net change."""
        inside, outside = np.flatnonzero(is_contested), np.flatnonzero(~is_contested)
        part = problem.part(inside)
        before = part.beta()
        self._descend(matrix, part, tolerance, len(outside))
        problem.values[:, inside], problem.gradient[inside] = part.values[:, : part.count], part.gradient[: part.count]
        problem.gradient[outside] += self._product(matrix, problem.rows[outside], part.rows, part.beta() - before)

    def _focus(self, matrix: Matrix, problem: Problem) -> float:
        """Returns the effort so far."""
        matrix.sums = problem.gradient
        is_wide = isinstance(matrix, ComputedMatrix) and matrix.value_cost > _WIDE_FROM
        rounds.begin(self._work, problem, _affordable_sources(matrix, problem.count), is_wide)
        return rounds.focus(matrix, problem.rows[: problem.count])

    def _product(self, matrix: Matrix, rows: Ints, sources: Ints, weights: Floats) -> Floats:
        """`K[rows, sources] @ weights`."""
        used = np.flatnonzero(weights)
        matrix.sums = sums = np.zeros(padded(len(rows)))
        if len(used):
            rounds.focus(matrix, rows)
        while len(used):
            batch = _affordable_sources(matrix, len(rows))
            checkpoint()
            rounds.add_product(matrix, sources[used[:batch]], weights[used[:batch]], False)
            used = used[batch:]
        return sums[: len(rows)]

    def _noise(self, matrix: Matrix, problem: Problem) -> float:
        """The typical rounding error that the free variables put into a gradient. A narrower gap means nothing."""
        noise = self._rounding_of(matrix) * free_norm(problem, matrix.sizes) / 4
        if isinstance(matrix, LinearMatrix):  # rather than fight the noise, it can turn to remainders
            return noise * (2.0**-30 if problem.keeps_remainders else 8.0)
        return noise

    def _rounding_of(self, matrix: Matrix) -> float:
        return self._rounding * (1 if matrix is self._exact else 2.0**29)  # float32 has 29 bits fewer


def _affordable_sources(matrix: Matrix, n_points: int) -> int:
    """How many rows one product may take in, so that Ctrl-C never waits long."""
    if isinstance(matrix, LinearMatrix):
        return 2 * len(matrix.sizes) + LARGEST_BLOCK
    return min(int(max(32, 6 * _CALL_EFFORT / (n_points * matrix.value_cost))), matrix.block.capacity)


def _fill_ahead(matrix: ComputedMatrix, problem: Problem) -> None:
    """Double the cached rows with those of the worst violators, which later rounds are likely to want.

    A round brings too few new rows to pay for reading all the wide points from memory.
    """
    room = matrix.n_slots() - matrix.n_cached - matrix.block.capacity
    rows, slack = problem.rows[: problem.count], slack_of(problem)
    wanted = np.flatnonzero((slack < -problem.gap / 4) & (matrix.slots[rows] == 0))
    if not _AHEAD_ROWS // 4 <= len(wanted) <= room:
        return
    wanted = rows[wanted[np.argsort(slack[wanted], kind="stable")[: matrix.n_cached]]]
    batch = min(_AHEAD_ROWS, _affordable_sources(matrix, problem.count))
    for start in range(0, len(wanted), batch):
        checkpoint()
        some = wanted[start : start + batch]
        rounds.add_product(matrix, some, np.zeros(len(some)), True)


def _cache_is_paying(matrix: Matrix, effort: float) -> bool:
    """Shrinking empties the cache. That waits until reading it has cost as much as filling it."""
    if not isinstance(matrix, ComputedMatrix) or matrix.is_full:
        return False
    return effort < 2 * matrix.n_cached * matrix.n_focused * matrix.value_cost
