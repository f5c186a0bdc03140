"""An active-set method for blocks on which pair steps crawl: a large C, a low rank, unscaled columns.

All free variables take a Newton step together. One that meets a bound leaves the set; after a whole
step the worst violator joins it. Each group has an *anchor*, which moves against the others to keep
their sum. The Hessian of the others is held as R'R, with R upper triangular, and updated as they change.
"""

import math

import numpy as np

from soop.engine.svm.algebra import add_multiple, dot
from soop.engine.svm.block import Block, step_pairs, widest_pair
from soop.runtime.arrays import Floats, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct

_RIDGE = 2e-14  # relative; along a flat direction it makes the step long rather than infinite
_INDEFINITE = 1e-7
_LONGEST_STEP = 1e3


class ActiveSet(Struct):
    block: Block
    count: int = 0
    members: Ints
    anchors: Ints
    factor: Floats
    direction: Floats  # by place in `members`, followed by the anchors
    response: Floats  # the change of the slopes along it
    effort: float = 0.0  # nanoseconds, roughly

    @inline
    def factor_row(self, place: int) -> Floats:
        return self.factor[place * self.block.stride : (place + 1) * self.block.stride]

    @inline
    def anchor_of(self, member: int) -> int:
        return self.anchors[self.block.groups[member]]


def make_active_set(block: Block) -> ActiveSet:
    return ActiveSet(
        block=block,
        members=np.empty(block.capacity, np.int64),
        anchors=np.empty(2, np.int64),
        factor=np.empty(len(block.gram)),
        direction=np.empty(block.capacity),
        response=np.empty(block.capacity),
    )


@helper
def optimise(active: ActiveSet, target: float, most_steps: int, most_effort: float) -> tuple[int, float]:
    """Pair steps first, and Newton steps if those crawl. Returns the steps and the effort."""
    block = active.block
    block.prepare()
    step_cost = 30 + 0.3 * block.width
    n_steps, gap = step_pairs(block, target, min(3 * block.size, most_steps))
    if gap > target:
        n_free = 0
        for member in range(block.size):
            n_free += block.is_free(member)
        patience = int(n_free**2 * (4 + n_free / 50) / step_cost)  # about the price of the factorisation
        n_more, gap = step_pairs(block, target, min(patience, most_steps - n_steps))
        n_steps += n_more
    effort = n_steps * step_cost
    if gap > target and n_steps < most_steps:
        n_steps += _step_together(active, target, min(8 * block.size, most_steps - n_steps), most_effort)
        effort += active.effort
    return n_steps, effort


@helper
def _step_together(active: ActiveSet, target: float, most_steps: int, most_effort: float) -> int:
    """Narrow the block's gap to `target` if so much work can. Returns the steps taken."""
    block, n_steps = active.block, 0
    active.effort = 0.0
    is_convex = _restart(active)
    while is_convex and n_steps < most_steps and active.effort < most_effort:
        n_steps += 1
        blocked = _step(active)
        if blocked >= active.count:
            is_convex = _restart(active)
        elif blocked >= 0:
            _leave(active, blocked)
        else:
            gap, riser, faller = widest_pair(block)
            if gap <= target:
                break
            if active.anchor_of(riser) < 0:
                active.anchors[block.groups[riser]] = riser
            level = block.slopes[active.anchor_of(riser)]
            worst = riser if level - block.slopes[riser] > block.slopes[faller] - level else faller
            if not _holds(active, worst):
                is_convex = _join(active, worst)
    return n_steps


@inline
def _holds(active: ActiveSet, member: int) -> bool:
    found = active.anchor_of(member) == member
    for place in range(active.count):
        found |= active.members[place] == member
    return found


@helper
def _restart(active: ActiveSet) -> bool:
    """Take in the free variables, with those farthest from a bound as anchors. False if they are not convex."""
    block = active.block
    active.count = 0
    for group in range(2):
        active.anchors[group], most_room = -1, 0.0
        for member in range(block.size):
            room = min(block.room(member, 1.0), block.room(member, -1.0))
            if block.groups[member] == group and room > most_room:
                active.anchors[group], most_room = member, room
    is_convex = True
    for member in range(block.size):
        if is_convex and block.is_free(member) and member != active.anchor_of(member):
            is_convex = _join(active, member)
    return is_convex


