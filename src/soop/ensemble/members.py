"""`estimators_` for the ensembles that store their trees joined in one `FittedTrees`: forests, bagging and AdaBoost."""

from collections.abc import Iterator
from copy import copy
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from soop.estimator.inputs import check_fitted
from soop.estimator.seeds import seed_from
from soop.runtime.arrays import Ints
from soop.runtime.warning import warn_caller
from soop.tree.single import BaseDecisionTree


class Views(NamedTuple):
    estimators: list[Any]  # handed to the user, who may change it
    sources: list[Any]  # the result of `_sources` when the joined trees last matched the list


class MemberViews:
    """Creates `estimators_` on first use, and detects later changes to the list or refits of its members."""

    def _derive_members(self) -> Iterator[Any]:
        raise NotImplementedError

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members. Changing or replacing the list changes the ensemble."""
        return self._listed_members()

    @estimators_.setter
    def estimators_(self, members: list[Any]) -> None:
        self._views = Views(members, [])

    def _listed_members(self) -> list[Any]:
        check_fitted(self)
        if "_views" not in vars(self):
            members = list(self._derive_members())
            self._views = Views(members, self._sources(members))
        return self._views.estimators

    def _sources(self, members: list[Any]) -> list[Any]:
        """Return the objects that the joined trees stand for. The user has made an edit if any is replaced."""
        return [getattr(member, "_trees", None) for member in members]

    def _edited_members(self) -> list[Any] | None:
        """Return the list of members if it no longer matches the joined trees, and otherwise None."""
        if "_views" not in vars(self):
            return None
        members, sources = self._views
        current = self._sources(members)
        return None if current and len(current) == len(sources) and all(map(is_, current, sources)) else members

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


def member_seeds(random_state: Any, n_members: int) -> Ints:
    """Return a seed for each member. The first ones do not depend on `n_members`, which a warm start relies on."""
    return np.random.default_rng(seed_from(random_state)).integers(2**31 - 1, size=n_members)


def tree_members(ensemble: Any, template: BaseDecisionTree, n_outputs: int, classes: Any) -> Iterator[Any]:
    """Yield copies of an unfitted tree, each with one of the ensemble's seeds and trees. `classes` may be None."""
    shared = ["n_features_in_", "n_classes_", "_schema"] + ["feature_names_in_"] * bool(ensemble._schema)
    template.__dict__.update({name: vars(ensemble)[name] for name in shared if name in vars(ensemble)})
    template.n_outputs_ = n_outputs
    if classes is not None:
        template.classes_ = classes
    template._describe_growth()
    for index, seed in enumerate(ensemble._seeds.tolist()):
        member = copy(template)
        member.random_state, member._trees = seed, ensemble._trees.select(index, index + 1)
        yield member


def check_warm_start(ensemble: Any, earlier: Any) -> None:
    """Compare `ensemble`, whose attributes describe the new data, with `earlier`, its copy from before this fit."""
    n_kept = len(earlier)
    if ensemble.n_estimators < n_kept:
        raise ValueError(
            f"n_estimators={ensemble.n_estimators} must be larger or equal to len(estimators_)={n_kept} "
            "when warm_start==True"
        )
    for name in ("n_features_in_", "n_outputs_", "feature_names_in_", "classes_", "is_categorical_"):
        before: Any = getattr(earlier, name, None)
        now: Any = getattr(ensemble, name, None)
        if not (all(map(np.array_equal, before, now)) if isinstance(now, list) else np.array_equal(before, now)):
            raise ValueError(f"A warm start needs data like the first fit's, but {name} was {before} and is {now}.")
    if ensemble.n_estimators == n_kept:
        warn_caller("Warm-start fitting without increasing n_estimators does not fit new trees.")
