"""The binned rows of a large table, which stay on the workers while boosters are fitted to them and scored."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from soop.auto.ensemble.members import Member
from soop.auto.large.boosting import Boosted, BoostingJob
from soop.auto.large.delivery import Scored, predict_part
from soop.auto.large.encoding import EncodedBatch, Encoding, count_rows
from soop.auto.search.scheduler import ignore_learner_warnings
from soop.distributed.cluster import cancelling, gather
from soop.distributed.collective import Collective, Outcome, Share
from soop.distributed.communicator import DaskCommunicator
from soop.distributed.partitions import sent
from soop.distributed.rows import holders_of, run_on, with_recovery
from soop.distributed.tables import ClusterTable
from soop.distributed.tasks import on_worker


class EncodedTable:
    """Dask reads and bins the partitions of a lost worker again, and each step then goes on where it can."""

    def __init__(self, table: ClusterTable, encoding: Encoding, n_jobs: int | None, *, verbose: bool) -> None:
        self._table, self._client, self._encoding = table, table.client, encoding
        self._n_jobs, self._verbose = n_jobs, verbose
        self._pieces = table.mapped(encoding.apply)
        with cancelling(self._client, self._pieces):
            self._counts = np.array(self._on_each(count_rows, encoding.rule.problem.n_classes))
        self.counts = self._counts.sum(axis=0)  # [part, class]

    def close(self) -> None:
        for piece in self._pieces:
            piece.release()

    def predict(self, part: int, votes: list[list[Member]], n_shown: int) -> Scored:
        """The targets of a part and their predictions by each vote, with about `n_shown` of its rows."""
        rate, (_, rule, coder, *_) = n_shown / self.counts[part].sum(), self._encoding
        return Scored.joined(
            [each for own in self._on_each(predict_part, part, rule, coder, votes, rate) for each in own]
        )

    def boost(self, job: BoostingJob) -> Boosted:
        start, n_rounds = time.monotonic(), job.settings.get("rounds")
        # Rows are numbered part by part, so that their numbers, which key the draws, do not depend on the partitions.
        sizes = self._counts.sum(axis=2).T[[part for parts in job.sets for part in parts]]
        ends = sizes.cumsum().reshape(sizes.shape)

        def attempt() -> Boosted:
            shares: dict[str, list[int]] = {}
            for index, worker in enumerate(self._workers()):
                if sizes[:, index].any():
                    shares.setdefault(worker, []).append(index)
            resumed = collective.latest_checkpoint()
            own = job._replace(resumed=resumed, seconds=job.seconds - (time.monotonic() - start if resumed else 0))
            n_left = n_rounds and n_rounds - (resumed[0].n_rounds if resumed else 0)
            by_worker = {worker: share_of(indices) for worker, indices in shares.items()}
            return collective.run(
                partial(_boost_own_rows, own), by_worker, shares.keys(), n_left if self._verbose else 0
            )

        def share_of(indices: list[int]) -> Share:
            ranges = map(range, (ends - sizes)[:, indices].ravel().tolist(), ends[:, indices].ravel().tolist())
            return Share([self._pieces[index] for index in indices], list(ranges))

        with closing(Collective(self._client, self._n_jobs)) as collective:
            return with_recovery(attempt)

    def _workers(self) -> list[str]:
        worker_of = holders_of(self._client, self._pieces)
        self._table.verify()
        return [worker_of[piece.key] for piece in self._pieces]

    def _on_each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        shared = sent(self._client, (function, arguments))

        def attempt() -> list[Any]:
            workers = self._workers()
            pairs = zip(workers, self._pieces, strict=True)
            tasks = [run_on(self._client, worker, _apply, shared, piece) for worker, piece in pairs]
            return gather(self._client, tasks, needed=workers)

        return with_recovery(attempt)


def _apply(shared: Any, batches: list[EncodedBatch]) -> Any:
    function, arguments = shared
    with ignore_learner_warnings():
        return on_worker(1, function, batches, *arguments)


def _boost_own_rows(job: BoostingJob, comm: DaskCommunicator, partitions: list[list[EncodedBatch]]) -> Outcome:
    with comm.connected():
        boosted = job.run(comm, [batch for batches in partitions for batch in batches])
    return Outcome.of(boosted.trees, boosted)
