"""Run a scikit-learn program on soop without changing it.

Use ``python -m soop.accel script.py`` in a shell, ``%load_ext soop.accel`` in a notebook, or `install` in Python.
"""

import sys
from collections.abc import Iterable
from typing import Any, TextIO

from soop.accel import modules, workers
from soop.lazy_imports import own_names

__all__ = ["install", "is_installed", "report", "uninstall"]


def install(packages: Iterable[str] = ()) -> None:
    """Make your program's imports from scikit-learn give soop's estimators and functions.

    This covers ``sklearn.tree``, ``ensemble``, ``svm``, ``naive_bayes``, ``linear_model`` and ``inspection``, in this
    process and in the joblib workers that it uses. Names that were imported earlier stay as they are.

    Installed libraries, scikit-learn among them, still get scikit-learn's classes, because they may subclass them or
    use their private parts.

    Parameters
    ----------
    packages : iterable of str, default=()
        Top-level names of installed packages that should get soop's estimators too.

    Examples
    --------
    >>> import soop.accel
    >>> soop.accel.install()
    >>> from sklearn.svm import SVC
    >>> SVC is soop.svm.SVC
    True
    >>> soop.accel.uninstall()
    """
    modules.set_accelerated(frozenset([packages] if isinstance(packages, str) else packages))
    workers.keep_workers_in_step()


def uninstall() -> None:
    """Undo `install`. Names that were imported in the meantime, and models that were made, remain soop's.

    Examples
    --------
    >>> import soop.accel
    >>> soop.accel.install()
    >>> soop.accel.uninstall()
    >>> from sklearn.svm import SVC
    >>> SVC.__module__.startswith("sklearn")
    True
    """
    modules.set_accelerated(None)


def is_installed() -> bool:
    """Tell whether imports from scikit-learn give soop's estimators now.

    Returns
    -------
    bool
        True between `install` and `uninstall`.

    Examples
    --------
    >>> import soop.accel
    >>> soop.accel.is_installed()
    False
    """
    return modules.accelerated_packages() is not None


def report(file: TextIO | None = None) -> None:
    """Print which of the names that your program took from scikit-learn were soop's, and which were not.

    Parameters
    ----------
    file : text file, default=None
        Where to print. None is standard output.

    Examples
    --------
    >>> import soop.accel
    >>> soop.accel.install()
    >>> from sklearn.linear_model import BayesianRidge, Ridge
    >>> soop.accel.report()
    Accelerated by soop:
      sklearn.linear_model.Ridge
    Left to scikit-learn:
      sklearn.linear_model.BayesianRidge
    >>> soop.accel.uninstall()
    """
    for title, is_ours in (("Accelerated by soop", True), ("Left to scikit-learn", False)):
        names = [
            f"\n  sklearn.{package}.{name}"
            for package, name in sorted(modules.names_used)
            if (name in own_names(f"soop.{package}")) == is_ours
        ]
        print(f"{title}:{''.join(names) or ' nothing'}", file=file or sys.stdout)


def load_ipython_extension(shell: Any) -> None:
    """IPython calls this for ``%load_ext soop.accel``."""
    install()


def unload_ipython_extension(shell: Any) -> None:
    """IPython calls this for ``%unload_ext soop.accel``."""
    uninstall()
