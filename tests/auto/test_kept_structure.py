"""The score and the recipe still follow the table's structure under `cv`, a refit and `resume`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold

import soop
from soop import AutoRegressor

QUICK = {"models": "linear", "trials": 1}


def shops():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"shop": 100 + generator.integers(40, size=600), "price": generator.normal(size=600)})
    return X, 3 * generator.normal(size=140)[X.shop] - X.price + generator.normal(size=600)


def days():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"d": pd.date_range("2020-01-01", periods=300), "x": generator.normal(size=300)})
    return X, X.x + generator.normal(size=300)


def test_entities_are_found_beside_a_splitter():
    X, y = shops()
    model = AutoRegressor(cv=list(GroupKFold().split(X, y, X.shop)), **QUICK).fit(X, y)
    assert model.assessment_.scope == "for new values of 'shop'"
    assert not set(X.shop[model.holdout_.rows]) & set(X.shop.drop(model.holdout_.rows))


@pytest.mark.parametrize("n_folds", [2, 5])
def test_the_holdout_follows_folds_of_groups_that_no_column_shows(n_folds):
    generator, groups = np.random.default_rng(0), np.arange(600) % 40
    X = generator.normal(size=(40, 4))[groups] + 0.02 * generator.normal(size=(600, 4))
    y = 3 * generator.normal(size=40)[groups] + generator.normal(size=600)
    model = AutoRegressor(cv=list(GroupKFold(n_folds).split(X, y, groups)), models="tree", trials=1).fit(X, y)
    assert len(set(groups[model.holdout_.rows])) <= 40 / n_folds
    assert model.assessment_.score > 2
    assert model.refit(X, y).assessment_.score > 2


def test_a_time_that_is_found_keeps_its_windows_beside_a_splitter():
    X, y = days()
    model = AutoRegressor(cv=KFold(3, shuffle=True, random_state=0), **QUICK).fit(X[:250], y[:250], X_test=X[250:])
    assert model.split_ == "time"
    assert any("forward windows" in note for note in model.notes_)


def test_a_refit_keeps_a_time_that_a_test_table_showed():
    X, y = days()
    model = AutoRegressor(**QUICK).fit(X[:250], y[:250], X_test=X[250:]).refit(X, y)
    assert (model.split_, model.order_, model.assessment_.alternatives) == ("time", "d", ())


def test_a_refit_keeps_groups_that_are_a_column():
    X, _ = shops()
    y = X.price + np.random.default_rng(1).normal(size=600)
    model = AutoRegressor(**QUICK).fit(X, y, groups=X.shop).refit(X, y)
    assert (model.split_, model.entity_) == ("group", "shop")


@pytest.mark.parametrize("name", ["groups", "order"])
def test_a_refit_needs_other_groups_and_orders_again(name):
    X, y = days()
    given = {name: np.arange(300) // 10}
    model = AutoRegressor(**QUICK).fit(X, y, **given)
    with pytest.raises(ValueError, match=f"refit needs {name}="):
        model.refit(X, y)
    assert model.refit(X, y, **given).split_ != "random"


def test_a_resumed_run_keeps_its_holdout():
    X, y = days()
    table = X.assign(y=y)
    run = soop.train(table, "y", seed=3, split="random", **QUICK)
    for change in ({"seed": 0}, {"seed": 4}, {"split": "auto"}, {"order": "d"}):
        with pytest.raises(ValueError, match="in the holdout"):
            soop.train(table, resume=run, **change)
    assert soop.train(table, resume=run, split="random").summary["seed"] == 3


@pytest.mark.parametrize("n_shops", [5, 40])
def test_a_named_group_keeps_what_a_known_value_tells(n_shops):
    X, y = shops()
    table = X.assign(y=y)[X.shop < 100 + n_shops]
    run = soop.train(table, "y", group="shop", **QUICK)
    assert run.model.assessment_.scope == "for new values of 'shop'"
    assert (run.predict(table) - table.y).std() < 1.2
    without = soop.train(table, "y", group="shop", drop="shop", **QUICK)
    assert (without.summary["split"], len(without.predict(table[["price"]]))) == ("group", len(table))
