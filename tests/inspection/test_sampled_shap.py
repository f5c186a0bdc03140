from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from soop import ensemble, linear_model, svm, tree
from soop.columns.encoder import ColumnEncoder
from soop.inspection import shap_values
from soop.inspection.sampled_shap import sampled_values
from tests.ecosystem.families import each, fitted, mixed, numbers


def by_every_order(predict, row, background, sources):
    n_columns = sources.max() + 1
    orders, values = list(permutations(range(n_columns))), np.zeros(n_columns)
    for order in orders:
        rows = background.copy()
        for column in order:
            before = predict(rows).mean()
            rows[:, sources == column] = row[sources == column]
            values[column] += predict(rows).mean() - before
    return values / len(orders)


def interacting(rows):
    return (np.sin(rows[:, :3].prod(axis=1)) + rows[:, 3] * (rows[:, 4] > 0))[:, None]


def total(result):
    return result.base_values + result.values.sum(axis=1)


def test_few_columns_are_exact():
    rows, sources = np.random.default_rng(0).normal(size=(9, 5)), np.array([0, 1, 1, 2, 3])
    values, _ = sampled_values(interacting, rows[:1], rows[1:], sources, 8)
    np.testing.assert_allclose(values[0, :, 0], by_every_order(interacting, rows[0], rows[1:], sources), atol=1e-12)


def test_sampled_values_approach_the_exact_ones_and_ignore_unused_columns():
    rows = np.random.default_rng(0).normal(size=(5, 16))
    rows[1, 0], rows[:2, 9] = rows[0, 0], np.nan
    values = sampled_values(interacting, rows[:1], rows[1:], np.arange(16), 2000)[0][0, :, 0]
    np.testing.assert_allclose(
        values[:5], by_every_order(interacting, rows[0, :5], rows[1:, :5], np.arange(5)), atol=0.02
    )
    assert not values[5:].any()


def test_interactions_of_pairs_are_exact_with_one_order_for_each_background_row():
    rows = np.random.default_rng(0).normal(size=(9, 16))
    values = sampled_values(lambda rows: rows[:, :1] * rows[:, 1:2], rows[:1], rows[1:], np.arange(16), 8)[0]
    expected = by_every_order(lambda rows: rows.prod(axis=1), rows[0, :2], rows[1:, :2], np.arange(2))
    np.testing.assert_allclose(values[0, :2, 0], expected, atol=1e-12)


def raw_prediction(model, X):
    method = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name))
    return getattr(model, method)(X)


@each()
def test_every_estimator_adds_up(name):
    X = numbers(name, seed=1)[0][:6]
    np.testing.assert_allclose(total(shap_values(fitted(name), X)), raw_prediction(fitted(name), X), atol=1e-9)


BOOSTER = ensemble.HistGradientBoostingClassifier(max_iter=3)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.HistGradientBoostingRegressor(max_iter=3, linear_leaves=True),
        ensemble.AdaBoostRegressor(n_estimators=3),
        ensemble.BaggingClassifier(BOOSTER, 2, max_features=3),
        ensemble.VotingClassifier([("a", BOOSTER), ("b", tree.DecisionTreeClassifier())], voting="soft"),
        ensemble.VotingRegressor([("a", ensemble.HistGradientBoostingRegressor("poisson", max_iter=3))]),
    ],
)
@pytest.mark.parametrize("as_frame", [pd.DataFrame, lambda X: pl.from_pandas(X.astype({"grade": str}))])
def test_frames_with_categories(model, as_frame):
    X, y = mixed("SVC")
    X = as_frame(X)
    model.fit(X, y)
    for background in (None, X[20:30]):
        result = shap_values(model, X[:5], background=background)
        assert result.feature_names == list(X.columns)
        np.testing.assert_allclose(total(result), raw_prediction(model, X[:5]), atol=1e-9)


def test_a_hard_vote_and_a_model_from_another_library():
    X, y = numbers("SVC")
    vote = ensemble.VotingClassifier([("a", svm.SVC())]).fit(X, y)
    np.testing.assert_allclose(total(shap_values(vote, X[:4])), np.eye(3)[vote.predict(X[:4])], atol=1e-12)
    other = KNeighborsRegressor().fit(X, y)
    np.testing.assert_allclose(total(shap_values(other, X[:4].tolist())), other.predict(X[:4]), atol=1e-12)


@pytest.mark.filterwarnings("error")
def test_an_outlier_detector_and_a_pipeline_that_watches_for_drift():
    X, y = mixed("SVR")
    for model in (ensemble.IsolationForest(n_estimators=5), make_pipeline(ColumnEncoder(output="scaled"), svm.SVR())):
        result = shap_values(model.fit(X, y), X[:3], background=X)
        np.testing.assert_allclose(total(result), raw_prediction(model, X[:3]), atol=1e-9)


def test_linear_values_are_those_of_the_sampler_and_sparse_rows_give_the_same():
    X, y = numbers("Ridge")
    model, machine = linear_model.Ridge().fit(X, y), svm.SVR().fit(csr_array(X), y)
    expected = sampled_values(lambda rows: model.predict(rows)[:, None], X[:1], X[:20], np.arange(4), 20)[0]
    np.testing.assert_allclose(shap_values(model, X[:1], background=csr_array(X[:20])).values, expected[..., 0])
    np.testing.assert_allclose(shap_values(machine, csr_array(X[:3])).values, shap_values(machine, X[:3]).values)


@each("Ridge", "SVR")
def test_one_row_needs_a_background(name):
    X = numbers(name)[0]
    with pytest.raises(ValueError, match="Pass background"):
        shap_values(fitted(name), X[:1])
    with pytest.raises(ValueError, match="expecting 4 features"):
        shap_values(fitted(name), X[:1], background=X[:, :3])
