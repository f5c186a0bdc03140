"""Where no two splits tie, a tree equals scikit-learn's."""

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.base import is_classifier
from sklearn.datasets import make_classification, make_friedman1
from sklearn.utils.estimator_checks import parametrize_with_checks

import soop.ensemble
import soop.tree
from soop.compat.scikit_learn import SKLEARN_VERSION

TREES = [family + kind for family in ("DecisionTree", "ExtraTree") for kind in ("Classifier", "Regressor")]
FORESTS = [family + kind for family in ("RandomForest", "ExtraTrees") for kind in ("Classifier", "Regressor")]
# soop follows these versions. Version 1.6 grows other trees with missing values or the absolute error.
IS_RECENT = SKLEARN_VERSION >= (1, 9)
CRITERIA = ["gini", "entropy", "squared_error", "poisson", *["absolute_error"] * IS_RECENT]


def pair(name, **parameters):
    modules = (soop.tree, sklearn.tree) if name in TREES else (soop.ensemble, sklearn.ensemble)
    return [getattr(module, name)(**parameters) for module in modules]


def tieless_problem(criterion, n_outputs=1, missing=0.0, n_classes=3, n_rows=3000):
    """Uneven weights keep gains apart, and whole thousandths are far enough apart for scikit-learn."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 5)).round(3).astype(np.float32)
    Y = np.sin(X) @ rng.normal(size=(5, n_outputs)) + rng.normal(size=(n_rows, n_outputs)) * 2
    is_class = criterion in ("gini", "entropy")
    Y = np.digitize(Y, [0, 1][: n_classes - 1]) if is_class else np.exp(Y / 4)
    X[:, :2][rng.random((n_rows, 2)) < missing] = np.nan
    return "DecisionTree" + ("Classifier" if is_class else "Regressor"), X, Y.squeeze(), rng.uniform(0.5, 2, n_rows)


def assert_same_tree(ours, theirs, X):
    for name in ("feature", "children_left", "children_right", "n_node_samples", "n_classes", "max_depth", "n_leaves"):
        np.testing.assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), err_msg=name)
    for name in ("threshold", "impurity", "value", "weighted_n_node_samples"):
        np.testing.assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), atol=1e-9, err_msg=name)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    X = np.vstack([X[:200], np.where(np.eye(5), np.nan, X[:5])]) if IS_RECENT else X[:200]
    np.testing.assert_array_equal(ours.apply(X), theirs.apply(X))
    np.testing.assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    if is_classifier(ours):
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("parameters", "problem"),
    [
        ({"max_depth": 6}, {}),
        ({"max_depth": 4}, {"n_outputs": 2}),
        *[({"max_depth": 4}, {"missing": 0.2})] * IS_RECENT,
        ({"max_leaf_nodes": 25}, {}),
        ({"max_leaf_nodes": 9}, {"n_classes": 2}),
        ({"min_impurity_decrease": 0.001}, {}),
        ({"min_weight_fraction_leaf": 0.04, "min_samples_split": 0.1}, {}),
        ({"ccp_alpha": 0.002}, {}),
        ({"max_depth": 5, "monotonic_cst": [1, -1, 0, 1, -1]}, {"n_classes": 2}),
    ],
    ids=str,
)
def test_same_tree(criterion, parameters, problem):
    name, X, y, weights = tieless_problem(criterion, **problem)
    models = pair(name, criterion=criterion, min_samples_leaf=25, **parameters)
    assert_same_tree(*(model.fit(X, y, weights) for model in models), X)


@pytest.mark.parametrize("criterion", CRITERIA[:4])
def test_same_top_of_a_tree_whose_windows_nest(criterion):
    name, X, y, weights = tieless_problem(criterion, n_rows=70_000)
    X[:, 0] = np.random.default_rng(1).permutation(len(X))  # too many values for 16 bits
    y = y + (X[:, 0] > 30_000)
    assert_same_tree(*(model.fit(X, y, weights) for model in pair(name, criterion=criterion, max_depth=3)), X)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0, 1: 1.0, 2: 0.5}])
def test_same_class_weights(class_weight):
    name, X, y, weights = tieless_problem("gini")
    assert_same_tree(
        *(model.fit(X, y, weights) for model in pair(name, class_weight=class_weight, min_samples_leaf=90)), X
    )


@pytest.mark.parametrize("criterion", CRITERIA)
def test_same_pruning_path(criterion):
    name, X, y, weights = tieless_problem(criterion)
    models = pair(name, criterion=criterion, min_samples_leaf=25)
    ours, theirs = (model.cost_complexity_pruning_path(X, y, weights) for model in models)
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    np.testing.assert_allclose(ours.impurities, theirs.impurities)
    assert models[0].set_params(ccp_alpha=ours.ccp_alphas[-1]).fit(X, y, weights).get_n_leaves() == 1


@pytest.mark.parametrize("name", TREES + FORESTS)
def test_same_parameters_and_attributes(name):
    ours, theirs = pair(name)
    for_quantiles = {"keep_rows": False} if name in FORESTS and name.endswith("Regressor") else {}
    assert ours.get_params() == theirs.get_params() | {"categorical_features": "from_dtype"} | for_quantiles
    extra = {"oob_score": True, "bootstrap": True} if name in FORESTS else {}
    X, y = make_classification(60, random_state=0)
    ours, theirs = (model.set_params(**extra).fit(X, y) for model in (ours, theirs))
    public = [attribute for attribute in dir(theirs) if not attribute.startswith("_") and hasattr(theirs, attribute)]
    assert [attribute for attribute in public if not hasattr(ours, attribute)] in ([], ["class_weight"])


@pytest.mark.parametrize("name", FORESTS)
def test_forests_are_as_accurate_and_as_large(name):
    make = make_classification if "Classifier" in name else make_friedman1
    X, y = make(3000, n_features=10, random_state=0)
    ours, theirs = (model.fit(X[:600], y[:600]) for model in pair(name, n_estimators=200, random_state=0))
    assert ours.score(X[600:], y[600:]) == pytest.approx(theirs.score(X[600:], y[600:]), abs=0.015)
    sizes = [np.mean([(tree.get_n_leaves(), tree.get_depth()) for tree in model], axis=0) for model in (ours, theirs)]
    np.testing.assert_allclose(*sizes, rtol=0.08)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.08)


def expected_failures(estimator):
    if not getattr(estimator, "bootstrap", False):
        return {}
    reason = "weights are the odds of being drawn, which equals repeating rows only on average"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(
    [pair(name)[0] for name in TREES] + [pair(name, n_estimators=5)[0] for name in FORESTS],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)
