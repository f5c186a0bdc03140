"""Replaces each column by its ranks, once, in the narrowest integers that hold them."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from soop.engine.cart.columns import COLUMN, NO_KEY, NOT_STORED, ColumnFacts, RankedColumns, Source, images
from soop.engine.cart.lanes import LANES, LARGEST_KEY
from soop.model.trees.nodes import MAX_FEATURES
from soop.runtime.arrays import Array, Bytes, ByteTable, Floats, Ints, IntTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span, view_as
from soop.runtime.masked import load_until
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint, run_blocks
from soop.runtime.simd import mask_bits, reinterpret, store, where

MOST_ROWS = 2**30

_NAN = 2**63 - 1  # sorts last
_EMPTY = -(2**63)
_BLOCK_CELLS = 2**17
_BLOCK_COLUMNS = 8  # of a row-major table: a cache line for each pass over it
_ROWS_AHEAD = 24
_MOVES_PER_ROW = 8
_CELLS_PER_THREAD = 20_000
_SMALL_CELLS = 2**22
_NO_STARTS, _NO_ENTRIES = np.empty(0, np.int64), np.empty(0, np.int32)
_MISSING_IMAGE = LARGEST_KEY - 2


def rank_columns(X: Any, n_levels: Ints | None, n_threads: int, *, for_random_splits: bool = False) -> RankedColumns:
    """`X` is a float matrix, dense or CSC. `n_levels` is -1 for numbers; other columns hold codes or NaN.

    Storing all the distinct values of a large dense table would take twice the memory of its ranks. The result
    refers to `X` instead, which must not change while it is in use.
    """
    if X.shape[0] > MOST_ROWS or X.shape[1] > MAX_FEATURES:
        raise ValueError(f"Trees take at most {MOST_ROWS:,} rows and {MAX_FEATURES:,} columns, not {X.shape}.")
    if isinstance(X, np.ndarray):
        return _rank_dense(X, n_levels, n_threads, X.size <= _SMALL_CELLS and not for_random_splits, for_random_splits)
    columns = _rank_dense(np.append(X.data[: X.nnz], 0.0)[:, None], None, 1, stores_all=True, for_random_splits=False)
    columns.for_random_splits = True  # as all its values are stored
    columns.n_rows, columns.facts = X.shape[0], columns.facts.repeat(X.shape[1])
    columns.entry_starts, columns.entry_rows = X.indptr.astype(np.int64), np.ascontiguousarray(X.indices, np.int32)
    columns.entry_ranks = columns.ranks[0].view(f"u{columns.facts['width'][0]}")[: X.nnz].astype(np.int32)
    columns.ranks, columns.words = np.empty((0, 0), np.uint8), np.empty(0, np.uint32)
    by_rows = csc_array((columns.entry_ranks, columns.entry_rows, X.indptr), shape=X.shape).tocsr()
    columns.row_starts, columns.row_ranks = by_rows.indptr.astype(np.int64), by_rows.data
    columns.row_columns = by_rows.indices.astype(np.int32, copy=False)
    columns.zero = int(np.searchsorted(columns.values, 0.0))
    return columns


def _rank_dense(
    X: Array, n_levels: Ints | None, n_threads: int, stores_all: bool, for_random_splits: bool
) -> RankedColumns:
    n_rows, n_columns = X.shape
    if not (X.flags.aligned and (X.flags.c_contiguous or X.flags.f_contiguous)):
        X = X.copy()
    steps = (n_columns, 1) if X.flags.c_contiguous else (1, n_rows)
    source = Source(
        memory=X.ravel("K").view(np.uint8), is_single=X.itemsize == 4, row_step=steps[0], column_step=steps[1]
    )
    facts = np.zeros(n_columns, COLUMN)
    if n_levels is not None:
        facts["n_levels"] = n_levels + 1
    widest = 2 if max(n_rows, facts["n_levels"].max()) <= 2**16 and not for_random_splits else 4
    require_memory(X.size, "ranking the columns")
    # A narrow column touches only the start of its row.
    ranks = np.empty((n_columns, ((n_rows + LANES) * widest + 7) & -8), np.uint8)
    n_values = np.zeros(n_columns, np.int64)
    # Finding ranks by counting is quadratic in the distinct values: this keeps it linear in the rows.
    few = min(4 * math.isqrt(n_rows), 4096)
    most_stored = n_rows if stores_all else few

    def rank_block(start: int, stop: int) -> Floats:
        block = np.empty((stop - start, n_rows), np.int64)
        outputs = (facts[start:stop], ranks[start:stop], n_values[start:stop])
        table = np.empty((3, 4 << few.bit_length()), np.int64)
        _rank_by_hashing(source, start, few, for_random_splits, table, np.empty(n_rows, np.int32), block, *outputs)
        unranked = np.flatnonzero(n_values[start:stop] < 0)
        step = 1 if n_rows > _BLOCK_CELLS // _BLOCK_COLUMNS else len(block)
        for some in (unranked[first : first + step] for first in range(0, len(unranked), step)):
            checkpoint()
            unsorted = block[some]
            _rank_by_order(unsorted, _rough_orders(unsorted), some, block, *outputs)
            if (is_left := n_values[start:stop][some] < 0).any():
                _rank_by_order(unsorted[is_left], unsorted[is_left].argsort(axis=1), some[is_left], block, *outputs)
        n_stored = np.where(n_values[start:stop] <= most_stored, n_values[start:stop], 0)
        return block.view(np.float64)[:, : n_stored.max()][np.arange(n_stored.max()) < n_stored[:, None]]

    n_threads = max(1, min(n_threads, X.size // _CELLS_PER_THREAD))
    columns_at_once = max(
        _BLOCK_CELLS // n_rows, min(_BLOCK_COLUMNS, max(2**21, X.size // 24) // n_rows, 2**24 // n_rows), 1
    )
    values = run_blocks(rank_block, n_columns, min(columns_at_once, -(-n_columns // n_threads)), n_threads)
    is_stored = n_values <= most_stored
    facts["first_value"] = np.where(is_stored, np.cumsum(n_values * is_stored) - n_values, NOT_STORED)
    return RankedColumns(
        n_rows=n_rows,
        facts=facts,
        ranks=ranks,
        words=ranks.reshape(-1).view(np.uint32),
        values=np.concatenate(values),
        for_random_splits=for_random_splits,
        source=source,
        entry_starts=_NO_STARTS,
        entry_rows=_NO_ENTRIES,
        entry_ranks=_NO_ENTRIES,
        row_starts=_NO_STARTS,
        row_columns=_NO_ENTRIES,
        row_ranks=_NO_ENTRIES,
    )


def _rough_orders(sortable: IntTable) -> IntTable:
    """`argsort` by all but the lowest bits, which make way for the rows' numbers: plain sorting is much faster."""
    low_bits = (1 << sortable.shape[1].bit_length()) - 1
    packed = sortable & ~low_bits
    packed |= np.arange(sortable.shape[1])
    packed.sort(axis=1)
    packed &= low_bits
    return packed


