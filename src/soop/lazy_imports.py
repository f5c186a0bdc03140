"""The public names of a package, which are imported on first use.

A package lists its names once, as imports in its ``__init__.pyi``, which is also what editors and type checkers read.
Importing them late keeps scikit-learn and Numba out of ``soop --help``, and matplotlib out of a fit.

A package that mirrors one of scikit-learn's also has every public name of that one. Where soop has no implementation
of its own, the name is scikit-learn's object.
"""

import ast
import sys
from collections.abc import Callable
from dis import opmap
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

MIRRORED = ("tree", "ensemble", "svm", "naive_bayes", "linear_model", "inspection")


@cache
def own_names(package: str) -> dict[str, str]:
    """Return the names that soop implements in a package, each with the module that defines it."""
    stub = ast.parse(Path(__file__).parent.joinpath(*package.split(".")[1:], "__init__.pyi").read_bytes())
    imports = [line for line in stub.body if isinstance(line, ast.ImportFrom)]
    return {alias.name: str(line.module) for line in imports for alias in line.names if alias.name != "*"}


def handed_through_names(package: str) -> dict[str, str]:
    """Return the names that a package takes from scikit-learn, each with its module there."""
    if package.removeprefix("soop.") not in MIRRORED:
        return {}
    theirs = package.replace("soop", "sklearn", 1)
    return {name: theirs for name in import_module(theirs).__all__ if name not in own_names(package)}


def public_names(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the package's ``__getattr__`` and ``__dir__``."""
    module = sys.modules[package]

    def all_names() -> list[str]:
        return sorted(own_names(package) | handed_through_names(package))

    def find(name: str) -> Any:
        if name == "__all__":
            return all_names()
        home = own_names(package).get(name)
        if home is None and not _is_private_or_submodule(package, name):
            home = handed_through_names(package).get(name)
        if home is None:
            if advice := _advice(f"{package}.{name}"):
                raise AttributeError(advice, name=None)  # with a name, Python would go on to suggest one of ours
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        found = import_module(f"{package}.{name}") if home == package else getattr(import_module(home), name)
        setattr(module, name, found)
        return found

    return find, all_names


def _is_private_or_submodule(package: str, name: str) -> bool:
    """Python looks these up as attributes all the time, and they are no reason to import scikit-learn."""
    return name.startswith("_") or PathFinder.find_spec(name, sys.modules[package].__path__) is not None


def _advice(full_name: str) -> str | None:
    """Return a message for a module such as ``soop.metrics``, which only scikit-learn has."""
    package, _, name = full_name.rpartition(".")
    if package != "soop" or _is_private_or_submodule(package, name) or name not in import_module("sklearn").__all__:
        return None
    return (
        f"soop has no {name}: it leaves that to scikit-learn, whose tools work with soop's estimators. "
        f"Use `from sklearn import {name}`."
    )


class _AdviceFinder:
    """Explains an import from soop that is about to fail.

    ``from soop import name`` drops the text of an `AttributeError`, but it then looks for a module of that name.
    """

    @staticmethod
    def find_spec(full_name: str, path: Any = None, target: Any = None) -> None:
        if advice := _advice(full_name):
            raise ModuleNotFoundError(advice)
        if full_name.startswith("soop.") and _is_unpickling():
            raise ModuleNotFoundError(
                f"This pickle needs {full_name}, so it comes from another version of soop. Open it with the version "
                "that wrote it and store it with soop.save, whose files open in every later version."
            )


def _is_unpickling() -> bool:
    """Tell whether the import under way was started by a pickle, in C from `load` or in Python from `find_class`."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("importlib._", "_frozen_importlib")):
        frame = frame.f_back
    if frame.f_code.co_code[frame.f_lasti] == opmap["IMPORT_NAME"]:  # an import statement, near some other `load`
        return False
    return frame.f_code.co_name == "find_class" or bool({"load", "loads"} & set(frame.f_code.co_names))


sys.meta_path.append(_AdviceFinder)  # last, so that it is asked only about imports that are about to fail
