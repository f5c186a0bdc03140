"""Bagged trees through the forest engine. They are grown and kept on the columns of the whole table."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np

from soop.columns.schema import Schema
from soop.engine.exact.forest import grow_forest
from soop.engine.exact.grower import Grower
from soop.engine.exact.pruning import prune
from soop.engine.exact.ranking import rank_columns
from soop.ensemble.bagging.draws import Draws
from soop.ensemble.delegation import distinct_names
from soop.model.trees.nodes import FEATURE_SHIFT
from soop.model.trees.statistics import FittedTrees, join_fitted
from soop.runtime.arrays import Ints
from soop.tree.base import Problem
from soop.tree.limits import feature_count


def grow_bagged(
    tree: Any,
    problem: Problem,
    n_levels: Ints | None,
    draws: Draws,
    columns: list[Ints] | None,
    n_threads: int,
    advance: Callable[[int], None],
) -> FittedTrees:
    """`tree` has the parameters. `columns` has each member's, unless all have every column."""
    seeds, rules, by_class = draws.seeds, problem.rules, problem.weights
    if columns is not None:
        rules.max_features = feature_count(tree.max_features, len(columns[0]))
    bootstrap = draws.bootstrap() if draws.with_replacement and by_class is None else None
    weights_of = draws.weigher()

    def grow_one(grower: Grower, index: int) -> FittedTrees:
        rows: Any = bootstrap
        if bootstrap is None:
            rows = weights_of(seeds[index]) * (1.0 if by_class is None else by_class)
        return grower.grow(seeds[index : index + 1], rows, None if columns is None else columns[index])

    def grow_batch(grower: Grower, first: int, stop: int) -> FittedTrees:
        if bootstrap is not None and columns is None:
            grown = grower.grow(seeds[first:stop], bootstrap)
        else:
            grown = join_fitted([grow_one(grower, index) for index in range(first, stop)])
        advance(stop - first)
        return prune(grown, tree.ccp_alpha) if tree.ccp_alpha else grown

    ranked = rank_columns(problem.X, n_levels, n_threads, for_random_cuts=rules.random_cuts)
    return grow_forest(ranked, problem.task, rules, len(seeds), n_threads, grow_batch)


def on_own_columns(member: Any, columns: Ints) -> Any:
    """Turn a tree that reads the whole table into one that reads only its sorted `columns`."""
    if np.array_equal(columns, np.arange(member.n_features_in_)):
        return member
    trees = copy(member._trees.trees)
    trees.nodes = trees.nodes.copy()
    features, flags = np.divmod(trees.nodes["test"], 1 << FEATURE_SHIFT)
    trees.nodes["test"] = columns.searchsorted(features) << FEATURE_SHIFT | flags
    member._trees, member.n_features_in_ = member._trees._replace(trees=trees), len(columns)
    if member._schema is not None:
        member._schema = Schema(tuple(member._schema.levels[column] for column in columns))
        if not isinstance(member.categorical_features, str | None):
            member.categorical_features = member._schema.is_categorical
    if member.monotonic_cst is not None:
        member.monotonic_cst = np.asarray(member.monotonic_cst)[columns]
    if hasattr(member, "feature_names_in_"):
        member.feature_names_in_ = np.array(distinct_names(member.feature_names_in_[columns]), object)
    member._describe_growth()
    return member
