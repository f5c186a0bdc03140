"""Kernel SVMs on odd problems, against the optimality conditions and the kernels' definitions."""

from itertools import combinations

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from soop.svm import SVC, SVR, NuSVC, NuSVR
from tests.svm.reference import (
    KERNELS,
    classifier_violation,
    dense,
    kernel_values,
    pair_coefficients,
    regressor_violation,
)


def _table(random):
    """Repeated rows, constant columns and offsets, in sizes around a tile and the small solver's limit."""
    n_rows = random.choice([4, 7, 33, 65, 150, 257, 520, 1100], p=[0.15] * 6 + [0.05] * 2)
    if random.random() < 0.2:
        X = sparse.random_array((n_rows, 600), density=0.01, random_state=random).toarray()
        X[:, : random.integers(3)] = 3 + random.integers(2, size=(n_rows, 1))
        return random.choice([sparse.csr_array, sparse.csc_matrix, sparse.coo_array])(X)
    shape = n_rows, random.choice([1, 2, 9, 70, 130, 240])
    X = random.integers(3, size=shape) if random.random() < 0.3 else random.normal(size=shape)
    X = X * random.choice([0, 0.1, 1, 10], shape[1]) + random.choice([0, 2])
    return np.asarray(X, random.choice([np.float32, np.float64]), order=random.choice(["C", "F"]))


def _parameters(random, X):
    return {
        "kernel": str(random.choice(KERNELS)),
        "degree": random.integers(4),
        "coef0": random.choice([0, 1.0]),
        "gamma": random.choice([0.05, 0.5]) / X.shape[1],
        "tol": random.choice([1e-2, 1e-5]),
        "shrinking": random.random() < 0.5,
        "cache_size": random.choice([0.01, 1, 200]),
    }


def _float64(X):
    return dense(X).astype(np.float64)


def _some_rows(random, X):
    rows = random.integers(X.shape[0], size=random.choice([1, 5, 9, 33, 70]))
    return -(X.tocsr() if sparse.issparse(X) else X)[rows]


def _assert_decisions(model, found, queries, X, beta, intercept):
    values = kernel_values(model, _float64(queries), _float64(X))
    assert_allclose(found, values @ beta + intercept, atol=1e-9 * (1 + (1 + np.abs(values)).max() * np.abs(beta).sum()))


def check_classifier(random):
    X = _table(random)
    n_classes = min(random.choice([2, 2, 3, 9]), X.shape[0])
    shares = random.dirichlet(np.ones(n_classes))
    y = random.permutation(np.r_[np.arange(n_classes), random.choice(n_classes, X.shape[0] - n_classes, p=shares)])
    weights = random.choice([0, 0.01, 1, 30], len(y)) if random.random() < 0.5 else np.ones(len(y))
    weights[np.unique(y, return_index=True)[1]] = 1
    totals = np.bincount(y, weights)
    nu = random.uniform(0.5, 1) * 2 * totals.min() / (totals.min() + totals.max())
    model = NuSVC(nu=nu) if random.random() < 0.3 else SVC(C=10 ** random.uniform(-3, 2))
    model.set_params(**_parameters(random, X), probability=random.random() < 0.3, decision_function_shape="ovo")
    model.set_params(random_state=0).fit(X, y, weights)
    if model.fit_status_:
        assert isinstance(model, NuSVC)  # whose margin may vanish
        return
    assert classifier_violation(model, _float64(X), y, weights) <= model.tol
    queries = _some_rows(random, X)
    decisions = model.decision_function(queries).reshape(queries.shape[0], -1)
    sign, votes = -1 if n_classes == 2 else 1, np.zeros((len(decisions), n_classes))
    for pair, ((rows, _, beta), rivals) in enumerate(
        zip(pair_coefficients(model, y), combinations(range(n_classes), 2), strict=True)
    ):
        _assert_decisions(model, decisions[:, pair], queries, dense(X)[rows], sign * beta, model.intercept_[pair])
        votes[np.arange(len(votes)), np.where(sign * decisions[:, pair] > 0, *rivals)] += 1
    if model.probability:
        assert_allclose(model.predict_proba(queries).sum(axis=1), 1)
    assert_array_equal(model.predict(queries), votes.argmax(axis=1))


def check_regressor(random):
    X = _table(random)
    y = random.normal(size=X.shape[0]).round(random.choice([0, 9])) + random.choice([0, 1000])
    weights = random.choice([0, 0.01, 1, 30], len(y)) if random.random() < 0.5 else np.ones(len(y))
    weights[:2] = 1
    model = SVR(epsilon=random.choice([0, 0.1, 5]))
    model.set_params(**_parameters(random, X), C=10 ** random.uniform(-3, 2)).fit(X, y, weights)
    assert not model.fit_status_
    assert regressor_violation(model, _float64(X), y, weights) <= model.tol
    queries, beta = _some_rows(random, X), np.zeros(len(y))
    beta[model.support_] = dense(model.dual_coef_)[0]
    _assert_decisions(model, model.predict(queries), queries, X, beta, model.intercept_[0])


def check_nu_regressor_keeps_its_support_outside_the_tube(random):
    X = _table(random)
    y, parameters = random.normal(size=X.shape[0]), _parameters(random, X) | {"C": 10 ** random.uniform(-3, 1)}
    model = NuSVR(nu=random.uniform(0.05, 1), **parameters).fit(X, y)
    assert not model.fit_status_
    beta = np.zeros(len(y))
    beta[model.support_] = dense(model.dual_coef_)[0]
    errors, is_outside = np.abs(y - model.predict(X)), np.abs(beta) >= model.C * (1 - 1e-12)
    assert np.abs(beta).sum() <= model.nu * model.C * len(y) * (1 + 1e-9)
    assert errors[~is_outside].max(initial=0) <= errors[beta != 0].min(initial=np.inf) + 2 * model.tol
