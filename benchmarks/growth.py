"""How each family's time and peak memory grow with the rows and the columns."""

import argparse
import re
import sys
import time
import warnings
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from benchmarks import report
from benchmarks.learners import KERNEL_MACHINES, learner
from benchmarks.memory import added_memory

FAMILIES: dict[str, dict[str, Any]] = {
    "DecisionTreeClassifier": {"max_depth": 12},
    "RandomForestClassifier": {"n_estimators": 4},
    "ExtraTreesRegressor": {"n_estimators": 2, "max_features": 0.2},
    "BaggingClassifier": {"n_estimators": 2, "max_features": 0.2},
    "AdaBoostClassifier": {"n_estimators": 5},
    "GradientBoostingRegressor": {"n_estimators": 3},
    "HistGradientBoostingClassifier": {"max_iter": 20},
    "VotingRegressor": {},
    "LogisticRegression": {},
    "LinearSVC": {},
    "Ridge": {},
    "GaussianNB": {},
    "MultinomialNB": {},
    "SVC": {},
    "SVR": {"epsilon": 1},
}
SIZES = list(product((100_000, 1_000_000), (20, 200)))
KERNEL_SHARE = 5  # kernel SVMs get a fifth of the rows


def measure(name: str, X: Any, signal: Any) -> str:
    model = learner("soop", name, **FAMILIES[name])
    if name in KERNEL_MACHINES:
        X, signal = X[: len(X) // KERNEL_SHARE], signal[: len(X) // KERNEL_SHARE]
    y = signal > np.median(signal) if is_classifier(model) else signal
    model.fit(X[:1000], y[:1000])
    start = time.perf_counter()
    n_bytes = added_memory(partial(model.fit, X, y))
    return f"{report.amount('fit', time.perf_counter() - start)}, {n_bytes / 1e6:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="only estimators whose name matches")
    parser.add_argument("--write", action="store_true", help="put the figures into docs/performance.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    cells: dict[str, list[str]] = {name: [] for name in FAMILIES if re.search(options.only, name)}
    for rows, columns in SIZES:
        random = np.random.default_rng(0)
        X = random.random((rows, columns))
        signal = 8 * X[:, 0] + 4 * X[:, 1] * X[:, 2] + 2 * X[:, 3] + random.normal(scale=0.2, size=rows)
        for name, measured in cells.items():
            measured.append(measure(name, X, signal))
            print(f"{name}, {rows:,} x {columns}: {measured[-1]}", file=sys.stderr)
    sizes = (f"{rows:,} x {columns} ({rows * columns * 8 / 1e6:,.0f} MB)" for rows, columns in SIZES)
    lines = report.heading("Estimator", *sizes)
    for name, measured in cells.items():
        settings = ", ".join(f"{key}={value}" for key, value in FAMILIES[name].items())
        lines.append(
            report.row(f"`{name}({settings})`" + ", a fifth of the rows" * (name in KERNEL_MACHINES), *measured)
        )
    print(text := "\n".join([*lines, ""]))
    if options.write:
        report.write("growth", text)


if __name__ == "__main__":
    main()
