"""The result of a search, as it is logged and as `summary.json` records it."""

import math
import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import soop
from soop.auto.table_model import Predictor
from soop.auto.validation.assessment import RANDOM_SCOPE, Assessment, Baseline
from soop.auto.validation.metrics import METRICS
from soop.columns.spelling import counted
from soop.report.summaries import count_trials, leading_rows, verdict
from soop.runs.log import Log, format_score, truncate
from soop.runs.options import TrainOptions

_PACKAGES = ("numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_SHOWN_METRICS = ("accuracy", "f1", "rmse", "mae", "r2")


def log_leaderboard(log: Log, model: Any) -> None:
    """Show each learner's best trial, and every member of the ensemble."""
    metric, trials = METRICS[model.metric_], leading_rows(model)
    others = [name for name in trials[0].scores if name in _SHOWN_METRICS and name != model.metric_]
    rows = [["model", "weight", metric.title, "spread", *(METRICS[name].title for name in others), "seconds", ""]]
    unscored: dict[str, list[str]] = {}  # learners, by the reason
    for trial in trials:
        if math.isnan(trial.scores[model.metric_]) and trial.note:
            unscored.setdefault(trial.note, []).append(trial.learner)
            continue
        scores = map(format_score, (trial.scores[model.metric_], trial.spread, *(trial.scores[n] for n in others)))
        note = "" if trial.family == "voting" else truncate(trial.note, 60)
        rows.append([trial.model, f"{trial.weight:.0%}" if trial.weight else "", *scores, f"{trial.seconds:.1f}", note])
    better = f"{'higher' if metric.higher_is_better else 'lower'} {metric.title} is better"
    log.info("", f"Validation scores, from {counted(count_trials(model), 'trial')} ({better}):")
    log.table(rows, right_aligned=range(1, len(rows[0]) - 1))
    for note, learners in unscored.items():
        log.info(f"  {', '.join(learners)} ({truncate(note, 100)})")


def log_holdout_score(log: Log, predictor: Predictor) -> None:
    model = predictor.model
    found = model.assessment_
    metric, n_rows = found.metric, found.n_rows
    chosen = "a weighted average of the models above" if model.best_name_ == "voting" else model.best_name_
    if not n_rows:
        log.info("", f"Chose {chosen}. There are too few rows for a holdout score.")
        return
    log.info("", f"Chose {chosen}. On {counted(n_rows, 'holdout row')}, which took no part in any choice:")
    log.info(f"  {_score_line(found)}; the baseline has {format_score(found.baseline)}")
    if found.scope != RANDOM_SCOPE:
        log.info(f"  That is the score {found.scope}.")
    if predictor.labels and metric != "accuracy" and (holdout := model.holdout_) is not None:
        accuracy = model.decision_.score("accuracy", holdout.y, holdout.predictions, holdout.weights)
        log.info(f"  accuracy {format_score(accuracy)}" + f" on {len(holdout.y):,} of them" * (len(holdout.y) < n_rows))
    for other in found.alternatives:
        log.info(f"  {other.scope[0].upper()}{other.scope[1:]}: {_score_line(other)}")
    _log_periods(log, found)
    if verdict(found) == "none" and (best := found.best_baseline()) in found.naive:
        log.warn(f"the model is no better than predicting {best.name}, which has {format_score(best.score)}")
    elif verdict(found) == "none" and found.scope != RANDOM_SCOPE:
        log.warn(f"the model is no better than the baseline {found.scope}")
    elif verdict(found) == "none":
        log.warn(f"the model is no better than the baseline; the columns may say nothing about {predictor.target!r}")
    if (
        predictor.labels
        and model.threshold_ is not None
        and (model.decision_.tunes(metric) or model.decision_.is_fixed)
    ):
        log.info(f"It predicts {predictor.labels[model.positive_]!r} above a probability of {model.threshold_:.3g}.")


def _score_line(found: Assessment) -> str:
    ends = f" (95% interval {format_score(found.low)} to {format_score(found.high)})"
    return f"{METRICS[found.metric].title} {format_score(found.score)}{'' if math.isnan(found.low) else ends}"


def _log_periods(log: Log, found: Assessment) -> None:
    if not found.periods:
        return
    rows = [["from", "to", "model", "constant", *(each.name for each in found.naive), ""]]
    for period in found.periods:
        scores = map(format_score, (period.score, period.baseline, *(each.score for each in period.naive)))
        rows.append([period.start, period.end, *scores, "holdout" if period.is_holdout else "validation"])
    log.info("", f"{METRICS[found.metric].title} in each period, predicted from earlier rows:")
    log.table(rows, right_aligned=range(2, len(rows[0]) - 1))


def run_summary(options: TrainOptions, predictors: Sequence[Predictor]) -> dict[str, Any]:
    return model_summary(predictors) | {
        "seed": options.seed or 0,
        "time_limit": None if options.trials else options.time_limit(),
        "trials": options.trials,
        "versions": {"soop": soop.__version__, "python": platform.python_version()}
        | {name: version(name) for name in _PACKAGES},
    }


def model_summary(predictors: Sequence[Predictor]) -> dict[str, Any]:
    """The top level describes the first target. If there are several, `targets` has the same keys for each."""
    targets = [_target_summary(predictor) for predictor in predictors]
    return targets[0] | ({"targets": targets} if len(targets) > 1 else {})


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _score_summary(found: Assessment) -> dict[str, Any]:
    score, low, high, baseline = map(_finite, (found.score, found.low, found.high, found.baseline))
    return {"score": score, "metric": found.metric, "interval": [low, high], "baseline": baseline, "scope": found.scope}


def _naive_summary(baselines: Sequence[Baseline]) -> dict[str, float | None]:
    return {each.name: _finite(each.score) for each in baselines}


def _target_summary(predictor: Predictor) -> dict[str, Any]:
    model, labels = predictor.model, predictor.labels
    found = model.assessment_
    summary = _score_summary(found) | {
        "target": predictor.target,
        "task": "regression" if labels is None else "classification",
        "model": model.best_name_,
        "rows": model.n_rows_,
        "rows_learned": max(member.n_rows for member in model.members_),
        "holdout_rows": model.assessment_.n_rows,
        "split": model.split_,
        "entity": model.entity_,
        "order": model.order_,
        "other_scores": [_score_summary(other) for other in found.alternatives],
        "naive_baselines": _naive_summary(found.naive),
        "periods": [
            {"start": each.start, "end": each.end, "rows": each.n_rows, "holdout": each.is_holdout}
            | {"score": _finite(each.score), "baseline": _finite(each.baseline)}
            | {"naive_baselines": _naive_summary(each.naive)}
            for each in found.periods
        ],
        "suspected_leaks": model.suspects_,
        "dropped_leaks": model.leaks_,
        "interrupted": model.interrupted_,
        "notes": model.notes_,
    }
    if labels is not None and len(labels) == 2:
        summary |= {"positive": labels[model.positive_], "threshold": model.threshold_}
    return summary
