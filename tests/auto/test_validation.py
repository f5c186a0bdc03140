from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import soop
from benchmarks.coverage import Case, lognormal, measure, two_classes
from soop import AutoClassifier, AutoRegressor
from soop.auto.validation.intervals import confidence_interval
from soop.auto.validation.metrics import Decision
from soop.auto.validation.splits import find_duplicates, sample_rows, split_rows


def noise(n_rows, seed=0):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(generator.normal(size=(n_rows, 4)), columns=list("abcd")), generator


def test_shuffled_labels_read_as_chance():
    scores, chosen = [], []
    for seed in range(6):
        X, generator = noise(200, seed)
        X["code"] = generator.integers(60, size=200).astype(str)
        model = AutoClassifier(metric="auc", models=["tree", "svm"], kinds={"code": "category"}, trials=12)
        model.fit(X, generator.integers(2, size=200))
        scores.append(model.assessment_)
        chosen.append(model.leaderboard_.validation.max())
    assert np.mean([each.score for each in scores]) == pytest.approx(0.5, abs=0.08)
    assert sum(each.low < 0.5 < each.high for each in scores) >= 5
    assert {each.baseline for each in scores} == {0.5}
    assert np.mean(chosen) > 0.52  # The validation scores, which guided the choice, are optimistic.


def test_no_choice_depends_on_the_holdout_rows_but_the_model_learns_from_them():
    X, generator = noise(300)
    X["city"], y = generator.choice(["x", "y"], 300), X.a * X.b + X.c
    first = AutoRegressor(trials=8).fit(X, y)
    rows = first.holdout_.rows
    changed = X.assign(city=X.city.mask(X.index.isin(rows), "new"), a=X.a.mask(X.index.isin(rows), X.a + 1))
    second = AutoRegressor(trials=8).fit(changed, y.mask(X.index.isin(rows), y + 100))
    assert first.leaderboard_.drop(columns="seconds").equals(second.leaderboard_.drop(columns="seconds"))
    assert_array_equal(first.holdout_.model.predict(X), second.holdout_.model.predict(X))
    assert second.assessment_.score > 90
    assert second.predict(changed.iloc[rows]).mean() > 40


def test_the_model_file_holds_no_holdout_rows(tmp_path):
    X, _ = noise(100)
    model = AutoRegressor(models="linear", trials=1).fit(X, X.a + X.b)
    soop.save(model, tmp_path / "model.soop")
    assert "_untouched" not in vars(soop.load(tmp_path / "model.soop"))


@pytest.mark.parametrize("told", [False, True], ids=["duplicates", "groups"])
def test_memorising_duplicates_or_groups_earns_nothing(told):
    X, generator = noise(150)
    groups = np.repeat(np.arange(150), 4)
    X, y = X.iloc[groups] + told * 1e-4 * generator.normal(size=(600, 4)), generator.integers(2, size=150)[groups]
    model = AutoClassifier(models="forest", metric="accuracy", trials=1).fit(X, y, groups=groups if told else None)
    assert model.assessment_.low < 0.5 < model.assessment_.high < 0.9
    assert model.split_ == ("group" if told else "random")
    assert any("450 duplicate rows" in note for note in model.notes_) != told


def test_repeats_that_few_values_explain_are_not_duplicates():
    values = np.random.default_rng(0).integers(8, size=(2000, 2))
    assert find_duplicates(pa.table({"a": values[:, 0], "b": values[:, 1]})) is None
    assert find_duplicates(pa.table({str(shift): values[:, 0] + shift for shift in range(20)})) is None


