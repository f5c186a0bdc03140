"""The base class of bagging and AdaBoost, whose members are clones of one estimator.

If that estimator is one of soop's trees, no clones are made: the engine grows the trees, and they are stored joined in
`_trees`. For any other estimator, or once the user edits the members, `_trees` is None and `_members` holds them.
"""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array

from soop.columns.frames import as_known_frame, is_frame
from soop.columns.schema import Schema, needs_schema
from soop.ensemble.members import MemberViews, tree_members
from soop.estimator.base import Estimator
from soop.estimator.inputs import check_columns, check_fitted
from soop.estimator.parameters import (
    NONE,
    SEED,
    VERBOSITY,
    check_parameters,
    has_methods,
    parameter,
    with_parameters,
)
from soop.estimator.tables import prediction_table, training_table
from soop.model.trees.statistics import FittedTrees
from soop.runtime.arrays import Array, Ints
from soop.storage.checks import check_member, check_types, count_classes, require
from soop.tree.builder import TrainingSet
from soop.tree.params import tree_params
from soop.tree.single import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor

# Only these exact classes are grown by the engine, because a subclass may have its own `fit` or `predict`.
_CLASSIFIERS, _REGRESSORS = (DecisionTreeClassifier, ExtraTreeClassifier), (DecisionTreeRegressor, ExtraTreeRegressor)


@with_parameters
class _CloneParameters:
    estimator: Any = parameter(has_methods("fit", "predict") | NONE, default=None, kw_only=False)
    random_state: Any = parameter(SEED, default=None)
    verbose: int = parameter(VERBOSITY, default=0)


class CloneEnsemble(_CloneParameters, MemberViews, MetaEstimatorMixin, Estimator):
    _allows_nd: ClassVar[bool] = False
    _trees: FittedTrees | None
    _members: list[Any]
    _schema: Schema | None
    _seeds: Ints
    estimator_params = ()

    def _default_member(self) -> Any:
        raise NotImplementedError

    def _member_classes(self) -> Array | None:
        """Return the `classes_` of the members, or None for regressors."""
        return None

    def _template(self) -> Any:
        return self._default_member() if self.estimator is None else self.estimator

    def _read_table(self, X: Any, known: Schema | None = None) -> Any:
        """Start a fit. Return a matrix for the engine if `_grows_trees`, and otherwise `X` for the members."""
        self.estimator_ = member = clone(self._template())
        self._trees, self._members, self._schema = None, [], None
        self.__dict__.pop("_views", None)
        if self._grows_trees():
            check_parameters(member)
            X, self._schema = training_table(self, X, member.categorical_features, "csc", known)
            self._passes_frames = self._schema is not None
            return X
        self._passes_frames = is_frame(X) and needs_schema(X, getattr(member, "categorical_features", None))
        return self._member_table(X, reset=True)

    def _grows_trees(self) -> bool:
        return type(self.estimator_) in (_CLASSIFIERS if is_classifier(self) else _REGRESSORS)

    def _member_table(self, X: Any, *, reset: bool = False) -> Any:
        """Return an array or a sparse matrix, as scikit-learn does, unless the members need a frame's categories."""
        X = as_known_frame(X, None if reset else getattr(self, "feature_names_in_", None))
        if is_frame(X):
            check_columns(self, X, reset=reset)
            if self._passes_frames and 0 not in X.shape:
                return X
        table = X
        if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub"):
            options = {"dtype": None, "ensure_all_finite": False, "allow_nd": self._allows_nd}
            table = check_array(X, accept_sparse=["csr", "csc"], estimator=self, input_name="X", **options)
        if not is_frame(X):
            check_columns(self, table, reset=reset)
        return table

    def _training_set(self, X: Any, y: Array) -> TrainingSet:
        """Return the input of the tree engine. Its weights come from the trees' `class_weight` alone."""
        tree = clone(self.estimator_)
        targets, weights, tree_targets = tree._read_targets(y, None, X.shape[0])
        params = tree_params(tree, X.shape, tree_targets, self._schema, random_splits=tree.splitter == "random")
        return TrainingSet(X, targets, weights, tree_targets, params)

    def _n_categories(self) -> Ints | None:
        return None if self._schema is None else self._schema.n_categories

    def _joined_trees(self) -> FittedTrees | None:
        """Return the joined trees, or None if the members predict one by one, as they do from the first edit on."""
        check_fitted(self)
        if (members := self._edited_members()) is not None:
            self._members, self._trees = members, None
            self.__dict__.pop("_views", None)
        return self._trees

    def _prediction_table(self, X: Any) -> Any:
        """Return a matrix if the trees are joined, and otherwise `X` for the members."""
        if self._joined_trees() is not None:
            return prediction_table(self, X, self._schema)
        if not len(self._members):
            raise ValueError("estimators_ is empty, so there is nothing to predict with.")
        return self._member_table(X)

    def _listed_members(self) -> list[Any]:
        return self._members if self._joined_trees() is None else super()._listed_members()

    def _derive_members(self) -> Iterator[Any]:
        return tree_members(self, clone(self.estimator_), self._n_outputs, self._member_classes())

    def _check_loaded(self) -> None:
        """Raise `ValueError` if the state that came from a model file is inconsistent."""
        check_types(self, n_features_in_=int, estimator_=BaseEstimator, _passes_frames=bool)
        require(hasattr(self, "classes_") == hasattr(self, "n_classes_") == is_classifier(self), "classes_ is amiss")
        n_classes = count_classes(self.classes_) if is_classifier(self) else 0
        if n_classes:
            check_types(self, n_classes_=int)
            require(self.n_classes_ == n_classes, "n_classes_ does not count classes_")
        for member in self._members:
            check_member(member, classifies=is_classifier(self), n_columns=None)
        if self._trees is not None:
            trees, width = self._trees.trees, 1 if n_classes == 2 else n_classes or self._n_outputs
            self._trees.check(self.n_features_in_, width)
            require(self._grows_trees() and not self._members, "the ensemble has both trees and other members")
            shape = trees.width, trees.n_trees, self._trees.impurity.is_two_class
            require(shape == (width, len(self._seeds), n_classes == 2), "the trees do not match the ensemble")
            check_parameters(self.estimator_)
            signs = self.estimator_.monotonic_cst
            require(signs is None or len(signs) == self.n_features_in_, "monotonic_cst does not match the columns")

    def __len__(self) -> int:
        joined = self._joined_trees()
        return len(self._members) if joined is None else joined.trees.n_trees

    def __getstate__(self) -> dict[str, Any]:
        if "_views" in vars(self):
            self._joined_trees()
        return {name: value for name, value in super().__getstate__().items() if name != "_views"}

    def __sklearn_tags__(self) -> Any:
        tags, member = super().__sklearn_tags__(), self._template()
        if hasattr(member, "__sklearn_tags__"):
            accepted = get_tags(member).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = accepted.sparse, accepted.allow_nan
        return tags
