"""How long the first run takes from a new wheel, and how long it takes to compile everything without one."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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
    parser.add_argument("--wheel", type=Path, help="use this wheel, instead of building one from the checkout")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, cache = Path(name), Path(name, "kernels")
        if not options.wheel:
            seconds("-m", "pip", "wheel", "--no-deps", "--wheel-dir", name, str(Path(__file__).parents[1]))
        wheel = options.wheel or next(folder.glob("*.whl"))
        seconds("-m", "pip", "install", "--no-deps", "--target", str(folder / "site"), str(wheel))
        os.environ.update(
            PYTHONPATH=str(folder / "site"), SOOP_CACHE_DIR=str(cache), MPLCONFIGDIR=str(folder / "fonts")
        )
        forest = seconds("-c", PROGRAM.format(library="soop", package="ensemble", name="RandomForestClassifier"))
        demo = seconds("-m", "soop", "demo", "--out", str(folder / "run"))
        lines = report.heading("New process", "soop", "scikit-learn", "Times as long") + list(map(first_fit, LEARNERS))
        usage = statistics.median(seconds("-m", "soop", "--help") for _ in range(_ROUNDS))
        if cache.exists():
            raise SystemExit(f"The wheel left these to compile: {sorted(os.listdir(cache))}")
        shutil.rmtree(folder / "site/soop/precompiled")
        before = os.times()
        warmup = seconds("-m", "soop", "warmup")
        cpu = os.times().children_user + os.times().children_system - before.children_user - before.children_system
    lines += [
        "",
        f"With empty caches, the first forest takes {forest:.1f} s and `soop demo` {demo:.0f} s. `soop --help` takes",
        f"{usage:.2f} s. Without the wheel's kernels, `soop warmup` takes {warmup:.0f} s, and {cpu:.0f} s of CPU time.",
        "",
    ]
    print(text := "\n".join(lines))
    if options.write:
        report.write("startup", text)


if __name__ == "__main__":
    main()
