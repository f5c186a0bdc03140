"""Kernel SVMs against scikit-learn and scikit-learn-intelex."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.data import Data, Tables, classes, curve
from benchmarks.workload import Comparison, Workload, imported

FIT = Comparison("Kernel SVM, fit", "fit")
LARGE_FIT = Comparison("Kernel SVM, fit on 20k rows and more", "fit", against=("scikit-learn",))
PREDICT = Comparison("Kernel SVM, batch prediction", "predict")
ONE_CLASS = (Comparison("One-class SVM, fit", "fit"), Comparison("One-class SVM, batch prediction", "predict"))

_TEST_ROWS = 6000


def inlier_share(model: Any, data: Data) -> float:
    return (model.predict(data.X_test) == 1).mean()


def workload(
    name: str, data: Callable[[], Data], model: str, *, large: bool = False, too_slow: bool = False, **parameters: Any
) -> Workload:
    """`too_slow` leaves out scikit-learn, which would take minutes."""

    def trimmed() -> Data:
        X, X_test, y, y_test = data()
        return Data(X, X_test[:_TEST_ROWS], y, y_test[:_TEST_ROWS])

    if model == "OneClassSVM":  # intelex has none
        ours, theirs = (imported(f"{library}.svm.{model}", **parameters) for library in ("soop", "sklearn"))
        return Workload(name, trimmed, ours, {"scikit-learn": theirs}, ONE_CLASS, inlier_share)
    peers = {"intelex": imported(f"sklearnex.svm.{model}", **parameters)}
    if not too_slow:
        peers["scikit-learn"] = imported(f"sklearn.svm.{model}", **parameters)
    comparisons = [FIT, LARGE_FIT, PREDICT] if large else [FIT, PREDICT]
    return Workload(
        name, trimmed, imported(f"soop.svm.{model}", **parameters), peers, comparisons, also_one_thread=large
    )


def workloads(tables: Tables) -> Iterator[Workload]:
    def table(name: str, rows: int | None = None) -> Callable[[], Data]:
        return partial(tables.scaled, name, rows)

    yield workload("RBF SVC, generated 2k x 5", partial(classes, 2000, 5), "SVC")
    yield workload("RBF SVC, spam 3.7k x 57", table("spam"), "SVC")
    yield workload("RBF SVC, generated 5k x 500", partial(classes, 5000, 500), "SVC")
    yield workload("RBF SVC, letter 16k x 16, 26 classes", table("letter"), "SVC")
    yield workload("RBF SVC, sparse sms_spam 4.5k", partial(tables.word_counts, "sms_spam"), "SVC")
    yield workload("RBF SVC, adult 26k x 105", table("adult"), "SVC", large=True)
    yield workload("RBF SVC, C=100, airline 20k x 27", table("airline", 20_000), "SVC", large=True, C=100)
    yield workload("RBF SVC, C=0.1, airline 104k x 27", table("airline"), "SVC", too_slow=True, C=0.1)
    yield workload("Linear SVC, adult 10k x 105", table("adult", 10_000), "SVC", kernel="linear")
    yield workload("Polynomial SVC, airline 20k x 27", table("airline", 20_000), "SVC", large=True, kernel="poly")
    yield workload("Sigmoid SVC, airline 20k x 27", table("airline", 20_000), "SVC", large=True, kernel="sigmoid")
    yield workload("RBF SVR, C=1e5, california 16k x 13", table("california"), "SVR", C=1e5, epsilon=1e4)
    yield workload("RBF SVR, generated 20k x 10", partial(curve, 20_000, 10), "SVR", large=True)
    yield workload("Polynomial SVR, generated 5k x 20", partial(curve, 5000, 20), "SVR", kernel="poly")
    yield workload("Linear SVR, diamonds 10k x 26", table("diamonds", 10_000), "SVR", kernel="linear", C=100)
    yield workload("One-class, generated 2k x 5", partial(classes, 2000, 5), "OneClassSVM")
    yield workload("One-class, nu=0.05, spam 3.7k x 57", table("spam"), "OneClassSVM", nu=0.05)
    yield workload("One-class, nu=0.1, generated 3k x 500", partial(classes, 3000, 500), "OneClassSVM", nu=0.1)
    yield workload("One-class, sparse sms_spam 4.5k", partial(tables.word_counts, "sms_spam"), "OneClassSVM")
    yield workload("One-class, nu=0.1, airline 20k x 27", table("airline", 20_000), "OneClassSVM", nu=0.1)
