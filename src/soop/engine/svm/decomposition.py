"""The compiled loop of the decomposition method: select a working set, solve it, and update every gradient."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from soop.engine.svm.dual_problem import DualProblem
from soop.engine.svm.kernel_matrix import CHUNK, KernelMatrix
from soop.engine.svm.newton import FreeSet, make_free_set, solve_working_set
from soop.engine.svm.working_set import (
    LANES,
    MAX_WORKING_SET,
    Selector,
    WorkingSet,
    make_selector,
    make_working_set,
    select_working_set,
)
from soop.model.svm.linear_weights import two_sum
from soop.model.svm.tiles import GROUP
from soop.runtime.arrays import Floats, Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct, used_by_threads
from soop.runtime.parallel.spin_pool import MAIN_THREAD, NO_BATCH, SpinPool

Result = TypeVar("Result")

_MIN_THREADED_POINTS = 1000
_MIN_THREADED_EFFORT = 5e4  # Less work is not worth moving its data between cores.
_INNER_TOL = 0.2  # Relative to the violation. The variables outside a working set will move its optimum anyway.
_MAX_NEWTON_EFFORT = 5e7
_MAX_NEW_VARIABLES = 256
_MAX_SLOW_ROUNDS = 20


class Decomposition(Struct):
    working_set: WorkingSet
    free_set: FreeSet
    selector: Selector
    changed_rows: Ints
    changes: Floats
    n_steps: int = 0
    max_steps: int = 0
    max_members: int = 0
    n_slow_rounds: int = 0  # Since the violation last halved.
    last_halved: float = 0.0
    is_stuck: bool = False
    # These two sums bound the rounding error that the gradient has gathered.
    alpha_norm: float = 0.0  # sum(|alpha| * magnitude)
    path_length: float = 0.0  # sum(|change| * magnitude)

    def reset(self, n_steps: int, max_steps: int) -> None:
        """Forget the last problem."""
        self.n_steps, self.max_steps, self.selector.max_kept = n_steps, max_steps, 0
        self.alpha_norm = self.path_length = self.free_set.effort = 0.0


def make_decomposition(n_points: int) -> Decomposition:
    working_set = make_working_set(2 * n_points)
    return Decomposition(
        working_set=working_set,
        free_set=make_free_set(working_set),
        selector=make_selector(n_points, working_set.capacity),
        changed_rows=np.empty(working_set.capacity, np.int64),
        changes=np.empty(working_set.capacity),
    )


@jit_entry
def begin(state: Decomposition, problem: DualProblem, max_members: int, is_costly: bool) -> None:
    """Start or resume work on a problem.

    Working sets grow as the root of its size, which balances their own cost against that of a pass over all points.
    """
    selector = state.selector
    state.max_members = capacity = min(max(4 * LANES, max_members), state.working_set.capacity)
    root = math.sqrt(problem.n_points)
    n_new = min(16 + int(root if is_costly else 2 * root), _MAX_NEW_VARIABLES, capacity // 2)
    selector.n_new = max(1, n_new // (2 * LANES)) * 2 * LANES
    selector.max_kept = min(max(selector.max_kept, selector.n_new), capacity - selector.n_new)
    selector.n_kept, state.n_slow_rounds, state.last_halved, state.is_stuck = 0, 0, np.inf, False
    for point in range(problem.n_points):
        problem.update_status(point)
        for side in range(2):
            if problem.is_free(side, point):
                selector.keep(point, side)


@jit_entry
def run_rounds(
    state: Decomposition, matrix: Any, problem: DualProblem, tol: float, max_rounds: int, max_effort: float
) -> tuple[int, bool]:
    """Work towards `tol`. The problem must be the matrix's active set. Returns the steps, and whether it is done."""
    working_set, first_step, effort_limit = state.working_set, state.n_steps, matrix.effort + max_effort
    while True:
        select_working_set(state.selector, problem, working_set)
        is_done = problem.violation <= tol or state.n_steps >= state.max_steps or state.is_stuck or not working_set.size
        if is_done or max_rounds == 0 or matrix.effort >= effort_limit:
            return state.n_steps - first_step, is_done
        max_rounds -= 1
        working_set.lay_out()
        _fill_gram(matrix, state.free_set.effort == 0)  # Once Newton steps are needed, so is every digit.
        inner_tol, steps_left = max(tol / 2, _INNER_TOL * problem.violation), state.max_steps - state.n_steps
        n_steps, effort = solve_working_set(state.free_set, inner_tol, steps_left, _MAX_NEWTON_EFFORT)
        state.n_steps += n_steps
        matrix.effort += effort + problem.n_points
        n_changed = _commit(state, problem, matrix.magnitudes)
        _multiply(matrix, state.changed_rows[:n_changed], state.changes[:n_changed], True)


