"""The base of the trees and the forests. Both predict the mean of one or more CART trees."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.utils import compute_sample_weight

from soop.columns.schema import Schema
from soop.engine.cart.criteria import CRITERIA
from soop.engine.cart.targets import TreeTargets
from soop.estimator.base import Estimator
from soop.estimator.docstrings import shared_docs
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import (
    ARRAY,
    DICT,
    NONE,
    instance_of,
    one_of,
    parameter,
    with_parameters,
)
from soop.estimator.tables import prediction_table, training_table
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.estimator.weights import balancing_weights, row_weights
from soop.model.trees.predict import mean_predictions
from soop.model.trees.statistics import FittedTrees
from soop.runtime.arrays import Array, Bools, Floats, FloatTable, Ints, read_only
from soop.storage.checks import check_types, count_classes, require
from soop.tree.builder import Cache, TrainingSet
from soop.tree.docstrings import TREE_ENTRIES
from soop.tree.params import GrowthParameters, criterion_rule, tree_params

CLASS_WEIGHT = DICT | instance_of(list, "a list of dicts") | one_of("balanced") | NONE
_DERIVED = ("_views", "_numbering", "_neighbours", "_importances")  # made on first use, and never saved


class BaseTreeModel(GrowthParameters, MultiOutputMixin, Estimator):
    _trees: FittedTrees
    _schema: Schema | None

    def _fit(self, X: Any, y: Any, sample_weight: Any = None, *, cache: Cache | None = None) -> Self:
        """Fit. With a `cache`, fits on the same `X` rank its columns only once."""
        raise NotImplementedError

    def _training_set(
        self, X: Any, y: Any, sample_weight: Any, *, random_splits: bool, known: Schema | None = None
    ) -> TrainingSet:
        """Check the input and set the attributes that describe it. Categories keep their `known` codes."""
        X, self._schema = training_table(self, X, self.categorical_features, "csc", known)
        y, weights, targets = self._read_targets(y, row_weights(sample_weight, X.shape[0]), X.shape[0])
        self.n_outputs_ = len(y)
        for name in _DERIVED:
            self.__dict__.pop(name, None)
        params = tree_params(self, X.shape, targets, self._schema, random_splits=random_splits)
        return TrainingSet(X, y, weights, targets, params)

    def _read_targets(self, y: Any, weights: Floats | None, n_rows: int) -> tuple[Array, Floats | None, TreeTargets]:
        """Return `y` with a row per output, the weights times any class weights, and the engine's form of `y`."""
        raise NotImplementedError

    def _predictions(self, means: FloatTable) -> Array:
        raise NotImplementedError

    def _n_categories(self) -> Ints | None:
        return None if self._schema is None else self._schema.n_categories

    def _fitted_trees(self) -> FittedTrees:
        check_fitted(self)
        return self._trees

    def _matrix(self, X: Any) -> Any:
        check_fitted(self)
        return prediction_table(self, X, self._schema)

    def _mean(self, X: Any) -> FloatTable:
        """The mean of the trees' leaf values, for an `X` that `_matrix` has checked."""
        return mean_predictions(self._fitted_trees().trees, X, getattr(self, "n_jobs", None))

    def _output_sizes(self) -> list[int]:
        return np.atleast_1d(getattr(self, "n_classes_", [1] * self.n_outputs_)).tolist()

    def _check_loaded(self) -> None:
        """Raise `ValueError` if state that came from a file does not fit together."""
        check_types(self, n_features_in_=int, n_outputs_=int)
        width = self.n_outputs_
        require(
            hasattr(self, "classes_") == hasattr(self, "n_classes_") == is_classifier(self),
            "classes_ does not match the kind of estimator",
        )
        if is_classifier(self):
            check_types(self, n_classes_=int if width == 1 else Ints)
            sizes = [count_classes(classes) for classes in ([self.classes_] if width == 1 else self.classes_)]
            require(len(sizes) == width and sizes == self._output_sizes(), "n_classes_ does not count classes_")
            width = 1 if sizes == [2] else sum(sizes)
        require(self._trees.trees.width == width, "the trees' leaves do not match the outputs")
        is_two_class = is_classifier(self) and self._output_sizes() == [2]
        require(self._trees.impurity.is_two_class == is_two_class, "the trees' statistics do not match the outputs")
        self._trees.check(self.n_features_in_, width)

    @property
    def is_categorical_(self) -> Bools | None:
        """A flag for each column, or None if no column is categorical."""
        check_fitted(self)
        return read_only(self._schema.is_categorical) if self._schema and self._schema.is_categorical.any() else None

    @property
    def categories_(self) -> tuple[Array | None, ...]:
        """Each column's categories in the order of their codes, or None for a numeric column."""
        check_fitted(self)
        categories = self._schema.categories if self._schema else [None] * self.n_features_in_
        return tuple(None if found is None else read_only(found) for found in categories)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's fraction of the decrease in impurity, averaged over the trees."""
        fitted, (source, fractions) = self._fitted_trees(), vars(self).get("_importances", (None, None))
        if source is not fitted:
            total = np.zeros(self.n_features_in_)
            for tree in range(fitted.trees.n_trees):
                total += _normalised(fitted.select(tree, tree + 1).impurity_decreases(self.n_features_in_))
            _, fractions = self._importances = fitted, _normalised(total)
        return fractions.copy()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in _DERIVED}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = True
        return tags


