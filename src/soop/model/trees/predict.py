"""Prediction with any trees, in blocks of rows on threads. `X` is a validated float matrix, dense or CSR."""

from typing import Any

import numpy as np

from soop.model.trees.traverse import N_CURSORS, SCRATCH, Traversal, traverse_dense, traverse_sparse
from soop.model.trees.trees import Trees
from soop.runtime.arrays import ByteTable, FloatTable, Int32Table, read_only
from soop.runtime.linalg.sparse import Compressed
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint, run_blocks, thread_count

_NOTHING_LEFT_OUT = np.empty((0, 0), np.uint8)
_NO_SUMS = np.empty((0, 0))
_NO_LEAVES = np.empty((0, 0), np.int32)

_PATHS_PER_THREAD = 6_000  # fewer take less time than waking a thread
_STEPS_PER_CALL = 20_000_000
_BLOCK_VALUES = 2**19  # each tree is fetched once per block, so blocks are as large as the cache allows
_SPARSE_BLOCK_ROWS, _SPARSE_MAX_SCALAR = 4096, 32


def add_predictions(
    trees: Trees, X: Any, sums: FloatTable, n_jobs: int | None = None, left_out: ByteTable = _NOTHING_LEFT_OUT
) -> None:
    """Add every tree's prediction to ``sums[row, output]``, except where ``left_out[tree, row]`` is set."""
    _traverse(trees, X, n_jobs, sums, _NO_LEAVES, left_out)


def find_leaves(trees: Trees, X: Any, n_jobs: int | None = None) -> Int32Table:
    """Return the leaf of each row, with shape (n_trees, n_rows), as an index from the tree's first node."""
    require_memory(4 * trees.n_trees * X.shape[0], "a leaf for every row in every tree")
    leaves = np.empty((trees.n_trees, X.shape[0]), np.int32)
    _traverse(trees, X, n_jobs, _NO_SUMS, leaves, _NOTHING_LEFT_OUT)
    return leaves


def _traverse(
    trees: Trees, X: Any, n_jobs: int | None, sums: FloatTable, leaves: Int32Table, left_out: ByteTable
) -> None:
    (n_rows, n_features), n_trees = X.shape, trees.n_trees
    sparse = None if isinstance(X, np.ndarray) else Compressed.from_scipy(X)

    def traverse_block(start: int, stop: int) -> None:
        if sparse is None:
            kernel, max_scalar = traverse_dense, 1
            rows: tuple[Any, ...] = (read_only(np.ascontiguousarray(X[start:stop], np.float64).ravel()),)
        else:
            kernel, max_scalar = traverse_sparse, _SPARSE_MAX_SCALAR  # type: ignore[assignment]
            zeros = SCRATCH.zeros if n_features <= len(SCRATCH.zeros) else np.zeros(n_features)
            rows = (sparse.between(start, stop), zeros)
        traversal = Traversal(sums, leaves, left_out, SCRATCH.table, n_features, start, max_scalar, _STEPS_PER_CALL)
        row = group = 0
        while row < stop - start:
            checkpoint()
            row, group = kernel(trees, traversal, row, group, *rows)

    wanted_threads = min(n_rows, n_rows * n_trees // _PATHS_PER_THREAD)
    n_threads = min(wanted_threads, thread_count(n_jobs)) if wanted_threads > 1 else 1
    max_rows = max(N_CURSORS, _BLOCK_VALUES // n_features) if sparse is None else _SPARSE_BLOCK_ROWS
    n_blocks = n_threads * -(-n_rows // (max_rows * n_threads))
    run_blocks(traverse_block, n_rows, -(-n_rows // n_blocks), n_threads)
