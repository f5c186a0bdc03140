import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_matrix

from soop.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor

FORESTS = [RandomForestClassifier, ExtraTreesClassifier]


def shop(n_rows=300):
    rng = np.random.default_rng(0)
    columns = {"city": rng.choice(np.array(["서울", "부산", "Lyon", "Oslo", None]), n_rows).tolist()}
    columns["spend"] = rng.normal(size=n_rows).tolist()
    y = [
        {"서울": "a", "Lyon": "a", None: "b"}.get(city, "c" if spend > 0 else "b")
        for city, spend in zip(*columns.values(), strict=True)
    ]
    return columns, np.array(y)


FRAMES = {
    "pandas str": pd.DataFrame,
    "pandas object": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas category": lambda columns: pd.DataFrame(columns).astype({"city": "category"}),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "polars str": pl.DataFrame,
    "polars categorical": lambda columns: pl.DataFrame(columns).cast({"city": pl.Categorical}),
    "polars enum": lambda columns: pl.DataFrame(columns).cast({"city": pl.Enum(["부산", "Oslo", "서울", "Lyon", "x"])}),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_gives_one_model(kind):
    columns, y = shop()
    plain, frame = pd.DataFrame(columns), FRAMES[kind](columns)
    model, expected = (RandomForestClassifier(5, random_state=0).fit(X, y) for X in (frame, plain))
    assert model.is_categorical_.tolist() == [True, False]
    assert model.categories_[0].tolist() == ["Lyon", "Oslo", "부산", "서울"]
    np.testing.assert_array_equal(model.predict_proba(plain), expected.predict_proba(frame))
    np.testing.assert_array_equal(model.predict_proba(frame[:12]), model.predict_proba(frame)[:12])
    assert model.score(frame, y) > 0.99


@pytest.mark.parametrize("repeats", [1, 20])
def test_categories_match_by_value_and_unknown_ones_are_missing(repeats):
    columns, y = shop()
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(FRAMES["pandas category"](columns), y)))
    cities = pd.Categorical(["서울", "Oslo", "Atlantis", None] * repeats, categories=["서울", "Atlantis", "Oslo"])
    assert model.predict(pd.DataFrame({"city": cities, "spend": 1.0})).tolist() == ["a", "c", "b", "b"] * repeats


def test_codes_beyond_the_table_are_missing():
    X = np.resize([0, 1, 2, np.nan], (40, 1))
    model = DecisionTreeRegressor(categorical_features=[0]).fit(X, np.resize([1, 2, 3, 4], 40))
    strange = np.array([[3], [64], [1e9], [1e300], [-1], [0.5], [np.inf]])
    assert model.predict(strange).tolist() == [4] * 7
    assert model.tree_.apply(strange).max() < model.tree_.node_count


@pytest.mark.parametrize("spelling", [[0], ["code"], [True, False], np.array([0]), np.array(["code"], object)])
def test_spellings_of_categorical_features(spelling):
    X = pd.DataFrame({"code": np.arange(60) % 6, "other": 0.0})
    assert (
        DecisionTreeClassifier(max_depth=1, categorical_features=spelling).fit(X, X.code % 2).score(X, X.code % 2) == 1
    )


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        (None, "'city' is not categorical"),
        ([1], "'city' is not categorical"),
        (["town"], "'town' which is not a valid feature name"),
        ([2], r"must be in \[0, n_features - 1\]"),
        ([True], "boolean mask must have shape"),
        ([0.5], "bool, int or str"),
    ],
)
def test_wrong_categorical_features_name_the_cause(spelling, message):
    columns, y = shop()
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier(categorical_features=spelling).fit(pd.DataFrame(columns), y)


def test_categories_are_refused_where_they_have_no_meaning():
    with pytest.raises(NotImplementedError, match="sparse"):
        DecisionTreeClassifier(categorical_features=[0]).fit(csr_matrix(np.eye(2)), [0, 1])
    with pytest.raises(ValueError, match="monotonic"):
        DecisionTreeClassifier(categorical_features=[0], monotonic_cst=[1, 0]).fit(np.eye(2), [0, 1])


def test_dates_are_numbers_whatever_their_unit():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40, unit="s")})
    model = DecisionTreeClassifier().fit(days, np.arange(40) > 9)
    for frame in (days.astype("datetime64[ns]"), pl.from_pandas(days), days.day.dt.date.to_frame()):
        assert model.predict(frame).sum() == 30
        assert model.predict(frame[8:12]).tolist() == [False, False, True, True]


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "poisson"])
def test_many_frequent_categories_get_the_best_subset(criterion):
    rng = np.random.default_rng(0)
    categories = rng.integers(0, 120, 6000)
    y = (rng.random(6000) < rng.uniform(0.2, 0.9, 120)[categories]).astype(int)
    kind = DecisionTreeClassifier if criterion == "gini" else DecisionTreeRegressor
    native = kind(criterion=criterion, max_depth=1, categorical_features=[0]).fit(categories[:, None], y)
    by_mean = kind(criterion=criterion, max_depth=1).fit(
        (np.bincount(categories, y) / np.bincount(categories))[categories, None], y
    )
    np.testing.assert_allclose(np.sort(native.tree_.impurity), np.sort(by_mean.tree_.impurity))


