"""Building and keeping histograms: the sums of gradients, Hessians and rows over each bin of each feature.

A histogram is built in two steps. `accumulate`, the hot loop of boosting, adds each row to one *cell* of every bundle.
A cell is a gradient and a packed sum (see `Quantizer`), side by side. `finish_bundle` then turns the cells into
cumulative sums for each feature, stored as eight gradients, eight packed sums and so on, which the splitter reads as
vectors. Cumulative sums can be subtracted like any others, so the larger child's histogram is its parent's less the
smaller child's.

Subtraction needs every feature. Under `max_features`, a small leaf is cheaper with a *partial* histogram, which is
built from its own rows, has only the features that it may split on, and is not kept.
"""

from typing import Any

import numpy as np

from soop.engine.boosting.hist.bundling import LANES, BinnedData
from soop.engine.boosting.hist.params import NONE, Quantizer
from soop.engine.boosting.hist.partition import IN_BAG, DataPartition
from soop.model.trees.bins import N_BINS
from soop.runtime.arrays import Bytes, Float32s, Ints, IntTable
from soop.runtime.fixed_point import to_fixed
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import pinned, prefetch
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import Vector, convert, lane_numbers, load, maximum, reinterpret, shuffle, splat, store, where

BUNDLE_WORDS = 2 * N_BINS + 8  # The extra cache line keeps bundles from competing for the same cache sets.
_PREFETCH_ROWS = 24
_CACHE_BYTES = 750_000
_EVICTION_CANDIDATES = 32


class HistogramPool(Struct):
    """A bounded number of histograms, lent to the leaves that may still be split."""

    histograms: IntTable  # [slot, :]
    slots: Ints  # by node, or NONE once its histogram has been taken away
    owners: Ints  # by slot
    free_slots: Ints
    n_free: int = 0

    @inline
    def of(self, node: int) -> Ints:
        return self.histograms[self.slots[node]]

    @inline
    def reset(self) -> None:
        self.n_free = len(self.free_slots)
        for index in range(self.n_free):
            self.free_slots[index] = self.n_free - 1 - index

    @inline
    def assign(self, slot: int, node: int) -> None:
        self.slots[node], self.owners[slot] = slot, node

    @helper
    def release(self, node: int) -> None:
        if self.slots[node] != NONE:
            self.free_slots[self.n_free], self.slots[node] = self.slots[node], NONE
            self.n_free += 1

    @helper
    def acquire(self, node: int, splits: Any) -> None:
        """Give `node` a histogram. If none is free, evict that of the leaf with the lowest gain among a few."""
        if self.n_free == 0:
            evicted, min_gain = NONE, np.inf
            for index in range(_EVICTION_CANDIDATES * node, _EVICTION_CANDIDATES * (node + 1)):
                owner = self.owners[index % len(self.owners)]
                if 0 < splits[owner].gain < min_gain:
                    evicted, min_gain = owner, splits[owner].gain
            self.release(evicted)
        self.n_free -= 1
        self.assign(self.free_slots[self.n_free], node)


