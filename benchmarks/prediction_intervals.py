"""How often `AutoRegressor.predict_interval` holds the truth, on regression tables of independent rows.

    python -m benchmarks.prediction_intervals FOLDER [--trials N] [--tables NAME ...]

FOLDER holds Parquet files and their catalog, as for `benchmarks.accuracy`. A large table is split once, and every row
of a small one is predicted by five-fold cross-validation. Each 90% interval is also compared with one of constant
width that has the same coverage on the test rows, by the interval score of Gneiting and Raftery; below 1 is better.
"""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from soop import AutoRegressor
from soop.runtime.arrays import Floats

COVERAGES = (0.5, 0.8, 0.9, 0.95)
_MAX_TRAINING_ROWS, _SMALL_TABLE = 8000, 2000


def interval_score(low: Floats, high: Floats, y: Floats) -> float:
    return np.mean(high - low + 20 * (np.maximum(low - y, 0) + np.maximum(y - high, 0)))


def measure(X: pd.DataFrame, y: Floats, trials: int) -> dict[str | float, float]:
    splits = list(KFold(5 if len(y) < _SMALL_TABLE else 2, shuffle=True, random_state=0).split(X))
    truths, predictions, intervals = [], [], []
    for training, test in splits if len(y) < _SMALL_TABLE else splits[:1]:
        training = np.sort(np.random.default_rng(0).permutation(training)[:_MAX_TRAINING_ROWS])
        model = AutoRegressor(trials=trials, split="random").fit(X.iloc[training], y[training])
        truths.append(y[test])
        predictions.append(model.predict(X.iloc[test]))
        intervals.append([model.predict_interval(X.iloc[test], coverage) for coverage in COVERAGES])
    y, predicted = np.concatenate(truths), np.concatenate(predictions)
    low, high = np.moveaxis(np.concatenate(intervals, axis=1), 2, 0)
    shares, at = ((low <= y) & (y <= high)).mean(axis=1), COVERAGES.index(0.9)
    half = np.quantile(np.abs(y - predicted), shares[at])
    ratio = interval_score(low[at], high[at], y) / interval_score(predicted - half, predicted + half, y)
    return {"test rows": len(y), **dict(zip(COVERAGES, shares, strict=True)), "score": ratio}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--trials", type=int, default=4)
    parser.add_argument("--tables", nargs="*")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for entry in json.loads((arguments.folder / "datasets.json").read_text("utf-8")):
        is_independent = entry["task"] == "regression" and not entry.keys() & {"time", "group"}
        if is_independent and entry["name"] in (arguments.tables or [entry["name"]]):
            table = pd.read_parquet(arguments.folder / entry["file"])
            result = measure(table.drop(columns=entry["target"]), table[entry["target"]].to_numpy(), arguments.trials)
            print(
                entry["name"], *(f"{name}: {round(value, 3)}" for name, value in result.items()), sep="  ", flush=True
            )


if __name__ == "__main__":
    main()
