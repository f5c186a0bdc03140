"""An ordinary file gives the same table as its clean copy; an ambiguous one names its line and an option."""

import bz2
import csv
import gzip
import io
import lzma
import os
import random
import tarfile
import threading
import zipfile
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from soop import read_table
from soop.runtime import memory
from soop.tables import TableError, TableWarning, delimited, options

HEADER = ["name", "city", "age", "score"]
ROWS = [[f"Kim, {chr(65 + i)}", ["Seoul", "Busan", "Jeju"][i % 3], 20 + i * 7 % 31, 1.25 + i] for i in range(12)]
TWIN = pd.DataFrame(ROWS, columns=HEADER)


def text_of(rows, separator=",", end="\n", **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator=end, **dialect).writerows(rows)
    return out.getvalue()


def zipped(**members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name.replace("_", "."), content)
    return out.getvalue()


CLEAN = text_of([HEADER, *ROWS])
BODY = text_of(ROWS)
SAME = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 4).replace("5.25\n", "5.25\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": text_of([HEADER, *ROWS], ";"),
    "decimal commas": text_of([HEADER, *ROWS], ";").replace(".", ","),
    "tabs": text_of([HEADER, *ROWS], "\t"),
    "bars": text_of([HEADER, *ROWS], "|"),
    "all quoted": text_of([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstandard": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(table_csv=CLEAN, readme_txt="About", _hidden_csv="x"),
    "zipped Parquet": zipped(table_parquet=TWIN.to_parquet()),
    "sep line": "sep=;\n" + text_of([HEADER, *ROWS], ";"),
    "title": "Scores by city\n\n" + CLEAN,
    "padded title": "Scores by city,,,\n,,,\n" + CLEAN,
    "comments": "# made by Lee, Kim, Park, Choi\n# in years, points, and so, on\n" + CLEAN,
    "spaces": text_of([HEADER, *ROWS], " ").replace('" ', '"    '),
    "export details": "Exported by,Lee\nRows,12\n\n" + CLEAN,
    "group names": "Person,,Result,\n" + CLEAN,
    "empty rows": CLEAN.replace("3.25\n", "3.25\n\n,,,\n   \n") + ",,,\n,,,\n\n",
    "empty line after every row": CLEAN.replace("\n", "\r\r\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "separator after data rows only": ",".join(HEADER) + "\n" + BODY.replace("\n", ",\n"),
    "stray commas after semicolons": text_of([HEADER, *ROWS], ";").replace("\n", ";;,,\n"),
    "padding": text_of([[f" {cell} " for cell in row] for row in [HEADER, *ROWS]]),
    "space after separators": CLEAN.replace('",', '", ').replace("name,", "name, "),
}
REPORTED = {
    "totals": (CLEAN + f"Total,,{TWIN.age.sum()},{TWIN.score.sum()}\n", "line 14 as a total"),
    "unlabelled totals": (CLEAN + f",,{TWIN.age.sum()},{TWIN.score.sum()}\n", "line 14 as a total"),
    "totals first": (text_of([HEADER, ["합계", "", TWIN.age.sum(), TWIN.score.sum()], *ROWS]), "line 2 as a total"),
    "units": (text_of([HEADER, ["", "", "years", "points"], *ROWS]), "line 2"),
    "footnote": (CLEAN + "\nSource: a survey\n", "line 15"),
    "padded footnote": (CLEAN + "* provisional,,,\n", "line 14 as a footnote"),
    "repeated header": (text_of([HEADER, *ROWS[:5], HEADER, *ROWS[5:]]), "line 7 as a repeat of the header"),
}


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(delimited, "LARGE_BYTES", 0)


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("form", SAME)
def test_same_table(read, form):
    assert_frame_equal(read(SAME[form]), TWIN)


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("form", REPORTED)
def test_rows_that_are_not_data_are_left_out_and_reported(read, form):
    content, note = REPORTED[form]
    frame = read(content)
    assert_frame_equal(frame, TWIN)
    assert note in " ".join(frame.attrs["notes"])


def test_notes_are_warnings_and_rows_can_be_kept(read, tmp_path):
    path = tmp_path / "totals.csv"
    path.write_text(REPORTED["totals"][0])
    with pytest.warns(TableWarning, match="as a total"):
        read_table(path)
    assert len(read(path, keep_rows=True)) == 13


@pytest.mark.parametrize(
    "last",
    [
        "Total,Paris,31,4.5",
        "Lee,,,",
        "Average,Seoul,25,3.5",
        "Total,,9000,800.5",
        "A firm with a very long name indeed,,,",
        "#1 Plumbing,,,",
    ],
)
def test_a_last_row_of_data_stays(read, last):
    assert len(read(f"{CLEAN}{last}\n")) == 13


def test_a_short_last_row_is_questioned(read):
    with pytest.raises(TableError, match="line 14 has 1 cell for 4 columns"):
        read(f"{CLEAN}A firm with a very long name indeed\n")


def test_a_first_row_of_words_stays(read):
    frame = read("age,income,city\nunknown,refused,Paris\n" + "".join(f"{20 + i},{i}00,Oslo\n" for i in range(9)))
    assert frame.iloc[0].tolist() == ["unknown", "refused", "Paris"]


@pytest.mark.parametrize("years", ["2019,2019,2020,2020", "2019,,2020,"])
def test_repeated_years_above_a_second_header_row(read, years):
    frame = read(f"region,{years}\nregion,men,women,men,women\nSeoul,5,6,7,8\nBusan,1,2,3,4\nJeju,2,9,4,1\n")
    assert frame.columns.tolist() == ["region", "2019 men", "2019 women", "2020 men", "2020 women"]
    assert frame["2020 men"].tolist() == [7, 3, 4]


@pytest.mark.parametrize("above", [False, True])
def test_subtotals_that_add_up_are_left_out(read, above):
    rows = []
    for run in (ROWS[:5], ROWS[5:6], ROWS[6:]):
        subtotal = ["소계", "", sum(row[2] for row in run), sum(row[3] for row in run)]
        rows += [subtotal, *run] if above else [*run, subtotal]
    total = ["합계", "", TWIN.age.sum(), TWIN.score.sum()]
    frame = read(text_of([HEADER, *([total, *rows] if above else [*rows, total])]))
    assert_frame_equal(frame, TWIN)
    assert "and 2 more as a subtotal" in frame.attrs["notes"][0]


def test_other_subtotals_are_named(read):
    frame = read(text_of([HEADER, *ROWS[:5], ["소계", "", 100, 9.5], *ROWS[5:]]))
    assert "'소계' in 'name', from line 7" in frame.attrs["notes"][0]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *((name, ["서울특별시 종로구", "부산광역시 해운대구"]) for name in ("utf-8", "utf-8-sig", "utf-16", "cp949")),
        ("cp1252", ["Zürich café", "Málaga señor"]),
    ],
)
def test_encodings(read, encoding, words):
    rows = [[words[i % 2], i] for i in range(20)]
    frame = read(text_of([["place", "n"], *rows]).encode(encoding))
    assert frame.to_numpy().tolist() == rows
    assert frame.attrs["encoding"] == encoding


@pytest.mark.parametrize("word", ["€", "Łódź", "charset=cp1252 é"])
def test_utf8_that_other_encodings_can_read_too(read, word):
    rows = [[4.0, "red"], [86.0, "red"], [-77.0, "blue"], [64.0, word], [175.0, "blue"]]
    assert read(text_of([["id", "value"], *rows], "\t")).to_numpy().tolist() == rows


@pytest.mark.parametrize("symbol", "£€±°¥§")
@pytest.mark.parametrize("n_rows", [1, 30, 3000])
def test_valid_utf8_is_utf8_however_many_symbols_it_has(read, symbol, n_rows):
    frame = read("price,n\n" + f"{symbol}5.50,1\n" * n_rows, as_typed="price")
    assert (frame.price[0], frame.attrs) == (f"{symbol}5.50", {"encoding": "utf-8", "notes": []})


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("shift-jis", "東京"), ("gbk", "北京"), ("cp1250", "Łódź"), ("cp1251", "Москва"), ("cp949", "서울")],
)
def test_any_other_encoding_is_announced_as_a_guess(read, encoding, word):
    content = f"city,n\n{word},1\n{word},2\n".encode(encoding)
    try:
        frame = read(content)
        message, sample = frame.attrs["notes"][0], frame.city[0]
    except TableError as error:
        message, sample = str(error), "not text"
    assert "--encoding" in message
    assert sample in message


