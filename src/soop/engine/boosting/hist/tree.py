"""The tree while it grows: each node's sums and best split, and their conversion to the model's nodes."""

from typing import Annotated, TypeAlias

import numpy as np

from soop.engine.boosting.gradients import FIXED_BITS
from soop.engine.boosting.hist.bundling import BinnedData
from soop.engine.boosting.hist.params import NONE, HistTreeParams, Quantizer
from soop.engine.boosting.leaves import leaf_value
from soop.model.trees.nodes import FEATURE_SHIFT, MISSING_RIGHT, THRESHOLD, Nodes, set_categories
from soop.runtime.arrays import Array, ByteTable, FloatTable, Int32s
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct

_GRADIENT_NOISE = 2 ** (FIXED_BITS - 24)  # Gradients are float32, and their magnitudes sum to under 2**FIXED_BITS.

# Bins up to `threshold` go left, except that `missing_right` decides for bin 0. The sums are the left child's.
# The padding fills a cache line, because different threads write neighbouring candidates.
_SPLIT_FIELDS = ("feature", "threshold", "missing_right", "gradient", "packed")
SPLIT = np.dtype([("gain", "f8"), *((name, "i8") for name in _SPLIT_FIELDS), ("padding", "i8", 2)])
# The right child is `left + 1`. Monotonic constraints bound a node's Newton step by `lower` and `upper`.
_NODE_FIELDS = ("gradient", "packed", "parent", "left", "depth")
NODE_STATS = np.dtype([*((name, "i8") for name in _NODE_FIELDS), ("lower", "f8"), ("upper", "f8")])
Splits: TypeAlias = Annotated[Array, SPLIT, 1]
NodeStats: TypeAlias = Annotated[Array, NODE_STATS, 1]


class GrowingTree(Struct):
    params: HistTreeParams
    quantizer: Quantizer
    stats: NodeStats
    splits: Splits  # by node: the split that it has made, or the best that it could make
    goes_right: ByteTable  # [node, bin], under that split
    # `write` fills these.
    nodes: Nodes
    categories: Int32s
    totals: FloatTable  # [node]: its number of rows and its Hessian
    n_nodes: int = 0
    n_categories: int = 0

    @helper
    def add_node(self, parent: int, gradient: int, packed: int) -> None:
        node = self.stats[self.n_nodes]
        node.gradient, node.packed, node.parent, node.left = gradient, packed, parent, NONE
        node.depth, node.lower, node.upper = 0, -np.inf, np.inf
        if parent != NONE:
            above = self.stats[parent]
            node.depth, node.lower, node.upper = above.depth + 1, above.lower, above.upper
        self.splits[self.n_nodes].gain = 0
        self.n_nodes += 1

    @inline
    def n_rows(self, node: int) -> int:
        return self.quantizer.count(self.stats[node].packed)

    @helper
    def can_split(self, node: int) -> bool:
        has_rows = node == 0 or self.n_rows(node) >= 2 * self.params.min_samples_leaf  # The root is not yet counted.
        return has_rows and self.stats[node].depth < self.params.max_depth and self.n_nodes < self.params.max_nodes

    @helper
    def newton_step(self, node: int) -> float:
        """-G / (H + λ) in fixed-point units, within the node's bounds."""
        stats, quantizer = self.stats[node], self.quantizer
        hessian = quantizer.hessian(stats.packed) + self.params.l2_regularization * quantizer.hessian_unit
        return min(max(-stats.gradient / max(hessian, 1.0), stats.lower), stats.upper)

    @helper
    def split(self, node: int, data: BinnedData) -> int:
        """Give a leaf the two children of its best split, and return the left one."""
        parent, split, left = self.stats[node], self.splits[node], self.n_nodes
        parent.left, split.gain = left, 0
        self.add_node(node, split.gradient, split.packed)
        self.add_node(node, parent.gradient - split.gradient, parent.packed - split.packed)
        direction = self.params.monotonic_cst[split.feature]
        if direction:
            middle = (self.newton_step(left) + self.newton_step(left + 1)) / 2
            self.stats[left + (direction < 0)].upper = self.stats[left + (direction > 0)].lower = middle
        if not data.is_categorical[split.feature]:
            goes_right, threshold = self.goes_right[node], np.uint8(split.threshold)
            for index in range(len(goes_right)):
                goes_right[index] = np.uint8(index) > threshold
            goes_right[0] = split.missing_right
        return left

    @helper
    def write(self, data: BinnedData) -> None:
        """Write the finished tree in the form of `soop.model.trees`."""
        params, quantizer, self.n_categories = self.params, self.quantizer, 0
        for index in range(self.n_nodes):
            node, stats, split = self.nodes[index], self.stats[index], self.splits[index]
            self.totals[index, 0] = self.n_rows(index)
            self.totals[index, 1] = quantizer.hessian(stats.packed) / quantizer.hessian_unit
            if stats.left == NONE:
                # Without a split, the gradients of an optimal baseline cancel except for their rounding errors.
                is_noise = index == 0 and abs(stats.gradient) < _GRADIENT_NOISE
                step = 0.0 if is_noise else self.newton_step(index) * quantizer.step_scale
                node.value = leaf_value(step, params.learning_rate, params.has_exponential_tails)
                node.jump = node.test = 0
                continue
            node.jump = stats.left - index
            if data.is_categorical[split.feature]:
                first, n_right = self.n_categories, 0
                for category in range(data.n_bins[split.feature]):
                    self.categories[first + n_right] = category
                    n_right += self.goes_right[index, category]
                self.n_categories += set_categories(node, split.feature, self.categories, first, n_right)
            else:
                node.value = data.edges[split.feature, split.threshold - 1]
                node.test = split.feature << FEATURE_SHIFT | THRESHOLD | MISSING_RIGHT * split.missing_right
