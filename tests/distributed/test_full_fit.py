"""The search on a table that stays on the workers. The sizes are shrunk so that some thousand rows count as large."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import soop as library
from soop import AutoClassifier, AutoRegressor
from soop.auto.large import delivery, holdout, sample, table
from soop.auto.problem import EncodedRows, Problem
from soop.auto.search.portfolio import BOOSTER
from soop.distributed import fit, full_fit
from soop.distributed.encoded_table import EncodedTable
from tests.cli.conftest import soop  # noqa: F401

N, CUTS = 6000, [1500, 1500, 2500, 4000]
QUICK = {"models": ["boosting", "voting"], "trials": 1, "cv": 2}


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(table, "GATHERED_BYTES", 0)
    monkeypatch.setattr(table, "CLUSTER_SAMPLE_BYTES", 0)
    monkeypatch.setattr(sample, "MIN_ROWS", 600)
    # Each split is a round trip between the workers.
    monkeypatch.setitem(BOOSTER.start, "leaves", 3)
    monkeypatch.setitem(BOOSTER.start, "rate", 0.5)
    monkeypatch.setitem(BOOSTER.start, "columns", 1.0)
    recipe_for = full_fit.recipe_for
    monkeypatch.setattr(full_fit, "recipe_for", lambda *given: recipe_for(*given).changed(rounds=12))


@pytest.fixture
def scored(monkeypatch):
    """The positions of the rows that were predicted, for each part."""
    found, predict = {}, EncodedTable.predict

    def recorded(self, part, *more):
        result = predict(self, part, *more)
        found.setdefault(part, []).append(result.positions)
        return result

    monkeypatch.setattr(EncodedTable, "predict", recorded)
    return found


def shops(n_rows=N, seed=0, bias=0.0):
    """The sample has too few rows of each shop to learn its effect."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(1).normal(0, 1.5, 200)
    shop, x = random.integers(200, size=n_rows), random.normal(size=n_rows)
    y = random.random(n_rows) < expit(x + effects[shop] + bias)
    return pd.DataFrame({"x": x, "shop": [f"s{each}" for each in shop]}), y


def test_all_rows_beat_the_sample_and_a_killed_worker_changes_nothing(spread, scored, rounds_until_killed, tmp_path):
    (X, y), (X_new, y_new) = shops(), shops(seed=1)
    X.loc[N - 5 : N - 3, "shop"] = "late and rare"
    model = fit(AutoClassifier(split="random", **QUICK), spread(X, CUTS), spread(pd.Series(y), [3000]))
    booster, found = model.members_[0], model.assessment_
    assert (booster.n_rows, model.n_rows_, model.classes_.dtype) == (N, N, bool)
    assert "late and rare" in model.encoder_.features_[1].terms
    alone = AutoClassifier(split="random", **QUICK).fit(X.iloc[model.sample_rows_], y[model.sample_rows_])
    assert log_loss(y_new, model.predict_proba(X_new)) < log_loss(y_new, alone.predict_proba(X_new)) - 0.02
    assert found.low < log_loss(y_new, model.predict_proba(X_new)) < found.high

    (held,), (validated,) = scored[holdout.HOLDOUT], scored[holdout.VALIDATION]
    assert len({*held, *validated, *model.sample_rows_}) == len(held) + len(validated) + len(model.sample_rows_)
    rows = model.holdout_
    assert rows.model.members_[0].n_rows == N - len(held) - len(validated)
    assert found.score == pytest.approx(log_loss(y[held], rows.model.predict_proba(X.iloc[held])))
    assert model.oof_predictions_.shape == (len(model.sample_rows_), 2)
    library.save(model, tmp_path / "model.soop")
    assert_array_equal(library.load(tmp_path / "model.soop").predict_proba(X_new), model.predict_proba(X_new))

    rounds = rounds_until_killed(3)
    again = fit(AutoClassifier(split="random", **QUICK), spread(X, [1000, 2000, 3000]), y)
    assert rounds()[:6] == [0, 1, 2, 3, 3, 4]
    assert_array_equal(again.predict_proba(X_new), model.predict_proba(X_new))