def test_encoding_can_be_given(read):
    content = "место,n\nМосква,1\nКазань,2\n".encode("cp1251")  # noqa: RUF001
    assert read(content, encoding="cp1251")["место"].tolist() == ["Москва", "Казань"]
    with pytest.raises(TableError, match="not in utf-8"):
        read(content, encoding="utf-8")
    with pytest.raises(TableError, match="no encoding 'klingon'"):
        read(content, encoding="klingon")


@pytest.mark.usefixtures("either_size")
def test_hangul_that_starts_late(read):
    frame = read(("city,n\n" + "Seoul,1\n" * 3000 + "서울특별시 종로구,2\n" * 3000).encode("cp949"))
    assert frame.city.iloc[-1] == "서울특별시 종로구"


@pytest.mark.usefixtures("either_size")
def test_awkward_cells_stay_as_they_are(read):
    cells = ["#1 fan", "O'Neil", "it's", 'a "b"', "two\nlines", "a;b|c\td", "back\\slash", "yes"]
    assert read(text_of([["cell", "n"], *zip(cells, range(8), strict=True)])).cell.tolist() == cells


def test_random_cells_come_back(read):
    generator = random.Random(0)
    for _ in range(15):
        rows = [["".join(generator.choices('ab,;"\n |한', k=generator.randrange(5))) + "x", i] for i in range(15)]
        content = text_of([["cell", "n"], *rows], end=generator.choice(["\n", "\r\n"]))
        expected = [cell.strip() for cell, _ in rows]
        assert read(content, encoding="utf-8").cell.tolist() == expected
        assert read(content + '"* a footnote, in quotes"\n', encoding="utf-8").cell.tolist() == expected


