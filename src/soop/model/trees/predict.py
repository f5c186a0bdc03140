"""Prediction with any trees, in blocks of rows on threads. `X` is a validated float matrix, dense or CSR."""

from functools import partial
from typing import Any, TypeAlias

import numpy as np

from soop.model.trees.traverse import N_CURSORS, THREAD, traverse_dense, traverse_sparse
from soop.model.trees.trees import Trees
from soop.runtime.arrays import ByteTable, FloatTable, Int32Table
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint, run_blocks, thread_count

_NOTHING_LEFT_OUT = np.empty((0, 0), np.uint8)
_NO_SUMS = np.empty((0, 0))
_NO_LEAVES = np.empty((0, 0), np.int32)

_PATHS_PER_THREAD = 6_000  # fewer take less time than waking a thread
_BLOCK_VALUES = 2**19  # each tree is fetched once per block, so blocks are as large as the cache allows
_SPARSE_BLOCK_ROWS = 4096

# The sums, the leaves, the pairs to leave out, and whether to average: see `traverse._Rows`.
_Outputs: TypeAlias = tuple[FloatTable, Int32Table, ByteTable, bool]


def mean_predictions(trees: Trees, X: Any, n_jobs: int | None = None) -> FloatTable:
    """Return the mean of the trees' predictions, with shape (n_rows, width)."""
    n_rows, width = X.shape[0], trees.width
    require_memory(8 * n_rows * width, "predicting every output for every row")
    means = np.zeros((n_rows, width))
    _traverse(trees, X, n_jobs, (means, _NO_LEAVES, _NOTHING_LEFT_OUT, True))
    return means


def add_predictions(
    trees: Trees, X: Any, sums: FloatTable, n_jobs: int | None = None, left_out: ByteTable = _NOTHING_LEFT_OUT
) -> None:
    """Add every tree's prediction to ``sums[row, output]``, except where ``left_out[tree, row]`` is set."""
    _traverse(trees, X, n_jobs, (sums, _NO_LEAVES, left_out, False))


def find_leaves(trees: Trees, X: Any, n_jobs: int | None = None) -> Int32Table:
    """Return the leaf of each row, with shape (n_trees, n_rows), as an index from the tree's first node."""
    require_memory(4 * trees.n_trees * X.shape[0], "a leaf for every row in every tree")
    leaves = np.empty((trees.n_trees, X.shape[0]), np.int32)
    _traverse(trees, X, n_jobs, (_NO_SUMS, leaves, _NOTHING_LEFT_OUT, False))
    return leaves


def _traverse(trees: Trees, X: Any, n_jobs: int | None, outputs: _Outputs) -> None:
    (n_rows, n_features), is_dense = X.shape, isinstance(X, np.ndarray)
    if is_dense and n_rows == 1:  # planning the blocks would take longer than the traversal
        _traverse_dense(trees, outputs, X, 0, 1)
        return
    if is_dense:
        task, max_rows = partial(_traverse_dense, trees, outputs, X), max(N_CURSORS, _BLOCK_VALUES // n_features)
    else:
        task = partial(_traverse_sparse, trees, outputs, Compressed.from_scipy(X), n_features)
        max_rows = _SPARSE_BLOCK_ROWS
    wanted_threads = min(n_rows, n_rows * trees.n_trees // _PATHS_PER_THREAD)
    n_threads = min(wanted_threads, thread_count(n_jobs)) if wanted_threads > 1 else 1
    n_blocks = n_threads * -(-n_rows // (max_rows * n_threads))
    run_blocks(task, n_rows, -(-n_rows // n_blocks), n_threads)


def _traverse_dense(trees: Trees, outputs: _Outputs, X: Any, start: int, stop: int) -> None:
    rows, group = np.ascontiguousarray(X[start:stop], np.float64), 0
    rows.setflags(write=False)  # of our own view; Numba would compile for writable arrays apart
    while group := traverse_dense(trees, THREAD.traversal, *outputs, start, group, rows):
        checkpoint()


def _traverse_sparse(trees: Trees, outputs: _Outputs, X: Compressed, n_features: int, start: int, stop: int) -> None:
    zeros = THREAD.zeros if n_features <= len(THREAD.zeros) else np.zeros(n_features)
    rows, row, group = X.between(start, stop), 0, 0
    while row < stop - start:
        checkpoint()
        row, group = traverse_sparse(trees, THREAD.traversal, *outputs, start, row, group, rows, n_features, zeros)
