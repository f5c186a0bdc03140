"""Histogram boosting on two one-thread Dask workers, against two threads and against the peers' Dask versions.

python -m benchmarks.distributed [--rows N] [--no-peers]
"""

import argparse
import operator
import socket
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from multiprocessing import get_context
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from sklearn.metrics import log_loss

import soop.distributed
from benchmarks.memory import added_memory
from benchmarks.workload import Factory, imported
from soop.distributed.boosting import TRAFFIC_TOPIC
from soop.ensemble import HistGradientBoostingClassifier

HOST = "127.0.0.1"
N_COLUMNS, N_CLUSTERS, N_PARTITIONS, N_TREES, FEW_TREES = 28, 32, 20, 50, 5
Table = tuple[Any, Any]


def partition(number: int, n_rows: int) -> Table:
    """Overlapping clusters of two classes, with 5% wrong labels."""
    centres = np.random.default_rng(0).choice(np.float32([-0.5, 0.5]), (N_CLUSTERS, N_COLUMNS))
    random = np.random.default_rng([1, number])
    clusters = random.integers(N_CLUSTERS, size=n_rows)
    X = centres[clusters] + random.standard_normal((n_rows, N_COLUMNS), np.float32)
    return X, (clusters % 2) ^ (random.random(n_rows) < 0.05)


def table_on(client: Client, n_rows: int) -> Table:
    """Made on the workers, half on each."""
    size, names = n_rows // N_PARTITIONS, [f"{name}-{uuid.uuid4().hex}" for name in "Xy"]
    X, y = {}, {}
    for number, worker in zip(range(N_PARTITIONS), cycle(client.nthreads())):
        both = client.submit(partition, number, size, workers=[worker])
        for place, graph, key in [(0, X, (names[0], number, 0)), (1, y, (names[1], number))]:
            graph[key] = client.submit(operator.getitem, both, place, key=key, workers=[worker])
    wait([*X.values(), *y.values()])
    sizes = (size,) * N_PARTITIONS
    return da.Array(X, names[0], (sizes, (N_COLUMNS,)), np.float32), da.Array(y, names[1], (sizes,), np.int64)


def ours(n_trees: int = N_TREES) -> Any:
    return HistGradientBoostingClassifier(max_iter=n_trees, early_stopping=False, random_state=0)