@pytest.mark.usefixtures("either_size")
def test_uneven_rows_are_refused_by_line(read):
    spanning = CLEAN.replace("Kim, A", "Kim,\nA")
    with pytest.raises(TableError, match=r"line 15 has 5 cells for 4 columns.*--ragged skip"):
        read(spanning + "Lee,Seoul,3,4,5\n")
    short = text_of([HEADER, *ROWS[:3], ["Lee", "Seoul", 30], *ROWS[3:]])
    with pytest.raises(TableError, match=r"line 5 has 3 cells.*--ragged pad"):
        read(short)
    assert read(short, ragged="pad").score.isna().tolist() == [i == 3 for i in range(13)]
    with pytest.raises(TableError, match="line 2 has 3 cells"):
        read("n,city,score,colour\nSeoul,1.5,red\n" + "".join(f"{i},Jeju,{i}.5,blue\n" for i in range(9)))
    skipped = read(short, ragged="skip")
    assert_frame_equal(skipped, TWIN)
    assert "line 5" in skipped.attrs["notes"][0]


@pytest.mark.parametrize(
    ("separator", "later"),
    [(",", "x"), (",", '"x'), ("\t", "x"), ("\t", '"x'), ("\t", 'bye"'), ("\t", '"Hi" she said')],
)
def test_a_quote_that_opens_no_cell_is_text(read, separator, later):
    words = ["a", '"see you', "c", later, "e"]
    assert (
        read("".join(f"{n}{separator}{word}\n" for n, word in [("n", "word"), *enumerate(words)])).word.tolist()
        == words
    )


