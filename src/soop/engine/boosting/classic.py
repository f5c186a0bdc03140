"""Friedman's gradient boosting with exact splits.

Each tree is a CART regression tree fitted to the negative gradients. Its leaves are then replaced by the best step for
the loss: a Newton step, or a quantile of the residuals if the loss has no useful Hessian. With `subsample` below 1 this
is stochastic gradient boosting (Friedman, "Stochastic Gradient Boosting", 2002).
"""

from typing import Any, NamedTuple

import numpy as np

from soop.engine.boosting.cart_trees import CartTree, LeafFinder, grow_tree, join_cart_trees
from soop.engine.boosting.communicator import LOCAL
from soop.engine.boosting.gradients import BoostingObjective, Samples, count_gradient_tasks
from soop.engine.boosting.leaves import leaf_quantiles, leaf_value
from soop.engine.boosting.loop import Booster
from soop.engine.boosting.quantiles import group_quantiles
from soop.engine.boosting.sampling import OUT_OF_BAG, TRAINING, Purpose, row_keys, seed_for
from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.feature_parallel import TASKS_PER_THREAD
from soop.engine.cart.parallel import new_builder
from soop.engine.cart.params import TreeParams
from soop.engine.cart.pooled import PooledBuilder, count_search_threads
from soop.engine.cart.ranking import rank_columns
from soop.engine.cart.targets import TreeTargets
from soop.engine.losses.base import Loss
from soop.engine.losses.regression import Huber, SquaredError
from soop.model.trees.statistics import STORED, FittedTrees, with_statistics
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.jit.decorators import jit_entry
from soop.runtime.jit.intrinsics import choose
from soop.runtime.jit.span import span
from soop.runtime.parallel.spin_pool import SpinPool
from soop.runtime.parallel.threads import run_tasks

_VALUES_PER_THREAD = 20_000  # rows times columns in a round


class ClassicParams(NamedTuple):
    tree: TreeParams
    learning_rate: float
    subsample: float
    ccp_alpha: float
    huber_quantile: float | None  # If it is given, each round sets Huber's delta to this quantile of the errors.
    seed: int


