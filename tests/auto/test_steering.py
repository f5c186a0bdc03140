import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.metrics import make_scorer

import soop
from soop import AutoClassifier, AutoRegressor
from soop.auto.ensemble.objective import blend_for_metric
from soop.auto.problem import EncodedRows, Problem
from soop.auto.search.trials import Trial
from soop.auto.validation.metrics import METRICS, SCORER_ALIASES, Decision, is_for_classes

QUICK = {"models": "linear", "trials": 1}


def rare(n_rows=1500, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, 3))
    return X, np.where(generator.random(n_rows) < expit(X[:, 0] - 3.2), "fraud", "sound")


def reloaded(model, folder):
    soop.save(model, folder / "model.soop", overwrite=True)
    return soop.load(folder / "model.soop")


def test_every_scorer_name_gives_scikit_learns_score():
    generator = np.random.default_rng(0)
    X, noise = generator.normal(size=(60, 2)), generator.normal(size=60)
    classes, amounts = (X[:, 0] + noise > 0).astype(int), 9 + X[:, 0] + noise
    classifier = soop.linear_model.LogisticRegression().fit(X, classes)
    regressor = soop.linear_model.Ridge().fit(X, amounts)
    for name in metrics.get_scorer_names():
        if name.endswith("_samples") or name == "top_k_accuracy":  # These need several labels, or more classes.
            continue
        own = SCORER_ALIASES.get(name, name)
        model, y = (classifier, classes) if is_for_classes(own) else (regressor, amounts)
        predictions = model.predict_proba(X) if is_for_classes(own) else model.predict(X)[:, None]
        score = Decision(np.ones(predictions.shape[1])).score(own, y, predictions)
        assert -METRICS[own].loss(score) == pytest.approx(metrics.get_scorer(name)(model, X, y)), name


def test_recall_and_precision_find_a_rare_class_without_calling_every_row_positive():
    X, y = rare(5000, seed=1)
    found = {
        metric: AutoClassifier(metric=metric, positive="fraud", **QUICK).fit(*rare()).predict(X) == "fraud"
        for metric in ("recall", "precision")
    }
    assert found["recall"][y == "fraud"].mean() > 0.7
    assert found["recall"].mean() < 0.7
    assert (y == "fraud")[found["precision"]].mean() > 3 * (y == "fraud").mean()


def test_a_scorer_object_sets_the_threshold_and_survives_saving(tmp_path):
    X, y = rare()
    scorer = make_scorer(metrics.fbeta_score, beta=3, pos_label="fraud")
    model = AutoClassifier(metric=scorer, positive="fraud", **QUICK).fit(X, y)
    rows = model.holdout_
    assert model.threshold_ < 0.2
    assert model.assessment_.score == pytest.approx(scorer(rows.model, rows.X, y[rows.rows]))
    assert pickle.loads(pickle.dumps(model)).decision_.scorer is not None
    loaded = reloaded(model, tmp_path)
    assert model.metric is scorer
    assert (loaded.predict(X) == model.predict(X)).all()
    with pytest.raises(ValueError, match=r"did not keep metric=make_scorer\(fbeta_score"):
        loaded.fit(X, y)
    assert loaded.set_params(metric=scorer).fit(X, y).threshold_ == model.threshold_


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (metrics.f1_score, "make_scorer"),
        (lambda model, X, y: X[:, 0].sum(), "reads X"),
        ("f1_samples", "cannot score this target"),
        ("neg_median_absolute_error", "scorer for classification"),
        ("scorer", "scorer for classification"),
    ],
)
def test_a_metric_that_cannot_work_is_refused(metric, message):
    with pytest.raises(ValueError, match=message):
        AutoClassifier(metric=metric, **QUICK).fit(*rare(100))


@pytest.mark.parametrize("offset", [0, 20])
def test_the_pinball_loss_gives_its_quantile(offset, tmp_path):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1000, 2))
    y = offset + X[:, 0] + generator.normal(size=1000)
    scorer = make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)
    model = reloaded(AutoRegressor(metric=scorer, **QUICK).fit(X, y), tmp_path)
    assert (y < model.predict(X)).mean() == pytest.approx(0.9, abs=0.03)


