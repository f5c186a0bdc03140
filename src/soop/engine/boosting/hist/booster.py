"""The histogram booster: rounds of trees, and the model that they make."""

from typing import Any

import numpy as np

from soop.engine.boosting.communicator import LOCAL, Communicator, global_count
from soop.engine.boosting.gradients import BoostingObjective, Samples, baseline_scores, count_gradient_tasks
from soop.engine.boosting.hist.dataset import HistDataset
from soop.engine.boosting.hist.learner import GrownTree, TreeLearner, count_tiles
from soop.engine.boosting.hist.linear_tree import LANES, MAX_TERMS, LinearLeafFitter
from soop.engine.boosting.hist.params import MAX_ROWS, HistTreeParams
from soop.engine.boosting.leaves import leaf_quantiles, make_monotonic
from soop.engine.boosting.loop import Booster
from soop.engine.boosting.sampling import TRAINING
from soop.engine.losses.base import Loss
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.linear import NO_COLUMN, LinearLeaves
from soop.model.trees.nodes import CATEGORY_LIST, CATEGORY_MASK, NODE
from soop.model.trees.statistics import MERGE_VARIANCE, FittedTrees, Impurity, NodeTable, join_fitted, with_statistics
from soop.model.trees.trees import Trees
from soop.runtime.jit.struct import used_by_threads
from soop.runtime.memory import require_memory
from soop.runtime.parallel.spin_pool import MAIN_THREAD, SpinPool

_MIN_HESSIAN, _CATEGORY_SMOOTHING = 1e-3, 10.0  # These hold for weights of 1 or more, and shrink with smaller ones.
_WORK_PER_THREAD = 25_000  # A tree's work is its rows times its bundles, plus a few times the size of a histogram.
_MAX_WORK_FOR_WHOLE_TREES = 4_000_000  # Up to here each thread grows whole trees, if a round has enough of them.


