"""The elastic net against its KKT conditions and scikit-learn, and the ridge classifier against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csc_array, csr_array
from sklearn import linear_model as theirs
from sklearn.exceptions import ConvergenceWarning

import soop
from soop.engine.linear import elastic_net
from soop.linear_model import ElasticNet, Lasso, RidgeClassifier


def table(n_rows, n_columns, seed=0):
    """Correlated columns with many zeros, among them a constant, an empty and a repeated one."""
    random = np.random.default_rng(seed)
    X = (random.normal(size=(n_rows, n_columns)) + random.normal(1, size=(n_rows, 1))) * random.uniform(1, 3, n_columns)
    X *= random.random(X.shape) < 0.4
    X[:, -1], X[:, -2], X[:, -3] = 0.1, 0, X[:, 0]
    return X, X[:, :4] @ [3, -2, 1, -1] + random.normal(5, size=n_rows), random.integers(4, size=n_rows) / 2


def objective(model, X, y, weights=None):
    penalty = model.l1_ratio * abs(model.coef_).sum() + (1 - model.l1_ratio) * model.coef_ @ model.coef_ / 2
    return np.average((y - model.predict(X)) ** 2, weights=weights) / 2 + model.alpha * penalty


@pytest.fixture(params=["whole Gram matrix", "working sets", "coordinate descent"])
def method(request, monkeypatch):
    monkeypatch.setattr(elastic_net, "_CHEAP_GRAM", np.inf if request.param == "whole Gram matrix" else 0)
    monkeypatch.setattr(elastic_net, "_MIN_NEW_COLUMNS", 1)
    monkeypatch.setattr(elastic_net, "_MIN_SWEEPS", 10**9)
    if request.param == "coordinate descent":
        monkeypatch.setattr(elastic_net, "MAX_FULL_PARAMETERS", 0)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("shape", [(60, 12), (20, 70)], ids=str)
def test_every_method_meets_the_kkt_conditions(method, shape, form):
    for seed in range(24):
        X, y, weights = table(*shape, seed)
        ratio, positive, has_intercept = (1.0, 0.5, 0.0)[seed % 3], seed % 2 == 1, seed % 4 < 2
        selection, weights = ("random", weights) if seed < 12 else ("cyclic", np.ones(len(y)))
        model = ElasticNet(0.2, l1_ratio=ratio, positive=positive, fit_intercept=has_intercept, selection=selection)
        coef = model.set_params(tol=1e-10, random_state=0).fit(form(X), y, weights).coef_
        residuals = weights * (y - model.predict(X)) / weights.sum()
        slopes = residuals @ X - 0.2 * (1 - ratio) * coef
        assert_allclose(slopes[coef != 0], 0.2 * ratio * np.sign(coef[coef != 0]), atol=1e-7)
        assert (slopes if positive else abs(slopes)).max() <= 0.2 * ratio + 1e-7
        assert abs(residuals.sum()) < 1e-9 if has_intercept else model.intercept_ == 0
        assert not positive or coef.min() >= 0


@pytest.mark.parametrize("ratio", [1.0, 0.5, 0.0])
def test_the_duality_gap_bounds_the_distance_to_the_minimum(method, ratio):
    X, y, weights = table(40, 250)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        early = ElasticNet(0.05, l1_ratio=ratio, max_iter=1, tol=1e-12).fit(X, y, weights)
    best = ElasticNet(0.05, l1_ratio=ratio).fit(X, y, weights)
    assert 0 < objective(early, X, y, weights) - objective(best, X, y, weights) <= early.dual_gap_
    assert best.dual_gap_ <= 1e-4 * np.cov(y, aweights=weights, ddof=0)


@pytest.mark.parametrize("form", [np.asarray, csc_array])
def test_several_targets_get_scikit_learns_model(form):
    X, y, weights = table(80, 10)
    X, Y = form(X[:, :-3]), np.c_[y, y[::-1]]
    ours, expected = Lasso(0.1).fit(X, Y, weights), theirs.Lasso(0.1, tol=1e-12).fit(X, Y, weights)
    assert_allclose(ours.sparse_coef_.toarray(), expected.coef_, atol=1e-8)
    assert_allclose(ours.intercept_, expected.intercept_)
    assert len(ours.n_iter_) == len(ours.dual_gap_) == 2


def test_offsets_and_units_cost_neither_digits_nor_iterations():
    X, y, _ = table(200, 8)
    X = X[:, :-3] * np.logspace(-3, 6, 5)
    plain, moved = Lasso(1e-6).fit(X, y), Lasso(1e-6).fit(X + np.r_[0, 0, 0, 1e9, 1e9], y)
    assert_allclose(moved.coef_, plain.coef_, rtol=1e-6)
    assert moved.n_iter_ <= 2


@pytest.mark.parametrize("has_intercept", [True, False])
def test_a_column_with_a_huge_offset_neither_ends_nor_stalls_the_fit(has_intercept):
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 1500)) * (random.random((100, 1500)) < 0.05)
    X[:, 0] += 1e6
    y = X[:, :20].sum(axis=1) + random.normal(size=100)
    for form in (np.asarray, csr_array):
        model = Lasso(0.01, fit_intercept=has_intercept).fit(form(X), y)
        assert model.n_iter_ < 30
        assert abs((y - model.predict(X)) @ X[:, 1:]).max() / 100 < 0.0101


def test_a_warm_start_continues_and_must_fit_the_columns(method):
    X, y, _ = table(30, 40)
    model = ElasticNet(1.0, warm_start=True, tol=1e-9).fit(X, y)
    assert model.fit(X, y).n_iter_ == 0
    cold = ElasticNet(0.3, positive=True, tol=1e-9).fit(X, y)
    assert_allclose(model.set_params(alpha=0.3, positive=True).fit(X, y).coef_, cold.coef_, atol=1e-6)
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :5], y)


def test_a_given_gram_matrix_is_checked_and_used():
    X, y, _ = table(50, 9)
    X -= X.mean(axis=0)
    gram = X.T @ X
    assert_allclose(ElasticNet(0.1, precompute=gram).fit(X, y).coef_, ElasticNet(0.1).fit(X, y).coef_, atol=1e-10)
    with pytest.raises(ValueError, match="did not pass validation"):
        Lasso(precompute=2 * gram).fit(X, y)
    halved = Lasso(0.1, precompute=2 * gram).fit(X, y, check_input=False)
    assert_allclose(2 * halved.predict(X) - y.mean(), Lasso(0.1).fit(X, y).predict(X))


def test_the_path_passes_through_each_fit():
    X, y, _ = table(50, 9)
    _, coefs, _ = ElasticNet.path(X, y, alphas=[1.0, 0.1], tol=1e-12, max_iter=10**5)
    assert_allclose(coefs[:, 1], ElasticNet(0.1, fit_intercept=False).fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("kind", ["one", "two", "three", "multilabel"])
def test_the_ridge_classifier_is_scikit_learns(kind, class_weight, tmp_path):
    X, amounts, weights = table(70, 8)
    labels = np.array(["a", "b", "c"])[np.digitize(amounts, [3, 9])]
    y = {"one": labels[:1].repeat(70), "two": amounts > 3, "three": labels, "multilabel": 1 * (X[:, :2] > 1)}[kind]
    ours = RidgeClassifier(class_weight=class_weight).fit(X, y, weights)
    expected = theirs.RidgeClassifier(class_weight=class_weight).fit(X, y, weights)
    assert_allclose(ours.coef_, expected.coef_, atol=1e-10, strict=True)
    assert_allclose(ours.intercept_, expected.intercept_, strict=True)
    soop.save(ours, tmp_path / "model.soop")
    for model in (ours, soop.load(tmp_path / "model.soop"), soop.to_sklearn(ours, X)):
        assert_array_equal(model.predict(X), expected.predict(X))
