"""skops stores a model from its state, without pickle."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import soop
from tests.ecosystem.families import each, mixed, new, scores
from tests.storage import samples

skops = pytest.importorskip("skops.io")


def reloaded(model, also_trusted=()):
    return skops.loads(skops.dumps(model), trusted=[*soop.trusted_types(), *also_trusted])


@pytest.mark.parametrize("name", sorted(samples.SAMPLES.keys() - {"run"}))
def test_every_kind_of_model_after_it_has_predicted(name):
    model = samples.fitted(name)
    expected = samples.answers(model, name)
    np.testing.assert_equal(samples.answers(reloaded(model, ["sklearn.model_selection._split.KFold"]), name), expected)


@each("HistGradientBoosting", "GradientBoosting", "SVC", "RandomForest", "AdaBoost")
def test_a_pipeline_that_encodes_imputes_scales_and_has_built_its_fast_predictors(name):
    X, y = mixed(name)
    encoder, filler = OneHotEncoder(sparse_output=False), make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((encoder, ["town", "grade"]), (filler, ["size", "age"]))
    pipeline = make_pipeline(columns, new(name)).fit(X, y)
    for rows in (X.iloc[np.arange(1200) % len(X)], X[:1], X[:1]):
        scores(pipeline, rows)
    np.testing.assert_array_equal(scores(reloaded(pipeline), X), scores(pipeline, X))
