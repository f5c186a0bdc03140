"""How long a new process takes to import, fit and predict, to print the help, and to compile everything."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks import report
from benchmarks.learners import HOMES

LEARNERS = (
    "DecisionTreeClassifier",
    "RandomForestClassifier",
    "HistGradientBoostingClassifier",
    "GradientBoostingClassifier",
    "AdaBoostClassifier",
    "BaggingClassifier",
    "SVC",
    "LinearSVC",
    "LogisticRegression",
    "Ridge",
    "GaussianNB",
)
PROGRAM = """
import numpy as np
from {library}.{package} import {name}
X = np.random.default_rng(0).normal(size=(150, 4))
{name}().fit(X, X[:, 0] > X[:, 1]).predict(X)
"""
_ROUNDS = 3


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def first_fit(name: str) -> str:
    programs = [PROGRAM.format(library=library, package=HOMES[name], name=name) for library in ("soop", "sklearn")]
    rounds = [[seconds("-c", program) for program in programs] for _ in range(_ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return report.row(name, f"{ours:.2f} s", f"{theirs:.2f} s", f"{ours / theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the figures into docs/performance.md")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SOOP_CACHE_DIR"] = folder
        warmup = seconds("-m", "soop", "warmup")
        lines = report.heading("New process", "soop", "scikit-learn", "Times as long") + list(map(first_fit, LEARNERS))
    usage = statistics.median(seconds("-m", "soop", "--help") for _ in range(_ROUNDS))
    lines += ["", f"`soop --help` takes {usage:.2f} s, and `soop warmup` from an empty cache {warmup:.0f} s.", ""]
    print(text := "\n".join(lines))
    if options.write:
        report.write("startup", text)


if __name__ == "__main__":
    main()
