"""The base of the forests: bootstrap samples, warm starts, out-of-bag scores and the list of trees."""

from collections.abc import Iterator
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import sklearn  # its metrics load on first use, which spares a new process 0.4 s
from scipy.sparse import issparse
from sklearn.base import is_classifier
from sklearn.exceptions import DataConversionWarning

from soop.engine.cart.bootstrap import Bootstrap, new_bootstrap
from soop.engine.cart.forest import out_of_bag_means
from soop.ensemble.forest.quantiles import QuantilePrediction
from soop.ensemble.members import MemberViews, Views, check_warm_start, member_seeds, tree_members
from soop.ensemble.sampling import count_draws, forget_out_of_bag, out_of_bag_score
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import (
    CALLABLE,
    FLAG,
    JOBS,
    NONE,
    VERBOSITY,
    fraction,
    one_of,
    parameter,
    whole,
    with_parameters,
)
from soop.estimator.seeds import seed_from
from soop.estimator.weights import balancing_weights
from soop.model.trees.new_categories import with_new_categories_as_missing
from soop.model.trees.numbering import Numbering, number_nodes
from soop.model.trees.predict import find_leaves
from soop.model.trees.statistics import FittedTrees, join_fitted
from soop.model.trees.trees import NODES
from soop.runtime.arrays import Array, Floats, FloatTable, Ints
from soop.runtime.progress import progress_bar
from soop.runtime.warning import warn_caller
from soop.storage.checks import check_draws, check_types, require
from soop.tree.base import (
    CLASS_WEIGHT,
    BaseTreeModel,
    TreeClassifierMixin,
    TreeRegressorMixin,
)
from soop.tree.builder import Cache, TrainingSet, TreeBuilder
from soop.tree.docstrings import TREE_ENTRIES
from soop.tree.params import GrowthParameters
from soop.tree.single import BaseDecisionTree, DecisionTreeClassifier, DecisionTreeRegressor


class PendingFit(NamedTuple):
    """A fit whose input is checked and whose new trees are still to be grown. It can be pickled."""

    builder: TreeBuilder
    seeds: Ints  # of the new trees; empty if a warm start adds none
    kept: FittedTrees | None  # the earlier trees of a warm start


@with_parameters
class ForestParameters(GrowthParameters):
    n_estimators: int = parameter(whole(1), default=100, kw_only=False)
    bootstrap: bool = parameter(FLAG, default=True)
    max_samples: float | None = parameter(whole(1) | fraction("()", high=np.inf) | NONE, default=None)
    oob_score: Any = parameter(FLAG | CALLABLE, default=False)
    n_jobs: int | None = parameter(JOBS, default=None)
    verbose: int = parameter(VERBOSITY, default=0)
    warm_start: bool = parameter(FLAG, default=False)


