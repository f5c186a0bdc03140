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
    estimator : estimator
        A histogram booster, a naive Bayes model, a forest, a bagging ensemble, `AutoClassifier` or `AutoRegressor`.
    X : Dask array or data frame of shape (n_samples, n_features)
        The training rows. Forests, bagging and the search also take data in memory.
    y : Dask array or series, or array-like of shape (n_samples,)
        The targets, matched with the rows of `X` by position. Their partitions need not be those of `X`.
    sample_weight : Dask array or series, or array-like of shape (n_samples,), default=None
        A non-negative weight for each row, matched in the same way.
    **fit_params : dict
        Other arguments of the estimator's `fit`, such as `X_val` and `y_val`.

    Returns
    -------
    estimator
        The same object, fitted. It saves, loads and predicts without Dask.

    Raises
    ------
    ClusterError
        If there is no cluster, or it loses workers or data beyond recovery. The estimator is then as it was.

    Examples
    --------
    >>> import dask.array as da
    >>> from dask.distributed import Client
    >>> import soop.distributed
    >>> from soop.naive_bayes import GaussianNB
    >>> X = da.random.default_rng(0).normal(size=(1_000, 3), chunks=(250, 3))
    >>> with Client(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    ...     model = soop.distributed.fit(GaussianNB(), X, X[:, 0] > 0)
    >>> model.predict([[2.0, 0.0, 0.0]])
    array([ True])
    """
    require_dask()
    from soop.distributed.fitting import fit_on_cluster

    fit_on_cluster(estimator, X, y, sample_weight, **fit_params)
    return estimator


def predict(model: Any, X: Any, method: str = "predict") -> Any:
    """Predict for a Dask collection, lazily and partition by partition.

    Parameters
    ----------
    model : estimator
        Any fitted estimator or pipeline, wherever it was fitted.
    X : Dask array or data frame of shape (n_samples, n_features)
        The rows to predict for.
    method : str, default="predict"
        Any method with one result for each row, such as "predict_proba", "decision_function" or "apply".

    Returns
    -------
    Dask array, series or data frame
        An array for an array. For a frame, a series or frame with the index of `X`, whose columns of probabilities
        are named after the classes. Nothing runs until it is computed or stored.

    Examples
    --------
    >>> import dask.array as da
    >>> import soop.distributed
    >>> from soop.tree import DecisionTreeRegressor
    >>> model = DecisionTreeRegressor().fit([[0.0], [1.0]], [10.0, 20.0])
    >>> soop.distributed.predict(model, da.ones((4, 1), chunks=(2, 1))).compute()
    array([20., 20., 20., 20.])
    """
    require_dask()
    from soop.distributed.prediction import lazy_predictions

    return lazy_predictions(model, X, method)
