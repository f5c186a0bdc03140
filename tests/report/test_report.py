import html
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import soop
from soop.auto.validation.assessment import Assessment
from soop.cli.arguments import build_parser
from soop.report import summaries
from soop.report.facts import HoldoutPredictions, RunFacts, TargetFacts, TrialFacts
from soop.report.importance import ColumnExplainer
from soop.report.page import render
from soop.report.parts import OptionalParts
from soop.report.trees import TreeSample
from soop.runs import commands
from soop.runs.options import TrainOptions

QUICK = "--target 가격 --trials 1 --models tree"
HEADINGS = ["models were tried", "go wrong", "columns matter", "get its prediction", "simple rules", "How deep"]


def source(run):
    return (run / "report.html").read_text("utf-8")


def words(page):
    page = re.sub(r"<style.*?</style>|</?(b|bdi|em)\b[^>]*>", "", page, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


@pytest.fixture
def facts_of(train, monkeypatch):
    """The chapter of a run, which is not drawn."""

    def run(frame, options):
        chapters = []
        monkeypatch.setattr("soop.report.page.render", lambda _, found, __: chapters.extend(found) or "page")
        monkeypatch.setenv("SOOP_DEBUG", "1")
        train(frame, options)
        return chapters[0]

    return run


@pytest.mark.parametrize(("name", "n_targets", "n_pictures"), [("binary", 1, 8), ("several", 2, 13)])
def test_every_section_is_there_in_order(runs, name, n_targets, n_pictures):
    page = source(runs[name])
    headings = re.findall("<h2>(.*?)</h2>", page)
    expected = [*HEADINGS * n_targets, "left out", "run this again"]
    assert all(part in heading for part, heading in zip(expected, headings, strict=True))
    assert page.index("clearly better") < page.index("<h2>")
    assert page.count("<svg") >= n_pictures
    assert "could not be made" not in page
    ids = re.findall(r' id="([^"]*)"', page)
    assert len(ids) == len(set(ids))


def test_the_answer_is_the_summary_of_the_run(runs):
    summary = json.loads((runs["binary"] / "summary.json").read_text("utf-8"))
    score, baseline = (summaries.format_number(summary[key]) for key in ("score", "baseline"))
    assert f"This model {score} Baseline {baseline}" in words(source(runs["binary"]))


def test_the_command_repeats_the_run(runs, monkeypatch):
    command = shlex.split(html.unescape(re.search("<pre>(.*)</pre>", source(runs["binary"]))[1]))
    monkeypatch.chdir(runs["binary"].parent)
    monkeypatch.setattr("soop.runs.Run.report", lambda _: "")
    assert soop.cli.main(command[1:]) == 0
    table = pd.read_csv("my table.csv")
    first, again = (soop.load(f"{run}/model.soop").predict_proba(table) for run in ("run", "runs/1"))
    assert (first == again).all()


def test_the_command_keeps_every_option_as_it_was_typed(monkeypatch):
    monkeypatch.setattr(commands, "_quote_for_powershell", commands._quote_for_posix)  # which shlex reads
    typed = ["train", "a $b.csv", "--target=-y", "--target", "`x`; 'z'", "--na=-", "--na", "", "--no-header"]
    typed += ["--time", "0.00001", "--separator", "\t", "--threads", "1", "--seed", "3", "--sample-submission", "*"]
    arguments = build_parser().parse_args(typed)
    reading = {name: getattr(arguments, name) for name in ("na", "no_header", "separator")}
    command = commands.training_command(TrainOptions.from_arguments(vars(arguments) | {"reading": reading}))
    assert build_parser().parse_args(shlex.split(command)[1:]) == arguments


def test_the_explanations_find_what_was_planted(facts_of, table):
    chapter = facts_of(table, "--target 가격 --trials 1 --models linear")
    assert chapter.importances.names == ["전용 면적", "<script>alert(1)</script>", "계약일", "W" * 120]
    area, district, day = chapter.effects[:3]
    assert np.polyfit(area.values, area.means[:, 0], 1)[0] == pytest.approx(1e6, rel=0.15)
    assert district.values[district.means.argmax()] == "강남구"
    assert np.datetime64("2020-01-01") <= day.values[0] < day.values[-1] < np.datetime64("2024-03-01")
    low, high = chapter.tree.root.branches
    assert (low.subject, low.condition[0], high.condition[0]) == ("전용 면적", "≤", ">")
    assert low.value < chapter.tree.root.value < high.value
    assert "is 강남구" in [branch.condition for branch in (*low.branches, *high.branches)]
    assert chapter.assessment.score < chapter.tree.score < chapter.assessment.baseline


def test_of_many_columns_the_likely_ones_are_tried(facts_of):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 150))).add_prefix("x")
    frame["y"] = frame["x140"] + frame["x0"] / 4 > 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ColumnExplainer, "_timed", lambda _: 1.0)
        chapter = facts_of(frame, "--target y --trials 1 --models tree")
    assert (chapter.importances.names[0], len(chapter.importances.names)) == ("x140", 8)
    assert chapter.tree.root.branches[0].subject == "x140"


