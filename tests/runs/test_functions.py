"""`soop.train`, `soop.predict`, `soop.evaluate` and `soop.inspect_table` from Python."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import get_scorer

import soop
from soop.cli import main
from soop.runs import RunWarning

QUICK = {"models": "tree", "trials": 1}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    x, city = random.normal(size=120).round(3), random.choice(["Seoul", "Busan"], 120)
    return pd.DataFrame({"id": np.arange(120), "x": x, "city": city, "y": (x > 0) & (city == "Seoul")})


def test_it_is_quiet_and_writes_nothing_unless_asked(frame, capsys):
    run = soop.train(frame, "y", test=frame[:5], proba=True, **QUICK)
    assert (capsys.readouterr().out, os.listdir(), run.folder) == ("", [], None)
    assert run.interval[0] <= run.score == run.summary["score"] < run.baseline
    assert run.leaderboard["model"].tolist() == ["decision tree", "baseline"]
    assert run.predictions.columns.tolist() == ["id", "y", "P(y=False)", "P(y=True)"]
    pd.testing.assert_frame_equal(run.predictions, soop.predict(run, frame[:5], proba=True))
    assert run.predict(frame).dtype == bool
    assert soop.evaluate(run, frame[:50])["y"].scores["accuracy"] == np.mean(run.predict(frame[:50]) == frame.y[:50])
    assert "soop train TABLE --target y --trials 1 --models tree --test TEST --proba" in run.report()


def test_frames_files_and_the_command_give_the_same_run(frame, monkeypatch):
    monkeypatch.setattr("soop.runs.new_run.make_report", lambda *_: "page")
    frame.to_csv("t.csv", index=False)
    assert (
        main(
            [
                "train",
                "t.csv",
                "--target",
                "y",
                "--test",
                "t.csv",
                "--proba",
                "--models",
                "tree",
                "--trials",
                "1",
                "--out",
                "command",
            ]
        )
        == 0
    )
    for name, table in {"file": Path("t.csv"), "pandas": frame, "polars": pl.from_pandas(frame)}.items():
        run = soop.train(table, "y", test=table, proba=True, out=name, **QUICK)
        assert sorted(os.listdir(run.folder)) == sorted(os.listdir("command"))
        assert Path(name, "predictions.csv").read_bytes() == Path("command/predictions.csv").read_bytes()
        assert run.summary == json.loads(Path("command/summary.json").read_text("utf-8"))
    with pytest.raises(ValueError, match="give --overwrite"):
        run.save("command")


def test_a_submission_from_frames(frame):
    sample = pd.DataFrame({"id": [2, 0, 1], "y": 0.5})
    run = soop.train(frame, "y", test=frame[:3], sample_submission=sample, **QUICK)
    pd.testing.assert_frame_equal(run.submission, sample.assign(y=run.predict_proba(frame)[[2, 0, 1], 1]))


def test_the_guards_of_the_command_warn_in_python(frame):
    with pytest.warns(RunWarning, match="'y' may leak through 'copy'"):
        soop.train(frame.assign(copy=frame.y * 2.5), "y", **QUICK)
    run = soop.train(frame, "y", **QUICK)
    with pytest.warns(RunWarning, match="'city'"):
        soop.predict(run, frame.assign(city="Daegu"))
    with pytest.raises(ValueError, match=r"'x'.*'many'"):
        run.predict(frame.assign(x="many"))


def test_a_loaded_model_remembers_the_cells_that_mean_missing(frame):
    frame = frame.assign(x=frame.x.where(frame.id % 4 > 0, -999), y=frame.x + 3.0 * (frame.city == "Seoul"))
    model = soop.train(frame, "y", na=-999, models="linear", trials=1).model
    assert (model.predict(frame) == model.predict(frame.replace(-999, np.nan))).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": 5, "trials": 1}, "not allowed with"),
        ({"time": 0}, "'time' parameter"),
        ({"task": "ranking"}, "'task' parameter"),
        ({"time_limit": 5}, "no option 'time_limit'"),
        ({"proba": True}, "needs --test"),
    ],
)
def test_bad_options(frame, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        soop.train(frame, "y", **options)


def test_inspect_table(frame):
    kinds = soop.inspect_table(frame, "y", drop="city")["kind"]
    assert kinds.to_dict() == {"id": "identifier", "x": "number", "city": "dropped", "y": "target"}


def test_a_categorical_dtype_is_kept(frame):
    frame = frame.assign(floor=pd.Categorical(frame.id % 5))
    assert soop.inspect_table(frame).loc["floor", "kind"] == "category"


@pytest.mark.filterwarnings("ignore::soop.runs.RunWarning")
@pytest.mark.parametrize(("name", "are_labels"), [("roc_auc", False), ("accuracy", True)])
def test_a_scorer_object_gets_the_submission_that_it_scores(frame, name, are_labels):
    frame = frame.assign(y=frame.y.astype(int))
    files = {"test": frame.drop(columns="y"), "sample_submission": frame[["id"]].assign(y=0)}
    run = soop.train(frame, "y", metric=get_scorer(name), models="linear", trials=1, **files)
    assert run.submission.y.astype(float).isin([0, 1]).all() == are_labels


def test_drift_is_found_in_a_column_that_only_a_later_target_uses():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=400), "a": random.random(400) < 0.5, "b": random.normal(size=400)})
    table["refund"] = np.where(table.a, random.normal(size=400), np.nan)
    with pytest.warns(RunWarning):
        run = soop.train(table, ["a", "b"], **QUICK)
    assert [each.model.leaks_ for each in run.model.predictors_] == [["refund"], []]
    with pytest.warns(RunWarning, match="'refund' has drifted"):
        soop.predict(run, table.assign(refund=table.refund + 50))
