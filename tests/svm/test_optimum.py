"""The solver reaches the true optimum: by its conditions, recomputed slowly, and by comparison with LIBSVM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as libsvm
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics.pairwise import rbf_kernel

from soop import svm
from soop.svm import SVC, SVR, NuSVC, NuSVR
from tests.svm.reference import (
    KERNELS,
    classes,
    classifier_violation,
    curve,
    dense,
    regressor_violation,
    sparse_classes,
)

pytestmark = pytest.mark.filterwarnings("error")


def decisions(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
@pytest.mark.parametrize("C", [1e-3, 1, 1e4])
@pytest.mark.parametrize("kernel", KERNELS)
def test_kkt_holds_within_tol_with_float32_and_shrinking(kernel, C, tol):
    X, y = classes(2100)
    assert classifier_violation(SVC(kernel=kernel, C=C, tol=tol).fit(X, y), X, y) <= tol


@pytest.mark.parametrize(("C", "tol"), [(1e-3, 1e-6), (1, 1e-6), (1e4, 1e-3)])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_kkt_holds_within_tol_on_raw_columns(kernel, C, tol):
    X, y = load_breast_cancer(return_X_y=True)
    assert classifier_violation(SVC(kernel=kernel, C=C, tol=tol).fit(X, y), X, y) <= tol
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert regressor_violation(SVR(kernel=kernel, C=C, tol=tol).fit(X, y), X, y) <= tol


@pytest.mark.parametrize("n_rows", [150, 1200])
@pytest.mark.parametrize("model", [SVC(tol=1e-6), SVC(C=1e4), NuSVC(nu=0.8, tol=1e-6), SVR(C=1e4)], ids=repr)
def test_the_linear_kernel_meets_tol_where_coefficients_need_more_digits_than_float64_has(model, n_rows):
    X, y = classes(n_rows)
    X *= np.logspace(-3, 5, 6)
    model.set_params(kernel="linear").fit(X, y)
    assert (classifier_violation if hasattr(model, "classes_") else regressor_violation)(model, X, y) <= model.tol


@pytest.mark.parametrize("sizes", [[3] * 40, [100, 200, 1, 250, 30], [600, 5, 5, 300]], ids=["tiny", "blocks", "mixed"])
@pytest.mark.parametrize("cache_size", [0.1, 200])
def test_every_pair_is_solved_whatever_the_sizes_of_the_classes(sizes, cache_size):
    random = np.random.default_rng(0)
    y = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = random.normal(size=(len(y), 5)) + random.normal(size=(len(sizes), 5))[y]
    assert classifier_violation(SVC(cache_size=cache_size).fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_kkt_holds_within_tol_for_the_other_formulations(kernel):
    X, y = classes(2100)
    assert classifier_violation(NuSVC(kernel=kernel, nu=0.8).fit(X, y), X, y) <= 1e-3
    X, y = curve(2100)
    for model in (SVR(kernel=kernel, C=10), NuSVR(kernel=kernel, C=10, tol=1e-6)):
        assert regressor_violation(model.fit(X, y), X, y) <= model.tol


@pytest.mark.parametrize("cache_size", [1e-6, 1, 200])
@pytest.mark.parametrize("shrinking", [True, False])
def test_kkt_holds_within_tol_whatever_the_cache_holds(cache_size, shrinking):
    X, y = classes(2100, 110)
    model = SVC(C=5, tol=1e-6, cache_size=cache_size, shrinking=shrinking).fit(X, y)
    assert classifier_violation(model, X, y) <= 1e-6


@pytest.mark.parametrize(("C", "tol"), [(1, 1e-3), (1, 1e-5), (1e3, 1e-3)])
def test_kkt_holds_within_tol_on_wide_rows(C, tol):
    X, y = classes(1100, 250)
    X[:200] = X[0]  # their errors add up instead of cancelling
    assert classifier_violation(SVC(C=C, tol=tol).fit(X, y), X, y) <= tol


@pytest.mark.parametrize("n_rows", [300, 1100])
@pytest.mark.parametrize("long_value", [0, 1e6])
def test_a_large_vocabulary_gives_the_model_of_its_kernel_matrix(n_rows, long_value):
    random = np.random.default_rng(0)
    X = sparse.random_array((n_rows, 30_000), density=2 / n_rows, random_state=random, format="csr")
    y, far = random.integers(2, size=n_rows), long_value * (np.arange(n_rows)[:, None] % 3 == 0)
    gram = rbf_kernel(X, gamma=0.03) * rbf_kernel(far, gamma=0.03)
    expected = SVC(kernel="precomputed", tol=1e-7).fit(gram, y).decision_function(gram)
    X = sparse.hstack([X, far], format="csr")
    model = SVC(gamma=0.03, tol=1e-7).fit(X, y)
    assert_allclose(model.decision_function(X), expected, atol=1e-6)
    assert_array_equal(model.predict(X), expected > 0)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kkt_holds_within_tol_on_sparse_rows(kernel):
    X, y = sparse_classes(2100)
    assert classifier_violation(SVC(kernel=kernel, gamma=0.05).fit(X, y), X, y) <= 1e-3
    X, y = X[:500], y[:500] + np.sin(np.arange(500))
    assert regressor_violation(SVR(kernel=kernel, gamma=0.05).fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize(
    ("name", "n_classes"), [("SVC", 2), ("SVC", 4), ("NuSVC", 2), ("NuSVC", 3), ("SVR", 0), ("NuSVR", 0)]
)
def test_agrees_with_libsvm(name, n_classes, kernel):
    X, y = classes(300, n_classes=n_classes, class_sep=1.5) if n_classes else curve(300)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    parameters = {"kernel": kernel, "tol": 1e-7, "coef0": 0.5} | ({"nu": 0.7} if "Nu" in name else {"C": 0.3})
    ours, theirs = (getattr(module, name)(**parameters).fit(X, y, weights) for module in (svm, libsvm))
    assert_allclose(decisions(ours, X), decisions(theirs, X), atol=1e-4)
    for attribute in ("support_", "support_vectors_", "n_support_", "shape_fit_", "fit_status_"):
        assert_array_equal(getattr(ours, attribute), getattr(theirs, attribute))
    for attribute in ("dual_coef_", "intercept_", *["coef_"] * (kernel == "linear")):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=2e-3, strict=True)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 2: 0.2}])
@pytest.mark.parametrize("options", [{}, {"break_ties": True}, {"decision_function_shape": "ovo"}])
def test_class_weights_and_votes_agree_with_libsvm(class_weight, options):
    X, y = classes(400, n_classes=5, weights=[0.4, 0.3, 0.1, 0.1, 0.1])
    ours, theirs = (m.SVC(tol=1e-7, class_weight=class_weight, **options).fit(X, y) for m in (svm, libsvm))
    assert_allclose(ours.class_weight_, theirs.class_weight_)
    assert_allclose(ours.decision_function(-X), theirs.decision_function(-X), atol=1e-4)
    assert_array_equal(ours.predict(-X), theirs.predict(-X))


def test_nu_classifier_honours_class_weights():
    X, y = classes(300, weights=[0.9])
    with pytest.raises(ValueError, match="nu is infeasible"):
        NuSVC().fit(X, y)
    assert classifier_violation(NuSVC(class_weight="balanced").fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("model", [SVC, NuSVC, SVR, NuSVR])
def test_precomputed_and_callable_kernels_match_the_built_in_one(model):
    X, y = classes(400, n_classes=3)
    expected = decisions(model(gamma=0.2, tol=1e-7).fit(X, y), -X)
    precomputed = model(kernel="precomputed", tol=1e-7).fit(rbf_kernel(X, gamma=0.2), y)
    assert_allclose(decisions(precomputed, rbf_kernel(-X, X, gamma=0.2)), expected, atol=1e-5)
    for cache_size in (200, 0.2):
        sizes = []

        def kernel(left, right, sizes=sizes):
            sizes.append(8 * len(left) * len(right))
            return rbf_kernel(left, right, gamma=0.2)

        called = model(kernel=kernel, tol=1e-7, cache_size=cache_size).fit(X, y)
        assert_allclose(decisions(called, -X), expected, atol=1e-5)
        assert max(sizes) <= cache_size * 2**20


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "laplacian"])
def test_sparse_and_dense_rows_give_one_model(kernel):
    X, y = sparse_classes(400, n_classes=3)
    ours = SVC(kernel=kernel, tol=1e-8, decision_function_shape="ovo")
    expected = ours.fit(dense(X), y).decision_function(dense(X))
    assert_allclose(ours.fit(X, y).decision_function(X), expected, atol=1e-6)
    assert_allclose(ours.decision_function(dense(X)), expected, atol=1e-6)
    assert_array_equal(dense(ours.support_vectors_), dense(X[ours.support_]))
    assert type(ours.dual_coef_) is type(libsvm.SVC().fit(X[:20], y[:20]).dual_coef_)
