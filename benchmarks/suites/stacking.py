"""Stacking, against scikit-learn's on its own members and against the bare fits of soop's members."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv

from benchmarks.data import Tables, classes
from benchmarks.learners import learner, set_if_taken
from benchmarks.workload import Comparison, Workload

_BARE = "the members' fits"
COMPARISONS = [
    Comparison("Stacking, fit", "fit", against=("scikit-learn",)),
    Comparison("Stacking, fit, against its members' fits alone", "fit", against=(_BARE,)),
]


def _members(library: str, kind: str) -> list[tuple[str, Any]]:
    names = [f"RandomForest{kind}", f"HistGradientBoosting{kind}", f"DecisionTree{kind}"]
    return [(name, set_if_taken(learner(library, name), n_estimators=30, n_jobs=2)) for name in names]


def _stack(library: str, kind: str) -> Any:
    return getattr(import_module(f"{library}.ensemble"), f"Stacking{kind}")(_members(library, kind))


class BareFits:
    """Fits each member on all rows and on each fold, one after another. It predicts with its first member."""

    def __init__(self, kind: str) -> None:
        self._members = [member for _, member in _members("soop", kind)]

    def fit(self, X: Any, y: Any) -> "BareFits":
        for member in self._members:
            for rows, _ in check_cv(None, y, classifier=is_classifier(member)).split(X, y):
                clone(member).fit(X[rows], y[rows])
            member.fit(X, y)
        return self

    def predict(self, X: Any) -> Any:
        return self._members[0].predict(X)

    def score(self, X: Any, y: Any) -> float:
        return self._members[0].score(X, y)


def workloads(tables: Tables) -> Iterator[Workload]:
    for name, kind, data in [
        ("small 500 x 20", "Classifier", partial(classes, 500, 20)),
        ("spam", "Classifier", partial(tables.coded, "spam")),
        ("adult", "Classifier", partial(tables.coded, "adult")),
        ("california", "Regressor", partial(tables.coded, "california")),
    ]:
        peers = {"scikit-learn": partial(_stack, "sklearn", kind), _BARE: partial(BareFits, kind)}
        yield Workload(f"{name}, stack of three", data, partial(_stack, "soop", kind), peers, COMPARISONS)
