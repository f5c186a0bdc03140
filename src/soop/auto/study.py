"""The whole of a fit: set rows aside, search the others, score the result once, and learn from all rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from soop.auto.dataset import Dataset
from soop.auto.ensemble.members import vote
from soop.auto.ensemble.refit import Refit, fold_members
from soop.auto.features.inputs import Inputs
from soop.auto.problem import EncodedRows, Fold, Problem
from soop.auto.search.budget import Budget, affordable_folds
from soop.auto.search.clock import Clock
from soop.auto.search.executor import Executor
from soop.auto.search.portfolio import BOOSTER
from soop.auto.search.scheduler import Search
from soop.auto.search.trials import CrossValidator
from soop.auto.validation import leaks
from soop.auto.validation.assessment import Assessment, interval
from soop.columns.encoder import ColumnEncoder
from soop.runtime.arrays import Ints


class Study:
    """Its steps are `find_suspects`, `search.run`, `assess` and `deliver`. Only the last two read untouched rows."""

    def __init__(
        self, problem: Problem, dataset: Dataset, families: Sequence[str], clock: Clock, executor: Executor
    ) -> None:
        self.problem, self.dataset, split = problem, dataset, dataset.split
        self.encoder = ColumnEncoder()
        codes = self.encoder.learn(dataset.typed.take(split.train), dataset.columns)
        self.searched = self._rows(split.train)._replace(codes=codes)
        n_threads = executor.n_threads()
        self.n_folds = affordable_folds(clock.limit, len(split.folds), codes.shape, problem.n_classes, n_threads)
        validator = CrossValidator(problem, self.searched, split.folds[: self.n_folds])
        budget = Budget(clock, validator.folds, len(dataset.y), n_threads, has_booster=BOOSTER.family in families)
        self.search = Search(validator, Inputs(self.encoder, codes), budget, families, executor)

    def find_suspects(self) -> list[str]:
        """The columns that give the target away."""
        split, (codes, y, _) = self.dataset.split, self.searched
        n_rows = min(leaks.MOST_ROWS, leaks.MOST_CELLS // codes.shape[1], len(y))
        rows = np.random.default_rng(self.problem.seed).choice(len(y), n_rows, replace=False)
        units = split.units[split.train[rows]]
        rows = rows[pd.Series(units).groupby(units).cumcount() < leaks.MOST_OF_A_UNIT]
        names = [features.column.name for features in self.encoder.features_ for _ in features.roles()]
        places = leaks.giveaways(codes[rows], y[rows], self.problem.n_classes)
        if not len(places) and not self.problem.n_classes:
            numbers = np.flatnonzero(np.array(self.encoder.roles()) == "number")
            places = numbers[leaks.totals(codes[rows][:, numbers], y[rows])]
        return list(dict.fromkeys(names[place] for place in places))

    def assess(self) -> None:
        """Settle the decision, and only then score the models of the folds on the untouched rows."""
        search, split, metric = self.search, self.dataset.split, self.problem.metric
        plain, (_, y, weights) = self.problem.plain_decision(), search.validator.rows
        self.decision = plain.tuned(metric, y, search.predictions(), weights)
        self.unseeing = [member for trial, weight in search.blend.items() for member in fold_members(trial, weight)]
        self.assessment = Assessment(metric)
        if not len(split.holdout):
            return
        baseline = search.trials[0]
        baseline_decision = plain.tuned(metric, y, baseline.predictions, weights)
        codes = self.encoder.codes(self.dataset.typed.take(split.holdout))
        _, y, weights = self.untouched = self._rows(split.holdout)
        self.predictions = vote(self.unseeing, codes)
        units, in_time = split.units[split.holdout], split.kind == "time"
        self.assessment = Assessment(
            metric,
            self.decision.score(metric, y, self.predictions, weights),
            *interval(metric, self.decision, y, self.predictions, weights, units, in_time=in_time),
            baseline_decision.score(metric, y, vote(baseline.members, codes), weights),
            len(y),
        )

    def deliver(self, refit: Refit) -> None:
        """The encoder gains the levels that only untouched rows have, and every code keeps its meaning."""
        self.search.validator.folds.clear()  # and their matrices, bins and ranks with them
        split = self.dataset.split
        others = self.dataset.typed.take(split.holdout)
        self.encoder = encoder = self.encoder.widened(others)
        codes = np.empty((len(self.dataset.y), self.searched.codes.shape[1]), order="F")
        codes[: len(split.train)], codes[len(split.train) :] = self.searched.codes, encoder.codes(others)
        rows = self._rows(np.r_[split.train, split.holdout])._replace(codes=codes)
        refit.run(Fold(self.problem, rows, None), encoder.n_categories())

    def _rows(self, rows: Ints) -> EncodedRows:
        """Without their codes."""
        weights = self.dataset.weights
        return EncodedRows(np.empty((len(rows), 0)), self.dataset.y[rows], None if weights is None else weights[rows])
