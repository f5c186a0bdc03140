"""Rows through trees, in blocks on threads. `X` is a checked float matrix, dense or CSR."""

from collections.abc import Callable
from typing import Any

import numpy as np

from soop.model.trees.traverse import SCRATCH, WALKERS, Walk, visit_dense, visit_sparse
from soop.model.trees.trees import Trees
from soop.runtime.arrays import ByteTable, FloatTable, Int32Table, read_only
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint, run_blocks, thread_count

_NOTHING_LEFT_OUT = np.empty((0, 0), np.uint8)
_NO_SUMS = np.empty((0, 0))
_NOT_RECORDED = np.empty((0, 0), np.int32)

_WALKS_PER_THREAD = 6_000  # fewer take less time than waking a thread
_STEPS_PER_CALL = 20_000_000
_BLOCK_VALUES = 2**19  # each tree is fetched once per block, so blocks are as large as the cache allows
_SPARSE_WALKS_ALONE = 32


def add_predictions(
    trees: Trees, X: Any, sums: FloatTable, n_jobs: int | None = None, left_out: ByteTable = _NOTHING_LEFT_OUT
) -> None:
    """Add every tree's prediction to `sums`, except where `left_out[tree, row]` is set."""
    _visit(trees, X, n_jobs, sums, _NOT_RECORDED, left_out)


def find_leaves(trees: Trees, X: Any, n_jobs: int | None = None) -> Int32Table:
    """`[tree, row]`: the row's leaf, counted from the tree's first node."""
    require_memory(4 * trees.n_trees * X.shape[0], "a leaf for every row in every tree")
    found = np.empty((trees.n_trees, X.shape[0]), np.int32)
    _visit(trees, X, n_jobs, _NO_SUMS, found, _NOTHING_LEFT_OUT)
    return found


def _visit(trees: Trees, X: Any, n_jobs: int | None, sums: FloatTable, found: Int32Table, left_out: ByteTable) -> None:
    (n_rows, n_features), n_trees = X.shape, trees.n_trees
    is_dense = isinstance(X, np.ndarray)
    most_alone = 1 if is_dense else _SPARSE_WALKS_ALONE

    def visit_block(start: int, stop: int) -> None:
        visit: Callable[..., tuple[int, int]] = visit_dense if is_dense else visit_sparse
        rows = (
            [read_only(np.ascontiguousarray(X[start:stop], np.float64).ravel())]
            if is_dense
            else _sparse_block(X, start, stop)
        )
        walk, row, group = (
            Walk(sums, found, left_out, SCRATCH.table, n_features, start, most_alone, _STEPS_PER_CALL),
            0,
            0,
        )
        while row < stop - start:
            checkpoint()
            row, group = visit(trees, walk, row, group, *rows)

    wanted_threads = min(n_rows, n_rows * n_trees // _WALKS_PER_THREAD)
    n_threads = min(wanted_threads, thread_count(n_jobs)) if wanted_threads > 1 else 1
    most_rows = max(WALKERS, _BLOCK_VALUES // n_features) if is_dense else 4096
    n_blocks = n_threads * -(-n_rows // (most_rows * n_threads))
    run_blocks(visit_block, n_rows, -(-n_rows // n_blocks), n_threads)


def _sparse_block(X: Any, start: int, stop: int) -> list[Any]:
    first, last = X.indptr[start], X.indptr[stop]
    return [
        np.subtract(X.indptr[start : stop + 1], first, dtype=np.int64),
        read_only(np.ascontiguousarray(X.indices[first:last], np.int32)),
        read_only(np.ascontiguousarray(X.data[first:last], np.float64)),
        SCRATCH.zeros if X.shape[1] <= len(SCRATCH.zeros) else np.zeros(X.shape[1]),
    ]
