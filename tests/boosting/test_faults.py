"""Hard inputs that are particular to boosting, and scikit-learn's estimator checks and tools."""

import gc

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.utils.estimator_checks import check_sample_weight_equivalence_on_dense_data, parametrize_with_checks

from soop.engine.boosting.hist import binning, grower
from soop.ensemble.boosting import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from soop.model.trees import binned_predictor as shallow
from soop.model.trees import quickscorer as single_row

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


@pytest.mark.parametrize("estimator", [HistGradientBoostingClassifier(), HistGradientBoostingRegressor()])
def test_weights_equal_repeated_rows_with_default_parameters(estimator):
    check_sample_weight_equivalence_on_dense_data(type(estimator).__name__, estimator)


@pytest.mark.parametrize("n_threads", [1, 2])
@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (HistGradientBoostingRegressor(max_iter=2, linear_leaves=True), 0),
        (HistGradientBoostingClassifier(max_iter=2, scoring="accuracy"), 2),
        (HistGradientBoostingClassifier(max_iter=2), 5),
        (GradientBoostingClassifier(n_estimators=2, max_depth=1), 3),
    ],
)
def test_working_memory_is_free_when_fit_returns(estimator, n_classes, n_threads, monkeypatch):
    monkeypatch.delenv("SOOP_NUM_THREADS", raising=False)
    monkeypatch.setattr("soop.runtime.parallel.threads._cores", lambda: n_threads)
    X = np.random.default_rng(0).normal(size=(20_000, 6))
    y = np.arange(len(X)) % n_classes if n_classes else X[:, 0]
    estimator.fit(X, y)  # Compiling makes garbage of its own.
    gc.collect()
    gc.disable()
    try:
        estimator.fit(X, y)
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        assert not [kind for kind in map(type, gc.garbage) if kind.__module__.startswith("soop.")]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.enable()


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


@pytest.mark.parametrize("feature", ["a", "few", "many"])
def test_partial_dependence_is_the_mean_prediction(feature, classifier, regressor, mixed):
    X, y = mixed(400)
    X = X.dropna().assign(many=lambda frame: "id " + frame["many"].str[-1])
    for model, targets in ((regressor, y[X.index]), (classifier, y[X.index] > 0)):
        found = partial_dependence(model.fit(X, targets), X, [feature], categorical_features=["few", "many"])
        predict = model.predict if model is regressor else lambda rows: classifier.predict_proba(rows)[:, 1]
        expected = [predict(X.assign(**{feature: value})).mean() for value in found["grid_values"][0][:5]]
        np.testing.assert_allclose(found["average"][0, :5], expected)


def test_no_layout_changes_the_result_or_compiles_again(regressor):
    X = np.random.default_rng(0).integers(0, 50, (1200, 4)).astype(float)
    y, frozen = X.sum(axis=1), X.copy()
    frozen.flags.writeable = y.flags.writeable = False
    expected = regressor.fit(X, y).predict(X)
    kernels = [binning._assign_bins, binning._place_edges, grower.grow, shallow._add_leaves, single_row.add_row]
    for variant in (frozen, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.astype(np.float32), X.astype(int)):
        np.testing.assert_array_equal(regressor.fit(variant, y, y * 0 + 1).predict(variant), expected)
        assert [regressor.predict(variant[row : row + 1])[0] for row in range(120)] == expected[:120].tolist()
        np.testing.assert_array_equal(variant, frozen)
    assert max(len(kernel.signatures) for kernel in kernels) == 1
