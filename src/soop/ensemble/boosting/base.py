"""What all boosted estimators share: their targets, and predictions from a model's scores."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier

from soop.columns.schema import Schema
from soop.engine.losses.base import Loss
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import Rule
from soop.estimator.seeds import seed_from
from soop.estimator.tables import prediction_table, training_table
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.model.trees.boosted import BoostedTrees
from soop.runtime.arrays import Array, Bools, Floats, FloatTable
from soop.storage.checks import check_types, count_classes, require


class Boosting(BaseEstimator):
    _rules: ClassVar[dict[str, Rule]]
    _sparse: ClassVar[Literal["csr", False]] = False
    _model: BoostedTrees
    _schema: Schema | None
    _loss: Loss
    _seed: int
    _init: Any = None  # what gives the first scores, unless the model's baseline does
    _plain_row_shape: tuple[int, int] | None = None

    def _continues(self) -> bool:
        return self.warm_start and "_model" in vars(self)

    def _begin(self, X: Any, sparse: Literal["csc", False]) -> Any:
        """The checked `X` of a fit. A warm start keeps the seed, the columns and their categories' codes."""
        if self._continues():
            X = prediction_table(self, X, self._schema, self._sparse)
            return X if isinstance(X, np.ndarray) else X.tocsc()
        self._seed = seed_from(self.random_state)
        X, self._schema = training_table(self, X, self.categorical_features, sparse)
        return X

    def _read_targets(self, y: Any, n_rows: int) -> Floats:
        """Also sets the attributes that describe them."""
        raise NotImplementedError

    def _matrix(self, X: Any) -> Any:
        check_fitted(self)
        return prediction_table(self, X, self._schema, self._sparse)

    def _start(self, X: Any) -> FloatTable | None:
        """The scores before the first round, unless they are the model's baseline."""
        return None

    def _scores(self, X: Any) -> FloatTable:
        if self._is_plain_row(X):
            return self._model.row_scores(X)[None]
        X = self._matrix(X)
        start = self._start(X)
        if start is None and isinstance(X, np.ndarray) and len(X) == 1:
            return self._model.row_scores(X)[None]
        return self._model.scores(X, start)

    def _is_plain_row(self, X: Any) -> bool:
        """Whether `X` is one row that needs no checks: they would take several times as long as the trees."""
        return type(X) is np.ndarray and X.shape == self._plain_row_shape and X.dtype.char in "df"

    def _keep(self, model: BoostedTrees) -> None:
        is_plain = self._schema is None and not hasattr(self, "feature_names_in_") and self._init is None
        self._model, self._plain_row_shape = model, (1, self.n_features_in_) if is_plain else None

    def _staged_scores(self, X: Any) -> Iterator[FloatTable]:
        X = self._matrix(X)
        return self._model.staged_scores(X, self._start(X))

    def _check_loaded(self) -> None:
        """Raise `ValueError` if state that came from a file does not fit together."""
        check_types(self, n_features_in_=int, n_trees_per_iteration_=int)
        self._model.check(self.n_features_in_)
        self._keep(self._model)
        n_classes = count_classes(self.classes_) if is_classifier(self) else 0
        n_outputs = n_classes if n_classes > 2 else 1
        counts = {len(self._model.baseline), self.n_trees_per_iteration_, getattr(self._loss, "n_classes", 1)}
        require(counts == {n_outputs}, "the trees or the loss do not match the outputs")
        is_plain = self._model.linear is None and self._model.target_encoding is None
        require(is_plain or not self._sparse, "the trees are of a kind that cannot read sparse rows")

    @property
    def is_categorical_(self) -> Bools | None:
        check_fitted(self)
        return self._schema.is_categorical if self._schema and self._schema.is_categorical.any() else None

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the gain of all splits."""
        check_fitted(self)
        sources = self._model.sources(self.n_features_in_)
        gains = np.bincount(sources, self._model.fitted.impurity_decreases(len(sources)))
        return gains / gains.sum() if gains.any() else gains

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, bool(self._sparse)
        return tags


class BoostedClassifier(ClassifierMixin, Boosting):
    _least_positive: ClassVar[float]  # the lowest score that predicts the second of two classes

    def _read_targets(self, y: Any, n_rows: int) -> Floats:
        classes, codes = encode_classes(target_array(self, y, n_rows))
        if self._continues():
            return self._class_numbers(classes, "y")[codes]
        self.classes_, self.n_trees_per_iteration_ = classes, 1 if len(classes) <= 2 else len(classes)
        return codes.astype(np.float64)

    def _class_numbers(self, labels: Array, name: str) -> Floats:
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        if unseen := [label for label in labels.tolist() if label not in numbers]:
            raise ValueError(f"{name} contains previously unseen labels: {unseen[:10]}")
        return np.array([numbers[label] for label in labels.tolist()], np.float64)

    def _classes_of(self, scores: FloatTable) -> Array:
        return self.classes_.take(
            scores[:, 0] >= self._least_positive if scores.shape[1] == 1 else scores.argmax(1), mode="clip"
        )

    def _probabilities(self, scores: FloatTable) -> FloatTable:
        if scores.shape[1] > 1:
            return self._loss.inverse_link(scores.T).T
        shares = np.empty((len(scores), 2))
        shares[:, 1] = second = self._loss.inverse_link(scores[:, 0])
        shares[:, 0] = 1 - second
        return shares if len(self.classes_) == 2 else np.ones((len(scores), 1))

    def decision_function(self, X: Any) -> Array:
        """The raw scores: one a row for two classes, and otherwise one for each class."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        if self._is_plain_row(X):
            if self.n_trees_per_iteration_ == 1:
                place = 1 if self._model.row_score(X) >= self._least_positive else 0
            else:
                place = int(self._model.row_scores(X).argmax())
            return self.classes_[place : place + 1].copy()
        return self._classes_of(self._scores(X))

    def predict_proba(self, X: Any) -> FloatTable:
        """The probability of each of `classes_`."""
        return self._probabilities(self._scores(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        for scores in self._staged_scores(X):
            yield scores[:, 0] if scores.shape[1] == 1 else scores

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        yield from map(self._classes_of, self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[FloatTable]:
        """`predict_proba` after each round."""
        yield from map(self._probabilities, self._staged_scores(X))


class BoostedRegressor(RegressorMixin, Boosting):
    def _read_targets(self, y: Any, n_rows: int) -> Floats:
        self.n_trees_per_iteration_ = 1
        return regression_target(self, y, n_rows)

    def predict(self, X: Any) -> Floats:
        """The predicted value of each row."""
        scores = self._model.row_scores(X) if self._is_plain_row(X) else self._scores(X)[:, 0]
        return self._loss.inverse_link(scores)

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """`predict` after each round."""
        for scores in self._staged_scores(X):
            yield self._loss.inverse_link(scores[:, 0])
