"""Any number of trees, concatenated in shared arrays."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from soop.model.trees.nodes import CATEGORY_LIST, CATEGORY_MASK, FEATURE_SHIFT, LOW_HALF, MAX_FEATURES, Nodes
from soop.runtime.arrays import Array, FloatTable, Int32s, Ints, IntTable
from soop.runtime.jit.struct import Struct

NODES, CATEGORIES, VECTORS = range(3)


class Trees(Struct):
    """The nodes, category lists and leaf vectors of one or more trees.

    Every index inside a tree is relative to that tree, so trees can be joined and sliced without renumbering.

    If `vectors` has one column, a leaf's value is the number that the tree adds to its output column. Otherwise it
    is an index. An index v below the width stands for the v-th unit vector, as in a pure leaf of class v. Any other
    index stands for row ``v - width`` of the tree's part of `vectors`.
    """

    nodes: Nodes
    categories: Int32s
    vectors: FloatTable
    starts: IntTable  # (n_trees + 1, 3): where each tree starts in those three arrays
    output_columns: Ints  # (n_trees,): the first output that each tree adds to; 0 except in multiclass boosting
    has_categories: bool

    @property
    def n_trees(self) -> int:
        return len(self.output_columns)

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    def select(self, first: int, stop: int) -> "Trees":
        """Return a view of the trees from `first` to `stop`."""
        begin, end = self.starts[first], self.starts[stop]
        return Trees(
            nodes=self.nodes[begin[NODES] : end[NODES]],
            categories=self.categories[begin[CATEGORIES] : end[CATEGORIES]],
            vectors=self.vectors[begin[VECTORS] : end[VECTORS]],
            starts=self.starts[first : stop + 1] - begin,
            output_columns=self.output_columns[first:stop],
            has_categories=self.has_categories,
        )

    def with_leaves(self, values: Array) -> "Trees":
        """Return a copy whose leaves take their values from `values`, which has an entry for every node."""
        trees = copy(self)
        trees.nodes = self.nodes.copy()
        np.copyto(trees.nodes["value"], values, where=self.nodes["jump"] == 0)
        return trees

    def leaf_values(self) -> Array:
        """Return the leaves' values in node order, with shape (n_leaves, width)."""
        leaves = np.flatnonzero(self.nodes["jump"] == 0)
        stored = self.nodes["value"][leaves]
        if self.width == 1:
            return stored[:, None]
        stored = stored.astype(np.int64)
        values, is_unit = np.zeros((len(leaves), self.width)), stored < self.width
        values[is_unit, stored[is_unit]] = 1
        values[~is_unit] = self.vectors[(self.starts[self.owners(leaves), VECTORS] + stored - self.width)[~is_unit]]
        return values

    def check(self, n_features: int, n_outputs: int) -> None:
        """Raise `ValueError` unless every index is in range. Compiled code does not check those of a loaded model."""
        sizes = (len(self.nodes), len(self.categories), len(self.vectors))
        _require(self.starts.shape == (self.n_trees + 1, 3) and min(self.n_trees, self.width) >= 1, "table of trees")
        _require(not self.starts[0].any() and tuple(self.starts[-1]) == sizes, "table of trees")
        extents = np.diff(self.starts, axis=0)
        _require(self.starts.min() >= 0 and (extents >= (1, 0, 0)).all(), "table of trees")
        _require(((self.output_columns >= 0) & (self.output_columns <= n_outputs - self.width)).all(), "tree's output")
        _require(self.categories.min(initial=0) >= 0 and n_features <= MAX_FEATURES, "category or column")
        kinds = np.zeros(2**FEATURE_SHIFT, bool)
        kinds[[1, 3, CATEGORY_MASK, CATEGORY_LIST] if self.has_categories else [1, 3]] = True

        # The trees are checked in batches of about 2**15 nodes, which fit in the cache.
        firsts = np.unique(self.starts[:-1, NODES] >> 15, return_index=True)[1].tolist()
        for first, stop in zip(firsts, [*firsts[1:], self.n_trees], strict=True):
            batch, batch_sizes = self.select(first, stop), extents[first:stop]
            jumps, tests = batch.nodes["jump"].copy(), batch.nodes["test"].copy()
            splits, roots = np.flatnonzero(jumps != 0), batch.starts[:-1, NODES]
            n_splits = np.diff(splits.searchsorted(batch.starts[:, NODES]))
            _require((2 * n_splits + 1 == batch_sizes[:, NODES]).all(), "child")
            left, split_tests = splits + jumps.take(splits), tests.take(splits)
            _require(left.max(initial=-1) + 1 < len(jumps), "child")
            # There are as many child slots as non-root nodes. So if every node is reached, each has exactly one
            # parent, which is stored before it and therefore in the same tree.
            is_reached = np.zeros(len(jumps), bool)
            is_reached[left] = is_reached[1:][left] = is_reached[roots] = True
            _require(is_reached.all(), "child")
            _require(kinds.take(split_tests & (len(kinds) - 1)).all(), "test")
            _require(np.count_nonzero(tests) == len(splits), "test")
            _require(int(tests.max()) >> FEATURE_SHIFT < n_features, "column")
            if len(list_splits := splits[split_tests & CATEGORY_LIST != 0]):
                bits = batch.nodes["value"][list_splits].view(np.int64)
                start, length = bits >> 32, bits & LOW_HALF
                n_listed = batch_sizes[batch.owners(list_splits), CATEGORIES]
                _require(((start >= 0) & (length > 0) & (start + length <= n_listed)).all(), "list")
            if self.width > 1:
                stored = batch.nodes["value"].copy()
                stored[splits] = 0
                highest = np.maximum.reduceat(stored, roots)
                _require(stored.min() >= 0 and (highest < self.width + batch_sizes[:, VECTORS]).all(), "leaf")

    def owners(self, nodes: Ints) -> Ints:
        """Return the index of the tree that each of `nodes` belongs to."""
        return np.searchsorted(self.starts[:, NODES], nodes, side="right") - 1


def _require(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"the trees are damaged: a {part} is out of range")


def join_trees(parts: Sequence[Trees]) -> Trees:
    """Concatenate trees that have the same width."""
    if len(parts) == 1:
        return parts[0]
    extents = np.concatenate([np.zeros((1, 3), np.int64), *(np.diff(part.starts, axis=0) for part in parts)])
    return Trees(
        # NumPy copies records field by field, so concatenating their bytes is several times faster.
        nodes=np.concatenate([part.nodes.view(np.uint8) for part in parts]).view(parts[0].nodes.dtype),
        categories=np.concatenate([part.categories for part in parts]),
        vectors=np.concatenate([part.vectors for part in parts]),
        starts=extents.cumsum(axis=0),
        output_columns=np.concatenate([part.output_columns for part in parts]),
        has_categories=any(part.has_categories for part in parts),
    )
