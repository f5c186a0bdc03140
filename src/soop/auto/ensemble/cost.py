"""What a member costs to predict with, so that more time for the search does not mean an ever slower model.

A cost is in microseconds for each row of a large batch, on one thread. It is estimated from the model's size and never
timed, so that a search with a fixed number of trials repeats.
"""

import math

from soop.auto.ensemble.members import Member
from soop.model.network import Network
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.statistics import FittedTrees
from soop.svm import SVC, SVR
from soop.tree.base import BaseTreeModel

_COLUMN = 0.005  # to preprocess
_BOOSTED_LEVEL, _LINEAR_LEVEL, _FOREST_LEVEL = 0.00015, 0.003, 0.002  # one step down one tree
_MULTIPLY_ADD = 0.000025
_KERNEL_OVERHEAD = 10  # a kernel's value costs this many multiply-adds beside those of the distance
_FREE_COST = 15.0  # any blend may cost this much
_COST_OVER_BEST = 3.0  # and one whose best member is slow, this many times that member's cost


def prediction_cost(member: Member, growth: float = 1.0) -> float:
    """`growth` multiplies the rounds of a booster, and the training rows of any other learner."""
    learner, width = member.learner, member.preprocessor.width()
    cost = _COLUMN * width
    if isinstance(learner, BoostedTrees):
        return cost + growth * _n_steps(learner.fitted) * (_LINEAR_LEVEL if learner.linear else _BOOSTED_LEVEL)
    if isinstance(learner, Network):
        return cost + sum(layer.size for layer in learner.layers) * 2 * _MULTIPLY_ADD  # It computes in float64.
    if isinstance(learner, BaseTreeModel):
        return cost + _n_steps(learner._fitted_trees()) * _FOREST_LEVEL
    if isinstance(learner, SVC | SVR):
        n_vectors = growth * len(learner.support_)
        return cost + n_vectors * (width + _KERNEL_OVERHEAD + len(member.classes)) * _MULTIPLY_ADD
    return cost


def affordable_cost(best_cost: float) -> float:
    """What the members of a blend may cost together, given the cost of its best trial."""
    return max(_FREE_COST, _COST_OVER_BEST * best_cost)


def _n_steps(fitted: FittedTrees) -> float:
    n_trees = fitted.trees.n_trees
    return n_trees * (1 + math.log2(len(fitted.leaf_rows) / n_trees))
