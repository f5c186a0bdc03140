import tracemalloc
from typing import ClassVar

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.ensemble
import sklearn.random_projection
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Perceptron, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from soop.ensemble import AdaBoostRegressor, BaggingClassifier, BaggingRegressor
from soop.ensemble.delegation import is_thread_safe
from soop.linear_model import Ridge
from soop.naive_bayes import GaussianNB
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor

X, y = load_iris(return_X_y=True)


class Recorder(RegressorMixin, BaseEstimator):
    __metadata_request__fit: ClassVar = {"names": True}
    __metadata_request__predict: ClassVar = {"shift": True}

    def fit(self, X, y, names=None):
        self.X_, self.y_, self.names_ = X, y, names
        return self

    def predict(self, X, shift=0):
        return np.full(len(X), self.y_.mean() + shift)


@pytest.mark.parametrize(
    "member", [None, LogisticRegression(), Perceptron(), KNeighborsClassifier(1)], ids=lambda one: type(one).__name__
)
def test_members_are_combined_as_in_scikit_learn(member):
    n_draws = 4 if isinstance(member, KNeighborsClassifier) else 60  # few enough to miss a class
    ours = BaggingClassifier(member, max_samples=n_draws, max_features=3, random_state=0).fit(X / 8, y)
    theirs = sklearn.ensemble.BaggingClassifier(member)
    for name in ("estimator_", "estimators_", "estimators_features_", "classes_", "n_classes_", "n_features_in_"):
        setattr(theirs, name, getattr(ours, name))
    assert hasattr(ours, "decision_function") == hasattr(theirs, "decision_function")
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(theirs, method):
            with np.errstate(divide="ignore"):
                expected = getattr(theirs, method)(X / 8)
            np.testing.assert_allclose(getattr(ours, method)(X / 8), expected, atol=1e-12)


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("bootstrap_features", [True, False])
def test_members_get_the_rows_and_columns_that_are_reported(bootstrap, bootstrap_features):
    model = BaggingRegressor(
        Recorder(), max_samples=0.6, max_features=0.75, bootstrap=bootstrap, bootstrap_features=bootstrap_features
    )
    model.set_params(random_state=0).fit(X, y)
    for member, rows, columns in zip(model, model.estimators_samples_, model.estimators_features_, strict=True):
        np.testing.assert_array_equal(member.X_, X[rows][:, columns])
        assert member.X_.shape == (90, 3)
        assert (len(set(rows)) < 90) == bootstrap
    assert any(len(set(columns)) < 3 for columns in model.estimators_features_) == bootstrap_features


@pytest.mark.parametrize("member", [None, Recorder()], ids=["tree", "copies"])
def test_weights_are_the_odds_of_being_drawn(member):
    model = BaggingRegressor(member, 40, max_samples=1.0, random_state=0).fit(X, y, sample_weight=y)
    assert {len(rows) for rows in model.estimators_samples_} == {y.sum()}
    drawn = y[np.concatenate(model.estimators_samples_)]
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), [0, 1 / 3, 2 / 3], atol=0.02)
    assert drawn.min() == 1


def test_huge_weights_keep_their_meaning_for_members_that_get_copies():
    model = BaggingRegressor(Recorder(), random_state=0).fit(X, y, sample_weight=np.where(y == 2, 1e6, 1))
    assert model.predict(X[:1]) == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("kind", [BaggingRegressor, AdaBoostRegressor])
@pytest.mark.parametrize("member", [KNeighborsRegressor(), Ridge()], ids=["copies", "weights"])
def test_one_extreme_weight_does_not_hide_the_other_rows(kind, member):
    groups, weights = np.repeat([0.0, 1.0], 50), np.r_[1e6, np.ones(99)]
    model = kind(member, random_state=0).fit(groups[:, None], groups, weights)
    np.testing.assert_allclose(model.predict([[0], [1]]), [0, 1], atol=0.1)


def test_one_extreme_weight_still_outweighs_its_neighbours():
    targets, weights = np.r_[9.0, np.zeros(149)], np.r_[1e6, np.ones(149)]
    model = BaggingRegressor(KNeighborsRegressor(), random_state=0).fit(X, targets, weights)
    assert model.predict(X[[0, 100]]).tolist() == [9, 0]
    for member, rows in zip(model, model.estimators_samples_, strict=True):
        assert member.n_samples_fit_ == len(rows) == 150


def test_draws_that_cannot_fit_in_memory_are_refused():
    with pytest.raises(MemoryError, match="Drawing 150,000,000,000,000 rows"):
        BaggingRegressor(Recorder(), max_samples=150 * 10**12).fit(X, y)


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("member", [None, Ridge(), Recorder()], ids=["tree", "weights", "copies"])
@pytest.mark.parametrize("weights", [np.r_[1e9, np.ones(64)], np.full(65, 1e15)], ids=["one", "all"])
def test_huge_weights_take_memory_bounded_by_the_rows(member, weights):
    model = BaggingRegressor(member, 2, max_samples=0.3, oob_score=True, random_state=0)
    model.fit(X[:65], X[:65, 0], np.ones(65))  # imports and compilation are not measured
    tracemalloc.start()
    samples = model.fit(X[:65], X[:65, 0], weights).estimators_samples_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert all(len(set(rows)) > 5 for rows in samples)


