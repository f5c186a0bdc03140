"""Linear leaves: each leaf takes a ridge-penalised Newton step on the numeric columns that lead to it.

A leaf solves (Σ h·z·zᵀ + penalty) · slopes = -Σ g·z over its rows. The vector z holds up to seven columns scaled to
[-1, 1], and a constant 1 in its last lane. See Shi, Li and Li, "Gradient Boosting with Piece-Wise Linear Regression
Trees", 2019.

Columns are centred within the leaf, so its constant stays what it would be without them. The penalty grows with a
column's variance over all leaves, so a narrow leaf has little say in its slope. It pulls the slope on the root's column
towards that column's overall trend, and the other slopes towards 0.
"""

import numpy as np

from soop.engine.boosting.gradients import FIXED_BITS, BoostingObjective, GradientState, count_gradient_tasks
from soop.engine.boosting.hist.params import HistTreeParams, scale_for_sum
from soop.engine.boosting.sampling import TRAINING
from soop.model.trees.linear import NO_COLUMN, LinearLeaves, add_leaves
from soop.model.trees.nodes import FEATURE_SHIFT, Nodes
from soop.runtime.arrays import Bools, Floats, FloatTable, Int32s, Int32Table, IntTable
from soop.runtime.fixed_point import to_fixed
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.spin_pool import SpinPool
from soop.runtime.simd import Vector, lane_numbers, load, maximum, minimum, splat, store, take, where

LANES = 8
MAX_TERMS = _CONSTANT = LANES - 1
_RIDGE = 2.0  # It multiplies `category_smoothing`, which is ten typical weights.
_JITTER = 1e-6
_WEIGHT, _SUM, _SPREAD = range(3)


class LinearTree(Struct):
    """The linear terms of the tree that is being fitted."""

    X: FloatTable
    is_numeric: Bools
    state: GradientState
    params: HistTreeParams
    # By node and lane:
    columns: Int32Table  # NO_COLUMN after the last term
    middles: FloatTable
    inverses: FloatTable  # of half a column's range; 0 after the last term
    centres: FloatTable
    slopes: FloatTable
    pooled: FloatTable  # by column, over the leaves that have it: their weight, its sum and its squared deviations
    equations: FloatTable
    output: int = 0
    gradient_scale: float = 1.0
    hessian_scale: float = 1.0


