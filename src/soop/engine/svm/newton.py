"""Newton's method on the free variables of a working set, for when SMO is slow: a large C, a low rank, raw columns.

All free variables take a step together. One that reaches a bound leaves the *free set*, and after a full step the worst
violator joins it. Each group has a *basic* variable, which moves against the others to keep their sum. The reduced
Hessian of the others is held as a Cholesky factor, which is updated as they come and go.

See Scheinberg, "An efficient implementation of an active set method for SVMs", 2006.
"""

import math

import numpy as np

from soop.engine.svm.smo import maximal_violating_pair, run_smo
from soop.engine.svm.working_set import WorkingSet
from soop.runtime.arrays import Floats, FloatTable, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct
from soop.runtime.linalg.cholesky import forward_substitute, givens_rotate, solve
from soop.runtime.linalg.vectors import LANES, add_scaled, dot

_RIDGE = 2e-14  # Relative. Along a flat direction it makes the step long rather than infinite.
_INDEFINITE = 1e-7
_MAX_STEP = 1e3


class FreeSet(Struct):
    working_set: WorkingSet
    size: int = 0
    members: Ints
    basics: Ints  # One for each group, or -1.
    factor: FloatTable
    direction: Floats  # In the order of `members`, followed by the basic variables.
    gradient_change: Floats  # Of the whole working set, along the direction.
    effort: float = 0.0

    @inline
    def basic_of(self, member: int) -> int:
        return self.basics[self.working_set.groups[member]]

    @inline
    def contains(self, member: int) -> bool:
        is_found = self.basic_of(member) == member
        for index in range(self.size):
            is_found |= self.members[index] == member
        return is_found


def make_free_set(working_set: WorkingSet) -> FreeSet:
    capacity = working_set.capacity
    return FreeSet(
        working_set=working_set,
        members=np.empty(capacity, np.int64),
        basics=np.empty(2, np.int64),
        factor=np.empty((capacity, capacity + LANES)),  # The odd stride spreads a column over the cache's sets.
        direction=np.empty(capacity),
        gradient_change=np.empty(capacity),
    )


@helper
def solve_working_set(free: FreeSet, tol: float, max_steps: int, max_effort: float) -> tuple[int, float]:
    """Run SMO, and go over to Newton steps if it is slow. Returns the number of steps and the effort."""
    ws = free.working_set
    ws.prepare()
    step_cost = 30 + 0.3 * ws.width
    n_steps, violation = run_smo(ws, tol, min(3 * ws.size, max_steps))
    if violation > tol:
        n_free = 0
        for member in range(ws.size):
            n_free += ws.is_free(member)
        patience = int(n_free**2 * (4 + n_free / 50) / step_cost)  # About the cost of the factorisation.
        n_more, violation = run_smo(ws, tol, min(patience, max_steps - n_steps))
        n_steps += n_more
    effort = n_steps * step_cost
    if violation > tol and n_steps < max_steps:
        n_steps += _run_newton(free, tol, min(8 * ws.size, max_steps - n_steps), max_effort)
        effort += free.effort
    return n_steps, effort


@helper
def _run_newton(free: FreeSet, tol: float, max_steps: int, max_effort: float) -> int:
    """Take steps until the violation is within `tol`, and return their number."""
    ws, n_steps = free.working_set, 0
    free.effort = 0.0
    is_convex = _restart(free)
    while is_convex and n_steps < max_steps and free.effort < max_effort:
        n_steps += 1
        blocking = _step(free)
        if blocking >= free.size:  # A basic variable has reached its bound.
            is_convex = _restart(free)
        elif blocking >= 0:
            _remove(free, blocking)
        else:
            violation, i_up, i_low = maximal_violating_pair(ws)
            if violation <= tol:
                break
            if free.basic_of(i_up) < 0:
                free.basics[ws.groups[i_up]] = i_up
            rho = ws.gradient[free.basic_of(i_up)]
            worst = i_up if rho - ws.gradient[i_up] > ws.gradient[i_low] - rho else i_low
            if not free.contains(worst):
                is_convex = _add(free, worst)
    return n_steps


