"""Inputs on which other libraries go wrong."""

import _thread
import errno
import gc
import os
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numba.core.event import install_recorder
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from soop.engine.svm import decomposition
from soop.svm import SVC, SVR, NuSVC, NuSVR, warmup
from tests.svm.reference import classes, classifier_violation, curve, sparse_classes

pytestmark = pytest.mark.filterwarnings("error")

MODELS = [SVC, NuSVC, SVR, NuSVR]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_offset_changes_nothing(kernel):
    X, y = classes(2100)
    model = SVC(kernel=kernel, gamma=0.2, tol=1e-7)
    expected = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(X + 1e6, y).decision_function(X + 1e6), expected, atol=1e-5)


@pytest.mark.parametrize(("kernel", "gamma"), [("linear", 1.0), ("rbf", "scale"), ("rbf", 1e-5), ("poly", "scale")])
def test_scales_far_apart_get_the_float64_answer(kernel, gamma):
    X, y = classes(2100)
    X *= np.logspace(-3, 5, 6)
    model = SVC(kernel=kernel, gamma=gamma).fit(X, y)
    assert classifier_violation(model, X, y) <= 1e-3
    on_margin = model.support_[np.abs(model.dual_coef_[0]) < 1]
    assert_allclose(model.decision_function(X[on_margin]), 2 * y[on_margin] - 1, atol=1e-3)


def test_close_rows_stay_apart_beside_distant_ones():
    rng = np.random.default_rng(0)
    X = rng.choice([0, 1e9, 2e9], size=(400, 1)) + rng.normal(size=(400, 1))
    y = (X[:, 0] - np.round(X[:, 0], -8)) > 0
    model = SVC(gamma=1).fit(X, y)
    assert classifier_violation(model, X, y) <= 1e-3
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("model", MODELS)
def test_bad_input_is_named(model):
    X, y = classes(20)
    with pytest.raises(ValueError, match="too large"):
        model().fit(X * 1e300, y)
    with pytest.raises(ValueError, match="square"):
        model(kernel="precomputed").fit(X, y)
    with pytest.raises(ValueError, match="shape"):
        model(kernel=lambda left, right: left).fit(X, y)


def test_one_class_is_refused():
    X, y = classes(20)
    with pytest.raises(ValueError, match="1 class"):
        SVC().fit(X, np.zeros(20))
    with pytest.raises(ValueError, match="same class"):
        SVC().fit(X, y, y)


@pytest.mark.parametrize("model", MODELS)
def test_rows_of_weight_zero_are_left_out(model):
    X, y = classes(150)
    kept = np.arange(150) % 3 > 0
    weighted = model(gamma=0.2).fit(X, y, kept)
    assert_array_equal(X[weighted.support_], weighted.support_vectors_)
    assert kept[weighted.support_].all()
    assert_allclose(weighted.dual_coef_, model(gamma=0.2).fit(X[kept], y[kept]).dual_coef_, atol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian"])
def test_any_layout_gives_the_same_bits_and_compiles_nothing(kernel, monkeypatch):
    for step in warmup.STEPS:
        step()
    X, y = classes(2100, n_classes=2 + (kernel == "poly"))
    X = np.round(4 * X)
    X.flags.writeable = y.flags.writeable = False
    forms = [np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.astype(np.float32), X.astype(np.int16)]
    forms += [pd.DataFrame(X).astype("Int64"), *[sparse.coo_array(X)] * (kernel != "linear")]
    monkeypatch.setattr("soop.runtime.parallel.threads._cores", lambda: 2)
    with install_recorder("numba:compile") as compilations:
        expected = SVC(kernel=kernel, C=0.1).fit(X, y).decision_function(X)
        for form in forms:
            assert_array_equal(SVC(kernel=kernel, C=0.1).fit(form, y).decision_function(form), expected)
        X, y = sparse_classes(300)
        SVR(kernel=kernel).fit(X, y).predict(X)
    assert not compilations.buffer


@pytest.mark.parametrize(
    "model",
    [SVC(kernel="poly", degree=7, gamma=4000.0), SVC(kernel="linear", C=np.inf), NuSVC(kernel="linear", nu=0.05)],
)
def test_a_hopeless_fit_ends_with_advice(model):
    X, y = classes(300, 2, flip_y=0.5)
    with pytest.warns(ConvergenceWarning, match="StandardScaler"):
        model.fit(X, y)
    assert model.fit_status_ == 1
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize("seed", range(40))
def test_absurd_magnitudes_give_a_finite_model_or_a_clear_error(seed):
    warnings.simplefilter("ignore", ConvergenceWarning)
    rng = np.random.default_rng(seed)
    X, y = classes(rng.choice([12, 300]), 3, seed=seed)
    X *= 10.0 ** rng.choice([-200, -20, 0, 20, 74, 149], 3)
    model = MODELS[seed % 4](kernel=["linear", "poly", "rbf", "sigmoid"][seed // 4 % 4], max_iter=20_000)
    model.set_params(gamma=["scale", 0.0, 1.0][seed % 3], degree=rng.integers(3))
    if hasattr(model, "C"):
        model.C = 10.0 ** rng.choice([-300, 0, 30, 300])
    try:
        outcome = np.isfinite(model.fit(X, y).dual_coef_).all()
    except ValueError as error:
        outcome = "too large" in str(error)
    assert outcome


@pytest.mark.parametrize("max_iter", [0, 2, 100])
def test_max_iter_bounds_the_steps(max_iter):
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}"):
        model = SVC(max_iter=max_iter).fit(*classes(2500, n_classes=3))
    assert_array_equal(model.n_iter_, [max_iter] * 3)


@pytest.mark.parametrize("n_classes", [2, 8])
def test_ctrl_c_stops_a_fit_at_the_next_call(n_classes, monkeypatch):
    X, y = classes(20_000, n_classes=n_classes)
    run_rounds, calls = decomposition.run_rounds, []

    def interrupting(*args):
        calls.append(threading.current_thread() is threading.main_thread())
        if calls[-1] and sum(calls) == 2:
            calls.clear()
            _thread.interrupt_main()
        return run_rounds(*args)

    monkeypatch.setattr(decomposition, "run_rounds", interrupting)
    model = SVC(C=100)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert len(calls) <= 2 * os.cpu_count()
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_verbose_shows_progress(capsys):
    SVR(verbose=True).fit(*curve(100))
    assert "steps" in capsys.readouterr().err
    SVC(verbose=True).fit(*classes(100, n_classes=4))
    assert "6/6" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(), classes(4000)),
        (SVC(cache_size=4), classes(2400, 110, n_classes=3)),
        (SVC(probability=True, random_state=0), classes(900, n_classes=4)),
        (SVC(), sparse_classes(2100)),
        (SVC(), classes(500, 600)),
        (NuSVR(), curve(2500)),
    ],
)
def test_threads_do_not_change_the_bits(model, data, monkeypatch):
    results = []
    for n_threads in (1, 2, 5):
        monkeypatch.setattr("soop.runtime.parallel.threads._cores", lambda n_threads=n_threads: n_threads)
        fitted = clone(model).fit(*data)
        results.append(getattr(fitted, "predict_proba", getattr(fitted, "decision_function", fitted.predict))(data[0]))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_concurrent_callers_share_a_sparse_model():
    X, y = sparse_classes(600)
    shared = SVC().fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(shared.decision_function, [X] * 8)), [shared.decision_function(X)] * 8)


