"""The interface of a split criterion, and the arithmetic that several criteria share.

Classes and numeric outputs are both scored as channels. With L the left sum of a channel, p its mean in the node,
w the left weight and W the node's weight::

    VarianceCriterion     gain = Σ (L - w p)² W / (w (W - w))                     Gini, squared error
    DivergenceCriterion   gain = Σ L log(L / (w p)) + the same on the right       entropy, Poisson
    ClassImpurity         gain = Σ W f(p) - w f(L / w) - the same on the right    any concave f

The criteria that users can name are in `criteria`.
"""

import inspect
import math
from typing import Any, Self

from soop.engine.cart.scan import scan_subset, score_candidates
from soop.engine.cart.state import NO_GAIN, Splitter, Totals
from soop.engine.cart.statistics import average_targets, gathered_targets, sum_classes, sum_targets
from soop.engine.cart.sum_left import sum_few_cuts
from soop.engine.cart.vectors import LANES, first_lanes, load_floats
from soop.model.trees.statistics import MERGE_ENTROPY, MERGE_VARIANCE, STORED
from soop.runtime.arrays import FloatTable
from soop.runtime.jit.checks import require_compiled
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct
from soop.runtime.simd import Vector, lane_sum, load, log, maximum, minimum, multiply_add, splat, square_root, where


class Criterion(Struct):
    """Scores the splits of a node. Its class attributes tell the rest of soop all that it needs to know.

    A subclass defines two compiled methods:

    - ``init_node(splitter)`` fills the terms and totals with the functions of `statistics`, and sets ``totals.cost``
      and ``node.impurity`` unless the node is pure.
    - ``gains(splitter, first, weight_left)`` scores the eight candidates from `first` on.

    The defaults of the other methods are right for any criterion, and slow.
    """

    is_classification = False
    merging = STORED  # how a parent's value and impurity follow from its children's; STORED keeps them for every node
    impurity_unit = 1.0  # the reported impurity is divided by this
    accepts_indicators = False  # whether classes may be given as numeric outputs of 0 and 1
    requires_positive_sums = False  # whether targets must not be negative, and every node needs a positive one
    work_per_sample = 10  # roughly in nanoseconds, for searching one feature

    targets: FloatTable  # (n_outputs, n_rows); empty if the target is the samples' classes
    impurity_scale: float  # averages over the outputs, and applies `impurity_unit`
    rejects_zero_sums: bool  # `requires_positive_sums`, where compiled code can read it

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        require_compiled(cls, "impurity", "init_node", "gains", "channel_gain")
        has_code = inspect.get_annotations(cls) or any(hasattr(value, "py_func") for value in vars(cls).values())
        if not has_code and len(cls.__bases__) == 1:
            del cls._numba_type_  # so it shares its parent's machine code, which takes many seconds to compile

    @classmethod
    def create(cls, targets: FloatTable, scale: float, **fields: Any) -> Self:
        """An instance for one thread. A subclass that has working memory allocates it here."""
        return cls(targets=targets, impurity_scale=scale, rejects_zero_sums=cls.requires_positive_sums, **fields)

    @inline
    def uses_left_sums(self) -> bool:
        """If False, the subclass replaces `best_cut` and `try_cut`, and `gains` is never called."""
        return True

    @inline
    def needs_absolute_sums(self) -> bool:
        """Whether `bounds` reads the sums of each channel's absolute terms."""
        return False

    @inline
    def bounds(self, splitter: Splitter, first: int, before: Vector, after: Vector) -> Vector:
        """Upper bounds on the gain of a cut inside each of eight bins, given the left weights at their edges."""
        return splat(math.inf, LANES)

    @inline
    def isolation_bound(self, splitter: Splitter, weight: float, cost: float) -> float:
        """An upper bound on the gain of splitting off part of a set of samples, given its weight and `sample_costs`."""
        return math.inf

    @inline
    def best_cut(self, splitter: Splitter, subset: int, low: int, high: int) -> None:
        """Offer the best cut of a subset whose keys run from `low` to `high`."""
        splitter.copy_keys()
        scan_subset(splitter, self, subset, low, high)

    @inline
    def try_cut(self, splitter: Splitter, subset: int, cut: int) -> None:
        """Offer one cut."""
        splitter.copy_keys()
        sum_few_cuts(splitter, subset, splitter.stack.bases[0], cut, 1)
        score_candidates(splitter, self)


