"""The search's test loss beside that of its peers.

    python -m benchmarks.accuracy FOLDER [--only TABLE ...] [--seconds 30 5] [--results FILE] [--write]

`FOLDER` is a folder of tables that also has `peer_losses.json`: for each table its `metric`, and each peer's `loss`
on the same split. With `--results`, figures gather in that file, so a run can be taken in parts.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import median
from typing import Any

from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks import report
from benchmarks.data import Data, Tables, split
from soop import AutoClassifier, AutoRegressor

_YARDSTICK = "catboost"

Results = dict[str, dict[str, dict[str, float]]]  # by time limit and table: the loss and the seconds


def measure(data: Data, metric: str, seconds: float) -> dict[str, float]:
    model = (AutoRegressor if metric == "rmse" else AutoClassifier)(time_limit=seconds)
    start = time.perf_counter()
    model.fit(data.X, data.y)
    taken = time.perf_counter() - start
    if metric == "rmse":
        return {"loss": root_mean_squared_error(data.y_test, model.predict(data.X_test)), "seconds": taken}
    return {"loss": log_loss(data.y_test, model.predict_proba(data.X_test), labels=model.classes_), "seconds": taken}


def table(limit: str, results: dict[str, dict[str, float]], peers: dict[str, Any]) -> str:
    lines = ["| Table | Test loss | Time | Best peer | Over the best | Over CatBoost |", "| --- " * 6 + "|"]
    over_best, over_yardstick = [], []
    for name, result in results.items():
        losses = {peer: figures["loss"] for peer, figures in peers[name].items() if peer != "metric"}
        best = min(losses, key=losses.__getitem__)
        over_best.append(result["loss"] / losses[best])
        over_yardstick.append(result["loss"] / losses[_YARDSTICK])
        cells = f"{result['loss']:.5g} | {result['seconds']:.1f} s | {losses[best]:.5g}, {best}"
        lines.append(f"| {name} | {cells} | {over_best[-1]:.3f} | {over_yardstick[-1]:.3f} |")
    summary = (
        f"The median loss is **{median(over_best):.3f}** of the best peer's and **{median(over_yardstick):.3f}** of "
        f"default CatBoost's, which it beats on {sum(ratio < 1 for ratio in over_yardstick)} of {len(results)} tables."
    )
    return "\n".join([f"### With {limit} s", "", summary, "", *lines, ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="*", metavar="TABLE", help="these tables; with none, only the report")
    parser.add_argument("--seconds", nargs="+", type=float, default=[30, 5], help="the time limits")
    parser.add_argument("--results", type=Path, metavar="FILE", help="a JSON file of figures to add to")
    parser.add_argument("--write", action="store_true", help="put the tables into docs/performance.md")
    arguments = parser.parse_args()
    peers, kept = json.loads((arguments.folder / "peer_losses.json").read_text()), arguments.results
    results: Results = json.loads(kept.read_text()) if kept and kept.exists() else {}
    for name in peers if arguments.only is None else arguments.only:
        data, metric = split(*Tables(arguments.folder).frame(name)), peers[name]["metric"]
        for seconds in arguments.seconds:
            results.setdefault(f"{seconds:g}", {})[name] = measure(data, metric, seconds)
            if kept:
                kept.write_text(json.dumps(results))
    text = "\n".join(table(limit, own, peers) for limit, own in results.items())
    print(text)
    if arguments.write:
        report.write("accuracy", text)


if __name__ == "__main__":
    main()
