"""Partial dependence against one prediction for each point, a plain recursion, and scikit-learn."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.ensemble
import sklearn.inspection
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline

import soop
from benchmarks.learners import learner, shorten
from soop.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from soop.inspection import PartialDependenceDisplay, dependence, partial_dependence, permutation_importance
from soop.linear_model import LinearRegression
from soop.tree import DecisionTreeRegressor
from tests.inspection.models import CASES, model_for, table

X = np.random.default_rng(0).normal(size=(200, 3)).astype(np.float32).astype(np.float64)
Y = 5 + X[:, 0] + np.sign(X[:, 1]) * X[:, 2]
RECURSIVE = [*dependence._RECURSIVE, "ExtraTreeRegressor"]


def fitted(library, name, n_classes=2):
    y = pd.qcut(Y, n_classes, labels=False) if name.endswith(("Classifier", "SVC")) else Y
    return shorten(learner(library, name), 2).fit(X, y)


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_each_curve_is_the_prediction_with_the_features_replaced(name, n_classes, monkeypatch):
    monkeypatch.setattr(dependence, "_MAX_BLOCK_ROWS", 16)
    frame, y = table(n_classes)
    model, rows, weights = model_for(name, n_classes).fit(frame, y), frame[-40:], np.arange(40.0)
    options = {"sample_weight": weights, "custom_values": {"a": [-1.0, np.nan, 0.5]}}
    found = partial_dependence(model, rows, ["town", "a"], kind="both", **options)
    points = list(product(*found.grid_values))
    edited = pd.concat([rows.assign(town=town, a=a).astype(rows.dtypes) for town, a in points])
    expected = (model.predict_proba if n_classes else model.predict)(edited).reshape(len(points), 40, -1).T
    expected = expected[int(n_classes == 2) :].reshape(found.individual.shape)
    assert_allclose(found.individual, expected, atol=1e-12)
    assert_allclose(found.average, np.average(expected, 1, weights), atol=1e-12)
    for same in (model, make_pipeline(model)):
        assert_allclose(partial_dependence(same, rows, ["town", "a"], **options).average, found.average, atol=1e-12)


@pytest.mark.parametrize("signs", [[1], [1, -1]])
def test_recursion_follows_categories_missing_values_and_weights(signs, monkeypatch):
    monkeypatch.setattr("soop.model.explain.dependence._NODES_PER_TASK", 1)
    frame, y = table()
    model = RandomForestRegressor(3, max_depth=7, random_state=0)
    model.fit(frame, np.outer(y, signs).squeeze(), 1 + np.arange(300) % 3)
    found = partial_dependence(model, frame, ["a", "town"], custom_values={"a": [0.0, np.nan]}, method="recursion")

    def mean(tree, node, point):
        left, right, feature = tree.children_left[node], tree.children_right[node], tree.feature[node]
        if left < 0:
            return tree.value[node, :, 0]
        if feature not in point:
            sides = [mean(tree, child, point) for child in (left, right)]
            return np.average(sides, 0, tree.weighted_n_node_samples[[left, right]])
        if pd.isna(value := point[feature]):
            return mean(tree, left if tree.missing_go_to_left[node] else right, point)
        is_right = (
            value > tree.threshold[node] if feature == 0 else value in model.categories_[3][tree.right_codes(node)]
        )
        return mean(tree, right if is_right else left, point)

    points = [{0: a, 3: town} for a, town in product(*found.grid_values)]
    expected = np.mean([[mean(member.tree_, 0, point) for point in points] for member in model], axis=0)
    assert_allclose(found.average.reshape(len(signs), -1), expected.T)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", [*RECURSIVE, "ExtraTreesRegressor", "RandomForestClassifier", "LinearSVC", "Ridge"])
def test_units_centring_and_grid_are_scikit_learns_for_the_same_model(name, n_classes):
    model = fitted("soop", name, n_classes)
    ours = partial_dependence(model, X, [0, 2], grid_resolution=4)
    theirs = sklearn.inspection.partial_dependence(soop.to_sklearn(model, X), X, [0, 2], grid_resolution=4)
    assert_allclose(ours.grid_values, theirs.grid_values)
    assert_allclose(ours.average, theirs.average, atol=1e-9)


@pytest.mark.parametrize("name", [*RECURSIVE, "RandomForestClassifier"])
def test_scikit_learns_own_models_get_its_results(name):
    model = fitted("sklearn", name)
    ours, theirs = (
        library.partial_dependence(model, X, 1, grid_resolution=5) for library in (soop.inspection, sklearn.inspection)
    )
    assert_allclose(ours.average, theirs.average)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_the_other_functions_take_scikit_learns_trees(name):
    model = fitted("sklearn", name)
    assert soop.tree.export_text(model) == sklearn.tree.export_text(model)
    assert soop.tree.export_graphviz(model).count("->") == model.tree_.node_count - 1
    assert "x[" in soop.tree.plot_tree(model, max_depth=1, ax=plt.Figure().subplots())[0].get_text()
    ours, theirs = (
        function(model, X, model.predict(X), random_state=0)
        for function in (permutation_importance, sklearn.inspection.permutation_importance)
    )
    assert_allclose(ours.importances, theirs.importances)


def test_linear_leaves_keep_the_units_of_recursion():
    model = HistGradientBoostingRegressor(max_iter=3, linear_leaves=True).fit(X, Y)
    auto, brute = (partial_dependence(model, X, 0, grid_resolution=3, method=one).average for one in ("auto", "brute"))
    assert_allclose(auto + Y.mean(), brute)


@pytest.mark.parametrize("kind", [LinearRegression, DecisionTreeRegressor])
@pytest.mark.parametrize("method", ["auto", "brute"])
def test_every_form_of_whole_numbers_gives_the_same_curve_and_is_left_alone(kind, method):
    whole = np.rint(X * 10)
    model, options = kind().fit(whole, Y), {"grid_resolution": 7, "method": method}
    expected = partial_dependence(model, whole, 0, **options).average
    integers = whole.astype(int)
    for form in (
        integers,
        integers.tolist(),
        csr_array(whole),
        pd.DataFrame(integers),
        pd.DataFrame(whole, dtype="Int8"),
    ):
        assert_allclose(partial_dependence(model, form, 0, **options).average, expected)
    frame = pd.DataFrame(whole, columns=list("abc"))
    partial_dependence(model.fit(frame, Y), frame, 0, **options)
    assert_array_equal(frame, whole)
    assert_array_equal(integers, whole)


def test_missing_values_stay_out_of_the_percentiles():
    spoiled = np.r_[X, np.full((100, 3), np.nan)]
    model = DecisionTreeRegressor().fit(X, Y)
    assert_array_equal(*(partial_dependence(model, rows, 0).grid_values for rows in (X, spoiled)))


def test_text_categories_and_dates_in_pandas_and_polars():
    days = pd.date_range("2024-01-01", periods=30)
    frame = pd.DataFrame({"town": ["b", "a", None] * 10, "day": days})
    model = DecisionTreeRegressor().fit(frame, [1, 2, 3] * 10)
    for form in (frame, frame.astype({"town": "category"}), pl.from_pandas(frame)):
        for method in ("recursion", "brute"):
            assert partial_dependence(model, form, "town", method=method).average.round(9).tolist() == [[2, 1, 3]]
    zoned = frame.assign(day=days.tz_localize("UTC").tz_convert("Asia/Seoul"))
    for form in (frame, zoned, pl.from_pandas(frame)):
        found = partial_dependence(model.fit(form, np.arange(30)), form, "day", grid_resolution=2, percentiles=(0, 1))
        assert found.grid_values[0].tolist() == days.to_numpy()[[0, -1]].tolist()
        assert found.average[0, 0] < 5 < 25 < found.average[0, 1]


def test_the_display_draws_text_as_labelled_bars():
    frame = pd.DataFrame({"$_$": ["$x^$", "a", None] * 10, "size": np.arange(30)})
    model, figure = DecisionTreeRegressor().fit(frame, [1, 2, 3] * 10), plt.Figure()
    display = PartialDependenceDisplay.from_estimator(model, frame, ["$_$", "size"], ax=figure.subplots())
    figure.draw_without_rendering()
    assert [label.get_text() for label in display.axes_[0, 0].get_xticklabels()] == [r"\$x^\$", "a", "missing"]
    assert_allclose([bar.get_height() for bar in display.axes_[0, 0].patches], [1, 2, 3])
    assert_allclose(display.lines_[0, 1].get_ydata(), 2)
