"""Forests and bagging: every worker gets the table, and makes the members of some of the seeds.

The estimator's own fit runs twice, on the worker that has the table. The first run stops where it would make the
members, and leaves their recipe. The second is handed them, and does the rest, such as the out-of-bag score. Every
step is a task that depends on its arguments alone, so Dask may repeat any of them after a worker dies.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future
from sklearn import config_context, get_config

from soop.distributed.cluster import cancelling, gather, wait_for, worker_threads
from soop.distributed.partitions import as_single_futures, sent
from soop.distributed.tasks import on_worker
from soop.distributed.worker_warnings import CaughtWarnings, catching_warnings, repeat
from soop.ensemble.bagging.bags import CloneBag
from soop.ensemble.bagging.base import BaseBagging
from soop.estimator.parameters import check_parameters
from soop.estimator.seeds import seed_from
from soop.model.trees.statistics import join_fitted
from soop.runtime.arrays import Ints
from soop.runtime.parallel.threads import run_tasks
from soop.runtime.progress import progress_bar
from soop.tree.builder import Advance

_BATCHES_PER_THREAD = 3  # so that a worker that is done early can take some from the others

_one_at_a_time = threading.Lock()  # for members that may share state within a process


def fit_members(client: Client, estimator: Any, X: Any, y: Any, sample_weight: Any, **fit_params: Any) -> None:
    check_parameters(estimator)
    if fit_params and not isinstance(estimator, BaseBagging):
        raise TypeError(f"{type(estimator).__name__}.fit() got an unexpected keyword argument {min(fit_params)!r}")
    threads, stand_in = worker_threads(client), copy(estimator)
    # The seed is drawn here, so that a repeated task draws the same members.
    replaced = {"random_state": seed_from(estimator.random_state), "n_jobs": None, "verbose": 0}
    order = sent(client, _Order(stand_in.set_params(**replaced), list(fit_params), get_config()))
    arguments = [order, *as_single_futures(client, X, y, sample_weight, *fit_params.values())]
    tasks = [future for future in arguments if future is not None]

    def submit(n_threads: int, function: Callable[..., Any], *arguments: Any, **placement: Any) -> Future:
        tasks.append(client.submit(on_worker, n_threads, function, *arguments, pure=False, **placement))
        return tasks[-1]

    with cancelling(client, tasks):
        fewest_threads = min(threads.values())
        recipe = submit(fewest_threads, _Order.begin, *arguments)
        slots = [address for turn in range(max(threads.values())) for address in threads if turn < threads[address]]
        n_batches = min(estimator.n_estimators, _BATCHES_PER_THREAD * len(slots))
        batches = [
            submit(1, _Recipe.follow, recipe, batch, n_batches, threads[home], workers=home, allow_other_workers=True)
            for batch, home in zip(range(n_batches), cycle(slots))
        ]
        finished = submit(fewest_threads, _Order.finish, arguments[0], batches, *arguments[1:])
        if estimator.verbose:
            _show_progress(client, type(estimator).__name__, batches)
        ((fitted, caught),) = gather(client, [finished])
    repeat(caught)
    state = vars(fitted) | {name: getattr(estimator, name) for name in estimator.get_params(deep=False)}
    vars(estimator).clear()
    vars(estimator).update(state)


def _show_progress(client: Client, label: str, batches: list[Future]) -> None:
    with progress_bar(label, len(batches), "batch", shown=True) as advance:
        while batches:
            wait_for(client, batches, any_one=True)
            n_before, batches = len(batches), [batch for batch in batches if batch.status != "finished"]
            advance(n_before - len(batches))


class _Batch(NamedTuple):
    members: Any  # joined trees, a list of estimators, or None
    caught: CaughtWarnings


class _Recipe:
    """A forest's planting or a bag, with the seeds. Each worker ranks the columns for itself, once."""

    def __init__(self, bag: Any, seeds: Ints, config: dict[str, Any]) -> None:
        self._bag, self._seeds, self._config = bag, seeds, config
        self._columns: Any = None
        self._ranking = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Recipe, (self._bag, self._seeds, self._config)

    def __sizeof__(self) -> int:
        """Dask goes by this when it places tasks and watches a worker's memory."""
        bag = getattr(self._bag, "planting", self._bag)
        return 0 if bag is None else sizeof(getattr(bag, "problem", bag).X)

    def follow(self, batch: int, n_batches: int, n_worker_threads: int) -> _Batch:
        bag, seeds = self._bag, np.array_split(self._seeds, n_batches)[batch]
        if not len(seeds):
            return _Batch(None, [])
        with config_context(**self._config), catching_warnings() as caught:
            if isinstance(bag, CloneBag):
                with nullcontext() if bag.is_thread_safe else _one_at_a_time:
                    return _Batch(bag.grow(seeds, lambda steps: None), caught)
            with self._ranking:  # the worker's other threads wait here, so they are ours to use
                self._columns = self._columns or run_tasks(lambda _: bag.rank(), 1, n_worker_threads)[0]
            return _Batch(bag.grow(seeds, lambda steps: None, self._columns), caught)


class _RecipeFound(Exception):
    """Ends the first run of the fit."""


class _Order:
    """The estimator, the names of the metadata that follow `X`, `y` and the weights, and scikit-learn's settings."""

    def __init__(self, estimator: Any, metadata_names: list[str], config: dict[str, Any]) -> None:
        self._estimator, self._metadata_names, self._config = estimator, metadata_names, config

    def begin(self, *data: Any) -> _Recipe:
        def stop(bag: Any, seeds: Ints, advance: Advance) -> None:
            raise _RecipeFound(bag, seeds)

        try:
            self._fit(stop, *data)
        except _RecipeFound as found:
            return _Recipe(found.args[0], found.args[1], self._config)
        return _Recipe(None, np.empty(0, np.int64), self._config)  # a warm start that adds no members

    def finish(self, batches: list[_Batch], *data: Any) -> tuple[Any, CaughtWarnings]:
        parts = [batch.members for batch in batches if batch.members is not None]

        def hand_over(bag: Any, seeds: Ints, advance: Advance) -> Any:
            if not parts:  # the small forests that calibrate quantiles
                return bag.grow(seeds, advance)
            members = [each for part in parts for each in part] if isinstance(bag, CloneBag) else join_fitted(parts)
            parts.clear()
            return members

        fitted, caught = self._fit(hand_over, *data)
        return fitted, [*(warning for batch in batches for warning in batch.caught), *caught]

    def _fit(
        self, grow: Callable[..., Any], X: Any, y: Any, weights: Any, *metadata: Any
    ) -> tuple[Any, CaughtWarnings]:
        estimator = copy(self._estimator)
        fit = estimator._fit
        if isinstance(estimator, BaseBagging):
            fit = partial(fit, fit_params=dict(zip(self._metadata_names, metadata, strict=True)))
        with config_context(**self._config), catching_warnings() as caught:
            return fit(X, y, weights, grow=grow), caught
