"""Inputs on which tree libraries are known to go wrong."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_matrix, csr_matrix
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_predict

from soop.engine.exact import ranking
from soop.engine.exact.growth import grow
from soop.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from soop.model.trees.descent import visit_dense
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


@pytest.mark.parametrize(
    ("lower", "upper"),
    [
        (20240312, 20240313),
        (1.7e9, 1.7e9 + 10),
        (0, 1e-9),
        (0, 5e-324),
        (1, np.nextafter(1, 2)),
        (1.6e308, 1.7e308),
        (-1.7e308, 1.7e308),
    ],
)
def test_any_two_values_are_separated_by_a_finite_cut(model, lower, upper):
    X = np.where(GROUPS, upper, lower)[:, None]
    np.testing.assert_array_equal(model.fit(X, GROUPS).predict(X), GROUPS)
    assert all(lower <= tree.tree_.threshold[0] < upper for tree in members(model))


@pytest.mark.parametrize(
    ("first", "second"), [(np.inf, np.nan), (7, np.nan), (-np.inf, np.nan), (-np.inf, np.inf), (0, np.inf)]
)
def test_infinity_and_missing_are_separated(model, first, second):
    X = np.where(GROUPS, second, first)[:, None]
    np.testing.assert_array_equal(model.fit(X, GROUPS).predict(X), GROUPS)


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


@pytest.mark.parametrize(
    ("rows", "y", "weights", "message"),
    [
        (2, [0, np.nan], None, "y contains NaN"),
        (2, [0, np.inf], None, "y contains infinity"),
        (2, np.array([0, None]), None, "y contains NaN"),
        (2, [0, 1], [1, np.nan], "sample_weight contains NaN"),
        (2, [0, 1], [1, np.inf], "sample_weight contains infinity"),
        (2, [0, 1], [1, -1], "Negative"),
        (2, [0, 1], [0, 0], "non-zero"),
        (2, [0, 1], [1e308, 1e308], "finite"),
        (2, [0, 1, 0], None, "inconsistent numbers"),
        (0, [], None, "0 sample"),
    ],
)
def test_bad_input_names_its_cause_and_loses_nothing(model, rows, y, weights, message):
    X, good_y = noisy_problem(30)
    before = model.fit(X, good_y).predict(X)
    with pytest.raises(ValueError, match=message):
        model.fit(np.zeros((rows, 1)), y, weights)
    np.testing.assert_array_equal(model.predict(X), before)


def test_a_class_without_weight_keeps_its_place(model):
    y = np.repeat([0, 1, 2], 20)
    model.fit(y[:, None], y, sample_weight=y > 0)
    assert model.predict([[1], [2]]).tolist() == [1, 2]


@pytest.mark.parametrize(
    "weights", [np.r_[1e6, np.ones(99)], np.r_[1e30, np.ones(99)], np.full(100, 1e-8), np.full(100, 1e-310)]
)
def test_extreme_weights_still_find_the_split(model, weights):
    if getattr(model, "bootstrap", False) and weights.max() > 1:
        model.set_params(bootstrap=False)
    np.testing.assert_array_equal(model.fit(GROUPS[:, None], GROUPS, weights).predict(GROUPS[:, None]), GROUPS)


@pytest.mark.parametrize("forest", [RandomForestClassifier, RandomForestRegressor])
def test_a_bootstrap_with_one_huge_weight_still_finds_the_split(forest):
    model = forest(20, random_state=0).fit(GROUPS[:, None], GROUPS, np.r_[1e6, np.ones(99)])
    np.testing.assert_array_equal(model.predict(GROUPS[:, None]).round(), GROUPS)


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


def test_reordered_columns_are_refused(model):
    X = pd.DataFrame({"a,[b]": GROUPS, '"숲"<script>': "x"})
    assert model.fit(X, GROUPS).feature_names_in_.tolist() == list(X)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X.iloc[:, ::-1])


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_a_class_of_one_row():
    X, y = noisy_problem(10_001)
    y[0] = 2
    forest = RandomForestClassifier(3, max_depth=4)
    assert forest.fit(X, y).predict_proba(X).shape == (10_001, 3)
    assert cross_val_predict(forest, X[:100], y[:100], cv=5, method="predict_proba").shape == (100, 3)


def test_layouts_and_dtypes_give_one_result_and_no_new_code(model, tmp_path):
    X, y = noisy_problem()
    X = np.round(X * 200)
    expected = clone(model).fit(X, y).predict(X)
    np.save(tmp_path / "X.npy", X)
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(float).reshape(X.shape)
    unaligned[:] = X
    forms = [
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        unaligned,
    ]
    forms += [X.astype(dtype) for dtype in (np.float32, np.int16, ">f8", object)]
    forms += [X.tolist(), pd.DataFrame(X), pd.DataFrame(X).astype("Int64")]
    for form in forms:
        np.testing.assert_array_equal(clone(model).fit(form, y).predict(form), expected)
        np.testing.assert_array_equal(np.asarray(form, float), X)
    np.testing.assert_array_equal(*(clone(model).fit(form, y).predict(form) for form in (X > 0, (X > 0) * 1.0)))
    kernels = (visit_dense, ranking._rank_by_hashing, ranking._rank_by_order)
    assert [len(kernel.signatures) for kernel in kernels] == [1, 1, 1]
    assert len(grow.signatures) <= 3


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


def test_thresholds_of_a_large_table_come_from_the_table_itself(monkeypatch):
    X, y = noisy_problem(2000)
    expected = DecisionTreeClassifier(random_state=0).fit(X, y).tree_.threshold
    monkeypatch.setattr(ranking, "_SMALL_CELLS", 0)
    for form in (X, np.asfortranarray(X)):
        np.testing.assert_array_equal(DecisionTreeClassifier(random_state=0).fit(form, y).tree_.threshold, expected)


def test_a_tree_100_000_levels_deep():
    y = np.arange(100_001) % 2
    X = np.arange(len(y), dtype=float)[:, None]
    tree = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert tree.get_depth() == 100_000
    np.testing.assert_array_equal(tree.predict(X[::999]), y[::999])
    assert tree.decision_path(X[[0, 50_000, -1]]).sum(axis=1).max() == 100_001
    assert tree.feature_importances_.tolist() == [1]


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
