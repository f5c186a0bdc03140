"""Decision trees, and ways to show one."""

from importlib import import_module
from typing import Any

from soop.tree.single import (
    BaseDecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

# Loaded on first use, so that fitting a tree does not import matplotlib.
_HOMES = {"export_graphviz": "soop.tree.export", "export_text": "soop.tree.export", "plot_tree": "soop.plot.tree"}

__all__ = [
    "BaseDecisionTree",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreeClassifier",
    "ExtraTreeRegressor",
]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'soop.tree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
