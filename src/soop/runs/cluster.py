"""The connection to a Dask scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from soop.auto.search.executor import Executor
from soop.columns.spelling import counted
from soop.distributed import ClusterError, require_dask
from soop.runs.log import Log


def search_executor(client: Any) -> Executor:
    if client is None:
        return Executor()
    from soop.distributed.trials import DaskExecutor

    return DaskExecutor(client, None)


@contextmanager
def dask_client(address: str | None, log: Log) -> Iterator[Any]:
    """Yield a client once the scheduler has workers, or None if there is no address. Failures raise `ValueError`."""
    if address is None:
        yield None
        return
    try:
        require_dask()
    except ModuleNotFoundError as error:
        raise ValueError(f"--scheduler: {error}") from None
    from soop.distributed.cluster import connect, worker_threads

    log.info(f"Connecting to the Dask scheduler at {address}")
    try:
        with connect(address) as client:
            threads = worker_threads(client)
            log.info(f"It has {counted(len(threads), 'worker')} with {counted(sum(threads.values()), 'thread')}")
            yield client
    except ClusterError as error:
        raise ValueError(str(error)) from error
