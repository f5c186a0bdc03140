import _thread
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import make_classification

from soop.engine.exact import grower
from soop.ensemble import RandomForestClassifier
from soop.model.trees import predict
from soop.tree import DecisionTreeClassifier

X, y = make_classification(3000, 10, random_state=0)


def fingerprint(_=None):
    return RandomForestClassifier(12, n_jobs=2, random_state=0).fit(X, y).predict_proba(X).tobytes()


def test_eight_threads_fit_and_predict_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(fingerprint, range(16))) == {fingerprint()}


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_then_fork_then_fit():
    expected = fingerprint()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fingerprint).get(timeout=120) == expected


@pytest.mark.parametrize("parameters", [{}, {"max_leaf_nodes": 40}], ids=str)
def test_pausing_at_every_step_changes_nothing(monkeypatch, parameters):
    forest = RandomForestClassifier(2, random_state=0, **parameters)
    expected = forest.fit(X[:500], y[:500]).predict_proba(X)
    monkeypatch.setattr(grower, "_WORK_PER_CALL", 7)
    monkeypatch.setattr(predict, "_STEPS_PER_CALL", 7)
    monkeypatch.setattr(predict, "_SPREAD_VALUES", 7000)
    np.testing.assert_array_equal(forest.fit(X[:500], y[:500]).predict_proba(X), expected)
    np.testing.assert_array_equal(forest.predict_proba(csr_matrix(X)), expected)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), RandomForestClassifier(8, bootstrap=False, n_jobs=2)])
def test_ctrl_c_stops_a_fit_that_would_take_hours_and_leaves_nothing_running(model, monkeypatch):
    calls, grow = [], grower.grow

    def counted(*args):
        calls.append(threading.get_ident())
        if len(calls) == 6:
            _thread.interrupt_main()
        return grow(*args)

    monkeypatch.setattr(grower, "grow", counted)
    rows = np.arange(2_000_000)
    with pytest.raises(KeyboardInterrupt):
        model.fit(rows[:, None] * 1.0, rows % 2)
    time.sleep(0.3)
    assert len(calls) < 30
    assert not hasattr(model, "n_features_in_")
