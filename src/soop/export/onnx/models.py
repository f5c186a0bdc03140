"""Chooses the converter of a model by its class, and gives the graph its outputs."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper
from sklearn.base import is_classifier, is_outlier_detector, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from soop.export.onnx import columns, ensembles, linear, search, svm, trees
from soop.export.onnx.graph import DOUBLE, Graph, NotExportableError, Outputs, Port, Tensor
from soop.export.onnx.inputs import Inputs, NeedsColumnsError, Table
from soop.export.onnx.verify import output_shape, verify
from soop.runtime.arrays import Array

Converter = Callable[[Any, Table, trees.Convert], Outputs]

# By the name of the class without "Classifier" or "Regressor". A class that is not listed is refused.
_FAMILIES: dict[str, Converter] = {
    **dict.fromkeys(("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees"), trees.forest),
    **dict.fromkeys(("GradientBoosting", "HistGradientBoosting"), trees.booster),
    "IsolationForest": trees.isolation_forest,
    "RandomTreesEmbedding": trees.embedding,
    "AdaBoost": ensembles.adaboost,
    "Bagging": ensembles.bagging,
    "Voting": ensembles.voting,
    "Stacking": ensembles.stacking,
    **dict.fromkeys(("SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"), svm.kernel_svm),
    **dict.fromkeys(("LinearSVC", "LinearSVR", "LogisticRegression"), linear.linear),
    **dict.fromkeys(("LinearRegression", "Ridge", "Lasso", "ElasticNet"), linear.linear),
    "GaussianNB": linear.gaussian_bayes,
    **dict.fromkeys(("MultinomialNB", "ComplementNB"), linear.counting_bayes),
    "BernoulliNB": linear.bernoulli_bayes,
    "CategoricalNB": linear.categorical_bayes,
    "ColumnEncoder": columns.column_encoder,
    "Auto": search.searched,
}
_SKLEARN: dict[type, Converter] = {Pipeline: ensembles.pipeline, StandardScaler: ensembles.standard_scaler}


def convert(model: Any, table: Table) -> Outputs:
    kind = type(model)
    is_ours = kind.__module__.partition(".")[0] == "soop"
    family = kind.__name__.removesuffix("Classifier").removesuffix("Regressor")
    if (converter := _FAMILIES.get(family) if is_ours else _SKLEARN.get(kind)) is None:
        raise NotExportableError(f"there is no converter for {kind.__module__}.{kind.__name__}")
    return converter(model, table, convert)


def verified_graph(model: Any, X: Any) -> Any:
    """Return the `onnx.ModelProto` of a fitted estimator."""
    names = getattr(model, "feature_names_in_", None)
    try:
        inputs, outputs = _converted(model, names, as_matrix=names is None)
    except NeedsColumnsError:
        inputs, outputs = _converted(model, names, as_matrix=False)
    ports, classes, metadata = [], None, {}
    if outputs.choice is not None:
        classes = np.array([-1, 1]) if is_outlier_detector(model) else _plain_labels(model.classes_)
        type_of_labels = helper.np_dtype_to_tensor_dtype(classes.dtype)
        ports.append(Port("label", outputs.choice.columns(0).take_from(classes), type_of_labels))
        metadata["classes"] = json.dumps(classes.tolist(), ensure_ascii=False)
    name = "probabilities" if is_classifier(model) else "prediction" if is_regressor(model) else "features"
    if (values := outputs.values) is None:
        name, values = "scores", outputs.scores
    if values is not None:
        shape = output_shape(model, name, inputs)
        ports.append(Port(name, values if shape else values.columns(0), DOUBLE, shape))
    proto = inputs.graph.to_model(type(model).__name__, list(inputs.ports().values()), ports, metadata)
    verify(model, proto, inputs, classes, X)
    return proto


def _converted(model: Any, names: Array | None, *, as_matrix: bool) -> tuple[Inputs, Outputs]:
    if not hasattr(model, "n_features_in_"):
        raise NotExportableError("it does not read a table, as when a kernel is a Python function")
    graph = Graph()
    labels = [f"x{index}" for index in range(model.n_features_in_)] if names is None else list(map(str, names))
    inputs = Inputs(graph, labels, Tensor(graph) if as_matrix else None)
    return inputs, convert(model, Table(inputs))


def _plain_labels(classes: Array) -> Array:
    """The classes as booleans, int64, float64 or strings."""
    labels = np.array(classes.tolist())
    return labels if labels.dtype in (bool, np.int64, np.float64) else np.array(list(map(str, classes)), object)
