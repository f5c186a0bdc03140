"""The main workloads again, on tables that guided no change to any learner's speed. The README quotes these.

Keep it that way: to tune for one of these tables, move it to its learner's suite and put a new one here.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.preprocessing import StandardScaler

from benchmarks.data import Data, Tables, split
from benchmarks.suites import adaboost_bagging, boosting, exact_boosting, kernel_svm, linear, trees
from benchmarks.workload import Workload

PREFIX = "Untuned: "
_TABLES = {
    "credit_g": "Classifier",
    "students": "Classifier",
    "splice": "Classifier",
    "mammography": "Classifier",
    "amazon_access": "Classifier",
    "melting_point": "Regressor",
    "parkinsons": "Regressor",
    "melbourne": "Regressor",
    "airbnb_nyc": "Regressor",
}
_COMPILED_TABLES = ("mammography", "amazon_access", "parkinsons", "airbnb_nyc")  # lleaves and tl2cgen take seconds
_SVM_ROWS = 10_000


def amounts(rows: int, columns: int) -> Data:
    """Correlated columns like a ledger's: a third are log-normal, a third are mostly zero and a third are counts."""
    random = np.random.default_rng(1)
    latent = random.normal(size=(rows * 5 // 4, 8))
    X = latent @ random.normal(scale=0.3, size=(8, columns)) + random.normal(size=(len(latent), columns))
    X[:, 0::3], X[:, 1::3], X[:, 2::3] = np.exp(X[:, 0::3]), (X[:, 1::3] - 1).clip(0), np.exp(X[:, 2::3]).round()
    logits = latent[:, 0] + latent[:, 1] * latent[:, 2] - np.abs(latent[:, 3])
    return split(X, (logits > random.logistic(size=len(latent))).astype(int))


def _standardised(load: Callable[[], Data], kind: str, rows: int | None = None) -> Data:
    X, X_test, y, y_test = load()
    scaler, (centre, unit) = StandardScaler().fit(X), (y.mean(), y.std())
    if kind == "Regressor":
        y, y_test = (y - centre) / unit, (y_test - centre) / unit
    return Data(scaler.transform(X[:rows]), scaler.transform(X_test), y[:rows], y_test)


def _of_table(name: str, kind: str, data: Callable[[], Data]) -> Iterator[Workload]:
    is_classes = kind == "Classifier"
    size = 100 if is_classes else 20  # scikit-learn searches every column of a regressor's forest
    yield trees.one_tree(name, kind, data)
    yield from trees.forests(name, kind, size, data)
    yield boosting.workload(name, data, kind, *[boosting.BATCH] * (name in _COMPILED_TABLES))
    yield exact_boosting.workload(name, data, kind, size)
    rounds, adaboost = size // 2, adaboost_bagging.ADABOOST
    yield adaboost_bagging.workload(f"{name}, {rounds} rounds", data, f"AdaBoost{kind}", adaboost, n_estimators=rounds)
    model = "SVC" if is_classes else "SVR"
    yield kernel_svm.workload(f"RBF {model}, {name}", partial(_standardised, data, kind, _SVM_ROWS), model)
    for path in ("linear_model.LogisticRegression", "svm.LinearSVC") if is_classes else ():
        yield linear.workload(f"{path.partition('.')[2]}, {name}", partial(_standardised, data, kind), path)


def _all(tables: Tables) -> Iterator[Workload]:
    for name, kind in _TABLES.items():
        yield from _of_table(name, kind, partial(tables.coded, name))
    name, data = "amounts 400k x 30", partial(amounts, 400_000, 30)
    yield from trees.forests(name, "Classifier", 6, data)
    yield boosting.workload(name, data, "Classifier")


def workloads(tables: Tables) -> Iterator[Workload]:
    for workload in _all(tables):
        timed = [each for each in workload.comparisons if each.operation != "model size"]
        retitled = [replace(each, title=PREFIX + each.title) for each in timed]
        yield replace(workload, comparisons=retitled, also_one_thread=False)
