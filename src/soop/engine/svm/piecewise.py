"""A kernel that only Python can compute, on more rows than its whole matrix has room for.

The most urgent points get a table of their own, which the solver works on as on a precomputed kernel.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soop.engine.svm.plan import Plan, Resources
from soop.engine.svm.problem import FALL, RISE, Problem, margin_scale, slack_of
from soop.engine.svm.solver import Solver
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.parallel.threads import checkpoint

_FEWEST_POINTS = 64
_MOST_POINTS = 2048
_PIECE_REDUCTION = 0.02


class CalledKernel(NamedTuple):
    shape: tuple[int, int]
    values: Callable[[Ints, Ints], FloatTable]


class PiecewiseSolver:
    def __init__(self, kernel: CalledKernel, resources: Resources, report: Callable[[int], None]) -> None:
        self._kernel, self._resources, self._report = kernel, resources, report
        self._piece = min(max(_FEWEST_POINTS, math.isqrt(resources.cache_bytes // 8)), _MOST_POINTS)

    def solve(self, plan: Plan, problem: Problem) -> None:
        np.negative(problem.targets, out=problem.gradient)
        self._add_product(problem, problem.rows, problem.beta())
        most_steps, is_stuck = plan.step_limit(problem.count), False
        while True:
            slack_of(problem)
            aim = 0.98 * plan.aim * margin_scale(problem)
            if problem.gap <= aim or problem.n_steps >= most_steps or is_stuck:
                return
            points = self._most_urgent(problem)
            part, rows = problem.part(points), problem.rows[points]
            part.rows[: len(rows)], before = np.arange(len(rows)), part.beta()
            solver = Solver(self._kernel.values(rows, rows), len(rows), self._resources, self._report)
            tolerance = max(aim / 2, _PIECE_REDUCTION * problem.gap)
            problem.n_steps += solver.improve(part, tolerance, most_steps - problem.n_steps)
            values = part.values[:, : len(rows)]
            is_stuck = not part.gap < problem.gap or np.array_equal(problem.values[:, points], values)
            problem.values[:, points] = values
            self._add_product(problem, rows, part.beta() - before)

    def _most_urgent(self, problem: Problem) -> Ints:
        """As many points for each side and direction."""
        if problem.count <= self._piece:
            return np.arange(problem.count)
        chosen = []
        for side in range(2):
            for direction, sign in ((RISE, 1), (FALL, -1)):
                movable = np.flatnonzero(problem.moves[: problem.count] >> (2 * side + direction) & 1)
                chosen.append(movable[np.argsort(sign * problem.gradient[movable], kind="stable")[: self._piece // 4]])
        return np.unique(np.concatenate(chosen))

    def _add_product(self, problem: Problem, sources: Ints, weights: Floats) -> None:
        used = np.flatnonzero(weights)
        batch = max(1, self._piece**2 // problem.count)
        for start in range(0, len(used), batch):
            checkpoint()
            some = used[start : start + batch]
            values = self._kernel.values(sources[some], problem.rows[: problem.count])
            problem.gradient[: problem.count] += np.einsum("i,ij->j", weights[some], values)
