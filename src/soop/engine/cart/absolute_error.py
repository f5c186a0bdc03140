"""The absolute error criterion, Σ w |y - median|, which cannot be computed from sums.

The node's samples form a doubly linked list in the order of their targets. Removing them one by one in the order of
their keys moves the median only about a step at a time, which gives one side's cost at every cut in linear time.
"""

from typing import Annotated, Any, Self, TypeAlias

import numpy as np

from soop.engine.cart.columns import NO_KEY
from soop.engine.cart.criterion import VarianceCriterion
from soop.engine.cart.scan import can_beat_best, is_monotonic, offer
from soop.engine.cart.scratch import low_half
from soop.engine.cart.state import NO_GAIN, Splitter
from soop.engine.cart.statistics import average_targets, sum_targets
from soop.engine.cart.vectors import key_range
from soop.model.trees.statistics import STORED
from soop.runtime.arrays import Array, Floats, FloatTable, Int32Table
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.intrinsics import prefetch

# `value` is the scaled target, and `term` is the weighted target in fixed point.
LINK = np.dtype([("value", "f8"), ("weight", "i8"), ("term", "i8"), ("previous", "i4"), ("next", "i4")])
Links: TypeAlias = Annotated[Array, LINK, 2]

_MAX_CACHED_SAMPLES = 2**14  # the links of a larger node are prefetched
_PREFETCH_DISTANCE = 24


