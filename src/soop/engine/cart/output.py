"""Where growing trees are written, and how they are handed over."""

import numpy as np

from soop.engine.cart.state import Node
from soop.model.trees.nodes import NODE, Nodes
from soop.model.trees.statistics import STORED, Impurity, NodeTable
from soop.model.trees.trees import CATEGORIES, NODES, VECTORS, Trees
from soop.runtime.arrays import Array, Floats, FloatTable, Int32s, Ints, IntTable
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct


class Output(Struct):
    nodes: Nodes
    n_rows: Ints
    weights: Floats
    impurities: Floats
    values: FloatTable  # empty unless the values of splits cannot be derived
    levels: Int32s
    vectors: FloatTable
    starts: IntTable  # a row for each finished tree and one for the tree that is growing

    n_trees: int = 0
    n_nodes: int = 0
    n_levels: int = 0
    n_vectors: int = 0
    n_classes: int  # 0 unless the members' classes are the target
    most_levels: int

    @inline
    def has_room(self) -> bool:
        """For whatever one more node may add."""
        has_room = self.n_nodes + 3 <= len(self.nodes) and self.n_vectors < len(self.vectors)
        return has_room and self.n_levels + self.most_levels <= len(self.levels)

    @inline
    def _number(self, node: Node) -> float:
        """The value of a node in trees whose leaves are single numbers."""
        value = 1.0 if self.n_classes else node.values[0]
        if self.n_classes == 2:
            value = node.tallies[1].rate if node.n_runs == 2 else float(node.members[node.start] >> 32)
        return min(max(value, node.floor), node.ceiling)

    @helper
    def write_statistics(self, index: int, node: Node) -> None:
        self.n_rows[index], self.weights[index] = node.size, node.weight
        self.impurities[index] = 0.0 if node.is_pure else node.impurity
        if len(self.values):
            values = self.values[index]
            for output in range(len(values)):
                values[output] = self._number(node) if len(values) == 1 else node.values[output]

    @helper
    def write_leaf(self, index: int, node: Node) -> None:
        leaf, vector = self.nodes[index], self.vectors[self.n_vectors]
        leaf.jump, leaf.test = 0, 0
        if len(vector) == 1:
            leaf.value = self._number(node)
        elif self.n_classes and node.is_pure:
            leaf.value = node.members[node.start] >> 32
        else:
            for output in range(len(vector)):
                vector[output] = 0.0 if self.n_classes else node.values[output]
            for run in range(node.n_runs if self.n_classes else 0):
                vector[node.members[node.start + node.edges[0, run]] >> 32] = node.tallies[run].rate
            leaf.value = len(vector) + self.n_vectors - self.starts[self.n_trees, VECTORS]
            self.n_vectors += 1

    @inline
    def end_tree(self) -> None:
        self.n_trees += 1
        ends = self.starts[self.n_trees]
        ends[NODES], ends[CATEGORIES], ends[VECTORS] = self.n_nodes, self.n_levels, self.n_vectors

    def clear(self, n_trees: int) -> None:
        self.starts = np.zeros((n_trees + 1, 3), np.int64)
        self.n_trees = self.n_nodes = self.n_levels = self.n_vectors = 0

    def make_room(self) -> None:
        if self.n_nodes + 3 > len(self.nodes):
            for name in ("nodes", "n_rows", "weights", "impurities", "values"):
                setattr(self, name, _doubled(getattr(self, name)))
        if self.n_levels + self.most_levels > len(self.levels):
            self.levels = _doubled(self.levels)
        if self.n_vectors == len(self.vectors):
            self.vectors = _doubled(self.vectors)

    def harvest(self) -> tuple[Trees, NodeTable]:
        """A copy of the trees, and a view of their statistics."""
        n_nodes = self.n_nodes
        trees = Trees(
            nodes=self.nodes[:n_nodes].view(np.uint8).copy().view(NODE),
            categories=self.levels[: self.n_levels].copy(),
            vectors=self.vectors[: self.n_vectors].copy(),
            starts=self.starts,
            output_columns=np.zeros(self.n_trees, np.int64),
            has_categories=self.most_levels > 0,
        )
        columns = self.n_rows, self.weights, self.impurities, self.values
        return trees, NodeTable(*(column[:n_nodes] for column in columns))


def new_output(n_rows: int, width: int, n_classes: int, most_levels: int, impurity: Impurity) -> Output:
    capacity = min(2 * n_rows + 1024, 2**17)
    return Output(
        nodes=np.empty(capacity, NODE),
        n_rows=np.empty(capacity, np.int64),
        weights=np.empty(capacity),
        impurities=np.empty(capacity),
        values=np.empty((capacity if impurity.merging == STORED else 0, width)),
        levels=np.empty(most_levels + 1024, np.int32),
        vectors=np.empty((256, width)),
        starts=np.zeros((1, 3), np.int64),
        n_classes=n_classes,
        most_levels=most_levels,
    )


def _doubled(array: Array) -> Array:
    larger = np.empty((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)].view(np.uint8)[...] = array.view(np.uint8)
    return larger
