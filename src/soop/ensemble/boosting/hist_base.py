"""The fit that the two histogram boosters share: on one machine, on a cluster's worker, or for the model search."""

from collections.abc import Callable
from copy import copy
from numbers import Integral
from typing import Any, Protocol, Self

import numpy as np
from sklearn.base import is_classifier

from soop.engine.boosting.communicator import LOCAL, Communicator, global_count
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.hist.booster import HistBooster
from soop.engine.boosting.hist.dataset import HistDataset, build_dataset
from soop.engine.boosting.hist.params import MAX_ROWS, HistTreeParams
from soop.engine.boosting.sampling import ABSENT, TRAINING, VALIDATION, initial_roles
from soop.ensemble.boosting.base import Boosting
from soop.ensemble.boosting.constraints import MAX_INTERACTING, interaction_groups, monotonic_directions
from soop.ensemble.boosting.docstrings import HIST
from soop.ensemble.boosting.early_stopping import EarlyStopping
from soop.estimator.docstrings import shared_docs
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
    one_of,
    parameter,
    real,
    whole,
    with_parameters,
)
from soop.estimator.tables import CATEGORICAL_FEATURES
from soop.estimator.weights import row_weights
from soop.model.trees.boosted import BoostedTrees
from soop.runtime.arrays import Array, Floats, FloatTable, Ints
from soop.runtime.parallel.threads import thread_count

_MAX_ROWS_WITHOUT_EARLY_STOPPING = 10_000
_INTERACTIONS = instance_of((list, tuple), "a list or tuple") | one_of(*MAX_INTERACTING) | NONE


class RoundCallback(Protocol):
    n_best_rounds: int  # The model keeps this many rounds.

    def should_stop(self, round_number: int, validation_loss: float, validation_scores: FloatTable) -> bool:
        """The loss is NaN without validation rows. The scores, [row, output], are overwritten by the next round."""


