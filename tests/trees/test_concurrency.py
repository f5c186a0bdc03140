import _thread
import threading
import time

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.datasets import make_classification

from soop.engine.cart import builder
from soop.ensemble import RandomForestClassifier
from soop.model.trees import predict
from soop.model.trees.traverse import Traversal
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor
from soop.tree import builder as tree_builder

X, y = make_classification(3000, 10, random_state=0)


@pytest.mark.parametrize("parameters", [{}, {"max_leaf_nodes": 40}], ids=str)
def test_pausing_at_every_step_changes_nothing(monkeypatch, parameters):
    forest = RandomForestClassifier(2, random_state=0, **parameters)
    expected = forest.fit(X[:500], y[:500]).predict_proba(X)
    monkeypatch.setattr(builder, "_WORK_PER_CALL", 7)
    monkeypatch.setattr(predict.THREAD, "traversal", Traversal(scratch=predict.THREAD.traversal.scratch, step_limit=7))
    monkeypatch.setattr(predict.THREAD, "zeros", np.zeros(7000))
    np.testing.assert_array_equal(forest.fit(X[:500], y[:500]).predict_proba(X), expected)
    np.testing.assert_array_equal(forest.predict_proba(csr_matrix(X)), expected)


def test_two_threads_grow_the_tree_that_one_does(monkeypatch):
    steals, steal_subtree, trees = [], builder.CartBuilder.steal_subtree, []
    monkeypatch.setattr(builder.CartBuilder, "steal_subtree", lambda self: steals.append(self) or steal_subtree(self))
    for n_threads in (1, 2):
        monkeypatch.setattr(tree_builder, "thread_count", lambda _, n_threads=n_threads: n_threads)
        trees.append(DecisionTreeClassifier(random_state=0).fit(*make_classification(20_000, random_state=0))._trees)
    assert steals
    assert trees[0].trees.nodes.tobytes() == trees[1].trees.nodes.tobytes()


def test_ctrl_c_does_not_wait_for_a_long_step(monkeypatch):
    is_over, was_told = threading.Event(), []

    def endless(growth, *_):
        _thread.interrupt_main()
        deadline = time.monotonic() + 30
        while not growth.splitter.is_cancelled and time.monotonic() < deadline:
            time.sleep(0.01)
        was_told.append(growth.splitter.is_cancelled)
        is_over.set()

    tree = DecisionTreeRegressor(criterion="absolute_error", random_state=0)
    expected = clone(tree).fit(X[:300], y[:300]).predict(X)
    monkeypatch.setattr(builder, "_LONG_STEP", 0)
    np.testing.assert_array_equal(tree.fit(X[:300], y[:300]).predict(X), expected)
    monkeypatch.setattr(builder, "grow", endless)
    with pytest.raises(KeyboardInterrupt):
        tree.fit(X, y)
    assert is_over.wait(30)
    assert was_told == [True]