class HistBooster(Booster):
    """It completes `params`, which therefore serve one fit. With `earlier`, it adds to that model."""

    def __init__(
        self,
        dataset: HistDataset,
        samples: Samples,
        loss: Loss,
        params: HistTreeParams,
        *,
        n_threads: int,
        with_losses: bool,
        comm: Communicator = LOCAL,
        earlier: BoostedTrees | None = None,
    ) -> None:
        data, n_rows, n_outputs = dataset.binned, len(samples.targets), loss.n_outputs
        self.dataset, self._params, self._earlier = dataset, params, earlier
        self._baseline = baseline_scores(loss, samples, n_outputs, comm) if earlier is None else earlier.baseline
        require_memory(16 * n_rows * n_outputs, f"boosting {n_rows:,} rows with {n_outputs:,} outputs")
        scores = np.repeat(self._baseline[:, None], n_rows, axis=1)
        if earlier is not None:
            for rows, X in dataset.feature_blocks():
                scores[:, rows] = earlier.add_to(earlier.baselines(len(X)), X).T
        _complete(params, dataset, samples, loss, comm)

        work = n_rows * len(data.n_bundle_bins) + 4 * int(data.histogram_offsets[-1])
        n_threads = max(1, min(n_threads, work * n_outputs // _WORK_PER_THREAD))
        by_trees = comm.is_local and 1 < n_threads <= n_outputs / 2 and work <= _MAX_WORK_FOR_WHOLE_TREES
        if not by_trees:
            n_threads = max(1, min(n_threads, work // _WORK_PER_THREAD))
        self.objective = objective = BoostingObjective(
            loss, samples, scores, comm, in_pairs=True, with_losses=with_losses, n_threads=n_threads
        )
        max_tasks = count_gradient_tasks(n_rows * (n_outputs + LANES), n_threads) + count_tiles(n_rows, n_threads)
        self.pool = SpinPool(n_threads, max_tasks + n_outputs + n_threads * len(data.bands))
        pools = [SpinPool(1, 0) for _ in range(n_threads)] if by_trees else [self.pool]
        self._learners = [TreeLearner(dataset, params, objective, pool) for pool in pools]
        self.worker_loop = None if by_trees else self._learners[0].worker_loop
        self._linear_fitters = []
        if params.linear_leaves:
            X = np.ascontiguousarray(dataset.matrix(), np.float64)
            self._linear_fitters = [LinearLeafFitter(X, dataset.is_numeric, params, objective, pool) for pool in pools]
        self._grown: list[tuple[GrownTree, LinearLeaves | None]] = []

    def boost(self, *args: Any, **keywords: Any) -> None:
        with used_by_threads(self._learners[0].grower):
            super().boost(*args, **keywords)

    def add_round(self, round_number: int) -> None:
        n_outputs = len(self._baseline)
        if len(self._learners) > 1:
            self._grown += self.pool.map(lambda *task: self._add_tree(round_number, *task), n_outputs)
        else:
            self._grown += [self._add_tree(round_number, output, MAIN_THREAD) for output in range(n_outputs)]

    def _add_tree(self, round_number: int, output: int, thread_id: int) -> tuple[GrownTree, LinearLeaves | None]:
        learner, objective, params = self._learners[thread_id], self.objective, self._params
        nodes, leaves, linear = learner.grow(round_number, output), learner.grower.leaf_of_row, None
        if self._linear_fitters:
            linear = self._linear_fitters[thread_id].fit(nodes, leaves, output)
        elif (quantile := objective.loss.leaf_quantile) is not None:
            values = params.learning_rate * leaf_quantiles(objective, leaves, len(nodes), quantile, interpolate=True)
            if params.is_monotonic:
                values = make_monotonic(nodes, values, learner.grower.tree.totals[:, 1], params.monotonic_cst)
            np.copyto(nodes["value"], values, where=nodes["jump"] == 0)
            objective.scores[output] += values[leaves]
        return learner.copy_tree(nodes), linear

    def model(self, n_rounds: int | None = None) -> BoostedTrees:
        """The model with all of this booster's rounds so far, or with its first `n_rounds`."""
        grown = self._grown if n_rounds is None else self._grown[: n_rounds * len(self._baseline)]
        parts = [] if self._earlier is None else [(self._earlier.fitted, self._earlier.linear)]
        if grown or not parts:
            trees, linears = [tree for tree, _ in grown], [linear for _, linear in grown if linear]
            parts.append((_as_fitted(trees, len(self._baseline)), _join_linear(linears) if linears else None))
        linear = None
        if any(terms is not None for _, terms in parts):
            linear = _join_linear([terms or _no_terms(len(fitted.trees.nodes)) for fitted, terms in parts])
        fitted = join_fitted([fitted for fitted, _ in parts])
        return BoostedTrees(fitted, self._baseline, linear, self.dataset.target_encoding)


def _complete(params: HistTreeParams, dataset: HistDataset, samples: Samples, loss: Loss, comm: Communicator) -> None:
    n_rows = global_count(comm, len(samples.roles))
    if n_rows >= MAX_ROWS:
        raise ValueError(f"Histogram boosting takes fewer than {MAX_ROWS:,} rows, not {n_rows:,}.")
    max_leaves = min(params.max_leaf_nodes, 2 ** min(params.max_depth, 30), n_rows // params.min_samples_leaf)
    weight = min(1.0, _typical_weight(samples, comm))
    params.max_nodes, params.has_exponential_tails = max(1, 2 * max_leaves - 1), loss.has_exponential_tails
    params.monotonic_cst, params.is_monotonic = params.monotonic_cst[dataset.columns], bool(params.monotonic_cst.any())
    params.min_hessian, params.category_smoothing = _MIN_HESSIAN * weight, _CATEGORY_SMOOTHING * weight


def _typical_weight(samples: Samples, comm: Communicator) -> float:
    """The geometric mean of the training rows' weights, to within a factor of two."""
    if samples.weights is None:
        return 1.0
    exponents = np.frexp(samples.weights[samples.roles == TRAINING])[1]
    total, count = comm.allreduce(np.array([exponents.sum(dtype=np.int64), len(exponents)]), np.add)
    return float(2.0 ** round(total / count))


def _as_fitted(grown: list[GrownTree], n_outputs: int) -> FittedTrees:
    """A node's weight is its Hessian, which makes a split's decrease in impurity equal to its gain."""
    trees = _join_rounds([tree.nodes for tree in grown], [tree.categories for tree in grown], n_outputs)
    n_rows, hessians = np.frombuffer(b"".join(tree.totals for tree in grown)).reshape(-1, 2).T
    table = NodeTable(n_rows, hessians, np.zeros(len(n_rows)), np.zeros((len(n_rows), 1)))
    return with_statistics(trees, Impurity(MERGE_VARIANCE), table)


def _join_rounds(nodes: list[bytes], categories: list[bytes], n_outputs: int) -> Trees:
    """Join whole rounds of trees, each given by the bytes of its nodes and of its lists of categories."""
    joined, lists = np.frombuffer(bytearray().join(nodes), NODE), np.frombuffer(bytearray().join(categories), np.int32)
    sizes = np.zeros((len(nodes) + 1, 3), np.int64)
    sizes[1:, 0], sizes[1:, 1] = list(map(len, nodes)), list(map(len, categories))
    sizes[:, :2] //= joined.itemsize, lists.itemsize
    return Trees(
        nodes=joined,
        categories=lists,
        vectors=np.empty((0, 1)),
        starts=sizes.cumsum(axis=0),
        output_columns=np.arange(len(nodes)) % n_outputs,
        has_categories=bool((joined["test"] & (CATEGORY_MASK | CATEGORY_LIST)).any()),
    )


def _join_linear(parts: list[LinearLeaves]) -> LinearLeaves:
    return LinearLeaves(*map(np.concatenate, zip(*parts, strict=True)))


def _no_terms(n_nodes: int) -> LinearLeaves:
    return LinearLeaves(np.full((n_nodes, MAX_TERMS), NO_COLUMN, np.int32), *np.zeros((2, n_nodes, MAX_TERMS)))
