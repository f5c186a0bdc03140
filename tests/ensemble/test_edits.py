"""An edit to a fitted attribute of AdaBoost, bagging or voting takes effect or raises."""

import gc
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from sklearn.datasets import load_iris

import soop
from soop.ensemble import AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, BaggingRegressor, VotingClassifier
from soop.linear_model import Ridge
from soop.naive_bayes import GaussianNB
from soop.tree import DecisionTreeClassifier

X, y = load_iris(return_X_y=True)


def reloaded(model, tmp_path):
    soop.save(model, tmp_path / "model.soop")
    return soop.load(tmp_path / "model.soop")


def vote():
    return VotingClassifier([("tree", DecisionTreeClassifier(max_depth=1)), ("off", "drop"), ("bayes", GaussianNB())])


@pytest.mark.parametrize("member", [None, Ridge()], ids=["tree", "ridge"])
@pytest.mark.parametrize("edit", ["assign", "replace one", "reverse"])
@pytest.mark.parametrize("is_pickled", [False, True])
def test_baggings_columns(member, edit, is_pickled, tmp_path):
    model = BaggingRegressor(member, 3, max_features=2, random_state=0).fit(X, y)
    before, members = model.predict(X), pickle.loads(pickle.dumps(model)).estimators_
    model = pickle.loads(pickle.dumps(model)) if is_pickled else model
    if edit == "assign":
        model.estimators_features_ = [[3, 0]] * 3
    elif edit == "replace one":
        model.estimators_features_[1] = np.array([3, 0])
    else:
        model.estimators_features_.reverse()
    saved = reloaded(model, tmp_path)
    pairs = zip(members, model.estimators_features_, strict=True)
    expected = np.mean([one.predict(X[:, columns]) for one, columns in pairs], axis=0)
    assert not np.allclose(expected, before)
    np.testing.assert_allclose(model.predict(X), expected)
    np.testing.assert_allclose(saved.predict(X), expected)


def test_the_columns_of_joined_trees_are_read_only_and_reading_them_keeps_the_trees_joined():
    model = pickle.loads(pickle.dumps(BaggingClassifier(max_features=2).fit(X, y)))
    with pytest.raises(ValueError, match="read-only"):
        model.estimators_features_[0][0] = 3
    assert model._joined_trees() is not None


def test_removing_a_bagged_member_with_its_columns():
    model = BaggingRegressor(n_estimators=2, max_features=2, random_state=0).fit(X, y)
    del model.estimators_features_[0]
    with pytest.raises(ValueError, match="columns of each of the 2 members"):
        model.predict(X)
    del model.estimators_[0]
    np.testing.assert_array_equal(model.predict(X), model[0].predict(X[:, model.estimators_features_[0]]))


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor])
def test_adaboosts_weights_and_members(kind):
    model = kind(n_estimators=4, random_state=0).fit(X, y if kind is AdaBoostClassifier else X[:, 0])
    model.estimator_weights_[:] = [0, 0, 1, 0]
    np.testing.assert_array_equal(model.predict(X), model[2].predict(X))
    model.estimator_weights_ = [0, 1, 0, 0]
    np.testing.assert_array_equal(model.predict(X), model[1].predict(X))
    model[1].fit(X, 2 - y)
    np.testing.assert_array_equal(model.predict(X), model[1].predict(X))
    model.estimator_weights_ = [1]
    with pytest.raises(ValueError, match="each of the 4 members"):
        model.predict(X)


def test_a_votes_members_and_labels():
    model = vote().fit(X, y)
    model.estimators_[0] = model.estimators_[1]
    expected = model.estimators_[1].predict(X)
    np.testing.assert_array_equal(model.predict(X), expected)
    assert model.named_estimators_.tree is model.named_estimators_["bayes"]
    model.le_.classes_ = np.array([10, 11, 12])
    np.testing.assert_array_equal(model.predict(X), expected + 10)
    model.le_.fit(list("abc"))
    np.testing.assert_array_equal(model.le_.transform(model.predict(X)), expected)


def test_named_estimators_refuses_edits():
    named = vote().fit(X, y).named_estimators_
    for edit in (lambda: setattr(named, "tree", None), lambda: named.update(tree=None), lambda: named.pop("tree")):
        with pytest.raises(TypeError, match="edit estimators_"):
            edit()
    assert list(pickle.loads(pickle.dumps(named))) == ["tree", "off", "bayes"]


@pytest.mark.parametrize(
    "make", [AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, lambda: BaggingRegressor(Ridge()), vote]
)
def test_a_fit_leaves_no_reference_cycle_that_holds_the_rows(make):
    make().fit(X, y)  # compiling makes cycles of its own
    rows = X.copy()
    alive = weakref.ref(rows)
    gc.disable()
    try:
        make().fit(rows, y)
        del rows
        assert alive() is None
    finally:
        gc.enable()


def test_importing_voting_does_not_load_scikit_learns_preprocessing():
    code = "import sys, soop.ensemble.voting; sys.exit('sklearn.preprocessing' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
