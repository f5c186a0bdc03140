"""The classic booster's members as scikit-learn presents them: `init_` and `estimators_`."""

from bisect import bisect
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.sampling import VALIDATION
from soop.model.trees.numbering import number_nodes
from soop.model.trees.trees import NODES
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.tree.single import BOOSTED_TREES, DecisionTreeRegressor

TREE_PARAMETERS = (
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_features",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
)
_MIN_PROBABILITY = np.finfo(np.float64).eps
_NO_WEIGHTS_MESSAGES = ("unexpected keyword argument 'sample_weight'", "pass parameters to specific steps")


@dataclass(frozen=True, eq=False)
class Constant:
    """The default `init_`. It holds one value, the second class's probability, or every class's probability."""

    constant_: Floats

    @property
    def class_prior_(self) -> Floats:
        return self.constant_ if len(self.constant_) > 1 else np.r_[1 - self.constant_, self.constant_]

    def predict(self, X: Any) -> Floats:
        return np.full(np.shape(X)[0], self.constant_[0])

    def predict_proba(self, X: Any) -> FloatTable:
        return np.tile(self.class_prior_, (np.shape(X)[0], 1))


def fitted_init(estimator: Any, X: Any, samples: Samples) -> Any:
    """A copy of `init`, fitted on the checked matrix and, in a classifier, on class numbers."""
    init, rows = clone(estimator.init, safe=False), np.flatnonzero(samples.roles != VALIDATION)
    weights = {} if samples.weights is None else {"sample_weight": samples.weights[rows]}
    try:
        init.fit(X[rows], samples.targets[rows], **weights)
    except (TypeError, ValueError) as error:
        if weights and any(phrase in str(error) for phrase in _NO_WEIGHTS_MESSAGES):
            raise ValueError(f"The initial estimator {type(init).__name__} does not support sample weights.") from error
        raise
    return init


def init_scores(estimator: Any, X: Any) -> FloatTable:
    shape = (X.shape[0], estimator.n_trees_per_iteration_)
    if is_classifier(estimator):
        probabilities = np.clip(
            estimator._init.predict_proba(X), _MIN_PROBABILITY, 1 - _MIN_PROBABILITY, dtype=np.float64
        )
        scores = estimator._loss.link(probabilities.T if shape[1] > 1 else probabilities[:, 1]).T
    else:
        scores = estimator._loss.link(estimator._init.predict(X))
    return np.array(scores, np.float64, order="C").reshape(shape)


def node_numbers(estimator: Any) -> Floats:
    """Each stored node's number in its member's `tree_`: preorder, unless the tree grew best first and is unpruned."""
    in_preorder = np.empty((estimator.n_estimators_, estimator.n_trees_per_iteration_), bool)
    for first, parameters in estimator._growths:
        in_preorder[first:] = parameters["max_leaf_nodes"] is None or parameters["ccp_alpha"] > 0
    trees = estimator._model.fitted.trees
    indices = np.arange(len(trees.nodes))
    owners, preorder = trees.owners(indices), number_nodes(trees, True).preorder
    return np.where(in_preorder.ravel()[owners], preorder, indices - trees.starts[owners, NODES]).astype(np.float64)


def member_trees(estimator: Any) -> Array:
    model, (firsts, parameters) = estimator._model, zip(*estimator._growths, strict=True)
    shared = {name: getattr(estimator, name) for name in ("categorical_features", "random_state")}
    members = np.empty((model.n_rounds, len(model.baseline)), object)
    for index, position in enumerate(np.ndindex(members.shape)):
        fitted, rate = model.fitted.select(index, index + 1), estimator._rates[position[0]] or 1.0
        trees = fitted.trees
        trees.nodes, trees.output_columns = trees.nodes.copy(), np.zeros(1, np.int64)
        trees.nodes["value"][trees.nodes["jump"] == 0] /= rate
        tree = members[position] = DecisionTreeRegressor(**shared, **parameters[bisect(firsts, position[0]) - 1])
        tree.n_features_in_, tree.n_outputs_, tree._schema = estimator.n_features_in_, 1, estimator._schema
        if tree._schema is not None and hasattr(estimator, "feature_names_in_"):
            tree.feature_names_in_ = estimator.feature_names_in_
        tree._trees = fitted._replace(split_values=fitted.split_values / rate)
        trees.nodes.flags.writeable = False
        tree._describe_growth()
    # They are copies, so an edit or a refit could not reach the model.
    members.flags.writeable = False
    BOOSTED_TREES.update(members.flat)
    return members
