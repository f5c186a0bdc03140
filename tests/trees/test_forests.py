import gc
import operator
import pickle

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.datasets import make_classification, make_regression
from sklearn.metrics import f1_score, r2_score

import soop
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.state import Splitter
from soop.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from soop.model.trees.statistics import join_fitted
from soop.runtime import memory
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.trees.reference import check_tree

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
X, y = make_classification(400, 8, n_informative=5, n_classes=3, random_state=0)


def scores(model, rows=X):
    return getattr(model, "predict_proba", model.predict)(rows)


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize("parameters", [{}, {"min_samples_leaf": 9, "ccp_alpha": 0.01}, {"max_leaf_nodes": 7}], ids=str)
def test_a_forest_is_the_mean_of_trees_grown_on_its_samples(forest, parameters):
    model = forest(6, bootstrap=True, max_samples=0.7, random_state=0, **parameters).fit(X, y)
    np.testing.assert_allclose(scores(model), np.mean([scores(tree) for tree in model], axis=0))
    np.testing.assert_array_equal(model.apply(X).T, [tree.apply(X) for tree in model])
    paths, starts = model.decision_path(X)
    for index, (tree, drawn) in enumerate(zip(model, model.estimators_samples_, strict=True)):
        counts = np.bincount(drawn, minlength=len(X)) * 1.0
        assert len(drawn) == 280
        assert (paths[:, starts[index] : starts[index + 1]] != tree.decision_path(X)).nnz == 0
        np.testing.assert_array_equal(scores(clone(tree).fit(X, y, counts)), scores(tree))
    check_tree(tree, X, y, counts, is_optimal=False)


def test_weights_are_the_odds_of_being_drawn():
    weights = np.random.default_rng(0).integers(0, 5, 40) ** 2.0
    model = RandomForestRegressor(4, max_samples=50_000, random_state=0).fit(X[:40], y[:40], weights)
    shares = np.bincount(np.concatenate(model.estimators_samples_), minlength=40) / 200_000
    np.testing.assert_allclose(shares, weights / weights.sum(), rtol=0.1)


@pytest.mark.parametrize(("class_weight", "tolerance"), [("balanced", 0.08), ("balanced_subsample", 1e-12)])
def test_balanced_classes(class_weight, tolerance):
    model = RandomForestClassifier(5, class_weight=class_weight, random_state=0).fit(X, np.arange(400) < 30)
    np.testing.assert_allclose([tree.tree_.value[0] for tree in model], 0.5, atol=tolerance)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_rows_never_out_of_bag_are_nan_and_left_out_of_the_score(form):
    target = 100 + X[:, 0]
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = RandomForestRegressor(3, oob_score=True, random_state=0).fit(form(X), target)
    unseen = np.array([np.bincount(drawn, minlength=len(X)) == 0 for drawn in model.estimators_samples_])
    scored = unseen.any(axis=0)
    expected = (unseen * [tree.predict(X) for tree in model]).sum(axis=0)[scored] / unseen.sum(axis=0)[scored]
    np.testing.assert_allclose(model.oob_prediction_[scored], expected)
    assert np.isnan(model.oob_prediction_[~scored]).all()
    assert model.oob_score_ == pytest.approx(r2_score(target[scored], expected))


def test_out_of_bag_classes_and_a_metric_of_ones_own():
    model = RandomForestClassifier(40, oob_score=f1_score, random_state=0).fit(X, y == 1)
    assert model.oob_score_ == f1_score(y == 1, model.oob_decision_function_.argmax(axis=1))
    model.set_params(oob_score=True).fit(X, np.column_stack([y == 0, y == 1]))
    assert model.oob_decision_function_.shape == (400, 2, 2)
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_score_")


@pytest.mark.parametrize("forest", FORESTS)
def test_a_warm_start_grows_the_same_forest(forest):
    model = forest(3, warm_start=True, random_state=0).fit(X, y)
    np.testing.assert_array_equal(
        scores(model.set_params(n_estimators=8).fit(X, y)), scores(forest(8, random_state=0).fit(X, y))
    )
    with pytest.warns(UserWarning, match="does not fit new trees"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="must be larger or equal"):
        model.set_params(n_estimators=2).fit(X, y)
    with pytest.raises(ValueError, match="n_features_in_ was 8 and is 3"):
        model.set_params(n_estimators=9).fit(X[:, :3], y)
    assert len(model) == 8


