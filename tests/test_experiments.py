"""Textbook experiments, from Müller and Guido and from Géron, with only the import changed.

The figures were measured on scikit-learn 1.9.1, and a range covers its seeds 0 to 29. Random streams differ, so
a score may lie one row beyond its range.
"""

from functools import cache

import numpy as np
import pytest
from scipy.stats import binom
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.model_selection import train_test_split

from soop.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from soop.ensemble.delegation import seed_parameters
from soop.linear_model import LogisticRegression
from soop.svm import SVC
from soop.tree import DecisionTreeClassifier


@cache
def split(name):
    X, y = {
        "A": load_breast_cancer(return_X_y=True),
        "B": load_breast_cancer(return_X_y=True),
        "M": make_moons(100, noise=0.25, random_state=3),
        "V": make_moons(500, noise=0.3, random_state=42),
    }[name]
    return train_test_split(X, y, stratify=y if name in "AM" else None, random_state=0 if name == "B" else 42)


def logistic():
    return LogisticRegression(solver="liblinear")


def vote(voting):
    svc = SVC(gamma="auto", probability=voting == "soft")
    return VotingClassifier([("lr", logistic()), ("rf", RandomForestClassifier(10)), ("svc", svc)], voting=voting)


# Data, model, and the scores on the training rows, the test rows and the rows out of bag.
EXPERIMENTS = {
    "tree": ("A", DecisionTreeClassifier(), 1, (0.909, 0.937)),
    "tree of depth 4": ("A", DecisionTreeClassifier(max_depth=4), (0.986, 0.988), (0.916, 0.951)),
    "random forest": ("B", RandomForestClassifier(100), 1, (0.965, 0.979)),
    "extra trees": ("B", ExtraTreesClassifier(100), 1, (0.951, 0.979)),
    "gradient boosting": ("B", GradientBoostingClassifier(), 1, (0.958, 0.972)),
    "boosted stumps": ("B", GradientBoostingClassifier(max_depth=1), 0.991, 0.972),
    "slow boosting": ("B", GradientBoostingClassifier(learning_rate=0.01), 0.988, (0.958, 0.958)),
    "histogram boosting": ("B", HistGradientBoostingClassifier(), 1, (0.958, 0.986)),
    "AdaBoost, 100": ("B", AdaBoostClassifier(n_estimators=100), 1, 0.972),
    "bagged logistic": ("B", BaggingClassifier(logistic(), 100, oob_score=True), (0.96, 0.962), 0.958, (0.948, 0.955)),
    "bagged trees": ("B", BaggingClassifier(n_estimators=100, oob_score=True), 1, (0.951, 0.986), (0.944, 0.96)),
    "AdaBoost, 5": ("M", AdaBoostClassifier(n_estimators=5), 0.88, 0.84),
    "logistic": ("V", logistic(), 0.843, 0.864),
    "SVC": ("V", SVC(gamma="auto"), 0.909, 0.888),
    "hard vote": ("V", vote("hard"), (0.917, 0.923), (0.88, 0.896)),
    "soft vote": ("V", vote("soft"), (0.931, 0.949), (0.88, 0.92)),
}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_scores(name, seed):
    data, model, *expected = EXPERIMENTS[name]
    X, X_test, y, y_test = split(data)
    model = clone(model).set_params(**dict.fromkeys(seed_parameters(model), seed)).fit(X, y)
    scores = [(model.score(X, y), len(y)), (model.score(X_test, y_test), len(y_test))]
    scores += [(model.oob_score_, len(y))] if hasattr(model, "oob_score_") else []
    for (score, n_rows), figures in zip(scores, expected, strict=True):
        slack = 0.0005 + isinstance(figures, tuple) / n_rows
        assert np.min(figures) - slack <= score <= np.max(figures) + slack


class Voter(ClassifierMixin, BaseEstimator):
    """Asked about class 0, it is right 51% of the time. On a share of the rows it repeats the common opinion."""

    def __init__(self, herding=0.0, random_state=None):
        self.herding, self.random_state = herding, random_state

    def fit(self, X, y):
        return self

    def predict(self, X):
        own, follows = np.random.default_rng(self.random_state).random((2, len(X)))
        return (np.where(follows < self.herding, X[:, 0], own) >= 0.51).astype(int)


def share_right(n_voters, n_rows, herding=0.0):
    """A tie goes to class 0, so the vote is right if at least half of the voters are."""
    model = BaggingClassifier(Voter(herding), n_voters, random_state=0).fit([[0.0], [1.0]], [0, 1])
    return np.mean(model.predict(np.random.default_rng(0).random((n_rows, 1))) == 0)


@pytest.mark.parametrize(
    ("n_voters", "chance", "n_rows"), [(100, 0.618, 20_000), (1000, 0.747, 8000), (10_000, 0.978, 1000)]
)
def test_independent_voters_add_up_to_a_good_one(n_voters, chance, n_rows):
    assert binom.sf(n_voters // 2 - 1, n_voters, 0.51) == pytest.approx(chance, abs=0.0005)
    assert share_right(n_voters, n_rows) == pytest.approx(chance, abs=0.015)


def test_correlated_voters_gain_far_less():
    assert share_right(1000, 4000, herding=0.2) < 0.55