@pytest.mark.parametrize("seed", range(12))
def test_units_never_straddle_a_split(seed):
    generator = np.random.default_rng(seed)
    n_rows = int(generator.choice([40, 400, 40_000]))
    strata, duplicates = generator.integers(3, size=n_rows), np.arange(n_rows)
    duplicates[1] = 0
    groups = generator.integers(n_rows // 3, size=n_rows) if seed % 2 else None
    times = np.sort(generator.integers(n_rows // 2, size=n_rows)) if seed % 4 > 1 else None
    split = split_rows(strata, duplicates, groups, times, seed)
    assert sorted([*split.train, *split.holdout]) == list(range(n_rows))
    folds = [(split.train[training], split.train[validation]) for training, validation in split.folds]
    for earlier, later in [(split.train, split.holdout), *folds]:
        assert min(len(earlier), len(later)) > 0
        for tie in (duplicates, groups):
            assert tie is None or not np.isin(tie[later], tie[earlier]).any()
        assert times is None or groups is not None or times[earlier].max() < times[later].min()


def test_a_split_by_time_judges_on_the_last_rows():
    generator = np.random.default_rng(0)
    day = generator.permutation(300)
    dates = (pd.Timestamp("2024-01-01") + pd.to_timedelta(day, unit="D")).strftime("%d/%m/%Y")
    model = AutoRegressor(models="tree", trials=1).fit(day[:, None], day * 1.0, order=dates)
    assert sorted(day[model.holdout_.rows]) == list(range(240, 300))
    assert model.assessment_.score > 30  # a tree cannot follow the trend
    assert model.predict([[299]]) > 280
    with pytest.raises(ValueError, match="missing for 1 row"):
        model.fit(day[:, None], day, order=np.where(day == 5, np.nan, day))
    with pytest.raises(ValueError, match="one value per row"):
        model.fit(day[:, None], day, groups=day[1:])


def test_rows_that_recur_over_time_do_not_tie_the_times_together():
    X, generator = noise(40)
    X, month = pd.concat([X] * 10), np.repeat(np.arange(10), 40)
    model = AutoRegressor(models="tree", trials=1).fit(X, generator.normal(size=400), order=month)
    assert set(month[model.holdout_.rows]) == {8, 9}
    assert not model.notes_


def test_a_few_duplicates_do_not_tie_all_groups_together():
    X, generator = noise(400)
    X.iloc[::40], shop = X.iloc[0], np.repeat(np.arange(10), 40)
    model = AutoRegressor(models="tree", trials=1).fit(X, generator.normal(size=400), groups=shop)
    assert (len(model.holdout_.rows), len(set(shop[model.holdout_.rows]))) == (80, 2)
    assert not model.notes_


def test_columns_that_give_the_target_away_are_named():
    X, generator = noise(400)
    amount = X.a + 0.5 * generator.normal(size=400)
    X["tax"], X["outcome"] = np.exp(amount), np.where(amount > 0, "kept", "left")
    assert AutoClassifier(models="tree", trials=1).fit(X, amount > 0).suspects_ == ["tax", "outcome"]
    assert AutoRegressor(models="tree", trials=1).fit(X, amount).suspects_ == ["tax"]


def test_a_total_that_includes_the_target_is_named():
    parts = np.random.default_rng(0).integers(1000, size=(100, 4))
    X = pd.DataFrame(parts[:, 1:], columns=list("abc")).assign(total=parts.sum(axis=1), a_and_b=lambda X: X.a + X.b)
    X.loc[3, "c"], model = np.nan, AutoRegressor(models="tree", trials=1)
    assert model.fit(X, parts[:, 0]).suspects_ == ["total"]
    assert model.fit(X, parts[:, 0] + np.arange(100) % 2).suspects_ == []
    assert model.fit(X, 2.5 * parts[:, 1] - parts[:, 2] * 3).suspects_ == []


@pytest.mark.parametrize(("metric", "truth"), [("rmse", 1.0), ("mae", (2 / np.pi) ** 0.5), ("accuracy", 0.5)])
def test_intervals_cover_the_truth_although_groups_err_together(metric, truth):
    generator, units, hits = np.random.default_rng(0), np.repeat(np.arange(30), 5), []
    for _ in range(100):
        errors = generator.normal(size=30)[units, None]
        predictions = np.hstack([errors > 0, errors <= 0]) if metric == "accuracy" else errors
        decision = Decision(np.ones(predictions.shape[1]))
        low, high = confidence_interval(metric, decision, np.zeros(150, int), predictions, None, units, in_time=False)
        hits.append(low < truth < high)
    assert 0.88 <= np.mean(hits) < 1


def test_a_few_right_answers_prove_little():
    low, high = confidence_interval(
        "accuracy", Decision(np.ones(2)), np.ones(6, int), np.eye(2)[[1] * 6], None, np.arange(6), in_time=False
    )
    assert (low, high) == pytest.approx((0.025 ** (1 / 6), 1))  # the exact binomial interval


def test_four_hits_of_four_say_little_about_recall():
    y = (np.arange(200) < 4) + 0
    interval = confidence_interval("recall", Decision(np.ones(2)), y, np.eye(2)[y], None, np.arange(200), in_time=False)
    assert interval == pytest.approx((0.025 ** (1 / 4), 1))


@pytest.mark.parametrize(
    "case",
    [
        Case("rare", partial(two_classes, 0.02), "recall", 300),
        Case("rare", partial(two_classes, 0.02), "precision", 300),
        Case("heavy tail", lognormal, "rmse", 300),
        Case("groups", partial(two_classes, 0.5), "f1", 300, 20),
    ],
    ids=lambda case: f"{case.name} {case.metric}",
)
def test_intervals_cover_and_are_not_much_wider_than_they_must_be(case):
    coverage, width = measure(case, 60)
    assert coverage >= 0.9
    assert width < 1.7


def test_the_holdout_does_not_depend_on_the_columns():
    X, generator = noise(600)
    X.iloc[1:40:2], y = X.iloc[0:40:2].to_numpy(), generator.integers(3, size=600)
    first, second, other_seed = (
        set(AutoClassifier(models="tree", trials=1, random_state=seed).fit(table, y).holdout_.rows)
        for table, seed in ((X, 0), (X.assign(e=generator.normal(size=600)), 0), (X, 1))
    )
    assert first ^ second <= set(range(1, 40, 2))  # only the rows that stopped being duplicates
    assert len(first & other_seed) < 50


@pytest.mark.parametrize("seed", range(10))
def test_a_group_split_has_every_class_on_both_sides(seed):
    generator, groups = np.random.default_rng(seed), np.repeat(np.arange(12), 10)
    y = np.zeros(120, int)
    for code, n_groups in ((1, 3), (2, 2)):
        y[10 * generator.choice(12, n_groups, replace=False) + code] = code
    split = split_rows(y, None, groups, None, seed)
    assert set(y[split.train]) == set(y[split.holdout]) == {0, 1, 2}


def test_a_class_in_one_group_is_learned_and_gets_no_score():
    X, _ = noise(120)
    model = AutoClassifier(metric="f1", models="tree", trials=1).fit(X, X.index < 5, groups=X.index // 10)
    assert np.isnan(model.assessment_.score)
    assert any("holdout rows lack 1 of the 2 classes" in note for note in model.notes_)


def test_a_sample_keeps_the_rare_rows_and_their_share():
    y = (np.arange(100_000) % 500 == 0) + 0
    rows, weights = sample_rows(y, 2000, 0)
    assert (len(rows), y[rows].sum(), weights.mean()) == (2000, 200, pytest.approx(1))
    assert np.average(y[rows], weights=weights) == pytest.approx(y.mean())
    assert sample_rows(np.arange(100_000) % 2, 2000, 0)[1] is None
