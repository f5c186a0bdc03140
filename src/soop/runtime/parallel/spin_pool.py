"""Threads that share tasks of a few microseconds, too short to hand out from Python.

The leader posts a batch on a board and works on it. Helpers watch the board from inside a kernel and claim
what they can. Nobody waits for a helper that has claimed nothing, so one that loses its core to another
process costs at most its one task.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from soop.runtime.arrays import Ints
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.atomics import atomic_add, atomic_load, atomic_max, atomic_swap, pause, yield_core
from soop.runtime.parallel.threads import checkpoint, run_tasks

Result = TypeVar("Result")

LEADER = 0
NO_BATCH = -1

_LINE = 16  # words; what different threads write lies on different cache lines
_POSTED, _CLOSED, _UNFINISHED, _CLAIMS = 0, 1, _LINE, 2 * _LINE
# A batch is one word: its serial number, its number of tasks and, in the lowest bit, whether they are Python's.
_SERIAL_SHIFT = 24
_HELPER_SPINS, _HELPER_YIELDS, _LEADER_SPINS = 200, 4000, 5000
_NAP_SECONDS = 0.0005


class Board(Struct):
    words: Ints
    n_seats: int

    @helper
    def post(self, n_tasks: int, is_python: bool) -> int:
        batch = ((self.words[_POSTED] >> _SERIAL_SHIFT) + 1) << _SERIAL_SHIFT | n_tasks << 1 | is_python
        self.words[_UNFINISHED] = n_tasks
        if n_tasks > 1 and self.n_seats > 1:  # otherwise the leader does all, and nobody need hear of it
            atomic_swap(self.words, _POSTED, batch)
            return batch
        return n_tasks << 1

    @helper
    def claim(self, batch: int, seat: int, previous: int) -> int:
        """Finish the task `previous`, unless it is -1, and take another. Returns -1 if none is left.

        A seat starts at its own share of the tasks, so that data tends to stay in one core's cache.
        """
        n_tasks, serial = (batch & ((1 << _SERIAL_SHIFT) - 1)) >> 1, batch >> _SERIAL_SHIFT
        if previous >= 0:
            atomic_add(self.words, _UNFINISHED, -1)
        if serial == 0:
            return previous + 1 if previous + 1 < n_tasks else -1
        first = seat * n_tasks // self.n_seats
        for step in range((previous - first) % n_tasks + 1 if previous >= 0 else 0, n_tasks):
            task = (first + step) % n_tasks
            word = _CLAIMS + task * _LINE
            if atomic_load(self.words, word) < serial and atomic_max(self.words, word, serial) < serial:
                return task
        return -1

    @helper
    def wait_until_finished(self) -> bool:
        """False if a helper has failed instead."""
        n_spins = 0
        while atomic_load(self.words, _UNFINISHED):
            if atomic_load(self.words, _CLOSED):
                return False
            n_spins += 1
            _wait(n_spins > _LEADER_SPINS)
        return True

    @helper
    def wait_for_batch(self, last: int) -> int:
        """A batch other than `last`, or NO_BATCH after a millisecond or two."""
        for n_spins in range(_HELPER_SPINS + _HELPER_YIELDS):
            batch = atomic_load(self.words, _POSTED)
            if batch != last:
                return batch
            if atomic_load(self.words, _CLOSED):
                break
            _wait(n_spins > _HELPER_SPINS)
        return NO_BATCH


@inline
def _wait(is_long: bool) -> None:
    if is_long:
        yield_core()
    else:
        pause()


@inline
def is_for_python(batch: int) -> bool:
    """Whether a helper must leave its kernel with this batch. So it must with NO_BATCH."""
    return batch & 1 == 1


def new_board(n_seats: int, most_tasks: int) -> Board:
    return Board(words=np.zeros(_CLAIMS + most_tasks * _LINE * (n_seats > 1), np.int64), n_seats=n_seats)


@jit_entry
def _post(board: Board, n_tasks: int) -> int:
    return board.post(n_tasks, True)


@jit_entry
def _claim(board: Board, batch: int, seat: int, previous: int) -> int:
    """Once nothing is left, the leader waits for the others."""
    task = board.claim(batch, seat, previous)
    if task < 0 and seat == LEADER:
        board.wait_until_finished()
    return task


@jit_entry
def _stand_by(board: Board, last: int) -> int:
    return board.wait_for_batch(last)


class Crew:
    """`serve(seat, last batch)` is the kernel in which helpers wait and work. It returns a batch for Python."""

    def __init__(self, n_seats: int, most_tasks: int) -> None:
        self.n_seats, self.board = n_seats, new_board(n_seats, most_tasks)
        self.serve: Callable[[int, int], int] = lambda seat, last: _stand_by(self.board, last)
        self._task: Callable[[int, int], Any]
        self._results: list[Any] = []

    def lead(self, work: Callable[[], Result]) -> Result:
        """Call `work` on this thread, with the helpers at their seats."""
        if self.n_seats == 1:
            return work()
        leader, seats = threading.get_ident(), iter(range(1, self.n_seats))
        results: list[Result] = []

        def take_seat(_: int) -> None:
            try:
                if threading.get_ident() != leader:
                    self._help(next(seats))
                elif not results:
                    results.append(work())
            finally:
                self.board.words[_CLOSED] = 1

        run_tasks(take_seat, self.n_seats, self.n_seats)
        return results[0]

    def each(self, task: Callable[[int, int], Result], n_tasks: int) -> list[Result]:
        """`task(index, seat)` for every index, each of at most a fraction of a second. For the leader to call."""
        if self.n_seats == 1 or n_tasks == 1:
            return [task(index, LEADER) for index in range(n_tasks)]
        self._task, self._results = task, [None] * n_tasks
        self._work(_post(self.board, n_tasks), LEADER)
        self.check()
        return self._results

    def check(self) -> None:
        """Leave if the job has been stopped, or a helper has failed."""
        checkpoint()
        while self.board.words[_CLOSED]:  # its error is on the way
            time.sleep(_NAP_SECONDS)
            checkpoint()

    def _work(self, batch: int, seat: int) -> None:
        index = -1
        while (index := _claim(self.board, batch, seat, index)) >= 0:
            checkpoint()
            self._results[index] = self._task(index, seat)

    def _help(self, seat: int) -> None:
        last = 0
        while not self.board.words[_CLOSED]:
            batch = self.serve(seat, last)
            if batch == NO_BATCH:
                time.sleep(_NAP_SECONDS)
            elif is_for_python(batch):
                self._work(last := batch, seat)
