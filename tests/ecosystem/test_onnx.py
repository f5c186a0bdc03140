"""Each graph is run here on real rows, apart from the check on made-up rows that `to_onnx` makes itself."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import soop
from soop import ensemble, linear_model, losses, naive_bayes, svm, tree
from soop.export.onnx import models
from tests.ecosystem.families import TREES, UNSUPERVISED, each, fitted, mixed, new, numbers, scores

pytestmark = pytest.mark.filterwarnings("ignore::soop.columns.errors.ColumnWarning")


def run(graph, X):
    """Feed a graph as the manual says."""
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    feeds = {}
    for port in session.get_inputs():
        column = X if isinstance(X, np.ndarray) else X[port.name]
        if port.type == "tensor(string)":
            feeds[port.name] = column.astype(object).fillna("").astype(str).to_numpy(object)
        elif column.dtype.kind == "M":
            feeds[port.name] = (column - pd.Timestamp(0)).dt.total_seconds().to_numpy()
        else:
            feeds[port.name] = np.asarray(column, float)
    return dict(zip([port.name for port in session.get_outputs()], session.run(None, feeds), strict=True))


def assert_same(model, X):
    outputs = run(soop.to_onnx(model, X), X)
    if "label" in outputs:
        np.testing.assert_array_equal(outputs.pop("label"), model.predict(X))
    for values in outputs.values():
        np.testing.assert_allclose(values, scores(model, X), rtol=1e-7, atol=1e-7)


@each()
def test_every_estimator(name):
    assert_same(fitted(name), numbers(name, seed=1)[0])
    if is_classifier(fitted(name)):
        assert_same(fitted(name, 2), numbers(name, seed=1)[0])


@each(*TREES, "AdaBoost", "Bagging")
@pytest.mark.parametrize("n_towns", [5, 40, 300])
def test_categories_and_missing_values(name, n_towns):
    X, y = mixed(name, n_towns=n_towns)
    assert_same(new(name).fit(X, y), mixed(name, seed=1, n_towns=n_towns + 1)[0])


@pytest.mark.parametrize("name", UNSUPERVISED)
def test_estimators_without_a_target(name):
    X = mixed("SVC")[0]
    assert_same(clone(UNSUPERVISED[name]).fit(X), mixed("SVC", seed=1, n_towns=6)[0])


SOFT = [("a", ensemble.HistGradientBoostingClassifier(max_iter=3)), ("b", naive_bayes.GaussianNB())]


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "model",
    [
        *(svm.SVC(kernel=kernel, coef0=0.5) for kernel in ("linear", "poly", "sigmoid", "laplacian")),
        svm.SVC(break_ties=True),
        svm.SVC(decision_function_shape="ovo"),
        svm.SVC(probability=True, random_state=0),
        svm.SVR(epsilon=100),
        ensemble.HistGradientBoostingRegressor(max_iter=5, linear_leaves=True),
        ensemble.HistGradientBoostingClassifier(max_iter=5, linear_leaves=True),
        ensemble.HistGradientBoostingRegressor("poisson", max_iter=5),
        ensemble.HistGradientBoostingRegressor(max_iter=2, min_samples_leaf=1000),
        ensemble.GradientBoostingClassifier(n_estimators=3, init=naive_bayes.GaussianNB()),
        ensemble.GradientBoostingRegressor(n_estimators=3, init=linear_model.Ridge()),
        ensemble.BaggingClassifier(svm.SVC(), 3, max_features=2, random_state=0),
        ensemble.BaggingClassifier(naive_bayes.GaussianNB(), 5, max_samples=5, random_state=0),
        ensemble.BaggingRegressor(svm.SVR(), 3, bootstrap_features=True, random_state=0),
        ensemble.AdaBoostClassifier(naive_bayes.GaussianNB(), n_estimators=3),
        ensemble.AdaBoostRegressor(linear_model.Ridge(), n_estimators=4, random_state=0),
        ensemble.VotingClassifier([*SOFT, ("c", svm.LinearSVC())], weights=[1, 2, 2]),
        ensemble.StackingClassifier([*SOFT, ("c", svm.LinearSVC()), ("d", linear_model.Ridge())], passthrough=True),
        ensemble.StackingClassifier(SOFT, tree.DecisionTreeClassifier(), stack_method="predict"),
        make_pipeline(StandardScaler(), svm.SVC()),
        make_pipeline(ensemble.RandomTreesEmbedding(3, random_state=0), linear_model.LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_settings_that_change_the_graph(model, n_classes):
    assert_same(model.fit(*numbers("SVC", n_classes)), numbers("SVC", seed=1)[0])


def test_other_shapes_of_problem():
    X, y = numbers("Ridge")
    for model in (linear_model.Ridge(), ensemble.RandomForestRegressor(3)):
        assert_same(model.fit(X, np.c_[y, -y]), X)
    assert_same(ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=3).fit(X, y > 5), X)
    assert_same(svm.SVR(kernel="precomputed").fit(X @ X.T / 9, y), X[:9] @ X.T / 9)
    assert_same(tree.DecisionTreeRegressor(categorical_features=[1]).fit(X, y), X)


def test_inputs_and_outputs_of_a_frame(tmp_path):
    days = pd.date_range("2024-01-01", periods=4)
    X = pd.DataFrame({"label": [1.0, 2, 3, 4], "마을": ["Seoul", "Busan", None, "Jeju"], "t1": days})
    model = tree.DecisionTreeClassifier(max_features=1, random_state=0).fit(X[["마을"]], ["a", "b", "c", "d"])
    soop.save(model, tmp_path / "model.soop")
    graph = soop.to_onnx(soop.load(tmp_path / "model.soop"))
    assert json.loads(graph.metadata_props[0].value) == ["a", "b", "c", "d"]
    towns = pd.DataFrame({"마을": ["  Seoul ", "BUSAN", "", "Paris", "Jeju"]})
    assert run(graph, towns)["label"].tolist() == ["a", "b", "c", "c", "d"]
    assert run(graph, towns[2:3])["label"].tolist() == ["c"]
    graph = soop.to_onnx(model.fit(X, [0, 1, 2, 3]), X).graph
    assert [port.name for port in graph.input] == ["label_", "마을", "t1"]
    assert [port.name for port in graph.output] == ["label", "probabilities"]


def test_an_array_with_text_gets_an_input_for_each_column():
    X = np.array([[1.0, "a"], [2.0, "b"], [3.0, "a"]], object)
    graph = soop.to_onnx(tree.DecisionTreeRegressor(categorical_features=[1]).fit(X, [1, 5, 2]), X)
    assert run(graph, pd.DataFrame({"x0": [3.0], "x1": ["b"]}))["prediction"].tolist() == [5]


class Cubed(losses.SquaredError):
    def inverse_link(self, scores):
        return scores**3


class OwnRidge(linear_model.Ridge):
    pass


def test_what_has_no_graph_is_refused_by_name():
    X, y = numbers("Ridge")
    own_link = new("HistGradientBoostingRegressor").fit(X, y)
    own_link._loss = Cubed()
    for model, cause in [
        (own_link, "Cubed"),
        (OwnRidge().fit(X, y), "OwnRidge"),
        (svm.SVR(kernel=lambda a, b: a @ b.T).fit(X, y), "Python function"),
        (ensemble.BaggingRegressor(KNeighborsRegressor(), 2).fit(X, y), "KNeighborsRegressor"),
        (tree.DecisionTreeClassifier().fit(X, X[:, :2] > 2), "several labels"),
    ]:
        with pytest.raises(ValueError, match=f"{type(model).__name__} cannot be exported.*{cause}"):
            soop.to_onnx(model)
    with pytest.raises(NotFittedError):
        soop.to_onnx(svm.SVC())


@each("DecisionTreeRegressor", "SVC")
def test_a_wrong_graph_is_not_returned(name, monkeypatch):
    convert, other = models.convert, new(name).fit(*numbers(name, seed=1))
    monkeypatch.setattr(models, "convert", lambda model, table: convert(other, table))
    with pytest.raises(ValueError, match=r"would differ on .* made-up rows"):
        soop.to_onnx(fitted(name))
