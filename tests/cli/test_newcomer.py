"""The mistakes that a newcomer makes get an answer that says what to do."""

import os
import re
import shlex
from pathlib import Path

import pytest

from soop.cli import main
from soop.cli.arguments import build_parser
from tests.tables.workbooks import write_workbook


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian train.csv", "did you mean train?"),
        ("train.csv", "soop inspect train.csv"),
        ("train train.csv", "give --target, the column to predict: one of 'id', 'x'"),
        ("train train.csv --test test.csv", "test.csv lacks 'label'"),
        ("train train.csv label", "did you mean --target label?"),
        ("train train.csv test.csv --target label", "did you mean --test test.csv?"),
        ("train train.csv --targte label", "did you mean --target?"),
        ("train train.csv --target my label", "put quotes round a name"),
        ("inspect trian.csv", "did you mean train.csv?"),
        ("inspect .", "it is a folder; name one file, such as 'test.csv'"),
        ("predict . test.csv", "is not a run's folder"),
    ],
)
def test_mistakes(soop, line, message):
    assert message in soop.fails(line)


def test_mistakes_with_a_model(soop):
    soop.train("train.csv --target label --metric roc-auc")
    assert "the model comes before the table" in soop.fails("predict test.csv runs/1")
    assert f"the latest run in it is {Path('runs/1')}" in soop.fails("predict runs test.csv")
    assert "`soop predict` needs none" in soop.fails("evaluate runs/1 test.csv")
    assert "is one of the inputs" in soop.fails("predict runs/1 test.csv --out test.csv --overwrite")
    assert "the scores are too good" in soop("evaluate runs/1 train.csv")
    assert "Wrote predictions.csv" in soop("predict runs/1 test.csv")


def test_short_forms(soop):
    parse = build_parser().parse_args
    assert [parse(["train", "t", "--time", time]).time for time in ("2.5", "30s", "2m", "1h")] == [2.5, 30, 120, 3600]
    soop.write("t.csv", "", [[i % 7 + 0.5, i % 2, i * 1.5] for i in range(30)])
    out = soop("inspect t.csv --no-header --target 2,3")
    assert re.search(r"column2 +target +0 +classification.*\n +column3 +target +0 +regression", out)
    targets = '"2,3"' if os.name == "nt" else "2,3"  # PowerShell would make an array of it
    assert out.endswith(f"Next: soop train t.csv --target {targets} --no-header\n")


def test_a_leak_has_the_last_word_and_its_cure_runs(soop):
    *_, rule, _, named, _, cure, last = soop.train("train.csv --target label --number x --out run").splitlines()
    assert set(rule) == set(last) == {"!"}
    assert named == "'label' may leak through 'x'."
    assert "suspiciously well" in Path("run/report.html").read_text("utf-8")
    assert "Warning: this model learned from 'x'" in soop("predict run test.csv")
    assert "!!!" not in soop(shlex.join(shlex.split(cure)[1:]))


def test_a_sentinel_among_the_targets_is_named_last(soop):
    soop.write("t.csv", "x y", [[i % 9, -999 if i % 10 == 0 else i + 0.5] for i in range(60)])
    assert soop.train("t.csv --target y").endswith("give --na -999\n")
    assert "give --na -999" in Path("runs/1/report.html").read_text("utf-8")


def test_a_file_that_a_spreadsheet_or_a_hand_has_altered(soop):
    rows = [
        [f"2024-{1 + i % 12:02}-{1 + i % 28:02}", f"{i * 7 % 90}%", ["male", "female"][i % 5 < 2]] for i in range(90)
    ]
    soop.write(
        "t.csv", "day share sex y", [[*row, i % 12 + i * 7 % 90 / 9 + 5 * (i % 5 < 2)] for i, row in enumerate(rows)]
    )
    soop("train t.csv --target y --models linear --trials 1 --out run")
    soop.write("clean.csv", "day share sex", [["2024-01-01", "12%", "male"], ["2024-11-30", "70%", "female"]])
    write_workbook("saved.xlsx", data=[["day", "share", "sex"], [45292, 0.12, "male."], [45626, 0.7, "Female,"]])
    soop("predict run clean.csv --out a.csv")
    assert "read 0.12 as 12%" in soop("predict run saved.xlsx --out b.csv")
    assert soop.read("a.csv") == soop.read("b.csv")


def test_help_is_a_word_too(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["help", "predict"])
    assert "usage: soop predict MODEL TABLE" in capsys.readouterr().out


def test_the_reference_names_every_verb_and_option():
    page = Path(__file__).parents[2].joinpath("docs", "command.md").read_text("utf-8")
    parser, named = build_parser(), set()
    sections = dict(re.findall(r"(?ms)^## (.*?)$(.*?)(?=^## |\Z)", page))
    shared = page.partition("## ")[0] + sections["Options for columns"] + sections["Options for reading"]
    for verb, each in parser.verbs.items():
        options = set(re.findall(r"--[a-z-]+", each.format_help().partition("options:")[2]))
        assert options <= set(re.findall(r"--[a-z-]+", sections[verb] + shared)), verb
        named |= options
    assert set(re.findall(r"--[a-z][a-z-]+", page)) == named | {"--version"}


def test_codes_that_lost_their_zeros_and_a_column_that_lost_its_values(soop):
    soop.write("t.csv", "code x y", [[f"00{i % 3}", i % 7, i % 3 * 10.5] for i in range(60)])
    soop.train("t.csv --target y --out run")
    soop.write("u.csv", "code x", [[code, ""] for code in (2, 0, "1.0")] * 4)
    assert "the model needs 'x', but no row has a value" in soop("predict run u.csv")
    assert [round(float(y)) for (y,) in soop.read("predictions.csv")[1:3]] == [21, 0]
