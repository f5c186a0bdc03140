import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from soop.distributed import predict
from soop.ensemble import HistGradientBoostingClassifier
from soop.linear_model import LinearRegression
from soop.naive_bayes import GaussianNB, MultinomialNB

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(90, 3))
LABELS = np.array(["low", "mid", "high"])[np.digitize(VALUES[:, 0], [-0.5, 0.5])]
FRAME = pd.DataFrame(VALUES, columns=[*"abc"], index=np.arange(90) * 3).assign(town=RANDOM.choice([*"xyz"], 90))


def forbidden(*_, **__):
    raise AssertionError("something was computed")


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_an_array_gives_a_lazy_array(method, client):
    model = GaussianNB().fit(VALUES, LABELS)
    expected = getattr(model, method)(VALUES)
    with dask.config.set(scheduler=forbidden):
        lazy = predict(model, da.from_array(VALUES, chunks=((40, 0, 50), (2, 1))), method)
    model.fit(-VALUES, LABELS)
    assert (lazy.shape, lazy.dtype, lazy.chunks[0]) == (expected.shape, expected.dtype, (40, 0, 50))
    np.testing.assert_array_equal(lazy.compute(), expected, strict=True)


def test_a_frame_keeps_its_index_and_names_the_classes(client):
    model = HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=5).fit(FRAME, LABELS)
    X, kept = dd.from_pandas(FRAME, npartitions=4).query("index > 100"), FRAME.query("index > 100")  # empties one
    with dask.config.set(scheduler=forbidden):
        labels, shares = predict(model, X), predict(model, X, "predict_proba")
    pd.testing.assert_series_equal(labels.compute(), pd.Series(model.predict(kept), kept.index, name="prediction"))
    expected = pd.DataFrame(model.predict_proba(kept), kept.index, model.classes_)
    pd.testing.assert_frame_equal(shares.compute(), expected)
    pd.testing.assert_series_equal(shares["mid"].compute(), expected["mid"])
    assert labels.dtype == labels.compute().dtype


def test_several_outputs_and_unknown_lengths():
    model = LinearRegression().fit(VALUES, VALUES[:, :2])
    lazy = predict(model, dd.from_pandas(pd.DataFrame(VALUES), npartitions=3).to_dask_array())
    np.testing.assert_allclose(lazy.compute(scheduler="sync"), VALUES[:, :2], atol=1e-9)


def test_a_pipeline_that_refuses_unseen_categories():
    model = make_pipeline(OneHotEncoder(), MultinomialNB()).fit(FRAME[["town"]], LABELS)
    lazy = predict(model, dd.from_pandas(FRAME[["town"]], npartitions=2))
    assert lazy.compute(scheduler="sync").tolist() == model.predict(FRAME[["town"]]).tolist()


def test_mistakes_are_found_before_the_work():
    model, X = GaussianNB().fit(VALUES, LABELS), da.from_array(VALUES)
    with pytest.raises(TypeError, match=r"call model\.predict"):
        predict(model, VALUES)
    with pytest.raises(NotFittedError):
        predict(GaussianNB(), X)
    with pytest.raises(ValueError, match="expecting 3 features"):
        predict(model, X[:, :2])
    with pytest.raises(AttributeError, match="decision_function"):
        predict(model, X, "decision_function")
