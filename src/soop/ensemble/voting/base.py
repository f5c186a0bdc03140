"""What the voting classifier and regressor share: fitting the members, and collecting their predictions."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import (
    TransformerMixin,
    clone,
    is_classifier,
)
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED, process_routing
from sklearn.utils.validation import check_is_fitted

from soop.ensemble.delegation import is_routing, is_thread_safe, refuse_without_routing, run_members, seed_parameters
from soop.ensemble.docstrings import ENSEMBLE_ENTRIES, VOTING_ENTRIES
from soop.ensemble.voting.named import NamedMembers, ReadOnlyBunch, is_dropped
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.parameters import ARRAY, JOBS, NONE, VERBOSITY, instance_of
from soop.estimator.seeds import seed_from
from soop.runtime.arrays import Array, Floats
from soop.storage.checks import check_member, check_types, count_classes, lies_within, require

VOTING_RULES = {
    "estimators": instance_of(list, "a list"),
    "weights": ARRAY | NONE,
    "n_jobs": JOBS,
    "verbose": VERBOSITY,
}
documented = shared_docs(ENSEMBLE_ENTRIES, VOTING_ENTRIES)


class BaseVoting(TransformerMixin, NamedMembers):
    __metadata_request__fit: ClassVar = {"sample_weight": UNUSED}

    @fitting
    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit a clone of each member. They receive `X` unchanged.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        **fit_params : dict
            Metadata for the members' `fit`. It needs ``sklearn.set_config(enable_metadata_routing=True)``.

        Returns
        -------
        $self
        """
        refuse_without_routing(self, "fit", fit_params)
        self._check_members()
        self._weights()
        y = y if y is None or issparse(y) else np.asarray(y)
        if np.size(y) == 0:
            raise ValueError(f"Found y with 0 samples, while {type(self).__name__} needs at least one.")
        y = self._read_target(y, next(iter(np.shape(y)), 0))
        if sample_weight is not None:
            fit_params["sample_weight"] = sample_weight
        self.estimators_ = list(self._fit_members(X, y, fit_params))
        self._is_active = {name: not is_dropped(member) for name, member in self._pairs()}
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if known := [getattr(member, name) for member in self.estimators_ if hasattr(member, name)]:
                setattr(self, name, known[0])
        return self

    def _read_target(self, y: Any, n_rows: int) -> Array:
        raise NotImplementedError

    def _fit_members(self, X: Any, y: Array, metadata: dict[str, Any]) -> Iterator[Any]:
        names, members = list(self._active()), [clone(member) for member in self._active().values()]
        routed = process_routing(self, "fit", **metadata) if is_routing() else None
        on_threads = all(map(is_thread_safe, members))
        # Threads would draw from NumPy's global generator in any order, so missing seeds are drawn here.
        unseeded = [[key for key, seed in seed_parameters(one).items() if seed is None] for one in members]
        if on_threads:
            for member, keys in zip(members, unseeded, strict=True):
                member.set_params(**{key: seed_from(None) for key in keys})

        def prepare(index: int) -> partial[Any]:
            label = f"({index + 1} of {len(names)}) Processing {names[index]}" if self.verbose else None
            member_metadata = metadata if routed is None else dict(routed[names[index]]["fit"])
            return partial(_fit_member, members[index], X, y, member_metadata, label)

        results = run_members(prepare, len(names), len(y), self.n_jobs, on_threads=on_threads, are_alike=False)
        for member, keys in zip(results, unseeded, strict=True):
            member.set_params(**dict.fromkeys(keys))
            yield member

    def _weights(self) -> Floats | None:
        """Return the weights of the members that are not dropped."""
        if self.weights is None:
            return None
        if len(self.weights) != len(self.estimators):
            raise ValueError(
                "Number of `estimators` and weights must be equal; "
                f"got {len(self.weights)} weights, {len(self.estimators)} estimators"
            )
        weights = np.asarray(self.weights, np.float64)[[not is_dropped(member) for _, member in self.estimators]]
        if weights.ndim != 1 or not 0 < weights.sum() < np.inf:
            raise ValueError(f"The weights of the members must have a positive, finite sum. Got {self.weights!r}.")
        return weights

    def _fitted_members(self) -> list[Any]:
        if "estimators_" not in vars(self):
            check_is_fitted(self, "estimators_")
        return self.estimators_

    def _member_outputs(self, method: str, X: Any) -> Array:
        """Call `method` on each member, and stack the results along a new first axis."""
        return np.array([getattr(member, method)(X) for member in self._fitted_members()])

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted members by name, and "drop" for those left out."""
        members, names = self._fitted_members(), [name for name, is_active in self._is_active.items() if is_active]
        if len(members) < len(names):
            raise AttributeError(f"estimators_ has {len(members)} members left for the names {names}.")
        return ReadOnlyBunch(**dict.fromkeys(self._is_active, "drop") | dict(zip(names, members, strict=False)))

    def _output_names(self, input_features: Any, suffixes: Any = ("",)) -> Array:
        self._fitted_members()
        if input_features is not None:
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(input_features) != getattr(self, "n_features_in_", len(input_features)):
                raise ValueError(
                    f"input_features should have length equal to number of features ({self.n_features_in_})"
                )
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}_{name}{suffix}" for name in self._active() for suffix in suffixes], object)

    def _check_loaded(self) -> None:
        check_types(self, estimators_=list)
        require(len(self.estimators_), "it has no members")
        n_classes = count_classes(self.classes_) if is_classifier(self) else 0
        is_soft = bool(n_classes) and self.voting == "soft"
        for member in self.estimators_:
            check_member(member, classifies=bool(n_classes), n_columns=None, methods=["predict_proba"] * is_soft)
            if n_classes:
                fits = len(member.classes_) == n_classes if is_soft else lies_within(member.classes_, n_classes)
                require(fits, "a member has other classes than the ensemble")
        if "_is_active" in vars(self):  # members that were fitted elsewhere and assigned to `estimators_` lack it
            check_types(self, _is_active=dict[str, bool])
            require(sum(self._is_active.values()) <= len(self.estimators_), "a named member is missing")
        self._check_members()
        weights = self._weights()
        require(weights is None or len(weights) == len(self.estimators_), "the weights do not match the members")


def _fit_member(member: Any, X: Any, y: Array, metadata: dict[str, Any], label: str | None) -> Any:
    start = time.perf_counter()
    try:
        member.fit(X, y, **metadata)
    except TypeError as error:
        if "unexpected keyword argument 'sample_weight'" in str(error):
            raise TypeError(f"Underlying estimator {type(member).__name__} does not support sample weights.") from error
        raise
    if label:
        print(f"[Voting] {f' {label}, total={time.perf_counter() - start:6.1f}s':.>61}\n", end="")
    return member
