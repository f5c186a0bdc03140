"""A table saved in any mixture of everyday forms equals its clean twin, and a damaged one is refused with its cause."""

import csv
import gzip
import io
import re
import tempfile
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest

from soop.columns.encoder import ColumnEncoder
from soop.tables import TableError, TableWarning, csv_parser, delimited, read_table
from soop.tables.options import Options
from soop.tables.reading import read_cells
from soop.tables.values import type_cells
from tests.tables.dialects import NAMES, NUMBERS, Style, number_text, pick, random_columns, random_style, twin, typed
from tests.tables.workbooks import serial, write_workbook

TITLES = ["Sales by region", "2023 annual survey, final", "Exported on 2024-03-05", "월별 판매 현황", "Unit: 1,000"]
FOOTNOTES = ["Source: the statistics office", "* provisional figures", "※ 자료: 통계청", "Note: rounded, see above"]
NOISE = [*',,,;;\t|""\n\n\n\r  .-0011279', "a", "NA", "1e5", "%", "$", "(", ")", "/", ":", "한", "é", "\0", "Total"]


def check_text_file(random):
    language = pick(random, list(NAMES))
    columns, style = random_columns(random, language), random_style(random, language)
    rows, n_reported = surrounded(random, columns, style)
    # Only semicolons cast doubt on the point in 1.234.
    separator = ";" if style.thousands == "." else pick(random, ",,;\t|")
    content, encoding = encoded(random, written(random, rows, separator))
    with saved(random, content) as path:
        frame = read_answering(path, style, encoding=None if encoding.startswith("utf") else encoding)
    assert_same(frame, columns, content)
    assert sum("left out" in note for note in frame.attrs["notes"]) >= min(n_reported, 1), content


def check_workbook(random):
    language = pick(random, list(NAMES))
    columns, style = random_columns(random, language), random_style(random, language)
    stored = [random.random() < 0.7 for _ in columns]
    rows, _ = surrounded(random, columns, style, stored)
    indent = [None] * pick(random, [0, 0, 1, 3])
    rows = [[]] * pick(random, [0, 0, 2]) + [indent + row for row in rows]
    with saved(random, b"") as path:
        frame = read_answering(write_workbook(path, data=rows), style)
    assert_same(frame, columns, rows)


def check_new_file_is_read_as_in_training(random):
    """Even a row or two, too few to show their own type, decimal mark or date order."""
    language = pick(random, list(NAMES))
    columns, style = random_columns(random, language), random_style(random, language)
    with saved(random, plainly(rows_of(columns, style))) as path:
        options = Options(encoding="utf-8", **style.answers())
        formats = type_cells(read_cells(path, options), options).formats
    kept = random.choice(len(columns[0].values), pick(random, [1, 2, 4]), replace=False)
    columns = [column._replace(values=[column.values[row] for row in kept]) for column in columns]
    rows = rows_of(columns, pick(random, [style, style, Style()]))
    if random.random() < 0.2:  # a spreadsheet has lost the dates' format
        for index, column in enumerate(columns):
            for row, value in zip(rows[1:], column.values, strict=True) if column.kind in ("date", "moment") else ():
                row[index] = repr(serial(value)).removesuffix(".0") if value else ""
    if style.decimal == "," and rows != rows_of(columns, style):
        return  # 1.234 would be open, were it saved in two locales
    with saved(random, content := plainly(rows)) as path:
        cells = read_cells(path, Options(encoding="utf-8"), [c.name for c in columns if c.kind not in NUMBERS])
        frame = answering(lambda **given: type_cells(cells, Options(**given), formats), style).table.to_pandas()
    assert_same(frame, columns, content)


def check_uneven_row_is_refused_by_line(random):
    columns = [column for column in random_columns(random, "english") if column.kind != "prose"]
    rows = rows_of(columns, Style())
    if len(columns) < 3 or len(rows) < 8:
        return
    line = random.integers(2, len(rows))
    rows[line - 1] = [*rows[line - 1], "7"] if random.random() < 0.5 else [cell or "7" for cell in rows[line - 1][1:]]
    with saved(random, plainly(rows)) as path, pytest.raises(TableError, match=f"line {line} has .*--ragged"):
        read_table(path, encoding="utf-8")


