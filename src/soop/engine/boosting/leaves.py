"""The value that a boosted leaf adds to its rows' scores."""

import math

import numpy as np

from soop.engine.boosting.gradients import BoostingObjective
from soop.engine.boosting.quantiles import group_quantiles
from soop.engine.boosting.sampling import TRAINING
from soop.model.trees.nodes import FEATURE_SHIFT, Nodes
from soop.runtime.arrays import Floats, Int8s, Int32s
from soop.runtime.jit.decorators import inline

_ALWAYS_SAFE_STEP = 3.0


@inline
def leaf_value(newton: float, learning_rate: float, has_exponential_tails: bool) -> float:
    """Shrink a leaf's Newton step by the learning rate.

    Where the Hessian vanishes exponentially, a Newton step of size v overshoots a best step of about log(1 + v).
    """
    step = learning_rate * newton
    if not has_exponential_tails:
        return step
    limit = max(math.log1p(abs(newton)), _ALWAYS_SAFE_STEP)
    return min(max(step, -limit), limit)


def leaf_quantiles(
    objective: BoostingObjective, leaves: Int32s, n_nodes: int, quantile: float, interpolate: bool
) -> Floats:
    """For each node, that quantile of the residuals of the training rows whose leaf it is."""
    (targets, _, roles), weights = objective.samples, objective.unequal_weights()
    groups = np.where(roles == TRAINING, leaves, np.int32(-1))
    return group_quantiles(
        objective.comm, targets - objective.scores[0], weights, groups, n_nodes, quantile, interpolate
    )


def make_monotonic(nodes: Nodes, values: Floats, weights: Floats, monotonic_cst: Int8s) -> Floats:
    """Clip the leaves' values so that no split goes against its feature's monotonic constraint."""
    means, n_nodes = values.tolist(), len(nodes)
    lefts = (np.arange(n_nodes) + nodes["jump"]).tolist()
    splits = np.flatnonzero(nodes["jump"]).tolist()
    for node in reversed(splits):
        left = lefts[node]
        means[node] = (weights[left] * means[left] + weights[left + 1] * means[left + 1]) / weights[node]
    lower, upper = [-math.inf] * n_nodes, [math.inf] * n_nodes
    for node in splits:
        left, direction = lefts[node], monotonic_cst[nodes["test"][node] >> FEATURE_SHIFT]
        lower[left] = lower[left + 1] = lower[node]
        upper[left] = upper[left + 1] = upper[node]
        if direction:
            middle = min(max(means[left] / 2 + means[left + 1] / 2, lower[node]), upper[node])
            upper[left + int(direction < 0)] = lower[left + int(direction > 0)] = middle
    return np.clip(values, lower, upper)
