"""What all boosted estimators share: their targets, and predictions from a model's scores."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier

from soop.columns.schema import Schema
from soop.engine.boosting.communicator import Communicator
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.sampling import hold_out
from soop.engine.losses.base import Loss
from soop.engine.losses.regression import Huber
from soop.ensemble.boosting.losses import from_sklearn
from soop.estimator.base import Estimator
from soop.estimator.docstrings import shared_docs
from soop.estimator.inputs import check_fitted
from soop.estimator.seeds import seed_from
from soop.estimator.tables import prediction_table, training_table
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.model.trees.boosted import BoostedTrees
from soop.runtime.arrays import Array, Bools, Floats, FloatTable, read_only
from soop.storage.checks import check_types, count_classes, require


class Boosting(Estimator):
    _sparse: ClassVar[Literal["csr", False]] = False
    _model: BoostedTrees
    _schema: Schema | None
    _loss: Loss
    _seed: int
    _init: Any = None  # the source of the first scores, unless it is the model's baseline
    _plain_row_shape: tuple[int, int] | None = None

    def _continues(self) -> bool:
        return self.warm_start and "_model" in vars(self)

    def _begin(self, X: Any, sparse: Literal["csc", False]) -> Any:
        """Check the `X` of a fit. A warm start keeps the seed, the columns and their categories."""
        if self._continues():
            X = prediction_table(self, X, self._schema, self._sparse)
            return X if isinstance(X, np.ndarray) else X.tocsc()
        self._seed = seed_from(self.random_state)
        X, self._schema = training_table(self, X, self.categorical_features, sparse)
        return X

    def _read_targets(self, y: Any, n_rows: int) -> Floats:
        """Check the targets of a fit, and set the attributes that describe them."""
        raise NotImplementedError

    def _validation_targets(self, y_val: Any, n_rows: int) -> Floats:
        raise NotImplementedError

    def _named_loss(self) -> Loss:
        raise NotImplementedError

    def _new_loss(self) -> Loss:
        loss: Loss = self._named_loss() if isinstance(self.loss, str) else from_sklearn(self.loss)
        if loss.n_outputs != self.n_trees_per_iteration_:
            problem = f"{len(self.classes_)} classes" if is_classifier(self) else "regression"
            raise ValueError(f"{type(loss).__name__} is not a loss for {problem}.")
        if loss.leaf_quantile is not None and not 0 < loss.leaf_quantile < 1:
            raise ValueError(f"{loss!r} needs a quantile above 0 and below 1.")
        if isinstance(loss, Huber) and not loss.delta > 0:
            raise ValueError(f"{loss!r} needs a delta above 0.")
        return loss

    def _hold_out(self, samples: Samples, size: float, comm: Communicator) -> None:
        strata, n_strata = (samples.targets, len(self.classes_)) if is_classifier(self) else (None, 1)
        hold_out(comm, samples.roles, strata, n_strata, size, self._seed)

    def _matrix(self, X: Any) -> Any:
        check_fitted(self)
        return prediction_table(self, X, self._schema, self._sparse)

    def _init_scores(self, X: Any) -> FloatTable | None:
        """The scores before the first round, unless they are the model's baseline."""
        return None

    def _scores(self, X: Any) -> FloatTable:
        if self._is_plain_row(X):
            return self._model.row_scores(X)[None]
        X = self._matrix(X)
        start = self._init_scores(X)
        if start is None and isinstance(X, np.ndarray) and len(X) == 1:
            return self._model.row_scores(X)[None]
        return self._model.scores(X, start)

    def _is_plain_row(self, X: Any) -> bool:
        """Whether `X` is one row that needs no checks, which would take several times as long as the trees."""
        return type(X) is np.ndarray and X.shape == self._plain_row_shape and X.dtype.char in "df"

    def _keep(self, model: BoostedTrees) -> None:
        is_plain = self._schema is None and not hasattr(self, "feature_names_in_") and self._init is None
        self._model, self._plain_row_shape = model, (1, self.n_features_in_) if is_plain else None

    def _staged_scores(self, X: Any) -> Iterator[FloatTable]:
        X = self._matrix(X)
        return self._model.staged_scores(X, self._init_scores(X))

    def __getstate__(self) -> dict[str, Any]:
        """A model file can hold only soop's own losses."""
        return super().__getstate__() | {"loss": from_sklearn(self.loss)}

    def _check_loaded(self) -> None:
        """Raise `ValueError` if state that came from a file does not fit together."""
        check_types(self, n_features_in_=int, n_trees_per_iteration_=int)
        self._model.check(self.n_features_in_)
        self._keep(self._model)
        n_classes = count_classes(self.classes_) if is_classifier(self) else 0
        n_outputs = n_classes if n_classes > 2 else 1
        counts = {len(self._model.baseline), self.n_trees_per_iteration_, self._loss.n_outputs}
        require(counts == {n_outputs}, "the trees or the loss do not match the outputs")
        is_plain = self._model.linear is None and self._model.target_encoding is None
        require(is_plain or not self._sparse, "the trees are of a kind that cannot read sparse rows")

    @property
    def is_categorical_(self) -> Bools | None:
        """A mask of the categorical columns, or None if there are none."""
        check_fitted(self)
        return read_only(self._schema.is_categorical) if self._schema and self._schema.is_categorical.any() else None

    @property
    def feature_importances_(self) -> Floats:
        """Each column's fraction of the gain of all splits."""
        check_fitted(self)
        sources = self._model.sources(self.n_features_in_)
        gains = np.bincount(sources, self._model.fitted.impurity_decreases(len(sources)))
        return gains / gains.sum() if gains.any() else gains

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = True, bool(self._sparse)
        return tags


