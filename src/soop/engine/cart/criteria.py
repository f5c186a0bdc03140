"""The criteria that score tallies. Each serves classes and numbers alike, as channels.

With L the left tally of a channel, w the left weight, W the node's weight and p the channel's rate:

    Squares      gain = Σ (L - w p)² W / (w (W - w))                     Gini, squared error
    Logarithms   gain = Σ L log(L / (w p)) + the same on the right       entropy, Poisson
"""

import math

from soop.engine.cart.lanes import LANES, first_lanes, load_reals
from soop.engine.cart.outputs import copy_keys, summarise_copies
from soop.engine.cart.scan import scan_sample, score_cuts
from soop.engine.cart.state import NO_GAIN, Node, Search
from soop.engine.cart.summary import fill_output_lines, output_values, summarise_classes, summarise_outputs
from soop.engine.cart.tally import tally_few_cuts
from soop.runtime.arrays import FloatTable
from soop.runtime.elementary import log
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import Vector, lane_sum, load, maximum, minimum, multiply_add, splat, square_root, where


class Criterion(Struct):
    """A subclass adds `summarise`, `gains`, `bounds`, `isolation_gain` and `needs_masses`."""

    targets: FloatTable  # a row per output; none if the members' classes are the target
    impurity_scale: float

    @inline
    def scores_tallies(self) -> bool:
        return True

    @inline
    def forbids_zero_sums(self) -> bool:
        return False

    @inline
    def best_cut(self, search: Search, sample: int, low: int, high: int) -> None:
        copy_keys(search)
        scan_sample(search, self, sample, low, high)

    @inline
    def try_cut(self, search: Search, sample: int, cut: int) -> None:
        copy_keys(search)
        tally_few_cuts(search, sample, search.bases[0], cut, 1)
        score_cuts(search, self)


@inline
def _summarise_labels(search: Search) -> None:
    if search.node.n_copies > 1:
        summarise_copies(search)
    else:
        summarise_classes(search.node)


class Squares(Criterion):
    @helper
    def summarise(self, search: Search) -> None:
        node = search.node
        if len(self.targets):
            summarise_outputs(node, self.targets, True)
            node.cost = 0.0 if node.is_pure else fill_output_lines(node, len(self.targets), True)
        else:
            _summarise_labels(search)
            cost = 0.0
            for channel in range(0 if node.is_pure else node.n_channels):
                tally = node.tallies[channel]
                cost += tally.rate * (node.total - tally.total)
            node.cost, node.reach = cost, node.n_copies * (2 - 2 * node.rarest) - cost / node.total
        if not node.is_pure:
            node.impurity = self.impurity_scale * node.cost / node.total / node.value_scale / node.value_scale

    @inline
    def needs_masses(self) -> bool:
        return len(self.targets) > 0

    @inline
    def isolation_gain(self, node: Node, weight: float, cost: float) -> float:
        """The most that splitting off some of a set of rows can gain, given their weight and their row costs."""
        bounded = weight < node.total and self.scores_tallies()
        return min(node.reach * weight, cost) * node.total / (node.total - weight) if bounded else math.inf

    @inline
    def gains(self, search: Search, column: int, left_weight: Vector) -> Vector:
        node, squares = search.node, splat(0.0, LANES)
        for channel in range(node.n_channels):
            left = load_reals(search.cuts.tally(channel), column)
            excess = multiply_add(left_weight, -node.tallies[channel].rate, left)
            squares = multiply_add(excess, excess, squares)
        return squares * (node.total / (left_weight * (node.total - left_weight)))

    @inline
    def bounds(self, search: Search, column: int, before: Vector, after: Vector) -> Vector:
        """Inside a bin the excess L - w p peaks if its raising rows come first, and bottoms out if they come last."""
        node, cuts, squares = search.node, search.cuts, splat(0.0, LANES)
        for channel in range(node.n_channels):
            sums, rate = cuts.tally(channel), node.tallies[channel].rate
            first, last = load_reals(sums, column), load_reals(sums, column + 1)
            rise = (last - first) * (1 - rate)
            if self.needs_masses():
                masses = cuts.tally(node.n_tallies + channel)
                mass = load_reals(masses, column + 1) - load_reals(masses, column)
                rise = (mass + last - first) * 0.5 + (after - before) * abs(rate)
            excess = maximum(first - before * rate + rise, after * rate - last + rise)
            squares = multiply_add(excess, excess, squares)
        # A side lighter than this cannot have so large an excess, which keeps the first and last bins bounded.
        lightest = minimum(maximum(square_root(squares * (1 / node.reach)), node.least_weight), node.total / 2)
        left, right = maximum(before, lightest), maximum(node.total - after, lightest)
        lighter = minimum(left, right)
        return squares * node.total / (lighter * (node.total - lighter))


