"""`soop.load`."""

import os
from pathlib import Path
from typing import Any

from soop.storage import model_file


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model file or a run's folder, from this or any earlier version of soop.

    No code from the file is run, and every shape and index in it is checked before the model can predict.

    Parameters
    ----------
    path : str or path-like
        A file from `soop.save`, or a folder from `soop train`.

    Returns
    -------
    estimator or Run
        A model that predicts as the saved one did. A folder gives a `soop.runs.Run`, which predicts too, and has the
        score, the leaderboard and the report.

    Raises
    ------
    ValueError
        If the file is truncated, damaged or in a newer format.

    Examples
    --------
    >>> import soop
    >>> from soop.tree import DecisionTreeClassifier
    >>> soop.save(DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]), "tree.soop")
    >>> soop.load("tree.soop").predict([[1]]).tolist()
    ['yes']
    """
    if not os.path.isdir(os.fspath(path)):
        return model_file.load(path)
    from soop.runs.run import open_run  # a process that serves one model does not wait for the search to load

    return open_run(Path(path))
