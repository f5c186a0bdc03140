"""The converters of the ensembles whose members may be any estimator, and of pipelines."""

import math
from operator import mul
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from soop.export.onnx.graph import INT64, NotExportableError, Outputs, Tensor, concat, integers, total
from soop.export.onnx.inputs import Table
from soop.export.onnx.trees import Convert, by_tree, mean_of_trees, tree_matrix
from soop.model.voting.trees import node_predictions


def _class_indices(member: Any, outputs: Outputs, classes: Any) -> Tensor:
    """A member's choice as an index into `classes`, of which its training rows may have missed some."""
    assert outputs.choice is not None
    return outputs.choice.take_from(np.searchsorted(classes, member.classes_).astype(np.int64))


def _probabilities(member: Any, outputs: Outputs, n_classes: int) -> Tensor:
    """For a member whose classes are indices. One without probabilities gives 1 to its choice."""
    if outputs.values is None:
        return _class_indices(member, outputs, np.arange(n_classes)).one_hot(n_classes)
    return outputs.values @ np.eye(n_classes)[np.asarray(member.classes_, np.intp)]


def bagging(model: Any, table: Table, convert: Convert) -> Outputs:
    if (joined := model._joined_trees()) is not None:
        return mean_of_trees(model, joined.trees, table)
    members = model.estimators_
    parts = [convert(one, table.select(own)) for one, own in zip(members, model.estimators_features_, strict=False)]
    if not is_classifier(model):
        return Outputs(total(part.values for part in parts) / len(parts))
    n_classes = model.n_classes_
    means = total(_probabilities(*pair, n_classes) for pair in zip(members, parts, strict=True)) / len(parts)
    has_scores = hasattr(model, "decision_function") and all(len(one.classes_) == n_classes for one in members)
    return Outputs(means, means.argmax(), total(part.scores for part in parts) / len(parts) if has_scores else None)


def voting(model: Any, table: Table, convert: Convert) -> Outputs:
    members, weights = model._fitted_members(), model._weights()
    weights = np.ones(len(members)) if weights is None else weights
    parts = [convert(member, table) for member in members]
    if getattr(model, "voting", "soft") == "hard":
        classes = np.arange(len(model.classes_))
        chosen = (_class_indices(*pair, classes).one_hot(len(classes)) for pair in zip(members, parts, strict=True))
        return Outputs(None, total(map(mul, chosen, weights)).argmax())
    means = total(map(mul, (part.values for part in parts), weights)) / weights.sum()
    return Outputs(means, means.argmax() if is_classifier(model) else None)


def stacking(model: Any, table: Table, convert: Convert) -> Outputs:
    if model._passes_frames:
        raise NotExportableError("its final estimator gets text or categorical columns through `passthrough`")
    if isinstance(getattr(model, "classes_", None), list):
        raise NotExportableError("it predicts several labels")
    blocks: list[Any] = []
    for member, method, width in zip(model._fitted_members(), model.stack_method_, model._widths, strict=True):
        outputs: Any = convert(member, table)
        if method == "predict" and is_classifier(member):
            blocks.append(outputs.choice.take_from(np.asarray(member.classes_, np.float64)))
        elif method == "predict_proba" and width < len(member.classes_):
            blocks.append(outputs.values.columns([1]))
        else:
            blocks.append(outputs.scores if method == "decision_function" else outputs.values)
    if model.passthrough:
        blocks.append(table.matrix(takes_missing=get_tags(model.final_estimator_).input_tags.allow_nan))
    return convert(model.final_estimator_, Table.of(concat(blocks), model.final_estimator_.n_features_in_))


def adaboost(model: Any, table: Table, convert: Convert) -> Outputs:
    weights, n_classes = model._weights(), len(model.classes_) if is_classifier(model) else 0
    if (joined := model._joined_trees()) is not None:
        trees = joined.trees
        leaves = node_predictions(trees, n_classes)[trees.nodes["jump"] == 0]
        predictions = by_tree(trees, tree_matrix(model, trees, table), leaves)
    elif n_classes:
        choices = (_class_indices(member, convert(member, table), model.classes_) for member in model.estimators_)
        predictions = concat(choices).cast()
    else:
        predictions = concat(convert(member, table).values for member in model.estimators_)
    if not n_classes:
        return Outputs(_weighted_medians(predictions, weights))
    votes = concat(predictions.equals(index).cast() @ weights[:, None] for index in range(n_classes))
    n_others = max(1, n_classes - 1)
    means = (votes / weights.sum() * n_classes - 1) / n_others
    return Outputs((means / n_others).softmax(), votes.argmax(), 2 * means.columns([1]) if n_classes == 2 else means)


def _weighted_medians(predictions: Tensor, weights: Any) -> Tensor:
    """Return the lowest prediction that has half of the weight at or below it. Sums of integers cannot round."""
    whole = np.ldexp(weights, 60 - math.frexp(weights.sum())[1]).astype(np.int64)
    ordered, order = predictions.graph.add_with_outputs(2, "TopK", predictions, integers(len(whole)), largest=0)
    is_below = order.take_from(2 * whole).op("CumSum", np.int64(1)) < whole.sum()
    return ordered.op("GatherElements", is_below.cast(INT64).sum(), axis=1)


def pipeline(model: Any, table: Table, convert: Convert) -> Outputs:
    *transformers, last = (step for _, step in model.steps if step not in (None, "passthrough"))
    inputs, widths = table.inputs, [step.n_features_in_ for step in (*transformers[1:], last)]
    for transformer, width in zip(transformers, widths, strict=False):
        features = convert(transformer, table).values
        assert features is not None
        table = Table.of(features, width)
    outputs = convert(last, table)
    inputs.takes_missing &= table.inputs.takes_missing
    return outputs


def standard_scaler(model: Any, table: Table, convert: Convert) -> Outputs:
    n_columns = model.n_features_in_
    means = np.asarray(model.mean_, np.float64) if model.with_mean else np.zeros(n_columns)
    scales = np.asarray(model.scale_, np.float64) if model.with_std else np.ones(n_columns)
    table.suggest_rows(means + np.outer(np.linspace(-2, 2, 9), scales))
    return Outputs((table.matrix() - means) / scales)