def test_cache_size_bounds_the_memory():
    X, y = classes(5000, 110)
    SVC().fit(X[:2000], y[:2000])
    peaks = []
    for cache_size in (1, 41):
        tracemalloc.start()
        SVC(cache_size=cache_size).fit(X, y)
        peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
    assert peaks[0] < 25 + 5 * X.nbytes / 2**20  # the whole kernel matrix would take 190
    assert peaks[1] - peaks[0] < 41


@pytest.mark.parametrize("n_dated", [500, 1900])
def test_unix_times_in_a_sparse_matrix_get_the_float64_answer(n_dated):
    random = np.random.default_rng(0)
    X = random.random((2100, 100)) * (random.random((2100, 100)) < 0.04)
    y = X[:, :50].sum(axis=1) > X[:, 50:].sum(axis=1)
    X[random.permutation(len(X))[:n_dated], 7] = 1.7e9 + random.integers(5, size=n_dated)
    for form in (np.asarray, sparse.csr_array):
        model = SVC(gamma=0.5, tol=1e-5).fit(form(X), y)
        coefficients = sparse.csr_array(model.dual_coef_).toarray()[0]
        expected = np.exp(-0.5 * cdist(X, X[model.support_], "sqeuclidean")) @ coefficients + model.intercept_
        assert_allclose(model.decision_function(form(X)), expected, atol=1e-7)
        assert_array_equal(model.predict(form(X)), expected > 0)
        assert_allclose(abs(expected[model.support_[abs(coefficients) < 1]]), 1, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_probabilities_keep_their_mean_when_decisions_spread_less_than_tol(seed):
    X, y = classes(900, weights=[0.95], class_sep=0.7)
    chances = SVC(C=1e-4, probability=True, random_state=seed).fit(X, y).predict_proba(X)[:, 1]
    assert chances.mean() == pytest.approx(y.mean(), rel=0.4)


def test_a_cache_that_cannot_be_mapped_is_a_memory_error(monkeypatch):
    def refuse(*args, **keywords):
        raise OSError(errno.ENOMEM, "Cannot allocate memory")

    monkeypatch.setattr("soop.engine.svm.kernel_cache.mmap.mmap", refuse)
    with pytest.raises(MemoryError, match="Lower cache_size"):
        SVC().fit(*classes(3000))


@pytest.mark.parametrize("n_classes", [2, 8])
def test_working_memory_is_free_when_fit_returns(n_classes):
    X, y = classes(1500, n_classes=n_classes)
    SVC().fit(X, y)
    gc.disable()
    tracemalloc.start()
    try:
        SVC().fit(X, y)
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert left < peak / 20
