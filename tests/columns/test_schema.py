import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from soop.columns.encoder import ColumnEncoder
from soop.columns.frames import numeric_values
from soop.columns.schema import learn_schema

NAN = np.nan
TIMES = [datetime.time(0, 1), None, datetime.time(23, 0, 0, 500_000)]
MONTHS = pd.PeriodIndex(["1970-02", None, "1969-12"], freq="M")


def encoded(frame):
    return learn_schema(frame, "from_dtype").encode(frame)


@pytest.mark.parametrize(
    ("column", "seconds"),
    [
        (pd.Series(MONTHS), [31 * 86400, NAN, -31 * 86400]),
        (pd.Series(MONTHS).astype(object), [31 * 86400, NAN, -31 * 86400]),
        (pd.Series(TIMES), [60, NAN, 82800.5]),
        (pl.Series(TIMES), [60, NAN, 82800.5]),
        (pd.Series([datetime.timedelta(1), None, datetime.timedelta(0, -2)], dtype=object), [86400, NAN, -2]),
        (pd.Series([datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 1)]), [86400, NAN, 0]),
    ],
)
@pytest.mark.parametrize("n_copies", [1, 10])
def test_times_of_every_type_count_seconds(column, seconds, n_copies):
    frame = (pl if isinstance(column, pl.Series) else pd).concat([column.to_frame()] * n_copies)
    assert_array_equal(encoded(frame)[:, 0], seconds * n_copies)


@pytest.mark.parametrize("n_rows", [5, 150, 1500])
def test_every_type_of_text_and_length_gives_the_same_codes(n_rows):
    cells = (["b", None, "a", "new", "c"] * 300)[:n_rows]
    frames = [pd.DataFrame({"x": cells}, dtype=dtype) for dtype in (object, "str", "string", "category")]
    types = (pl.String, pl.Categorical, pl.Enum(["unused", "new", "c", "b", "a"]))
    frames += [pl.DataFrame({"x": cells}, {"x": dtype}) for dtype in types]
    schema = learn_schema(pd.DataFrame({"x": ["c", "b", "a"]}), "from_dtype")
    for frame in frames:
        assert learn_schema(frame, "from_dtype").categories[0].tolist() == ["a", "b", "c", "new"]
        assert_array_equal(schema.encode(frame)[:, 0], ([1, NAN, 0, NAN, 2] * 300)[:n_rows])


def test_booleans_beside_numbers_convert_without_objects():
    frame = pd.DataFrame({"x": np.float32([0.5, 2]), "flag": [True, False]})
    assert_array_equal(numeric_values(frame), np.float32([[0.5, 1], [2, 0]]), strict=True)
    assert numeric_values(frame.convert_dtypes()) is None


def test_the_encoder_takes_periods_ranges_and_day_counts():
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2020-01", periods=12, freq="M"),
            "band": pd.cut([*range(11), NAN], 3),
            "order_date": 45292 + 3 * np.arange(12),
        }
    )
    encoder = ColumnEncoder().fit(frame)
    assert [column.reason for column in encoder.columns_[:2]] == ["12 distinct dates", "3 categories"]
    codes = pd.DataFrame(encoder.transform(frame), columns=encoder.get_feature_names_out())
    assert codes["order_date: day"].tolist()[:3] == [1, 4, 7]
