"""Which solver takes which objective, and the loop that runs it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from soop.engine.linear.compiled import compiled_steps
from soop.engine.linear.curvature import MOST_PARAMETERS
from soop.engine.linear.dual import dual_steps
from soop.engine.linear.lasso import lasso_steps
from soop.engine.linear.multipliers import multiplier_steps
from soop.engine.linear.newton_cg import newton_cg_steps
from soop.engine.linear.objective import Objective, Step
from soop.engine.linear.smooth import smooth_steps
from soop.runtime.arrays import FloatTable
from soop.runtime.linalg.blas import one_blas_thread

Watch: TypeAlias = Callable[[Callable[[], FloatTable]], bool]
Method: TypeAlias = Literal["auto", "primal", "dual", "newton-cholesky", "newton-cg", "newton-cd", "newton-cd-gram"]

_DEAR_HESSIAN = 30  # passes
_MOST_WIDE_ROWS = 1500  # whose products with each other cost some 80 passes
_MOST_TABLE_VALUES = 2**21
_MOST_TABLE_PARAMETERS = 800


class Settings(NamedTuple):
    tol: float
    max_iter: int
    seed: int = 0
    method: Method = "auto"
    n_problems: int = 1  # that share the design, and so the cost of preparing it


class Solution(NamedTuple):
    parameters: FloatTable
    n_iterations: int
    is_converged: bool


class _Run:
    """Counts the iterations of one solver after another."""

    def __init__(self, start: FloatTable, max_iter: int, watch: Watch | None) -> None:
        self.parameters, self.n_iterations, self.is_converged = start, 0, False
        self.restored: Callable[[FloatTable], FloatTable] = np.asarray
        self._max_iter, self._watch = max_iter, watch

    @property
    def is_over(self) -> bool:
        return self.is_converged or self.n_iterations >= self._max_iter

    def stride(self) -> int:
        return 1 if self._watch else self._max_iter - self.n_iterations

    def follow(self, steps: Iterator[Step], patience: float = math.inf) -> None:
        """A solver that may have to hand over leaves at least half of the iterations to the next."""
        stop = self.n_iterations + patience if patience == math.inf else min(patience, self._max_iter / 2)
        while not self.is_over and self.n_iterations < stop:
            self.parameters, self.is_converged, count = next(steps)
            self.n_iterations += count
            if self._watch and self._watch(partial(self.restored, self.parameters)):
                self.is_converged = True


def solve(objective: Objective, start: FloatTable, settings: Settings, watch: Watch | None = None) -> Solution:
    """`watch` is called after each iteration with a way to get the parameters. It ends the fit by returning True."""
    run, tol, method = _Run(start, settings.max_iter, watch), settings.tol, settings.method
    # Near a smooth minimum the objective errs by the square of the error in the parameters; at a corner, linearly.
    precision = max(tol / 10, 1e-12) if objective.has_corner else min(100 * tol * tol, tol)
    if method not in ("dual", "newton-cg", "newton-cd") and _suits_one_kernel(objective, method):
        run.follow(compiled_steps(objective, start, precision, run.stride))
        return Solution(run.parameters, run.n_iterations, run.is_converged)
    with one_blas_thread():
        if objective.penalty.l1 or method in ("newton-cd", "newton-cd-gram"):
            on_hessian = {"newton-cd": False, "newton-cd-gram": True}.get(method)
            run.follow(lasso_steps(objective, start, precision, settings.seed, on_hessian=on_hessian))
        elif method == "newton-cg":
            run.follow(newton_cg_steps(objective, start, precision))
        else:
            _solve_ridged(run, objective, start, precision, settings)
        return Solution(run.restored(run.parameters), run.n_iterations, run.is_converged)


def _suits_one_kernel(objective: Objective, method: Method) -> bool:
    """Whether the table is small, and a new Hessian for every step is worth its cost."""
    design, width = objective.design, len(objective.l2)
    size = objective.n_outputs * width
    if design.n_rows * width > _MOST_TABLE_VALUES or size > _MOST_TABLE_PARAMETERS:
        return False
    if design.n_rows * size * (size + 30) < 2**21 and size <= 100:
        return True
    if design.n_rows < 2 * width or design.matrix.values.size < design.n_rows * width / 10:
        return False
    if objective.is_piecewise or objective.penalty.l1 or method != "auto":
        return width <= 200
    return size <= 32


def _solve_ridged(run: _Run, objective: Objective, start: FloatTable, precision: float, settings: Settings) -> None:
    """First by a method that is quick when the problem is easy, if there is one, then by one that is sure."""
    design, penalty, method = objective.design, objective.penalty, settings.method
    wants_dual = method == "dual" or (method == "auto" and objective.is_piecewise)
    if penalty.l2 and design.is_wide and design.n_rows <= _MOST_WIDE_ROWS:
        patience = design.passes_per_row_space(objective.n_outputs) / settings.n_problems
        if wants_dual and patience >= 16:
            run.follow(dual_steps(objective, start, precision, settings.seed), 2 * patience)
        elif not objective.is_piecewise and method == "auto" and patience >= 8:
            run.follow(smooth_steps(objective, start, precision), max(3, patience / 8))
        if run.is_over:
            return
        space, design = design.in_row_space(penalty.l2)
        objective = Objective(design, objective.loss, objective.rows.targets, penalty, objective.weights)
        start, run.parameters, run.restored = space.reduced(start), space.reduced(run.parameters), space.restored
    if wants_dual:
        price = design.passes_per_gram(objective.n_outputs, min(design.n_rows, 4 * design.n_columns))
        if method == "dual" or price > (_DEAR_HESSIAN if design.n_rows > 2 * design.n_columns else 2):
            # On badly scaled columns the dual crawls, and then the primal takes over.
            is_alone = objective.has_corner and run.parameters.size > MOST_PARAMETERS
            patience = math.inf if is_alone else run.n_iterations + min(max(20 * price, 10), 500)
            run.follow(dual_steps(objective, start, precision, settings.seed), patience)
    if run.is_over:
        return
    start = run.parameters.copy()
    if _suits_one_kernel(objective, method):
        run.follow(compiled_steps(objective, start, precision, run.stride))
    elif objective.has_corner:
        run.follow(multiplier_steps(objective, start, precision))
    else:
        run.follow(smooth_steps(objective, start, precision, is_newton=method == "newton-cholesky"))
