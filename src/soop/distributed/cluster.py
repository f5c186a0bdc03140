"""The client's side of a job: finding the cluster, and waiting for it without ever waiting in vain."""

import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, get_client, wait

from soop.distributed.errors import ClusterError, WorkerLostError

_LOOK_SECONDS = 0.25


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
    """A client of the scheduler at `address`, which is the current one meanwhile."""
    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client


def patience() -> float:
    """How many seconds to wait for a worker to come, or to come back: as long as Dask waits for a connection."""
    return parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


def worker_threads(client: Client) -> dict[str, int]:
    """Each worker's number of threads, by address, once there is a worker."""
    deadline = time.monotonic() + patience()
    while True:
        if client.status != "running":
            raise ClusterError("The connection to the Dask scheduler is closed.")
        try:
            if threads := client.nthreads():
                return threads
        except OSError as error:
            raise ClusterError(f"The Dask scheduler no longer answers: {error}") from None
        if time.monotonic() > deadline:
            raise ClusterError(f"The Dask cluster has had no workers for {patience():g} s.")
        time.sleep(_LOOK_SECONDS)


def wait_for(client: Client, futures: Sequence[Future], *, needed: Collection[str] = (), any_one: bool = False) -> None:
    """Until all, or any one, of the futures are ready. The first failure is raised at once.

    Dask would wait for ever for a worker: for any, or for one of those `needed` by tasks that are tied to them.
    """
    while True:
        pending = [future for future in futures if future.status != "finished"]
        for future in pending:
            if future.status in ("error", "cancelled"):
                with _explained():
                    future.result()
        if not pending or (any_one and len(pending) < len(futures)):
            return
        try:
            wait(pending, _LOOK_SECONDS, "FIRST_COMPLETED" if any_one else "ALL_COMPLETED")
        except CancelledError:
            continue
        except TimeoutError:
            if lost := sorted(set(needed) - worker_threads(client).keys()):
                raise WorkerLostError(f"The worker at {lost[0]} has left the cluster.") from None


def gather(client: Client, futures: Sequence[Future], *, needed: Collection[str] = ()) -> list[Any]:
    """The results. After a failure or Ctrl-C the tasks are cancelled."""
    with cancelling(client, futures):
        while True:
            wait_for(client, futures, needed=needed)
            # Without a limit, a result that is lost just now would be awaited with nobody watching the workers.
            with _explained(), suppress(TimeoutError):
                return client.sync(client.gather, list(futures), asynchronous=True, callback_timeout=10 * patience())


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
def _explained() -> Iterator[None]:
    try:
        yield
    except KilledWorker as error:
        raise ClusterError(f"Workers keep dying, perhaps for lack of memory. {error}") from None
    except CancelledError as error:
        raise ClusterError(f"Dask has lost data that it cannot compute again, or cancelled the job: {error}") from None