@helper
def _commit(state: Decomposition, problem: DualProblem, magnitudes: Floats) -> int:
    """Copy the working set's solution back, and choose what the next one keeps. Returns the number of changes."""
    ws, selector = state.working_set, state.selector
    selector.n_kept = n_changed = n_free = 0
    for member in range(ws.size):
        point, side = ws.points[member], ws.sides[member]
        before = problem.alpha[side, point]
        change = _update_alpha(problem, ws, member)
        if change != 0:
            magnitude = magnitudes[ws.rows[member]]
            state.alpha_norm += (abs(problem.alpha[side, point]) - abs(before)) * magnitude
            state.path_length += abs(change) * magnitude
            problem.update_status(point)
            state.changed_rows[n_changed], state.changes[n_changed] = ws.rows[member], change
            n_changed += 1
        if ws.is_free(member):
            selector.keep(point, side)
            n_free += 1
    state.n_slow_rounds += 1
    state.is_stuck = n_changed == 0 or not state.path_length < np.inf
    if problem.violation < state.last_halved / 2:
        state.last_halved, state.n_slow_rounds = problem.violation, 0
    elif state.n_slow_rounds > _MAX_SLOW_ROUNDS and n_free > selector.max_kept:
        # Free variables that take turns in the working set undo each other's work, so it must grow.
        selector.max_kept = min(selector.max_kept * 3 // 2, state.max_members - selector.n_new)
        state.n_slow_rounds = 0
    return n_changed


@inline
def _update_alpha(problem: DualProblem, ws: WorkingSet, member: int) -> float:
    """Give the problem one member's new value, and return the change."""
    point, side, found = ws.points[member], ws.sides[member], ws.alpha[member]
    if not problem.keeps_remainders:
        change, problem.alpha[side, point] = found - problem.alpha[side, point], found
        return change
    lower, upper = problem.bounds(side, point)
    alpha, lost = two_sum(problem.alpha[side, point], found)
    alpha, remainder = two_sum(alpha, lost + problem.remainders[side, point])
    if not (ws.is_free(member) and lower <= alpha <= upper):
        alpha, remainder = lower if alpha - lower < upper - alpha else upper, 0.0
    problem.alpha[side, point], problem.remainders[side, point] = alpha, remainder
    return found


@jit_entry
def activate(matrix: Any, rows: Ints) -> None:
    """Make these rows the active set."""
    matrix.n_active = len(rows)
    matrix.activate(span(rows))


@jit_entry
def add_product(matrix: Any, rows: Ints, weights: Floats, in_round: bool) -> None:
    """Do ``matrix.sums += K[active, rows] @ weights``. Unless K is linear, the rows must fit in a working set."""
    _multiply(matrix, span(rows), span(weights), in_round)


def with_workers(matrix: KernelMatrix, n_points: int, n_threads: int, work: Callable[[], Result]) -> Result:
    """Call `work` while other threads wait for the tasks of this matrix."""
    if n_threads == 1 or n_points < _MIN_THREADED_POINTS:
        return work()
    pool = SpinPool(n_threads, n_points // CHUNK + MAX_WORKING_SET // GROUP)
    serial_queue, matrix.queue = matrix.queue, pool.queue
    with used_by_threads(matrix):
        result = pool.run(work, partial(worker_loop, matrix))
    matrix.queue = serial_queue
    return result


@jit_entry
def worker_loop(matrix: Any, thread_id: int, batch: int) -> int:
    """Run the matrix's tasks as they are posted, and return after being idle for a while."""
    while True:
        batch = matrix.queue.wait_for_batch(batch)
        if batch == NO_BATCH:
            return batch
        _claim_tasks(matrix, batch, thread_id)


@inline
def _multiply(matrix: Any, rows: Ints, weights: Floats, in_round: bool) -> None:
    before = matrix.effort
    matrix.prepare_product(rows, weights, in_round)
    _run_tasks(matrix, -(-matrix.n_active // CHUNK), False, matrix.effort - before)


@inline
def _fill_gram(matrix: Any, may_round: bool) -> None:
    before = matrix.effort
    n_parts = matrix.prepare_gram(may_round)
    # Threads gain only half as much here, because the whole result must come back to the main thread's core.
    _run_tasks(matrix, n_parts, True, (matrix.effort - before) / 2)


@helper
def _run_tasks(matrix: Any, n_tasks: int, is_filling_gram: bool, effort: float) -> None:
    matrix.is_filling_gram = is_filling_gram
    if effort < _MIN_THREADED_EFFORT:
        for task in range(n_tasks):
            _run_task(matrix, task, MAIN_THREAD)
    else:
        _claim_tasks(matrix, matrix.queue.post(n_tasks, False), MAIN_THREAD)
        matrix.queue.wait_until_finished()


@helper
def _claim_tasks(matrix: Any, batch: int, thread_id: int) -> None:
    task = -1
    while True:
        task = matrix.queue.claim(batch, thread_id, task)
        if task < 0:
            return
        _run_task(matrix, task, thread_id)


@helper
def _run_task(matrix: Any, task: int, thread_id: int) -> None:
    if matrix.is_filling_gram:
        matrix.fill_gram(task, thread_id)
    else:
        matrix.add_product(task * CHUNK, min((task + 1) * CHUNK, matrix.n_active), thread_id)
