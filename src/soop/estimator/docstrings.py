"""Numpydoc entries that several docstrings share, written once and shown whole by ``help()``."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented")

COMMON_ENTRIES = """
X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
    The input rows.
sample_weight : array-like of shape (n_samples,), default=None
    A non-negative weight for each row. None gives every row a weight of 1.
n_jobs : int, default=None
    The number of threads. None and -1 use every core that the process may use, and -2 all but one. The result does
    not depend on it.
classes_ : ndarray of shape (n_classes,)
    The class labels, sorted.
n_features_in_ : int
    The number of columns seen by `fit`.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The column names seen by `fit`. It is defined only if they were all strings.
"""

_PLACEHOLDER = re.compile(r"^( *)\$(\w+)$", re.MULTILINE)


def shared_docs(*blocks: str) -> Callable[[Documented], Documented]:
    """Replace each line ``$name`` of a docstring by the numpydoc entry of that name.

    Parameters
    ----------
    *blocks : str
        Numpydoc entries, each a line ``name : type`` above its indented description. They are searched from last to
        first, and `COMMON_ENTRIES` after them.

    Returns
    -------
    callable
        A decorator for a class or a function.
    """

    def fill(documented: Documented) -> Documented:
        if documented.__doc__:  # `python -OO` removes docstrings
            entries = {name: entry for block in (COMMON_ENTRIES, *blocks) for name, entry in _entries(block).items()}
            documented.__doc__ = _PLACEHOLDER.sub(
                lambda line: textwrap.indent(entries[line[2]], line[1]), inspect.cleandoc(documented.__doc__)
            )
        return documented

    return fill


def _entries(block: str) -> dict[str, str]:
    return {entry.partition(" ")[0]: entry.rstrip() for entry in re.split(r"\n(?=\w)", textwrap.dedent(block).strip())}
