"""Every use of scikit-learn's private classes, attributes and methods. It covers versions 1.6 to 1.10."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV, _CalibratedClassifier, _SigmoidCalibration
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.ensemble._iforest import _average_path_length
from sklearn.preprocessing import LabelBinarizer, LabelEncoder
from sklearn.tree._tree import NODE_DTYPE, Tree

from soop.model.trees.view import TreeView
from soop.runtime.arrays import Array, Bools, Floats, Ints

HAS_CATEGORICAL_TREES = "split_kind" in NODE_DTYPE.names
NODE_BYTES = NODE_DTYPE.itemsize
MAX_CATEGORIES = 255
_LEAF, _NUMERIC, _BITSET = -1, 0, 1


def _bitsets(left_codes: Mapping[int, Ints]) -> Array:
    flags = np.zeros((len(left_codes), MAX_CATEGORIES + 1), bool)
    for row, codes in zip(flags, left_codes.values(), strict=True):
        row[codes] = True
    return np.packbits(flags, axis=1, bitorder="little").view("<u4").astype(np.uint32)


def new_tree(
    view: TreeView, thresholds: Floats, values: Array, left_codes: Mapping[int, Ints], n_categories: Ints
) -> Any:
    """Build a ``Tree``. `left_codes` has the categorical splits by node. `n_categories` is -1 for a numeric column."""
    nodes = np.zeros(view.node_count, NODE_DTYPE)
    nodes["left_child"], nodes["right_child"], nodes["threshold"] = view.children_left, view.children_right, thresholds
    for name in ("feature", "impurity", "n_node_samples", "weighted_n_node_samples", "missing_go_to_left"):
        nodes[name] = getattr(view, name)
    if HAS_CATEGORICAL_TREES:
        nodes["split_kind"] = np.where(view.children_left < 0, _LEAF, _NUMERIC)
        nodes["split_kind"][list(left_codes)] = _BITSET
        nodes["left_cat_bitset"][list(left_codes)] = _bitsets(left_codes)
    tree = Tree(view.n_features, view.n_classes, view.n_outputs, *[n_categories] * HAS_CATEGORICAL_TREES)
    tree.__setstate__({"max_depth": view.max_depth, "node_count": len(nodes), "nodes": nodes, "values": values})
    return tree


def set_tree_columns(sk_model: Any, is_categorical: Bools | None) -> None:
    """Make a tree or a forest expect its categorical columns as codes."""
    if HAS_CATEGORICAL_TREES:
        sk_model.is_categorical_ = is_categorical
        sk_model._preprocessor = sk_model._categorical_encoder = sk_model._categorical_counts = None


def fit_tree_encoder(sk_model: Any, table: Any) -> Array:
    """Fit the encoder of a tree or a forest on `table`, and return the encoded table."""
    return sk_model._preprocess_X(table, reset=True)


def keep_tree_columns(sk_tree: Any, columns: Ints) -> None:
    """Make a regression tree read only the sorted `columns`, which include all that it splits on."""
    state = sk_tree.tree_.__getstate__()
    features = state["nodes"]["feature"]
    features[features >= 0] = columns.searchsorted(features[features >= 0])
    tree = Tree(len(columns), np.ones(1, np.intp), 1, *[np.full(len(columns), -1)] * HAS_CATEGORICAL_TREES)
    tree.__setstate__(state)
    sk_tree.tree_, sk_tree.n_features_in_ = tree, len(columns)


def set_path_lengths(sk_model: Any) -> None:
    """Complete an isolation forest whose public attributes are set."""
    trees = [member.tree_ for member in sk_model.estimators_]
    sk_model._max_samples, sk_model._max_features = sk_model.max_samples_, len(sk_model.estimators_features_[0])
    sk_model._average_path_length_per_tree = tuple(_average_path_length(tree.n_node_samples) for tree in trees)
    sk_model._decision_path_lengths = tuple(tree.compute_node_depths() for tree in trees)


def set_embedding_encoder(sk_model: Any, encoder: Any) -> None:
    set_tree_columns(sk_model, None)
    sk_model.one_hot_encoder_, sk_model._n_features_out = encoder, sum(map(len, encoder.categories_))


def set_stacking_outputs(sk_model: Any, widths: list[int]) -> None:
    sk_model._n_feature_outs = list(widths)
    if is_classifier(sk_model):
        sk_model._label_encoder = LabelEncoder()
        sk_model._label_encoder.classes_ = sk_model.classes_


def set_booster_loss(sk_model: Any) -> None:
    sk_model._loss = sk_model._get_loss(sample_weight=None)


def fit_booster_encoder(sk_model: Any, table: Any | None) -> Array | None:
    """Like `fit_tree_encoder`, for a histogram booster. Its encoded table has the categorical columns first."""
    sk_model.is_categorical_ = sk_model._preprocessor = sk_model._is_categorical_remapped = encoded = None
    known = [None] * sk_model.n_features_in_
    if table is not None:
        max_bins, sk_model.max_bins = sk_model.max_bins, MAX_CATEGORIES
        encoded, known = sk_model._preprocess_X(table, reset=True)
        sk_model.max_bins = max_bins
    sk_model._n_features, sk_model._bin_mapper = sk_model.n_features_in_, _BinMapper()
    sk_model._bin_mapper.is_categorical_ = np.array([codes is not None for codes in known], np.uint8)
    sk_model._bin_mapper.bin_thresholds_ = known  # prediction reads only the categories
    return encoded


def new_predictor(view: TreeView, features: Ints, missing_go_left: Array, left_codes: Mapping[int, Ints]) -> Any:
    nodes, is_leaf = np.zeros(view.node_count, PREDICTOR_RECORD_DTYPE), view.children_left < 0
    costs = view.weighted_n_node_samples * view.impurity
    nodes["gain"] = np.where(is_leaf, -1, costs - costs[view.children_left] - costs[view.children_right])
    nodes["left"], nodes["right"] = np.maximum(view.children_left, 0), np.maximum(view.children_right, 0)
    nodes["feature_idx"], nodes["num_threshold"] = np.where(is_leaf, 0, features), np.where(is_leaf, 0, view.threshold)
    nodes["value"], nodes["count"], nodes["is_leaf"] = view.value[:, 0, 0], view.n_node_samples, is_leaf
    nodes["depth"], nodes["missing_go_to_left"] = view.compute_node_depths() - 1, missing_go_left
    splits, bitsets = list(left_codes), _bitsets(left_codes)
    nodes["is_categorical"][splits], nodes["bitset_idx"][splits] = 1, np.arange(len(splits))
    return TreePredictor(nodes, bitsets, bitsets)


def set_predictors(sk_model: Any, by_round: list[list[Any]], baseline: Floats) -> None:
    sk_model._predictors, sk_model._baseline_prediction = by_round, baseline[None].copy()


def set_label_binarizer(sk_model: Any, classes: Array, *, is_multilabel: bool) -> None:
    labels = np.eye(len(classes), dtype=int) if is_multilabel else classes
    sk_model._label_binarizer = LabelBinarizer(neg_label=-1).fit(labels)


def set_support_vectors(sk_model: Any, model: Any, gamma: float, training_rows: Any) -> None:
    """From the public attributes of `model`. `training_rows` are for a callable kernel."""
    vectors, coefficients = model.support_vectors_.copy(), model.dual_coef_.copy()
    sk_model._sparse = sparse.issparse(vectors)
    if sk_model._sparse:  # LIBSVM reads only the stored values of the coefficients, so zeros must be among them
        kind, table = type(vectors), coefficients.toarray()
        coefficients = kind(np.ones(table.shape))
        coefficients.data[:] = table.ravel()
        vectors.sort_indices()
        vectors.indices, vectors.indptr = vectors.indices.astype(np.int32), vectors.indptr.astype(np.int32)
    sk_model.support_, sk_model.support_vectors_ = model.support_.copy(), vectors
    sk_model.dual_coef_, sk_model.intercept_ = coefficients, model.intercept_.copy()
    sign = -1 if len(model.n_support_) == 2 else 1  # LIBSVM's positive class is the first
    sk_model._dual_coef_, sk_model._intercept_ = sign * coefficients, sign * sk_model.intercept_
    sk_model._n_support = model.n_support_.repeat(1 if is_classifier(sk_model) else 2)
    sk_model._gamma, sk_model._BaseLibSVM__Xfit = gamma, training_rows
    sk_model._probA, sk_model._probB, sk_model._effective_probability = np.empty(0), np.empty(0), False


def set_kernel_function(sk_model: Any, kernel: Any) -> None:
    """Make an SVM call `kernel` on its support vectors, which then stand for its training rows."""
    vectors = sk_model.support_vectors_
    sk_model.kernel, sk_model._BaseLibSVM__Xfit, sk_model.shape_fit_ = kernel, vectors, vectors.shape
    sk_model.support_, sk_model.support_vectors_ = np.arange(vectors.shape[0], dtype=np.int32), np.empty((0, 0))
    if sk_model._sparse:
        sk_model.dual_coef_, sk_model._dual_coef_ = sk_model.dual_coef_.toarray(), sk_model._dual_coef_.toarray()
        sk_model._sparse = False


def calibrated(classifier: Any, slope: float, shift: float) -> Any:
    """The second of two classes gets the probability `1 / (1 + exp(slope * decision + shift))`."""
    sigmoid, sk_model = _SigmoidCalibration(), CalibratedClassifierCV(classifier, ensemble=False)
    sigmoid.a_, sigmoid.b_ = slope, shift
    sk_model.calibrated_classifiers_ = [_CalibratedClassifier(classifier, [sigmoid], classes=classifier.classes_)]
    for name in vars(classifier).keys() & {"classes_", "n_features_in_", "feature_names_in_"}:
        setattr(sk_model, name, getattr(classifier, name))
    return sk_model
