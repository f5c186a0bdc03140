"""Bagging: fitting members on random draws of the rows and columns, and averaging their predictions.

See Breiman, "Bagging Predictors" (1996), and for the draws of columns Ho, "The Random Subspace Method for Constructing
Decision Forests" (1998).
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
from scipy.sparse import issparse
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from soop.engine.cart.bootstrap import max_draws
from soop.engine.cart.forest import out_of_bag_means
from soop.ensemble.bagging.builders import BaggedTreeBuilder, CloneBuilder
from soop.ensemble.bagging.draws import ColumnDraws, RowDraws, column_draws, draw_weights
from soop.ensemble.bagging.trees import on_own_columns
from soop.ensemble.clones import CloneEnsemble
from soop.ensemble.delegation import (
    is_routing,
    is_thread_safe,
    refuse_without_routing,
    run_members,
    take_columns,
    take_rows,
)
from soop.ensemble.docstrings import BAGGING_ENTRIES, ENSEMBLE_ENTRIES
from soop.ensemble.members import check_warm_start, member_seeds
from soop.ensemble.sampling import count_draws, factors_for_copies, forget_out_of_bag, out_of_bag_score
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.parameters import (
    FLAG,
    JOBS,
    NONE,
    fraction,
    parameter,
    whole,
    with_parameters,
)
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

# Takes a member, its columns of some rows, and metadata. Returns an array of shape (n_rows, n_classes or n_outputs).
MemberOutput = Callable[[Any, Any, dict[str, Any]], FloatTable]
_FALLBACKS = ("predict_log_proba", "predict_proba", "predict")
documented = shared_docs(ENSEMBLE_ENTRIES, BAGGING_ENTRIES)


class PendingBagging(NamedTuple):
    """A fit whose input is checked and whose new members are still to be made. It can be pickled."""

    builder: BaggedTreeBuilder | CloneBuilder
    seeds: Ints  # of the new members; empty if a warm start adds none
    X: Any
    y: Array
    earlier: Any  # for a warm start, the ensemble as it was before; otherwise None


@with_parameters
class _BaggingParameters(CloneEnsemble):
    n_estimators: int = parameter(whole(1), default=10, kw_only=False)
    max_samples: float | None = parameter(whole(1) | fraction("(]") | NONE, default=None)
    max_features: float = parameter(whole(1) | fraction("(]"), default=1.0)
    bootstrap: bool = parameter(FLAG, default=True)
    bootstrap_features: bool = parameter(FLAG, default=False)
    oob_score: bool = parameter(FLAG, default=False)
    warm_start: bool = parameter(FLAG, default=False)
    n_jobs: int | None = parameter(JOBS, default=None)


class BaseBagging(_BaggingParameters):
    _draws: list[RowDraws]
    _n_outputs: int

    @fitting
    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit each member on its own draw of the rows and columns.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels or target values. Only a regressor takes several outputs.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows are drawn with probabilities proportional to these weights. None draws them uniformly.
        **fit_params : dict
            Metadata for the members' `fit`. It needs ``sklearn.set_config(enable_metadata_routing=True)``.

        Returns
        -------
        $self
        """
        pending, grown = self._start_fit(X, y, sample_weight, **fit_params), None
        if len(pending.seeds):
            with progress_bar(type(self).__name__, len(pending.seeds), "member", shown=bool(self.verbose)) as advance:
                grown = pending.builder.grow(pending.seeds, advance)
        return self._finish_fit(pending, grown)

    def _start_fit(self, X: Any, y: Any, sample_weight: Any, **fit_params: Any) -> PendingBagging:
        """Check the input and draw the seeds. The members can then be made anywhere, such as on a Dask cluster."""
        if self.oob_score and not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if self.oob_score and self.warm_start:
            raise ValueError("Out of bag estimate only available if warm_start=False")
        metadata = self._routed("fit", "fit", fit_params)
        earlier = copy(self) if self.warm_start and "_draws" in vars(self) else None
        X = self._read_table(X, None if earlier is None else earlier._schema)
        y, n_rows = self._read_target(y, X.shape[0]), X.shape[0]
        weights = draw_weights(self, sample_weight, n_rows)
        if earlier is not None:
            check_warm_start(self, earlier)
        self._seeds = member_seeds(self.random_state, self.n_estimators)[0 if earlier is None else len(earlier) :]
        rows, columns = (
            self._row_draws(n_rows, weights),
            column_draws(self.max_features, self.n_features_in_, self.bootstrap_features),
        )
        self._draws, self._features = [rows], columns.of(self._seeds)
        self._is_thread_safe = is_thread_safe(self.estimator_)
        return PendingBagging(self._builder(X, y, metadata, rows, columns), self._seeds, X, y, earlier)

    def _finish_fit(self, pending: PendingBagging, grown: Any) -> Self:
        """Store the joined trees or the list of members that were made for `pending.seeds`."""
        self._trees, self._members = (grown, []) if self._grows_trees() else (None, grown)
        if pending.earlier is not None:
            self._prepend_members(pending.earlier)
        forget_out_of_bag(self)
        if self.oob_score:
            self._score_out_of_bag(pending.X, pending.y)
        return self

    def _read_target(self, y: Any, n_rows: int) -> Array:
        """Check `y`, and return it as the members get it."""
        raise NotImplementedError

    def _member_output(self) -> MemberOutput:
        """Return the function whose results `predict` averages over the members."""
        raise NotImplementedError

    def _keep_out_of_bag(self, means: FloatTable) -> tuple[Array, Any]:
        """Set the public attribute. Return predictions with a column for each output, and the metric for them."""
        raise NotImplementedError

    def _takes_weights(self) -> bool:
        if is_routing() and not self._grows_trees():
            return bool(get_routing_for_object(self.estimator_).consumes("fit", ["sample_weight"]))
        return has_fit_parameter(self.estimator_, "sample_weight")

    def _row_draws(self, n_rows: int, weights: Floats | None) -> RowDraws:
        as_weights = self._takes_weights()
        gets_weighted_copies = weights is not None and self.bootstrap and not as_weights
        if weights is not None and gets_weighted_copies:
            weights = weights / factors_for_copies(weights)
        n_draws = count_draws(self.max_samples, n_rows, weights)
        if gets_weighted_copies and not isinstance(self.max_samples, Integral):
            n_draws = min(n_draws, max_draws(n_rows))  # a fraction of the total weight has no bound of its own
        draws = RowDraws(self._seeds, n_rows, n_draws, weights, self.bootstrap, as_weights)
        draws.check()
        if not self._grows_trees() and not (as_weights and weights is not None):
            require_memory(n_draws * (4 if as_weights else 16), f"drawing {n_draws:,} rows for a member")
        return draws

    def _builder(
        self, X: Any, y: Array, metadata: dict[str, Any], rows: RowDraws, columns: ColumnDraws
    ) -> BaggedTreeBuilder | CloneBuilder:
        member = self.estimator_
        if not self._grows_trees():
            return CloneBuilder(member, X, y, metadata, rows, columns, self._is_thread_safe, self.n_jobs)
        data = self._training_set(X, y)
        data.params.max_features = min(feature_count(member.max_features, columns.n_draws), columns.n_draws)
        trees = TreeBuilder(data, self._n_categories(), member.ccp_alpha, n_jobs=self.n_jobs)
        return BaggedTreeBuilder(trees, rows, columns)

    def _prepend_members(self, earlier: Self) -> None:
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
        self._features = [*earlier._features[: len(earlier)], *self._features]

    def _score_out_of_bag(self, X: Any, y: Array) -> None:
        draws, X = self._draws[0], X.tocsr() if issparse(X) and self._trees is not None else X
        if self._trees is not None:
            leaf_means = out_of_bag_means(self._trees.trees, X, draws.bootstrap(), draws.seeds, self.n_jobs)
            means = self._from_leaf_means(leaf_means)
        else:
            means = self._out_of_bag_means(X, draws)
        predicted, metric = self._keep_out_of_bag(means)
        self.oob_score_ = out_of_bag_score(metric, y.reshape(len(y), -1), predicted, means)

    def _out_of_bag_means(self, X: Any, draws: RowDraws) -> FloatTable:
        rows_of, output = draws.sampler(), self._member_output()
        sums, n_votes = np.zeros((draws.n_rows, self._output_width())), np.zeros(draws.n_rows)

        def prepare(index: int) -> partial[Any]:
            rows = np.flatnonzero(np.bincount(rows_of(draws.seeds[index]), minlength=draws.n_rows) == 0)
            table = take_columns(take_rows(X, rows), self._features[index])
            return partial(lambda member: (rows, output(member, table, {}) if len(rows) else 0), self._members[index])

        for rows, values in self._run_members(prepare, draws.n_rows):
            sums[rows] += values
            n_votes[rows] += 1
        return sums / np.where(n_votes > 0, n_votes, np.nan)[:, None]

    def _output_width(self) -> int:
        """Return the number of columns of a member's output."""
        return getattr(self, "n_classes_", self._n_outputs)

    def _from_leaf_means(self, means: FloatTable) -> FloatTable:
        """Turn the mean leaf values of the joined trees into the mean of the members' outputs."""
        return means

    def _run_members(self, prepare: Callable[[int], partial[Any]], n_rows: int) -> Iterator[Any]:
        n_members, is_safe = len(self._members), self._is_thread_safe
        width = self._output_width()
        return run_members(prepare, n_members, n_rows, self.n_jobs, on_threads=is_safe, prefer="threads", width=width)

    def _member_outputs(self, output: MemberOutput, X: Any, metadata: dict[str, Any]) -> Iterator[FloatTable]:
        """Yield the output of each member. `X` comes from `_prediction_table`."""
        members, columns = self._members, self._features
        if len(columns) < len(members):
            raise ValueError(f"estimators_features_ must have the columns of each of the {len(members)} members.")

        def prepare(index: int) -> partial[Any]:
            return partial(output, members[index], take_columns(X, np.asarray(columns[index])), metadata)

        return self._run_members(prepare, X.shape[0])

    def _mean(self, X: Any, metadata: dict[str, Any]) -> FloatTable:
        X = self._prediction_table(X)
        if self._trees is None:
            return sum(self._member_outputs(self._member_output(), X, metadata)) / len(self._members)  # type: ignore[return-value]
        trees = self._trees.trees
        sums = np.zeros((X.shape[0], trees.width))
        add_predictions(trees, X, sums, self.n_jobs)
        sums /= trees.n_trees
        return self._from_leaf_means(sums)

    def _derive_members(self) -> Iterator[Any]:
        for columns in self._features:
            columns.flags.writeable = False  # `_sources` sees that an array is replaced, but not that it is changed
        return map(on_own_columns, super()._derive_members(), self._features)

    def _sources(self, members: list[Any]) -> list[Any]:
        return [*super()._sources(members), *self._features]

    @property
    def estimators_features_(self) -> list[Ints]:
        """The columns that each member gets."""
        self._listed_members()  # the members must be derived before the columns can be edited
        return self._features

    @estimators_features_.setter
    def estimators_features_(self, features: list[Ints]) -> None:
        self._listed_members()
        self._features = features

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The rows that each member drew, with repeats."""
        self._joined_trees()
        return [rows for draws in self._draws for rows in map(draws.sampler(), draws.seeds.tolist())]

    def _callee(self, caller: str) -> str:
        """Return the name of the members' method that the ensemble's method `caller` uses."""
        start = 0 if caller == "predict_log_proba" else 1
        return next((name for name in _FALLBACKS[start:] if hasattr(self._template(), name)), "predict")

    def _routed(self, caller: str, callee: str | None, metadata: dict[str, Any]) -> dict[str, Any]:
        refuse_without_routing(self, caller, metadata)
        if not metadata:
            return {}
        return dict(process_routing(self, caller, **metadata)["estimator"][callee or self._callee(caller)])

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe the metadata routing: the ensemble uses `sample_weight`, and passes other metadata to the members.

        Returns
        -------
        routing : MetadataRouter
            The routing of this estimator.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        mapping.add(caller="decision_function", callee="decision_function")
        for caller in _FALLBACKS:
            mapping.add(caller=caller, callee=self._callee(caller))
        return MetadataRouter(owner=self).add_self_request(self).add(estimator=self._template(), method_mapping=mapping)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_types(self, _features=list, _is_thread_safe=bool)
        for draws in self._draws:
            check_draws(draws.n_rows, draws.n_draws, draws.weights)
            require(draws.seeds.min(initial=0) >= 0, "a seed is negative")
            draws.check()
        require(len(self._features) >= len(self), "estimators_features_ lacks a member's columns")
        for columns in {id(columns): np.asarray(columns) for columns in self._features}.values():
            is_sound = len(columns) and columns.dtype.kind == "i" and lies_within(columns, self.n_features_in_)
            require(is_sound, "a member's column is out of range")
        for member, columns in zip(self._members, self._features, strict=False):
            require(member.n_features_in_ == len(columns), "a member has other columns than it is given")
            if hasattr(self, "classes_") and len(member.classes_) != len(self.classes_):
                require(lies_within(member.classes_, len(self.classes_)), "a member's class is out of range")
        if self._trees is not None:
            require(all(type(columns) is np.ndarray for columns in self._features), "a tree's columns are no array")
            trees, all_columns = self._trees.trees, np.arange(self.n_features_in_)
            by_tree = np.split(trees.nodes["test"], trees.starts[1:-1, NODES])
            for tests, columns in zip(by_tree, self._features, strict=False):
                if not np.array_equal(columns, all_columns):
                    is_own = np.isin(tests[tests != 0] >> FEATURE_SHIFT, columns).all()
                    require(is_own and (np.diff(columns) >= 0).all(), "a tree splits on a column that it was not given")
