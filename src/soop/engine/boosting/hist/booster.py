"""The histogram booster: rounds of grown trees, and the model that they make."""

from dataclasses import dataclass

import numpy as np

from soop.engine.boosting.communicator import LOCAL, Communicator, global_count
from soop.engine.boosting.gradients import Objective, Samples, best_constant, n_gradient_tasks
from soop.engine.boosting.grown import join_grown
from soop.engine.boosting.hist.columns import Columns
from soop.engine.boosting.hist.grower import MOST_ROWS, Grower, GrownTree, n_tiles_for
from soop.engine.boosting.hist.slopes import LANES, MOST_TERMS, SlopeFitter
from soop.engine.boosting.hist.state import Rules
from soop.engine.boosting.leaves import leaf_quantiles, make_monotone
from soop.engine.boosting.sampling import TRAINING, Purpose, seed_for
from soop.engine.losses.base import Loss
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.linear import NO_COLUMN, LinearLeaves
from soop.model.trees.statistics import MERGE_VARIANCE, FittedTrees, Impurity, NodeTable, join_fitted, with_statistics
from soop.runtime.arrays import ByteTable, Int8s
from soop.runtime.memory import require_memory
from soop.runtime.parallel.spin_pool import SpinPool

_MIN_CURVATURE, _CATEGORY_SMOOTHING = 1e-3, 10.0  # for weights of 1 or more; they shrink with smaller weights
_WORK_PER_THREAD = 25_000  # rows times bundles, plus a few times the histogram's size
_MOST_WORK_ALONE = 4_000_000  # up to here, each thread takes whole trees if a round has enough


@dataclass(frozen=True)
class Settings:
    learning_rate: float = 0.1
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    l2_regularization: float = 0.0
    max_features: float = 1.0
    subsample: float = 1.0
    linear_leaves: bool = False
    directions: Int8s | None = None  # by column: 1 or -1 for a monotone constraint
    groups: ByteTable | None = None  # [group, column]: a branch uses the columns of one group only
    most_interacting: int = 0  # and no more than this many, if it is not 0
    seed: int = 0


