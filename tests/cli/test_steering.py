import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import soop as library

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text("utf-8"))


def test_metrics_thresholds_and_folds(soop):
    soop.train("train.csv --target label --metric f1_weighted --false-negative-cost 3 --cv 3")
    assert (summary("runs/1")["metric"], summary("runs/1")["threshold"]) == ("f1_weighted", 0.25)
    assert library.load("runs/1").model.predictors_[0].model.n_folds_ == 3
    assert "f1_weighted" in soop("evaluate runs/1 train.csv")
    soop("predict runs/1 test.csv --threshold 1e-12")
    assert [row[1] for row in soop.read("predictions.csv")] == ["label", "yes", "yes", "yes"]
    assert "numeric target" in soop.fails("predict runs/1 test.csv --interval 0.9 --overwrite")
    assert "between 0 and 1" in soop.fails("predict runs/1 test.csv --interval 90")
    assert "need two classes" in soop.fails("train train.csv --target x --threshold 0.2")


def test_intervals_are_written_beside_the_predictions(soop):
    soop.train("train.csv --target x")
    soop("predict runs/1 train.csv --interval 0.8")
    written = pd.read_csv("predictions.csv")
    assert written.columns[-3:].tolist() == ["x", "x_low", "x_high"]
    expected = library.load("runs/1").predict_interval(pd.read_csv("train.csv"), 0.8)
    np.testing.assert_allclose(written[["x_low", "x_high"]], expected)


def test_out_of_fold_predictions_line_up_with_the_training_table(soop):
    header, *rows = soop.read("train.csv")
    rows[0][-1] = rows[7][-1] = ""
    soop.write("train.csv", " ".join(header), rows)
    soop.train("train.csv --target label --id id")
    header, *written = soop.read("runs/1/oof_predictions.csv")
    assert header == ["id", "label", "P(label=no)", "P(label=yes)"]
    assert [row[0] for row in written] == [row[0] for row in rows]
    assert written[0][1:] == written[7][1:] == ["", "", ""]
    assert np.mean([mine[1] == row[-1] for mine, row in zip(written, rows, strict=True)]) > 0.9


def test_out_of_fold_rows_are_numbered_if_they_have_no_identifier(soop):
    soop.write("days.csv", "day amount", [[i // 2, i % 7 + i / 9] for i in range(80)])
    soop.train("days.csv --target amount --order day")
    written = pd.read_csv("runs/1/oof_predictions.csv")
    assert written.row.tolist() == list(range(1, 81))
    assert written.amount.isna()[[0, 79]].tolist() == [True, False]
    pd.testing.assert_frame_equal(library.load("runs/1").oof_predictions, written, check_dtype=False)


def test_resuming_takes_the_earlier_options_and_adds_trials(soop):
    assert "no run" in soop.fails("train train.csv --resume")
    soop.train("train.csv --target label --metric auc --drop kind")
    soop("train train.csv --resume --trials 2")
    soop("train train.csv --resume --out runs/2")
    run = library.load("runs/2")
    assert (run.metric, list(run.model.formats_)) == ("auc", ["x"])
    assert (run.leaderboard.family == "tree").sum() == 5
    assert "and not 'x'" in soop.fails("train train.csv --resume runs/1 --target x")


def test_resuming_needs_the_test_table_that_the_earlier_run_had(soop):
    soop.train("train.csv --target label --test test.csv")
    assert "give --test again" in soop.fails("train train.csv --resume --out runs/1")
    assert Path("runs/1/predictions.csv").exists()
    soop("train train.csv --resume --out runs/1 --test test.csv")


def test_refit_repeats_the_recipe_on_a_new_table(soop):
    soop.train("train.csv --target label --metric auc --drop kind")
    rows = [[x := i * 37 % 101, "no" if x > 50 else "yes", i % 3] for i in range(80)]
    soop.write("newer.csv", "x label extra", rows)
    soop("refit runs/1 newer.csv --test test.csv")
    assert (summary("runs/2")["rows"], summary("runs/2")["metric"]) == (80, "auc")
    assert [row[-1] for row in soop.read("runs/2/predictions.csv")] == ["label", "no", "yes", "no"]
    assert "soop refit runs/1 newer.csv --test test.csv" in library.load("runs/2").report()
    soop.write("lacking.csv", "z label extra", rows)
    assert "no column 'x'" in soop.fails("refit runs/1 lacking.csv")


@pytest.mark.filterwarnings("ignore::soop.runs.RunWarning")
def test_a_loaded_run_has_what_the_new_one_had(soop):
    frame = pd.read_csv("train.csv").rename(columns={"label": "<b>label"})
    new = library.train(frame, "<b>label", test=frame[:3], models="tree", trials=2, out="run")
    loaded = library.load("run")
    assert (loaded.score, loaded.interval, loaded.summary) == (new.score, new.interval, new.summary)
    for name in ("leaderboard", "predictions", "oof_predictions"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(new, name), check_dtype=False)
    assert loaded.submission is None
    assert (loaded.predict(frame) == new.predict(frame)).all()
    assert "&lt;b&gt;label" in loaded._repr_html_()
    assert "decision tree" in loaded._repr_html_()
    assert loaded.report() == Path("run/report.html").read_text("utf-8")
    assert loaded.report()._repr_html_().startswith("<iframe sandbox")
    assert sorted(path.name for path in loaded.save("copy").iterdir()) == sorted(
        path.name for path in Path("run").iterdir()
    )
    shutil.rmtree("copy")
    with pytest.raises(ValueError, match="no longer holds this run"):
        loaded.report()
    with pytest.raises(ValueError, match="the latest run in it is run"):
        library.load(".")


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("version", ["version-1", "version-2"])
def test_an_old_model_says_what_it_cannot_do(soop, version):
    model = library.load(FIXTURES / version / "auto-regressor.soop")
    X = pd.DataFrame(0.0, range(9), model.feature_names_in_)
    for attempt in (
        lambda: model.predict_interval(X),
        lambda: model.refit(X, range(9)),
        lambda: model.set_params(warm_start=True).fit(X, range(9)),
    ):
        with pytest.raises(ValueError, match="did not keep enough"):
            attempt()
    with pytest.raises(AttributeError, match="did not keep enough"):
        _ = model.oof_predictions_
    Path("old").mkdir()
    shutil.copy(FIXTURES / version / "run.soop", "old/model.soop")
    assert "validation" in library.load("old")._repr_html_()
    assert "saved by soop 0.2.0 or earlier" in soop.fails("refit old train.csv")
