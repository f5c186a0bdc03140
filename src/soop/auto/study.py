"""The steps of one study: search, score the result on the holdout, and refit it to all rows."""

import zlib
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial

import numpy as np

from soop.auto.dataset import Dataset, split_notes
from soop.auto.ensemble.conformal import Conformal, averaging_gain, fit_conformal
from soop.auto.ensemble.members import Member, unfitted_member, vote
from soop.auto.ensemble.out_of_fold import by_row, predict_folds, random_half, remaining_splits
from soop.auto.ensemble.refit import Refit
from soop.auto.features.factory import PreprocessorFactory
from soop.auto.features.text import TextModels, score_names
from soop.auto.problem import EncodedRows, Fold, Problem
from soop.auto.search.budget import Budget, affordable_folds
from soop.auto.search.clock import Clock
from soop.auto.search.executor import Executor
from soop.auto.search.history import History, find_start
from soop.auto.search.portfolio import BASELINE, BOOSTER, VOTING
from soop.auto.search.progress import SearchProgress
from soop.auto.search.scheduler import ONLY_CLASSES, Scheduler
from soop.auto.search.trials import CrossValidator
from soop.auto.validation.assessment import CV_SCOPE, Assessment
from soop.auto.validation.intervals import confidence_interval, forecast_interval
from soop.auto.validation.metrics import Decision
from soop.auto.validation.periods import Window, score_periods
from soop.auto.validation.shrinkage import trusted_share
from soop.columns.encoder import ColumnEncoder
from soop.runtime.arrays import FloatTable, Ints

