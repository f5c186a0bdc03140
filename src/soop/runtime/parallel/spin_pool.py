"""A thread pool for tasks of a few microseconds, which are too short to hand out from Python.

The main thread posts a batch of tasks to a lock-free queue and works on them itself. The worker threads spin on the
queue inside compiled code and claim what they can. Nobody waits for a worker that has claimed nothing, so a worker
that loses its core to another process delays the batch by one task at most.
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
WorkerLoop = Callable[[int, int], int]

MAIN_THREAD = 0
NO_BATCH = -1

_LINE = 16  # Words that different threads write are this far apart, to avoid false sharing.
_POSTED, _CLOSED, _UNFINISHED, _CLAIMS = 0, 1, _LINE, 2 * _LINE
# A batch is one word: a serial number, the number of tasks and, in the lowest bit, whether the tasks run in Python.
_SERIAL_SHIFT = 24
_WORKER_SPINS, _WORKER_YIELDS, _MAIN_SPINS = 200, 4000, 5000
_NAP_SECONDS = 0.0005


class TaskQueue(Struct):
    """The shared words through which threads post, claim and finish the numbered tasks of one batch at a time."""

    words: Ints
    n_threads: int

    @helper
    def post(self, n_tasks: int, is_python: bool) -> int:
        """Start a batch and return it. Only the main thread posts."""
        batch = ((self.words[_POSTED] >> _SERIAL_SHIFT) + 1) << _SERIAL_SHIFT | n_tasks << 1 | is_python
        self.words[_UNFINISHED] = n_tasks
        if n_tasks > 1 and self.n_threads > 1:
            atomic_swap(self.words, _POSTED, batch)
            return batch
        return n_tasks << 1  # Serial number 0 marks a batch that the main thread runs alone.

    @helper
    def claim(self, batch: int, thread_id: int, previous: int) -> int:
        """Mark the task `previous` as finished, unless it is -1, and take another. Return -1 if none is left.

        Each thread starts at its own share of the tasks, so that data tends to stay in one core's cache.
        """
        n_tasks, serial = (batch & ((1 << _SERIAL_SHIFT) - 1)) >> 1, batch >> _SERIAL_SHIFT
        if previous >= 0:
            atomic_add(self.words, _UNFINISHED, -1)
        if serial == 0:
            return previous + 1 if previous + 1 < n_tasks else -1
        first = thread_id * n_tasks // self.n_threads
        n_tried = (previous - first) % n_tasks + 1 if previous >= 0 else 0
        for step in range(n_tried, n_tasks):
            task = (first + step) % n_tasks
            word = _CLAIMS + task * _LINE
            if atomic_load(self.words, word) < serial and atomic_max(self.words, word, serial) < serial:
                return task
        return -1

    @helper
    def wait_until_finished(self) -> bool:
        """Wait for every task of the batch. Return False if a worker has failed instead."""
        n_spins = 0
        while atomic_load(self.words, _UNFINISHED):
            if atomic_load(self.words, _CLOSED):
                return False
            n_spins += 1
            _wait(n_spins > _MAIN_SPINS)
        return True

    @helper
    def wait_for_batch(self, last: int) -> int:
        """Return a batch other than `last`, or NO_BATCH after a millisecond or two."""
        for n_spins in range(_WORKER_SPINS + _WORKER_YIELDS):
            batch = atomic_load(self.words, _POSTED)
            if batch != last:
                return batch
            if atomic_load(self.words, _CLOSED):
                break
            _wait(n_spins > _WORKER_SPINS)
        return NO_BATCH


@inline
def _wait(is_long: bool) -> None:
    if is_long:
        yield_core()
    else:
        pause()


@inline
def is_for_python(batch: int) -> bool:
    """Whether a worker must return this batch to Python. That is also true of NO_BATCH."""
    return batch & 1 == 1


def new_task_queue(n_threads: int, max_tasks: int) -> TaskQueue:
    n_claim_words = max_tasks * _LINE if n_threads > 1 else 0
    return TaskQueue(words=np.zeros(_CLAIMS + n_claim_words, np.int64), n_threads=n_threads)


@jit_entry
def _post(queue: TaskQueue, n_tasks: int) -> int:
    return queue.post(n_tasks, True)


@jit_entry
def _claim(queue: TaskQueue, batch: int, thread_id: int, previous: int) -> int:
    task = queue.claim(batch, thread_id, previous)
    if task < 0 and thread_id == MAIN_THREAD:
        queue.wait_until_finished()
    return task


@jit_entry
def wait_for_batch(queue: TaskQueue, last: int) -> int:
    return queue.wait_for_batch(last)


class SpinPool:
    """The threads around one `TaskQueue`. No batch may have more than `max_tasks` tasks."""

    def __init__(self, n_threads: int, max_tasks: int) -> None:
        self.n_threads, self.queue = n_threads, new_task_queue(n_threads, max_tasks)
        self._task: Callable[[int, int], Any]
        self._results: list[Any]

    def run(self, work: Callable[[], Result], worker_loop: WorkerLoop | None = None) -> Result:
        """Call `work` on this thread while the workers wait for the tasks that it posts.

        If compiled code posts tasks, `worker_loop(thread_id, last_batch)` is the kernel in which the workers run them.
        It returns the first batch that `is_for_python`.
        """
        if self.n_threads == 1:
            return work()
        main, thread_ids = threading.get_ident(), iter(range(1, self.n_threads))
        results: list[Result] = []

        def start_thread(_: int) -> None:
            try:
                if threading.get_ident() != main:
                    self._run_worker(next(thread_ids), worker_loop)
                elif not results:
                    results.append(work())
            finally:
                self.queue.words[_CLOSED] = 1

        run_tasks(start_thread, self.n_threads, self.n_threads)
        return results[0]

    def map(self, task: Callable[[int, int], Result], n_tasks: int) -> list[Result]:
        """Call `task(index, thread_id)` for every index. Only the main thread may, and tasks must be short."""
        if self.n_threads == 1 or n_tasks == 1:
            return [task(index, MAIN_THREAD) for index in range(n_tasks)]
        self._task, self._results = task, [None] * n_tasks
        self._run_python_tasks(_post(self.queue, n_tasks), MAIN_THREAD)
        self.check()
        del self._task  # It usually refers to the pool's owner, which would make a reference cycle.
        return self._results

    def check(self) -> None:
        """Raise if the job has been interrupted or a worker has failed."""
        checkpoint()
        while self.queue.words[_CLOSED]:  # The worker's error is about to reach `checkpoint`.
            time.sleep(_NAP_SECONDS)
            checkpoint()

    def _run_python_tasks(self, batch: int, thread_id: int) -> None:
        index = -1
        while (index := _claim(self.queue, batch, thread_id, index)) >= 0:
            checkpoint()
            self._results[index] = self._task(index, thread_id)

    def _run_worker(self, thread_id: int, worker_loop: WorkerLoop | None) -> None:
        last = 0
        while not self.queue.words[_CLOSED]:
            batch = worker_loop(thread_id, last) if worker_loop else wait_for_batch(self.queue, last)
            if batch == NO_BATCH:
                time.sleep(_NAP_SECONDS)
            elif is_for_python(batch):
                self._run_python_tasks(last := batch, thread_id)
