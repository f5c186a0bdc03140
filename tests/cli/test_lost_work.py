"""No failure or signal costs a finished model, an earlier run or an input."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from soop import load
from soop.auto.search.candidates import Candidate
from soop.cli import main
from soop.runs import new_run
from soop.storage import atomic

AGAIN = "train train.csv --target kind --drop label --test test.csv --models tree --trials 1 --out run --overwrite"


@pytest.fixture(autouse=True)
def quick_report(monkeypatch):
    monkeypatch.setattr(new_run, "make_report", lambda *_: "page")


@pytest.fixture
def earlier(soop):
    soop.train("train.csv --target label --test test.csv --out run")
    return contents("run")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def target_of(folder):
    return load(Path(folder, "model.soop")).predictors_[0].target


def test_an_interrupted_search_is_written_beside_the_earlier_run(soop, earlier, monkeypatch):
    fit = Candidate.fit

    def interrupted(candidate, *more):
        return fit(candidate, *more) if candidate.learner.family == "baseline" else raising(KeyboardInterrupt)()

    monkeypatch.setattr(Candidate, "fit", interrupted)
    for beside in ("run-interrupted", "run-interrupted-2"):
        assert main(AGAIN.split()) == 130
        assert f"it is in {beside}," in soop.capsys.readouterr().out
        assert (contents("run"), target_of(beside)) == (earlier, "kind")


@pytest.mark.parametrize("step", ["write_table", "_write_text"])
@pytest.mark.parametrize("is_full", [True, False])
def test_the_model_is_kept_when_a_later_file_fails(soop, earlier, monkeypatch, step, is_full):
    monkeypatch.setattr(new_run, step, raising(OSError(errno.ENOSPC, "No space") if is_full else KeyboardInterrupt()))
    message = soop.fails(AGAIN)
    assert message.endswith("The model is kept in run-unfinished.")
    assert (str(Path("run", "leaderboard.csv" if step == "write_table" else "summary.json")) in message) == is_full
    assert (contents("run"), target_of("run-unfinished")) == (earlier, "kind")
    assert soop.fails(f"{AGAIN} --out new").endswith("The model is kept in new.")
    assert target_of("new") == "kind"


def test_ctrl_c_while_the_model_is_saved(soop, monkeypatch):
    steps = iter([raising(KeyboardInterrupt), new_run.save])
    monkeypatch.setattr(new_run, "save", lambda *arguments: next(steps)(*arguments))
    assert "The model is kept in run." in soop.fails(AGAIN)
    assert target_of("run") == "kind"


def test_a_file_that_is_open_elsewhere_leaves_both_runs_whole(soop, earlier, monkeypatch):
    rename = Path.rename

    def as_on_windows(source, destination):
        if Path("run/predictions.csv") in (source, destination):
            raise PermissionError(errno.EACCES, "Permission denied", "run/predictions.csv")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", as_on_windows)
    advice = "; if a program such as Excel has it open, close it" if os.name == "nt" else ""
    assert f"predictions.csv: permission denied{advice}. The model is kept in run-unfinished." in soop.fails(AGAIN)
    assert (contents("run"), contents("run-unfinished").keys()) == (earlier, earlier.keys())


@pytest.mark.parametrize(
    "line",
    [
        "train train.csv --target label --test run/predictions.csv --out run",
        "train run/leaderboard.csv --target model --out run",
        "train train.csv --target label --test link.csv --out run/../run",
        "predict run test.csv --out run/model.soop",
        "predict run test.csv --out run/summary.json",
        "predict run/model.soop test.csv --out run/model.soop",
        "predict run link.csv --out run/predictions.csv",
    ],
)
def test_no_output_replaces_an_input(soop, earlier, line):
    os.link("run/predictions.csv", "link.csv")
    assert "is one of the inputs" in soop.fails(f"{line} --overwrite")
    assert contents("run") == earlier


def test_a_request_to_stop_while_writing_keeps_the_model_and_no_draft(soop, monkeypatch):
    stop = signal.SIGBREAK if os.name == "nt" else signal.SIGTERM
    monkeypatch.setattr(new_run.NewRun, "_write_table", lambda *_: signal.raise_signal(stop))
    assert main(AGAIN.split()) == 128 + stop
    assert sorted(os.listdir("run")) == ["model.soop", "summary.json"]


def test_the_next_run_removes_the_drafts_of_killed_processes_only(soop):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    dead, alive = (Path("runs/1", f"{atomic._DRAFT_PREFIX}{pid}-{'0' * 16}") for pid in (ended.pid, os.getpid()))
    for draft in (dead, alive):
        draft.mkdir(parents=True)
    soop.train("train.csv --target label")
    assert list(Path("runs/1").iterdir()) == [alive]


def test_a_draft_has_the_permissions_of_any_new_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    with atomic.draft_folder(tmp_path) as draft:
        assert draft.stat().st_mode == (tmp_path / "plain").stat().st_mode
