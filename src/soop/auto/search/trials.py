"""Cross-validation of one candidate, which gives its out-of-fold predictions, its leaderboard row and its cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from soop.auto.ensemble.calibration import Calibration, calibrate, correct_for_loss, rescale
from soop.auto.ensemble.members import Member, vote
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.features.text import FoldScores
from soop.auto.problem import EncodedRows, Fold, Problem
from soop.auto.search.candidates import Candidate, FitResult
from soop.auto.search.clock import Clock
from soop.auto.search.portfolio import BASELINE
from soop.auto.search.rounds import common_rounds
from soop.auto.validation.splits import N_FOLDS
from soop.runtime.arrays import FloatTable, Ints
from soop.runtime.parallel.threads import run_tasks, thread_count

_IN_SAMPLE_ROWS = 500  # the training score is measured on this many training rows of the first fold
_MAX_AUC_CELLS = 100_000  # AUC sorts, so it is estimated from a sample unless it is the search's metric
_NO_PREDICTIONS = np.empty((0, 0))


class LeaderboardRow(NamedTuple):
    """One trial of the search, or the blend of several.

    Attributes
    ----------
    model : str
        A name that no other row has, such as ``"linear 2"``.
    learner : str
        The algorithm, such as ``"extra trees"``.
    family : str
        The learner's family, as the ``models`` parameter names it.
    scores : dict of str to float
        The out-of-fold score in each reported metric, starting with the search's own. They are NaN for a trial that
        failed or was skipped.
    training : float
        The search's metric on 500 of the trial's own training rows.
    spread : float
        The standard deviation of the search's metric between six parts of the validation rows.
    seconds : float
        The time that fitting all folds took.
    settings : str
        The hyperparameters, as ``name=value`` pairs.
    note : str
        Why the trial failed, was skipped, sampled or cut short. For the blend, the weights of its members.
    weight : float
        The trial's share of the final vote.
    """

    model: str
    learner: str
    family: str
    scores: dict[str, float]
    training: float = np.nan
    spread: float = np.nan
    seconds: float = 0.0
    settings: str = ""
    note: str = ""
    weight: float = 0.0

    @classmethod
    def of(cls, candidate: Candidate) -> "LeaderboardRow":
        """The row of a candidate that has no scores yet."""
        learner = candidate.learner
        return cls(learner.name, learner.name, learner.family, {}, settings=candidate.describe())


class TrialPlan(NamedTuple):
    candidate: Candidate
    max_rows: float = math.inf  # a fold with more training rows is subsampled
    seconds: float = math.inf  # for all folds; a booster stops then, and keeps the rounds that it has
    min_rounds: int = 1  # the clock does not stop a booster before it has this many


@dataclass(eq=False)
class Trial:
    """A candidate fitted to every fold. It has no members if it was skipped, failed, or has been released."""

    candidate: Candidate
    row: LeaderboardRow
    loss: float = np.inf  # see `CrossValidator.loss`
    members: list[Member] = field(default_factory=list)  # one for each fold
    preprocessor: Preprocessor | None = None  # for the refit
    predictions: FloatTable = field(default_factory=_NO_PREDICTIONS.copy)  # out of fold
    in_sample: FloatTable = field(default_factory=_NO_PREDICTIONS.copy)  # predictions for some training rows
    n_rows: float = 0.0  # this and the next two are means over the folds
    n_rounds: float = 0.0  # up to a booster's best round
    n_rounds_run: float = 0.0
    is_sampled: bool = False
    is_cut_short: bool = False

    def release(self) -> None:
        """Free the models and predictions, and keep the leaderboard row."""
        self.members, self.predictions = [], _NO_PREDICTIONS


def reported_metrics(problem: Problem) -> list[str]:
    """The search's metric, followed by the usual ones for its kind of target."""
    names = ["log_loss", "accuracy", "precision", "recall", "f1", "auc"] if problem.n_classes else ["rmse", "mae", "r2"]
    return list(dict.fromkeys([problem.metric, *names]))


def _at_common_round(fits: list[FitResult]) -> list[FitResult]:
    """The folds' boosters or networks after one number of rounds. The fits of any other learner stay as they are."""
    if len(losses := [fit.curve.losses for fit in fits if fit.curve]) < 2:
        return fits
    n_rounds = common_rounds(losses)

    def stopped(fit: FitResult) -> FitResult:
        if fit.curve is None:
            return fit
        learner, scores = fit.curve.after(n_rounds)
        return fit._replace(member=fit.member._replace(learner=learner), predictions=fit.member.from_scores(scores))

    return run_tasks(lambda index: stopped(fits[index]), len(fits), thread_count())