class LinearLeafFitter:
    """Fits one tree at a time on all the threads of `pool`."""

    def __init__(
        self, X: FloatTable, is_numeric: Bools, params: HistTreeParams, objective: BoostingObjective, pool: SpinPool
    ) -> None:
        self._objective, self._pool = objective, pool
        n_tasks = count_gradient_tasks(LANES * len(X), pool.n_threads)
        self._ranges = [(task * len(X) // n_tasks, (task + 1) * len(X) // n_tasks) for task in range(n_tasks)]
        middles, inverses, centres, slopes = np.empty((4, params.max_nodes, LANES))
        self._tree = LinearTree(
            X=X,
            is_numeric=is_numeric,
            state=objective.state,
            params=params,
            columns=np.empty((params.max_nodes, LANES), np.int32),
            middles=middles,
            inverses=inverses,
            centres=centres,
            slopes=slopes,
            pooled=np.empty((X.shape[1], 3)),
            equations=np.empty((MAX_TERMS, LANES)),
        )

    def fit(self, nodes: Nodes, leaves: Int32s, output: int) -> LinearLeaves:
        """Fit the slopes, and add the leaves' predictions, constants included, to the scores."""
        objective, pool, tree, ranges = self._objective, self._pool, self._tree, self._ranges
        _choose_scales(tree, output)
        _follow_paths(tree, nodes)
        extents = np.full((len(ranges), len(nodes), 2 * LANES), -np.inf)
        pool.map(lambda task, _: _find_extents(tree, leaves, *ranges[task], extents[task]), len(ranges))
        _map_columns(tree, objective.comm.allreduce(extents.max(axis=0), np.maximum).copy())
        moments = np.zeros((len(ranges), len(nodes), (LANES + 1) * LANES), np.int64)
        pool.map(lambda task, _: _sum_moments(tree, leaves, *ranges[task], moments[task]), len(ranges))
        _solve(tree, nodes, objective.comm.allreduce(moments.sum(axis=0), np.add).astype(np.float64))
        tables = (tree.columns, tree.centres, tree.slopes)
        linear = LinearLeaves(*(table[: len(nodes), :MAX_TERMS].copy() for table in tables))

        def add_to_scores(task: int, _: int) -> None:
            rows = slice(*ranges[task])
            scores = objective.scores[output, rows, None]
            add_leaves(nodes, linear, tree.X[rows], leaves[None, rows], np.zeros(1, np.int64), scores)

        pool.map(add_to_scores, len(ranges))
        return linear


@jit_entry
def _choose_scales(tree: LinearTree, output: int) -> None:
    gradient_bound, hessian_bound = tree.state.sum_bounds(output)
    tree.output = output
    tree.gradient_scale = scale_for_sum(gradient_bound, FIXED_BITS)
    tree.hessian_scale = scale_for_sum(hessian_bound, FIXED_BITS)


@jit_entry
def _follow_paths(tree: LinearTree, nodes: Nodes) -> None:
    """Give each leaf the numeric columns of the nearest splits above it."""
    nothing = splat(np.int32(NO_COLUMN), LANES)
    store(tree.columns[0], 0, nothing)
    for node in range(len(nodes)):
        left, column = node + np.int64(nodes[node].jump), nodes[node].test >> FEATURE_SHIFT
        if left == node:
            continue
        above, path, n_terms = tree.columns[node], tree.columns[left], int(tree.is_numeric[column])
        store(path, 0, nothing)
        path[0] = column
        for term in range(MAX_TERMS):
            if above[term] != column and n_terms < MAX_TERMS:
                path[n_terms], n_terms = above[term], n_terms + 1
        store(tree.columns[left + 1], 0, load(path, 0, LANES))
        store(above, 0, nothing)


@inline
def _values_of(tree: LinearTree, row: int, leaf: int) -> Vector:
    return take(tree.X[row], maximum(load(tree.columns[leaf], 0, LANES), 0))


@jit_entry
def _find_extents(tree: LinearTree, leaves: Int32s, start: int, stop: int, extents: FloatTable) -> None:
    """For each leaf and term, find the maximum of the value and of its negative. NaN counts as infinity."""
    for row in range(start, stop):
        if tree.state.roles[row] == TRAINING:
            values, sums = _values_of(tree, row, leaves[row]), span(extents)[leaves[row]]
            store(sums, 0, maximum(load(sums, 0, LANES), minimum(values, np.inf)))
            store(sums, LANES, maximum(-values, load(sums, LANES, LANES)))


@jit_entry
def _map_columns(tree: LinearTree, extents: FloatTable) -> None:
    """Scale each term to [-1, 1]. A column that is constant in a leaf, or has a missing value there, is dropped."""
    for node in range(len(extents)):
        columns, n_terms = tree.columns[node], 0
        for term in range(LANES):
            column, highest, lowest = columns[term], extents[node, term] / 2, -extents[node, LANES + term] / 2
            middle, inverse = highest + lowest, 1 / (highest - lowest)
            columns[term], tree.inverses[node, term] = NO_COLUMN, 0.0
            tree.middles[node, term] = tree.centres[node, term] = tree.slopes[node, term] = 0.0
            if column != NO_COLUMN and abs(middle) < np.inf and 0 < inverse < np.inf:
                columns[n_terms], tree.middles[node, n_terms], tree.inverses[node, n_terms] = column, middle, inverse
                store(tree.pooled[column], 0, splat(0.0, 3))
                n_terms += 1


@jit_entry
def _sum_moments(tree: LinearTree, leaves: Int32s, start: int, stop: int, moments: IntTable) -> None:
    """For each leaf, the sums of h·z·zᵀ and then of g·z."""
    pairs = tree.state.pairs[tree.output]
    for row in range(start, stop):
        if tree.state.roles[row] == TRAINING:
            leaf = leaves[row]
            sums, inverses = span(moments)[leaf], load(tree.inverses[leaf], 0, LANES)
            mapped = (_values_of(tree, row, leaf) - load(tree.middles[leaf], 0, LANES)) * inverses
            terms = where(lane_numbers(LANES) == _CONSTANT, 1.0, where(inverses > 0.0, mapped, 0.0))
            gradient, hessian = pairs[2 * row] * tree.gradient_scale, pairs[2 * row + 1] * tree.hessian_scale
            for equation in range(LANES + 1):
                factor = hessian * terms[equation & (LANES - 1)] if equation < LANES else gradient
                store(sums, equation * LANES, load(sums, equation * LANES, LANES) + to_fixed(terms, factor))


@inline
def _count_terms(tree: LinearTree, node: int) -> int:
    n_terms = 0
    while tree.columns[node, n_terms] != NO_COLUMN:
        n_terms += 1
    return n_terms


@inline
def _leaf_hessian(sums: Floats) -> float:
    return max(sums[_CONSTANT * LANES + _CONSTANT], 1.0)


@inline
def _centred(sums: Floats, equation: int, term: int) -> float:
    """An entry of a leaf's moments, as if the term had been centred."""
    return sums[equation * LANES + term] - sums[equation * LANES + _CONSTANT] * (
        sums[_CONSTANT * LANES + term] / _leaf_hessian(sums)
    )


@helper
def _pool_columns(tree: LinearTree, moments: FloatTable, root: int) -> float:
    """Fill in `centres` and `pooled`. Return the slope of the root's column over all the leaves that have it."""
    for node in range(len(moments)):
        sums = moments[node]
        for term in range(_count_terms(tree, node)):
            mean, pooled = sums[_CONSTANT * LANES + term] / _leaf_hessian(sums), tree.pooled[tree.columns[node, term]]
            tree.centres[node, term] = centre = tree.middles[node, term] + mean / tree.inverses[node, term]
            pooled[_WEIGHT] += _leaf_hessian(sums)
            pooled[_SUM] += _leaf_hessian(sums) * centre
    product = 0.0
    for node in range(len(moments)):
        sums = moments[node]
        for term in range(_count_terms(tree, node)):
            pooled, width = tree.pooled[tree.columns[node, term]], 1 / tree.inverses[node, term]
            offset = tree.centres[node, term] - pooled[_SUM] / pooled[_WEIGHT]
            pooled[_SPREAD] += _centred(sums, term, term) * width * width + _leaf_hessian(sums) * offset * offset
            if tree.columns[node, term] == root:
                product += _centred(sums, LANES, term) * width + sums[LANES * LANES + _CONSTANT] * offset
    return -product / tree.pooled[root, _SPREAD] if product else 0.0


@jit_entry
def _solve(tree: LinearTree, nodes: Nodes, moments: FloatTable) -> None:
    params, equations, root = tree.params, tree.equations, nodes[0].test >> FEATURE_SHIFT
    gradient_unit = tree.gradient_scale * tree.state.scales[0]  # the integer that stands for a true 1
    hessian_unit = tree.hessian_scale * tree.state.scales[1]
    ridge = (params.l2_regularization + _RIDGE * params.category_smoothing) * hessian_unit
    trend = _pool_columns(tree, span(moments), root)
    for node in range(len(nodes)):
        sums, n_terms, inverses = span(moments)[node], _count_terms(tree, node), tree.inverses[node]
        for term in range(n_terms):
            pooled = tree.pooled[tree.columns[node, term]]
            penalty = ridge * pooled[_SPREAD] / pooled[_WEIGHT] * inverses[term] ** 2 + _JITTER * _leaf_hessian(sums)
            for other in range(MAX_TERMS):
                equations[term, other] = _centred(sums, term, other)
            equations[term, term] += penalty
            equations[term, _CONSTANT] = -_centred(sums, LANES, term)
            if tree.columns[node, term] == root:
                equations[term, _CONSTANT] += penalty * trend / inverses[term]
        if not _eliminate(equations, n_terms):
            continue
        for term in range(n_terms):
            step = equations[term, _CONSTANT] * inverses[term]
            tree.slopes[node, term] = params.learning_rate * (hessian_unit / gradient_unit) * step


@inline
def _eliminate(equations: FloatTable, size: int) -> bool:
    """Gauss-Jordan on a positive definite system whose last lane is its right side. False if a square overflowed."""
    for pivot in range(size):
        scaled = load(equations[pivot], 0, LANES) / equations[pivot, pivot]
        for other in range(size):
            store(equations[other], 0, load(equations[other], 0, LANES) - scaled * equations[other, pivot])
        store(equations[pivot], 0, scaled)
    total = 0.0
    for term in range(size):
        total += equations[term, _CONSTANT]
    return abs(total) < np.inf