class ClassicBooster(Booster):
    """It starts from `scores`, of shape [n_outputs, n_rows]."""

    def __init__(
        self,
        X: Any,
        n_categories: Ints | None,
        samples: Samples,
        loss: Loss,
        scores: FloatTable,
        params: ClassicParams,
        n_threads: int,
    ) -> None:
        n_pooled = count_search_threads(X, params.tree, n_threads) if len(scores) == 1 else 1
        self.objective = BoostingObjective(
            loss, samples, scores, LOCAL, in_pairs=False, with_losses=True, n_threads=n_pooled
        )
        self.pool = SpinPool(n_pooled, TASKS_PER_THREAD * n_pooled + count_gradient_tasks(scores.size, n_pooled))
        self.params = params
        self._leaves = LeafFinder(X)
        self._training_rows = np.flatnonzero(samples.roles == TRAINING)
        self._weights = self._bag_weights()
        self._is_weighted = params.subsample < 1 or not (self._weights == 1).all()
        columns = rank_columns(X, n_categories, n_threads)
        n_builders = max(1, min(n_threads, len(scores), len(scores) * X.shape[0] * X.shape[1] // _VALUES_PER_THREAD))
        self._builders: list[tuple[CartBuilder, Floats]] = []  # each with the array from which it reads its targets
        for _ in range(n_builders):
            targets = TreeTargets.from_values(np.zeros((1, X.shape[0])))
            if n_pooled > 1:
                pooled = PooledBuilder(columns, targets, params.tree, self.pool)
                builder: CartBuilder = pooled
                self.worker_loop = pooled.worker_loop
            else:
                builder = new_builder(columns, targets, params.tree, n_threads // n_builders)
            self._builders.append((builder, targets.values[0]))
        self._grown: list[tuple[CartTree, Floats]] = []  # each tree, with what its nodes add to a score
        self.first_out_of_bag_loss = np.nan

    def add_round(self, round_number: int) -> None:
        objective, params, n_outputs = self.objective, self.params, len(self.objective.scores)
        if params.huber_quantile is not None:
            self._choose_delta(params.huber_quantile)
        if params.subsample < 1:
            self._draw_bag(round_number)
        seeds = row_keys(params.seed, round_number * n_outputs + np.arange(n_outputs))
        idle = list(self._builders)

        def add_tree(output: int) -> tuple[CartTree, Floats]:
            builder, targets = idle.pop()
            np.negative(objective.state.gradients[output], out=targets)
            tree = grow_tree(builder, seeds[output], self._weights if self._is_weighted else None, params.ccp_alpha)
            leaves = self._leaves.find(tree, builder)
            idle.append((builder, targets))
            return tree, self._update_leaves(tree.trees, leaves, output)

        self._grown += run_tasks(add_tree, n_outputs, len(idle)) if n_outputs > 1 else [add_tree(0)]

    def take_trees(self) -> list[FittedTrees]:
        """The trees since the last call, joined into one item, or no item. Impurities are those of the gradients."""
        if not self._grown:
            return []
        (parts, values), self._grown = zip(*self._grown, strict=True), []
        fitted = join_cart_trees(parts)
        trees, table = fitted.trees, fitted.node_table()
        trees.output_columns = np.arange(len(parts)) % len(self.objective.scores)
        np.copyto(trees.nodes["value"], np.concatenate(values), where=trees.nodes["jump"] == 0)
        table = table._replace(values=table.values * self.params.learning_rate)
        return [with_statistics(trees, fitted.impurity._replace(merging=STORED), table)]

    def _bag_weights(self) -> Floats:
        _, weights, roles = self.objective.samples
        return (roles == TRAINING) * (1.0 if weights is None else weights)

    def _draw_bag(self, round_number: int) -> None:
        """Draw exactly the fraction `subsample` of the training rows, without replacement."""
        objective, rows, seed = self.objective, self._training_rows, seed_for(self.params.seed, Purpose.BAG)
        keys, last = row_keys(seed + round_number, rows), max(1, int(self.params.subsample * len(rows))) - 1
        objective.samples.roles[rows] = keys > np.partition(keys, last)[last]  # TRAINING is 0 and OUT_OF_BAG is 1.
        objective.weigh_roles()
        self._weights = self._bag_weights()
        if np.isnan(self.first_out_of_bag_loss):
            objective.update(self.pool)
            self.first_out_of_bag_loss = objective.mean_loss(OUT_OF_BAG)

    def _choose_delta(self, quantile: float) -> None:
        targets, weights, roles = self.objective.samples
        errors, groups = abs(targets - self.objective.scores[0]), (roles <= OUT_OF_BAG).astype(np.int32) - 1
        self.objective.loss.delta = group_quantiles(LOCAL, errors, weights, groups, 1, quantile, interpolate=False)[0]
        self.objective.update(self.pool)

    def _update_leaves(self, trees: Trees, leaves: Int32s, output: int) -> Floats:
        """Add each leaf's best step to its rows' scores, and return the steps by node."""
        objective, loss, n_nodes = self.objective, self.objective.loss, len(trees.nodes)
        gradients, hessians = objective.state.gradients[output], objective.state.hessians[output]
        if type(loss) is SquaredError:
            steps = trees.nodes["value"].copy()
        elif loss.leaf_quantile is not None:
            steps = leaf_quantiles(objective, leaves, n_nodes, loss.leaf_quantile, interpolate=False)
            if isinstance(loss, Huber):
                errors = objective.samples.targets - objective.scores[0] - steps[leaves]
                errors = errors.clip(-loss.delta, loss.delta)
                _add_ratios(errors, hessians, self._weights, leaves, 1.0, np.zeros((n_nodes, 2)), steps)
        else:
            n_outputs, steps, sums = len(objective.scores), np.zeros(n_nodes), np.zeros((n_nodes, 2))
            factor = (n_outputs - 1) / n_outputs or 1.0  # Friedman's correction for a softmax's redundant score
            _add_ratios(gradients, hessians, self._weights, leaves, -factor, sums, steps)
            if not loss.has_exponential_tails:  # Nothing else would bound the step of a leaf without a Hessian.
                steps[sums[:, 1] == 0] = 0
        learning_rate = float(self.params.learning_rate)
        _take_steps(steps, learning_rate, loss.has_exponential_tails, leaves, objective.scores[output])
        return steps


@jit_entry
def _add_ratios(
    above: Floats, below: Floats, weights: Floats, leaves: Int32s, factor: float, sums: FloatTable, steps: Floats
) -> None:
    """Add to each leaf's step `factor` times the ratio of the weighted sums of `above` and `below` over its rows."""
    for row in range(len(leaves)):
        # A row outside the bag may have overflowed, and 0 times infinity is NaN.
        span(sums)[leaves[row], 0] += weights[row] * choose(weights[row] > 0, above[row], 0.0)
        span(sums)[leaves[row], 1] += weights[row] * choose(weights[row] > 0, below[row], 0.0)
    for node in range(len(steps)):
        steps[node] += sums[node, 0] / max(sums[node, 1], 1e-150 * abs(sums[node, 0]), 1e-300) * factor


@jit_entry
def _take_steps(
    steps: Floats, learning_rate: float, has_exponential_tails: bool, leaves: Int32s, scores: Floats
) -> None:
    for node in range(len(steps)):
        steps[node] = leaf_value(steps[node], learning_rate, has_exponential_tails)
    for row in range(len(leaves)):
        scores[row] += span(steps)[leaves[row]]
