"""Each idea of the search, on a table made for it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import soop
from soop import AutoClassifier, AutoRegressor
from soop.auto.ensemble.calibration import calibrate
from soop.auto.ensemble.selection import select_blend
from soop.auto.features.derived import choose_crosses
from soop.auto.features.factory import PreprocessorFactory
from soop.auto.features.preprocessors import NO_PAIRS, TreePreprocessor, learn_frequency, learn_group_mean
from soop.auto.problem import EncodedRows, Problem
from soop.auto.search.budget import affordable_folds
from soop.auto.validation.splits import Split
from soop.columns.encoder import ColumnEncoder
from soop.ensemble.boosting import hist_base
from soop.tree import builder


def normal(n_rows, n_columns=3):
    generator = np.random.default_rng(0)
    return generator.normal(size=(n_rows, n_columns)), generator


def test_rows_are_binned_and_ranked_once_for_all_trials(monkeypatch):
    calls = []
    for module, name in ((hist_base, "build_dataset"), (builder, "rank_columns")):
        step = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, step=step, name=name, **k: calls.append(name) or step(*a, **k))
    X, _ = normal(100, 1)
    board = AutoRegressor(models=["tree", "boosting"], trials=7).fit(X, X[:, 0]).leaderboard_
    assert (board.learner == "histogram boosting").sum() > 3
    AutoRegressor(models="tree", trials=5).fit(X, X[:, 0])
    assert calls.count("build_dataset") <= 6 + 1  # the folds, and all rows
    assert calls.count("rank_columns") <= 2 * (6 + 1)


def test_pairs_crosses_and_a_log_target_are_found_and_saved(tmp_path):
    X, generator = normal(2500, 2)
    shop, day = generator.integers(20, size=(2, 2500))
    y = np.exp(0.5 * generator.normal(size=(20, 20))[shop, day] + 0.7 * np.sin(4 * (X[:, 0] - X[:, 1])))
    X = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "shop": [f"shop {code}" for code in shop], "day": day})
    model = AutoRegressor(models="boosting", metric="rmsle", trials=3).fit(X, y)
    board = model.leaderboard_
    assert "input=pairs and crosses" in board.settings[0]
    assert "target=log" in board.settings[0]
    assert board.validation[0] < 0.7 * board.set_index("model").validation["histogram boosting"]
    soop.save(model, tmp_path / "model.soop")
    X.loc[0, "shop"], X.loc[1, "a"] = "new", np.nan
    assert_array_equal(soop.load(tmp_path / "model.soop").predict(X[:50]), model.predict(X[:50]))


def test_a_refund_among_the_holdout_rows_does_not_wreck_a_log_target():
    X, _ = normal(300)
    y, model = np.exp(2 * X[:, 0]), AutoRegressor(models="linear", trials=3)
    y[model.fit(X, y).holdout_.rows[0]] = -1
    assert model.fit(X, y).members_[0].link.power == 0
    assert np.median(np.abs(np.log(model.predict(X)) - 2 * X[:, 0])) < 0.3


def test_a_blend_weighs_members_with_independent_errors():
    errors, _ = normal(4000)
    trials = [type("Trial", (), {"predictions": own[:, None]})() for own in (errors * [1, 2, 30]).T]
    weights = select_blend(Problem(0, "rmse", 1, 0), EncodedRows(None, np.zeros(4000), None), trials, 6)
    assert list(weights) == trials[:2]
    assert list(weights.values()) == pytest.approx([0.8, 0.2], abs=0.04)


def test_a_blend_does_not_trust_the_trial_that_was_lucky_on_a_few_rows():
    right = np.full((4, 5000), 1 - 1e-6)
    right[:, :3] = [[0.6, 0.6, 0.6], [0.3, 0.6, 0.6], [0.6, 0.6, 0.2], [1e-5, 1e-5, 0.5]]
    trials = [type("Trial", (), {"predictions": np.c_[own, 1 - own]})() for own in right]
    weights = select_blend(Problem(2, "log_loss", 1, 0), EncodedRows(None, np.zeros(5000, int), None), trials, 8)
    assert list(weights) == trials[:3]
    assert weights[trials[0]] <= 0.6


def test_spare_time_buys_more_folds():
    split = Split("random", None, None, None, [None] * 6, n_needed_folds=1)
    n_folds = [affordable_folds(limit, split, (60_000, 20), 2, 1) for limit in (5, 60, 300, np.inf)]
    assert n_folds == [1, 2, 6, 1]


def test_three_categories_that_matter_only_together_are_crossed():
    generator = np.random.default_rng(0)
    codes = generator.integers(8, size=(4000, 5)).astype(float)
    residuals = generator.normal(size=(8, 8, 8))[tuple(codes[:, [0, 2, 3]].astype(int).T)] + generator.normal(size=4000)
    for with_triples in (False, True):
        chosen = choose_crosses(codes, residuals[:, None], np.full(5, 8), np.ones(5), with_triples=with_triples)
        assert (chosen[0].tolist() == [0, 2, 3]) == with_triples


def test_a_number_is_compared_with_the_mean_of_its_category():
    codes = np.array([[1.0, 0], [3, 0], [np.nan, 0], [np.nan, 1], [7, 2], [9, np.nan]])
    preprocessor = TreePreprocessor(np.array([-1, 4]), NO_PAIRS, [], (learn_group_mean(codes, 0, 1),))
    derived = preprocessor.apply(np.r_[codes, [[5, 3]]])[:, 2:]
    missing = [np.nan, np.nan]
    assert_array_equal(derived, [[2, -1], [2, 1], [2, np.nan], missing, [7, 0], missing, missing])


def test_common_values_are_counted_and_all_others_are_alike():
    codes = np.array([5.0] * 4 + [-0.0, 0, 0, 1, 1, 9] + [np.nan] * 3)[:, None]
    preprocessor = TreePreprocessor(np.array([-1]), NO_PAIRS, [], (), (learn_frequency(codes, 0),))
    assert preprocessor.apply(np.c_[[5, 0, 1, 9, 4, 99, np.nan]])[:, 1].tolist() == [4, 3, 2, 2, 2, 2, 2]


def test_a_target_that_follows_how_common_a_value_is_gets_counts():
    generator = np.random.default_rng(0)
    sizes = generator.choice([3, 6], 400)
    X, y = generator.normal(size=400).repeat(sizes)[:, None], sizes.repeat(sizes)
    factory = PreprocessorFactory(encoder := ColumnEncoder().fit(X), codes := encoder.transform(X), [])
    factory._importances, factory._residuals = np.ones(1), (codes, np.zeros((len(y), 1)))
    assert factory.canonical_name("groups and counts") == "counts"
    assert_array_equal(factory.get("counts").apply(codes)[:, -1], y)


def test_counts_do_not_show_validation_rows_the_size_of_their_group(monkeypatch):
    monkeypatch.setattr("soop.auto.search.sampler._OPENING", (("histogram boosting", {"input": "counts"}),))
    generator = np.random.default_rng(0)
    sizes = generator.integers(3, 14, 100)
    groups = np.arange(100).repeat(sizes)
    X, y = np.c_[generator.normal(size=100)[groups], generator.normal(size=len(groups))], sizes[groups] / 2
    model = AutoRegressor(models="boosting", trials=3, cv=2).fit(X, y + X[:, 1], groups=groups)
    counted = next(row for row in model.leaderboard_rows_ if "counts" in row.settings)
    assert counted.scores["rmse"] > 0.8 * y.std()  # Nothing tells the size of a new group.
    assert model.assessment_.score < 1.5 * y.std()


def test_a_linear_model_follows_the_seasons_smoothly(tmp_path):
    days = pd.Timestamp("2001") + pd.to_timedelta(np.random.default_rng(0).integers(4000, size=300), "D")
    X, y = pd.DataFrame({"day": days}), np.cos(2 * np.pi * (days.day_of_year.to_numpy() - 40) / 365.25)
    soop.save(AutoRegressor(models="linear", trials=1, split="random").fit(X[:200], y[:200]), tmp_path / "model.soop")
    model = soop.load(tmp_path / "model.soop")
    assert_allclose(predictions := model.predict(X[200:]), y[200:], atol=0.08)  # Months alone would miss by 0.25.
    assert_allclose(model.predict(X[200:201]), predictions[:1])
    assert np.isfinite(model.predict(pd.DataFrame({"day": [pd.NaT]}))).all()


def test_the_days_between_two_dates_are_found():
    generator = np.random.default_rng(0)
    start, days = pd.Timestamp("2001") + pd.to_timedelta(generator.integers(9000, size=600), "D"), np.arange(600) % 9
    X = pd.DataFrame({"ordered": start, "shipped": start + pd.to_timedelta(days, "D")})
    model = AutoRegressor(models="boosting", trials=4, split="random").fit(X, days + generator.normal(size=600) / 10)
    assert "pairs" in model.leaderboard_.settings[0]
    assert model.assessment_.score < 0.3 * model.assessment_.baseline


def test_calibration_undoes_overconfidence():
    X, generator = normal(20_000, 1)
    y, prior = (generator.random(20_000) < expit(X[:, 0] - 1)) + 0, np.array([0.7, 0.3])
    sure = expit(3 * X * [-1, 1])
    assert_allclose(calibrate(y, sure, None, prior).apply(sure, prior)[:, 1], expit(X[:, 0] - 1), atol=0.02)


@pytest.mark.parametrize("rare", ["a", "z"])
def test_the_threshold_is_tuned_for_the_positive_class(rare):
    X, generator = normal(3000)
    y = np.where(generator.random(3000) < expit(X[:, 0] - 3), rare, "m")
    model = AutoClassifier(metric="f1", positive=rare, models="linear", trials=1).fit(X, y)
    assert 0.05 < model.threshold_ < 0.3
    assert_array_equal(model.predict(X) == rare, model.predict_proba(X)[:, model.positive_] > model.threshold_)
    assert 0.15 < model.assessment_.score < 0.5
    assert model.set_params(metric="auc").fit(X, y).threshold_ == 0.5


def test_macro_f1_favours_rare_classes():
    X, generator = normal(2000)
    y = np.digitize(X[:, 0] + 1.5 * generator.normal(size=2000), [-3, 3])
    plain, tuned = (AutoClassifier(metric=m, models="linear", trials=1).fit(X, y) for m in ("log_loss", "macro_f1"))
    assert (tuned.predict(X) != 1).sum() > 3 * (plain.predict(X) != 1).sum()


def test_weights_reach_every_learner_and_the_score():
    X, generator = normal(300)
    is_heavy = generator.random(300) < 0.5
    y, weights = np.where(is_heavy, X[:, 0], -X[:, 0]), np.where(is_heavy, 1e9, 1e7)
    weights[:10] = 0
    model = AutoRegressor(metric="r2", trials=19).fit(X, y, weights)
    assert model.n_rows_ == 290
    # The light rows have 1% of the weight and four times the variance as their error. Unweighted, R² is near -1.
    assert 0.8 < model.assessment_.low < 0.96 < model.assessment_.high
    bests = model.leaderboard_.groupby("learner").validation.max().drop(["baseline", "naive Bayes"])
    assert bests.min(skipna=False) > 0.3, bests.to_dict()  # without the weights there is nothing to learn


@pytest.mark.parametrize("family", ["linear", "tree", "boosting", "forest", "svm", "network"])
def test_one_extreme_weight_hides_the_split_from_no_family(family):
    groups, weights = np.repeat([0, 1], 50), np.r_[1e6, np.ones(99)]
    model = AutoClassifier(models=family, trials=1).fit(groups[:, None], groups, weights)
    assert model.predict([[0], [1]]).tolist() == [0, 1]


def test_mae_is_met_by_the_median():
    X, generator = normal(600)
    y = X[:, 0] + 50 * (generator.random(600) < 0.2)
    model = AutoRegressor(metric="mae", models="boosting", trials=1).fit(X, y)
    assert np.median(np.abs(model.predict(X) - X[:, 0])) < 0.5


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1e10), (1e100, 0)])
def test_predictions_scale_and_shift_with_the_target(scale, offset):
    X, _ = normal(120)
    y = X[:, 0] + X[:, 1] ** 2
    model = AutoRegressor(trials=5).fit(X, scale * y + offset)
    assert np.abs((model.predict(X) - offset) / scale - y).mean() < 0.3
    assert model.assessment_.low < model.assessment_.score < model.assessment_.high
    unscaled = AutoRegressor(trials=5).fit(X, y).assessment_
    assert np.divide(model.assessment_[1:5], scale) == pytest.approx(unscaled[1:5], rel=0.01)
