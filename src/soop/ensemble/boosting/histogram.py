"""The histogram boosters."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import compute_class_weight

from soop.engine.boosting.communicator import LOCAL, Communicator, global_count
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.hist.booster import HistogramBooster, Settings
from soop.engine.boosting.hist.columns import Columns, prepare_columns
from soop.engine.boosting.loop import boost
from soop.engine.boosting.sampling import VALIDATION, hold_out, initial_roles
from soop.engine.losses.base import Loss
from soop.engine.losses.classification import Binomial, Multinomial
from soop.engine.losses.regression import AbsoluteError, Gamma, Pinball, Poisson, SquaredError
from soop.ensemble.boosting.base import BoostedClassifier, BoostedRegressor, Boosting
from soop.ensemble.boosting.constraints import MOST_INTERACTING, interaction_groups, monotone_directions
from soop.ensemble.boosting.stopping import EarlyStopping
from soop.estimator.fitting import fitting
from soop.estimator.inputs import check_fitted
from soop.estimator.parameters import (
    ARRAY,
    CALLABLE,
    DICT,
    FLAG,
    NONE,
    SEED,
    VERBOSITY,
    fraction,
    instance_of,
    keep_parameters,
    one_of,
    real,
    whole,
)
from soop.estimator.tables import CATEGORICAL_FEATURES
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.estimator.weights import row_weights
from soop.runtime.arrays import Array, Floats
from soop.runtime.parallel.threads import thread_count

_RULES = {
    "learning_rate": real(0.0, brackets="()"),
    "max_iter": whole(1),
    "max_leaf_nodes": whole(2) | NONE,
    "max_depth": whole(1) | NONE,
    "min_samples_leaf": whole(1),
    "l2_regularization": real(0.0),
    "max_features": fraction("(]"),
    "max_bins": whole(2, 255),
    "categorical_features": CATEGORICAL_FEATURES,
    "monotonic_cst": ARRAY | DICT | NONE,
    "interaction_cst": instance_of((list, tuple), "a list or tuple") | one_of(*MOST_INTERACTING) | NONE,
    "warm_start": FLAG,
    "early_stopping": one_of("auto") | FLAG,
    "scoring": instance_of(str, "a str") | CALLABLE | NONE,
    "validation_fraction": fraction("()") | whole(1) | NONE,
    "n_iter_no_change": whole(1),
    "tol": real(0.0),
    "verbose": VERBOSITY,
    "random_state": SEED,
    "subsample": real(0.0, 1.0, "(]"),
    "linear_leaves": FLAG,
}
_OWN_LOSS = instance_of(Loss, "an instance of soop's Loss")
_REGRESSION_LOSSES = {
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "poisson": Poisson,
    "gamma": Gamma,
}
_ROWS_TO_STOP_EARLY = 10_000


class BaseHistGradientBoosting(Boosting):
    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Fit on an array or a data frame. With `X_val` and `y_val`, early stopping watches those rows."""
        X = self._begin(X, sparse=False)
        targets = self._read_targets(y, len(X))
        if is_classifier(self) and len(self.classes_) <= 256:
            targets = targets.astype(np.uint8)
        weights = self._weigh_classes(targets, row_weights(sample_weight, len(X)), LOCAL)
        parts, samples = [X], Samples(targets, weights, initial_roles(weights, len(X)))
        if X_val is not None or y_val is not None or sample_weight_val is not None:
            X_val, validation = self._read_validation(X_val, y_val, sample_weight_val)
            parts, samples = [X, X_val], samples.concatenate(validation)
        self._fit_shard(parts, samples, LOCAL, has_validation=len(parts) > 1)
        return self

    def _check_validation(self, X_val: Any, y_val: Any) -> None:
        if X_val is None or y_val is None:
            given = "X_val" if X_val is not None else "y_val" if y_val is not None else "sample_weight_val"
            raise ValueError(f"{given} is provided, but {'X_val' if X_val is None else 'y_val'} was not provided.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. "
                "Set it to 'auto' or True."
            )

    def _read_validation(self, X_val: Any, y_val: Any, sample_weight_val: Any) -> tuple[Array, Samples]:
        self._check_validation(X_val, y_val)
        X_val = self._matrix(X_val)
        weights = row_weights(sample_weight_val, len(X_val))
        roles = initial_roles(weights, len(X_val), VALIDATION)
        return X_val, Samples(self._validation_targets(y_val, len(X_val)), weights, roles)

    def _fit_shard(
        self, parts: list[Array], samples: Samples, comm: Communicator, *, has_validation: bool = False
    ) -> None:
        """The fit from checked input on, for one comm of the table. `has_validation`: the user gave such rows."""
        earlier, self._loss = self._model if self._continues() else None, self._new_loss()
        if earlier is not None and self.max_iter < earlier.n_rounds:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={earlier.n_rounds} "
                "when warm_start==True"
            )
        settings, validates = self._settings(), self._choose_validation(samples, comm, is_given=has_validation)
        columns = self._prepare_columns(parts, samples, comm)
        booster = HistogramBooster(
            columns,
            samples,
            self._loss,
            settings,
            n_outputs=self.n_trees_per_iteration_,
            n_threads=thread_count(),
            with_losses=self.do_early_stopping_ and self.scoring == "loss",
            comm=comm,
            earlier=earlier,
        )
        rounds, verbose = range(0 if earlier is None else earlier.n_rounds, self.max_iter), bool(self.verbose)
        if self.do_early_stopping_:
            stopping = EarlyStopping(self, booster, columns, validates=validates)
            boost(
                booster, rounds, stopping.should_stop, at_start=stopping.begin, verbose=verbose and not stopping.prints
            )
            self.train_score_, self.validation_score_ = np.array(stopping.training), np.array(stopping.validation)
        else:
            boost(booster, rounds, lambda _: False, verbose=verbose)
            self.train_score_, self.validation_score_ = np.empty(0), np.empty(0)
        self._keep(booster.model())

    def _settings(self) -> Settings:
        directions = monotone_directions(self)
        if self.linear_leaves and directions is not None and directions.any():
            raise ValueError("linear_leaves cannot keep to monotonic_cst: use one or the other.")
        if self.linear_leaves and self._loss.leaf_quantile is not None:
            raise ValueError(f"linear_leaves needs a loss with curvature, which loss={self.loss!r} lacks.")
        return Settings(
            learning_rate=self.learning_rate,
            max_leaf_nodes=self.max_leaf_nodes,
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf,
            l2_regularization=self.l2_regularization,
            max_features=self.max_features,
            subsample=self.subsample,
            linear_leaves=bool(self.linear_leaves),
            directions=directions,
            groups=interaction_groups(self.interaction_cst, self.n_features_in_),
            most_interacting=MOST_INTERACTING[self.interaction_cst] if isinstance(self.interaction_cst, str) else 0,
            seed=self._seed,
        )

    def _choose_validation(self, samples: Samples, comm: Communicator, *, is_given: bool) -> bool:
        """Decide on early stopping, hold rows out if it needs them, and say whether it has validation rows."""
        size = self.validation_fraction
        is_large = global_count(comm, len(samples.roles)) > _ROWS_TO_STOP_EARLY
        self.do_early_stopping_ = is_large or is_given if self.early_stopping == "auto" else bool(self.early_stopping)
        if self.do_early_stopping_ and not is_given and size is not None:
            strata, n_strata = (samples.targets, len(self.classes_)) if is_classifier(self) else (None, 1)
            size = int(size) if isinstance(size, Integral) else float(size)
            hold_out(comm, samples.roles, strata, n_strata, size, self._seed)
        return is_given or size is not None

    def _prepare_columns(self, parts: list[Array], samples: Samples, comm: Communicator) -> Columns:
        return prepare_columns(
            parts,
            np.full(self.n_features_in_, -1) if self._schema is None else self._schema.n_categories,
            samples,
            n_outputs=self.n_trees_per_iteration_,
            max_bins=int(self.max_bins),
            seed=self._seed,
            n_threads=thread_count(),
            comm=comm,
            earlier=self._model if self._continues() else None,
        )

    def _weigh_classes(self, targets: Floats, weights: Floats | None, comm: Communicator) -> Floats | None:
        return weights

    def _validation_targets(self, y_val: Any, n_rows: int) -> Floats:
        raise NotImplementedError

    def _new_loss(self) -> Loss:
        raise NotImplementedError

    @property
    def n_iter_(self) -> int:
        """The number of rounds, which early stopping may have cut short."""
        check_fitted(self)
        return self._model.n_rounds

    def get_metadata_routing(self) -> Any:
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):  # from scikit-learn 1.10 on
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests


