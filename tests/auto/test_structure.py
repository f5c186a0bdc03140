"""Entities, times and leaks are found by evidence, and independent rows are left alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import GroupKFold

import soop
from soop import AutoClassifier, AutoRegressor
from soop.auto.study import Study
from soop.auto.validation.leaks import LeakWarning
from soop.runs import RunWarning

QUICK = {"models": "linear", "trials": 1}


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def shops(n_rows=800, n_shops=40, seed=0):
    """A shop adds 3 to the noise of 1 in the sales, unless it is known."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame({"가게": 100 + generator.integers(n_shops, size=n_rows), "price": generator.normal(size=n_rows)})
    return X, 3 * np.random.default_rng(9).normal(size=999)[X["가게"]] - 4 * X.price + generator.normal(size=n_rows)


def days(n_rows=500):
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"d": pd.date_range("2020-01-01", periods=n_rows), "x": generator.normal(size=n_rows)})
    return X, np.arange(n_rows) / 10 + 3 * (X.d.dt.day_of_week > 4) + X.x + generator.normal(size=n_rows)


def churn(n_rows=800):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(n_rows, 2)), columns=["a", "b"])
    return X, (X.a + 1.5 * generator.normal(size=n_rows) > 1).to_numpy(), generator


@pytest.mark.parametrize("spelled", [lambda ids: ids, lambda ids: "店" + ids.astype(str) + "号店"], ids=["int", "text"])
def test_entities_are_found_and_the_model_serves_known_and_new_ones(spelled, tmp_path, recwarn):
    (X, y), (later, y_later) = shops(), shops(2000, 400, seed=1)
    is_known = later["가게"] < 140
    X, later = (each.assign(가게=spelled(each["가게"])) for each in (X, later))
    soop.save(AutoRegressor(**QUICK).fit(X, y), tmp_path / "model.soop")
    model = soop.load(tmp_path / "model.soop")
    new, (seen,) = model.assessment_, model.assessment_.alternatives
    assert (model.split_, model.entity_, new.scope) == ("group", "가게", "for new values of '가게'")
    assert new.low < rmse(model, later[~is_known], y_later[~is_known]) < min(new.high, 3.4)
    assert seen.low < rmse(model, later[is_known], y_later[is_known]) < min(seen.high, 1.2)
    assert not recwarn.list


def test_both_uses_are_scored_with_the_threshold_that_the_model_has(monkeypatch):
    studies, run = [], Study.run
    monkeypatch.setattr(Study, "run", lambda self, *args, **named: studies.append(self) or run(self, *args, **named))
    X, y = shops()
    model = AutoClassifier(metric="f1", **QUICK).fit(X, y + 3 * X.price > 3, groups=X["가게"])
    (seen,), (_, study) = model.assessment_.alternatives, studies
    truth = study.dataset.y[study.dataset.split.holdout]
    assert seen.score == model.score_predictions(truth, study.holdout_predictions)


def test_a_new_entity_in_one_record_raises_no_warning(recwarn):
    X, y = shops(n_shops=10)
    model = AutoRegressor(**QUICK).fit(X, y, groups=X["가게"])
    assert model.entity_ == "가게"
    model.predict({"가게": 999, "price": 0.0})
    assert not recwarn.list


def test_a_test_table_settles_whether_entities_are_new():
    X, y = shops()
    assert AutoRegressor(**QUICK).fit(X, y, X_test=X.assign(가게=X["가게"] + 40)).split_ == "group"
    known = AutoRegressor(**QUICK).fit(X, y, X_test=X[:200]).assessment_
    assert known.scope == "for values of '가게' seen in training"
    assert known.score < 1.3 < known.alternatives[0].score


def test_the_user_overrules():
    X, y = shops()
    model = AutoRegressor(split="random", **QUICK).fit(X, y)
    assert (model.split_, model.entity_, model.assessment_.alternatives) == ("random", None, ())
    assert AutoRegressor(**QUICK).fit(X, y, order=X.price).entity_ is None
    assert AutoRegressor(**QUICK).fit(X, y, groups=X["가게"]).assessment_.alternatives[0].score < 1.3
    with pytest.raises(ValueError, match="does not go with"):
        model.fit(X, y, groups=X["가게"])
    assert soop.train(X.assign(y=y), "y", split="random", **QUICK).summary["split"] == "random"


def test_measurements_grades_and_idle_dates_are_not_structure():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"hour": generator.integers(24, size=900), "grade": generator.choice(list("ABCDEFGHIJ"), 900)})
    X["born"] = pd.Timestamp("1990-01-01") + pd.to_timedelta(generator.integers(9000, size=900), "D")
    X["weight"] = np.sort(generator.lognormal(size=900))
    y = 3 * np.sin(X.hour / 3) + 3 * (X.grade < "E") + X.weight + generator.normal(size=900)
    model = AutoRegressor(**QUICK).fit(X, y)
    assert (model.split_, model.entity_, model.order_) == ("random", None, None)