def test_the_depth_curve_keeps_groups_together(facts_of):
    random, group = np.random.default_rng(0), np.arange(600) // 6
    frame = pd.DataFrame({"g": group, "x": random.normal(size=100)[group] + random.normal(0, 1e-6, 600)})
    frame = frame.assign(y=random.integers(0, 2, 100)[group], w=random.integers(0, 3, 600))
    curve = facts_of(frame, "--target y --group g --weight w --trials 1 --models tree").depths.curve
    assert curve.train_scores[-1].mean() > 0.9
    assert curve.validation_scores.mean(axis=1).max() < 0.7


def fail_with(error):
    def fail(*_):
        raise error

    return fail


def test_a_part_that_fails_is_named_and_the_others_are_made(train, table, monkeypatch, capsys):
    monkeypatch.setattr(TreeSample, "depths", fail_with(RuntimeError("<no depth>")))
    page = words(source(train(table, QUICK)))
    assert "The depth curve could not be made (<no depth>)" in page
    assert "<no depth>" in capsys.readouterr().out
    assert "Which columns matter?" in page


def test_ctrl_c_in_a_part_leaves_the_answer(train, table, monkeypatch):
    monkeypatch.setattr(TreeSample, "small_tree", fail_with(KeyboardInterrupt))
    page = source(train(table, QUICK))
    assert "clearly better" in page
    assert "was interrupted" in page
    assert "<svg" not in page


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_the_model_outlives_the_report(train, table, monkeypatch, error):
    monkeypatch.setattr("soop.report.page.gather", fail_with(error))
    run = train(table, QUICK)
    assert len(soop.load(run / "model.soop").predict(table)) == len(table)
    assert not (run / "report.html").exists()


def test_four_rows_get_a_page(train, monkeypatch):
    monkeypatch.setenv("SOOP_DEBUG", "1")
    run = train(pd.DataFrame({"x": [1.5, 2, 5, 7], "y": list("aabb")}), "--target y --trials 1 --models tree")
    assert "too few rows to tell" in source(run)


def test_a_leak_is_named_before_the_score(train, table, monkeypatch):
    monkeypatch.setattr("soop.report.page._draw", lambda *_: {})
    page = words(source(train(table.assign(tax=table["가격"] / 7), QUICK)))
    assert page.index("too good to be true. tax may leak") < page.index("This model")


def test_many_targets_rows_and_classes_make_a_small_page():
    random, labels = np.random.default_rng(0), [f"class {code}" for code in range(300)]
    probabilities, entries = (
        random.dirichlet(np.ones(300), 3000),
        [TrialFacts("linear", "linear", 1, 0.1, 0.2, 0.01, 1)] * 20,
    )
    classes = HoldoutPredictions(random.integers(0, 300, 3000), probabilities.argmax(axis=1), None, probabilities)
    found = Assessment("log_loss", 6, 5.9, 6.1, 5.7, 3000)
    many = TargetFacts("a", labels, "linear", found, "random", 10**6, 20, entries, holdout=classes)
    numbers = many._replace(labels=None, holdout=HoldoutPredictions(*random.normal(size=(2, 30_000))))
    parts = OptionalParts()
    page = render(RunFacts("t.csv", "soop", 60, []), [many, numbers, *[numbers._replace(is_drawn=False)] * 500], parts)
    assert not parts.failures
    assert len(page.encode()) < 1_000_000
    assert "no better than the baseline" in words(page)


@pytest.mark.parametrize(
    ("found", "verdict"),
    [
        (("rmse", 1, 0.5, 2, 3), "clear"),
        (("rmse", 1, 0.5, 4, 3), "unclear"),
        (("rmse", 1, np.nan, np.nan, 3), "unclear"),
        (("auc", 0.9, 0.8, 1, 0.5), "clear"),
        (("auc", 0.6, 0.4, 0.8, 0.5), "unclear"),
        (("auc", 0.5, 0.4, 0.6, 0.5), "none"),
        (("auc",), "unknown"),
    ],
)
def test_only_an_interval_clear_of_the_baseline_is_clearly_better(found, verdict):
    assert summaries.verdict(Assessment(*found)) == verdict


