"""Ballots from trees. `X` is a checked float matrix, dense or CSR."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np

from soop.model.trees.predict import add_predictions
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.threads import run_blocks, thread_count

_BLOCK_BALLOTS = 2**17
_FEWEST_ROWS = 256


def node_ballots(trees: Trees, n_classes: int) -> Floats:
    """By node, what a leaf predicts: the number of its most probable class, or with no classes its value."""
    values = trees.nodes["value"]
    if n_classes in (0, 2):
        return (values > 0.5 if n_classes else values).astype(np.float64)
    ballots = np.zeros(len(values))
    ballots[trees.nodes["jump"] == 0] = trees.leaf_values().argmax(axis=1)
    return ballots


def ballot_trees(trees: Trees, n_classes: int) -> Trees:
    """The same splits, with a ballot in each leaf and an output column for each tree."""
    casting = copy(trees)
    casting.output_columns = np.arange(trees.n_trees)
    if n_classes:
        casting.nodes, casting.vectors = trees.nodes.copy(), np.empty((len(trees.vectors), 1))
        np.copyto(casting.nodes["value"], node_ballots(trees, n_classes), where=trees.nodes["jump"] == 0)
    return casting


def combine_ballots(trees: Trees, X: Any, combine: Callable[[FloatTable], Array]) -> Array:
    """`combine(ballots)` over blocks of rows that stay in the cache."""
    n_rows, block = X.shape[0], max(_FEWEST_ROWS, _BLOCK_BALLOTS // trees.n_trees)

    def combine_block(start: int, stop: int) -> Array:
        ballots = np.zeros((stop - start, trees.n_trees))
        add_predictions(trees, X if n_rows <= block else X[start:stop], ballots)
        return combine(ballots)

    if n_rows <= block:
        return combine_block(0, n_rows)
    return np.concatenate(run_blocks(combine_block, n_rows, block, thread_count()))


def ballots_by_tree(trees: Trees, X: Any) -> Iterator[Floats]:
    X = np.ascontiguousarray(X, np.float64) if isinstance(X, np.ndarray) else X
    for index in range(trees.n_trees):
        tree, ballots = trees.select(index, index + 1), np.zeros((X.shape[0], 1))
        tree.output_columns = np.zeros(1, np.int64)
        add_predictions(tree, X, ballots)
        yield ballots[:, 0]
