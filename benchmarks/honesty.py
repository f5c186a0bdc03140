"""The interval that a fit reports with no hints, beside its real score on new groups or later rows.

    python -m benchmarks.honesty FOLDER [--only TABLE ...] [--seconds 30 | --trials N] [--with-test]

It takes the tables of `FOLDER/datasets.json` that have a `group` or a `time`. A fifth of each is the test set: whole
groups, or the latest rows. The fit gets all the columns and is not told which one that is. With `--with-test` it also
sees the test rows, without their target.

The real score is itself measured on few groups or periods, so it has an interval too. The two agree if the real score
is within the reported interval, or else, marked "within noise", if the reported score is within the real one's.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit

from soop import AutoClassifier, AutoRegressor
from soop.auto.validation.intervals import confidence_interval
from soop.runtime.arrays import Bools

_TEST_SHARE = 0.2


def is_test_row(frame: pd.DataFrame, entry: dict[str, Any]) -> Bools:
    if "time" in entry:
        times = frame[entry["time"]]
        return np.asarray(times > times.quantile(1 - _TEST_SHARE))
    splitter = GroupShuffleSplit(test_size=_TEST_SHARE, random_state=0)
    return np.isin(np.arange(len(frame)), next(splitter.split(frame, groups=frame[entry["group"]]))[1])


def measure(frame: pd.DataFrame, entry: dict[str, Any], limits: dict[str, Any], *, with_test: bool) -> str:
    """One line of the table."""
    is_test, X, y = is_test_row(frame, entry), frame.drop(columns=entry["target"]), frame[entry["target"]].to_numpy()
    model: Any = (AutoRegressor if entry["task"] == "regression" else AutoClassifier)(**limits)
    model.fit(X[~is_test], y[~is_test], X_test=X[is_test] if with_test else None)
    if entry["task"] == "regression":
        actual, predictions = y[is_test], model.predict(X[is_test])[:, None]
    else:
        actual, predictions = model.classes_.searchsorted(y[is_test]), model.predict_proba(X[is_test])
    found, real = model.assessment_, model.score_predictions(actual, predictions)
    units = pd.factorize(X[entry.get("time") or entry["group"]][is_test], sort=True)[0]
    low, high = confidence_interval(
        found.metric, model.decision_, actual, predictions, None, units, in_time="time" in entry
    )
    agrees = "yes" if found.low <= real <= found.high else "within noise" if low <= found.score <= high else "**no**"
    reported = f"{found.score:,.6g} ({found.low:,.6g} to {found.high:,.6g})"
    cells = entry["name"], f"{found.metric} {found.scope}", reported, f"{real:,.6g} ({low:,.6g} to {high:,.6g})", agrees
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="TABLE", help="these tables")
    parser.add_argument("--seconds", type=float, default=30, help="the time limit")
    parser.add_argument("--trials", type=int, help="a number of trials in place of the time limit")
    parser.add_argument("--with-test", action="store_true", help="show the fit the test rows")
    arguments = parser.parse_args()
    limits = {"time_limit": arguments.seconds, "trials": arguments.trials}
    print("| Table | Score | Reported | Real | Agree |\n" + "| --- " * 5 + "|")
    for entry in json.loads((arguments.folder / "datasets.json").read_text("utf-8")):
        if entry.keys() & {"group", "time"} and entry["name"] in (arguments.only or [entry["name"]]):
            frame = pd.read_parquet(arguments.folder / entry["file"])
            print(measure(frame, entry, limits, with_test=arguments.with_test), flush=True)


if __name__ == "__main__":
    main()