def test_shares_are_not_rounded_to_all_or_none():
    shares = [0, 0.0004, 0.033, 0.5, 0.9844, 0.9996, 1]
    assert list(map(summaries.percent, shares)) == ["0%", "0.04%", "3.3%", "50%", "98.4%", "99.96%", "100%"]


def test_powershell_takes_every_word_as_text():
    words = ["--target", "a&b $(x)", "it's \u2019 5%", "\u201c;x", "a b\\"]
    quoted = ["--target", "'a&b $(x)'", "'it''s \u2019\u2019 5%'", "'\u201c;x'", "'a b\\'"]
    assert list(map(commands._quote_for_powershell, words)) == quoted


def test_everyday_words_are_quoted_as_cmd_reads_them_too():
    words = ["C:\\자료\\train.csv", "my table.csv", "tree,linear", "--na=-9.5", "R&D"]
    quoted = ["C:\\자료\\train.csv", '"my table.csv"', '"tree,linear"', '"--na=-9.5"', '"R&D"']
    assert list(map(commands._quote_for_powershell, words)) == quoted


def test_the_first_lines_say_what_the_score_is_of(monkeypatch):
    monkeypatch.setenv("SOOP_DEBUG", "1")
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"<day>": pd.date_range("2020-01-01", periods=300), "x": generator.normal(size=300)})
    frame["y"] = np.arange(300) / 10 + frame.x
    page = words(soop.train(frame, "y", models="linear", trials=1).report())
    answer, periods = page.split("How does it do in each period?")
    assert "than the baseline for a later '<day>' This is a score for a later '<day>'. Within the range" in answer
    assert "Predicting the last known value" in answer
    assert "2020-10-07 to 2020-10-26 20" in periods


def test_a_rare_class_is_reported_by_the_chosen_metric(monkeypatch):
    monkeypatch.setenv("SOOP_DEBUG", "1")
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(1500, 2)), columns=["a", "b"])
    frame["y"] = np.where(frame.a + generator.normal(size=1500) > 2.3, "fraud", "sound")
    run = soop.train(frame, "y", metric="f1", positive="fraud", models="linear", trials=1)
    page = words(run.report())
    assert f"never seen, its F1 was {summaries.format_number(run.score)}" in page
    assert "always predicting" not in page
    assert all(part in page for part in ("Precision-recall curve", "Thresholds.", "fraud, so fraud", "fraud, so sound"))
    assert " F1 " in page.split("How deep should")[1]


def test_thresholds_give_the_counts_at_each_level():
    positive = np.array([0.9, 0.8, 0.6, 0.3, 0.2, 0.1])
    actual, probabilities = np.array([1, 0, 1, 1, 0, 0]), np.c_[1 - positive, positive]
    rows = summaries.thresholds(HoldoutPredictions(actual, actual, None, probabilities, 1, 0.7), 1)
    expected = [(0.9, 1 / 6, 1, 1 / 3), (0.7, 2 / 6, 1 / 2, 1 / 3), (0.6, 3 / 6, 2 / 3, 2 / 3), (0.3, 4 / 6, 3 / 4, 1)]
    np.testing.assert_allclose([row[:4] for row in rows], expected)
    assert [row.is_used for row in rows] == [False, True, False, False]


def test_explained_rows_are_numbered_as_in_a_table_with_missing_targets(facts_of):
    x = np.random.default_rng(0).normal(size=200)
    frame = pd.DataFrame({"x": x, "가격": np.where(np.arange(200) % 2, (x + np.sin(np.arange(200))).round(3), np.nan)})
    explained = facts_of(frame, QUICK).explained
    assert len(explained) == 3
    assert [row.actual for row in explained] == [frame["가격"][row.number - 1] for row in explained]


@pytest.mark.parametrize(("metric", "title"), [("recall", "recall"), ("auc", "AUC"), ("mae", "MAE")])
def test_a_chosen_metric_leads_although_no_class_is_rare(metric, title, monkeypatch):
    monkeypatch.setenv("SOOP_DEBUG", "1")
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(400, 2)), columns=["a", "b"])
    y = frame.a + generator.normal(size=400)
    frame["y"] = y if metric == "mae" else np.where(y > 0.5, "yes", "no")
    run = soop.train(frame, "y", metric=metric, models="linear", trials=1)
    page = words(run.report())
    assert f"never seen, its {title} was {summaries.format_number(run.score)}" in page
    assert f" {title} " in page.split("How deep should")[1]
    assert all((part in page) == (metric != "mae") for part in ("Precision-recall curve", "Thresholds.", "yes, so yes"))
