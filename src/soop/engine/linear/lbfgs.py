"""Newton's method and L-BFGS (Liu and Nocedal, 1989) as one solver, for a smooth loss with an L2 penalty.

An iteration computes a Hessian, and takes about as many L-BFGS steps as it cost in passes, with that Hessian as the
initial matrix. With few columns this is Newton's method. With many, the Hessian is a diagonal one until the passes
spent would have paid for a full one.
"""

import math
from collections.abc import Iterator

import numpy as np

from soop.engine.linear.hessian import MAX_FULL_PARAMETERS, DiagonalHessian, FullHessian
from soop.engine.linear.line_search import descend
from soop.engine.linear.objective import Objective, Point, Step
from soop.engine.losses.margin import Hinge
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span
from soop.runtime.linalg.vectors import add_scaled, dot

_HISTORY = 6
_STEPS_PER_DIAGONAL = 10
_CHEAP_HESSIAN = 3.0  # passes


@jit_entry
def _recursion_loop(left: FloatTable, right: FloatTable, rho: Floats, alpha: Floats, slots: Ints, q: Floats) -> None:
    """Run either loop of the two-loop recursion. The first starts from ``alpha = 0``, and fills it for the second."""
    for slot in slots:
        alpha[slot] = rho[slot] * dot(span(left)[slot], span(q)) - alpha[slot]
        add_scaled(span(q), -alpha[slot], span(right)[slot])


class _CorrectionPairs:
    """The last few steps ``s`` and changes of the gradient ``y``, with ``rho = 1 / (s @ y)``."""

    def __init__(self, size: int) -> None:
        self._s, self._y, self._rho = np.empty((_HISTORY, size)), np.empty((_HISTORY, size)), np.empty(_HISTORY)
        self.slots: list[int] = []  # the rows in use, oldest first

    def add(self, old: Point, new: Point) -> None:
        slot = self.slots.pop(0) if len(self.slots) == _HISTORY else min(set(range(_HISTORY)) - set(self.slots))
        np.subtract(new.parameters.ravel(), old.parameters.ravel(), out=self._s[slot])
        np.subtract(new.gradient.ravel(), old.gradient.ravel(), out=self._y[slot])
        if (product := self._s[slot] @ self._y[slot]) > 1e-300:
            self._rho[slot] = 1 / product
            self.slots.append(slot)

    def solve(self, gradient: FloatTable, initial: FullHessian | DiagonalHessian) -> FloatTable:
        """Multiply `gradient` by the approximate inverse of the Hessian."""
        if not self.slots:
            return initial.solve(gradient)
        step, alpha, newest = gradient.copy(), np.zeros(_HISTORY), self.slots[-1]
        _recursion_loop(self._s, self._y, self._rho, alpha, np.array(self.slots[::-1]), step.ravel())
        step, y = initial.solve(step), self._y[newest].reshape(gradient.shape)
        if (scale := self._rho[newest] * np.vdot(y, initial.solve(y))) > 0:
            step /= scale
        _recursion_loop(self._y, self._s, self._rho, alpha, np.array(self.slots), step.ravel())
        return step


def _is_converged(objective: Objective, point: Point, decreases: list[float], rtol: float, is_full: bool) -> bool:
    allowed = rtol * point.value
    if objective.is_svm and point.suboptimality <= allowed * (1.0 if objective.is_nonsmooth else 1e-3):
        return True
    if decreases[-1] > allowed:
        return False
    recent = sum(decreases[-1 - len(decreases) // 5 :])  # at a linear rate, this exceeds what is left
    if point.suboptimality <= (30 if recent <= allowed else 10) * allowed:
        return True
    if objective.is_nonsmooth:  # near a sharp kink, the decreases understate what is left
        allowed *= 1e-4 if is_full else 0.0
    return recent <= allowed and objective.is_stationary(point, rtol)


def lbfgs_steps(objective: Objective, start: FloatTable, rtol: float, *, is_newton: bool = False) -> Iterator[Step]:
    """Yield after each iteration. `is_newton` gives every step a full Hessian, whatever that costs."""
    point, history = objective.at(start), _CorrectionPairs(start.size)
    negligible, is_stalled = objective.negligible_value(rtol), False
    decreases: list[float] = []
    while True:
        cost = 1.0 if is_newton else objective.hessian_cost() if start.size <= MAX_FULL_PARAMETERS else math.inf
        hessian: FullHessian | DiagonalHessian
        if is_full := is_stalled or cost <= max(_CHEAP_HESSIAN, objective.n_passes):
            history.slots.clear()
            decreases.clear()
            # Rows enter and leave the Hessian of a hinge at each step, so an old one is of little use.
            hessian, n_steps = FullHessian(objective), 1 if isinstance(objective.loss, Hinge) else max(1, int(cost))
        else:
            hessian, n_steps = DiagonalHessian(objective, objective.design.pooled_variances), _STEPS_PER_DIAGONAL
        slope_ratio = 0.2 if n_steps == 1 else 0.9  # a better step is worth more if the next needs a new Hessian
        for remaining in reversed(range(n_steps)):
            previous, direction = point, -history.solve(point.gradient, hessian)
            point, decrease, is_stalled = descend(objective, point, direction, slope_ratio)
            decreases.append(decrease)
            is_final = point.value <= negligible or (is_stalled and (is_full or cost == math.inf))
            if is_final or _is_converged(objective, point, decreases, rtol, is_full):
                yield Step(point.parameters, True)
                return
            if is_stalled:
                break
            if remaining or not is_full:
                history.add(previous, point)
        yield Step(point.parameters, False)
