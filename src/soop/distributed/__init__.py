"""Fitting and predicting on a Dask cluster. Needs the `dask` extra."""

from importlib.util import find_spec
from typing import Any, TypeVar

from soop.distributed.errors import ClusterError

__all__ = ["ClusterError", "fit", "predict"]

Estimator = TypeVar("Estimator")


def require_dask() -> None:
    """Call this before importing a module of this package."""
    if not (find_spec("dask") and find_spec("distributed")):
        raise ModuleNotFoundError('This needs Dask. Install it with: pip install "soop[dask]"', name="dask")


def fit(estimator: Estimator, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Estimator:
    """Fit `estimator` on the cluster of the current Dask client, and return it as an ordinary fitted estimator.

    Histogram boosting and naive Bayes leave the rows on their workers, so the table may be larger than any one
    machine. Forests, bagging and the search copy the table to each worker and share out their members or trials.
    The model is the one that `estimator.fit` gives for the same rows in the same order, except that naive Bayes
    may round differently and a search with a time limit gets further.

    Parameters
    ----------
    X : Dask array or data frame
        For forests, bagging and the search, also data in memory.
    y, sample_weight : Dask array or series, or data in memory
        Matched with the rows of `X` by position. Their partitions need not be those of `X`.
    **fit_params
        Other arguments of the estimator's `fit`, such as `X_val` and `y_val`.

    Raises
    ------
    ClusterError
        If there is no cluster, or it loses workers or data beyond recovery. The estimator is then as it was.
    """
    require_dask()
    from soop.distributed.fitting import fit_on_cluster

    fit_on_cluster(estimator, X, y, sample_weight, **fit_params)
    return estimator


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """`model.predict(X)`, lazily and partition by partition.

    Parameters
    ----------
    model : estimator
        Any fitted estimator or pipeline, wherever it was fitted.
    X : Dask array or data frame
    method : str
        Another method with one result for each row, such as "predict_proba", "decision_function" or "apply".

    Returns
    -------
    For an array, a Dask array. For a frame, a Dask series or frame with the index of `X`; columns of
    probabilities are named after the classes. Nothing runs until it is computed or stored.
    """
    require_dask()
    from soop.distributed.prediction import lazy_predictions

    return lazy_predictions(model, X, method)
