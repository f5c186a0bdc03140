import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import soop
from soop.ensemble import StackingClassifier, StackingRegressor
from soop.linear_model import LinearRegression, LogisticRegression, Ridge
from soop.naive_bayes import GaussianNB
from soop.svm import LinearSVC
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor

random = np.random.default_rng(0)
X, WEIGHTS = random.normal(size=(90, 3)), random.uniform(0.5, 2, 90)
AMOUNTS = X[:, 0] + np.sign(X[:, 1]) + random.normal(0, 0.3, 90)
TREE = DecisionTreeClassifier(max_depth=3, random_state=0)
CLASSIFIERS = [("tree", TREE), ("none", "drop"), ("svm", LinearSVC()), ("bayes", GaussianNB())]
REGRESSORS = [("tree", DecisionTreeRegressor(max_depth=3, random_state=0)), ("line", LinearRegression())]


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_model_is_that_of_scikit_learns_stacking_on_the_same_members(n_classes, passthrough):
    y = np.array(list("abc"))[pd.qcut(AMOUNTS, n_classes, labels=False)] if n_classes else AMOUNTS
    name, method = ("StackingClassifier", "predict_proba") if n_classes else ("StackingRegressor", "predict")
    arguments = (CLASSIFIERS, LogisticRegression()) if n_classes else (REGRESSORS,)
    ours, theirs = (
        getattr(library, name)(*arguments, passthrough=passthrough).fit(X, y, sample_weight=WEIGHTS)
        for library in (soop.ensemble, sklearn.ensemble)
    )
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert ours.stack_method_ == theirs.stack_method_


def test_the_final_estimator_never_sees_a_prediction_for_a_members_training_row():
    noise = np.random.default_rng(1).normal(size=90)
    stack = StackingRegressor([("memory", DecisionTreeRegressor(random_state=0))]).fit(X, noise)
    assert abs(stack.final_estimator_.coef_[0]) < 0.3


def test_every_member_gets_the_same_folds():
    stack = StackingRegressor([("a", Ridge()), ("b", Ridge())], cv=KFold(3, shuffle=True)).fit(X, AMOUNTS)
    assert stack.final_estimator_.coef_[0] == pytest.approx(stack.final_estimator_.coef_[1], rel=1e-9)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_reaches_the_members_and_the_final_estimator(frame, tmp_path):
    towns = ["서울", "부산", None] * 30
    table, y = frame({"size": X[:, 0], "town": towns}), [town == "부산" for town in towns]
    assert StackingClassifier([("tree", TREE)]).fit(table, y).score(table, y) == 1
    blind = DecisionTreeClassifier(min_samples_leaf=90)
    soop.save(StackingClassifier([("blind", blind)], TREE, passthrough=True).fit(table, y), tmp_path / "stack.soop")
    stack = soop.load(tmp_path / "stack.soop")
    assert stack.score(table, y) == 1
    assert list(stack.transform(table).columns) == ["stackingclassifier_blind", "size", "town"]
    with pytest.raises(ValueError, match="passes columns through as an array"):
        soop.to_sklearn(stack)


def test_a_linear_final_estimator_names_the_text_column_that_it_cannot_take():
    with pytest.raises(ValueError, match="town"):
        StackingRegressor(REGRESSORS[:1], passthrough=True).fit(pd.DataFrame({"town": list("abc") * 30}), AMOUNTS)


def test_multilabel_probabilities_are_those_of_presence():
    stack = StackingClassifier([("tree", TREE)], TREE).fit(X, X[:, :2] > 0)
    assert_array_equal(stack.predict_proba(X) > 0.5, stack.predict(X))
    assert (stack.predict(X) == (X[:, :2] > 0)).mean() > 0.9


def test_routed_weights_reach_a_member_under_its_alias():
    expected = StackingRegressor([("line", Ridge())], Ridge()).fit(X, AMOUNTS, WEIGHTS)
    with config_context(enable_metadata_routing=True):
        stack = StackingRegressor([("line", Ridge().set_fit_request(sample_weight="importance"))], Ridge())
        stack.fit(X, AMOUNTS, importance=WEIGHTS)
    assert_allclose(stack.transform(X), expected.transform(X))


def test_replacing_a_member_takes_effect_and_removing_one_raises():
    stack = StackingRegressor(REGRESSORS).fit(X, AMOUNTS)
    stack.estimators_[1] = Ridge().fit(X, np.zeros(90))
    assert not stack.transform(X)[:, 1].any()
    stack.estimators_.pop()
    with pytest.raises(ValueError, match="needs 2 members"):
        stack.predict(X)


@parametrize_with_checks(
    [StackingClassifier([("tree", TREE), ("line", LogisticRegression())], cv=2), StackingRegressor(REGRESSORS, cv=2)]
)
def test_estimator_checks(estimator, check):
    check(estimator)