@pytest.mark.parametrize("seed", range(6))
def test_a_few_grades_that_settle_the_target_are_no_entities(seed):
    generator = np.random.default_rng(seed)
    grades, x = generator.integers(8, size=600), generator.normal(size=600)
    X = pd.DataFrame({"grade": np.array(list("ABCDEFGH"))[grades], "x": x})
    assert AutoRegressor(models="baseline", trials=1, random_state=seed).fit(X, 4 * (grades % 2) + x).entity_ is None


def test_a_sensor_with_a_jagged_effect_is_no_entity():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"sensor": generator.normal(50, 8, 1500).round(), "x": generator.normal(size=1500)})
    assert AutoRegressor(**QUICK).fit(X, 3 * (X.sensor % 2) + X.x + generator.normal(size=1500)).entity_ is None


def test_few_groups_do_not_vouch_for_a_model_of_noise():
    generator, groups = np.random.default_rng(3), np.repeat(np.arange(20), 20)
    X = generator.normal(size=(20, 5))[groups] + 0.1 * generator.normal(size=(400, 5))
    model = AutoRegressor(models=["baseline", "linear", "tree", "voting"], trials=4)
    model.fit(X, generator.normal(size=20)[groups], groups=groups)
    assert model.predict(generator.normal(size=(300, 5))).std() < 0.3
    assert model.fit(X, X[:, 0] + X[:, 1] / 2, groups=groups).assessment_.score < 0.05


@pytest.mark.filterwarnings("error::soop.columns.errors.DriftWarning")  # Later times are what the model is for.
@pytest.mark.parametrize("time", ["date", "shuffled date", "number", "counter"])
def test_time_is_found_and_scored_on_forward_windows(time):
    X, y = days()
    X = X.assign(d={"number": 3.5 * np.arange(500), "counter": np.arange(500)}.get(time, X.d))
    rows = np.random.default_rng(0).permutation(400) if time == "shuffled date" else np.arange(400)
    model = AutoRegressor(models="tree", trials=1).fit(X.iloc[rows], y[rows])
    found = model.assessment_
    assert (model.split_, model.order_, found.scope) == ("time", "d", "for a later 'd'")
    assert found.low < rmse(model, X[400:], y[400:]) < found.high
    assert found.alternatives[0].score < found.score
    assert [period.is_holdout for period in found.periods] == [False] * 4 + [True] * 3
    assert sum(period.n_rows for period in found.periods[4:]) == found.n_rows == 80


def test_naive_forecasts_follow_each_series():
    dates, level = pd.date_range("2021-01-04", periods=70).repeat(3), np.tile([0.0, 10.0, 50.0], 70)
    X, y = pd.DataFrame({"d": dates, "shop": ["a", "b", "c"] * 70}), level + dates.day_of_week.to_numpy()
    model = AutoRegressor(metric="mae", **QUICK).fit(X, y, order=X.d)
    # The holdout is the last two weeks, and the last known day is a Sunday, the 6th day.
    assert dict(model.assessment_.naive) == {"the last known value": 3.0, "the same weekday before": 0.0}
    assert model.assessment_.periods[-1].end == "2021-03-14"
    assert model.assessment_.best_baseline().name == "the same weekday before"


def test_a_test_table_settles_whether_times_follow():
    X, y = days()
    later = AutoRegressor(**QUICK).fit(X[:400], y[:400], X_test=X[400:])
    assert (later.split_, later.assessment_.alternatives) == ("time", ())
    assert AutoRegressor(**QUICK).fit(X[::2], y[::2], X_test=X[1::2]).split_ == "random"


def test_a_row_counter_that_the_test_table_continues_is_learned_from():
    X, y = days()
    table = X.assign(d=np.arange(500), y=y)
    run = soop.train(table[:400], "y", test=table[400:].drop(columns="y"), **QUICK)
    assert run.summary["split"] == "time"
    assert rmse(run, table[400:], y[400:]) < 2
    assert soop.train(table[:400], "y", **QUICK).predict(X[["x"]]).shape == (500,)


def test_a_panel_is_scored_on_new_and_on_known_entities_at_later_times():
    X, y = shops(1500)
    X["d"], y = pd.date_range("2020-01-01", periods=150).repeat(10), y + np.arange(1500) / 25
    model = AutoRegressor(**QUICK).fit(X, y)
    new, (seen,) = model.assessment_, model.assessment_.alternatives
    assert (new.scope, seen.score < 1.4) == ("for new values of '가게', at a later 'd'", True)
    assert X.d[model.holdout_.rows].min() >= X.d[1200]
    assert {member.n_rows for member in model.members_} == {1500}


