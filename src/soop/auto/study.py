"""The steps of one fit: look for leaks, search, score the result on the holdout, and refit it to all rows."""

from collections.abc import Callable, Sequence

import numpy as np

from soop.auto.dataset import Dataset
from soop.auto.ensemble.members import vote
from soop.auto.ensemble.refit import Refit
from soop.auto.features.factory import PreprocessorFactory
from soop.auto.problem import EncodedRows, Fold, Problem
from soop.auto.search.budget import Budget, affordable_folds
from soop.auto.search.clock import Clock
from soop.auto.search.executor import Executor
from soop.auto.search.portfolio import BASELINE, BOOSTER, VOTING
from soop.auto.search.progress import SearchProgress
from soop.auto.search.scheduler import ONLY_CLASSES, Scheduler
from soop.auto.search.trials import CrossValidator
from soop.auto.validation.assessment import Assessment, confidence_interval
from soop.auto.validation.leaks import find_leaks
from soop.columns.encoder import ColumnEncoder
from soop.runtime.arrays import FloatTable, Ints

_TOLERATED_OVERRUN = 1.1  # a fit that takes longer than this, relative to its limit, says so


class Study:
    """One fit, whose results are its attributes after `run`. Only `_assess` and `_refit` read the holdout."""

    def __init__(
        self, problem: Problem, dataset: Dataset, families: Sequence[str], clock: Clock, executor: Executor
    ) -> None:
        self.problem, self.dataset, split = problem, dataset, dataset.split
        self._families, self._clock, self._executor = families, clock, executor
        self.notes, self.interrupted = list(dataset.notes), False
        self.encoder = self.search_encoder = ColumnEncoder()
        codes = self.encoder.learn(dataset.typed.take(split.train), dataset.columns)
        self._train, n_threads = self._rows(split.train, codes), executor.n_threads()
        self.leaks = find_leaks(problem, self._train, split.units[split.train], self.encoder)
        self.n_folds = affordable_folds(clock.limit, len(split.folds), codes.shape, problem.n_classes, n_threads)
        validator = CrossValidator(problem, self._train, split.folds[: self.n_folds])
        budget = Budget(clock, validator.folds, len(dataset.y), n_threads, has_booster=BOOSTER.family in families)
        self.search = Scheduler(validator, PreprocessorFactory(self.encoder, codes), budget, families, executor)

    def run(self, n_trials: int | None, progress: SearchProgress, *, survives_interrupt: bool) -> None:
        search, self._survives_interrupt = self.search, survives_interrupt
        for name in self.leaks:
            progress.say(f"Warning: {name!r} gives the target away. Drop it unless it is known when you predict.")
        for note in self.notes:
            progress.say(note)

        self._completes(lambda: search.run(self._train.y, n_trials, progress.update))
        reason = "interrupted" if self.interrupted else "the trials ran out" if n_trials else "the time ran out"
        self.leaderboard = search.leaderboard(reason)
        requested = [row for row in self.leaderboard if row.family in self._families]
        if all(row.note.startswith(("failed", ONLY_CLASSES)) for row in requested):
            raise ValueError(f"No model could be fitted; {requested[0].model} {requested[0].note}")

        refit = Refit(search.blend, search.budget, self._executor)
        self.fold_members = refit.members()
        while not self._completes(self._assess):
            pass  # Scoring is brief, and no model is returned without its score.
        if not self.interrupted and refit.has_time():
            progress.bar.set_description_str("fitting to all rows")
            self._completes(lambda: self._refit(refit))
        self.members = refit.members()
        for note in self._closing_notes(refit):
            self.notes.append(note)
            progress.say(note)

    def _completes(self, step: Callable[[], None]) -> bool:
        """Run a step, and return whether it finished. Ctrl-C ends only the step if there is a model to keep."""
        try:
            step()
        except KeyboardInterrupt:
            if not (self._survives_interrupt and self.search.blend):
                raise
            self.interrupted = True
            return False
        return True

    def _assess(self) -> None:
        """Tune the decision on out-of-fold predictions, and only then score the folds' models on the holdout."""
        search, split, metric = self.search, self.dataset.split, self.problem.metric
        default, (_, y, weights) = self.problem.default_decision(), search.validator.rows
        self.decision = default.tuned(metric, y, search.predictions(), weights)
        self.assessment = Assessment(metric)
        if not len(split.holdout):
            return
        baseline = search.trials[0]
        baseline_decision = default.tuned(metric, y, baseline.predictions, weights)
        codes, y, weights = self._rows(split.holdout, self.encoder.codes(self.dataset.typed.take(split.holdout)))
        self.holdout_predictions = predictions = vote(self.fold_members, codes)
        units, in_time = split.units[split.holdout], split.kind == "time"
        self.assessment = Assessment(
            metric,
            self.decision.score(metric, y, predictions, weights),
            *confidence_interval(metric, self.decision, y, predictions, weights, units, in_time=in_time),
            baseline_decision.score(metric, y, vote(baseline.members, codes), weights),
            len(y),
        )

    def _refit(self, refit: Refit) -> None:
        """The encoder gains the categories that occur only in the holdout. Existing codes keep their meaning."""
        self.search.validator.folds.clear()  # This frees their cached matrices, bins and ranks.
        split, n_train = self.dataset.split, len(self._train.y)
        holdout = self.dataset.typed.take(split.holdout)
        self.encoder = encoder = self.encoder.widened(holdout)
        codes = np.empty((len(self.dataset.y), self._train.codes.shape[1]), order="F")
        codes[:n_train], codes[n_train:] = self._train.codes, encoder.codes(holdout)
        rows = self._rows(np.r_[split.train, split.holdout], codes)
        refit.run(Fold(self.problem, rows, None), encoder.n_categories())

    def _closing_notes(self, refit: Refit) -> list[str]:
        clock, notes = self._clock, []
        reason = "there was no time to fit it to all" if clock.has_limit else "it could not be fitted to all"
        if self.interrupted:
            notes.append("Interrupted: this is the best model so far.")
            reason = "the fit was stopped"
        if not self.search.n_completed() and set(self._families) - {BASELINE.family, VOTING}:
            notes.append("No learner finished, so this is the baseline, which predicts a constant.")
        if clock.elapsed() > _TOLERATED_OVERRUN * clock.limit:
            notes.append(
                f"The fit overran its time limit of {clock.limit:.3g} s and took {clock.elapsed():.3g} s, since it "
                "always prepares the table and finishes one learner. A longer limit may give a better model."
            )
        return notes + refit.notes(len(self.dataset.y), reason)

    def _rows(self, rows: Ints, codes: FloatTable) -> EncodedRows:
        weights = self.dataset.weights
        return EncodedRows(codes, self.dataset.y[rows], None if weights is None else weights[rows])
