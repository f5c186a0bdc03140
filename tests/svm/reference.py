"""Kernels and optimality conditions, written the slow and obvious way."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification

KERNELS = ["linear", "poly", "rbf", "sigmoid", "laplacian"]


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def classes(n_rows, n_columns=6, n_classes=2, seed=0, **more):
    shape = {"n_informative": min(n_columns, 6), "n_redundant": 0, "n_classes": n_classes, "flip_y": 0.05}
    return make_classification(n_rows, n_columns, random_state=seed, **shape | more)


def curve(n_rows, n_columns=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, np.sin(X[:, 0]) + X[:, 1] / 2 + rng.normal(scale=0.2, size=n_rows)


def sparse_classes(n_rows, n_classes=2, seed=0):
    """Too sparse to be made dense, but with one full column far from zero."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n_rows)
    X = rng.poisson(0.02, size=(n_rows, 400)).astype(float)
    X[np.arange(n_rows), 1 + 10 * y + rng.integers(15, size=n_rows)] += 1
    X[:, 0] = 3 + rng.normal(size=n_rows) / 4
    return sparse.csr_array(X), y


def kernel_values(model, left, right):
    left, right = dense(left), dense(right)
    if model.kernel == "rbf":
        return np.exp(-model._gamma * cdist(left, right, "sqeuclidean"))
    if model.kernel == "laplacian":
        return np.exp(-model._gamma * cdist(left, right, "cityblock"))
    if model.kernel == "linear":
        return left @ right.T
    argument = model._gamma * left @ right.T + model.coef0
    return np.tanh(argument) if model.kernel == "sigmoid" else argument**model.degree


def outputs(model, X, beta, output=0):
    """K beta, up to a constant. For the linear kernel it comes from `coef_`, which has digits that beta lacks."""
    if model.kernel == "linear":
        centred = (dense(X) - np.median(dense(X), axis=0)).astype(np.longdouble)
        normal = dense(model.coef_)[output] * (-1 if len(model.n_support_) == 2 else 1)
        reach = np.abs(centred).max(axis=0) + np.abs(model._machine.kernel.centre - np.median(dense(X), axis=0))
        assert (np.abs(normal - beta @ centred) <= 1e-13 * np.abs(beta).sum() * reach).all()
        return (centred @ normal).astype(float)
    used = beta != 0
    return kernel_values(model, X, X[used]) @ beta[used]


def pair_coefficients(model, y):
    """For each pair of classes its rows, their signs and their coefficients."""
    codes = np.searchsorted(model.classes_, y)
    table = np.zeros((len(model.classes_) - 1, len(y)))
    table[:, model.support_] = dense(model.dual_coef_) * (-1 if len(model.classes_) == 2 else 1)
    for first, second in combinations(range(len(model.classes_)), 2):
        rows = np.flatnonzero((codes == first) | (codes == second))
        is_first = codes[rows] == first
        yield rows, np.where(is_first, 1.0, -1.0), np.where(is_first, table[second - 1, rows], table[first, rows])


def _violation(gradient, values, lower, upper, slack=0.0):
    assert (values >= lower - slack).all()
    assert (values <= upper + slack).all()
    return gradient[values > lower + slack].max(initial=-np.inf) - gradient[values < upper - slack].min(initial=np.inf)


def _balanced(beta):
    return abs(beta.sum()) <= 1e-10 * np.abs(beta).sum()


def classifier_violation(model, X, y, weights=1.0):
    """The largest violation of the optimality conditions of an SVC or a NuSVC, having asserted its constraints."""
    weights = weights * model.class_weight_[np.searchsorted(model.classes_, y)]
    violations = []
    for pair, (rows, signs, beta) in enumerate(pair_coefficients(model, y)):
        assert _balanced(beta)
        gradient = outputs(model, X[rows], beta, pair) - signs
        if hasattr(model, "nu"):  # the optimum of an SVC whose C makes the coefficients add up as nu says
            C = np.abs(beta).sum() / (model.nu * weights[rows].sum())
            groups, slack = (signs > 0, signs < 0), 1e-9 * C
        else:
            C, groups, slack = model.C, (signs != 0,), 0.0
        ends = signs * C * weights[rows]
        lower, upper = np.minimum(ends, 0), np.maximum(ends, 0)
        violations += [_violation(gradient[group], beta[group], lower[group], upper[group], slack) for group in groups]
    return max(violations)


def regressor_violation(model, X, y, weights=1.0):
    beta = np.zeros(len(y))
    beta[model.support_] = dense(model.dual_coef_)[0]
    assert _balanced(beta)
    gradient, bounds, zeros = outputs(model, X, beta) - y, model.C * weights * np.ones(len(y)), np.zeros(len(y))
    above, below = np.maximum(beta, 0), np.minimum(beta, 0)
    if hasattr(model, "nu"):
        np.testing.assert_allclose(np.abs(beta).sum(), model.nu * bounds.sum())
        return max(_violation(gradient, above, zeros, bounds), _violation(gradient, below, -bounds, zeros))
    gradient = np.concatenate([gradient + model.epsilon, gradient - model.epsilon])
    return _violation(
        gradient, np.concatenate([above, below]), np.concatenate([zeros, -bounds]), np.concatenate([bounds, zeros])
    )