@inline
def _flip(bits: Any) -> Any:
    """Between the bits of a float and an integer that sorts as the float does, in both directions."""
    return bits ^ ((bits >> 63) & _NAN)


@inline
def _write(ranks: Bytes, width: int, row: int, rank: int) -> None:
    if width == 1:
        ranks[row] = rank
    elif width == 2:
        view_as(ranks, np.uint16)[row] = rank
    else:
        view_as(ranks, np.int32)[row] = rank


@inline
def _describe(facts: Any, n_ranks: int, has_missing: bool) -> None:
    facts.width = 1 if n_ranks <= 2**8 else 2 if n_ranks <= 2**16 else 4
    facts.missing = n_ranks - 1 if has_missing else NO_KEY


@jit_entry
def _rank_by_hashing(
    source: Source,
    first: int,
    few: int,
    for_random_splits: bool,
    table: IntTable,
    numbers: Array,
    block: IntTable,
    facts: ColumnFacts,
    ranks: ByteTable,
    n_values: Ints,
) -> None:
    """Fill `block` with sortable columns, and rank those with `few` values. Others get images, or `n_values` -1."""
    sortable, n_rows = span(block), block.shape[1]
    for start in range(0, len(sortable), _BLOCK_COLUMNS):
        stop = min(start + _BLOCK_COLUMNS, len(sortable))
        for row in range(n_rows):
            source.prefetch(min(row + _ROWS_AHEAD, n_rows - 1), first + start)
            source.prefetch(min(row + _ROWS_AHEAD, n_rows - 1), first + stop - 1)
            for column in range(start, stop):
                value = source.value(row, first + column) + 0.0  # makes -0 equal to 0
                sortable[column, row] = _flip(reinterpret(value, np.int64)) if value == value else _NAN
    for column in range(len(sortable)):
        if facts[column].n_levels:
            _describe(facts[column], facts[column].n_levels, False)
            for row in range(n_rows):
                code = reinterpret(_flip(sortable[column, row]), np.float64)
                level = int(code) + 1 if 0 <= code < facts[column].n_levels - 1 else 0
                _write(span(ranks)[column], facts[column].width, row, level)
        else:
            n_values[column] = _rank_few(
                sortable[column], few, span(table), span(numbers), facts[column], span(ranks)[column]
            )
        if for_random_splits and n_values[column] < 0:
            _write_images(sortable[column], facts[column], view_as(span(ranks)[column], np.int32))
            n_values[column] = n_rows


