import os
import subprocess
import sys
from pathlib import Path

import pytest

from soop import load, read_table
from soop.auto.search.portfolio import FAMILIES
from soop.auto.validation.metrics import CLASSIFICATION, REGRESSION
from soop.cli import warmup

EXPECTED = [["id", "label"], ["007", "yes"], ["1" * 23, "no"], ["-a7x", "yes"]]


def test_from_a_file_to_predictions(soop):
    out = soop.train("train.csv --target ' LABEL' --test test.csv --out run")
    assert soop.read("run/predictions.csv") == EXPECTED
    assert [row[1] for row in soop.read("run/leaderboard.csv")] == ["model", "decision tree", "baseline"]
    for phrase in (
        "60 rows",
        "utf-8",
        "Left out 'id'",
        "classification",
        "12 holdout rows",
        "95% interval",
        "baseline",
    ):
        assert phrase in out
    assert load("run/model.soop").predict(read_table("test.csv").iloc[:, ::-1]).tolist() == ["yes", "no", "yes"]


def test_runs_are_numbered_and_never_overwritten(soop):
    soop.train("train.csv --target label --test test.csv")
    soop.train("train.csv --target label")
    assert sorted(os.listdir("runs")) == ["1", "2"]
    assert "--overwrite" in soop.fails("train train.csv --target label --out runs/1")
    soop.train("train.csv --target label --out runs/1 --overwrite")
    assert sorted(os.listdir("runs/1")) == [
        "leaderboard.csv",
        "model.soop",
        "oof_predictions.csv",
        "report.html",
        "summary.json",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nothing.csv --target label", "nothing.csv: no such file"),
        (". --target label", ". is a folder with no .parquet files"),
        ("train.csv --target lable", "no column 'lable'; the nearest: 'label'"),
        ("train.csv", "--target"),
        ("train.csv --target label --test nothing.csv", "nothing.csv: no such file"),
        (
            "train.csv --target kind --test test.csv",
            "test.csv has no column 'label'; to predict it as well add --target label",
        ),
        ("train.csv --target label --drop x,kind", "no column left"),
        ("train.csv --target label --drop label", "is the target"),
        ("train.csv --target label --drop x --number x", "cannot be both"),
        ("train.csv --target label --task regression", "line 2: the target 'label' is 'no', not a number"),
        ("train.csv --target id", "60 different labels"),
        ("train.csv --target label --metric luck", "no metric 'luck'"),
        ("train.csv --target label --models nets", "no family 'nets'"),
        ("train.csv --target label --time 0", "--time: needs a number of seconds"),
        ("train.csv --target label --time 5 --trials 5", "not allowed with"),
        ("train.csv --target label --positive maybe", "not a class of 'label'"),
        ("train.csv --target x --positive 3", "two classes"),
        ("train.csv --target label --weight kind", "column of numbers"),
        ("train.csv --target label --group label", "is the target"),
        ("train.csv --target label --group kind", "3 separate groups or more, not 2"),
        ("train.csv --target label --order kind", "numbers or dates"),
        ("train.csv --target label --threads 0", "--threads"),
        ("train.csv --target label --sample-submission test.csv", "needs --test"),
        ("train.csv --target label --out train.csv", "is a file"),
    ],
)
def test_bad_input_gives_one_line_and_no_run(soop, line, message):
    assert message in soop.fails(f"train {line}")
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("low", "high"),
    [
        ("None", "NA"),
        ("01", "02"),
        ("-1", "+1"),
        ("0.0", "1.0"),
        ("1.50", "2.5"),
        ("False", "True"),
        ("불합격", "합격"),
    ],
)
def test_labels_come_back_as_typed(soop, low, high):
    soop.write("t.csv", "x y", [*([i + 0.5, high if i > 50 else low] for i in range(100)), [3, ""]])
    assert "Left out 1 row with no value of 'y'" in soop.train("t.csv --target y --test test.csv --out run")
    assert soop.read("run/predictions.csv") == [["y"], [high], [low], [high]]
    assert "accuracy   1.0000" in soop("evaluate run t.csv")


def test_a_word_among_amounts_is_refused_by_line(soop):
    soop.write("t.csv", "x y", [[i % 9, "sold out" if i == 40 else f"${i * 100.5:,}"] for i in range(50)])
    assert "line 42: the target 'y' is 'sold out'" in soop.fails("train t.csv --target y")
    assert "regression" in soop.train("t.csv --target y --na 'sold out'")


def test_files_with_no_header(soop):
    soop.write("t.csv", "", [["hi" if i > 20 else "lo", i + 0.5, i % 3] for i in range(40)])
    soop.write("u.csv", "", [[35.5, 1], [2.5, 0]])
    soop.train("t.csv --no-header --target column1 --test u.csv --out run")
    assert soop.read("run/predictions.csv") == [["column1"], ["hi"], ["lo"]]


def test_inspect(soop):
    soop.write(
        "t.csv", "id 가격 \x1b[2Jday one", [[i, f"{i},5" * (i > 1), f"2024-01-{i + 1:02}", 1] for i in range(20)]
    )
    out = soop("inspect t.csv --encoding utf-8 --number id")
    lines = {line.split()[0]: line.split(maxsplit=3)[1:] for line in out.splitlines() if line.startswith("  ")}
    assert [lines[name][:2] for name in ("id", "가격", r"\x1b[2Jday", "one")] == [
        ["number", "0"],
        ["number", "2"],
        ["date", "0"],
        ["constant", "0"],
    ]
    assert "decimal comma" in lines["가격"][2]
    assert "2.5 | 3.5" in lines["가격"][2]


def test_demo(soop):
    out = soop("demo")
    assert "failed" not in out
    assert "skipped" not in out
    assert "gradient boosting" in out
    assert float(out.rpartition("accuracy")[2].split()[0]) > 0.92
    assert len(soop.read("runs/1/predictions.csv")) == 115


def test_threads_cap_every_learner(soop, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    for line in ("--threads 3 inspect train.csv", "inspect train.csv --threads 4"):
        soop(line)
        assert f"--threads {os.environ['SOOP_NUM_THREADS']}" in line


def test_help_loads_nothing_heavy_and_names_every_choice():
    command = [sys.executable, "-X", "importtime", "-m", "soop", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "soop.cli.arguments" in imported
    assert not imported & {"numpy", "pandas", "sklearn", "numba", "pyarrow"}
    assert all(name in result.stdout for name in {*FAMILIES, *CLASSIFICATION, *REGRESSION} - {"baseline"})


def test_warmup_runs_every_step_once(soop, monkeypatch):
    assert {"soop.tree.warmup", "soop.svm.warmup"} <= set(warmup.warmup_modules())
    assert "soop.cli.warmup" not in warmup.warmup_modules()
    Path("steps.py").write_text("STEPS = [lambda n=n: open(f'step{n}', 'x').close() for n in range(3)]")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(warmup, "warmup_modules", lambda: ["steps"])
    soop("warmup")
    assert sorted(map(str, Path().glob("step[0-9]"))) == ["step0", "step1", "step2"]
