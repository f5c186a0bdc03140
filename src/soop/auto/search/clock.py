"""The clock of the search's time limit, which pauses while Numba compiles."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from soop.runtime.jit.numba_compat import event
from soop.runtime.parallel.threads import Result, run_tasks, thread_count

_POLL_SECONDS = 0.1
_LATENCY_SECONDS = 0.5  # a message from another process may take this long to arrive


class OutOfTime(Exception):
    """Cancels work that has passed its deadline."""


class Stopwatch(event.Listener):
    """Measures elapsed time, and pauses during the Numba events that it listens to."""

    def __init__(self, seconds: float = 0.0) -> None:
        self._start, self._stopped_at, self._depth = time.perf_counter() - seconds, 0.0, 0
        self._discounted_until = time.perf_counter()
        self._lock = threading.Lock()

    def on_start(self, _: Any) -> None:
        with self._lock:
            if not self._depth:
                self._stopped_at = time.perf_counter()
            self._depth += 1

    def on_end(self, _: Any) -> None:
        with self._lock:
            if self._depth == 1:
                self._start += time.perf_counter() - self._stopped_at
            self._depth = max(0, self._depth - 1)

    def discount(self, seconds: float) -> None:
        """Subtract `seconds` that another process has just spent compiling. Overlapping periods count once."""
        with self._lock:
            now = time.perf_counter()
            first = max(self._discounted_until, now - seconds - _LATENCY_SECONDS)
            self._discounted_until = min(now, first + seconds)
            self._start += 0.0 if self._depth else self._discounted_until - first

    def __call__(self) -> float:
        with self._lock:
            return (self._stopped_at if self._depth else time.perf_counter()) - self._start


class Clock:
    """With an infinite limit the clock only measures, and no decision depends on it."""

    def __init__(self, limit: float, elapsed: float = 0.0) -> None:
        self.limit, self.has_limit = limit, math.isfinite(limit)
        self.elapsed = Stopwatch(elapsed)
        self.worked = Stopwatch()  # also pauses while compiled code loads, which is not part of a learner's cost

    def left(self) -> float:
        return self.limit - self.elapsed()

    def with_timeout(self, seconds: float, work: Callable[[], Result]) -> Result:
        """Run `work`. Once `seconds` have passed, its next checkpoint raises `OutOfTime`."""
        if math.isinf(seconds):
            return work()
        deadline, finished, results = self.elapsed() + seconds, threading.Event(), []

        def work_or_watch(task: int) -> None:
            if task == 0:
                try:
                    results.append(work())
                finally:
                    finished.set()
            while not finished.wait(min(_POLL_SECONDS, max(0, deadline - self.elapsed()))):
                if self.elapsed() >= deadline:
                    raise OutOfTime

        run_tasks(work_or_watch, 2, 2 * thread_count())  # The watcher's half of the threads stays idle.
        return results[0]


@contextmanager
def running_clock(limit: float, elapsed: float = 0.0) -> Iterator[Clock]:
    clock = Clock(limit, elapsed)
    with (
        event.install_listener("numba:compile", clock.elapsed),
        event.install_listener("numba:compiler_lock", clock.worked),
    ):
        yield clock
