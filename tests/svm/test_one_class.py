"""The one-class SVM against its KKT conditions and LIBSVM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import svm as theirs
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import soop
from soop.svm import OneClassSVM


def table(n_rows):
    random = np.random.default_rng(0)
    return random.normal(2, size=(n_rows, 4)), random.integers(4, size=n_rows) / 2


@pytest.mark.parametrize("n_rows", [100, 400, 2000])  # One size for each solver and precision.
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian"])
@pytest.mark.parametrize("nu", [0.05, 0.6])
def test_the_kkt_conditions_hold(kernel, nu, n_rows):
    X, weights = table(n_rows)
    model = OneClassSVM(kernel=kernel, gamma=0.2, coef0=1, nu=nu).fit(X, sample_weight=weights)
    alpha = np.zeros(n_rows)
    alpha[model.support_] = model.dual_coef_[0]
    scores = pairwise_kernels(X, model.support_vectors_, kernel, filter_params=True, gamma=0.2) @ model.dual_coef_[0]
    assert alpha.sum() == pytest.approx(nu * weights.sum())
    assert ((alpha >= 0) & (alpha <= weights)).all()
    assert (np.diff(model.support_) > 0).all()
    assert scores[alpha > 0].max() - 1e-3 <= scores[alpha < weights].min()
    assert scores[alpha > 0].max() - 2e-3 <= model.offset_[0] <= scores[alpha < weights].min()
    assert np.average(model.predict(X) == -1, weights=weights) <= nu
    assert_allclose(model.score_samples(X), scores)
    assert_array_equal(model.predict(X), np.where(model.decision_function(X) >= 0, 1, -1))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_it_is_libsvms_model_and_converts_to_it(kernel, form):
    X, new = form(table(150)[0]), form(table(150)[0] * 1.1)
    ours, expected = OneClassSVM(kernel=kernel, nu=0.21).fit(X), theirs.OneClassSVM(kernel=kernel, nu=0.21, tol=1e-8)
    assert_allclose(ours.offset_, expected.fit(X).offset_, rtol=1e-5, strict=True)
    for model in (ours, soop.to_sklearn(ours, new)):
        assert_allclose(model.score_samples(new), expected.score_samples(new), rtol=1e-4)
        assert_array_equal(model.predict(new), expected.predict(new))
        assert_array_equal(model.n_support_, expected.n_support_)


def test_given_kernels_and_tiny_weights_give_the_same_scores():
    X = table(300)[0]
    expected, gram = OneClassSVM(gamma="auto").fit(X).score_samples(X), rbf_kernel(X)
    assert_allclose(OneClassSVM(kernel="precomputed").fit(gram).score_samples(gram), expected, atol=5e-3)
    assert_allclose(OneClassSVM(kernel=rbf_kernel, cache_size=0.1).fit(X).score_samples(X), expected, atol=5e-3)
    tiny = OneClassSVM(gamma="auto").fit(X, sample_weight=np.full(300, 1e-8))
    assert_allclose(tiny.score_samples(X) * 1e8, expected, atol=5e-3)


def test_an_offset_changes_no_rbf_model():
    X = table(400)[0]
    moved = OneClassSVM(gamma=0.2, tol=1e-7).fit(X + 1e6).decision_function(X + 1e6)
    assert_allclose(moved, OneClassSVM(gamma=0.2, tol=1e-7).fit(X).decision_function(X), atol=1e-5)


def test_a_nu_of_one_makes_every_row_a_support_vector():
    model = OneClassSVM(nu=1).fit(table(50)[0])
    assert_array_equal(model.dual_coef_, np.ones((1, 50)))
    assert np.isfinite(model.offset_).all()
