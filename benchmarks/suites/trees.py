"""One tree, random forests and extra trees."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.data import Data, Tables, classes, curve
from benchmarks.equal_error import against_fastforest
from benchmarks.workload import Comparison, Workload, imported

TREE = Comparison("One tree, fit", "fit")
FOREST = Comparison("Random forest, fit", "fit")
EXTRA = Comparison("Extra trees, fit", "fit")
BATCH = Comparison("Random forest, batch prediction", "predict")
ONE_ROW = Comparison("Random forest, one row", "one row")
SIZE = Comparison("Random forest, size of the fitted model", "model size", against=("scikit-learn",))
PEAK = Comparison("Random forest, peak memory of a fit", "peak memory", against=("scikit-learn",))


class Ydf:
    """Grows the forest that scikit-learn's defaults describe."""

    def __init__(self, kind: str, n_estimators: int) -> None:
        import ydf

        ydf.verbose(0)
        self._is_regression = kind == "Regressor"
        self._learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.REGRESSION if self._is_regression else ydf.Task.CLASSIFICATION,
            num_trees=n_estimators,
            max_depth=-1,
            min_examples=1,
            compute_oob_performances=False,
            num_threads=2,
            **({"num_candidate_attributes_ratio": 1.0} if self._is_regression else {}),
        )

    def fit(self, X: Any, y: Any) -> "Ydf":
        self._model = self._learner.train({"x": X, "y": y})
        return self

    def predict(self, X: Any) -> Any:
        scores = self._model.predict({"x": X})
        if self._is_regression:
            return scores
        return np.array(self._model.label_classes(), int)[
            scores.argmax(axis=1) if scores.ndim == 2 else scores.round().astype(int)
        ]

    def score(self, X: Any, y: Any) -> float:
        return (r2_score if self._is_regression else accuracy_score)(y, self.predict(X))


def _tables(tables: Tables) -> list[tuple[str, str, int, Callable[[], Data]]]:
    """Each with its kind of estimator and its number of trees, which is lower where peers take minutes."""
    return [
        ("small 500 x 20", "Classifier", 100, partial(classes, 500, 20)),
        ("spam", "Classifier", 100, partial(tables.coded, "spam")),
        ("adult", "Classifier", 100, partial(tables.coded, "adult")),
        ("h1n1", "Classifier", 100, partial(tables.coded, "h1n1")),
        ("airline", "Classifier", 50, partial(tables.coded, "airline")),
        ("flights", "Classifier", 10, partial(tables.coded, "flights")),
        ("letter, 26 classes", "Classifier", 100, partial(tables.coded, "letter")),
        ("california", "Regressor", 100, partial(tables.coded, "california")),
        ("diamonds", "Regressor", 50, partial(tables.coded, "diamonds")),
        ("continuous regression 20k x 20", "Regressor", 20, partial(curve, 20_000, 20)),
        ("continuous 20k x 30, 20 classes", "Classifier", 40, partial(classes, 20_000, 30, 20)),
        ("wide 20k x 500", "Classifier", 20, partial(classes, 20_000, 500)),
        ("tall 1M x 28", "Classifier", 6, partial(classes, 1_000_000, 28)),
        ("sparse sms_spam", "Classifier", 100, partial(tables.word_counts, "sms_spam")),
    ]


def one_tree(name: str, kind: str, data: Callable[[], Data]) -> Workload:
    ours, theirs = (imported(f"{library}.tree.DecisionTree{kind}", random_state=0) for library in ("soop", "sklearn"))
    return Workload(f"{name}, one tree", data, ours, {"scikit-learn": theirs}, [TREE], also_one_thread=True)


def forests(name: str, kind: str, n_trees: int, data: Callable[[], Data]) -> Iterator[Workload]:
    is_tall, is_sparse = name.startswith("tall"), name.startswith("sparse")
    for family, label in (("RandomForest", "trees"), ("ExtraTrees", "extra trees")):
        ours, theirs, intel = (
            imported(f"{library}.ensemble.{family}{kind}", n_estimators=n_trees, n_jobs=2, random_state=0)
            for library in ("soop", "sklearn", "sklearnex")
        )
        peers, comparisons = {"scikit-learn": theirs} | ({} if is_sparse else {"intelex": intel}), [EXTRA]
        if family == "RandomForest":
            peers |= {} if is_sparse else {"ydf": partial(Ydf, kind, n_trees)}
            comparisons = [FOREST, BATCH, ONE_ROW, SIZE, *[PEAK] * is_tall]
        yield Workload(f"{name}, {n_trees} {label}", data, ours, peers, comparisons)


def workloads(tables: Tables) -> Iterator[Workload]:
    for name, kind, n_trees, data in _tables(tables):
        if name.startswith("tall"):  # On a million rows, scikit-learn's one tree takes a minute.
            yield one_tree("tall 200k x 28", kind, partial(classes, 200_000, 28))
        else:
            yield one_tree(name, kind, data)
        yield from forests(name, kind, n_trees, data)
        if name.startswith(("adult", "flights", "letter", "california", "continuous regression")):
            yield against_fastforest(name, kind, n_trees, data)