def test_mape_is_lower_when_it_is_the_metric():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1000, 2))
    y = np.exp(X[:, 0] + 0.8 * generator.normal(size=1000))
    mape, rmsle = (
        metrics.mean_absolute_percentage_error(y, AutoRegressor(metric=metric, **QUICK).fit(X, y).predict(X))
        for metric in ("mape", "rmsle")
    )
    assert mape < 0.75 * rmsle
    with pytest.raises(ValueError, match="never 0"):
        AutoRegressor(metric="mape", **QUICK).fit(X, y.round())


def test_quadratic_kappa_rounds_the_expected_class(tmp_path):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1500, 2))
    y = np.digitize(X[:, 0] + 1.5 * generator.normal(size=1500), [-2.5, -1, 1, 2.5])
    model = reloaded(AutoClassifier(metric="quadratic_kappa", **QUICK).fit(X, y), tmp_path)
    tuned, most_probable = (
        metrics.cohen_kappa_score(y, predicted, weights="quadratic")
        for predicted in (model.predict(X), model.predict_proba(X).argmax(axis=1))
    )
    assert tuned > most_probable + 0.1


def test_the_blend_moves_towards_the_metric_only_for_a_clear_gain():
    generator = np.random.default_rng(0)
    signal = generator.normal(size=2000)
    rows = EncodedRows(np.empty((2000, 0)), (signal + generator.normal(size=2000) > 0).astype(int), None)

    def trial(noise):
        return Trial(None, None, predictions=expit((signal + noise * generator.normal(size=2000))[:, None] * [-1, 1]))

    good, alike, poor = trial(0), trial(0.02), trial(2)
    assert blend_for_metric(Problem(2, "auc", 1, 0), rows, {poor: 1.0}, [poor, good]) == {good: 1.0}
    assert blend_for_metric(Problem(2, "auc", 1, 0), rows, {good: 1.0}, [alike, good]) == {good: 1.0}


@pytest.mark.parametrize("positive", ["fraud", "sound"])
def test_a_threshold_or_costs_set_the_decision_and_leave_the_probabilities(positive, tmp_path):
    X, y = rare(400)
    plain = AutoClassifier(positive=positive, metric="f1", **QUICK).fit(X, y)
    chance = plain.predict_proba(X)[:, plain.positive_]
    for parameters, threshold in [
        ({"threshold": 0.9}, 0.9),
        ({"false_negative_cost": 9}, 0.1),
        ({"false_positive_cost": 2, "false_negative_cost": 6}, 0.25),
    ]:
        model = reloaded(AutoClassifier(positive=positive, metric="f1", **parameters, **QUICK).fit(X, y), tmp_path)
        assert model.threshold_ == pytest.approx(threshold)
        assert (model.predict_proba(X) == plain.predict_proba(X)).all()
        assert ((model.predict(X) == positive) == (chance > threshold)).all()
    plain.threshold_ = 0.05
    assert ((plain.predict(X) == positive) == (chance > 0.05)).all()


def test_a_threshold_needs_two_classes_and_no_costs():
    X, y = rare(60)
    with pytest.raises(ValueError, match="not both"):
        AutoClassifier(threshold=0.2, false_negative_cost=3).fit(X, y)
    with pytest.raises(ValueError, match="has 3 classes"):
        AutoClassifier(threshold=0.2).fit(X, np.arange(60) % 3)


def test_quadratic_kappa_refuses_classes_that_sorting_may_misorder():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model, grades = AutoClassifier(metric="quadratic_kappa", **QUICK), pd.qcut(X[:, 0], 3, ["low", "mid", "high"])
    for y in (grades, pd.Series(grades), list(grades), grades.rename_categories([2, 3, 1])):
        with pytest.raises(ValueError, match="as numbers"):
            model.fit(X, y)
    assert model.fit(X, pd.Series(grades.rename_categories(list("abc")))).classes_.tolist() == list("abc")
