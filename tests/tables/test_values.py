import unicodedata
from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from soop.tables import TableError, delimited

NAN = np.nan


@pytest.fixture
def column(read):
    def column(cells, separator=",", beside="w", **options):
        lines = [f"x{separator}other", *(f'"{cell}"{separator}"{beside}"' for cell in cells)]
        frame = read("\n".join(lines), header=1, encoding="utf-8", **options)
        return frame.x

    return column


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234,567", "12"], [1234567, 12]),
        (["3,14", "2"], [3.14, 2]),
        (["1.234,5", "1.000"], [1234.5, 1000]),
        (["1,234.5", "1,000"], [1234.5, 1000]),
        (["1\u00a0234,5", "7"], [1234.5, 7]),
        (["12,34,567", "1'000"], [1234567, 1000]),
        (["-.6", "5.", "+2", "1e-3"], [-0.6, 5, 2, 0.001]),
        (["$4.99", "-$1,200", "$-3", "5"], [4.99, -1200, -3, 5]),
        (["\\1,200", "-\\300"], [1200, -300]),
        (["12%", "7.5 %", "0"], [12, 7.5, 0]),
        (["(30)", "4-", "\u22122"], [-30, -4, -2]),
        (["2015년", "2016년"], [2015, 2016]),
        (["70 kg", "65kg"], [70, 65]),
        (["\uff11\uff12", "3"], [12, 3]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["43,550", "836"], [43550, 836]),
        (["2.5", "3,14"], [2.5, 3.14]),
        (["inf", "-Infinity", "1"], [np.inf, -np.inf, 1]),
        (["", " ", "NA", "n/a", "?", "#N/A", "#DIV/0!", "NaN", "1"], [NAN] * 8 + [1]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
    ],
)
def test_numbers(column, cells, numbers):
    assert column(cells).dtype.kind in "if"
    assert_array_equal(column(cells), numbers)


def test_a_lone_group_follows_the_file_or_is_questioned(column):
    cells = ["1,234", "5,678"]
    assert column(cells, beside="2.5").tolist() == [1234, 5678]
    assert column(cells, beside="2,5").tolist() == [1.234, 5.678]
    assert column(["1.234", "5.678"], ";", beside="2,5").tolist() == [1234, 5678]
    with pytest.raises(TableError, match=r"line 2: '1,234' in 'x' can be 1234 or 1.234; give --decimal point or"):
        column(cells)
    with pytest.raises(TableError, match="--decimal"):
        column(["1.234", "5.678"], ";")
    assert column(cells, decimal="point").tolist() == [1234, 5678]
    assert column(cells, decimal="comma").tolist() == [1.234, 5.678]


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "NA", "yes", "no"],
        ["01", "02", "10"],
        ["007", "12"],
        ["1" * 23, "2" * 23],
        ["+821012345678", "+821087654321"],
        ["3B", "4B"],
        ["5 kg", "7 lb"],
        ["12%", "0.12"],
        ["1.2.10", "1.3.11"],
        ["2017.3/4", "2018.1/4"],
        ["0x1F", "12"],
        ["A", "a", "Aa", "AA", "aa"],
    ],
)
def test_text_stays_as_typed(column, cells):
    assert column(cells).tolist() == cells


@pytest.mark.parametrize(("first", "second"), [("", " kg"), (" kg", " lb"), ("%", "")])
def test_numbers_in_mixed_units_stay_text_with_a_note(read, first, second):
    rows = [
        f"{i}{first if i % 2 else second},{i % 3 + 1}{('st', 'nd', 'rd')[i % 3]},{i} Elm Street\n" for i in range(1, 41)
    ]
    frame = read("size,place,address\n" + "".join(rows) + "NA,1st,2 Elm Street\n")
    assert frame["size"][1] == f"2{second}"
    (note,) = frame.attrs["notes"]
    assert f"'size' stays text, since its numbers are not all in one unit: '1{first}' and '2{second}'" in note


@pytest.mark.parametrize("large", [False, True])
def test_every_row_decides_the_type(read, monkeypatch, large):
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0 if large else 2**40)
    start = "a,b,c,d,e\n1,1,NA,NA,1.5\n" + "1,1,2.5,x,1.5\n" * 3000
    frame = read(start + "1.7,007,3.5,x,1.5\n")
    assert frame.iloc[-1].tolist() == [1.7, "007", 3.5, "x", 1.5]
    assert np.isnan(frame.c[0])
    assert frame.d[0] == "NA"
    frame = read(start + "1,1,n/a,x,about 2\n")
    assert np.isnan(frame.c.iloc[-1])
    assert frame.e.iloc[[0, -1]].tolist() == ["1.5", "about 2"]
    assert "'about 2' on line 3,003" in frame.attrs["notes"][0]


