"""The predictions of each tree of an ensemble. `X` is a validated float matrix, dense or CSR."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from soop.model.trees.binned_predictor import make_binned_predictor
from soop.model.trees.predict import add_predictions
from soop.model.trees.trees import NODES, VECTORS, Trees, join_trees
from soop.model.voting.counting import add_votes
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.runtime.parallel.threads import run_blocks, thread_count

_BLOCK_PREDICTIONS, _MIN_BLOCK_ROWS = 2**17, 256
_MIN_BINNED_ROWS = 3000
_MAX_BINNED_NODES = 100  # the nodes of an average tree times the number of classes


def node_predictions(trees: Trees, n_classes: int) -> Floats:
    """Return, by node, what each leaf predicts: its most probable class, or its value if `n_classes` is 0."""
    values = trees.nodes["value"]
    if n_classes <= 2:
        return ((values > 0.5) * (n_classes - 1) if n_classes else values).astype(np.float64)
    predictions = np.where(trees.nodes["jump"] == 0, values, 0)
    mixed = np.flatnonzero(predictions >= n_classes)
    rows = trees.starts[trees.owners(mixed), VECTORS] + predictions[mixed].astype(np.int64) - n_classes
    predictions[mixed] = trees.vectors.argmax(axis=1)[rows]
    return predictions


def voting_trees(trees: Trees, n_classes: int) -> Trees:
    """Return the same splits with a prediction in each leaf, and a separate output column for each tree.

    The other functions of this module take such trees.
    """
    voting = trees.with_leaves(node_predictions(trees, n_classes))
    voting.output_columns, voting.vectors = np.arange(trees.n_trees), np.empty((len(trees.vectors), 1))
    return voting


def combine_predictions(trees: Trees, X: Any, combine: Callable[[FloatTable], Array]) -> Array:
    """Apply `combine` to the trees' predictions, in blocks of rows that fit in the cache."""
    n_rows, block_rows = X.shape[0], max(_MIN_BLOCK_ROWS, _BLOCK_PREDICTIONS // trees.n_trees)

    def combine_block(rows: Any) -> Array:
        predictions = np.zeros((rows.shape[0], trees.n_trees))
        add_predictions(trees, rows, predictions)
        return combine(predictions)

    if n_rows <= block_rows:
        return combine_block(X)
    blocks = run_blocks(lambda start, stop: combine_block(X[start:stop]), n_rows, block_rows, thread_count())
    return np.concatenate(blocks)


def tree_votes(trees: Trees, X: Any, weights: Floats, n_classes: int) -> FloatTable:
    """Return the total weight of the trees that predict each class, with shape (n_rows, n_classes)."""

    def count(predictions: FloatTable) -> FloatTable:
        votes = np.zeros((len(predictions), n_classes))
        add_votes(predictions, weights, votes)
        return votes

    is_large = isinstance(X, np.ndarray) and len(X) >= _MIN_BINNED_ROWS
    if is_large and len(trees.nodes) * n_classes <= _MAX_BINNED_NODES * trees.n_trees:
        binned = make_binned_predictor(join_trees([_votes_for(trees, weights, index) for index in range(n_classes)]))
        if binned is not None:
            votes = np.zeros((len(X), n_classes))
            binned.add_predictions(X, votes)
            return votes
    return combine_predictions(trees, X, count)


def _votes_for(trees: Trees, weights: Floats, class_index: int) -> Trees:
    """Return trees whose leaves add up to the votes for one class."""
    node_weights = np.repeat(weights, np.diff(trees.starts[:, NODES]))
    for_class = trees.with_leaves(node_weights * (trees.nodes["value"] == class_index))
    for_class.output_columns = np.full(trees.n_trees, class_index)
    return for_class


def predictions_by_tree(trees: Trees, X: Any) -> Iterator[Floats]:
    """Yield the predictions of one tree at a time."""
    X = np.ascontiguousarray(X, np.float64) if isinstance(X, np.ndarray) else X
    for index in range(trees.n_trees):
        tree, predictions = trees.select(index, index + 1), np.zeros((X.shape[0], 1))
        tree.output_columns = np.zeros(1, np.int64)
        add_predictions(tree, X, predictions)
        yield predictions[:, 0]
