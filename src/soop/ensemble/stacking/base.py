"""Stacked generalisation (Wolpert, "Stacked generalization", 1992).

Each member predicts every training row from a fit on the other folds. Side by side, those predictions form a table of
shape (n_rows, n_outputs of all members), on which the final estimator is fitted. New rows are predicted by members
that were fitted on all rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse
from sklearn.base import TransformerMixin, clone, is_classifier
from sklearn.model_selection import check_cv, cross_val_predict
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import (
    UNUSED,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import check_consistent_length, check_is_fitted, has_fit_parameter

from soop.columns.frames import is_frame
from soop.columns.schema import needs_schema
from soop.ensemble.delegation import draw_missing_seeds, is_routing, is_thread_safe, refuse_without_routing, run_members
from soop.ensemble.docstrings import ENSEMBLE_ENTRIES, STACKING_ENTRIES, VOTING_ENTRIES
from soop.ensemble.named import NamedMembers, fit_named
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.inputs import input_names
from soop.estimator.parameters import (
    FLAG,
    JOBS,
    NONE,
    VERBOSITY,
    Rule,
    has_methods,
    instance_of,
    one_of,
    parameter,
    whole,
    with_parameters,
)
from soop.estimator.weights import row_weights
from soop.runtime.arrays import Array, Floats
from soop.runtime.progress import progress_bar
from soop.storage.checks import check_member, check_types, require

_SPLITS = Rule(lambda value: np.iterable(value) and not isinstance(value, str), "an iterable of splits")
_FOLDS = whole(2) | has_methods("split", "get_n_splits") | _SPLITS | one_of("prefit") | NONE
STACK_METHODS = ("predict_proba", "decision_function", "predict")
documented = shared_docs(ENSEMBLE_ENTRIES, VOTING_ENTRIES, STACKING_ENTRIES)


def final_has(method: str) -> Callable[["BaseStacking"], bool]:
    """Return a condition for `available_if`. Its `AttributeError` names the estimator that lacks the method."""
    return lambda stack: getattr(stack._final(), method) is not None


@with_parameters
class BaseStacking(TransformerMixin, NamedMembers):
    estimators: Any = parameter(instance_of(list, "a list"), kw_only=False)
    final_estimator: Any = parameter(has_methods("fit") | NONE, default=None, kw_only=False)
    cv: Any = parameter(_FOLDS, default=None)
    n_jobs: int | None = parameter(JOBS, default=None)
    passthrough: bool = parameter(FLAG, default=False)
    verbose: int = parameter(VERBOSITY, default=0)

    __metadata_request__fit: ClassVar = {"sample_weight": UNUSED}

    def _read_target(self, y: Any, n_rows: int) -> Array:
        raise NotImplementedError

    def _default_final(self, stacked: Any = None, y: Array | None = None, weights: Floats | None = None) -> Any:
        """Return the estimator that ``final_estimator=None`` stands for. It may depend on its training data."""
        raise NotImplementedError

    def _final(self) -> Any:
        final = vars(self).get("final_estimator_", self.final_estimator)
        return self._default_final() if final is None else final

    @fitting
    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the members, and then the final estimator on their predictions for held-out rows.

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
        self._check_final()
        y = y if y is None or sparse.issparse(y) else np.asarray(y)
        if np.size(y) == 0:
            raise ValueError(f"Found y with 0 samples, while {type(self).__name__} needs at least one.")
        y = self._read_target(y, next(iter(np.shape(y)), 0))
        check_consistent_length(X, y)
        if (weights := row_weights(sample_weight, len(y))) is not None:
            fit_params["sample_weight"] = weights

        self.stack_method_ = self._stack_methods()
        if isinstance(self.cv, str):
            members = list(self._active().values())
            for member in members:
                check_is_fitted(member)
            outputs = [getattr(member, method)(X) for member, method in zip(members, self.stack_method_, strict=True)]
        else:
            members, outputs = self._cross_fit(X, y, fit_params)
        self._keep_members(members)
        blocks = list(map(self._as_columns, outputs, self.stack_method_))
        self._widths = [block.shape[1] for block in blocks]
        self._passes_frames = self.passthrough and is_frame(X) and needs_schema(X, "from_dtype")

        stacked = self._stacked(blocks, X)
        is_default = self.final_estimator is None
        final = self._default_final(stacked, y, weights) if is_default else clone(self.final_estimator)
        taken = [name for name in fit_params if name == "sample_weight" or has_fit_parameter(final, name)]
        self.final_estimator_ = fit_named(final, stacked, y, {name: fit_params[name] for name in taken})
        return self

    def _check_final(self) -> None:
        kind, final = get_tags(self).estimator_type, self.final_estimator
        if final is not None and not (hasattr(final, "__sklearn_tags__") and get_tags(final).estimator_type == kind):
            raise ValueError(f"'final_estimator' parameter should be a {kind}. Got {final!r}")

    def _stack_methods(self) -> list[str]:
        asked, methods = getattr(self, "stack_method", "predict"), []
        for name, member in self._active().items():
            found = [method for method in STACK_METHODS if asked in (method, "auto") and hasattr(member, method)]
            if not found:
                wanted = " or ".join(STACK_METHODS) if asked == "auto" else asked
                raise ValueError(f"Underlying estimator {name} does not implement the method {wanted}.")
            methods.append(found[0])
        return methods

    def _cross_fit(self, X: Any, y: Array, metadata: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        """Return the members fitted on all rows, and each one's predictions for the rows held out of its folds."""
        members, routed = [clone(member) for member in self._active().values()], self._routed(metadata)
        on_threads = all(map(is_thread_safe, members))
        unseeded = [draw_missing_seeds(member) if on_threads else [] for member in members]
        # The folds are listed once, so that a splitter without a seed gives every member the same ones.
        splits = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y))

        def fit_on_all_rows(index: int) -> partial[Any]:
            return partial(fit_named, clone(members[index]), X, y, routed[index])

        def predict_held_out(index: int) -> partial[Any]:
            # cross_val_predict does its own routing, so it needs the metadata under the user's names.
            names = get_routing_for_object(members[index]).consumes("fit", metadata) if is_routing() else metadata
            options = {"method": self.stack_method_[index], "params": {name: metadata[name] for name in names}}
            n_jobs = None if on_threads else self.n_jobs
            return partial(cross_val_predict, members[index], X, y, cv=splits, n_jobs=n_jobs, **options)

        with progress_bar(type(self).__name__, 2 * len(members), "step", shown=bool(self.verbose)) as advance:
            run = partial(run_members, on_threads=on_threads, are_alike=False, advance=advance)
            fitted = list(run(fit_on_all_rows, len(members), len(y), self.n_jobs))
            outputs = list(run(predict_held_out, len(members), len(y), self.n_jobs))
        for member, names in zip(fitted, unseeded, strict=True):
            member.set_params(**dict.fromkeys(names))
        return fitted, outputs

    def _as_columns(self, output: Any, method: str) -> Array:
        """Of two probabilities only the second is kept, since the first adds nothing."""
        if isinstance(output, list):  # the probabilities for each of several outputs
            return np.hstack([probabilities[:, 1:] for probabilities in output])
        columns = np.asarray(output).reshape(len(output), -1)
        is_two_class = method == "predict_proba" and isinstance(self.classes_, np.ndarray) and len(self.classes_) == 2
        return columns[:, 1:] if is_two_class else columns

    def _stacked(self, blocks: list[Array], X: Any) -> Any:
        predictions = np.hstack(blocks)
        if not self.passthrough:
            return predictions
        if sparse.issparse(X):
            return sparse.hstack([predictions, X], format=X.format)
        if not (self._passes_frames and is_frame(X)):
            return np.hstack([predictions, np.asarray(X, object if self._passes_frames else None)])
        names = self._prediction_names()
        if clashes := sorted(set(names) & set(X.columns)):
            raise ValueError(f"X has the columns {clashes}, whose names the members' predictions need. Rename them.")
        columns = dict(zip(names, predictions.T, strict=True))
        if is_pandas_dataframe(X):
            return X.rename(columns=str).assign(**columns)[[*names, *map(str, X.columns)]]
        return type(X)(columns).hstack(X)

    def _prediction_names(self) -> list[str]:
        prefix, names = type(self).__name__.lower(), [name for name, is_active in self._is_active.items() if is_active]
        return [
            f"{prefix}_{name}{column if width > 1 else ''}"
            for name, width in zip(names, self._widths, strict=True)
            for column in range(width)
        ]

    def _final_input(self, X: Any) -> Any:
        """`transform` without the conversion that `set_output` may ask for, which `fit` did not make either."""
        members = self._fitted_members()
        if len(members) != len(self.stack_method_):
            raise ValueError(f"The final estimator needs {len(self.stack_method_)} members in estimators_.")
        pairs = zip(members, self.stack_method_, strict=True)
        return self._stacked([self._as_columns(getattr(member, method)(X), method) for member, method in pairs], X)

    def _predict(self, X: Any, metadata: dict[str, Any]) -> Any:
        if metadata and is_routing():
            metadata = process_routing(self, "predict", **metadata)["final_estimator_"]["predict"]
        stacked = self._final_input(X)
        return self.final_estimator_.predict(stacked, **metadata)

    @documented
    def transform(self, X: Any) -> Any:
        """Return the table that the final estimator gets.

        Parameters
        ----------
        $X

        Returns
        -------
        stacked : {ndarray, sparse matrix, data frame} of shape (n_samples, n_columns)
            The predictions of each member, and with `passthrough` the columns of `X`.
        """
        return self._final_input(X)

    @documented
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns, which must agree with those seen by `fit`.

        Returns
        -------
        names : ndarray of str
            The class's name in lower case and a member's name, numbered if the member gives several columns. With
            `passthrough`, the names of the input columns follow.
        """
        self._fitted_members()
        inputs = input_names(self, input_features)
        if not self.passthrough:
            inputs = []
        elif inputs is None:
            inputs = [f"x{column}" for column in range(self.n_features_in_)]
        return np.array([*self._prediction_names(), *inputs], object)

    def get_metadata_routing(self) -> MetadataRouter:
        """Describe the metadata routing: that of `fit` goes to the members, and that of `predict` to the final one.

        Returns
        -------
        routing : MetadataRouter
            The routing of this estimator.
        """
        mapping = MethodMapping().add(caller="predict", callee="predict")
        return super().get_metadata_routing().add(final_estimator_=self._final(), method_mapping=mapping)

    def _check_loaded(self) -> None:
        check_types(self, estimators_=list, stack_method_=list[str], _widths=list[int])
        check_types(self, _is_active=dict[str, bool], _passes_frames=bool, final_estimator_=Any)
        sizes = {len(self.estimators_), len(self.stack_method_), len(self._widths), sum(self._is_active.values())}
        require(len(sizes) == 1 and self.estimators_, "the members do not match their methods and names")
        for member, method in zip(self.estimators_, self.stack_method_, strict=True):
            require(method in STACK_METHODS, "a member's method is not one of prediction")
            classifies = is_classifier(self) and hasattr(member, "classes_")
            check_member(member, classifies=classifies, n_columns=None, methods=[method])
        require(min(self._widths) >= 0, "a member has a negative number of columns")
        n_columns = sum(self._widths) + (self.n_features_in_ if self.passthrough else 0)
        check_member(self.final_estimator_, classifies=is_classifier(self), n_columns=n_columns)
        self._check_members()

    def __sklearn_tags__(self) -> Any:
        tags, final = super().__sklearn_tags__(), self._final()
        tags.transformer_tags.preserves_dtype = []
        if self.passthrough and hasattr(final, "__sklearn_tags__") and not isinstance(final, type):
            tags.input_tags.allow_nan &= get_tags(final).input_tags.allow_nan
            tags.input_tags.sparse &= get_tags(final).input_tags.sparse
        return tags
