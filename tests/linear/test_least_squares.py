import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.sparse import csr_array
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from soop.engine.linear.leave_one_out import best_alpha
from soop.linear_model import LinearRegression, Ridge

pytestmark = pytest.mark.filterwarnings("error")


def table(n_rows, n_columns, seed=0, density=1.0):
    random = np.random.default_rng(seed)
    X = (random.normal(size=(n_rows, n_columns)) + 1) * (random.random((n_rows, n_columns)) < density)
    y = X @ random.normal(size=(n_columns, 2)) + random.normal(size=(n_rows, 2)) + 3
    return X, y, random.choice([0, 1, 2.5], n_rows) + np.eye(n_rows)[0]


def reference(X, y, weights, ridge, has_intercept, solve=lambda A, b: np.linalg.lstsq(A, b, rcond=1e-10)[0]):
    means, mean = (has_intercept * np.average(values, axis=0, weights=weights) for values in (X, y))
    roots, n_columns = np.sqrt(weights), X.shape[1]
    lines = np.r_[roots[:, None] * (X - means), np.sqrt(ridge) * np.eye(n_columns)]
    coefficients = solve(lines, np.r_[roots * (y - mean), np.zeros(n_columns)])
    return coefficients, mean - means @ coefficients


@pytest.mark.parametrize("seed", range(60))
def test_any_shape_and_rank_gives_the_shortest_solution(seed):
    random = np.random.default_rng(seed)
    X, y, weights = table(random.integers(1, 40), random.integers(1, 30), seed)
    if seed % 3 == 0:
        X = np.c_[X, 3 * X[:, 0], np.full(len(X), 0.1)]
    has_intercept, form = bool(seed % 4), csr_array if seed % 5 == 0 else np.asarray
    for model, ridges in [
        (LinearRegression(), (0, 0)),
        (Ridge([0.3, 2]), (0.3, 2)),
        (Ridge(0), (0, 0)),
        (Ridge(0.3, solver="svd"), (0.3, 0.3)),
        (Ridge(0.3, solver="lsqr", tol=1e-12), (0.3, 0.3)),
    ]:
        model.set_params(fit_intercept=has_intercept).fit(form(X), y, weights)
        for target, ridge in enumerate(ridges):
            coefficients, intercept = reference(X, y[:, target], weights, ridge, has_intercept)
            if weights.astype(bool).sum() > has_intercept:
                np.testing.assert_allclose(model.coef_[target], coefficients, atol=1e-7)
                np.testing.assert_allclose(model.predict(form(X))[:, target], X @ coefficients + intercept, atol=1e-7)


@pytest.mark.parametrize("shape", [(50, 6), (6, 50)])
@pytest.mark.parametrize("repeated", [False, True])
def test_rank_and_singular_values_are_scikit_learns(shape, repeated):
    X, y, _ = table(*shape)
    if repeated:
        X[1], X[:, 1] = X[0], X[:, 0]
        X[1, 1] = X[0, 1]
    ours, theirs = LinearRegression().fit(X, y), linear_model.LinearRegression().fit(X, y)
    assert ours.rank_ == theirs.rank_
    np.testing.assert_allclose(ours.singular_, theirs.singular_, atol=1e-9)


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-18), LinearRegression(tol=0)], ids=repr)
def test_units_and_offsets_do_not_change_the_fit(model):
    X, y, _ = table(200, 6)
    expected = LinearRegression().fit(X, y).predict(X)
    for raw in (X * np.geomspace(1e-4, 1e8, 6), X + 1e6):
        np.testing.assert_allclose(model.fit(raw, y).predict(raw), expected, atol=1e-7)
    np.testing.assert_allclose(model.fit(X, y * 1e-9).predict(X), expected * 1e-9, atol=1e-18)
    np.testing.assert_allclose(model.fit(X, y + 1e10).predict(X) - 1e10, expected, atol=1e-4)


@pytest.mark.parametrize(("degree", "tol"), [(7, 1e-6), (12, 1e-12)])
def test_a_polynomial_keeps_the_digits_that_the_normal_equations_would_lose(degree, tol):
    X = np.linspace(0, 1, 300)[:, None] ** np.arange(1, degree + 1)
    np.testing.assert_allclose(LinearRegression(tol=tol).fit(X, X.sum(axis=1)).coef_, 1, atol=1e-13 / tol**0.7)


