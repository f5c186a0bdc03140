"""Nothing but the data and the seed decides the model: not workers, threads, memory or warm starts."""

import copy
import functools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification

from soop.engine.boosting.communicator import Communicator
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.hist import learner
from soop.engine.boosting.sampling import initial_roles
from soop.ensemble.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from soop.ensemble.boosting import HistGradientBoostingClassifier as Classifier
from soop.ensemble.boosting import HistGradientBoostingRegressor as Regressor
from soop.runtime.parallel import threads
from soop.runtime.parallel.spin_pool import SpinPool

SHARED = {"max_iter": 6, "random_state": 3, "early_stopping": True}
CASES = [
    (Classifier(**SHARED), 2, False),
    (Classifier(**SHARED, subsample=0.7, max_features=0.5), 5, True),
    (Classifier(**SHARED, linear_leaves=True), 4, False),
    (Regressor(**SHARED, loss="quantile", quantile=0.8, monotonic_cst={"a": 1}), 0, True),
    (Regressor(**SHARED, loss="absolute_error", interaction_cst="pairwise"), 0, False),
    (Regressor(**SHARED, linear_leaves=True, l2_regularization=2), 0, True),
]


def problem(mixed, n_rows, n_classes, is_weighted):
    X, y = mixed(n_rows)
    y = np.digitize(y, np.linspace(-2, 2, n_classes + 1)[1:-1]) if n_classes else y
    return X, y, np.random.default_rng(0).exponential(size=n_rows).round(1) if is_weighted else None


class ThreadCommunicator(Communicator):
    """One of several workers, each of which is a thread."""

    is_local = False

    def __init__(self, index, numbers, parts, barrier):
        self.index, self.numbers, self.parts, self.barrier = index, numbers, parts, barrier

    def row_numbers(self, n_rows):
        return self.numbers

    def allreduce(self, part, merge):
        self.parts[self.index] = part
        self.barrier.wait()
        whole = functools.reduce(merge, self.parts)
        self.barrier.wait()
        return whole


@pytest.mark.parametrize(("estimator", "n_classes", "is_weighted"), CASES)
def test_seven_workers_give_the_model_of_one(estimator, n_classes, is_weighted, mixed, same_model, monkeypatch):
    if n_classes == 2:  # Both children of an evicted leaf have histograms to sum over the workers.
        monkeypatch.setattr(learner, "HISTOGRAM_BYTES", 0)
    monkeypatch.setattr("soop.engine.boosting.hist.binning.SAMPLE_ROWS", 1500)
    X, y, weights = problem(mixed, 3000, n_classes, is_weighted)
    whole = clone(estimator).set_params(max_iter=3, max_leaf_nodes=10).fit(X, y, weights)
    # One worker has no rows, one has one row, and most lack some class.
    pieces = np.split(np.argsort(y, kind="stable"), [0, 1, 200, 900, 1000, 2500])
    parts, barrier, matrix = [None] * 7, threading.Barrier(7, timeout=60), whole._matrix(X)

    def fit(index):
        rows, own = pieces[index], copy.copy(whole)
        own_weights = None if weights is None else weights[rows]
        samples = Samples(y[rows].astype(float), own_weights, initial_roles(own_weights, len(rows)))
        try:
            own._fit_shard([matrix[rows]], samples, ThreadCommunicator(index, rows, parts, barrier))
        except BaseException:
            barrier.abort()
            raise
        return own

    with ThreadPoolExecutor(7) as pool:
        for model in pool.map(fit, range(7)):
            assert model._model is not whole._model
            same_model(model, whole)


def fit_on(n_threads, monkeypatch, estimator, *data):
    monkeypatch.delenv("SOOP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_cores", lambda: n_threads)
    return clone(estimator).fit(*data)


