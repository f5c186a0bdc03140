import io
import re
from inspect import signature

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import NotFittedError

import soop.tree
from soop.ensemble import RandomForestClassifier
from soop.model.trees.nodes import NODE, THRESHOLD
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_graphviz, export_text, plot_tree
from tests.inspection.models import table

IRIS = load_iris(return_X_y=True)


@pytest.mark.parametrize("name", ["plot_tree", "export_text", "export_graphviz"])
def test_signatures_are_scikit_learns(name):
    ours, theirs = (signature(getattr(module, name)).parameters.values() for module in (soop.tree, sklearn.tree))
    described = [[(one.name, one.kind, one.default) for one in parameters] for parameters in (ours, theirs)]
    assert described[0][: len(theirs)] == described[1]


@pytest.mark.parametrize(
    "model",
    [
        sklearn.tree.DecisionTreeClassifier(random_state=0).fit(*IRIS),
        sklearn.tree.DecisionTreeRegressor(max_depth=3).fit(*load_diabetes(return_X_y=True)),
    ],
)
def test_same_text_as_scikit_learn_for_the_same_tree(model):
    for options in ({}, {"max_depth": 1, "show_weights": True, "spacing": 2, "decimals": 3}):
        assert export_text(model, **options) == sklearn.tree.export_text(model, **options)
    for options in (
        {},
        {"max_depth": 1, "leaves_parallel": True, "node_ids": True, "proportion": True, "rounded": True},
        {"max_depth": 0},
        {"rotate": True, "label": "root", "impurity": False, "class_names": True, "precision": 1},
        {"special_characters": True, "label": "none", "fontname": "sans"},
    ):
        assert export_graphviz(model, **options) == sklearn.tree.export_graphviz(model, **options)


def follow(text, row):
    """Read the rules as a person would. Returns None where an unmarked missing value needs the nodes' sizes."""
    depth = 0
    for line in text.splitlines():
        indent, rule = line.split("|--- ")
        if len(indent) != 4 * depth:
            continue
        if rule.startswith("class: "):
            return rule[7:]
        name, test, missing_rule = re.fullmatch(r"(\w+) (.*?)( or missing| and not missing)?", rule).groups()
        value = row[name]
        if test.startswith("is"):
            holds = pd.isna(value) != ("not" in test)
        elif pd.isna(value):
            if not missing_rule:
                return None
            holds = "or" in missing_rule
        elif "{" in test:
            holds = (value in test[test.index("{") + 1 : -1].split(", ")) != test.startswith("not")
        else:
            holds = (value <= float(test[2:])) == test.startswith("<=")
        depth += holds
    raise AssertionError("no rule fits")


def test_the_rules_predict_what_the_tree_does():
    X, y = table(3)
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    text = export_text(model, max_depth=None, decimals=12)
    read = np.array([follow(text, row) for row in X.to_dict("records")])
    assert pd.notna(read).mean() > 0.7
    assert (read == model.predict(X))[pd.notna(read)].all()
    assert "or missing" in text


def test_a_split_on_missing_values_alone():
    for X in ([[7.0], [np.nan]], pd.DataFrame({"feature_0": ["a", None]})):
        text = export_text(DecisionTreeClassifier().fit(X, ["there", "gone"]))
        assert [follow(text, {"feature_0": value}) for value in np.asarray(X)[:, 0]] == ["there", "gone"]


def test_names_stay_text_in_dot(tmp_path):
    name = 'a"] ; <b>\\N &lt;\n숲'
    model = DecisionTreeClassifier().fit(pd.DataFrame({name: ["x", '"y']}), ["<", ">"])
    assert r'"a\"] ; <b>\\N &amp;lt; 숲 in {' in export_graphviz(model)
    marked = export_graphviz(model, special_characters=True, class_names=["<", ">"], filled=True)
    assert "a&quot;] ; &lt;b&gt;" in marked
    assert "class = &lt;>" in marked
    assert export_graphviz(model, tmp_path / "tree.dot") is None
    export_graphviz(model, stream := io.StringIO())
    assert (tmp_path / "tree.dot").read_text("utf-8") == stream.getvalue() == export_graphviz(model)


def test_only_names_that_we_made_up_get_subscripts():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    assert "x<SUB>0</SUB> &le; 0.5" in export_graphviz(model, special_characters=True, filled=np.True_)
    assert "x[3] &lt;= y &le; 0.5" in export_graphviz(model, special_characters=True, feature_names=["x[3] <= y"])


def test_boxes_in_dot_stay_narrow_with_many_categories_and_classes():
    model = DecisionTreeClassifier(max_depth=1).fit(
        pd.DataFrame({"town": np.char.add("t", np.arange(900).astype(str))}), np.arange(900) % 90
    )
    assert max(map(len, re.split(r'\\n|\n|"', export_graphviz(model)))) <= 80


def test_categories_of_sklearns_trees_are_not_shown_as_thresholds():
    model = sklearn.tree.DecisionTreeClassifier()
    if not hasattr(model, "categorical_features"):
        pytest.skip("scikit-learn's trees take categories from 1.10 on")
    with pytest.raises(ValueError, match="only for soop's own trees"):
        export_text(model.set_params(categorical_features=[0]).fit(np.c_[0:3], [0, 1, 0]))


def test_fill_shows_the_class_and_how_clear_it_is():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    fills = re.findall(r'fillcolor="(.*?)"', export_graphviz(model, filled=True, fill_colors=["red", "blue"]))
    assert [fill[1::2] for fill in fills] == ["fff", "f00", "00f"]


def test_a_tree_100_000_levels_deep():
    depth, model = 100_000, DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    nodes, trees = np.zeros(2 * depth + 1, NODE), model._trees.trees
    nodes["value"], nodes["jump"][:-1:2], nodes["test"][:-1:2] = np.arange(len(nodes)), 1, THRESHOLD
    trees.nodes, trees.starts = nodes, np.array([[0, 0, 0], [len(nodes), 0, 0]])
    ones = np.ones(depth + 1)
    model._trees = model._trees._replace(leaf_rows=ones, leaf_weights=ones, leaf_impurities=0 * ones)
    assert f"truncated branch of depth {depth - 10}" in export_text(model)
    assert export_text(model, max_depth=depth).endswith("(depth 100000) |--- value: [200000.00]\n")
    assert export_graphviz(model, impurity=False).count(" -> ") == 2 * depth
    assert len(plot_tree(model, ax=Figure().add_subplot())) == 59
    assert len(plot_tree(model, max_depth=1100, ax=Figure().add_subplot())) == 2201
    with pytest.raises(ValueError, match="max_depth=2499 or less"):
        plot_tree(model, max_depth=depth)
    values, base, _ = soop.inspection.shap_values(model, [[1e9], [5]])
    np.testing.assert_allclose(base + values[:, 0], model.predict([[1e9], [5]]), atol=1e-4)


@pytest.mark.parametrize("show", [export_text, export_graphviz, plot_tree])
def test_bad_arguments(show):
    model = DecisionTreeClassifier()
    with pytest.raises(NotFittedError):
        show(model)
    with pytest.raises(ValueError, match=r"feature_names.* 4"):
        show(model.fit(*IRIS), feature_names=["a"])
    with pytest.raises(ValueError, match="Got 1 while the tree was fitted with 3 classes"):
        show(model, class_names=["a"])
    with pytest.raises(TypeError, match="one of its estimators_"):
        show(RandomForestClassifier(2).fit(*IRIS))