def test_a_column_filled_in_for_one_outcome_is_left_out_unless_kept():
    X, y, generator = churn()
    X["why"] = np.where(generator.random(800) < np.where(y, 0.7, 0.01), generator.choice(["cost", "moved"], 800), None)
    with pytest.warns(LeakWarning, match="Left out 'why'"):
        model = AutoClassifier(metric="auc", **QUICK).fit(X, y)
    assert (model.leaks_, model.suspects_) == (["why"], [])
    assert_array_equal(model.predict_proba(X), model.predict_proba(X.drop(columns="why")))
    with pytest.warns(LeakWarning, match="may leak through 'why'"):
        kept = AutoClassifier(metric="auc", keep="why", **QUICK).fit(X, y).assessment_
    assert kept.score > 0.88 > kept.alternatives[0].score == model.assessment_.score


@pytest.mark.parametrize("leak", ["flipped", "placeholder", "status"])
def test_a_noisy_or_partial_leak_stays_unless_the_test_table_lacks_it(leak):
    X, y, generator = churn()
    is_marked = y & (generator.random(800) < 0.6)
    X["z"] = {
        "flipped": np.where(y ^ (generator.random(800) < 0.04), "gone", "here"),
        "placeholder": is_marked * generator.lognormal(size=800),
        "status": np.where(is_marked, "closed", generator.choice(["new", "old", "idle"], 800)),
    }[leak]
    with pytest.warns(LeakWarning, match="may leak through 'z'"):
        model = AutoClassifier(**QUICK).fit(X, y, X_test=X)
    assert (model.suspects_, model.assessment_.alternatives[0].scope) == (["z"], "without 'z'")
    for test in (X.drop(columns="z"), X.assign(z=X.z[~y].mode()[0])):
        with pytest.warns(RunWarning, match="--keep z"):
            run = soop.train(X.assign(y=y), "y", test=test, **QUICK)
        assert (run.summary["dropped_leaks"], len(run.predictions)) == (["z"], 800)


def test_a_noisy_copy_of_a_number_is_a_suspect():
    X, _, generator = churn()
    y = np.exp(X.a / 2 + generator.normal(size=800))
    X["copy"] = np.where(generator.random(800) < 0.04, generator.permutation(y), y * generator.normal(1, 0.03, 800))
    with pytest.warns(LeakWarning, match="'copy'"):
        AutoRegressor(**QUICK).fit(X, y)


def test_strong_honest_columns_are_left_alone():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = AutoClassifier(**QUICK).fit(X.assign(row=np.arange(150)), y)
    assert (model.leaks_, model.suspects_, model.split_) == ([], [], "random")
    with pytest.raises(ValueError, match="X_test has no column 'petal width"):
        model.fit(X, y, X_test=X.iloc[:, :3])


def test_an_identifier_is_recognised_despite_a_few_repeats():
    X, y, generator = churn()
    serial, scattered = 5000 + generator.permutation(800), generator.integers(10**7, 9 * 10**7, 800)
    serial[:3], scattered[:3] = serial[3:6], scattered[3:6]
    model = AutoClassifier(**QUICK).fit(X.assign(claim=serial, policy_no=scattered, income=scattered), y)
    assert [column.kind for column in model.encoder_.columns_[2:]] == ["identifier", "identifier", "number"]


def test_group_folds_do_not_widen_the_intervals_of_known_groups():
    X, y = shops()
    model = AutoRegressor(**QUICK, cv=GroupKFold(3)).fit(X, y, groups=X["가게"])
    known, new = np.ptp(model.predict_interval(pd.DataFrame({"가게": [100, 999], "price": 0.0})), axis=1)
    assert known < 4.5 < 7 < new


def test_a_refit_keeps_the_time_that_only_the_test_table_showed():
    X, _ = days()
    y = X.x + np.random.default_rng(1).normal(size=len(X))
    assert AutoRegressor(**QUICK).fit(X, y).order_ is None
    model = AutoRegressor(**QUICK).fit(X[:400], y[:400], X_test=X[400:]).refit(X, y)
    assert model.order_ == "d"
    assert model.assessment_.periods


def test_a_warning_about_a_column_points_at_the_caller():
    X, y = shops(90)
    X["kind"] = np.resize(["a", "b", "c"], len(X))
    model = AutoRegressor(**QUICK).fit(X, y)
    with pytest.warns(UserWarning, match="kind") as caught:
        model.predict(X.assign(kind="z"))
    assert {each.filename for each in caught} == {__file__}


@pytest.mark.parametrize(("slope", "order"), [(0.0, None), (0.02, "date")])
def test_a_trend_is_found_beside_a_strong_entity(slope, order):
    X, y = shops()
    day = np.arange(len(X)) // 2
    X["date"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D")
    y += 8 * np.random.default_rng(1).normal(size=999)[X["가게"]] + slope * day
    model = AutoRegressor(**QUICK).fit(X, y)
    assert (model.entity_, model.order_) == ("가게", order)
    assert model.assessment_.n_rows >= 60  # A fifth of the shops in a fifth of the time would be 32 rows.
