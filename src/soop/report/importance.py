"""Permutation importances and partial dependences of the original columns, measured on the holdout."""

import time
from typing import Any

import numpy as np
from sklearn.base import clone

from soop.auto.validation.metrics import METRICS
from soop.columns.features import Features
from soop.inspection import permutation_importance
from soop.report.facts import Importances, PartialDependence
from soop.report.trees import TreeSample, as_dates, holdout_sample
from soop.runtime.arrays import Array, FloatTable, Ints

_TIMED_ROWS, _MAX_ROWS = 300, 5000
_MIN_REPEATS, _MAX_REPEATS, _MIN_COLUMNS = 3, 8, 8
_N_VALUES, _N_CATEGORIES = 14, 8
_MIN_AVERAGED, _MAX_AVERAGED = 20, 300  # rows behind each point of an effect


class ColumnExplainer:
    """Explains the model that was fitted without the holdout, and sizes the work by timing its predictions."""

    def __init__(self, model: Any) -> None:
        self._model = model.holdout_.model
        self._codes, self._y, self._weights = holdout_sample(model, _MAX_ROWS)
        self._features: dict[str, Features] = {each.column.name: each for each in self._model.encoder_.features_}
        ends = np.cumsum([len(each.roles()) for each in self._features.values()])
        self._indices = dict(zip(self._features, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        self._n_timed = min(len(self._y), _TIMED_ROWS)
        self._call_seconds = min(self._timed(), self._timed())  # the first call may have to load kernels

    def _timed(self) -> float:
        start = time.perf_counter()
        self._model.predict_codes(self._codes[: self._n_timed])
        return max(time.perf_counter() - start, 1e-4)

    def n_predictions(self, seconds: float) -> float:
        """Estimate how many rows can be predicted in so much time."""
        return self._n_timed * seconds / self._call_seconds

    def importances(self, sample: TreeSample | None, seconds: float) -> Importances:
        """Use more rows, and then more repeats, as time allows. If it is short, shuffle only the likely columns."""
        names, n_calls = list(self._indices), seconds / self._call_seconds
        if len(names) > 1.25 * (most := max(_MIN_COLUMNS, int(n_calls / _MIN_REPEATS))):
            if sample is None:
                raise ValueError("there are too many columns to shuffle them all")
            by_forest = sample.forest_importances
            # The forest is not given the scores of text, so it would underrate those columns.
            names.sort(key=lambda name: (self._features[name].ngrams is None, -by_forest[self._indices[name]].sum()))
            names = names[:most]
        rows_per_column = self._n_timed * n_calls / len(names)
        n_rows = int(np.clip(rows_per_column / _MIN_REPEATS, self._n_timed, len(self._y)))
        result = permutation_importance(
            clone(self._model),  # unfitted, so it expects no column names; `_score` predicts from codes
            self._codes[:n_rows],
            self._y[:n_rows],
            scoring=self._score,
            n_repeats=int(np.clip(rows_per_column / n_rows, _MIN_REPEATS, _MAX_REPEATS)),
            n_jobs=1,
            random_state=0,
            groups={name: self._indices[name].tolist() for name in names},
        )
        means, spreads = result.importances_mean, result.importances_std
        if not np.isfinite(means).all():
            raise ValueError("the holdout rows have no score")
        order = np.argsort(-means, kind="stable")
        return Importances([names[place] for place in order], means[order], spreads[order], len(self._indices))

    def _score(self, _: Any, codes: FloatTable, y: Array) -> float:
        model, weights = self._model, None if self._weights is None else self._weights[: len(y)]
        return -METRICS[model.metric_].loss(model.score_predictions(y, model.predict_codes(codes), weights))

    def effects(self, importances: Importances, most: int, seconds: float) -> list[PartialDependence]:
        affordable = self.n_predictions(seconds) / (most * _N_VALUES)
        n_rows = int(np.clip(affordable, _MIN_AVERAGED, _MAX_AVERAGED))
        effects: list[PartialDependence] = []
        for name, mean in zip(importances.names, importances.means, strict=True):
            is_wanted = len(effects) < most and mean > 0 and self._features[name].column.kind != "text"
            if is_wanted and len(grid_rows := self._grid_rows(name)) > 1:
                effects.append(self._effect(name, grid_rows, n_rows))
        return effects

    def _grid_rows(self, name: str) -> Ints:
        """Pick a row for each grid value: the most common categories, or quantiles of numbers and dates."""
        values = self._codes[:, self._indices[name][0]]
        known = np.flatnonzero(~np.isnan(values))
        distinct, firsts, counts = np.unique(values[known], return_index=True, return_counts=True)
        if self._features[name].column.kind == "category":
            return known[firsts[np.argsort(-counts, kind="stable")[:_N_CATEGORIES]]]
        if len(distinct) > _N_VALUES:
            # Weighting by the root of the count keeps one very common value from filling the grid.
            shares = np.linspace(0.03, 0.96, _N_VALUES)
            quantiles = np.quantile(distinct, shares, weights=np.sqrt(counts), method="inverted_cdf")
            firsts = firsts[np.unique(distinct.searchsorted(quantiles))]
        return known[firsts]

    def _effect(self, name: str, grid_rows: Ints, n_rows: int) -> PartialDependence:
        rows, places, features = self._codes[:n_rows], self._indices[name], self._features[name]
        stacked = np.tile(rows, (len(grid_rows), 1))
        stacked[:, places] = self._codes[grid_rows][:, places].repeat(len(rows), axis=0)
        predictions = self._model.predict_codes(stacked).reshape(len(grid_rows), len(rows), -1)
        means = np.average(predictions, axis=1, weights=None if self._weights is None else self._weights[:n_rows])
        values: Array = self._codes[grid_rows, places[0]]
        if features.column.kind == "category":
            values = np.array(features.terms, object)[values.astype(int)]
        return PartialDependence(name, as_dates(values) if features.column.kind == "date" else values, means)
