"""Votes and averages over named estimators of any kind."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MetaEstimatorMixin,
    RegressorMixin,
    TransformerMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import Bunch, get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from soop.ensemble.delegation import is_routing, is_thread_safe, refuse_without_routing, run_members, seed_parameters
from soop.estimator.fitting import fitting
from soop.estimator.parameters import ARRAY, FLAG, JOBS, NONE, VERBOSITY, Rule, instance_of, keep_parameters, one_of
from soop.estimator.seeds import seed_from
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.storage.checks import check_member, check_types, count_classes, lies_within, require

_RULES = {"estimators": instance_of(list, "a list"), "weights": ARRAY | NONE, "n_jobs": JOBS, "verbose": VERBOSITY}


class NamedMembers(MetaEstimatorMixin, BaseEstimator):
    """`estimators` lists (name, estimator) pairs. Each name is a parameter too, and "drop" leaves its member out."""

    _rules: ClassVar[dict[str, Rule]]
    estimators: Any

    def _pairs(self) -> list[tuple[str, Any]]:
        """None at all if `estimators` is malformed: only `fit` may complain about a parameter."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else ()
        is_valid = all(isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str) for pair in pairs)
        return [tuple(pair) for pair in pairs] if is_valid else []

    def _active(self) -> dict[str, Any]:
        return {name: member for name, member in self._pairs() if not _is_dropped(member)}

    def _check_members(self) -> None:
        names = [name for name, _ in self._pairs()]
        if not names:
            raise ValueError(
                "Invalid 'estimators' attribute, 'estimators' should be a non-empty list of (name, estimator) pairs."
            )
        if len(set(names)) < len(names):
            raise ValueError(f"Names provided are not unique: {names}")
        if taken := sorted(self._rules.keys() & names):
            raise ValueError(f"Estimator names conflict with constructor arguments: {taken}")
        if nested := [name for name in names if "__" in name]:
            raise ValueError(f"Estimator names must not contain __: got {nested}")
        if not self._active():
            raise ValueError("All estimators are dropped. At least one is required.")
        kind, is_kind = ("classifier", is_classifier) if is_classifier(self) else ("regressor", is_regressor)
        for name, member in self._active().items():
            if not (hasattr(member, "__sklearn_tags__") and is_kind(member)):
                raise ValueError(f"The estimator {type(member).__name__} should be a {kind}, to serve as {name!r}.")

    @property
    def named_estimators(self) -> Bunch:
        return Bunch(**dict(self.estimators))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters = super().get_params(deep=deep)
        for name, member in self._pairs() if deep else ():
            nested = member.get_params() if hasattr(member, "get_params") and not isinstance(member, type) else {}
            parameters |= {name: member} | {f"{name}__{key}": value for key, value in nested.items()}
        return parameters

    def set_params(self, **params: Any) -> Self:
        """Sets the list first, then replaces members by name, and then sets their parameters."""
        self.estimators = params.pop("estimators", self.estimators)
        if any(name in params for name, _ in self._pairs()):
            self.estimators = [(name, params.pop(name, member)) for name, member in self._pairs()]
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Passes the metadata of `fit` on to the members."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return MetadataRouter(owner=self).add(method_mapping=mapping, **self._active())

    def __sklearn_tags__(self) -> Any:
        tags, members = super().__sklearn_tags__(), self._active().values()
        if all(hasattr(member, "__sklearn_tags__") and not isinstance(member, type) for member in members):
            accepted = [get_tags(member).input_tags for member in members]
            tags.input_tags.allow_nan = all(inputs.allow_nan for inputs in accepted)
            tags.input_tags.sparse = all(inputs.sparse for inputs in accepted)
        return tags