@helper
def _solve_transposed(active: ActiveSet, vector: Floats) -> None:
    for place in range(len(vector)):
        row = active.factor_row(place)
        vector[place] /= row[place]
        add_multiple(vector[place + 1 :], -vector[place], row[place + 1 :])
    active.effort += len(vector) * (8 + len(vector) / 24)


@helper
def _join(active: ActiveSet, member: int) -> bool:
    block, count, anchor = active.block, active.count, active.anchor_of(member)
    own, anchors = block.gram_row(member), block.gram_row(anchor)
    column = active.direction[:count]
    for place in range(count):
        other = active.members[place]
        its_anchor = active.anchor_of(other)
        column[place] = (own[other] - anchors[other]) - (own[its_anchor] - anchors[its_anchor])
    _solve_transposed(active, column)
    scale = abs(own[member]) + abs(anchors[anchor]) + 1e-100
    pivot = (own[member] - anchors[member]) - (own[anchor] - anchors[anchor]) - dot(column, column)
    for place in range(count):
        active.factor_row(place)[count] = column[place]
    active.factor_row(count)[count] = math.sqrt(max(pivot, 0.0) + _RIDGE * scale)
    active.members[count] = member
    active.count += 1
    return pivot > -_INDEFINITE * scale


@helper
def _leave(active: ActiveSet, leaver: int) -> None:
    """Delete a column of R, and rotate the rows below it back into a triangle."""
    active.count -= 1
    count = active.count
    for place in range(count + 1):
        tail = active.factor_row(place)[max(leaver, place - 1) : count + 1]
        for position in range(len(tail) - 1):
            tail[position] = tail[position + 1]
    for place in range(leaver, count):
        active.members[place] = active.members[place + 1]
        upper, lower = active.factor_row(place)[place:count], active.factor_row(place + 1)[place:count]
        length = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine, sine = upper[0] / length, lower[0] / length
        for position in range(len(upper)):
            above, below = upper[position], lower[position]
            upper[position], lower[position] = cosine * above + sine * below, cosine * below - sine * above
    active.effort += count * (16 + count / 24)


@helper
def _aim(active: ActiveSet) -> int:
    """Set the Newton direction and its response. Returns how many variables move, anchors included."""
    block, count, direction = active.block, active.count, active.direction
    for place in range(count):
        member = active.members[place]
        direction[place] = block.slopes[active.anchor_of(member)] - block.slopes[member]
    _solve_transposed(active, direction[:count])
    for place in range(count - 1, -1, -1):
        row = active.factor_row(place)
        direction[place] = (direction[place] - dot(direction[place + 1 : count], row[place + 1 :])) / row[place]
    n_moving = count
    for anchor in (active.anchors[0], active.anchors[1]):
        if anchor >= 0:
            active.members[n_moving], direction[n_moving] = anchor, 0.0
            for place in range(count):
                direction[n_moving] -= direction[place] if active.anchor_of(active.members[place]) == anchor else 0.0
            n_moving += 1
    response = active.response[: block.width]
    for member in range(block.width):
        response[member] = 0.0
    for place in range(n_moving):
        add_multiple(response, direction[place], block.gram_row(active.members[place]))
    active.effort += 200 + n_moving * (20 + (block.width + count) / 12)
    return n_moving


@helper
def _step(active: ActiveSet) -> int:
    """Move to the lowest point along the direction. Returns the place of a variable that blocks the way, or -1."""
    block, direction, n_moving = active.block, active.direction, _aim(active)
    descent, curvature = 0.0, 0.0
    for place in range(active.count):
        member = active.members[place]
        anchor = active.anchor_of(member)
        descent += direction[place] * (block.slopes[anchor] - block.slopes[member])
        curvature += direction[place] * (active.response[member] - active.response[anchor])
    if not (0 < descent < math.inf and abs(curvature) < math.inf):
        return -1
    step, blocked = descent / max(curvature, descent / _LONGEST_STEP), -1
    for place in range(n_moving):
        room = block.room(active.members[place], direction[place])
        if step * abs(direction[place]) > room:
            step, blocked = room / abs(direction[place]), place
    for place in range(n_moving):
        if step * direction[place] != 0:
            block.move(active.members[place], step * direction[place])
    add_multiple(block.slopes[: block.width], step, active.response)
    return blocked
