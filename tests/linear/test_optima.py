"""Every solver ends at the minimum of the stated objective, checked by conditions that need no other solver."""

import warnings

import numpy as np
import pytest
from scipy.optimize import linprog, lsq_linear
from scipy.sparse import csr_array
from scipy.special import expit, softmax
from sklearn import linear_model, svm

from soop.compat.scikit_learn import SKLEARN_VERSION
from soop.engine.linear.design import Design
from soop.engine.linear.objective import Objective, Penalty
from soop.engine.linear.solve import Settings, solve
from soop.engine.losses.classification import Multinomial
from soop.engine.losses.regression import SquaredError
from soop.linear_model import LogisticRegression
from soop.model.linear.matrix import DenseMatrix
from soop.svm.linear import LinearSVC, LinearSVR

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=["Newton", "L-BFGS"])
def either_solver(request, monkeypatch):
    """Small tables also go through the solvers that large ones need."""
    if request.param == "L-BFGS":
        monkeypatch.setattr("soop.engine.linear.solve._suits_newton", lambda *_: False)


# Rows, columns and the share of entries that are not zero. Between them they reach every solver.
SHAPES = {"tall": (300, 6, 1), "square": (150, 120, 1), "wide": (40, 300, 1), "sparse": (300, 3200, 0.01)}


def table(shape, n_classes, seed=0):
    n_rows, n_columns, density = SHAPES[shape]
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns)) * (random.random((n_rows, n_columns)) < density)
    scores = X @ random.normal(size=(n_columns, n_classes or 1)) / np.sqrt(n_columns * density)
    scores += 0.5 * random.normal(size=scores.shape)
    weights = random.uniform(0.5, 2, n_rows) * (random.random(n_rows) < 0.9)
    return csr_array(X) if density < 1 else X, scores.argmax(axis=1) if n_classes else scores[:, 0] + 1, weights


def scores_of(model, X):
    return X @ np.atleast_2d(model.coef_).T + model.intercept_


def truths(y, scores):
    return y[:, None] == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1)


def assert_stationary(model, X, slopes, l2, l1, scaling, tolerance=1e-5):
    """`slopes` are the derivatives of the weighted loss by the scores."""
    values, gradient = np.atleast_2d(model.coef_), (X.T @ slopes).T
    if model.fit_intercept and scaling:
        values, gradient = np.c_[values, model.intercept_ / scaling], np.c_[gradient, scaling * slopes.sum(axis=0)]
    elif model.fit_intercept:
        np.testing.assert_allclose(slopes.sum(axis=0), 0, atol=tolerance)
    gradient = gradient + l2 * values
    excess = np.where(values == 0, np.maximum(abs(gradient) - l1, 0), gradient + l1 * np.sign(values))
    np.testing.assert_allclose(excess, 0, atol=tolerance)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [0, 0.4, 1])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_logistic_regression(shape, n_classes, l1_ratio, fit_intercept):
    X, y, weights = table(shape, n_classes)
    model = LogisticRegression(alpha=0.7, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-9).fit(X, y, weights)
    scores = scores_of(model, X)
    shares = expit(scores) if n_classes == 2 else softmax(scores, axis=1)
    np.testing.assert_allclose(model.predict_proba(X)[:, -shares.shape[1] :], shares, atol=1e-12)
    assert_stationary(
        model, X, weights[:, None] * (shares - truths(y, scores)), 0.7 * (1 - l1_ratio), 0.7 * l1_ratio, 0
    )
    assert (model.coef_ == 0).any() or not l1_ratio or shape == "tall"


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_liblinear_penalizes_the_intercept(shape, l1_ratio):
    X, y, weights = table(shape, 2)
    model = LogisticRegression(solver="liblinear", C=2, l1_ratio=l1_ratio, intercept_scaling=3, tol=1e-9)
    slopes = weights[:, None] * (expit(scores_of(model.fit(X, y, weights), X)) - y[:, None])
    assert_stationary(model, X, slopes, (1 - l1_ratio) / 2, l1_ratio / 2, 3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_squared_hinge(shape, n_classes, penalty):
    X, y, weights = table(shape, n_classes)
    model = LinearSVC(penalty, C=0.5, intercept_scaling=2, tol=1e-9, random_state=0).fit(X, y, weights)
    scores = scores_of(model, X)
    signs = 2 * truths(y, scores) - 1
    slopes = -2 * weights[:, None] * signs * np.maximum(1 - signs * scores, 0)
    assert_stationary(model, X, slopes, 2 * (penalty == "l2"), 2 * (penalty == "l1"), 2)


@pytest.mark.parametrize("shape", SHAPES)
def test_squared_epsilon_insensitive(shape):
    X, y, weights = table(shape, 0)
    model = LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.2, tol=1e-9, random_state=0).fit(X, y, weights)
    errors = model.predict(X) - y
    assert_stationary(model, X, (2 * weights * (errors - errors.clip(-0.2, 0.2)))[:, None], 1, 0, 1)


