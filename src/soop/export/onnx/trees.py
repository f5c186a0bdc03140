"""Trees as the operator ``TreeEnsemble``, and the converters of single trees, forests and boosters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from soop.engine.losses.base import Loss
from soop.engine.losses.classification import Binomial, Exponential, Multinomial
from soop.engine.losses.regression import Poisson
from soop.export.onnx.graph import INT64, NotExportableError, Outputs, Tensor, concat, two_class_probabilities
from soop.export.onnx.inputs import Table
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.linear import NO_COLUMN
from soop.model.trees.nodes import FEATURE_SHIFT, MISSING_RIGHT, THRESHOLD, right_categories
from soop.model.trees.trees import CATEGORIES, NODES, Trees
from soop.runtime.arrays import Array, Floats, Ints

Convert = Callable[[Any, Table], Outputs]

_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
# onnxruntime 1.23 takes a root for a leaf if its children, a leaf and a split, have the same number. With two unused
# leaves at the start, the leaf's number is always the greater.
_UNUSED_LEAVES = 2
_EPSILON, _TINY = float(np.finfo(np.float64).eps), float(np.finfo(np.float64).tiny)


def leaf_sums(trees: Trees, X: Tensor, values: Floats, outputs: Ints, n_outputs: int) -> Tensor:
    """Add the value of each row's leaf in each tree to that tree's output. `values` has an entry for each leaf.

    The operator numbers splits and leaves separately. Its true branch is the left one at a threshold, and the right
    one at a categorical split. A tree without a split gets one that leads to its only leaf either way.
    """
    nodes = trees.nodes
    is_leaf, roots = nodes["jump"] == 0, trees.starts[:-1, NODES]
    is_split = ~is_leaf
    is_split[roots] = True
    splits, split_numbers = np.flatnonzero(is_split), np.cumsum(is_split) - 1
    numbers = np.where(is_leaf, np.cumsum(is_leaf) - 1 + _UNUSED_LEAVES, split_numbers)
    tests, has_children = nodes["test"][splits].astype(np.int64), ~is_leaf[splits]
    is_categorical, features = has_children & (tests & THRESHOLD == 0), tests >> FEATURE_SHIFT
    left = splits + nodes["jump"][splits]
    true, false = left + is_categorical, left + (has_children & ~is_categorical)
    sets = {}
    if is_categorical.any():
        # The sets hold each category id plus 1, since onnxruntime's bit masks start at 1. Their columns come first.
        columns, positions = np.unique(features[is_categorical], return_inverse=True)
        X, features = concat([X.columns(columns).filled(-1) + 2, X]), features + len(columns)
        features[is_categorical] = positions
        sets["membership_values"] = _category_sets(trees, splits[is_categorical])
    return X.op(
        "TreeEnsemble",
        n_targets=n_outputs,
        tree_roots=split_numbers[roots],
        nodes_featureids=features,
        nodes_modes=np.where(is_categorical, _BRANCH_MEMBER, _BRANCH_LEQ).astype(np.uint8),
        nodes_splits=np.where(tests & THRESHOLD, nodes["value"][splits], 0.0),
        nodes_missing_value_tracks_true=(~is_categorical & (tests & MISSING_RIGHT == 0)).astype(np.int64),
        nodes_truenodeids=numbers[true],
        nodes_trueleafs=is_leaf[true].astype(np.int64),
        nodes_falsenodeids=numbers[false],
        nodes_falseleafs=is_leaf[false].astype(np.int64),
        leaf_targetids=np.pad(outputs[trees.owners(np.flatnonzero(is_leaf))].astype(np.int64), (_UNUSED_LEAVES, 0)),
        leaf_weights=np.pad(np.asarray(values, np.float64), (_UNUSED_LEAVES, 0)),
        **sets,
    )


def _category_sets(trees: Trees, splits: Ints) -> Floats:
    """The sets of the categorical splits, each closed by NaN."""
    starts = trees.starts[trees.owners(splits), CATEGORIES].tolist()
    parts: list[Any] = []
    for split, start in zip(splits.tolist(), starts, strict=True):
        parts += [right_categories(trees.nodes, split, trees.categories[start:]), [np.nan]]
    return np.concatenate(parts) + 1.0


def by_tree(trees: Trees, X: Tensor, values: Array) -> Tensor:
    """Return the value of each row's leaf, with a column for each tree."""
    return leaf_sums(trees, X, values, np.arange(trees.n_trees), trees.n_trees)


