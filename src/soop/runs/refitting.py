"""`soop.refit`."""

from typing import Any

from soop.estimator.arguments import with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.runs.earlier import EarlierRun
from soop.runs.folder import Destination
from soop.runs.log import Log
from soop.runs.options import SHARED_DOCS, TrainOptions
from soop.runs.run import Run
from soop.runs.training import run_training


@with_python_scalars
@shared_docs(SHARED_DOCS)
def refit(
    run: Any,
    table: Any,
    *,
    time: float | None = None,
    test: Any = None,
    proba: bool = False,
    sample_submission: Any = None,
    submit: str | None = None,
    out: Destination | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    verbose: bool = False,
    **reading: Any,
) -> Run:
    """Fit the recipe that a run chose to a new table, with no search.

    This is the function behind ``soop refit``. The learners, their settings and weights, the columns and the options
    are those of `run`, which stays as it is. The new run has its own holdout score and report.

    Parameters
    ----------
    run : Run or path
        A run, its folder or its model file.
    $table
    time : float, default=None
        The time limit. None means that of `run`.
    test, proba, sample_submission, submit, out, overwrite, threads : object
        As in `soop.train`.
    $verbose
    **reading : dict
        The options of `soop.read_table`, such as ``encoding`` or ``na``.

    Returns
    -------
    Run
        The new run.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> import soop
    >>> wine = load_wine(as_frame=True).frame
    >>> run = soop.train(wine[::2], "target", models="tree", trials=1)
    >>> soop.refit(run, wine).summary["rows"]
    178
    """
    options, earlier = TrainOptions.from_arguments(locals()), EarlierRun.open(run, is_refit=True)
    return run_training(options, earlier, out, None, Log(verbose), overwrite=overwrite)
