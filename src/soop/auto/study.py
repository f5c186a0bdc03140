"""The steps of one study: search, score the result on the holdout, and refit it to all rows."""

from collections.abc import Callable, Sequence

import numpy as np

from soop.auto.dataset import Dataset, split_notes
from soop.auto.ensemble.members import Member, unfitted_member, vote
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
from soop.auto.validation.assessment import Assessment
from soop.auto.validation.intervals import confidence_interval, forecast_interval
from soop.auto.validation.metrics import Decision
from soop.auto.validation.periods import Window, score_periods
from soop.columns.encoder import ColumnEncoder
from soop.runtime.arrays import FloatTable, Ints

_BACKTEST_SHARE = 0.4  # of the time after a search by time, for the model that is scored on the holdout
_OF_POSITIVE_CLASS = ("precision", "recall", "f1")


class Study:
    """One search, whose results are its attributes after `run`. Only `_assess` and `_refit` read the holdout."""

    def __init__(
        self,
        problem: Problem,
        dataset: Dataset,
        families: Sequence[str],
        clock: Clock,
        executor: Executor,
        encoder: ColumnEncoder | None = None,
    ) -> None:
        """An `encoder` is given if studies share it. It has not learned from the holdout, and it stays as it is."""
        self.problem, self.dataset, split = problem, dataset, dataset.split
        self._families, self._clock, self._executor = families, clock, executor
        self.notes, self.interrupted = dataset.notes + split_notes(dataset, problem), False
        self.encoder = self.search_encoder = encoder or ColumnEncoder()
        self._shares_encoder, typed = encoder is not None, dataset.typed.take(split.train)
        codes = encoder.codes(typed) if encoder else self.encoder.learn(typed, dataset.columns)
        self._train, n_threads = self._rows(split.train, codes), executor.n_threads()
        self.n_folds = affordable_folds(clock.limit, len(split.folds), codes.shape, problem.n_classes, n_threads)
        validator = CrossValidator(problem, self._train, split.folds[: self.n_folds])
        budget = Budget(clock, validator.folds, len(dataset.y), n_threads, has_booster=BOOSTER.family in families)
        self.search = Scheduler(validator, PreprocessorFactory(self.encoder, codes), budget, families, executor)

    def run(self, n_trials: int | None, progress: SearchProgress, *, survives_interrupt: bool, refits: bool) -> None:
        search, self._survives_interrupt = self.search, survives_interrupt
        for note in self.notes:
            progress.say(note)

        self._completes(lambda: search.run(self._train.y, n_trials, progress.update))
        reason = "interrupted" if self.interrupted else "the trials ran out" if n_trials else "the time ran out"
        self.leaderboard = search.leaderboard(reason)
        requested = [row for row in self.leaderboard if row.family in self._families]
        if all(row.note.startswith(("failed", ONLY_CLASSES)) for row in requested):
            raise ValueError(f"No model could be fitted; {requested[0].model} {requested[0].note}")

        if self.dataset.split.kind == "time":  # The earlier folds' models are out of date.
            for trial in search.blend:
                trial.members = trial.members[:1]
        refit = Refit(search.blend, search.budget, self._executor)
        self.fold_members = self._up_to_date() if self.dataset.split.kind == "time" else refit.members()
        while not self._completes(self._assess):
            pass  # Scoring is brief, and no model is returned without its score.
        if refits and not self.interrupted and refit.has_time():
            progress.bar.set_description_str("fitting to all rows")
            self._completes(lambda: self._refit(refit))
        self.members = refit.members()
        for note in self._closing_notes(refit) if refits else []:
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

    def _up_to_date(self) -> list[Member]:
        """The blend, fitted to all rows before the holdout, as the final model is to all rows before its use."""
        refit = Refit(self.search.blend, self.search.budget, self._executor, _BACKTEST_SHARE)
        if not self.interrupted:
            self._completes(lambda: refit.run(Fold(self.problem, self._train, None), self.encoder.n_categories()))
        return refit.members()

    def _assess(self) -> None:
        """Tune the decision on out-of-fold predictions, and only then score the blend on the holdout."""
        search, dataset, problem = self.search, self.dataset, self.problem
        split, metric = dataset.split, problem.metric
        default, (_, y, weights) = problem.default_decision(), search.validator.rows
        self.decision = default.tuned(metric, y, search.predictions(), weights)
        self.assessment = Assessment(metric, scope=dataset.scope)
        if not len(split.holdout):
            return
        constant_decision = default.tuned(metric, y, search.trials[0].predictions, weights)
        codes, y, weights = self._rows(split.holdout, self.encoder.codes(dataset.typed.take(split.holdout)))
        self.holdout_predictions = predictions = vote(self.fold_members, codes)
        constant = unfitted_member(problem, self._train, self.fold_members[0].preprocessor, float(metric != "rmsle"))
        constants, score = constant.predict(codes), self._scorer(self.decision)
        self.assessment = self.assessment._replace(n_rows=len(y))
        if np.isnan(value := score(split.holdout, predictions)):
            return
        in_time = split.kind == "time"
        arguments = metric, self.decision, y, predictions, weights
        ends = [*confidence_interval(*arguments, split.units[split.holdout], in_time=in_time)]
        if in_time:
            holdout = Window(split.train, split.holdout, predictions, constants)
            naive, periods = score_periods(
                dataset, metric, self._windows(), holdout, score, self._scorer(constant_decision)
            )
            self.assessment = self.assessment._replace(naive=naive, periods=periods)
            ends += forecast_interval(metric, value, [period.score for period in periods])
        if in_time and dataset.groups is not None:
            ends += confidence_interval(*arguments, dataset.groups[split.holdout], in_time=False)
        low, high = float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))
        self.assessment = self.assessment._replace(
            score=value,
            low=low if low < high or value == 0 else np.nan,
            high=high if low < high or value == 0 else np.nan,
            baseline=self._scorer(constant_decision)(split.holdout, constants),
        )

    def _scorer(self, decision: Decision) -> Callable[[Ints, FloatTable], float]:
        """Scores predictions for rows of the dataset. Precision, recall and F1 need a row of the positive class."""
        problem, y, weights = self.problem, self.dataset.y, self.dataset.weights

        def score(rows: Ints, predictions: FloatTable) -> float:
            if problem.metric in _OF_POSITIVE_CLASS and problem.n_classes == 2 and problem.positive not in y[rows]:
                return np.nan
            return decision.score(problem.metric, y[rows], predictions, None if weights is None else weights[rows])

        return score

    def _windows(self) -> list[Window]:
        """The folds of a split by time, from the earliest to the latest."""
        train, folds = self.dataset.split.train, self.dataset.split.folds[: self.n_folds]
        ends = np.cumsum([len(later) for _, later in folds])[:-1]
        parts = (np.split(each, ends) for each in (self.search.predictions(), self.search.trials[0].predictions))
        return [
            Window(train[earlier], train[later], predictions, constants)
            for (earlier, later), predictions, constants in zip(folds, *parts, strict=True)
        ][::-1]

    def _refit(self, refit: Refit) -> None:
        """The encoder gains the categories that occur only in the holdout. Existing codes keep their meaning."""
        self.search.validator.folds.clear()  # This frees their cached matrices, bins and ranks.
        split, n_train = self.dataset.split, len(self._train.y)
        others = np.delete(np.arange(len(self.dataset.y)), split.train)
        holdout = self.dataset.typed.take(others)
        self.encoder = encoder = self.encoder if self._shares_encoder else self.encoder.widened(holdout)
        codes = np.empty((len(self.dataset.y), self._train.codes.shape[1]), order="F")
        codes[:n_train], codes[n_train:] = self._train.codes, encoder.codes(holdout)
        rows = self._rows(np.r_[split.train, others], codes)
        refit.run(Fold(self.problem, rows, None), encoder.n_categories())

    def _closing_notes(self, refit: Refit) -> list[str]:
        clock, notes = self._clock, []
        reason = "there was no time to fit it to all" if clock.has_limit else "it could not be fitted to all"
        if self.interrupted:
            notes.append("Interrupted: this is the best model so far.")
            reason = "the fit was stopped"
        if not self.search.n_completed() and set(self._families) - {BASELINE.family, VOTING}:
            notes.append("No learner finished, so this is the baseline, which predicts a constant.")
        return notes + refit.notes(len(self.dataset.y), reason)

    def _rows(self, rows: Ints, codes: FloatTable) -> EncodedRows:
        weights = self.dataset.weights
        return EncodedRows(codes, self.dataset.y[rows], None if weights is None else weights[rows])
