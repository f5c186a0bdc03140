import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from soop.columns.encoder import ColumnEncoder

NAN = np.nan


def encoded(encoder, frame):
    return pd.DataFrame(encoder.transform(frame), columns=encoder.get_feature_names_out())


def test_categories_match_by_value_and_unseen_ones_are_missing():
    encoder = ColumnEncoder().fit(pd.DataFrame({"id": range(6), "c": ["Yes", "No", "Yes", "A", "a", "yes"]}))
    new = pd.DataFrame({"id": 0, "c": pd.Categorical(["no", " YES", "a", "A", "new", None])})
    assert_array_equal(encoder.transform(new)[:, 0], [2, 0, 3, 1, NAN, NAN])
    assert encoder.categorical_.tolist() == [True]


def test_a_column_is_read_as_in_training():
    training = pd.DataFrame({"d": ["25/12/2023", "01/02/2024"], "x": ["1.234,5", "2"], "c": ["1", "B"]})
    encoder = ColumnEncoder().fit(training)
    row = encoded(encoder, pd.DataFrame({"d": ["03/04/2024"], "x": ["1.234"], "c": [1.0]})).iloc[0]
    assert row[["d: month", "d: day", "d: weekday", "x", "c"]].tolist() == [4, 3, 2, 1234, 0]
    assert row["d: time"] == (pd.Timestamp(2024, 4, 3) - pd.Timestamp(0)).days
    assert "d: hour" not in row
    assert np.isnan(encoder.transform(pd.DataFrame({"d": [None], "x": [NAN], "c": [None]}))).all()


def test_tokens_come_from_training_rows():
    encoder = ColumnEncoder({"t": "text"}).fit(
        pd.DataFrame({"t": ["Win 100 now", "win 김치", "김치/밥 once once", None]})
    )
    row = encoded(encoder, pd.DataFrame({"t": ["WIN, 밥 77"]})).iloc[0]
    assert row.to_dict() == {"t: length": 9, "t: digits": 2, "t: has win": 1, "t: has 김치": 0}
    composed, decomposed = encoder.transform(pd.DataFrame({"t": ["김치", unicodedata.normalize("NFD", "김치")]}))
    assert composed.tolist() == decomposed.tolist() == [2, 0, 0, 1]


def test_scaled_output_against_pandas():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"x": 1e9 + generator.normal(size=300), "c": generator.choice(["p", "q", None], 300)})
    frame.loc[::7, "x"] = NAN
    training, new = frame[:200], frame[200:]
    result = encoded(ColumnEncoder(output="scaled").fit(training), new)
    expected = (new.x.fillna(training.x.median()) - training.x.mean()) / training.x.std(ddof=0)
    assert_allclose(result.pop("x"), expected, atol=1e-5)
    marks = {"x is missing": new.x.isna(), "c = p": new.c == "p", "c = q": new.c == "q", "c is missing": new.c.isna()}
    assert result.to_dict("list") == {name: values.astype(float).tolist() for name, values in marks.items()}


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_scaled_output_is_finite(scale):
    frame = pd.DataFrame({"x": np.array([1.5, 2.5, np.inf, 4.5]) * scale, "c": list("abcd")})
    result = ColumnEncoder(output="scaled").fit_transform(frame)
    assert np.isfinite(result).all()
    assert result[:, 0].std() > 0.5


def test_fifty_thousand_categories_stay_narrow():
    frame = pd.DataFrame({"c": [f"k{i % 50_000}" for i in range(100_000)]})
    encoder = ColumnEncoder(output="scaled").fit(frame)
    assert encoder.transform(frame[:5]).shape == (5, 200)


@parametrize_with_checks([ColumnEncoder()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
