"""Fitting linear leaves: in each, a ridge Newton step on the numeric columns that lead to it.

Columns are centred within the leaf, so its constant value stays what it would be without them. The ridge
is measured against a column's variance over all leaves, so a narrow leaf has little say in its slope. It pulls
the slope on the root's column towards that column's overall trend, and the others towards 0.
"""

import math

import numpy as np

from soop.engine.boosting.blocks import power_of_two
from soop.engine.boosting.draws import TRAINING
from soop.engine.boosting.objective import UNIT_BITS, Objective, Scores, n_gradient_tasks, to_units
from soop.engine.histogram.state import Rules
from soop.model.trees.linear import NO_COLUMN, LinearLeaves, add_leaves
from soop.model.trees.nodes import FEATURE_SHIFT, Nodes
from soop.runtime.arrays import Array, Bools, Floats, FloatTable, Int32s, Int32Table, IntTable, read_only
from soop.runtime.crew import Crew
from soop.runtime.kernel import kernel
from soop.runtime.span import span
from soop.runtime.vector import lane_numbers, load, maximum, minimum, store, take, where

LANES = 8
MOST_TERMS = LANES - 1  # the last lane is the constant
_RIDGE = 2.0  # times the categories' smoothing, which is ten typical weights
_JITTER = 1e-6


