"""The solver for a kernel that is a Python function, on more rows than its whole matrix has room for.

It is a second level of decomposition. The worst violators get a Gram matrix of their own, which the general solver
treats as a precomputed kernel.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soop.engine.svm.dual_problem import LOW, UP, DualProblem
from soop.engine.svm.fit_state import SolverOptions, SvmParams
from soop.engine.svm.solver import Solver
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.parallel.threads import checkpoint

_MIN_POINTS, _MAX_POINTS = 64, 2048  # In a subproblem.
_INNER_TOL = 0.02  # Relative to the violation.


class CallableKernel(NamedTuple):
    """A kernel matrix that is computed on demand: ``values(rows, columns)`` is a submatrix."""

    shape: tuple[int, int]
    values: Callable[[Ints, Ints], FloatTable]


class CallableSolver:
    def __init__(self, kernel: CallableKernel, options: SolverOptions, report: Callable[[int], None]) -> None:
        self._kernel, self._options, self._report = kernel, options, report
        self._size = min(max(_MIN_POINTS, math.isqrt(options.cache_bytes // 8)), _MAX_POINTS)

    def solve(self, params: SvmParams, problem: DualProblem) -> None:
        np.negative(problem.targets, out=problem.gradient)
        self._update_gradient(problem, problem.rows, problem.beta())
        max_steps, is_stuck = params.step_limit(problem.n_points), False
        while True:
            problem.kkt_slack()
            tol = 0.98 * params.target_tol * problem.tol_scale()
            if problem.violation <= tol or problem.n_steps >= max_steps or is_stuck:
                return
            points = self._worst_violators(problem)
            part, rows = problem.subproblem(points), problem.rows[points]
            part.rows[: len(rows)], before = np.arange(len(rows)), part.beta()
            solver = Solver(self._kernel.values(rows, rows), len(rows), self._options, self._report)
            inner_tol = max(tol / 2, _INNER_TOL * problem.violation)
            problem.n_steps += solver.improve(part, inner_tol, max_steps - problem.n_steps)
            alpha = part.alpha[:, : len(rows)]
            is_stuck = not part.violation < problem.violation or np.array_equal(problem.alpha[:, points], alpha)
            problem.alpha[:, points] = alpha
            self._update_gradient(problem, rows, part.beta() - before)

    def _worst_violators(self, problem: DualProblem) -> Ints:
        """Take equally many points from I_up and I_low of each side."""
        if problem.n_points <= self._size:
            return np.arange(problem.n_points)
        chosen = []
        for side in range(2):
            for index_set, sign in ((UP, 1), (LOW, -1)):
                points = np.flatnonzero(problem.status[: problem.n_points] >> (2 * side + index_set) & 1)
                chosen.append(points[np.argsort(sign * problem.gradient[points], kind="stable")[: self._size // 4]])
        return np.unique(np.concatenate(chosen))

    def _update_gradient(self, problem: DualProblem, rows: Ints, changes: Floats) -> None:
        changed, n_points = np.flatnonzero(changes), problem.n_points
        batch = max(1, self._size**2 // n_points)
        for start in range(0, len(changed), batch):
            checkpoint()
            some = changed[start : start + batch]
            values = self._kernel.values(rows[some], problem.rows[:n_points])
            problem.gradient[:n_points] += np.einsum("i,ij->j", changes[some], values)
