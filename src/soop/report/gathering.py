"""From finished searches to the facts of the page, with as much work as a tenth of their time allows."""

from collections.abc import Sequence
from typing import Any

from soop.auto.dataset import FitInputs
from soop.auto.table_model import Predictor
from soop.report.attempts import Attempts
from soop.report.facts import Chapter, Entry, Outcomes
from soop.report.influence import Probe
from soop.report.trees import Sample

_MEASURING_SHARE, _LEAST_SECONDS, _MOST_SECONDS = 0.04, 0.4, 20.0  # drawing takes the rest of the tenth
_RUN_SECONDS_PER_DRAWN = 20  # of the run, which pay for one target's pictures
_FEWEST_DRAWN, _MOST_DRAWN = 3, 8
_FEWEST_ROWS = 5  # untouched, below which pictures show only noise


def gather(fits: Sequence[tuple[Predictor, FitInputs]], run_seconds: float, attempts: Attempts) -> list[Chapter]:
    """Each predictor comes with what its model has just been fitted to, where `X` is an Arrow table."""
    n_drawn = min(len(fits), _MOST_DRAWN, max(_FEWEST_DRAWN, int(run_seconds / _RUN_SECONDS_PER_DRAWN)))
    seconds = min(max(_MEASURING_SHARE * run_seconds, _LEAST_SECONDS), _MOST_SECONDS) / n_drawn
    chapters = [_chapter(predictor) for predictor, _ in fits]
    for place, (predictor, given) in enumerate(fits[:n_drawn]):
        if chapters[place].assessment.n_rows >= _FEWEST_ROWS:
            n_effects = 4 if len(fits) == 1 else 2
            chapters[place] = _explained(chapters[place], predictor.model, given, seconds, n_effects, attempts)
    return chapters


def _chapter(predictor: Predictor) -> Chapter:
    """What the search knows already."""
    model, board = predictor.model, predictor.model.leaderboard_
    shown = board[~board["learner"].duplicated() | (board["weight"] > 0)]
    return Chapter(
        predictor.target,
        predictor.labels,
        model.best_name_,
        model.assessment_,
        model.split_,
        model.n_rows_,
        int((board["validation"].notna() & ~board["model"].isin(["baseline", "voting"])).sum()),
        [Entry(*line) for line in shown[list(Entry._fields)].itertuples(index=False)],
        model.suspects_,
        model.notes_,
        _outcomes(predictor),
        is_drawn=False,
    )


def _outcomes(predictor: Predictor) -> Outcomes | None:
    model = predictor.model
    if (rows := model.holdout_) is None:
        return None
    if predictor.labels is None:
        return Outcomes(rows.y, rows.predictions[:, 0], rows.weights)
    positive = model.positive_ if len(predictor.labels) == 2 else None
    return Outcomes(rows.y, model.decide(rows.predictions), rows.weights, rows.predictions, positive, model.threshold_)


def _explained(
    chapter: Chapter, model: Any, given: FitInputs, seconds: float, n_effects: int, attempts: Attempts
) -> Chapter:
    chapter = chapter._replace(is_drawn=True)
    if sample := attempts.make("The trees", Sample, model, given, 0.2 * seconds):
        chapter = chapter._replace(
            tree=attempts.make("The small tree", sample.small_tree),
            depths=attempts.make("The depth curve", sample.depths),
        )
    probe = attempts.make("The importances", Probe, model)
    if probe and (importances := attempts.make("The importances", probe.importances, sample, 0.65 * seconds)):
        effects = attempts.make("The effects", probe.effects, importances, n_effects, 0.15 * seconds)
        chapter = chapter._replace(importances=importances, effects=effects)
    return chapter
