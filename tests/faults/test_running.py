"""Hangs, interruption, threads and leaks."""

import gc
import hashlib
import multiprocessing
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import joblib
import numpy as np
import psutil
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

import soop
from benchmarks.learners import set_if_taken
from soop.runtime.jit.cache import KernelCache
from soop.runtime.parallel import threads
from tests.faults.learners import ALL, EVERY, KERNEL_MACHINES, OF_TREES, SEARCHES, counts, make, named, outputs, over

needs_timers = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")


@pytest.fixture
def set_cores(monkeypatch):
    monkeypatch.delenv("SOOP_NUM_THREADS", raising=False)
    return lambda n_cores: monkeypatch.setattr(threads, "_cores", lambda: n_cores)


@over(KERNEL_MACHINES)
def test_a_hopeless_kernel_ends_with_advice(model):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 2)), random.integers(2, size=300)
    with pytest.warns(ConvergenceWarning, match="StandardScaler"):
        model.set_params(kernel="poly", degree=7, gamma=4000.0).fit(X, y)
    assert np.isfinite(outputs(model, X)).all()


@contextmanager
def ctrl_c_after(seconds):
    """Both clocks count this process's work, so a busy machine changes nothing."""
    handler = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        start = time.thread_time()
        signal.setitimer(signal.ITIMER_PROF, seconds)
        with pytest.raises(KeyboardInterrupt):
            yield
        assert time.thread_time() - start < seconds + 1
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
    deadline = time.monotonic() + 20
    while _is_working():
        assert time.monotonic() < deadline, "a thread is still spinning"


def _is_working():
    before = time.process_time()
    time.sleep(0.03)
    return time.process_time() - before > 0.003


@pytest.fixture(scope="module")
def long_table():
    random = np.random.default_rng(0)
    return random.integers(0, 50, (400_000, 60), np.uint8).astype(np.float32), random.integers(3, size=400_000)


@needs_timers
@over(EVERY | SEARCHES)
def test_ctrl_c_stops_a_fit(model, long_table):
    set_if_taken(model, n_estimators=100_000, max_iter=10**6, early_stopping=False, max_features=1.0, trials=1000)
    is_one_pass = type(model).__name__ in named("NB", "Ridge", "Linear", "Logistic", "Lasso", "Elastic")
    with ctrl_c_after(0.002 if is_one_pass else 0.25):
        model.fit(*long_table)
    assert not hasattr(model, "n_features_in_")


@needs_timers
@over(EVERY)
def test_ctrl_c_stops_a_prediction(model, long_table):
    X, y = long_table
    set_if_taken(model, n_estimators=100).fit(X[:600], y[:600])
    with ctrl_c_after(0.002):
        for _ in range(20):  # the quickest would finish between two ticks of the timer
            outputs(model, X)
    assert len(outputs(model, X[:5])) == 5


def fingerprint(name):
    """On enough rows that the fit and the prediction use threads."""
    X, y = counts(2500 if name in KERNEL_MACHINES else 12_000 if name in OF_TREES else 60_000, 12)
    X += np.random.default_rng(1).random(X.shape) * (name != "CategoricalNB")
    model = set_if_taken(make(name), n_estimators=4, **{} if name in KERNEL_MACHINES else {"max_iter": 6})
    return hashlib.sha256(outputs(model.fit(X, y), X).tobytes()).hexdigest()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", sorted(EVERY))
def test_one_seed_gives_the_same_bits_on_any_threads(name, set_cores):
    results = set()
    for n_cores in (1, 2, 5):
        set_cores(n_cores)
        results.add(fingerprint(name))
    assert len(results) == 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.*fork:DeprecationWarning")
def test_eight_callers_at_once_and_a_forked_child_get_the_same_results(set_cores):
    set_cores(2)
    names = sorted(EVERY)
    expected = list(map(fingerprint, names))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fingerprint, np.repeat(names, 2).tolist())) == np.repeat(expected, 2).tolist()
    if sys.platform == "linux":  # Windows has no fork, and macOS's own libraries do not survive one
        with multiprocessing.get_context("fork").Pool(1) as child:
            assert child.map_async(fingerprint, names).get(timeout=300) == expected


@pytest.fixture
def helpers_asked(monkeypatch):
    asked, running = [0], threads._Pool.running
    monkeypatch.setattr(threads._Pool, "running", lambda pool, work, n: asked.append(n) or running(pool, work, n))
    return asked


@over(ALL)
def test_a_parallel_grid_search_or_a_quota_of_one_core_starts_no_threads(model, set_cores, helpers_asked):
    set_cores(8)
    with joblib.parallel_config("threading"):
        options = {"scoring": lambda fitted, X, y: outputs(fitted, X).mean(), "refit": False, "error_score": "raise"}
        GridSearchCV(model, {}, cv=2, n_jobs=2, **options).fit(*counts(200))
    set_cores(1)
    X, y = counts(3000)
    outputs(model.fit(X, y), X)
    assert max(helpers_asked) == 0


def test_every_kernel_is_in_the_cache_that_survives_races_and_damage(warmed_up):
    assert len(warmed_up) > 50
    assert all(isinstance(kernel._disk_cache, KernelCache) for kernel in warmed_up)


def test_a_tree_100_000_levels_deep(tmp_path):
    """Every tree learner grows, stores and walks its trees with this one's code, and this fit takes 5e9 steps."""
    X, y = np.arange(100_001.0)[:, None], np.arange(100_001) % 2
    soop.save(make("DecisionTreeClassifier").fit(X, y), tmp_path / "deep.soop")
    tree = pickle.loads(pickle.dumps(soop.load(tmp_path / "deep.soop")))
    np.testing.assert_array_equal(tree.predict(X[::999]), y[::999])
    assert tree.feature_importances_.tolist() == [1]
    assert tree.get_depth() == 100_000
    assert tree.decision_path(X[[0, 50_000, -1]]).sum(axis=1).max() == 100_001
    assert soop.tree.export_text(tree, max_depth=None).count("\n") > 200_000
    assert soop.tree.export_graphviz(tree).count("->") == 200_000


MOST_GROWTH = (500_000, 500, 1)  # bytes, objects, threads


def _holdings():
    gc.collect()
    return np.array([psutil.Process().memory_info().rss, sys.getallocatedblocks(), threading.active_count()])


@over(
    named("Classifier", "Logistic", "Ridge", "Lasso", "GaussianNB", "Multinomial") - named("Extra")
    | {"SVC", "LinearSVC"}
)
def test_a_thousand_fits_leak_neither_memory_nor_threads(model):
    X, y = counts(90)
    set_if_taken(model, n_estimators=2, n_jobs=2, **{"max_iter": 2} if "Hist" in type(model).__name__ else {})

    def fit_many(n_fits):
        for number in range(n_fits):  # of changing sizes, which a cache keyed by shape would collect
            model.fit(X[: 50 + number % 40], y[: 50 + number % 40]).predict(X)

    def growth(n_fits):
        before = _holdings()
        fit_many(n_fits)
        return _holdings() - before

    fit_many(100)
    # A leak shows in every batch, while the allocator and the interpreter's own caches settle.
    assert any((growth(1000) < MOST_GROWTH).all() for _ in range(3))