def check_stray_quote_swallows_no_row(random):
    columns = [column for column in random_columns(random, "korean") if column.kind != "prose"]
    lines = plainly(rows_of(columns, Style()), "\t").decode().splitlines()
    for line in random.choice(range(1, len(lines)), pick(random, [1, 2]), replace=False):
        cells = lines[line].split("\t")
        cells[index] = '"' + (cells[index := random.integers(len(cells))] or "x")
        lines[line] = "\t".join(cells)
    with saved(random, "\n".join([*lines, ""]).encode()) as path:
        assert len(read_table(path, no_header=True, separator="tab")) == len(lines), lines


def check_damaged_bytes(random):
    """A checksum must notice the damage; anything else must at least not crash."""
    columns = random_columns(random, pick(random, list(NAMES)))
    rows, container = rows_of(columns, Style()), pick(random, ["csv", "gzip", "xlsx", "parquet"])
    with saved(random, plainly(rows)) as path:
        if container == "gzip":
            path.write_bytes(gzip.compress(plainly(rows), mtime=0))
        elif container == "xlsx":
            write_workbook(path, data=rows)
        elif container == "parquet":
            twin(columns).to_parquet(path)
        content = bytearray(path.read_bytes())
        for place in random.integers(4, len(content), pick(random, [0, 1, 1, 5])):
            content[place] = random.integers(256)
        path.write_bytes(content[: random.integers(4, len(content)) if random.random() < 0.3 else None])
        with suppress(TableError):
            frame = read_table(path, encoding="utf-8")
            if container == "gzip":
                assert_same(frame, columns, content)


def check_noise(random):
    """Whatever is read can be encoded."""
    width, separator = random.integers(1, 5), pick(random, ",;\t")
    alphabet = [pick(random, NOISE) for _ in range(pick(random, [3, 6, 20]))]
    rows = [
        separator.join("".join(pick(random, alphabet) for _ in range(random.integers(4))) for _ in range(width))
        for _ in range(pick(random, [0, 1, 3, 12]))
    ]
    content = "\n".join([separator.join("abcd"[:width])] * (random.random() < 0.8) + rows).encode()
    options = pick(random, [{}, {}, {"no_header": True}, {"header": 1}, {"ragged": "pad"}, {"ragged": "skip"}])
    with saved(random, content) as path:
        try:
            frame = read_table(path, **options)
        except TableError:
            return
    try:
        assert len(ColumnEncoder(output="scaled").fit_transform(frame)) == len(frame)
    except ValueError as error:
        if not re.search("no column is left|needs two rows", str(error)):
            raise