class AbsoluteErrorCriterion(VarianceCriterion):
    """It inherits the channels of squared error, whose means put categories in order."""

    merging = STORED
    work_per_sample = 100

    target_ranks: Int32Table  # (n_outputs, n_rows)
    links: Links  # (n_outputs, n_rows + 2): the samples by target, between two weightless sentinels
    link_of: Int32Table  # (n_outputs, n_rows): each sample's index in `links`
    costs: Floats  # (n_rows,): of both sides of each cut
    medians: FloatTable  # (2, n_rows): on the left and the right of each cut

    @classmethod
    def create(cls, targets: FloatTable, scale: float, **fields: Any) -> Self:
        n_outputs, n_rows = targets.shape
        ranks = np.empty(targets.shape, np.int32)
        # The order of equal targets affects rounding, and that of NumPy's default sort depends on the processor.
        np.put_along_axis(ranks, targets.argsort(axis=1, kind="stable"), np.arange(n_rows), axis=1)
        fields |= {"target_ranks": ranks, "links": np.empty((n_outputs, n_rows + 2), LINK), "link_of": ranks.copy()}
        return super().create(targets, scale, costs=np.empty(n_rows), medians=np.empty((2, n_rows)), **fields)

    @inline
    def uses_left_sums(self) -> bool:
        return False

    @helper
    def init_node(self, splitter: Splitter) -> None:
        node, terms, totals, pairs = splitter.node, splitter.terms.table, splitter.totals, splitter.scratch.pairs
        average_targets(splitter, self.targets, True)
        if node.is_pure:
            return
        sum_targets(splitter, len(self.targets), True)
        samples, cost = node.samples(), 0.0
        for output in range(len(self.targets)):
            for i in range(node.size):
                pairs[i] = np.int64(self.target_ranks[output, low_half(samples[i])]) << 32 | i
            splitter.scratch.sort(pairs, node.size)
            links = self.links[output]
            links[0].weight = links[node.size + 1].weight = links[0].term = links[node.size + 1].term = 0
            for index in range(node.size):
                i, link = low_half(pairs[index]), links[index + 1]
                self.link_of[output, i] = index + 1
                link.value = self.targets[output, low_half(samples[i])]
                link.weight, link.term = terms[0, i], terms[1 + output, i]
            middle = weight = 0
            while 2 * weight < totals.weight:
                middle += 1
                weight += links[middle].weight
            median = links[middle].value / 2 + links[middle + (2 * weight == totals.weight)].value / 2
            for index in range(1, node.size + 1):
                link = links[index]
                cost += link.weight * (abs(link.value - median) * totals.value_scale)
                link.value = (link.value - node.values[output]) * totals.value_scale
            node.values[output] = median
        totals.cost = cost
        node.impurity = self.impurity_scale * cost / totals.weight / totals.value_scale

    @helper
    def _add_side_costs(self, splitter: Splitter, output: int, is_right: bool) -> None:
        """Add to `costs[i]` the cost of one side of the cut that follows the i-th sample in the order of keys."""
        size, totals, pairs = splitter.node.size, splitter.totals, splitter.scratch.pairs
        links, link_of = self.links[output], self.link_of[output]
        ahead = _PREFETCH_DISTANCE if is_right else -_PREFETCH_DISTANCE
        for index in range(size + 2):
            links[index].previous, links[index].next = index - 1, index + 1
        weight, total = int(totals.weight), totals.sums[output].total
        middle = weight_below = sum_below = 0
        for step in range(size - 1):
            removed = step if is_right else size - 1 - step
            if size > max(_MAX_CACHED_SAMPLES, step + 2 * _PREFETCH_DISTANCE):
                if splitter.is_cancelled:
                    return
                prefetch(link_of, low_half(pairs[removed + 2 * ahead]))
                prefetch(links, link_of[low_half(pairs[removed + ahead])])
            index = link_of[low_half(pairs[removed])]
            link = links[index]
            links[link.previous].next, links[link.next].previous = link.next, link.previous
            weight, total = weight - link.weight, total - link.term
            weight_below -= link.weight * (index < middle)
            sum_below -= link.term * (index < middle)
            if index == middle:
                middle = link.next
            while 2 * weight_below >= weight:
                middle = links[middle].previous
                weight_below, sum_below = weight_below - links[middle].weight, sum_below - links[middle].term
            while 2 * (weight_below + links[middle].weight) < weight:
                weight_below, sum_below = weight_below + links[middle].weight, sum_below + links[middle].term
                middle = links[middle].next
            cut, median = removed if is_right else removed - 1, links[middle].value
            self.costs[cut] += total - 2 * sum_below + median * (2 * weight_below - weight)
            if splitter.monotonic:
                if 2 * (weight_below + links[middle].weight) == weight:
                    median = (median + links[links[middle].next].value) / 2
                self.medians[int(is_right), cut] = median / totals.value_scale + totals.value_offset

    @helper
    def _scan(self, splitter: Splitter, low: int, lowest_cut: int, highest_cut: int) -> None:
        """Offer the best of the cuts from `lowest_cut` to `highest_cut`. No key is below `low`."""
        size, totals, pairs, keys = splitter.node.size, splitter.totals, splitter.scratch.pairs, splitter.keys()
        splitter.work_left -= 16 * size * len(self.targets)
        for i in range(size):
            pairs[i], self.costs[i] = (keys[i] - low) << 32 | i, 0.0
        splitter.scratch.sort(pairs, size)
        for output in range(len(self.targets)):
            self._add_side_costs(splitter, output, False)
            self._add_side_costs(splitter, output, True)
        weight_left, min_samples = 0, splitter.params.min_samples_leaf
        for last in range(size - min_samples):
            weight_left += splitter.terms.table[0, low_half(pairs[last])]
            cut, following = low + (pairs[last] >> 32), low + (pairs[last + 1] >> 32)
            allowed = cut < following and cut <= highest_cut and following > lowest_cut and last + 1 >= min_samples
            allowed = allowed and splitter.min_weight_left <= weight_left <= totals.weight - splitter.min_weight_leaf
            if allowed and splitter.monotonic:
                allowed = is_monotonic(splitter, self.medians[0, last], self.medians[1, last])
            gain = max(totals.cost - self.costs[last], 0.0) if allowed else NO_GAIN
            if can_beat_best(splitter, gain) and offer(splitter, gain, cut) and splitter.monotonic:
                splitter.best.middle_value = self.medians[0, last] / 2 + self.medians[1, last] / 2

    @inline
    def best_cut(self, splitter: Splitter, subset: int, low: int, high: int) -> None:
        self._scan(splitter, low, low, high)

    @inline
    def try_cut(self, splitter: Splitter, subset: int, cut: int) -> None:
        self._scan(splitter, key_range(splitter.keys(), splitter.node.size, NO_KEY)[0], cut, cut)
