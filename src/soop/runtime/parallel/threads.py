"""A thread pool for tasks. The calling thread works too, and Ctrl-C stops all of them.

Numba's `prange` is not used: each of its back ends fails under fork or under concurrent callers.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cache
from itertools import count
from multiprocessing import parent_process
from queue import SimpleQueue
from typing import Any, TypeVar

import joblib
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from soop.runtime.parallel.accelerate import with_callers_threading

Result = TypeVar("Result")

_MAX_THREADS = 1024
_WAIT_SECONDS = 0.1  # Windows delivers Ctrl-C only between waits
_GRACE_SECONDS = 0.5


class _Cancelled(BaseException):
    """Ends a task whose job has failed or been interrupted on another thread."""


class _Current(threading.local):
    job: "_Job | None" = None


_current = _Current()


def thread_count(n_jobs: int | None = None) -> int:
    """Return the number of threads that `n_jobs` stands for in the calling thread.

    -1 is every core that we may use, which is fewer under a CPU quota, in a joblib worker or inside one of soop's own
    tasks. Other negative values count back from that, as in joblib. None is like -1, but also keeps to OpenMP's
    limit, as scikit-learn and LightGBM do. ``SOOP_NUM_THREADS`` caps every value.
    """
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning: use None, a positive count, or -1 for every core")
    if n_jobs is None:
        n_jobs = _available_cores() if _current.job else min(_available_cores(), _openmp_limit())
    elif n_jobs < 0:
        n_jobs = max(1, _available_cores() + 1 + int(n_jobs))
    return min(int(n_jobs), _count_from_environment("SOOP_NUM_THREADS") or _MAX_THREADS)


def _available_cores() -> int:
    if _current.job is not None:
        return _current.job.threads_per_task
    if get_active_backend()[0].nesting_level:
        # joblib tells its worker processes their share of the cores through OpenMP's limit.
        return min(_openmp_limit(), _cores()) if parent_process() and "OMP_NUM_THREADS" in os.environ else 1
    return _cores()


def _openmp_limit() -> int:
    """Return the limit that ``OMP_NUM_THREADS`` or ``threadpoolctl.threadpool_limits`` has set."""
    limits = [library.num_threads or _MAX_THREADS for library in _openmp_libraries()]
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # it may list a count per level
    if outermost.isdecimal() and int(outermost):
        limits.append(int(outermost))
    return min(limits, default=_MAX_THREADS)


@cache
def _openmp_libraries() -> list[Any]:
    """soop does not use OpenMP, but scikit-learn loads it, and that is where threadpoolctl stores its limit."""
    return ThreadpoolController().select(user_api="openmp").lib_controllers


@cache
def _cores() -> int:
    return joblib.cpu_count()  # knows affinity masks and container quotas


def _count_from_environment(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not (text.isdigit() and int(text) > 0):
        raise ValueError(f"{name} must be a positive whole number, not {text!r}")
    return int(text) if text else None


class _Pool:
    """Keeps as many threads as jobs have ever asked for at one time.

    `ThreadPoolExecutor` would start a new thread whenever a job finished before its requests were picked up.
    """

    def __init__(self) -> None:
        self._requests: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock = threading.Lock()
        self._n_threads = self._n_wanted = 0

    @contextmanager
    def running(self, work: Callable[[], None], n_workers: int) -> Iterator[None]:
        try:
            with self._lock:
                self._n_wanted += n_workers
                while self._n_threads < min(self._n_wanted, _MAX_THREADS):
                    self._start_thread()
            for _ in range(n_workers):
                self._requests.put(work)
            yield
        finally:
            with self._lock:
                self._n_wanted -= n_workers

    def _start_thread(self) -> None:
        try:
            threading.Thread(target=self._serve, name="soop", daemon=True).start()
        except RuntimeError as error:
            raise MemoryError(
                "The system has no room for another thread. Raise its limits, or set n_jobs=1."
            ) from error
        self._n_threads += 1

    def _serve(self) -> None:
        while True:
            self._requests.get()()


_pool = cache(_Pool)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_cores.cache_clear)


class _Job:
    def __init__(self, task: Callable[[int], Any], n_tasks: int, threads_per_task: int) -> None:
        self.task, self.threads_per_task = task, threads_per_task
        self.parent = _current.job
        self.results: list[Any] = [None] * n_tasks
        self.error: BaseException | None = None
        self._next_task = count()
        self._n_workers = 0
        self._workers_changed = threading.Condition()

    def work(self) -> None:
        outer, _current.job = _current.job, self
        try:
            while (index := next(self._next_task)) < len(self.results):
                checkpoint()
                self.results[index] = self.task(index)
        except BaseException as error:
            if self.error is None or isinstance(error, KeyboardInterrupt):
                self.error = error
        finally:
            _current.job = outer

    def run_worker(self) -> None:
        with self._workers_changed:
            self._n_workers += 1
        self.work()
        with self._workers_changed:
            self._n_workers -= 1
            self._workers_changed.notify()

    def wait_for_workers(self, seconds: float) -> bool:
        """A worker that has not started yet will find no task left, so nobody waits for it."""
        with self._workers_changed:
            return self._workers_changed.wait_for(lambda: not self._n_workers, seconds)

    def take_error(self) -> BaseException:
        """Its traceback refers to the job, so keeping it would hold the tasks' arrays in a reference cycle."""
        assert self.error is not None
        error, self.error = self.error, _Cancelled()
        return error

    def take_results(self) -> list[Any]:
        """Also drop the task, or a worker that has not started yet would keep its arrays in memory."""
        results, self.results = self.results, []
        del self.task
        return results


