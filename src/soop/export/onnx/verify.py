"""Compares a graph with its model in onnxruntime, on probes and on any rows that the user gives.

A model keeps no training rows. So a *probe* is a made-up row, whose cells are drawn from the values that the converters
found to matter: thresholds and their neighbours, categories, support vectors, percentiles and missing values.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from scipy.sparse import issparse

from soop.columns.errors import ColumnWarning
from soop.columns.frames import as_known_frame, is_frame
from soop.columns.series import Series, series_of
from soop.columns.spelling import Names
from soop.export.onnx.graph import NotExportableError
from soop.export.onnx.inputs import Column, Inputs, as_strings
from soop.runtime.arrays import Array

_METHODS = {
    "probabilities": "predict_proba",
    "scores": "decision_function",
    "prediction": "predict",
    "features": "transform",
    "label": "predict",
}
_N_PROBES, _BATCH_ROWS = 512, 128
_MISSING_SHARE = 0.05
_TOLERANCE = 1e-6  # relative to the largest output
_MAX_SECONDS = 4e9  # from 1970; float64 holds the microseconds of such a date


def _probes(model: Any, inputs: Inputs) -> Any:
    random = np.random.default_rng(0)
    columns = [_probe_column(column, inputs, random) for column in inputs.columns]
    if inputs.matrix is not None and not any(column.dtype.kind == "M" for column in columns):
        return np.column_stack(columns)
    frame = pd.DataFrame(dict(enumerate(columns)))
    return frame.set_axis(model.feature_names_in_, axis=1) if hasattr(model, "feature_names_in_") else frame


def _probe_column(column: Column, inputs: Inputs, random: np.random.Generator) -> Array:
    kind = column.format.type if column.format else "number"
    examples = [values for values in column.examples if len(values)]
    if kind == "text":
        examples.append(np.array(["not a category"], object))
    values = random.choice(np.concatenate(examples), _N_PROBES) if examples else random.normal(size=_N_PROBES)
    if kind != "text":
        values = np.asarray(values if inputs.takes_negative else np.abs(values), np.float64)
    if inputs.takes_missing:
        values[random.random(_N_PROBES) < _MISSING_SHARE] = np.nan
    if kind == "date":
        return np.round(values.clip(-_MAX_SECONDS, _MAX_SECONDS) * 1e6).astype("datetime64[us]")
    return values


def _feeds(inputs: Inputs, X: Any, names: Array | None) -> dict[str, Array]:
    """Turn rows as the model takes them into the inputs of its graph."""
    X = as_known_frame(X, names)
    columns = list(series_of(X if is_frame(X) else X.toarray() if issparse(X) else _as_array(X)))
    if inputs.matrix is not None:
        return {"X": np.column_stack(list(map(_feed, columns, inputs.columns)))}
    ports, by_name = inputs.ports(), {series.name: series for series in columns if isinstance(series.name, str)}
    if names is not None and by_name:
        labels = Names(by_name)
        found = {index: by_name[labels.find(names[index], "X")] for index in ports}
    else:
        found = {index: columns[index] for index in ports}
    return {port.name: _feed(found[index], inputs.columns[index]) for index, port in ports.items()}


def _as_array(X: Any) -> Array:
    return X if isinstance(X, np.ndarray) else np.array(X, object)


def _feed(series: Series, column: Column) -> Array:
    if column.format is not None and column.format.type == "text":
        return np.array(as_strings(series), object)
    return np.asarray(series.numbers(column.format), np.float64)


def _without_column_warnings() -> Any:
    """Probes are unlike the training rows on purpose."""
    return warnings.catch_warnings(action="ignore", category=ColumnWarning)


def output_shape(model: Any, name: str, inputs: Inputs) -> tuple[int, ...]:
    """The shape that the model gives one row of the named output."""
    with _without_column_warnings():
        return getattr(model, _METHODS[name])(_probes(model, inputs)[:1]).shape[1:]


def verify(model: Any, proto: Any, inputs: Inputs, classes: Array | None, X: Any) -> None:
    """Raise `NotExportableError` unless the graph gives the model's outputs. `classes` are the graph's labels."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    outputs, names = [output.name for output in session.get_outputs()], getattr(model, "feature_names_in_", None)
    tables = {"made-up rows": _probes(model, inputs)} | ({} if X is None else {"rows of X": X})
    for description, rows in tables.items():
        with _without_column_warnings():
            expected = {name: getattr(model, _METHODS[name])(rows) for name in outputs}
            found = dict(zip(outputs, _run(session, _feeds(inputs, rows, names)), strict=True))
        for name in outputs:
            if name == "label":
                is_same = _same_labels(model, expected, found[name], classes)
            else:
                is_same = _same_numbers(expected[name], found[name])
            if len(wrong := np.flatnonzero(~is_same)):
                raise NotExportableError(
                    f"in onnxruntime {onnxruntime.__version__} its {name} would differ on {len(wrong):,} of "
                    f"{len(is_same):,} {description}, first on row {wrong[0]}"
                )


def _run(session: Any, columns: dict[str, Array]) -> Sequence[Array]:
    n_rows = len(next(iter(columns.values())))
    batches = (
        session.run(None, {name: values[start : start + _BATCH_ROWS] for name, values in columns.items()})
        for start in range(0, n_rows, _BATCH_ROWS)
    )
    return list(map(np.concatenate, zip(*batches, strict=True)))


def _same_numbers(expected: Any, found: Array) -> Array:
    expected = np.asarray(expected.toarray() if issparse(expected) else expected)
    if expected.shape != found.shape:
        return np.zeros(len(found), bool)
    tolerance = (100 if expected.dtype == np.float32 else 1) * _TOLERANCE
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    is_close = np.isclose(found, expected, rtol=0, atol=tolerance * largest, equal_nan=True)
    return is_close.reshape(len(found), -1).all(axis=1)


def _same_labels(model: Any, expected: dict[str, Any], found: Array, classes: Any) -> Array:
    """Where two classes tie, rounding decides between them, and either is right."""
    ours = pd.Index(getattr(model, "classes_", classes)).get_indexer(expected["label"])
    theirs, rows = pd.Index(classes).get_indexer(found), np.arange(len(found))
    is_same = ours == theirs
    if (probabilities := expected.get("probabilities")) is not None:
        is_same |= np.abs(probabilities[rows, ours] - probabilities[rows, theirs]) < 1e-12
    if (scores := expected.get("scores")) is not None:
        is_same |= (np.abs(scores) < 1e-12).reshape(len(rows), -1).any(axis=1)
    return is_same