class BoostedClassifier(ClassifierMixin, Boosting):
    _min_positive_score: ClassVar[float]  # the lowest score that predicts the second of two classes

    def _read_targets(self, y: Any, n_rows: int) -> Floats:
        classes, codes = encode_classes(target_array(self, y, n_rows))
        if self._continues():
            return self._class_numbers(classes, "y")[codes]
        self.classes_, self.n_trees_per_iteration_ = classes, 1 if len(classes) <= 2 else len(classes)
        return codes.astype(np.float64)

    def _validation_targets(self, y_val: Any, n_rows: int) -> Floats:
        labels, codes = encode_classes(target_array(self, y_val, n_rows))
        return self._class_numbers(labels, "y_val")[codes]

    def _class_numbers(self, labels: Array, name: str) -> Floats:
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        if unseen := [label for label in labels.tolist() if label not in numbers]:
            raise ValueError(f"{name} contains previously unseen labels: {unseen[:10]}")
        return np.array([numbers[label] for label in labels.tolist()], np.float64)

    def _classes_of(self, scores: FloatTable) -> Array:
        indices = scores[:, 0] >= self._min_positive_score if scores.shape[1] == 1 else scores.argmax(1)
        return self.classes_.take(indices, mode="clip")

    def _probabilities(self, scores: FloatTable) -> FloatTable:
        if scores.shape[1] > 1:
            return self._loss.inverse_link(scores.T).T
        probabilities = np.empty((len(scores), 2))
        probabilities[:, 1] = second = self._loss.inverse_link(scores[:, 0])
        probabilities[:, 0] = 1 - second
        return probabilities if len(self.classes_) == 2 else np.ones((len(scores), 1))

    @shared_docs()
    def decision_function(self, X: Any) -> Array:
        """Compute the raw scores, which the loss's inverse link turns into probabilities.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the score of the second. Otherwise one score for each class.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @shared_docs()
    def predict(self, X: Any) -> Array:
        """Predict the most probable class of each row.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        if self._is_plain_row(X):
            if self.n_trees_per_iteration_ == 1:
                index = 1 if self._model.row_score(X) >= self._min_positive_score else 0
            else:
                index = int(self._model.row_scores(X).argmax())
            return self.classes_[index : index + 1].copy()
        return self._classes_of(self._scores(X))

    @shared_docs()
    def predict_proba(self, X: Any) -> FloatTable:
        """Predict the probability of each class.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._probabilities(self._scores(X))

    @shared_docs()
    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Compute the raw scores after each round.

        Parameters
        ----------
        $X

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            What `decision_function` would return for the rounds so far.
        """
        for scores in self._staged_scores(X):
            yield scores[:, 0] if scores.shape[1] == 1 else scores

    @shared_docs()
    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Predict after each round.

        Parameters
        ----------
        $X

        Yields
        ------
        ndarray of shape (n_samples,)
            What `predict` would return for the rounds so far.
        """
        yield from map(self._classes_of, self._staged_scores(X))

    @shared_docs()
    def staged_predict_proba(self, X: Any) -> Iterator[FloatTable]:
        """Predict the probability of each class after each round.

        Parameters
        ----------
        $X

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
            What `predict_proba` would return for the rounds so far.
        """
        yield from map(self._probabilities, self._staged_scores(X))


class BoostedRegressor(RegressorMixin, Boosting):
    def _read_targets(self, y: Any, n_rows: int) -> Floats:
        self.n_trees_per_iteration_ = 1
        return self._validation_targets(y, n_rows)

    def _validation_targets(self, y_val: Any, n_rows: int) -> Floats:
        targets = regression_target(self, y_val, n_rows)
        self._new_loss().check_targets(targets)
        return targets

    @shared_docs()
    def predict(self, X: Any) -> Floats:
        """Predict the target of each row.

        Parameters
        ----------
        $X

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions, on the scale of the target.
        """
        scores = self._model.row_scores(X) if self._is_plain_row(X) else self._scores(X)[:, 0]
        return self._loss.inverse_link(scores)

    @shared_docs()
    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Predict after each round.

        Parameters
        ----------
        $X

        Yields
        ------
        ndarray of shape (n_samples,)
            What `predict` would return for the rounds so far.
        """
        for scores in self._staged_scores(X):
            yield self._loss.inverse_link(scores[:, 0])
