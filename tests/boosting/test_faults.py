"""Inputs on which other libraries go wrong, and scikit-learn's estimator checks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from soop.engine.histogram import binning, growing
from soop.ensemble.boosting import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from soop.model.trees import shallow, single_row

CLASSIFIERS = [HistGradientBoostingClassifier(max_iter=10), GradientBoostingClassifier(n_estimators=10)]
REGRESSORS = [HistGradientBoostingRegressor(max_iter=10), GradientBoostingRegressor(n_estimators=10)]
GROUPS = np.repeat([0, 1], 50)


@pytest.fixture(params=CLASSIFIERS, ids=["histogram", "exact"])
def classifier(request):
    return clone(request.param).set_params(random_state=0)


@pytest.fixture(params=REGRESSORS, ids=["histogram", "exact"])
def regressor(request):
    return clone(request.param).set_params(random_state=0)


@parametrize_with_checks([clone(estimator).set_params(learning_rate=0.5) for estimator in CLASSIFIERS + REGRESSORS])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "values",
    [
        (20240312, 20240313),
        (1.7e9, 1.7e9 + 10),
        (0, 1e-9),
        (1.0, np.nextafter(1, 2)),
        (np.nextafter(1, 0), 1.0),
        (1.6e308, 1.7e308),
        (-np.inf, np.inf),
        (np.inf, np.nan),
        (7, np.nan),
    ],
)
def test_two_groups_are_told_apart(values, classifier):
    X = np.array(values, float)[GROUPS, None]
    classifier.fit(X, GROUPS)
    np.testing.assert_array_equal(classifier.predict(np.tile(X, (12, 1))), np.tile(GROUPS, 12))
    np.testing.assert_array_equal([classifier.predict(row[None])[0] for row in np.tile(X, (2, 1))], np.tile(GROUPS, 2))


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-9), (1e10, 1), (0, 1e-100), (0, 1e100)])
def test_predictions_scale_and_shift_with_the_target(shift, scale, regressor):
    X = GROUPS[:, None]
    expected = clone(regressor).fit(X, GROUPS).predict(X)
    np.testing.assert_allclose(
        (regressor.fit(X, shift + scale * GROUPS).predict(X) - shift) / scale, expected, atol=1e-4
    )


def test_a_tiny_target_does_not_stop_a_large_fit_early():
    X = np.random.default_rng(0).random((12_000, 1))
    assert HistGradientBoostingRegressor().fit(X, X[:, 0] * 1e-9).score(X, X[:, 0] * 1e-9) > 0.999


def test_small_gradients_survive_beside_a_huge_one():
    X = np.random.default_rng(0).random((20_000, 1))
    X[0], y = 5, np.r_[1e9, X[1:, 0]]
    model = HistGradientBoostingRegressor(min_samples_leaf=1, learning_rate=1, max_iter=6, early_stopping=False)
    X = np.c_[X, np.arange(20_000) == 0]
    assert model.fit(X, y).score(X[1:], y[1:]) > 0.99


@pytest.mark.parametrize("weights", [np.r_[1e6, np.ones(99)], np.full(100, 1e-8), np.full(100, 1e100)])
def test_extreme_weights_find_the_split(weights, classifier, regressor):
    for model in (classifier.set_params(learning_rate=1.0), regressor.set_params(learning_rate=1.0)):
        np.testing.assert_array_equal(
            model.fit(GROUPS[:, None], GROUPS, weights).predict(GROUPS[:, None]).round(), GROUPS
        )


def test_rare_values_of_a_nearly_constant_column_decide():
    rng = np.random.default_rng(0)
    x = np.r_[np.zeros(99_000), rng.normal(size=1000)]
    y = (x != 0) & (np.sin(5 * x) > 0)
    model = HistGradientBoostingClassifier(max_iter=20, min_samples_leaf=5, early_stopping=False).fit(x[:, None], y)
    assert model.score(x[-1000:, None], y[-1000:]) > 0.97


@pytest.mark.parametrize("n_classes", [2, 6])
def test_vanishing_curvature_leaves_a_falling_loss(n_classes, classifier):
    X, y = np.random.default_rng(0).normal(size=(5000, 4)), np.zeros(5000, int)
    y[: 3 * n_classes] = np.arange(3 * n_classes) % n_classes
    rounds = "max_iter" if hasattr(classifier, "max_iter") else "n_estimators"
    classifier.set_params(**{rounds: 30}, min_samples_leaf=20).fit(X, y)
    losses = [log_loss(y, shares) for shares in classifier.staged_predict_proba(X)]
    assert losses[0] < log_loss(y, np.tile(np.bincount(y) / 5000, (5000, 1)))
    assert (np.diff(losses) < 0).all()
    assert abs(classifier.decision_function(X)).max() < 40


def test_a_class_without_weight_leaves_the_others_their_labels(classifier):
    y = np.repeat(["a", "b", "c"], 40)
    X = np.repeat([0, 1, 2], 40)[:, None]
    np.testing.assert_array_equal(classifier.fit(X, y, y != "a").predict(X[40:]), y[40:])


def test_a_class_of_one_row_gets_its_column(classifier):
    X, y = make_classification(10_001, 4, random_state=0)
    y[17] = 2
    if isinstance(classifier, GradientBoostingClassifier):
        classifier.set_params(n_iter_no_change=3)
    shares = classifier.fit(X, y).predict_proba(X)
    assert shares.shape == (10_001, 3)
    np.testing.assert_allclose(shares.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, np.nan], None, "NaN"),
        ([0, np.inf], None, "infinity"),
        ([0, 1], [1, np.nan], "NaN"),
        ([0, 1], [0, 0], "non-zero"),
    ],
)
def test_bad_targets_and_weights_are_named(y, weights, message, regressor):
    with pytest.raises(ValueError, match=message):
        regressor.fit([[0], [1]], y, weights)


def test_categories_match_by_value_and_unseen_ones_are_missing(regressor, mixed):
    X, y = mixed(2000)
    expected = regressor.fit(X, y).predict(X)
    rows = X["few"].isin([3, 7]).to_numpy()
    fewer = X[rows].astype({"few": pd.CategoricalDtype([7, 3])})
    np.testing.assert_array_equal(regressor.predict(fewer), expected[rows])
    unseen, missing = X.assign(few=10**9, many="new"), X.assign(few=np.nan, many=None)
    np.testing.assert_array_equal(regressor.predict(unseen), regressor.predict(missing))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(regressor)).predict(X), expected)
    with pytest.raises(ValueError, match="feature names"):
        regressor.predict(X[X.columns[::-1]])


def test_no_layout_changes_the_result_or_compiles_again(regressor):
    X = np.random.default_rng(0).integers(0, 50, (1200, 4)).astype(float)
    y, frozen = X.sum(axis=1), X.copy()
    frozen.flags.writeable = y.flags.writeable = False
    expected = regressor.fit(X, y).predict(X)
    kernels = [binning._encode_rows, binning._place_cuts, growing.grow, shallow._add_leaves, single_row.add_row]
    for variant in (frozen, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.astype(np.float32), X.astype(int)):
        np.testing.assert_array_equal(regressor.fit(variant, y, y * 0 + 1).predict(variant), expected)
        assert [regressor.predict(variant[row : row + 1])[0] for row in range(120)] == expected[:120].tolist()
        np.testing.assert_array_equal(variant, frozen)
    assert max(len(kernel.signatures) for kernel in kernels) == 1
