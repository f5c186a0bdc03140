"""The searched model reads new rows through the same guards as the command."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from soop import AutoRegressor

generator = np.random.default_rng(0)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(365, size=200), unit="D")
X = pd.DataFrame(
    {
        "size": generator.normal(size=200),
        "paid": generator.random(200) < 0.5,
        "city": generator.choice(["Seoul", "Busan"], 200),
        "day": DAYS.strftime("%d/%m/%Y"),
    }
)
y = X["size"] + 2 * X.paid + (X.city == "Seoul") + DAYS.day_of_year / 100


def fit(frame):
    return AutoRegressor(models="linear", trials=1).fit(frame, y)


@pytest.fixture(scope="module")
def model():
    return fit(X)


def test_booleans_and_ones_and_zeros_are_interchangeable(model):
    numbers = X.astype({"paid": int})
    for each in (model, fit(numbers)):
        assert_array_equal(each.predict(numbers), each.predict(X))


def test_words_in_a_numeric_column_are_refused(model):
    with pytest.raises(ValueError, match="size"):
        model.predict(X.assign(size="large"))


def test_mostly_unseen_categories_are_named(model):
    with pytest.warns(UserWarning, match="city"):
        model.predict(X.assign(city="Jeju"))


def test_records_are_rows(model):
    expected, records = model.predict(X[:2]), X[X.columns[::-1]][:2].assign(extra=1).to_dict("records")
    assert_allclose(model.predict(records), expected)
    for one in (records[0], X.iloc[0]):
        assert_allclose(model.predict(one), expected[:1])


def test_dates_in_another_form_are_the_same_days_or_refused(model):
    for days in (DAYS, DAYS.strftime("%Y-%m-%d")):
        assert_array_equal(model.predict(X.assign(day=days)), model.predict(X))
    with pytest.raises(ValueError, match="day"):
        model.predict(X.assign(day=DAYS.strftime("%m/%d/%Y")))