@pytest.mark.parametrize(("n_categories", "n_classes"), [(20, 5), (300, 2), (300, 7), (50_000, 3)])
def test_any_number_of_informative_categories(n_categories, n_classes):
    rng = np.random.default_rng(0)
    categories = np.arange(4 * n_categories) % n_categories
    X, y = pd.DataFrame({"category": pd.Categorical(categories)}), rng.integers(0, n_classes, n_categories)[categories]
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert model.get_n_leaves() <= 2 * n_classes


@pytest.mark.parametrize("forest", FORESTS)
@pytest.mark.parametrize(("n_rows", "n_columns", "is_coarse"), [(2000, 8, False), (8000, 2, False), (4000, 3, True)])
def test_a_noise_column_of_1000_categories_costs_under_a_point(forest, n_rows, n_columns, is_coarse):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows + 10_000, n_columns))).add_prefix("x")
    X = (X > 0) * 2.0 - 1 if is_coarse else X
    y = (X.x0 + X.x1 * X.iloc[:, -1] + rng.normal(size=len(X)) * 0.7 > 0.3).to_numpy()
    noisy = X.assign(noise=pd.Categorical(rng.integers(0, 1000, len(X))))
    clean, dirty = (
        forest(40, random_state=0).fit(T[:n_rows], y[:n_rows]).score(T[n_rows:], y[n_rows:]) for T in (X, noisy)
    )
    assert dirty > clean - 0.01


def test_an_identifier_is_never_split_on():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": [f"row {i}" for i in range(500)], "x": rng.normal(size=500)})
    assert RandomForestRegressor(10).fit(X, X.x + rng.normal(size=500)).feature_importances_.tolist() == [0, 1]


def test_a_warm_start_keeps_old_codes_and_learns_new_categories():
    first, second = (pd.DataFrame({"letter": list(letters) * 20}) for letters in ("bd", "abd"))
    model = RandomForestRegressor(5, warm_start=True).fit(first, [1, 2] * 20)
    model.set_params(n_estimators=10).fit(second, [9, 1, 2] * 20)
    assert model.categories_[0].tolist() == ["b", "d", "a"]
    assert model.predict(second[1:3]).tolist() == [1, 2]
    assert model.estimators_[-1].predict(second[:1]) == 9


def test_categories_that_matter_only_together():
    a, b = np.random.default_rng(0).integers(0, 40, (2, 20_000))
    X = pd.DataFrame({"a": a, "b": b}).astype("category")
    assert DecisionTreeClassifier(random_state=0).fit(X, (a + b) % 2).score(X, (a + b) % 2) > 0.99


@pytest.mark.parametrize("n_rows", [2, 40])
def test_categories_of_another_type_are_not_taken_for_unknown_ones(n_rows):
    X = pd.DataFrame({"zone": pd.Categorical([10, 20] * 20)})
    model = DecisionTreeClassifier().fit(X, [0, 1] * 20)
    assert model.predict(X[:n_rows].astype(str)).tolist() == [0, 1] * (n_rows // 2)


def test_few_rows_are_read_as_many_are():
    y = np.arange(40)
    dates = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40, unit="ns")})
    ids = pl.DataFrame({"id": [None, *(2**60 + y[1:] % 4).tolist()]})
    by_date, by_id = DecisionTreeRegressor().fit(dates, y), DecisionTreeRegressor(categorical_features=[0]).fit(ids, y)
    np.testing.assert_array_equal(by_date.predict(dates.to_numpy()[:3], check_input=False), y[:3])
    np.testing.assert_array_equal(by_id.predict(ids[:5]), by_id.predict(ids)[:5])
    assert by_id.get_n_leaves() == 5


def test_the_last_date_of_the_calendar():
    X = pd.DataFrame({"until": np.array(["2024-01-01", "9999-12-31"], "datetime64[us]")})
    assert DecisionTreeClassifier().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("b", [[0.0, 1.0], ["x", "y"]])
def test_arrow_tables_keep_their_names(b):
    table = pa.table({"a": [1.0, 1.0], "b": b})
    model = DecisionTreeClassifier().fit(table, [0, 1])
    assert model.predict(table).tolist() == [0, 1]
    with pytest.raises(ValueError, match="same order"):
        model.predict(table.select(["b", "a"]))


@pytest.mark.parametrize("n_new", [1, 80])
def test_categories_added_by_a_warm_start_are_missing_to_the_old_trees(n_new):
    X = pd.DataFrame({"kind": ["a", "b", "c", None] * 20})
    forest = RandomForestClassifier(5, warm_start=True, random_state=0).fit(X, X["kind"].isna())
    more = pd.DataFrame({"kind": [*X["kind"], *(f"new {number}" for number in range(n_new))]})
    expected = forest.predict_proba(more)
    forest.set_params(n_estimators=6).fit(more, more["kind"].isna())
    assert expected[-1, 1] == 1
    np.testing.assert_array_equal(np.mean([tree.predict_proba(more) for tree in forest[:5]], axis=0), expected)
    forest._check_loaded()
