"""The exact booster: regression trees on the gradients, whose leaves then take the best step for the loss."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from soop.engine.boosting.communicator import LOCAL
from soop.engine.boosting.gradients import Objective, Samples
from soop.engine.boosting.grown import join_grown
from soop.engine.boosting.leaves import leaf_quantiles, shrunk
from soop.engine.boosting.quantiles import group_quantiles
from soop.engine.boosting.sampling import OUT_OF_BAG, TRAINING, Purpose, row_keys, seed_for
from soop.engine.cart.parallel import new_builder
from soop.engine.cart.params import TreeParams
from soop.engine.cart.pruning import prune
from soop.engine.cart.ranking import rank_columns
from soop.engine.cart.targets import TreeTargets
from soop.engine.losses.base import Loss
from soop.engine.losses.regression import Huber, SquaredError
from soop.model.trees.predict import find_leaves
from soop.model.trees.statistics import STORED, FittedTrees, NodeTable, with_statistics
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.span import span
from soop.runtime.parallel.spin_pool import SpinPool
from soop.runtime.parallel.threads import run_tasks

_VALUES_PER_THREAD = 20_000  # rows times columns in a round
_ROWS_WORTH_THREADS = 40_000


class Settings(NamedTuple):
    rules: TreeParams
    learning_rate: float
    subsample: float
    ccp_alpha: float
    huber_quantile: float
    seed: int


class _Grown(NamedTuple):
    """A tree on the gradients, and by node its rows, weight and impurity and what it adds to a score."""

    trees: Trees
    statistics: FloatTable
    values: Floats


class ExactBooster:
    """For `boost`. It starts from `scores[output, row]`."""

    def __init__(
        self,
        X: Any,
        n_levels: Ints | None,
        samples: Samples,
        loss: Loss,
        scores: FloatTable,
        settings: Settings,
        n_threads: int,
    ) -> None:
        self.objective = Objective(loss, samples, scores, LOCAL, in_pairs=False, with_losses=True)
        self.worker_loop = None
        self.pool, self.settings = SpinPool(1, 0), settings
        self._X = X.tocsr() if issparse(X) else np.ascontiguousarray(X, np.float64)
        self._training_rows = np.flatnonzero(samples.roles == TRAINING)
        self._weights = self._bag_weights()
        self._is_weighted = settings.subsample < 1 or not (self._weights == 1).all()
        columns = rank_columns(X, n_levels, n_threads)
        n_growers = max(1, min(n_threads, len(scores), len(scores) * X.shape[0] * X.shape[1] // _VALUES_PER_THREAD))
        tasks = [TreeTargets.from_values(np.zeros((1, X.shape[0]))) for _ in range(n_growers)]
        self._growers = [
            (new_builder(columns, task, settings.rules, n_threads // n_growers), task.values[0]) for task in tasks
        ]
        self._impurity = self._growers[0][0].impurity
        self._grown: list[_Grown] = []
        self.first_out_of_bag_loss = np.nan

    def add_round(self, number: int) -> None:
        objective, settings, n_outputs = self.objective, self.settings, len(self.objective.scores)
        if isinstance(objective.loss, Huber):
            self._choose_delta(objective.loss)
        if settings.subsample < 1:
            self._draw_bag(number)
        if settings.subsample < 1 and np.isnan(self.first_out_of_bag_loss):
            objective.refresh(self.pool)
            self.first_out_of_bag_loss = objective.mean_loss(OUT_OF_BAG)
        seeds = row_keys(settings.seed, number * n_outputs + np.arange(n_outputs))
        idle = list(self._growers)

        def add_tree(output: int) -> _Grown:
            grower, targets = idle.pop()
            np.negative(objective.state.gradients[output], out=targets)
            trees, table = grower.grow_one(seeds[output], self._weights if self._is_weighted else None)
            if settings.ccp_alpha:
                pruned = prune(with_statistics(trees, self._impurity, table), settings.ccp_alpha)
                trees, table = pruned.trees, pruned.node_table()
            statistics = np.array(table[:3], np.float64)
            idle.append((grower, targets))
            return _Grown(trees, statistics, self._add_leaves(trees, output))

        self._grown += run_tasks(add_tree, n_outputs, len(idle)) if n_outputs > 1 else [add_tree(0)]

    def take_trees(self) -> list[FittedTrees]:
        """The trees since the last call, joined, or none. Impurities are those of the gradients that each grew on."""
        if not self._grown:
            return []
        (parts, statistics, values), self._grown = zip(*self._grown, strict=True), []
        trees = join_grown(
            [part.nodes for part in parts], [part.categories for part in parts], len(self.objective.scores)
        )
        n_rows, weights, impurities = np.concatenate(statistics, axis=1)
        table = NodeTable(n_rows, weights, impurities, np.empty((0, 1)))
        table = with_statistics(trees, self._impurity, table).node_table()
        np.copyto(trees.nodes["value"], np.concatenate(values), where=trees.nodes["jump"] == 0)
        table = table._replace(values=table.values * self.settings.learning_rate)
        return [with_statistics(trees, self._impurity._replace(merging=STORED), table)]

    def _bag_weights(self) -> Floats:
        _, weights, roles = self.objective.samples
        return (roles == TRAINING) * (1.0 if weights is None else weights)

    def _draw_bag(self, number: int) -> None:
        """Exactly the share `subsample` of the training rows."""
        rows, seed = self._training_rows, seed_for(self.settings.seed, Purpose.BAG)
        keys, last = row_keys(seed + number, rows), max(1, int(self.settings.subsample * len(rows))) - 1
        self.objective.samples.roles[rows] = keys > np.partition(keys, last)[last]  # TRAINING or OUT_OF_BAG
        self.objective.weigh_roles()
        self._weights = self._bag_weights()

    def _choose_delta(self, loss: Huber) -> None:
        targets, weights, roles = self.objective.samples
        errors, groups = abs(targets - self.objective.scores[0]), (roles <= OUT_OF_BAG).astype(np.int32) - 1
        loss.delta = group_quantiles(LOCAL, errors, weights, groups, 1, self.settings.huber_quantile, False)[0]
        self.objective.refresh(self.pool)

    def _add_leaves(self, trees: Trees, output: int) -> Floats:
        """Move the rows' scores by their leaves' best steps. Returns those, by node."""
        objective, loss, n_nodes = self.objective, self.objective.loss, len(trees.nodes)
        leaves = find_leaves(trees, self._X, n_jobs=None if len(self._weights) > _ROWS_WORTH_THREADS else 1)[0]
        state, n_outputs = objective.state, len(objective.scores)
        if type(loss) is SquaredError:
            steps = trees.nodes["value"].copy()
        elif loss.leaf_quantile is not None:
            steps = leaf_quantiles(objective, leaves, n_nodes, loss.leaf_quantile, smooth=False)
            if isinstance(loss, Huber):
                errors = np.clip(
                    objective.samples.targets - objective.scores[0] - steps[leaves], -loss.delta, loss.delta
                )
                _add_ratios(errors, state.curvatures[0], self._weights, leaves, 1.0, np.zeros((n_nodes, 2)), steps)
        else:
            factor = (n_outputs - 1) / n_outputs or 1.0  # Friedman's correction for a softmax's one spare score
            steps, derivatives = np.zeros(n_nodes), (state.gradients[output], state.curvatures[output])
            _add_ratios(*derivatives, self._weights, leaves, -factor, np.zeros((n_nodes, 2)), steps)
        rate = float(self.settings.learning_rate)
        _take_steps(steps, rate, loss.has_exponential_tails, leaves, objective.scores[output])
        return steps


@jit_entry
def _add_ratios(
    above: Floats, below: Floats, weights: Floats, leaves: Int32s, factor: float, sums: FloatTable, steps: Floats
) -> None:
    """Add to each leaf's step `factor` times the ratio of two weighted sums over its rows."""
    for row in range(len(leaves)):
        # A row outside the bag may have overflowed.
        span(sums)[leaves[row], 0] += weights[row] * choose(weights[row] > 0, above[row], 0.0)
        span(sums)[leaves[row], 1] += weights[row] * choose(weights[row] > 0, below[row], 0.0)
    for node in range(len(steps)):
        steps[node] += sums[node, 0] / max(sums[node, 1], 1e-150 * abs(sums[node, 0]), 1e-300) * factor


@jit_entry
def _take_steps(
    steps: Floats, learning_rate: float, has_exponential_tails: bool, leaves: Int32s, scores: Floats
) -> None:
    for node in range(len(steps)):
        steps[node] = shrunk(steps[node], learning_rate, has_exponential_tails)
    for row in range(len(leaves)):
        scores[row] += span(steps)[leaves[row]]
