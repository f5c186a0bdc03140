"""The choice of a solver for an objective, and the loop that runs it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from soop.engine.linear.augmented_lagrangian import augmented_lagrangian_steps
from soop.engine.linear.dual_cd import dual_cd_steps
from soop.engine.linear.hessian import MAX_FULL_PARAMETERS
from soop.engine.linear.lbfgs import lbfgs_steps
from soop.engine.linear.newton_cg import newton_cg_steps
from soop.engine.linear.objective import Objective, Step
from soop.engine.linear.prox_newton import prox_newton_steps
from soop.runtime.arrays import FloatTable
from soop.runtime.linalg.blas import one_blas_thread

# It is called after each iteration with a function that returns the parameters. Returning True ends the fit.
Callback: TypeAlias = Callable[[Callable[[], FloatTable]], bool]
Method: TypeAlias = Literal["auto", "primal", "dual", "newton-cholesky", "newton-cg", "newton-cd", "newton-cd-gram"]

_COSTLY_HESSIAN = 30  # passes
_MAX_ROW_SPACE_ROWS = 1500  # their Gram matrix costs about 80 passes
_FEWEST_LBFGS_PASSES = 16  # even an easy wide problem takes about so many
_MAX_NEWTON_VALUES = 2**21


class Settings(NamedTuple):
    tol: float
    max_iter: int
    seed: int = 0
    method: Method = "auto"
    n_problems: int = 1  # that share the design, and so the cost of its row space


class Solution(NamedTuple):
    parameters: FloatTable
    n_iterations: int
    is_converged: bool


class _Progress:
    """The parameters and the count of iterations, which pass from one solver to the next."""

    def __init__(self, start: FloatTable, max_iter: int, callback: Callback | None) -> None:
        self.parameters, self.n_iterations, self.is_converged = start, 0, False
        self.expand: Callable[[FloatTable], FloatTable] = np.asarray  # to the original columns
        self._max_iter, self._callback = max_iter, callback

    @property
    def is_finished(self) -> bool:
        return self.is_converged or self.n_iterations >= self._max_iter

    def run(self, steps: Iterator[Step], until: float = math.inf) -> None:
        """Take steps until the count reaches `until`, but then leave half of `max_iter` to the next solver."""
        stop = until if until == math.inf else min(until, self._max_iter / 2)
        while not self.is_finished and self.n_iterations < stop:
            self.parameters, self.is_converged = next(steps)
            self.n_iterations += 1
            if self._callback and self._callback(partial(self.expand, self.parameters)):
                self.is_converged = True


def solve(objective: Objective, start: FloatTable, settings: Settings, callback: Callback | None = None) -> Solution:
    """Minimize `objective` from the parameters `start`."""
    if objective.n_outputs > 1 and not objective.penalty.l1:
        # A loss of several outputs must ignore what their scores have in common. `DiagonalHessian` relies on that too.
        start = start - start.mean(axis=0)
    progress, tol, method = _Progress(start, settings.max_iter, callback), settings.tol, settings.method
    # Near a smooth minimum the error of the objective is quadratic in that of the parameters. At a kink it is linear.
    rtol = max(tol / 10, 1e-12) if objective.is_nonsmooth else min(100 * tol * tol, tol)
    with one_blas_thread():
        if objective.penalty.l1 or method in ("newton-cd", "newton-cd-gram"):
            use_hessian = {"newton-cd": False, "newton-cd-gram": True}.get(method)
            progress.run(prox_newton_steps(objective, start, rtol, settings.seed, use_hessian=use_hessian))
        elif method == "newton-cg":
            progress.run(newton_cg_steps(objective, start, rtol, is_exact=_is_small(objective)))
        else:
            if method == "dual" or not _suits_newton(objective, method):
                objective = _try_shortcuts(progress, objective, rtol, settings)
            is_newton = method == "newton-cholesky" or _suits_newton(objective, method)
            primal_steps = augmented_lagrangian_steps if objective.is_nonsmooth else lbfgs_steps
            progress.run(primal_steps(objective, progress.parameters.copy(), rtol, is_newton=is_newton))
        return Solution(progress.expand(progress.parameters), progress.n_iterations, progress.is_converged)


def _is_small(objective: Objective) -> bool:
    """Return whether exact Newton steps cost next to nothing.

    They depend on the objective alone, so a weight of 2 and a repeated row then give the same model, whatever `tol` is.
    """
    size = objective.n_parameters
    return size <= 128 and objective.design.n_rows * size * (size + 30) < 2**21


def _suits_newton(objective: Objective, method: Method) -> bool:
    """Return whether a new Hessian for every step is worth its cost."""
    design, width = objective.design, objective.design.n_columns + 1
    if _is_small(objective):
        return True
    n_values = design.n_rows * width
    if n_values > _MAX_NEWTON_VALUES or design.n_rows < 2 * width or design.matrix.values.size < n_values / 10:
        return False
    return objective.n_parameters <= (200 if objective.is_svm or method != "auto" else 32)


def _try_shortcuts(progress: _Progress, objective: Objective, rtol: float, settings: Settings) -> Objective:
    """Try the methods that are quick on easy L2 problems. Return the objective on which the primal solver continues."""
    design, penalty, method, start = objective.design, objective.penalty, settings.method, progress.parameters
    wants_dual = method == "dual" or (method == "auto" and objective.is_svm)
    if penalty.l2 and design.is_wide and design.n_rows <= _MAX_ROW_SPACE_ROWS:
        # An easy problem is solved sooner than its row space is found.
        cost = design.row_space_cost(objective.n_outputs) / settings.n_problems
        if wants_dual and cost >= 16:
            progress.run(dual_cd_steps(objective, start, rtol, settings.seed), 2 * cost)
        elif not objective.is_svm and method == "auto" and cost >= _FEWEST_LBFGS_PASSES:
            progress.run(lbfgs_steps(objective, start, rtol), cost / 8)
        if progress.is_finished:
            return objective
        space, design = design.in_row_space(penalty.l2)
        objective = Objective(design, objective.loss, objective.batch.targets, penalty, objective.weights)
        start, progress.parameters, progress.expand = (
            space.reduce(start),
            space.reduce(progress.parameters),
            space.expand,
        )
    if wants_dual:
        cost = design.hessian_cost(objective.n_outputs, min(design.n_rows, 4 * design.n_columns))
        if method == "dual" or cost > (_COSTLY_HESSIAN if design.n_rows > 2 * design.n_columns else 2):
            # The dual converges very slowly on badly scaled columns, so the primal takes over if it can.
            is_only_choice = objective.is_nonsmooth and objective.n_parameters > MAX_FULL_PARAMETERS
            until = math.inf if is_only_choice else progress.n_iterations + min(max(20 * cost, 10), 500)
            progress.run(dual_cd_steps(objective, start, rtol, settings.seed), until)
    return objective
