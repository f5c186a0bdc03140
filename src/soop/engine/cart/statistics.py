"""Turns a node's samples into fixed-point terms, their totals and the node's prediction.

There are three layouts:

- One output of classes. The samples are sorted by class, so each class is a run of the weights.
- Numeric outputs, or the indicators of a few classes. Each has its own series of weighted targets.
- Several outputs with many classes. A series for every class would cost rows times classes. Instead the node lists its
  samples once per output, sorted by that output's class, so that every class is again a run of the weights.
"""

import numpy as np

from soop.engine.cart.scratch import low_half
from soop.engine.cart.state import UNIT_WEIGHTS, Splitter, Terms, Totals
from soop.engine.cart.vectors import LANES, first_lanes, load_floats, sum_floats
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.fixed_point import scale_below, to_fixed
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count
from soop.runtime.jit.span import view_as
from soop.runtime.simd import (
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    load,
    mask_bits,
    maximum,
    minimum,
    splat,
    store,
    where,
)
from soop.runtime.simd.packing import store_compressed

_WEIGHT_BITS = 50


@inline
def _set_sum(totals: Totals, index: int, series: int, first_run: int, stop_run: int, total: int) -> None:
    entry = totals.sums[index]
    entry.series, entry.first_run, entry.stop_run, entry.total = series, first_run, stop_run, total


@inline
def _weigh_node(splitter: Splitter) -> None:
    node = splitter.node
    node.weight = node.size if node.weight_kind == UNIT_WEIGHTS else sum_floats(node.weights(), node.size)
    splitter.totals.weight_scale = scale_below(node.weight, _WEIGHT_BITS)


@inline
def _write_weights(splitter: Splitter, start: int, stop: int) -> int:
    """Fill series 0 and return its sum. No term is below 1, so a side has weight exactly if it has samples."""
    weights, terms, scale = splitter.node.weights(), splitter.terms.table[0], splitter.totals.weight_scale
    if splitter.node.weight_kind == UNIT_WEIGHTS:
        for i in range(start, stop, LANES):
            store(terms, i, splat(int(scale), LANES))
        return (stop - start) * int(scale)
    total = splat(0, LANES)
    for i in range(start, stop, LANES):
        block = maximum(to_fixed(load(weights, i, LANES), scale), 1)
        store(terms, i, block)
        total += where(first_lanes(stop - i), block, 0)
    return lane_sum(total)


@inline
def _finish_totals(splitter: Splitter, n_sums: int, n_runs: int, weight: int) -> None:
    """Add the count and the means. The first `n_runs` runs hold every sample once."""
    terms, totals, min_mean = splitter.terms, splitter.totals, 1.0
    totals.weight, totals.n_sums = weight, n_sums + terms.has_counts
    if terms.has_counts:
        _set_sum(totals, n_sums, len(terms.table) - 1, 0, n_runs, splitter.node.size)
    for channel in range(totals.n_channels):
        totals.sums[channel].mean = mean = totals.sums[channel].total / totals.weight
        min_mean = min(min_mean, mean)
    totals.min_mean = min_mean


@helper
def sum_classes(splitter: Splitter) -> None:
    """Make a channel of each class that is present. The totals of a pure node are left unset."""
    _weigh_node(splitter)
    splitter.totals.value_scale, splitter.totals.value_offset = 1.0, 0.0
    if splitter.terms.n_copies > 1:
        _sum_classes_of_several_outputs(splitter)
        return
    node, totals, edges = splitter.node, splitter.totals, splitter.terms.edges[0]
    samples, size, n_runs = node.samples(), node.size, 1
    node.is_pure = samples[0] >> 32 == samples[size - 1] >> 32
    if node.is_pure:
        return
    for i in range(1, size, LANES):
        starts_run = ((load(samples, i, LANES) ^ load(samples, i - 1, LANES)) >> 32 != 0) & first_lanes(size - i)
        store_compressed(edges, n_runs, lane_numbers(LANES) + i, starts_run)
        n_runs += bit_count(mask_bits(starts_run))
    edges[n_runs] = size
    splitter.terms.n_runs = totals.n_channels = n_runs
    is_unit, unit, weight = node.weight_kind == UNIT_WEIGHTS, int(totals.weight_scale), 0
    if is_unit:  # one loop over all samples is quicker than one for each class
        _write_weights(splitter, 0, size)
    for run in range(n_runs):
        start, stop = edges[run], edges[run + 1]
        total = (stop - start) * unit if is_unit else _write_weights(splitter, start, stop)
        _set_sum(totals, run, 0, run, run + 1, total)
        weight += total
    _finish_totals(splitter, n_runs, n_runs, weight)
    totals.weight_index = totals.n_sums


@helper
def _sum_classes_of_several_outputs(splitter: Splitter) -> None:
    node, terms, totals, pairs = splitter.node, splitter.terms, splitter.totals, splitter.scratch.pairs
    samples, weights, edges = node.samples(), terms.table[0], terms.edges[0]
    weight, n_runs, n_first_runs = _write_weights(splitter, 0, node.size), 0, 0
    for label in range(len(node.values)):
        node.values[label] = 0.0
    for output in range(terms.n_copies):
        for i in range(node.size):
            pairs[i] = np.int64(terms.labels[output, low_half(samples[i])]) << 32 | i
        if output:  # the first copy is the samples themselves, which are sorted already
            splitter.scratch.sort(pairs, node.size)
        first, run_start, run_total = output * node.size, 0, 0
        for i in range(node.size):
            terms.origins[first + i] = origin = low_half(pairs[i])
            weights[first + i] = weights[origin]
            run_total += weights[origin]
            if i + 1 == node.size or pairs[i + 1] >> 32 != pairs[i] >> 32:
                _set_sum(totals, n_runs, 0, n_runs, n_runs + 1, run_total)
                node.values[pairs[i] >> 32] = run_total / weight
                edges[n_runs], n_runs, run_start, run_total = first + run_start, n_runs + 1, i + 1, 0
        n_first_runs = n_first_runs or n_runs
    edges[n_runs] = terms.n_copies * node.size
    terms.n_runs = totals.n_channels = totals.weight_index = n_runs
    node.is_pure = n_runs == terms.n_copies
    _set_sum(totals, n_runs, 0, 0, n_first_runs, weight)
    _finish_totals(splitter, n_runs + 1, n_first_runs, weight)


