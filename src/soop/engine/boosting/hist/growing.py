"""The kernel that grows a tree, best leaf first, as a series of batches of tasks.

    SEEDING or PARTITIONING   by tile: arrange the rows, and count the smaller child if it is large
    SUMMING                   by part: count that child if it is small, and form its histogram
    MERGING                   Python adds the other blocks' histograms
    SCANNING                  by part: derive the sibling's histogram, and find both nodes' best splits
    SCORING                   by tile, once the tree is complete: move the rows' scores, and take their derivatives

A comm that is the whole table scans while it sums, with the histogram still in the cache. If its rows are
few, passing them between cores costs more than partitioning them twice: each part then keeps a tile of all the
rows, and one batch does everything for a split.
"""

from soop.engine.boosting.hist.branches import (
    add_node,
    adopt_best_split,
    allow_columns,
    can_split,
    claim_histogram,
    give_histogram,
    release_histogram,
    split_leaf,
    take_best_leaf,
    write_tree,
)
from soop.engine.boosting.hist.counting import count_tile
from soop.engine.boosting.hist.histograms import column_of, subtract, sum_bundle
from soop.engine.boosting.hist.labels import find_right_ranges, partition_labels, score_labels, seed_labels
from soop.engine.boosting.hist.splits import rows_in, scan_column
from soop.engine.boosting.hist.state import (
    BUNDLE_WORDS,
    MERGING,
    NEW,
    NONE,
    PARTITIONING,
    SCANNING,
    SCORING,
    SEEDING,
    SUMMING,
    Growth,
)
from soop.engine.boosting.hist.tiles import COUNTED, first_row, partition_tile, score_tile, seed_tile, tile_size
from soop.runtime.jit.decorators import inline, jit_entry
from soop.runtime.jit.span import width_of
from soop.runtime.parallel.spin_pool import MAIN_THREAD, NO_BATCH, is_for_python

_WORK_PER_CALL = 300_000_000  # cells touched: about a tenth of a second


@jit_entry
def grow(growth: Growth, thread_id: int, batch: int) -> int:
    """The leader returns when the tree is GROWN or MERGING, or after a while. For helpers, see `SpinPool`."""
    board = growth.board
    while True:
        if thread_id == MAIN_THREAD:
            n_tasks = _plan(growth)
            if n_tasks == 0:
                return NO_BATCH
            batch = board.post(n_tasks, False)
        else:
            batch = board.wait_for_batch(batch)
            if is_for_python(batch):
                return batch
        task = -1
        while True:
            task = board.claim(batch, thread_id, task)
            if task < 0:
                break
            if growth.phase == SCORING:
                _score_rows(growth, task, thread_id)
            elif growth.phase <= PARTITIONING:
                _work_on_tile(growth, task, thread_id)
            if growth.phase in (SUMMING, SCANNING) or _has_summed_with_tiles(growth):
                _work_on_part(growth, task, thread_id)
        if thread_id == MAIN_THREAD and not board.wait_until_finished():
            return NO_BATCH


@inline
def _has_summed_with_tiles(growth: Growth) -> bool:
    return growth.tile_step == 0 and SEEDING <= growth.phase <= PARTITIONING and growth.counted != NONE


@inline
def _work_on_tile(growth: Growth, tile: int, thread_id: int) -> None:
    if len(growth.labels) and growth.phase == SEEDING:
        seed_labels(growth, tile)
    elif len(growth.labels):
        partition_labels(growth, tile)
    elif growth.phase == SEEDING:
        seed_tile(growth, tile, thread_id)
    else:
        partition_tile(growth, growth.splitting, tile, COUNTED, thread_id)
    n_bundles, width = len(growth.layout.n_cells), growth.layout.band_width
    for first in range(0, n_bundles if growth.is_by_tiles else 0, width):
        count_tile(growth, tile, first, min(width, n_bundles - first), growth.counts[thread_id][first * BUNDLE_WORDS :])


@inline
def _score_rows(growth: Growth, tile: int, thread_id: int) -> None:
    start, n_rows = first_row(growth, tile), tile_size(growth, tile)
    stop = start + n_rows
    if not len(growth.labels):
        score_tile(growth, tile, thread_id)
    else:
        if growth.tile_step == 0:  # the copies share the rows
            start, stop = tile * n_rows // growth.n_tiles, (tile + 1) * n_rows // growth.n_tiles
        score_labels(growth, tile, thread_id, start, stop)
    if growth.differentiates:
        growth.state.differentiate(thread_id, start, stop)