@helper
def _restart(free: FreeSet) -> bool:
    """Take in all free variables. Those farthest from a bound become basic. Returns whether the problem is convex."""
    ws = free.working_set
    free.size = 0
    for group in range(2):
        free.basics[group], most_room = -1, 0.0
        for member in range(ws.size):
            room = min(ws.room(member, 1.0), ws.room(member, -1.0))
            if ws.groups[member] == group and room > most_room:
                free.basics[group], most_room = member, room
    is_convex = True
    for member in range(ws.size):
        if is_convex and ws.is_free(member) and member != free.basic_of(member):
            is_convex = _add(free, member)
    return is_convex


@helper
def _add(free: FreeSet, member: int) -> bool:
    """Append a column to the factor. Returns whether the reduced Hessian is still positive semidefinite."""
    ws, size, basic = free.working_set, free.size, free.basic_of(member)
    own_row, basic_row = ws.gram_row(member), ws.gram_row(basic)
    column = free.direction[:size]
    for index in range(size):
        other = free.members[index]
        other_basic = free.basic_of(other)
        column[index] = (own_row[other] - basic_row[other]) - (own_row[other_basic] - basic_row[other_basic])
    forward_substitute(free.factor, column)
    scale = abs(own_row[member]) + abs(basic_row[basic]) + 1e-100
    pivot = (own_row[member] - basic_row[member]) - (own_row[basic] - basic_row[basic]) - dot(column, column)
    for index in range(size):
        free.factor[index, size] = column[index]
    free.factor[size, size] = math.sqrt(max(pivot, 0.0) + _RIDGE * scale)
    free.members[size] = member
    free.size += 1
    free.effort += size * (8 + size / 24)
    return pivot > -_INDEFINITE * scale


@helper
def _remove(free: FreeSet, removed: int) -> None:
    """Delete a column of the factor, and rotate the rows below it back into a triangle."""
    free.size -= 1
    size = free.size
    for index in range(size + 1):
        tail = free.factor[index][max(removed, index - 1) : size + 1]
        for position in range(len(tail) - 1):
            tail[position] = tail[position + 1]
    for index in range(removed, size):
        free.members[index] = free.members[index + 1]
        givens_rotate(free.factor[index][index:size], free.factor[index + 1][index:size])
    free.effort += size * (16 + size / 24)


@helper
def _find_direction(free: FreeSet) -> int:
    """Set the Newton direction and the gradient's change. Returns how many variables move, the basic ones included."""
    ws, size, direction = free.working_set, free.size, free.direction
    for index in range(size):
        member = free.members[index]
        direction[index] = ws.gradient[free.basic_of(member)] - ws.gradient[member]
    solve(free.factor, direction[:size])
    n_moving = size
    for basic in (free.basics[0], free.basics[1]):
        if basic >= 0:
            free.members[n_moving], direction[n_moving] = basic, 0.0
            for index in range(size):
                direction[n_moving] -= direction[index] if free.basic_of(free.members[index]) == basic else 0.0
            n_moving += 1
    change = free.gradient_change[: ws.width]
    for member in range(ws.width):
        change[member] = 0.0
    for index in range(n_moving):
        add_scaled(change, direction[index], ws.gram_row(free.members[index]))
    free.effort += 200 + size * (8 + size / 24) + n_moving * (20 + (ws.width + size) / 12)
    return n_moving


@helper
def _step(free: FreeSet) -> int:
    """Move to the minimum along the direction. Returns the index of a variable whose bound blocks the way, or -1."""
    ws, direction, n_moving = free.working_set, free.direction, _find_direction(free)
    descent, hessian = 0.0, 0.0
    for index in range(free.size):
        member = free.members[index]
        basic = free.basic_of(member)
        descent += direction[index] * (ws.gradient[basic] - ws.gradient[member])
        hessian += direction[index] * (free.gradient_change[member] - free.gradient_change[basic])
    if not (0 < descent < math.inf and abs(hessian) < math.inf):
        return -1
    step, blocking = descent / max(hessian, descent / _MAX_STEP), -1
    for index in range(n_moving):
        room = ws.room(free.members[index], direction[index])
        if step * abs(direction[index]) > room:
            step, blocking = room / abs(direction[index]), index
    for index in range(n_moving):
        if step * direction[index] != 0:
            ws.move(free.members[index], step * direction[index])
    add_scaled(ws.gradient[: ws.width], step, free.gradient_change)
    return blocking
