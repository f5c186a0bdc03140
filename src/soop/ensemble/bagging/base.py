"""Fitting the members, and averaging what they predict."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from scipy.sparse import issparse
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from soop.engine.cart.forest import out_of_bag_means
from soop.ensemble.bagging.bags import CloneBag, Grow, TreeBag
from soop.ensemble.bagging.draws import ColumnDraws, Draws
from soop.ensemble.bagging.trees import on_own_columns
from soop.ensemble.clones import CLONE_RULES, CloneEnsemble
from soop.ensemble.delegation import (
    is_routing,
    is_thread_safe,
    refuse_without_routing,
    run_members,
    take_columns,
    take_rows,
)
from soop.ensemble.extreme_weights import discounts_for_copies
from soop.ensemble.members import check_warm_start, member_seeds
from soop.ensemble.sampling import count_draws, forget_out_of_bag, out_of_bag_score
from soop.estimator.fitting import fitting
from soop.estimator.parameters import FLAG, JOBS, NONE, fraction, keep_parameters, whole
from soop.estimator.warning import warn_caller
from soop.estimator.weights import row_weights
from soop.model.trees.new_categories import with_new_categories_as_missing
from soop.model.trees.nodes import FEATURE_SHIFT
from soop.model.trees.predict import add_predictions
from soop.model.trees.statistics import join_fitted
from soop.model.trees.trees import NODES
from soop.runtime.arrays import Array, Floats, FloatTable, Ints
from soop.runtime.memory import require_memory
from soop.runtime.progress import progress_bar
from soop.storage.checks import check_draws, check_types, lies_within, require
from soop.tree.builder import TreeBuilder
from soop.tree.params import feature_count

# From a member, its columns of some rows and its metadata to a row of numbers for each of those rows.
Opinion = Callable[[Any, Any, dict[str, Any]], FloatTable]
_FALLBACKS = ("predict_log_proba", "predict_proba", "predict")


class BaseBagging(CloneEnsemble):
    _rules: ClassVar = CLONE_RULES | {
        "max_samples": whole(1) | fraction("(]") | NONE,
        "max_features": whole(1) | fraction("(]"),
        "bootstrap": FLAG,
        "bootstrap_features": FLAG,
        "oob_score": FLAG,
        "warm_start": FLAG,
        "n_jobs": JOBS,
    }
    _draws: list[Draws]
    _n_outputs: int

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        keep_parameters(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the members on whatever they take. `sample_weight` sets the rows' chances of being drawn."""
        return self._fit(X, y, sample_weight, fit_params)

    @fitting
    def _fit(self, X: Any, y: Any, sample_weight: Any, fit_params: dict[str, Any], *, grow: Grow | None = None) -> Self:
        """`fit`, for a caller that has the members made elsewhere."""
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if self.oob_score and self.warm_start:
            raise ValueError("Out of bag estimate only available if warm_start=False")
        metadata = self._routed("fit", "fit", fit_params)
        earlier = copy(self) if self.warm_start and "_draws" in vars(self) else None
        X = self._read_table(X, None if earlier is None else earlier._schema)
        y, n_rows = self._read_target(y, X.shape[0]), X.shape[0]
        weights = self._read_weights(sample_weight, n_rows)
        if earlier is not None:
            check_warm_start(self, earlier)
        self._seeds = member_seeds(self.random_state, self.n_estimators)[0 if earlier is None else len(earlier) :]
        rows, columns = self._row_draws(n_rows, weights), self._column_draws()
        self._draws, self.estimators_features_ = [rows], columns.of(self._seeds)
        self._is_thread_safe = is_thread_safe(self.estimator_)
        if len(self._seeds):
            bag = self._bag(X, y, metadata, rows, columns)
            with progress_bar(type(self).__name__, len(self._seeds), "member", shown=bool(self.verbose)) as advance:
                grown: Any = grow(bag, self._seeds, advance) if grow else bag.grow(self._seeds, advance)
            self._trees, self._members = (grown, []) if self._grows_trees() else (None, grown)
        if earlier is not None:
            self._continue(earlier)
        forget_out_of_bag(self)
        if self.oob_score:
            self._score_out_of_bag(X, y)
        return self

    def _read_target(self, y: Any, n_rows: int) -> Array:
        """`y` as the members get it."""
        raise NotImplementedError

    def _opinion(self) -> Opinion:
        """What `predict` averages."""
        raise NotImplementedError

    def _keep_out_of_bag(self, means: FloatTable) -> tuple[Array, Any]:
        """Set the public attribute. Returns predictions with a column per output, and their metric."""
        raise NotImplementedError

    def _read_weights(self, sample_weight: Any, n_rows: int) -> Floats | None:
        weights = row_weights(sample_weight, n_rows)
        if weights is not None and not self.bootstrap:
            warn_caller(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use bootstrap=True: "
                "without replacement, no row counts more than once whatever its weight."
            )
        return None if weights is None else weights.copy()

    def _takes_weights(self) -> bool:
        if is_routing() and not self._grows_trees():
            return bool(get_routing_for_object(self.estimator_).consumes("fit", ["sample_weight"]))
        return has_fit_parameter(self.estimator_, "sample_weight")

    def _row_draws(self, n_rows: int, weights: Floats | None) -> Draws:
        n_draws, as_weights = count_draws(self.max_samples, n_rows, weights), self._takes_weights()
        if weights is not None and self.bootstrap and not as_weights:
            weights = weights / discounts_for_copies(weights)
        draws = Draws(self._seeds, n_rows, n_draws, weights, self.bootstrap, as_weights)
        draws.check()
        if not self._grows_trees():
            bytes_per_draw = 4 if as_weights else 16
            require_memory(n_draws * bytes_per_draw, f"drawing {n_draws:,} rows for a member")
        return draws

    def _column_draws(self) -> ColumnDraws:
        n_columns, asked = self.n_features_in_, self.max_features
        n_draws = int(asked) if isinstance(asked, Integral) else max(1, int(asked * n_columns))
        if n_draws > n_columns:
            raise ValueError(f"max_features must be <= n_features, but {n_draws} > {n_columns}.")
        return ColumnDraws(n_columns, n_draws, self.bootstrap_features)

    def _bag(self, X: Any, y: Array, metadata: dict[str, Any], rows: Draws, columns: ColumnDraws) -> TreeBag | CloneBag:
        member = self.estimator_
        if not self._grows_trees():
            return CloneBag(member, X, y, metadata, rows, columns, self._is_thread_safe, self.n_jobs)
        problem = self._pose(X, y)
        problem.params.max_features = min(feature_count(member.max_features, columns.n_draws), columns.n_draws)
        return TreeBag(TreeBuilder(problem, self._n_levels(), member.ccp_alpha), rows, columns, self.n_jobs)

    def _continue(self, earlier: Self) -> None:
        """Put the members of earlier fits before those of this one."""
        if not len(self._seeds):
            self.__dict__.update({name: value for name, value in vars(earlier).items() if name not in self._rules})
            return
        if self._n_outputs != earlier._n_outputs:
            raise ValueError(f"A warm start needs {earlier._n_outputs} outputs like the first fit's.")
        is_same_tree = joblib.hash(self.estimator_) == joblib.hash(earlier.estimator_)
        if self._trees is not None and earlier._trees is not None and is_same_tree:
            kept = earlier._trees
            if earlier._schema is not None and self._schema is not None:
                kept = with_new_categories_as_missing(kept, earlier._schema.n_categories, self._schema.n_categories)
            self._trees, self._seeds = join_fitted([kept, self._trees]), np.r_[earlier._seeds, self._seeds]
        else:
            self._members, self._trees = [*earlier.estimators_, *self.estimators_], None
            self.__dict__.pop("_views", None)
        self._is_thread_safe &= earlier._is_thread_safe
        self._passes_frames |= earlier._passes_frames
        self._draws = earlier._draws + self._draws
        self.estimators_features_ = [*earlier.estimators_features_, *self.estimators_features_]

    def _score_out_of_bag(self, X: Any, y: Array) -> None:
        draws, X = self._draws[0], X.tocsr() if issparse(X) and self._trees is not None else X
        if self._trees is not None:
            means = self._widened(out_of_bag_means(self._trees.trees, X, draws.bootstrap(), draws.seeds, self.n_jobs))
        else:
            means = self._means_of_unseen(X, draws)
        predicted, metric = self._keep_out_of_bag(means)
        self.oob_score_ = out_of_bag_score(metric, y.reshape(len(y), -1), predicted, means)

    def _means_of_unseen(self, X: Any, draws: Draws) -> FloatTable:
        rows_of, opinion = draws.sampler(), self._opinion()
        sums, n_votes = np.zeros((draws.n_rows, self._width())), np.zeros(draws.n_rows)

        def prepare(index: int) -> partial[Any]:
            rows = np.flatnonzero(np.bincount(rows_of(draws.seeds[index]), minlength=draws.n_rows) == 0)
            table = take_columns(take_rows(X, rows), self.estimators_features_[index])
            return partial(lambda member: (rows, opinion(member, table, {}) if len(rows) else 0), self._members[index])

        for rows, values in self._ask(prepare, draws.n_rows):
            sums[rows] += values
            n_votes[rows] += 1
        return sums / np.where(n_votes > 0, n_votes, np.nan)[:, None]

    def _width(self) -> int:
        """Of an opinion."""
        return getattr(self, "n_classes_", self._n_outputs)

    def _widened(self, means: FloatTable) -> FloatTable:
        """From the width of the trees' leaves to that of `_opinion`."""
        return means

    def _ask(self, prepare: Callable[[int], partial[Any]], n_rows: int) -> Iterator[Any]:
        n_members, on_threads = len(self._members), self._is_thread_safe
        return run_members(
            prepare, n_members, n_rows, self.n_jobs, on_threads=on_threads, prefer="threads", width=self._width()
        )

    def _opinions(self, opinion: Opinion, X: Any, metadata: dict[str, Any]) -> Iterator[FloatTable]:
        """`X` comes from `_prediction_table`."""
        members, columns = self._members, self.estimators_features_
        if len(columns) < len(members):
            raise ValueError(f"estimators_features_ must have the columns of each of the {len(members)} members.")
        return self._ask(lambda i: partial(opinion, members[i], take_columns(X, columns[i]), metadata), X.shape[0])

    def _mean(self, X: Any, metadata: dict[str, Any]) -> FloatTable:
        X = self._prediction_table(X)
        if self._trees is None:
            return sum(self._opinions(self._opinion(), X, metadata)) / len(self._members)  # type: ignore[return-value]
        trees = self._trees.trees
        sums = np.zeros((X.shape[0], trees.width))
        add_predictions(trees, X, sums, self.n_jobs)
        sums /= trees.n_trees
        return self._widened(sums)

    def _derive_members(self) -> Iterator[Any]:
        return map(on_own_columns, super()._derive_members(), self.estimators_features_)

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The rows that each member drew, with repeats."""
        self._joined_trees()
        return [rows for draws in self._draws for rows in map(draws.sampler(), draws.seeds.tolist())]

    def _callee(self, caller: str) -> str:
        """The members' method behind a method of prediction."""
        start = 0 if caller == "predict_log_proba" else 1
        return next((name for name in _FALLBACKS[start:] if hasattr(self._template(), name)), "predict")

    def _routed(self, caller: str, callee: str | None, metadata: dict[str, Any]) -> dict[str, Any]:
        refuse_without_routing(self, caller, metadata)
        if not metadata:
            return {}
        return dict(process_routing(self, caller, **metadata)["estimator"][callee or self._callee(caller)])

    def get_metadata_routing(self) -> MetadataRouter:
        """The ensemble uses `sample_weight` itself, and passes other metadata on to the members."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        mapping.add(caller="decision_function", callee="decision_function")
        for caller in _FALLBACKS:
            mapping.add(caller=caller, callee=self._callee(caller))
        return MetadataRouter(owner=self).add_self_request(self).add(estimator=self._template(), method_mapping=mapping)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_types(self, estimators_features_=list, _is_thread_safe=bool)
        for draws in self._draws:
            check_draws(draws.n_rows, draws.n_draws, draws.weights)
            require(draws.seeds.min(initial=0) >= 0, "a seed is negative")
            draws.check()
        require(len(self.estimators_features_) >= len(self), "estimators_features_ lacks a member's columns")
        for columns in {id(columns): np.asarray(columns) for columns in self.estimators_features_}.values():
            is_sound = len(columns) and columns.dtype.kind == "i" and lies_within(columns, self.n_features_in_)
            require(is_sound, "a member's column is out of range")
        for member, columns in zip(self._members, self.estimators_features_, strict=False):
            require(member.n_features_in_ == len(columns), "a member has other columns than it is given")
            if hasattr(self, "classes_") and len(member.classes_) != len(self.classes_):
                require(lies_within(member.classes_, len(self.classes_)), "a member's class is out of range")
        if self._trees is not None:
            trees = self._trees.trees
            for first, stop, columns in zip(
                trees.starts[:-1, NODES], trees.starts[1:, NODES], self.estimators_features_, strict=False
            ):
                if not np.array_equal(columns, np.arange(min(len(columns) + 1, self.n_features_in_))):
                    tests = trees.nodes["test"][first:stop]
                    is_own = np.isin(tests[tests != 0] >> FEATURE_SHIFT, columns).all()
                    require(is_own and (np.diff(columns) >= 0).all(), "a tree splits on a column that it was not given")