def test_more_missing_values(column):
    assert_array_equal(column(["-200", "-200,0", "1,5", "unknown"], na=[-200, "unknown"]), [NAN, NAN, 1.5, NAN])
    assert column(["red", "?", "unknown"], na="unknown").isna().tolist() == [False, True, True]
    assert column(["1.50", "2"], as_typed=["X"]).tolist() == ["1.50", "2"]


def test_spellings_are_returned_as_typed(column):
    cells = ["Polish", "polish", "Turkey", "turkey", "Turkey", "서울", unicodedata.normalize("NFD", "서울")] * 3
    assert column(cells).tolist() == cells


@pytest.mark.parametrize(("extreme", "named"), [(-200, True), (-999, True), (9999, True), (0, False), (100, False)])
def test_sentinel_values_are_named(read, extreme, named):
    values = [*range(20, 95), *[extreme] * 8]
    frame = read("x,y\n" + "".join(f"{value},a\n" for value in values))
    assert frame.x.tolist() == values
    assert (f"--na {extreme}" in " ".join(frame.attrs["notes"])) == named


@pytest.mark.parametrize(
    "cells",
    [
        ["2023-01-02", "2023-12-25"],
        ["2023/1/2", "2023/12/25"],
        ["2023. 1. 2.", "2023. 12. 25."],
        ["2023년 1월 2일", "2023년 12월 25일"],
        ["02/01/2023", "25/12/2023"],
        ["2.1.2023", "25.12.2023"],
        ["1/2/2023", "12/25/2023"],
        ["02/01/23", "25/12/23"],
        ["2 Jan 2023", "25-Dec-23"],
        ["January 2, 2023", "Mon, Dec 25th 2023"],
        ["\t2023-01-02", "25/12/2023"],
        ["2023-01-02T09:00:00+09:00", "2023-12-24T20:30:00-03:30"],
    ],
)
def test_dates(column, cells):
    assert column([*cells, "NA"]).tolist() == [pd.Timestamp(2023, 1, 2), pd.Timestamp(2023, 12, 25), pd.NaT]


@pytest.mark.parametrize("cell", ["2023-12-25 15:04:05", "12/25/2023 3:04:05 PM", "2023. 12. 25. 오후 3:04:05"])
def test_times(column, cell):
    assert column([cell]).tolist() == [pd.Timestamp(2023, 12, 25, 15, 4, 5)]


@pytest.mark.parametrize(
    "years",
    [[1945, 1938, 1949], [1945, 1967, 1988, 2001], [1999, 2015], [date.today().year + step for step in (-1, 0, 1)]],
)
def test_two_digit_years_lie_in_the_future_only_if_the_column_runs_on_into_it(column, years):
    assert column([f"13-Mar-{year % 100:02}" for year in years]).dt.year.tolist() == years


@pytest.mark.parametrize("spelling", [str, str.upper, str.lower])
def test_booleans(column, spelling):
    cells = [spelling("True"), spelling("False")]
    assert_array_equal(column(cells), np.array([True, False]), strict=True)
    assert column([*cells, "", "NA"]).tolist() == [True, False, None, None]


def test_months(column):
    assert column(["Jan-23", "Dec-99"]).tolist() == [pd.Timestamp(2023, 1, 1), pd.Timestamp(1999, 12, 1)]


def test_an_open_order_is_questioned(column):
    cells = ["01/01/2024", "01/02/2024"]
    with pytest.raises(TableError, match=r"line 3: '01/02/2024' .* 2024-02-01 or 2024-01-02; give --dates day-first"):
        column(cells)
    assert column(cells, dates="month-first")[1] == pd.Timestamp(2024, 1, 2)
    assert column(cells, beside="25/12/2023")[1] == pd.Timestamp(2024, 2, 1)
    with pytest.raises(TableError, match="year-first"):
        column(["23.12.25", "24.01.02"])
    with pytest.raises(TableError, match=r"mixes two styles, '25/12/2023' on line 2 and '12/25/2023' on line 3"):
        column(["25/12/2023", "12/25/2023"])
    assert column(["30/02/2023", "31/04/2023"]).tolist() == ["30/02/2023", "31/04/2023"]


def test_random_values_come_back(column):
    generator = np.random.default_rng(0)
    numbers = np.round(generator.normal(size=300) * 10.0 ** generator.integers(0, 8, 300), 2)
    for marks in (",.", ".,", " ,", "'."):
        assert_array_equal(column([f"{x:,.2f}".translate(str.maketrans(",.", marks)) for x in numbers]), numbers)
    times = pd.to_datetime(generator.integers(-(10**9), 2 * 10**9, 300), unit="s")
    for form in ("%d/%m/%Y %H:%M:%S", "%m-%d-%Y %I:%M:%S %p", "%Y.%m.%d %H:%M:%S", "%B %d, %Y %H:%M:%S"):
        assert column(times.strftime(form)).tolist() == times.tolist()
