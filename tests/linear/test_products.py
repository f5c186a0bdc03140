import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax

from soop.engine.linear.design import Design
from soop.engine.linear.gram import gram
from soop.engine.linear.hessian import DiagonalHessian, FullHessian
from soop.engine.linear.objective import Objective, Penalty
from soop.engine.losses.classification import Binomial, Multinomial
from soop.engine.losses.margin import CrammerSinger, EpsilonInsensitive, Hinge
from soop.model.linear import matrix as matrix_module
from soop.model.linear.decisions import best_classes, is_finite, probabilities
from soop.model.linear.matrix import DenseMatrix, SparseMatrix


def forms(values):
    sparse = csr_array(values)
    yield from map(DenseMatrix, (values, np.asfortranarray(values), values.astype(np.float32), values.astype(int)))
    yield SparseMatrix(sparse.indptr, sparse.indices, sparse.data, values.shape[1])


@pytest.mark.parametrize("seed", range(30))
def test_products_match_numpy_on_any_shape_and_block(seed, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(matrix_module, "BLOCK_VALUES", 2 ** random.integers(7, 13))
    monkeypatch.setattr(matrix_module, "_PENDING_VALUES", 100)
    n_rows, n_columns, n_outputs = random.integers(1, 150), random.integers(1, 45), 1 + seed % 15
    values = random.integers(-3, 4, (n_rows, n_columns)) * (random.random((n_rows, n_columns)) < 0.4) * 1.0
    weights, offsets = random.normal(size=(n_outputs, n_columns)), random.normal(size=n_outputs)
    factors = random.normal(size=(n_outputs, n_rows)) * (random.random(n_rows) < 0.8)
    roots = abs(factors) / np.sqrt(np.maximum(abs(factors).sum(axis=0), 1e-300))
    lifted = np.einsum("kn,nd->nkd", roots, np.c_[values - weights[0], np.ones(n_rows)]).reshape(n_rows, -1)
    for matrix in forms(values):
        np.testing.assert_allclose(matrix.scores(weights, offsets), weights @ values.T + offsets[:, None], atol=1e-12)
        np.testing.assert_allclose(matrix.weighted_sums(factors), factors @ values, atol=1e-12)
        np.testing.assert_allclose(gram(matrix, abs(factors), weights[0]), lifted.T @ lifted, atol=1e-10)


def test_a_gram_matrix_of_many_columns_and_blocks():
    values = np.random.default_rng(0).normal(size=(1100, 720))
    expected = np.c_[values, np.ones(1100)].T @ np.c_[values, np.ones(1100)]
    np.testing.assert_allclose(gram(DenseMatrix(values), np.ones((1, 1100)), np.zeros(720)), expected, atol=1e-10)


@pytest.mark.parametrize("shape", [(1, 1), (2, 8), (5, 19)])
def test_decisions(shape):
    scores = np.random.default_rng(0).integers(-3, 3, shape) * 300.0
    np.testing.assert_array_equal(best_classes(scores), scores.argmax(axis=0))
    np.testing.assert_allclose(probabilities(scores, as_logarithms=False), softmax(scores.T, axis=1), atol=1e-15)
    np.testing.assert_allclose(probabilities(scores, as_logarithms=True), log_softmax(scores.T, axis=1), atol=1e-12)


PENALTIES = [Penalty(0.7), Penalty(0.7, intercept_scaling=2.0), Penalty(0.7, has_intercept=False)]


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", [Binomial(), Multinomial(n_classes=3), CrammerSinger(n_classes=3)], ids=type)
def test_the_gradient_and_the_hessian_match_differences(loss, penalty):
    random = np.random.default_rng(0)
    design = Design(DenseMatrix(random.normal(size=(40, 3)) + 2), random.uniform(0, 2, 40))
    objective = Objective(design, loss, np.arange(40.0) % getattr(loss, "n_classes", 2), penalty)
    parameters, move = 0.1 * random.normal(size=(2, *objective.zeros().shape))
    move -= (len(move) > 1) * move.mean(axis=0)
    move[:, -1] *= penalty.has_intercept
    above, below, point = (objective.at(parameters + sign * 1e-6 * move) for sign in (1, -1, 0))
    assert (above.value - below.value) / 2e-6 == pytest.approx(np.vdot(point.gradient, move), rel=1e-5)
    np.testing.assert_allclose(FullHessian(objective).solve((above.gradient - below.gradient) / 2e-6), move, atol=1e-6)


@pytest.mark.parametrize("outlier", [1, 1e9])
def test_the_updated_hessian_of_a_hinge_is_the_one_formed_anew(outlier, monkeypatch):
    monkeypatch.setattr("soop.engine.linear.objective._MIN_UPDATED_WORK", 0)
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 4))
    X[0] *= outlier
    objective = Objective(Design(DenseMatrix(X), None), Hinge(), np.arange(300.0) % 2, Penalty(1.0))
    for _ in range(12):
        objective.at(0.3 * random.normal(size=(1, 5)))
        expected = objective.loss_hessian(objective.design.matrix, np.zeros(4))
        np.testing.assert_allclose(objective.updated_loss_hessian(np.zeros(4)), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_the_diagonal_model_is_exact_on_uncorrelated_columns(penalty):
    values = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) * [0.1, 30] + [5, -70]
    objective = Objective(
        Design(DenseMatrix(values), None), EpsilonInsensitive(epsilon=0), np.array([1.0, 4, 2, 9]), penalty
    )
    gradient = objective.at(objective.zeros()).gradient
    np.testing.assert_allclose(
        DiagonalHessian(objective, objective.design.moments[1]).solve(gradient), FullHessian(objective).solve(gradient)
    )


