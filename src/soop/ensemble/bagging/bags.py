"""The step of a fit that makes the members, apart from the ensemble, so that it can run in parts and elsewhere.

Like a forest's `TreeBuilder`, a bag has all that members depend on except their seeds, and can be pickled.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.columns import RankedColumns
from soop.engine.cart.forest import grow_forest
from soop.engine.cart.pruning import prune
from soop.ensemble.bagging.draws import ColumnDraws, Draws
from soop.ensemble.delegation import fitted, run_members, seeded_clone, take_columns, take_rows
from soop.model.trees.statistics import FittedTrees, join_fitted
from soop.runtime.arrays import Array, Ints
from soop.runtime.parallel.threads import thread_count
from soop.tree.builder import Advance, TreeBuilder


class TreeBag(NamedTuple):
    """soop's trees, through the forest engine. They are grown and kept on the columns of the whole table."""

    planting: TreeBuilder  # its weights are those of the trees' `class_weight`
    rows: Draws
    columns: ColumnDraws
    n_jobs: int | None

    def rank(self) -> RankedColumns:
        return self.planting._replace(n_jobs=self.n_jobs).rank()

    def grow(self, seeds: Ints, advance: Advance, columns: RankedColumns | None = None) -> FittedTrees:
        problem, ccp_alpha = self.planting.problem, self.planting.ccp_alpha
        features = None if self.columns.takes_all() else self.columns.of(seeds)
        by_class = problem.weights
        bootstrap = self.rows.bootstrap() if self.rows.with_replacement and by_class is None else None
        weights_of = self.rows.weigher()

        def grow_one(grower: CartBuilder, index: int) -> FittedTrees:
            rows = bootstrap or weights_of(seeds[index]) * (1.0 if by_class is None else by_class)
            return grower.grow(seeds[index : index + 1], rows, None if features is None else features[index])

        def grow_batch(grower: CartBuilder, first: int, stop: int) -> FittedTrees:
            if bootstrap is not None and features is None:
                grown = grower.grow(seeds[first:stop], bootstrap)
            else:
                grown = join_fitted([grow_one(grower, index) for index in range(first, stop)])
            advance(stop - first)
            return prune(grown, ccp_alpha) if ccp_alpha else grown

        n_threads = thread_count(self.n_jobs)
        return grow_forest(columns or self.rank(), problem.targets, problem.params, len(seeds), n_threads, grow_batch)


class CloneBag(NamedTuple):
    """Any other members, each fitted on its own."""

    template: Any
    X: Any
    y: Array
    metadata: dict[str, Any]
    rows: Draws
    columns: ColumnDraws
    is_thread_safe: bool
    n_jobs: int | None

    def grow(self, seeds: Ints, advance: Advance) -> list[Any]:
        X, y, metadata, features = self.X, self.y, self.metadata, self.columns.of(seeds)
        draw = self.rows.weigher() if self.rows.as_weights else self.rows.sampler()

        def prepare(index: int) -> partial[Any]:
            member, drawn = seeded_clone(self.template, int(seeds[index])), draw(int(seeds[index]))
            if self.rows.as_weights:
                return partial(fitted, member, take_columns(X, features[index]), y, metadata | {"sample_weight": drawn})
            own = {name: take_rows(part, drawn) if _length(part) == len(y) else part for name, part in metadata.items()}
            return partial(fitted, member, take_columns(take_rows(X, drawn), features[index]), y[drawn], own)

        on_threads = self.is_thread_safe
        return list(run_members(prepare, len(seeds), len(y), self.n_jobs, on_threads=on_threads, advance=advance))


# A stand-in for the bag's own `grow`, which `BaseBagging._fit` takes.
Grow: TypeAlias = Callable[[TreeBag | CloneBag, Ints, Advance], Any]


def _length(metadata: Any) -> int | None:
    """Of metadata that may have an entry for each row."""
    if isinstance(metadata, list | tuple):
        return len(metadata)
    return next(iter(getattr(metadata, "shape", ())), None)