@pytest.mark.parametrize("content", [BODY, "1,2\n3,4\n5,6\n", "ham,hello\nspam,win\nham,bye\n"])
def test_a_header_like_data_is_questioned(read, content):
    with pytest.raises(TableError, match=r"line 1 looks like data.*--no-header.*--header 1"):
        read(content)
    n_rows = content.count("\n")
    frame = read(content, no_header=True)
    assert (len(frame), frame.columns[0]) == (n_rows, "column1")
    assert len(read(content, header=1)) == n_rows - 1


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("country,2019,2020\nKorea,1.5,2.5\nPeru,7,9\n", ["country", "2019", "2020"]),
        ("0,1,2,y\n5,3,1,0\n2,2,7,1\n", ["0", "1", "2", "y"]),
        (",value\n0,5\n1,6\n2,8\n", ["Unnamed: 0", "value"]),
        ("a,a,a.1\n1,2,3\n4,5,6\n", ["a", "a.1_", "a.1"]),
        ("word\nred\ngreen\n", ["word"]),
        ("question,answer\nwhy,because\nwho,me\n", ["question", "answer"]),
        ("a,b\n", ["a", "b"]),
        ("site,lead,zinc\nA,<5,ND\nB,3,4\nC,4,5\nD,5,6\n", ["site", "lead", "zinc"]),
        ("name,age\nBob,unknown\nAl,3\nCy,4\nDi,5\n", ["name", "age"]),
    ],
)
def test_names(read, content, names):
    frame = read(content)
    assert frame.columns.tolist() == names
    assert len(frame) == content.count("\n") - 1


def test_a_header_of_three_rows(read):
    frame = read("Saved today,,\n,,\n,Seoul,Seoul\nday,mean,mean\n,,quality\n2006/1/1,3.6,8\n2006/1/2,2.5,8\n")
    assert frame.columns.tolist() == ["day", "mean", "mean quality"]
    assert frame["mean"].tolist() == [3.6, 2.5]


