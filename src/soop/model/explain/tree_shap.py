"""Path-dependent Tree SHAP: exact Shapley values, where an absent feature follows both branches by their cover.

A node's *cover* is the weight of its training rows. Take a leaf of value v. For each feature j on its path, let z_j be
the product of the cover fractions of j's branches. Let o_j be 1 if the row takes all those branches (it *agrees*), and
otherwise 0. The Shapley weights are Beta integrals, so the leaf contributes::

    to feature i:  the integral over t from 0 to 1 of  v * P(t) * (o_i - z_i) / F_i(t)
    where          F_j(t) = z_j * (1 - t) + o_j * t,  and P is the product of all the F_j.

The integrand is a polynomial of lower degree than the number of features on the path, so Gauss-Legendre quadrature on
half as many points is exact. P is passed down the tree, and the sum of v * P is passed back up. Each branch adds to its
feature that sum times the change that it made to (o - z) / F, which telescopes to the formula above. So a branch costs
a few operations per point, whatever lies below it, and is vectorised over a tile of rows.

The values are those of Lundberg et al., "From Local Explanations to Global Understanding with Explainable AI for Trees"
(2020). Passing polynomials down and up follows Yu, Xu, Bifet and Read, "Linear TreeShap" (2022).
"""

from copy import copy
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Annotated, Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import roots_sh_legendre

from soop.model.explain.weighted_trees import WeightedTrees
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
_MAX_POINTS = 8  # in one pass
_STACK_VALUES = 2**22  # very deep trees take fewer rows and points at once
_WORK_PER_CALL, _WORK_PER_THREAD = 50_000_000, 2_000_000  # nodes times rows times points

# A node on the current path. `cover` is z for the feature of the branch into it. `earlier` is the depth of the previous
# branch on that feature, or 0, where z and o are 1.
_STEP = np.dtype(
    [(name, np.int64) for name in ("node", "column", "earlier", "n_entered")]
    + [(name, np.float64) for name in ("fraction", "cover")]
)
_Steps: TypeAlias = Annotated[Array, _STEP, 1]


class _Tile(Struct):
    """The state of the traversal for a tile of rows. The vector lanes hold the rows."""

    model: WeightedTrees
    covers: Floats  # (n_nodes,)
    n_points: int
    points: Floats
    point_weights: Floats
    values: FloatTable  # (n_columns that the trees see, n_rows)
    contributions: FloatTable  # (n_columns * n_outputs, n_rows)

    path: _Steps
    last_depth: Ints  # (n_columns,): of the latest branch on each column
    agrees: FloatTable  # (n_depths, n_rows): o
    products: FloatTable  # (n_depths, n_points * n_rows): P
    sums: FloatTable  # (n_depths * width, n_points * n_rows): the sum of v * P
    has_sum: ByteTable  # (n_depths, width): a small subtree holds only a few of many classes

    @inline
    def follow(self, split: Any, side: int, feature: int, ids: Int32s, depth: int) -> None:
        """Find the rows that agree with the branch into the node at `depth`."""
        values, before, now = self.values[feature], self.agrees[self.path[depth].earlier], self.agrees[depth]
        if split.test & THRESHOLD:
            for row in range(0, len(now), _LANES):
                x = load(values, row, _LANES)
                goes_right = (x > split.value) | (x != x) & (split.test & MISSING_RIGHT != 0)
                store(now, row, where(goes_right ^ (side == 0), load(before, row, _LANES), 0.0))
        else:
            for row in range(len(now)):
                now[row] = before[row] * (side_of(split, values[row], True, ids) == side)

    @inline
    def pass_down(self, depth: int) -> None:
        """Compute P at `depth` from P at its parent."""
        step, n_rows = self.path[depth], width_of(self.agrees)
        before, now, fraction = self.agrees[step.earlier], self.agrees[depth], step.fraction
        above, here = self.products[depth - 1], self.products[depth]
        for point in range(self.n_points):
            if_agrees, if_leaves = _ratios(self.points[point], step.cover, self.path[step.earlier].cover)
            for row in range(0, n_rows, _LANES):
                otherwise = where(load(before, row, _LANES) > 0, if_leaves, fraction)
                ratio = where(load(now, row, _LANES) > 0, if_agrees, otherwise)
                store(here, point * n_rows + row, load(above, point * n_rows + row, _LANES) * ratio)

    @helper
    def pass_up(
        self, depth: int, below: Floats, factor: float, above: Floats, adds: bool, contributions: Floats
    ) -> None:
        """Add the branch's contribution for the sum ``factor * below``. Store that sum in `above`, or add it."""
        step, n_rows = self.path[depth], width_of(self.agrees)
        before, now = self.agrees[step.earlier], self.agrees[depth]
        for point in range(self.n_points):
            if_agrees, if_leaves = _changes(self.points[point], step.cover, self.path[step.earlier].cover)
            for row in range(0, n_rows, _LANES):
                place = point * n_rows + row
                amount = load(below, place, _LANES) * factor
                change = where(load(now, row, _LANES) > 0, if_agrees, load(before, row, _LANES) * if_leaves)
                store(contributions, row, multiply_add(amount, change, load(contributions, row, _LANES)))
                store(above, place, amount + load(above, place, _LANES) if adds else amount)


