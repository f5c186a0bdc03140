"""Weights, missing values and constraints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score

from benchmarks.learners import set_if_taken
from tests.faults.learners import (
    ALL,
    CLASSIFIERS,
    GROUPS,
    KERNEL_MACHINES,
    SEARCHES,
    assert_tells_apart,
    counts,
    indicators,
    named,
    outputs,
    over,
    trees_of,
)


@over(KERNEL_MACHINES)
def test_support_numbers_the_rows_as_given(model):
    X, y = counts(150)
    kept = np.arange(150) % 3 > 0
    assert_array_equal(X[model.fit(X, y, kept).support_], model.support_vectors_)
    assert kept[model.support_].all()


@over(CLASSIFIERS | {"AutoClassifier"})
def test_a_class_of_weight_zero_leaves_the_others_their_labels(model):
    codes = np.repeat([0, 1, 2], 40)
    X, y = indicators(codes), np.array(["a", "b", "c"])[codes]
    assert_array_equal(model.fit(X, y, codes > 0).predict(X[40:]), y[40:])


# A penalty or a prior weighs against the total weight, so there the heavy row or the light ones win by definition.
@over(ALL - named("NB", "NuSV", "Lasso", "Elastic"))
def test_one_row_weighted_a_million_does_not_hide_the_split(model):
    X = indicators(GROUPS)
    set_if_taken(model, learning_rate=1.0).fit(X, GROUPS, np.r_[1e6, np.ones(99)])
    assert_tells_apart(model, X, GROUPS)


@over(ALL | SEARCHES)
def test_tiny_weights_do_not_hide_the_split(model):
    X = indicators(GROUPS)
    assert_tells_apart(set_if_taken(model, epsilon=0.0).fit(X, GROUPS, np.full(100, 1e-8)), X, GROUPS)


@over(named("Tree", "Forest", "Bagging", "GradientBoostingRegressor") - named("Hist"))
def test_each_node_holds_the_rows_that_are_routed_to_it(model):
    criteria = ["gini", "entropy"] if is_classifier(model) else ["squared_error", "absolute_error", "poisson"]
    set_if_taken(model, n_estimators=1, bootstrap=False)
    is_boosted = hasattr(model, "loss")
    for seed in range(30):
        random = np.random.default_rng(seed)
        X, y = random.integers(0, 5, (25, 2)).astype(float), random.integers(1, 4, 25)
        X[random.random(25) < 0.3, 0] = np.nan
        if not is_boosted:
            set_if_taken(model, criterion=criteria[seed % len(criteria)], max_depth=3)
        (tree,) = trees_of(model.set_params(random_state=seed).fit(X, y))
        reached = tree.decision_path(X).toarray().T.astype(bool)
        assert_array_equal(tree.tree_.n_node_samples, reached.sum(axis=1))
        if is_classifier(tree):
            assert_allclose(tree.tree_.value[:, 0], [indicators(y)[rows, 1:].mean(axis=0) for rows in reached])
        elif not is_boosted:
            centre = np.median if tree.criterion == "absolute_error" else np.mean
            assert_allclose(tree.tree_.value[:, 0, 0], [centre(y[rows]) for rows in reached])


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores", "ignore:.*out of bag")
@over(named("Forest", "ExtraTrees", "Bagging"))
def test_rows_never_out_of_bag_are_nan_and_left_out_of_the_score(model):
    X, y = counts(200)
    model.set_params(n_estimators=3, bootstrap=True, oob_score=True).fit(X, y + 100)
    always_drawn = np.all([np.isin(np.arange(200), drawn) for drawn in model.estimators_samples_], axis=0)
    if is_classifier(model):
        estimates = model.oob_decision_function_[:, 1]
        expected = accuracy_score(y[~always_drawn], estimates[~always_drawn] > 0.5)
    else:
        estimates = model.oob_prediction_
        expected = r2_score(y[~always_drawn] + 100, estimates[~always_drawn])
    assert always_drawn.any()
    assert_array_equal(np.isnan(estimates), always_drawn)
    assert model.oob_score_ == pytest.approx(expected)


@over(named("Tree", "Forest", "Hist"))
def test_monotone_constraints_hold_even_for_quantiles(model):
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 3))
    y = X[:, 0] - X[:, 1] + 2 * np.sin(4 * X[:, 0]) + random.standard_t(2, size=600)
    if not is_classifier(model):
        set_if_taken(model, loss="quantile", quantile=0.8, criterion="absolute_error")
    model.set_params(monotonic_cst=[1, -1, 0]).fit(X, y > 0 if is_classifier(model) else y)
    assert np.ptp(outputs(model, X), axis=0).min() > 0
    for column, sign in ((0, 1), (1, -1)):
        grid = np.repeat(X[:40], 60, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 60), 40)
        steps = sign * np.diff(outputs(model, grid).reshape(40, 60, -1)[..., -1])
        assert steps.min() >= 0
