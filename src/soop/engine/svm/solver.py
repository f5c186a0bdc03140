"""The general solver. Around the rounds of `decomposition`, it does the shrinking and chooses the precision.

Most of the work is done in float32, while a bound on each gradient's rounding error is kept::

    error[i] = relative_error * magnitude[i] * sum_j |alpha[j]| * magnitude[j]

Every gradient whose error could affect the KKT conditions is then computed afresh in float64. If the conditions do not
hold after all, the solver continues in float64.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from soop.engine.svm import decomposition
from soop.engine.svm.dual_problem import DualProblem, free_norm
from soop.engine.svm.fit_state import SolverOptions, SvmParams
from soop.engine.svm.kernel_cache import COSTLY_VALUE, CachedMatrix, allocate_cache, cached_matrix
from soop.engine.svm.kernel_matrix import CHUNK, KernelMatrix, LinearMatrix, linear_matrix, precomputed_matrix
from soop.engine.svm.working_set import MAX_WORKING_SET
from soop.model.svm.kernels import LinearKernel
from soop.model.svm.points import Points
from soop.model.svm.tiles import padded
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints
from soop.runtime.parallel.threads import checkpoint

_CALL_EFFORT = 5e7  # Between two checks for Ctrl-C.
_ROUNDS_PER_SHRINKING = 8
_MIN_FLOAT32_POINTS = 600
_MAX_FLOAT32_MAGNITUDE = 1e8  # Keeps kernel values far inside the range of float32.
_MIN_SHRINKING_POINTS = 1500
_MAX_ACTIVE_FRACTION = 0.6  # Shrinking must leave fewer points than this to be worthwhile.
_PATIENCE = 4  # Work on the active set for this many times the cost of reconstructing the other gradients.
_MAX_PASSES, _LINEAR_PASSES_WITHOUT_REMAINDERS = 6, 2
_PREFILL_ROWS = 256


class Solver:
    """Solves problems of up to `n_points` points over one kernel matrix, and reuses its memory for each."""

    def __init__(
        self, kernel: Points | FloatTable, n_points: int, options: SolverOptions, report: Callable[[int], None]
    ) -> None:
        self._kernel, self._n_points, self._options, self._report = kernel, n_points, options, report
        self._initial_costs: dict[type, float] = {}
        self._state = decomposition.make_decomposition(n_points)

    @cached_property
    def _cache(self) -> Floats:
        needed = (self._n_points + CHUNK) * (self._n_points + self._state.working_set.capacity)
        return allocate_cache(min(self._options.cache_bytes // 8, needed))

    @cached_property
    def _float64(self) -> KernelMatrix:
        kernel, working_set, n_threads = self._kernel, self._state.working_set, self._options.n_threads
        if not isinstance(kernel, Points):
            return precomputed_matrix(kernel, working_set, self._n_points)
        if isinstance(kernel.kernel, LinearKernel):
            return linear_matrix(kernel, working_set, self._n_points, n_threads)
        return cached_matrix(kernel, working_set, self._n_points, n_threads, self._cache, np.float64)

    @cached_property
    def _fastest(self) -> KernelMatrix:
        """The matrix in float32 if that can work, and otherwise in float64."""
        exact, n_threads = self._float64, self._options.n_threads
        if not isinstance(exact, CachedMatrix) or not exact.points.allows_float32:
            return exact
        if exact.magnitudes.max() > _MAX_FLOAT32_MAGNITUDE:
            return exact
        return cached_matrix(exact.points, exact.working_set, self._n_points, n_threads, self._cache, np.float32)

    @np.errstate(over="ignore", invalid="ignore")  # The caller refuses a solution that is not finite.
    def solve(self, params: SvmParams, problem: DualProblem) -> None:
        """Solve a problem from any feasible `alpha`."""
        state, n_points = self._state, problem.n_points
        state.reset(problem.n_steps, params.step_limit(n_points))
        matrix = self._fastest if n_points >= _MIN_FLOAT32_POINTS else self._float64
        for used in (matrix, self._float64):  # Otherwise the bits would depend on the thread's earlier problems.
            used.value_cost, used.effort = self._initial_costs.setdefault(type(used), used.value_cost), 0.0
        rows = problem.rows[:n_points]
        magnitudes = matrix.magnitudes[rows]
        np.negative(problem.targets, out=problem.gradient)
        if problem.alpha[:, :n_points].any():
            state.alpha_norm = (np.abs(problem.alpha[:, :n_points]) * magnitudes).sum()
            problem.gradient[:n_points] += self._threaded(_product, matrix, rows, rows, problem.beta())
        errors, scale = np.zeros(n_points), 1.0
        for n_passes in range(_MAX_PASSES):
            if n_passes == _LINEAR_PASSES_WITHOUT_REMAINDERS and isinstance(matrix, LinearMatrix):
                # alpha needs more digits than float64 has. If those do not help soon, the fit is hopeless.
                problem.keeps_remainders = True
                state.max_steps = min(state.max_steps, 4 * state.n_steps + 1000 * n_points)
            self._threaded(self._optimise, matrix, problem, 0.9 * params.target_tol * scale)
            # The error of a kernel value cancels when a change is undone, but that of the sums does not.
            errors += matrix.relative_error * max(state.alpha_norm, state.path_length / 10) * magnitudes
            self._recompute_doubtful(problem, errors, params.tol * scale)
            matrix, scale = self._float64, problem.tol_scale()
            if not problem.violation > 0.98 * params.tol * max(scale, problem.margin):
                break
            if state.n_steps >= state.max_steps:
                break
        problem.n_steps = state.n_steps
        if problem.divides_by_margin:  # A margin can be so narrow that meeting `tol` relative to it is luck.
            problem.violation += 4 * _noise(matrix, problem) * (problem.margin < scale)

    def improve(self, problem: DualProblem, tol: float, max_steps: int) -> int:
        """Work in float64 on a problem whose gradient is known, and return the number of steps."""
        self._state.reset(0, max_steps)
        self._threaded(self._optimise, self._float64, problem, tol)
        return self._state.n_steps

    def _threaded(self, work: Callable[..., Any], matrix: KernelMatrix, *args: Any) -> Any:
        return decomposition.with_workers(matrix, self._n_points, self._options.n_threads, partial(work, matrix, *args))

    def _recompute_doubtful(self, problem: DualProblem, errors: Floats, tol: float) -> None:
        """Compute afresh, in float64, each gradient whose error could take the violation past `tol`."""
        while True:
            slack = problem.kkt_slack()
            negligible = max(0.01 * tol, 0.49 * (tol - problem.violation))
            doubtful = np.flatnonzero((errors > negligible) & ~(slack > errors))
            if not len(doubtful):
                return
            sources, weights = problem.rows[: problem.n_points], problem.beta()
            if problem.keeps_remainders:  # They go into the same product, since the terms are far larger than the sum.
                sources, weights = np.tile(sources, 2), np.append(weights, problem.remainders[:, : len(weights)].sum(0))
            outputs = self._threaded(_product, self._float64, problem.rows[doubtful], sources, weights)
            problem.gradient[doubtful], errors[doubtful] = outputs - problem.targets[doubtful], 0.0

    def _optimise(self, matrix: KernelMatrix, problem: DualProblem, tol: float, n_shrunk: int = 0) -> None:
        """Run rounds until the violation is within `tol`, or the precision or the steps run out.

        If `n_shrunk` points have been set aside, this returns early so that they are checked again, as soon as the
        check would add little to what has been spent.
        """
        n_points = problem.n_points
        initial, spent = problem.alpha.copy() if n_shrunk else problem.alpha, 0.0
        may_shrink = self._options.shrinking and n_points >= _MIN_SHRINKING_POINTS and not problem.keeps_remainders
        max_rounds = _ROUNDS_PER_SHRINKING if may_shrink else _ROUNDS_PER_SHRINKING**2
        activated_at = self._activate(matrix, problem)
        while True:
            checkpoint()
            n_steps, is_done = decomposition.run_rounds(self._state, matrix, problem, tol, max_rounds, _CALL_EFFORT)
            self._report(n_steps)
            if is_done or not problem.violation > _noise(matrix, problem):
                return
            if n_shrunk:
                n_changed = 1 if isinstance(matrix, LinearMatrix) else np.count_nonzero(problem.alpha != initial)
                unshrinking_cost = 2e5 + (n_shrunk + n_points) * (50 + (n_changed + 8) * matrix.value_cost)
                if spent + matrix.effort - activated_at > _PATIENCE * unshrinking_cost:
                    return
            if isinstance(matrix, CachedMatrix) and matrix.n_cached:
                _prefill_cache(matrix, problem)
            if may_shrink and not _cache_is_paying(matrix, matrix.effort - activated_at):
                is_active = problem.kkt_slack() <= 0
                if np.count_nonzero(is_active) < _MAX_ACTIVE_FRACTION * n_points:
                    self._shrink(matrix, problem, is_active, tol)
                    spent += matrix.effort - activated_at
                    activated_at = self._activate(matrix, problem)

    def _shrink(self, matrix: KernelMatrix, problem: DualProblem, is_active: Bools, tol: float) -> None:
        """Optimise the active set alone, and then reconstruct the other points' gradients from its net change."""
        active, shrunk = np.flatnonzero(is_active), np.flatnonzero(~is_active)
        part = problem.subproblem(active)
        before = part.beta()
        self._optimise(matrix, part, tol, len(shrunk))
        problem.alpha[:, active], problem.gradient[active] = part.alpha[:, : len(active)], part.gradient[: len(active)]
        problem.gradient[shrunk] += _product(matrix, problem.rows[shrunk], part.rows, part.beta() - before)

    def _activate(self, matrix: KernelMatrix, problem: DualProblem) -> float:
        """Make the problem's points the active set, and return the effort so far."""
        matrix.sums = problem.gradient
        is_costly = isinstance(matrix, CachedMatrix) and matrix.value_cost > COSTLY_VALUE
        decomposition.begin(self._state, problem, _max_sources(matrix, problem.n_points), is_costly)
        decomposition.activate(matrix, problem.rows[: problem.n_points])
        return matrix.effort


