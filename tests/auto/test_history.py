import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import make_scorer, mean_absolute_error, mean_squared_error

import soop
from soop import AutoClassifier, AutoRegressor
from soop.auto.search.trials import CrossValidator

MODELS = ["linear", "tree", "boosting", "voting"]


def table(seed=0, towns=("Seoul", "Busan"), n_rows=300):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(n_rows, 2)), columns=["a", "b"]).assign(
        town=generator.choice(towns, n_rows)
    )
    return X, X.a + X.a * X.b + 4 * (X.town == "Jeju") + 0.3 * generator.normal(size=n_rows)


def trials_of(model):
    board = model.leaderboard_.query("family not in ('baseline', 'voting') and validation == validation")
    return {(row.learner, row.settings): row.weight for row in board.itertuples()}


@pytest.fixture
def saved(tmp_path):
    soop.save(AutoRegressor(models=MODELS, trials=6).fit(*table()), tmp_path / "model.soop")
    return soop.load(tmp_path / "model.soop")


@pytest.fixture
def runs(monkeypatch):
    plans, run = [], CrossValidator.run
    monkeypatch.setattr(CrossValidator, "run", lambda self, plan, *rest: plans.append(plan) or run(self, plan, *rest))
    return plans


def test_a_warm_start_adds_trials_and_keeps_the_earlier_ones(saved, runs):
    before, best = trials_of(saved), saved.leaderboard_.validation[0]
    saved.set_params(warm_start=True, trials=3).fit(*table())
    assert before.keys() < trials_of(saved).keys()
    assert len(trials_of(saved)) == 9
    assert len(runs) < 1 + 9, "every earlier trial ran again"
    assert saved.leaderboard_.model.is_unique
    assert saved.leaderboard_.validation[0] <= best * 1.001
    assert len(trials_of(saved.fit(*table()))) == 12
    assert len(trials_of(saved.set_params(warm_start=False).fit(*table()))) == 3


def test_a_short_limit_does_not_make_a_warm_start_worse(saved):
    before, recipe = saved.assessment_.score, {key for key, weight in trials_of(saved).items() if weight}
    saved.set_params(warm_start=True, trials=None, time_limit=1e-4).fit(*table())
    assert any(note.startswith("The time limit is") for note in saved.notes_)
    assert recipe <= trials_of(saved).keys()
    assert saved.assessment_.score < 1.2 * before


def test_a_warm_start_on_other_rows_keeps_no_score_of_the_earlier_rows(saved):
    X, y = table(1)
    saved.set_params(warm_start=True, trials=2).fit(X, 1000 * y)
    assert saved.leaderboard_.validation.min() > 100


def test_a_warm_start_keeps_no_score_of_other_cells_or_of_another_scorer():
    X, y = table()
    model = AutoRegressor(models="linear", trials=3, warm_start=True).fit(X, y)
    assert model.set_params(trials=1).fit(X.assign(a=X.b[::-1].to_numpy()), y).leaderboard_.r2.max() < 0.1
    model = AutoRegressor(models="linear", trials=3, warm_start=True)
    model.set_params(metric=make_scorer(mean_absolute_error, greater_is_better=False)).fit(X, 100 * y)
    model.set_params(metric=make_scorer(mean_squared_error, greater_is_better=False), trials=1).fit(X, 100 * y)
    assert model.leaderboard_.validation.max() < -1000


def test_a_refit_learns_from_no_column_that_was_left_out():
    X, y = table()
    model = AutoRegressor(models="linear", trials=1).fit(X.assign(flag=0, user_id=7 * X.index + 500), y)
    model.refit(X.assign(flag=X.index % 2, user_id=X.index % 5), y)
    assert [each.column.name for each in model.encoder_.features_] == ["a", "b", "town"]


def test_a_refit_fits_the_same_recipe_to_new_rows(saved, runs):
    recipe = {key: weight for key, weight in trials_of(saved).items() if weight}
    X, y = table(1, ("Seoul", "Busan", "Jeju"), 400)
    assert saved.refit(X.assign(extra=y)[["extra", "town", "b", "a"]], y) is saved
    assert {key: weight for key, weight in trials_of(saved).items() if weight} == pytest.approx(recipe)
    assert len(runs) <= 2 + len(recipe)
    assert (saved.n_rows_, len(saved.oof_predictions_)) == (400, 400)
    X, y = table(2, ("Seoul", "Busan", "Jeju"))
    assert np.abs(saved.predict(X) - y).mean() < 0.7
    assert saved.predict_interval(X).shape == (300, 2)


def test_a_refit_keeps_a_threshold_and_takes_arrays():
    X, y = table()
    model = AutoClassifier(models="linear", trials=2).fit(X[["a", "b"]].to_numpy(), y > 0)
    model.threshold_ = 0.2
    assert model.refit(X[["a", "b"]].to_numpy(), y < 0).threshold_ == pytest.approx(0.2)
    assert model.predict([[-3.0, 0.0]]).tolist() == [True]


def test_a_refit_that_fails_leaves_the_model_as_it_was(saved):
    X, y = table()
    before = saved.predict(X)
    with pytest.raises(ValueError, match="no column 'b'"):
        saved.refit(X.drop(columns="b"), y)
    assert (saved.predict(X) == before).all()
    with pytest.raises(NotFittedError):
        AutoRegressor().refit(X, y)
