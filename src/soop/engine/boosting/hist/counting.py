"""The hot loop: adds each row of a node to one cell of every bundle."""

import numpy as np

from soop.engine.boosting.gradients import to_units
from soop.engine.boosting.hist.state import BUNDLE_WORDS, Growth
from soop.engine.boosting.hist.tiles import COUNTED, first_row, rows_of
from soop.runtime.arrays import Bytes, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import prefetch
from soop.runtime.jit.pinned import pinned
from soop.runtime.simd import Vector, convert, lane_numbers, load, maximum, reinterpret, store, where

_AHEAD = 24  # rows between a prefetch and its use
_CACHE_BYTES = 750_000


@inline
def add_to_cell(cells: Ints, word: int, cell: Vector) -> None:
    store(cells, word, load(cells, word, 2) + cell)


@inline
def _count_row(counts: Ints, codes: Bytes, n_bundles: int, cell: Vector) -> None:
    while True:
        four = convert(reinterpret(load(codes, 0, 4), np.uint32), np.int64)[0]
        for byte in range(4):
            add_to_cell(pinned(counts[2 * (four >> 8 * byte & 255) :]), byte * BUNDLE_WORDS, cell)
            if byte + 1 == n_bundles:
                return
        counts, codes, n_bundles = pinned(counts[4 * BUNDLE_WORDS :]), codes[4:], n_bundles - 4


@helper
def count_tile(growth: Growth, tile: int, first_bundle: int, n_bundles: int, counts: Ints) -> None:
    """Add the counted node's rows to the counts of some bundles of one band."""
    rows, width = rows_of(growth, growth.counted, tile, COUNTED), growth.layout.band_width
    if len(rows) == 0:
        return
    codes = growth.layout.bands[first_bundle // width][first_row(growth, tile) * width + first_bundle % width :]
    pairs, is_mass = growth.state.pairs[growth.output][2 * first_row(growth, tile) :], lane_numbers(2)
    units = where(is_mass == 1, growth.curvature_units, growth.gradient_units)
    least = where(is_mass == 1, 1 / growth.curvature_units, -np.inf)  # a row's curvature never rounds to nothing
    shifts = is_mass * growth.count_bits
    is_far = growth.counted != 0 and len(growth.state.roles) * (len(growth.layout.n_cells) + 8) > _CACHE_BYTES
    for place in range(len(rows)):
        if is_far:  # the root's rows come in order, and a small table stays in the cache
            coming = np.int64(rows[min(place + _AHEAD, len(rows) - 1)])
            prefetch(codes, coming * width)
            prefetch(codes, coming * width + n_bundles - 1)
            prefetch(pairs, 2 * coming)
        row = np.int64(rows[place])
        cell = to_units(maximum(convert(load(pairs, 2 * row, 2), np.float64), least), units) << shifts | is_mass
        _count_row(counts, codes[row * width :], n_bundles, cell)
