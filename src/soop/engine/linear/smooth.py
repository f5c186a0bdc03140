"""Newton's method and L-BFGS as one solver, for a smooth loss with an L2 penalty.

An iteration builds a model of the Hessian, then takes about as many L-BFGS steps from it as the model cost. With
few columns that is Newton's method. With many, the model is diagonal until a whole Hessian would have been cheaper.
"""

from collections.abc import Iterator

import numpy as np

from soop.engine.linear.curvature import MOST_PARAMETERS, DiagonalCurvature, FullCurvature
from soop.engine.linear.line_search import search
from soop.engine.linear.objective import Objective, Point, Step
from soop.engine.losses.margin import Hinge
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.span import span

_MEMORY = 6
_DIAGONAL_STEPS = 10
_CHEAP_HESSIAN = 3.0  # passes


@jit_entry(reassociate=True)
def _project(
    probes: FloatTable, pushes: FloatTable, scales: Floats, shares: Floats, slots: Ints, vector: Floats
) -> None:
    """Either loop of the two-loop recursion: the first starts with `shares` of 0, and leaves them for the second."""
    entries = span(vector)
    for slot in slots:
        probe, push, product = span(probes)[slot], span(pushes)[slot], 0.0
        for index in range(len(entries)):
            product += probe[index] * entries[index]
        shares[slot] = share = scales[slot] * product - shares[slot]
        for index in range(len(entries)):
            entries[index] -= share * push[index]


class _Memory:
    """The last few steps, and how the gradient changed over each."""

    def __init__(self, size: int) -> None:
        self._steps, self._changes = np.empty((2, _MEMORY, size))
        self._scales = np.empty(_MEMORY)
        self.slots: list[int] = []

    def add(self, old: Point, new: Point) -> None:
        slot = self.slots.pop(0) if len(self.slots) == _MEMORY else min(set(range(_MEMORY)) - set(self.slots))
        np.subtract(new.parameters.ravel(), old.parameters.ravel(), out=self._steps[slot])
        np.subtract(new.gradient.ravel(), old.gradient.ravel(), out=self._changes[slot])
        if (product := self._steps[slot] @ self._changes[slot]) > 1e-300:
            self._scales[slot] = 1 / product
            self.slots.append(slot)

    def solve(self, gradient: FloatTable, curvature: FullCurvature | DiagonalCurvature) -> FloatTable:
        if not self.slots:
            return curvature.solve(gradient)
        step, shares, last = gradient.copy(), np.zeros(_MEMORY), self.slots[-1]
        _project(self._steps, self._changes, self._scales, shares, np.array(self.slots[::-1]), step.ravel())
        step = curvature.solve(step)
        change = self._changes[last].reshape(gradient.shape)
        if (stiffness := self._scales[last] * np.vdot(change, curvature.solve(change))) > 0:
            step /= stiffness
        _project(self._changes, self._steps, self._scales, shares, np.array(self.slots), step.ravel())
        return step


def _is_near(objective: Objective, point: Point, gains: list[float], precision: float, trust: float) -> bool:
    # At a linear rate, the last fifth of the steps gained more than is left to gain.
    recent, allowed, l2 = sum(gains[-1 - len(gains) // 5 :]), precision * point.value, objective.penalty.l2
    if gains[-1] > allowed:
        return False
    # The penalty's curvature alone bounds what is left. A free intercept has none, and borrows that of the weights.
    if l2:
        most_left = (point.gradient**2 / np.where(objective.l2, objective.l2, l2)).sum() / 2
        if most_left <= (30 if recent <= allowed else 10) * allowed:
            return True
    return recent <= trust * allowed and objective.is_level(point, precision)


def smooth_steps(
    objective: Objective, start: FloatTable, precision: float, *, strict: bool = False, is_newton: bool = False
) -> Iterator[Step]:
    """Converged once the objective is estimated to be within the share `precision` of its minimum.

    Sharp corners make that estimate too hopeful, and `strict` distrusts it. `is_newton` gives each step a Hessian.
    """
    point, memory = objective.at(start), _Memory(start.size)
    negligible, is_stalled = objective.negligible_value(precision), False
    gains: list[float] = []
    while True:
        price = objective.passes_per_hessian() if start.size <= MOST_PARAMETERS else np.inf
        price = 1.0 if is_newton else price
        if is_full := is_stalled or price <= max(_CHEAP_HESSIAN, objective.n_passes):
            memory.slots.clear()
            gains.clear()
            # The Hessian of a piecewise quadratic changes by whole rows at each step, and soon misleads.
            n_steps = 1 if isinstance(objective.loss, Hinge) else max(1, int(price))
        curvature = FullCurvature(objective) if is_full else DiagonalCurvature(objective)
        for remaining in reversed(range(n_steps if is_full else _DIAGONAL_STEPS)):
            direction = -memory.solve(point.gradient, curvature)
            slope = float(np.vdot(point.gradient, direction))
            old, (point, length) = point, search(objective, point, direction, slope) if slope < 0 else (point, 0.0)
            gains.append(abs(slope) * max(1.0, length) / 2)
            is_stalled = point.value >= old.value and gains[-1] <= 1e-9 * point.value
            is_near = _is_near(objective, point, gains, precision, 1e-4 * is_full if strict else 1.0)
            if is_near or point.value <= negligible or (is_stalled and (is_full or price == np.inf)):
                yield Step(point.parameters, True)
                return
            if is_stalled:
                break
            if remaining or not is_full:
                memory.add(old, point)
        yield Step(point.parameters, False)
