"""Finds a node's keys in a sparse feature, in time that follows the stored entries rather than the samples.

One side of any cut holds only stored entries. So a feature with few entries in the node has little to gain, and most
are skipped by the criterion's `isolation_bound` without being searched.
"""

import math
from typing import Any

import numpy as np

from soop.engine.cart.scratch import low_half
from soop.engine.cart.state import NO_GAIN, Splitter
from soop.engine.cart.statistics import sample_costs
from soop.engine.cart.vectors import LANES, MAX_KEY, first_lanes, sum_up_to
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count, bit_length, choose
from soop.runtime.jit.span import view_as
from soop.runtime.simd import lane_max, lane_min, load, mask_bits, maximum, minimum, splat, store, where
from soop.runtime.simd.packing import store_compressed


@helper
def index_node(splitter: Splitter) -> None:
    """Mark the node's rows. Unless the node is large, also scatter their entries to their features."""
    index, samples, size = splitter.sparse, splitter.node.samples(), splitter.node.size
    weights, costs, max_weight = splitter.terms.table[0], sample_costs(splitter), 0
    index.base = base = index.next_base
    index.next_base += size
    for i in range(size):
        row, max_weight = low_half(samples[i]), max(max_weight, weights[i])
        index.positions[row], index.row_costs[row] = base + i, costs[i]
    index.max_weight, index.min_entries, index.is_scattered = max_weight, 1, size <= index.max_scattered_samples
    if index.is_scattered:
        csr, starts = splitter.columns.csr, splitter.columns.csc.indptr
        for i in range(size):
            features, ranks, cost = csr.indices_of(low_half(samples[i])), csr.data_of(low_half(samples[i])), costs[i]
            splitter.work_left -= 2 * len(features)
            for entry in range(len(features)):
                found = index.counts[features[entry]]
                index.scattered[starts[features[entry]] + found.count] = i << 32 | ranks[entry]
                found.count, found.cost = found.count + 1, found.cost + cost


@helper
def clear_index(splitter: Splitter) -> None:
    index, csr, samples, size = splitter.sparse, splitter.columns.csr, splitter.node.samples(), splitter.node.size
    for i in range(size):
        index.row_costs[low_half(samples[i])] = 0
    if not index.is_scattered:
        return
    index.is_scattered = False
    if size * len(csr.indices) > splitter.columns.n_rows * len(index.counts) // 4:  # most counts were touched
        words = view_as(index.counts, np.int64)
        for word in range(len(words)):
            words[word] = 0
    else:
        for i in range(size):
            features = csr.indices_of(low_half(samples[i]))
            for entry in range(len(features)):
                found = index.counts[features[entry]]
                found.count, found.cost = 0, 0.0


@inline
def max_entries(splitter: Splitter, feature: int) -> int:
    """An upper bound on the node's stored entries in a feature."""
    index, starts = splitter.sparse, splitter.columns.csc.indptr
    return index.counts[feature].count if index.is_scattered else starts[feature + 1] - starts[feature]


@inline
def could_beat_best(splitter: Splitter, criterion: Any, feature: int) -> bool:
    """A quick test: splitting off samples that the node already predicts well has little to gain."""
    index, count = splitter.sparse, max_entries(splitter, feature)
    weight, cost = count * index.max_weight, index.counts[feature].cost
    if weight >= splitter.totals.weight or splitter.best.score == NO_GAIN:
        return True
    if not index.is_scattered:
        rows = splitter.columns.csc.indices_of(feature)
        for entry in range(len(rows)):
            cost += index.row_costs[rows[entry]]
        splitter.work_left -= count
    return criterion.isolation_bound(splitter, weight, cost) >= splitter.best.score + splitter.tolerance() / 2


@helper
def raise_min_entries(splitter: Splitter, criterion: Any) -> None:
    """After the best split has improved, find how many entries a feature needs to beat it."""
    index, needed = splitter.sparse, splitter.best.score + splitter.tolerance() / 2
    while criterion.isolation_bound(splitter, index.min_entries * index.max_weight, math.inf) < needed:
        index.min_entries += 1


@helper
def find_entries(splitter: Splitter, feature: int) -> tuple[int, int, int]:
    """Put the node's stored entries in `Scratch.pairs` as (position, rank). Returns their count and the keys' range."""
    csc, index, size, pairs = splitter.columns.csc, splitter.sparse, splitter.node.size, splitter.scratch.pairs
    rows, ranks, count = csc.indices_of(feature), csc.data_of(feature), 0
    if index.is_scattered:
        count, start = index.counts[feature].count, csc.indptr[feature]
        for entry in range(0, count, LANES):
            store(pairs, entry, load(index.scattered, start + entry, LANES))
    elif len(rows) <= size * bit_length(len(rows)):  # look up each entry among the samples
        splitter.work_left -= len(rows)
        base = index.base
        for entry in range(len(rows)):
            position = index.positions[rows[entry]] - base
            pairs[count] = position << 32 | ranks[entry]
            count += position >= 0
    else:  # look up each sample among the entries, by binary search
        splitter.work_left -= 8 * size
        samples = splitter.node.samples()
        for i in range(size):
            row, entry, length = low_half(samples[i]), 0, len(rows)
            while length > 1:
                half = length >> 1
                entry, length = choose(rows[entry + half] <= row, entry + half, entry), length - half
            pairs[count] = i << 32 | ranks[entry]
            count += rows[entry] == row
    low = high = splat(splitter.columns.zero_key if count < size else low_half(pairs[0]), LANES)
    for entry in range(0, count, LANES):
        keys = where(first_lanes(count - entry), load(pairs, entry, LANES) & MAX_KEY, low)
        low, high = minimum(low, keys), maximum(high, keys)
    return count, lane_min(low), lane_max(high)


@helper
def densify(splitter: Splitter, count: int) -> None:
    """After `find_entries`, give every sample its key, as a dense feature would."""
    keys, pairs = splitter.keys(), splitter.scratch.pairs
    splitter.work_left -= splitter.node.size
    for i in range(splitter.node.size):
        keys[i] = splitter.columns.zero_key
    for entry in range(count):
        keys[pairs[entry] >> 32] = low_half(pairs[entry])


@helper
def merge_zeros(splitter: Splitter, count: int) -> int:
    """After `find_entries`, make and return a subset of the entries, with one more sample per run for all its zeros."""
    terms, keys, pairs, picked = splitter.terms, splitter.keys(), splitter.scratch.pairs, splitter.scratch.spare
    subset, start = 1, terms.first_free
    terms.edges[subset, 0] = start
    for run in range(terms.n_runs):
        n_picked = 0
        for entry in range(0, count, LANES):
            block = load(pairs, entry, LANES)
            in_run = (block >> 32 >= terms.edges[0, run]) & (block >> 32 < terms.edges[0, run + 1])
            store_compressed(picked, n_picked, block, in_run)
            n_picked += bit_count(mask_bits(in_run & first_lanes(count - entry)))
        for entry in range(n_picked):
            keys[start + entry] = low_half(picked[entry])
        keys[start + n_picked] = splitter.columns.zero_key
        for index in range(len(terms.table)):
            series = terms.table[index]
            for entry in range(n_picked):
                series[start + entry] = series[picked[entry] >> 32]
            series[start + n_picked] = 0
        terms.edges[subset, run + 1] = start = start + n_picked + 1
    for index in range(splitter.totals.n_sums):  # the zeros get whatever the entries leave of each total
        series, first, stop = splitter.terms_of(subset, index)
        series[stop - 1] = splitter.totals.sums[index].total - sum_up_to(keys, series, first, stop, MAX_KEY)
    return subset
