"""Inputs on which tree libraries are known to go wrong."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_matrix, csr_matrix
from sklearn.base import is_classifier

from soop.engine.cart import ranking
from soop.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor

TREES = [DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor]
FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
GROUPS = np.repeat([0, 1], 50)


@pytest.fixture(params=TREES + FORESTS)
def model(request):
    return request.param(random_state=0, **({"n_estimators": 4} if request.param in FORESTS else {}))


def members(model):
    return getattr(model, "estimators_", [model])


def noisy_problem(n_rows=400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, (X[:, 0] + rng.normal(size=n_rows) > 0).astype(int)


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, ExtraTreeRegressor])
@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e-300, 0), (1e300, 0), (2.0**-52, 1)])
def test_many_values_that_float32_cannot_tell_apart(kind, scale, offset):
    y = np.arange(-500.0, 500)
    X = np.r_[-np.inf, (y[1:-2] + 500) * scale + offset, np.inf, np.nan][:, None]
    tree = kind(random_state=0).fit(X, y)
    np.testing.assert_array_equal(tree.predict(X), y)
    assert tree.get_depth() < 40


def test_random_thresholds_are_uniform_in_value():
    X = np.random.default_rng(0).lognormal(size=(1000, 1))
    forest = ExtraTreesRegressor(2000, max_depth=1, random_state=0).fit(X, X[:, 0])
    thresholds = np.sort([tree.tree_.threshold[0] for tree in forest])
    np.testing.assert_allclose(thresholds, np.linspace(X.min(), X.max(), 2000), atol=0.04 * X.max())


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1e10), (1e-200, 0), (1e140, 0)])
def test_predictions_scale_and_shift_with_the_target(criterion, scale, offset):
    X, y = noisy_problem()
    forest = RandomForestRegressor(3, criterion=criterion, max_depth=4, random_state=0)
    plain, moved = (forest.fit(X, target).predict(X) for target in (y, y * scale + offset))
    np.testing.assert_allclose((moved - offset) / scale, plain, atol=1e-5)


def test_every_way_of_predicting_agrees_at_the_thresholds(model):
    X, y = noisy_problem(60)
    model.fit(X[:, :1], y)
    cuts = np.concatenate([tree.tree_.threshold[tree.tree_.feature == 0] for tree in members(model)])
    X = np.concatenate([cuts, np.nextafter(cuts, -np.inf), np.nextafter(cuts, np.inf)])[:, None]

    def walk(tree, x):
        node = 0
        while tree.children_left[node] >= 0:
            node = (tree.children_left if x <= tree.threshold[node] else tree.children_right)[node]
        return node

    walked = [[walk(tree.tree_, x) for tree in members(model)] for x in X[:, 0]]
    np.testing.assert_array_equal(model.apply(X).reshape(len(X), -1), walked)
    batch = model.predict(X)
    np.testing.assert_array_equal(batch, np.concatenate([model.predict(row[None]) for row in X]))
    np.testing.assert_array_equal(batch, pickle.loads(pickle.dumps(model)).predict(csr_matrix(X)))


@pytest.mark.parametrize("weights", [np.r_[1e30, np.ones(99)], np.full(100, 1e-310)])
def test_extreme_weights_still_find_the_split(model, weights):
    if getattr(model, "bootstrap", False) and weights.max() > 1:
        model.set_params(bootstrap=False)
    np.testing.assert_array_equal(model.fit(GROUPS[:, None], GROUPS, weights).predict(GROUPS[:, None]), GROUPS)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson", "absolute_error"])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_monotone_constraints_hold(criterion, splitter):
    X, y = noisy_problem()
    X[::7, 1] = np.nan
    kind = DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor
    tree = kind(criterion=criterion, splitter=splitter, monotonic_cst=[1, -1, 0], random_state=0).fit(X, y)
    predict = tree.predict_proba if is_classifier(tree) else tree.predict
    for column, sign in ((0, 1), (1, -1)):
        grid = np.repeat(X[:50], 80, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 80), 50)
        assert (sign * np.diff(predict(grid).reshape(50, 80, -1)[..., -1]) >= 0).all()
    assert tree.get_n_leaves() > 3


def test_untidy_sparse_input_is_read_but_not_changed():
    rows, columns = [0, 0, 1, 2, 3], [1, 1, 0, 1, 0]
    X = coo_matrix(([1.0, 2, 0, -1, 5], (rows, columns)), shape=(5, 2))
    repeated = csr_matrix((X.data, X.col, [0, 2, 3, 4, 5, 5]), shape=(5, 2))
    y = np.arange(5.0)
    expected = DecisionTreeRegressor(random_state=0).fit(X.toarray(), y).predict(X.toarray())
    for form in (X, repeated):
        np.testing.assert_array_equal(DecisionTreeRegressor(random_state=0).fit(form, y).predict(form), expected)
    assert repeated.nnz == 5
    assert DecisionTreeRegressor().fit(csr_matrix((5, 2)), y).predict(csr_matrix((1, 2))) == 2


def test_thresholds_come_from_the_table_in_any_layout():
    """A dense table's values are read in place, and those of a sparse one are stored by rank."""
    X, y = noisy_problem(2000)
    expected = DecisionTreeClassifier(random_state=0).fit(csr_matrix(X), y).tree_.threshold
    for form in (X, np.asfortranarray(X)):
        np.testing.assert_array_equal(DecisionTreeClassifier(random_state=0).fit(form, y).tree_.threshold, expected)


