"""The features that a leaf may split on, under interaction constraints and `max_features`."""

import math

from soop.engine.boosting.hist.tree import GrowingTree
from soop.runtime.arrays import Bytes, Ints
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct
from soop.runtime.random import keyed_bits


class FeatureFilter(Struct):
    columns: Ints  # by feature: the table's column from which it comes
    path: Ints  # room for the distinct columns that a leaf's ancestors split on
    seed: int

    @helper
    def allow(self, tree: GrowingTree, leaf: int, round_number: int, output: int, is_allowed: Bytes) -> None:
        """Fill `is_allowed`, which has an entry for each feature."""
        params, can_split = tree.params, tree.can_split(leaf)
        for feature in range(len(is_allowed)):
            is_allowed[feature] = can_split
        if can_split and (len(params.interaction_groups) or params.max_interacting):
            self._restrict_interactions(tree, leaf, is_allowed)
        if can_split and params.max_features < 1:
            seed = keyed_bits(keyed_bits(keyed_bits(self.seed, round_number), output), leaf)
            _keep_random_fraction(is_allowed, params.max_features, seed)

    @inline
    def _restrict_interactions(self, tree: GrowingTree, leaf: int, is_allowed: Bytes) -> None:
        """Allow the columns that the leaf's ancestors use, and every group that contains them all."""
        path, groups, n_used, ancestor = self.path, tree.params.interaction_groups, 0, leaf
        for _ in range(tree.stats[leaf].depth):
            ancestor = tree.stats[ancestor].parent
            path[n_used], index = self.columns[tree.splits[ancestor].feature], 0
            while path[index] != path[n_used]:
                index += 1
            n_used += index == n_used
        if n_used < tree.params.max_interacting:
            return
        for feature in range(len(is_allowed)):
            is_allowed[feature] = False
            for index in range(n_used):
                is_allowed[feature] |= self.columns[feature] == path[index]
        for group in range(len(groups)):
            index = 0
            while index < n_used and groups[group, path[index]]:
                index += 1
            if index == n_used:
                for feature in range(len(is_allowed)):
                    is_allowed[feature] |= groups[group, self.columns[feature]]


@inline
def _keep_random_fraction(is_allowed: Bytes, fraction: float, seed: int) -> None:
    """Selection sampling (Knuth's Algorithm S), which keeps an exact number."""
    n_left = 0
    for feature in range(len(is_allowed)):
        n_left += is_allowed[feature]
    n_wanted = math.ceil(fraction * n_left)
    for feature in range(len(is_allowed)):
        if is_allowed[feature]:
            is_allowed[feature] = (keyed_bits(seed, feature) >> 31) * n_left >> 32 < n_wanted  # 32 random bits
            n_left, n_wanted = n_left - 1, n_wanted - is_allowed[feature]
