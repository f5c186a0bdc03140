"""A criterion describes itself, so a new one needs only its class and its registration."""

import re
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from scipy.sparse import csc_matrix

from soop.engine.cart.absolute_error import AbsoluteErrorCriterion
from soop.engine.cart.criteria import CRITERIA
from soop.engine.cart.criterion import ClassImpurity
from soop.tree import DecisionTreeRegressor
from tests.trees.reference import CLASS_IMPURITIES, check_tree, new_tree, random_table, random_target, random_weights


@pytest.fixture(scope="module")
def recipe():
    page = (Path(__file__).parents[2] / "docs/trees.md").read_text("utf-8")
    code = re.search(r"## Adding a criterion.*?```python\n(.*?)```", page, re.DOTALL)[1]
    with patch.dict(CRITERIA), patch.dict(CLASS_IMPURITIES, square_root=lambda p: np.sqrt(p * abs(1 - p)).sum()):
        exec(code, {"__name__": "__main__"})
        yield "square_root"


@pytest.mark.parametrize(
    ("n_rows", "n_outputs", "n_classes", "form", "parameters"),
    [
        (50, 1, 2, np.asarray, {}),
        (50, 1, 4, csc_matrix, {"min_samples_leaf": 2}),
        (50, 2, 2, np.asarray, {}),
        (60, 1, 3, np.asarray, {"categorical_features": [1]}),
        (500, 1, 3, np.asarray, {"max_depth": 2}),
    ],
)
def test_the_documented_recipe_finds_the_best_splits(recipe, n_rows, n_outputs, n_classes, form, parameters):
    rng = np.random.default_rng(n_rows + n_classes)
    X = random_table(rng, n_rows, 3, missing=0.2)
    X[:, 0], X[:, 1] = rng.normal(size=n_rows), rng.integers(0, 4, n_rows)
    y, weights = random_target(rng, X, recipe, n_outputs, n_classes), rng.integers(1, 4, n_rows) * 1.0
    tree = new_tree(recipe, **parameters)
    check_tree(tree.fit(form(X), y, weights), X, y, weights)
    check_tree(tree.set_params(ccp_alpha=0.03).fit(form(X), y, weights), X, y, weights, is_optimal=False)


def test_a_criterion_is_taken_only_for_its_own_task(recipe):
    with pytest.raises(ValueError, match="'criterion' parameter"):
        DecisionTreeRegressor(criterion=recipe).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("name", ["gini", "entropy", "squared_error", "poisson", "absolute_error"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_a_criterion_under_a_new_name_grows_the_same_tree(monkeypatch, name, n_outputs):
    rng = np.random.default_rng(0)
    X = random_table(rng, 100, 3)
    y, weights = random_target(rng, X, name, n_outputs), random_weights(rng, len(X))
    monkeypatch.setitem(CRITERIA, "renamed", type("Renamed", (CRITERIA[name],), {"__module__": __name__}))
    original, renamed = (new_tree(name).set_params(criterion=key).fit(X, y, weights).tree_ for key in (name, "renamed"))
    for array in ("threshold", "impurity", "value"):
        np.testing.assert_array_equal(getattr(renamed, array), getattr(original, array))


def test_a_criterion_in_plain_python_is_told_to_use_inline():
    with pytest.raises(TypeError, match=r"Plain\.impurity must be decorated"):
        type("Plain", (ClassImpurity,), {"impurity": lambda self, p: p * (1 - p)})


def test_equal_targets_keep_the_order_of_their_rows_on_every_processor():
    targets = np.arange(400.0)[None] % 2
    ranks = AbsoluteErrorCriterion.create(targets, 1.0).target_ranks[0]
    assert [*ranks[::2], *ranks[1::2]] == list(range(400))
