"""Each example runs, draws its picture, and prints the figures that the textbooks' experiments give."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
NEEDS_OUTSIDE_DATA = {"public_tables"}
ROW = 0.008  # one test row; a range is scikit-learn's over 30 seeds

# By the start of a line, a value or a range for each number in the rest of it.
EXPECTED = {
    "trees": {
        "full tree": [1, (0.909, 0.937)],
        "depth 4": [(0.986, 0.988), (0.916, 0.951)],
        "leaves": [(5, 30), 2],
        "|   |--- weights": [2, 32, 1],
    },
    "forests": {"random forest": [1, (0.965, 0.979)], "extra trees": [1, (0.951, 0.979)]},
    "boosting": {
        "gradient boosting": [1, (0.958, 0.972)],
        "stumps": [0.991, 0.972],
        "small steps": [0.988, 0.958],
        "histogram boosting": [1, (0.958, 0.986)],
    },
    "adaboost": {"100 stumps": [1, 0.972], "5 stumps on the moons": [0.88, 0.84]},
    "bagging": {"logistic": [(0.96, 0.962), 0.958, (0.948, 0.955)], "trees": [1, (0.951, 0.986), (0.944, 0.96)]},
    "voting": {
        "100 voters": [0.618],
        "10000 voters": [0.978],
        "SVM": [0.909, 0.888],
        "hard vote": [(0.917, 0.923), (0.88, 0.896)],
        "soft vote": [(0.931, 0.949), (0.88, 0.92)],
    },
    "svm": {
        "C=1000": [3, 1.102, -0.574, -0.862],
        "C=0.1": [21, 0.966, -0.401, -0.494],
        "linear": [0.88],
        "poly": [0.92],
        "rbf": [0.99],
        "sigmoid": [0.68],
        "SVR, linear": [(0.68, 0.81)],
    },
    "naive_bayes": {"ones by class and column": [0, 1, 0, 2, 2, 0, 2, 1]},
    "linear": {"logistic": [0.843, 0.864], "line": [(0.7, 1)], "tree": [(-9, -3)]},
    "explain": {"out of bag": [(0.95, 0.97), (0.6, 0.85)], "90% intervals": [(0.87, 0.95)]},
}


def test_every_example_is_tested_and_has_a_picture():
    assert {script.stem for script in (ROOT / "examples").glob("*.py")} == EXPECTED.keys() | NEEDS_OUTSIDE_DATA
    assert {picture.stem for picture in (ROOT / "docs" / "images").glob("*.png")} >= EXPECTED.keys()


@pytest.mark.parametrize("name", EXPECTED)
def test_example(name, capsys, monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: None)
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert all(ax.has_data() for ax in plt.figure(name).axes)
    plt.close("all")
    printed = dict(line.partition(": ")[::2] for line in reversed(capsys.readouterr().out.splitlines()))
    for start, expected in EXPECTED[name].items():
        for found, wanted in zip(re.findall(r"-?\d+\.?\d*", printed[start]), expected, strict=True):
            low, high = wanted if isinstance(wanted, tuple) else (wanted, wanted)
            assert low - ROW - 1e-9 <= float(found) <= high + ROW + 1e-9, start