class CrossValidator:
    """Runs and scores trials. `rows` holds the validation rows of all folds, one fold after another."""

    def __init__(
        self, problem: Problem, data: EncodedRows, splits: list[tuple[Ints, Ints]], scores: Sequence[FoldScores] = ()
    ) -> None:
        self.problem, self._data, self._splits, self._scores = problem, data, splits, scores
        self.folds = [Fold(problem, data.take(training), data.take(validation)) for training, validation in splits]
        self.rows = data.take(np.concatenate([validation for _, validation in splits]))
        for fold, (columns, training, validation) in zip(self.folds, scores, strict=False):
            fold.training.codes[:, columns] = training
            cast(EncodedRows, fold.validation).codes[:, columns] = validation
        n_training = len(splits[0][0])
        self._in_sample = self.folds[0].training.take(np.arange(0, n_training, 1 + n_training // _IN_SAMPLE_ROWS))
        self._preprocessors: dict[str, Sequence[Preprocessor]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the rows once, and not once for each fold."""
        return CrossValidator, (self.problem, self._data, self._splits, self._scores)

    def run(
        self, plan: TrialPlan, preprocessor: Preprocessor, clock: Clock, by_fold: Sequence[Preprocessor] = ()
    ) -> Trial:
        """Fit the folds in parallel, calibrate their out-of-fold predictions, and score them.

        If the folds have preprocessors of their own, `preprocessor` is only for the refit.
        """
        candidate, n_threads, start = plan.candidate, thread_count(), clock.worked()
        # The folds' caches go by the preprocessor's identity, and one from another process is always a new object.
        own = self._preprocessors.setdefault(candidate.settings["input"], by_fold or [preprocessor] * len(self.folds))
        n_waves = math.ceil(len(self.folds) / n_threads)

        def fit(index: int) -> FitResult:
            deadline, rounds = start + plan.seconds * (index // n_threads + 1) / n_waves, count(1)
            fold = self.folds[index].subsample(plan.max_rows)
            return candidate.fit(
                fold, own[index], lambda: next(rounds) >= plan.min_rounds and clock.worked() > deadline
            )

        fits = _at_common_round(run_tasks(fit, len(self.folds), n_threads))
        row = LeaderboardRow.of(candidate)._replace(seconds=clock.worked() - start)
        predictions = np.concatenate([np.asarray(fit.predictions) for fit in fits])
        if not np.isfinite(predictions).all():
            raise ArithmeticError("its predictions are not finite")
        calibration = calibration_for(self.problem, candidate, self.rows, predictions, fits[0].member)
        members = [fit.member._replace(calibration=calibration) for fit in fits]
        trial = Trial(
            candidate,
            row,
            members=members,
            preprocessor=preprocessor,
            predictions=calibration.apply(predictions, members[0].prior),
            in_sample=vote(members[:1], self._in_sample.codes),
            n_rows=float(np.mean([member.n_rows for member in members])),
            n_rounds=float(np.mean([getattr(member.learner, "n_rounds", 0) for member in members])),
            n_rounds_run=float(np.mean([fit.n_rounds_run for fit in fits])),
            is_sampled=any(len(fold.training.y) > plan.max_rows for fold in self.folds),
            is_cut_short=any(fit.is_cut_short for fit in fits),
        )
        notes = {f"on a sample of {trial.n_rows:,.0f} rows": trial.is_sampled, "cut short": trial.is_cut_short}
        row = row._replace(note=", ".join(note for note, applies in notes.items() if applies))
        trial.row, trial.loss = self.with_scores(row, trial.predictions, trial.in_sample), self.loss(trial.predictions)
        return trial

    def loss(self, predictions: FloatTable) -> float:
        """The `search_loss`, from 0 up."""
        return search_loss(self.problem, self.rows, predictions) - self._least_loss

    @cached_property
    def _least_loss(self) -> float:
        """The loss of a perfect prediction. The search compares losses by their ratio, so they must start at 0."""
        problem, (_, y, weights) = self.problem, self.rows
        loss = problem.default_decision().loss(problem.metric, y, y[:, None], weights) if problem.has_own_loss() else 0
        return loss if math.isfinite(loss) else 0.0

    def with_scores(self, row: LeaderboardRow, predictions: FloatTable, in_sample: FloatTable) -> LeaderboardRow:
        metric, (_, y, weights) = self.problem.metric, self.rows
        decision = self.problem.default_decision().tuned(metric, y, predictions, weights)

        def score(name: str, rows: slice) -> float:
            return decision.score(name, y[rows], predictions[rows], None if weights is None else weights[rows])

        auc_step = 1 if metric == "auc" else 1 + predictions.size // _MAX_AUC_CELLS
        names, n_parts = reported_metrics(self.problem), min(N_FOLDS, len(y))
        edges = np.arange(n_parts + 1) * len(y) // n_parts
        parts = [part for bounds in pairwise(edges) if not np.isnan(part := score(metric, slice(*bounds)))]
        return row._replace(
            scores={name: score(name, slice(None, None, auc_step if name == "auc" else 1)) for name in names},
            training=decision.score(metric, self._in_sample.y, in_sample, self._in_sample.weights),
            spread=float(np.std(parts or [np.nan])),
        )


def search_loss(problem: Problem, rows: EncodedRows, predictions: FloatTable) -> float:
    """What tuning and blending minimise. For classes it is the log loss, since other metrics move in steps."""
    metric = "log_loss" if problem.n_classes else "rmse" if problem.metric == "r2" else problem.metric
    return problem.default_decision().loss(metric, rows.y, predictions, rows.weights)


def calibration_for(
    problem: Problem, candidate: Candidate, rows: EncodedRows, predictions: FloatTable, member: Member
) -> Calibration:
    """The correction of a member, from its predictions for rows that it has not learned from."""
    _, y, weights = rows
    if problem.has_own_loss():
        return correct_for_loss(y, predictions, partial(search_loss, problem, rows))
    if candidate.learner is BASELINE:
        return Calibration()
    if problem.n_classes:
        return calibrate(y, predictions, weights, member.prior)
    needs_mean = candidate.power() != 1 and problem.metric in ("rmse", "r2")
    return rescale(y, predictions, weights) if needs_mean else Calibration()
