"""Exact Shapley values of trees, where an unknown column follows both branches in the shares of training.

Take a leaf of value v. For each column j on its path let z_j be the product of the shares of j's branches, and let
o_j be 1 if the row takes all of them ("agrees") and 0 if not. Shapley's weights are Beta integrals, so the leaf gives

    column i:  the integral over t from 0 to 1 of  v * P(t) * (o_i - z_i) / F_i(t)
    where      F_j(t) = z_j * (1 - t) + o_j * t    and P is the product of all the F_j.

The integrand is a polynomial of lower degree than the number of columns on the path, so Gauss-Legendre quadrature
on half as many points is exact. P is passed down the tree, and the sum of v * P is passed back up. Each branch
credits its column with that sum times the change that it made to (o - z) / F, which telescopes to the formula above.
A branch thus costs a few operations per point, whatever lies below it, and a tile of rows shares every one.
"""

from functools import cache
from typing import Annotated, Any, TypeAlias

import numpy as np
from scipy.special import roots_sh_legendre

from soop.model.explain.sums import WeightedTrees
from soop.model.trees.nodes import FEATURE_SHIFT, MISSING_RIGHT, THRESHOLD, side_of
from soop.model.trees.trees import CATEGORIES, NODES, VECTORS, Trees
from soop.runtime.arrays import Array, ByteTable, Floats, FloatTable, Int32s, Ints, aligned
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import width_of
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.threads import checkpoint, run_blocks, thread_count
from soop.runtime.simd import load, multiply_add, splat, store, where

_LANES = 16
_TILE_ROWS = 64
_MOST_POINTS = 8  # in one pass
_STACK_VALUES = 2**22  # very deep trees take fewer rows and points at once
_WORK_PER_CALL, _WORK_PER_THREAD = 50_000_000, 2_000_000  # nodes times rows times points

# A node on the current path. `cover` is z for the column of the branch into it, and `earlier` is the level of the
# last branch before it on that column, or 0, where z and o are 1.
_STEP = np.dtype(
    [(name, np.int64) for name in ("node", "column", "earlier", "n_entered")]
    + [(name, np.float64) for name in ("share", "cover")]
)
_Steps: TypeAlias = Annotated[Array, _STEP, 1]


class _Tile(Struct):
    """Rows lie side by side: a line of the tables by level is `[point, row]`."""

    model: WeightedTrees
    covers: Floats  # by node, the weight of its training rows
    n_points: int
    points: Floats
    point_weights: Floats
    values: FloatTable  # [column that the trees see, row]
    credits: FloatTable  # [column * n_outputs + output, row]

    path: _Steps
    last_level: Ints  # by column
    agrees: FloatTable  # [level, row]
    products: FloatTable  # [level]
    sums: FloatTable  # [level * width + output]
    has_sum: ByteTable  # [level, output]: a small subtree holds few of many classes

    @inline
    def follow(self, split: Any, side: int, feature: int, levels: Int32s, level: int) -> None:
        """Find the rows that agree with the branch into `level`."""
        values, before, now = self.values[feature], self.agrees[self.path[level].earlier], self.agrees[level]
        if split.test & THRESHOLD:
            for row in range(0, len(now), _LANES):
                x = load(values, row, _LANES)
                goes_right = (x > split.value) | (x != x) & (split.test & MISSING_RIGHT != 0)
                store(now, row, where(goes_right ^ (side == 0), load(before, row, _LANES), 0.0))
        else:
            for row in range(len(now)):
                now[row] = before[row] * (side_of(split, values[row], True, levels) == side)

    @inline
    def pass_down(self, level: int) -> None:
        step, n_rows = self.path[level], width_of(self.agrees)
        before, now, share = self.agrees[step.earlier], self.agrees[level], step.share
        above, here = self.products[level - 1], self.products[level]
        for point in range(self.n_points):
            stays, strays = _ratios(self.points[point], step.cover, self.path[step.earlier].cover)
            for row in range(0, n_rows, _LANES):
                ratio = where(load(now, row, _LANES) > 0, stays, where(load(before, row, _LANES) > 0, strays, share))
                store(here, point * n_rows + row, load(above, point * n_rows + row, _LANES) * ratio)

    @helper
    def pass_up(self, level: int, below: Floats, factor: float, above: Floats, adds: bool, credits: Floats) -> None:
        """Credit the branch into `level` for the sum `factor * below`, and put that in or add it to the parent's."""
        step, n_rows = self.path[level], width_of(self.agrees)
        before, now = self.agrees[step.earlier], self.agrees[level]
        for point in range(self.n_points):
            stays, strays = _changes(self.points[point], step.cover, self.path[step.earlier].cover)
            for row in range(0, n_rows, _LANES):
                place = point * n_rows + row
                amount = load(below, place, _LANES) * factor
                change = where(load(now, row, _LANES) > 0, stays, load(before, row, _LANES) * strays)
                store(credits, row, multiply_add(amount, change, load(credits, row, _LANES)))
                store(above, place, amount + load(above, place, _LANES) if adds else amount)


