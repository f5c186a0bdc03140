"""The `cv` parameter: the user's folds take the place of the search's, and the holdout stays outside all of them."""

from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

from soop.auto.dataset import Dataset, FitInputs, take_rows
from soop.auto.problem import Problem
from soop.auto.validation.splits import Splits, random_draws
from soop.runtime.arrays import Array, Ints


class Splitter:
    """A scikit-learn splitter, or pairs of training and validation indices into `X`.

    If every fold validates on rows after its training rows, the rows are taken to be in order of time.
    """

    def __init__(self, cv: Any, inputs: FitInputs) -> None:
        self._inputs, n_rows = inputs, len(inputs.y)
        # A splitter that goes by time must not see the holdout, or its latest fold would be lost to it.
        self._cv = cv if hasattr(cv, "split") and not isinstance(cv, PredefinedSplit) else None
        self._splits = _checked(cv.split(inputs.X, inputs.y, inputs.groups) if hasattr(cv, "split") else cv, n_rows)
        self.is_in_time = _go_forward(self._splits, np.arange(n_rows))

    def folds(self, dataset: Dataset) -> Splits:
        """The folds as positions in the dataset's training rows. In time, the latest comes first."""
        train, inputs, splits = dataset.split.train, self._inputs, self._splits
        rows = dataset.rows[train]
        if dataset.order is not None and self._cv is not None:
            in_order = rows[np.argsort(dataset.order.values[train], kind="stable")]
            groups = None if inputs.groups is None else np.asarray(inputs.groups)[in_order]
            pairs = self._cv.split(take_rows(inputs.X, in_order), inputs.y[in_order], groups)
            splits = [(in_order[a], in_order[b]) for a, b in _checked(pairs, len(rows))]
        positions = np.full(len(inputs.y), -1)
        positions[rows] = np.arange(len(rows))
        folds = [(positions[a][positions[a] >= 0], positions[b][positions[b] >= 0]) for a, b in splits]
        if not (folds := [fold for fold in folds if all(map(len, fold))]):
            raise ValueError("cv has no fold with training and validation rows outside the holdout.")
        if dataset.order is None:
            return folds
        if not _go_forward(folds, times := dataset.order.values[train]):
            raise ValueError("With an order, cv must validate on later rows, as TimeSeriesSplit does.")
        return sorted(folds, key=lambda fold: -times[fold[1]].max())


def with_folds(dataset: Dataset, problem: Problem, cv: Splitter | int) -> Dataset:
    folds = cv.folds(dataset) if isinstance(cv, Splitter) else _own_folds(dataset, problem, cv)
    return dataset._replace(split=dataset.split._replace(folds=folds), has_chosen_folds=True)


def _own_folds(dataset: Dataset, problem: Problem, n_folds: int) -> Splits:
    """That many folds of the usual kind, which keep groups and duplicates together and follow time."""
    split = dataset.split
    firsts, units = np.unique(split.units[split.train], return_index=True, return_inverse=True)[1:]
    if len(firsts) < n_folds + (split.kind == "time"):
        what = {"time": "times", "group": "groups"}.get(split.kind, "rows")
        raise ValueError(f"cv={n_folds} is too many folds for the {len(firsts):,} {what} outside the holdout.")
    if split.kind == "time":
        windows = TimeSeriesSplit(n_folds).split(firsts)
        masks = [(np.isin(units, earlier), np.isin(units, later)) for earlier, later in windows][::-1]
        if dataset.groups is not None:
            masks = [_of_new_groups(*each, dataset.groups[split.train]) for each in masks]
    else:
        strata, parts = problem.strata(dataset.y[split.train])[firsts], np.empty(len(firsts), np.int64)
        parts[np.lexsort((random_draws(firsts, problem.seed), strata))] = np.arange(len(firsts)) % n_folds
        masks = [(parts[units] != part, parts[units] == part) for part in range(n_folds)]
    return [(np.flatnonzero(training), np.flatnonzero(validation)) for training, validation in masks]


def _of_new_groups(is_earlier: Array, is_later: Array, groups: Ints) -> tuple[Array, Array]:
    """If groups span both sides of a window, validate on a quarter of them and train on the others."""
    shared = np.intersect1d(groups[is_earlier], groups[is_later])
    if len(shared) < 2:
        return is_earlier, is_later
    is_held, is_shared = np.isin(groups, shared[::4]), np.isin(groups, shared)
    return is_earlier & ~is_held, is_later & (is_held | ~is_shared)


def _go_forward(splits: Splits, times: Array) -> bool:
    return all(len(a) and len(b) and times[a].max() <= times[b].min() for a, b in splits)


def _checked(pairs: Any, n_rows: int) -> Splits:
    try:
        splits = [(np.arange(n_rows)[training], np.arange(n_rows)[validation]) for training, validation in pairs]
    except (IndexError, TypeError) as error:
        raise ValueError(f"cv must give pairs of indices into the {n_rows:,} rows of X: {error}") from error
    if not splits:
        raise ValueError("cv gave no folds. If it is a generator, an earlier fit may have used it up.")
    if any(np.isin(validation, training).any() for training, validation in splits):
        raise ValueError("cv has a fold that validates on some of its own training rows.")
    return splits