def test_a_warm_start_may_change_the_criterion():
    model = RandomForestRegressor(2, warm_start=True, max_depth=3, random_state=0).fit(X, y)
    before = model.estimators_[0].tree_.impurity
    model.set_params(n_estimators=3, criterion="absolute_error").fit(X, y)
    np.testing.assert_allclose(model.estimators_[0].tree_.impurity, before)


def test_changing_the_list_of_members_changes_the_forest():
    model, other = (RandomForestClassifier(4, random_state=seed).fit(X, y) for seed in (0, 1))
    model.estimators_ += other.estimators_
    del model.estimators_[1:6]
    expected = np.mean([tree.predict_proba(X) for tree in model.estimators_], axis=0)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X), expected)
    model.estimators_ = RandomForestClassifier(2).fit(X[:, :3], y).estimators_
    with pytest.raises(ValueError, match="forest's columns"):
        model.predict(X)


@pytest.mark.parametrize("forest", FORESTS)
def test_one_seed_gives_the_same_bits_on_any_number_of_threads(forest):
    X, y = make_classification(4000, 16, n_informative=5, n_classes=3, random_state=0)
    models = [forest(20, max_depth=7, n_jobs=n_jobs, random_state=0).fit(X, y) for n_jobs in (1, 2, 5)]
    assert len({scores(model, X).tobytes() for model in models}) == 1


def test_a_shallow_tree_is_the_top_of_a_deep_one():
    shallow, deep = (
        ExtraTreesRegressor(1, max_depth=depth, max_features=3, random_state=0).fit(X, y)[0] for depth in (3, None)
    )
    np.testing.assert_array_equal(
        deep.tree_.n_node_samples[deep.tree_.compute_node_depths() <= 4], shallow.tree_.n_node_samples
    )


def test_a_node_takes_at_most_18_bytes():
    model = RandomForestRegressor(10).fit(*make_regression(2000, 3, random_state=0))
    assert len(pickle.dumps(model)) < 18 * sum(tree.tree_.node_count for tree in model)


def test_verbose_shows_a_bar(capsys):
    RandomForestClassifier(7, verbose=1).fit(X, y)
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(30, class_weight="balanced_subsample", oob_score=True, random_state=0),
        ExtraTreesRegressor(7, ccp_alpha=1e-3, keep_rows=True, random_state=0),
    ],
)
def test_trees_grown_in_parts_from_a_pickled_builder_make_the_same_forest(model):
    here, elsewhere = clone(model).fit(X, y), clone(model)
    pending = pickle.loads(pickle.dumps(elsewhere._start_fit(X, y, None)))
    parts = [pending.builder.grow(seeds) for seeds in np.array_split(pending.seeds, 3)]
    elsewhere._finish_fit(pending, join_fitted(parts))
    assert here._trees.trees.nodes.tobytes() == elsewhere._trees.trees.nodes.tobytes()
    if hasattr(model, "keep_rows"):
        np.testing.assert_array_equal(here.predict_quantiles(X), elsewhere.predict_quantiles(X))
    else:
        assert here.oob_score_ == elsewhere.oob_score_


def test_fits_share_ranked_columns_only_where_they_are_the_same():
    ranked = {}

    def cache(key, make):
        if key not in ranked:
            ranked[key] = make()
        return ranked[key]

    table = np.column_stack([X, np.arange(len(X)) % 5 * 2])
    models = [
        RandomForestClassifier(3),
        DecisionTreeRegressor(),
        ExtraTreesRegressor(3),
        DecisionTreeRegressor(categorical_features=[8]),
    ]
    for model, n_rankings in zip(models, [1, 1, 2, 3], strict=True):
        shared = clone(model.set_params(random_state=0))._fit(table, y, cache=cache)
        np.testing.assert_array_equal(scores(shared, table), scores(model.fit(table, y), table))
        assert len(ranked) == n_rankings


@pytest.mark.parametrize("weight", [1e9, 1e200])
def test_one_huge_weight_does_not_make_the_samples_huge(weight):
    weights = np.r_[weight, np.ones(64)]
    model = RandomForestClassifier(2, max_samples=0.3, random_state=0).fit(X[:65], y[:65], weights)
    assert [len(drawn) for drawn in model.estimators_samples_] == [100_000] * 2
    np.testing.assert_array_equal(model.predict(X[:65]), y[:65])


