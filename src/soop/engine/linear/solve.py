"""Which solver takes which objective, and the loop that runs it."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from soop.engine.linear.crammer_singer import CrammerSinger
from soop.engine.linear.curvature import MOST_PARAMETERS
from soop.engine.linear.dual import dual_steps
from soop.engine.linear.lasso import lasso_steps
from soop.engine.linear.multipliers import multiplier_steps
from soop.engine.linear.objective import Objective, Step
from soop.engine.linear.smooth import smooth_steps
from soop.engine.losses.margin import Hinge
from soop.runtime.arrays import FloatTable
from soop.runtime.blas import one_blas_thread

Watch: TypeAlias = Callable[[Callable[[], FloatTable]], bool]

_DEAR_HESSIAN = 30  # passes
_MOST_WIDE_ROWS = 1500  # whose products with each other cost some 40 passes


class Solution(NamedTuple):
    parameters: FloatTable
    n_iterations: int
    is_converged: bool


def solve(objective: Objective, start: FloatTable, tol: float, max_iter: int, seed: int, watch: Watch) -> Solution:
    """`watch` is called after each iteration with a way to get the parameters. It ends the fit by returning True."""
    solution, design, penalty = Solution(start, 0, False), objective.design, objective.penalty
    is_wide = not design.is_sparse and design.n_rows <= min(design.n_columns / 2, _MOST_WIDE_ROWS)
    with one_blas_thread():
        restored: Callable[[FloatTable], FloatTable] = np.asarray
        if is_wide and penalty.l2 and not penalty.l1:
            space, design = design.in_row_space(penalty.l2)
            objective = Objective(design, objective.loss, objective.rows.targets, penalty, objective.weights)
            start, restored = space.reduced(start), space.restored
        for count, step in enumerate(islice(_steps(objective, start, tol, seed), max_iter), 1):
            is_stopped = watch(partial(restored, step.parameters))
            if step.is_converged or is_stopped or count == max_iter:
                return Solution(restored(step.parameters), count, step.is_converged or is_stopped)
    return solution


def _steps(objective: Objective, start: FloatTable, tol: float, seed: int) -> Iterator[Step]:
    """Near a smooth minimum the objective errs by the square of the error in the parameters; at a corner, linearly."""
    loss, design = objective.loss, objective.design
    has_corner = isinstance(loss, CrammerSinger) or (isinstance(loss, Hinge) and loss.steepest == 1)
    precision = max(tol / 10, 1e-12) if has_corner else min(100 * tol * tol, tol)
    if objective.penalty.l1:
        yield from lasso_steps(objective, start, precision, seed)
        return
    if isinstance(loss, Hinge | CrammerSinger):
        price = design.passes_per_gram(objective.n_outputs, min(design.n_rows, 4 * design.n_columns))
        if price > (_DEAR_HESSIAN if design.n_rows > 2 * design.n_columns else 2):
            # On badly scaled columns the dual crawls, and then the primal takes over.
            patience = None if has_corner and start.size > MOST_PARAMETERS else int(min(20 * price, 500))
            for step in islice(dual_steps(objective, precision, seed), patience):
                yield step
            start = step.parameters.copy()
    yield from (multiplier_steps if has_corner else smooth_steps)(objective, start, precision)