def test_a_rare_class_biases_neither_the_probabilities_nor_the_score(spread, monkeypatch):
    monkeypatch.setattr(holdout, "SCORED_ROWS", 300)
    monkeypatch.setattr(sample, "MIN_ROWS", 800)  # All rare rows are then drawn, so each part gets its exact share.
    (X, y), (X_new, y_new) = shops(bias=-4.5), shops(4 * N, seed=1, bias=-4.5)
    model = fit(AutoClassifier(**QUICK), spread(X[["x"]].to_numpy(), CUTS), y)
    assert y[model.sample_rows_].mean() > 4 * y.mean()
    assert model.holdout_.y.mean() > 1.5 * y.mean()
    assert np.average(model.holdout_.y, weights=model.holdout_.weights) == pytest.approx(y.mean(), rel=0.3)
    predicted = model.predict_proba(X_new[["x"]].to_numpy())
    assert predicted[:, 1].mean() == pytest.approx(y.mean(), rel=0.2)
    assert model.assessment_.score == pytest.approx(log_loss(y_new, predicted), rel=0.25)


def test_free_text_with_a_rare_class_keeps_the_model_of_the_sample(spread):
    words = np.random.default_rng(0).choice([f"word{each}" for each in range(300)], (2000, 8))
    X, y = pd.DataFrame({"review": list(map(" ".join, words))}), np.arange(2000) % 70 == 0
    model = fit(AutoClassifier(split="random", **QUICK), spread(X, [1000]), y)
    assert "none is left for a booster" in model.notes_[-1]
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)