def run_tasks(task: Callable[[int], Result], n_tasks: int, n_threads: int) -> list[Result]:
    """Return ``[task(i) for i in range(n_tasks)]``, with the tasks started in order on up to `n_threads` threads.

    A task should take a few tenths of a millisecond at least, and call `checkpoint` several times a
    second. The first error stops the other tasks and is raised here.
    """
    n_used = max(1, min(n_threads, n_tasks))
    job = _Job(task, n_tasks, threads_per_task=max(1, n_threads // n_used))
    try:
        with _pool().running(with_callers_threading(job.run_worker), n_used - 1):
            job.work()
            while not isinstance(job.error, KeyboardInterrupt) and not job.wait_for_workers(_WAIT_SECONDS):
                pass
    except BaseException as error:
        job.error = error
    if job.error is not None:
        job.wait_for_workers(_GRACE_SECONDS)  # not for ever: a worker may be in the compiler
        raise job.take_error()
    return job.take_results()


def run_blocks(task: Callable[[int, int], Result], n_items: int, block: int, n_threads: int) -> list[Result]:
    """Run ``task(start, stop)`` over blocks of a fixed size, so that results do not depend on the threads."""
    if 0 < n_items <= block:
        return [task(0, n_items)]
    return run_tasks(lambda i: task(i * block, min(n_items, (i + 1) * block)), -(-n_items // block), n_threads)


def run_interruptibly(work: Callable[[], Result]) -> Result:
    """Return ``work()``, a long call that releases the GIL but cannot call `checkpoint`.

    It runs on a thread of its own while the caller waits. After Ctrl-C it finishes there, and its result is dropped.
    """
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    # An executor's thread would delay the exit.
    threading.Thread(target=with_callers_threading(run), name="soop", daemon=True).start()
    while not wait([outcome], _WAIT_SECONDS).done:
        checkpoint()
    return outcome.result()


def checkpoint() -> None:
    """Leave the current task if its job has been stopped. Only the main thread sees Ctrl-C by itself."""
    job = _current.job
    while job is not None:
        if job.error is not None:
            raise _Cancelled
        job = job.parent
