"""One small estimator of every public class, and tables for them."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier

from soop import ensemble, linear_model, naive_bayes, svm, tree
from soop.lazy_imports import own_names

N_ROWS = 150


def _estimators():
    for kind in ("Classifier", "Regressor"):
        for family in ("DecisionTree", "ExtraTree"):
            yield getattr(tree, family + kind)(max_depth=5)
        for family in ("RandomForest", "ExtraTrees", "GradientBoosting", "AdaBoost", "Bagging"):
            yield getattr(ensemble, family + kind)(n_estimators=5)
        yield getattr(ensemble, "HistGradientBoosting" + kind)(max_iter=5, min_samples_leaf=5)
    members = [("tree", tree.DecisionTreeClassifier(random_state=0)), ("line", linear_model.LogisticRegression())]
    yield ensemble.VotingClassifier(members, voting="soft", flatten_transform=False, weights=[1, 2])
    yield ensemble.VotingRegressor(
        [("tree", tree.DecisionTreeRegressor(random_state=0)), ("line", linear_model.Ridge())]
    )
    yield ensemble.StackingClassifier(members, cv=2)
    yield ensemble.StackingRegressor([("tree", tree.DecisionTreeRegressor(random_state=0))], cv=2)
    for package in (svm, linear_model, naive_bayes):
        yield from (getattr(package, name)() for name in own_names(package.__name__))


ESTIMATORS = {
    type(one).__name__: one.set_params(**{"random_state": 0} if hasattr(one, "random_state") else {})
    for one in _estimators()
}
UNSUPERVISED = {
    "IsolationForest": ensemble.IsolationForest(n_estimators=5, random_state=0),
    "RandomTreesEmbedding": ensemble.RandomTreesEmbedding(5, sparse_output=False, random_state=0),
}
TREES = ("DecisionTree", "ExtraTree", "RandomForest", "GradientBoosting", "HistGradientBoosting")


def is_supervised(estimator):
    return hasattr(estimator, "score")


def each(*beginnings, where=lambda estimator: True):
    """Run a test for each `name` that begins with one of these, or for all."""
    names = [name for name, one in ESTIMATORS.items() if name.startswith(beginnings or "") and where(one)]
    return pytest.mark.parametrize("name", names)


def new(name, **parameters):
    return clone(ESTIMATORS[name]).set_params(**parameters)


def numbers(name, n_classes=3, seed=0):
    """Values with one decimal, as people record them, so that new rows fall exactly on thresholds."""
    random = np.random.default_rng(seed)
    X = random.integers(0, 40, (N_ROWS, 4)) / 10
    y = X[:, 0] - X[:, 1] + X[:, 2] * (X[:, 0] > 2) / 2 + random.normal(0, 0.3, N_ROWS) + 5
    X = {"CategoricalNB": X // 1, "BernoulliNB": X // 2}.get(name, X)
    return X, _target(name, y, n_classes)


def mixed(name, n_classes=3, seed=0, n_towns=5):
    """A frame with text, categories and missing values."""
    random = np.random.default_rng(seed)
    n_rows = max(N_ROWS, 6 * n_towns)
    size, town, grade = (
        random.integers(0, 40, n_rows) / 10,
        random.integers(n_towns, size=n_rows),
        random.integers(3, size=n_rows),
    )
    y = size / 2 + town * 7 % 5 + 2 * (grade == 1) + random.normal(0, 0.3, n_rows)
    X = pd.DataFrame({"size": size, "town": [f"마을 {code}" for code in town], "age": size[::-1]})
    X["grade"] = pd.Categorical(10 * grade, [20, 0, 10])
    return X.mask(random.random(X.shape) < 0.08), _target(name, y, n_classes)


def _target(name, y, n_classes):
    return y.argsort().argsort() * n_classes // len(y) if is_classifier(ESTIMATORS[name]) else y


@cache
def fitted(name, n_classes=3):
    return new(name).fit(*numbers(name, n_classes))


def scores(model, X):
    """The finest output that the model has."""
    method = next(
        name for name in ("predict_proba", "decision_function", "predict", "transform") if hasattr(model, name)
    )
    return getattr(model, method)(X)
