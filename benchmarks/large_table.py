"""`soop train` on a folder that is larger than the client's memory, and its booster against the peers' Dask versions.

python -m benchmarks.large_table [--gigabytes 8.4] [--folder PATH] [--write] [train] [soop] [lightgbm] [xgboost]

The table and each part's result stay in the folder, so the parts may run one at a time. Each has a new cluster of two
one-thread workers, and a client in a process of its own.
"""

import argparse
import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from copy import copy
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

N_NUMBERS, N_SHOPS, FILE_ROWS, TEST_ROWS = 99, 200, 250_000, 100_000
ROW_BYTES = 8 * (N_NUMBERS + 1)  # as float64, in which soop and pandas hold them
PEERS = {"soop": "soop.distributed", "lightgbm": "lightgbm.dask", "xgboost": "xgboost.dask"}


def rows(number: int, n_rows: int) -> pa.Table:
    """Many weak effects and interactions, which take many rows to learn. A value takes 10 bits on disk."""
    fixed, random = np.random.default_rng(0), np.random.default_rng([1, number])
    levels = np.sort(fixed.normal(size=1024))
    codes, shops = (
        random.integers(len(levels), size=(N_NUMBERS, n_rows), dtype=np.int16),
        random.integers(N_SHOPS, size=n_rows),
    )
    x = levels[codes[:24]]
    odds = 0.5 * np.sign(x[:6] * x[6:12] + 0.3 * x[:6]).sum(axis=0) + 0.4 * np.sin(2 * x[12:] + 1).sum(axis=0)
    y = random.random(n_rows) < expit(odds + fixed.normal(0, 0.5, N_SHOPS)[shops])
    columns = {f"x{index}": levels[own] for index, own in enumerate(codes)}
    return pa.table(columns | {"shop": shops, "y": y.astype(np.int64)})


def write_file(path: Path, number: int, n_rows: int) -> None:
    if not path.exists():
        pq.write_table(rows(number, n_rows), draft := path.with_suffix(".draft"), compression="none")
        draft.rename(path)