def peers(n_trees: int, with_quantized: bool) -> Iterator[tuple[str, Factory]]:
    def lightgbm(**more: Any) -> Any:
        with ExitStack() as stack:
            ports = [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(2)]
        machines = ",".join(f"{HOST}:{port}" for port in ports)
        return imported("lightgbm.DaskLGBMClassifier", n_estimators=n_trees, verbose=-1, machines=machines, **more)()

    def xgboost() -> Any:
        tracker = imported("xgboost.collective.Config", tracker_host_ip=HOST)()
        leaf_wise = {"learning_rate": 0.1, "max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
        return imported("xgboost.dask.DaskXGBClassifier", n_estimators=n_trees, coll_cfg=tracker, **leaf_wise)()

    yield "xgboost.dask", xgboost
    yield "lightgbm.dask", lightgbm
    if with_quantized:
        yield "lightgbm.dask, quantized", lambda: lightgbm(use_quantized_grad=True)


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def last_traffic(client: Client) -> np.ndarray:
    """One worker's round trips and bytes sent in the latest fit."""
    _, event = client.get_events(TRAFFIC_TOPIC)[-1]
    return np.array([event["merges"], event["bytes"]])


def client_memory(address: str, n_rows: int) -> float:
    """What a fit adds, at its peak, to a client that is not also the scheduler's process."""
    with Client(address) as client:
        soop.distributed.fit(ours(1), *table_on(client, 2000))
        table = table_on(client, n_rows)
        return added_memory(lambda: soop.distributed.fit(ours(FEW_TREES), *table))


def race(client: Client, table: Table, repeats: int) -> tuple[float, Any]:
    """Our two ways in turn. Gives the cluster's time and model."""
    # Made again here: `compute` would gather the partitions on one worker, and Dask would leave them there.
    pieces = [partition(number, size) for number, size in enumerate(table[1].chunks[0])]
    X, y = map(np.concatenate, zip(*pieces, strict=True))
    del pieces
    ours(1).fit(X[:50_000], y[:50_000])
    alone, together = [], []
    for _ in range(repeats):
        alone.append(timed(lambda: ours().fit(X, y)))
        together.append(timed(lambda: soop.distributed.fit(ours(), *table)))
    if not last_traffic(client)[1]:
        raise RuntimeError("One worker has all the rows, so these times are not those of two.")
    local, spread = (statistics.median(seconds for seconds, _ in runs) for runs in (alone, together))
    model = together[0][1]
    is_same = np.array_equal(alone[0][1].decision_function(X[:100_000]), model.decision_function(X[:100_000]))
    print(f"soop, two threads: {local:.2f} s")
    print(f"soop.distributed: {spread:.2f} s, {spread / local:.2f} times as long; the same model: {is_same}")
    return spread, model


def race_peers(client: Client, table: Table, seconds: float, test: Table, with_quantized: bool) -> None:
    small = table_on(client, 20_000)
    for (name, warming), (_, factory) in zip(peers(1, with_quantized), peers(N_TREES, with_quantized), strict=True):
        try:
            warming().fit(*small)
        except ImportError as error:
            print(f"{name} is missing ({error})")
            continue
        theirs, model = timed(lambda factory=factory: factory().fit(*table))
        loss = log_loss(test[1], model.predict_proba(da.from_array(test[0])).compute())
        print(f"{name}: {theirs:.2f} s, {theirs / seconds:.2f} times ours; log loss {loss:.4f}", flush=True)


def report_traffic(client: Client, table: Table) -> None:
    """Call this after a fit of all the trees."""
    whole = last_traffic(client)
    soop.distributed.fit(ours(FEW_TREES), *table)
    per_tree = (whole - last_traffic(client)) / (N_TREES - FEW_TREES)
    for name, (trips, sent) in {"each tree": per_tree, "once": whole - N_TREES * per_tree}.items():
        print(f"{name}: {trips:.1f} round trips, {sent / 1e6:.2f} MB sent by each worker")
    small = table_on(client, 10_000)  # so few rows that nearly all the time is the round trips'
    (few, few_trips), (many, many_trips) = (
        (timed(lambda n=n_trees: soop.distributed.fit(ours(n), *small))[0], last_traffic(client)[0])
        for n_trees in (FEW_TREES, N_TREES)
    )
    print(f"one round trip, with its scan: {1e3 * (many - few) / (many_trips - few_trips):.2f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3, help="of our own fits; each peer runs once")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--quantized", action="store_true", help="also LightGBM with use_quantized_grad")
    options = parser.parse_args()
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": f"{HOST}:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, host=HOST, **quiet) as cluster, Client(cluster) as client:
        client.wait_for_workers(2)
        table, test = table_on(client, options.rows), partition(N_PARTITIONS, 50_000)
        soop.distributed.fit(ours(1), *table_on(client, 50_000))
        seconds, model = race(client, table, options.repeats)
        print(f"log loss {log_loss(test[1], model.predict_proba(test[0])):.4f}")
        report_traffic(client, table)
        with ProcessPoolExecutor(1, mp_context=get_context("spawn"), max_tasks_per_child=1) as pool:
            for n_rows in (options.rows // 10, options.rows):
                added = pool.submit(client_memory, cluster.scheduler_address, n_rows).result()
                print(f"the client's memory at {n_rows:,} rows: {added / 1e6:.1f} MB more", flush=True)
        if not options.no_peers:
            race_peers(client, table, seconds, test, options.quantized)


if __name__ == "__main__":
    main()
