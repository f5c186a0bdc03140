"""Classical supervised learning on tables, with scikit-learn's API."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on first use, so that `soop --help` imports neither scikit-learn nor Numba.
_HOMES = {
    "AutoClassifier": "soop.auto",
    "AutoRegressor": "soop.auto",
    "load": "soop.storage.model_file",
    "read_table": "soop.tables",
    "save": "soop.storage.model_file",
}
_MODULES = ("ensemble", "inspection", "linear_model", "naive_bayes", "plot", "svm", "tree")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"soop.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'soop' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