def _is_dropped(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"


class BaseVoting(TransformerMixin, NamedMembers):
    __metadata_request__fit: ClassVar = {"sample_weight": UNUSED}

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit a clone of each member. `X` reaches them as it is, so it may be anything that they all take."""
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
        self._is_active = {name: not _is_dropped(member) for name, member in self._pairs()}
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
        # Threads would reach NumPy's global generator in any order, so its draws are made here.
        unseeded = [
            [key for key, seed in seed_parameters(one).items() if seed is None and on_threads] for one in members
        ]
        for member, keys in zip(members, unseeded, strict=True):
            member.set_params(**{key: seed_from(None) for key in keys})

        def prepare(index: int) -> partial[Any]:
            label = f"({index + 1} of {len(names)}) Processing {names[index]}" if self.verbose else None
            own = metadata if routed is None else dict(routed[names[index]]["fit"])
            return partial(_fit_member, members[index], X, y, own, label)

        results = run_members(prepare, len(names), len(y), self.n_jobs, on_threads=on_threads, are_alike=False)
        for member, keys in zip(results, unseeded, strict=True):
            member.set_params(**dict.fromkeys(keys))
            yield member

    def _weights(self) -> Floats | None:
        """Of the members that are not dropped. They are read at each prediction, so tuning them needs no new fit."""
        if self.weights is None:
            return None
        if len(self.weights) != len(self.estimators):
            raise ValueError(
                "Number of `estimators` and weights must be equal; "
                f"got {len(self.weights)} weights, {len(self.estimators)} estimators"
            )
        weights = np.asarray(self.weights, np.float64)[[not _is_dropped(member) for _, member in self.estimators]]
        if weights.ndim != 1 or not 0 < weights.sum() < np.inf:
            raise ValueError(f"The weights of the members must have a positive, finite sum. Got {self.weights!r}.")
        return weights

    def _fitted_members(self) -> list[Any]:
        if "estimators_" not in vars(self):
            check_is_fitted(self, "estimators_")
        return self.estimators_

    def _ask(self, method: str, X: Any) -> Array:
        """`[member, row, ...]`."""
        return np.array([getattr(member, method)(X) for member in self._fitted_members()])

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted members by name, and "drop" for those left out."""
        members = iter(self._fitted_members())
        return Bunch(**{name: next(members) if is_active else "drop" for name, is_active in self._is_active.items()})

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


def _is_soft(ensemble: "VotingClassifier") -> bool:
    if ensemble.voting == "hard":
        raise AttributeError("predict_proba is not available when voting='hard'")
    return True


class VotingClassifier(ClassifierMixin, BaseVoting):
    """A weighted majority of named classifiers or, with `voting="soft"`, the weighted mean of their probabilities.

    The parameters and attributes are scikit-learn's. Members know the classes by their places in `classes_`.

    >>> from soop.tree import DecisionTreeClassifier as Tree
    >>> VotingClassifier([("a", Tree()), ("b", Tree())]).fit([[0], [1]], ["no", "yes"]).transform([[1]]).tolist()
    [[1, 1]]
    """

    _rules: ClassVar = _RULES | {"voting": one_of("hard", "soft"), "flatten_transform": FLAG}

    def __init__(
        self,
        estimators: Any,
        *,
        voting: str = "hard",
        weights: Any = None,
        n_jobs: int | None = None,
        flatten_transform: bool = True,
        verbose: bool = False,
    ) -> None:
        keep_parameters(self, locals())

    def _read_target(self, y: Any, n_rows: int) -> Array:
        if np.ndim(y) == 2 and y.shape[1] > 1:
            raise NotImplementedError("VotingClassifier only supports binary or multiclass classification.")
        self.classes_, labels = encode_classes(target_array(self, y, n_rows))
        return labels.astype(np.int64)

    @property
    def le_(self) -> LabelEncoder:
        """Translates between the labels and the numbers that the members use."""
        encoder = LabelEncoder()
        encoder.classes_ = self.classes_
        return encoder

    @le_.setter
    def le_(self, encoder: LabelEncoder) -> None:
        self.classes_ = encoder.classes_

    def predict(self, X: Any) -> Array:
        """The class with the most votes or the highest mean probability. A tie goes to the first in `classes_`."""
        scores = self.predict_proba(X) if self.voting == "soft" else self._votes(X)
        return self.classes_.take(scores.argmax(axis=1))

    def _votes(self, X: Any) -> FloatTable:
        choices, weights = self._ask("predict", X).astype(np.intp), self._weights()
        votes, rows = np.zeros((choices.shape[1], len(self.classes_))), np.arange(choices.shape[1])
        for chosen, weight in zip(choices, np.ones(len(choices)) if weights is None else weights, strict=True):
            votes[rows, chosen.ravel()] += weight
        return votes

    @available_if(_is_soft)
    def predict_proba(self, X: Any) -> FloatTable:
        """The weighted mean of the members' probabilities."""
        return np.average(self._ask("predict_proba", X), axis=0, weights=self._weights())

    def transform(self, X: Any) -> Array:
        """Each member's class number or, for a soft vote, its probabilities: side by side if `flatten_transform`."""
        if self.voting == "hard":
            return self._ask("predict", X).T
        shares = self._ask("predict_proba", X)
        return np.hstack(list(shares)) if self.flatten_transform else shares

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns of `transform`."""
        self._fitted_members()
        if self.voting == "hard":
            return self._output_names(input_features)
        if not self.flatten_transform:
            raise ValueError(
                "get_feature_names_out is not supported when `voting='soft'` and `flatten_transform=False`"
            )
        return self._output_names(input_features, range(len(self.classes_)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


class VotingRegressor(RegressorMixin, BaseVoting):
    """The weighted mean of named regressors. The parameters and attributes are scikit-learn's."""

    _rules: ClassVar = _RULES

    def __init__(
        self, estimators: Any, *, weights: Any = None, n_jobs: int | None = None, verbose: bool = False
    ) -> None:
        keep_parameters(self, locals())

    def _read_target(self, y: Any, n_rows: int) -> Array:
        return regression_target(self, y, n_rows)

    def predict(self, X: Any) -> Floats:
        """The weighted mean of the members' predictions."""
        return np.average(self._ask("predict", X), axis=0, weights=self._weights())

    def transform(self, X: Any) -> FloatTable:
        """A column of predictions for each member."""
        return self._ask("predict", X).T

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns of `transform`."""
        return self._output_names(input_features)
