"""One candidate on every fold: its out-of-fold predictions, its line of the leaderboard, and what it costs."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from soop.auto.ensemble.calibration import Calibration, calibrate, rescale
from soop.auto.ensemble.members import Member, vote
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.problem import EncodedRows, Fold, Problem
from soop.auto.search.candidates import Candidate, Fit
from soop.auto.search.clock import Clock
from soop.auto.search.portfolio import BASELINE
from soop.auto.validation.metrics import CLASSIFICATION, REGRESSION
from soop.auto.validation.splits import N_FOLDS
from soop.runtime.arrays import FloatTable, Ints
from soop.runtime.parallel.threads import run_tasks, thread_count

_TRAINING_ROWS = 500  # of the first fold, which give the training score
_MOST_SCORED_CELLS = 100_000  # for the metrics that decide nothing


class LeaderboardRow(NamedTuple):
    """A line of the leaderboard. The first of `scores` is in the search's metric, as are `training` and `spread`."""

    model: str
    learner: str
    family: str
    scores: dict[str, float]
    training: float = np.nan
    spread: float = np.nan  # the standard deviation between six parts of the validation rows
    seconds: float = 0.0
    settings: str = ""
    note: str = ""
    weight: float = 0.0


@dataclass(eq=False)
class Trial:
    """One that was skipped or failed has no members. Nor has one that was outdone."""

    candidate: Candidate
    row: LeaderboardRow
    loss: float = np.inf  # as `CrossValidator.loss` has it
    members: list[Member] = field(default_factory=list)  # by fold
    predictions: FloatTable = field(default_factory=lambda: np.empty((0, 0)))
    fitted: FloatTable = field(default_factory=lambda: np.empty((0, 0)))  # for some of its training rows
    n_rows: float = 0.0  # these three are means over the folds
    n_rounds: float = 0.0
    n_rounds_run: float = 0.0
    is_sampled: bool = False
    is_cut_short: bool = False

    def forget(self) -> None:
        self.members, self.predictions = [], np.empty((0, 0))


def reported_metrics(problem: Problem) -> list[str]:
    unasked = [
        name for name in (CLASSIFICATION if problem.n_classes else REGRESSION) if name not in ("macro_f1", "rmsle")
    ]
    return list(dict.fromkeys([problem.metric, *unasked]))


class CrossValidator:
    """Runs and scores trials. `rows` are those that the folds validate on, one fold after the other."""

    def __init__(self, problem: Problem, searched: EncodedRows, splits: list[tuple[Ints, Ints]]) -> None:
        self.problem, self._searched, self._splits = problem, searched, splits
        folds = [Fold(problem, searched.take(learning), searched.take(validating)) for learning, validating in splits]
        self.folds = folds
        self._preprocessors: dict[str, Preprocessor] = {}
        codes, y, weights = zip(*(fold.validation for fold in folds), strict=True)
        self.rows = EncodedRows(
            np.concatenate(codes), np.concatenate(y), None if weights[0] is None else np.concatenate(weights)
        )
        n_rows = len(folds[0].training.y)
        self._seen = folds[0].training.take(np.arange(0, n_rows, 1 + n_rows // _TRAINING_ROWS))

    def __reduce__(self) -> tuple[Any, ...]:
        """The rows travel once, rather than once for each fold."""
        return CrossValidator, (self.problem, self._searched, self._splits)

    def run(
        self, candidate: Candidate, preprocessor: Preprocessor, most_rows: float, seconds: float, clock: Clock
    ) -> Trial:
        """The folds run side by side, and share the seconds that a booster may take."""
        # A preprocessor that comes from another process is a new object each time, for which the folds would share nothing.
        preprocessor, n_threads = (
            self._preprocessors.setdefault(candidate.settings["input"], preprocessor),
            thread_count(),
        )
        start, n_waves = clock.worked(), -(-len(self.folds) // n_threads)

        def fit(index: int) -> Fit:
            deadline = start + seconds * (index // n_threads + 1) / n_waves
            return candidate.fit(self.folds[index].at_most(most_rows), preprocessor, lambda: clock.worked() > deadline)

        fits = run_tasks(fit, len(self.folds), n_threads)
        seconds, members = clock.worked() - start, [fit.member for fit in fits]
        predictions = np.concatenate([np.asarray(fit.predictions) for fit in fits])
        if not np.isfinite(predictions).all():
            raise ArithmeticError("its predictions are not finite")
        calibration = self._calibration(candidate, predictions, members[0])
        predictions = calibration.apply(predictions, members[0].prior)
        members = [member._replace(calibration=calibration) for member in members]
        fitted, learner = vote(members[:1], self._seen.codes), candidate.learner
        row = LeaderboardRow(learner.name, learner.name, learner.family, {}, seconds=seconds)
        return Trial(
            candidate,
            self.scored(row._replace(settings=candidate.described()), predictions, fitted),
            self.loss(predictions),
            members,
            predictions,
            fitted,
            n_rows=float(np.mean([member.n_rows for member in members])),
            n_rounds=float(np.mean([getattr(member.learner, "n_rounds", 0) for member in members])),
            n_rounds_run=float(np.mean([fit.n_rounds_run for fit in fits])),
            is_sampled=any(len(fold.training.y) > most_rows for fold in self.folds),
            is_cut_short=any(fit.is_cut_short for fit in fits),
        )

    def loss(self, predictions: FloatTable) -> float:
        """What tuning and blending lower. Scores of classes move in steps, so there it is always the log loss."""
        metric = (
            "log_loss" if self.problem.n_classes else "rmse" if self.problem.metric == "r2" else self.problem.metric
        )
        return self.problem.plain_decision().score(metric, self.rows.y, predictions, self.rows.weights)

    def scored(self, row: LeaderboardRow, predictions: FloatTable, fitted: FloatTable) -> LeaderboardRow:
        metric, (_, y, weights) = self.problem.metric, self.rows
        decision = self.problem.plain_decision().tuned(metric, y, predictions, weights)

        def score(name: str, rows: slice) -> float:
            return decision.score(name, y[rows], predictions[rows], None if weights is None else weights[rows])

        some = slice(None, None, 1 + predictions.size // _MOST_SCORED_CELLS)
        scores = {
            name: score(name, some if name == "auc" != metric else slice(None))
            for name in reported_metrics(self.problem)
        }
        n_parts = min(N_FOLDS, len(y))
        parts = [
            score(metric, slice(part * len(y) // n_parts, (part + 1) * len(y) // n_parts)) for part in range(n_parts)
        ]
        defined = [part for part in parts if not np.isnan(part)]
        training = decision.score(metric, self._seen.y, fitted, self._seen.weights)
        return row._replace(scores=scores, training=training, spread=float(np.std(defined or [np.nan])))

    def _calibration(self, candidate: Candidate, predictions: FloatTable, member: Member) -> Calibration:
        _, y, weights = self.rows
        if candidate.learner is BASELINE:
            return Calibration()
        if self.problem.n_classes:
            return calibrate(y, predictions, weights, member.prior)
        needs_mean = candidate.power() != 1 and self.problem.metric in ("rmse", "r2")
        return rescale(y, predictions, weights) if needs_mean else Calibration()
