"""Numbers stored as text, and the checks of new rows, which are the same for a schema and for the column encoder."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from soop.columns.encoder import ColumnEncoder
from soop.columns.errors import ColumnError, ColumnWarning
from soop.columns.schema import learn_schema
from soop.ensemble import HistGradientBoostingRegressor
from soop.linear_model import Ridge
from soop.tree import DecisionTreeRegressor

RANDOM = np.random.default_rng(0)
NUMBERS = pd.DataFrame({"a": RANDOM.normal(size=60), "b": RANDOM.integers(0, 50, 60), "c": RANDOM.random(60) < 0.5})
Y = NUMBERS.to_numpy(float) @ [3, 0.1, 1]
DAYS = pd.date_range("2024-01-01", periods=30)
AS_TEXT = {
    "pandas": lambda X: X.astype(str),
    "objects": lambda X: X.astype(str).astype(object),
    "polars": lambda X: pl.from_pandas(X).cast(pl.String),
    "object array": lambda X: X.astype(str).to_numpy(object),
    "string array": lambda X: X.to_numpy(object).astype(str),
}


@pytest.fixture(params=["schema", "encoder"])
def fitted(request):
    """Fit to one column, and return the function that encodes another."""

    def fitted(column):
        frame = pd.DataFrame({"x": column})
        encode = (
            learn_schema(frame, "from_dtype").encode
            if request.param == "schema"
            else ColumnEncoder().fit(frame).transform
        )
        return lambda new: encode(pd.DataFrame({"x": new}))

    return fitted


@pytest.mark.parametrize("form", AS_TEXT)
@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(random_state=0), HistGradientBoostingRegressor(max_iter=3), Ridge()]
)
def test_numbers_stored_as_text_are_numbers(model, form):
    text = AS_TEXT[form](NUMBERS)
    assert_allclose(clone(model).fit(text, Y).predict(text), clone(model).fit(NUMBERS, Y).predict(NUMBERS))


@pytest.mark.parametrize("blank", ["", " ", "nan", "None", "<NA>", None])
def test_blanks_among_numbers_are_missing(fitted, blank):
    cells = ["29.85", blank, "1889.5"]
    assert_array_equal(fitted(cells)(cells)[:, 0], [29.85, np.nan, 1889.5])
    model = DecisionTreeRegressor().fit(np.array(cells, object)[:, None], [1, 2, 3])
    assert model.predict([[np.nan]]) == 2


def test_codes_and_the_category_dtype_stay_categories():
    frame = pd.DataFrame({"code": ["007", "12"], "declared": pd.Categorical(["1", "2"]), "number": ["7", "12"]})
    assert learn_schema(frame, "from_dtype").is_categorical.tolist() == [True, True, False]


@pytest.mark.parametrize("n_copies", [1, 20])
def test_booleans_match_ones_and_zeros(fitted, n_copies):
    forms = [[True, False], [1, 0], [1.0, 0.0], ["True", "False"], ["TRUE", "FALSE"], ["1", "0"]]
    for training in forms:
        encode = fitted(training * 10)
        for new in forms:
            assert_array_equal(encode(new * n_copies), encode(training * n_copies))


def test_words_among_numbers_are_an_error(fitted):
    with pytest.raises(ColumnError, match=r"'x' must hold numbers.*'many' on row 1"):
        fitted([1.5, 2.5])(["3", "many"])
    with pytest.raises(ValueError, match="'many' in column 'b'"):
        Ridge().fit(NUMBERS, Y).predict(NUMBERS.assign(b="many"))


@pytest.mark.filterwarnings("ignore::soop.columns.errors.ColumnWarning")
def test_words_are_missing_where_training_had_some(fitted):
    assert np.isnan(fitted(["unknown", *map(str, NUMBERS.a)])(["unknown"]))


def test_many_unseen_categories_are_a_warning(fitted):
    with pytest.warns(ColumnWarning, match="75% of the values of 'x' were not seen.*'Lima'"):
        fitted(["Oslo", "Rome"] * 5)(["Lima", "Lima", "Baku", "Oslo", None])


def test_dates_in_another_form_are_the_same_instants_or_give_a_message(fitted):
    day_first, iso = fitted(DAYS.strftime("%d/%m/%Y")), fitted(DAYS)
    for form in (DAYS, DAYS.date, DAYS.as_unit("s"), DAYS.strftime("%Y-%m-%d"), DAYS.strftime("%Y%m%d").astype(int)):
        assert_array_equal(day_first(form), iso(DAYS))
        assert_array_equal(iso(form), iso(DAYS))
    assert_array_equal(day_first(["02/01/2024"]), iso(DAYS[1:2]))
    with pytest.raises(ColumnError, match="were day-first in training"):
        day_first(DAYS.strftime("%m/%d/%Y"))
    with pytest.raises(ColumnError, match="order of day and month"):
        iso(["02/01/2024"])
    with pytest.raises(ColumnError, match="must hold dates"):
        iso(DAYS.astype("int64"))
    with pytest.warns(ColumnWarning, match="no time zone in training"):
        iso(DAYS.tz_localize("Asia/Seoul"))


def test_two_digit_years_are_read_in_the_century_of_the_training_dates(fitted):
    encode = fitted(["13-Mar-45", "14-Mar-38", "15-Mar-49"])
    assert_array_equal(encode(["13-Mar-44"]), encode(pd.to_datetime(["1944-03-13"])))


@pytest.mark.parametrize("model", [DecisionTreeRegressor(), Ridge(), ColumnEncoder()])
def test_records_are_rows(model):
    X = NUMBERS.assign(c=NUMBERS.c.map({True: "yes", False: "no"})) if not isinstance(model, Ridge) else NUMBERS
    predict = getattr(clone(model).fit(X, Y), "transform" if isinstance(model, ColumnEncoder) else "predict")
    expected, reordered = predict(X[:3]), X.iloc[:3, ::-1]
    for several in (reordered.to_dict("records"), reordered.to_dict("list")):
        assert_allclose(predict(several), expected)
    for one in (reordered.iloc[0], reordered.iloc[0].to_dict()):
        assert_allclose(predict(one), expected[:1])


def test_only_a_rare_spelling_joins_a_common_one():
    cells = ["Polish"] * 20 + ["polish"] * 15 + ["Czech"] * 20 + ["czech"]
    assert ColumnEncoder().fit(pd.DataFrame({"x": cells})).features_[0].terms == ["Czech", "Polish", "polish"]
