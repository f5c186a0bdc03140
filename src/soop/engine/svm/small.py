"""Problems small enough to be one block, solved one after another without returning to Python.

A *band* is a run of small classes. The kernel values within each band are computed once, and those between two bands
once for all their pairs, so no value is computed twice however many classes there are.
"""

import math
from typing import NamedTuple

import numpy as np

from soop.engine.svm.algebra import add_multiple
from soop.engine.svm.block import Block, make_block
from soop.engine.svm.course import WHOLE, Course, advance
from soop.engine.svm.newton import ActiveSet, make_active_set, optimise
from soop.engine.svm.problem import Problem, margin_scale, survey
from soop.engine.svm.tables import AnyKernel, Tabulate
from soop.model.svm.mirror import mirror
from soop.model.svm.points import Points, rounding
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct

# Nanoseconds, roughly.
_CALL_EFFORT = 3e7
_MOST_EFFORT = 1e7  # on one problem, before the general solver takes over


class Band(NamedTuple):
    classes: range
    start: int  # of its rows in the plan
    stop: int


Shelf = dict[Band, FloatTable]  # the values within each band, for all threads


class Desk(Struct):
    """The kernel values within and between two bands, and the room to solve their pairs."""

    active: ActiveSet
    sizes: Floats  # of points; a table's diagonal stands in for them
    rounding: float
    first_table: FloatTable = np.empty((0, 0))
    second_table: FloatTable = np.empty((0, 0))
    cross_table: FloatTable = np.empty((0, 0))
    first_start: int = 0
    second_start: int = 0
    effort: float = 0.0


class SmallSolver:
    def __init__(
        self, kernel: AnyKernel, tabulate: Tabulate, course: Course, n_variables: int, shelf: Shelf | None
    ) -> None:
        self._tabulate, self._course, self._shelf = tabulate, course, shelf
        sizes, error = (
            (kernel.sizes, rounding(kernel, np.float64)) if isinstance(kernel, Points) else (np.empty(0), 2.0**-51)
        )
        self._desk = Desk(active=make_active_set(make_block(n_variables)), sizes=sizes, rounding=error)

    def turn_to(self, first: Band, second: Band) -> None:
        desk, rows = self._desk, self._course.plan.rows
        desk.first_start, desk.second_start = first.start, second.start
        desk.first_table = self._table_within(first)
        if first == second:
            desk.second_table = desk.cross_table = desk.first_table
        else:
            desk.second_table = self._table_within(second)
            desk.cross_table = self._tabulate(rows[first.start : first.stop], rows[second.start : second.stop])

    def solve(self) -> bool:
        """Solve the posed problem and, for a moment, those after it. False if the last needs the general solver."""
        return _solve_some(self._desk, self._course)

    def _table_within(self, band: Band) -> FloatTable:
        shelf = {} if self._shelf is None else self._shelf
        if band not in shelf:
            rows = self._course.plan.rows[band.start : band.stop]
            shelf[band] = self._tabulate(rows, rows)
        return shelf[band]


@jit_entry
def _solve_some(desk: Desk, course: Course) -> bool:
    desk.effort = 0.0
    while True:
        if course.fold == WHOLE:
            _assemble(desk, course)
        if not _solve(desk, course):
            return False
        if desk.effort > _CALL_EFFORT or not advance(course):
            return True


@helper
def _assemble(desk: Desk, course: Course) -> None:
    """The block's first members are the first class on the positive side, and the rest the second on the negative."""
    block, n_first, n_second = desk.active.block, course.size_of(course.first), course.size_of(course.second)
    first, second = (
        course.plan.starts[course.first] - desk.first_start,
        course.plan.starts[course.second] - desk.second_start,
    )
    block.size = n_first + n_second
    block.lay_out()
    for member in range(n_first):
        _copy(desk.first_table[first + member][first:], block.gram_row(member)[:n_first])
        _copy(desk.cross_table[first + member][second:], block.gram_row(member)[n_first : block.size])
    mirror(block.gram, block.stride, n_first, block.size)
    for member in range(n_second):
        _copy(desk.second_table[second + member][second:], block.gram_row(n_first + member)[n_first : block.size])
    for member in range(block.size):
        block.sides[member], block.points[member] = member >= n_first, member % course.problem.count
    desk.effort += block.size**2 / 4


@helper
def _solve(desk: Desk, course: Course) -> bool:
    """False if that takes long, or takes more precision than the table has."""
    plan, problem, block = course.plan, course.problem, desk.active.block
    block.n_groups = problem.n_groups
    for member in range(block.size):
        point, side = block.points[member], block.sides[member]
        block.lower[member], block.upper[member] = problem.bounds(side, point)
        block.values[member], block.groups[member] = problem.values[side, point], side * (problem.n_groups - 1)
    most_steps, last_effort, is_stuck = plan.step_limit(problem.count), desk.effort + _MOST_EFFORT, False
    while True:
        noise, scale = _settle(desk, problem, block), margin_scale(problem)
        problem.gap += noise  # it counts where the margin is so narrow that a gap within tol of it is luck
        if problem.n_steps >= most_steps:
            return True
        if not noise <= 0.01 * plan.tolerance * scale:
            return False
        if problem.gap <= max(0.98 * plan.aim * scale, 2 * noise):
            return True
        if is_stuck or desk.effort > last_effort:
            return problem.gap <= 0.98 * plan.tolerance * scale
        target = max(0.9 * plan.aim * scale, noise / 2)
        n_steps, effort = optimise(desk.active, target, most_steps - problem.n_steps, _MOST_EFFORT / 4)
        problem.n_steps += n_steps
        desk.effort += effort + block.size**2 / 16
        is_stuck = n_steps == 0


@inline
def _settle(desk: Desk, problem: Problem, block: Block) -> float:
    """Give the problem the block's values, and both their slopes afresh. Returns a bound on the rounding in those."""
    slopes, mass, largest = block.slopes[: block.size], 0.0, 0.0
    for member in range(block.size):
        slopes[member] = -problem.targets[block.points[member]]
    for member in range(block.size):
        point, value, row = block.points[member], block.values[member], block.gram_row(member)
        problem.values[block.sides[member], point] = value
        size = desk.sizes[problem.rows[point]] if len(desk.sizes) else math.sqrt(abs(row[member]))
        mass, largest = mass + abs(value) * size, max(largest, size)
        if value != 0:
            add_multiple(slopes, value, row)
    _copy(slopes, problem.gradient[: problem.count])
    for member in range(block.size):
        slopes[member] = problem.slope(block.sides[member], block.points[member])
    survey(problem, slopes[:0])
    return desk.rounding * mass * largest


@inline
def _copy(source: Floats, target: Floats) -> None:
    for place in range(len(target)):
        target[place] = source[place]
