"""The solver's compiled loop: choose a block, optimise it, and add its changes to every gradient."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from soop.engine.svm.block import LANES, LARGEST_BLOCK, Block, make_block
from soop.engine.svm.matrix import RUN, Matrix
from soop.engine.svm.newton import ActiveSet, make_active_set, optimise
from soop.engine.svm.problem import Problem
from soop.engine.svm.selection import Selection, choose_block, keep, make_selection
from soop.model.svm.normals import exact_sum
from soop.model.svm.tiles import GROUP
from soop.runtime.arrays import Floats, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.spin_pool import MAIN_THREAD, NO_BATCH, SpinPool

Result = TypeVar("Result")

_FEWEST_SHARED_POINTS = 1000
_LEAST_SHARED_EFFORT = 5e4  # nanoseconds; less work is not worth moving its data between cores
_BLOCK_REDUCTION = 0.2  # a block is solved only this far, since the points outside it will move the optimum
_MOST_NEWTON_EFFORT = 5e7
_MOST_NEW = 256
_SLOW_ROUNDS = 20


class Workspace(Struct):
    block: Block
    active: ActiveSet
    selection: Selection
    changed_rows: Ints
    changes: Floats
    n_steps: int = 0
    most_steps: int = 0
    most_members: int = 0
    n_slow_rounds: int = 0  # since the gap last halved
    milestone: float = 0.0
    is_stuck: bool = False
    # These two bound the rounding that the gradient has gathered.
    mass: float = 0.0  # the sum of |value| * size
    travel: float = 0.0  # the sum of |change| * size

    def reset(self, n_steps: int, most_steps: int) -> None:
        """Forget the last problem."""
        self.n_steps, self.most_steps, self.selection.most_kept = n_steps, most_steps, 0
        self.mass = self.travel = self.active.effort = 0.0


def make_workspace(n_points: int) -> Workspace:
    block = make_block(2 * n_points)
    return Workspace(
        block=block,
        active=make_active_set(block),
        selection=make_selection(n_points, block),
        changed_rows=np.empty(block.capacity, np.int64),
        changes=np.empty(block.capacity),
    )


@jit_entry
def begin(work: Workspace, problem: Problem, most_members: int, is_wide: bool) -> None:
    """Turn to a problem, or back to it.

    Blocks grow as the root of its size, which balances their own cost against that of a pass over all points.
    """
    selection = work.selection
    work.most_members = capacity = min(max(4 * LANES, most_members), work.block.capacity)
    root = math.sqrt(problem.count)
    n_new = min(16 + int(root if is_wide else 2 * root), _MOST_NEW, capacity // 2)
    selection.n_new = max(1, n_new // (2 * LANES)) * 2 * LANES
    selection.most_kept = min(max(selection.most_kept, selection.n_new), capacity - selection.n_new)
    selection.n_kept, work.n_slow_rounds, work.milestone, work.is_stuck = 0, 0, np.inf, False
    for point in range(problem.count):
        problem.note_moves(point)
        for side in range(2):
            if problem.is_free(side, point):
                keep(selection, point, side)


@jit_entry
def run_rounds(
    work: Workspace, matrix: Any, problem: Problem, tolerance: float, most_rounds: int, most_effort: float
) -> tuple[int, bool]:
    """Work towards `tolerance` with the matrix focused on the problem. Returns the steps and whether that is over."""
    block, first_step, last_effort = work.block, work.n_steps, matrix.effort + most_effort
    while True:
        choose_block(work.selection, problem, block)
        is_over = problem.gap <= tolerance or work.n_steps >= work.most_steps or work.is_stuck or block.size == 0
        if is_over or most_rounds == 0 or matrix.effort >= last_effort:
            return work.n_steps - first_step, is_over
        most_rounds -= 1
        block.lay_out()
        _fill_gram(matrix, work.active.effort == 0)  # once Newton steps are needed, so is every digit
        target = max(tolerance / 2, _BLOCK_REDUCTION * problem.gap)
        n_steps, effort = optimise(work.active, target, work.most_steps - work.n_steps, _MOST_NEWTON_EFFORT)
        work.n_steps += n_steps
        matrix.effort += effort + problem.count
        n_changed = _commit(work, problem, matrix.sizes)
        _multiply(matrix, work.changed_rows[:n_changed], work.changes[:n_changed], True)


@jit_entry
def focus(matrix: Any, rows: Ints) -> float:
    """Returns the effort so far."""
    matrix.n_focused = len(rows)
    matrix.focus(span(rows))
    return matrix.effort


@jit_entry
def add_product(matrix: Any, rows: Ints, weights: Floats, in_round: bool) -> None:
    """`matrix.sums += K[focus, rows] @ weights`, for no more rows than a block holds unless the kernel is linear."""
    _multiply(matrix, span(rows), span(weights), in_round)


def with_helpers(matrix: Matrix, n_points: int, n_threads: int, work: Callable[..., Result], *args: Any) -> Result:
    """`work(*args)`, while other threads stand by for the tasks of this one matrix."""
    if n_threads == 1 or n_points < _FEWEST_SHARED_POINTS:
        return work(*args)
    crew = SpinPool(n_threads, n_points // RUN + LARGEST_BLOCK // GROUP)
    alone, matrix.board = matrix.board, crew.queue
    result = crew.run(partial(work, *args), partial(serve, matrix))
    matrix.board = alone
    return result


@jit_entry
def serve(matrix: Any, seat: int, last: int) -> int:
    """Where a helper thread waits and works, until it has been idle for a while."""
    while True:
        last = matrix.board.wait_for_batch(last)
        if last == NO_BATCH:
            return last
        _take_tasks(matrix, last, seat)


@inline
def _multiply(matrix: Any, rows: Ints, weights: Floats, in_round: bool) -> None:
    before = matrix.effort
    matrix.stage(rows, weights, in_round)
    _run_tasks(matrix, -(-matrix.n_focused // RUN), False, matrix.effort - before)


@inline
def _fill_gram(matrix: Any, may_round: bool) -> None:
    before = matrix.effort
    n_parts = matrix.stage_gram(may_round)
    _run_tasks(matrix, n_parts, True, (matrix.effort - before) / 2)  # all of the result has to come back


@helper
def _run_tasks(matrix: Any, n_tasks: int, is_filling_gram: bool, effort: float) -> None:
    matrix.is_filling_gram = is_filling_gram
    if effort < _LEAST_SHARED_EFFORT:
        for task in range(n_tasks):
            _run_task(matrix, task, MAIN_THREAD)
    else:
        _take_tasks(matrix, matrix.board.post(n_tasks, False), MAIN_THREAD)
        matrix.board.wait_until_finished()


@helper
def _take_tasks(matrix: Any, batch: int, seat: int) -> None:
    task = -1
    while True:
        task = matrix.board.claim(batch, seat, task)
        if task < 0:
            return
        _run_task(matrix, task, seat)


@helper
def _run_task(matrix: Any, task: int, seat: int) -> None:
    if matrix.is_filling_gram:
        matrix.fill_gram(task, seat)
    else:
        matrix.apply(task * RUN, min((task + 1) * RUN, matrix.n_focused), seat)


@inline
def _take_value(problem: Problem, block: Block, member: int) -> float:
    """Give the problem one member's new value. Returns the change."""
    point, side, found = block.points[member], block.sides[member], block.values[member]
    if not problem.keeps_remainders:
        change, problem.values[side, point] = found - problem.values[side, point], found
        return change
    lower, upper = problem.bounds(side, point)
    value, lost = exact_sum(problem.values[side, point], found)
    value, remainder = exact_sum(value, lost + problem.remainders[side, point])
    if not (block.is_free(member) and lower <= value <= upper):
        value, remainder = lower if value - lower < upper - value else upper, 0.0
    problem.values[side, point], problem.remainders[side, point] = value, remainder
    return found