def _product(matrix: KernelMatrix, rows: Ints, sources: Ints, weights: Floats) -> Floats:
    """Return ``K[rows, sources] @ weights``. This changes the active set."""
    left = np.flatnonzero(weights)
    matrix.sums = sums = np.zeros(padded(len(rows)))
    if len(left):
        decomposition.activate(matrix, rows)
    while len(left):
        batch = _max_sources(matrix, len(rows))
        checkpoint()
        decomposition.add_product(matrix, sources[left[:batch]], weights[left[:batch]], False)
        left = left[batch:]
    return sums[: len(rows)]


def _noise(matrix: KernelMatrix, problem: DualProblem) -> float:
    """Return the typical rounding error that the free variables put into a gradient. No smaller violation is real."""
    noise = matrix.relative_error * free_norm(problem, matrix.magnitudes) / 4
    if isinstance(matrix, LinearMatrix):  # It gives up early, since it can go on with remainders.
        return noise * (2.0**-30 if problem.keeps_remainders else 8.0)
    return noise


def _max_sources(matrix: KernelMatrix, n_points: int) -> int:
    """Return how many rows one product may have, so that Ctrl-C never waits long."""
    if isinstance(matrix, LinearMatrix):
        return 2 * len(matrix.magnitudes) + MAX_WORKING_SET
    return min(int(max(32, 6 * _CALL_EFFORT / (n_points * matrix.value_cost))), matrix.working_set.capacity)


