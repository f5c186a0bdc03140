"""What a search found: printed, as a table to write, and as the run's summary."""

import json
import math
import platform
from argparse import Namespace
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import pandas as pd
import pyarrow as pa

import soop
from soop.auto.search.trials import LeaderboardRow
from soop.auto.table_model import Predictor
from soop.auto.validation.metrics import METRICS
from soop.cli.console import clipped, figure, say, say_table, warn
from soop.columns.arrow import arrow_table
from soop.columns.spelling import counted
from soop.report.summaries import verdict

_PACKAGES = ("numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_SHOWN_METRICS = ("accuracy", "f1", "rmse", "mae", "r2")


def say_leaderboard(predictor: Predictor) -> None:
    """Each learner's best trial, and the members of the vote."""
    model, metric = predictor.model, predictor.model.metric_
    others = [name for name in model.leaderboard_rows_[0].scores if name in _SHOWN_METRICS and name != metric]
    bests: dict[str, LeaderboardRow] = {}
    rows = [
        ["model", "vote", METRICS[metric].title, "spread", *(METRICS[name].title for name in others), "seconds", ""]
    ]
    untried: dict[str, list[str]] = {}
    for line in model.leaderboard_rows_:
        if bests.setdefault(line.learner, line) is not line and not line.weight:
            continue
        if math.isnan(line.scores[metric]) and line.note:
            untried.setdefault(line.note, []).append(line.learner)
            continue
        figures = map(figure, (line.scores[metric], line.spread, *(line.scores[name] for name in others)))
        note = "" if line.family == "voting" else clipped(line.note, 60)
        rows.append([line.model, f"{line.weight:.0%}" * bool(line.weight), *figures, f"{line.seconds:.1f}", note])
    say()
    direction = "higher" if METRICS[metric].higher_is_better else "lower"
    say(
        f"Validation scores, from {counted(_n_trials(model), 'trial')} ({direction} {METRICS[metric].title} is better):"
    )
    say_table(rows, right=range(1, len(rows[0]) - 1))
    for note, learners in untried.items():
        say(f"  {', '.join(learners)} ({clipped(note, 100)})")
    say()
    _say_assessment(predictor)


def _n_trials(model: Any) -> int:
    return sum(bool(line.seconds) for line in model.leaderboard_rows_ if line.family not in ("baseline", "voting"))


def _say_assessment(predictor: Predictor) -> None:
    model = predictor.model
    metric, score, low, high, baseline, n_rows = model.assessment_
    chosen = "a vote of the models with a share above" if model.best_name_ == "voting" else model.best_name_
    if not n_rows:
        say(f"Chose {chosen}. There are too few rows to set any aside for a score.")
        return
    within = "" if math.isnan(low) else f" (95% interval {figure(low)} to {figure(high)})"
    say(f"Chose {chosen}. On {counted(n_rows, 'untouched row')}, which took no part in any choice:")
    say(f"  {METRICS[metric].title} {figure(score)}{within}; a blind guess has {figure(baseline)}")
    if predictor.labels and metric != "accuracy" and (rows := model.holdout_) is not None:
        say(f"  accuracy {figure(model.decision_.score('accuracy', rows.y, rows.predictions, rows.weights))}")
    if verdict(model.assessment_) == "none":
        warn("that is no better than the blind guess; the columns may say nothing about the target")
    if predictor.labels and METRICS[metric].tunes_threshold and model.threshold_ is not None:
        say(f"It predicts {predictor.labels[model.positive_]!r} above a probability of {model.threshold_:.3g}.")


def leaderboard_table(predictors: Sequence[Predictor]) -> pa.Table:
    frame = pd.concat(predictor.model.leaderboard_.assign(target=predictor.target) for predictor in predictors)
    return arrow_table(frame.round({"seconds": 3})[["target", *frame.columns.drop("target")]])


def summary_text(arguments: Namespace, predictors: Sequence[Predictor]) -> str:
    """The top level is about the first target. With several, `targets` has the same for each."""
    each = [_summary_of(predictor) for predictor in predictors]
    versions = {"soop": soop.__version__, "python": platform.python_version()} | {
        name: version(name) for name in _PACKAGES
    }
    budget = {"time_limit": None if arguments.trials else arguments.time, "trials": arguments.trials}
    summary = each[0] | {"seed": arguments.seed} | budget | {"versions": versions}
    return json.dumps(summary | ({"targets": each} if len(each) > 1 else {}), indent=2, allow_nan=False) + "\n"


def _summary_of(predictor: Predictor) -> dict[str, Any]:
    model, labels = predictor.model, predictor.labels
    score, low, high, baseline = (value if math.isfinite(value) else None for value in model.assessment_[1:5])
    summary = {
        "score": score,
        "metric": model.metric_,
        "interval": [low, high],
        "baseline": baseline,
        "target": predictor.target,
        "task": "regression" if labels is None else "classification",
        "model": model.best_name_,
        "rows": model.n_rows_,
        "untouched_rows": model.assessment_.n_rows,
        "split": model.split_,
        "suspected_leaks": model.suspects_,
        "interrupted": model.interrupted_,
        "notes": model.notes_,
    }
    if labels is not None and len(labels) == 2:
        summary |= {"positive": labels[model.positive_], "threshold": model.threshold_}
    return summary
