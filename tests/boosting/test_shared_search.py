"""Threads that share the features of a node must grow the very trees that one thread does."""

import numpy as np
import pandas as pd
import pytest

from soop.engine.cart import builder, pooled
from soop.ensemble import AdaBoostClassifier, AdaBoostRegressor, GradientBoostingClassifier, GradientBoostingRegressor
from soop.ensemble.adaboost.base import BaseAdaBoost
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor

MODELS = [
    GradientBoostingRegressor(),
    GradientBoostingRegressor(loss="huber", subsample=0.7, min_samples_leaf=30),
    GradientBoostingRegressor(max_leaf_nodes=6, max_depth=None, min_weight_fraction_leaf=0.05),
    GradientBoostingClassifier(min_impurity_decrease=1e-4, ccp_alpha=1e-4),
    AdaBoostClassifier(learning_rate=2),
    AdaBoostClassifier(DecisionTreeClassifier(max_depth=3, criterion="entropy", class_weight="balanced")),
    AdaBoostRegressor(DecisionTreeRegressor(max_depth=2, criterion="absolute_error")),
    AdaBoostRegressor(DecisionTreeRegressor(max_depth=3, monotonic_cst=[1, -1] + [0] * 10)),
]


def awkward_table(seed, with_gaps=True):
    """Its twin, mirrored and constant columns make ties, which only the order of drawing may break."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, 1500))
    X = pd.DataFrame({"a": a, "b": b, "twin": a, "mirror": -a, "coarse": a.round(), "sign": a > 0, "one": 1.0})
    X["gaps"] = np.where(with_gaps & (rng.random(len(a)) < 0.2), np.nan, c)
    X["zeros"], X["noise"] = c * (c > 1), rng.random(len(a))
    X["few"], X["many"] = (pd.Categorical(rng.integers(0, n, len(a))) for n in (5, 60))
    y = np.sign(a) - b * (c > 0) + X["few"].cat.codes % 2 + X["many"].cat.codes % 3 / 2 + rng.normal(size=len(a)) / 4
    return X, y.to_numpy()


@pytest.fixture
def nodes_on(monkeypatch):
    """Fit on that many threads, whatever the machine has, and check that the pool had them."""
    pools, create = [], pooled.PooledBuilder.__init__
    monkeypatch.setattr(pooled, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(pooled, "_MIN_SHARED_WORK", 1)
    monkeypatch.setattr(pooled.PooledBuilder, "__init__", lambda *args: pools.append(args[-1]) or create(*args))

    def fit(n_threads, model, X, y, n_rounds=6, **keywords):
        for module in ("soop.ensemble.boosting.classic", "soop.engine.boosting.adaboost.trees"):
            monkeypatch.setattr(f"{module}.thread_count", lambda: n_threads)
        pools.clear()
        model.set_params(n_estimators=n_rounds, random_state=0)
        model.fit(X, y > 0 if hasattr(model, "predict_proba") else y, **keywords)
        assert [pool.n_threads for pool in pools] == [n_threads] * (n_threads > 1)
        trees = (model._trees if isinstance(model, BaseAdaBoost) else model._model.fitted).trees
        return trees.nodes.tobytes(), trees.categories.tobytes()

    return fit


@pytest.mark.parametrize("index", range(len(MODELS)))
def test_any_number_of_threads_grows_the_same_trees(nodes_on, index):
    model = MODELS[index]
    X, y = awkward_table(index, with_gaps="monotonic_cst" not in repr(model))
    assert nodes_on(1, model, X, y) == nodes_on(2, model, X, y) == nodes_on(4, model, X, y)


def test_the_first_of_several_perfect_splits_is_kept(nodes_on):
    X, _ = awkward_table(0)
    y = np.sign(X["a"].to_numpy())
    assert nodes_on(1, GradientBoostingRegressor(), X, y) == nodes_on(3, GradientBoostingRegressor(), X, y)


def test_pausing_between_small_batches_changes_nothing(nodes_on, monkeypatch):
    X, y = awkward_table(1)
    expected = nodes_on(1, GradientBoostingRegressor(), X, y)
    monkeypatch.setattr(builder, "_WORK_PER_CALL", 7)
    monkeypatch.setattr(pooled, "_NANOSECONDS_PER_BATCH", 0)
    assert nodes_on(2, GradientBoostingRegressor(), X, y) == expected


@pytest.mark.parametrize("seed", range(3))
def test_nodes_that_are_all_but_pure_by_weight_split_alike(nodes_on, seed):
    X = np.random.default_rng(seed).normal(size=(4000, 10))
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), learning_rate=3)
    assert nodes_on(1, model, X, X[:, 0] + X[:, 1], 100) == nodes_on(2, model, X, X[:, 0] + X[:, 1], 100)


def test_a_monitor_that_fails_ends_the_workers_and_a_warm_start_goes_on(nodes_on):
    X, y = awkward_table(2)
    model = GradientBoostingRegressor(warm_start=True)
    nodes_on(2, model, X, y, 3)
    with pytest.raises(ZeroDivisionError):
        nodes_on(2, model, X, y, monitor=lambda *_: 1 / 0)
    assert nodes_on(2, model, X, y) == nodes_on(1, GradientBoostingRegressor(), X, y)
