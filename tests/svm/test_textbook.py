"""Experiments from Müller and Guido and from Géron, with scikit-learn's figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification, make_moons
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from soop.svm import SVC, SVR


@pytest.fixture
def moons():
    return train_test_split(*make_moons(500, noise=0.3, random_state=42), random_state=42)


def test_rbf_on_moons(moons):
    X, X_test, y, y_test = moons
    model = SVC(gamma="auto").fit(X, y)
    assert_allclose([model.score(X, y), model.score(X_test, y_test)], [0.909, 0.888], atol=5e-4)


def test_soft_vote_on_moons(moons):
    X, X_test, y, y_test = moons
    members = [
        ("logistic", LogisticRegression()),
        ("forest", RandomForestClassifier(10, random_state=0)),
        ("svm", SVC(gamma="auto", probability=True, random_state=0)),
    ]
    vote = VotingClassifier(members, voting="soft").fit(X, y)
    assert 0.928 <= vote.score(X, y) <= 0.952
    assert 0.872 <= vote.score(X_test, y_test) <= 0.928


@pytest.mark.parametrize(
    ("C", "flip_y", "class_sep", "n_support", "line"),
    [(1000, 0, 2, 3, [1.102, -0.574, -0.862]), (0.1, 0.06, 1.5, 21, [0.966, -0.401, -0.494])],
)
def test_hard_and_soft_margins(C, flip_y, class_sep, n_support, line):
    shape = {"n_redundant": 0, "n_clusters_per_class": 1, "flip_y": flip_y, "class_sep": class_sep}
    model = SVC(kernel="linear", C=C).fit(*make_classification(100, 2, random_state=5, **shape))
    assert len(model.support_) == n_support
    assert_allclose([*model.coef_[0], *model.intercept_], line, atol=5e-3)  # the figures are 4e-3 off the optimum


@pytest.mark.parametrize(("kernel", "accuracy"), [("linear", 0.88), ("poly", 0.92), ("rbf", 0.99), ("sigmoid", 0.68)])
def test_four_kernels_on_moons(kernel, accuracy):
    X, y = make_moons(100, noise=0.15, random_state=0)
    assert SVC(kernel=kernel).fit(X, y).score(X, y) == accuracy


def test_the_linear_kernel_fits_a_line_best():
    x = np.linspace(0, 10, 100)[:, None]
    y = 2.3 + 3.5 * x[:, 0] + np.random.default_rng(0).normal(scale=6, size=100)
    scores = {kernel: SVR(kernel=kernel, epsilon=5).fit(x, y).score(x, y) for kernel in ("linear", "poly", "rbf")}
    assert max(scores, key=scores.get) == "linear"
    assert 0.68 <= scores["linear"] <= 0.81