@inline
def gathered_targets(terms: Terms, output: int) -> Floats:
    """The samples' targets, between `average_targets` and `sum_targets`. They borrow the memory of their terms."""
    return view_as(terms.table[1 + output], np.float64)


@helper
def average_targets(splitter: Splitter, targets: FloatTable, is_centred: bool) -> None:
    """Find the node's means, and one scale that brings all targets within 1 of their mean, or else of zero."""
    node, totals = splitter.node, splitter.totals
    samples, weights, size = node.samples(), node.weights(), node.size
    node.is_pure = size == 1
    if node.is_pure:
        node.weight = weights[0]
        for output in range(len(targets)):
            node.values[output] = targets[output, low_half(samples[0])]
        return
    _weigh_node(splitter)
    spread = largest = 0.0
    for output in range(len(targets)):
        column, values = targets[output], gathered_targets(splitter.terms, output)
        for i in range(size):
            values[i] = column[low_half(samples[i])]
        first = values[0]
        origin = first if is_centred else 0.0  # keeps the digits of a large offset, or else of a tiny mean
        low = high = splat(first, LANES)
        excess = splat(0.0, LANES)
        for i in range(0, size, LANES):
            inside = first_lanes(size - i)
            block = where(inside, load(values, i, LANES), first)
            low, high = minimum(low, block), maximum(high, block)
            excess += where(inside, load(weights, i, LANES) * totals.weight_scale * (block - origin), 0.0)
        mean = origin + lane_sum(excess) / (node.weight * totals.weight_scale)
        node.values[output] = min(max(mean, lane_min(low)), lane_max(high))
        spread, largest = max(spread, lane_max(high) - lane_min(low)), max(largest, lane_max(high))
    node.is_pure = spread == 0
    totals.value_scale = scale_below(spread if is_centred else largest, 0)
    totals.value_offset = node.values[0] if is_centred else 0.0


@helper
def sum_targets(splitter: Splitter, n_outputs: int, is_centred: bool) -> float:
    """Make a channel of each output, after `average_targets`. Returns the weighted sum of the scaled squares."""
    node, terms, totals = splitter.node, splitter.terms, splitter.totals
    size, weights, squares, max_square = node.size, node.weights(), splat(0.0, LANES), 0.0
    terms.n_runs, terms.edges[0, 1] = 1, size
    totals.n_channels = totals.weight_index = n_outputs
    _set_sum(totals, n_outputs, 0, 0, 1, _write_weights(splitter, 0, size))
    for output in range(n_outputs):
        values, centre = gathered_targets(terms, output), node.values[output] if is_centred else 0.0
        total, farthest = splat(0, LANES), splat(0.0, LANES)
        for i in range(0, size, LANES):
            inside = first_lanes(size - i)
            scaled = where(inside, (load(values, i, LANES) - centre) * totals.value_scale, 0.0)
            weighted = where(inside, load(weights, i, LANES) * totals.weight_scale * scaled, 0.0)
            block = to_fixed(weighted, 1.0)
            if not is_centred:  # a side must have a positive sum exactly if it has a positive target
                block = where(scaled > 0, maximum(block, 1), block)
            store(terms.table[1 + output], i, block)
            total, squares, farthest = total + block, squares + weighted * scaled, maximum(farthest, abs(scaled))
        _set_sum(totals, output, 1 + output, 0, 1, lane_sum(total))
        max_square += lane_max(farthest) ** 2
    totals.max_square = max_square
    _finish_totals(splitter, n_outputs + 1, 1, totals.sums[n_outputs].total)
    return lane_sum(squares)


@helper
def sample_costs(splitter: Splitter) -> Floats:
    """Each sample's weight times its squared distance from the node's mean. The result lies in `Scratch.spare`."""
    terms, totals, costs = splitter.terms, splitter.totals, view_as(splitter.scratch.spare, np.float64)
    weights, edges, purity = terms.table[0], terms.edges[0], 0.0
    for channel in range(totals.n_channels):
        purity += totals.sums[channel].mean ** 2
    if terms.n_copies > 1:
        for i in range(splitter.node.size):
            costs[i] = weights[i] * (terms.n_copies + purity)
        for run in range(terms.n_runs):
            for i in range(edges[run], edges[run + 1]):
                costs[terms.origins[i]] -= 2 * totals.sums[run].mean * weights[i]
    elif totals.has_classes():
        for run in range(terms.n_runs):
            for i in range(edges[run], edges[run + 1], LANES):
                store(costs, i, load_floats(weights, i) * (1 - 2 * totals.sums[run].mean + purity))
    else:
        for i in range(0, splitter.node.size, LANES):
            weight, cost = load_floats(weights, i), splat(0.0, LANES)
            for channel in range(totals.n_channels):
                excess = load_floats(terms.table[1 + channel], i) - weight * totals.sums[channel].mean
                cost += excess * excess / weight
            store(costs, i, cost)
    return costs