class VarianceCriterion(Criterion):
    """The variance of the targets. For classes that is the variance of their indicators, the Gini impurity."""

    merging = MERGE_VARIANCE
    accepts_indicators = True

    @helper
    def init_node(self, splitter: Splitter) -> None:
        node, totals = splitter.node, splitter.totals
        if len(self.targets):
            average_targets(splitter, self.targets, True)
        else:
            sum_classes(splitter)
        if node.is_pure:
            return
        cost = 0.0
        if len(self.targets):
            cost = sum_targets(splitter, len(self.targets), True)
        else:
            for channel in range(totals.n_channels):
                cost += totals.sums[channel].mean * (totals.weight - totals.sums[channel].total)
            totals.max_square = splitter.terms.n_copies * (2 - 2 * totals.min_mean) - cost / totals.weight
        totals.cost = cost
        node.impurity = self.impurity_scale * cost / totals.weight / totals.value_scale / totals.value_scale

    @inline
    def gains(self, splitter: Splitter, first: int, weight_left: Vector) -> Vector:
        totals, squares = splitter.totals, splat(0.0, LANES)
        for channel in range(totals.n_channels):
            sum_left = load_floats(splitter.candidates.sum_left(channel), first)
            excess = multiply_add(weight_left, -totals.sums[channel].mean, sum_left)
            squares = multiply_add(excess, excess, squares)
        return squares * (totals.weight / (weight_left * (totals.weight - weight_left)))

    @inline
    def needs_absolute_sums(self) -> bool:
        return len(self.targets) > 0

    @inline
    def bounds(self, splitter: Splitter, first: int, before: Vector, after: Vector) -> Vector:
        """In a bin, L - w p is highest if the samples that raise it come first, and lowest if they come last."""
        totals, candidates, squares = splitter.totals, splitter.candidates, splat(0.0, LANES)
        for channel in range(totals.n_channels):
            sums, mean = candidates.sum_left(channel), totals.sums[channel].mean
            start, end = load_floats(sums, first), load_floats(sums, first + 1)
            rise = (end - start) * (1 - mean)
            if self.needs_absolute_sums():
                absolute_sums = candidates.sum_left(totals.n_sums + channel)
                absolute = load_floats(absolute_sums, first + 1) - load_floats(absolute_sums, first)
                rise = (absolute + end - start) * 0.5 + (after - before) * abs(mean)
            excess = maximum(start - before * mean + rise, after * mean - end + rise)
            squares = multiply_add(excess, excess, squares)
        # A side lighter than this cannot have so large an excess, which keeps the first and last bins bounded.
        lightest = maximum(square_root(squares * (1 / totals.max_square)), splitter.min_weight_leaf)
        lightest = minimum(lightest, totals.weight / 2)
        lighter = minimum(maximum(before, lightest), maximum(totals.weight - after, lightest))
        return squares * totals.weight / (lighter * (totals.weight - lighter))

    @inline
    def isolation_bound(self, splitter: Splitter, weight: float, cost: float) -> float:
        totals = splitter.totals
        if weight >= totals.weight or not self.uses_left_sums():
            return math.inf
        return min(totals.max_square * weight, cost) * totals.weight / (totals.weight - weight)


class ConvexCriterion(Criterion):
    """A gain that adds up ``channel_gain(totals, channel, sum_left, weight_left)`` over the channels.

    That function must be convex in the left sum and the left weight together, and no term may be negative.
    """

    @inline
    def gains(self, splitter: Splitter, first: int, weight_left: Vector) -> Vector:
        totals, gains, allowed = splitter.totals, splat(0.0, LANES), weight_left > 0
        for channel in range(totals.n_channels):
            sum_left = load_floats(splitter.candidates.sum_left(channel), first)
            gains += self.channel_gain(totals, channel, sum_left, weight_left)
            if self.rejects_zero_sums:
                allowed &= (sum_left > 0) & (sum_left < float(totals.sums[channel].total))
        return where(allowed, maximum(gains, 0.0), NO_GAIN)

    @inline
    def bounds(self, splitter: Splitter, first: int, before: Vector, after: Vector) -> Vector:
        """The cuts in a bin lie in a parallelogram of sums and weights, and a convex function peaks at a corner."""
        totals, bounds = splitter.totals, splat(0.0, LANES)
        for channel in range(totals.n_channels):
            sums, peak = splitter.candidates.sum_left(channel), splat(-math.inf, LANES)
            start, end = load_floats(sums, first), load_floats(sums, first + 1)
            least_weight = minimum((end - start) / math.sqrt(totals.max_square), after - before)  # for the bin's sum
            for corner in range(4):
                slack = least_weight * (corner >> 1)
                weight_left = before + slack if corner in (0, 3) else after - slack
                peak = maximum(self.channel_gain(totals, channel, end if corner & 1 else start, weight_left), peak)
            bounds += peak
        return bounds


