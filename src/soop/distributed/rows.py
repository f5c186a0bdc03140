"""A distributed table: which worker holds which rows, with the targets and weights aligned to them."""

import copy
import functools
import operator
import time
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import dask.config
import numpy as np
import pandas as pd
from distributed import Client, Future
from scipy import sparse

from soop.columns.frames import is_frame
from soop.distributed.cluster import cancelling, gather, wait_for
from soop.distributed.errors import ClusterError, WorkerLostError
from soop.distributed.partitions import futures_of, is_collection, joined, sent
from soop.distributed.tasks import on_worker

Result = TypeVar("Result")

_REDUCE_FAN_IN = 8
_FINGERPRINT_ROWS = 64
_SETTLE_SECONDS = 0.05


class PartitionRows(NamedTuple):
    """A partition as its worker sees it. `start` is the number of its first row in the table."""

    start: int
    X: Any
    y: Any
    weights: Any
    others: Mapping[str, Any]  # further arguments of the fit with a value for each row, by name


class Partition(NamedTuple):
    """A partition as the client sees it. `contents` is the argument that a task passes to `rows_of`."""

    worker: str
    n_rows: int
    contents: tuple[int, Future, list[Future], Any, dict[str, list[Future]]]
    needs: set[str]  # the workers to which tasks of its table are tied


def rows_of(contents: tuple[int, Any, list[Any], Any, dict[str, list[Any]]]) -> PartitionRows:
    start, X, y, weights, others = contents
    weights = joined(weights) if isinstance(weights, list) else weights
    return PartitionRows(start, X, joined(y), weights, {name: joined(own) for name, own in others.items()})


@contextmanager
def annotating_errors(rows: PartitionRows) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        error.add_note(
            f"This is in the partition that has rows {rows.start:,} to {rows.start + rows.X.shape[0] - 1:,}."
        )
        raise


class _Fingerprint(NamedTuple):
    """Enough of a partition to notice that Dask has computed it differently the second time."""

    n_rows: int
    values: int
    labels: int | None  # of a pandas index, in any order
    order: int | None


class DistributedTable:
    """Starts to compute the collections, and keeps them on the workers until `close`."""

    def __init__(
        self, client: Client, X: Any, y: Any, weights: Any, suffix: str = "", others: Mapping[str, Any] | None = None
    ) -> None:
        self._client, self._others = client, list(others or ())
        self._same_weight = weights if isinstance(weights, Real) else None
        given = {f"X{suffix}": X, f"y{suffix}": y}
        if weights is not None and self._same_weight is None:
            given[f"sample_weight{suffix}"] = weights
        given = {name: _with_rows(name, data) for name, data in (given | dict(others or {})).items()}
        lazy = iter(futures_of(client, *filter(is_collection, given.values())))
        self._pieces = {name: next(lazy) if is_collection(own) else [sent(client, own)] for name, own in given.items()}
        self._fingerprints: dict[str, list[_Fingerprint]] = {}

    def close(self) -> None:
        for pieces in self._pieces.values():
            for piece in pieces:
                piece.release()

    def partitions(self) -> list[Partition]:
        """Return the non-empty partitions once all are computed. Call this again after the loss of a worker."""
        worker_of = holders_of(self._client, [piece for own in self._pieces.values() for piece in own])
        self._check_fingerprints(worker_of)
        (X, pieces), *others = self._pieces.items()
        ends = {
            name: list(accumulate((fingerprint.n_rows for fingerprint in fingerprints), initial=0))
            for name, fingerprints in self._fingerprints.items()
        }
        if len({own[-1] for own in ends.values()}) > 1:
            counts = ", ".join(f"{name} has {own[-1]}" for name, own in ends.items())
            raise ValueError(f"Found input variables with inconsistent numbers of samples: {counts}.")
        if not ends[X][-1]:
            raise ValueError(f"{X} has 0 samples: at least one row is required.")
        partitions, needs = [], set(worker_of.values())
        for piece, start, stop in zip(pieces, ends[X], ends[X][1:], strict=False):
            if stop > start:
                aligned = {name: self._between(own, ends[name], start, stop, worker_of) for name, own in others}
                more = {name: aligned.pop(name) for name in self._others}
                y, *weights = aligned.values()
                contents = (start, piece, y, weights[0] if weights else self._same_weight, more)
                partitions.append(Partition(worker_of[piece.key], stop - start, contents, needs))
        return partitions

    def _check_fingerprints(self, worker_of: dict[Any, str]) -> None:
        tasks = [
            run_on(self._client, worker_of[own.key], _fingerprint_of, own)
            for each in self._pieces.values()
            for own in each
        ]
        found = iter(gather(self._client, tasks, needed=set(worker_of.values())))
        for name, pieces in self._pieces.items():
            fingerprints = [next(found) for _ in pieces]
            if fingerprints != self._fingerprints.setdefault(name, fingerprints):
                raise ClusterError(
                    f"A worker was lost, and Dask computed its part of {name} differently the second time. "
                    "Store a shuffled or randomly drawn table, as Parquet for example, and fit on that."
                )
        (X, fingerprints), *others = self._fingerprints.items()
        for name, other_fingerprints in others:
            for one, other in zip(fingerprints, other_fingerprints, strict=False):
                if one.labels == other.labels and one.order != other.order:
                    raise ValueError(
                        f"{X} and {name} have the same index in different orders, and rows are matched by position. "
                        "If they come from one shuffled frame, persist that before taking them from it."
                    )

    def _between(self, pieces: list[Future], ends: list[int], start: int, stop: int, worker_of: Any) -> list[Future]:
        """Return the rows from `start` to `stop`, sliced on the workers that hold them."""
        found = []
        for place in range(bisect_right(ends, start) - 1, bisect_right(ends, stop - 1)):
            piece, first, last = pieces[place], ends[place], ends[place + 1]
            if first < start or last > stop:
                piece = run_near(self._client, worker_of[piece.key], _cut, piece, max(start - first, 0), stop - first)
            found.append(piece)
        return found