@inline
def _divergence(node: Node, channel: int, left: Vector, left_weight: Vector) -> Vector:
    """One channel's share of the gain. It is convex in the left sum and the left weight together."""
    tally = node.tallies[channel]
    right, least = float(tally.total) - left, 2.0**-100
    left_expected = maximum(left_weight * tally.rate, least)
    right_expected = maximum((node.total - left_weight) * tally.rate, least)
    return left * log(left / left_expected) + right * log(right / right_expected)


class Logarithms(Criterion):
    needs_positive_sums: bool  # Poisson: a mean of zero has no finite loss

    @inline
    def forbids_zero_sums(self) -> bool:
        return self.needs_positive_sums

    @helper
    def summarise(self, search: Search) -> None:
        node, cost = search.node, 0.0
        if len(self.targets):
            summarise_outputs(node, self.targets, False)
            if not node.is_pure:
                cost = self._deviance(node)
                fill_output_lines(node, len(self.targets), False)
        else:
            _summarise_labels(search)
            for channel in range(0 if node.is_pure else node.n_channels):
                cost -= node.tallies[channel].total * math.log(node.tallies[channel].rate)
            node.reach = 1.0
        node.cost = max(cost, 0.0)
        if not node.is_pure:
            node.impurity = self.impurity_scale * node.cost / node.total / node.value_scale

    @inline
    def _deviance(self, node: Node) -> float:
        weights, deviance = node.weights[node.start :], splat(0.0, LANES)
        for output in range(len(self.targets)):
            mean = node.values[output]
            for place in range(0, node.size if mean > 0 else 0, LANES):
                values = load(output_values(node, output), place, LANES)
                terms = (values * log(values / mean) - (values - mean)) * node.value_scale
                terms *= load(weights, place, LANES) * node.weight_scale
                deviance += where(first_lanes(node.size - place), terms, 0.0)
        return lane_sum(deviance)

    @inline
    def needs_masses(self) -> bool:
        return False

    @inline
    def isolation_gain(self, node: Node, weight: float, cost: float) -> float:
        """The small side is at best all of the rarest class; chi-squared bounds the divergence of the rest."""
        if len(self.targets) or weight >= node.total:
            return math.inf
        of_rest = min(weight, cost) * weight / (node.total - weight) / node.rarest
        return node.n_copies * (weight * -math.log(node.rarest) + of_rest)

    @inline
    def gains(self, search: Search, column: int, left_weight: Vector) -> Vector:
        node, gains = search.node, splat(0.0, LANES)
        allowed = left_weight > 0
        for channel in range(node.n_channels):
            left = load_reals(search.cuts.tally(channel), column)
            gains += _divergence(node, channel, left, left_weight)
            if self.forbids_zero_sums():
                allowed &= (left > 0) & (left < float(node.tallies[channel].total))
        return where(allowed, maximum(gains, 0.0), NO_GAIN)

    @inline
    def bounds(self, search: Search, column: int, before: Vector, after: Vector) -> Vector:
        """Cuts inside a bin lie in a parallelogram of sums and weights, and a convex function peaks at a corner."""
        node, bounds = search.node, splat(0.0, LANES)
        for channel in range(node.n_channels):
            sums = search.cuts.tally(channel)
            first, last = load_reals(sums, column), load_reals(sums, column + 1)
            carrying = minimum((last - first) / math.sqrt(node.reach), after - before)  # the least weight for that sum
            peak = splat(-math.inf, LANES)
            for corner in range(4):
                slack = carrying * (corner >> 1)
                left, weight = (last if corner & 1 else first), (before + slack if corner in (0, 3) else after - slack)
                peak = maximum(_divergence(node, channel, left, weight), peak)
            bounds += peak
        return bounds