@pytest.mark.parametrize("scales", [1, np.geomspace(1e-2, 1e4, 1200)], ids=["plain", "raw"])
def test_large_sparse_problems_are_solved_by_iteration(scales):
    X, y, weights = table(2500, 1200, density=0.01)
    X = X * scales
    for model, ridge in [(LinearRegression(), 0), (Ridge(tol=1e-7), 1)]:
        coefficients, intercept = reference(X, y[:, 0], weights, ridge, True)
        model.fit(csr_array(X), y[:, 0], weights)
        np.testing.assert_allclose(model.predict(X), X @ coefficients + intercept, atol=1e-3)
    assert model.solver_ == "sparse_cg"
    with pytest.warns(ConvergenceWarning):
        assert Ridge(max_iter=2).fit(csr_array(X), y).n_iter_.tolist() == [2, 2]


@pytest.mark.parametrize("shape", [(60, 8), (12, 30)])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), Ridge(solver="lbfgs", tol=1e-8)], ids=repr)
def test_positive(shape, model):
    X, y, weights = table(*shape)
    coefficients, intercept = reference(X, y[:, 0], weights, getattr(model, "alpha", 0), True, lambda *p: nnls(*p)[0])
    model.set_params(positive=True).fit(X, y[:, 0], weights)
    assert model.coef_.min() == 0
    np.testing.assert_allclose(model.predict(X)[weights > 0], (X @ coefficients + intercept)[weights > 0], atol=1e-5)


@pytest.mark.parametrize("alpha", [1e-12, 1e-6, 1e-2])
def test_conjugate_gradients_find_the_short_solution_of_a_wide_problem_under_a_weak_penalty(alpha):
    X, y, _ = table(15, 60)
    expected = Ridge(alpha, solver="svd").fit(X, y).coef_
    np.testing.assert_allclose(Ridge(alpha, solver="sparse_cg", tol=1e-6).fit(X, y).coef_, expected, atol=1e-3)


@pytest.mark.parametrize("n_columns", [330, 2000])
@pytest.mark.parametrize(("n_large", "decades"), [(5, (5, 5)), (50, (2, 6)), (None, (0, 5)), (None, (0, 8))])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge()], ids=repr)
def test_a_wide_sparse_table_in_mixed_units_predicts_new_rows_as_the_minimum_does(model, n_large, decades, n_columns):
    X, y, weights = table(600, n_columns, density=0.03)
    X[:, :n_large] *= np.logspace(*decades, n_large or n_columns)
    X[1], weights = X[0], weights[:300] + 1
    X, new, y = X[:300], X[300:], y[:300, 0]
    means, mean, roots = np.average(X, axis=0, weights=weights), np.average(y, weights=weights), np.sqrt(weights)
    U, s, Vt = np.linalg.svd(roots[:, None] * (X - means), full_matrices=False)
    rank = len(X) - 2  # less the intercept and the repeated row
    filters = s[:rank] / (s[:rank] ** 2 + getattr(model, "alpha", 0))
    expected = (new - means) @ (roots * (y - mean) @ U[:, :rank] * filters @ Vt[:rank]) + mean
    errors = model.fit(csr_array(X), y, weights).predict(new) - expected
    assert np.linalg.norm(errors) < 5e-3 * np.linalg.norm(expected - mean)


def test_a_line_extrapolates_a_trend():
    years = np.linspace(1957, 2015, 300)[:, None]
    prices, before = 800 - 0.4 * years[:, 0], years[:, 0] < 2000
    np.testing.assert_allclose(LinearRegression().fit(years[before], prices[before]).predict(years), prices, atol=1e-9)


@pytest.mark.parametrize("alpha", [1e-12, 1e-4, 1.0, 1e4])
@pytest.mark.parametrize("seed", range(5))
def test_a_wide_positive_ridge_reaches_the_minimum(alpha, seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(20, 70)) * 10 ** random.uniform(-2, 1, 70), random.normal(size=20)
    X[:, 0], X[1], X[:, 2] = 0, X[0], X[:, 1]
    A, b = np.r_[X, np.sqrt(alpha) * np.eye(70)], np.r_[y, np.zeros(70)]
    coef = Ridge(alpha, positive=True, fit_intercept=False).fit(X, y).coef_
    assert coef.min() >= 0
    assert np.linalg.norm(A @ coef - b) == pytest.approx(nnls(A, b, maxiter=10**4)[1], rel=1e-8, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_leave_one_out_picks_the_penalty_that_refitting_does(seed):
    random = np.random.default_rng(seed)
    X, weights, alphas = random.normal(size=(12, 3 + seed)), random.uniform(0.2, 3, 12), (0.1, 1.0, 10.0)
    y = X[:, 0] + 5 + random.normal(size=12) * seed / 10

    def error(alpha):
        fits = (Ridge(alpha).fit(X, y, weights * (np.arange(12) != row)) for row in range(12))
        return weights @ (np.array([fit.predict(X)[row] for row, fit in enumerate(fits)]) - y) ** 2

    assert best_alpha(X, y, weights, alphas) == min(alphas, key=error)
