"""The public function. It imports the onnx packages only when it is called."""

from importlib.util import find_spec
from typing import Any

from sklearn.utils.validation import check_is_fitted

from soop.auto.table_model import TableModel
from soop.columns.spelling import Names, listed


def require_onnx() -> None:
    if missing := [name for name in ("onnx", "onnxruntime") if find_spec(name) is None]:
        raise ModuleNotFoundError(f'ONNX export needs {" and ".join(missing)}: pip install "soop[onnx]"')


def to_onnx(model: Any, X: Any = None, *, target: str | None = None) -> Any:
    """Write a fitted model as an ONNX graph, which predicts without soop or Python.

    The graph holds all that lies between the table and the prediction: missing values, categories, dates, derived
    columns, calibration, the blend and the threshold. It is run in onnxruntime and compared with `model` before it is
    returned. This needs the extra ``soop[onnx]``.

    Parameters
    ----------
    model : estimator or Run
        One of soop's fitted estimators, the result of `soop.train` or its model, or a ``Pipeline`` of soop's
        estimators, ``ColumnEncoder`` and scikit-learn's ``StandardScaler``.
    X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features), default=None
        Rows on which the graph must predict the same as `model`. It is always checked on made-up rows as well.
    target : str, default=None
        The target to export, of a run that has several.

    Returns
    -------
    onnx.ModelProto
        The graph. ``onnx.save`` writes it to a file.

    Raises
    ------
    ValueError
        If some part of the model has no graph, such as a column of free text or a kernel that is a Python function,
        or if the graph's outputs differ from the model's. The message names the part.

    Notes
    -----
    A model that was fitted to a frame has one input for each column that it uses, under that column's name and with
    shape (n_rows,). Numbers are float64 with NaN for a missing value, dates are float64 seconds since 1970, and
    categories are strings with "" for a missing one. A model that was fitted to a matrix has one input, ``X``.

    A regressor's output is ``prediction``. A classifier's are ``label`` and ``probabilities``, or ``label`` and
    ``scores`` if it has only a decision function. The metadata key ``classes`` lists the classes in JSON.

    Examples
    --------
    >>> import numpy as np
    >>> import onnxruntime
    >>> import pandas as pd
    >>> from soop import to_onnx
    >>> from soop.tree import DecisionTreeClassifier
    >>> X = pd.DataFrame({"size": [1.0, 1.0, 4.0], "town": ["Seoul", "Busan", "Seoul"]})
    >>> graph = to_onnx(DecisionTreeClassifier().fit(X, ["no", "yes", "yes"]))
    >>> session = onnxruntime.InferenceSession(graph.SerializeToString())
    >>> session.run(["label"], {"size": np.array([1.0]), "town": np.array(["Busan"])})[0].tolist()
    ['yes']
    """
    require_onnx()
    from soop.export.onnx.graph import NotExportableError
    from soop.export.onnx.models import verified_graph

    model = _estimator_of(model, target)
    check_is_fitted(model)
    try:
        return verified_graph(model, X)
    except NotExportableError as error:
        raise NotExportableError(f"This {type(model).__name__} cannot be exported to ONNX: {error}.") from None


def _estimator_of(model: Any, target: str | None) -> Any:
    if isinstance(getattr(model, "model", None), TableModel):
        model = model.model
    if not isinstance(model, TableModel):
        if target is not None:
            raise ValueError(f"target chooses among the targets of a run, but this is a {type(model).__name__}.")
        return model
    models = {predictor.target: predictor.model for predictor in model.predictors_}
    if target is None and len(models) > 1:
        raise ValueError(f"a graph predicts one target, so choose among {listed(list(models))} with --target")
    return models[Names(models).find(target, "the run")] if target else model.predictors_[0].model
