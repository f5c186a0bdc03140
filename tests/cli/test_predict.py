import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from soop import AutoClassifier, read_table, save
from soop.runs import scoring
from soop.tree import DecisionTreeClassifier


@pytest.fixture
def trained(soop):
    soop.train("train.csv --target label --out run")
    return soop


def test_columns_are_matched_by_name(trained):
    trained.write(
        "new.csv", "KIND extra X ID", [["a", 1, 90, "=1+1"], ["c", 2, "5", "서울"], ["d", 3, "", "007"]], "utf-16"
    )
    out = trained("predict run/model.soop new.csv --out out.csv --proba")
    header, *rows = trained.read("out.csv")
    assert header == ["ID", "label", "P(label=no)", "P(label=yes)"]
    assert [row[0] for row in rows] == ["'=1+1", "서울", "007"]
    assert [row[1] for row in rows[:2]] == ["yes", "no"]
    assert [float(row[2]) + float(row[3]) for row in rows] == pytest.approx([1, 1, 1])
    for phrase in ("67% of the values of 'kind'", "a spreadsheet would run"):
        assert phrase in out


def test_bad_input(trained):
    trained.write("short.csv", "id kind", [[1, "a"]])
    trained.write("words.csv", "x kind", [[90, "a"], ["ask", "b"], [5, "a"]])
    assert "no column 'x'" in trained.fails("predict run short.csv --out out.csv")
    assert "line 3" in trained.fails("predict run words.csv --out out.csv")
    assert "Wrote" in trained("predict run words.csv --out other.csv --na ask")
    assert "no column 'key'" in trained.fails("predict run test.csv --out out.csv --id key")
    assert "train.csv" in trained.fails("predict train.csv test.csv --out out.csv")
    assert "--overwrite" in trained.fails("predict run test.csv --out train.csv")
    assert "no column 'label'" in trained.fails("evaluate run test.csv")
    assert not os.path.exists("out.csv")


def test_a_table_of_no_rows(trained):
    trained.write("none.csv", "id x kind", [])
    trained("predict run none.csv --out out.csv")
    assert trained.read("out.csv") == [["id", "label"]]


def test_a_file_is_read_with_the_training_schema(soop):
    generator = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(generator.integers(365, size=400), unit="D")
    amounts, codes = generator.uniform(0, 2000, 400), generator.choice(["1", "2", "B"], 400)
    y = 100 * (days.month > 6) + 10 * (amounts > 1000) + (codes == "1")
    written = [f"{amount:,.1f}".translate(str.maketrans(",.", ".,")) for amount in amounts]
    soop.write("t.csv", "day amount code y", zip(days.strftime("%d/%m/%Y"), written, codes, y, strict=True))
    soop.train("t.csv --target y --task regression --na -999 --out run")
    soop.write("u.csv", "day amount code", [["01/12/2024", "1.800", 1], ["12/01/2024", "300", 2]])
    soop("predict run u.csv --out out.csv")
    assert [float(row[0]) for row in soop.read("out.csv")[1:]] == pytest.approx([111, 0])
    soop.write("v.csv", "day amount code", [["12/25/2024", "1", 1]])
    assert "were day-first in training" in soop.fails("predict run v.csv --out other.csv")
    soop("predict run v.csv --out other.csv --dates month-first")


def test_a_file_saved_in_another_locale(soop):
    soop.write("t.csv", "a b(%) y", [[i * 50, i % 7 + 0.5, "hi" if i > 20 else "lo"] for i in range(40)])
    soop.train("t.csv --target y --out run")
    soop.write("u.csv", "a b(%)", [["1.800", "2,5%"], ["300", "1,5%"]], delimiter=";")
    soop("predict run u.csv --out out.csv")
    assert soop.read("out.csv") == [["y"], ["hi"], ["lo"]]


def test_parquet_is_streamed(trained, monkeypatch):
    frame = pd.DataFrame({"id": np.arange(50) + 2**60, "x": [90, 5] * 25, "kind": "a", "label": ["yes", "no"] * 25})
    frame.to_parquet("new.parquet")
    sizes, features = [], scoring.TableScorer.features
    monkeypatch.setattr(scoring, "BATCH_CELLS", 80)
    monkeypatch.setattr(
        scoring.TableScorer, "features", lambda self, cells: sizes.append(len(cells.table)) or features(self, cells)
    )
    trained("predict run new.parquet --out out.csv")
    assert sizes == [20, 20, 10]
    trained("predict run new.parquet --out out.parquet")
    for result in (pd.read_csv("out.csv"), pd.read_parquet("out.parquet")):
        assert result.equals(frame[["id", "label"]])
    assert "on 50 rows" in trained("evaluate run new.parquet")


def test_evaluate_classes(trained):
    rows = [[90, "a", "YES"], [90, "a", "yes"], [90, "a", "no"], [5, "a", "no"], [5, "a", ""]]
    trained.write("new.csv", "x kind label", rows)
    lines = [line.split() for line in trained("evaluate run new.csv").splitlines()]
    for line in (
        "accuracy 0.7500",
        "precision 0.6667",
        "recall 1.0000",
        "F1 0.8000",
        "AUC 0.7500",
        "no 1 1",
        "yes 0 2",
    ):
        assert line.split() in lines
    trained.write("new.csv", "x kind truth", [*rows, [5, "a", "maybe"]])
    out = trained("evaluate run new.csv --target truth")
    assert "'maybe'" in out
    assert "0.6000" in out


def test_evaluate_amounts(soop):
    soop.write("t.csv", "x y", [[i % 2, 10 * (i % 2)] for i in range(40)])
    soop.train("t.csv --target y --task regression --out run")
    soop.write("u.csv", "x y", [[0, 3], [1, 6]])
    lines = [line.split() for line in soop("evaluate run u.csv").splitlines()]
    assert lines[-3:] == [["RMSE", "3.5355"], ["MAE", "3.5000"], ["R²", "-4.5556"]]


@pytest.mark.parametrize("model", [AutoClassifier(models="tree"), DecisionTreeClassifier()])
def test_models_saved_from_python(soop, model):
    frame = read_table("train.csv")
    save(model.fit(frame[["x", "kind"]], frame.label), "model.soop")
    soop("predict model.soop test.csv --out out.csv")
    assert Path("out.csv").read_text("utf-8").split() == ["prediction", "yes", "no", "yes"]
    assert "accuracy 1.0000" in " ".join(soop("evaluate model.soop train.csv --target label").split())


@pytest.mark.parametrize(
    ("metric", "task", "first"), [("rmsle", "regression", "RMSLE 0.9995"), ("macro_f1", "classification", "macro F1")]
)
def test_evaluate_gives_the_metric_of_the_run_first(soop, metric, task, first):
    soop.write("t.csv", "x y", [[i % 2, 10 * (i % 2)] for i in range(40)])
    soop.train(f"t.csv --target y --task {task} --metric {metric} --out run")
    soop.write("u.csv", "x y", [[0, 3], [1, 10 if task == "classification" else 13.5]])
    scores = [" ".join(line.split()) for line in soop("evaluate run u.csv").splitlines() if line.startswith("  ")]
    assert scores[0].startswith(first)
