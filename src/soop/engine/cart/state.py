"""The working memory of the search for a split, divided by role. One thread owns it and reuses it for every node."""

from typing import Annotated, TypeAlias

import numpy as np

from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.params import TreeParams
from soop.engine.cart.scratch import Scratch
from soop.engine.cart.sorting_network import SortingNetwork
from soop.runtime.arrays import Array, Floats, FloatTable, Int32s, Int32Table, Ints, IntTable, UInt32s
from soop.runtime.jit.decorators import inline
from soop.runtime.jit.struct import Struct
from soop.runtime.random import Stream

NO_GAIN = -np.inf
NOT_KEPT = -1
ANY_WEIGHTS, WHOLE_WEIGHTS, UNIT_WEIGHTS = range(3)

# The sum of one series of terms over some runs. `mean` is `total` per unit of the node's weight.
SUM = np.dtype([(name, np.int64) for name in ("series", "first_run", "stop_run", "total")] + [("mean", np.float64)])
# A range of keys, and an upper bound on the gain of any cut in it.
WINDOW = np.dtype([("low", np.int64), ("high", np.int64), ("bound", np.float64)])
# How many of a node's samples have a stored entry in a sparse feature, and the sum of their costs.
ENTRY_COUNT = np.dtype([("count", np.int64), ("cost", np.float64)])
Sums: TypeAlias = Annotated[Array, SUM, 1]
Windows: TypeAlias = Annotated[Array, WINDOW, 1]
EntryCounts: TypeAlias = Annotated[Array, ENTRY_COUNT, 1]


class Node(Struct):
    """The node being split: a slice of the tree's samples, and the statistics that the tree stores for it."""

    tree_samples: Ints  # partitioned so that every node's samples are contiguous
    tree_weights: Floats  # in the same order
    weight_kind: int = ANY_WEIGHTS
    start: int = 0
    size: int = 0
    lower_bound: float = 0.0  # on the value, from the monotonic constraints of the splits above
    upper_bound: float = 0.0

    weight: float = 0.0
    values: Floats  # (n_channels,): the prediction; unused for one output of classes, where `Totals` has it
    impurity: float = 0.0
    is_pure: bool = False

    @inline
    def samples(self) -> Ints:
        """From the node's first sample on. The slice runs past its end, so that whole vectors can be loaded."""
        return self.tree_samples[self.start :]

    @inline
    def weights(self) -> Floats:
        return self.tree_weights[self.start :]

    @inline
    def extent(self) -> int:
        """The node's slice, as ``start << 32 | stop``."""
        return self.start << 32 | (self.start + self.size)


class Terms(Struct):
    """The fixed-point terms of the node's samples, followed by those of its subsets."""

    # (n_series, capacity). Series 0 is the weight. Then come the weighted targets, and last a 1 if `has_counts`.
    table: IntTable
    first_free: int  # where subsets may start
    edges: IntTable  # (max_subsets, max_runs + 1): where each run of a subset starts, and where its last one ends
    n_runs: int = 0
    has_counts: bool  # min_samples_leaf needs the number of samples on each side

    # With several outputs of many classes, the node lists its samples once per output: see `statistics`.
    n_copies: int
    labels: Int32Table  # (n_outputs, n_rows)
    origins: Int32s  # for each copy, the position of its sample in the node

    @inline
    def size_of(self, subset: int) -> int:
        return self.edges[subset, self.n_runs] - self.edges[subset, 0]


class Totals(Struct):
    """The sums of the terms over the whole node, and their scales."""

    sums: Sums  # the channels, then the weight unless `has_classes`, then the count if there is one
    n_channels: int = 0
    n_sums: int = 0
    weight_index: int = 0  # which left sum is the weight

    weight: float = 0.0
    cost: float = 0.0  # which is also the gain of a perfect split
    min_mean: float = 0.0  # the fraction of the rarest class
    max_square: float = 0.0  # the greatest squared length of one sample's channels, per unit of its weight

    weight_scale: float = 0.0  # fixed-point units per unit of weight
    value_scale: float = 0.0  # a channel's mean is (value - value_offset) * value_scale
    value_offset: float = 0.0

    @inline
    def has_classes(self) -> bool:
        """Whether the channels are the classes of one output. The weight is then their sum, and is stored last."""
        return self.weight_index == self.n_sums


class Candidates(Struct):
    """The cuts of one feature that are being compared."""

    keys: Int32s
    gains: Floats
    table: Ints  # a row of `stride` left sums for each of the node's sums
    stride: int = 0
    count: int = 0
    shift: int = 0  # if positive, the cuts are the edges of bins that hold 2**shift keys each

    @inline
    def sum_left(self, index: int) -> Ints:
        """For each cut, that sum over the samples on its left."""
        return self.table[index * self.stride :]