class DivergenceCriterion(ConvexCriterion):
    """The Kullback-Leibler divergence from the node's mean: entropy for classes, half Poisson deviance for counts."""

    merging = MERGE_ENTROPY
    accepts_indicators = True

    @helper
    def init_node(self, splitter: Splitter) -> None:
        node, totals = splitter.node, splitter.totals
        if len(self.targets):
            average_targets(splitter, self.targets, False)
        else:
            sum_classes(splitter)
        if node.is_pure:
            return
        cost = 0.0
        if len(self.targets):
            cost = self._deviance(splitter)
            sum_targets(splitter, len(self.targets), False)
        else:
            for channel in range(totals.n_channels):
                cost -= totals.sums[channel].total * math.log(totals.sums[channel].mean)
            totals.max_square = 1.0
        totals.cost = max(cost, 0.0)
        node.impurity = self.impurity_scale * totals.cost / totals.weight / totals.value_scale

    @inline
    def _deviance(self, splitter: Splitter) -> float:
        node, totals, deviance = splitter.node, splitter.totals, splat(0.0, LANES)
        for output in range(len(self.targets)):
            mean = node.values[output]
            if mean > 0:
                for i in range(0, node.size, LANES):
                    values = load(gathered_targets(splitter.terms, output), i, LANES)
                    losses = (values * log(values / mean) - (values - mean)) * totals.value_scale
                    losses *= load(node.weights(), i, LANES) * totals.weight_scale
                    deviance += where(first_lanes(node.size - i), losses, 0.0)
        return lane_sum(deviance)

    @inline
    def channel_gain(self, totals: Totals, channel: int, sum_left: Vector, weight_left: Vector) -> Vector:
        sum_right, mean, tiny = float(totals.sums[channel].total) - sum_left, totals.sums[channel].mean, 2.0**-100
        expected_left = maximum(weight_left * mean, tiny)
        expected_right = maximum((totals.weight - weight_left) * mean, tiny)
        return sum_left * log(sum_left / expected_left) + sum_right * log(sum_right / expected_right)

    @inline
    def isolation_bound(self, splitter: Splitter, weight: float, cost: float) -> float:
        """At best the small side is all of the rarest class. Chi-squared bounds the divergence of the other side."""
        totals = splitter.totals
        if len(self.targets) or weight >= totals.weight:
            return math.inf
        other_side = min(weight, cost) * weight / (totals.weight - weight) / totals.min_mean
        return splitter.terms.n_copies * (weight * -math.log(totals.min_mean) + other_side)


class ClassImpurity(ConvexCriterion):
    """The base of a new classification criterion, whose impurity is the sum of ``impurity(p)`` over the classes.

    `impurity` takes a vector of class fractions. It must be concave, and zero at 0 and at 1.
    """

    is_classification = True

    @helper
    def init_node(self, splitter: Splitter) -> None:
        sum_classes(splitter)
        totals, impurity = splitter.totals, 0.0
        if not splitter.node.is_pure:
            for channel in range(totals.n_channels):
                impurity += self.impurity(splat(totals.sums[channel].mean, LANES))[0]
            totals.cost, totals.max_square = impurity * totals.weight, 1.0
            splitter.node.impurity = self.impurity_scale * impurity

    @inline
    def channel_gain(self, totals: Totals, channel: int, sum_left: Vector, weight_left: Vector) -> Vector:
        entry = totals.sums[channel]
        right = self._cost(float(entry.total) - sum_left, totals.weight - weight_left)
        return totals.weight * self.impurity(splat(entry.mean, LANES)) - self._cost(sum_left, weight_left) - right

    @inline
    def _cost(self, total: Vector, weight: Vector) -> Vector:
        return weight * self.impurity(minimum(total / maximum(weight, 1.0), 1.0))
