"""Histogram boosting on a cluster: every worker runs the one-machine fit on its rows, joined by a `Communicator`."""

import copy
import uuid
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, get_worker, secede
from sklearn.base import is_classifier

from soop.distributed.cluster import gather, worker_threads
from soop.distributed.communicator import DaskCommunicator, Endpoint, start_listener
from soop.distributed.errors import ClusterError, WorkerLostError
from soop.distributed.global_schema import blank_row, global_schema, weights_of
from soop.distributed.partitions import sent
from soop.distributed.rows import (
    DistributedTable,
    Partition,
    PartitionRows,
    annotating_errors,
    needed_by,
    rows_of,
    run_on,
    with_recovery,
)
from soop.distributed.tasks import on_worker
from soop.engine.boosting.communicator import LOCAL
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.sampling import VALIDATION, initial_roles
from soop.estimator.fitting import fitting
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.runtime.arrays import Array, Floats
from soop.runtime.parallel.threads import run_tasks, thread_count
from soop.runtime.warning import warn_caller

TRAFFIC_TOPIC = "soop-traffic"  # each worker logs a Dask event with what it sent during a fit
_ROWS_WORTH_SPREADING, _MAX_IMBALANCE = 1_000_000, 1.75


class _BoostingJob(NamedTuple):
    name: str
    estimator: Any
    endpoints: list[Endpoint]
    n_rows: int  # for training; the numbers of any rows for validation follow theirs
    is_weighted: list[bool]  # for training, and for validation if such rows are given


class _Outcome(NamedTuple):
    checksum: int
    estimator: Any  # from the first worker only


@fitting
def fit_booster(
    estimator: Any,
    client: Client,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
) -> None:
    estimator._begin(blank_row(estimator, X, y), sparse=False)  # once, so that all attempts have one seed
    given = {"": (X, y, sample_weight)}
    if X_val is not None or y_val is not None or sample_weight_val is not None:
        estimator._check_validation(X_val, y_val)
        given["_val"] = X_val, y_val, sample_weight_val
    with ExitStack() as stack:
        tables = [
            stack.enter_context(closing(DistributedTable(client, *data, suffix))) for suffix, data in given.items()
        ]
        is_weighted = [weights is not None for _, _, weights in given.values()]
        fitted = with_recovery(lambda: _attempt(client, estimator, [own.partitions() for own in tables], is_weighted))
    parameters = estimator.get_params(deep=False)
    vars(estimator).update({name: value for name, value in vars(fitted).items() if name not in parameters})


def _attempt(client: Client, estimator: Any, tables: list[list[Partition]], is_weighted: list[bool]) -> Any:
    _learn_classes_and_categories(client, estimator, *tables)
    partitions = [own for table in tables for own in table]
    workers, needed = sorted({own.worker for own in partitions}), needed_by(partitions)
    _warn_if_unbalanced(tables[0], len(worker_threads(client)))
    endpoints = gather(client, [run_on(client, worker, start_listener) for worker in workers], needed=needed)
    job = _BoostingJob(
        f"soop-{uuid.uuid4().hex}", estimator, endpoints, sum(own.n_rows for own in tables[0]), is_weighted
    )
    shared = sent(client, job)
    with _showing_rounds(client, job):
        tasks = [
            run_on(client, worker, _fit_on_worker, shared, rank, [_held_by(worker, table) for table in tables])
            for rank, worker in enumerate(workers)
        ]
        outcomes = gather(client, tasks, needed=needed)
    for outcome in outcomes:
        if isinstance(outcome, WorkerLostError):
            raise outcome
    if len({outcome.checksum for outcome in outcomes}) > 1:
        raise ClusterError("The workers grew different trees. Give them one version of soop and one kind of processor.")
    return outcomes[0].estimator


def _warn_if_unbalanced(partitions: list[Partition], n_workers: int) -> None:
    loads = Counter[str]()
    for own in partitions:
        loads[own.worker] += own.n_rows
    most, n_rows = max(loads.values()), loads.total()
    if most >= _ROWS_WORTH_SPREADING and most > _MAX_IMBALANCE * n_rows / n_workers:
        warn_caller(
            f"One of the {n_workers} workers holds {most / n_rows:.0%} of the rows, and the fit goes at its pace. "
            "For a quicker fit, use several partitions for each worker, persist them and call client.rebalance()."
        )


