"""The part of a bagging fit that makes the members. Like a forest's `TreeBuilder`, it can run on other machines.

A builder holds everything that the members depend on except their seeds, and can be pickled.
"""

from functools import partial
from typing import Any, NamedTuple

from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.forest import grow_forest
from soop.engine.cart.pruning import prune
from soop.ensemble.bagging.draws import ColumnDraws, RowDraws
from soop.ensemble.delegation import fit_member, run_members, seeded_clone, take_columns, take_rows
from soop.model.trees.statistics import FittedTrees, join_fitted
from soop.runtime.arrays import Array, Ints
from soop.runtime.parallel.threads import thread_count
from soop.tree.builder import Advance, TreeBuilder


class BaggedTreeBuilder(NamedTuple):
    """Grows soop's trees with the forest engine. Their splits refer to the columns of the whole table."""

    trees: TreeBuilder  # its weights are those of the trees' `class_weight`
    rows: RowDraws
    columns: ColumnDraws

    def rank(self) -> RankedColumns:
        return self.trees.rank()

    def grow(self, seeds: Ints, advance: Advance, columns: RankedColumns | None = None) -> FittedTrees:
        data, ccp_alpha = self.trees.data, self.trees.ccp_alpha
        features = None if self.columns.takes_all() else self.columns.of(seeds)
        class_weights, weights_of = data.weights, self.rows.weight_sampler()
        bootstrap = self.rows.bootstrap() if self.rows.with_replacement and class_weights is None else None
        if bootstrap is not None and features is None:  # a plain forest
            return self.trees._replace(bootstrap=bootstrap).grow(seeds, advance, columns)

        def grow_one(builder: CartBuilder, index: int) -> FittedTrees:
            rows = bootstrap or weights_of(seeds[index]) * (1.0 if class_weights is None else class_weights)
            return builder.grow(seeds[index : index + 1], rows, None if features is None else features[index])

        def grow_batch(builder: CartBuilder, first: int, stop: int) -> FittedTrees:
            grown = join_fitted([grow_one(builder, index) for index in range(first, stop)])
            advance(stop - first)
            return prune(grown, ccp_alpha) if ccp_alpha else grown

        n_threads = thread_count(self.trees.n_jobs)
        return grow_forest(columns or self.rank(), data.targets, data.params, len(seeds), n_threads, grow_batch)


class CloneBuilder(NamedTuple):
    """Fits a clone of any estimator for each seed."""

    template: Any
    X: Any
    y: Array
    metadata: dict[str, Any]
    rows: RowDraws
    columns: ColumnDraws
    is_thread_safe: bool
    n_jobs: int | None

    def grow(self, seeds: Ints, advance: Advance) -> list[Any]:
        X, y, metadata, features = self.X, self.y, self.metadata, self.columns.of(seeds)
        draw = self.rows.weight_sampler() if self.rows.as_weights else self.rows.sampler()

        def prepare(index: int) -> partial[Any]:
            member, drawn = seeded_clone(self.template, int(seeds[index])), draw(int(seeds[index]))
            if self.rows.as_weights:
                weighted = metadata | {"sample_weight": drawn}
                return partial(fit_member, member, take_columns(X, features[index]), y, weighted)
            drawn_metadata = {
                name: take_rows(part, drawn) if _length(part) == len(y) else part for name, part in metadata.items()
            }
            table = take_columns(take_rows(X, drawn), features[index])
            return partial(fit_member, member, table, y[drawn], drawn_metadata)

        on_threads = self.is_thread_safe
        return list(run_members(prepare, len(seeds), len(y), self.n_jobs, on_threads=on_threads, advance=advance))


def _length(metadata: Any) -> int | None:
    """Return the length of a piece of metadata, or None if it has none."""
    if isinstance(metadata, list | tuple):
        return len(metadata)
    return next(iter(getattr(metadata, "shape", ())), None)