class HistogramBuilder(Struct):
    data: BinnedData
    partition: DataPartition
    quantizer: Quantizer
    cells: IntTable  # [thread, bundle * BUNDLE_WORDS:]. These and `scratch` are all zero between uses.
    scratch: IntTable  # by thread
    bundles: Ints  # 0, 1, 2 and so on
    picked_bundles: IntTable  # by thread

    @helper
    def accumulate(self, pairs: Float32s, node: int, tile: int, bundles: Ints, cells: Ints) -> None:
        """Add a node's rows in one tile to some ascending bundles of one band, whose cells follow each other."""
        data, quantizer, width = self.data, self.quantizer, self.data.band_width
        rows, first_row = self.partition.rows(node, tile, IN_BAG), self.partition.first_row(tile)
        if len(rows) == 0 or len(bundles) == 0:
            return
        first, last = bundles[0], bundles[len(bundles) - 1]
        bins = data.bands[first // width][first_row * width + first % width :]
        pairs, is_packed = pairs[2 * first_row :], lane_numbers(2)
        scales = where(is_packed == 1, quantizer.hessian_scale, quantizer.gradient_scale)
        floors = where(is_packed == 1, 1 / quantizer.hessian_scale, -np.inf)  # No row's Hessian rounds to zero.
        shifts = is_packed * quantizer.count_bits
        # The root's rows come in order, and a small table stays in the cache.
        prefetches = node != 0 and len(self.partition.roles) * (len(data.n_bundle_bins) + 8) > _CACHE_BYTES
        for index in range(len(rows)):
            if prefetches:
                coming = np.int64(rows[min(index + _PREFETCH_ROWS, len(rows) - 1)])
                prefetch(bins, coming * width)
                prefetch(bins, coming * width + last - first)
                prefetch(pairs, 2 * coming)
            row = np.int64(rows[index])
            cell = to_fixed(maximum(convert(load(pairs, 2 * row, 2), np.float64), floors), scales) << shifts | is_packed
            if last - first < len(bundles):
                _add_row(cells, bins[row * width :], len(bundles), cell)
            else:
                _add_picked(cells, bins[row * width :], bundles, first, cell)

    @helper
    def pick_bundles(self, bundles: Ints, is_allowed: Bytes, is_root: bool, thread_id: int) -> Ints:
        """The bundles that a partial histogram needs. The root's own sums are read from feature 0."""
        data, picked, n_picked = self.data, self.picked_bundles[thread_id], 0
        for position in range(len(bundles)):
            bundle, is_needed = bundles[position], False
            for index in range(data.bundle_starts[bundle], data.bundle_starts[bundle + 1]):
                feature = data.bundled_features[index]
                is_needed |= (is_allowed[feature] != 0) | (is_root & (feature == 0))
            picked[n_picked] = bundle
            n_picked += is_needed
        return picked[:n_picked]

    @helper
    def gather_threads(self, bundle: int, thread_id: int) -> Ints:
        """Move every thread's cells of a bundle into this thread's, and return those."""
        cells = self.cells[thread_id][bundle * BUNDLE_WORDS :]
        for other in range(len(self.cells)):
            if other != thread_id:
                theirs = self.cells[other][bundle * BUNDLE_WORDS :]
                for word in range(0, 2 * self.data.n_bundle_bins[bundle], LANES):
                    store(cells, word, load(cells, word, LANES) + load(theirs, word, LANES))
                    store(theirs, word, splat(0, LANES))
        return cells

    @helper
    def finish_bundle(self, bundle: int, cells: Ints, histogram: Ints, thread_id: int) -> None:
        """Write the bundle's features into a node's histogram, and clear the bundle's cells."""
        data = self.data
        features = data.bundled_features[data.bundle_starts[bundle] : data.bundle_starts[bundle + 1]]
        if len(features) == 1:
            cumulate(cells, feature_histogram(data, histogram, features[0]))
            return
        scratch, source = self.scratch[thread_id], cells
        for index in range(len(features) - 1, -1, -1):
            feature, rest = features[index], scratch[(1 + (index & 1)) * BUNDLE_WORDS :]
            min_bin, n_words = data.min_bins[feature], 2 * data.place_values[feature]
            _marginalize(source, data.n_bins[feature] - min_bin, n_words, scratch[2 * min_bin :], rest)
            cumulate(scratch, feature_histogram(data, histogram, feature))
            source = rest
        for word in range(0, 2 * data.n_bundle_bins[bundle], LANES):
            store(cells, word, splat(0, LANES))


@inline
def feature_histogram(data: BinnedData, histogram: Ints, feature: int) -> Ints:
    return histogram[data.histogram_offsets[feature] : data.histogram_offsets[feature + 1]]


@inline
def sums_through(histogram: Ints, last_bin: int) -> tuple[int, int]:
    """The gradient and the packed sum of a feature's bins up to and including `last_bin`."""
    word = 2 * last_bin - (last_bin & (LANES - 1))
    return histogram[word], histogram[word + LANES]


@inline
def total_sums(histogram: Ints) -> tuple[int, int]:
    return histogram[len(histogram) - 1 - LANES], histogram[len(histogram) - 1]


@inline
def subtract(parent: Ints, child: Ints) -> None:
    for word in range(0, len(parent), LANES):
        store(parent, word, load(parent, word, LANES) - load(child, word, LANES))


@helper
def cumulate(cells: Ints, histogram: Ints) -> None:
    """Fill a feature's histogram with the cumulative sums of its cells, and clear the cells.

    It takes eight cells at a time, and moves them whole until the end: AVX2 is slow to shuffle across 128 bits.
    """
    zeros = before = splat(0, LANES)
    lanes = lane_numbers(LANES)
    even_cells, last_cell, interleaved = 2 * lanes - (lanes & 1), 6 + (lanes & 1), (lanes & 6) + LANES * (lanes & 1)
    for word in range(0, len(histogram), 2 * LANES):
        first, second = load(cells, word, LANES), load(cells, word + LANES, LANES)
        store(cells, word, zeros)
        store(cells, word + LANES, zeros)
        even, odd = shuffle(first, second, even_cells), shuffle(first, second, even_cells + 2)
        sums = even + odd
        sums += shuffle(zeros, sums, lanes + (LANES - 2))
        sums += shuffle(zeros, sums, lanes + (LANES - 4))
        through_odd = before + sums
        store(histogram, word, shuffle(through_odd - odd, through_odd, interleaved))
        store(histogram, word + LANES, shuffle(through_odd - odd, through_odd, interleaved + 1))
        # Taking this from the stored sums would make each step wait for a shuffle in the one before.
        before += shuffle(sums, sums, last_cell)


@inline
def _add_cell(cells: Ints, word: int, cell: Vector) -> None:
    store(cells, word, load(cells, word, 2) + cell)


@inline
def _add_row(cells: Ints, bins: Bytes, n_bundles: int, cell: Vector) -> None:
    while n_bundles >= 4:
        four_bins = convert(reinterpret(load(bins, 0, 4), np.uint32), np.int64)[0]
        for byte in range(4):
            _add_cell(pinned(cells[2 * (four_bins >> 8 * byte & 255) :]), byte * BUNDLE_WORDS, cell)
        cells, bins, n_bundles = pinned(cells[4 * BUNDLE_WORDS :]), bins[4:], n_bundles - 4
    for byte in range(3):
        if byte == n_bundles:
            return
        _add_cell(pinned(cells[2 * np.int64(bins[byte]) :]), byte * BUNDLE_WORDS, cell)


@inline
def _add_picked(cells: Ints, bins: Bytes, bundles: Ints, first: int, cell: Vector) -> None:
    for index in range(len(bundles)):
        _add_cell(cells, 2 * bins[bundles[index] - first], cell)
        cells = pinned(cells[BUNDLE_WORDS:])


@inline
def _marginalize(cells: Ints, n_digits: int, n_words: int, by_digit: Ints, rest: Ints) -> None:
    """Read `cells` as a table [n_digits, n_words]. Add its row sums to `by_digit`. Put its column sums in `rest`."""
    for word in range(0, n_words, LANES):
        total, is_inside = splat(0, LANES), lane_numbers(LANES) < n_words - word
        for digit in range(n_digits):
            some = where(is_inside, load(cells, digit * n_words + word, LANES), 0)
            halves = shuffle(some, some, lane_numbers(4)) + shuffle(some, some, lane_numbers(4) + 4)
            cell = shuffle(halves, halves, lane_numbers(2)) + shuffle(halves, halves, lane_numbers(2) + 2)
            _add_cell(by_digit, 2 * digit, cell)
            total += some
        store(rest, word, total)