@inline
def _work_on_part(growth: Growth, part: int, thread_id: int) -> None:
    layout, first, stop, counts = growth.layout, growth.parts[part], growth.parts[part + 1], growth.counts[thread_id]
    is_summing, n_parts = growth.phase != SCANNING, len(growth.parts) - 1
    for tile in range(growth.n_tiles if is_summing and not growth.is_by_tiles else 0):
        if growth.tile_step or tile == part:
            count_tile(growth, tile, first, stop - first, counts)
    growth.candidates[part].gain = growth.candidates[n_parts + part].gain = 0
    growth.candidates[part].column = growth.candidates[n_parts + part].column = NONE
    for bundle in range(first, stop):
        if is_summing:
            sum_bundle(growth, bundle, counts[(bundle - first * (not growth.is_by_tiles)) * BUNDLE_WORDS :], thread_id)
            if not growth.is_local:
                continue
        for member in range(layout.first_members[bundle], layout.first_members[bundle + 1]):
            column = layout.members[member]
            if growth.derived != NONE:
                subtract(column_of(growth, growth.derived, column), column_of(growth, growth.counted, column))
            for which in range(2):
                if growth.is_allowed[which, column]:
                    node = growth.derived if which else growth.counted
                    scan_column(growth, node, column, which * n_parts + part, thread_id)


@inline
def _plan(growth: Growth) -> int:
    """Move on from the batch that has just finished. Returns the next one's number of tasks, or 0 to pause."""
    phase, n_parts = SUMMING if _has_summed_with_tiles(growth) else growth.phase, len(growth.parts) - 1
    if growth.work > _WORK_PER_CALL and phase != MERGING:
        growth.work = 0
        return 0
    if phase == SCORING or (phase == SUMMING and not growth.is_local):
        growth.phase = phase + 1  # GROWN or MERGING
        return 0
    if phase == MERGING or (SEEDING <= phase <= PARTITIONING and growth.counted != NONE):
        growth.phase = SCANNING if phase == MERGING else SUMMING
        return n_parts
    for which in range(1 + (growth.derived != NONE) if phase >= SUMMING else 0):
        adopt_best_split(growth, growth.derived if which else growth.counted, which * n_parts)
    growth.derived, growth.counted, growth.uncounted = NONE, growth.uncounted, NONE
    if phase == NEW:
        _plant(growth)
    elif growth.counted != NONE:
        growth.phase = SUMMING
    else:
        _split_next(growth)
    _prepare_counting(growth)
    if growth.phase == SUMMING:
        return n_parts
    # Once no child can split, the first of several copies of the rows in order is enough.
    return growth.n_tiles if growth.tile_step or growth.counted != NONE or len(growth.labels) else 1


@inline
def _plant(growth: Growth) -> None:
    growth.n_nodes, growth.n_heaped, growth.n_free = 0, 0, len(growth.free_histograms)
    for place in range(growth.n_free):
        growth.free_histograms[place] = growth.n_free - 1 - place
    add_node(growth, NONE, 0, len(growth.state.roles))
    growth.phase, growth.counted = SEEDING, 0


@inline
def _split_next(growth: Growth) -> None:
    node = take_best_leaf(growth)
    if node == NONE:
        write_tree(growth)
        growth.phase = SCORING
        return
    split_leaf(growth, node)
    parent, branches = growth.branches[node], growth.branches
    smaller = parent.left + (2 * rows_in(growth, branches[parent.left].mass) > rows_in(growth, parent.mass))
    larger = 2 * parent.left + 1 - smaller
    growth.phase, growth.splitting = PARTITIONING, node
    growth.work += 4 * rows_in(growth, parent.mass) + 64 * growth.n_tiles
    if len(growth.labels):
        find_right_ranges(growth)
    if not can_split(growth, larger):
        release_histogram(growth, node)
    elif parent.histogram == NONE:
        growth.counted, growth.uncounted = smaller, larger
    else:
        growth.counted, growth.derived = smaller, larger
        give_histogram(growth, larger, parent.histogram)
        parent.histogram = NONE


@inline
def _prepare_counting(growth: Growth) -> None:
    growth.is_by_tiles = False
    if growth.counted != NONE:
        n_rows = rows_in(growth, growth.branches[growth.counted].mass)
        growth.is_by_tiles = growth.phase != SUMMING and n_rows > growth.most_rows_by_parts
        growth.work += n_rows * len(growth.layout.n_cells) + 2 * width_of(growth.histograms)
        claim_histogram(growth, growth.counted)
        for which in range(2):
            allow_columns(growth, growth.derived if which else growth.counted, growth.is_allowed[which])
