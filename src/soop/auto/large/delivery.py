"""Weighs the booster of all rows against the sample's blend on the validation rows, and scores the result.

The scored rows stay on their workers. Their targets and predictions come here, with a few rows for the report.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from soop.auto.dataset import Order
from soop.auto.ensemble.members import Member, vote
from soop.auto.large.encoding import Coder, EncodedBatch
from soop.auto.large.holdout import SplitRule
from soop.auto.problem import EncodedRows, Problem
from soop.auto.search.trials import LeaderboardRow, reported_metrics, search_loss
from soop.auto.validation.assessment import Assessment, Period
from soop.auto.validation.intervals import confidence_interval, forecast_interval
from soop.auto.validation.metrics import Decision, Weights
from soop.auto.validation.splits import N_FOLDS, random_draws
from soop.runtime.arrays import Array, Bools, Floats, FloatTable, Ints

_SHARES = np.linspace(1, 0, 11)  # of the vote, for the booster
_MIN_GAIN = 1e-4  # of the loss; for less, the booster is delivered alone, since that predicts far faster
_N_PERIODS = 4
_STREAM = 18  # added to the seed


class Scored(NamedTuple):
    """The rows of the holdout, or of validation."""

    y: Array
    weights: Weights
    units: Ints
    times: Floats | None
    positions: Ints
    is_shown: Bools  # whether the row is in `shown`
    predictions: Array  # [row, vote, output]
    shown: pa.Table

    @classmethod
    def joined(cls, pieces: Sequence["Scored"]) -> "Scored":
        *arrays, tables = zip(*pieces, strict=True)
        return cls._make(
            [*(None if own[0] is None else np.concatenate(own) for own in arrays), pa.concat_tables(tables)]
        )

    def rows(self) -> EncodedRows:
        return EncodedRows(np.empty((len(self.y), 0)), self.y, self.weights)

    def score(self, metric: str, decision: Decision, predictions: FloatTable, rows: Bools) -> float:
        return decision.score(
            metric, self.y[rows], predictions[rows], None if self.weights is None else self.weights[rows]
        )


def predict_part(
    batches: list[EncodedBatch], part: int, rule: SplitRule, coder: Coder, votes: list[list[Member]], shown_rate: float
) -> list[Scored]:
    """One partition's rows of that part, predicted by each of the `votes`."""
    pieces = [batch.scored[part] for batch in batches if len(batch.scored[part].y)]
    if not pieces:
        return []
    table, y = pa.concat_tables([each.table for each in pieces]), np.concatenate([each.y for each in pieces])
    positions, codes = np.concatenate([each.positions for each in pieces]), coder.codes(table)
    weights = None if pieces[0].weights is None else np.concatenate([np.asarray(each.weights) for each in pieces])
    is_shown = random_draws(positions, rule.problem.seed + _STREAM) < shown_rate
    scored = Scored(
        y,
        rule.scored_weights(y, weights),
        np.concatenate(list(map(rule.units, pieces))),
        None if rule.time_cuts is None else np.concatenate(list(map(rule.times, pieces))),
        positions,
        is_shown,
        np.stack([vote(members, codes) for members in votes], axis=1),
        table.filter(is_shown),
    )
    return [scored]


def booster_share(
    problem: Problem, rows: EncodedRows, sample: FloatTable, booster: FloatTable, *, blends: bool
) -> float:
    """The booster's share of the vote. It is 0 unless the result beats the sample's model in the user's metric."""

    def metric_loss(predictions: FloatTable) -> float:
        decision = problem.default_decision().tuned(problem.metric, rows.y, predictions, rows.weights)
        return decision.loss(problem.metric, rows.y, predictions, rows.weights)

    shares = _SHARES if blends else _SHARES[:1]
    losses = np.array([search_loss(problem, rows, sample + share * (booster - sample)) for share in shares])
    best = 0 if losses[0] - losses.min() <= _MIN_GAIN * abs(losses.min()) else losses.argmin()
    share = round(float(shares[best]), 2)
    return share if metric_loss(sample + share * (booster - sample)) < metric_loss(sample) else 0.0


def with_scores(problem: Problem, row: LeaderboardRow, scored: Scored, predictions: FloatTable) -> LeaderboardRow:
    decision = problem.default_decision().tuned(problem.metric, scored.y, predictions, scored.weights)
    parts = np.arange(len(scored.y)) % N_FOLDS
    by_part = [scored.score(problem.metric, decision, predictions, parts == part) for part in np.unique(parts)]
    scores = {name: decision.score(name, scored.y, predictions, scored.weights) for name in reported_metrics(problem)}
    return row._replace(scores=scores, spread=float(np.std(by_part)))


def assess(
    metric: str, scope: str, holdout: Scored, decisions: tuple[Decision, Decision], order: Order | None
) -> Assessment:
    """The first vote and the first decision are the model's, and the second a constant's."""
    (decision, constant_decision), (y, weights, units, times, *_) = decisions, holdout
    predictions, constants = holdout.predictions.swapaxes(0, 1)
    assessment = Assessment(metric, n_rows=len(y), scope=scope)
    if np.isnan(score := decision.score(metric, y, predictions, weights)):
        return assessment
    ends = [*confidence_interval(metric, decision, y, predictions, weights, units, in_time=False)]
    periods = []
    if times is not None and order is not None:
        ends += confidence_interval(metric, decision, y, predictions, weights, times.astype(float), in_time=True)
        numbers = np.sort(times).searchsorted(times) * _N_PERIODS // len(times)
        for own in (numbers == number for number in np.unique(numbers)):
            scores = (
                holdout.score(metric, decision, predictions, own),
                holdout.score(metric, constant_decision, constants, own),
            )
            periods.append(
                Period(order.label(times[own].min()), order.label(times[own].max()), int(own.sum()), *scores, (), True)
            )
        ends += forecast_interval(metric, score, [period.score for period in periods])
    low, high = float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))
    low, high = (low, high) if low < high or score == 0 else (np.nan, np.nan)
    baseline = constant_decision.score(metric, y, constants, weights)
    return assessment._replace(score=score, low=low, high=high, baseline=baseline, periods=tuple(periods))
