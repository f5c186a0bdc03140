"""Fitting linear leaves: in each, a ridge Newton step on the numeric columns that lead to it.

Columns are centred within the leaf, so its constant value stays what it would be without them. The ridge
is measured against a column's variance over all leaves, so a narrow leaf has little say in its slope. It pulls
the slope on the root's column towards that column's overall trend, and the others towards 0.

A leaf's sums are of z: its columns mapped onto [-1, 1], and in the last lane a constant 1.
"""

import math

import numpy as np

from soop.engine.boosting.communicator import power_of_two
from soop.engine.boosting.gradients import UNIT_BITS, Objective, Scores, n_gradient_tasks, to_units
from soop.engine.boosting.hist.state import Rules
from soop.engine.boosting.sampling import TRAINING
from soop.model.trees.linear import NO_COLUMN, LinearLeaves, add_leaves
from soop.model.trees.nodes import FEATURE_SHIFT, Nodes
from soop.runtime.arrays import Bools, Floats, FloatTable, Int32s, Int32Table, IntTable
from soop.runtime.jit.decorators import helper, inline, jit_entry
from soop.runtime.jit.span import span
from soop.runtime.jit.struct import Struct
from soop.runtime.parallel.spin_pool import SpinPool
from soop.runtime.simd import Vector, lane_numbers, load, maximum, minimum, splat, store, take, where

LANES = 8
MOST_TERMS = _CONSTANT = LANES - 1
_RIDGE = 2.0  # times the categories' smoothing, which is ten typical weights
_JITTER = 1e-6
_WEIGHT, _SUM, _SPREAD = range(3)


class Lines(Struct):
    """The linear terms of the tree that is being fitted."""

    X: FloatTable
    is_numeric: Bools
    state: Scores
    rules: Rules
    # By node and lane:
    columns: Int32Table  # NO_COLUMN after the last term
    middles: FloatTable
    inverses: FloatTable  # of half a column's range; 0 after the last term
    centres: FloatTable
    slopes: FloatTable
    pooled: FloatTable  # by column, over the leaves that have it: their weight, its sum and its squared deviations
    equations: FloatTable
    output: int = 0
    gradient_units: float = 1.0
    curvature_units: float = 1.0