def test_duplicates_that_the_sample_does_not_show_stay_on_one_side(spread, scored, monkeypatch):
    X, y = shops(N // 2)
    X, y, choose_rule = pd.concat([X, X], ignore_index=True), np.r_[y, y], full_fit.choose_rule

    def blind(problem, plan, dataset, *more):
        return choose_rule(problem, plan, dataset._replace(duplicates=None), *more)

    monkeypatch.setattr(full_fit, "choose_rule", blind)
    fit(AutoClassifier(split="random", **QUICK), spread(X, CUTS), y)
    (held,) = scored[holdout.HOLDOUT]
    assert {*held} == {*(held + N // 2) % N}


def test_groups_and_time_are_kept_apart(spread, scored):
    X, _ = shops()
    y, groups, days = 2 * X.x + np.random.default_rng(0).normal(size=N), np.arange(N) % 40, np.arange(N) // 10
    order = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), name="day")
    model = fit(AutoRegressor(**QUICK), spread(X, CUTS), y, np.arange(N) % 7, groups=groups, order=spread(order, [99]))
    (held,), (validated,) = scored[holdout.HOLDOUT], scored[holdout.VALIDATION]
    assert days[model.sample_rows_].max() < days[validated].min() <= days[validated].max() < days[held].min()
    parts = [set(groups[rows]) for rows in (model.sample_rows_, validated, held)]
    assert len(set.union(*parts)) == sum(map(len, parts))
    assert model.n_rows_ == np.count_nonzero(np.arange(N) % 7)
    assert model.assessment_.periods[-1].end == "2021-08-22"
    low, high = model.predict_interval(X, 0.8).T
    assert 0.65 < np.mean((low <= y) & (y <= high)) < 0.92


@pytest.mark.filterwarnings("ignore::soop.auto.validation.leaks.LeakWarning")
def test_an_entity_that_single_rows_would_hide_gets_both_scores(spread, scored):
    random = np.random.default_rng(0)
    user = random.permutation(N) // 6
    X = pd.DataFrame({"user_id": [f"u{each}" for each in user], "x": random.normal(size=N)})
    X["height"] = random.normal(size=N)[user]
    y = X.x + 2 * random.normal(size=N)[user] + 0.3 * random.normal(size=N)
    model = fit(AutoRegressor(**QUICK), spread(X, CUTS), y)
    assert model.entity_ == "user_id"
    assert not set(user[scored[holdout.HOLDOUT][0]]) & set(user[model.sample_rows_])
    assert model.assessment_.score > 1.9 > 1.5 > model.assessment_.alternatives[0].score
    assert np.std(model.predict(X) - y) < 1.5


@pytest.mark.filterwarnings("ignore::soop.auto.validation.leaks.LeakWarning")
def test_a_booster_that_validates_worse_is_left_out(spread):
    X = np.random.default_rng(0).normal(size=(N, 3))
    model = fit(AutoRegressor(models=["linear", "boosting"], trials=2, cv=2), spread(X, CUTS), X.sum(axis=1))
    assert model.best_name_ == "linear"
    assert max(member.n_rows for member in model.members_) < 700
    assert "is left out" in model.notes_[-1]


def test_what_cannot_work_is_refused_by_name(spread):
    X, y = shops(900)
    frame, earlier = spread(X, [400]), AutoClassifier(models="linear", trials=1, warm_start=True).fit(X, y)
    for estimator, target, more, message in [
        (AutoClassifier(cv=KFold()), y, {}, "cv cannot be a splitter"),
        (earlier, y, {}, "warm_start"),
        (AutoClassifier(), y, {"X_test": frame}, "X_test must be in memory"),
        (AutoClassifier(), y[1:], {}, "X has 900, y has 899"),
        (AutoRegressor(), np.r_[y[1:], np.nan], {}, "(?s)y contains NaN.*rows 400 to 899"),
        (AutoRegressor(metric="rmsle"), np.r_[y[1:], -1], {}, "never negative"),
        (AutoClassifier(), y, {"groups": np.arange(900) % 4}, "needs 5 separate groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(estimator, frame, target, **more)


def test_the_command_learns_from_a_folder(soop, cluster):  # noqa: F811
    X, y = shops()
    rows = X.assign(label=np.where(y, "yes", "no"), price=np.arange(N) % 9, id=np.arange(N))
    files = {
        "year=2020/a": rows[:2000],
        "year=2020/empty": rows[:0][["x"]],
        "year=2021/a": rows[2000:4000].astype({"price": float}).iloc[:, ::-1],
        "year=2021/b": rows[4000:5900].drop(columns="price"),
        "year=__HIVE_DEFAULT_PARTITION__/unlabelled": rows[5900:].assign(label=None),
    }
    for name, part in files.items():
        (path := Path(f"parts/{name}.parquet")).parent.mkdir(parents=True, exist_ok=True)
        part.to_parquet(path, index=False)
    line = "train parts --target label --split random --models boosting --trials 1 --cv 2 --out run"
    printed = soop(f"{line} --scheduler {cluster.scheduler_address}")
    for said in ("Read parts: 6,000 rows, 6 columns", "Left out 100 rows", "lacks 'price'", "Chose boosting on all"):
        assert said in printed
    assert "could not" not in printed
    summary = json.loads(Path("run/summary.json").read_text())
    assert (summary["rows"], summary["rows_learned"]) == (5900, 5900)
    soop.train("train.csv --target label --out plain")
    assert sorted(path.name for path in Path("run").iterdir()) == sorted(path.name for path in Path("plain").iterdir())
    out_of_fold = pd.read_csv("run/oof_predictions.csv")
    assert_array_equal(out_of_fold["id"], out_of_fold["row"] - 1)
    assert "--target takes one column" in soop.fails(
        f"train parts --target label,x --scheduler {cluster.scheduler_address}"
    )


def test_the_booster_gets_the_share_that_validates_best():

    problem, y = Problem(0, "rmse", 1, 0), np.zeros(4)
    rows, errors = EncodedRows(np.empty((4, 0)), y, None), np.array([[1.0], [1], [-1], [-1]])
    shares = [
        delivery.booster_share(problem, rows, errors, factor * errors, blends=blends)
        for factor, blends in ((0.5, True), (2, True), (-4, True), (-4, False))
    ]
    assert_allclose(shares, [1, 0, 0.2, 0])
