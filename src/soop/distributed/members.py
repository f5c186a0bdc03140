"""Forests and bagging on a cluster: every worker gets the whole table, and makes the members for some of the seeds.

One task runs the estimator's `_start_fit`, which checks the input and draws the seeds. Batches of seeds then become
members on all workers, and a last task gives them to `_finish_fit`. No task modifies its arguments, so Dask may repeat
any of them after a worker dies.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from itertools import chain, cycle
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future
from sklearn import config_context, get_config

from soop.distributed.cluster import cancelling, gather, wait_for, worker_threads
from soop.distributed.partitions import as_single_futures, sent
from soop.distributed.tasks import on_worker
from soop.distributed.worker_warnings import CaughtWarnings, catching_warnings, repeat
from soop.ensemble.bagging.base import BaseBagging
from soop.ensemble.bagging.builders import CloneBuilder
from soop.estimator.fitting import fitting
from soop.estimator.parameters import check_parameters
from soop.estimator.seeds import seed_from
from soop.model.trees.statistics import join_fitted
from soop.runtime.parallel.threads import run_tasks
from soop.runtime.progress import progress_bar

_BATCHES_PER_THREAD = 3  # so that a worker that finishes early can take over batches from the others

_one_at_a_time = threading.Lock()  # for members that may share state within a process


def fit_members(estimator: Any, client: Client, X: Any, y: Any, sample_weight: Any, **fit_params: Any) -> None:
    check_parameters(estimator)
    if fit_params and not isinstance(estimator, BaseBagging):
        raise TypeError(f"{type(estimator).__name__}.fit() got an unexpected keyword argument {min(fit_params)!r}")
    threads = worker_threads(client)
    # The seed is drawn here, so that a repeated task makes the same members.
    remote = copy(estimator).set_params(random_state=seed_from(estimator.random_state), n_jobs=None, verbose=0)
    arguments = [sent(client, (remote, list(fit_params), get_config()))]
    arguments += as_single_futures(client, X, y, sample_weight, *fit_params.values())
    tasks = [future for future in arguments if future is not None]

    def submit(n_threads: int, function: Callable[..., Any], *arguments: Any, **placement: Any) -> Future:
        tasks.append(client.submit(on_worker, n_threads, function, *arguments, pure=False, **placement))
        return tasks[-1]

    with cancelling(client, tasks):
        fit = submit(min(threads.values()), _start, *arguments)
        slots = [address for turn in range(max(threads.values())) for address in threads if turn < threads[address]]
        n_batches = min(estimator.n_estimators, _BATCHES_PER_THREAD * len(slots))
        batches = [
            submit(1, _Fit.make_batch, fit, batch, n_batches, threads[home], workers=home, allow_other_workers=True)
            for batch, home in zip(range(n_batches), cycle(slots))
        ]
        finished = submit(min(threads.values()), _Fit.finish, fit, batches)
        if estimator.verbose:
            _show_progress(client, type(estimator).__name__, batches)
        ((fitted, caught),) = gather(client, [finished])
    repeat(caught)
    state = vars(fitted) | estimator.get_params(deep=False)
    vars(estimator).clear()
    vars(estimator).update(state)


def _show_progress(client: Client, label: str, batches: list[Future]) -> None:
    with progress_bar(label, len(batches), "batch", shown=True) as advance:
        while batches:
            wait_for(client, batches, any_one=True)
            n_before, batches = len(batches), [batch for batch in batches if batch.status != "finished"]
            advance(n_before - len(batches))


def _start(setup: tuple[Any, list[str], dict[str, Any]], X: Any, y: Any, weights: Any, *metadata: Any) -> "_Fit":
    estimator, metadata_names, config = copy(setup[0]), *setup[1:]
    fit_params = dict(zip(metadata_names, metadata, strict=True))
    with config_context(**config), catching_warnings() as caught:
        pending = fitting(type(estimator)._start_fit)(estimator, X, y, weights, **fit_params)
    return _Fit(estimator, pending, config, caught, sizeof(X))


class _Batch(NamedTuple):
    members: Any  # joined trees, a list of estimators, or None if the batch had no seeds
    caught: CaughtWarnings


class _Fit:
    """A started fit, which Dask copies to every worker. Each worker ranks the columns once, for all its batches."""

    def __init__(
        self, estimator: Any, pending: Any, config: dict[str, Any], caught: CaughtWarnings, n_bytes: int
    ) -> None:
        self._estimator, self._pending, self._config, self._caught = estimator, pending, config, caught
        self._n_bytes, self._ranking = n_bytes, threading.Lock()
        self._columns: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Fit, (self._estimator, self._pending, self._config, self._caught, self._n_bytes)

    def __sizeof__(self) -> int:
        """Dask uses this to place tasks and to watch a worker's memory."""
        return self._n_bytes

    def make_batch(self, batch: int, n_batches: int, n_worker_threads: int) -> _Batch:
        builder, seeds = self._pending.builder, np.array_split(self._pending.seeds, n_batches)[batch]
        if not len(seeds):
            return _Batch(None, [])
        with config_context(**self._config), catching_warnings() as caught:
            if isinstance(builder, CloneBuilder):
                with nullcontext() if builder.is_thread_safe else _one_at_a_time:
                    return _Batch(builder.grow(seeds, lambda steps: None), caught)
            with self._ranking:  # the worker's other threads wait here, so ranking may use their cores
                self._columns = self._columns or run_tasks(lambda _: builder.rank(), 1, n_worker_threads)[0]
            return _Batch(builder.grow(seeds, lambda steps: None, self._columns), caught)

    def finish(self, batches: list[_Batch]) -> tuple[Any, CaughtWarnings]:
        parts = [batch.members for batch in batches if batch.members is not None]
        members: Any = None
        if parts:
            members = list(chain(*parts)) if isinstance(self._pending.builder, CloneBuilder) else join_fitted(parts)
        estimator = copy(self._estimator)
        with config_context(**self._config), catching_warnings() as caught:
            fitting(type(estimator)._finish_fit)(estimator, self._pending, members)
        return estimator, [*self._caught, *chain(*(batch.caught for batch in batches)), *caught]