class BaseForest(MemberViews, ForestParameters, BaseTreeModel):
    _member: ClassVar[type[DecisionTreeClassifier | DecisionTreeRegressor]]
    _seeds: Ints

    @shared_docs(TREE_ENTRIES)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the forest.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight)

    @fitting
    def _fit(self, X: Any, y: Any, sample_weight: Any = None, *, cache: Cache | None = None) -> Self:
        pending = self._start_fit(X, y, sample_weight)
        builder, seeds, grown = pending.builder, pending.seeds, None
        if len(seeds):
            with progress_bar(type(self).__name__, len(seeds), "tree", shown=bool(self.verbose)) as advance:
                grown = builder.grow(seeds, advance, builder.rank(cache))
        return self._finish_fit(pending, grown)

    def _start_fit(self, X: Any, y: Any, sample_weight: Any) -> PendingFit:
        """Check the input and draw the seeds. The trees can then be grown anywhere, such as on a Dask cluster."""
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` or set "
                "`max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        kept = self._fitted_trees() if self.warm_start and vars(self).keys() & {"_trees", "_views"} else None
        earlier, known = copy(self) if kept else None, self._schema if kept else None
        data = self._training_set(X, y, sample_weight, random_splits=self._member.splitter == "random", known=known)
        if self.n_outputs_ == 1 and np.asarray(y).ndim == 2:
            warn_caller("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)

        seeds, n_kept = member_seeds(self.random_state, self.n_estimators), 0
        if kept:
            check_warm_start(self, earlier)
            n_kept = len(self._seeds)
            seeds[:n_kept] = self._seeds
            if known is not None and self._schema is not None:
                kept = with_new_categories_as_missing(kept, known.n_categories, self._schema.n_categories)
        n_rows = data.X.shape[0]
        self._seeds = seeds
        self._sampling = n_rows, count_draws(self.max_samples, n_rows, data.weights) if self.bootstrap else 0
        self._draw_weights = data.weights.copy() if self.bootstrap and data.weights is not None else None
        self._member_parameters = {name: getattr(self, name) for name in self.estimator_params}
        bootstrap = self._bootstrap() if self.bootstrap else None
        builder = TreeBuilder(
            data, self._n_categories(), self.ccp_alpha, bootstrap, self._balances_each_sample(), self.n_jobs
        )
        return PendingFit(builder, seeds[n_kept:], kept)

    def _finish_fit(self, pending: PendingFit, grown: FittedTrees | None) -> Self:
        """Store the trees that were grown for `pending.seeds`, and derive what depends on them."""
        self._trees = join_fitted([trees for trees in (pending.kept, grown) if trees])
        if grown or not self.oob_score:
            forget_out_of_bag(self)
        if self.oob_score and not hasattr(self, "oob_score_"):
            self._score_out_of_bag(pending.builder.data)
        return self

    def _bootstrap(self) -> Bootstrap:
        return new_bootstrap(*self._sampling, self._draw_weights)

    def _balances_each_sample(self) -> bool:
        return self.bootstrap and getattr(self, "class_weight", None) == "balanced_subsample"

    def _score_out_of_bag(self, data: TrainingSet) -> None:
        X = data.X.tocsr() if issparse(data.X) else data.X
        means = out_of_bag_means(self._trees.trees, X, self._bootstrap(), self._seeds, self.n_jobs)
        predicted, default_metric = self._keep_out_of_bag(means)
        metric = self.oob_score if callable(self.oob_score) else default_metric
        self.oob_score_ = out_of_bag_score(metric, data.y.T, predicted, means)

    def _keep_out_of_bag(self, means: FloatTable) -> tuple[Array, Any]:
        """Store the out-of-bag predictions. Return them with a column per output, and the default metric."""
        raise NotImplementedError

    @shared_docs(TREE_ENTRIES)
    def apply(self, X: Any) -> Ints:
        """Find the leaf that each row falls into in each tree.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            The leaves' node numbers in their trees.
        """
        numbering = self._node_numbering()
        return numbering.numbers(find_leaves(numbering.trees, self._matrix(X), self.n_jobs))

    @shared_docs(TREE_ENTRIES)
    def decision_path(self, X: Any) -> tuple[Any, Ints]:
        """Find the nodes that each row passes through in each tree.

        Parameters
        ----------
        $X

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            A CSR matrix with a 1 for each node on the row's paths.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Where each tree's columns start, and where the last tree's end.
        """
        numbering = self._node_numbering()
        paths = numbering.paths(find_leaves(numbering.trees, self._matrix(X), self.n_jobs))
        return paths, numbering.trees.starts[:, NODES].copy()

    def _node_numbering(self) -> Numbering:
        trees, numbering = self._fitted_trees().trees, vars(self).get("_numbering")
        if numbering is None or numbering.trees is not trees:
            members = self._views.estimators if "_views" in vars(self) else [next(self._derive_members())]
            numbering = self._numbering = number_nodes(trees, [member._in_preorder for member in members])
        return numbering

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The names of the parameters that are passed on to the trees."""
        return tuple(name for name in self._member._rules if name not in ("splitter", "class_weight"))

    @property
    def estimator(self) -> BaseDecisionTree:
        """An unfitted tree of the members' kind."""
        return self._member()

    @property
    def estimator_(self) -> BaseDecisionTree:
        """The same as `estimator`, once the forest is fitted."""
        check_fitted(self)
        return self.estimator

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, with repeats."""
        self._fitted_trees()
        bootstrap = self._bootstrap()
        every_row = np.arange(bootstrap.n_rows, dtype=np.int32)
        return [bootstrap.drawn_rows(seed) if bootstrap.n_draws else every_row for seed in self._seeds]

    def _derive_members(self) -> Iterator[Any]:
        classes: Any = None
        if hasattr(self, "classes_"):  # as in scikit-learn, members know the classes by their numbers
            numbers = [np.arange(size, dtype=np.float64) for size in self._output_sizes()]
            classes = numbers[0] if self.n_outputs_ == 1 else numbers
        return tree_members(self, self._member(**self._member_parameters), self.n_outputs_, classes)

    def _fitted_trees(self) -> FittedTrees:
        check_fitted(self)
        if (members := self._edited_members()) is not None:
            self._adopt(members)
        return self._trees

    def _adopt(self, members: list[Any]) -> None:
        """Make the forest the mean of a list that the user has edited."""

        def layout(model: Any) -> tuple[Any, ...]:
            categories = [found if found is None else found.tolist() for found in model.categories_]
            return is_classifier(model), model._output_sizes(), categories

        def has_own_classes(tree: Any) -> bool:  # a forest's trees know the classes by their indices
            labels = np.hstack(tree.classes_).tolist()
            indices = [index for size in self._output_sizes() for index in range(size)]
            return labels not in (indices, np.hstack(self.classes_).tolist())

        are_alike = all(isinstance(tree, BaseDecisionTree) and layout(tree) == layout(self) for tree in members)
        if not len(members) or not are_alike or (is_classifier(self) and any(map(has_own_classes, members))):
            raise ValueError("estimators_ must hold soop trees with the forest's columns, categories and classes.")
        sources = [member._trees for member in members]
        self._seeds = np.array([seed_from(member.random_state) for member in members])
        self._trees, self._views = join_fitted(sources), Views(members, sources)

    def __getstate__(self) -> dict[str, Any]:
        if "_views" in vars(self):
            self._fitted_trees()
        return super().__getstate__()

    def __len__(self) -> int:
        return self._fitted_trees().trees.n_trees

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_types(self, _sampling=tuple[int, int], _draw_weights=Floats | None, _member_parameters=dict[str, Any])
        check_draws(*self._sampling, self._draw_weights)
        require(len(self._seeds) == self._trees.trees.n_trees, "the seeds do not match the trees")
        rules, parameters = self._member._rules, self._member_parameters.items()
        require(
            all(name in rules and rules[name].accepts(value) for name, value in parameters if name != "class_weight"),
            "a parameter of the trees is out of range",
        )


class SupervisedForest(BaseForest):
    @shared_docs(TREE_ENTRIES)
    def predict(self, X: Any) -> Array:
        """Predict the class with the highest mean probability, or the mean of the trees' values.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted labels or numbers.
        """
        return self._predictions(self._mean(self._matrix(X)))


@with_parameters
class ForestClassifier(TreeClassifierMixin, SupervisedForest):
    max_features: float | str | None = "sqrt"
    class_weight: Any = parameter(CLASS_WEIGHT | one_of("balanced_subsample"), default=None)

    @shared_docs(TREE_ENTRIES)
    def predict_proba(self, X: Any) -> Any:
        """Predict class probabilities: the mean of those of the trees.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of those for several outputs
            The columns are in the order of `classes_`.
        """
        return self._probabilities(self._mean(self._matrix(X)))

    def _class_weights(self, y: Array, labels: Array, weights: Floats | None) -> Floats | None:
        if not isinstance(self.class_weight, str):
            return super()._class_weights(y, labels, weights)
        if self.warm_start:
            warn_caller(
                'class_weight presets "balanced" or "balanced_subsample" are not recommended for warm_start if the '
                "fitted data differs from the full dataset: each fit balances only its own rows. Pass a dict instead."
            )
        return None if self._balances_each_sample() else balancing_weights(labels, weights)

    def _keep_out_of_bag(self, means: FloatTable) -> tuple[Array, Any]:
        if self.n_outputs_ > 1 and set(self.n_classes_) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: each output needs two classes."
            )
        probabilities = self._probabilities(means)
        self.oob_decision_function_ = probabilities if self.n_outputs_ == 1 else np.stack(probabilities, axis=2)
        return self.oob_decision_function_.argmax(axis=1).reshape(len(means), -1), sklearn.metrics.accuracy_score


@with_parameters
class ForestRegressor(QuantilePrediction, TreeRegressorMixin, SupervisedForest):
    max_features: float | str | None = 1.0
    keep_rows: bool = parameter(FLAG, default=False)

    def _keep_out_of_bag(self, means: FloatTable) -> tuple[Array, Any]:
        self.oob_prediction_ = means[:, 0] if self.n_outputs_ == 1 else means
        return means, sklearn.metrics.r2_score
