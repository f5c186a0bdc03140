"""Lets MLflow's autologging find soop's estimators. It patches the classes that ``all_estimators`` lists."""

import sys
from functools import wraps
from importlib import import_module
from typing import Any

import sklearn.utils
from sklearn.utils.discovery import all_estimators

from soop.lazy_imports import MIRRORED, own_names


def show_to_mlflow(*, is_on: bool) -> None:
    sklearn.utils.all_estimators = _all_estimators if is_on else all_estimators


@wraps(all_estimators, assigned=("__doc__",))
def _all_estimators(type_filter: Any = None) -> list[tuple[str, type]]:
    theirs = all_estimators(type_filter)
    # Other callers get the usual list. skops, for one, trusts everything on it.
    if not sys._getframe(1).f_globals.get("__name__", "").startswith("mlflow."):
        return theirs
    homes = {name: home for package in MIRRORED for name, home in own_names(f"soop.{package}").items()}
    return theirs + [(name, getattr(import_module(homes[name]), name)) for name, _ in theirs if name in homes]
