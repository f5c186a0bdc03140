"""The one problem that every formulation reduces to. With beta = values[0] + values[1],

    minimise    beta' K beta / 2 - targets' beta + epsilon * sum(|values|)
    subject to  0 <= values[0] <= caps[0],  -caps[1] <= values[1] <= 0,

while the sum of each group stays as it starts. Either all variables form one group, or each side does.

The optimum is reached when, within each group, no variable that can fall has a steeper slope than one
that can rise. The *gap* is the largest such difference.
"""

from typing import NamedTuple

import numpy as np

from soop.model.kernels.tiles import padded
from soop.runtime.arrays import Floats, FloatTable, Int8s, Ints
from soop.runtime.intrinsics import choose
from soop.runtime.kernel import inline, kernel
from soop.runtime.span import span
from soop.runtime.struct import Struct

RISE, FALL = 0, 1
FAR = 1e300  # infinity whose low bits can be overwritten


class Dual(NamedTuple):
    rows: Ints  # of the kernel matrix
    targets: Floats
    caps: FloatTable
    start: FloatTable
    epsilon: float = 0.0
    n_groups: int = 1
    per_margin: bool = False  # the solution will be divided by its margin, and the tolerance must hold then too


class Problem(Struct):
    """A dual on its way to the optimum, or some of its points with the others held still."""

    rows: Ints
    caps: FloatTable
    values: FloatTable
    epsilon: float
    n_groups: int
    gradient: Floats  # K beta - targets, padded to whole tiles
    moves: Int8s  # bit 2 * side + direction tells whether that variable can move so
    gap: float = FAR

    @inline
    def slope(self, side: int, point: int) -> float:
        return self.gradient[point] + (1 - 2 * side) * self.epsilon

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
        return self.values[0] + self.values[1]

    def part(self, points: Ints) -> "Problem":
        caps, values = self.caps.take(points, axis=1), self.values.take(points, axis=1)
        dual = Dual(self.rows[points], -self.gradient[points], caps, values, self.epsilon, self.n_groups)
        return pose(dual, values)


def pose(dual: Dual, values: FloatTable) -> Problem:
    """The problem at `values`, which it changes in place. Its gradient still lacks their product with K."""
    gradient = np.zeros(padded(len(dual.rows)))
    np.negative(dual.targets, out=gradient[: len(dual.rows)])
    return Problem(
        rows=dual.rows,
        caps=dual.caps,
        values=values,
        epsilon=dual.epsilon,
        n_groups=dual.n_groups,
        gradient=gradient,
        moves=np.zeros(len(gradient), np.int8),
    )


class Survey(NamedTuple):
    levels: Floats  # for each side, the slope that its free variables share at the optimum
    slack: Floats  # how far each point's gradient may move before it can be part of a violating pair


def survey(problem: Problem) -> Survey:
    """Look at every point, and bring `problem.gap` up to date."""
    result = Survey(np.empty(2), np.full(len(problem.rows), FAR))
    _survey(problem, *result)
    return result


@kernel
def _survey(problem: Problem, levels: Floats, slacks: Floats) -> None:
    slack = span(slacks)
    for point in range(len(slack)):
        problem.note_moves(point)
    problem.gap = -FAR
    for group in range(problem.n_groups):
        sides = range(group, group + 3 - problem.n_groups)
        lowest, highest, free_total, n_free = FAR, -FAR, 0.0, 0
        for side in sides:
            for point in range(len(slack)):
                slope = problem.slope(side, point)
                lowest = min(lowest, choose(problem.can_move(side, RISE, point), slope, FAR))
                highest = max(highest, choose(problem.can_move(side, FALL, point), slope, -FAR))
                free_total += choose(problem.is_free(side, point), slope, 0.0)
                n_free += problem.is_free(side, point)
        problem.gap = max(problem.gap, highest - lowest)
        lowest, highest = highest if lowest == FAR else lowest, lowest if highest == -FAR else highest
        lowest, highest = min(lowest, highest), max(lowest, highest)
        for side in sides:
            levels[side] = free_total / n_free if n_free else (lowest + highest) / 2
            for point in range(len(slack)):
                slope = problem.slope(side, point)
                above = choose(problem.can_move(side, RISE, point), slope - highest, FAR)
                below = choose(problem.can_move(side, FALL, point), lowest - slope, FAR)
                slack[point] = min(slack[point], above, below)
