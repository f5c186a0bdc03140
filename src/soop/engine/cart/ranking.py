"""Replaces each feature by its ranks, in the narrowest integers that hold them.

Every value is first mapped to an int64 that sorts as the float does. A feature with few distinct values is then ranked
through a hash table, and any other by sorting.
"""

import math
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from soop.engine.cart.columns import (
    COLUMN_INFO,
    NO_KEY,
    NOT_STORED,
    ColumnInfo,
    RankedColumns,
    Source,
    SparseRanks,
    float_keys,
)
from soop.engine.cart.vectors import LANES, MAX_KEY, PADDING
from soop.model.trees.nodes import MAX_FEATURES
from soop.runtime.arrays import Array, Bytes, ByteTable, Floats, Int32s, Ints, IntTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span, view_as
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint, run_blocks
from soop.runtime.simd import load_until, mask_bits, reinterpret, store, where

_MAX_ROWS = 2**30
_NAN = 2**63 - 1  # sorts last
_EMPTY = -(2**63)
_BLOCK_CELLS = 2**17
_BLOCK_COLUMNS = 8  # of a row-major table: a cache line for each pass over it
_ROWS_AHEAD = 24
_MOVES_PER_ROW = 8  # that the insertion sort may make
_CELLS_PER_THREAD = 20_000
_MISSING_FLOAT_KEY = MAX_KEY - 2
_NOT_SPARSE = SparseRanks(indptr=np.empty(0, np.int64), indices=np.empty(0, np.int32), data=np.empty(0, np.int32))


def rank_columns(
    X: Any, n_categories: Ints | None, n_threads: int, *, for_random_splits: bool = False
) -> RankedColumns:
    """Rank a float matrix, dense or CSC.

    `n_categories` is -1 for a numeric feature. The other features hold category codes or NaN.

    The distinct values of a dense matrix would take more memory than its ranks. So the result refers to `X`
    instead, which must not change while it is in use.
    """
    if X.shape[0] > _MAX_ROWS or X.shape[1] > MAX_FEATURES:
        raise ValueError(f"Trees take at most {_MAX_ROWS:,} rows and {MAX_FEATURES:,} columns, not {X.shape}.")
    if isinstance(X, np.ndarray):
        return _rank_dense(X, n_categories, n_threads, stores_all=False, for_random_splits=for_random_splits)
    columns = _rank_dense(np.append(X.data[: X.nnz], 0.0)[:, None], None, 1, stores_all=True, for_random_splits=False)
    ranks = unpacked_keys(columns, 0)[: X.nnz]
    csc = csc_array((ranks, X.indices[: X.nnz], X.indptr), shape=X.shape)
    columns.csc, columns.csr = _sparse_ranks(csc), _sparse_ranks(csc.tocsr())
    columns.n_rows, columns.info = X.shape[0], columns.info.repeat(X.shape[1])
    columns.ranks, columns.flat_ranks = np.empty((0, 0), np.uint8), np.empty(0, np.uint8)
    columns.zero_key = int(np.searchsorted(columns.values, 0.0))
    columns.for_random_splits = True  # since all its values are stored
    return columns


def unpacked_keys(columns: RankedColumns, feature: int) -> Int32s:
    """The key of every row in a dense feature."""
    width = int(columns.info["width"][feature])
    words = np.ndarray(columns.n_rows, np.uint32, columns.ranks[feature], strides=(width,))
    return (words & np.uint32(2 ** (8 * width) - 1)).view(np.int32)


def _sparse_ranks(matrix: Any) -> SparseRanks:
    indices = np.ascontiguousarray(matrix.indices, np.int32)
    return SparseRanks(indptr=matrix.indptr.astype(np.int64), indices=indices, data=matrix.data)