def _normalised(amounts: Floats) -> Floats:
    return amounts / amounts.sum() if amounts.any() else amounts


@with_parameters
class TreeClassifierMixin(ClassifierMixin, BaseTreeModel):
    criterion: str = parameter(criterion_rule(is_classification=True), default="gini")
    class_weight: Any = parameter(CLASS_WEIGHT, default=None)
    monotonic_cst: Any = parameter(ARRAY | NONE, default=None)

    def _read_targets(self, y: Any, weights: Floats | None, n_rows: int) -> tuple[Array, Floats | None, TreeTargets]:
        y = target_array(self, y, n_rows, multi_output=True).reshape(n_rows, -1)
        classes, codes = zip(*map(encode_classes, y.T), strict=True)
        labels, n_classes = np.stack(codes), [len(found) for found in classes]
        self.classes_: Any = classes[0] if len(classes) == 1 else list(classes)
        self.n_classes_: Any = n_classes[0] if len(classes) == 1 else np.array(n_classes)
        by_class = None if self.class_weight is None else self._class_weights(y, labels, weights)
        if by_class is not None:
            weights = row_weights(by_class if weights is None else by_class * weights, n_rows)
        return labels, weights, TreeTargets.from_labels(labels, n_classes, self.criterion)

    def _class_weights(self, y: Array, labels: Array, weights: Floats | None) -> Floats | None:
        if self.class_weight == "balanced":
            return balancing_weights(labels)
        return compute_sample_weight(self.class_weight, y)

    def _probabilities(self, means: FloatTable) -> Any:
        if self.n_outputs_ > 1:
            return np.split(means, np.cumsum(self.n_classes_)[:-1], axis=1)
        return np.concatenate([1 - means, means], axis=1) if self.n_classes_ == 2 else means

    def _predictions(self, means: FloatTable) -> Array:
        if self.n_outputs_ == 1:
            return self.classes_.take(means[:, 0] > 0.5 if self.n_classes_ == 2 else means.argmax(axis=1))
        pairs = zip(self.classes_, self._probabilities(means), strict=True)
        return np.stack([classes[fractions.argmax(axis=1)] for classes, fractions in pairs], axis=1)

    @shared_docs(TREE_ENTRIES)
    def predict_log_proba(self, X: Any) -> Any:
        """Predict the natural logarithm of the class probabilities.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of those for several outputs
            The columns are in the order of `classes_`.
        """
        fractions = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [np.log(output) for output in fractions] if self.n_outputs_ > 1 else np.log(fractions)


def _check_counts(y: Array) -> None:
    if (y < 0).any():
        raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
    if not y.any():
        raise ValueError(
            "y is not positive in any row. Sum of y is not strictly positive which is necessary for Poisson regression."
        )


@with_parameters
class TreeRegressorMixin(RegressorMixin, BaseTreeModel):
    criterion: str = parameter(criterion_rule(is_classification=False), default="squared_error")
    monotonic_cst: Any = parameter(ARRAY | NONE, default=None)

    def _read_targets(self, y: Any, weights: Floats | None, n_rows: int) -> tuple[Array, Floats | None, TreeTargets]:
        # scikit-learn reports a negative count before a wrong length.
        if CRITERIA[self.criterion].requires_positive_sums and (shape := np.asarray(y).shape):
            _check_counts(regression_target(self, y, shape[0], multi_output=True))
        values = regression_target(self, y, n_rows, multi_output=True).reshape(n_rows, -1).T
        return values, weights, TreeTargets.from_values(values, self.criterion)

    def _predictions(self, means: FloatTable) -> Array:
        return means[:, 0] if self.n_outputs_ == 1 else means
