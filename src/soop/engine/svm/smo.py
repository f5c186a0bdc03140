"""Sequential minimal optimisation (SMO) of a working set, with second-order selection of the pair.

Each step takes the variable `i_up` with the lowest derivative in I_up, and the partner `i_low` that promises the most.
It raises the one and lowers the other by the same amount, which their bounds may cut short::

    step = (G[i_low] - G[i_up]) / (K[i_up, i_up] + K[i_low, i_low] - 2 K[i_up, i_low])

See Fan, Chen and Lin, "Working set selection using second order information for training SVM", 2005.
"""

import numpy as np

from soop.engine.svm.dual_problem import HUGE
from soop.engine.svm.working_set import LANES, MAX_WORKING_SET, WorkingSet
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.simd import Vector, lane_max, lane_numbers, load, maximum, multiply_add, reinterpret, splat, store

_TAU = 1e-12  # Replaces a second derivative that is not positive.


@helper
def run_smo(ws: WorkingSet, tol: float, max_steps: int) -> tuple[int, float]:
    """Take steps until the violation is within `tol`. Returns their number and the violation."""
    n_steps = 0
    while True:
        violation, i_up, first_order_low = maximal_violating_pair(ws)
        if violation <= tol or n_steps >= max_steps:
            return n_steps, violation
        i_low = _second_order_partner(ws, i_up)
        is_outside_low = ws.low_mask[ws.groups[i_up] * ws.capacity + i_low] < 0
        if is_outside_low or not ws.gradient[i_low] > ws.gradient[i_up]:  # The derivatives are tiny, or not finite.
            i_low = first_order_low
        up_row, low_row = ws.gram_row(i_up), ws.gram_row(i_low)
        hessian = ws.diagonal[i_up] + ws.diagonal[i_low] - 2 * up_row[i_low]
        step = (ws.gradient[i_low] - ws.gradient[i_up]) / (hessian if hessian > 0 else _TAU)
        step = min(step, ws.room(i_up, 1.0), ws.room(i_low, -1.0))
        ws.move(i_up, step)
        ws.move(i_low, -step)
        for start in range(0, ws.width, LANES):
            difference = load(up_row, start, LANES) - load(low_row, start, LANES)
            store(ws.gradient, start, multiply_add(difference, step, load(ws.gradient, start, LANES)))
        n_steps += 1


@inline
def maximal_violating_pair(ws: WorkingSet) -> tuple[float, int, int]:
    """Return the working set's violation, and the members `i_up` and `i_low` that attain it."""
    violation, i_up, i_low = -HUGE, 0, 0
    for masks in range(0, ws.n_groups * ws.capacity, ws.capacity):
        best_up = best_low = splat(-np.inf, LANES)
        for start in range(0, ws.width, LANES):
            gradient = load(ws.gradient, start, LANES)
            best_up = maximum(_with_indices(load(ws.up_mask, masks + start, LANES) - gradient, start), best_up)
            best_low = maximum(_with_indices(load(ws.low_mask, masks + start, LANES) + gradient, start), best_low)
        up, low = _argmax(best_up), _argmax(best_low)
        difference = ws.gradient[low] - ws.gradient[up]
        if difference > violation and ws.up_mask[masks + up] == ws.low_mask[masks + low] == 0:
            violation, i_up, i_low = difference, up, low
    return violation, i_up, i_low


@inline
def _second_order_partner(ws: WorkingSet, i_up: int) -> int:
    """Return the member whose step against `i_up` would lower the objective most, if there were no bounds.

    It has the greatest ``difference / sqrt(hessian)``. A float's bits are nearly its logarithm, which saves a division.
    """
    row, masks = ws.gram_row(i_up), ws.groups[i_up] * ws.capacity
    best = splat(-(2**62), LANES)
    for start in range(0, ws.width, LANES):
        difference = load(ws.gradient, start, LANES) - ws.gradient[i_up] + load(ws.low_mask, masks + start, LANES)
        diagonals = load(ws.diagonal, start, LANES) + ws.diagonal[i_up]
        hessian = maximum(multiply_add(load(row, start, LANES), -2.0, diagonals), _TAU)
        score = reinterpret(maximum(difference, 0.0), np.int64) - (reinterpret(hessian, np.int64) >> 1)
        best = maximum((score & -MAX_WORKING_SET) | (lane_numbers(LANES) + start), best)
    return lane_max(best) & (MAX_WORKING_SET - 1)


@inline
def _with_indices(scores: Vector, start: int) -> Vector:
    """Put the members' numbers into the lowest bits of their scores, so that a maximum also tells whose it is."""
    return reinterpret((reinterpret(scores, np.int64) & -MAX_WORKING_SET) | (lane_numbers(LANES) + start), np.float64)


@inline
def _argmax(scores: Vector) -> int:
    return reinterpret(lane_max(scores), np.int64) & (MAX_WORKING_SET - 1)
