"""Which new columns are worth a trial, judging by what the first booster used and what it missed."""

from itertools import combinations

import numpy as np
import pandas as pd

from soop.auto.features.preprocessors import OPERATIONS, Pairs, combination_keys
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints

_MOST_PAIRED, _MOST_CROSSED, _MOST_CROSSES = 6, 10, 6
_SAMPLE_ROWS = 20_000
_MANY_VALUES = 10
_LEAST_EVIDENCE = 3.0  # standard errors
_MOST_CLASSES = 6  # a cross adds a column for each


def choose_pairs(codes: FloatTable, is_number: Bools, importances: Floats) -> Pairs:
    """Differences, sums and ratios of the numbers that matter most: cuts that no single column allows."""
    sample = codes[:: 1 + len(codes) // _SAMPLE_ROWS]
    spreads: dict[int, float] = {}
    is_positive: dict[int, bool] = {}
    for column in np.argsort(-importances, kind="stable").tolist():
        if is_number[column] and len(spreads) < _MOST_PAIRED:
            values = sample[~np.isnan(sample[:, column]), column]
            if len(np.unique(values)) >= _MANY_VALUES and (spread := np.subtract(*np.quantile(values, [0.9, 0.1]))):
                spreads[column], is_positive[column] = spread, values.min() > 0
    recipes, factors = [], []
    for first, second in combinations(spreads, 2):
        ratio = spreads[first] / spreads[second]
        factor = 1.0 if 0.5 < ratio < 2 else ratio  # columns of like spread may well share a unit
        for place, operation in enumerate(OPERATIONS):
            if operation is not np.divide or (is_positive[first] and is_positive[second]):
                recipes.append((place, first, second))
                factors.append(factor)
    return Pairs(np.array(recipes, np.int64).reshape(-1, 3), np.array(factors, np.float64))


def choose_crosses(codes: FloatTable, residuals: FloatTable, is_level: Bools, importances: Floats) -> list[Ints]:
    """Columns and pairs of columns on whose combinations the out-of-fold residuals still agree."""
    if residuals.shape[1] > _MOST_CLASSES:
        return []
    step = 1 + len(codes) // (2 * _SAMPLE_ROWS)
    codes, residuals = np.asfortranarray(codes[::step]), residuals[::step] - residuals[::step].mean(axis=0)
    residuals /= np.abs(residuals).max() or 1.0
    top = np.argsort(-importances, kind="stable")[:_MOST_CROSSED].tolist()
    choices = [
        np.array(each) for each in (*([column] for column in top if not is_level[column]), *combinations(top, 2))
    ]
    evidence = np.array([_agreement(pd.factorize(combination_keys(codes, each))[0], residuals) for each in choices])
    best = np.argsort(-evidence, kind="stable")[:_MOST_CROSSES]
    return [choices[place] for place in best if evidence[place] > _LEAST_EVIDENCE]


def _agreement(levels: Ints, residuals: FloatTable) -> float:
    """The sum of the products of residuals that share a level, in standard errors."""
    products = variance = 0.0
    for own in residuals.T:
        squares = own**2
        products += (np.bincount(levels, own) ** 2).sum() - squares.sum()
        variance += 2 * ((np.bincount(levels, squares) ** 2).sum() - (squares**2).sum())
    return products / variance**0.5 if variance > 1e-9 else 0.0
