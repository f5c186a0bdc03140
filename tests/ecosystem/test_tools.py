"""Tools that know only scikit-learn's own classes, given what `to_sklearn` returns."""

import numpy as np
import onnxruntime
import pytest
import shap
import treelite
from sklearn.base import is_classifier
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import export_text

import soop
from soop import to_sklearn
from tests.ecosystem.families import TREES, each, fitted, mixed, new, numbers, scores


@each(*TREES)
def test_shap_explains_trees_as_soop_does(name):
    model, X = fitted(name, 2), numbers(name, seed=1)[0][:20]
    theirs, ours = shap.TreeExplainer(to_sklearn(model))(X), soop.inspection.shap_values(model, X)
    np.testing.assert_allclose(theirs.values, ours.values, atol=1e-9)


def with_missing_values(name, seed=0):
    """Being missing says something about the target, so some splits send missing values left and others right."""
    X, y = numbers(name, 2, seed)
    is_missing = np.random.default_rng(seed).random(X.shape) < 0.15
    is_missing[:, 3] = y > np.quantile(y, 0.4)
    return np.where(is_missing, np.nan, X), y


@each(*TREES)
def test_shap_explains_missing_values_as_soop_does(name):
    model, X = new(name).fit(*with_missing_values(name)), with_missing_values(name, seed=1)[0][:40]
    theirs = shap.TreeExplainer(to_sklearn(model))(X, check_additivity=False)
    np.testing.assert_allclose(theirs.values, soop.inspection.shap_values(model, X).values, atol=1e-9)


@each("LinearRegression", "Ridge", "LinearSVC", "LinearSVR", "LogisticRegression")
def test_shap_explains_linear_models(name):
    model, X = fitted(name, 2), numbers(name, seed=1)[0][:20]
    explanation = shap.LinearExplainer(to_sklearn(model), X)(X)
    expected = model.decision_function(X) if is_classifier(model) else model.predict(X)
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values.ravel(), expected)


def through_onnx(model, X, convert=to_sklearn):
    # skl2onnx 1.20 imports classes that scikit-learn 1.10 has dropped.
    to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx
    sk_model, X = convert(model), X.astype(np.float32)
    options = {"zipmap": False} if hasattr(model, "predict_proba") else None
    session = onnxruntime.InferenceSession(to_onnx(sk_model, X[:1], options=options).SerializeToString())
    return session.run(None, {"X": X})


@each()
@pytest.mark.parametrize("n_classes", [2, 3])
def test_onnx_predicts_the_same(name, n_classes):
    model, X = fitted(name, n_classes), numbers(name, seed=1)[0]
    if name.startswith("Hist"):  # ONNX rounds these trees' rows to float32, which scikit-learn does not
        X = X + 0.01
    outputs = through_onnx(model, X)
    np.testing.assert_allclose(outputs[0].ravel(), model.predict(X), rtol=1e-4, atol=1e-4)
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(outputs[1], model.predict_proba(X), atol=1e-4)


@each("HistGradientBoosting")
def test_onnx_takes_missing_values_in_histogram_boosting(name):
    model, X = new(name).fit(*with_missing_values(name)), with_missing_values(name, seed=1)[0] + 0.01
    np.testing.assert_allclose(through_onnx(model, X)[-1].squeeze(), scores(model, X), atol=1e-4)


@each("DecisionTree", "RandomForest", "ExtraTrees", "GradientBoosting", "AdaBoost", "Bagging")
def test_onnx_takes_missing_values_behind_an_imputer(name):
    X, y = with_missing_values(name)
    model = make_pipeline(SimpleImputer(strategy="constant", fill_value=-1), new(name)).fit(X.astype(np.float32), y)
    X = with_missing_values(name, seed=1)[0].astype(np.float32)
    np.testing.assert_allclose(through_onnx(model, X)[-1].squeeze(), scores(model, X), atol=1e-4)


@each("RandomForest", "HistGradientBoosting")
def test_onnx_takes_categories_behind_an_encoder(name):
    X, y = numbers(name, 2)
    X = (X // 1).astype(np.float32)
    model = make_pipeline(OneHotEncoder(sparse_output=False), new(name)).fit(X, y)
    np.testing.assert_allclose(through_onnx(model, X)[-1].squeeze(), scores(model, X), atol=1e-4)


def test_onnx_takes_a_pipeline_with_the_probabilities_of_an_svm():
    X, y = numbers("SVC", 2)
    model = make_pipeline(StandardScaler(), new("SVC", probability=True)).fit(X, y)

    def without_threshold(model):
        scaler, thresholded = to_sklearn(model)
        return make_pipeline(scaler, thresholded.estimator)

    np.testing.assert_allclose(through_onnx(model, X, without_threshold)[1], model.predict_proba(X), atol=1e-4)


def assert_treelite_agrees(model, X):
    theirs = treelite.gtil.predict(treelite.sklearn.import_model(to_sklearn(model)), X, nthread=1)[:, 0]
    ours = scores(model, X).reshape(len(X), -1)
    np.testing.assert_allclose(theirs, ours[:, -theirs.shape[1] :], atol=1e-7)


@each("RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_treelite_predicts_the_same(name, n_classes):
    assert_treelite_agrees(fitted(name, n_classes), numbers(name, seed=1)[0])


@each("RandomForest", "ExtraTrees", "HistGradientBoosting")
def test_treelite_takes_missing_values(name):
    assert_treelite_agrees(new(name).fit(*with_missing_values(name)), with_missing_values(name, seed=1)[0])


@each("HistGradientBoosting")
def test_treelite_takes_a_boosters_missing_values_and_category_numbers(name):
    X, y = mixed(name)
    X = np.c_[X["size"], X["town"].str[-1].astype(float), X["grade"].astype(float)]
    assert_treelite_agrees(new(name, categorical_features=[1, 2]).fit(X, y), X)


@each("DecisionTreeRegressor", "RandomForestRegressor", "GradientBoostingRegressor", "HistGradientBoostingRegressor")
def test_partial_dependence_by_recursion(name):
    X, y = numbers(name)
    model = new(name).fit(X[:, :1], y)
    curves = [
        partial_dependence(one, X[:, :1], [0], method=method)["average"]
        for one, method in ((model, "brute"), (to_sklearn(model), "recursion"))
    ]
    assert np.ptp(curves[0]) > 0.5 > 1e-9 > np.ptp(curves[0] - curves[1])  # recursion leaves out a booster's baseline


def test_sklearn_prints_the_copy_as_soop_prints_the_tree():
    model = fitted("DecisionTreeClassifier")
    assert export_text(to_sklearn(model)) == soop.tree.export_text(model)
