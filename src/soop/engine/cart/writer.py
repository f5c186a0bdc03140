"""The growing arrays that nodes are written to, and their conversion to `Trees`."""

import numpy as np

from soop.engine.cart.categorical import copy_right_categories
from soop.engine.cart.state import Splitter
from soop.model.trees.nodes import FEATURE_SHIFT, MISSING_RIGHT, NODE, THRESHOLD, Nodes, set_categories
from soop.model.trees.statistics import NodeTable
from soop.model.trees.trees import CATEGORIES, NODES, VECTORS, Trees
from soop.runtime.arrays import Array, Floats, FloatTable, Int32s, Ints, IntTable
from soop.runtime.jit.decorators import helper, inline
from soop.runtime.jit.struct import Struct


class TreeWriter(Struct):
    """Its arrays are those of `Trees` and `NodeTable`, with room to spare."""

    nodes: Nodes
    n_rows: Ints
    weights: Floats
    impurities: Floats
    values: FloatTable  # empty if a parent's value can be derived from its children's
    categories: Int32s
    vectors: FloatTable
    starts: IntTable  # a row for each finished tree, and one for the tree that is growing

    n_trees: int = 0
    n_nodes: int = 0
    n_categories: int = 0
    n_vectors: int = 0
    n_classes: int  # 0 unless there is one output of classes
    max_categories: int  # that one split can list

    @inline
    def has_room(self) -> bool:
        """Whether the arrays can take all that one more node may add."""
        has_room = self.n_nodes + 3 <= len(self.nodes) and self.n_vectors < len(self.vectors)
        return has_room and self.n_categories + self.max_categories <= len(self.categories)

    @inline
    def _scalar_value(self, splitter: Splitter) -> float:
        """The node's value where that is one number: a regressor's prediction, or the fraction of the second class."""
        node = splitter.node
        value = 1.0 if self.n_classes else node.values[0]
        if self.n_classes == 2:
            value = float(node.samples()[0] >> 32) if node.is_pure else splitter.totals.sums[1].mean
        return min(max(value, node.lower_bound), node.upper_bound)

    @inline
    def _write_vector(self, vector: Floats, splitter: Splitter) -> None:
        node = splitter.node
        for column in range(len(vector)):
            vector[column] = 0.0 if self.n_classes else node.values[column]
        if self.n_classes and node.is_pure:
            vector[node.samples()[0] >> 32] = 1.0
        elif self.n_classes:
            for run in range(splitter.terms.n_runs):
                vector[node.samples()[splitter.terms.edges[0, run]] >> 32] = splitter.totals.sums[run].mean

    @helper
    def write_statistics(self, index: int, splitter: Splitter) -> None:
        node = splitter.node
        self.n_rows[index], self.weights[index] = node.size, node.weight
        self.impurities[index] = 0.0 if node.is_pure else node.impurity
        if len(self.values) and len(self.values[index]) == 1:
            self.values[index, 0] = self._scalar_value(splitter)
        elif len(self.values):
            self._write_vector(self.values[index], splitter)

    @helper
    def write_leaf(self, index: int, splitter: Splitter) -> None:
        leaf, vector = self.nodes[index], self.vectors[self.n_vectors]
        leaf.jump, leaf.test = 0, 0
        if len(vector) == 1:
            leaf.value = self._scalar_value(splitter)
        elif self.n_classes and splitter.node.is_pure:
            leaf.value = splitter.node.samples()[0] >> 32
        else:
            self._write_vector(vector, splitter)
            leaf.value = len(vector) + self.n_vectors - self.starts[self.n_trees, VECTORS]
            self.n_vectors += 1

    @inline
    def write_split(self, index: int, splitter: Splitter, threshold: float, missing_right: bool) -> None:
        """Write the node's test. Its children are linked when they are added."""
        split, best = self.nodes[index], splitter.best
        split.value, split.test = threshold, best.feature << FEATURE_SHIFT | THRESHOLD | MISSING_RIGHT * missing_right
        if splitter.columns.info[best.feature].n_ids:
            start, count = self.starts[self.n_trees, CATEGORIES], best.n_right_categories
            copy_right_categories(splitter, self.categories[self.n_categories :])
            n_kept = set_categories(split, best.feature, self.categories[start:], self.n_categories - start, count)
            self.n_categories += n_kept

    @inline
    def end_tree(self) -> None:
        self.n_trees += 1
        ends = self.starts[self.n_trees]
        ends[NODES], ends[CATEGORIES], ends[VECTORS] = self.n_nodes, self.n_categories, self.n_vectors

    def reset(self, n_trees: int) -> None:
        self.starts = np.zeros((n_trees + 1, 3), np.int64)
        self.n_trees = self.n_nodes = self.n_categories = self.n_vectors = 0

    def make_room(self) -> None:
        if self.n_nodes + 3 > len(self.nodes):
            for name in ("nodes", "n_rows", "weights", "impurities", "values"):
                setattr(self, name, doubled(getattr(self, name)))
        if self.n_categories + self.max_categories > len(self.categories):
            self.categories = doubled(self.categories)
        if self.n_vectors == len(self.vectors):
            self.vectors = doubled(self.vectors)

    def to_trees(self) -> tuple[Trees, NodeTable]:
        """A copy of the trees, and a view of their statistics."""
        n_nodes = self.n_nodes
        trees = Trees(
            nodes=self.nodes[:n_nodes].view(np.uint8).copy().view(NODE),
            categories=self.categories[: self.n_categories].copy(),
            vectors=self.vectors[: self.n_vectors].copy(),
            starts=self.starts,
            output_columns=np.zeros(self.n_trees, np.int64),
            has_categories=self.max_categories > 0,
        )
        columns = self.n_rows, self.weights, self.impurities, self.values
        return trees, NodeTable(*(column[:n_nodes] for column in columns))


def new_writer(n_rows: int, width: int, n_classes: int, max_categories: int, stores_values: bool) -> TreeWriter:
    capacity = min(2 * n_rows + 1024, 2**17)
    return TreeWriter(
        nodes=np.empty(capacity, NODE),
        n_rows=np.empty(capacity, np.int64),
        weights=np.empty(capacity),
        impurities=np.empty(capacity),
        values=np.empty((capacity if stores_values else 0, width)),
        categories=np.empty(max_categories + 1024, np.int32),
        vectors=np.empty((256, width)),
        starts=np.zeros((1, 3), np.int64),
        n_classes=n_classes,
        max_categories=max_categories,
    )


def doubled(array: Array) -> Array:
    """A copy that is twice as long. It is made as bytes, since NumPy copies records field by field."""
    larger = np.empty((2 * len(array), *array.shape[1:]), array.dtype)
    larger[: len(array)].view(np.uint8)[...] = array.view(np.uint8)
    return larger
