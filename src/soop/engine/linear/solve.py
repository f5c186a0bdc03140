"""Which solver takes which objective, and the loop that runs it."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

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

_DEAR_HESSIAN = 30  # passes


class Solution(NamedTuple):
    parameters: FloatTable
    n_iterations: int
    is_converged: bool


def solve(
    objective: Objective, start: FloatTable, tol: float, max_iter: int, seed: int, watch: Callable[[FloatTable], bool]
) -> Solution:
    """`watch` sees the parameters after each iteration, and ends the fit by returning True."""
    solution = Solution(start, 0, False)
    with one_blas_thread():
        for count, step in enumerate(islice(_steps(objective, start, tol, seed), max_iter), 1):
            solution = Solution(step.parameters, count, watch(step.parameters) or step.is_converged)
            if solution.is_converged:
                break
    return solution


def _steps(objective: Objective, start: FloatTable, tol: float, seed: int) -> Iterator[Step]:
    """Near a smooth minimum the objective errs by the square of the error in the parameters; at a corner, linearly."""
    loss, design = objective.loss, objective.design
    has_corner = isinstance(loss, CrammerSinger) or (isinstance(loss, Hinge) and loss.steepest == 1)
    precision = max(tol / 10, 1e-12) if has_corner else min(100 * tol * tol, tol)
    if objective.penalty.l1:
        yield from lasso_steps(objective, start, precision, seed)
        return
    price = design.passes_per_gram(1, min(design.n_rows, 4 * design.n_columns))
    if isinstance(loss, Hinge) and price > _DEAR_HESSIAN:
        # On badly scaled columns the dual crawls, and then the primal takes over.
        patience = None if has_corner and start.size > MOST_PARAMETERS else int(min(price, 200))
        for step in islice(dual_steps(objective, precision, seed), patience):
            yield step
        start = step.parameters
    yield from (multiplier_steps if has_corner else smooth_steps)(objective, start, precision)