def tree_matrix(model: Any, trees: Trees, table: Table) -> Tensor:
    """Return the input of an estimator's trees, and have the graph verified on both sides of their thresholds."""
    splits = trees.nodes[trees.nodes["test"] & THRESHOLD != 0]
    splits = splits[np.isfinite(splits["value"])][:: 1 + len(splits) // 20_000]
    features = splits["test"] >> FEATURE_SHIFT
    for column in np.unique(features[features < model.n_features_in_]).tolist():
        if model._schema is None or model._schema.categories[column] is None:
            thresholds = splits["value"][features == column]
            table.suggest(column, np.r_[thresholds, np.nextafter(thresholds, np.inf)])
    return table.matrix(model._schema)


def mean_of_trees(model: Any, trees: Trees, table: Table) -> Outputs:
    X, values = tree_matrix(model, trees, table), trees.leaf_values()
    if trees.width == 1:
        means = leaf_sums(trees, X, values[:, 0], trees.output_columns, 1) / trees.n_trees
    else:  # The operator's leaves hold one number, so that is an index into a table of the distinct vectors.
        vectors, indices = np.unique(values, axis=0, return_inverse=True)
        means = by_tree(trees, X, indices).cast(INT64).take_from(vectors).sum(keepdims=False) / trees.n_trees
    if not is_classifier(model):
        return Outputs(means)
    probabilities = concat([1 - means, means]) if model.n_classes_ == 2 else means
    return Outputs(probabilities, probabilities.argmax())


def forest(model: Any, table: Table, convert: Convert) -> Outputs:
    if is_classifier(model) and model.n_outputs_ > 1:
        raise NotExportableError("it predicts several labels for each row; fit one classifier for each")
    return mean_of_trees(model, model._fitted_trees().trees, table)


def isolation_forest(model: Any, table: Table, convert: Convert) -> Outputs:
    lengths = model._relative_path_lengths()
    sums = boosted_scores(lengths, tree_matrix(model, lengths.fitted.trees, table))
    scores = -float(model.offset_) - (sums * (-np.log(2) / len(model))).op("Exp")
    return Outputs(None, (scores >= 0).cast(INT64), scores)


def embedding(model: Any, table: Table, convert: Convert) -> Outputs:
    """The code is dense, since the operators take no sparse tensors."""
    trees, (leaves, owners, _) = model._fitted_trees().trees, model._leaves()
    reached = by_tree(trees, tree_matrix(model, trees, table), np.sort(leaves))
    return Outputs(reached.columns(owners).equals(leaves.astype(np.float64)).cast())


def boosted_scores(model: BoostedTrees, X: Tensor) -> Tensor:
    """Return the raw scores, as `BoostedTrees.scores` does."""
    trees, n_outputs = model.fitted.trees, len(model.baseline)
    if model.target_encoding is not None:
        encoded = []
        for source, means in zip(model.target_encoding.sources.tolist(), model.target_encoding.tables, strict=True):
            codes = X.columns([source])
            encoded.append((codes < len(means) - 1).choose(codes + 1, 0).cast(INT64).take_from(means))
        X = concat([X, *encoded])
    constants = trees.leaf_values()[:, 0]
    if model.linear is None:
        return leaf_sums(trees, X, constants, trees.output_columns, n_outputs) + model.baseline
    columns, centres, slopes = (table[trees.nodes["jump"] == 0] for table in model.linear)
    slopes = np.where(np.minimum.accumulate(columns, axis=1) == NO_COLUMN, 0, slopes)
    leaves = by_tree(trees, X, np.arange(len(constants))).cast(INT64)
    values = leaves.take_from(constants)
    for term in np.flatnonzero(slopes.any(axis=0)):
        x = X.op("GatherElements", leaves.take_from(np.maximum(columns[:, term], 0).astype(np.int64)), axis=1)
        values += (x - leaves.take_from(centres[:, term])).finite_or(0) * leaves.take_from(slopes[:, term])
    return values @ np.eye(n_outputs)[trees.output_columns] + model.baseline


def booster(model: Any, table: Table, convert: Convert) -> Outputs:
    scores = boosted_scores(model._model, tree_matrix(model, model._model.fitted.trees, table))
    link, inverse_link = _links(model._loss)
    if not isinstance(model._init, str | None):
        encoded = table if model._schema is None else Table.of(table.matrix(model._schema), model.n_features_in_)
        scores += link(convert(model._init, encoded).values)
        table.inputs.takes_missing &= encoded.inputs.takes_missing
    if not is_classifier(model):
        return Outputs(inverse_link(scores))
    if len(model.classes_) == 1:
        return Outputs(scores.repeated([1.0]), scores.argmax(), scores)
    is_second = scores >= 0 if model._min_positive_score == 0 else scores > 0
    return Outputs(inverse_link(scores), is_second.cast(INT64) if len(model.classes_) == 2 else scores.argmax(), scores)


def _links(loss: Loss) -> tuple[Callable[[Any], Tensor], Callable[[Tensor], Tensor]]:
    """The link and its inverse. A loss of the user's own is known by the `inverse_link` that it inherits."""

    def logit(probabilities: Tensor) -> Tensor:
        second = probabilities.columns([1]).clip(_EPSILON, 1 - _EPSILON)
        return (second / (1 - second)).op("Log")

    def centred_logarithms(probabilities: Tensor) -> Tensor:
        logarithms = probabilities.clip(_EPSILON, 1 - _EPSILON).op("Log")
        return logarithms - logarithms.sum() / loss.n_outputs

    links: dict[Any, Any] = {
        Loss.inverse_link: (lambda means: means, lambda scores: scores),
        Poisson.inverse_link: (lambda means: means.clip(_TINY, np.inf).op("Log"), lambda scores: scores.op("Exp")),
        Binomial.inverse_link: (logit, two_class_probabilities),
        Exponential.inverse_link: (lambda means: logit(means) / 2, lambda scores: two_class_probabilities(2 * scores)),
        Multinomial.inverse_link: (centred_logarithms, Tensor.softmax),
    }
    if type(loss).inverse_link not in links:
        raise NotExportableError(f"its loss {type(loss).__name__} has a link function of its own")
    return links[type(loss).inverse_link]
