"""Logistic regression, linear SVMs, least squares and the elastic net.

The score of an iterative fit is its objective per row, so that a fit which stops early shows as worse.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy.sparse import csr_array
from scipy.special import logsumexp
from sklearn.datasets import load_breast_cancer
from sklearn.feature_extraction.text import TfidfTransformer
from threadpoolctl import ThreadpoolController

from benchmarks.data import Data, Tables, classes, curve, split
from benchmarks.workload import Comparison, Factory, Workload, imported, own_score

FIT = Comparison("Linear SVM and logistic regression, fit", "fit")
SPARSE_FIT = Comparison("Lasso and elastic net, fit", "fit")
RIDGE_CLASSIFIER_FIT = Comparison("Ridge classifier, fit", "fit")
SQUARES = (Comparison("Least squares, fit", "fit"), Comparison("Least squares, batch prediction", "predict"))


def documents(rows: int, words: int, n_classes: int) -> Data:
    """TF-IDF of texts of 60 words drawn by Zipf's law. A few of the rarer ones depend on the class."""
    random, n_rows = np.random.default_rng(0), rows * 5 // 4
    y = random.integers(n_classes, size=n_rows)
    drawn = (words ** random.random((n_rows, 60))).astype(np.int32) - 1
    drawn = np.where((drawn > 30) & (random.random(drawn.shape) < 0.15), (drawn + 37 * y[:, None]) % words, drawn)
    places = np.arange(n_rows, dtype=np.int32).repeat(60), drawn.ravel().astype(np.int32)
    return split(TfidfTransformer().fit_transform(csr_array((np.ones(drawn.size), places), (n_rows, words))), y)


def objective(model: Any, data: Data) -> float:
    scores, y = data.X @ np.atleast_2d(model.coef_).T + model.intercept_, data.y[:, None]
    is_true = y == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1)
    if hasattr(model, "loss"):
        shortfalls = abs(scores - y) if hasattr(model, "epsilon") else np.where(is_true, 1 - scores, 1 + scores)
        loss = (np.maximum(shortfalls, 0) ** (2 if "squared" in model.loss else 1)).sum()
    else:
        loss = (logsumexp(scores, axis=1) if scores.shape[1] > 1 else np.logaddexp(0, scores)).sum()
        loss -= scores[is_true].sum()
    is_liblinear = getattr(model, "solver", "liblinear") == "liblinear"
    weights = np.append(model.coef_, model.intercept_ if is_liblinear else 0)
    is_l1 = getattr(model, "l1_ratio", 0) == 1 or getattr(model, "penalty", "") == "l1"
    return (loss + (abs(weights).sum() if is_l1 else weights @ weights / 2)) / len(y)


_POOLS = ThreadpoolController()


def _on_one_thread(factory: Factory) -> Any:
    """L-BFGS alternates between NumPy's and SciPy's BLAS, whose threads get in each other's way."""
    model = factory()
    model.fit = _POOLS.wrap(limits=1)(model.fit)
    return model


def workload(name: str, data: Callable[[], Data], path: str, **parameters: Any) -> Workload:
    is_direct = path.endswith(("Ridge", "LinearRegression"))
    peers = {"scikit-learn": imported(f"sklearn.{path}", **parameters)}
    if path.endswith("LogisticRegression") and not parameters:
        peers["scikit-learn on one thread"] = partial(_on_one_thread, peers["scikit-learn"])
    comparisons, score = (SQUARES, own_score) if is_direct else ((FIT,), objective)
    return Workload(name, data, imported(f"soop.{path}", **parameters), peers, comparisons, score)


def elastic_net_objective(model: Any, data: Data) -> float:
    coef = np.ravel(model.coef_)
    penalty = model.l1_ratio * abs(coef).sum() + (1 - model.l1_ratio) * coef @ coef / 2
    return np.mean((data.y - data.X @ coef - model.intercept_) ** 2) / 2 + model.alpha * penalty


