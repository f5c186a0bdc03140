"""The work on rows for a tree of few leaves: each row has a byte that names its leaf.

A split passes over all the labels of a tile, 64 at a time, and then lists the rows of the child that is to be
counted. With few leaves that is several times quicker than keeping every node's rows together, as `tiles` does.
"""

import numpy as np

from soop.engine.boosting.hist.state import IDLE_LABEL, LABEL_LANES, Growth
from soop.engine.boosting.hist.tiles import bag_of, first_row, is_counted, tile_size
from soop.model.trees.bins import N_BINS
from soop.runtime.arrays import UInt16s
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count, trailing_zeros
from soop.runtime.masked import load_until
from soop.runtime.simd import convert, lane_numbers, load, mask_bits, splat, store, where

_NO_ROW = 255  # fills a tile's last vector
_ALL_LANES = -1


@inline
def _append_rows(order: UInt16s, n_listed: int, first: int, lanes: int) -> int:
    """List `first` plus the place of each set bit. Writing four at a time, needed or not, spares branches."""
    place, n_listed = n_listed, n_listed + bit_count(lanes)
    while True:
        for ahead in range(4):
            order[place + ahead], lanes = first + trailing_zeros(lanes), lanes & (lanes - 1)
        place += 4
        if lanes == 0:
            return n_listed


@helper
def seed_labels(growth: Growth, tile: int) -> None:
    labels, order, n_rows = growth.labels[tile], growth.order[tile], tile_size(growth, tile)
    first, bag, n_listed = first_row(growth, tile), bag_of(growth), 0
    for row in range(n_rows):
        labels[row] = IDLE_LABEL * (not is_counted(growth, first + row, bag))
    store(labels, n_rows, splat(np.uint8(_NO_ROW), LABEL_LANES))
    for row in range(0, n_rows, LABEL_LANES):
        lanes = mask_bits(load(labels, row, LABEL_LANES) == 0)
        if lanes == _ALL_LANES:
            store(order, n_listed, convert(lane_numbers(LABEL_LANES), np.uint16) + row)
            n_listed += LABEL_LANES
        else:
            n_listed = _append_rows(order, n_listed, row, lanes)
    growth.extents[tile, 0], growth.extents[tile, 1] = 0, n_listed


@helper
def partition_labels(growth: Growth, tile: int) -> None:
    labels, order, n_rows = growth.labels[tile], growth.order[tile], tile_size(growth, tile)
    node, ranges, n_ranges, n_listed = growth.splitting, growth.right_ranges, growth.n_right_ranges, 0
    column = growth.layout.columns[growth.splits[node].column][first_row(growth, tile) :]
    counted, step, lowest, above = max(growth.counted, 0), growth.branches[node].left - node, ranges[0], ranges[1]
    for row in range(0, n_rows, LABEL_LANES):
        codes, own = load_until(column, row, n_rows, LABEL_LANES), load(labels, row, LABEL_LANES)
        goes_right = codes - lowest <= above
        for index in range(1, n_ranges):
            goes_right |= codes - ranges[2 * index] <= ranges[2 * index + 1]
        own = where(own & (IDLE_LABEL - 1) == node, where(goes_right, own + (step + 1), own + step), own)
        store(labels, row, own)
        n_listed = _append_rows(order, n_listed, row, mask_bits(own == counted))
    growth.extents[tile, 4 * counted], growth.extents[tile, 4 * counted + 1] = 0, n_listed


@helper
def score_labels(growth: Growth, tile: int, thread_id: int, start: int, stop: int) -> None:
    """For some rows of the tile, numbered as in the table."""
    first, values = first_row(growth, tile), growth.spare_keys[thread_id]
    labels = growth.labels[tile][start - first : stop - first]
    if len(growth.leaves):
        leaves = growth.leaves[start:]
        for row in range(len(labels)):
            leaves[row] = labels[row] & (IDLE_LABEL - 1)
        return
    for node in range(growth.n_nodes):
        values[node] = values[IDLE_LABEL + node] = growth.nodes[node].value
    scores = growth.state.scores[growth.output][start:]
    for row in range(len(labels)):
        scores[row] += values[labels[row]]


@helper
def find_right_ranges(growth: Growth) -> None:
    """The codes that the split sends right, as pairs of a lowest code and how many follow it. They wrap round."""
    split, ranges, n_ranges = growth.splits[growth.splitting], growth.right_ranges, 0
    if growth.layout.is_categorical[split.column]:
        sides = growth.sides[growth.splitting]
        for code in range(growth.layout.n_codes[split.column]):
            if sides[code] and code and sides[code - 1]:
                ranges[2 * n_ranges - 1] += 1
            elif sides[code]:
                ranges[2 * n_ranges], ranges[2 * n_ranges + 1], n_ranges = code, 0, n_ranges + 1
    else:
        ranges[0], ranges[1], n_ranges = split.cut + 1, N_BINS - 2 - split.cut + split.missing_right, 1
    growth.n_right_ranges = n_ranges