class SlopeFitter:
    def __init__(self, X: FloatTable, is_numeric: Bools, rules: Rules, objective: Objective) -> None:
        self._X, self._is_numeric, self._rules, self._objective = read_only(X), is_numeric.tolist(), rules, objective

    def fit(self, nodes: Nodes, leaves: Int32s, output: int, crew: Crew) -> LinearLeaves:
        """Also adds the whole of the leaves' predictions to the scores."""
        objective, X, columns = self._objective, self._X, self._path_columns(nodes)
        n_tasks, state, lanes = n_gradient_tasks(LANES * len(X), crew.n_seats), objective.state, np.maximum(columns, 0)
        blocks = [(task * len(X) // n_tasks, (task + 1) * len(X) // n_tasks) for task in range(n_tasks)]

        def find_extents(task: int, _: int) -> Array:
            extents = np.full((len(nodes), 2 * LANES), -np.inf)
            _find_extents(state, X, leaves, blocks[task][0], blocks[task][1], lanes, extents)
            return extents

        extents = objective.block.merged(np.maximum.reduce(crew.each(find_extents, n_tasks)), np.maximum)
        with np.errstate(all="ignore"):
            highest, lowest = extents[:, :LANES] / 2, -extents[:, LANES:] / 2
            middles, inverses = highest + lowest, 1 / (highest - lowest)
        # A column with a gap in this leaf, or only one value, gets no term.
        is_used = (columns != NO_COLUMN) & np.isfinite(middles) & np.isfinite(inverses)
        maps = np.hstack([np.where(is_used, middles, 0), np.where(is_used, inverses, 0)])
        units = [power_of_two(UNIT_BITS - 1 - math.frexp(mass)[1]) for mass in objective.masses[output]]

        def sum_moments(task: int, _: int) -> Array:
            moments = np.zeros((len(nodes), (LANES + 1) * LANES), np.int64)
            _sum_moments(
                state, output, X, leaves, blocks[task][0], blocks[task][1], lanes, maps, units[0], units[1], moments
            )
            return moments

        moments = objective.block.merged(np.add.reduce(crew.each(sum_moments, n_tasks)), np.add)
        columns, root = np.where(is_used, columns, NO_COLUMN), nodes["test"][0] >> FEATURE_SHIFT
        with np.errstate(all="ignore"):
            linear = self._solve(moments, np.array(units) * state.scales[:2], columns, maps, root)

        def add_to_scores(task: int, _: int) -> None:
            rows = slice(blocks[task][0], blocks[task][1])
            add_leaves(
                nodes, linear, X[rows], leaves[None, rows], np.zeros(1, np.int64), state.scores[output, rows, None]
            )

        crew.each(add_to_scores, n_tasks)
        return linear

    def _path_columns(self, nodes: Nodes) -> Int32Table:
        """[leaf]: the numeric columns of the nearest splits above it."""
        paths: list[list[int]] = [[]] * len(nodes)
        columns = np.full((len(nodes), LANES), NO_COLUMN, np.int32)
        for node, (_, jump, test) in enumerate(nodes.tolist()):
            path, column = paths[node], test >> FEATURE_SHIFT
            if not jump:
                columns[node, : len(path)] = path
                continue
            if self._is_numeric[column]:
                path = [column, *(other for other in path if other != column)][:MOST_TERMS]
            paths[node + jump] = paths[node + jump + 1] = path
        return columns

    def _solve(
        self, moments: IntTable, scales: Floats, columns: Int32Table, maps: FloatTable, root: int
    ) -> LinearLeaves:
        """`scales` are the units per true gradient and curvature. The sums are of columns mapped onto [-1, 1]."""
        sums, rules = moments.reshape(len(moments), LANES + 1, LANES).astype(np.float64), self._rules
        columns, inverses = columns[:, :MOST_TERMS], maps[:, LANES : LANES + MOST_TERMS]
        curvatures, gradients = np.maximum(sums[:, MOST_TERMS, MOST_TERMS:], 1), sums[:, LANES, MOST_TERMS:]
        means = sums[:, MOST_TERMS, :MOST_TERMS] / curvatures
        squares = sums[:, :MOST_TERMS, :MOST_TERMS] - curvatures[:, None] * means[:, None] * means[:, :, None]
        products, diagonal = sums[:, LANES, :MOST_TERMS] - means * gradients, np.einsum("nii->ni", squares)
        widths, is_used = 1 / np.where(inverses > 0, inverses, 1), columns != NO_COLUMN
        centres = maps[:, :MOST_TERMS] + means * widths

        # Each column's variance, and the root column's slope, over all the leaves that have it.
        keys, weights = columns + 1, curvatures * is_used
        totals = np.maximum(np.bincount(keys.ravel(), weights.ravel()), 1)[keys]
        offsets = centres - np.bincount(keys.ravel(), (weights * centres).ravel())[keys] / totals
        spreads = np.bincount(keys.ravel(), (diagonal * widths**2 + weights * offsets**2).ravel())[keys]
        trend = -((products * widths + gradients * offsets) / spreads)[columns == root].sum()
        ridge = (rules.l2 + _RIDGE * rules.category_smoothing) * scales[1]
        penalties = np.where(is_used, ridge * spreads / totals * inverses**2 + _JITTER * curvatures, 1)
        diagonal += penalties
        pulls = np.where(columns == root, penalties * trend * widths, 0) - products
        is_sound = np.isfinite((pulls + penalties).sum(axis=1, keepdims=True))  # not so if a square has overflowed
        steps = np.linalg.solve(np.where(is_sound[:, None], squares, np.eye(MOST_TERMS)), pulls[:, :, None])[:, :, 0]
        slopes = np.where(is_sound, rules.learning_rate * (scales[1] / scales[0]) * steps * inverses, 0)
        order = np.argsort(~is_used, axis=1, kind="stable")
        return LinearLeaves(*(np.take_along_axis(table, order, axis=1) for table in (columns, centres, slopes)))


@kernel
def _find_extents(
    state: Scores, X: FloatTable, leaves: Int32s, start: int, stop: int, columns: Int32Table, extents: FloatTable
) -> None:
    """The greatest of each value and of its negative, with NaN as infinity."""
    for row in range(start, stop):
        if state.roles[row] == TRAINING:
            values, own = take(span(X)[row], load(span(columns)[leaves[row]], 0, LANES)), span(extents)[leaves[row]]
            store(own, 0, maximum(load(own, 0, LANES), minimum(values, np.inf)))
            store(own, LANES, maximum(-values, load(own, LANES, LANES)))


@kernel
def _sum_moments(
    state: Scores,
    output: int,
    X: FloatTable,
    leaves: Int32s,
    start: int,
    stop: int,
    columns: Int32Table,
    maps: FloatTable,
    gradient_units: float,
    curvature_units: float,
    moments: IntTable,
) -> None:
    """For each leaf, the sums of h·z·zᵀ and then of g·z."""
    for row in range(start, stop):
        if state.roles[row] == TRAINING:
            leaf = leaves[row]
            values, own = take(span(X)[row], load(span(columns)[leaf], 0, LANES)), span(moments)[leaf]
            middles, inverses = load(span(maps)[leaf], 0, LANES), load(span(maps)[leaf], LANES, LANES)
            terms = where(
                lane_numbers(LANES) == MOST_TERMS, 1.0, where(inverses > 0.0, (values - middles) * inverses, 0.0)
            )
            gradient, curvature = (
                state.pairs[output, 2 * row] * gradient_units,
                state.pairs[output, 2 * row + 1] * curvature_units,
            )
            for line in range(LANES + 1):
                factor = curvature * terms[line & (LANES - 1)] if line < LANES else gradient
                store(own, line * LANES, load(own, line * LANES, LANES) + to_units(terms, factor))