def nonsmooth_objective(model, X, y, weights):
    scores = scores_of(model, X)
    penalty = (np.sum(model.coef_**2) + np.sum(np.square(model.intercept_))) / 2
    if hasattr(model, "epsilon"):
        losses = np.maximum(abs(scores[:, 0] - y) - model.epsilon, 0)
    elif model.multi_class == "crammer_singer" and scores.shape[1] > 1:
        losses = (scores + ~truths(y, scores)).max(axis=1) - scores[truths(y, scores)]
    else:
        losses = np.maximum(1 - (2 * truths(y, scores) - 1) * scores, 0).sum(axis=1)
        penalty /= 2 if model.multi_class == "crammer_singer" else 1
    return model.C * weights @ losses + penalty


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("kind", "n_classes", "options"),
    [
        (LinearSVC, 2, {"loss": "hinge"}),
        (LinearSVC, 3, {"loss": "hinge", "fit_intercept": False}),
        (LinearSVC, 2, {"multi_class": "crammer_singer"}),
        (LinearSVC, 4, {"multi_class": "crammer_singer"}),
        (LinearSVR, 0, {}),
        (LinearSVR, 0, {"epsilon": 0.3}),
    ],
)
def test_nonsmooth_losses_end_as_low_as_liblinear_run_to_the_end(shape, kind, n_classes, options):
    X, y, weights = table(shape, n_classes)
    weights = np.ones(len(y)) if "multi_class" in options else weights  # LIBLINEAR misplaces them there
    ours = kind(C=0.3, random_state=0, **options).fit(X, y, weights)
    with warnings.catch_warnings(action="ignore"):
        theirs = getattr(svm, kind.__name__)(C=0.3, tol=1e-7, max_iter=30_000, random_state=0, **options)
        theirs.fit(X, y, weights)
    assert nonsmooth_objective(ours, X, y, weights) == pytest.approx(
        nonsmooth_objective(theirs, X, y, weights), rel=5e-5
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_mean_what_they_do_in_scikit_learn(n_classes):
    X, y, weights = table("tall", n_classes)
    # Before 1.7, scikit-learn balanced the classes by their rows and not by their weights.
    for class_weight in ("balanced", {0: 3.0}) if SKLEARN_VERSION >= (1, 7) else ({0: 3.0},):
        for ours, theirs in [(LinearSVC, svm.LinearSVC), (LogisticRegression, linear_model.LogisticRegression)]:
            fits = [kind(class_weight=class_weight, tol=1e-10).fit(X, y, weights) for kind in (ours, theirs)]
            np.testing.assert_allclose(fits[0].decision_function(X), fits[1].decision_function(X), atol=1e-5)


def raw(X, change):
    return X + 1e6 if change == "offset" else X * np.geomspace(1e-3, 1e5, X.shape[1])


@pytest.mark.parametrize("change", ["offset", "scales"])
@pytest.mark.parametrize("shape", ["tall", "square", "wide"])
@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
@pytest.mark.parametrize("C", [1e-3, 1, 1e4])
def test_raw_columns_need_no_scaling(change, shape, kind, C):
    """What a Newton step by a stable least-squares solver could still gain is negligible."""
    X, y, _ = table(shape, 2)
    X, signs = raw(X, change), 2 * y - 1
    model = kind(C=C, random_state=0).fit(X, y)
    margins, values = signs * model.decision_function(X), np.append(model.coef_, model.intercept_)
    if kind is LinearSVC:
        losses, roots, ridge = np.maximum(1 - margins, 0) ** 2, np.sqrt(2) * (margins < 1), np.eye(len(values))
        aims = signs * (1 - margins) * roots
    else:
        losses, roots = np.logaddexp(0, -margins), np.sqrt(expit(margins) * expit(-margins))
        aims, ridge = signs * np.exp(-margins / 2), np.eye(len(values))[:-1]
    lines = np.r_[np.sqrt(C) * roots[:, None] * np.c_[X, np.ones(len(y))], ridge]
    gain = np.sum((np.linalg.qr(lines)[0].T @ np.r_[np.sqrt(C) * aims, -ridge @ values]) ** 2) / 2
    assert gain < 1e-4 * (C * losses.sum() + np.sum((ridge @ values) ** 2) / 2)


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize("change", ["offset", "scales"])
@pytest.mark.parametrize("kind", [LinearSVC, LinearSVR])
def test_a_nonsmooth_loss_on_raw_columns(change, kind):
    """Slopes exist, between the two sides of each kink, at which the gradient vanishes."""
    X, y, _ = table("tall", 2 if kind is LinearSVC else 0)
    X = raw(X, change)
    model = LinearSVC(loss="hinge", tol=1e-6).fit(X, y) if kind is LinearSVC else LinearSVR(tol=1e-6).fit(X, y)
    goals, low, high = (2 * y - 1, y - 1.0, y + 0.0) if kind is LinearSVC else (y, -np.ones(300), np.ones(300))
    errors, (basis, triangle) = goals - scores_of(model, X)[:, 0], np.linalg.qr(np.c_[X, np.ones(300)])
    wanted = np.linalg.solve(triangle.T, np.append(model.coef_, model.intercept_))
    fixed, free = np.where(errors > 0, high, low) * (abs(errors) > 1e-4), abs(errors) <= 1e-4
    assert lsq_linear(basis[free].T, wanted - basis.T @ fixed, (low[free], high[free]), "bvls").cost < 1e-5


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize("fault", ["common factor", "outliers"])
@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegression(l1_ratio=1), LinearSVC()], ids=repr)
def test_an_inflated_hessian_does_not_end_the_fit_early(fault, model):
    random = np.random.default_rng(0)
    X, truth = random.normal(size=(1500, 200)), random.normal(size=200)
    X += 1e8 * np.eye(1500, 200) * (fault == "outliers")
    y = X @ truth + 5 * random.normal(size=1500) > 0
    X += 1e5 * random.normal(size=(1500, 1)) * (fault == "common factor")
    assert model.fit(X, y).score(X, y) > 0.88


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_the_solvers_take_a_loss_that_no_estimator_uses(shape):
    X, y, _ = table(shape, 0)
    objective = Objective(Design(DenseMatrix(X), None), SquaredError(), y, Penalty(0.03 * len(y), 0.07 * len(y)))
    expected = linear_model.ElasticNet(0.1, l1_ratio=0.7, tol=1e-12, max_iter=10_000).fit(X, y)
    parameters = solve(objective, objective.zeros(), Settings(1e-8, 100)).parameters
    np.testing.assert_allclose(parameters[0], np.append(expected.coef_, expected.intercept_), atol=1e-6)


