"""The search's test loss over that of its best peer, on each table of a folder.

    python -m benchmarks.accuracy FOLDER --results FILE [--seconds 30 5] [--peers lightgbm tfidf] [--splits 3]

The loss is log loss or RMSE on a fifth of the rows. Those are the latest if the table's entry in `datasets.json` names
a `time` column, whole groups if it names a `group` column, and otherwise random. The search is told the order or the
groups. Every second table of the catalogue may guide the design of the search, and the others are reported apart.

The peers' losses on the first split are read from the folder's `peer_losses.json`, if it has one. `--peers` runs them
here, each in a process of its own and under a timeout. Further splits of small tables count only where peers have run
on them. Each figure is printed and kept as soon as it is known, and one that `FILE` holds is not measured again.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import GroupShuffleSplit, train_test_split

from benchmarks import accuracy_peers, report
from benchmarks.data import Data, Tables
from soop import AutoClassifier, AutoRegressor

_TEST_SHARE = 0.2
_SMALL_ROWS = 6000
_OURS = "soop"

Entry = dict[str, Any]
Results = dict[str, dict[str, dict[str, dict[str, float]]]]  # by table, split and contender: the loss and the seconds


class Case(NamedTuple):
    """One split of a table."""

    entry: Entry
    data: Data
    hints: dict[str, Any]  # the `order` or the `groups` of the training rows

    def classifies(self) -> bool:
        return bool(self.entry["task"] != "regression")

    def loss(self, predictions: Any) -> float:
        if self.classifies():
            return float(log_loss(self.data.y_test, predictions, labels=np.unique(self.data.y)))
        return float(root_mean_squared_error(self.data.y_test, predictions))


def split_indices(n_rows: int, seed: int, order: Any = None, groups: Any = None) -> tuple[Any, Any]:
    rows = np.arange(n_rows)
    if order is not None:
        is_late = (order > order.quantile(1 - _TEST_SHARE)).to_numpy()
        return rows[~is_late], rows[is_late]
    if groups is not None:
        return next(GroupShuffleSplit(test_size=_TEST_SHARE, random_state=seed).split(rows, groups=groups))
    return train_test_split(rows, test_size=_TEST_SHARE, random_state=seed)


def load_case(tables: Tables, entry: Entry, seed: int) -> Case:
    X, y = tables.frame(entry["name"])
    hints = {"order": X[entry["time"]]} if "time" in entry else {}
    hints |= {"groups": X.pop(entry["group"])} if "group" in entry else {}
    train, test = split_indices(len(y), seed, **hints)
    data = Data(X.iloc[train], X.iloc[test], y[train], y[test])
    return Case(entry, data, {name: values.iloc[train] for name, values in hints.items()})


def run_search(case: Case, seconds: float) -> dict[str, float]:
    model = (AutoClassifier if case.classifies() else AutoRegressor)(time_limit=seconds)
    start = time.perf_counter()
    model.fit(case.data.X, case.data.y, **case.hints)
    taken = time.perf_counter() - start
    predict = model.predict_proba if isinstance(model, AutoClassifier) else model.predict
    return {"loss": case.loss(predict(case.data.X_test)), "seconds": taken}


def run_peer(case: Case, peer: str, arguments: argparse.Namespace) -> dict[str, float] | None:
    """None if the peer fails or overruns. Its seconds include starting Python and predicting."""
    python = arguments.autogluon_python if peer.startswith("autogluon") else sys.executable
    X, X_test, y, _ = case.data
    is_validation = np.zeros(len(y), bool)
    if case.hints:
        is_validation[split_indices(len(y), 0, **case.hints)[1]] = True
    with TemporaryDirectory() as name:
        folder, added = Path(name), {accuracy_peers.TARGET: y, accuracy_peers.IS_VALIDATION: is_validation}
        X.assign(**added).to_parquet(folder / "train.parquet", index=False)
        X_test.to_parquet(folder / "test.parquet", index=False)
        task = {"classifies": case.classifies(), "text": case.entry.get("text", []), "seconds": arguments.peer_seconds}
        (folder / "task.json").write_text(json.dumps(task))
        start = time.perf_counter()
        # -P keeps this folder's modules from hiding a library's. A session lets one signal end the peer's workers too.
        process = subprocess.Popen([python, "-P", accuracy_peers.__file__, peer, name], start_new_session=True)
        try:
            process.wait(arguments.timeout)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if process.returncode:
            return None
        return {"loss": case.loss(np.load(folder / "predictions.npy")), "seconds": time.perf_counter() - start}


def contenders(entry: Entry, arguments: argparse.Namespace) -> Iterator[tuple[str, Callable[[Case], Any]]]:
    for peer in arguments.peers:
        if peer != "tfidf" or "text" in entry:
            name = f"{peer}_{arguments.peer_seconds:g}s" if peer.startswith(("flaml", "autogluon")) else peer
            yield name, partial(run_peer, peer=peer, arguments=arguments)
    for seconds in arguments.seconds:
        yield f"{_OURS}_{seconds:g}s", partial(run_search, seconds=seconds)


def best_peer(figures: dict[str, dict[str, float]]) -> str | None:
    peers = [name for name in figures if not name.startswith(_OURS)]
    return min(peers, key=lambda name: figures[name]["loss"], default=None)


def kind_of(entry: Entry) -> str:
    if "text" in entry:
        return "Text"
    if "time" in entry or "group" in entry:
        return "Time or groups"
    if {"imbalanced", "high-cardinality"} & set(entry.get("traits", [])):
        return "Rare classes, many categories"
    return "Small" if entry["rows"] < _SMALL_ROWS else "Other"


def section(ours: str, results: Results, catalog: dict[str, Entry]) -> str:
    """The ratios by half and by kind of table, and then by table. A table's ratio is the mean over its splits."""
    lines = report.heading("Table", "Half", "Splits", "Test loss", "Time", "Best peer", "Ratio")
    subsets: dict[str, list[float]] = {"All": [], "Tuning half": [], "Reported half": []}
    for index, (name, entry) in enumerate(catalog.items()):
        splits = [(own, peer) for own in results.get(name, {}).values() if ours in own and (peer := best_peer(own))]
        if not splits:
            continue
        half, (first, peer) = "Reported" if index % 2 else "Tuning", splits[0]
        ratio = geometric_mean(own[ours]["loss"] / own[best]["loss"] for own, best in splits)
        for subset in ("All", f"{half} half", kind_of(entry)):
            subsets.setdefault(subset, []).append(ratio)
        cells = f"{first[ours]['loss']:.5g}", f"{first[ours]['seconds']:.1f} s", f"{first[peer]['loss']:.5g}, {peer}"
        lines.append(report.row(name, half, str(len(splits)), *cells, f"{ratio:.3f}"))
    summary = report.heading("Tables", "Geometric mean", "Best on", "Worst")
    for subset, ratios in subsets.items():
        if ratios:
            won = f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
            summary.append(report.row(subset, f"{geometric_mean(ratios):.3f}", won, f"{max(ratios):.3f}"))
    return "\n".join([f"### With {ours.removeprefix(f'{_OURS}_').removesuffix('s')} s", "", *summary, "", *lines, ""])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("folder", type=Path)
    add("--only", nargs="*", metavar="TABLE", help="these tables; with none, only the report")
    add("--seconds", nargs="*", type=float, default=[30, 5], help="the search's time limits")
    add("--splits", type=int, default=1, help=f"of each table under {_SMALL_ROWS} rows; it needs --peers")
    add("--peers", nargs="+", default=[], choices=list(accuracy_peers.PEERS), help="run these peers")
    add("--peer-seconds", type=float, default=60, help="the time limit of FLAML and AutoGluon")
    add("--timeout", type=float, default=600, help="the seconds after which a peer is stopped and left out")
    add("--autogluon-python", default=sys.executable, metavar="PATH", help="the Python of AutoGluon's environment")
    add("--results", type=Path, metavar="FILE", help="a JSON file of figures to add to")
    add("--write", action="store_true", help="put the tables into docs/performance.md")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    tables, kept, recorded_file = Tables(arguments.folder), arguments.results, arguments.folder / "peer_losses.json"
    catalog, recorded = tables.catalog(), json.loads(recorded_file.read_text()) if recorded_file.exists() else {}
    results: Results = json.loads(kept.read_text()) if kept and kept.exists() else {}
    for name in catalog if arguments.only is None else arguments.only:
        entry = catalog[name]
        for seed in range(arguments.splits if entry["rows"] < _SMALL_ROWS and "time" not in entry else 1):
            figures = results.setdefault(name, {}).setdefault(str(seed), {})
            for peer, own in recorded.get(name, {}).items():
                if seed == 0 and peer != "metric":
                    figures.setdefault(peer, own)
            case = load_case(tables, entry, seed)
            for contender, run in contenders(entry, arguments):
                if contender in figures or (contender.startswith(_OURS) and not best_peer(figures)):
                    continue
                if (own := run(case)) is None:
                    print(f"{name}, split {seed}, {contender}: failed or overran", flush=True)
                    continue
                figures[contender] = own
                ratio = own["loss"] / figures[best_peer(figures) or contender]["loss"]
                outcome = f"loss {own['loss']:.5g} in {own['seconds']:.1f} s, {ratio:.3f} of the best peer's"
                print(f"{name}, split {seed}, {contender}: {outcome}", flush=True)
                if kept:
                    kept.write_text(json.dumps(results))
    text = "\n".join(section(f"{_OURS}_{seconds:g}s", results, catalog) for seconds in arguments.seconds)
    print(text)
    if arguments.write:
        report.write("accuracy", text)


if __name__ == "__main__":
    main()
