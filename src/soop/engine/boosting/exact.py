"""The exact booster: regression trees on the gradients, whose leaves then take the best step for the loss."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from soop.engine.boosting.blocks import WHOLE
from soop.engine.boosting.draws import OUT_OF_BAG, TRAINING, Purpose, row_keys, seed_for
from soop.engine.boosting.leaves import leaf_quantiles, shrunk
from soop.engine.boosting.objective import Examples, Objective
from soop.engine.boosting.quantiles import group_quantiles
from soop.engine.exact.grower import Grower
from soop.engine.exact.pruning import prune
from soop.engine.exact.ranking import rank_columns
from soop.engine.exact.state import Rules
from soop.engine.exact.task import regression
from soop.engine.losses.base import Loss
from soop.engine.losses.regression import Huber, SquaredError
from soop.model.trees.predict import find_leaves
from soop.model.trees.statistics import STORED, FittedTrees, join_fitted, with_statistics
from soop.runtime.arrays import Floats, FloatTable, Int32s, Ints
from soop.runtime.crew import Crew
from soop.runtime.intrinsics import choose
from soop.runtime.kernel import kernel
from soop.runtime.span import span
from soop.runtime.threads import run_tasks

_VALUES_PER_THREAD = 20_000  # rows times columns in a round
_ROWS_WORTH_THREADS = 40_000


class Settings(NamedTuple):
    rules: Rules
    learning_rate: float
    subsample: float
    ccp_alpha: float
    huber_quantile: float
    seed: int


class ExactBooster:
    """For `boost`. It starts from `scores[output, row]`."""

    def __init__(
        self,
        X: Any,
        n_levels: Ints | None,
        examples: Examples,
        loss: Loss,
        scores: FloatTable,
        settings: Settings,
        n_threads: int,
    ) -> None:
        self.objective = Objective(loss, examples, scores, WHOLE, in_pairs=False, with_losses=True)
        self.crew, self.settings = Crew(1, 0), settings
        self._X = X.tocsr() if issparse(X) else np.ascontiguousarray(X, np.float64)
        self._training_rows = np.flatnonzero(examples.roles == TRAINING)
        self._weights = self._bag_weights()
        columns = rank_columns(X, n_levels, n_threads)
        n_growers = max(1, min(n_threads, len(scores), len(scores) * X.shape[0] * X.shape[1] // _VALUES_PER_THREAD))
        tasks = [regression(np.zeros((1, X.shape[0]))) for _ in range(n_growers)]
        self._growers = [(Grower(columns, task, settings.rules), task.targets[0]) for task in tasks]
        self._grown: list[FittedTrees] = []
        self._values: list[Floats] = []
        self.first_out_of_bag_loss = np.nan

    def add_round(self, number: int) -> None:
        objective, settings, n_outputs = self.objective, self.settings, len(self.objective.scores)
        if isinstance(objective.loss, Huber):
            self._choose_delta(objective.loss)
        if settings.subsample < 1:
            self._draw_bag(number)
        if settings.subsample < 1 and np.isnan(self.first_out_of_bag_loss):
            objective.refresh(self.crew)
            self.first_out_of_bag_loss = objective.mean_loss(OUT_OF_BAG)
        seeds = row_keys(settings.seed, number * n_outputs + np.arange(n_outputs))
        idle = list(self._growers)

        def add_tree(output: int) -> tuple[FittedTrees, Floats]:
            grower, targets = idle.pop()
            np.negative(objective.state.gradients[output], out=targets)
            grown = grower.grow(seeds[output : output + 1], self._weights)
            idle.append((grower, targets))
            grown = prune(grown, settings.ccp_alpha) if settings.ccp_alpha else grown
            leaves = find_leaves(grown.trees, self._X, n_jobs=None if len(targets) > _ROWS_WORTH_THREADS else 1)[0]
            values = self._leaf_values(grown, leaves, output)
            objective.scores[output] += values.take(leaves)
            return grown, values

        for grown, values in run_tasks(add_tree, n_outputs, len(idle)) if n_outputs > 1 else [add_tree(0)]:
            self._grown.append(grown)
            self._values.append(values)

    def take_trees(self) -> list[FittedTrees]:
        """The trees since the last call, joined, or none. Impurities are those of the gradients that each grew on."""
        if not self._grown:
            return []
        joined = join_fitted(self._grown)
        table, trees = joined.node_table(), joined.trees.select(0, len(self._grown))
        trees.nodes, trees.output_columns = trees.nodes.copy(), np.arange(trees.n_trees) % len(self.objective.scores)
        np.copyto(trees.nodes["value"], np.concatenate(self._values), where=trees.nodes["jump"] == 0)
        self._grown, self._values = [], []
        table = table._replace(values=table.values * self.settings.learning_rate)
        return [with_statistics(trees, joined.impurity._replace(merging=STORED), table)]

    def _bag_weights(self) -> Floats:
        _, weights, roles = self.objective.examples
        return (roles == TRAINING) * (1.0 if weights is None else weights)

    def _draw_bag(self, number: int) -> None:
        """Exactly the share `subsample` of the training rows."""
        rows, seed = self._training_rows, seed_for(self.settings.seed, Purpose.BAG)
        keys, last = row_keys(seed + number, rows), max(1, int(self.settings.subsample * len(rows))) - 1
        self.objective.examples.roles[rows] = keys > np.partition(keys, last)[last]  # TRAINING or OUT_OF_BAG
        self.objective.weigh_roles()
        self._weights = self._bag_weights()

    def _choose_delta(self, loss: Huber) -> None:
        targets, weights, roles = self.objective.examples
        errors, groups = abs(targets - self.objective.scores[0]), (roles <= OUT_OF_BAG).astype(np.int32) - 1
        loss.delta = group_quantiles(WHOLE, errors, weights, groups, 1, self.settings.huber_quantile, False)[0]
        self.objective.refresh(self.crew)

    def _leaf_values(self, grown: FittedTrees, leaves: Int32s, output: int) -> Floats:
        """By node."""
        objective, nodes, loss = self.objective, grown.trees.nodes, self.objective.loss
        if type(loss) is SquaredError:
            steps = np.where(nodes["jump"], 0, nodes["value"])
        elif loss.leaf_quantile is not None:
            steps = leaf_quantiles(objective, leaves, len(nodes), loss.leaf_quantile, averaged=False)
            if isinstance(loss, Huber):
                errors = (objective.examples.targets - objective.scores[0] - steps[leaves]).clip(
                    -loss.delta, loss.delta
                )
                steps += self._leaf_ratios(errors, objective.state.curvatures[0], leaves, len(nodes))
        else:
            state, n_outputs = objective.state, len(objective.scores)
            steps = -self._leaf_ratios(state.gradients[output], state.curvatures[output], leaves, len(nodes))
            steps *= (n_outputs - 1) / n_outputs or 1  # Friedman's correction for a softmax's one spare score
        return shrunk(steps, self.settings.learning_rate, loss.has_exponential_tails)

    def _leaf_ratios(self, above: Floats, below: Floats, leaves: Int32s, n_nodes: int) -> Floats:
        sums = np.zeros((n_nodes, 2))
        _sum_by_leaf(above, below, self._weights, leaves, sums)
        return sums[:, 0] / np.maximum(sums[:, 1], np.maximum(1e-150 * abs(sums[:, 0]), 1e-300))


@kernel
def _sum_by_leaf(first: Floats, second: Floats, weights: Floats, leaves: Int32s, sums: FloatTable) -> None:
    for row in range(len(leaves)):
        # A row outside the bag may have overflowed.
        span(sums)[leaves[row], 0] += weights[row] * choose(weights[row] > 0, first[row], 0.0)
        span(sums)[leaves[row], 1] += weights[row] * choose(weights[row] > 0, second[row], 0.0)