class HistGradientBoostingClassifier(BoostedClassifier, BaseHistGradientBoosting):
    """Boosted trees on binned columns: the quickest accurate model for most tables.

    It takes missing values, and category or text columns with any number of categories. The parameters and
    attributes are scikit-learn's, with `feature_importances_` and two more parameters:

    subsample
        Each round learns from about this share of the rows.
    linear_leaves
        Each leaf also fits a line through the numeric columns that lead to it, so that trends extrapolate.

    >>> model = HistGradientBoostingClassifier(min_samples_leaf=1).fit([[0.0], [1.0]], ["no", "yes"])
    >>> model.predict([[0.8]]).tolist()
    ['yes']
    """

    _rules: ClassVar = _RULES | {
        "loss": one_of("log_loss") | _OWN_LOSS,
        "class_weight": DICT | one_of("balanced") | NONE,
    }
    _least_positive = 5e-324

    def __init__(
        self,
        loss: str | Loss = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        subsample: float = 1.0,
        linear_leaves: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _weigh_classes(self, targets: Floats, weights: Floats | None, comm: Communicator) -> Floats | None:
        if self.class_weight is None:
            return weights
        codes, factors = targets.astype(np.intp), np.ones(len(self.classes_))
        counts = comm.allreduce(np.bincount(codes, minlength=len(factors)), np.add)
        if self.class_weight == "balanced":
            factors = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
        elif not self.class_weight.keys() <= set(self.classes_.tolist()) and self.class_weight.keys() <= set(
            range(len(factors))
        ):
            factors[list(self.class_weight)] = list(self.class_weight.values())  # scikit-learn's keys: class numbers
        else:
            factors = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        weights = factors[codes] * (1 if weights is None else weights)
        n_weighty_blocks = global_count(comm, int(weights.any()))  # one comm may have no weight, but not all
        return weights if n_weighty_blocks and not weights.any() else row_weights(weights, len(codes))

    def _validation_targets(self, y_val: Any, n_rows: int) -> Floats:
        labels, codes = encode_classes(target_array(self, y_val, n_rows))
        return self._class_numbers(labels, "y_val")[codes]

    def _new_loss(self) -> Loss:
        n_outputs = self.n_trees_per_iteration_
        if not isinstance(self.loss, Loss):
            return Binomial() if n_outputs == 1 else Multinomial(n_classes=n_outputs)
        if getattr(self.loss, "n_classes", 1) != n_outputs:
            raise ValueError(f"{type(self.loss).__name__} is not a loss for {len(self.classes_)} classes.")
        return self.loss


class HistGradientBoostingRegressor(BoostedRegressor, BaseHistGradientBoosting):
    """The regressor that goes with `HistGradientBoostingClassifier`, with the same additions."""

    _rules: ClassVar = _RULES | {
        "loss": one_of(*_REGRESSION_LOSSES, "quantile") | _OWN_LOSS,
        "quantile": real(0.0, 1.0, "[]") | NONE,
    }

    def __init__(
        self,
        loss: str | Loss = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        subsample: float = 1.0,
        linear_leaves: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _read_targets(self, y: Any, n_rows: int) -> Floats:
        return self._within_range(super()._read_targets(y, n_rows))

    def _validation_targets(self, y_val: Any, n_rows: int) -> Floats:
        return self._within_range(regression_target(self, y_val, n_rows))

    def _within_range(self, targets: Floats) -> Floats:
        if self.loss == "gamma" and targets.min() <= 0:
            raise ValueError("loss='gamma' requires strictly positive y.")
        if self.loss == "poisson" and (targets.min() < 0 or not targets.any()):
            raise ValueError("loss='poisson' requires non-negative y and sum(y) > 0.")
        return targets

    def _new_loss(self) -> Loss:
        if isinstance(self.loss, Multinomial):
            raise ValueError("Multinomial is not a loss for regression.")
        if self.loss != "quantile":
            return self.loss if isinstance(self.loss, Loss) else _REGRESSION_LOSSES[self.loss]()
        if self.quantile is None or not 0 < self.quantile < 1:
            raise ValueError(f"loss='quantile' needs a quantile above 0 and below 1, not {self.quantile}.")
        return Pinball(quantile=self.quantile)
