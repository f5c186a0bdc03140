"""The public names of a package: loaded on first use, or traced to scikit-learn if soop leaves them to it.

A package lists its names once, as imports in its `__init__.pyi`, which is also what editors and type checkers read.
Loading them late keeps scikit-learn and Numba out of `soop --help`, and matplotlib out of a fit.
"""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

_MIRRORED = (
    "soop",
    "soop.ensemble",
    "soop.inspection",
    "soop.linear_model",
    "soop.naive_bayes",
    "soop.svm",
    "soop.tree",
)


def public_names(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """The package's `__getattr__`, `__dir__` and `__all__`."""
    module = sys.modules[package]
    stub = ast.parse(Path(module.__path__[0], "__init__.pyi").read_bytes())
    homes = {
        alias.name: str(line.module) for line in stub.body if isinstance(line, ast.ImportFrom) for alias in line.names
    }

    def find(name: str) -> Any:
        if name not in homes:
            if advice := _advice(package, name):
                raise AttributeError(advice, name=None)  # with a name, Python would go on to suggest one of ours
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        is_module = homes[name] == package
        found = import_module(f"{package}.{name}") if is_module else getattr(import_module(homes[name]), name)
        setattr(module, name, found)
        return found

    return find, lambda: sorted(homes), sorted(homes)


def _advice(package: str, name: str) -> str | None:
    if package not in _MIRRORED or name.startswith("_") or PathFinder.find_spec(name, sys.modules[package].__path__):
        return None
    theirs = package.replace("soop", "sklearn", 1)
    if name not in import_module(theirs).__all__:
        return None
    return (
        f"{package} has no {name}: soop leaves it to scikit-learn, whose tools work with soop's estimators. "
        f"Use `from {theirs} import {name}`."
    )


class _Signpost:
    """`from package import name` drops the text of an `AttributeError`, but it also seeks a module of that name."""

    @staticmethod
    def find_spec(full_name: str, path: Any = None, target: Any = None) -> None:
        package, _, name = full_name.rpartition(".")
        if advice := _advice(package, name):
            raise ModuleNotFoundError(advice)


sys.meta_path.append(_Signpost)  # last, so it is asked only about imports that are about to fail
