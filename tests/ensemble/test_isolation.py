"""Isolation forests and random tree embeddings, against their own members and scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.utils.estimator_checks import parametrize_with_checks

import soop
from soop.engine.cart import parallel
from soop.ensemble import IsolationForest, RandomTreesEmbedding
from soop.ensemble.isolation import average_path_length
from soop.runtime.parallel import threads

X = np.random.default_rng(0).lognormal(size=(400, 5)).astype(np.float32)
WITH_MISSING = np.where(np.random.default_rng(1).random(X.shape) < 0.05, np.nan, X)
SETTINGS = [{}, {"max_samples": 8}, {"max_features": 2, "bootstrap": True}, {"max_samples": 1.0, "contamination": 0.1}]


def test_the_average_path_length_is_that_of_a_failed_search():
    harmonic = (1 / np.arange(1, 1000)).sum()
    assert_allclose(average_path_length([0, 1, 2, 1000]), [0, 0, 1, 2 * harmonic - 2 * 999 / 1000], atol=2e-3)


@pytest.mark.parametrize("settings", SETTINGS)
def test_scores_are_the_path_lengths_among_each_trees_own_rows(settings):
    forest, lengths = IsolationForest(n_estimators=6, random_state=0, **settings).fit(WITH_MISSING), []
    for tree, columns, rows in zip(forest, forest.estimators_features_, forest.estimators_samples_, strict=True):
        leaves, depths = tree.apply(WITH_MISSING[:, columns]), tree.tree_.compute_node_depths() - 1
        sizes = np.bincount(leaves[np.unique(rows)], minlength=len(depths))
        assert len(rows) == forest.max_samples_
        assert ((sizes[leaves] == 1) | (depths[leaves] == np.ceil(np.log2(len(rows))))).mean() > 0.95
        lengths.append(depths[leaves] + average_path_length(sizes[leaves]))
    expected = -(2 ** (-np.mean(lengths, axis=0) / average_path_length(forest.max_samples_)))
    assert_allclose(forest.score_samples(WITH_MISSING), expected)
    assert_allclose(forest.score_samples(np.tile(WITH_MISSING, (3, 1)))[:400], expected)


def test_scores_are_on_the_scale_of_scikit_learns():
    ours, theirs = (
        kind(n_estimators=n_trees, max_samples=32, random_state=0).fit(X).score_samples(X)
        for kind, n_trees in ((IsolationForest, 3000), (sklearn.ensemble.IsolationForest, 300))
    )
    assert abs(ours.mean() - theirs.mean()) < 0.004
    assert np.corrcoef(ours, theirs)[0, 1] > 0.98


def test_contamination_sets_the_threshold_and_an_edit_moves_it():
    forest = IsolationForest(contamination=0.05, random_state=0).fit(X)
    assert (forest.predict(X) == -1).sum() == 20
    forest.offset_ = -1.0
    assert (forest.predict(X) == 1).all()


@pytest.mark.parametrize("n_towns", [3, 60])
def test_a_rare_category_is_an_outlier(n_towns):
    towns = pd.DataFrame({"town": ["rare", *(f"t{row % n_towns}" for row in range(1200))]})
    scores = IsolationForest(max_samples=1.0, random_state=0).fit(towns).score_samples(towns)
    assert scores[0] < scores[1:].min()


def test_rows_of_weight_zero_are_never_drawn():
    forest = IsolationForest(n_estimators=5, bootstrap=True).fit(X, sample_weight=np.arange(400) % 2)
    assert (np.concatenate(forest.estimators_samples_) % 2 == 1).all()
    with pytest.warns(UserWarning, match="bootstrap=True"):
        assert IsolationForest(n_estimators=5).fit(X, sample_weight=np.arange(400) % 2).max_samples_ == 200


@pytest.mark.parametrize("kind", [IsolationForest, RandomTreesEmbedding])
def test_a_warm_start_sparse_rows_and_shared_trees_give_the_same_model(kind, monkeypatch):
    def result(model):
        return model.score_samples(X) if kind is IsolationForest else model.transform(X).indices

    expected = result(kind(n_estimators=4, random_state=0).fit(X))
    warm = kind(n_estimators=1, random_state=0, warm_start=True).fit(X)
    result(warm)
    assert_array_equal(result(warm.set_params(n_estimators=4).fit(X)), expected)
    assert_array_equal(result(kind(n_estimators=4, random_state=0).fit(csr_array(X))), expected)
    monkeypatch.delenv("SOOP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    monkeypatch.setattr(parallel, "_WORK_PER_THREAD", 1)
    assert_array_equal(result(kind(n_estimators=4, random_state=0).fit(X)), expected)


@pytest.mark.parametrize("settings", [{}, {"max_leaf_nodes": 9}])
def test_the_code_is_the_one_hot_encoding_of_the_leaves(settings):
    model = RandomTreesEmbedding(4, random_state=0, **settings).fit(WITH_MISSING)
    for _ in range(2):
        expected = pd.get_dummies(pd.DataFrame(model.apply(WITH_MISSING)).astype("category"))
        assert_array_equal(model.transform(WITH_MISSING).toarray(), expected)
        assert model.get_feature_names_out().tolist() == [f"randomtreesembedding_{name}" for name in expected]
        assert_array_equal(model.one_hot_encoder_.transform(model.apply(WITH_MISSING)).toarray(), expected)
        model.estimators_ = model.estimators_[:0:-1]


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_scikit_learn_copy_of_a_forest_scores_the_same(settings):
    frame = pd.DataFrame(WITH_MISSING, columns=list("abcde"))
    forest = IsolationForest(n_estimators=5, random_state=0, **settings).fit(frame)
    copy = soop.to_sklearn(forest, frame)
    assert type(copy) is sklearn.ensemble.IsolationForest
    assert_allclose(copy.decision_function(frame), forest.decision_function(frame), atol=1e-12)


def test_the_scikit_learn_copy_of_an_embedding_gives_the_same_code():
    model = RandomTreesEmbedding(5, random_state=0).fit(X)
    copy = soop.to_sklearn(model, X)
    assert type(copy) is sklearn.ensemble.RandomTreesEmbedding
    assert_array_equal(copy.transform(X).toarray(), model.transform(X).toarray())
    assert_array_equal(copy.get_feature_names_out(), model.get_feature_names_out())


@pytest.mark.parametrize("kind", [IsolationForest, RandomTreesEmbedding])
def test_a_copy_with_categories_is_refused(kind):
    with pytest.raises(ValueError, match=f"{kind.__name__} takes no categories"):
        soop.to_sklearn(kind(n_estimators=2).fit(pd.DataFrame({"town": list("abca")})))


def expected_failures(model):
    reason = "the trees are random in the rows, so weights equal repeated rows only on average"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [IsolationForest(n_estimators=5), RandomTreesEmbedding(5)],
)
def test_estimator_checks(estimator, check):
    if reason := expected_failures(estimator).get(check.func.__name__):
        pytest.skip(reason)  # not a strict xfail, since on so few rows two draws may give the same predictions
    check(estimator)
