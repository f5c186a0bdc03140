import numpy as np
import pytest
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, RepeatedKFold, TimeSeriesSplit

import soop
from soop import AutoClassifier, AutoRegressor
from soop.auto.validation import splits

QUICK = {"models": "linear", "trials": 1}


def table(n_rows=300):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, 3))
    return X, X[:, 0] + 0.3 * generator.normal(size=n_rows)


@pytest.mark.parametrize("models", ["forest", "boosting"])
def test_every_row_has_an_honest_prediction_even_if_the_search_uses_one_fold(models, monkeypatch):
    monkeypatch.setattr(splits, "_ENOUGH_VALIDATION_ROWS", 1)
    monkeypatch.setattr(splits, "_ENOUGH_VALIDATION_UNITS", 1)
    X, y = table(600)
    model = AutoRegressor(models=models, trials=1).fit(X, y)
    assert model.n_folds_ == 1
    assert model.oof_predictions_.shape == y.shape
    assert np.corrcoef(model.oof_predictions_, y)[0, 1] > 0.9
    assert abs(np.corrcoef(model.oof_predictions_ - X[:, 0], y - X[:, 0])[0, 1]) < 0.12, "it has seen the noise"


def test_a_classifier_has_probabilities_that_survive_saving_and_nan_for_rows_of_no_weight(tmp_path):
    X, y = table()
    model = AutoClassifier(**QUICK).fit(X, np.digitize(y, [-0.5, 0.5]), sample_weight=np.arange(300) >= 5)
    soop.save(model, tmp_path / "model.soop")
    predictions = soop.load(tmp_path / "model.soop").oof_predictions_
    assert np.isnan(predictions[:5]).all()
    assert predictions[5:].sum(axis=1) == pytest.approx(1)
    np.testing.assert_array_equal(predictions, model.oof_predictions_)
    assert (predictions[model.holdout_.rows] == model.holdout_.predictions).all()


@pytest.mark.parametrize("cv", [None, 3, TimeSeriesSplit(3)])
def test_the_earliest_rows_of_a_time_split_have_none(cv):
    X, y = table()
    order = np.random.default_rng(0).permutation(300)
    model = AutoRegressor(cv=cv, **QUICK).fit(X, y, order=order)
    is_missing = np.isnan(model.oof_predictions_)
    assert 0 < order[is_missing].max() < order[~is_missing].min()
    assert cv is None or model.n_folds_ == 3


@pytest.mark.parametrize(
    "cv", [KFold(3), PredefinedSplit(np.arange(300) // 100), list(KFold(3).split(range(300))), GroupKFold(3)]
)
def test_the_folds_are_those_of_cv(cv, tmp_path):
    X, _ = table()
    groups = np.arange(300) // 10 if isinstance(cv, GroupKFold) else None
    model = AutoRegressor(models="baseline", trials=1, cv=cv).fit(X, X[:, 0], groups=groups)
    soop.save(model, tmp_path / "model.soop")
    assert soop.load(tmp_path / "model.soop").n_folds_ == 3
    searched = np.delete(np.arange(300), model.holdout_.rows)
    by_fold = np.unique(model.oof_predictions_[searched], return_inverse=True)[1]
    folds = cv if isinstance(cv, list) else list(cv.split(X, groups=groups))
    assert sorted(len(set(by_fold[np.isin(searched, rows)])) for _, rows in folds) == [1, 1, 1]
    assert len(set(by_fold)) == 3


def test_a_number_of_folds_and_repeated_folds_predict_every_row():
    for cv, n_folds in ((9, 9), (RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), 4)):
        model = AutoRegressor(cv=cv, **QUICK).fit(*table())
        assert model.n_folds_ == n_folds
        assert np.abs(model.oof_predictions_ - table()[1]).max() < 1.5


def test_a_splitter_by_time_puts_the_latest_rows_in_the_holdout():
    model = AutoRegressor(cv=TimeSeriesSplit(5), **QUICK).fit(*table())
    assert (model.split_, model.n_folds_) == ("time", 5)
    assert model.holdout_.rows.min() == 300 - len(model.holdout_.rows)


@pytest.mark.parametrize(
    ("cv", "order", "message"),
    [
        (KFold(3), range(300), "must validate on later rows"),
        ([([0, 1], [1, 2])], None, "its own training rows"),
        ([([0], [300])], None, "pairs of indices"),
        (iter([]), None, "no folds"),
        (299, None, "too many folds"),
        (1, None, "'cv' parameter"),
    ],
)
def test_unusable_folds_are_refused(cv, order, message):
    with pytest.raises(ValueError, match=message):
        AutoRegressor(cv=cv, **QUICK).fit(*table(), order=order)
