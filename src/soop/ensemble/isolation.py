"""Isolation forest (Liu, Ting and Zhou, "Isolation Forest", 2008).

Each tree splits a small sample of the rows at random, so an unusual row is alone after few splits. A row's *path
length* is the depth of its leaf plus c(n), where n is the number of training rows in that leaf::

    c(n) = 2 (ln(n - 1) + Euler's constant) - 2 (n - 1) / n,    c(2) = 1,    c(1) = 0

That is the expected depth of the subtree that was not grown. The anomaly score is ``2 ** -(mean path length /
c(max_samples))``.
"""

import math
from collections.abc import Callable, Iterator
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import OutlierMixin

from soop.columns.schema import Schema
from soop.engine.cart.bootstrap import Subsamples
from soop.engine.cart.builder import CartBuilder
from soop.engine.cart.forest import grow_forest
from soop.engine.cart.ranking import rank_columns
from soop.engine.cart.targets import TreeTargets
from soop.ensemble.bagging.draws import RowDraws, column_draws, draw_weights
from soop.ensemble.bagging.trees import on_own_columns
from soop.ensemble.forest.docstrings import FOREST_ENTRIES
from soop.ensemble.members import check_warm_start, member_seeds, tree_members
from soop.estimator.base import Estimator
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import (
    FLAG,
    JOBS,
    SEED,
    VERBOSITY,
    fraction,
    one_of,
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.estimator.tables import CATEGORICAL_FEATURES, prediction_table, training_table
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.new_categories import with_new_categories_as_missing
from soop.model.trees.nodes import FEATURE_SHIFT
from soop.model.trees.numbering import number_nodes
from soop.model.trees.statistics import FittedTrees, join_fitted
from soop.model.trees.trees import NODES
from soop.runtime.arrays import Array, Bools, Floats, Ints, read_only
from soop.runtime.parallel.threads import thread_count
from soop.runtime.progress import progress_bar
from soop.runtime.warning import warn_caller
from soop.storage.checks import check_draws, check_types, lies_within, require
from soop.tree.docstrings import TREE_ENTRIES
from soop.tree.params import tree_params
from soop.tree.single import ExtraTreeRegressor

_DERIVED = ("_views", "_path_lengths")  # never saved

documented = shared_docs(TREE_ENTRIES, FOREST_ENTRIES)


def average_path_length(n_rows: Any) -> Floats:
    """Return c(n) for each number of rows."""
    n = np.maximum(n_rows, 1, dtype=np.float64)
    return np.where(n > 2, 2 * (np.log(np.maximum(n - 1, 1)) + np.euler_gamma) - 2 * (n - 1) / n, n - 1)


@documented
@with_parameters
class IsolationForest(OutlierMixin, Estimator):
    """An outlier detector that scores a row by how few random splits it takes to part it from the others.

    Parameters
    ----------
    $n_estimators
    max_samples : "auto", int or float, default="auto"
        How many rows each tree draws: a count, or a fraction of the rows. "auto" draws 256, or all if there are fewer.
        The trees' depth is limited to the binary logarithm of that number, rounded up.
    contamination : "auto" or float, default="auto"
        The fraction of the training rows that `predict` should call outliers, up to 0.5. "auto" takes the paper's
        threshold, a score of -0.5.
    max_features : int or float, default=1.0
        How many columns each tree draws. A float is a fraction of the columns.
    bootstrap : bool, default=False
        Whether rows are drawn with replacement.
    $categorical_features
    $n_jobs
    $random_state
    $verbose
    warm_start : bool, default=False
        Keep the trees of the last fit, and add new ones until there are `n_estimators`.

    Attributes
    ----------
    offset_ : float
        The score below which a row is an outlier. Changing it changes the predictions.
    max_samples_ : int
        The number of rows that each tree drew.
    estimator_ : ExtraTreeRegressor
        An unfitted tree of the kind that the forest grows.
    estimators_ : tuple of ExtraTreeRegressor
        Copies of the fitted trees, each on its own columns. They were fitted to noise, so only their shape matters.
    estimators_features_ : tuple of ndarray
        The sorted columns that each tree drew.
    estimators_samples_ : list of ndarray
        The rows that each tree drew. They are drawn again from the seeds at each access.
    $is_categorical_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    A categorical column is split into two random sets of its categories, so a rare category is isolated early. One
    that training never saw counts as a missing value, and a missing value is unusual only if the training rows had a
    few.

    Unlike scikit-learn's, it takes text and categorical columns, keeps float64 values apart, and uses every core by
    default. A seed gives other trees than it does there.

    References
    ----------
    * F. T. Liu, K. M. Ting and Z.-H. Zhou, "Isolation Forest", 2008.

    Examples
    --------
    >>> from soop.ensemble import IsolationForest
    >>> X = [[0.1], [0.2], [0.3], [0.2], [0.1], [0.3], [9.0]]
    >>> IsolationForest(random_state=0).fit(X).predict([[0.2], [8.0]]).tolist()
    [1, -1]
    """

    n_estimators: int = parameter(whole(1), default=100)
    max_samples: Any = parameter(one_of("auto") | whole(1) | fraction("(]"), default="auto")
    contamination: Any = parameter(one_of("auto") | real(0.0, 0.5, "(]"), default="auto")
    max_features: float = parameter(whole(1) | fraction("(]"), default=1.0)
    bootstrap: bool = parameter(FLAG, default=False)
    categorical_features: Any = parameter(CATEGORICAL_FEATURES, default="from_dtype")
    n_jobs: int | None = parameter(JOBS, default=None)
    random_state: Any = parameter(SEED, default=None)
    verbose: int = parameter(VERBOSITY, default=0)
    warm_start: bool = parameter(FLAG, default=False)

    _trees: FittedTrees
    _schema: Schema | None
    _draws: list[RowDraws]  # one for each call of `fit` that added trees
    _features: list[Ints]

    @fitting
    @documented
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees, and set the threshold `offset_`.

        Parameters
        ----------
        $X
        y : None
            Not used. It is there for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            Rows are drawn in proportion to these weights. They do not affect the fraction `contamination`.

        Returns
        -------
        self
            The fitted estimator.
        """
        earlier = copy(self) if self.warm_start and "_trees" in vars(self) else None
        known = None if earlier is None else earlier._schema
        X, self._schema = training_table(self, X, self.categorical_features, "csr", known)
        weights = draw_weights(self, sample_weight, X.shape[0])
        for name in _DERIVED:
            self.__dict__.pop(name, None)
        if earlier is None:
            self._draws, self._features, parts = [], [], []
        else:
            check_warm_start(self, earlier)
            parts = [self._trees]
            if known is not None and self._schema is not None:
                parts = [with_new_categories_as_missing(self._trees, known.n_categories, self._schema.n_categories)]

        seeds = member_seeds(self.random_state, self.n_estimators)[len(self._features) :]
        if len(seeds):
            n_draws = self._count_draws(X.shape[0], weights)
            draws = RowDraws(seeds, X.shape[0], n_draws, weights, self.bootstrap, as_weights=False)
            features = column_draws(self.max_features, X.shape[1], with_replacement=False).of(seeds)
            self._draws, self._features = [*self._draws, draws], [*self._features, *features]
            with progress_bar(type(self).__name__, len(seeds), "tree", shown=bool(self.verbose)) as advance:
                parts.append(self._grow(X, draws, features, advance))
        self._trees, self.offset_ = join_fitted(parts), -0.5
        self._path_lengths = self._relative_path_lengths()
        if self.contamination != "auto":
            self.offset_ = float(np.quantile(self._scores(X), self.contamination))
        return self

    def _count_draws(self, n_rows: int, weights: Floats | None) -> int:
        asked = self.max_samples
        n_available = n_rows if weights is None or self.bootstrap else int(np.count_nonzero(weights))
        if isinstance(asked, Integral) and int(asked) > n_available:
            warn_caller(
                f"max_samples={asked} is more than the {n_available} rows that can be drawn, so max_samples will be "
                "set to n_samples for estimation."
            )
        wanted = 256 if asked == "auto" else asked if isinstance(asked, Integral) else max(1, asked * n_rows)
        return min(int(wanted), n_available)

    def _grow(self, X: Any, draws: RowDraws, features: list[Ints], advance: Callable[[int], None]) -> FittedTrees:
        seeds, sampler, drawn = draws.seeds, draws.sampler(), None

        def draw(first: int, stop: int) -> Array:
            return np.sort(np.array([sampler(seed) for seed in seeds[first:stop].tolist()], np.int64))

        if len(seeds) * draws.n_draws < 2 * draws.n_rows:  # many rows are never drawn, and need no ranks
            used, drawn = np.unique(draw(0, len(seeds)), return_inverse=True)
            X = X[used]

        def grow_batch(builder: CartBuilder, first: int, stop: int) -> FittedTrees:
            batch, rows = seeds[first:stop], draw(first, stop) if drawn is None else drawn[first:stop]
            if len(features[0]) == X.shape[1]:
                grown = [builder.grow(batch, Subsamples(rows=rows))]
            else:
                each = zip(batch, rows, features[first:stop], strict=True)
                grown = [builder.grow([seed], Subsamples(rows=own[None]), columns) for seed, own, columns in each]
            advance(stop - first)
            return join_fitted(grown)

        targets, n_threads = TreeTargets.from_noise(X.shape[0], 0), thread_count(self.n_jobs)
        params = tree_params(self._template(), X.shape, targets, self._schema, random_splits=True)
        params.is_unsupervised = True
        n_categories = None if self._schema is None else self._schema.n_categories
        columns = rank_columns(X.tocsc() if issparse(X) else X, n_categories, n_threads, for_random_splits=True)
        return grow_forest(columns, targets, params, len(seeds), n_threads, grow_batch, draws.n_draws)

    def _template(self) -> ExtraTreeRegressor:
        max_depth = math.ceil(math.log2(max(self._draws[-1].n_draws, 2)))
        return ExtraTreeRegressor(max_features=1, max_depth=max_depth, categorical_features=self.categorical_features)

    def _relative_path_lengths(self) -> BoostedTrees:
        """Return the trees with path lengths in their leaves, in the form that has the fastest predictors."""
        trees = self._trees.trees
        lengths = number_nodes(trees, True).depths.astype(np.float64)
        lengths[trees.nodes["jump"] == 0] += average_path_length(self._trees.leaf_rows)
        # Dividing before the sum gives exactly -0.5 where no tree can split, so that no such row is an outlier.
        usual = average_path_length(self.max_samples_)
        relative = trees.with_leaves(lengths / usual if usual else np.ones(len(lengths)))
        return BoostedTrees(self._trees._replace(trees=relative), np.zeros(1))

    def _scores(self, X: Any) -> Floats:
        if "_path_lengths" not in vars(self):  # after loading
            self._path_lengths = self._relative_path_lengths()
        sums = self._path_lengths.add_to(np.zeros((X.shape[0], 1)), X, self.n_jobs)
        return -np.exp2(sums[:, 0] / -len(self))

    @documented
    def score_samples(self, X: Any) -> Floats:
        """Return the negated anomaly score of the paper.

        Parameters
        ----------
        $X

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Between -1 and 0. The lower the score, the more unusual the row.
        """
        check_fitted(self)
        return self._scores(prediction_table(self, X, self._schema))

    @documented
    def decision_function(self, X: Any) -> Floats:
        """Return ``score_samples(X) - offset_``.

        Parameters
        ----------
        $X

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Negative for outliers.
        """
        return self.score_samples(X) - self.offset_

    @documented
    def predict(self, X: Any) -> Ints:
        """Tell outliers from inliers.

        Parameters
        ----------
        $X

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an outlier and 1 for an inlier.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def max_samples_(self) -> int:
        """The number of rows that each tree drew."""
        check_fitted(self)
        return self._draws[-1].n_draws

    @property
    def estimator_(self) -> ExtraTreeRegressor:
        """An unfitted tree of the members' kind."""
        check_fitted(self)
        return self._template()

    @property
    def _seeds(self) -> Ints:
        return np.concatenate([draws.seeds for draws in self._draws])

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """Copies of the fitted trees, each on its own columns."""
        if "_views" not in vars(self):
            self._views = tuple(map(on_own_columns, tree_members(self, self.estimator_, 1, None), self._features))
        return self._views

    @property
    def estimators_features_(self) -> tuple[Ints, ...]:
        """The sorted columns that each tree drew."""
        check_fitted(self)
        return tuple(map(read_only, self._features))

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The rows that each tree drew."""
        check_fitted(self)
        return [rows for draws in self._draws for rows in map(draws.sampler(), draws.seeds.tolist())]

    @property
    def is_categorical_(self) -> Bools | None:
        """A flag for each column, or None if no column is categorical."""
        check_fitted(self)
        return read_only(self._schema.is_categorical) if self._schema and self._schema.is_categorical.any() else None

    def __len__(self) -> int:
        check_fitted(self)
        return self._trees.trees.n_trees

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in _DERIVED}

    def _check_loaded(self) -> None:
        check_types(self, n_features_in_=int, offset_=float)
        self._trees.check(self.n_features_in_, 1)
        require(len(self._draws), "it lacks the draws of its trees")
        for draws in self._draws:
            check_draws(draws.n_rows, draws.n_draws, draws.weights)
            require(draws.seeds.min(initial=0) >= 0 and 0 < draws.n_draws <= draws.n_rows, "a draw is out of range")
            draws.check()
        require(len(self._seeds) == len(self._features) == len(self), "the draws do not match the trees")
        trees = self._trees.trees
        for tests, columns in zip(
            np.split(trees.nodes["test"], trees.starts[1:-1, NODES]), self._features, strict=True
        ):
            is_sound = len(columns) and lies_within(columns, self.n_features_in_) and (np.diff(columns) > 0).all()
            require(is_sound, "a tree's column is out of range")
            require(np.isin(tests[tests != 0] >> FEATURE_SHIFT, columns).all(), "a tree splits on another's column")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