def _elastic_nets(name: str, data: Callable[[], Data], alpha: float) -> Iterator[Workload]:
    for model in ("Lasso", "ElasticNet"):
        path = f"linear_model.{model}"
        peers = {
            "scikit-learn": imported(f"sklearn.{path}", alpha=alpha),
            "intelex": imported(f"daal4py.sklearn.{path}", alpha=alpha),  # sklearnex has no class of its own
        }
        ours = imported(f"soop.{path}", alpha=alpha)
        yield Workload(f"{model}, {name}", data, ours, peers, (SPARSE_FIT,), elastic_net_objective)


def workloads(tables: Tables) -> Iterator[Workload]:
    data = {
        "cancer 455 x 30, unscaled": lambda: split(*load_breast_cancer(return_X_y=True)),
        "spam": partial(tables.scaled, "spam"),
        "adult": partial(tables.scaled, "adult"),
        "airline": partial(tables.scaled, "airline"),
        "letter, 26 classes": partial(tables.scaled, "letter"),
        "sms_spam words": partial(tables.word_counts, "sms_spam"),
        "texts 20k x 30k": partial(documents, 20_000, 30_000, 2),
        "wide 20k x 500": partial(classes, 20_000, 500),
        "tall 1M x 28": partial(classes, 1_000_000, 28),
    }
    logistic, svc = "linear_model.LogisticRegression", "svm.LinearSVC"
    for name, table in data.items():
        yield workload(f"Logistic, {name}", table, logistic)
        if name not in ("airline", "wide 20k x 500", "tall 1M x 28"):  # the peer takes seconds on these
            yield workload(f"LinearSVC, {name}", table, svc)
    yield workload("Logistic, liblinear, cancer", data["cancer 455 x 30, unscaled"], logistic, solver="liblinear")
    solver = {"solver": "liblinear"} if sklearn.__version__.startswith("1.9.") else {}  # Its default takes no L1 term.
    for name in ("adult", "texts 20k x 30k"):
        yield workload(f"Logistic, L1, {name}", data[name], logistic, l1_ratio=1, **solver)
    for name in ("spam", "texts 20k x 30k"):
        yield workload(f"LinearSVC, hinge, {name}", data[name], svc, loss="hinge")
    yield workload("LinearSVR, 30k x 28", partial(curve, 30_000, 28), "svm.LinearSVR")
    for name, table in {
        "small 500 x 10": partial(curve, 500, 10),
        "diamonds": partial(tables.scaled, "diamonds"),
        "sms_spam words": data["sms_spam words"],
        "wide 20k x 500": partial(curve, 20_000, 500),
        "tall 1M x 28": partial(curve, 1_000_000, 28),
    }.items():
        yield workload(f"LinearRegression, {name}", table, "linear_model.LinearRegression")
        yield workload(f"Ridge, {name}", table, "linear_model.Ridge")
    yield from _elastic_nets("small 500 x 10", partial(curve, 500, 10), 0.01)
    yield from _elastic_nets("diamonds", partial(tables.scaled, "diamonds"), 1.0)
    yield from _elastic_nets("sms_spam words", data["sms_spam words"], 1e-4)
    yield from _elastic_nets("texts 20k x 30k", data["texts 20k x 30k"], 3e-5)
    yield from _elastic_nets("wide 20k x 500", partial(curve, 20_000, 500), 0.01)
    yield from _elastic_nets("very wide 500 x 10k", partial(curve, 500, 10_000), 0.1)
    yield from _elastic_nets("tall 1M x 28", partial(curve, 1_000_000, 28), 0.01)
    for name in ("cancer 455 x 30, unscaled", "adult", "letter, 26 classes", "sms_spam words", "tall 1M x 28"):
        ours, theirs = (imported(f"{library}.linear_model.RidgeClassifier") for library in ("soop", "sklearn"))
        yield Workload(f"RidgeClassifier, {name}", data[name], ours, {"scikit-learn": theirs}, (RIDGE_CLASSIFIER_FIT,))
