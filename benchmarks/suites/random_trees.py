"""Isolation forests and random tree embeddings."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.data import Data, Tables, classes
from benchmarks.workload import Comparison, Factory, Workload, imported

ISOLATION = [Comparison("Isolation forest, fit", "fit"), Comparison("Isolation forest, scoring", "predict")]
EMBEDDING = [
    Comparison("Random trees embedding, fit", "fit"),
    Comparison("Random trees embedding, transform", "predict"),
]
_SCORED_ROWS = 2000


class Embedding:
    """Gives a transformer the `predict` that the benchmark times."""

    def __init__(self, factory: Factory) -> None:
        self._model = factory()

    def fit(self, X: Any, y: Any) -> "Embedding":
        self._model.fit(X)
        return self

    def predict(self, X: Any) -> Any:
        return self._model.transform(X)


def _tells_shuffled_rows(model: Any, data: Data) -> float:
    """The AUC for telling held-out rows from rows whose columns were shuffled one by one."""
    rows = data.X_test[:_SCORED_ROWS]
    rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
    scores = model.score_samples(np.r_[rows, np.random.default_rng(0).permuted(rows, axis=0)])
    return roc_auc_score(np.arange(len(scores)) < len(rows), scores)


def _neighbour_accuracy(model: Embedding, data: Data) -> float:
    """How often a held-out row has the class of the training row that shares the most leaves with it."""
    shared = model.predict(data.X_test[:_SCORED_ROWS]) @ model.predict(data.X[:_SCORED_ROWS]).T
    return float(np.mean(data.y[shared.toarray().argmax(axis=1)] == data.y_test[:_SCORED_ROWS]))


def _tables(tables: Tables) -> list[tuple[str, Callable[[], Data]]]:
    return [
        ("small 500 x 20", partial(classes, 500, 20)),
        *((name, partial(tables.coded, name)) for name in ("spam", "adult", "airline", "letter")),
        ("wide 20k x 500", partial(classes, 20_000, 500)),
        ("tall 200k x 28", partial(classes, 200_000, 28)),
        ("sparse sms_spam", partial(tables.word_counts, "sms_spam")),
    ]


def workloads(tables: Tables) -> Iterator[Workload]:
    for name, data in _tables(tables):
        for kind, comparisons in (("IsolationForest", ISOLATION), ("RandomTreesEmbedding", EMBEDDING)):
            ours, theirs = (imported(f"{one}.ensemble.{kind}", n_jobs=2, random_state=0) for one in ("soop", "sklearn"))
            score: Callable[[Any, Data], float] = _tells_shuffled_rows
            if comparisons is EMBEDDING:
                ours, theirs, score = partial(Embedding, ours), partial(Embedding, theirs), _neighbour_accuracy
            yield Workload(f"{name}, {kind}", data, ours, {"scikit-learn": theirs}, comparisons, score)
