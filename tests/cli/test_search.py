import json
from pathlib import Path

import numpy as np
import pytest

from soop import __version__, load
from soop.auto.search.candidates import Candidate


def summary(folder="run"):
    return json.loads(Path(folder, "summary.json").read_text("utf-8"))


def test_the_summary_has_the_score_and_what_repeats_it(soop):
    out = soop.train("train.csv --target label --metric accuracy --seed 7 --out run")
    found, assessment = summary(), load("run/model.soop").predictors_[0].model.assessment_
    assert [found["metric"], found["score"], *found["interval"], found["baseline"]] == list(assessment[:5])
    assert (found["seed"], found["versions"]["soop"], found["split"]) == (7, __version__, "random")
    assert {"training", "validation", "spread", "precision", "recall", "f1", "seconds"} < set(
        soop.read("run/leaderboard.csv")[0]
    )
    assert found["suspected_leaks"] == ["x"]
    assert out.index("may leak through 'x'") < out.index("best so far")


def test_trials_repeat_to_the_bit(soop):
    for folder in "ab":
        soop(f"train train.csv --target label --trials 5 --test test.csv --proba --out {folder}")
    for name in ("predictions.csv", "summary.json"):
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()


def test_the_positive_class_and_its_threshold_reach_every_output(soop):
    generator = np.random.default_rng(0)
    x = generator.normal(size=1000).round(4)
    soop.write("t.csv", "x y", zip(x, np.where(generator.random(1000) < 0.12 * (x > 0), "01", "02"), strict=True))
    out = soop(
        "train t.csv --target y --metric f1 --positive 01 --models linear --trials 1 --test t.csv --proba --out run"
    )
    assert "'01' is positive" in out
    assert summary()["positive"] == "01"
    labels, chances, _ = np.array(soop.read("run/predictions.csv")[1:]).T
    assert ((labels == "01") == (chances.astype(float) > summary()["threshold"])).all()
    assert chances.astype(float).max() < 0.5 < (labels == "01").sum()
    evaluated = soop("evaluate run t.csv")
    assert "F1 are for '01'" in evaluated
    assert 0.1 < float(evaluated.partition("  F1")[2].split()[0]) < 0.4


def test_weights_and_groups_that_the_test_table_lacks_are_not_features(soop):
    rows = [[i % 7 + 0.5, f"shop {i % 20}", 100 if i % 3 else 1, 10.5 if i % 3 else 0.5] for i in range(120)]
    soop.write("t.csv", "x shop w y", [*rows, [1, "shop 1", 1, ""]])
    out = soop.train("t.csv --target y --task regression --weight W --group shop --test test.csv --out run")
    assert "Splitting by group" in out
    assert (summary()["split"], summary()["holdout_rows"]) == ("group", 24)
    assert all(float(y) > 10.3 for (y,) in soop.read("run/predictions.csv")[1:])
    soop.write("t.csv", "x shop w y", [*rows, [1, "shop 1", -1, 2]])
    assert "line 122: the weight 'w'" in soop.fails("train t.csv --target y --weight w")


@pytest.mark.parametrize(
    ("test_year", "option", "split"), [(2025, "", "time"), (2024, "", "random"), (2024, "--order day", "time")]
)
def test_later_test_dates_split_by_time(soop, test_year, option, split):
    soop.write("t.csv", "day y", [[f"2024-{1 + i // 10:02}-{1 + i % 10:02}", i * 1.5] for i in range(100)])
    soop.write("u.csv", "day", [[f"{test_year}-02-0{i}"] for i in range(1, 9)])
    out = soop.train(f"t.csv --target y --test u.csv --out run {option}")
    assert summary()["split"] == split
    assert ("Splitting by time" in out) == (split == "time")


def test_ctrl_c_saves_the_best_model_so_far(soop, monkeypatch):
    fit = Candidate.fit

    def interrupted(candidate, *more):
        if candidate.learner.family == "boosting":
            raise KeyboardInterrupt
        return fit(candidate, *more)

    monkeypatch.setattr(Candidate, "fit", interrupted)
    assert "interrupted" in soop.fails("train train.csv --target label --test test.csv --out run")
    assert summary()["interrupted"]
    assert [row[1] for row in soop.read("run/predictions.csv")] == ["label", "yes", "no", "yes"]
    assert ["histogram boosting", "skipped: interrupted"] in [
        [row[1], row[-1]] for row in soop.read("run/leaderboard.csv")
    ]
