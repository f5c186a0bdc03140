import weakref
from itertools import combinations
from math import comb

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import NotFittedError

from soop import ensemble
from soop.inspection import shap_values
from soop.inspection.tree_sums import tree_sum
from soop.model.trees.nodes import FEATURE_SHIFT, MISSING_RIGHT, THRESHOLD, right_categories
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.inspection.models import CASES, model_for, raw_prediction, table


def expected_sum(summed, row, known):
    """The trees' sum when only the `known` columns are: the game whose Shapley values are wanted."""
    model, total, n_seen = summed.trees, np.zeros(summed.trees.n_outputs), 0
    for index in range(model.trees.n_trees):
        tree = model.trees.select(index, index + 1)
        places, values = np.cumsum(tree.nodes["jump"] == 0) - 1, tree.leaf_values()
        covers, n_seen = summed.leaf_covers[n_seen:].astype(float), n_seen + len(values)
        results = {}
        for node in reversed(range(len(tree.nodes))):
            value, jump, test = tree.nodes[node].tolist()
            if not jump:
                results[node] = values[places[node]], covers[places[node]]
                continue
            (left, left_cover), (right, right_cover) = results[node + jump], results[node + jump + 1]
            x, cover = row[test >> FEATURE_SHIFT], left_cover + right_cover
            if model.sources[test >> FEATURE_SHIFT] not in known:
                results[node] = (left * left_cover + right * right_cover) / cover, cover
            elif test & THRESHOLD:
                results[node] = right if x > value or (np.isnan(x) and test & MISSING_RIGHT) else left, cover
            else:
                category_id = 0 if np.isnan(x) else x + 1
                results[node] = (
                    right if category_id in right_categories(tree.nodes, node, tree.categories) else left,
                    cover,
                )
        total[tree.output_columns[0] :][: tree.width] += model.weights[index] * results[0][0]
    return total * summed.scale


def brute_force(summed, row, n):
    games = {own: expected_sum(summed, row, own) for size in range(n + 1) for own in combinations(range(n), size)}
    gains = [
        sum((games[tuple(sorted((*own, i)))] - games[own]) / comb(n - 1, len(own)) for own in games if i not in own)
        for i in range(n)
    ]
    return np.array(gains) / n


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_values_are_shapley_values_and_add_up(name, n_classes):
    X, y = table(n_classes)
    model = model_for(name, n_classes).fit(X, y, sample_weight=np.arange(len(y)) % 3 + 0.5)
    new = table(n_rows=70, n_rare=40, seed=1)[0]
    values, base_values, names = shap_values(model, new)
    np.testing.assert_allclose(base_values + values.sum(axis=1), raw_prediction(model, new), atol=1e-11)
    assert names == list(X.columns)
    summed = tree_sum(model)
    for row in (0, new["town"].isna().argmax(), new["a"].isna().argmax()):
        expected = brute_force(summed, summed.matrix(new)[row], 4)
        np.testing.assert_allclose(values[row].reshape(4, -1)[:, -expected.shape[1] :], expected, atol=1e-11)


def test_the_table_above_has_lists_of_categories():
    assert len(model_for("forest", 0).fit(*table())._trees.trees.categories)


def test_a_column_of_very_many_categories_gets_one_value():
    X, y = table(n_rows=4000, n_common=400)
    model = ensemble.HistGradientBoostingRegressor(max_iter=4).fit(X, y)
    summed = tree_sum(model)
    assert len(summed.trees.sources) > 4
    np.testing.assert_allclose(
        shap_values(model, X[:1]).values.T, brute_force(summed, summed.matrix(X)[0], 4), atol=1e-11
    )


def test_agrees_with_the_shap_package():
    shap = pytest.importorskip("shap")
    from benchmarks.inspection import for_shap

    X, y = make_classification(600, 40, n_informative=30, n_classes=3, flip_y=0.3, random_state=0)
    X[::7, ::3] = np.nan
    forest = ensemble.RandomForestClassifier(3, random_state=0).fit(X, y)
    theirs = shap.TreeExplainer(for_shap(forest.estimators_, 1 / 3)).shap_values(X[:20], check_additivity=False)
    np.testing.assert_allclose(shap_values(forest, X[:20]).values, theirs, atol=1e-7)


def test_long_paths_over_many_sparse_columns():
    X, y = csr_matrix(np.eye(150)), np.arange(150.0) ** 2
    model = DecisionTreeRegressor().fit(X, y)
    result = shap_values(model, X)
    assert model.get_depth() == 149
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), y, atol=1e-7)
    np.testing.assert_array_equal(shap_values(model, X.toarray()).values, result.values)


def test_neither_threads_nor_other_rows_change_a_bit():
    X, y = make_regression(400, 6, n_targets=2, random_state=0)
    model = ensemble.RandomForestRegressor(30, random_state=0).fit(X, y)
    result = shap_values(model, X, n_jobs=1)
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), model.predict(X), atol=1e-9)
    np.testing.assert_array_equal(shap_values(model, X, n_jobs=5).values, result.values)
    np.testing.assert_array_equal(shap_values(model, X[77:78]).values[0], result.values[77])


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), ensemble.AdaBoostClassifier()])
def test_one_leaf(model):
    result = shap_values(model.fit([[0], [1]], ["a", "a"]), [[3]])
    assert not result.values.any()
    np.testing.assert_allclose(result.base_values, np.ravel(raw_prediction(model, [[3]])))


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (ensemble.VotingRegressor([(name, model_for(name, 0)) for name in ("tree", "histogram")], weights=[1, 3]), 0),
        (ensemble.VotingClassifier([(name, model_for(name, 3)) for name in ("tree", "bagging")], voting="soft"), 3),
        (ensemble.BaggingClassifier(model_for("forest", 2), 3, max_features=3, bootstrap_features=True), 2),
    ],
)
def test_means_of_sums_of_trees(model, n_classes):
    X, y = table(n_classes)
    result = shap_values(model.fit(X, y), X)
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), raw_prediction(model, X), atol=1e-11)


def test_bad_input():
    with pytest.raises(NotFittedError):
        shap_values(DecisionTreeRegressor(), [[0]])
    with pytest.raises(ValueError, match="expecting 1 features"):
        shap_values(DecisionTreeRegressor().fit([[0], [1]], [0, 1]), [[0, 1]])


def test_what_is_kept_for_one_row_follows_the_model_and_dies_with_it():
    X, y = make_regression(60, 4, random_state=0)
    forest = ensemble.RandomForestRegressor(2, warm_start=True, random_state=0)
    for n_trees in (2, 3):
        expected = shap_values(forest.set_params(n_estimators=n_trees).fit(X, y), X[:3])
        for row in range(3):
            found = shap_values(forest, X[row : row + 1])
            np.testing.assert_array_equal(found.values[0], expected.values[row])
            assert found.base_values[0] == expected.base_values[row]
    nodes = weakref.ref(forest._trees.trees.nodes)
    del forest
    assert nodes() is None