def _prefill_cache(matrix: CachedMatrix, problem: DualProblem) -> None:
    """Double the number of cached rows by adding those of the worst violators, which later rounds will likely need.

    A single round brings too few new rows to pay for reading all the wide points from memory.
    """
    n_free_slots = matrix.n_slots() - matrix.n_cached - matrix.working_set.capacity
    rows, slack = problem.rows[: problem.n_points], problem.kkt_slack()
    wanted = np.flatnonzero((slack < -problem.violation / 4) & (matrix.slots[rows] == 0))
    if not _PREFILL_ROWS // 4 <= len(wanted) <= n_free_slots:
        return
    wanted = rows[wanted[np.argsort(slack[wanted], kind="stable")[: matrix.n_cached]]]
    batch = min(_PREFILL_ROWS, _max_sources(matrix, problem.n_points))
    for start in range(0, len(wanted), batch):
        checkpoint()
        some = wanted[start : start + batch]
        decomposition.add_product(matrix, some, np.zeros(len(some)), True)


def _cache_is_paying(matrix: KernelMatrix, effort: float) -> bool:
    """Shrinking empties the cache, so it waits until reading the cache has cost as much as filling it did."""
    if not isinstance(matrix, CachedMatrix) or matrix.is_full:
        return False
    return effort < 2 * matrix.n_cached * matrix.n_active * matrix.value_cost
