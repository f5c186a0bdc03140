"""Naive Bayes on odd tables, in one fit or in batches, against the textbook's sums."""

import numpy as np
from scipy import sparse
from scipy.stats import norm

from soop.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB


def counts(random):
    """X, y, the weights to pass, and each row's weight in each class."""
    n_rows, n_columns = random.choice([1, 2, 7, 9, 33, 260]), random.choice([1, 2, 7, 8, 9, 17, 70])
    X = random.poisson(random.choice([0.1, 1, 4], n_columns), (n_rows, n_columns)).astype(float)
    y = random.integers(0, random.choice([1, 2, 3, 9, 20]), n_rows)
    weights = None
    if random.random() < 0.6:
        weights = random.exponential(size=n_rows) * (random.random(n_rows) < 0.8) * 10.0 ** random.integers(-8, 7)
        weights[0] += weights.max() or 1
    return X, y, weights, (y == np.unique(y)[:, None]) * (1.0 if weights is None else weights)


def disguised(random, X, *, may_be_sparse=False):
    dtypes = ["f8", "f4", "i8", "u1", "i2"] if np.isin(X, range(256)).all() else ["f8", "f4"]
    X = X.astype(random.choice(dtypes))
    forms = [np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2], lambda X: X[::-1].copy()[::-1], np.asarray]
    forms += [sparse.csr_array, sparse.csc_matrix, sparse.coo_array] * may_be_sparse
    return forms[random.integers(len(forms))](X)


def fitted(random, model, X, y, weights, **forms):
    batches = np.array_split(np.arange(len(y)), min(len(y), random.integers(1, 4)))
    if len(batches) == 1 or (weights is not None and not all(weights[rows].any() for rows in batches)):
        return model.fit(disguised(random, X, **forms), y, weights)
    for rows in batches:
        own_weights = None if weights is None else weights[rows]
        model.partial_fit(disguised(random, X[rows], **forms), y[rows], np.unique(y), own_weights)
    return model


def compare(model, X, likelihoods, shares, tolerance=1e-8):
    with np.errstate(divide="ignore"):
        expected = likelihoods + (0 if shares is None else np.log(shares.sum(axis=1) / shares.sum()))
    found = model.predict_joint_log_proba(X)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)
    np.testing.assert_array_equal(model.predict(X), model.classes_[found.argmax(axis=1)])
    odds = np.exp(found - found.max(axis=1, keepdims=True))
    np.testing.assert_allclose(model.predict_proba(X), odds / odds.sum(axis=1, keepdims=True), atol=1e-9)


def check_column_totals(random):
    X, y, weights, shares = counts(random)
    alpha = random.uniform(0.01, 3, X.shape[1]) if random.random() < 0.3 else random.uniform(0.01, 3)
    kind, totals, priors = random.choice([MultinomialNB, ComplementNB, BernoulliNB]), shares @ X, shares
    model = kind(alpha=alpha)
    if kind is BernoulliNB:
        present = model.set_params(binarize=random.choice([0.0, 1.5])).binarize < X
        chances = [(shares @ side + alpha) / (shares.sum(axis=1)[:, None] + 2 * alpha) for side in (present, ~present)]
        likelihoods = present @ np.log(chances[0]).T + ~present @ np.log(chances[1]).T
    else:
        smoothed = alpha + (totals if kind is MultinomialNB else totals.sum(axis=0) - totals)
        likelihoods = X @ np.log(smoothed / smoothed.sum(axis=1, keepdims=True)).T
        if kind is ComplementNB:
            likelihoods, priors = -likelihoods, None
    fitted(random, model, X, y, weights, may_be_sparse=True)
    compare(model, disguised(random, X, may_be_sparse=True), likelihoods, priors, 1e-5)


def check_categories(random):
    X, y, weights, shares = counts(random)
    X[random.random(X.shape) < random.choice([0, 0.3])] = np.nan
    model = CategoricalNB(alpha=random.uniform(0.01, 3), min_categories=int(random.integers(1, 5)))
    rows, likelihoods = X + (random.random(X.shape) < 0.1) * 3, 0
    for column, asked in zip(X.T, rows.T, strict=True):
        categories = np.arange(max(model.min_categories, np.nanmax(column, initial=0) + 1))
        smoothed = shares @ (column[:, None] == categories) + model.alpha
        likelihoods += (asked[:, None] == categories) @ np.log(smoothed / smoothed.sum(axis=1, keepdims=True)).T
    compare(fitted(random, model, X, y, weights), disguised(random, rows), likelihoods, shares)


def check_gaussians(random):
    X, y, weights, shares = counts(random)
    X[random.random(X.shape) < random.choice([0, 0.3])] = np.nan
    X = X * 2.0 ** random.integers(-3, 4, X.shape[1]) + random.choice([0, 1024.5])  # exact in float32
    model = fitted(random, GaussianNB(var_smoothing=10.0 ** random.integers(-9, 0)), X, y, weights)
    cells = shares[:, :, None] * ~np.isnan(X)
    is_seen, totals = cells.any(axis=1), np.maximum(cells.sum(axis=1), 1e-300)
    means = np.nansum(cells * X, axis=1) / totals
    variances = np.nansum(cells * (X - means[:, None]) ** 2, axis=1) / totals
    np.testing.assert_allclose(model.theta_[is_seen], means[is_seen], rtol=1e-12, atol=1e-12)
    smoothing = (model.var_ - variances * (1 - 1e-7))[is_seen]
    assert (smoothing > -1e-20).all()
    floors = np.broadcast_to(0.1 * (np.isin(X, [0, 1]) | ~cells.any(axis=0)).all(axis=0), is_seen.shape)
    assert (smoothing <= model.epsilon_ + 2e-7 * model.var_[is_seen] + floors[is_seen]).all()
    varies = np.array([len(np.unique(column[cells[:, :, at].any(axis=0)])) > 1 for at, column in enumerate(X.T)])
    densities = norm.logpdf(X[:, None], model.theta_, np.sqrt(model.var_))
    compare(model, disguised(random, X), np.nansum(densities * varies, axis=2), shares, 1e-6)
