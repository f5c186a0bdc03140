"""The solver reaches the true optimum: by its conditions, recomputed slowly, and by comparison with LIBSVM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm as libsvm
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics.pairwise import rbf_kernel

from soop import svm
from soop.svm import SVC, SVR, NuSVC, NuSVR
from tests.svm.reference import classes, classifier_gap, curve, dense, regressor_gap, sparse_classes

pytestmark = pytest.mark.filterwarnings("error")

KERNELS = ["linear", "poly", "rbf", "sigmoid"]


def decisions(model, X):
    return model.decision_function(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
@pytest.mark.parametrize("C", [1e-3, 1, 1e4])
@pytest.mark.parametrize("kernel", KERNELS)
def test_gap_is_within_tol_with_float32_and_shrinking(kernel, C, tol):
    X, y = classes(2100)
    assert classifier_gap(SVC(kernel=kernel, C=C, tol=tol).fit(X, y), X, y) <= tol


@pytest.mark.parametrize(("C", "tol"), [(1e-3, 1e-6), (1, 1e-6), (1e4, 1e-3)])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_gap_is_within_tol_on_raw_columns(kernel, C, tol):
    X, y = load_breast_cancer(return_X_y=True)
    assert classifier_gap(SVC(kernel=kernel, C=C, tol=tol).fit(X, y), X, y) <= tol
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert regressor_gap(SVR(kernel=kernel, C=C, tol=tol).fit(X, y), X, y) <= tol


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_gap_is_within_tol_for_the_other_formulations(kernel):
    X, y = classes(2100)
    assert classifier_gap(NuSVC(kernel=kernel, nu=0.8).fit(X, y), X, y) <= 1e-3
    X, y = curve(2100)
    for model in (SVR(kernel=kernel, C=10), NuSVR(kernel=kernel, C=10, tol=1e-6)):
        assert regressor_gap(model.fit(X, y), X, y) <= model.tol


@pytest.mark.parametrize("cache_size", [1e-6, 1, 200])
@pytest.mark.parametrize("shrinking", [True, False])
def test_gap_is_within_tol_whatever_the_cache_holds(cache_size, shrinking):
    X, y = classes(2100, 110)
    model = SVC(C=5, tol=1e-6, cache_size=cache_size, shrinking=shrinking).fit(X, y)
    assert classifier_gap(model, X, y) <= 1e-6


@pytest.mark.parametrize("kernel", KERNELS)
def test_gap_is_within_tol_on_sparse_rows(kernel):
    X, y = sparse_classes(2100)
    assert classifier_gap(SVC(kernel=kernel, gamma=0.05).fit(X, y), X, y) <= 1e-3
    X, y = X[:500], y[:500] + np.sin(np.arange(500))
    assert regressor_gap(SVR(kernel=kernel, gamma=0.05).fit(X, y), X, y) <= 1e-3


@pytest.mark.parametrize("seed", range(60))
def test_gap_is_within_tol_on_odd_problems(seed):
    """Few or many rows, repeated rows, constant columns, zero weights and any kernel."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns, n_classes = rng.choice([4, 7, 33, 65, 257, 600]), rng.choice([1, 2, 9, 70]), rng.integers(2, 5)
    X = rng.integers(3, size=(n_rows, n_columns)) if seed % 3 == 0 else rng.normal(size=(n_rows, n_columns))
    X = X * rng.choice([0, 0.1, 1, 10], n_columns)
    y, weights = rng.permutation(np.arange(n_rows) % n_classes), rng.choice([0, 0.01, 1, 30], n_rows)
    weights[np.unique(y, return_index=True)[1]] = 1
    parameters = {"kernel": KERNELS[seed % 4], "C": 10 ** rng.uniform(-3, 2), "tol": rng.choice([1e-2, 1e-5])}
    parameters |= {"degree": rng.integers(4), "coef0": rng.choice([0, 1.0]), "gamma": 0.05 / n_columns}
    assert classifier_gap(SVC(**parameters).fit(X, y, weights), X, y, weights) <= parameters["tol"]
    assert regressor_gap(SVR(**parameters).fit(X, y, weights), X, y, weights) <= parameters["tol"]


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
    assert classifier_gap(NuSVC(class_weight="balanced").fit(X, y), X, y) <= 1e-3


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


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_sparse_and_dense_rows_give_one_model(kernel):
    X, y = sparse_classes(400, n_classes=3)
    ours = SVC(kernel=kernel, tol=1e-8, decision_function_shape="ovo")
    expected = ours.fit(dense(X), y).decision_function(dense(X))
    assert_allclose(ours.fit(X, y).decision_function(X), expected, atol=1e-6)
    assert_allclose(ours.decision_function(dense(X)), expected, atol=1e-6)
    assert_array_equal(dense(ours.support_vectors_), dense(X[ours.support_]))
    assert type(ours.dual_coef_) is type(libsvm.SVC().fit(X[:20], y[:20]).dual_coef_)
