"""Which columns the model leans on and which way they push it, found by changing them in the untouched rows."""

import time
from typing import Any

import numpy as np
from sklearn.base import clone

from soop.auto.validation.metrics import METRICS
from soop.columns.features import Features
from soop.inspection import permutation_importance
from soop.report.facts import Effect, Importances
from soop.report.trees import Sample, as_dates, spelled_levels, untouched_codes
from soop.runtime.arrays import Array, FloatTable, Ints

_TIMED_ROWS, _MOST_ROWS = 300, 5000
_FEWEST_REPEATS, _MOST_REPEATS, _FEWEST_COLUMNS = 3, 8, 8
_N_VALUES, _N_LEVELS = 14, 8
_FEWEST_AVERAGED, _MOST_AVERAGED = 20, 300  # rows behind each point of an effect


class Probe:
    """The model that has not seen the untouched rows, and those rows in random order."""

    def __init__(self, model: Any) -> None:
        self._model, self._frame = model.holdout_.model, model.holdout_.X
        self._codes, self._y, self._weights = untouched_codes(model, _MOST_ROWS)
        self._features: dict[str, Features] = {each.column.name: each for each in self._model.encoder_.features_}
        ends = np.cumsum([len(each.roles()) for each in self._features.values()])
        self._places = dict(zip(self._features, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        self._n_timed = min(len(self._y), _TIMED_ROWS)
        self._call_seconds = min(self._timed(), self._timed())  # the first call may have to load kernels

    def _timed(self) -> float:
        start = time.perf_counter()
        self._model.predict_codes(self._codes[: self._n_timed])
        return max(time.perf_counter() - start, 1e-4)

    def importances(self, sample: Sample | None, seconds: float) -> Importances:
        """Time to spare buys more rows and then more repeats. With too little, only likely columns are tried."""
        names, n_calls = list(self._places), seconds / self._call_seconds
        if len(names) > 1.25 * (most := max(_FEWEST_COLUMNS, int(n_calls / _FEWEST_REPEATS))):
            if sample is None:
                raise ValueError("there are too many columns to shuffle them all")
            uses = sample.uses
            names = sorted(names, key=lambda name: -uses[self._places[name]].sum())[:most]
        rows_per_column = self._n_timed * n_calls / len(names)
        n_rows = int(np.clip(rows_per_column / _FEWEST_REPEATS, self._n_timed, len(self._y)))
        result = permutation_importance(
            clone(self._model),  # a stand-in that expects no names, since `_score` predicts from codes
            self._codes[:n_rows],
            self._y[:n_rows],
            scoring=self._score,
            n_repeats=int(np.clip(rows_per_column / n_rows, _FEWEST_REPEATS, _MOST_REPEATS)),
            n_jobs=1,
            random_state=0,
            groups={name: self._places[name].tolist() for name in names},
        )
        means, spreads = result.importances_mean, result.importances_std
        if not np.isfinite(means).all():
            raise ValueError("the untouched rows have no score")
        order = np.argsort(-means, kind="stable")
        return Importances([names[place] for place in order], means[order], spreads[order], len(self._places))

    def _score(self, _: Any, codes: FloatTable, y: Array) -> float:
        model, weights = self._model, None if self._weights is None else self._weights[: len(y)]
        return -METRICS[model.metric_].loss(model.score_predictions(y, model.predict_codes(codes), weights))

    def effects(self, importances: Importances, most: int, seconds: float) -> list[Effect]:
        affordable = self._n_timed * seconds / self._call_seconds / (most * _N_VALUES)
        n_rows = int(np.clip(affordable, _FEWEST_AVERAGED, _MOST_AVERAGED))
        effects: list[Effect] = []
        for name, mean in zip(importances.names, importances.means, strict=True):
            is_worth_it = len(effects) < most and mean > 0 and self._features[name].column.kind != "text"
            if is_worth_it and len(donors := self._donors(name)) > 1:
                effects.append(self._effect(name, donors, n_rows))
        return effects

    def _donors(self, name: str) -> Ints:
        """A row for each value to try: the commonest categories, or numbers and dates spread over their range."""
        values = self._codes[:, self._places[name][0]]
        known = np.flatnonzero(~np.isnan(values))
        distinct, firsts, counts = np.unique(values[known], return_index=True, return_counts=True)
        if self._features[name].column.kind == "category":
            return known[firsts[np.argsort(-counts, kind="stable")[:_N_LEVELS]]]
        if len(distinct) > _N_VALUES:
            # By the root of its count, a value that most rows have leaves room for the others.
            shares = np.linspace(0.03, 0.96, _N_VALUES)
            quantiles = np.quantile(distinct, shares, weights=np.sqrt(counts), method="inverted_cdf")
            firsts = firsts[np.unique(distinct.searchsorted(quantiles))]
        return known[firsts]

    def _effect(self, name: str, donors: Ints, n_rows: int) -> Effect:
        rows, places, features = self._codes[:n_rows], self._places[name], self._features[name]
        stacked = np.tile(rows, (len(donors), 1))
        stacked[:, places] = self._codes[donors][:, places].repeat(len(rows), axis=0)
        predictions = self._model.predict_codes(stacked).reshape(len(donors), len(rows), -1)
        means = np.average(predictions, axis=1, weights=None if self._weights is None else self._weights[:n_rows])
        values: Array = self._codes[donors, places[0]]
        if features.column.kind == "category":
            values = np.array(spelled_levels(features, self._frame), object)[values.astype(int)]
        return Effect(name, as_dates(values) if features.column.kind == "date" else values, means)