@helper
def _commit(work: Workspace, problem: Problem, sizes: Floats) -> int:
    """Copy the block's values back, list the changes, and choose what the next block keeps."""
    block, selection = work.block, work.selection
    selection.n_kept = n_changed = n_free = 0
    for member in range(block.size):
        point, side = block.points[member], block.sides[member]
        before = problem.values[side, point]
        change = _take_value(problem, block, member)
        if change != 0:
            size = sizes[block.rows[member]]
            work.mass += (abs(problem.values[side, point]) - abs(before)) * size
            work.travel += abs(change) * size
            problem.note_moves(point)
            work.changed_rows[n_changed], work.changes[n_changed] = block.rows[member], change
            n_changed += 1
        if block.is_free(member):
            keep(selection, point, side)
            n_free += 1
    work.n_slow_rounds += 1
    work.is_stuck = n_changed == 0 or not work.travel < np.inf
    if problem.gap < work.milestone / 2:
        work.milestone, work.n_slow_rounds = problem.gap, 0
    elif work.n_slow_rounds > _SLOW_ROUNDS and n_free > selection.most_kept:
        # Free variables that take turns in the block undo each other's work.
        selection.most_kept = min(selection.most_kept * 3 // 2, work.most_members - selection.n_new)
        work.n_slow_rounds = 0
    return n_changed