class _SingleRow(_Tile):
    """A tile of one row, whose vector lanes hold the points. Its arithmetic is the same, and so are its bits."""

    @inline
    def follow(self, split: Any, side: int, feature: int, ids: Int32s, depth: int) -> None:
        takes = side_of(split, self.values[feature, 0], self.model.trees.has_categories, ids) == side
        self.agrees[depth, 0] = self.agrees[self.path[depth].earlier, 0] * takes

    @inline
    def pass_down(self, depth: int) -> None:
        step = self.path[depth]
        ratio = splat(step.fraction, _MAX_POINTS)
        if self.agrees[step.earlier, 0]:
            if_agrees, if_leaves = _ratios(load(self.points, 0, _MAX_POINTS), step.cover, self.path[step.earlier].cover)
            ratio = if_agrees if self.agrees[depth, 0] else if_leaves
        store(self.products[depth], 0, load(self.products[depth - 1], 0, _MAX_POINTS) * ratio)

    @inline
    def pass_up(
        self, depth: int, below: Floats, factor: float, above: Floats, adds: bool, contributions: Floats
    ) -> None:
        step, amount = self.path[depth], load(below, 0, _MAX_POINTS) * factor
        store(above, 0, amount + load(above, 0, _MAX_POINTS) if adds else amount)
        if self.agrees[step.earlier, 0]:
            points = load(self.points, 0, _MAX_POINTS)
            if_agrees, if_leaves = _changes(points, step.cover, self.path[step.earlier].cover)
            change, contribution = if_agrees if self.agrees[depth, 0] else if_leaves, load(contributions, 0, 1)
            for point in range(self.n_points):
                contribution = multiply_add(splat(amount[point], 1), change[point], contribution)
            store(contributions, 0, contribution)


@inline
def _ratios(t: Any, cover: float, earlier_cover: float) -> tuple[Any, Any]:
    """Return the factors by which a branch multiplies P: for a row that agrees, and for one that stops agreeing."""
    inverse = 1.0 / (earlier_cover * (1.0 - t) + t)
    return (cover * (1.0 - t) + t) * inverse, cover * (1.0 - t) * inverse


@inline
def _changes(t: Any, cover: float, earlier_cover: float) -> tuple[Any, Any]:
    """Return the changes that a branch makes to (o - z) / F, for the same two kinds of row."""
    now, before = cover * (1.0 - t) + t, earlier_cover * (1.0 - t) + t
    inverse = 1.0 / (now * before * (1.0 - t))  # over a common denominator, both take one division
    return (earlier_cover - cover) * (1.0 - t) * inverse, -now * inverse


@cache
def _quadrature(n_points: int, per_pass: int) -> list[tuple[int, Floats, Floats]]:
    """Return, for each pass, its number of points, the points in (0, 1) and their weights, padded with zeros."""
    passes = np.split(np.array(roots_sh_legendre(n_points)), range(per_pass, n_points, per_pass), axis=1)
    return [(part.shape[1], *np.pad(part, [(0, 0), (0, _MAX_POINTS - part.shape[1])])) for part in passes]


