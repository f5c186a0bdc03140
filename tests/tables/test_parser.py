"""The parser's kernels against `float`, regular expressions and a slow reader."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from soop.columns.arrow import trim
from soop.columns.formats import MISSING_VALUES, mask_missing
from soop.columns.numbers import PLAIN_NUMBER, SURELY_DECIMAL_POINT
from soop.tables import csv_parser, delimited, read_table
from soop.tables.csv_parser import parse_table

seeded = settings(derandomize=True, deadline=None, max_examples=300, suppress_health_check=[HealthCheck.too_slow])


def converted(rows, missing=()):
    names = [str(index) for index in range(len(rows[0]))]
    text = "\n".join(map(",".join, rows)).encode()
    return parse_table(text, 0, ",", names, len(names), set(names), missing).table.columns


def test_decimals_are_the_nearest_floats():
    random = np.random.default_rng(0)
    values = (random.normal(size=20_000) * 10.0 ** random.integers(-250, 250, 20_000)).tolist()
    values = [value for value in values if not 1e12 < abs(value) < 1e24]  # there, 18 digits can be an exact tie
    cells = [*map(repr, values), *map(repr, random.random(20_000).tolist())]
    cells += [f"{value:.{index % 16}f}" for index, value in enumerate(random.normal(size=20_000) * 20)]
    cells += [f"{(Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2:.17e}" for value in values[:5000]]
    (column,) = converted([[cell] for cell in ["0.5", *cells]])
    assert column.to_pylist() == [0.5, *map(float, cells)]


@pytest.mark.parametrize(
    "cell", ["9007199254740993.0", "1e400", "1e-320", "0.12345678901234567890123", "1e" + "9" * 30]
)
def test_a_number_that_is_hard_to_round_is_left_as_text(cell):
    assert converted([["0.5"], [cell]])[0].to_pylist() == ["0.5", cell]


@seeded
@given(
    st.lists(
        st.from_regex(r"[-+]?[019]{0,9}\.?[05]{0,4}([eE][-+]?\d?)?|NA|N|x", fullmatch=True), min_size=1, max_size=3
    )
)
def test_a_column_is_converted_only_if_it_can_be_read_in_one_way(cells):
    column, _ = converted([[cell, "x"] for cell in cells], missing=["NA"])
    present = [cell for cell in cells if cell not in ("", "NA")]
    if present and all(re.fullmatch(r"-?(0|[1-9][0-9]*)", cell) for cell in present):
        assert column.type == pa.int64()
    elif all(map(PLAIN_NUMBER.fullmatch, present)) and any(map(SURELY_DECIMAL_POINT.fullmatch, present)):
        assert column.type == pa.float64()
    else:
        assert column.to_pylist() == cells
        return
    assert column.to_pylist() == [float(cell) if cell in present else None for cell in cells]


def slow_rows(text):
    cell = re.compile(r'(?: *"((?:[^"]|"")*+)" *|([^,\r\n]*))(,|\r\n?|\n|\Z)')
    rows, position = [], 0
    while position < len(text):
        line, cells, end = len(re.findall(r"\r\n?|\n", text[:position])), [], ","
        while end == ",":
            found = cell.match(text, position)
            cells.append(found[2] if found[1] is None else re.sub(r"\r\n?", "\n", found[1].replace('""', '"')))
            end, position = found[3], found.end()
        rows.append((line, cells))
    return rows


@seeded
@given(
    st.lists(st.sampled_from([*'"",,\n\r a한', "\r\n", "b" * 40]), max_size=40).map("".join),
    st.sampled_from([1, 7, 999]),
)
def test_any_text_gives_the_rows_of_a_slow_reader_wherever_it_is_cut(text, block_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_parser, "_BLOCK_BYTES", block_bytes)
        patch.setattr(csv_parser, "_BYTES_PER_COLUMN", 0)
        found = csv_parser.parse_rows(text.encode(), ",")
    assert [(row.line - 1, row.cells) for row in found] == slow_rows(text)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,2.5\nNA,NA\n,NA\n,\n3,4.5\n",
        "land,2019,2020\nx,1,2.5\ny,3,4.5\nland,2019,2020\nz,5,6.5\n",
        "a,b\n" + "1,2.5\n" * 50 + "007,x\n",
        "a,b,c\n" + "x,1,2.5\n" * 9 + "*new,NA,NA\n",
        "a,b,c\n" + "x,1,2.5\n" * 9 + "\nNew York,NA,\n",
        "a,b,c\n" + "1,2,3\n" * 9 + "NA,18,27\n",
    ],
)
@pytest.mark.filterwarnings("ignore::soop.tables.TableWarning")
def test_converting_numbers_early_changes_no_row(tmp_path, monkeypatch, text):
    (path := tmp_path / "table.csv").write_text(text)
    expected = read_table(path)
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    monkeypatch.setattr(csv_parser, "_BLOCK_BYTES", 32)
    monkeypatch.setattr(csv_parser, "_BYTES_PER_COLUMN", 0)
    pd.testing.assert_frame_equal(read_table(path), expected)


@pytest.mark.parametrize("large_bytes", [0, delimited.LARGE_BYTES])
@pytest.mark.parametrize(("header", "row"), [("0,1", "0,1"), ("0,1", "0.0,1.0"), ("1,2", "1,2")])
def test_a_record_that_equals_the_numbers_of_the_columns_is_kept(tmp_path, monkeypatch, large_bytes, header, row):
    (path := tmp_path / "table.csv").write_text("\n".join([header, *["1,0", row, "2,1"] * 3]))
    monkeypatch.setattr(delimited, "LARGE_BYTES", large_bytes)
    assert len(read_table(path, header=1)) == 9


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("odd", ["None", "Nome", "", None, "…", " a", "a\t", "a\u3000", "\ufeffa", "각"])
def test_one_padded_or_missing_cell_is_found_in_a_long_column(kind, odd):
    cells = ["word"] * 4000 + [odd]
    expected = [None if cell is None or trim(cell) in MISSING_VALUES else trim(cell) for cell in cells]
    assert mask_missing(pa.chunked_array([pa.array(cells, kind)[5:]]), MISSING_VALUES).to_pylist() == expected[5:]
