import codecs
import csv
import errno
import os

import pyarrow as pa
import pytest

from soop.storage.atomic import atomic_write
from soop.tables.writing import write_table


def written(path, cells):
    notes = write_table(path, [pa.table({"id": [cell], "n": [-1.5]}) for cell in cells])
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row[0] for row in csv.reader(file)][1:], notes


def test_cells_come_back_as_typed(tmp_path):
    cells = ["007", "-1", "+", "-a7x", "-1e-5", "+/-", "=", "@kim", "a,b", 'a"b', "a\nb", "-5%", "a=b"]
    assert written(tmp_path / "out.csv", cells) == (cells, [])
    assert (tmp_path / "out.csv").read_bytes().startswith(b"id,n\n007,-1.5\n")


def test_formulas_are_escaped_and_reported(tmp_path):
    cells = [
        "=1+1",
        "=A1",
        "+SUM(A1)",
        "-2+3",
        "@SUM(1)",
        "-cmd|' /C calc'!A0",
        "\t=1",
        "-B2",
        "=\n1",
        "-A1-B12",
        "+A1 -B1",
        "-a-b",
    ]
    back, notes = written(tmp_path / "out.csv", cells)
    assert back == [f"'{cell}" for cell in cells]
    assert "12 cells" in notes[0]
    write_table(tmp_path / "out.csv", [pa.table({"=name()": [1]})])
    assert (tmp_path / "out.csv").read_text() == "'=name()\n1\n"


def test_late_hangul_gets_the_mark_that_excel_needs(tmp_path):
    assert written(tmp_path / "out.csv", ["a", "서울"])[0] == ["a", "서울"]
    assert (tmp_path / "out.csv").read_bytes().startswith(codecs.BOM_UTF8)


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_what_was_there(tmp_path, monkeypatch, error):
    def fail(descriptor):
        raise error

    (path := tmp_path / "out.csv").write_text("before")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        written(path, ["a"])
    assert path.read_text() == "before"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_links_and_permissions_survive(tmp_path):
    (path := tmp_path / "private").write_text("before")
    path.chmod(0o600)
    (link := tmp_path / "link").symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"after")
    assert (link.is_symlink(), path.read_text(), path.stat().st_mode & 0o777) == (True, "after", 0o600)
