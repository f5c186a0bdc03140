"""The criteria that a tree's `criterion` parameter can name. docs/trees.md shows how to add one."""

import math

from soop.engine.cart.absolute_error import AbsoluteErrorCriterion
from soop.engine.cart.criterion import Criterion, DivergenceCriterion, VarianceCriterion


class GiniCriterion(VarianceCriterion):
    """Σ p (1 - p) over the fractions p of the classes."""

    is_classification = True


class EntropyCriterion(DivergenceCriterion):
    """-Σ p log₂ p over the fractions p of the classes."""

    is_classification = True
    impurity_unit = math.log(2)


class SquaredErrorCriterion(VarianceCriterion):
    """The mean of (y - m)², where m is the node's mean."""


class PoissonCriterion(DivergenceCriterion):
    """The mean of y log(y / m), where m is the node's mean. A mean of zero has no finite loss on new data."""

    requires_positive_sums = True


CRITERIA: dict[str, type[Criterion]] = {
    "gini": GiniCriterion,
    "entropy": EntropyCriterion,
    "log_loss": EntropyCriterion,
    "squared_error": SquaredErrorCriterion,
    "friedman_mse": SquaredErrorCriterion,  # Friedman's score puts the splits of one output in the same order
    "absolute_error": AbsoluteErrorCriterion,
    "poisson": PoissonCriterion,
}
