"""Replaces each column by its ranks, once, in the narrowest integers that hold them."""

import math
from typing import Any

import numpy as np

from soop.engine.exact.columns import COLUMN, NO_KEY, NOT_STORED, ColumnFacts, RankedColumns, Source, image
from soop.engine.exact.lanes import LANES, LARGEST_KEY
from soop.model.trees.nodes import MOST_FEATURES
from soop.runtime.arrays import Array, Bytes, ByteTable, Floats, Ints, IntTable
from soop.runtime.kernel import helper, inline, kernel
from soop.runtime.span import span, view_as
from soop.runtime.threads import checkpoint, run_blocks
from soop.runtime.vector import reinterpret

MOST_ROWS = 2**30

_NAN = 2**63 - 1  # sorts last
_EMPTY = -(2**63)
_BLOCK_CELLS = 2**17
_BLOCK_COLUMNS = 4  # of a row-major table: half a cache line for each pass over it
_CELLS_PER_THREAD = 20_000
_SMALL_CELLS = 2**22
_FEW_VALUES = 256


def rank_columns(X: Any, n_levels: Ints | None, n_threads: int, *, for_random_cuts: bool = False) -> RankedColumns:
    """`X` is a float matrix, dense or CSC. `n_levels` is -1 for numbers; other columns hold codes or NaN.

    Storing all the distinct values of a large dense table would take twice the memory of its ranks. The result
    refers to `X` instead, which must not change while it is in use.
    """
    if X.shape[0] > MOST_ROWS or X.shape[1] > MOST_FEATURES:
        raise ValueError(f"Trees take at most {MOST_ROWS:,} rows and {MOST_FEATURES:,} columns, not {X.shape}.")
    if isinstance(X, np.ndarray):
        most_stored = MOST_ROWS if X.size <= _SMALL_CELLS and not for_random_cuts else _FEW_VALUES
        return _rank_dense(X, n_levels, n_threads, most_stored, for_random_cuts)
    columns = _rank_dense(np.append(X.data[: X.nnz], 0.0)[:, None], None, 1, X.nnz + 1, for_random_cuts=False)
    columns.for_random_cuts = True  # as all its values are stored
    columns.n_rows, columns.facts = X.shape[0], columns.facts.repeat(X.shape[1])
    columns.entry_starts, columns.entry_rows = X.indptr.astype(np.int64), np.ascontiguousarray(X.indices, np.int32)
    columns.entry_ranks = columns.ranks[0].view(f"u{columns.facts['width'][0]}")[: X.nnz].astype(np.int32)
    columns.ranks = np.empty((0, 0), np.uint8)
    columns.zero = int(np.searchsorted(columns.values, 0.0))
    return columns


def _rank_dense(
    X: Array, n_levels: Ints | None, n_threads: int, most_stored: int, for_random_cuts: bool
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
    widest = 2 if max(n_rows, facts["n_levels"].max()) <= 2**16 and not for_random_cuts else 4
    # A narrow column touches only the start of its row.
    ranks = np.empty((n_columns, ((n_rows + LANES) * widest + 7) & -8), np.uint8)
    n_values = np.zeros(n_columns, np.int64)
    # Finding ranks by counting is quadratic in the distinct values: this keeps it linear in the rows.
    few = min(4 * math.isqrt(n_rows), _FEW_VALUES if for_random_cuts else 4096)

    def rank_block(start: int, stop: int) -> Floats:
        block = np.empty((stop - start, n_rows), np.int64)
        outputs = (facts[start:stop], ranks[start:stop], n_values[start:stop])
        table = np.empty((3, 4 << few.bit_length()), np.int64)
        _rank_by_hashing(source, start, few, table, np.empty(n_rows, np.int32), block, *outputs)
        unranked = np.flatnonzero(n_values[start:stop] < 0)
        for some in np.array_split(unranked, len(unranked) if n_rows > _BLOCK_CELLS else 1) if len(unranked) else ():
            checkpoint()
            unsorted = block[some]
            _rank_by_order(unsorted, unsorted.argsort(axis=1), some, for_random_cuts, block, *outputs)
        n_stored = np.where(n_values[start:stop] <= most_stored, n_values[start:stop], 0)
        return block.view(np.float64)[:, : n_stored.max()][np.arange(n_stored.max()) < n_stored[:, None]]

    n_threads = max(1, min(n_threads, X.size // _CELLS_PER_THREAD))
    columns_at_once = max(_BLOCK_CELLS // n_rows, _BLOCK_COLUMNS if n_rows < 2**19 else 1)
    values = run_blocks(rank_block, n_columns, min(columns_at_once, -(-n_columns // n_threads)), n_threads)
    is_stored = n_values <= most_stored
    facts["first_value"] = np.where(is_stored, np.cumsum(n_values * is_stored) - n_values, NOT_STORED)
    return RankedColumns(
        n_rows=n_rows,
        facts=facts,
        ranks=ranks,
        values=np.concatenate(values),
        for_random_cuts=for_random_cuts,
        source=source,
        entry_starts=np.empty(0, np.int64),
        entry_rows=np.empty(0, np.int32),
        entry_ranks=np.empty(0, np.int32),
    )


@inline
def _flip(bits: int) -> int:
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


@kernel
def _rank_by_hashing(
    source: Source,
    first: int,
    few: int,
    table: IntTable,
    numbers: Array,
    block: IntTable,
    facts: ColumnFacts,
    ranks: ByteTable,
    n_values: Ints,
) -> None:
    """Fill `block` with sortable columns, and rank those with `few` values. The rest get -1 in `n_values`."""
    sortable, n_rows = span(block), block.shape[1]
    for row in range(n_rows):
        for column in range(len(sortable)):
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


@kernel
def _rank_by_order(
    unsorted: IntTable,
    orders: IntTable,
    columns: Ints,
    for_random_cuts: bool,
    block: IntTable,
    facts: ColumnFacts,
    ranks: ByteTable,
    n_values: Ints,
) -> None:
    for index in range(len(columns)):
        column = columns[index]
        order, ascending = span(orders)[index], span(block)[column]
        for place in range(len(order)):
            ascending[place] = span(unsorted)[index, order[place]]
        count = 1
        for place in range(1, len(order)):
            count += ascending[place] != ascending[place - 1]
        n_values[column] = count
        _describe(facts[column], count, ascending[len(order) - 1] == _NAN)
        if for_random_cuts and count > _FEW_VALUES:
            _write_images(ascending, order, count, facts[column], view_as(span(ranks)[column], np.int32))
            continue
        rank, previous, width = 0, ascending[0], facts[column].width
        for place in range(len(order)):
            rank += ascending[place] != previous
            previous = ascending[place]
            ascending[rank] = _flip(previous)
            _write(span(ranks)[column], width, order[place], rank)


@inline
def _write_images(ascending: Ints, order: Ints, count: int, facts: Any, keys: Array) -> None:
    key, previous = -1, _EMPTY
    for place in range(len(order)):
        if ascending[place] != previous:
            previous, count = ascending[place], count - 1
            key = min(max(key + 1, image(reinterpret(_flip(previous), np.float64))), LARGEST_KEY - 2 - count)
        keys[order[place]] = key
    facts.width, facts.missing = 4, key if previous == _NAN else NO_KEY
