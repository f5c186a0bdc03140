"""The working memory of a split search. One thread owns it, and reuses it from node to node."""

from typing import Annotated, TypeAlias

import numpy as np

from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.params import TreeParams
from soop.runtime.arrays import Array, Floats, Int32s, Int32Table, Ints, IntTable
from soop.runtime.jit.decorators import inline
from soop.runtime.jit.struct import Struct
from soop.runtime.random import Stream

NO_GAIN = -np.inf
NOT_KEPT = -1
ANY_WEIGHTS, WHOLE_WEIGHTS, UNIT_WEIGHTS = range(3)

TALLY = np.dtype([(name, np.int64) for name in ("line", "first_run", "stop_run", "total")] + [("rate", np.float64)])
WINDOW = np.dtype([("low", np.int64), ("high", np.int64), ("bound", np.float64)])
PORTION = np.dtype([("count", np.int64), ("cost", np.float64)])
Portions: TypeAlias = Annotated[Array, PORTION, 1]
Tallies: TypeAlias = Annotated[Array, TALLY, 1]
Windows: TypeAlias = Annotated[Array, WINDOW, 1]


class Node(Struct):
    """The node under study: a slice of the tree's members, their amounts, and a summary of them."""

    members: Ints
    weights: Floats
    weighting: int = ANY_WEIGHTS  # what is known of them
    start: int = 0
    size: int = 0

    n_copies: int  # of each member in the node's sample. These three are explained in `outputs`.
    labels: Int32Table  # by output and row
    origins: Int32s  # by place in the sample: the member's own place

    amounts: IntTable  # by line, from place 0. Samples of the node follow from `first_spare` on.
    first_spare: int
    edges: IntTable  # by sample, where each run starts and the last one ends. Sample 0 is the whole node.
    n_runs: int = 0
    n_lines: int
    counts_rows: bool  # if so, the last line is 1 for every row

    tallies: Tallies  # the channels, then those for weight and count. A rate is a total per unit of weight.
    n_channels: int = 0
    n_tallies: int = 0
    weight_tally: int = 0  # classes need no tally of their own for it: it comes last, as the sum of the channels

    weight: float = 0.0
    values: Floats  # the prediction, unless it is the rates of the members' classes
    impurity: float = 0.0
    is_pure: bool = False

    weight_scale: float = 0.0  # amounts per unit of weight
    value_scale: float = 0.0  # a channel's rate is (value - value_offset) * value_scale
    value_offset: float = 0.0
    total: float = 0.0  # the weight, in amounts
    cost: float = 0.0  # the gain of a perfect split
    rarest: float = 0.0  # the lowest rate of a class
    reach: float = 0.0  # the most that one row can add to the channels per unit of weight; see `criteria`

    least_weight: float = 0.0  # of a child, in amounts
    floor: float = 0.0  # the bounds that monotone constraints above put on values here
    ceiling: float = 0.0

    @inline
    def own_members(self) -> Ints:
        return self.members[self.start : self.start + self.size]

    @inline
    def has_classes(self) -> bool:
        return self.weight_tally == self.n_tallies


class Cuts(Struct):
    """Candidate cuts with their tallies and gains."""

    keys: Int32s
    gains: Floats
    table: Ints  # a row of `stride` entries for each tally
    stride: int = 0
    count: int = 0
    shift: int = 0  # if positive, neighbouring cuts are 2**shift keys apart and others hide between them

    @inline
    def tally(self, index: int) -> Ints:
        return self.table[index * self.stride :]


class Best(Struct):
    """The best split of the node so far."""

    merit: float = NO_GAIN  # the gain, discounted if the column could memorise rows
    gain: float = NO_GAIN
    feature: int = 0
    turn: int = 0
    cut: int = 0
    keys_row: int = NOT_KEPT  # the row of `Search.keys` that still holds its keys
    missing_key: int = 0
    threshold: float = 0.0  # of a random cut
    middle: float = 0.0  # halfway between the children's values, for a constrained column
    right_levels: Ints
    n_right_levels: int = 0


class Panel(Struct):
    """Eight columns of a small node, one in each lane."""

    most_rows: int  # of a node that is searched this way; 0 if none may be
    lanes: IntTable  # the rows are named in `panel`
    shares: Floats  # how far through the range each random cut lies

    keys: Int32s  # these three have a vector for each member
    gains: Floats
    running: Ints  # from one vector of zeros on


class Entries(Struct):
    """How the stored entries of a sparse table are found for the node's members."""

    heaviest: float = 0.0  # the greatest weight of a member, in amounts
    least: int = 0  # a column with fewer entries cannot beat the best split

    places: Ints  # by row: `first_place` plus its place in the node, or less if it is no member
    first_place: int = 0
    next_first_place: int = 1
    row_costs: Floats  # by row: its part of the node's squared error, or 0 if it is no member

    most_dealt_rows: int  # a node up to this size has its members' entries dealt out to their columns beforehand
    is_dealt: bool = False
    dealt: Ints  # as place and rank, laid out as the table's entries are
    portions: Portions  # by column: the count of those and the sum of their rows' costs; zero between nodes


class Search(Struct):
    columns: RankedColumns
    rules: TreeParams
    node: Node
    cuts: Cuts
    best: Best
    panel: Panel
    random: Stream

    features: Int32s  # the columns to choose from, shuffled for each tree
    swaps: Int32s
    constant_in: Ints  # per column: the slice of members, as start << 32 | stop, where it last proved constant
    first_visited: int = 0
    n_visited: int = 0
    turn: int = 0  # when the column under study was drawn
    n_counted: int = 0
    has_candidate: bool = False
    work_left: int = 0
    is_abandoned: bool = False  # set from another thread; what follows may be wrong

    keys: Int32Table  # two rows, so that the best column's keys outlive the next gather
    keys_row: int = 0
    direction: int = 0
    trust: float = 1.0
    least_left: float = 0.0
    is_leading: bool = False  # whether the scan under way holds the best split

    windows: Windows
    bases: IntTable  # row 0 is all zeros; row w + 1 has each tally of the rows below window w
    sample_ranges: IntTable  # the lowest and highest key that each sample covers

    entries: Entries
    pairs: Ints
    spare: Ints
    counters: Ints

    @inline
    def own_keys(self) -> Int32s:
        return self.keys[self.keys_row]

    @inline
    def tolerance(self) -> float:
        """Gains this close are a tie, which rounding must not decide."""
        return self.node.cost * 2.0**-44
