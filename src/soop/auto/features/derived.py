"""Chooses the derived columns that are worth a trial, from the first booster's importances and residuals."""

from functools import cache
from itertools import combinations, islice

import numpy as np
import pandas as pd

from soop.auto.features.preprocessors import (
    OPERATIONS,
    Frequency,
    GroupMean,
    Pairs,
    combination_keys,
    learn_frequency,
    learn_group_mean,
)
from soop.columns.parts import MANY_CATEGORIES
from soop.runtime.arrays import Bools, Floats, FloatTable, Ints

_MAX_PAIRED, _MAX_CROSSED, _MAX_CROSSES, _MAX_WITH_TRIPLES = 6, 10, 6, 22
_MAX_GROUPED, _MAX_GROUPS, _MIN_GROUPS = 4, 2, 3
_MAX_COUNTED, _MAX_SCREENED = 8, 30
_MAX_DATES = 5
_SAMPLE_ROWS = 20_000
_MIN_DISTINCT_VALUES = 10
_MIN_Z_SCORE = 3.0
_MIN_SPARSE_Z_SCORE = 0.0  # for columns of many categories, whose combinations recur too seldom for a firm test
_MAX_CLASSES = 6  # the booster target-encodes a cross once for each class


def choose_pairs(codes: FloatTable, is_number: Bools, dates: Ints, importances: Floats) -> Pairs:
    """Differences, sums and ratios of the most important numeric columns, which let a tree split obliquely.

    The days between the columns `dates` are always among them, since a duration may matter where neither end does.
    """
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
    durations = list(combinations(dates[:_MAX_DATES].tolist(), 2))
    recipes = [(OPERATIONS.index(np.subtract), first, second) for first, second in durations]
    factors = [1.0] * len(recipes)
    for first, second in combinations(spreads, 2):
        if (first, second) in durations or (second, first) in durations:
            continue
        ratio = spreads[first] / spreads[second]
        factor = 1.0 if 0.5 < ratio < 2 else ratio  # Columns of similar spread probably have the same unit.
        for index, operation in enumerate(OPERATIONS):
            if operation is not np.divide or (is_positive[first] and is_positive[second]):
                recipes.append((index, first, second))
                factors.append(factor)
    return Pairs(np.array(recipes, np.int64).reshape(-1, 3), np.array(factors, np.float64))


def choose_group_means(codes: FloatTable, is_number: Bools, n_categories: Ints, importances: Floats) -> list[GroupMean]:
    """The most important numbers against the most important categories, such as an area against its suburb's mean."""
    order = np.argsort(-importances, kind="stable").tolist()
    numbers = [column for column in order if is_number[column]][:_MAX_GROUPED]
    groups = [column for column in order if _MIN_GROUPS <= n_categories[column] <= len(codes) / 2][:_MAX_GROUPS]
    return [learn_group_mean(codes, column, group) for group in groups for column in numbers]


def choose_frequencies(codes: FloatTable, importances: Floats) -> list[Frequency]:
    """The most important columns in which many values repeat. A common value, such as a round price, may be special."""
    top = [column for column in np.argsort(-importances, kind="stable")[:_MAX_SCREENED].tolist() if importances[column]]
    frequencies = (learn_frequency(codes, column) for column in top)
    return list(islice((each for each in frequencies if len(each.values) >= _MIN_DISTINCT_VALUES), _MAX_COUNTED))


def choose_crosses(
    codes: FloatTable, residuals: FloatTable, n_categories: Ints, importances: Floats, *, with_triples: bool
) -> list[Ints]:
    """The sets of columns within whose combinations the out-of-fold residuals are correlated.

    They are single numeric columns and pairs. `with_triples` allows more of them, and adds a third column to the best.
    """
    if residuals.shape[1] > _MAX_CLASSES:
        return []
    step = 1 + len(codes) // (2 * _SAMPLE_ROWS)
    codes, residuals = np.asfortranarray(codes[::step]), residuals[::step] - residuals[::step].mean(axis=0)
    residuals /= np.abs(residuals).max() or 1.0
    top = [each for each in np.argsort(-importances, kind="stable")[:_MAX_CROSSED].tolist() if importances[each] > 0]

    @cache
    def z_score(columns: tuple[int, ...]) -> float:
        return _residual_z_score(pd.factorize(combination_keys(codes, np.array(columns)))[0], residuals)

    def is_worth_trying(columns: tuple[int, ...]) -> bool:
        is_sparse = with_triples and (n_categories[list(columns)] > MANY_CATEGORIES).all()
        return z_score(columns) > (_MIN_SPARSE_Z_SCORE if is_sparse else _MIN_Z_SCORE)

    def best(choices: list[tuple[int, ...]], most: int) -> list[tuple[int, ...]]:
        """Choices with the same score group the rows alike, as when one column determines another."""
        distinct = {round(z_score(each), 6): each for each in reversed(choices) if is_worth_trying(each)}
        return [distinct[score] for score in sorted(distinct, reverse=True)[:most]]

    choices: list[tuple[int, ...]] = [(column,) for column in top if n_categories[column] < 0]
    choices += combinations(top, 2)
    chosen = best(choices, _MAX_CROSSES)
    if with_triples:
        triples = sorted({tuple(sorted({*each, third})) for each in chosen if len(each) == 2 for third in top})
        chosen = best(list(dict.fromkeys([*chosen, *choices, *triples])), _MAX_WITH_TRIPLES)
    return [np.array(each) for each in chosen]


def _residual_z_score(categories: Ints, residuals: FloatTable) -> float:
    """The sum of the products of residuals within a category, divided by its standard error under independence."""
    products = variance = 0.0
    for own in residuals.T:
        squares = own**2
        products += (np.bincount(categories, own) ** 2).sum() - squares.sum()
        variance += 2 * ((np.bincount(categories, squares) ** 2).sum() - (squares**2).sum())
    return products / variance**0.5 if variance > 1e-9 else 0.0
