"""Makes scikit-learn's public modules answer according to who asks.

Rebinding their names would also reach scikit-learn's own code and other libraries, which import the same names, often
late, and depend on the real classes. So the modules keep their contents, and only a lookup from the user's code is
redirected to soop.
"""

import dis
import site
import sys
import sysconfig
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from soop.accel.discovery import show_to_mlflow
from soop.lazy_imports import MIRRORED

names_used: set[tuple[str, str]] = set()  # the package and the name of each lookup from the user's code
_packages: frozenset[str] | None = None


def accelerated_packages() -> frozenset[str] | None:
    """Return the installed packages that count as the user's code, or None if acceleration is off."""
    return _packages


def set_accelerated(packages: frozenset[str] | None) -> None:
    global _packages
    if (packages is None) != (_packages is None):
        for package in MIRRORED:
            import_module(f"sklearn.{package}").__class__ = ModuleType if packages is None else _AcceleratedModule
        show_to_mlflow(is_on=packages is not None)
        if packages is not None:
            names_used.clear()
    _packages = packages


class _AcceleratedModule(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        original = super().__getattribute__(name)
        if name.startswith("_") or name not in self.__all__ or not _is_users(caller := sys._getframe(1)):
            return original
        if original.__module__ == self.__name__ and _may_be_pickling(caller):
            return original
        package = self.__name__.removeprefix("sklearn.")
        names_used.add((package, name))
        return getattr(import_module(f"soop.{package}"), name)


def _is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    if package == "__main__" or package in (_packages or ()):
        return True
    return package not in ("sklearn", "soop") and not _is_installed(frame.f_code.co_filename)


@cache
def _is_installed(filename: str) -> bool:
    # Not all of `site.getsitepackages()`: on Windows that includes the environment's root.
    folders = [*map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), site.getusersitepackages()]
    path = Path(filename)
    is_in_site = bool({"site-packages", "dist-packages"} & set(path.parts))
    return filename.startswith("<frozen") or is_in_site or any(map(path.is_relative_to, folders))


def _may_be_pickling(frame: FrameType) -> bool:
    """Tell whether the lookup may come from ``pickle.load`` or ``pickle.dump``, called by this frame.

    pickle finds a class under the module that defines it, which for naive Bayes is the public one. It is written in
    C and has no frame of its own, and it must get the class that the pickle names.
    """
    operation = dis.opname[frame.f_code.co_code[frame.f_lasti]]
    is_call = "CALL" in operation and "INTRINSIC" not in operation  # `import *` is an intrinsic from Python 3.12
    return is_call and bool({"load", "loads", "dump", "dumps"} & set(frame.f_code.co_names))
