"""Exact trees and forests on odd tables, against CART by brute force and against themselves by another route."""

from unittest.mock import patch

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix
from sklearn.base import clone, is_classifier

from soop import ensemble
from soop.engine.cart import parallel, targets, workspace
from soop.tree import builder
from tests.trees.reference import (
    CRITERIA,
    check_tree,
    new_tree,
    random_limits,
    random_table,
    random_target,
    random_weights,
)

_LAYOUTS = [np.asarray, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2], csc_matrix, csr_matrix]


def _case(random, most_rows, most_columns, n_categories=0):
    """An unfitted tree and what to fit it on. With categories, they are in the first column."""
    n_rows = int(np.exp(random.uniform(0, np.log(most_rows + 1))))
    X = random_table(random, n_rows, random.integers(1, most_columns + 1), missing=random.choice([0, 0.1, 0.9]))
    criterion = str(random.choice(CRITERIA))
    y = random_target(random, X, criterion, random.choice([1, 1, 2, 3]))
    X = X * random.choice([1, 1, 1e-50, 1e300]) + random.choice([0, 0, 0, 1.7e9])
    X[random.random(X.shape) < random.choice([0, 0, 0.05])] = random.choice([-np.inf, np.inf])
    tree = new_tree(criterion, **random_limits(random)).set_params(random_state=random.integers(1000))
    if n_categories:
        X[:, 0] = random.choice([np.nan, *range(n_categories)], n_rows)
        tree.set_params(categorical_features=[0])
    weights = random_weights(random, n_rows)
    return tree, X, y, weights


def _free_case(random, most_rows, n_categories):
    """Likewise, with the settings under which a split need not be the best."""
    tree, X, y, weights = _case(random, most_rows, 20, n_categories)
    tree.set_params(
        splitter=str(random.choice(["best", "random"])),
        max_features=[None, "sqrt", 1, 0.7][random.integers(4)],
        max_depth=[None, None, 1, 4][random.integers(4)],
        max_leaf_nodes=[None, None, None, 9][random.integers(4)],
    )
    return tree, X, y, weights


def _assert_same_trees(one, other):
    one, other = one._trees, other._trees
    for name in ("nodes", "categories", "vectors", "starts"):
        assert getattr(one.trees, name).tobytes() == getattr(other.trees, name).tobytes(), name
    for first, second in zip(one[2:], other[2:], strict=True):
        np.testing.assert_array_equal(first, second)


def check_every_split_is_the_best(random):
    tree, X, y, weights = _case(random, 30, 3)
    check_tree(tree.fit(_LAYOUTS[random.integers(5)](X), y, weights), X, y, weights)


def check_the_root_of_a_larger_table_is_the_best(random):
    tree, X, y, weights = _case(random, 250, 1)
    check_tree(tree.set_params(max_depth=1).fit(X, y, weights), X, y, weights)


def check_nodes_hold_the_rows_that_reach_them(random):
    tree, X, y, weights = _free_case(random, 600, random.choice([0, 0, 5, 70]))
    tree.set_params(max_depth=tree.max_depth or 5, ccp_alpha=random.choice([0, 1e-3]))
    check_tree(tree.fit(X, y, weights), X, y, weights, is_optimal=False)


def check_columns_side_by_side_split_as_they_do_in_turn(random):
    tree, X, y, weights = _free_case(random, 2000, random.choice([0, 0, 5, 70]))
    with patch.object(workspace, "_SAMPLES_PER_LANE", 0):
        in_turn = clone(tree).fit(X, y, weights)
    _assert_same_trees(tree.fit(X, y, weights), in_turn)


def check_threads_grow_the_tree_that_one_would(random):
    tree, X, y, weights = _free_case(random, 1000, random.choice([0, 5, 200]))
    X = csc_matrix(X) if tree.categorical_features == "from_dtype" and random.random() < 0.3 else X
    eager = {"_WORK_PER_THREAD": 1, "_MIN_STOLEN_WORK": 8, "_WORK_BETWEEN_STEALS": int(random.integers(50, 2000))}
    with patch.multiple(parallel, **eager), patch.object(builder.TreeBuilder, "_n_threads", lambda *_: 3):
        shared = clone(tree).fit(X, y, weights)
    _assert_same_trees(tree.fit(X, y, weights), shared)


def check_both_forms_of_several_outputs_agree(random):
    tree, X, _, _ = _free_case(random, 1500, 0)
    tree = new_tree(str(random.choice(CRITERIA[:2]))).set_params(
        **{name: value for name, value in tree.get_params().items() if name != "criterion"}
    )
    y = random_target(random, np.sign(X), "gini", random.integers(2, 4), random.integers(2, 30))
    X, costs = _LAYOUTS[random.integers(5)](X), []
    for few in (0, 100):
        with patch.object(targets, "_MAX_INDICATOR_CLASSES", few):
            view = tree.set_params(max_depth=1).fit(X, y).tree_
        costs.append(view.impurity @ view.weighted_n_node_samples)
    np.testing.assert_allclose(*costs, rtol=1e-9)


def check_a_forest_is_its_trees(random):
    tree, X, y, weights = _free_case(random, 300, random.choice([0, 0, 5, 70]))
    parameters = tree.get_params()
    family = "RandomForest" if parameters.pop("splitter") == "best" else "ExtraTrees"
    kind = getattr(ensemble, family + ("Classifier" if is_classifier(tree) else "Regressor"))
    if tree.categorical_features == "from_dtype":
        X = _LAYOUTS[random.integers(5)](X)
    forest = kind(3, bootstrap=bool(random.integers(2)), **parameters).fit(X, y, weights)
    method = "predict_proba" if is_classifier(tree) else "predict"
    own, *members = (getattr(model, method)(X) for model in (forest, *forest))
    own, *members = (np.hstack(found) if isinstance(found, list) else found for found in (own, *members))
    np.testing.assert_allclose(own, np.mean(members, axis=0), atol=1e-12)
    np.testing.assert_array_equal(forest.apply(X).T, [member.apply(X) for member in forest])
    paths, starts = forest.decision_path(X)
    for member, start, stop in zip(forest, starts, starts[1:], strict=False):
        passed = paths[:, start:stop].toarray()
        splits = np.flatnonzero(member.tree_.children_left >= 0)
        children = passed[:, member.tree_.children_left[splits]] + passed[:, member.tree_.children_right[splits]]
        assert passed[:, 0].all()
        assert passed[np.arange(len(passed)), member.apply(X)].all()
        np.testing.assert_array_equal(passed[:, splits], children)
