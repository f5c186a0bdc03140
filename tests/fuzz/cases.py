"""Finds the checks in this package. Each builds one small random case from a generator, and asserts."""

import pkgutil
import zlib
from importlib import import_module
from pathlib import Path

import numpy as np


def find_checks():
    modules = [found.name for found in pkgutil.iter_modules([str(Path(__file__).parent)])]
    return {
        f"{module}.{name}": check
        for module in modules
        if not module.startswith(("_", "test_"))
        for name, check in vars(import_module(f"tests.fuzz.{module}")).items()
        if name.startswith("check_") and check.__module__ == f"tests.fuzz.{module}"
    }


def generator(name, seed):
    return np.random.default_rng([zlib.crc32(name.encode()), seed])