@with_parameters
class BaseHistGradientBoosting(Boosting):
    learning_rate: float = parameter(real(0.0, brackets="()"), default=0.1)
    max_iter: int = parameter(whole(1), default=100)
    max_leaf_nodes: int | None = parameter(whole(2) | NONE, default=31)
    max_depth: int | None = parameter(whole(1) | NONE, default=None)
    min_samples_leaf: int = parameter(whole(1), default=20)
    l2_regularization: float = parameter(real(0.0), default=0.0)
    max_features: float = parameter(fraction("(]"), default=1.0)
    max_bins: int = parameter(whole(2, 255), default=255)
    categorical_features: Any = parameter(CATEGORICAL_FEATURES, default="from_dtype")
    monotonic_cst: Any = parameter(ARRAY | DICT | NONE, default=None)
    interaction_cst: Any = parameter(_INTERACTIONS, default=None)
    warm_start: bool = parameter(FLAG, default=False)
    early_stopping: bool | str = parameter(one_of("auto") | FLAG, default="auto")
    scoring: Any = parameter(instance_of(str, "a str") | CALLABLE | NONE, default="loss")
    validation_fraction: float | None = parameter(fraction("()") | whole(1) | NONE, default=0.1)
    n_iter_no_change: int = parameter(whole(1), default=10)
    tol: float = parameter(real(0.0), default=1e-7)
    verbose: int = parameter(VERBOSITY, default=0)
    random_state: Any = parameter(SEED, default=None)
    subsample: float = parameter(real(0.0, 1.0, "(]"), default=1.0)
    linear_leaves: bool = parameter(FLAG, default=False)

    @shared_docs(HIST)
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
        """Fit the boosted trees.

        Parameters
        ----------
        $X
        y : array-like of shape (n_samples,)
            The targets.
        $sample_weight
        X_val : {array-like, data frame} of shape (n_validation_samples, n_features), default=None
            Rows for early stopping to watch, in place of a part of ``X``.
        y_val : array-like of shape (n_validation_samples,), default=None
            Their targets.
        sample_weight_val : array-like of shape (n_validation_samples,), default=None
            Their weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = self._begin(X, sparse=False)
        targets = self._compact(self._read_targets(y, len(X)))
        weights = self._weigh_classes(targets, row_weights(sample_weight, len(X)), LOCAL)
        parts, samples = [X], Samples(targets, weights, initial_roles(weights, len(X)))
        if X_val is not None or y_val is not None or sample_weight_val is not None:
            self._check_validation(X_val, y_val)
            X_val = self._matrix(X_val)
            weights, targets = row_weights(sample_weight_val, len(X_val)), self._validation_targets(y_val, len(X_val))
            parts.append(X_val)
            samples = samples.concatenate(Samples(targets, weights, initial_roles(weights, len(X_val), VALIDATION)))
        self._fit_shard(parts, samples, LOCAL, has_validation=len(parts) > 1)
        return self

    def _compact(self, targets: Array) -> Array:
        return targets.astype(np.uint8 if is_classifier(self) and len(self.classes_) <= 256 else np.float64, copy=False)

    def _check_validation(self, X_val: Any, y_val: Any) -> None:
        if X_val is None or y_val is None:
            given = "X_val" if X_val is not None else "y_val" if y_val is not None else "sample_weight_val"
            raise ValueError(f"{given} is provided, but {'X_val' if X_val is None else 'y_val'} was not provided.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. "
                "Set it to 'auto' or True."
            )

    def _fit_shard(
        self, parts: list[Array], samples: Samples, comm: Communicator, *, has_validation: bool = False
    ) -> None:
        """Fit on one worker's checked rows. `has_validation` says that the user has given validation rows."""
        earlier, self._loss = self._model if self._continues() else None, self._new_loss()
        if earlier is not None and self.max_iter < earlier.n_rounds:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={earlier.n_rounds} "
                "when warm_start==True"
            )
        params, size = self._tree_params(), self.validation_fraction
        is_worth_stopping = global_count(comm, len(samples.roles)) > _MAX_ROWS_WITHOUT_EARLY_STOPPING or has_validation
        self.do_early_stopping_ = is_worth_stopping if self.early_stopping == "auto" else bool(self.early_stopping)
        if self.do_early_stopping_ and not has_validation and size is not None:
            self._hold_out(samples, int(size) if isinstance(size, Integral) else float(size), comm)
        n_categories = np.full(self.n_features_in_, -1) if self._schema is None else self._schema.n_categories
        dataset = self._build_dataset(parts, n_categories, samples, self._seed, comm=comm, earlier=earlier)
        with_losses = self.do_early_stopping_ and self.scoring == "loss"
        booster = HistBooster(
            dataset,
            samples,
            self._loss,
            params,
            n_threads=thread_count(),
            with_losses=with_losses,
            comm=comm,
            earlier=earlier,
        )
        stopping = None
        if self.do_early_stopping_:
            stopping = EarlyStopping(self, booster, validates=has_validation or size is not None)

        def finished(estimator: Self) -> Self:
            scores = (stopping.training, stopping.validation) if stopping else ([], [])
            estimator.train_score_, estimator.validation_score_ = map(np.array, scores)
            estimator._keep(booster.model())
            return estimator

        def should_stop(round_number: int) -> bool:
            if stopping and stopping.should_stop(round_number):
                return True
            comm.save_checkpoint(lambda: finished(copy(self)).set_params(warm_start=True))
            return False

        booster.boost(
            range(0 if earlier is None else earlier.n_rounds, self.max_iter),
            should_stop,
            at_start=stopping.begin if stopping else lambda: None,
            verbose=bool(self.verbose) and not (stopping and stopping.prints),
        )
        finished(self)

    def _fit_encoded(
        self,
        parts: list[Any],
        targets: list[Array],
        weights: list[Floats | None],
        n_categories: Ints,
        *,
        n_classes: int,
        binning_seed: int,
        cache: Callable[[Callable[[], Any]], Any],
        callback: RoundCallback,
        has_random_thresholds: bool = False,
        keeps_all_rounds: bool = False,
        comm: Communicator = LOCAL,
        earlier: BoostedTrees | None = None,
    ) -> BoostedTrees:
        """Boost for a caller that fits many models to the same rows, such as the model search. Nothing is checked.

        The lists have an item for the training rows and, optionally, one for validation. `parts` are float matrices,
        and `n_categories` is -1 for a numeric column. Classes are numbers from 0, and a row of class -1 is ignored.
        `cache(build)` returns `build()`, or its result in an earlier fit on the same rows with the same `max_bins`
        and `binning_seed`. `callback` replaces early stopping. The estimator is not usable afterwards.

        On a cluster, `parts` may be any number of `BinnedRows`, with the training rows first. A checkpoint is the
        model of a best round, which a later attempt passes as `earlier`, and the callback as it was then.
        """
        self.classes_, self.n_trees_per_iteration_ = np.arange(n_classes), n_classes if n_classes > 2 else 1
        self.n_features_in_, self._seed, self._loss = len(n_categories), self.random_state, self._new_loss()
        sets = []
        for y, weight, role in zip(targets, weights, (TRAINING, VALIDATION), strict=False):
            roles = np.where((y < 0) & is_classifier(self), ABSENT, role).astype(np.uint8)
            sets.append(Samples(self._compact(np.where(roles == ABSENT, 0, y)), weight, roles))
        samples = sets[0].concatenate(sets[1]) if len(sets) > 1 else sets[0]
        dataset = cache(lambda: self._build_dataset(parts, n_categories, samples, binning_seed, comm=comm))
        params, n_earlier = self._tree_params(), 0 if earlier is None else earlier.n_rounds
        params.has_random_thresholds = has_random_thresholds
        booster = HistBooster(
            dataset,
            samples,
            self._loss,
            params,
            n_threads=thread_count(),
            with_losses=len(sets) > 1,
            comm=comm,
            earlier=earlier,
        )
        objective, scores = booster.objective, booster.objective.scores[:, len(targets[0]) :].T

        def should_stop(round_number: int) -> bool:
            if callback.should_stop(round_number, objective.mean_loss(VALIDATION), scores):
                return True
            if callback.n_best_rounds > round_number:
                comm.save_checkpoint(lambda: (booster.model(), callback))
            return False

        booster.boost(range(n_earlier, self.max_iter), should_stop, verbose=bool(self.verbose))
        return booster.model(None if keeps_all_rounds else callback.n_best_rounds - n_earlier)

    def _build_dataset(
        self, parts: list[Array], n_categories: Ints, samples: Samples, seed: int, **more: Any
    ) -> HistDataset:
        more |= {"n_outputs": self.n_trees_per_iteration_, "max_bins": self.max_bins, "n_threads": thread_count()}
        return build_dataset(parts, n_categories, samples, seed=seed, **more)

    def _tree_params(self) -> HistTreeParams:
        directions = monotonic_directions(self)
        if self.linear_leaves and directions.any():
            raise ValueError("linear_leaves cannot keep to monotonic_cst: use one or the other.")
        if self.linear_leaves and self._loss.leaf_quantile is not None:
            raise ValueError(f"linear_leaves needs a loss with a Hessian, which loss={self.loss!r} lacks.")
        return HistTreeParams(
            learning_rate=self.learning_rate,
            max_leaf_nodes=min(self.max_leaf_nodes or MAX_ROWS, MAX_ROWS),
            max_depth=min(self.max_depth or MAX_ROWS, MAX_ROWS),
            min_samples_leaf=min(self.min_samples_leaf, MAX_ROWS),
            l2_regularization=self.l2_regularization,
            max_features=self.max_features,
            subsample=self.subsample,
            linear_leaves=self.linear_leaves,
            monotonic_cst=directions,
            interaction_groups=interaction_groups(self.interaction_cst, self.n_features_in_),
            max_interacting=MAX_INTERACTING[self.interaction_cst] if isinstance(self.interaction_cst, str) else 0,
            seed=self._seed,
        )

    def _weigh_classes(self, targets: Floats, weights: Floats | None, comm: Communicator) -> Floats | None:
        return weights

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the model."""
        check_fitted(self)
        return self._model.n_rounds

    def get_metadata_routing(self) -> Any:
        """Describe the metadata that `fit` takes. From scikit-learn 1.10 on, it requests the validation rows itself.

        Returns
        -------
        MetadataRequest
            The requests of this estimator's methods.
        """
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests
