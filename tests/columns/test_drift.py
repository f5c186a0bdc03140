import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.pipeline import make_pipeline

import soop
from soop.columns.drift import Summary
from soop.columns.encoder import ColumnEncoder
from soop.columns.errors import ColumnWarning, DriftWarning
from soop.inspection import partial_dependence
from soop.linear_model import Ridge


def customers(n_rows, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "tenure": random.integers(73, size=n_rows),
            "spend": np.where(random.random(n_rows) < 0.2, np.nan, random.standard_cauchy(n_rows)),
            "refund": (random.random(n_rows) < 0.15) * random.uniform(1, 9, n_rows),
            "plan": random.choice(["basic", "plus", "pro"], n_rows, p=[0.7, 0.2, 0.1]),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(300, size=n_rows) + 300 * seed, "D"),
        }
    )


def messages(encoder, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        encoder.transform(X)
    assert all(each.category is (DriftWarning if "drift" in str(each.message) else ColumnWarning) for each in caught)
    return [str(each.message) for each in caught]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    soop.save(ColumnEncoder().fit(customers(2000, 0)), path := tmp_path_factory.mktemp("drift") / "encoder.soop")
    return soop.load(path)


@pytest.mark.parametrize(
    ("column", "change", "expected"),
    [
        ("tenure", lambda values: 30 * values, "96% of these values are above 72, against 0%"),
        ("tenure", lambda values: values / 12, "99% of these values are below 6, against 8%"),
        ("refund", lambda values: 1000 * values, "lie far outside its range of 0 to 8.9"),
        ("spend", lambda values: values.where(values.index < 30), "it is missing in 9"),
        ("plan", lambda values: "pro", "100% of these values are 'pro', against 1"),
    ],
)
def test_a_column_that_has_moved_is_named(encoder, column, change, expected):
    X = customers(500, 1)
    (message,) = messages(encoder, X.assign(**{column: change(X[column])}))
    assert message.startswith(f"'{column}' has drifted")
    assert expected in message


@pytest.mark.parametrize("n_fitted", [15, 100, 6000])
def test_fresh_rows_raise_no_alarm(n_fitted):
    encoder = ColumnEncoder().fit(customers(n_fitted, 0))
    for seed, n_rows in enumerate([50, 60, 80, 300] * 5 + [8000], 1):
        assert not [message for message in messages(encoder, customers(n_rows, seed)) if "drift" in message]


def test_small_batches_raise_no_alarm_but_add_up(encoder):
    X = customers(120, 1).eval("tenure = tenure * 30")
    assert not messages(encoder, X[:40])
    parts = [encoder.count_values(encoder.convert(pa.table(X[i : i + 40]), warn=False)) for i in (0, 40, 80)]
    assert not parts[0].messages()
    assert (parts[0] + parts[1] + parts[2]).messages() == messages(encoder, X) != []


def test_unseen_categories_and_empty_columns_get_one_message(encoder):
    assert len(messages(encoder, customers(200, 1).assign(plan="gold", spend=np.nan))) == 2


@pytest.mark.filterwarnings("error")
def test_partial_dependence_raises_no_alarm():
    X = customers(100, 0)[["tenure", "refund"]]
    model = make_pipeline(ColumnEncoder(), Ridge()).fit(X, X.tenure)
    assert (np.diff(partial_dependence(model, X, "tenure", grid_resolution=3).average) > 0).all()


def test_a_summary_gives_back_its_distribution_and_merges():
    values = np.r_[np.arange(800.0), np.full(200, np.nan)]
    codes, sources = np.c_[values, -values], np.array([0, 0])
    summary = Summary.of(codes[:300], sources).merged(Summary.of(codes[300:], sources))
    rows = summary.rows(1000, np.random.default_rng(0))
    np.testing.assert_allclose(np.sort(rows[:, 0])[:795], values[:795], atol=12)
    np.testing.assert_array_equal(rows[:, 1], -rows[:, 0])
    assert np.isnan(rows[:, 0]).mean() == pytest.approx(0.2, abs=0.005)
