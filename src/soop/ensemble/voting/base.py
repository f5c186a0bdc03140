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
from sklearn.utils.metadata_routing import UNUSED

from soop.ensemble.delegation import draw_missing_seeds, is_thread_safe, refuse_without_routing, run_members
from soop.ensemble.docstrings import ENSEMBLE_ENTRIES, VOTING_ENTRIES
from soop.ensemble.named import NamedMembers, fit_named, is_dropped
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.inputs import input_names
from soop.estimator.parameters import (
    ARRAY,
    JOBS,
    NONE,
    VERBOSITY,
    instance_of,
    parameter,
    with_parameters,
)
from soop.runtime.arrays import Array, Floats
from soop.storage.checks import check_member, check_types, count_classes, lies_within, require

documented = shared_docs(ENSEMBLE_ENTRIES, VOTING_ENTRIES)


@with_parameters
class BaseVoting(TransformerMixin, NamedMembers):
    estimators: Any = parameter(instance_of(list, "a list"), kw_only=False)
    weights: Any = parameter(ARRAY | NONE, default=None)
    n_jobs: int | None = parameter(JOBS, default=None)
    verbose: bool = parameter(VERBOSITY, default=False)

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
        self._keep_members(list(self._fit_members(X, y, fit_params)))
        return self

    def _read_target(self, y: Any, n_rows: int) -> Array:
        raise NotImplementedError

    def _fit_members(self, X: Any, y: Array, metadata: dict[str, Any]) -> Iterator[Any]:
        names, members = list(self._active()), [clone(member) for member in self._active().values()]
        routed, on_threads = self._routed(metadata), all(map(is_thread_safe, members))
        unseeded = [draw_missing_seeds(member) if on_threads else [] for member in members]

        def prepare(index: int) -> partial[Any]:
            label = f"({index + 1} of {len(names)}) Processing {names[index]}" if self.verbose else None
            return partial(_fit_member, members[index], X, y, routed[index], label)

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

    def _member_outputs(self, method: str, X: Any) -> Array:
        """Call `method` on each member, and stack the results along a new first axis."""
        return np.array([getattr(member, method)(X) for member in self._fitted_members()])

    def _output_names(self, input_features: Any, suffixes: Any = ("",)) -> Array:
        self._fitted_members()
        input_names(self, input_features)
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
    fit_named(member, X, y, metadata)
    if label:
        print(f"[Voting] {f' {label}, total={time.perf_counter() - start:6.1f}s':.>61}\n", end="")
    return member
