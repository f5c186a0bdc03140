"""`--scheduler`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from soop.cli.console import say
from soop.columns.spelling import counted
from soop.distributed import ClusterError, require_dask


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """The client of a scheduler that has workers, or None for no address. A failure counts as bad input."""
    if address is None:
        yield None
        return
    try:
        require_dask()
    except ModuleNotFoundError as error:
        raise ValueError(f"--scheduler: {error}") from None
    from soop.distributed.cluster import connect, worker_threads

    say(f"Connecting to the Dask scheduler at {address}")
    try:
        with connect(address) as client:
            threads = worker_threads(client)
            say(f"It has {counted(len(threads), 'worker')} with {counted(sum(threads.values()), 'thread')}")
            yield client
    except ClusterError as error:
        raise ValueError(str(error)) from error
