"""A quick model on a sample of the rows, whose errors under different splits reveal the structure of a table."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import rankdata

from soop.auto.dataset import Dataset, days
from soop.auto.problem import Problem
from soop.auto.validation.splits import random_draws
from soop.columns.arrow import distinct, is_date, is_number, number_blocks
from soop.columns.kinds import USED_KINDS
from soop.ensemble import ExtraTreesRegressor
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints

PROBE_ROWS = 3000
_MAX_COLUMNS, _MAX_CLASSES = 30, 8
_N_TREES, _MIN_TRIED_COLUMNS = 24, 6
_CYCLES = (1.0, 7.0, 365.25)  # in days
_MIN_T_STATISTIC = 2.5
_MIN_T_OF_SMALL_GAP, _SMALL_RATIO, _FEW_ROWS = 3.0, 1.5, 400  # the forest's own noise can make such a gap
_MIN_GAP = 0.005  # a smaller share of the target's variance is immaterial, however small both errors are


class Probe:
    """The table with one number for each cell: a text or a category is its index, and a date is in days.

    Its model is a small forest of extremely randomised trees, which memorises whatever a split lets it. The targets
    are ranks, so that no outlier decides a comparison, or indicators of the classes, and the error is squared.
    """

    def __init__(self, dataset: Dataset, problem: Problem) -> None:
        self.problem, self.y, self._typed = problem, dataset.y, dataset.typed
        self.columns = [column for column in dataset.columns if column.kind in USED_KINDS]
        self.values = cell_values(dataset.typed)
        self.draws = random_draws(dataset.rows, problem.seed + 1)  # not those that choose the holdout
        self.is_first = np.ones(len(self.y), bool)  # a duplicate never crosses a split, so it is no evidence
        if dataset.duplicates is not None:
            self.is_first = ~pd.Series(dataset.duplicates).duplicated().to_numpy()
        self.ignored: set[int] = set()  # columns that the model never gets

    def is_numbered(self, index: int) -> bool:
        """Whether the values of a column of text are all alike but for one number."""
        cells = self._typed[index].drop_null().unique()
        return len(pc.replace_substring_regex(cells, r"\d+", "0", max_replacements=1).unique()) == 1

    def targets(self, rows: Ints) -> FloatTable:
        """Of shape (n_rows, n_outputs), centred, with variances that add up to 1."""
        y = self.y[rows]
        if self.problem.n_classes:
            common = np.argsort(-np.bincount(y), kind="stable")[: 1 if self.problem.n_classes == 2 else _MAX_CLASSES]
            targets = (y[:, None] == common).astype(np.float64)
        else:
            targets = rankdata(y)[:, None]
        return (targets - targets.mean(axis=0)) / (targets.var(axis=0).sum() ** 0.5 or 1.0)

    def features(self, rows: Ints, targets: FloatTable, without: Collection[int] = ()) -> FloatTable:
        """The model's input. Of a wide table it gets the columns that correlate most with the target."""
        kept = [index for index in range(len(self.columns)) if index not in without and index not in self.ignored]
        X = self.values[np.ix_(rows, np.array(kept, np.int64))]
        dates = [X[:, place] for place, index in enumerate(kept) if self.columns[index].kind == "date"]
        X = np.column_stack([X, *(date % cycle for date in dates for cycle in _CYCLES)])
        X = standardised(X if X.shape[1] else np.zeros((len(rows), 1)))
        if X.shape[1] > _MAX_COLUMNS:
            strengths = np.square(np.nan_to_num(X).T @ targets).sum(axis=1)
            X = X[:, np.argsort(-strengths, kind="stable")[:_MAX_COLUMNS]]
        return X

    def predict(self, X: FloatTable, targets: FloatTable, folds: Sequence[tuple[Bools, Bools]]) -> list[FloatTable]:
        """For each pair of masks, fit to the rows of the first and predict those of the second."""
        n_tried = min(X.shape[1], _MIN_TRIED_COLUMNS + X.shape[1] // 3)
        forest = ExtraTreesRegressor(_N_TREES, min_samples_leaf=2, max_features=n_tried, random_state=self.problem.seed)
        y = targets[:, 0] if targets.shape[1] == 1 else targets
        return [
            forest.fit(X[training], y[training]).predict(X[scored]).reshape(-1, targets.shape[1])
            if training.any() and scored.any()
            else np.zeros_like(targets[scored])
            for training, scored in folds
        ]

    def out_of_fold(self, X: FloatTable, targets: FloatTable, parts: Ints) -> FloatTable:
        """The residuals of each part of the rows, from a model of the other parts."""
        residuals, folds = targets.copy(), [(parts != part, parts == part) for part in np.unique(parts)]
        for (_, scored), predictions in zip(folds, self.predict(X, targets, folds), strict=True):
            residuals[scored] -= predictions
        return residuals


def cell_values(typed: pa.Table) -> FloatTable:
    """One float for each cell, and NaN for a missing value."""
    out, arrays = np.empty(typed.shape, order="F"), typed.columns
    for indices, block in number_blocks(typed, [index for index, values in enumerate(arrays) if is_number(values)]):
        out[:, indices] = np.where(np.isfinite(block), block, np.nan)
    for index, values in enumerate(arrays):
        if is_date(values):
            out[:, index] = days(values)
        elif not is_number(values):
            codes = distinct(values)[2]
            out[:, index] = np.where(codes < 0, np.nan, codes)
    return out


def standardised(X: FloatTable) -> FloatTable:
    """Each column with a mean of 0 and a variance of 1, whatever its magnitude. Missing values stay."""
    n_present = np.maximum(np.count_nonzero(~np.isnan(X), axis=0), 1)
    X = X / np.maximum(np.abs(np.nan_to_num(X)).max(axis=0), np.finfo(float).tiny)
    X -= np.nansum(X, axis=0) / n_present
    return X / np.maximum(np.sqrt(np.nansum(X**2, axis=0) / n_present), 1e-15)


def error_ratio(held_out: Floats, mixed: Floats, blocks: Ints) -> float:
    """How many times larger the rows' errors are when their block is held out, or 1 if that may be chance.

    The test takes the root of each block's error, so that one very bad block does not hide the others.
    """
    counts = np.bincount(blocks)
    sizes = counts[counts > 0]
    worse, better = (np.sqrt(np.bincount(blocks, errors)[counts > 0] / sizes) for errors in (held_out, mixed))
    gaps = worse - better
    ratio = float(held_out.mean() / max(mixed.mean(), _MIN_GAP))
    least = _MIN_T_OF_SMALL_GAP if ratio < _SMALL_RATIO and len(blocks) < _FEW_ROWS else _MIN_T_STATISTIC
    is_sure = len(gaps) > 2 and gaps.mean() * len(gaps) ** 0.5 > least * gaps.std(ddof=1)
    return ratio if is_sure and held_out.mean() - mixed.mean() >= _MIN_GAP else 1.0