class _Row(_Tile):
    """A tile of one row, whose lanes hold the points. Its arithmetic is the same, and so are its values, to the bit."""

    @inline
    def follow(self, split: Any, side: int, feature: int, levels: Int32s, level: int) -> None:
        takes = side_of(split, self.values[feature, 0], self.model.trees.has_categories, levels) == side
        self.agrees[level, 0] = self.agrees[self.path[level].earlier, 0] * takes

    @inline
    def pass_down(self, level: int) -> None:
        step = self.path[level]
        ratio = splat(step.share, _MOST_POINTS)
        if self.agrees[step.earlier, 0]:
            stays, strays = _ratios(load(self.points, 0, _MOST_POINTS), step.cover, self.path[step.earlier].cover)
            ratio = stays if self.agrees[level, 0] else strays
        store(self.products[level], 0, load(self.products[level - 1], 0, _MOST_POINTS) * ratio)

    @inline
    def pass_up(self, level: int, below: Floats, factor: float, above: Floats, adds: bool, credits: Floats) -> None:
        step, amount = self.path[level], load(below, 0, _MOST_POINTS) * factor
        store(above, 0, amount + load(above, 0, _MOST_POINTS) if adds else amount)
        if self.agrees[step.earlier, 0]:
            stays, strays = _changes(load(self.points, 0, _MOST_POINTS), step.cover, self.path[step.earlier].cover)
            change, credit = stays if self.agrees[level, 0] else strays, load(credits, 0, 1)
            for point in range(self.n_points):
                credit = multiply_add(splat(amount[point], 1), change[point], credit)
            store(credits, 0, credit)


@inline
def _ratios(t: Any, cover: float, earlier_cover: float) -> tuple[Any, Any]:
    """What a branch does to P, for a row that agrees with it and for one that agreed until now."""
    undo = 1.0 / (earlier_cover * (1.0 - t) + t)
    return (cover * (1.0 - t) + t) * undo, cover * (1.0 - t) * undo


@inline
def _changes(t: Any, cover: float, earlier_cover: float) -> tuple[Any, Any]:
    """The same for (o - z) / F."""
    so_far = (1.0 - earlier_cover) / (earlier_cover * (1.0 - t) + t)
    return (1.0 - cover) / (cover * (1.0 - t) + t) - so_far, -1.0 / (1.0 - t) - so_far


@cache
def _quadrature(n_points: int, per_pass: int) -> list[tuple[int, Floats, Floats]]:
    """By pass: how many points from 0 to 1 it has, those points, and their weights. Zeros fill up a vector."""
    passes = np.split(np.array(roots_sh_legendre(n_points)), range(per_pass, n_points, per_pass), axis=1)
    return [(part.shape[1], *np.pad(part, [(0, 0), (0, _MOST_POINTS - part.shape[1])])) for part in passes]


