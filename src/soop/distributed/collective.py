"""A function that the workers run together, joined by a `Communicator`, and the checkpoints that it leaves."""

import pickle
import uuid
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, get_worker, secede

from soop.distributed.cluster import gather, worker_threads
from soop.distributed.communicator import CheckpointPlan, DaskCommunicator, Endpoint, start_listener
from soop.distributed.errors import ClusterError, WorkerLostError
from soop.distributed.partitions import sent
from soop.distributed.rows import run_on
from soop.distributed.tasks import on_worker
from soop.model.trees.boosted import BoostedTrees
from soop.runtime.progress import progress_bar
from soop.runtime.warning import warn_caller

TRAFFIC_TOPIC = "soop-traffic"  # each worker logs a Dask event with what it sent during a fit
_ROWS_WORTH_SPREADING, _MAX_IMBALANCE = 1_000_000, 1.75


class Share(NamedTuple):
    """One worker's rows."""

    contents: Any  # futures, in any nesting of lists and tuples
    row_ranges: list[range]  # their numbers in the whole table


class Outcome(NamedTuple):
    checksum: int  # of the trees
    result: Any

    @classmethod
    def of(cls, model: BoostedTrees, result: Any) -> "Outcome":
        return cls(zlib.crc32(model.fitted.trees.nodes.tobytes()), result)


class _Job(NamedTuple):
    name: str
    function: Callable[..., Outcome]
    endpoints: list[Endpoint]
    checkpoints: CheckpointPlan
    max_threads: int


class Collective:
    """The attempts at one fit. The scheduler keeps the latest checkpoint, so it outlives any number of workers."""

    def __init__(self, client: Client, n_jobs: int | None = None) -> None:
        self._client, self._max_threads = client, n_jobs if n_jobs and n_jobs > 0 else 2**31
        interval = parse_timedelta(dask.config.get("soop.checkpoint-interval", "10s"))
        self._checkpoints = CheckpointPlan(f"soop-checkpoint-{uuid.uuid4().hex}", interval)

    def latest_checkpoint(self) -> Any:
        worker_threads(self._client)  # This raises a clear error if the scheduler has gone.
        saved = self._client.get_metadata(self._checkpoints.key, None)
        return saved and pickle.loads(saved)

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError):
                self._client.set_metadata(self._checkpoints.key, None)

    def run(
        self,
        function: Callable[..., Outcome],
        shares: Mapping[str, Share],
        needed: Collection[str],
        n_shown: int | None,
    ) -> Any:
        """Call ``function(comm, contents)`` on each worker of `shares`.

        A bar counts up to `n_shown` rounds. With 0 there is no bar, and with None it has no known end.
        """
        client, workers = self._client, sorted(shares)
        _warn_if_unbalanced(shares, len(worker_threads(client)))
        endpoints = gather(client, [run_on(client, worker, start_listener) for worker in workers], needed=needed)
        job = _Job(f"soop-{uuid.uuid4().hex}", function, endpoints, self._checkpoints, self._max_threads)
        shared = sent(client, job)
        with _showing_rounds(client, job.name, n_shown):
            tasks = [run_on(client, own, _run_share, shared, rank, *shares[own]) for rank, own in enumerate(workers)]
            outcomes = gather(client, tasks, needed=needed)
        for outcome in outcomes:
            if isinstance(outcome, WorkerLostError):
                raise outcome
        if len({outcome.checksum for outcome in outcomes}) > 1:
            raise ClusterError(
                "The workers grew different trees. Give them one version of soop and one kind of processor."
            )
        return outcomes[0].result


def _warn_if_unbalanced(shares: Mapping[str, Share], n_workers: int) -> None:
    loads = Counter({worker: sum(map(len, share.row_ranges)) for worker, share in shares.items()})
    most, n_rows = max(loads.values()), loads.total()
    if most >= _ROWS_WORTH_SPREADING and most > _MAX_IMBALANCE * n_rows / n_workers:
        warn_caller(
            f"One of the {n_workers} workers holds {most / n_rows:.0%} of the rows, and the fit goes at its pace. "
            "For a quicker fit, use several partitions for each worker, persist them and call client.rebalance()."
        )


@contextmanager
def _showing_rounds(client: Client, topic: str, n_rounds: int | None) -> Iterator[None]:
    if n_rounds == 0:
        yield
        return
    with progress_bar("boosting", n_rounds, "round", shown=True) as advance:
        client.subscribe_topic(topic, lambda event: advance(event[1]))
        try:
            yield
        finally:
            if client.status == "running":
                client.unsubscribe_topic(topic)


def _run_share(job: _Job, rank: int, contents: Any, row_ranges: list[range]) -> Outcome | WorkerLostError:
    """A lost connection is returned and not raised, so that the client gets the error that caused it, if any did."""
    worker = get_worker()
    secede()  # or two fits could each hold the thread that the other waits for
    comm = DaskCommunicator(worker, job.name, job.endpoints, rank, row_ranges, job.checkpoints)
    try:
        outcome = on_worker(min(worker.state.nthreads, job.max_threads), job.function, comm, contents)
    except WorkerLostError as error:
        return error.with_traceback(None)
    traffic = {"fit": job.name, "merges": comm.n_allreduces, "messages": comm.n_messages, "bytes": comm.n_bytes}
    worker.log_event(TRAFFIC_TOPIC, traffic)
    return outcome._replace(result=None) if rank else outcome
