"""AdaBoost and bagging, each library on its own trees."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.data import Data, Tables, classes, curve
from benchmarks.workload import Comparison, Workload, imported

ADABOOST = Comparison("AdaBoost, fit", "fit")
BAGGING = Comparison("Bagged trees, fit", "fit")


def _tables(tables: Tables) -> list[tuple[str, str, Callable[[], Data]]]:
    return [
        ("small 500 x 20", "Classifier", partial(classes, 500, 20)),
        ("spam", "Classifier", partial(tables.coded, "spam")),
        ("adult", "Classifier", partial(tables.coded, "adult")),
        ("h1n1", "Classifier", partial(tables.coded, "h1n1")),
        ("airline", "Classifier", partial(tables.coded, "airline")),
        ("letter, 26 classes", "Classifier", partial(tables.coded, "letter")),
        ("continuous 20k x 28", "Classifier", partial(classes, 20_000, 28)),
        ("wide 2k x 500", "Classifier", partial(classes, 2_000, 500)),
        ("sparse sms_spam", "Classifier", partial(tables.word_counts, "sms_spam")),
        ("california", "Regressor", partial(tables.coded, "california")),
        ("diamonds", "Regressor", partial(tables.coded, "diamonds")),
        ("continuous regression 10k x 20", "Regressor", partial(curve, 10_000, 20)),
    ]


def workload(
    name: str, data: Callable[[], Data], estimator: str, comparison: Comparison, **parameters: Any
) -> Workload:
    ours, theirs = (
        imported(f"{library}.ensemble.{estimator}", random_state=0, **parameters) for library in ("soop", "sklearn")
    )
    return Workload(name, data, ours, {"scikit-learn": theirs}, [comparison], also_one_thread=comparison is ADABOOST)


def workloads(tables: Tables) -> Iterator[Workload]:
    for name, kind, data in _tables(tables):
        n_rounds = 25 if name.startswith(("airline", "continuous", "wide")) else 50  # where the peer takes seconds
        yield workload(f"{name}, {n_rounds} rounds", data, f"AdaBoost{kind}", ADABOOST, n_estimators=n_rounds)
    for name, kind, data in _tables(tables):
        yield workload(f"{name}, 10 bagged trees", data, f"Bagging{kind}", BAGGING, n_jobs=2)