class HistogramBooster:
    """For `boost`. With `earlier`, it adds to that model."""

    def __init__(
        self,
        columns: Columns,
        samples: Samples,
        loss: Loss,
        settings: Settings,
        *,
        n_outputs: int,
        n_threads: int,
        with_losses: bool,
        comm: Communicator = LOCAL,
        earlier: BoostedTrees | None = None,
    ) -> None:
        layout, n_rows = columns.layout, len(samples.targets)
        self._columns, self._earlier = columns, earlier
        self._baseline = best_constant(loss, samples, n_outputs, comm) if earlier is None else earlier.baseline
        require_memory(16 * n_rows * n_outputs, f"boosting {n_rows:,} rows with {n_outputs:,} outputs")
        scores = np.repeat(self._baseline[:, None], n_rows, axis=1)
        if earlier is not None and n_rows:
            scores[:] = earlier.add_to(earlier.baselines(n_rows), columns.extended_matrix()).T
        self._rules = rules = _rules(settings, columns, samples, loss, comm)

        work = n_rows * len(layout.n_cells) + 4 * int(layout.starts[-1])
        n_seats = max(1, min(n_threads, work * n_outputs // _WORK_PER_THREAD))
        takes_trees = comm.is_local and n_seats > 1 and n_outputs >= 2 * n_seats and work <= _MOST_WORK_ALONE
        if not takes_trees:
            n_seats = max(1, min(n_seats, work // _WORK_PER_THREAD))
        self.objective = objective = Objective(
            loss, samples, scores, comm, in_pairs=True, with_losses=with_losses, n_seats=n_seats
        )
        most_tasks = n_gradient_tasks(n_rows * (n_outputs + LANES), n_seats) + n_tiles_for(n_rows, n_seats)
        self.pool = SpinPool(n_seats, most_tasks + n_outputs + n_seats * len(layout.bands))
        self._pools = [SpinPool(1, 0) for _ in range(n_seats)] if takes_trees else [self.pool]
        keeps_leaves = settings.linear_leaves or loss.leaf_quantile is not None
        self._growers = [Grower(layout, rules, objective, pool, keeps_leaves=keeps_leaves) for pool in self._pools]
        self.worker_loop = None if takes_trees else self._growers[0].serve
        self._slopes = []
        if settings.linear_leaves:
            X = np.ascontiguousarray(columns.matrix(), np.float64)
            self._slopes = [SlopeFitter(X, columns.is_numeric, rules, objective, pool) for pool in self._pools]
        self._grown: list[tuple[GrownTree, LinearLeaves | None]] = []

    def add_round(self, number: int) -> None:
        n_outputs = len(self._baseline)
        if len(self._growers) > 1:
            self._grown += self.pool.map(lambda output, thread_id: self._add_tree(number, output, thread_id), n_outputs)
        else:
            self._grown += [self._add_tree(number, output, 0) for output in range(n_outputs)]

    def _add_tree(self, number: int, output: int, thread_id: int) -> tuple[GrownTree, LinearLeaves | None]:
        grower, objective, rules = self._growers[thread_id], self.objective, self._rules
        tree, leaves = grower.grow(number, output), grower.growth.leaves
        if self._slopes:
            return tree, self._slopes[thread_id].fit(tree.nodes, leaves, output)
        if (quantile := objective.loss.leaf_quantile) is not None:
            values = rules.learning_rate * leaf_quantiles(objective, leaves, len(tree.nodes), quantile, smooth=True)
            if rules.is_monotone:
                values = make_monotone(tree.nodes, values, tree.totals[:, 1], rules.directions)
            np.copyto(tree.nodes["value"], values, where=tree.nodes["jump"] == 0)
            objective.scores[output] += values[leaves]
        return tree, None

    def model(self) -> BoostedTrees:
        """Of the rounds so far. A node's weight is its curvature, which makes a decrease in impurity the gain."""
        parts = [] if self._earlier is None else [(self._earlier.fitted, self._earlier.linear)]
        if self._grown or not parts:
            trees, linears = [tree for tree, _ in self._grown], [linear for _, linear in self._grown if linear]
            parts.append((_as_fitted(trees, len(self._baseline)), _joined(linears) if linears else None))
        linear = None
        if any(own is not None for _, own in parts):
            linear = _joined([own or _no_terms(len(fitted.trees.nodes)) for fitted, own in parts])
        statistics = self._columns.summarised and self._columns.summarised.statistics
        return BoostedTrees(join_fitted([fitted for fitted, _ in parts]), self._baseline, linear, statistics)


def _rules(settings: Settings, columns: Columns, samples: Samples, loss: Loss, comm: Communicator) -> Rules:
    n_rows, sources = global_count(comm, len(samples.roles)), columns.sources
    if n_rows >= MOST_ROWS:
        raise ValueError(f"Histogram boosting takes fewer than {MOST_ROWS:,} rows, not {n_rows:,}.")
    max_depth = min(settings.max_depth or MOST_ROWS, MOST_ROWS)
    n_leaves = min(settings.max_leaf_nodes or n_rows, 2 ** min(max_depth, 30), n_rows // settings.min_samples_leaf)
    directions = np.zeros(len(sources), np.int8) if settings.directions is None else settings.directions[sources]
    weight = min(1.0, _typical_weight(samples, comm))
    return Rules(
        most_nodes=max(1, 2 * n_leaves - 1),
        max_depth=max_depth,
        min_rows=min(settings.min_samples_leaf, MOST_ROWS),
        learning_rate=settings.learning_rate,
        has_exponential_tails=loss.has_exponential_tails,
        subsample=settings.subsample,
        max_features=settings.max_features,
        directions=directions,
        is_monotone=bool(directions.any()),
        sources=sources,
        groups=np.empty((0, 0), np.uint8) if settings.groups is None else settings.groups,
        most_sources=settings.most_interacting,
        l2=settings.l2_regularization,
        min_curvature=_MIN_CURVATURE * weight,
        category_smoothing=_CATEGORY_SMOOTHING * weight,
        bag_seed=seed_for(settings.seed, Purpose.BAG),
        column_seed=seed_for(settings.seed, Purpose.COLUMNS),
    )


def _typical_weight(samples: Samples, comm: Communicator) -> float:
    """The geometric mean, to within a factor of two."""
    if samples.weights is None:
        return 1.0
    exponents = np.frexp(samples.weights[samples.roles == TRAINING])[1]
    total, count = comm.allreduce(np.array([exponents.sum(dtype=np.int64), len(exponents)]), np.add)
    return float(2.0 ** round(total / count))


def _as_fitted(grown: list[GrownTree], n_outputs: int) -> FittedTrees:
    trees = join_grown([tree.nodes for tree in grown], [tree.levels for tree in grown], n_outputs)
    n_rows, curvatures = np.concatenate([np.empty((0, 2)), *(tree.totals for tree in grown)]).T
    table = NodeTable(n_rows, curvatures, np.zeros(len(n_rows)), np.zeros((len(n_rows), 1)))
    return with_statistics(trees, Impurity(MERGE_VARIANCE), table)


def _joined(parts: list[LinearLeaves]) -> LinearLeaves:
    return LinearLeaves(*map(np.concatenate, zip(*parts, strict=True)))


def _no_terms(n_nodes: int) -> LinearLeaves:
    return LinearLeaves(np.full((n_nodes, MOST_TERMS), NO_COLUMN, np.int32), *np.zeros((2, n_nodes, MOST_TERMS)))
