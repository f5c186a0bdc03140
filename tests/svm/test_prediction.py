import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from soop.engine.svm.platt import fit_sigmoid
from soop.model.svm.centring import column_medians
from soop.model.svm.kernels import KernelParams
from soop.model.svm.machine import KernelMachine
from soop.model.svm.multiclass import class_probabilities
from soop.svm import SVC, SVR, NuSVC
from tests.svm.reference import KERNELS, classes, dense, kernel_values, sparse_classes

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("seed", range(60))
def test_kernel_sums_match_the_definition(seed):
    rng = np.random.default_rng(seed)
    n_vectors, n_rows = rng.choice([1, 3, 4, 31, 33, 130]), rng.choice([1, 31, 64, 65, 300])
    n_columns, density = [(1, 1), (7, 1), (240, 0.2), (3000, 0.005)][seed // 5 % 4]
    both = rng.normal(size=(n_vectors + n_rows, n_columns)) * (rng.random((n_vectors + n_rows, n_columns)) < density)
    vectors, X = (sparse.csr_array(part) if density < 1 else part for part in np.split(both, [n_vectors]))
    model = SVR(kernel=KERNELS[seed % 5], degree=int(rng.integers(8)), coef0=rng.normal())
    model._gamma, weights = 0.1, rng.normal(size=n_vectors)
    weights -= weights.mean()
    kernel = KernelParams(model.kernel, 0.1, model.degree, model.coef0, column_medians(vectors))
    machine = KernelMachine(kernel, np.arange(n_vectors), vectors, np.array([n_vectors]), weights[None], np.ones(1))
    expected = kernel_values(model, X, vectors) @ weights + 1
    assert_allclose(machine.decide(X)[:, 0], expected, rtol=1e-10, atol=1e-10)
    assert_array_equal(machine.is_positive(X), expected >= 0)


def test_the_rbf_link_is_exact_to_rounding_and_underflows_to_zero():
    kernel, one = KernelParams("rbf", 1.0, 3, 0.0, np.zeros(1)), np.ones(1, np.int32)
    machine = KernelMachine(kernel, one, np.zeros((1, 1)), one, np.ones((1, 1)), np.zeros(1))
    x = np.linspace(0, 26, 4001)
    assert (np.abs(machine.decide(x[:, None])[:, 0] / np.exp(-(x**2)) - 1) <= 6e-16 * (1 + x**2)).all()
    assert_array_equal(machine.decide(np.array([[0.0], [30], [1e200]]))[:, 0], [1, 0, 0])


@pytest.mark.parametrize("kernel", KERNELS[1:])
def test_labels_follow_float64_right_up_to_the_boundary(kernel):
    X, y = classes(600)
    model = SVC(kernel=kernel).fit(X, y)
    negative, positive = (X[model.predict(X) == label][:100] for label in (0, 1))
    for _ in range(35):
        middle = (negative + positive) / 2
        is_positive = model.decision_function(middle)[:, None] > 0
        negative, positive = np.where(is_positive, negative, middle), np.where(is_positive, middle, positive)
    assert not model.predict(negative).any()
    assert model.predict(positive).all()


@pytest.mark.parametrize("kernel", ["poly", "rbf", "laplacian"])
@pytest.mark.parametrize("make", [classes, sparse_classes])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_row_gets_the_same_bits_alone_and_in_a_batch(n_classes, make, kernel):
    X, y = make(300, n_classes=n_classes)
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X, y)
    batch = model.decision_function(X[np.arange(9000) % 300])[-300:]
    assert_array_equal(batch[:20], [model.decision_function(X[[row]])[0] for row in range(20)])
    assert_array_equal(batch[:7], model.decision_function(X[:7]))


def test_prediction_leaves_nothing_in_a_pickle_and_checks_what_comes_out_of_one():
    X, y = classes(200, n_classes=3)
    model = SVC().fit(X, y)
    saved, expected = pickle.dumps(model), model.decision_function(X)
    assert len(pickle.dumps(model)) == len(saved)
    assert_array_equal(pickle.loads(saved).decision_function(X), expected)
    for field in ("support_vectors", "dual_coef", "intercept"):
        damaged = copy.deepcopy(model)
        setattr(damaged._machine, field, dense(getattr(model._machine, field))[:-1])
        with pytest.raises(ValueError, match="do not fit together"):
            damaged.predict(X)


@pytest.mark.parametrize(
    "model", [SVC(), SVC(class_weight="balanced"), SVC(C=0.01), SVC(kernel="linear"), NuSVC(class_weight="balanced")]
)
def test_probabilities_are_calibrated_on_imbalanced_classes(model):
    X, y = classes(12_000, weights=[0.95], flip_y=0.01, n_clusters_per_class=1)
    model.set_params(probability=True, random_state=0).fit(X[:2000], y[:2000])
    X, y = X[2000:], y[2000:]
    chances = model.predict_proba(X)[:, 1]
    for part in np.array_split(np.argsort(chances), 10):
        assert abs(chances[part].mean() - y[part].mean()) < 0.06
    assert abs(chances.mean() - y.mean()) < 0.012
    assert log_loss(y, chances) < 0.8 * log_loss(y, np.full(len(y), y.mean()))


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_asking_for_probabilities_never_changes_predict(kind, n_classes):
    X, y = classes(500, n_classes=n_classes, class_sep=0.5, weights=[0.85] + [0.15 / (n_classes - 1)] * (n_classes - 1))
    model = kind(class_weight="balanced", probability=True, random_state=0).fit(X, y)
    probabilities = model.predict_proba(-X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(-X)), probabilities)
    assert_array_equal(model.predict(-X), kind(class_weight="balanced").fit(X, y).predict(-X))
    assert (model.predict(-X) != probabilities.argmax(axis=1)).any()
    assert model.probA_.shape == model.probB_.shape == model.intercept_.shape


def test_coupling_recovers_consistent_probabilities():
    truth = np.random.default_rng(0).dirichlet(np.ones(6), size=50)
    first, second = np.triu_indices(6, 1)
    logits = np.log(truth[:, first] / truth[:, second])
    assert_allclose(class_probabilities(logits, -np.ones(15), np.zeros(15), 6), truth, atol=1e-12)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-5, -1)])
def test_sigmoid_is_the_logistic_fit(scale, shift):
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=5000), rng.uniform(size=5000)
    is_positive = values + rng.logistic(size=len(values)) > 1
    order = np.argsort(~is_positive)
    slope, intercept = fit_sigmoid((scale * values + shift)[order], is_positive.sum(), weights[order])
    expected = (
        LogisticRegression(fit_intercept=True)
        .fit(values[:, None], is_positive, weights)
        .decision_function(values[:, None])
    )
    assert_allclose(-(slope * (scale * values + shift) + intercept), expected, atol=0.02)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_", "coef_"])
def test_an_edit_to_the_fitted_arrays_raises(name, form):
    X, y = classes(40)
    model = pickle.loads(pickle.dumps(SVC(kernel="linear").fit(form(X), y)))
    values = getattr(model, name)
    with pytest.raises(AttributeError):
        setattr(model, name, values)
    with pytest.raises(ValueError, match="read-only"):
        values[(0,) * values.ndim] = 1


def test_an_edit_to_the_sigmoids_takes_effect():
    X, y = classes(40)
    model = SVC(probability=True).fit(X, y)
    model.probA_[:], model.probB_ = 0, np.zeros(1)
    assert_allclose(model.predict_proba(X), 0.5)