def test_a_weakly_penalised_svr_is_the_median_regression():
    X, y, _ = table("tall", 0)
    lines = np.c_[X, np.ones(300)]
    best = -linprog(-y, A_eq=lines.T, b_eq=np.zeros(7), bounds=(-1, 1)).fun
    assert abs(LinearSVR(C=1e4).fit(X, y).predict(X) - y).sum() == pytest.approx(best, rel=2e-5)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_an_offset_changes_only_the_intercept(l1_ratio, shape):
    X, y, _ = table(shape, 3)
    fits = [LogisticRegression(l1_ratio=l1_ratio, tol=1e-6).fit(X + offset, y) for offset in (0, 1e6)]
    np.testing.assert_allclose(fits[1].predict_proba(X + 1e6), fits[0].predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("shape", ["tall", "wide"])
@pytest.mark.parametrize("solver", ["newton-cg", "newton-cholesky", "newton-cd", "newton-cd-gram"])
def test_every_solver_reaches_the_same_minimum(shape, solver):
    X, y, weights = table(shape, 3)
    fits = [LogisticRegression(solver=name, tol=1e-8).fit(X, y, weights) for name in (solver, "auto")]
    np.testing.assert_allclose(fits[0].coef_, fits[1].coef_, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_dual_of_the_log_loss_from_cold_and_warm_starts(shape):
    X, y, weights = table(shape, 2)
    model = LogisticRegression(solver="liblinear", dual=True, C=0.1, tol=1e-8, warm_start=True, random_state=0)
    for _ in range(2):
        slopes = weights[:, None] * (expit(scores_of(model.fit(X, y, weights), X)) - y[:, None])
        assert_stationary(model, X, slopes, 10, 0, 1)
    assert model.n_iter_ <= 2


def test_an_empty_row_of_a_wide_table_gets_no_column_of_its_own():
    X, y, _ = table("wide", 2)
    X[:3] = 0
    model = LogisticRegression(tol=1e-9).fit(X, y)
    assert_stationary(model, X, expit(scores_of(model, X)) - y[:, None], 1, 0, 0)


@pytest.mark.usefixtures("either_solver")
@pytest.mark.parametrize("seed", range(20))
def test_odd_small_problems_converge(seed):
    random = np.random.default_rng(seed)
    n_rows, n_columns, n_classes = random.integers(4, 60), random.integers(1, 40), random.integers(2, 5)
    X = random.normal(size=(n_rows, n_columns)).round(random.choice([0, 8])) * 10.0 ** random.integers(-2, 3, n_columns)
    X[:, -1] = random.choice([0, 1]) * X[:, 0] + random.choice([0, 5])
    y, weights = np.arange(n_rows) % n_classes, random.choice([0, 1, 1, 7.0], n_rows) + np.eye(n_rows)[0]
    options = {"C": 10.0 ** random.integers(-3, 3), "fit_intercept": bool(seed % 3), "random_state": 0}
    for model in (
        LogisticRegression(l1_ratio=random.choice([0, 0.5, 1]), **options),
        LogisticRegression(alpha=0),
        LinearSVC(random.choice(["l1", "l2"]), **options),
        LinearSVC(loss="hinge", multi_class=random.choice(["ovr", "crammer_singer"]), **options),
        LinearSVR(epsilon=random.choice([0, 0.5]), **options),
    ):
        assert np.isfinite(model.fit(csr_array(X) if seed % 2 else X, y, weights).coef_).all()


@pytest.mark.parametrize("solver", ["lbfgs", "newton-cg"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_warm_start_whose_classes_do_not_sum_to_zero(shape, solver, either_solver):
    X, y, _ = table(shape, 3)
    model = LogisticRegression(solver=solver, tol=1e-8, max_iter=1000, warm_start=True).fit(X, y)
    coef, intercept = model.coef_.copy(), model.intercept_.copy()
    model.coef_, model.intercept_ = coef + np.arange(X.shape[1]) % 3 / 100, intercept + 2
    np.testing.assert_allclose(model.fit(X, y).coef_, coef, atol=1e-5)
    np.testing.assert_allclose(model.intercept_, intercept, atol=1e-5)


@pytest.mark.parametrize("C", [1e-8, 1e-4, 1.0])
@pytest.mark.parametrize("seed", [12, 13, 16])
def test_a_warm_start_with_saturated_probabilities(C, seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(40, 200)) + 100 * random.normal(size=200), np.arange(40) % 5
    model = LogisticRegression(C=C, warm_start=True).fit(X, y)
    expected, model.coef_ = model.predict_proba(X), random.normal(size=(5, 200))
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-6)


def test_steps_stay_out_of_the_directions_that_only_the_penalty_curves():
    random = np.random.default_rng(0)
    X = np.eye(4)[random.integers(4, size=(2500, 30))].reshape(2500, -1)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = (X @ random.normal(size=(120, 3)) / 5 + random.gumbel(size=(2500, 3))).argmax(axis=1)
    objective = Objective(Design(DenseMatrix(X), None), Multinomial(n_classes=3), 1.0 * y, Penalty(1.0))
    parameters = solve(objective, objective.zeros(), Settings(tol=1e-4, max_iter=1)).parameters
    np.testing.assert_allclose(parameters.sum(axis=0), 0, atol=1e-12)
    # The four columns of one category add up to a constant, once each has its own scale back.
    spreads = 1 / (X.max(axis=0) - X.min(axis=0))
    np.testing.assert_allclose((parameters[:, :-1] * spreads).reshape(3, 30, 4).sum(axis=2), 0, atol=1e-10)
