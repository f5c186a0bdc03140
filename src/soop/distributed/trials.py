"""The search on a cluster: the client chooses and blends the trials, and each worker runs one at a time."""

import pickle
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from distributed import Client, Future, get_worker

from soop.auto.search.clock import Clock, running_clock
from soop.auto.search.executor import Executor, Key, Work
from soop.auto.search.scheduler import ignore_learner_warnings
from soop.distributed.cluster import gather, wait_for, worker_threads
from soop.distributed.partitions import large_graphs, sent
from soop.distributed.tasks import on_worker
from soop.runtime.linalg.blas import one_blas_thread

_MAX_WORKERS = 32  # a search has under a hundred trials worth making, and the client must blend each
_POLL_SECONDS = 0.1


class DaskExecutor(Executor):
    """Each Dask worker holds its own copy of the shared data. Workers may come and go."""

    def __init__(self, client: Client, n_jobs: int | None) -> None:
        self._client, self._max_threads = client, n_jobs if n_jobs and n_jobs > 0 else 2**31
        self._threads: dict[str, int] = {}  # these two are by the worker's address
        self._shared: dict[str, Future] = {}
        self._running: dict[Any, tuple[str, Future]] = {}
        self._update_workers(worker_threads(client))
        # Before the clock starts, as on one machine.
        wait_for(client, [self._submit(address, _import_search) for address in self._threads], any_one=True)

    def n_workers(self) -> int:
        return len(self._threads)

    def n_threads(self) -> int:
        return min(self._threads.values())

    @contextmanager
    def sharing(self, shared: Any, clock: Clock, n_tasks: int | None) -> Iterator[None]:
        client, self._clock, self._topic = self._client, clock, f"soop-compiling-{uuid.uuid4().hex}"
        # Pickled here, so that what a worker adds to its own copy never travels.
        self._source = sent(client, pickle.dumps(shared, pickle.HIGHEST_PROTOCOL))
        client.subscribe_topic(self._topic, lambda event: clock.elapsed.discount(event[1]))
        try:
            self._wait_for_one([self._shared_at(address) for address in list(self._threads)[:n_tasks]], 0.0)
            yield
        finally:
            self._keep_running(())
            for future in (self._source, *self._shared.values()):
                future.release()
            self._shared = {}
            if client.status == "running":
                with suppress(OSError):
                    client.unsubscribe_topic(self._topic)

    def run_until_any(self, wanted: Mapping[Key, Work], overtime: float) -> dict[Key, Any]:
        self._keep_running(wanted)
        for key, work in wanted.items():
            if key not in self._running:
                self._running[key] = self._start(work)
        self._wait_for_one([future for _, future in self._running.values()], overtime)
        done = {key: future for key, (_, future) in self._running.items() if future.done()}
        results = dict(zip(done, gather(self._client, list(done.values())), strict=True))
        self._keep_running(self._running.keys() - done.keys())
        self._update_workers(worker_threads(self._client, lambda: True))
        return results

    def _keep_running(self, keys: Collection[Any]) -> None:
        """Dask cancels a task that is released."""
        for key in [key for key in self._running if key not in keys]:
            self._running.pop(key)[1].release()

    def _update_workers(self, threads: dict[str, int]) -> None:
        """While there are no workers, work is queued under the old addresses, for whichever comes."""
        if addresses := sorted(threads, key=lambda address: address not in self._threads)[:_MAX_WORKERS]:
            self._threads = {address: min(threads[address], self._max_threads) for address in addresses}
            self._shared = {address: shared for address, shared in self._shared.items() if address in addresses}

    def _start(self, work: Work) -> tuple[str, Future]:
        loads, clock = Counter(address for address, _ in self._running.values()), self._clock
        lacks = {address: not shared.done() for address, shared in self._shared.items()}  # 1: it is on its way
        address = min(self._threads, key=lambda address: (loads[address], lacks.get(address, 2)))
        piece = partial(_run_on_worker, work, self._threads[address], clock.limit, clock.elapsed(), self._topic)
        return address, self._submit(address, piece, self._shared_at(address))

    def _shared_at(self, address: str) -> Future:
        if address not in self._shared:
            self._shared[address] = self._submit(address, pickle.loads, self._source)
        return self._shared[address]

    def _submit(self, address: str, function: Callable[..., Any], *arguments: Any) -> Future:
        """If the worker dies, Dask runs it on another."""
        with large_graphs():
            key = f"soop-search-{uuid.uuid4().hex}"
            return self._client.submit(function, *arguments, key=key, workers=address, allow_other_workers=True)

    def _wait_for_one(self, futures: list[Future], overtime: float) -> None:
        wait_for(self._client, futures, any_one=True, is_late=lambda: self._clock.left() < -overtime)


def _import_search() -> None:
    """A worker imports this module in order to call it."""


def _run_on_worker(work: Work, n_threads: int, limit: float, elapsed: float, topic: str, shared: Any) -> Any:
    with (
        running_clock(limit, elapsed) as clock,
        _reporting_pauses(clock, partial(get_worker().log_event, topic)),
        ignore_learner_warnings(),
        one_blas_thread(),
    ):
        return on_worker(n_threads, work, shared, clock)


@contextmanager
def _reporting_pauses(clock: Clock, report: Callable[[float], None]) -> Iterator[None]:
    """Pause the client's clock while a worker compiles. Pauses are sent as they happen, in case the worker dies."""
    is_done = threading.Event()

    def watch() -> None:
        paused, is_last = time.perf_counter() - clock.elapsed(), False
        while not is_last:
            is_last = is_done.wait(_POLL_SECONDS)
            before, paused = paused, time.perf_counter() - clock.elapsed()
            if paused - before > _POLL_SECONDS / 10:
                report(paused - before)

    watcher = threading.Thread(target=watch, name="soop clock", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        is_done.set()
        watcher.join()