@pytest.mark.usefixtures("either_size")
def test_a_path_is_not_a_pattern(read, tmp_path):
    folder = tmp_path / "k=v it's"
    folder.mkdir()
    (folder / "d1.csv").write_text("a,b,c,d\nx,y,1,2\n")
    (folder / "d[1].csv").write_text(CLEAN)
    assert_frame_equal(read(folder / "d[1].csv"), TWIN)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(read, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    assert_frame_equal(read(pipe), TWIN)


def test_parquet(read, tmp_path):
    more = {"flag": [True, False] * 6, "day": pd.date_range("2024-01-01", periods=12, unit="us")}
    TWIN.assign(city=TWIN.city.astype("category"), **more).set_axis([9, 3] * 6).to_parquet(tmp_path / "t.parquet")
    assert_frame_equal(read(tmp_path / "t.parquet"), TWIN.assign(**more))


def test_parquet_keeps_distant_int96_dates_and_a_named_range_index(read, tmp_path):
    path, end = tmp_path / "t.parquet", pd.Timestamp("9999-12-31").as_unit("us")
    pq.write_table(pa.table({"until": pa.array([end], pa.timestamp("us"))}), path, use_deprecated_int96_timestamps=True)
    assert read(path).until[0] == end
    TWIN.set_axis(pd.RangeIndex(10, 34, 2, name="id")).to_parquet(path)
    assert read(path).id.tolist() == list(range(10, 34, 2))


@pytest.mark.parametrize("indent", [0, 1])
def test_merged_cells_are_filled(read, workbook, indent):
    rows = [["Title"], ["region", "n"], ["north", 1], [None, 2], ["south", 3], [None, 4]]
    a, b = "ABC"[indent : indent + 2]
    path = workbook(data=[[None] * indent + row for row in rows], merged=[f"{a}1:{b}1", f"{a}3:{a}4", f"{a}5:{a}6"])
    assert read(path).region.tolist() == ["north", "north", "south", "south"]


def test_formulas_with_no_stored_value_are_named(read, workbook):
    frame = read(workbook(data=[["a", "b"], [1, 5], [2, "=A3*2"], [3, 7]]))
    assert "1 formula with no stored value, in 'B3'" in frame.attrs["notes"][0]


def test_workbook_durations_are_exact(read, workbook):
    rows = [[n, timedelta(seconds=seconds)] for n, seconds in enumerate([-1800, 9.58, 10.4, 90_000])]
    assert read(workbook(data=[["n", "time"], *rows])).time.tolist() == [
        "-0:30:00",
        "0:00:09.58",
        "0:00:10.4",
        "25:00:00",
    ]


def test_workbooks(read, workbook):
    path = workbook(cover=[["Read me"]], data=[[], ["Title"], HEADER, *ROWS], other=[["a", "b"], [1.234, "3,14"]])
    frame = read(path)
    assert_frame_equal(frame, TWIN)
    assert "sheet 'data'" in frame.attrs["notes"][0]
    assert "line 3" in frame.attrs["notes"][1]
    assert read(path, sheet="Other").to_numpy().tolist() == read(path, sheet=3).to_numpy().tolist() == [[1.234, 3.14]]
    with pytest.raises(TableError, match="no sheet 'x'; it has 'cover'"):
        read(path, sheet="x")


def test_late_text_in_a_workbook_column_is_kept(read, workbook):
    frame = read(workbook(data=[["n", "m"], *([i, i % 7] for i in range(1500)), ["late", 1]]))
    assert frame.n.iloc[-1] == "late"
    assert "row 1,502" in frame.attrs["notes"][0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "it is empty"),
        (gzip.compress(CLEAN.encode())[:-30], "damaged or cut short"),
        (b"PAR1 and no more", "damaged or cut short"),
        (b"PK\x03\x04 and no more", "damaged or cut short"),
        (zipped(a_csv=CLEAN, b_csv=CLEAN), "an archive of 'a.csv', 'b.csv'"),
        ("% iris\n\n@RELATION iris\n@attribute a real\n@data\n1,2\n", "holds ARFF"),
        ("+1 1:0.5 3:2\n-1 2:1\n", "holds LIBSVM"),
        ("% a, b\n" * 400 + "@relation long\n@attribute a real\n@data\n1,2\n", "holds ARFF"),
        ("1\n0\t1:0.5\t3:2\n1\t2:1\n", "holds LIBSVM"),
        (gzip.compress(tarfile.TarInfo("t.csv").tobuf() + CLEAN.encode()), "holds a tar archive"),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16-le"),
        ('{"a":1,"b":2}\n{"a":3,"b":4}\n', "holds JSON"),
        ("<html><table>\n<tr><td>a</td></tr>\n", "a web page"),
        ('"a,b,c"\n"1,2,3"\n"4,5,6"\n', "quoted as one cell"),
        (random.Random(0).randbytes(3000), "not text"),
        ("," * options.MOST_COLUMNS + "a\n", "the limit is 100,000"),
        ("a,b\n1," + "x" * (options.LONGEST_CELL + 1), "past the limit"),
        ("a,b\n" + "1,y\n" * 400 + "1," + "x" * (options.LONGEST_CELL + 1), "past the limit"),
    ],
    ids=range(18),
)
def test_bad_files_and_limits(read, content, message):
    with pytest.raises(TableError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
def test_a_file_too_large_for_memory_is_refused_with_its_size(read, tmp_path, monkeypatch, name):
    frame = pd.concat([TWIN] * 10_000)
    (frame.to_parquet if name.endswith("parquet") else frame.to_csv)(tmp_path / name, index=False)
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 10**6)
    with pytest.raises(MemoryError, match=rf"{name} needs about [2-5]\.\d MB"):
        read(tmp_path / name)


def test_limits_on_unpacking(read, workbook, monkeypatch):
    corners = '<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    with pytest.raises(TableError, match="spans 1,048,576 rows and 16,384 columns"):
        read(workbook(data=corners))
    monkeypatch.setattr(options, "_ALWAYS_UNPACKED", 100_000)
    with pytest.raises(TableError, match="unpacks to over"):
        read(gzip.compress(b"a,b\n" + b"1,2\n" * 500_000))
    with pytest.raises(TableError, match="unpacks to over"):
        read(workbook(data=" " * 2_000_000))


@pytest.mark.parametrize("header", ["a b c", "Three columns of noise, from a seed\na b c"])
@pytest.mark.parametrize("n_rows", [5, 2000])
@pytest.mark.filterwarnings("ignore:.*above the header")
def test_the_names_that_numpy_writes_as_a_comment_are_the_header(tmp_path, header, n_rows):
    values = np.random.default_rng(0).normal(size=(n_rows, 3))
    np.savetxt(tmp_path / "table.txt", values, header=header)
    assert_frame_equal(read_table(tmp_path / "table.txt"), pd.DataFrame(values, columns=list("abc")))
