"""Linear models on odd shapes, dtypes, weights and parameters, against plain NumPy and SciPy."""

import warnings

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csc_array, csr_array
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from soop.linear_model import LinearRegression, LogisticRegression, Ridge
from soop.svm import LinearSVC, LinearSVR

FORMS = [np.asarray, np.asfortranarray, csr_array, csc_array, lambda X: X.astype(np.float32)]


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def table(random, n_classes):
    """Values that float32 holds exactly, so that every form of them is the same problem."""
    n_rows, n_columns = random.integers(n_classes + 1, pick(random, 12, 70)), random.integers(1, pick(random, 6, 40))
    n_columns = pick(random, n_columns, n_columns, n_columns, 130)
    X = (random.normal(size=(n_rows, n_columns)) * (grid := pick(random, 1, 1024))).round() / grid
    X *= (random.random(X.shape) < pick(random, 1, 0.3, 0.05)) * 2.0 ** random.integers(
        0, pick(random, 1, 5), n_columns
    )
    X[:, -1] = pick(random, 0, 1) * X[:, 0] + pick(random, 0, 5)
    weights = random.choice([0, 1, 1, 7.0], n_rows) + (np.arange(n_rows) < max(n_classes, 2))
    y = np.arange(n_rows) % n_classes if n_classes else X[:, 0] + random.normal(size=n_rows)
    return X, y, pick(random, weights, np.ones(n_rows))


def objective(model, X, y, weights):
    coefficients = np.atleast_2d(model.coef_).astype(float)
    scores = X @ coefficients.T + model.intercept_
    is_true = y[:, None] == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1)
    is_joint, share = getattr(model, "multi_class", "") == "crammer_singer", float(getattr(model, "penalty", 0) == "l1")
    if isinstance(model, LogisticRegression):
        losses = logsumexp(scores, axis=1) if scores.shape[1] > 1 else np.logaddexp(0, scores[:, 0])
        losses, share = losses - (scores * is_true).sum(axis=1), model.l1_ratio
    elif is_joint and scores.shape[1] > 1:
        losses = (scores + ~is_true).max(axis=1) - scores[is_true]
    else:
        shortfalls = abs(scores - y[:, None]) - model.epsilon if isinstance(model, LinearSVR) else None
        shortfalls = np.where(is_true, 1 - scores, 1 + scores) if shortfalls is None else shortfalls
        losses = (np.maximum(shortfalls, 0) ** (1 + ("squared" in model.loss and not is_joint))).sum(axis=1)
    if getattr(model, "solver", "liblinear") == "liblinear":
        coefficients = np.append(coefficients, np.divide(model.intercept_, model.intercept_scaling))
    penalty = share * abs(coefficients).sum() + (1 - share) * (coefficients**2).sum() / 2
    return model.C * weights @ losses + penalty / (2 if is_joint and scores.shape[1] == 1 else 1)


def assert_is_least(random, model, rival, X, y, weights):
    """Neither another method, run to the end, nor a small change finds a lower objective."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        model.fit(pick(random, *FORMS)(X), y, weights)
    with warnings.catch_warnings(action="ignore"):
        rival = clone(model).set_params(tol=1e-8, **rival).fit(X, y, weights)
    reached, least = objective(model, X, y, weights), objective(rival, X, y, weights)
    assert abs(reached - least) <= 1e-4 * least + 1e-9, (model, reached, least)
    best = rival.coef_
    for _ in range(10):
        rival.coef_ = best + 1e-3 * random.normal(size=best.shape) * (random.random(best.shape) < 2 / best.size)
        assert objective(rival, X, y, weights) >= least * (1 - 1e-6) - 1e-9, model


def common_options(random):
    return {"C": 10.0 ** random.integers(-3, 3), "fit_intercept": pick(random, True, True, False), "random_state": 0}


def check_logistic_regression(random):
    options = pick(
        random,
        {"solver": pick(random, "auto", "newton-cg", "newton-cholesky")},
        {"solver": pick(random, "auto", "newton-cd-gram"), "l1_ratio": pick(random, 0, 0.5, 1)},
        {"solver": "newton-cd", "l1_ratio": pick(random, 0, 0.5, 1), "max_iter": 1000, "tol": 1e-5},
        {"solver": "liblinear", "intercept_scaling": 3, **pick(random, {}, {"dual": True}, {"l1_ratio": 1})},
    )
    is_liblinear = options["solver"] == "liblinear"
    rival = {"dual": False} if is_liblinear else {"solver": "newton-cd-gram" if options["solver"] == "auto" else "auto"}
    data = table(random, 2 if is_liblinear else random.integers(2, 5))
    assert_is_least(random, LogisticRegression(**options, **common_options(random)), rival, *data)


def check_linear_svm(random):
    dual, scaling = pick(random, True, "auto"), pick(random, 1, 0.1, 10)
    model = pick(
        random,
        LinearSVC(dual=pick(random, dual, False)),
        LinearSVC("l1"),
        LinearSVC(loss="hinge", dual=dual),
        LinearSVC(multi_class="crammer_singer", dual=dual),
        LinearSVR(epsilon=pick(random, 0, 0.5), dual=dual),
        LinearSVR(epsilon=pick(random, 0, 0.5), loss="squared_epsilon_insensitive", dual=pick(random, dual, False)),
    ).set_params(intercept_scaling=scaling, **common_options(random))
    rival = {"dual": True if model.dual == "auto" and getattr(model, "penalty", "l2") == "l2" else "auto"}
    assert_is_least(random, model, rival, *table(random, random.integers(2, 5) * isinstance(model, LinearSVC)))


def check_least_squares(random):
    X, y, weights = table(random, 0)
    ridge, has_intercept = pick(random, 0, 0.01, 1, 100), pick(random, True, False)
    models = [Ridge(ridge), Ridge(ridge, solver="svd"), Ridge(ridge, solver="cholesky"), Ridge(ridge, positive=True)]
    models += (
        [Ridge(ridge, solver="lsqr", tol=1e-10)] if ridge else [LinearRegression(positive=pick(random, True, False))]
    )
    model = pick(random, *models).set_params(fit_intercept=has_intercept).fit(pick(random, *FORMS)(X), y, weights)
    means, mean = (has_intercept * np.average(values, axis=0, weights=weights) for values in (X, y))
    lines = np.r_[np.sqrt(weights)[:, None] * (X - means), np.sqrt(ridge) * np.eye(X.shape[1])]
    aims = np.r_[np.sqrt(weights) * (y - mean), np.zeros(X.shape[1])]
    lines[abs(lines) < 1e-12] = 0
    best = nnls(lines, aims, maxiter=10_000)[0] if model.positive else np.linalg.lstsq(lines, aims, rcond=1e-10)[0]
    assert np.linalg.norm(lines @ model.coef_ - aims) <= np.linalg.norm(lines @ best - aims) + 1e-7, model
    np.testing.assert_allclose(model.intercept_, mean - means @ model.coef_, rtol=1e-7, atol=1e-7)
    if model.positive:
        assert model.coef_.min() >= 0
    else:
        np.testing.assert_allclose(model.coef_, best, rtol=1e-5, atol=1e-5, err_msg=repr(model))
