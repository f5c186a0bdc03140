import numpy as np
import pytest
from scipy.sparse import csc_matrix

from tests.trees.reference import (
    CLASS_IMPURITIES,
    CRITERIA,
    check_tree,
    new_tree,
    random_limits,
    random_table,
    random_target,
    random_weights,
)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(12))
def test_every_node_of_a_small_tree(criterion, seed):
    rng = np.random.default_rng(seed)
    X = random_table(rng, rng.integers(2, 70), rng.integers(1, 4), missing=0.3)
    y, weights = random_target(rng, X, criterion, rng.choice([1, 1, 2])), random_weights(rng, len(X))
    check_tree(new_tree(criterion, **random_limits(rng)).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("seed", range(8))
def test_the_top_of_a_tree_large_enough_for_bins_and_windows(criterion, seed):
    rng = np.random.default_rng(100 + seed)
    X = random_table(rng, rng.integers(200, 700), 2, missing=0.1)
    X[:, 0] = rng.normal(size=len(X))
    y, weights = random_target(rng, X, criterion, rng.choice([1, 1, 1, 2])), random_weights(rng, len(X))
    check_tree(new_tree(criterion, max_depth=2, **random_limits(rng)).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_values", [5, 6, 9, 10, 17, 18])
def test_long_columns_of_few_values(criterion, n_values):
    rng = np.random.default_rng(500 + n_values)
    X = rng.integers(0, n_values, (900, 2)).astype(float)
    y, weights = random_target(rng, X, criterion, 1), random_weights(rng, len(X))
    check_tree(new_tree(criterion, max_depth=3).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("criterion", [name for name in CRITERIA if name != "absolute_error"])
@pytest.mark.parametrize("seed", range(10))
def test_the_best_subset_of_few_categories(criterion, seed):
    rng = np.random.default_rng(200 + seed)
    X = random_table(rng, 80, 2)
    X[:, 0] = rng.choice([np.nan, 0, 1, 2, 3, 5, 8][rng.integers(5) :], len(X))
    y, weights = random_target(rng, X, criterion, rng.choice([1, 1, 2])), random_weights(rng, len(X))
    y = (y.T * (X[:, 0] != 5)).T if criterion == "poisson" else y  # a category that may not stand alone
    model = new_tree(criterion, max_depth=3, categorical_features=[0], **random_limits(rng))
    check_tree(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("seed", range(4))
def test_statistics_match_the_routed_rows_whatever_the_search(criterion, splitter, seed):
    rng = np.random.default_rng(300 + seed)
    X = random_table(rng, 400, 4, missing=0.2)
    X[:, 0], X[:, 1] = rng.integers(0, 14, len(X)), rng.integers(0, 90, len(X))
    y, weights = random_target(rng, X[:, 1:3], criterion, rng.choice([1, 1, 2])), random_weights(rng, len(X))
    growth = {"max_leaf_nodes": [None, 30][seed % 2], "max_depth": 6, "ccp_alpha": [0, 1e-3][seed // 2]}
    model = new_tree(
        criterion, splitter=splitter, max_features=2, categorical_features=[0, 1], **growth, **random_limits(rng)
    )
    check_tree(model.fit(X, y, weights), X, y, weights, is_optimal=False)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("seed", range(5))
def test_sparse_input_gives_the_dense_tree(criterion, splitter, seed):
    rng = np.random.default_rng(400 + seed)
    X = random_table(rng, rng.integers(5, 1500), 8, missing=0.05)
    X[rng.random(X.shape) < rng.random(8) ** 0.5] = 0
    y, weights = random_target(rng, X, criterion, rng.choice([1, 1, 2])), random_weights(rng, len(X))
    parameters = {"splitter": splitter, "max_features": 4, **random_limits(rng)}
    dense, sparse = (new_tree(criterion, **parameters).fit(table, y, weights) for table in (X, csc_matrix(X)))
    for name in ("feature", "threshold", "missing_go_to_left", "value", "impurity"):
        np.testing.assert_array_equal(getattr(dense.tree_, name), getattr(sparse.tree_, name))
    np.testing.assert_array_equal(dense.predict(X), sparse.predict(csc_matrix(X)))


@pytest.mark.parametrize("criterion", CLASS_IMPURITIES)
@pytest.mark.parametrize(("n_rows", "max_depth"), [(40, None), (500, 1)])
def test_several_outputs_with_many_classes(criterion, n_rows, max_depth):
    rng = np.random.default_rng(n_rows)
    X = random_table(rng, n_rows, 3, missing=0.2)
    X[:, 0], X[:, 1] = rng.integers(0, 4, n_rows), rng.normal(size=n_rows)
    y, weights = random_target(rng, X, criterion, 2, n_classes=12), random_weights(rng, n_rows)
    model = new_tree(criterion, max_depth=max_depth, min_samples_leaf=2, categorical_features=[0])
    check_tree(model.fit(X, y, weights), X, y, weights)
