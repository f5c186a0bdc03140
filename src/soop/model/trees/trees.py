"""Any number of trees, end to end in shared arrays."""

from collections.abc import Sequence

import numpy as np

from soop.model.trees.nodes import CATEGORY_LIST, CATEGORY_MASK, FEATURE_SHIFT, LOW_HALF, MAX_FEATURES, Nodes
from soop.runtime.arrays import Array, FloatTable, Int32s, Ints, IntTable
from soop.runtime.jit.struct import Struct

NODES, CATEGORIES, VECTORS = range(3)


class Trees(Struct):
    """Every reference inside a tree is relative to that tree, so trees are joined and cut out by copying.

    With `vectors` one column wide, a leaf's value is a number for the tree's output column. Otherwise it
    names a vector: a value v below the width is the v-th unit vector, as in a pure leaf of class v, and any
    other is row v - width of the tree's `vectors`.
    """

    nodes: Nodes
    categories: Int32s
    vectors: FloatTable
    starts: IntTable  # where each tree begins in those three, and a last row for their ends
    output_columns: Ints  # per tree; all zero unless trees take turns over the outputs, as in boosting
    has_categories: bool

    @property
    def n_trees(self) -> int:
        return len(self.output_columns)

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    def select(self, first: int, stop: int) -> "Trees":
        """A view of a run of the trees."""
        begin, end = self.starts[first], self.starts[stop]
        return Trees(
            nodes=self.nodes[begin[NODES] : end[NODES]],
            categories=self.categories[begin[CATEGORIES] : end[CATEGORIES]],
            vectors=self.vectors[begin[VECTORS] : end[VECTORS]],
            starts=self.starts[first : stop + 1] - begin,
            output_columns=self.output_columns[first:stop],
            has_categories=self.has_categories,
        )

    def leaf_values(self) -> Array:
        """One row for each leaf, in the order of the nodes."""
        leaves = np.flatnonzero(self.nodes["jump"] == 0)
        named = self.nodes["value"][leaves]
        if self.width == 1:
            return named[:, None]
        named = named.astype(np.int64)
        values, is_unit = np.zeros((len(leaves), self.width)), named < self.width
        values[is_unit, named[is_unit]] = 1
        values[~is_unit] = self.vectors[(self.starts[self.owners(leaves), VECTORS] + named - self.width)[~is_unit]]
        return values

    def check(self, n_features: int, n_outputs: int) -> None:
        """Raise `ValueError` unless kernels can follow every reference. For arrays that came from a file."""
        sizes = (len(self.nodes), len(self.categories), len(self.vectors))
        _require(self.starts.shape == (self.n_trees + 1, 3) and min(self.n_trees, self.width) >= 1, "table of trees")
        _require(not self.starts[0].any() and tuple(self.starts[-1]) == sizes, "table of trees")
        extents = np.diff(self.starts, axis=0)
        _require(self.starts.min() >= 0 and (extents >= (1, 0, 0)).all(), "table of trees")
        _require(((self.output_columns >= 0) & (self.output_columns <= n_outputs - self.width)).all(), "tree's output")
        _require(self.categories.min(initial=0) >= 0 and n_features <= MAX_FEATURES, "level or column")
        kinds = np.zeros(2**FEATURE_SHIFT, bool)
        kinds[[1, 3, CATEGORY_MASK, CATEGORY_LIST] if self.has_categories else [1, 3]] = True

        # A run of trees at a time, which keeps the work in the cache.
        firsts = np.unique(self.starts[:-1, NODES] >> 15, return_index=True)[1].tolist()
        for first, stop in zip(firsts, [*firsts[1:], self.n_trees], strict=True):
            run, sizes_of = self.select(first, stop), extents[first:stop]
            jumps, tests = run.nodes["jump"].copy(), run.nodes["test"].copy()
            splits, roots = np.flatnonzero(jumps != 0), run.starts[:-1, NODES]
            _require((2 * np.diff(splits.searchsorted(run.starts[:, NODES])) + 1 == sizes_of[:, NODES]).all(), "child")
            left, asked = splits + jumps.take(splits), tests.take(splits)
            _require(left.max(initial=-1) + 1 < len(jumps), "child")
            # There are as many children as nodes below roots. If none is left out, each has one parent, which is
            # before it, and so in its own tree.
            is_reached = np.zeros(len(jumps), bool)
            is_reached[left] = is_reached[1:][left] = is_reached[roots] = True
            _require(is_reached.all(), "child")
            _require(kinds.take(asked & (len(kinds) - 1)).all() and np.count_nonzero(tests) == len(splits), "test")
            _require(int(tests.max()) >> FEATURE_SHIFT < n_features, "column")
            if len(lists := splits[asked & CATEGORY_LIST != 0]):
                bits = run.nodes["value"][lists].view(np.int64)
                start, length, room = bits >> 32, bits & LOW_HALF, sizes_of[run.owners(lists), CATEGORIES]
                _require(((start >= 0) & (length > 0) & (start + length <= room)).all(), "list")
            if self.width > 1:
                named = run.nodes["value"].copy()
                named[splits] = 0
                highest = np.maximum.reduceat(named, roots)
                _require(named.min() >= 0 and (highest < self.width + sizes_of[:, VECTORS]).all(), "leaf")

    def owners(self, nodes: Ints) -> Ints:
        """The trees that those nodes belong to."""
        return np.searchsorted(self.starts[:, NODES], nodes, side="right") - 1


def _require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"the trees are damaged: a {part} is out of range")


def join_trees(parts: Sequence[Trees]) -> Trees:
    if len(parts) == 1:
        return parts[0]
    extents = np.concatenate([np.zeros((1, 3), np.int64), *(np.diff(part.starts, axis=0) for part in parts)])
    return Trees(
        # As bytes: NumPy copies records field by field, several times slower.
        nodes=np.concatenate([part.nodes.view(np.uint8) for part in parts]).view(parts[0].nodes.dtype),
        categories=np.concatenate([part.categories for part in parts]),
        vectors=np.concatenate([part.vectors for part in parts]),
        starts=extents.cumsum(axis=0),
        output_columns=np.concatenate([part.output_columns for part in parts]),
        has_categories=any(part.has_categories for part in parts),
    )
