"""soop's own trees take a fast path. A subclass of them takes the generic one, and must give the same model."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import is_classifier

from soop.ensemble import AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, BaggingRegressor
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier


class OtherClassifier(DecisionTreeClassifier):
    pass


class OtherRegressor(DecisionTreeRegressor):
    pass


def table(form, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(240, 6)) * (rng.random((240, 6)) < 0.6)
    codes = rng.integers(0, 5, 240)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + codes % 2 * 2 + rng.normal(size=240) / 2
    X[:, 3] = codes
    if form == "sparse":
        return csr_matrix(X), signal
    X[rng.random(240) < 0.2, 0] = np.nan
    if form == "array":
        return X, signal
    frame = pd.DataFrame(X, columns=["키", "b, c", "<script>", "town", "e", "f"])
    frame["town"] = np.array(["서울", "부산", "x", "y", None])[codes]
    return pl.from_pandas(frame) if form == "polars" else frame, signal


def both_paths(kind, tree, X, y, weights=None, **parameters):
    classifies = is_classifier(kind())
    members = (DecisionTreeClassifier, OtherClassifier) if classifies else (DecisionTreeRegressor, OtherRegressor)
    fast, generic = (
        kind(member(**tree), n_estimators=6, random_state=1, **parameters).fit(X, y, weights) for member in members
    )
    assert fast._trees is not None
    assert generic._trees is None
    return fast, generic


def outputs(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def assert_same(fast, generic, X):
    np.testing.assert_allclose(outputs(fast, X), outputs(generic, X), atol=1e-9)
    for ours, other in zip(fast, generic, strict=True):
        assert (ours.random_state, ours.max_features_) == (other.random_state, other.max_features_)
        np.testing.assert_array_equal(ours.tree_.feature, other.tree_.feature)
        # A random cut is drawn in single precision or in double, depending on the rows that the tree is given.
        close = {"rtol": 0, "atol": 1e-5 * (ours.splitter == "random")}
        np.testing.assert_allclose(ours.tree_.threshold, other.tree_.threshold, **close)
        np.testing.assert_allclose(ours.tree_.value, other.tree_.value, atol=1e-9)


FORMS = ["array", "sparse", "pandas", "polars"]
TREES = [
    {"max_depth": 1},
    {"max_depth": 3, "max_features": 0.5},
    {"max_leaf_nodes": 7, "min_samples_leaf": 6},
    {"max_depth": 4, "splitter": "random", "ccp_alpha": 0.004},
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("tree", TREES, ids=str)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_adaboost(form, tree, n_classes):
    X, y = table(form)
    y = np.array(list("zyx"))[np.digitize(y, [0.5, 2][: n_classes - 1])] if n_classes else y
    weights = np.random.default_rng(0).integers(0, 4, 240)
    fast, generic = both_paths(AdaBoostClassifier if n_classes else AdaBoostRegressor, tree, X, y, weights)
    X_new = table(form, seed=1)[0]
    assert_same(fast, generic, X_new)
    np.testing.assert_allclose(fast.estimator_weights_, generic.estimator_weights_)
    np.testing.assert_allclose(fast.feature_importances_, generic.feature_importances_, atol=1e-9)
    np.testing.assert_allclose(list(fast.staged_score(X_new, y)), list(generic.staged_score(X_new, y)))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB", "ignore:When fitting")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("tree", "parameters"),
    [
        ({}, {"oob_score": True}),
        (TREES[1], {"max_features": 4, "max_samples": 0.3, "oob_score": True}),
        (TREES[2], {"bootstrap": False, "max_samples": 100}),
        (TREES[3], {"bootstrap": False, "max_samples": 150, "max_features": 0.5}),
    ],
    ids=str,
)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_bagging(form, tree, parameters, n_classes):
    X, y = table(form)
    y = np.array(list("zyx"))[np.digitize(y, [0.5, 2][: n_classes - 1])] if n_classes else y
    weights = np.random.default_rng(0).integers(0, 4, 240) if n_classes == 2 else None
    fast, generic = both_paths(BaggingClassifier if n_classes else BaggingRegressor, tree, X, y, weights, **parameters)
    X_new = table(form, seed=1)[0]
    assert_same(fast, generic, X_new)
    np.testing.assert_array_equal(fast.estimators_samples_, generic.estimators_samples_)
    if fast.oob_score:
        name = "oob_decision_function_" if n_classes else "oob_prediction_"
        np.testing.assert_allclose(getattr(fast, name), getattr(generic, name), atol=1e-9)
        assert fast.oob_score_ == pytest.approx(generic.oob_score_)


@pytest.mark.parametrize("kind", [AdaBoostClassifier, BaggingClassifier])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 6}], ids=str)
def test_class_weights_of_the_members(kind, class_weight):
    X, y = table("array")
    tree = {"max_depth": 2, "class_weight": class_weight, "criterion": "entropy"}
    assert_same(*both_paths(kind, tree, X, (y > 2).astype(int)), X)


def test_several_outputs():
    X, y = table("array")
    assert_same(*both_paths(BaggingRegressor, {"max_depth": 4}, X, np.c_[y, y**2], max_features=4), X)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(ExtraTreeClassifier(max_depth=2), n_estimators=8),
        AdaBoostRegressor(n_estimators=8),
        BaggingClassifier(max_features=3),
        BaggingRegressor(bootstrap_features=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_derived_members_predict_what_the_joined_trees_do(form, model):
    X, y = table(form)
    expected = outputs(model.set_params(random_state=0).fit(X, y > 1), X)
    size = len(pickle.dumps(model))
    assert model.estimators_ is model.estimators_
    assert len(pickle.dumps(model)) <= size  # from Python 3.14, the size depends a little on reference counts
    model.estimators_ = list(model.estimators_)
    np.testing.assert_allclose(outputs(model, X), expected, atol=1e-12)
    assert model._trees is None


def test_a_trees_settings_for_columns_refer_to_the_whole_table():
    X, y = table("array")
    tree = DecisionTreeRegressor(monotonic_cst=[0, 0, 0, 0, 0, 1], categorical_features=[3])
    model = BaggingRegressor(tree, max_features=3, random_state=0).fit(X, y)
    sweep = np.repeat(X[:1], 50, axis=0)
    sweep[:, 5] = np.linspace(-3, 3, 50)
    assert (np.diff(model.predict(sweep)) >= 0).all()
    for member, columns in zip(model, model.estimators_features_, strict=True):
        np.testing.assert_array_equal(member.categorical_features, columns == 3)
        np.testing.assert_array_equal(member.monotonic_cst, columns == 5)


@pytest.mark.parametrize("kind", [AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, BaggingRegressor])
def test_damaged_trees_are_refused_before_a_kernel_follows_them(kind):
    X, y = table("array")
    model = kind(n_estimators=3).fit(X, y > 1)
    model._check_loaded()
    model._trees.trees.nodes["jump"][0] = 10**6
    with pytest.raises(ValueError, match="damaged"):
        model._check_loaded()
