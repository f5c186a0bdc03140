"""The base of voting and stacking, whose members are given as (name, estimator) pairs."""

from typing import Any, NoReturn, Self

from sklearn.base import (
    MetaEstimatorMixin,
    is_classifier,
    is_regressor,
)
from sklearn.utils import Bunch, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.validation import check_is_fitted

from soop.ensemble.delegation import is_routing
from soop.estimator.base import Estimator


class ReadOnlyBunch(Bunch):
    """A view that refuses edits, which would have no effect on the ensemble."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("named_estimators_ is read-only. To change the fitted members, edit estimators_.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return Bunch, (), None, None, iter(self.items())


class NamedMembers(MetaEstimatorMixin, Estimator):
    """Each name in `estimators` is also a parameter, and the value "drop" leaves its member out."""

    estimators: Any

    def _pairs(self) -> list[tuple[str, Any]]:
        """Return no pairs if `estimators` is malformed, since only `fit` may complain about a parameter."""
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else ()
        is_valid = all(isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str) for pair in pairs)
        return [tuple(pair) for pair in pairs] if is_valid else []

    def _active(self) -> dict[str, Any]:
        return {name: member for name, member in self._pairs() if not is_dropped(member)}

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
        self._check_kinds()

    def _check_kinds(self) -> None:
        kind, is_kind = ("classifier", is_classifier) if is_classifier(self) else ("regressor", is_regressor)
        for name, member in self._active().items():
            if not (hasattr(member, "__sklearn_tags__") and is_kind(member)):
                raise ValueError(f"The estimator {type(member).__name__} should be a {kind}, to serve as {name!r}.")

    def _routed(self, metadata: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the part of the metadata of `fit` that each member gets."""
        routed = process_routing(self, "fit", **metadata) if is_routing() else None
        return [metadata if routed is None else dict(routed[name]["fit"]) for name in self._active()]

    def _keep_members(self, members: list[Any]) -> None:
        """Store the fitted members. They have checked `X`, so what is known of its columns comes from them."""
        self.estimators_ = members
        self._is_active = {name: not is_dropped(member) for name, member in self._pairs()}
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if known := [getattr(member, name) for member in members if hasattr(member, name)]:
                setattr(self, name, known[0])

    def _fitted_members(self) -> list[Any]:
        if "estimators_" not in vars(self):
            check_is_fitted(self, "estimators_")
        return self.estimators_

    @property
    def named_estimators_(self) -> Bunch:
        """The fitted members by name, and "drop" for those left out."""
        members, names = self._fitted_members(), [name for name, is_active in self._is_active.items() if is_active]
        if len(members) < len(names):
            raise AttributeError(f"estimators_ has {len(members)} members left for the names {names}.")
        return ReadOnlyBunch(**dict.fromkeys(self._is_active, "drop") | dict(zip(names, members, strict=False)))

    @property
    def named_estimators(self) -> Bunch:
        """The unfitted members by name."""
        return Bunch(**dict(self.estimators))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add each member under its name, and its parameters as ``name__parameter``.

        Returns
        -------
        params : dict
            The values by name.
        """
        parameters = super().get_params(deep=deep)
        if not deep:
            return parameters
        for name, member in self._pairs():
            nested = member.get_params() if hasattr(member, "get_params") and not isinstance(member, type) else {}
            parameters |= {name: member} | {f"{name}__{key}": value for key, value in nested.items()}
        return parameters

    def set_params(self, **params: Any) -> Self:
        """Set parameters: first the list `estimators`, then members by name, and then the members' own parameters.

        Parameters
        ----------
        **params : dict
            Any of the names that `get_params` returns, with their new values.

        Returns
        -------
        self : object
            The estimator.
        """
        self.estimators = params.pop("estimators", self.estimators)
        if any(name in params for name, _ in self._pairs()):
            self.estimators = [(name, params.pop(name, member)) for name, member in self._pairs()]
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe the metadata routing: the metadata of `fit` goes to the members that request it.

        Returns
        -------
        routing : MetadataRouter
            The routing of this estimator.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return MetadataRouter(owner=self).add(method_mapping=mapping, **self._active())

    def __sklearn_tags__(self) -> Any:
        tags, members = super().__sklearn_tags__(), self._active().values()
        if all(hasattr(member, "__sklearn_tags__") and not isinstance(member, type) for member in members):
            accepted = [get_tags(member).input_tags for member in members]
            tags.input_tags.allow_nan = all(inputs.allow_nan for inputs in accepted)
            tags.input_tags.sparse = all(inputs.sparse for inputs in accepted)
        return tags


def is_dropped(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"


def fit_named(member: Any, X: Any, y: Any, metadata: dict[str, Any]) -> Any:
    """Fit one of several members, and say which it is if it takes no sample weights."""
    try:
        member.fit(X, y, **metadata)
    except TypeError as error:
        if "unexpected keyword argument 'sample_weight'" in str(error):
            raise TypeError(f"Underlying estimator {type(member).__name__} does not support sample weights.") from error
        raise
    return member
