"""Everything that the growth of one tree reads and writes.

Glossary:
    units      gradients and curvatures are summed as integers, so that no order of summing changes them
    cell       two integers: a sum of gradients, and a mass
    mass       a sum of curvatures, shifted left by `count_bits`, plus the number of rows
    counts     a thread's cells for each bundle and byte value, all zero between uses
    histogram  a node's running sums of cells over each column's codes: eight gradients, eight masses, and so on
    tile       up to 65,536 neighbouring rows, which one task partitions and counts
    label      in a tree of up to 64 leaves, a byte for each row that names its leaf
    part       some bundles of one band, which one task sums and scans
    idle rows  those that follow the tree's splits without being counted: for validation, or out of the bag
"""

from typing import Annotated, TypeAlias

import numpy as np

from soop.engine.boosting.gradients import Scores
from soop.engine.boosting.hist.layout import Layout
from soop.model.trees.bins import N_BINS
from soop.model.trees.nodes import Nodes
from soop.runtime.arrays import (
    Array,
    Bytes,
    ByteTable,
    FloatTable,
    Int8s,
    Int32s,
    Int32Table,
    Ints,
    IntTable,
)
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.spin_pool import TaskQueue

NONE = -1
MOST_TILE_ROWS = 2**16
IDLE_LABEL = 128  # added to the label of an idle row, so a tree with labels has fewer nodes than this
LABEL_LANES = 64
BUNDLE_WORDS = 2 * N_BINS + 8  # the odd cache line keeps bundles from competing for the same cache sets

# What the tasks of a batch do. While the tree is MERGING or GROWN, Python is in charge.
NEW, SEEDING, PARTITIONING, SUMMING, MERGING, SCANNING, SCORING, GROWN = range(8)

# Codes up to `cut` go left, except that `missing_right` decides for code 0. Padded against false sharing.
SPLIT = np.dtype(
    [
        ("gain", "f8"),
        *((name, "i8") for name in ("column", "cut", "missing_right", "gradient", "mass")),
        ("padding", "i8", 2),
    ]
)
BRANCH = np.dtype(
    [
        *((name, "i8") for name in ("gradient", "mass", "parent", "left", "depth", "histogram")),
        *((name, "f8") for name in ("lower", "upper")),  # bounds on the Newton step, from monotone constraints
    ]
)
RowTable: TypeAlias = Annotated[Array, np.uint16, 2]
Splits: TypeAlias = Annotated[Array, SPLIT, 1]
Branches: TypeAlias = Annotated[Array, BRANCH, 1]


class Rules(Struct):
    most_nodes: int
    max_depth: int
    min_rows: int
    learning_rate: float
    has_exponential_tails: bool
    subsample: float
    max_features: float
    directions: Int8s  # by column: 1 or -1 for a monotone constraint
    is_monotone: bool
    sources: Ints  # by column: the user's column from which it stems, as `groups` counts them
    groups: ByteTable  # a branch uses the sources of one group only, if there are groups
    most_sources: int  # and no more than this many, if it is not 0
    # In the units of the weights:
    l2: float
    min_curvature: float
    category_smoothing: float
    bag_seed: int
    column_seed: int


class Growth(Struct):
    layout: Layout
    rules: Rules
    state: Scores
    board: TaskQueue
    row_numbers: Ints  # needed only for subsampling
    is_local: bool
    differentiates: bool  # whether scoring the rows finishes a round, so that their next derivatives can follow at once
    count_bits: int
    tile_rows: int
    tile_step: int  # from one tile's first row to the next's; 0 if each part has a tile of all the rows to itself
    n_tiles: int
    parts: Ints  # each one's first bundle, and their end
    most_rows_by_parts: int  # larger nodes are counted tile by tile

    # By tile:
    labels: ByteTable  # each row's leaf, if the tree is small
    order: RowTable  # row numbers within the tile: the counted node's if there are labels, or else all, node by node
    extents: Int32Table  # [tile, 4 * node:]: the start and stop in `order` of its counted and of its idle rows
    histograms: IntTable
    free_histograms: Ints
    owners: Ints  # by histogram
    heap: Ints  # the leaves that could be split, with the best first
    right_ranges: Bytes
    # By thread_id:
    counts: IntTable
    spare_cells: IntTable
    spare_rows: Int32Table
    spare_keys: FloatTable
    # By node:
    branches: Branches
    splits: Splits  # the best that a leaf could make, or the one made
    sides: ByteTable  # [node, code]: 1 if that split sends the code right
    # For the counted and the derived node, by column or by part:
    is_allowed: ByteTable
    candidates: Splits
    candidate_sides: ByteTable
    on_path: Ints  # by source, for choosing the allowed columns

    # The result. If there is room for `leaves`, they are recorded and the scores are left alone.
    nodes: Nodes
    levels: Int32s
    totals: FloatTable  # [node]: its rows and its curvature
    leaves: Int32s
    n_nodes: int = 0
    n_levels: int = 0

    # Set for each tree. Units are per 1 in `state.pairs`; the two scales are units per true 1.
    round: int = 0
    output: int = 0
    gradient_units: float = 1.0
    curvature_units: float = 1.0
    curvature_scale: float = 1.0
    step_scale: float = 1.0  # from a ratio of units to a Newton step

    phase: int = NEW
    n_free: int = 0
    n_heaped: int = 0
    n_right_ranges: int = 0
    work: int = 0
    splitting: int = NONE
    counted: int = NONE
    derived: int = NONE  # its histogram is its parent's less the counted node's
    uncounted: int = NONE  # to be counted next, because its parent had given up its histogram
    is_by_tiles: bool = False