def _rank_dense(
    X: Array, n_categories: Ints | None, n_threads: int, stores_all: bool, for_random_splits: bool
) -> RankedColumns:
    n_rows, n_columns = X.shape
    if not (X.flags.aligned and (X.flags.c_contiguous or X.flags.f_contiguous)):
        X = X.copy()
    steps = (n_columns, 1) if X.flags.c_contiguous else (1, n_rows)
    source = Source(
        memory=X.ravel("K").view(np.uint8), is_float32=X.itemsize == 4, row_step=steps[0], column_step=steps[1]
    )
    info = np.zeros(n_columns, COLUMN_INFO)
    if n_categories is not None:
        info["n_ids"] = n_categories + 1
    widest = 4 if for_random_splits else _width(max(n_rows, info["n_ids"].max()))
    require_memory(X.size, "ranking the columns")
    # A feature with narrow keys touches only the start of its row, and untouched pages cost nothing.
    ranks = np.empty((n_columns, (n_rows * widest + PADDING + 7) & -8), np.uint8)
    n_values = np.zeros(n_columns, np.int64)
    # `_rank_few` takes time in the square of the distinct values. This limit keeps that linear in the rows.
    few = min(4 * math.isqrt(n_rows), 4096)
    max_stored = n_rows if stores_all else few

    def rank_block(start: int, stop: int) -> Floats:
        block = np.empty((stop - start, n_rows), np.int64)
        outputs = (info[start:stop], ranks[start:stop], n_values[start:stop])
        table = np.empty((3, 4 << few.bit_length()), np.int64)
        _rank_by_hashing(source, start, few, for_random_splits, table, np.empty(n_rows, np.int32), block, *outputs)
        unranked = np.flatnonzero(n_values[start:stop] < 0)
        step = 1 if n_rows > _BLOCK_CELLS // _BLOCK_COLUMNS else len(block)
        for batch in (unranked[first : first + step] for first in range(0, len(unranked), step)):
            checkpoint()
            unsorted = block[batch]
            _rank_by_order(unsorted, _approximate_orders(unsorted), batch, block, *outputs)
            if (is_unranked := n_values[start:stop][batch] < 0).any():
                _rank_by_order(
                    unsorted[is_unranked], unsorted[is_unranked].argsort(axis=1), batch[is_unranked], block, *outputs
                )
        n_stored = np.where(n_values[start:stop] <= max_stored, n_values[start:stop], 0)
        return block.view(np.float64)[:, : n_stored.max()][np.arange(n_stored.max()) < n_stored[:, None]]

    n_threads = max(1, min(n_threads, X.size // _CELLS_PER_THREAD))
    columns_at_once = max(
        _BLOCK_CELLS // n_rows, min(_BLOCK_COLUMNS, max(2**21, X.size // 24) // n_rows, 2**24 // n_rows), 1
    )
    values = run_blocks(rank_block, n_columns, min(columns_at_once, -(-n_columns // n_threads)), n_threads)
    is_stored = n_values <= max_stored
    info["first_value"] = np.where(is_stored, np.cumsum(n_values * is_stored) - n_values, NOT_STORED)
    return RankedColumns(
        n_rows=n_rows,
        info=info,
        ranks=ranks,
        flat_ranks=ranks.reshape(-1),
        values=np.concatenate(values),
        for_random_splits=for_random_splits,
        source=source,
        csc=_NOT_SPARSE,
        csr=_NOT_SPARSE,
    )


def _approximate_orders(sortable: IntTable) -> IntTable:
    """An `argsort` that ignores the lowest bits. Row numbers take their place, since `sort` is much faster."""
    low_bits = (1 << sortable.shape[1].bit_length()) - 1
    packed = sortable & ~low_bits
    packed |= np.arange(sortable.shape[1])
    packed.sort(axis=1)
    packed &= low_bits
    return packed


@inline
def _sortable(bits: Any) -> Any:
    """Convert the bits of a float to an integer that sorts as the float does, or back."""
    return bits ^ ((bits >> 63) & _NAN)


@inline
def _write(ranks: Bytes, width: int, row: int, rank: int) -> None:
    if width == 1:
        ranks[row] = rank
    elif width == 2:
        view_as(ranks, np.uint16)[row] = rank
    elif width == 3:
        view_as(ranks[3 * row :], np.uint16)[0], ranks[3 * row + 2] = rank, rank >> 16
    else:
        view_as(ranks, np.int32)[row] = rank


@inline
def _width(n_ranks: int) -> int:
    return 1 if n_ranks <= 2**8 else 2 if n_ranks <= 2**16 else 3 if n_ranks <= 2**24 else 4


@inline
def _describe(info: Any, n_ranks: int, has_missing: bool) -> None:
    info.width = _width(n_ranks)
    info.missing_key = n_ranks - 1 if has_missing else NO_KEY


@jit_entry
def _rank_by_hashing(
    source: Source,
    first: int,
    few: int,
    for_random_splits: bool,
    table: IntTable,
    numbers: Array,
    block: IntTable,
    info: ColumnInfo,
    ranks: ByteTable,
    n_values: Ints,
) -> None:
    """Copy the features from `first` on to `block` as sortable integers, and rank those with at most `few` values.

    The others get float32 keys if `for_random_splits`, and are otherwise marked by -1 in `n_values`.
    """
    sortable, n_rows = span(block), block.shape[1]
    for start in range(0, len(sortable), _BLOCK_COLUMNS):
        stop = min(start + _BLOCK_COLUMNS, len(sortable))
        for row in range(n_rows):
            source.prefetch(min(row + _ROWS_AHEAD, n_rows - 1), first + start)
            source.prefetch(min(row + _ROWS_AHEAD, n_rows - 1), first + stop - 1)
            for column in range(start, stop):
                value = source.value(row, first + column) + 0.0  # makes -0 equal to 0
                sortable[column, row] = _sortable(reinterpret(value, np.int64)) if value == value else _NAN
    for column in range(len(sortable)):
        if info[column].n_ids:
            _describe(info[column], info[column].n_ids, False)
            for row in range(n_rows):
                code = reinterpret(_sortable(sortable[column, row]), np.float64)
                category_id = int(code) + 1 if 0 <= code < info[column].n_ids - 1 else 0
                _write(span(ranks)[column], info[column].width, row, category_id)
        else:
            n_values[column] = _rank_few(
                sortable[column], few, span(table), span(numbers), info[column], span(ranks)[column]
            )
        if for_random_splits and n_values[column] < 0:
            _write_float_keys(sortable[column], info[column], view_as(span(ranks)[column], np.int32))
            n_values[column] = n_rows


@helper
def _rank_few(column: Ints, few: int, table: IntTable, numbers: Array, info: Any, ranks: Bytes) -> int:
    """Rank through a hash table. Returns the number of distinct values, or -1 if there are more than `few`.

    Those values are left at the start of `column`, as floats.
    """
    slots, number_in, distinct = table[0], table[1], table[2]
    for slot in range(len(slots)):
        slots[slot] = _EMPTY
    count = 0
    for row in range(len(column)):
        value = column[row]
        slot = ((value ^ (value >> 32)) * 0x2545F4914F6CDD1D >> 40) & (len(slots) - 1)
        while slots[slot] != value:
            if slots[slot] != _EMPTY:
                slot = (slot + 1) & (len(slots) - 1)
            elif count == few:
                return -1
            else:
                slots[slot], number_in[slot], distinct[count] = value, count, value
                count += 1
        numbers[row] = number_in[slot]
    rank_of = number_in
    for number in range(count):
        rank = 0
        for other in range(count):
            rank += distinct[other] < distinct[number]
        rank_of[number], column[rank] = rank, _sortable(distinct[number])
    _describe(info, count, column[count - 1] == _NAN)
    width = info.width
    for row in range(len(column)):
        _write(ranks, width, row, rank_of[numbers[row]])
    return count


@jit_entry
def _rank_by_order(
    unsorted: IntTable,
    orders: IntTable,
    columns: Ints,
    block: IntTable,
    info: ColumnInfo,
    ranks: ByteTable,
    n_values: Ints,
) -> None:
    """Rank the features whose `orders` nearly sort them. The others keep their -1 in `n_values`."""
    for index in range(len(columns)):
        column = columns[index]
        order, ascending = span(orders)[index], span(block)[column]
        for i in range(len(order)):
            ascending[i] = span(unsorted)[index, order[i]]
        if not _finish_sorting(ascending, order):
            continue
        count = 1
        for i in range(1, len(order)):
            count += ascending[i] != ascending[i - 1]
        n_values[column] = count
        _describe(info[column], count, ascending[len(order) - 1] == _NAN)
        rank, previous, width = 0, ascending[0], info[column].width
        for i in range(len(order)):
            rank += ascending[i] != previous
            previous = ascending[i]
            ascending[rank] = _sortable(previous)
            _write(span(ranks)[column], width, order[i], rank)


@inline
def _finish_sorting(values: Ints, order: Ints) -> bool:
    """Finish the sort by insertion. Returns False if that would take too long."""
    moves_left = _MOVES_PER_ROW * len(order)
    for i in range(1, len(order)):
        hole = i
        while hole and values[hole - 1] > values[hole]:
            values[hole - 1], values[hole] = values[hole], values[hole - 1]
            order[hole - 1], order[hole] = order[hole], order[hole - 1]
            hole, moves_left = hole - 1, moves_left - 1
        if moves_left < 0:
            return False
    return True


@inline
def _write_float_keys(column: Ints, info: Any, keys: Array) -> None:
    info.width, info.missing_key = 4, NO_KEY
    for row in range(0, len(column), LANES):
        values = reinterpret(_sortable(load_until(column, row, len(column), LANES)), np.float64)
        store(keys, row, where(values == values, float_keys(values), _MISSING_FLOAT_KEY))
        if mask_bits(values != values):
            info.missing_key = _MISSING_FLOAT_KEY
