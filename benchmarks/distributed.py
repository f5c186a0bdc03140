"""Histogram boosting on two one-thread Dask workers, against two threads and against the peers' Dask versions.

python -m benchmarks.distributed [--rows N] [--no-peers] [--write]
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
from functools import partial
from itertools import cycle
from multiprocessing import get_context
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from sklearn.metrics import log_loss

import soop.distributed
from benchmarks.memory import added_memory
from benchmarks.report import write
from benchmarks.workload import Factory, imported
from soop.distributed.collective import TRAFFIC_TOPIC
from soop.ensemble import HistGradientBoostingClassifier

HOST = "127.0.0.1"
QUIET = {"dashboard_address": None, "scheduler_kwargs": {"dashboard": False, "dashboard_address": f"{HOST}:0"}}
N_COLUMNS, N_CLUSTERS, N_PARTITIONS, FEW_TREES = 28, 32, 20, 5
Table = tuple[Any, Any]
Result = tuple[str, float, float]  # the contender, its seconds and its test loss


def partition(number: int, n_rows: int) -> Table:
    """Overlapping clusters of two classes, with 5% wrong labels."""
    centres = np.random.default_rng(0).choice(np.float32([-0.5, 0.5]), (N_CLUSTERS, N_COLUMNS))
    random = np.random.default_rng([1, number])
    clusters = random.integers(N_CLUSTERS, size=n_rows)
    X = centres[clusters] + random.standard_normal((n_rows, N_COLUMNS), np.float32)
    return X, (clusters % 2) ^ (random.random(n_rows) < 0.05)


def table_on(client: Client, n_rows: int) -> Table:
    size = n_rows // N_PARTITIONS
    return spread_over(client, [partial(partition, number, size) for number in range(N_PARTITIONS)], (size, N_COLUMNS))


def spread_over(client: Client, makers: list[Callable[[], Table]], shape: tuple[int, int]) -> Table:
    """Partitions of that shape, made on the workers, half on each."""
    names, X, y = [f"{name}-{uuid.uuid4().hex}" for name in "Xy"], {}, {}
    for (number, make), worker in zip(enumerate(makers), cycle(client.nthreads())):
        both = client.submit(make, workers=[worker], pure=False)
        for place, graph, key in [(0, X, (names[0], number, 0)), (1, y, (names[1], number))]:
            graph[key] = client.submit(operator.getitem, both, place, key=key, workers=[worker])
    wait([*X.values(), *y.values()])
    sizes = (shape[0],) * len(makers)
    return da.Array(X, names[0], (sizes, shape[1:]), np.float32), da.Array(y, names[1], (sizes,), np.int64)


def ours(n_trees: int) -> Any:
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


def race(client: Client, table: Table, test: Table, n_trees: int, repeats: int) -> Iterator[Result]:
    """Our two ways in turn."""
    # Made again here: `compute` would gather the partitions on one worker, and Dask would leave them there.
    sizes = table[1].chunks[0]
    X, y = map(np.concatenate, zip(*map(partition, range(len(sizes)), sizes), strict=True))
    ours(1).fit(X[:50_000], y[:50_000])
    soop.distributed.fit(ours(1), *table_on(client, 50_000))
    together, alone = [], []
    for _ in range(repeats):
        together.append(timed(lambda: soop.distributed.fit(ours(n_trees), *table)))
        if not last_traffic(client)[1]:
            raise RuntimeError("One worker has all the rows, so these times would not be those of two.")
        alone.append(timed(lambda: ours(n_trees).fit(X, y)))
    shares = [runs[0][1].predict_proba(test[0]) for runs in (together, alone)]
    np.testing.assert_array_equal(*shares)
    for name, runs in {"soop.distributed": together, "soop, two threads": alone}.items():
        yield name, statistics.median(seconds for seconds, _ in runs), log_loss(test[1], shares[0])


def race_peers(client: Client, table: Table, test: Table, n_trees: int, with_quantized: bool) -> Iterator[Result]:
    small = table_on(client, 20_000)
    for (name, warming), (_, factory) in zip(peers(1, with_quantized), peers(n_trees, with_quantized), strict=True):
        try:
            warming().fit(*small)
        except ImportError as error:
            print(f"{name} is missing ({error})")
            continue
        seconds, model = timed(lambda factory=factory: factory().fit(*table))
        yield name, seconds, log_loss(test[1], model.predict_proba(da.from_array(test[0])).compute())


def traffic(client: Client, table: Table, n_trees: int) -> str:
    """Call this after a fit of `n_trees`."""
    whole = last_traffic(client)
    soop.distributed.fit(ours(FEW_TREES), *table)
    per_tree = (whole - last_traffic(client)) / (n_trees - FEW_TREES)
    once = whole - n_trees * per_tree
    small = table_on(client, 10_000)  # so few rows that nearly all the time is the round trips'
    (few, few_trips), (many, many_trips) = (
        (timed(lambda n=n: soop.distributed.fit(ours(n), *small))[0], last_traffic(client)[0])
        for n in (FEW_TREES, n_trees)
    )
    return (
        f"A tree takes {per_tree[0]:.0f} round trips, in which each worker sends {per_tree[1] / 1e6:.2f} MB. "
        f"Before the first come {once[0]:.0f} and {once[1] / 1e6:.1f} MB.\n"
        f"On 10,000 rows, a round trip with its scan takes {1e3 * (many - few) / (many_trips - few_trips):.2f} ms."
    )


def memory(address: str, n_rows: int) -> str:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn"), max_tasks_per_child=1) as pool:
        added = {size: pool.submit(client_memory, address, size).result() for size in (n_rows // 10, n_rows)}
    sizes = " and ".join(f"{n_bytes / 1e6:.1f} MB at {size:,} rows" for size, n_bytes in added.items())
    return f"A fit of {FEW_TREES} trees adds to the client's peak memory {sizes}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--trees", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3, help="of our own fits; each peer runs once")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--quantized", action="store_true", help="also LightGBM with use_quantized_grad")
    parser.add_argument("--write", action="store_true", help="into docs/performance.md")
    options = parser.parse_args()
    with LocalCluster(n_workers=2, threads_per_worker=1, host=HOST, **QUIET) as cluster, Client(cluster) as client:
        client.wait_for_workers(2)
        table, test = table_on(client, options.rows), partition(N_PARTITIONS, 40_000)
        results = list(race(client, table, test, options.trees, options.repeats))
        remarks = [traffic(client, table, options.trees), memory(cluster.scheduler_address, options.rows)]
        print(*results, *remarks, sep="\n", flush=True)
        if not options.no_peers:
            results += race_peers(client, table, test, options.trees, options.quantized)
    text = "\n".join(
        [
            f"{options.trees} trees of 31 leaves on {options.rows:,} x {N_COLUMNS} float32 values, which are on the "
            f"workers beforehand.\nOur times are the median of {options.repeats}; each peer runs once.\n",
            "| Fit | Seconds | Times `soop.distributed`'s | Test log loss |\n| --- | --- | --- | --- |",
            *(f"| {name} | {own:.1f} | {own / results[0][1]:.2f} | {loss:.4f} |" for name, own, loss in results),
            f"\nThe two workers take {results[0][1] / results[1][1]:.2f} times as long as two threads.",
            *remarks,
        ]
    )
    print(text)
    if options.write:
        write("distributed", text + "\n")


if __name__ == "__main__":
    main()
