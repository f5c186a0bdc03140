"""Code pages, paths, pipes and open files, which behave differently on Windows."""

import errno
import io
import os
import string
import subprocess
import sys
from pathlib import Path

import pytest

from soop import inspect_table
from soop.auto.search.candidates import Candidate
from soop.runs import log

on_windows = pytest.mark.skipif(os.name != "nt", reason="a rule of Windows")


@pytest.fixture
def korean(soop):
    Path("내 자료").mkdir()
    rows = [[i * 37 % 101, "é😀", "예" if i * 37 % 101 > 50 else "아니오"] for i in range(60)]
    soop.write("내 자료/학습.csv", "나이 메모 결과", rows)
    return str(Path("내 자료/학습.csv"))


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(Candidate, "fit", lambda *_: pytest.fail("the search began"))


@pytest.mark.parametrize("encoding", ["cp949", "cp1252"])
def test_python_prints_to_a_pipe_in_any_code_page(korean, monkeypatch, encoding):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), encoding))
    inspect_table(korean, verbose=True)
    log.Log(verbose=True).banner("😀")
    printed = pipe.buffer.getvalue().decode(encoding)
    assert ("나이" if encoding == "cp949" else r"\ub098\uc774") in printed
    assert printed.count(r"\U0001f600") == 2


def test_escaped_cells_line_up(monkeypatch):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "ascii"))
    log.Log(verbose=True).table([["예", "1"], ["no", "2"]])
    assert pipe.buffer.getvalue().decode().splitlines() == [r"  \uc608  1", "  no      2"]


def test_a_run_in_hangul_folders_from_start_to_end(soop, korean):
    soop.train("'내 자료/학습.csv' --target 결과 --out '내 자료/실행 1'")
    soop("predict '내 자료/실행 1' '내 자료/학습.csv' --out '내 자료/예측.parquet'")
    assert "아니오" in soop("inspect '내 자료/예측.parquet'")
    assert "결과" in Path("내 자료/실행 1/report.html").read_text("utf-8")
    Path("내 자료").rename("moved")  # Windows refuses while any file in it is open


def test_a_pipe_that_nobody_reads_ends_the_command_quietly(soop):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "soop", "inspect", "train.csv"]
    with open(writer, "wb") as pipe:
        ended = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (ended.returncode, ended.stderr) == (141, b"")


@pytest.mark.parametrize(
    "out",
    [
        pytest.param("new/" + "x" * 300, id="long name"),
        pytest.param("new/run?", marks=on_windows),
    ],
)
def test_a_folder_that_cannot_be_made_is_refused_before_the_search(soop, no_search, out):
    assert "cannot be written to" in soop.fails(f"train train.csv --target label --out {out}")
    assert sorted(os.listdir()) == ["test.csv", "train.csv"]


@on_windows
def test_a_missing_drive_is_refused_before_the_search(soop, no_search):
    drive = next(f"{letter}:" for letter in string.ascii_uppercase[3:] if not os.path.exists(f"{letter}:/"))
    assert f"there is no {drive}" in soop.fails(f"train train.csv --target label --out {drive}/run")


def test_a_path_with_no_room_for_drafts_is_refused_before_the_search(soop, no_search, monkeypatch):
    touch = Path.touch

    def within_max_path(path):
        if len(str(path.absolute())) >= 260:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(path))
        touch(path)

    monkeypatch.setattr(Path, "touch", within_max_path)
    monkeypatch.setattr(log, "_IS_WINDOWS", True)
    out = "x" * (200 - len(os.getcwd()))
    assert "too long for Windows" in soop.fails(f"train train.csv --target label --out {out}")


def test_an_output_that_is_open_elsewhere_stays_whole_and_is_named(soop, monkeypatch):
    def as_on_windows(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    soop.train("train.csv --target label --out run")
    Path("out.csv").write_bytes(b"earlier")
    if os.name != "nt":
        monkeypatch.setattr(Path, "replace", as_on_windows)
        monkeypatch.setattr(log, "_IS_WINDOWS", True)
    with open("out.csv", "rb") as held:
        message = soop.fails("predict run test.csv --out out.csv --overwrite")
        assert held.read() == b"earlier"
    assert message.startswith("soop: out.csv: ")
    assert message.endswith("has it open, close it")
    assert sorted(os.listdir()) == ["out.csv", "run", "test.csv", "train.csv"]
