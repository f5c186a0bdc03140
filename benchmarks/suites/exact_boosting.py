"""Gradient boosting with exact splits, at scikit-learn's default depth of 3."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.data import Data, Tables, classes, curve
from benchmarks.suites.boosting import loss_on_test_rows
from benchmarks.workload import Comparison, Workload, imported

FIT = Comparison("Exact gradient boosting, fit", "fit")


def workload(name: str, data: Callable[[], Data], kind: str, rounds: int = 100) -> Workload:
    ours, peer = (
        imported(f"{package}.GradientBoosting{kind}", n_estimators=rounds, random_state=0)
        for package in ("soop.ensemble.boosting", "sklearn.ensemble")
    )
    name = name if rounds == 100 else f"{name}, {rounds} rounds"
    return Workload(name, data, ours, {"scikit-learn": peer}, [FIT], loss_on_test_rows, also_one_thread=True)


def workloads(tables: Tables) -> Iterator[Workload]:
    yield workload("500 x 28", partial(classes, 500, 28), "Classifier")
    yield workload("20k x 28", partial(classes, 20_000, 28), "Classifier", 30)
    yield workload("200k x 28", partial(classes, 200_000, 28), "Classifier", 10)
    yield workload("wide 2k x 500", partial(classes, 2_000, 500), "Classifier", 20)
    yield workload("regression 50k x 10", partial(curve, 50_000, 10), "Regressor", 30)
    for name, rounds in (("adult", 100), ("spam", 100), ("airline", 30), ("letter", 10)):
        yield workload(name, partial(tables.coded, name), "Classifier", rounds)
    for name in ("california", "diamonds"):
        yield workload(name, partial(tables.coded, name), "Regressor")