def holders_of(client: Client, pieces: Sequence[Future]) -> dict[Any, str]:
    """Wait for the pieces, and choose for each one's key the least loaded of the workers that hold it."""
    while True:
        wait_for(client, pieces)
        holders = client.who_has(pieces)
        if all(holders.get(piece.key) for piece in pieces):
            break
        time.sleep(_SETTLE_SECONDS)  # the client has yet to hear of a loss
    worker_of, loads = {}, Counter[str]()
    for piece in pieces:
        worker_of[piece.key] = home = min(sorted(holders[piece.key]), key=loads.__getitem__)
        loads[home] += 1
    return worker_of


def run_near(client: Client, worker: str, function: Callable[..., Any], *arguments: Any) -> Future:
    """Submit a task to that worker, or to any if it has gone."""
    return client.submit(function, *arguments, workers=[worker], allow_other_workers=True, pure=False)


def run_on(client: Client, worker: str, function: Callable[..., Any], *arguments: Any) -> Future:
    """Submit a task to that worker and no other, since Dask would otherwise move rows to one that is idle."""
    return client.submit(function, *arguments, workers=[worker], allow_other_workers=False, pure=False)


def summed(client: Client, partitions: Sequence[Partition], measure: Callable[..., Result], *arguments: Any) -> Result:
    """Sum ``measure(rows, *arguments)`` over the partitions, in an order that does not depend on the workers."""
    sums = [run_on(client, own.worker, _measured, measure, own.contents, *arguments) for own in partitions]
    return tree_sum(client, sums, needed_by(partitions))


def tree_sum(client: Client, sums: list[Future], needed: Collection[str] = ()) -> Any:
    """Add up the futures' results on the workers, in their order."""
    with cancelling(client, sums):
        level = sums
        while len(level) > 1:
            groups = (level[first : first + _REDUCE_FAN_IN] for first in range(0, len(level), _REDUCE_FAN_IN))
            level = [client.submit(functools.reduce, operator.add, group, pure=False) for group in groups]
        return gather(client, level, needed=needed)[0]


def needed_by(partitions: Sequence[Partition]) -> set[str]:
    return set().union(*(own.needs for own in partitions))


def with_recovery(attempt: Callable[[], Result]) -> Result:
    """Start again after the loss of a worker, as often as Dask would start a task again."""
    n_attempts = 1 + dask.config.get("distributed.scheduler.allowed-failures")
    for _ in range(n_attempts):
        try:
            return attempt()
        except WorkerLostError as error:
            cause = str(error)
    raise ClusterError(f"The fit lost a worker in each of {n_attempts} attempts, perhaps for lack of memory. {cause}")


def _measured(measure: Callable[..., Result], contents: Any, *arguments: Any) -> Result:
    rows = rows_of(contents)
    with annotating_errors(rows):
        return on_worker(1, measure, rows, *arguments)


def _with_rows(name: str, data: Any) -> Any:
    is_table = is_collection(data) or is_frame(data) or isinstance(data, pd.Series) or sparse.issparse(data)
    table = data if is_table else np.asarray(data)
    if getattr(table, "ndim", 2) == 0:
        raise TypeError(f"{name} must be an array or a series with an entry for each row, not {data!r}.")
    return table


def _cut(piece: Any, start: int, stop: int) -> Any:
    return copy.copy(getattr(piece, "iloc", piece)[start:stop])


def _fingerprint_of(piece: Any) -> _Fingerprint:
    n_rows = piece.shape[0]
    some = slice(None, None, 1 + n_rows // _FINGERPRINT_ROWS)
    if sparse.issparse(piece):
        return _Fingerprint(n_rows, zlib.crc32(piece.tocsr()[some].data.tobytes()), None, None)
    if not isinstance(piece, pd.DataFrame | pd.Series):
        return _Fingerprint(n_rows, zlib.crc32(pd.util.hash_array(np.ravel(piece[some])).tobytes()), None, None)
    values = pd.util.hash_pandas_object(piece.iloc[some], index=False).to_numpy()
    labels = pd.util.hash_pandas_object(piece.index).to_numpy()
    return _Fingerprint(n_rows, zlib.crc32(values.tobytes()), int(labels.sum()), zlib.crc32(labels.tobytes()))
