"""Ballots from trees. `X` is a checked float matrix, dense or CSR."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np

from soop.model.trees.binned_predictor import make_binned_predictor
from soop.model.trees.predict import add_predictions
from soop.model.trees.trees import NODES, VECTORS, Trees, join_trees
from soop.model.voting.counting import add_votes
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.parallel.threads import run_blocks, thread_count

_BLOCK_BALLOTS = 2**17
_FEWEST_ROWS = 256
_ROWS_WORTH_DERIVING = 3000
_MOST_SHALLOW_NODES = 100  # in a tree, times the classes


def node_ballots(trees: Trees, n_classes: int) -> Floats:
    """By node, what a leaf predicts: the number of its most probable class, or with no classes its value."""
    values = trees.nodes["value"]
    if n_classes <= 2:
        return ((values > 0.5) * (n_classes - 1) if n_classes else values).astype(np.float64)
    ballots = np.where(trees.nodes["jump"] == 0, values, 0)
    mixed = np.flatnonzero(ballots >= n_classes)
    rows = trees.starts[trees.owners(mixed), VECTORS] + ballots[mixed].astype(np.int64) - n_classes
    ballots[mixed] = trees.vectors.argmax(axis=1)[rows]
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


def tree_votes(trees: Trees, X: Any, weights: Floats, n_classes: int) -> FloatTable:
    """`[row, class]`: the weight of the ballot trees that choose the class."""

    def count(ballots: FloatTable) -> FloatTable:
        votes = np.zeros((len(ballots), n_classes))
        add_votes(ballots, weights, votes)
        return votes

    is_large = isinstance(X, np.ndarray) and len(X) >= _ROWS_WORTH_DERIVING
    if is_large and len(trees.nodes) * n_classes <= _MOST_SHALLOW_NODES * trees.n_trees:
        shallow = make_binned_predictor(
            join_trees([_voting_for(trees, weights, number) for number in range(n_classes)])
        )
        if shallow is not None:
            votes = np.zeros((len(X), n_classes))
            shallow.add_predictions(X, votes)
            return votes
    return combine_ballots(trees, X, count)


def _voting_for(trees: Trees, weights: Floats, number: int) -> Trees:
    """Trees whose leaves add up to the votes for one class."""
    voting = copy(trees)
    voting.nodes, voting.output_columns = trees.nodes.copy(), np.full(trees.n_trees, number)
    votes = np.repeat(weights, np.diff(trees.starts[:, NODES])) * (trees.nodes["value"] == number)
    np.copyto(voting.nodes["value"], votes, where=trees.nodes["jump"] == 0)
    return voting


def ballots_by_tree(trees: Trees, X: Any) -> Iterator[Floats]:
    X = np.ascontiguousarray(X, np.float64) if isinstance(X, np.ndarray) else X
    for index in range(trees.n_trees):
        tree, ballots = trees.select(index, index + 1), np.zeros((X.shape[0], 1))
        tree.output_columns = np.zeros(1, np.int64)
        add_predictions(tree, X, ballots)
        yield ballots[:, 0]