@pytest.mark.filterwarnings("error")
def test_unchecked_input_skips_the_names_but_not_the_shape():
    X = pd.DataFrame({"a": GROUPS, "b": 0})
    tree = DecisionTreeClassifier().fit(X, GROUPS)
    for form in (X.to_numpy(), X.add_prefix("other")):
        np.testing.assert_array_equal(tree.predict(form, check_input=False), GROUPS)
    with pytest.raises(ValueError, match="expecting 2 features"):
        tree.apply(X[["a"]], check_input=False)
    assert not hasattr(tree.fit(X, GROUPS, check_input=False), "feature_names_in_")


def test_classes_with_equal_counts_tie_exactly_in_pruned_leaves():
    rng = np.random.default_rng(0)
    for _ in range(30):
        tree = DecisionTreeClassifier(ccp_alpha=1.0).fit(rng.normal(size=(15, 2)), np.repeat([0, 1, 2], [6, 6, 3]))
        assert tree.predict_proba([[0, 0]]).tolist() == [[0.4, 0.4, 0.2]]


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
def test_weights_spread_over_a_hundred_orders_of_magnitude(criterion):
    X, y = noisy_problem(200)
    for seed in range(10):
        weights = np.random.default_rng(seed).lognormal(sigma=40, size=len(y))
        tree = DecisionTreeRegressor(criterion=criterion).fit(X, y, weights)
        assert np.isfinite([*tree.tree_.impurity, *tree.feature_importances_]).all()
        assert 0 <= tree.tree_.value.min() <= tree.tree_.value.max() <= 1


@pytest.mark.parametrize(("share", "least"), [(0.3, 9), (0.30000000000000004, 10)])
def test_the_least_weight_of_a_leaf_is_exact_for_whole_weights(share, least):
    tree = DecisionTreeClassifier(min_weight_fraction_leaf=share).fit(np.arange(30)[:, None], np.arange(30) < 9)
    assert tree.tree_.n_node_samples[1] == least


@pytest.mark.parametrize("step", [1.0, 2.0**-40, 2.0**-52])
def test_ranks_of_values_that_differ_only_in_their_last_bits(step):
    places = np.random.default_rng(0).permutation(5000)
    columns = ranking.rank_columns(1 + step * places[:, None], None, 1)
    np.testing.assert_array_equal(ranking.unpacked_keys(columns, 0), places)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-44, 0), (1e-5, -1), (1e38, 0), (1, 1.7e9)])
def test_a_random_threshold_parts_the_rows_as_their_float32_keys_did(scale, offset):
    X = np.random.default_rng(0).normal(size=(3000, 2)) * scale + offset
    y = np.arange(3000.0)
    np.testing.assert_array_equal(ExtraTreeRegressor(random_state=0).fit(X, y).predict(X), y)
