"""The work on rows for a tree of any size: each tile keeps every node's rows together."""

from typing import Any

import numpy as np

from soop.engine.boosting.hist.state import Growth
from soop.engine.boosting.sampling import TRAINING
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.span import view_as
from soop.runtime.random import keyed_bits, keyed_uniform

COUNTED, IDLE = 0, 2


@inline
def first_row(growth: Growth, tile: int) -> int:
    return min(len(growth.state.roles), tile * growth.tile_step)


@inline
def tile_size(growth: Growth, tile: int) -> int:
    return min(growth.tile_rows, len(growth.state.roles) - first_row(growth, tile))


@inline
def rows_of(growth: Growth, node: int, tile: int, kind: int) -> Any:
    extent = growth.extents[tile][4 * node + kind :]
    return growth.order[tile][extent[0] : extent[1]]


@inline
def bag_of(growth: Growth) -> tuple[float, int]:
    """This round's share of the rows, and the seed that draws them."""
    return growth.rules.subsample, keyed_bits(growth.rules.bag_seed, growth.round)


@inline
def is_counted(growth: Growth, row: int, bag: tuple[float, int]) -> bool:
    is_drawn = bag[0] >= 1 or keyed_uniform(bag[1], growth.row_numbers[row]) < bag[0]
    return (growth.state.roles[row] == TRAINING) & is_drawn


@helper
def seed_tile(growth: Growth, tile: int, thread_id: int) -> None:
    """Put the tile's rows into the root, the idle ones last."""
    order, spare = growth.order[tile][: tile_size(growth, tile)], view_as(growth.spare_rows[thread_id], np.uint16)
    first, bag, n_counted = first_row(growth, tile), bag_of(growth), 0
    for row in range(len(order)):
        order[n_counted] = spare[row - n_counted] = row
        n_counted += is_counted(growth, first + row, bag)
    _copy_rows(spare, order[n_counted:])
    extent = growth.extents[tile]
    extent[0], extent[1], extent[2], extent[3] = 0, n_counted, n_counted, len(order)


@helper
def _copy_rows(source: Any, target: Any) -> None:
    for place in range(len(target)):
        target[place] = source[place]


@helper
def partition_tile(growth: Growth, node: int, tile: int, kind: int, thread_id: int) -> None:
    """Rows keep their order, so that counting them reads memory forwards."""
    rows, spare = rows_of(growth, node, tile, kind), view_as(growth.spare_rows[thread_id], np.uint16)
    codes = growth.layout.columns[growth.splits[node].column][first_row(growth, tile) :]
    sides, n_right = growth.sides[node], 0
    for place in range(len(rows)):
        row = rows[place]
        side = np.int64(sides[codes[row]])
        rows[place - n_right] = spare[n_right] = row
        n_right += side  # type: ignore[assignment]
    _copy_rows(spare, rows[len(rows) - n_right :])
    whole, halves = (
        growth.extents[tile][4 * node + kind :],
        growth.extents[tile][4 * growth.branches[node].left + kind :],
    )
    halves[0], halves[5] = whole[0], whole[1]
    halves[1] = halves[4] = whole[1] - n_right


@helper
def score_tile(growth: Growth, tile: int, thread_id: int) -> None:
    n_rows, first = tile_size(growth, tile), first_row(growth, tile)
    if n_rows == 0:
        return
    for node in range(growth.n_nodes):
        if growth.nodes[node].jump:
            partition_tile(growth, node, tile, IDLE, thread_id)
    leaves = growth.leaves[first:] if len(growth.leaves) else growth.spare_rows[thread_id]
    for node in range(growth.n_nodes):
        for kind in range(COUNTED, IDLE + 1 if growth.nodes[node].jump == 0 else 0, IDLE):
            rows = rows_of(growth, node, tile, kind)
            for place in range(len(rows)):
                leaves[rows[place]] = node
    scores, nodes = growth.state.scores[growth.output][first:], growth.nodes
    for row in range(0 if len(growth.leaves) else n_rows):
        scores[row] += nodes[leaves[row]].value