class _Explainer:
    """All that depends on the model alone. Preparing it takes longer than explaining one row with small trees."""

    def __init__(self, model: WeightedTrees, leaf_covers: Array, n_columns: int) -> None:
        trees, self.model, self.leaf_covers, self.n_columns = model.trees, model, leaf_covers, n_columns
        self.covers, self.means = np.empty(len(trees.nodes)), np.zeros(model.n_outputs)
        heights = np.zeros(len(self.covers), np.int32)
        self.n_depths = 1 + _compute_covers(model, leaf_covers.astype(np.float64), self.covers, heights, self.means)
        n_needed = max(1, (min(self.n_depths - 1, n_columns) + 1) // 2)
        room = _STACK_VALUES // (self.n_depths * (trees.width + 1))
        n_points = max(1, min(n_needed, _MAX_POINTS, room // _TILE_ROWS))
        self.passes = _quadrature(n_needed, n_points)
        self.tile_rows = max(1, min(_TILE_ROWS, room) // _LANES) * _LANES
        self.work_per_row = len(trees.nodes) * n_points
        self.spare_tiles: SimpleQueue[_Tile] = SimpleQueue()  # of one row

    def serves(self, model: WeightedTrees, leaf_covers: Array, n_columns: int) -> bool:
        """Whether it was prepared for these arguments, given that the trees are the same."""
        own = self.model
        is_same = own.weights.tobytes() == model.weights.tobytes() and own.sources.tobytes() == model.sources.tobytes()
        return is_same and self.leaf_covers is leaf_covers and self.n_columns == n_columns

    def explain_row(self, X: Any, result: Array) -> None:
        try:
            tile = self.spare_tiles.get_nowait()
        except Empty:
            tile = _new_tile(self, 1)
        self._explain_tile(tile, X, result)
        self.spare_tiles.put(tile)  # not after an error, which may leave it in the middle of a tree

    def explain_block(self, X: Any, result: Array, start: int, stop: int) -> None:
        tile = _new_tile(self, min(self.tile_rows, -(-(stop - start) // _LANES) * _LANES))
        for first in range(start, stop, self.tile_rows):
            rows = slice(first, min(stop, first + self.tile_rows))
            self._explain_tile(tile, X[rows], result[rows])

    def _explain_tile(self, tile: _Tile, rows: Any, result: Array) -> None:
        size, n_trees = len(result), len(self.model.weights)
        trees_per_call = max(1, n_trees * _WORK_PER_CALL // (self.work_per_row * max(size, _LANES)))
        tile.values[:, :size] = (rows if isinstance(rows, np.ndarray) else rows.toarray()).T
        tile.contributions.fill(0)
        for one_pass in self.passes:
            if len(self.passes) > 1:
                tile.n_points, tile.points, tile.point_weights = one_pass
            for tree in range(0, n_trees, trees_per_call):
                checkpoint()
                _explain(tile, tree, min(n_trees, tree + trees_per_call))
        result[:] = tile.contributions[:, :size].T.reshape(result.shape)


# Kept while the trees live, since whoever explains one row tends to explain another.
_ROW_EXPLAINERS: WeakKeyDictionary[Trees, _Explainer] = WeakKeyDictionary()


def shapley_values(
    model: WeightedTrees, leaf_covers: Array, X: Any, n_columns: int, n_jobs: int | None
) -> tuple[Array, Floats]:
    """Return the values, with shape (n_rows, n_columns, n_outputs), and each output's expected sum.

    `X` is a validated matrix, dense or CSR.
    """
    n_rows, explainer = X.shape[0], _ROW_EXPLAINERS.get(model.trees)
    if explainer is None or not explainer.serves(model, leaf_covers, n_columns):
        own = copy(model)
        own.trees = copy(model.trees)  # an entry that referred to its own key would never be freed
        explainer = _Explainer(own, leaf_covers, n_columns)
    result = np.empty((n_rows, n_columns, model.n_outputs))
    if n_rows == 1:
        _ROW_EXPLAINERS[model.trees] = explainer
        explainer.explain_row(X, result)
    else:
        block_rows = explainer.tile_rows * max(1, _WORK_PER_THREAD // (explainer.work_per_row * explainer.tile_rows))
        n_threads = thread_count(n_jobs) if n_rows > block_rows else 1
        run_blocks(partial(explainer.explain_block, X, result), n_rows, block_rows, n_threads)
    return result, explainer.means.copy()


def _new_tile(explainer: _Explainer, n_rows: int) -> _Tile:
    model, n_columns, n_depths = explainer.model, explainer.n_columns, explainer.n_depths
    width, (n_points, points, point_weights) = model.trees.width, explainer.passes[0]
    kind, table, length = (_SingleRow, np.empty, _MAX_POINTS) if n_rows == 1 else (_Tile, aligned, n_points * n_rows)
    return kind(
        model=model,
        covers=explainer.covers,
        n_points=n_points,
        points=points,
        point_weights=point_weights,
        values=np.zeros((len(model.sources), n_rows)),
        contributions=table((n_columns * model.n_outputs, n_rows)),
        path=np.zeros(n_depths, _STEP),
        last_depth=np.zeros(n_columns, np.int64),
        agrees=table((n_depths, n_rows)),
        products=table((n_depths, length)),
        sums=table((n_depths * width, length)),
        has_sum=np.zeros((n_depths, width), np.uint8),
    )


@inline
def _leaf_output(trees: Trees, tree: int, stored: float, output: int) -> float:
    width = width_of(trees.vectors)
    if width == 1:
        return stored
    if stored < width:
        return 1.0 if int(stored) == output else 0.0
    return trees.vectors[trees.starts[tree, VECTORS] + int(stored) - width, output]


@jit_entry
def _compute_covers(model: WeightedTrees, leaf_covers: Floats, covers: Floats, heights: Int32s, means: Floats) -> int:
    """Fill in the covers of all nodes, add the expected outputs to `means`, and return the greatest depth."""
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
            if trees.nodes[node].jump:
                continue
            for output in range(width_of(trees.vectors)):
                value = model.weights[tree] * _leaf_output(trees, tree, trees.nodes[node].value, output)
                means[trees.output_columns[tree] + output] += value * (covers[node] / covers[root])
    return deepest


@jit_entry
def _explain(tile: _Tile, first_tree: int, stop_tree: int) -> None:
    """Traverse each tree depth-first, with `tile.path` as the stack."""
    trees, path, n_rows = tile.model.trees, tile.path, width_of(tile.agrees)
    for row in range(n_rows):
        tile.agrees[0, row] = 1
        for point in range(width_of(tile.products) // n_rows):
            tile.products[0, point * n_rows + row] = tile.point_weights[point]
    for tree in range(first_tree, stop_tree):
        depth, path[0].node, path[0].cover, path[0].n_entered = 0, trees.starts[tree, NODES], 1.0, 0
        while depth >= 0:
            if trees.nodes[path[depth].node].jump and path[depth].n_entered < 2:
                depth += 1
                _enter(tile, tree, depth)
                tile.pass_down(depth)
                continue
            if depth:
                _leave(tile, tree, depth)
            depth -= 1


@inline
def _enter(tile: _Tile, tree: int, depth: int) -> None:
    """Push the next unvisited child of the node at ``depth - 1``."""
    trees, parent, step = tile.model.trees, tile.path[depth - 1], tile.path[depth]
    split, side = trees.nodes[parent.node], parent.n_entered
    feature: Any = np.int64(split.test >> FEATURE_SHIFT)
    step.node, step.column, step.n_entered = parent.node + np.int64(split.jump) + side, tile.model.sources[feature], 0
    step.earlier, step.fraction = tile.last_depth[step.column], tile.covers[step.node] / tile.covers[parent.node]
    step.cover = tile.path[step.earlier].cover * step.fraction
    parent.n_entered, tile.last_depth[step.column] = side + 1, depth
    tile.follow(split, side, feature, trees.categories[trees.starts[tree, CATEGORIES] :], depth)


@inline
def _leave(tile: _Tile, tree: int, depth: int) -> None:
    """Pop the node at `depth`, and pass its sums up to its parent."""
    trees, step = tile.model.trees, tile.path[depth]
    node, width = trees.nodes[step.node], width_of(tile.has_sum)
    for output in range(width):
        if node.jump:
            below, factor = tile.sums[depth * width + output], float(tile.has_sum[depth, output])
        else:
            below = tile.products[depth]
            factor = tile.model.weights[tree] * _leaf_output(trees, tree, node.value, output)
        if factor != 0:
            above, adds = tile.sums[(depth - 1) * width + output], tile.has_sum[depth - 1, output] != 0
            contributions = tile.contributions[step.column * tile.model.n_outputs + trees.output_columns[tree] + output]
            tile.pass_up(depth, below, factor, above, adds, contributions)
            tile.has_sum[depth - 1, output] = 1
        tile.has_sum[depth, output] = 0  # for the next node at this depth
    tile.last_depth[step.column] = step.earlier