@pytest.mark.parametrize(
    ("estimator", "n_classes", "is_weighted", "n_rows"),
    [
        *((*case, 20_000) for case in CASES),
        (*CASES[0], 140_000),
        (*CASES[5], 70_000),
        (*CASES[0], 6000),
        (Regressor(**SHARED, max_leaf_nodes=80), 0, False, 6000),
        (GradientBoostingRegressor(n_estimators=2, random_state=0), 0, False, 60_000),
        (GradientBoostingClassifier(n_estimators=3, subsample=0.5, max_features=3, random_state=0), 4, True, 5000),
    ],
)
def test_threads_change_no_bit(estimator, n_classes, is_weighted, n_rows, mixed, same_model, monkeypatch):
    data = problem(mixed, n_rows, n_classes, is_weighted)
    alone = fit_on(1, monkeypatch, estimator, *data)
    for n_threads in (2, 5):
        same_model(fit_on(n_threads, monkeypatch, estimator, *data), alone)


@pytest.mark.parametrize("n_columns", [130, 400])
def test_threads_change_no_bit_of_a_wide_table(n_columns, same_model, monkeypatch):
    X, y = make_classification(1500, n_columns, random_state=0)
    X[:, ::3] = X[:, ::3].round()
    X[:, -20:] = X[:, :20]  # ties between columns of different feature groups
    same_model(*(fit_on(n_threads, monkeypatch, Classifier(**SHARED), X, y) for n_threads in (1, 3)))


@pytest.mark.parametrize("n_threads", [1, 2])
def test_running_out_of_histograms_changes_nothing(n_threads, mixed, same_model, monkeypatch):
    estimator, data = Regressor(**SHARED, max_leaf_nodes=None, min_samples_leaf=40), mixed(12_000)
    roomy = clone(estimator).fit(*data)
    monkeypatch.setattr(learner, "HISTOGRAM_BYTES", 0)
    same_model(fit_on(n_threads, monkeypatch, estimator, *data), roomy)


@pytest.mark.parametrize(("n_threads", "n_columns", "n_rows"), [(1, 12, 3000), (2, 12, 15_000), (3, 150, 1500)])
def test_partial_histograms_change_nothing(n_threads, n_columns, n_rows, same_model, monkeypatch):
    X, y = make_classification(n_rows, n_columns, random_state=0)
    X[:, ::3] = X[:, ::3] > 0  # These are bundled.
    models = []
    for max_rows in (0, n_rows // 4, 2 * n_rows):
        monkeypatch.setattr(learner, "_max_partial_rows", lambda *_, max_rows=max_rows: max_rows)
        models.append(fit_on(n_threads, monkeypatch, Classifier(**SHARED, max_features=0.2), X, y))
    for model in models[1:]:
        same_model(model, models[0])


@pytest.mark.parametrize(
    ("estimator", "n_classes", "is_weighted"),
    [*CASES, (GradientBoostingRegressor(n_estimators=6, subsample=0.6, loss="huber", random_state=0), 0, True)],
)
def test_a_warm_start_gives_the_uninterrupted_model(estimator, n_classes, is_weighted, mixed, same_model):
    data, rounds = (
        problem(mixed, 2000, n_classes, is_weighted),
        "max_iter" if hasattr(estimator, "max_iter") else "n_estimators",
    )
    resumed = clone(estimator).set_params(warm_start=True, **{rounds: 2}).fit(*data)
    same_model(resumed.set_params(**{rounds: 6}).fit(*data), clone(estimator).fit(*data))
    same_model(copy.copy(resumed).fit(*data), resumed)
    with pytest.raises(ValueError, match="must be larger"):
        resumed.set_params(**{rounds: 5}).fit(*data)


def test_a_spin_pool_runs_every_task_once_and_passes_on_errors():
    pool = SpinPool(3, 40)
    batches = pool.run(lambda: [pool.map(lambda index, _: index**2, size) for size in range(40)])
    assert batches == [[index**2 for index in range(size)] for size in range(40)]

    def fail_on_a_worker(index, thread_id):
        time.sleep(0.01)
        return 1 / (thread_id == 0)

    pool = SpinPool(2, 1000)
    with pytest.raises(ZeroDivisionError):
        pool.run(lambda: pool.map(fail_on_a_worker, 1000))