class SlopeFitter:
    """For one tree at a time, with the whole of `pool`."""

    def __init__(self, X: FloatTable, is_numeric: Bools, rules: Rules, objective: Objective, pool: SpinPool) -> None:
        self._objective, self._crew = objective, pool
        n_tasks = n_gradient_tasks(LANES * len(X), pool.n_threads)
        self._ranges = [(task * len(X) // n_tasks, (task + 1) * len(X) // n_tasks) for task in range(n_tasks)]
        middles, inverses, centres, slopes = np.empty((4, rules.most_nodes, LANES))
        self._lines = Lines(
            X=X,
            is_numeric=is_numeric,
            state=objective.state,
            rules=rules,
            columns=np.empty((rules.most_nodes, LANES), np.int32),
            middles=middles,
            inverses=inverses,
            centres=centres,
            slopes=slopes,
            pooled=np.empty((X.shape[1], 3)),
            equations=np.empty((MOST_TERMS, LANES)),
        )

    def fit(self, nodes: Nodes, leaves: Int32s, output: int) -> LinearLeaves:
        """Also adds the whole of the leaves' predictions to the scores."""
        objective, pool, lines, ranges = self._objective, self._crew, self._lines, self._ranges
        units = (power_of_two(UNIT_BITS - 1 - math.frexp(mass)[1]) for mass in objective.masses[output])
        lines.output, (lines.gradient_units, lines.curvature_units) = output, units
        _follow_paths(lines, nodes)
        extents = np.full((len(ranges), len(nodes), 2 * LANES), -np.inf)
        pool.map(lambda task, _: _find_extents(lines, leaves, *ranges[task], extents[task]), len(ranges))
        _map_columns(lines, objective.comm.allreduce(extents.max(axis=0), np.maximum).copy())
        moments = np.zeros((len(ranges), len(nodes), (LANES + 1) * LANES), np.int64)
        pool.map(lambda task, _: _sum_moments(lines, leaves, *ranges[task], moments[task]), len(ranges))
        _solve(lines, nodes, objective.comm.allreduce(moments.sum(axis=0), np.add).astype(np.float64))
        tables = (lines.columns, lines.centres, lines.slopes)
        linear = LinearLeaves(*(table[: len(nodes), :MOST_TERMS].copy() for table in tables))

        def add_to_scores(task: int, _: int) -> None:
            rows = slice(*ranges[task])
            scores = objective.scores[output, rows, None]
            add_leaves(nodes, linear, lines.X[rows], leaves[None, rows], np.zeros(1, np.int64), scores)

        pool.map(add_to_scores, len(ranges))
        return linear


@jit_entry
def _follow_paths(lines: Lines, nodes: Nodes) -> None:
    """Give each leaf the numeric columns of the nearest splits above it."""
    nothing = splat(np.int32(NO_COLUMN), LANES)
    store(lines.columns[0], 0, nothing)
    for node in range(len(nodes)):
        left, column = node + np.int64(nodes[node].jump), nodes[node].test >> FEATURE_SHIFT
        if left == node:
            continue
        above, path, n_terms = lines.columns[node], lines.columns[left], int(lines.is_numeric[column])
        store(path, 0, nothing)
        path[0] = column
        for term in range(MOST_TERMS):
            if above[term] != column and n_terms < MOST_TERMS:
                path[n_terms], n_terms = above[term], n_terms + 1
        store(lines.columns[left + 1], 0, load(path, 0, LANES))
        store(above, 0, nothing)


@inline
def _values_of(lines: Lines, row: int, leaf: int) -> Vector:
    return take(lines.X[row], maximum(load(lines.columns[leaf], 0, LANES), 0))


@jit_entry
def _find_extents(lines: Lines, leaves: Int32s, start: int, stop: int, extents: FloatTable) -> None:
    """The greatest of each value and of its negative, with NaN as infinity."""
    for row in range(start, stop):
        if lines.state.roles[row] == TRAINING:
            values, own = _values_of(lines, row, leaves[row]), span(extents)[leaves[row]]
            store(own, 0, maximum(load(own, 0, LANES), minimum(values, np.inf)))
            store(own, LANES, maximum(-values, load(own, LANES, LANES)))


@jit_entry
def _map_columns(lines: Lines, extents: FloatTable) -> None:
    """A column with a gap in a leaf, or only one value, gets no term there."""
    for node in range(len(extents)):
        columns, n_terms = lines.columns[node], 0
        for term in range(LANES):
            column, highest, lowest = columns[term], extents[node, term] / 2, -extents[node, LANES + term] / 2
            middle, inverse = highest + lowest, 1 / (highest - lowest)
            columns[term], lines.inverses[node, term] = NO_COLUMN, 0.0
            lines.middles[node, term] = lines.centres[node, term] = lines.slopes[node, term] = 0.0
            if column != NO_COLUMN and abs(middle) < np.inf and 0 < inverse < np.inf:
                columns[n_terms], lines.middles[node, n_terms], lines.inverses[node, n_terms] = column, middle, inverse
                store(lines.pooled[column], 0, splat(0.0, 3))
                n_terms += 1


@jit_entry
def _sum_moments(lines: Lines, leaves: Int32s, start: int, stop: int, moments: IntTable) -> None:
    """For each leaf, the sums of h·z·zᵀ and then of g·z."""
    pairs = lines.state.pairs[lines.output]
    for row in range(start, stop):
        if lines.state.roles[row] == TRAINING:
            leaf = leaves[row]
            own, inverses = span(moments)[leaf], load(lines.inverses[leaf], 0, LANES)
            mapped = (_values_of(lines, row, leaf) - load(lines.middles[leaf], 0, LANES)) * inverses
            terms = where(lane_numbers(LANES) == _CONSTANT, 1.0, where(inverses > 0.0, mapped, 0.0))
            gradient, curvature = pairs[2 * row] * lines.gradient_units, pairs[2 * row + 1] * lines.curvature_units
            for line in range(LANES + 1):
                factor = curvature * terms[line & (LANES - 1)] if line < LANES else gradient
                store(own, line * LANES, load(own, line * LANES, LANES) + to_units(terms, factor))


@inline
def _count_terms(lines: Lines, node: int) -> int:
    n_terms = 0
    while lines.columns[node, n_terms] != NO_COLUMN:
        n_terms += 1
    return n_terms


@inline
def _curvature(sums: Floats) -> float:
    return max(sums[_CONSTANT * LANES + _CONSTANT], 1.0)


@inline
def _centred(sums: Floats, line: int, term: int) -> float:
    """A line of a leaf's sums, as if the term had been centred."""
    return sums[line * LANES + term] - sums[line * LANES + _CONSTANT] * (
        sums[_CONSTANT * LANES + term] / _curvature(sums)
    )


@helper
def _pool_columns(lines: Lines, moments: FloatTable, root: int) -> float:
    """Fill in `centres` and `pooled`. Returns the slope of the root's column over all the leaves that have it."""
    for node in range(len(moments)):
        sums = moments[node]
        for term in range(_count_terms(lines, node)):
            mean, pooled = sums[_CONSTANT * LANES + term] / _curvature(sums), lines.pooled[lines.columns[node, term]]
            lines.centres[node, term] = centre = lines.middles[node, term] + mean / lines.inverses[node, term]
            pooled[_WEIGHT] += _curvature(sums)
            pooled[_SUM] += _curvature(sums) * centre
    product = 0.0
    for node in range(len(moments)):
        sums = moments[node]
        for term in range(_count_terms(lines, node)):
            pooled, width = lines.pooled[lines.columns[node, term]], 1 / lines.inverses[node, term]
            offset = lines.centres[node, term] - pooled[_SUM] / pooled[_WEIGHT]
            pooled[_SPREAD] += _centred(sums, term, term) * width * width + _curvature(sums) * offset * offset
            if lines.columns[node, term] == root:
                product += _centred(sums, LANES, term) * width + sums[LANES * LANES + _CONSTANT] * offset
    return -product / lines.pooled[root, _SPREAD] if product else 0.0


@jit_entry
def _solve(lines: Lines, nodes: Nodes, moments: FloatTable) -> None:
    rules, equations, root = lines.rules, lines.equations, nodes[0].test >> FEATURE_SHIFT
    gradient_scale = lines.gradient_units * lines.state.scales[0]  # units per true 1
    curvature_scale = lines.curvature_units * lines.state.scales[1]
    ridge = (rules.l2 + _RIDGE * rules.category_smoothing) * curvature_scale
    trend = _pool_columns(lines, span(moments), root)
    for node in range(len(nodes)):
        sums, n_terms, inverses = span(moments)[node], _count_terms(lines, node), lines.inverses[node]
        for term in range(n_terms):
            pooled = lines.pooled[lines.columns[node, term]]
            penalty = ridge * pooled[_SPREAD] / pooled[_WEIGHT] * inverses[term] ** 2 + _JITTER * _curvature(sums)
            for other in range(MOST_TERMS):
                equations[term, other] = _centred(sums, term, other)
            equations[term, term] += penalty
            equations[term, _CONSTANT] = -_centred(sums, LANES, term)
            if lines.columns[node, term] == root:
                equations[term, _CONSTANT] += penalty * trend / inverses[term]
        for term in range(n_terms if _eliminate(equations, n_terms) else 0):
            step = equations[term, _CONSTANT] * inverses[term]
            lines.slopes[node, term] = rules.learning_rate * (curvature_scale / gradient_scale) * step


@inline
def _eliminate(equations: FloatTable, size: int) -> bool:
    """Gauss-Jordan on a positive definite system whose last lane is its right side. False if a square overflowed."""
    for pivot in range(size):
        line = load(equations[pivot], 0, LANES) / equations[pivot, pivot]
        for other in range(size):
            store(equations[other], 0, load(equations[other], 0, LANES) - line * equations[other, pivot])
        store(equations[pivot], 0, line)
    total = 0.0
    for term in range(size):
        total += equations[term, _CONSTANT]
    return abs(total) < np.inf