def generated(folder: Path, n_rows: int) -> list[Path]:
    """An even number of equal files, so that the two workers get the same."""
    n_files = 2 * -(-n_rows // (2 * FILE_ROWS))
    (folder / "table").mkdir(parents=True, exist_ok=True)
    files = [folder / "table" / f"{number:04}.parquet" for number in range(n_files)]
    if not all(file.exists() for file in files):
        with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
            list(pool.map(write_file, files, range(1, n_files + 1), [n_rows // n_files] * n_files))
    return files


def log_loss(y: Any, probabilities: Any) -> float:
    return float(-np.log(np.where(y, probabilities, 1 - probabilities)).mean())


def peak_bytes() -> int:
    """This process's own peak. `getrusage` would count what its parent held when it was started."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def train(address: str, folder: Path, seconds: float) -> dict[str, Any]:
    import soop
    from soop.distributed.full_fit import FullFit

    of_sample, deliver = [], FullFit._deliver

    def keeping_the_sample_model(self: Any, *arguments: Any) -> None:
        of_sample.append(copy(self._estimator))
        deliver(self, *arguments)

    FullFit._deliver, start = keeping_the_sample_model, time.perf_counter()  # type: ignore[method-assign]
    run = soop.train(
        folder / "table",
        "y",
        category="shop",
        time=seconds,
        scheduler=address,
        out=folder / "run",
        overwrite=True,
        verbose=True,
    )
    result = {"seconds": time.perf_counter() - start, "peak": peak_bytes(), "score": run.score}
    test = rows(0, TEST_ROWS).to_pandas()
    return result | {
        "rows_learned": run.summary["rows_learned"],
        "loss": log_loss(test.y, run.predict_proba(test)[:, 1]),
        "sample_rows": len(of_sample[0].sample_rows_),
        "sample_loss": log_loss(test.y, of_sample[0].predict_proba(test)[:, 1]),
    }


def matrix(table: pa.Table) -> Any:
    """As float32, which the peers need in order to fit in memory beside their own copies."""
    X = np.empty((len(table), N_NUMBERS + 1), np.float32)
    for start in range(0, len(table), 2048):
        X[start : start + 2048] = (
            table.slice(start, 2048).drop_columns("y").combine_chunks().to_batches()[0].to_tensor()
        )
    return X, table["y"].to_numpy()


def read_matrix(path: Path) -> Any:
    return matrix(pq.read_table(path, use_threads=False))


def boost(address: str, files: list[Path], name: str, n_trees: int) -> dict[str, Any]:
    """The same rounds by each library, from matrices that are on the workers beforehand. Binning is timed."""
    import dask.array as da
    from distributed import Client

    import soop.distributed
    from benchmarks.distributed import ours, peers, spread_over, table_on, timed

    def fit(n_trees: int, table: Any) -> Any:
        if name == "soop":
            return soop.distributed.fit(ours(n_trees), *table)
        return dict(peers(n_trees, with_quantized=False))[PEERS[name]]().fit(*table)

    with Client(address) as client:
        fit(1, table_on(client, 20_000))
        shape = pq.read_metadata(files[0]).num_rows, N_NUMBERS + 1
        table = spread_over(client, [partial(read_matrix, file) for file in files], shape)
        seconds, model = timed(lambda: fit(n_trees, table))
        X, y = matrix(rows(0, TEST_ROWS))
        predicted = np.asarray(model.predict_proba(X if name == "soop" else da.from_array(X)))
        return {"seconds": seconds, "loss": log_loss(y, predicted[:, 1]), "trees": n_trees}


def on_new_cluster(function: Any, *arguments: Any) -> dict[str, Any]:
    from distributed import LocalCluster

    from benchmarks.distributed import HOST, QUIET

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host=HOST, memory_limit=0, **QUIET) as cluster,
        ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool,
    ):
        cluster.wait_for_workers(2)
        result = pool.submit(function, cluster.scheduler_address, *arguments).result()
        with cluster.get_client() as client:
            return result | {"worker_peak": max(client.run(peak_bytes).values())}


def described(results: dict[str, Any], n_rows: int) -> str:
    size = f"{n_rows:,} x {N_NUMBERS + 1} values, {n_rows * ROW_BYTES / 1e9:.1f} GB in memory"
    lines = [f"A generated folder of {size}, on two one-thread workers.\n"]
    if run := results.get("train"):
        lines += [
            f"`soop train --time {run['limit']:g}` took {run['seconds']:.0f} s in all. The client's memory peaked at "
            f"{run['peak'] / 1e9:.2f} GB, and a worker's at {run['worker_peak'] / 1e9:.2f} GB.\n",
            "| Model | Rows learned | Test log loss |\n| --- | --- | --- |",
            f"| The sample's | {run['sample_rows']:,} | {run['sample_loss']:.4f} |",
            f"| Delivered (its holdout gave {run['score']:.4f}) | {run['rows_learned']:,} | {run['loss']:.4f} |\n",
        ]
    if fits := {name: results[name] for name in PEERS if name in results}:
        ours = fits.get("soop", {"seconds": np.nan})["seconds"]
        lines += [
            "Trees of 31 leaves on all rows as float32, which are on the workers beforehand. Each fit runs once.\n",
            "| Fit | Trees | Seconds | Times ours | A worker's peak, GB | Test log loss |\n" + "| --- " * 6 + "|",
            *(
                f"| `{PEERS[name]}` | {own['trees']} | {own['seconds']:.1f} | {own['seconds'] / ours:.2f} "
                f"| {own['worker_peak'] / 1e9:.1f} | {own['loss']:.4f} |"
                for name, own in fits.items()
            ),
        ]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all; none with --only-table")
    parser.add_argument("--gigabytes", type=float, default=8.4, help="of the table in memory")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "soop-large-table"))
    parser.add_argument("--time", type=float, default=20, help="the time limit of soop train")
    parser.add_argument("--trees", type=int, default=20, help="of each library's fit")
    parser.add_argument("--only-table", action="store_true", help="generate the table, and show the results so far")
    parser.add_argument("--write", action="store_true", help="into docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.parts) - {"train", *PEERS}:
        parser.error(f"there is no part {min(unknown)}")
    n_rows = round(options.gigabytes * 1e9 / ROW_BYTES)
    folder = (options.folder / str(n_rows)).absolute()
    files, saved = generated(folder, n_rows), folder / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}
    for part in [] if options.only_table else options.parts or ["train", *PEERS]:
        if part == "train":
            results[part] = on_new_cluster(train, folder, options.time) | {"limit": options.time}
        else:
            results[part] = on_new_cluster(boost, files, part, options.trees)
        saved.write_text(json.dumps(results))
    print(text := described(results, n_rows))
    if options.write:
        from benchmarks.report import write

        write("large-table", text)


if __name__ == "__main__":
    main()