@helper
def _rank_few(column: Ints, few: int, table: IntTable, numbers: Array, facts: Any, ranks: Bytes) -> int:
    """Leaves the distinct values at the start of `column`, as floats, and returns their number."""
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
        rank_of[number], column[rank] = rank, _flip(distinct[number])
    _describe(facts, count, column[count - 1] == _NAN)
    width = facts.width
    for row in range(len(column)):
        _write(ranks, width, row, rank_of[numbers[row]])
    return count


@jit_entry
def _rank_by_order(
    unsorted: IntTable,
    orders: IntTable,
    columns: Ints,
    block: IntTable,
    facts: ColumnFacts,
    ranks: ByteTable,
    n_values: Ints,
) -> None:
    """Rank the columns whose `orders` are nearly right. The others keep their -1 in `n_values`."""
    for index in range(len(columns)):
        column = columns[index]
        order, ascending = span(orders)[index], span(block)[column]
        for place in range(len(order)):
            ascending[place] = span(unsorted)[index, order[place]]
        if not _mend_order(ascending, order):
            continue
        count = 1
        for place in range(1, len(order)):
            count += ascending[place] != ascending[place - 1]
        n_values[column] = count
        _describe(facts[column], count, ascending[len(order) - 1] == _NAN)
        rank, previous, width = 0, ascending[0], facts[column].width
        for place in range(len(order)):
            rank += ascending[place] != previous
            previous = ascending[place]
            ascending[rank] = _flip(previous)
            _write(span(ranks)[column], width, order[place], rank)


@inline
def _mend_order(values: Ints, order: Ints) -> bool:
    """Insertion sort. False if that would take too long."""
    moves_left = _MOVES_PER_ROW * len(order)
    for place in range(1, len(order)):
        hole = place
        while hole and values[hole - 1] > values[hole]:
            values[hole - 1], values[hole] = values[hole], values[hole - 1]
            order[hole - 1], order[hole] = order[hole], order[hole - 1]
            hole, moves_left = hole - 1, moves_left - 1
        if moves_left < 0:
            return False
    return True


@inline
def _write_images(column: Ints, facts: Any, keys: Array) -> None:
    facts.width, facts.missing = 4, NO_KEY
    for row in range(0, len(column), LANES):
        values = reinterpret(_flip(load_until(column, row, len(column), LANES)), np.float64)
        store(keys, row, where(values == values, images(values), _MISSING_IMAGE))
        if mask_bits(values != values):
            facts.missing = _MISSING_IMAGE
