import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from soop.columns.arrow import arrow_table
from soop.columns.kinds import infer_columns

N = 200
RANDOM = np.random.default_rng(0)
WORDS = ["rice", "soup", "kimchi", "noodles", "salad", "tofu", "egg", "fish"]
DAYS = pd.date_range("2020-01-01", periods=N)


def inferred(name, values, **kinds):
    return infer_columns(arrow_table(pd.DataFrame({name: values, "other": RANDOM.normal(size=N)})), kinds)[0]


CASES = {
    "counter": ("n", np.arange(N), "identifier"),
    "shuffled serials": ("n", RANDOM.permutation(N) + 5000, "identifier"),
    "sparse ids": ("customerId", RANDOM.choice(10**9, N, replace=False), "identifier"),
    "codes": ("c", [f"{i:04}-XK" for i in range(N)], "identifier"),
    "padded codes": ("c", [f"{i:05}" for i in range(N)], "identifier"),
    "repeating id": ("store_id", np.arange(N) % 7, "number"),
    "years": ("y", np.arange(1820, 1820 + N), "number"),
    "days": ("day", np.arange(N), "number"),
    "measurements": ("paid", RANDOM.normal(size=N), "number"),
    "unique prices": ("price", RANDOM.choice(10**6, N, replace=False), "number"),
    "unix times": ("t", 1_700_000_000 + 60 * np.arange(N), "number"),
    "numbers as text": ("x", [f"{1000.5 * i:,}" for i in range(N)], "number"),
    "a stray word": ("x", ["about 3", *map(str, RANDOM.normal(size=N - 1))], "number"),
    "an open last class": ("children", ["0", "1", "2", "1"] * (N // 4 - 1) + ["3+"] * 4, "category"),
    "durations": ("x", [f"{i % 9}h {i % 50}m" for i in range(N)], "number"),
    "decimals": ("x", [decimal.Decimal(i) / 8 for i in range(N)], "number"),
    "dates": ("d", DAYS, "date"),
    "zoned dates": ("d", DAYS.tz_localize("Asia/Seoul"), "date"),
    "date objects": ("d", [datetime.date(2020, 1, 1 + i % 28) for i in range(N)], "date"),
    "dates as text": ("d", DAYS.strftime("%d/%m/%Y"), "date"),
    "dates in eight digits": ("d", DAYS.strftime("%Y%m%d").astype(int), "date"),
    "prose": ("menu", [" ".join(RANDOM.choice(WORDS, 6)) for _ in range(N)], "text"),
    "categories": ("c", RANDOM.choice(WORDS, N), "category"),
    "long categories": ("c", ["I agree with this very much", "I do not agree at all"] * (N // 2), "category"),
    "a mixture": ("c", [1, "a", 2.5, None] * (N // 4), "category"),
    "booleans": ("c", [True, False] * (N // 2), "category"),
    "a mark or nothing": ("c", ["Y", None] * (N // 2), "category"),
    "constant": ("c", [108] * N, "constant"),
    "empty": ("c", [None] * N, "constant"),
    "lists": ("c", [[1, 2]] * N, "dropped"),
}


@pytest.mark.parametrize("case", CASES)
def test_kinds(case):
    name, values, kind = CASES[case]
    column = inferred(name, values)
    assert column.kind == kind
    assert column.reason


def test_strays_are_in_the_reason():
    assert "1 cell such as 'about 3'" in inferred(*CASES["a stray word"][:2]).reason


def test_any_choice_can_be_overridden():
    assert inferred("n", np.arange(N), N="number").kind == "number"
    assert inferred("n", np.arange(N) % 3, n="category").kind == "category"
    with pytest.raises(ValueError, match="no column 'othre'; the nearest: 'other'"):
        inferred("n", np.arange(N), othre="number")
    with pytest.raises(ValueError, match="not a kind"):
        inferred("n", np.arange(N), n="words")
    with pytest.raises(ValueError, match="holds no numbers"):
        inferred("n", ["a"] * N, n="number")


def test_a_counter_stays_if_it_is_all_there_is():
    assert infer_columns(arrow_table(pd.DataFrame({"x": np.arange(N)})))[0].kind == "number"


def test_polars_frames():
    frame = pl.DataFrame(
        {"c": pl.Series(["a", "b"] * 5, dtype=pl.Categorical), "s": ["x", "y"] * 5, "f": [0.5, 1] * 5}, strict=False
    )
    assert [column.kind for column in infer_columns(arrow_table(frame))] == ["category", "category", "number"]
