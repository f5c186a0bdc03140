"""Collects the facts of the report from finished searches, within about a tenth of the time that those took."""

from collections.abc import Sequence
from typing import NamedTuple

from soop.auto.dataset import FitInputs
from soop.auto.table_model import Predictor
from soop.report.facts import HoldoutPredictions, TargetFacts, TrialFacts
from soop.report.importance import ColumnExplainer
from soop.report.parts import OptionalParts
from soop.report.reasons import explained_rows
from soop.report.summaries import count_trials, leading_rows
from soop.report.trees import TreeSample
from soop.runtime.arrays import Ints

_MEASURING_SHARE, _MIN_SECONDS, _MAX_SECONDS = 0.04, 0.4, 20.0  # drawing takes the rest of the tenth
_RUN_SECONDS_PER_DRAWN = 20  # each such stretch of the run allows one more target's pictures
_MIN_DRAWN, _MAX_DRAWN = 3, 8
_MIN_ROWS = 5  # pictures of a smaller holdout would show only noise


class TargetFit(NamedTuple):
    predictor: Predictor
    inputs: FitInputs  # in which `X` is a `TypedTable`
    table_rows: Ints  # the position of each of those rows in the training table, where some may have no target


def gather(fits: Sequence[TargetFit], run_seconds: float, parts: OptionalParts) -> list[TargetFacts]:
    n_drawn = min(len(fits), _MAX_DRAWN, max(_MIN_DRAWN, int(run_seconds / _RUN_SECONDS_PER_DRAWN)))
    seconds = min(max(_MEASURING_SHARE * run_seconds, _MIN_SECONDS), _MAX_SECONDS) / n_drawn
    chapters = [_search_facts(fit.predictor) for fit in fits]
    for place, fit in enumerate(fits[:n_drawn]):
        if chapters[place].assessment.n_rows >= _MIN_ROWS:
            n_effects = 4 if len(fits) == 1 else 2
            chapters[place] = _add_explanations(chapters[place], fit, seconds, n_effects, parts)
    return chapters


def _search_facts(predictor: Predictor) -> TargetFacts:
    """Collect what the search already knows, which takes no time."""
    model, metric = predictor.model, predictor.model.metric_
    trials = [
        TrialFacts(
            row.model, row.learner, row.weight, row.training, row.scores[metric], row.spread, row.seconds, row.note
        )
        for row in leading_rows(model)
    ]
    return TargetFacts(
        predictor.target,
        predictor.labels,
        model.best_name_,
        model.assessment_,
        model.split_,
        model.n_rows_,
        count_trials(model),
        trials,
        model.suspects_,
        model.notes_,
        _holdout_predictions(predictor),
        is_drawn=False,
    )


def _holdout_predictions(predictor: Predictor) -> HoldoutPredictions | None:
    model = predictor.model
    if (rows := model.holdout_) is None:
        return None
    chosen = None if model.metric is None else model.metric_
    if predictor.labels is None:
        return HoldoutPredictions(rows.y, rows.predictions[:, 0], rows.weights, chosen_metric=chosen)
    positive = model.positive_ if len(predictor.labels) == 2 else None
    predicted = model.decision_.classes(rows.predictions)
    return HoldoutPredictions(rows.y, predicted, rows.weights, rows.predictions, positive, model.threshold_, chosen)


def _add_explanations(
    chapter: TargetFacts, fit: TargetFit, seconds: float, n_effects: int, parts: OptionalParts
) -> TargetFacts:
    chapter, model = chapter._replace(is_drawn=True), fit.predictor.model
    if sample := parts.make("The trees", TreeSample, model, fit.inputs, 0.2 * seconds):
        chapter = chapter._replace(
            tree=parts.make("The small tree", sample.small_tree),
            depths=parts.make("The depth curve", sample.depths, chapter.holdout),
        )
    explainer = parts.make("The importances", ColumnExplainer, model)
    if explainer and (importances := parts.make("The importances", explainer.importances, sample, 0.65 * seconds)):
        effects = parts.make("The partial dependences", explainer.effects, importances, n_effects, 0.15 * seconds)
        chapter = chapter._replace(importances=importances, effects=effects)
    if explainer:
        affordable = explainer.n_predictions(0.15 * seconds)
        explained = parts.make("The reasons", explained_rows, model, fit.table_rows, affordable)
        chapter = chapter._replace(explained=explained)
    return chapter
