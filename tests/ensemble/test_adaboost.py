import pickle

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from soop.engine.boosting.adaboost.draws import draw_counts, draw_rows
from soop.ensemble import AdaBoostClassifier, AdaBoostRegressor
from soop.model.voting import trees as voting_trees
from soop.model.voting.counting import add_votes, weighted_medians
from soop.tree import DecisionTreeClassifier


def classes(n_classes, n_rows=300):
    X, y = make_classification(n_rows, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=0)
    return X.astype(np.float32), np.array(list("abcd"))[y]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("member", [None, GaussianNB()], ids=["stumps", "bayes"])
def test_samme_equals_scikit_learns(n_classes, member):
    X, y = classes(n_classes)
    weights = np.random.default_rng(0).uniform(0.1, 2, len(y))
    ours, theirs = (
        kind(member, n_estimators=12, learning_rate=0.7, random_state=0).fit(X, y, weights)
        for kind in (AdaBoostClassifier, sklearn.ensemble.AdaBoostClassifier)
    )
    for name in ["estimator_weights_", "estimator_errors_"] + ["feature_importances_"] * (member is None):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-6)
    for method in ("staged_decision_function", "staged_predict_proba"):
        np.testing.assert_allclose(list(getattr(ours, method)(X)), list(getattr(theirs, method)(X)), atol=1e-6)
    np.testing.assert_array_equal(list(ours.staged_predict(X)), list(theirs.staged_predict(X)))
    assert list(ours.staged_score(X, y, weights)) == list(theirs.staged_score(X, y, weights))


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_druckers_steps(loss):
    X, y = make_friedman1(200, 5, noise=1, random_state=0)
    weights = np.random.default_rng(0).integers(0, 3, len(y)).astype(float)
    model = AdaBoostRegressor(n_estimators=8, learning_rate=0.8, loss=loss, random_state=0).fit(X, y, weights)
    assert len(model) == 8
    for member, error, alpha in zip(model, model.estimator_errors_, model.estimator_weights_, strict=True):
        weights /= weights.sum()
        losses = np.abs(member.predict(X) - y)
        losses /= losses[weights > 0].max()
        losses = {"linear": losses, "square": losses**2, "exponential": 1 - np.exp(-losses)}[loss]
        beta = weights @ losses / (1 - weights @ losses)
        assert (error, alpha) == pytest.approx((weights @ losses, -0.8 * np.log(beta)))
        weights *= beta ** ((1 - losses) * 0.8)

    theirs = sklearn.ensemble.AdaBoostRegressor()
    theirs.estimators_, theirs.estimator_weights_ = model.estimators_, model.estimator_weights_
    np.testing.assert_array_equal(list(model.staged_predict(X)), list(theirs.staged_predict(X)))
    np.testing.assert_array_equal(model.predict(X), theirs.predict(X))


def test_r2_is_as_accurate_as_scikit_learns():
    X, y = make_friedman1(900, 6, noise=1, random_state=0)
    ours, theirs = (
        np.mean([kind(random_state=seed).fit(X[:400], y[:400]).score(X[400:], y[400:]) for seed in range(4)])
        for kind in (AdaBoostRegressor, sklearn.ensemble.AdaBoostRegressor)
    )
    assert ours == pytest.approx(theirs, abs=0.015)


def test_draws_are_multinomial():
    weights = np.array([0, 5, 1, 0, 0, 3, 0.5, 0.5, 0])
    counts = np.array([draw_counts(seed, weights) for seed in range(4000)])
    shares = weights / weights.sum()
    assert (counts.sum(axis=1) == 9).all()
    assert not counts[:, weights == 0].any()
    np.testing.assert_allclose(counts.mean(axis=0), 9 * shares, atol=0.07)
    np.testing.assert_allclose(np.cov(counts.T), 9 * (np.diag(shares) - np.outer(shares, shares)), atol=0.15)
    np.testing.assert_array_equal(np.bincount(draw_rows(7, weights), minlength=9), counts[7])


