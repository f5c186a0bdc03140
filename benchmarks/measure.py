"""Measures one workload: contenders take turns, and each figure is the median of three."""

import gc
import os
import pickle
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest.mock import patch

from sklearn.model_selection import train_test_split

from benchmarks.data import Data
from benchmarks.workload import Factory, Operation, Workload

OURS = "soop"
ONE_THREAD = "soop, 1 thread"

_ROUNDS = 3
_SHORTEST_TIMING = 0.05  # seconds; a quicker call is repeated
_SLOW, _VERY_SLOW = 0.3, 10.0  # seconds
_WARMING_ROWS = 400
_REST, _MOST_RESTS = 0.02, 50  # seconds, and a count


@dataclass
class Figures:
    scores: dict[str, float] = field(default_factory=dict)
    costs: dict[Operation, dict[str, float]] = field(default_factory=dict)


def contenders(workload: Workload, with_peers: bool) -> dict[str, Factory]:
    factories = {OURS: workload.ours}
    if workload.also_one_thread:
        factories[ONE_THREAD] = workload.ours
    for name, factory in workload.peers.items() if with_peers else ():
        try:
            factory()
            factories[name] = factory
        except ImportError as error:
            print(f"{workload.name}: {name} is missing ({error})", file=sys.stderr)
    return factories


def measure(workload: Workload, factories: Mapping[str, Factory]) -> Figures:
    data = workload.data()
    models: dict[str, Any] = {}

    def fit(name: str) -> None:
        models[name] = None
        models[name] = factories[name]().fit(data.X, data.y)

    for factory in factories.values():
        warm(factory, data)
    figures = Figures(costs={"fit": _race({name: partial(fit, name) for name in factories})})
    figures.scores = {name: workload.score(model, data) for name, model in models.items()}
    operations = {comparison.operation for comparison in workload.comparisons}
    for operation, rows in (("predict", data.X_test), ("one row", data.X_test[:1])):
        if operation in operations:
            figures.costs[operation] = _race({name: partial(model.predict, rows) for name, model in models.items()})
    if "model size" in operations:
        sized = {
            name
            for comparison in workload.comparisons
            if comparison.operation == "model size"
            for name in comparison.against
        }
        figures.costs["model size"] = {name: len(pickle.dumps(models[name])) for name in {OURS, *sized} & set(models)}
    return figures


def warm(factory: Factory, data: Data) -> None:
    """Load or compile the contender's code on a few rows."""
    X, y = data.X, data.y
    if len(y) > 2 * _WARMING_ROWS:
        classes = y if y.dtype.kind == "i" else None  # XGBoost refuses labels with gaps
        X, _, y, _ = train_test_split(X, y, train_size=_WARMING_ROWS, random_state=0, stratify=classes)
    factory().fit(X, y).predict(X[:2])


def _race(calls: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
    """A slow peer that trails another by half as much again cannot be the one to beat.

    It runs once, as does any very slow peer, whose time hardly varies.
    """
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    running = list(calls)
    for _ in range(_ROUNDS):
        for name in running:
            with _threads_for(name):
                seconds[name].append(_time(calls[name]))
        peers = [name for name in running if name not in (OURS, ONE_THREAD)]
        limit = min(max(_SLOW, 1.5 * min((seconds[name][0] for name in peers), default=0)), _VERY_SLOW)
        running = [name for name in running if name not in peers or seconds[name][0] <= limit]
    return {name: statistics.median(times) for name, times in seconds.items()}


@contextmanager
def _threads_for(name: str) -> Iterator[None]:
    with patch.dict(os.environ, {"SOOP_NUM_THREADS": "1"} if name == ONE_THREAD else {}):
        yield


def _wait_until_idle() -> None:
    """The last contender's threads may go on spinning, and take a core from the next. LLVM's OpenMP spins for 0.2 s."""
    for _ in range(_MOST_RESTS):
        before = time.process_time()
        time.sleep(_REST)
        if time.process_time() - before < _REST / 10:
            return


def _time(call: Callable[[], Any]) -> float:
    gc.collect()
    _wait_until_idle()
    n_calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _SHORTEST_TIMING:
        call()
        n_calls += 1
    return elapsed / n_calls
