"""Ensembles. Each family is loaded on first use, so that one does not pay for importing the others."""

from importlib import import_module
from typing import Any

_FAMILIES = {
    "AdaBoost": "adaboost",
    "Bagging": "bagging",
    "ExtraTrees": "forests",
    "GradientBoosting": "boosting",
    "HistGradientBoosting": "boosting",
    "RandomForest": "forests",
    "Voting": "voting",
}
_HOMES = {family + kind: home for family, home in _FAMILIES.items() for kind in ("Classifier", "Regressor")}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"soop.ensemble.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'soop.ensemble' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
