"""Reports the iterations of a fit to the progress bar and to the callbacks of `sklearn.callback`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

from soop.compat.scikit_learn import ROUTES_TO_CALLBACKS
from soop.engine.linear.solve import Callback
from soop.runtime.arrays import Array, FloatTable
from soop.runtime.progress import progress_bar


def callback_metadata(estimator: Any, sample_weight: Any, others: dict[str, Any]) -> tuple[Any, Any]:
    """Return the metadata that callbacks receive when a task begins, and when it ends."""
    if ROUTES_TO_CALLBACKS and get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, "fit", sample_weight=sample_weight, **others)["callback"]
        return routed["on_fit_task_begin"], routed["on_fit_task_end"]
    if others:
        raise ValueError(
            f"Passing {sorted(others)} to {type(estimator).__name__}.fit is only supported if "
            "enable_metadata_routing=True, with scikit-learn 1.10 or later, for callbacks that ask for it."
        )
    metadata = None if sample_weight is None else {"sample_weight": sample_weight}
    return metadata, metadata


@contextmanager
def iteration_callback(
    estimator: Any,
    X: Any,
    y: Any,
    metadata: tuple[Any, Any],
    start: FloatTable,
    attributes: Callable[[FloatTable], dict[str, Array]],
) -> Iterator[Callback | None]:
    """Yield the solver's callback, or None if nothing listens. `attributes` turns parameters into fitted attributes.

    An iteration's task begins before it is known to be needed, so the last one ends empty, as in scikit-learn.
    """
    at_begin, at_end = ({"estimator": estimator, "X": X, "y": y, "metadata": part} for part in metadata)
    whole_fit = estimator._init_callback_context(max_subtasks=max(estimator.max_iter, 1) + 1)
    if not estimator.verbose and not getattr(whole_fit, "_callbacks", True):
        yield None  # Reporting to nobody would take a third of a small fit.
        return
    whole_fit.call_on_fit_task_begin(**at_begin)

    def begin(fitted: Callable[[], dict[str, Array]]) -> Any:
        task = whole_fit.subcontext(task_name="iteration")
        task.call_on_fit_task_begin(**at_begin, reconstruction_attributes=fitted)
        return task

    iteration = begin(lambda: attributes(start))

    def report(parameters: Callable[[], FloatTable]) -> bool:
        nonlocal iteration

        def fitted() -> dict[str, Array]:
            return attributes(parameters())

        advance(1)
        is_stopped = iteration.call_on_fit_task_end(**at_end, reconstruction_attributes=fitted)
        iteration = None if is_stopped else begin(fitted)
        return is_stopped

    with progress_bar(type(estimator).__name__, None, " iterations", shown=bool(estimator.verbose)) as advance:
        if not estimator.max_iter:  # The start is the result, and callbacks should see it.
            report(lambda: start)
        yield report
    if iteration:
        iteration.call_on_fit_task_end(estimator=estimator)
    whole_fit.call_on_fit_task_end(**at_end, reconstruction_attributes={})
