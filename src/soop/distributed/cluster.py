"""The client's side of a job: finding the cluster, and waiting for it in a way that cannot hang."""

import asyncio
import concurrent.futures
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, get_client

from soop.distributed.errors import ClusterError, WorkerLostError

_MIN_POLL_SECONDS, _POLL_SECONDS = 0.002, 0.25


def current_client() -> Client:
    try:
        client = get_client()
    except ValueError:
        raise ClusterError(
            "There is no Dask client. Create one first: dask.distributed.Client(ADDRESS), or Client() for this machine."
        ) from None
    if client.asynchronous:
        raise ClusterError("soop needs a blocking Dask client, not one with asynchronous=True.")
    return client


@contextmanager
def connect(address: str) -> Iterator[Client]:
    """Yield a client of the scheduler at `address`, which is the current client inside the block."""
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client


def connect_timeout() -> float:
    """Return the seconds to wait for a worker to arrive or return, which is Dask's own timeout for a connection."""
    return parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


def worker_threads(client: Client, is_late: Callable[[], bool] = lambda: False) -> dict[str, int]:
    """Return each worker's number of threads by its address, once there is a worker or the caller `is_late`."""
    deadline, demand = time.monotonic() + connect_timeout(), None
    while True:
        if client.status != "running":
            raise ClusterError("The connection to the Dask scheduler is closed.")
        try:
            if (threads := client.nthreads()) or is_late():
                return threads
        except OSError as error:
            raise ClusterError(f"The Dask scheduler no longer answers: {error}") from None
        if time.monotonic() > deadline:
            raise ClusterError(f"The Dask cluster has had no workers for {connect_timeout():g} s.")
        demand = demand or client.submit(int, pure=False)  # an adaptive cluster starts workers only for queued tasks
        time.sleep(_POLL_SECONDS)


def wait_for(
    client: Client,
    futures: Sequence[Future],
    *,
    needed: Collection[str] = (),
    any_one: bool = False,
    is_late: Callable[[], bool] = lambda: False,
) -> None:
    """Wait until all, or any one, of the futures are ready, or it `is_late`. A failure is raised at once.

    `needed` are the workers to which tasks are tied.
    """
    health, start = _HealthCheck(client, needed, is_late), time.monotonic()
    while True:
        pending = [future for future in futures if future.status != "finished"]
        for future in pending:
            if future.status in ("error", "cancelled"):
                with _as_cluster_errors():
                    future.result()
        if not pending or (any_one and len(pending) < len(futures)) or is_late():
            return
        # Not `distributed.wait`: each call that timed out would leave a coroutine behind for every future.
        time.sleep(min(_MIN_POLL_SECONDS + (time.monotonic() - start) / 50, _POLL_SECONDS / 2))
        health.check()


def gather(client: Client, futures: Sequence[Future], *, needed: Collection[str] = ()) -> list[Any]:
    """Return the results. After a failure or Ctrl-C the tasks are cancelled."""

    async def fetch() -> list[Any]:
        return await client.gather(list(futures), asynchronous=True)

    with cancelling(client, futures):
        wait_for(client, futures, needed=needed)
        # A worker can still die now, and its results would be awaited for ever.
        health, results = (
            _HealthCheck(client, needed),
            asyncio.run_coroutine_threadsafe(fetch(), client.loop.asyncio_loop),
        )
        while not concurrent.futures.wait([results], _POLL_SECONDS).done:
            health.check()
        with _as_cluster_errors():
            return results.result()


class _HealthCheck:
    """Raises where Dask would wait for ever: for a worker that has gone, or that has paused with its memory full."""

    def __init__(self, client: Client, needed: Collection[str], is_late: Callable[[], bool] = lambda: False) -> None:
        self._client, self._needed, self._is_late = client, set(needed), is_late
        self._paused: set[str] = set()
        self._last_check = self._last_memory_check = time.monotonic()

    def check(self) -> None:
        if time.monotonic() - self._last_check < _POLL_SECONDS:
            return
        workers = worker_threads(self._client, self._is_late).keys()
        self._last_check = time.monotonic()
        if lost := self._needed - workers:
            raise WorkerLostError(f"The worker at {min(lost)} has left the cluster.")
        if workers and time.monotonic() - self._last_memory_check > connect_timeout():
            described = self._client.scheduler_info(n_workers=-1)["workers"]
            paused = {address for address, worker in described.items() if _is_stalled(worker)}
            stalled, self._paused, self._last_memory_check = paused & self._paused, paused, time.monotonic()
            if stalled & self._needed or stalled >= workers:
                raise ClusterError(
                    f"The worker at {min(stalled & self._needed or stalled)} stays paused because its memory is full. "
                    "Add workers, or raise their memory limit."
                )


def _is_stalled(worker: dict[str, Any]) -> bool:
    counts = worker["metrics"].get("task_counts", {})
    return worker["status"] == "paused" and not (counts.get("executing") or counts.get("long-running"))


@contextmanager
def cancelling(client: Client, futures: Sequence[Future]) -> Iterator[None]:
    """If the body fails, cancel what is then in `futures`."""
    try:
        yield
    except BaseException:
        if client.status == "running":
            with suppress(OSError):
                client.cancel(list(futures))
        raise


@contextmanager
def _as_cluster_errors() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(f"Workers keep dying, perhaps for lack of memory. {error}") from None
    except CancelledError as error:
        raise ClusterError(f"Dask has lost data that it cannot compute again, or cancelled the job: {error}") from None