def check_parser_against_the_csv_module(random):
    separator = pick(random, ",;")
    rows = [
        ["".join(pick(random, NOISE) for _ in range(random.integers(4))).replace("\r", "") for _ in range(width)]
        for width in random.integers(2, 5, pick(random, [1, 4, 12]))
    ]
    content = plainly(rows, separator, pick(random, [csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    reader, lines = csv.reader(io.StringIO(content.decode(), newline=""), delimiter=separator), [1]
    lines += [reader.line_num + 1 for _ in reader]
    assert csv_parser.parse_rows(content, separator) == list(zip(lines, rows, strict=False)), content
    with saved(random, content):
        parsed = csv_parser.parse_table(content, 0, separator, ["a", "b", "c"], 3)
    assert (parsed.lines + 1).tolist() == lines, content
    assert [list(row.values()) for row in parsed.table.to_pylist()] == [[*row, ""][:3] for row in rows], content


def rows_of(columns, style, stored=None):
    """The names and the cells; in the `stored` columns of a workbook, the values."""
    cells = [
        column.values if stored and stored[index] else typed(column, style) for index, column in enumerate(columns)
    ]
    return [[column.name for column in columns], *map(list, zip(*cells, strict=True))]


def surrounded(random, columns, style, stored=None):
    """The rows amid titles, units, totals, footnotes and empty space, and how many must be reported as left out."""
    header, *body = rows_of(columns, style, stored)
    width, n_rows, notes = len(header), len(body), []
    numeric = [column.kind in NUMBERS for column in columns]
    if random.random() < 0.1 and n_rows > 7:
        body.insert(random.integers(3, n_rows - 2), header)
    if random.random() < 0.15 and not numeric[0] and n_rows > 4:
        sums = [round(sum(filter(None, c.values)), 4) if c.kind in NUMBERS else None for c in columns]
        cells = ["" if x is None else number_text(x, c.kind, style) for x, c in zip(sums, columns, strict=True)]
        cells = [x if stored and stored[index] else cells[index] for index, x in enumerate(sums)]
        body.append([pick(random, ["Total", "합계", "Grand total"]), *cells[1:]])
    if random.random() < 0.1 and n_rows > 4:
        body.insert(0, [pick(random, ["(kg)", "[cm]", "(명)"]) if is_number else "" for is_number in numeric])
    if random.random() < 0.15:
        notes = [[""]] * random.integers(2) + [[pick(random, FOOTNOTES)]]
    n_reported = len(body) - n_rows + bool(notes)
    for _ in range(pick(random, [0, 0, 0, 1, 3])):
        body.insert(random.integers(1, len(body) + 1), [""] * pick(random, [0, width]))
    titles = [[pick(random, TITLES)] for _ in range(pick(random, [0, 0, 0, 1, 2]))]
    rows = [*titles, *[[]] * (bool(titles) and random.integers(2)), header, *body, *notes]
    if random.random() < 0.5:  # a spreadsheet saves a rectangle
        width += pick(random, [0, 0, 2])
        rows = [row + [""] * (width - len(row)) for row in rows]
    return rows, n_reported


def written(random, rows, separator):
    end = pick(random, ["\n", "\r\n", "\r\n", "\r"])
    if random.random() < 0.15:
        rows = [[cell and pick(random, [" {}", "{}  "]).format(cell) for cell in row] for row in rows]
    text = plainly(rows, separator, pick(random, [csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])).decode()
    text = f"sep={separator}\n" * (random.random() < 0.05) + text
    return (text.removesuffix("\n") if random.random() < 0.2 else text).replace("\n", end)


def plainly(rows, separator=",", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", quoting=quoting).writerows(rows)
    return text.getvalue().encode()


def encoded(random, text):
    encoding = pick(random, ["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp949", "cp1252"])
    try:
        content = text.encode(encoding)
    except UnicodeEncodeError:
        content, encoding = text.encode(), "utf-8"
    return gzip.compress(content, mtime=0) if random.random() < 0.1 else content, encoding


@contextmanager
def saved(random, content):
    """Most files are read in some of the ways of large ones."""
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore", category=TableWarning),
        patch.object(delimited, "LARGE_BYTES", pick(random, [0, delimited.LARGE_BYTES])),
        patch.multiple(csv_parser, _BLOCK_BYTES=pick(random, [9, 300, 2**22]), _BYTES_PER_COLUMN=0),
    ):
        Path(folder, "table").write_bytes(content)
        yield Path(folder, "table")


def answering(read, style):
    """The result once each question has been answered with the option that it names."""
    options = {}
    while True:
        try:
            return read(**options)
        except TableError as error:
            asked = re.search(r"; give --(decimal|dates) ", str(error))
            if not asked or asked[1] in options:
                raise
            options[asked[1]] = style.answers()[asked[1]]


def read_answering(path, style, **given):
    return answering(lambda **options: read_table(path, **given, **options), style)


def assert_same(frame, columns, content):
    about = f"{content!r:.1500}\n{frame.attrs}"
    assert frame.columns.tolist() == [column.name for column in columns], about
    for name, kind, values in columns:
        found = frame[name].dt.round("s") if frame[name].dtype.kind == "M" else frame[name]
        assert [None if pd.isna(cell) else cell for cell in found] == values, f"{name}, {kind}: {found[:9]}\n{about}"
