"""A kernel that only Python can compute, on more rows than its whole matrix has room for.

The most urgent points get a table of their own, which the solver works on as on a precomputed kernel.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soop.engine.svm.problem import FALL, RISE, Dual, Problem, pose, survey
from soop.engine.svm.solver import Solver
from soop.engine.svm.stopping import Settings, Solution, conclude, margin_scale, step_limit
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.threads import checkpoint

_FEWEST_POINTS = 64
_MOST_POINTS = 2048
_PIECE_REDUCTION = 0.02


class CalledKernel(NamedTuple):
    shape: tuple[int, int]
    values: Callable[[Ints, Ints], FloatTable]


class PiecewiseSolver:
    def __init__(self, kernel: CalledKernel, settings: Settings, n_threads: int, report: Callable[[int], None]) -> None:
        self._kernel, self._settings, self._n_threads, self._report = kernel, settings, n_threads, report
        self._piece = min(max(_FEWEST_POINTS, math.isqrt(settings.cache_bytes // 8)), _MOST_POINTS)

    def solve(self, dual: Dual) -> Solution:
        problem, n_points = pose(dual, dual.start.copy()), len(dual.rows)
        self._add_product(problem, dual.rows, problem.beta())
        n_steps, most_steps, is_stuck = 0, step_limit(self._settings, n_points), False
        while True:
            levels = survey(problem).levels
            aim = 0.98 * self._settings.aim * margin_scale(dual, levels)
            if problem.gap <= aim or n_steps >= most_steps or is_stuck:
                return conclude(dual, problem, levels, n_steps, self._settings.tolerance)
            points = self._most_urgent(problem)
            part = problem.part(points)
            rows, before = part.rows, part.beta()
            part.rows = np.arange(len(rows))
            solver = Solver(self._kernel.values(rows, rows), len(rows), self._settings, self._n_threads, self._report)
            tolerance = max(aim / 2, _PIECE_REDUCTION * problem.gap)
            n_steps += solver.improve(part, tolerance, most_steps - n_steps)
            is_stuck = not part.gap < problem.gap or np.array_equal(problem.values[:, points], part.values)
            problem.values[:, points] = part.values
            self._add_product(problem, rows, part.beta() - before)

    def _most_urgent(self, problem: Problem) -> Ints:
        """As many points for each side and direction."""
        if len(problem.rows) <= self._piece:
            return np.arange(len(problem.rows))
        chosen = []
        for side in range(2):
            for direction, sign in ((RISE, 1), (FALL, -1)):
                movable = np.flatnonzero(problem.moves >> (2 * side + direction) & 1)
                chosen.append(movable[np.argsort(sign * problem.gradient[movable], kind="stable")[: self._piece // 4]])
        return np.unique(np.concatenate(chosen))

    def _add_product(self, problem: Problem, sources: Ints, weights: Floats) -> None:
        used = np.flatnonzero(weights)
        batch = max(1, self._piece**2 // len(problem.rows))
        for start in range(0, len(used), batch):
            checkpoint()
            some = used[start : start + batch]
            values = self._kernel.values(sources[some], problem.rows)
            problem.gradient[: len(problem.rows)] += np.einsum("i,ij->j", weights[some], values)
