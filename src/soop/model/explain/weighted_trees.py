"""A weighted sum of trees, which is the form in which this package takes a model."""

from soop.model.trees.trees import Trees
from soop.runtime.arrays import Floats, Ints
from soop.runtime.jit.struct import Struct


class WeightedTrees(Struct):
    trees: Trees
    weights: Floats  # (n_trees,)
    sources: Ints  # for each column that the trees see, the input column that it comes from
    n_outputs: int
