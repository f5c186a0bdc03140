"""The work on rows: sending them down splits, counting them, and adding their leaves to their scores."""

from typing import Any

import numpy as np

from soop.engine.boosting.draws import TRAINING
from soop.engine.boosting.objective import to_units
from soop.engine.histogram.state import BUNDLE_WORDS, Growth
from soop.runtime.arrays import Ints
from soop.runtime.intrinsics import prefetch
from soop.runtime.kernel import helper, inline
from soop.runtime.random import keyed_bits, keyed_uniform
from soop.runtime.span import view_as
from soop.runtime.vector import Vector, convert, lane_numbers, load, maximum, reinterpret, store, where

COUNTED, IDLE = 0, 2
_AHEAD = 24  # rows between a prefetch and its use


@inline
def _first_row(growth: Growth, tile: int) -> int:
    return min(len(growth.state.roles), tile * growth.tile_step)


@inline
def _tile_order(growth: Growth, tile: int) -> Any:
    return growth.order[min(len(growth.order), tile * growth.tile_rows) : (tile + 1) * growth.tile_rows]


@inline
def _rows_of(growth: Growth, node: int, tile: int, kind: int) -> Any:
    extent = growth.extents[tile][4 * node + kind :]
    return _tile_order(growth, tile)[extent[0] : extent[1]]


@helper
def seed_tile(growth: Growth, tile: int, seat: int) -> None:
    """Put the tile's rows into the root, the idle ones last."""
    order, spare = _tile_order(growth, tile), view_as(growth.spare_rows[seat], np.uint16)
    first, subsample = _first_row(growth, tile), growth.rules.subsample
    roles, seed, n_counted = growth.state.roles[first:], keyed_bits(growth.rules.bag_seed, growth.round), 0
    for row in range(len(order)):
        is_counted = roles[row] == TRAINING
        if subsample < 1:
            is_counted &= keyed_uniform(seed, growth.row_numbers[first + row]) < subsample
        order[n_counted] = spare[row - n_counted] = row
        n_counted += is_counted
    _copy_rows(spare, order[n_counted:])
    extent = growth.extents[tile]
    extent[0], extent[1], extent[2], extent[3] = 0, n_counted, n_counted, len(order)


@helper
def _copy_rows(source: Any, target: Any) -> None:
    for place in range(len(target)):
        target[place] = source[place]


@helper
def partition_tile(growth: Growth, node: int, tile: int, kind: int, seat: int) -> None:
    """Rows keep their order, so that counting them reads memory forwards."""
    rows, spare = _rows_of(growth, node, tile, kind), view_as(growth.spare_rows[seat], np.uint16)
    codes = growth.layout.columns[growth.splits[node].column][_first_row(growth, tile) :]
    sides, n_right = growth.sides[node], 0
    for place in range(len(rows)):
        row = rows[place]
        side = np.int64(sides[codes[row]])
        rows[place - n_right] = spare[n_right] = row
        n_right += side  # type: ignore[assignment]
    _copy_rows(spare, rows[len(rows) - n_right :])
    whole, halves = (
        growth.extents[tile][4 * node + kind :],
        growth.extents[tile][4 * growth.branches[node].left + kind :],
    )
    halves[0], halves[5] = whole[0], whole[1]
    halves[1] = halves[4] = whole[1] - n_right


@inline
def add_to_cell(cells: Ints, word: int, cell: Vector) -> None:
    store(cells, word, load(cells, word, 2) + cell)


@helper
def count_tile(growth: Growth, tile: int, first_bundle: int, n_bundles: int, counts: Ints) -> None:
    """Add the counted node's rows to the counts of some bundles of one band."""
    rows, width = _rows_of(growth, growth.counted, tile, COUNTED), growth.layout.band_width
    if len(rows) == 0:
        return
    codes = growth.layout.bands[first_bundle // width][_first_row(growth, tile) * width + first_bundle % width :]
    pairs, is_mass = growth.state.pairs[growth.output][2 * _first_row(growth, tile) :], lane_numbers(2)
    units = where(is_mass == 1, growth.curvature_units, growth.gradient_units)
    least = where(is_mass == 1, 1 / growth.curvature_units, -np.inf)  # a row's curvature never rounds to nothing
    shifts = is_mass * growth.count_bits
    for place in range(len(rows)):
        coming = np.int64(rows[min(place + _AHEAD, len(rows) - 1)])
        prefetch(codes, coming * width)
        prefetch(codes, coming * width + n_bundles - 1)
        prefetch(pairs, 2 * coming)
        row = np.int64(rows[place])
        cell = to_units(maximum(convert(load(pairs, 2 * row, 2), np.float64), least), units) << shifts | is_mass
        for quad in range(n_bundles >> 2):
            four = convert(reinterpret(load(codes, row * width + 4 * quad, 4), np.uint32), np.int64)[0]
            for byte in range(4):
                add_to_cell(counts[4 * quad * BUNDLE_WORDS :], byte * BUNDLE_WORDS + 2 * (four >> 8 * byte & 255), cell)
        for extra in range(3):
            if extra < n_bundles & 3:
                bundle = (n_bundles & -4) + extra
                add_to_cell(counts, bundle * BUNDLE_WORDS + 2 * codes[row * width + bundle], cell)


@helper
def score_tile(growth: Growth, tile: int, seat: int) -> None:
    n_rows, first = len(_tile_order(growth, tile)), _first_row(growth, tile)
    if n_rows == 0:
        return
    for node in range(growth.n_nodes):
        if growth.nodes[node].jump:
            partition_tile(growth, node, tile, IDLE, seat)
    leaves = growth.leaves[first:] if len(growth.leaves) else growth.spare_rows[seat]
    for node in range(growth.n_nodes):
        for kind in range(COUNTED, IDLE + 1 if growth.nodes[node].jump == 0 else 0, IDLE):
            rows = _rows_of(growth, node, tile, kind)
            for place in range(len(rows)):
                leaves[rows[place]] = node
    scores, nodes = growth.state.scores[growth.output][first:], growth.nodes
    for row in range(0 if len(growth.leaves) else n_rows):
        scores[row] += nodes[leaves[row]].value
