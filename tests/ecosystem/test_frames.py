"""pandas, polars and category_encoders."""

import category_encoders
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from tests.ecosystem.families import TREES, each, fitted, mixed, new, numbers, scores

NAMES = ["넓이", "b", "c, d", "e"]


@each()
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_frame_of_numbers_gives_the_model_of_its_array(name, library):
    X, y = numbers(name)
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    model = new(name).fit(frame, library.Series(y))
    assert model.feature_names_in_.tolist() == NAMES
    np.testing.assert_allclose(scores(model, frame), scores(fitted(name), X), atol=1e-9)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[NAMES[::-1]])


@each(*TREES, "AdaBoost", "Bagging", "CategoricalNB")
def test_text_and_missing_values_are_the_same_in_pandas_and_polars(name):
    X, y = mixed(name)
    X["grade"] = X["grade"].cat.rename_categories(str)
    other, model = pl.from_pandas(X), new(name).fit(X, y)
    np.testing.assert_array_equal(scores(model, other), scores(model, X))
    np.testing.assert_array_equal(scores(new(name).fit(other, y), X), scores(model, X))
    by_library = [cross_val_predict(new(name), frame, y, cv=KFold(2)) for frame in (X, other)]
    np.testing.assert_array_equal(*by_library)


@each()
def test_category_encoders_in_a_pipeline(name):
    X, y = mixed(name, 2)
    X = X[["town", "grade"]]
    kind = category_encoders.OrdinalEncoder if name.endswith("NB") else category_encoders.TargetEncoder
    pipeline = make_pipeline(kind(), new(name)).fit(X, y)
    table = pipeline[0].transform(X).to_numpy()
    np.testing.assert_allclose(scores(pipeline, X), scores(new(name).fit(table, y), table), atol=1e-9)