def test_fewer_draws_weigh_as_much_as_those_asked_for():
    model = RandomForestRegressor(1, max_samples=0.5, random_state=0).fit(X[:50], y[:50], np.full(50, 1e7))
    assert model[0].tree_.weighted_n_node_samples[0] == pytest.approx(2.5e8)


def test_a_sliced_or_merged_forest_is_the_mean_of_its_new_trees(tmp_path):
    model, other = (RandomForestRegressor(4, keep_rows=True, random_state=seed).fit(X, y) for seed in (0, 1))
    model.estimators_ = [*model.estimators_[:2], *other[1:], DecisionTreeRegressor(max_depth=2).fit(X, y)]
    expected = np.mean([tree.predict(X) for tree in model.estimators_], axis=0)
    soop.save(model, tmp_path / "merged.soop")
    for forest in (model, soop.load(tmp_path / "merged.soop")):
        np.testing.assert_allclose(forest.predict(X), expected)
        assert len(forest) == len(forest.estimators_samples_) == 6
    assert len(model.set_params(warm_start=True, n_estimators=7).fit(X, y)) == 7


def test_a_tree_of_other_classes_cannot_join_a_forest():
    model = RandomForestClassifier(2).fit(X, np.array(["a", "b", "c"])[y])
    model.estimators_.append(DecisionTreeClassifier().fit(X, np.array(["a", "b", "c"])[y]))
    assert len(model) == 3
    model.estimators_.append(DecisionTreeClassifier().fit(X, np.array(["b", "c", "d"])[y]))
    with pytest.raises(ValueError, match="categories and classes"):
        model.predict(X)


@pytest.mark.parametrize(
    "edit",
    [
        lambda tree: setattr(tree, "tree_", None),
        lambda tree: setattr(tree.tree_, "threshold", tree.tree_.threshold + 1),
        lambda tree: tree.tree_.value.fill(0),
        lambda tree: tree.tree_.children_left.fill(-1),
        lambda tree: setattr(tree, "feature_importances_", None),
        lambda tree: tree.is_categorical_.fill(False),
        lambda tree: tree.categories_[0].fill(0),
        lambda tree: operator.setitem(tree.categories_, 0, None),
    ],
)
def test_an_edit_that_cannot_take_effect_raises(edit):
    tree = DecisionTreeClassifier(categorical_features=[0], max_depth=2).fit(X.round(), y)
    with pytest.raises((AttributeError, TypeError, ValueError), match=r"read-only|setter|item assignment|cannot"):
        edit(tree)


def test_working_memory_is_free_when_fit_returns():
    def n_structs():
        return sum(type(thing) in (Splitter, RankedColumns) for thing in gc.get_objects())

    table = make_classification(20_000, random_state=0)  # large enough for several threads on one tree
    models = [RandomForestClassifier(4, max_depth=3), DecisionTreeClassifier(max_depth=8)]
    for model in models:  # compiling leaves cycles of its own
        model.fit(X, y)
    gc.collect()
    gc.disable()
    try:
        before = n_structs()
        for model in models:
            model.fit(*table)
        assert n_structs() == before
    finally:
        gc.enable()


def test_node_numbers_are_found_once_and_follow_the_members():
    model = RandomForestClassifier(3, random_state=0).fit(X, y)
    model.apply(X[:1])
    numbering = model._numbering
    model.decision_path(X[:1])
    assert model._numbering is numbering
    assert "_numbering" not in vars(pickle.loads(pickle.dumps(model)))
    model.estimators_ += RandomForestClassifier(2, max_leaf_nodes=9).fit(X, y).estimators_
    np.testing.assert_array_equal(model.apply(X).T, [tree.apply(X) for tree in model])


def test_a_forest_too_large_for_memory_is_refused_after_its_first_trees(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    with pytest.raises(MemoryError, match="100,000 such trees needs about"):
        ExtraTreesRegressor(100_000).fit(X, X[:, 0])


def test_importances_follow_the_members_and_are_the_callers_to_change():
    model = RandomForestClassifier(3, random_state=0).fit(X, y)
    model.feature_importances_[:] = 0
    assert model.feature_importances_.sum() == pytest.approx(1)
    del model.estimators_[1:]
    np.testing.assert_allclose(model.feature_importances_, model[0].feature_importances_)
