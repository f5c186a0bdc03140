"""Turns the rows of a node into amounts, tallies and a prediction. Scores are in `criteria`."""

import numpy as np

from soop.engine.cart.columns import row_of
from soop.engine.cart.lanes import LANES, first_lanes, load_reals, scale_below, sum_reals, to_amounts
from soop.engine.cart.state import UNIT_WEIGHTS, Node
from soop.runtime.arrays import Floats, FloatTable
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import bit_count
from soop.runtime.jit.span import view_as
from soop.runtime.simd import (
    compress,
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

_AMOUNT_BITS = 50


@inline
def set_tally(node: Node, index: int, line: int, first_run: int, stop_run: int, total: int) -> None:
    tally = node.tallies[index]
    tally.line, tally.first_run, tally.stop_run, tally.total = line, first_run, stop_run, total


@inline
def weigh_node(node: Node) -> None:
    node.weight = node.size if node.weighting == UNIT_WEIGHTS else sum_reals(node.weights[node.start :], node.size)
    node.weight_scale = scale_below(node.weight, _AMOUNT_BITS)


@inline
def weigh_rows(node: Node, start: int, stop: int) -> int:
    """Fill line 0. No row gets less than 1, so a side has weight exactly if it has rows."""
    weights, amounts, total = node.weights[node.start :], node.amounts[0], splat(0, LANES)
    if node.weighting == UNIT_WEIGHTS:
        for place in range(start, stop, LANES):
            store(amounts, place, splat(int(node.weight_scale), LANES))
        return (stop - start) * int(node.weight_scale)
    for place in range(start, stop, LANES):
        some = maximum(to_amounts(load(weights, place, LANES) * node.weight_scale), 1)
        store(amounts, place, some)
        total += where(first_lanes(stop - place), some, 0)
    return lane_sum(total)


@inline
def finish_tallies(node: Node, n_tallies: int, n_runs: int, total: int) -> None:
    """The first `n_runs` hold every member once."""
    node.total, node.n_tallies = total, n_tallies + node.counts_rows
    if node.counts_rows:
        set_tally(node, n_tallies, node.n_lines - 1, 0, n_runs, node.size)
    rarest = 1.0
    for channel in range(node.n_channels):
        node.tallies[channel].rate = rate = node.tallies[channel].total / node.total
        rarest = min(rarest, rate)
    node.rarest = rarest


@helper
def summarise_classes(node: Node) -> None:
    members, size, edges = node.members[node.start :], node.size, node.edges[0]
    weigh_node(node)
    node.is_pure = members[0] >> 32 == members[size - 1] >> 32
    if node.is_pure:
        node.n_runs = 1
        return
    n_runs = 1
    for place in range(1, size, LANES):
        differs = (load(members, place, LANES) ^ load(members, place - 1, LANES)) >> 32 != 0
        differs &= first_lanes(size - place)
        store(edges, n_runs, compress(lane_numbers(LANES) + place, differs))
        n_runs += bit_count(mask_bits(differs))
    edges[n_runs] = size
    node.n_runs = node.n_channels = n_runs
    node.value_scale, node.value_offset = 1.0, 0.0
    is_unit = node.weighting == UNIT_WEIGHTS
    total, unit = weigh_rows(node, 0, size) if is_unit else 0, int(node.weight_scale)
    for run in range(n_runs):
        amount = (edges[run + 1] - edges[run]) * unit if is_unit else weigh_rows(node, edges[run], edges[run + 1])
        set_tally(node, run, 0, run, run + 1, amount)
        total += 0 if is_unit else amount
    finish_tallies(node, n_runs, n_runs, total)
    node.weight_tally = node.n_tallies


@helper
def fill_row_costs(node: Node, costs: Floats) -> None:
    """By place: each member's weight times its squared distance from the node's mean, in amounts."""
    purity = 0.0
    for channel in range(node.n_channels):
        purity += node.tallies[channel].rate ** 2
    if node.n_copies > 1:
        for place in range(node.size):
            costs[place] = node.amounts[0, place] * (node.n_copies + purity)
        for run in range(node.n_runs):
            for place in range(node.edges[0, run], node.edges[0, run + 1]):
                costs[node.origins[place]] -= 2 * node.tallies[run].rate * node.amounts[0, place]
        return
    for run in range(node.n_runs):
        distance = 1 - 2 * node.tallies[run].rate + purity if node.has_classes() else 0.0
        for place in range(node.edges[0, run], node.edges[0, run + 1], LANES):
            weights = load_reals(node.amounts[0], place)
            cost = weights * distance
            for channel in range(0 if node.has_classes() else node.n_channels):
                excess = load_reals(node.amounts[1 + channel], place) - weights * node.tallies[channel].rate
                cost += excess * excess / weights
            store(costs, place, cost)


@inline
def output_values(node: Node, output: int) -> Floats:
    """Where the members' targets wait, until their amounts replace them."""
    return view_as(node.amounts[1 + output], np.float64)


@helper
def summarise_outputs(node: Node, targets: FloatTable, is_centred: bool) -> None:
    """Find the means, and one scale that brings all targets within 1 of their mean or of zero."""
    members, weights, size = node.own_members(), node.weights[node.start :], node.size
    node.is_pure = size == 1
    if node.is_pure:
        node.weight = weights[0]
        for output in range(len(targets)):
            node.values[output] = targets[output, row_of(members[0])]
        return
    weigh_node(node)
    spread = largest = 0.0
    for output in range(len(targets)):
        column, values = targets[output], output_values(node, output)
        for place in range(size):
            values[place] = column[row_of(members[place])]
        first = values[0]
        origin = first if is_centred else 0.0  # keeps the digits of a large offset, or else of a tiny mean
        low = high = splat(first, LANES)
        excess = splat(0.0, LANES)
        for place in range(0, size, LANES):
            inside = first_lanes(size - place)
            some = where(inside, load(values, place, LANES), first)
            low, high = minimum(low, some), maximum(high, some)
            excess += where(inside, load(weights, place, LANES) * node.weight_scale * (some - origin), 0.0)
        mean = origin + lane_sum(excess) / (node.weight * node.weight_scale)
        node.values[output] = min(max(mean, lane_min(low)), lane_max(high))
        spread, largest = max(spread, lane_max(high) - lane_min(low)), max(largest, lane_max(high))
    node.is_pure = spread == 0
    node.value_scale = scale_below(spread if is_centred else largest, 0)
    node.value_offset = node.values[0] if is_centred else 0.0


@helper
def fill_output_lines(node: Node, n_outputs: int, is_centred: bool) -> float:
    """Replace the targets by amounts. Returns the weighted sum of their scaled squares."""
    size, weights = node.size, node.weights[node.start :]
    node.n_runs, node.n_channels, node.weight_tally, node.edges[0, 1] = 1, n_outputs, n_outputs, size
    set_tally(node, n_outputs, 0, 0, 1, weigh_rows(node, 0, size))
    squares, reach = splat(0.0, LANES), 0.0
    for output in range(n_outputs):
        values, centre = output_values(node, output), node.values[output] if is_centred else 0.0
        total, farthest = splat(0, LANES), splat(0.0, LANES)
        for place in range(0, size, LANES):
            inside = first_lanes(size - place)
            scaled = where(inside, (load(values, place, LANES) - centre) * node.value_scale, 0.0)
            weighted = where(inside, load(weights, place, LANES) * node.weight_scale * scaled, 0.0)
            amounts = to_amounts(weighted)
            if not is_centred:  # a side must have a positive sum exactly if it has a positive target
                amounts = where(scaled > 0, maximum(amounts, 1), amounts)
            store(node.amounts[1 + output], place, amounts)
            total, squares, farthest = total + amounts, squares + weighted * scaled, maximum(farthest, abs(scaled))
        set_tally(node, output, 1 + output, 0, 1, lane_sum(total))
        reach += lane_max(farthest) ** 2
    node.reach = reach
    finish_tallies(node, n_outputs + 1, 1, node.tallies[n_outputs].total)
    return lane_sum(squares)