_BACKTEST_SHARE = 0.4  # of the time after a search by time, for the model that is scored on the holdout
_COMPARED_ROWS = 500  # of the holdout, on which the folds' models are compared with their mean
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
        earlier: Sequence[History] = (),
        *,
        is_refit: bool = False,
    ) -> None:
        """An `encoder` is given if studies share it. It has not learned from the holdout, and it stays as it is."""
        self.problem, self.dataset, split = problem, dataset, dataset.split
        self._clock, self._executor = clock, executor
        self.notes, self.interrupted = dataset.notes + split_notes(dataset, problem), False
        self.encoder = self.search_encoder = copy(encoder) or ColumnEncoder()
        self._shares_encoder, typed = encoder is not None, dataset.typed.take(split.train)
        codes = encoder.codes(typed) if encoder else self.encoder.learn(typed, dataset.columns, score_names(problem))
        self._checksum = _checksum(problem, dataset, codes)
        self._start = find_start(earlier, dataset.scope, self._checksum, is_refit=is_refit)
        self._families = families = self._start.families() if self._start and is_refit else families
        self._train, n_threads = self._rows(split.train, codes), executor.n_threads()
        self.n_folds = affordable_folds(clock.limit, split, codes.shape, problem.n_classes, n_threads)
        self.n_folds = len(split.folds) if dataset.has_chosen_folds else self.n_folds
        text, folds = TextModels(problem, self.encoder, typed, self._train), split.folds[: self.n_folds]
        text.fit(split.units[split.train])
        self._fold_scores = partial(text.fold_scores, units=split.units[split.train])
        validator = CrossValidator(problem, self._train, folds, self._fold_scores(folds))
        budget = Budget(clock, validator.folds, len(dataset.y), n_threads, has_booster=BOOSTER.family in families)
        validated = split.train[np.concatenate([rows for _, rows in folds])]
        groups = None if dataset.groups is None else dataset.groups[validated]
        factory = PreprocessorFactory(self.encoder, codes, [rows for rows, _ in folds])
        self.search = Scheduler(validator, factory, budget, families, executor, groups)

    def run(
        self,
        n_trials: int | None,
        progress: SearchProgress,
        *,
        survives_interrupt: bool,
        refits: bool,
        is_headline: bool,
        decision: Decision | None,
    ) -> None:
        """A `decision` is given if the blend will be delivered with that one, so that it is scored with it too."""
        search, self._survives_interrupt, self._given_decision = self.search, survives_interrupt, decision
        for note in self.notes:
            progress.say(note)

        self._completes(lambda: search.run(self._train.y, n_trials, progress.update, self._start))
        may_shrink = {BASELINE.family, VOTING} <= set(self._families) and not (self._start and self._start.is_refit)
        if search.groups is not None and may_shrink:
            self._shrink(search.groups)
        self.histories = [
            History.of(self.dataset.scope, self._checksum, self._clock.limit, search.trials, search.blend)
        ]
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
        while not (self._completes(self._assess) and self._completes(self._measure_errors)):
            pass  # Scoring is brief, and no model is returned without its score.
        if is_headline and not self.interrupted:
            self._completes(self._complete_out_of_fold)
        if refits and not self.interrupted and refit.has_time():
            progress.bar.set_description_str("fitting to all rows")
            self._completes(lambda: self._refit(refit))
        self.members = refit.members()
        if refits:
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

    def _shrink(self, groups: Ints) -> None:
        search, baseline = self.search, self.search.trials[0]
        share = trusted_share(search.validator.rows, search.predictions(), baseline.predictions, groups)
        if share < 1 and set(search.blend) != {baseline}:
            blend = {trial: share * weight for trial, weight in search.blend.items()}
            blend[baseline] = blend.get(baseline, 0.0) + 1 - share
            search.choose(dict(sorted(blend.items(), key=lambda item: -item[1])))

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
        self.decision = self._given_decision or default.tuned(metric, y, search.predictions(), weights)
        self.assessment = Assessment(metric, scope=dataset.scope)
        if not len(split.holdout):
            return
        constant_decision = default.tuned(metric, y, search.trials[0].predictions, weights)
        codes, y, weights = self._rows(split.holdout, self.encoder.codes(dataset.typed.take(split.holdout)))
        self.holdout_predictions = predictions = vote(self.fold_members, codes)
        self._holdout_codes = codes
        constant = unfitted_member(problem, self._train, self.fold_members[0].preprocessor, float(metric != "rmsle"))
        constants, score = (
            search.trials[0].members[0].calibration.apply(constant.predict(codes), constant.prior),
            self._scorer(self.decision),
        )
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
        if dataset.scope == CV_SCOPE:  # The groups are unknown, so only the folds show how much they differ.
            in_folds = [score(rows, own) for _, rows, own, _ in self._windows()]
            ends += forecast_interval(metric, value, [*in_folds, value])
        if in_time and dataset.groups is not None:
            ends += confidence_interval(*arguments, dataset.groups[split.holdout], in_time=False)
        low, high = float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))
        self.assessment = self.assessment._replace(
            score=value,
            low=low if low < high or value == 0 else np.nan,
            high=high if low < high or value == 0 else np.nan,
            baseline=self._scorer(constant_decision)(split.holdout, constants),
        )

    def _measure_errors(self) -> None:
        """Collect the predictions that the folds and the holdout gave, and learn a regressor's intervals from them."""
        dataset, split = self.dataset, self.dataset.split
        in_folds = [(training, split.train[validation]) for training, validation in split.folds[: self.n_folds]]
        self.out_of_fold = by_row(in_folds, self.search.predictions(), len(dataset.y))
        if len(split.holdout):
            self.out_of_fold[split.holdout] = self.holdout_predictions
        self.conformals: list[Conformal] = []
        if self.problem.n_classes:
            return
        is_validated = ~np.isnan(self.out_of_fold[split.train, 0])
        rows, codes = split.train[is_validated], self._train.codes[is_validated]
        if len(split.holdout):
            rows, codes = np.r_[rows, split.holdout], np.r_[codes, self._holdout_codes]
        units, is_nonnegative = split.units[rows], bool(dataset.y.min() >= 0)
        halves = units <= np.median(units) if split.kind == "time" else random_half(units, self.problem.seed)
        # The holdout's predictions are a mean over the folds already.
        gains = np.where(np.arange(len(rows)) < is_validated.sum(), self._averaging_gain(), 1.0)
        scored, predictions = self._rows(rows, codes), self.out_of_fold[rows, 0]
        self.conformals = [fit_conformal(scored, predictions, halves, gains, is_nonnegative=is_nonnegative)]

    def _averaging_gain(self) -> float:
        split, blend = self.dataset.split, self.search.blend
        if split.kind == "time" or not len(split.holdout):
            return 1.0
        some = slice(None, None, 1 + len(split.holdout) // _COMPARED_ROWS)
        by_fold = [
            vote(
                [trial.members[fold]._replace(weight=weight) for trial, weight in blend.items()],
                self._holdout_codes[some],
            )
            for fold in range(self.n_folds)
        ]
        return averaging_gain(self.dataset.y[split.holdout[some]], np.hstack(by_fold).T)

    def _complete_out_of_fold(self) -> None:
        """Predict the rows that are in no fold. In time, and with the user's own folds, such rows stay NaN."""
        dataset, split, search = self.dataset, self.dataset.split, self.search
        if split.kind == "time" or dataset.has_chosen_folds:
            return
        if len(unused := np.delete(np.arange(len(dataset.y)), np.r_[split.train, split.holdout])):
            self.out_of_fold[unused] = vote(self.fold_members, self.encoder.codes(dataset.typed.take(unused)))
        if splits := remaining_splits(split.folds[: self.n_folds], split.units[split.train], self.problem.seed):
            folds = CrossValidator(self.problem, self._train, splits, self._fold_scores(splits)).folds
            predictions = predict_folds(search.blend, search.validator.folds, folds, self._clock)
            self.out_of_fold[split.train[np.concatenate([rows for _, rows in splits])]] = np.concatenate(predictions)

    def _scorer(self, decision: Decision) -> Callable[[Ints, FloatTable], float]:
        """Scores predictions for rows of the dataset. Precision, recall and F1 need a row of the positive class."""
        problem, y, weights = self.problem, self.dataset.y, self.dataset.weights

        def score(rows: Ints, predictions: FloatTable) -> float:
            if problem.metric in _OF_POSITIVE_CLASS and problem.n_classes == 2 and problem.positive not in y[rows]:
                return np.nan
            return decision.score(problem.metric, y[rows], predictions, None if weights is None else weights[rows])

        return score

    def _windows(self) -> list[Window]:
        """The folds with their predictions. In a split by time they run from the earliest to the latest."""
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
        encoder = copy(self.encoder) if self._shares_encoder else self.encoder.widened(holdout)
        codes = np.empty((len(self.dataset.y), self._train.codes.shape[1]), order="F")
        codes[:n_train], codes[n_train:] = self._train.codes, encoder.codes(holdout)
        rows = self._rows(order := np.r_[split.train, others], codes)
        if any(features.ngrams for features in encoder.features_):
            TextModels(self.problem, encoder, self.dataset.typed.take(order), rows).fit(split.units[order])
        self.encoder = encoder
        refit.run(Fold(self.problem, rows, None), encoder.n_categories())

    def _closing_notes(self, refit: Refit) -> list[str]:
        clock, notes = self._clock, []
        reason = "there was no time to fit it to all" if clock.has_limit else "it could not be fitted to all"
        if self.interrupted:
            notes.append("Interrupted: this is the best model so far.")
            reason = "the fit was stopped"
        if not self.search.n_completed() and set(self._families) - {BASELINE.family, VOTING}:
            notes.append("No learner finished, so this is the baseline, which predicts a constant.")
        is_continued = self._start is not None and not self._start.is_refit
        if is_continued and clock.has_limit and self.search.n_completed() == self.search.n_inherited:
            notes.append(
                "No new trial finished. The earlier search's best trials run first, so a longer limit may help."
            )
        return notes + refit.notes(len(self.dataset.y), reason)

    def _rows(self, rows: Ints, codes: FloatTable) -> EncodedRows:
        weights = self.dataset.weights
        return EncodedRows(codes, self.dataset.y[rows], None if weights is None else weights[rows])


def _checksum(problem: Problem, dataset: Dataset, codes: FloatTable) -> int:
    """The same for two studies whose trials can be compared."""
    scorer, split = problem.scorer and problem.scorer.function, dataset.split
    description = problem.metric, scorer, problem.positive, problem.threshold, dataset.typed.column_names
    checksum, weights = zlib.crc32(repr(description).encode()), () if dataset.weights is None else dataset.weights
    for values in (dataset.y, weights, split.holdout, *(rows for _, rows in split.folds), *codes.T):
        checksum = zlib.crc32(np.asarray(values, np.float64).tobytes(), checksum)
    return checksum
