"""The one problem that every formulation reduces to. With beta = values[0] + values[1],

    minimise    beta' K beta / 2 - targets' beta + epsilon * sum(|values|)
    subject to  0 <= values[0] <= caps[0],  -caps[1] <= values[1] <= 0,

while the sum of each group stays as it starts. Either all variables form one group, or each side does.

The optimum is reached when, within each group, no variable that can fall has a steeper slope than one
that can rise. The *gap* is the largest such difference.
"""

import math

import numpy as np

from soop.model.svm.tiles import padded
from soop.runtime.arrays import Floats, FloatTable, Int8s, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct

RISE, FALL = 0, 1
FAR = 1e300  # infinity whose low bits can be overwritten
_LEAST_MARGIN = 1e-4


class Problem(Struct):
    """The first `count` points of arrays that have room for whole tiles."""

    count: int = 0
    rows: Ints  # of the kernel matrix
    targets: Floats
    caps: FloatTable
    values: FloatTable
    remainders: FloatTable  # what float64 rounds off the values
    keeps_remainders: bool = False
    epsilon: float = 0.0
    n_groups: int = 1
    per_margin: bool = False  # the solution will be divided by its margin, and the tolerance must hold then too
    gradient: Floats  # K beta - targets
    moves: Int8s  # bit 2 * side + direction tells whether that variable can move so
    n_steps: int = 0
    gap: float = FAR
    level: float = 0.0  # the slope that the free variables share at the optimum, averaged over the groups
    margin: float = 1.0

    @inline
    def slope(self, side: int, point: int) -> float:
        return self.gradient[point] + (1 - 2 * side) * self.epsilon

    @inline
    def bounds(self, side: int, point: int) -> tuple[float, float]:
        return (-self.caps[1, point], 0.0) if side else (0.0, self.caps[0, point])

    @inline
    def can_move(self, side: int, direction: int, point: int) -> bool:
        return (self.moves[point] >> (2 * side + direction)) & 1 == 1

    @inline
    def is_free(self, side: int, point: int) -> bool:
        return (self.moves[point] >> (2 * side)) & 3 == 3

    @inline
    def note_moves(self, point: int) -> None:
        positive, negative = self.values[0, point], self.values[1, point]
        first_side = (positive < self.caps[0, point]) + 2 * (positive > 0)
        self.moves[point] = first_side + 4 * (negative < 0) + 8 * (negative > -self.caps[1, point])

    def beta(self) -> Floats:
        return self.values[0, : self.count] + self.values[1, : self.count]

    def part(self, points: Ints) -> "Problem":
        """Some of the points, with the others held still."""
        part, count = make_problem(len(points)), len(points)
        part.count, part.epsilon, part.n_groups = count, self.epsilon, self.n_groups
        part.rows[:count], part.gradient[:count] = self.rows[points], self.gradient[points]
        part.caps[:, :count], part.values[:, :count] = self.caps.take(points, axis=1), self.values.take(points, axis=1)
        return part


def make_problem(capacity: int) -> Problem:
    room = padded(capacity)
    reals = np.zeros((8, room))
    return Problem(
        rows=np.zeros(room, np.int64),
        targets=reals[0],
        gradient=reals[1],
        caps=reals[2:4],
        values=reals[4:6],
        remainders=reals[6:],
        moves=np.zeros(room, np.int8),
    )


@inline
def margin_scale(problem: Problem) -> float:
    """The factor on the tolerance that a narrow margin calls for."""
    return min(max(problem.margin, _LEAST_MARGIN), 1.0)


@jit_entry
def free_norm(problem: Problem, sizes: Floats) -> float:
    """The root of the sum of squares of `value * size**2` over the free variables."""
    total = 0.0
    for side in range(2):
        for point in range(problem.count):
            term = problem.values[side, point] * span(sizes)[problem.rows[point]] ** 2
            total += choose(problem.is_free(side, point), term * term, 0.0)
    return math.sqrt(total)


def slack_of(problem: Problem) -> Floats:
    """How far each point's gradient may move before it can be part of a violating pair. This surveys the problem."""
    slack = np.full(problem.count, FAR)
    _find_slack(problem, slack)
    return slack


@jit_entry
def _find_slack(problem: Problem, slack: Floats) -> None:
    survey(problem, span(slack))


@helper
def survey(problem: Problem, slack: Floats) -> None:
    """Bring the gap, the level and the margin up to date, and lower `slack` for as many points as it has."""
    for point in range(problem.count):
        problem.note_moves(point)
    problem.gap, problem.level, margin = -FAR, 0.0, 0.0
    for group in range(problem.n_groups):
        sides = range(group, group + 3 - problem.n_groups)
        lowest, highest, free_total, n_free = FAR, -FAR, 0.0, 0
        for side in sides:
            for point in range(problem.count):
                slope = problem.slope(side, point)
                lowest = min(lowest, choose(problem.can_move(side, RISE, point), slope, FAR))
                highest = max(highest, choose(problem.can_move(side, FALL, point), slope, -FAR))
                free_total += choose(problem.is_free(side, point), slope, 0.0)
                n_free += problem.is_free(side, point)
        problem.gap = max(problem.gap, highest - lowest)
        lowest, highest = highest if lowest == FAR else lowest, lowest if highest == -FAR else highest
        lowest, highest = min(lowest, highest), max(lowest, highest)
        level = free_total / n_free if n_free else (lowest + highest) / 2
        problem.level += level / problem.n_groups
        margin += (0.5 - group) * level
        for side in sides:
            for point in range(len(slack)):
                slope = problem.slope(side, point)
                above = choose(problem.can_move(side, RISE, point), slope - highest, FAR)
                below = choose(problem.can_move(side, FALL, point), lowest - slope, FAR)
                slack[point] = min(slack[point], above, below)
    problem.margin = margin if problem.per_margin else 1.0