@pytest.mark.parametrize("n_members", [1, 2, 7, 8, 9, 40])
def test_medians_and_votes_equal_the_obvious_ones(n_members):
    rng = np.random.default_rng(n_members)
    weights = rng.integers(1, 4, n_members).astype(float)
    awkward = [-np.inf, -1.7e308, -1.0, 0.0, 5e-324, 1.0, np.nextafter(1, 2), 1.7e308, np.inf]
    for predictions in (rng.normal(size=(70, n_members)), rng.choice(awkward, (70, n_members))):
        repeated = np.sort(np.repeat(predictions, weights.astype(int), axis=1), axis=1)
        np.testing.assert_array_equal(weighted_medians(predictions, weights), repeated[:, (repeated.shape[1] - 1) // 2])
    predictions, votes = rng.integers(0, 3, (70, n_members)), np.zeros((70, 3))
    add_votes(predictions.astype(float), weights, votes)
    np.testing.assert_array_equal(votes, [np.bincount(row, weights, 3) for row in predictions])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_batch_a_row_and_the_last_stage_have_the_same_bits(n_classes, monkeypatch):
    X, y = classes(n_classes, 4000)
    X[::7, 2] = np.nan
    member = DecisionTreeClassifier(max_depth=2)
    model = AdaBoostClassifier(member, n_estimators=20, random_state=0).fit(X[:500], y[:500])
    batch = model.decision_function(X)
    np.testing.assert_array_equal(list(model.staged_decision_function(X))[-1], batch)
    np.testing.assert_array_equal(model.decision_function(X[7:8]), batch[7:8])
    monkeypatch.setattr(voting_trees, "_BLOCK_PREDICTIONS", 1)
    np.testing.assert_array_equal(model.decision_function(X[:1000]), batch[:1000])


def test_a_perfect_member_ends_the_boosting():
    model = AdaBoostClassifier(n_estimators=3).fit([[0], [1]], [4, 7])
    assert len(model) == 1
    assert (model.estimator_weights_.tolist(), model.estimator_errors_.tolist()) == ([1, 0, 0], [0, 1, 1])


def test_one_class():
    model = AdaBoostClassifier().fit([[0], [1]], ["only", "only"])
    assert model.predict([[5]]).tolist() == ["only"]
    assert (model.predict_proba([[5]]).tolist(), model.decision_function([[5]]).tolist()) == ([[1]], [[0]])


def test_a_first_regressor_no_better_than_chance_is_kept_alone():
    X, y = np.arange(20.0)[:, None], np.arange(20) % 2
    model = AdaBoostRegressor(DummyRegressor(strategy="constant", constant=9)).fit(X, y)
    assert (len(model), model.predict(X[:1]).tolist()) == (1, [9])
    flat = AdaBoostRegressor(random_state=0).fit(X * 0, y)
    assert flat.feature_importances_.tolist() == [0]


def test_unsuitable_members_are_refused():
    X, y = classes(2)
    with pytest.raises(ValueError, match="doesn't support sample_weight"):
        AdaBoostClassifier(KNeighborsClassifier()).fit(X, y)
    with pytest.raises(ValueError, match="worse than random"):
        AdaBoostClassifier(DummyClassifier(strategy="constant", constant=1)).fit([[0]] * 3, [0, 0, 1])
    with pytest.raises(ValueError, match="not in classes_"):
        AdaBoostClassifier(LinearRegression()).fit(X, (y == "a").astype(int))
    with pytest.raises(ValueError, match="max_depth"):
        AdaBoostClassifier(DecisionTreeClassifier(max_depth=0)).fit(X, y)
    assert not hasattr(AdaBoostClassifier(GaussianNB()).fit(X, y), "feature_importances_")


def test_overflowing_weights_stop_the_boosting():
    X, y = classes(2)
    with pytest.warns(UserWarning, match="infinite values"):
        model = AdaBoostClassifier(learning_rate=5000).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()


def test_members_may_take_more_than_two_dimensions():
    class Brightness(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, sample_weight):
            return self

        def predict(self, X):
            return (X.mean(axis=(1, 2)) > 0).astype(int)

    images = np.random.default_rng(0).normal(size=(30, 4, 4))
    y = Brightness().predict(images)
    assert AdaBoostClassifier(Brightness()).fit(images, y).score(images, y) == 1


def test_cutting_the_list_of_members_gives_an_earlier_stage():
    X, y = classes(3)
    model = AdaBoostClassifier(n_estimators=9, random_state=0).fit(X, y)
    stages = list(model.staged_predict_proba(X))
    del model.estimators_[4:]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), stages[3])
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), stages[8])
