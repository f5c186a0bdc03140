"""Histogram boosting's test loss over scikit-learn's, on many splits: `python -m benchmarks.boosting_loss FOLDER`."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks import report
from benchmarks.data import Data, Tables
from benchmarks.learners import learner
from benchmarks.suites.boosting import loss_on_test_rows

_MIN_ROWS, _MAX_ROWS, _MIN_COLUMNS, _MAX_COLUMNS = 1000, 60_000, 6, 100
_SPLITS = 10


def loss_ratios(X: Any, y: Any, kind: str) -> Any:
    losses = np.empty((2, _SPLITS))
    for seed in range(_SPLITS):
        data = Data(*train_test_split(X, y, test_size=0.2, random_state=seed))
        for index, library in enumerate(("soop", "sklearn")):
            model = learner(library, f"HistGradientBoosting{kind}", early_stopping=False)
            losses[index, seed] = loss_on_test_rows(model.fit(data.X, data.y), data)
    return (losses[0] / losses[1]) ** (0.5 if kind == "Regressor" else 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder of Parquet tables with their datasets.json")
    parser.add_argument("--write", action="store_true", help="put the table into docs/performance.md")
    options = parser.parse_args()
    tables, lines = Tables(options.tables), report.heading("Table", "Mean", "Standard error", "Worst split")
    for name, entry in tables.catalog().items():
        data = tables.coded(name)
        X, y = np.vstack([data.X, data.X_test]), np.r_[data.y, data.y_test]
        if _MIN_ROWS <= len(X) <= _MAX_ROWS and _MIN_COLUMNS <= X.shape[1] <= _MAX_COLUMNS:
            excess = loss_ratios(X, y, "Regressor" if entry["task"] == "regression" else "Classifier") - 1
            error = excess.std(ddof=1) / _SPLITS**0.5
            lines.append(report.row(name, f"{excess.mean():+.1%}", f"{error:.1%}", f"{excess.max():+.1%}"))
    print(text := "\n".join([*lines, ""]))
    if options.write:
        report.write("boosting-loss", text)


if __name__ == "__main__":
    main()
