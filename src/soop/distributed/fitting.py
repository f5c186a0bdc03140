"""Chooses the distributed fit that suits an estimator."""

from importlib import import_module
from typing import Any

from soop.distributed.cluster import current_client

# By the module of the estimator's class, so that only the learner at hand is imported.
_FIT_FUNCTIONS = {
    "soop.ensemble.boosting.histogram": ("boosting", "fit_booster"),
    "soop.naive_bayes": ("bayes", "fit_bayes"),
    "soop.ensemble.forest": ("members", "fit_members"),
    "soop.ensemble.bagging": ("members", "fit_members"),
    "soop.auto": ("search", "fit_search"),
}


def fit_on_cluster(estimator: Any, X: Any, y: Any, sample_weight: Any, **fit_params: Any) -> None:
    # The class that defines `fit` must be soop's: a subclass's own would be passed over.
    kinds = type(estimator).__mro__
    is_ours = next((kind.__module__ for kind in kinds if "fit" in vars(kind)), "").startswith("soop.")
    for home, (module, function) in _FIT_FUNCTIONS.items():
        if is_ours and any(kind.__module__.startswith(home) for kind in kinds):
            fit = getattr(import_module(f"soop.distributed.{module}"), function)
            fit(estimator, current_client(), X, y, sample_weight, **fit_params)
            return
    raise TypeError(
        f"{type(estimator).__module__}.{type(estimator).__name__} cannot be fitted on a cluster. soop's histogram "
        "boosters, naive Bayes, forests, bagging, AutoClassifier and AutoRegressor can, unless a subclass "
        "replaces their fit. Fit it on one machine; soop.distributed.predict takes any fitted model."
    )
