"""Chooses the derived columns that are worth a trial, from the first booster's importances and residuals."""

from itertools import combinations

import numpy as np
import pandas as pd

from soop.auto.features.preprocessors import OPERATIONS, Pairs, combination_keys
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints

_MAX_PAIRED, _MAX_CROSSED, _MAX_CROSSES = 6, 10, 6
_SAMPLE_ROWS = 20_000
_MIN_DISTINCT_VALUES = 10
_MIN_Z_SCORE = 3.0
_MAX_CLASSES = 6  # the booster target-encodes a cross once for each class


def choose_pairs(codes: FloatTable, is_number: Bools, importances: Floats) -> Pairs:
    """Differences, sums and ratios of the most important numeric columns, which let a tree split obliquely."""
    sample = codes[:: 1 + len(codes) // _SAMPLE_ROWS]
    spreads: dict[int, float] = {}
    is_positive: dict[int, bool] = {}
    for column in np.argsort(-importances, kind="stable").tolist():
        if is_number[column] and len(spreads) < _MAX_PAIRED:
            values = sample[~np.isnan(sample[:, column]), column]
            if len(np.unique(values)) >= _MIN_DISTINCT_VALUES and (
                spread := np.subtract(*np.quantile(values, [0.9, 0.1]))
            ):
                spreads[column], is_positive[column] = spread, values.min() > 0
    recipes, factors = [], []
    for first, second in combinations(spreads, 2):
        ratio = spreads[first] / spreads[second]
        factor = 1.0 if 0.5 < ratio < 2 else ratio  # Columns of similar spread probably have the same unit.
        for index, operation in enumerate(OPERATIONS):
            if operation is not np.divide or (is_positive[first] and is_positive[second]):
                recipes.append((index, first, second))
                factors.append(factor)
    return Pairs(np.array(recipes, np.int64).reshape(-1, 3), np.array(factors, np.float64))


def choose_crosses(codes: FloatTable, residuals: FloatTable, is_categorical: Bools, importances: Floats) -> list[Ints]:
    """The columns and pairs of columns within whose combinations the out-of-fold residuals are correlated."""
    if residuals.shape[1] > _MAX_CLASSES:
        return []
    step = 1 + len(codes) // (2 * _SAMPLE_ROWS)
    codes, residuals = np.asfortranarray(codes[::step]), residuals[::step] - residuals[::step].mean(axis=0)
    residuals /= np.abs(residuals).max() or 1.0
    top = np.argsort(-importances, kind="stable")[:_MAX_CROSSED].tolist()
    choices = [
        np.array(each) for each in (*([column] for column in top if not is_categorical[column]), *combinations(top, 2))
    ]
    z_scores = np.array(
        [_residual_z_score(pd.factorize(combination_keys(codes, each))[0], residuals) for each in choices]
    )
    best = np.argsort(-z_scores, kind="stable")[:_MAX_CROSSES]
    return [choices[index] for index in best if z_scores[index] > _MIN_Z_SCORE]


def _residual_z_score(categories: Ints, residuals: FloatTable) -> float:
    """The sum of the products of residuals within a category, divided by its standard error under independence."""
    products = variance = 0.0
    for own in residuals.T:
        squares = own**2
        products += (np.bincount(categories, own) ** 2).sum() - squares.sum()
        variance += 2 * ((np.bincount(categories, squares) ** 2).sum() - (squares**2).sum())
    return products / variance**0.5 if variance > 1e-9 else 0.0
