"""The forward windows of a split by time, each set against a constant and against naive forecasts.

A naive forecast knows what the model knows: the rows before the window's origin. Where a time has several rows, as
for several shops, each row is forecast from its own series.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from soop.auto.dataset import Dataset, Order
from soop.auto.validation.assessment import Baseline, Period
from soop.auto.validation.metrics import METRICS
from soop.columns.arrow import distinct
from soop.runtime.arrays import FloatTable, Ints

_N_HOLDOUT_PERIODS = 3
_SEASONS_IN_DAYS = {"the same time of day before": 1.0, "the same weekday before": 7.0, "a year before": 365.25}
_SEASONS_IN_STEPS = (4, 7, 12, 24, 52, 168, 365)
_MAX_KEY_COLUMNS, _KEY_ROWS = 100, 20_000
_MIN_UNIQUE_SHARE, _MIN_SERIES_ROWS = 0.9, 5

Scorer = Callable[[Ints, FloatTable], float]  # from rows of the dataset and their predictions


class Window(NamedTuple):
    """Rows with their predictions, by a model and by a constant, which learned from the `earlier` rows."""

    earlier: Ints
    rows: Ints
    predictions: FloatTable
    constants: FloatTable


def score_periods(
    dataset: Dataset, metric: str, folds: list[Window], holdout: Window, score: Scorer, constant_score: Scorer
) -> tuple[tuple[Baseline, ...], tuple[Period, ...]]:
    """The naive forecasts' scores on the whole holdout, and the periods. `folds` are in order of time."""
    assert dataset.order is not None
    order, forecaster = dataset.order, _NaiveForecaster(dataset, dataset.order)
    seasons = {name: forecaster.forecast(holdout, length) for name, length in _seasons(order, holdout.earlier).items()}
    lengths = {"the last known value": 0.0}
    if seasons:  # The model has to beat the best season.
        best = min(seasons, key=lambda name: METRICS[metric].loss(score(holdout.rows, seasons[name])))
        lengths[best] = _seasons(order, holdout.earlier)[best]

    def periods(window: Window, n_parts: int) -> list[Period]:
        forecasts = {name: forecaster.forecast(window, length) for name, length in lengths.items()}
        units = dataset.split.units[window.rows]
        parts, found = np.sort(units).searchsorted(units) * n_parts // len(units), []
        for is_own in (parts == part for part in np.unique(parts)):
            rows = window.rows[is_own]
            start, end = (order.label(time) for time in (order.values[rows].min(), order.values[rows].max()))
            scores = score(rows, window.predictions[is_own]), constant_score(rows, window.constants[is_own])
            naive = tuple(Baseline(name, score(rows, values[is_own])) for name, values in forecasts.items())
            found.append(Period(start, end, len(rows), *scores, naive, window is holdout))
        return found

    earlier = [period for window in folds for period in periods(window, 1)]
    return periods(holdout, 1)[0].naive, (*earlier, *periods(holdout, _N_HOLDOUT_PERIODS))


def _seasons(order: Order, earlier: Ints) -> dict[str, float]:
    """The lengths of the seasons that span several times, and that the earlier rows have seen whole."""
    if len(times := np.unique(order.values[earlier])) < 2:
        return {}
    step = float(np.median(np.diff(times)))
    lengths = _SEASONS_IN_DAYS if order.is_date else {f"{n} steps before": n * step for n in _SEASONS_IN_STEPS}
    return {name: length for name, length in lengths.items() if 2 * step <= length <= np.ptp(times) + step}


class _NaiveForecaster:
    def __init__(self, dataset: Dataset, order: Order) -> None:
        self._y, self._times, self._series = dataset.y, order.values, _series(dataset, order)

    def forecast(self, window: Window, season: float) -> FloatTable:
        """Repeat the last known season. A length of 0 repeats the last known value."""
        earlier, times = window.earlier, self._times[window.rows]
        origin = self._times[earlier].max()
        wanted = times - season * np.ceil((times - origin) / season) if season else np.full(len(times), origin)
        # Number the pairs of a series and a time, and look up the nearest one in each row's series.
        known = pd.DataFrame({"series": self._series[earlier], "time": self._times[earlier]})
        cells = known.groupby(["series", "time"]).ngroup().to_numpy()
        known = known.assign(cell=cells).drop_duplicates("cell").sort_values("time")
        asked = pd.DataFrame({"series": self._series[window.rows], "time": wanted}).sort_values("time")
        found = pd.merge_asof(asked, known, on="time", by="series", direction="nearest").set_index(asked.index)
        sources = found["cell"].sort_index().fillna(-1).to_numpy(np.int64)

        forecasts, is_found, counts = window.constants.copy(), sources >= 0, np.bincount(cells)
        if forecasts.shape[1] == 1:
            forecasts[is_found, 0] = (np.bincount(cells, self._y[earlier]) / counts)[sources[is_found]]
            return forecasts
        # The constant counts as half a row, so that no class has a probability of 0.
        hits = coo_array((np.ones(len(cells)), (cells, self._y[earlier])), (len(counts), forecasts.shape[1])).tocsr()
        sources = sources[is_found]
        forecasts[is_found] = (hits[sources].toarray() + forecasts[is_found] / 2) / (counts[sources, None] + 0.5)
        return forecasts


def _series(dataset: Dataset, order: Order) -> Ints:
    """The codes of the column with the fewest values that tells the rows of one time apart, or else zeros."""
    rows, best = np.argsort(order.values, kind="stable")[-_KEY_ROWS:], np.zeros(len(dataset.y), np.int64)
    times = np.unique(order.values[rows], return_inverse=True)[1]
    if times.max() + 1 >= _MIN_UNIQUE_SHARE * len(rows):
        return best
    fewest = len(dataset.y) / _MIN_SERIES_ROWS
    for values in dataset.typed.columns[:_MAX_KEY_COLUMNS]:
        _, counts, codes = distinct(values)
        n_pairs = len(pd.unique(times * (len(counts) + 1) + codes[rows]))
        # A measurement also tells rows apart, but it has far more values than one time has rows.
        is_key = n_pairs >= _MIN_UNIQUE_SHARE * len(rows) and len(counts) <= 2 * np.bincount(times).max()
        if is_key and len(counts) < fewest:
            best, fewest = codes.astype(np.int64), len(counts)
    return best