class SplitRecord(Struct):
    """The best split of the node so far."""

    score: float = NO_GAIN  # the gain times the feature's reliability, by which splits are compared
    gain: float = NO_GAIN
    feature: int = 0
    draw: int = 0  # the feature's position in the order of drawing, which breaks ties
    cut: int = 0
    keys_index: int = NOT_KEPT  # the row of `Splitter.key_buffers` that still holds the feature's keys
    missing_key: int = 0
    threshold: float = 0.0  # of a random split
    middle_value: float = 0.0  # halfway between the children's values, for a monotonic feature
    right_categories: Ints
    n_right_categories: int = 0


class FeatureSampler(Struct):
    """Draws a node's features without replacement, by a Fisher-Yates shuffle that is undone afterwards."""

    features: Int32s  # those that the tree may use, shuffled once for each tree
    swaps: Int32s  # the position that each draw was taken from
    constant_in: Ints  # (n_features,): the extent of the node in which each feature last proved constant
    offset: int = 0  # where the draws start if all features are searched
    n_drawn: int = 0
    n_counted: int = 0  # towards max_features
    has_candidate: bool = False  # whether some feature could split the node


class FeatureLanes(Struct):
    """Eight features of a small node, one in each SIMD lane."""

    samples_per_lane: int  # a node is searched this way if it has at most so many for each feature; 0 if none may be
    network: SortingNetwork
    info: IntTable  # (LANE_FIELDS, 8): see `small_node_splitter`
    fractions: Floats  # (8,): how far along each feature's range its random threshold lies
    keys: Int32s  # (n_samples, 8), flat
    items: UInt32s  # (n_samples, 8), flat: the keys with their positions, sorted
    prefix_sums: Ints  # (n_samples + 1, 8), flat


class SparseIndex(Struct):
    """Finds the stored entries that belong to the node's samples."""

    max_weight: float = 0.0  # of a sample, in fixed point
    min_entries: int = 0  # a feature with fewer entries cannot beat the best split

    positions: Ints  # (n_rows,): `base` plus the row's position in the node; less than `base` for other rows
    base: int = 0
    next_base: int = 1
    row_costs: Floats  # (n_rows,): the row's part of the node's squared error; 0 for other rows

    max_scattered_samples: int  # a node up to this size copies its samples' entries to `scattered` first
    is_scattered: bool = False
    scattered: Ints  # (position, rank) pairs, laid out like the entries of the CSC matrix
    counts: EntryCounts  # (n_features,): of those pairs; all zero between nodes


class CategorySums(Struct):
    """The categories that are present in the node, each in a slot."""

    ids: Int32s  # (n_slots,)
    sums: IntTable  # (n_sums, n_slots)
    order: Ints  # the `count` slots that have samples
    count: int = 0
    marks: Int32s  # (n_categories,): all zero between uses
    scores: Floats  # (count,): by which the slots are sorted
    axis: Floats  # (n_channels,): the first principal component of the slots' means
    moments: FloatTable  # (2, n_slots): the sums of the samples' squared deviations, and of their squares


class WindowStack(Struct):
    """The ranges of keys that may still hold a better cut. See `scan`."""

    windows: Windows
    bases: IntTable  # row 0 is all zeros; row w + 1 has each sum over the samples below window w
    subset_ranges: IntTable  # (max_subsets, 2): the lowest and the highest key that each subset covers


class Splitter(Struct):
    """Everything that the search needs, and what is known about the feature being searched."""

    columns: RankedColumns
    params: TreeParams
    random: Stream
    node: Node
    terms: Terms
    totals: Totals
    sampler: FeatureSampler
    candidates: Candidates
    best: SplitRecord
    lanes: FeatureLanes
    sparse: SparseIndex
    categories: CategorySums
    stack: WindowStack
    scratch: Scratch

    work_left: int = 0  # visits of a sample until the kernel returns to Python
    is_cancelled: bool = False  # set from another thread; the result is then discarded
    min_weight_leaf: float = 0.0  # in fixed point

    key_buffers: Int32Table  # (2, capacity): two, so that the best feature's keys survive the search of the next
    keys_index: int = 0
    draw: int = 0
    monotonic: int = 0  # the feature's constraint: 1, -1 or 0
    reliability: float = 1.0  # below 1 for a feature with so many categories that it could fit noise
    min_weight_left: float = 0.0
    holds_best: bool = False  # whether the scan in progress has found the best split so far

    @inline
    def keys(self) -> Int32s:
        """The keys of the feature being searched, laid out like the terms."""
        return self.key_buffers[self.keys_index]

    @inline
    def tolerance(self) -> float:
        """Gains that differ by less are a tie, which rounding must not decide."""
        return self.totals.cost * 2.0**-44

    @inline
    def terms_of(self, subset: int, index: int) -> tuple[Ints, int, int]:
        """The series that a sum adds up, and where its terms start and stop in a subset."""
        terms, entry = self.terms, self.totals.sums[index]
        return terms.table[entry.series], terms.edges[subset, entry.first_run], terms.edges[subset, entry.stop_run]

    @inline
    def copy_keys(self) -> None:
        """Give the samples' keys to their copies, if there are any."""
        keys = self.keys()
        for i in range(self.node.size, self.terms.n_copies * self.node.size):
            keys[i] = keys[self.terms.origins[i]]