@pytest.mark.parametrize(("n_rows", "n_columns", "n_outputs"), [(1, 3, 1), (7, 5, 2), (1030, 2, 9), (2051, 3, 40)])
def test_short_rows_and_many_classes_match_numpy(n_rows, n_columns, n_outputs):
    random = np.random.default_rng(n_rows)
    X, weights = (random.integers(-2, 3, (n, n_columns)) * 1.0 for n in (n_rows, n_outputs))  # with many ties
    offsets = random.integers(3, size=n_outputs) * 1.0
    scores = DenseMatrix(X).scores(weights, offsets)
    np.testing.assert_array_equal(scores, weights @ X.T + offsets[:, None])
    np.testing.assert_array_equal(best_classes(scores), scores.argmax(axis=0))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_score_that_is_not_finite_is_found_in_any_place(value):
    scores = np.full((2, 11), 1e308)
    assert is_finite(scores)
    for place in range(scores.size):
        spoiled = scores.copy()
        spoiled.flat[place] = value
        assert not is_finite(spoiled)


@pytest.mark.parametrize("n_classes", range(2, 15))
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_pass_of_several_classes_matches_numpy(n_classes, dtype):
    random = np.random.default_rng(n_classes)
    n_rows, n_columns = random.integers(1, 400), random.integers(1, 150)
    X, classes = random.normal(size=(n_rows, n_columns)).astype(dtype), random.integers(n_classes, size=n_rows)
    weights, parameters = random.uniform(0, 2, n_rows), 0.2 * random.normal(size=(n_classes, n_columns + 1))
    objective = Objective(
        Design(DenseMatrix(X), weights), Multinomial(n_classes=n_classes), 1.0 * classes, Penalty(0.0)
    )
    objective.shifts = random.normal(size=(n_classes, n_rows))
    with_ones, truth = np.c_[X, np.ones(n_rows)], np.eye(n_classes)[:, classes]
    logarithms = log_softmax(parameters @ with_ones.T + objective.shifts, axis=0)
    for has_scores in (False, True):
        point = objective.at(parameters, has_scores=has_scores)
        assert point.value == pytest.approx(-(weights * truth * logarithms).sum(), rel=1e-12)
        np.testing.assert_allclose(point.gradient, weights * (np.exp(logarithms) - truth) @ with_ones, atol=1e-10)
