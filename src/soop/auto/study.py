"""The whole of a fit: set rows aside, search the others, score the result once, and learn from all rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from soop.auto.dataset import Material
from soop.auto.ensemble.members import vote
from soop.auto.ensemble.refit import Delivery, fold_members
from soop.auto.features.inputs import Inputs
from soop.auto.problem import Fold, Rows, Task
from soop.auto.search.budget import Budget, affordable_folds
from soop.auto.search.clock import Clock
from soop.auto.search.executor import Workshop
from soop.auto.search.portfolio import BOOSTER
from soop.auto.search.scheduler import Search
from soop.auto.search.trials import Judge
from soop.auto.validation import leaks
from soop.auto.validation.assessment import Assessment, interval
from soop.columns.encoder import ColumnEncoder
from soop.runtime.arrays import Ints


class Study:
    """Its steps are `find_suspects`, `search.run`, `assess` and `deliver`. Only the last two read untouched rows."""

    def __init__(
        self, task: Task, material: Material, families: Sequence[str], clock: Clock, workshop: Workshop
    ) -> None:
        self.task, self.material, split = task, material, material.split
        self.encoder = ColumnEncoder()
        codes = self.encoder.learn(material.typed.take(split.searched), material.columns)
        self.searched = self._rows(split.searched)._replace(codes=codes)
        n_threads = workshop.n_threads()
        self.n_folds = affordable_folds(clock.limit, len(split.folds), codes.shape, task.n_classes, n_threads)
        judge = Judge(task, self.searched, split.folds[: self.n_folds])
        budget = Budget(clock, judge.folds, len(material.y), n_threads, has_booster=BOOSTER.family in families)
        self.search = Search(judge, Inputs(self.encoder, codes), budget, families, workshop)

    def find_suspects(self) -> list[str]:
        """The columns that give the target away."""
        split, (codes, y, _) = self.material.split, self.searched
        n_rows = min(leaks.MOST_ROWS, leaks.MOST_CELLS // codes.shape[1], len(y))
        rows = np.random.default_rng(self.task.seed).choice(len(y), n_rows, replace=False)
        units = split.units[split.searched[rows]]
        rows = rows[pd.Series(units).groupby(units).cumcount() < leaks.MOST_OF_A_UNIT]
        names = [features.column.name for features in self.encoder.features_ for _ in features.roles()]
        places = leaks.giveaways(codes[rows], y[rows], self.task.n_classes)
        if not len(places) and not self.task.n_classes:
            numbers = np.flatnonzero(np.array(self.encoder.roles()) == "number")
            places = numbers[leaks.totals(codes[rows][:, numbers], y[rows])]
        return list(dict.fromkeys(names[place] for place in places))

    def assess(self) -> None:
        """Settle the decision, and only then score the models of the folds on the untouched rows."""
        search, split, metric = self.search, self.material.split, self.task.metric
        plain, (_, y, weights) = self.task.plain_decision(), search.judge.rows
        self.decision = plain.tuned(metric, y, search.predictions(), weights)
        self.unseeing = [member for trial, weight in search.blend.items() for member in fold_members(trial, weight)]
        self.assessment = Assessment(metric)
        if not len(split.untouched):
            return
        baseline = search.trials[0]
        baseline_decision = plain.tuned(metric, y, baseline.predictions, weights)
        codes = self.encoder.codes(self.material.typed.take(split.untouched))
        _, y, weights = self.untouched = self._rows(split.untouched)
        self.predictions = vote(self.unseeing, codes)
        units, in_time = split.units[split.untouched], split.kind == "time"
        self.assessment = Assessment(
            metric,
            self.decision.score(metric, y, self.predictions, weights),
            *interval(metric, self.decision, y, self.predictions, weights, units, in_time=in_time),
            baseline_decision.score(metric, y, vote(baseline.members, codes), weights),
            len(y),
        )

    def deliver(self, delivery: Delivery) -> None:
        """The encoder gains the levels that only untouched rows have, and every code keeps its meaning."""
        self.search.judge.folds.clear()  # and their matrices, bins and ranks with them
        split = self.material.split
        others = self.material.typed.take(split.untouched)
        self.encoder = encoder = self.encoder.widened(others)
        codes = np.empty((len(self.material.y), self.searched.codes.shape[1]), order="F")
        codes[: len(split.searched)], codes[len(split.searched) :] = self.searched.codes, encoder.codes(others)
        rows = self._rows(np.r_[split.searched, split.untouched])._replace(codes=codes)
        delivery.run(Fold(self.task, rows, None), encoder.n_levels())

    def _rows(self, rows: Ints) -> Rows:
        """Without their codes."""
        weights = self.material.weights
        return Rows(np.empty((len(rows), 0)), self.material.y[rows], None if weights is None else weights[rows])
