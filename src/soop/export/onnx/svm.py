"""The converter of kernel SVMs. The standard's own SVM operators compute in float32, so it does not use them."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_outlier_detector

from soop.export.onnx.graph import INT64, NotExportableError, Outputs, Tensor, concat, total
from soop.export.onnx.inputs import Table
from soop.export.onnx.trees import Convert
from soop.model.svm.kernels import KernelParams
from soop.model.svm.multiclass import MIN_PAIR_PROBABILITY, MIN_PROBABILITY
from soop.runtime.arrays import FloatTable
from soop.runtime.memory import require_memory

_LAPLACIAN_COLUMNS = 16  # at once, since each needs a difference for every row and support vector


def _dense(matrix: Any) -> FloatTable:
    require_memory(8 * matrix.shape[0] * matrix.shape[1], "an SVM's dense matrix in an ONNX graph")
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def decision_values(model: Any, table: Table) -> Tensor:
    """Return one column, or one for each pair of classes, as `KernelMachine.decide` does."""
    if callable(model.kernel):
        raise NotExportableError("its kernel is a Python function")
    machine, X = model._fitted(), table.matrix(takes_missing=False)
    if machine.kernel is not None:
        table.suggest_rows(_dense(machine.support_vectors[:: 1 + len(machine.support) // 100]))
    if not len(machine.support):
        return X.repeated(machine.intercept)
    if machine.kernel is not None and machine.kernel.name == "linear":
        return X @ _dense(machine.coef).T + machine.intercept
    stored, shape = machine._coefficients, (len(machine.support), len(machine.intercept))
    size = stored.indptr[-1]
    coefficients = _dense(sparse.csr_array((stored.data[:size], stored.indices[:size], stored.indptr), shape))
    if machine.kernel is None:
        return X.columns(machine.support) @ coefficients + machine.intercept
    return _kernel_values(machine.kernel, X, _dense(machine.support_vectors)) @ coefficients + machine.intercept


def _kernel_values(kernel: KernelParams, X: Tensor, vectors: FloatTable) -> Tensor:
    if kernel.name == "rbf":  # Centring keeps the digits that a column's offset would cancel.
        X, vectors = X - kernel.centre, vectors - kernel.centre
        exponents = X @ (2 * kernel.gamma * vectors.T) - kernel.gamma * np.square(vectors).sum(axis=1)
        return (exponents - (X * X).sum() * kernel.gamma).op("Exp")
    if kernel.name == "laplacian":
        blocks = np.array_split(np.arange(vectors.shape[1]), -(-vectors.shape[1] // _LAPLACIAN_COLUMNS))
        differences = (X.columns(block).with_axis(1) - vectors[:, block] for block in blocks)
        return (total(each.op("Abs").sum(2, keepdims=False) for each in differences) * -kernel.gamma).op("Exp")
    products = X @ (kernel.gamma * vectors.T) + kernel.coef0
    if kernel.name == "poly":
        return products.op("Pow", kernel.degree)
    if kernel.name == "sigmoid":
        return products.op("Tanh")
    raise NotExportableError(f"its {kernel.name} kernel has no converter")


def pair_members(n_classes: int) -> tuple[FloatTable, FloatTable]:
    """Two matrices of shape (n_pairs, n_classes), which mark the first and the second class of each pair."""
    first, second = np.triu_indices(n_classes, 1)
    return np.eye(n_classes)[first], np.eye(n_classes)[second]


def kernel_svm(model: Any, table: Table, convert: Convert) -> Outputs:
    decisions = decision_values(model, table)
    if is_outlier_detector(model):
        return Outputs(None, (decisions >= 0).cast(INT64), decisions)
    if not is_classifier(model):
        return Outputs(decisions)
    n_classes = len(model.classes_)
    if n_classes == 2:
        choice, scores = (decisions >= 0).cast(INT64), decisions
    else:
        first, second = pair_members(n_classes)
        votes = (decisions > 0).cast() @ (first - second) + second.sum(axis=0)
        margins = decisions @ (first - second)
        by_class = votes + margins / (3 * (margins.op("Abs") + 1))
        choice = (by_class if model.break_ties else votes).argmax()
        scores = decisions if model.decision_function_shape == "ovo" else by_class
    if not hasattr(model, "predict_proba"):
        return Outputs(None, choice, scores)
    exponents = decisions * (-model.probA_ if n_classes == 2 else model.probA_) + model.probB_
    wins = (1 / (1 + exponents.op("Exp"))).clip(MIN_PAIR_PROBABILITY, 1 - MIN_PAIR_PROBABILITY)
    probabilities = concat([wins, 1 - wins]) if n_classes == 2 else _coupled(wins, n_classes)
    return Outputs(probabilities, probabilities.argmax() if model._predicts_most_probable else choice, scores)


def _coupled(wins: Tensor, n_classes: int) -> Tensor:
    """Solve each row's system as `class_probabilities` does, by Gauss-Jordan elimination. It needs no pivoting."""
    first, second = pair_members(n_classes)
    losses, n_pairs = 1 - wins, len(first)
    diagonal = (losses * losses) @ first + (wins * wins) @ second + 1
    entries = concat([1 - wins * losses, diagonal, wins.repeated([1.0])])
    layout = (first.T * np.arange(n_pairs)) @ second
    layout = np.c_[layout + layout.T + np.diag(n_pairs + np.arange(n_classes)), np.full(n_classes, n_pairs + n_classes)]
    system = entries.columns(layout)  # (n_rows, n_classes, n_classes + 1), with the right side last
    for pivot, unit in enumerate(np.eye(n_classes)):
        index = np.array([pivot])
        row = system.columns(index)
        system -= (system.op("Gather", index, axis=2) - unit[:, None]) * (row / row.op("Gather", index, axis=2))
    solution = system.op("Gather", np.int64(n_classes), axis=2).clip(MIN_PROBABILITY, np.inf)
    return solution / solution.sum()
