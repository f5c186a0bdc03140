"""Absolute error, which no tally can score.

The node's rows are linked in the order of their targets. Removing them one by one in the order of their
keys moves the median only a step or so at a time, which gives one side's cost at every cut in linear time.
"""

from typing import Annotated, TypeAlias

import numpy as np

from soop.engine.cart.columns import NO_KEY, row_of
from soop.engine.cart.criteria import Squares
from soop.engine.cart.lanes import key_range
from soop.engine.cart.scan import is_contender, is_ordered, offer
from soop.engine.cart.sorting import sort_pairs
from soop.engine.cart.state import NO_GAIN, Search
from soop.engine.cart.summary import fill_output_lines, summarise_outputs
from soop.runtime.arrays import Array, Floats, FloatTable, Int32Table
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import prefetch

LINK = np.dtype([("value", "f8"), ("weight", "i8"), ("amount", "i8"), ("previous", "i4"), ("next", "i4")])
Links: TypeAlias = Annotated[Array, LINK, 2]

_CACHED_ROWS = 2**14  # in a larger node, links are fetched so many removals ahead:
_AHEAD = 24


class Medians(Squares):
    """Inherits the amounts and the channels of squared error, by which categories are put in order."""

    target_ranks: Int32Table
    links: Links  # per output, the members by target from place 1 on, between two weightless ends
    link_of: Int32Table  # per output, each member's place there
    costs: Floats  # per cut
    medians: FloatTable  # left and right, per cut

    @inline
    def scores_tallies(self) -> bool:
        return False

    @helper
    def summarise(self, search: Search) -> None:
        node, pairs = search.node, search.pairs
        summarise_outputs(node, self.targets, True)
        if node.is_pure:
            return
        fill_output_lines(node, len(self.targets), True)
        members, cost = node.own_members(), 0.0
        for output in range(len(self.targets)):
            for place in range(node.size):
                pairs[place] = np.int64(self.target_ranks[output, row_of(members[place])]) << 32 | place
            sort_pairs(pairs, node.size, search.spare, search.counters)
            links, weight = self.links[output], 0
            links[0].weight = links[node.size + 1].weight = links[0].amount = links[node.size + 1].amount = 0
            for position in range(node.size):
                place, link = row_of(pairs[position]), links[position + 1]
                self.link_of[output, place] = position + 1
                link.value = self.targets[output, row_of(members[place])]
                link.weight, link.amount = node.amounts[0, place], node.amounts[1 + output, place]
            middle = 0
            while 2 * weight < node.total:
                middle += 1
                weight += links[middle].weight
            median = links[middle].value / 2 + links[middle + (2 * weight == node.total)].value / 2
            for position in range(1, node.size + 1):
                link = links[position]
                cost += link.weight * (abs(link.value - median) * node.value_scale)
                link.value = (link.value - node.values[output]) * node.value_scale
            node.values[output] = median
        node.cost = cost
        node.impurity = self.impurity_scale * cost / node.total / node.value_scale

    @helper
    def _add_side(self, search: Search, output: int, is_right: bool) -> None:
        """Add to `costs[i]` the cost of one side of the cut after the i-th member by key."""
        node, pairs, links, link_of = search.node, search.pairs, self.links[output], self.link_of[output]
        ahead = _AHEAD if is_right else -_AHEAD
        for position in range(node.size + 2):
            links[position].previous, links[position].next = position - 1, position + 1
        weight, amount = int(node.total), node.tallies[output].total
        middle = weight_below = amount_below = 0
        for step in range(node.size - 1):
            removed = step if is_right else node.size - 1 - step
            if node.size > max(_CACHED_ROWS, step + 2 * _AHEAD):
                if search.is_abandoned:
                    return
                prefetch(link_of, row_of(pairs[removed + 2 * ahead]))
                prefetch(links, link_of[row_of(pairs[removed + ahead])])
            position = link_of[row_of(pairs[removed])]
            link = links[position]
            links[link.previous].next, links[link.next].previous = link.next, link.previous
            weight, amount = weight - link.weight, amount - link.amount
            weight_below -= link.weight * (position < middle)
            amount_below -= link.amount * (position < middle)
            if position == middle:
                middle = link.next
            while 2 * weight_below >= weight:
                middle = links[middle].previous
                weight_below, amount_below = weight_below - links[middle].weight, amount_below - links[middle].amount
            while 2 * (weight_below + links[middle].weight) < weight:
                weight_below, amount_below = weight_below + links[middle].weight, amount_below + links[middle].amount
                middle = links[middle].next
            cut, median = removed if is_right else removed - 1, links[middle].value
            self.costs[cut] += amount - 2 * amount_below + median * (2 * weight_below - weight)
            if search.direction:
                if 2 * (weight_below + links[middle].weight) == weight:
                    median = (median + links[links[middle].next].value) / 2
                self.medians[int(is_right), cut] = median / node.value_scale + node.value_offset

    @helper
    def _scan(self, search: Search, low: int, lowest_cut: int, highest_cut: int) -> None:
        node, pairs, keys = search.node, search.pairs, search.own_keys()
        search.work_left -= 16 * node.size * len(self.targets)
        for place in range(node.size):
            pairs[place], self.costs[place] = (keys[place] - low) << 32 | place, 0.0
        sort_pairs(pairs, node.size, search.spare, search.counters)
        for output in range(len(self.targets)):
            self._add_side(search, output, False)
            self._add_side(search, output, True)
        left_weight, least_rows = 0, search.rules.min_samples_leaf
        for last in range(node.size - least_rows):
            left_weight += node.amounts[0, row_of(pairs[last])]
            cut, following = low + (pairs[last] >> 32), low + (pairs[last + 1] >> 32)
            allowed = cut < following and cut <= highest_cut and following > lowest_cut and last + 1 >= least_rows
            allowed = allowed and search.least_left <= left_weight <= node.total - node.least_weight
            if allowed and search.direction:
                allowed = is_ordered(search, self.medians[0, last], self.medians[1, last])
            gain = max(node.cost - self.costs[last], 0.0) if allowed else NO_GAIN
            if is_contender(search, gain) and offer(search, gain, cut) and search.direction:
                search.best.middle = self.medians[0, last] / 2 + self.medians[1, last] / 2

    @inline
    def best_cut(self, search: Search, sample: int, low: int, high: int) -> None:
        self._scan(search, low, low, high)

    @inline
    def try_cut(self, search: Search, sample: int, cut: int) -> None:
        self._scan(search, key_range(search.own_keys(), search.node.size, NO_KEY)[0], cut, cut)