def _held_by(worker: str, partitions: list[Partition]) -> list[Any]:
    return [own.contents for own in partitions if own.worker == worker]


def _learn_classes_and_categories(
    client: Client, estimator: Any, training: list[Partition], validation: Sequence[Partition] = ()
) -> None:
    """Give the estimator its classes and categories, and let it check the range of the targets."""
    if estimator._continues():
        found = global_schema(client, training, estimator)
    else:
        found = global_schema(client, training, estimator, estimator.categorical_features)
        estimator._schema = found.schema
    estimator._read_targets(found.targets, len(found.targets))
    if validation:
        targets = global_schema(client, validation, estimator).targets
        estimator._validation_targets(targets, len(targets))


@contextmanager
def _showing_rounds(client: Client, job: _BoostingJob) -> Iterator[None]:
    if not job.estimator.verbose:
        yield
        return
    n_earlier = job.estimator.n_iter_ if job.estimator._continues() else 0
    with LOCAL.progress(job.estimator.max_iter - n_earlier, shown=True) as advance:
        client.subscribe_topic(job.name, lambda event: advance(event[1]))
        try:
            yield
        finally:
            if client.status == "running":
                client.unsubscribe_topic(job.name)


def _fit_on_worker(job: _BoostingJob, rank: int, contents: list[list[Any]]) -> _Outcome | WorkerLostError:
    """A lost connection is returned and not raised, so that the client gets the error that caused it, if any did."""
    worker = get_worker()
    secede()  # or two fits could each hold the thread that the other waits for
    tables = [[rows_of(own) for own in table] for table in contents]
    row_ranges = [
        range(first + rows.start, first + rows.start + rows.X.shape[0])
        for first, table in zip((0, job.n_rows), tables, strict=False)
        for rows in table
    ]
    comm = DaskCommunicator(worker, job.name, job.endpoints, rank, row_ranges)
    try:
        estimator = on_worker(worker.state.nthreads, _fit_own_rows, job, comm, tables)
    except WorkerLostError as error:
        return error.with_traceback(None)
    traffic = {"fit": job.name, "merges": comm.n_allreduces, "messages": comm.n_messages, "bytes": comm.n_bytes}
    worker.log_event(TRAFFIC_TOPIC, traffic)
    return _Outcome(zlib.crc32(estimator._model.fitted.trees.nodes.tobytes()), None if rank else estimator)


def _fit_own_rows(job: _BoostingJob, comm: DaskCommunicator, tables: list[list[PartitionRows]]) -> Any:
    estimator, held = copy.copy(job.estimator), [rows for table in tables for rows in table]

    def matrix_of(index: int) -> Array:
        with annotating_errors(held[index]):
            return estimator._matrix(held[index].X)

    parts = run_tasks(matrix_of, len(held), thread_count())
    with comm.connected():
        targets, weights = _targets_and_weights(estimator, tables[0], job.is_weighted[0])
        weights = estimator._weigh_classes(targets, weights, comm)
        samples = Samples(targets, weights, initial_roles(weights, len(targets)))
        if has_validation := len(tables) > 1:
            targets, weights = _targets_and_weights(estimator, tables[1], job.is_weighted[1])
            samples = samples.concatenate(Samples(targets, weights, initial_roles(weights, len(targets), VALIDATION)))
        estimator._fit_shard(parts, samples, comm, has_validation=has_validation)
    return estimator


def _targets_and_weights(estimator: Any, table: list[PartitionRows], is_weighted: bool) -> tuple[Array, Floats | None]:
    dtype = np.uint8 if is_classifier(estimator) and len(estimator.classes_) <= 256 else np.float64

    def targets_of(rows: PartitionRows) -> Array:
        if not is_classifier(estimator):
            return regression_target(estimator, rows.y, rows.X.shape[0])
        labels, codes = encode_classes(target_array(estimator, rows.y, rows.X.shape[0]))
        return estimator._class_numbers(labels, "y").astype(dtype)[codes]

    targets = np.concatenate([np.empty(0, dtype), *map(targets_of, table)])
    return targets, np.concatenate([np.empty(0), *map(weights_of, table)]) if is_weighted else None