def shapley_values(
    model: WeightedTrees, leaf_covers: Array, X: Any, n_columns: int, n_jobs: int | None
) -> tuple[Array, Floats]:
    """`[row, column, output]` for a checked matrix, dense or CSR, and the mean sum, to which they add."""
    trees, n_rows = model.trees, X.shape[0]
    covers, means = np.empty(len(trees.nodes)), np.zeros(model.n_outputs)
    n_levels = 1 + _weigh_nodes(model, leaf_covers.astype(np.float64), covers, np.zeros(len(covers), np.int32), means)
    n_needed = max(1, (min(n_levels - 1, n_columns) + 1) // 2)
    room = _STACK_VALUES // (n_levels * (trees.width + 1))
    n_points = max(1, min(n_needed, _MOST_POINTS, room // _TILE_ROWS))
    passes = _quadrature(n_needed, n_points)
    tile_rows = 1 if n_rows == 1 else max(1, min(_TILE_ROWS, room) // _LANES) * _LANES
    work = len(trees.nodes) * max(tile_rows, _LANES) * n_points
    trees_per_call = max(1, trees.n_trees * _WORK_PER_CALL // work)
    result = np.empty((n_rows, n_columns, model.n_outputs))

    def explain_block(start: int, stop: int) -> None:
        n_lanes = min(tile_rows, -(-(stop - start) // _LANES) * _LANES)
        tile = _new_tile(model, covers, passes[0], n_columns, n_levels, n_lanes)
        for first_row in range(start, stop, tile_rows):
            rows = X[first_row : min(stop, first_row + tile_rows)]
            size = rows.shape[0]
            tile.values[:, :size], tile.credits[:] = (rows if isinstance(rows, np.ndarray) else rows.toarray()).T, 0
            for one_pass in passes:
                if len(passes) > 1:
                    tile.n_points, tile.points, tile.point_weights = one_pass
                for tree in range(0, trees.n_trees, trees_per_call):
                    checkpoint()
                    _explain(tile, tree, min(trees.n_trees, tree + trees_per_call))
            result[first_row : first_row + size] = tile.credits[:, :size].T.reshape(size, n_columns, -1)

    block_rows = tile_rows * max(1, _WORK_PER_THREAD // work)
    run_blocks(explain_block, n_rows, block_rows, thread_count(n_jobs) if n_rows > block_rows else 1)
    return result, means


def _new_tile(
    model: WeightedTrees,
    covers: Floats,
    first_pass: tuple[int, Floats, Floats],
    n_columns: int,
    n_levels: int,
    n_rows: int,
) -> _Tile:
    width, (n_points, points, point_weights) = model.trees.width, first_pass
    kind, table, line = (_Row, np.empty, _MOST_POINTS) if n_rows == 1 else (_Tile, aligned, n_points * n_rows)
    return kind(
        model=model,
        covers=covers,
        n_points=n_points,
        points=points,
        point_weights=point_weights,
        values=np.zeros((len(model.sources), n_rows)),
        credits=table((n_columns * model.n_outputs, n_rows)),
        path=np.zeros(n_levels, _STEP),
        last_level=np.zeros(n_columns, np.int64),
        agrees=table((n_levels, n_rows)),
        products=table((n_levels, line)),
        sums=table((n_levels * width, line)),
        has_sum=np.zeros((n_levels, width), np.uint8),
    )


@inline
def _leaf_output(trees: Trees, tree: int, named: float, output: int) -> float:
    width = width_of(trees.vectors)
    if width == 1:
        return named
    if named < width:
        return 1.0 if int(named) == output else 0.0
    return trees.vectors[trees.starts[tree, VECTORS] + int(named) - width, output]


@jit_entry
def _weigh_nodes(model: WeightedTrees, leaf_covers: Floats, covers: Floats, heights: Int32s, means: Floats) -> int:
    """Returns the greatest depth."""
    trees, deepest = model.trees, 0
    for tree in range(len(model.weights)):
        root, stop = trees.starts[tree, NODES], trees.starts[tree + 1, NODES]
        n_leaves = (stop + tree + 1) // 2  # each tree has one leaf more than it has splits
        for node in range(stop - 1, root - 1, -1):
            left = node + np.int64(trees.nodes[node].jump)
            if left > node:
                covers[node], heights[node] = covers[left] + covers[left + 1], 1 + max(heights[left], heights[left + 1])
            else:
                n_leaves -= 1
                covers[node] = leaf_covers[n_leaves]
        deepest = max(deepest, heights[root])
        for node in range(root, stop):
            for output in range(0 if trees.nodes[node].jump else width_of(trees.vectors)):
                value = model.weights[tree] * _leaf_output(trees, tree, trees.nodes[node].value, output)
                means[trees.output_columns[tree] + output] += value * (covers[node] / covers[root])
    return deepest


@jit_entry
def _explain(tile: _Tile, first_tree: int, stop_tree: int) -> None:
    trees, path, n_rows = tile.model.trees, tile.path, width_of(tile.agrees)
    for row in range(n_rows):
        tile.agrees[0, row] = 1
        for point in range(width_of(tile.products) // n_rows):
            tile.products[0, point * n_rows + row] = tile.point_weights[point]
    for tree in range(first_tree, stop_tree):
        level, path[0].node, path[0].cover, path[0].n_entered = 0, trees.starts[tree, NODES], 1.0, 0
        while level >= 0:
            if trees.nodes[path[level].node].jump and path[level].n_entered < 2:
                level += 1
                _enter(tile, tree, level)
                tile.pass_down(level)
                continue
            if level:
                _leave(tile, tree, level)
            level -= 1


@inline
def _enter(tile: _Tile, tree: int, level: int) -> None:
    """Take the next branch out of the level above."""
    trees, parent, step = tile.model.trees, tile.path[level - 1], tile.path[level]
    split, side = trees.nodes[parent.node], parent.n_entered
    feature: Any = np.int64(split.test >> FEATURE_SHIFT)
    step.node, step.column, step.n_entered = parent.node + np.int64(split.jump) + side, tile.model.sources[feature], 0
    step.earlier, step.share = tile.last_level[step.column], tile.covers[step.node] / tile.covers[parent.node]
    step.cover = tile.path[step.earlier].cover * step.share
    parent.n_entered, tile.last_level[step.column] = side + 1, level
    tile.follow(split, side, feature, trees.categories[trees.starts[tree, CATEGORIES] :], level)
    for output in range(width_of(tile.has_sum)):
        tile.has_sum[level, output] = 0


@inline
def _leave(tile: _Tile, tree: int, level: int) -> None:
    trees, step = tile.model.trees, tile.path[level]
    node, width = trees.nodes[step.node], width_of(tile.has_sum)
    for output in range(width):
        if node.jump:
            below, factor = tile.sums[level * width + output], float(tile.has_sum[level, output])
        else:
            below = tile.products[level]
            factor = tile.model.weights[tree] * _leaf_output(trees, tree, node.value, output)
        if factor != 0:
            above, adds = tile.sums[(level - 1) * width + output], tile.has_sum[level - 1, output] != 0
            credits = tile.credits[step.column * tile.model.n_outputs + trees.output_columns[tree] + output]
            tile.pass_up(level, below, factor, above, adds, credits)
            tile.has_sum[level - 1, output] = 1
    tile.last_level[step.column] = step.earlier