@pytest.mark.parametrize("member", [None, KNeighborsRegressor()], ids=["tree", "neighbours"])
def test_rows_never_out_of_bag_are_nan_and_left_out_of_the_score(member):
    targets = 100 + X[:, 0]
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = BaggingRegressor(member, 3, oob_score=True, random_state=0).fit(X, targets)
    unseen = ~np.array([np.isin(np.arange(len(X)), rows) for rows in model.estimators_samples_])
    is_scored = unseen.any(axis=0)
    sums = sum(one.predict(X) * mask for one, mask in zip(model, unseen, strict=True))
    np.testing.assert_array_equal(np.isnan(model.oob_prediction_), ~is_scored)
    np.testing.assert_allclose(model.oob_prediction_[is_scored], sums[is_scored] / unseen.sum(axis=0)[is_scored])
    assert model.oob_score_ > 0.8
    assert not hasattr(model.set_params(oob_score=False).fit(X, targets), "oob_score_")


@pytest.mark.parametrize("member", [None, GaussianNB()], ids=["tree", "bayes"])
def test_a_warm_start_equals_one_fit(member):
    whole = BaggingClassifier(member, 9, max_features=2, random_state=0).fit(X, y)
    model = clone(whole).set_params(n_estimators=4, warm_start=True).fit(X, y)
    assert len(model.estimators_) == 4
    model.set_params(n_estimators=9).fit(X, y)
    with pytest.warns(UserWarning, match="without increasing n_estimators"):
        model.fit(X + 1, y)
    with pytest.raises(ValueError, match="must be larger or equal"):
        model.set_params(n_estimators=3).fit(X, y)
    with pytest.raises(ValueError, match="classes_"):
        model.set_params(n_estimators=12).fit(X, y % 2)
    np.testing.assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    np.testing.assert_array_equal(model.estimators_samples_, whole.estimators_samples_)


def test_a_warm_start_may_change_the_members_and_bring_new_categories():
    frame = pd.DataFrame({"town": list("bbccbbcc"), "noise": 0.0})
    model = BaggingRegressor(n_estimators=2, bootstrap=False, warm_start=True).fit(frame, frame.town == "c")
    later = frame.assign(town=list("aaccaacc"))
    model.set_params(n_estimators=4).fit(later, later.town == "c")
    assert model.predict(frame[2:3]).tolist() == [1]
    model.set_params(n_estimators=5, estimator=DecisionTreeRegressor(min_samples_leaf=8)).fit(later, np.full(8, 6))
    assert [member.min_samples_leaf for member in model] == [1, 1, 1, 1, 8]
    assert model.predict(frame[2:3]).tolist() == [2]


@pytest.mark.parametrize("missing_like", ["b", "c"])
def test_to_earlier_trees_a_new_category_is_missing(missing_like):
    frame = pd.DataFrame({"town": ["b", "c", None] * 4})
    model = BaggingRegressor(n_estimators=1, bootstrap=False, warm_start=True)
    model.fit(frame, frame.town.fillna(missing_like) == missing_like)
    later = pd.DataFrame({"town": list("abc")})
    assert model.set_params(n_estimators=2).fit(later, np.zeros(3)).predict(later[:1]).tolist() == [0.5]


def test_frames_with_text_reach_members_as_frames_and_others_as_arrays():
    frame = pd.DataFrame({"size": X[:, 0], "town": np.array(["서울", "부산", "제주"])[y]}, index=np.arange(150)[::-1])
    member = make_pipeline(make_column_transformer((OneHotEncoder(), ["town"])), LogisticRegression())
    assert BaggingClassifier(member, 25, oob_score=True, random_state=0).fit(frame, y).oob_score_ == 1
    assert type(BaggingRegressor(Recorder()).fit(frame[["size"]], y)[0].X_) is np.ndarray


def test_metadata_is_routed_and_drawn_with_the_rows():
    model, names = BaggingRegressor(Recorder(), 3, random_state=0), [f"row {row}" for row in range(150)]
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        model.fit(X, y, names=names)
    with sklearn.config_context(enable_metadata_routing=True):
        model.fit(X, y, names=names)
        np.testing.assert_allclose(model.predict(X, shift=5), model.predict(X) + 5)
        with pytest.raises(TypeError, match="unexpected"):
            BaggingRegressor().fit(X, y, names=names)
    assert model[1].names_ == [names[row] for row in model.estimators_samples_[1]]


def test_every_nested_seed_is_set():
    member = make_pipeline(sklearn.random_projection.GaussianRandomProjection(2), DecisionTreeClassifier())
    seeds = [step.random_state for one in BaggingClassifier(member, 3).fit(X, y) for _, step in one.steps]
    assert len(set(seeds) - {None}) == 6


def test_only_soops_learners_share_threads():
    assert is_thread_safe(make_pipeline(StandardScaler(), GaussianNB()))
    assert not is_thread_safe(make_pipeline(StandardScaler(), LogisticRegression()))
    assert not is_thread_safe(BaggingRegressor(Recorder()))


def test_other_libraries_members_run_on_joblibs_workers():
    expected = BaggingClassifier(RidgeClassifier(), random_state=0).fit(X, y).decision_function(X)
    with joblib.parallel_config("threading"):
        model = BaggingClassifier(RidgeClassifier(), n_jobs=2, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.decision_function(X), expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_features": 5}, "max_features must be <= n_features"),
        ({"max_samples": 151, "bootstrap": False}, "without replacement"),
        ({"max_samples": 1.5}, "'max_samples' parameter"),
        ({"oob_score": True, "bootstrap": False}, "only available if bootstrap=True"),
        ({"oob_score": True, "warm_start": True}, "only available if warm_start=False"),
        ({"estimator": "tree"}, "'estimator' parameter"),
    ],
)
def test_contradictions_are_refused(parameters, message):
    with pytest.raises(ValueError, match=message):
        BaggingClassifier(**parameters).fit(X, y)
