"""The trees of a fit as they are kept until it ends, and joined then: per tree, that is a few copies."""

from collections.abc import Sequence

import numpy as np

from soop.model.trees.nodes import CATEGORY_LIST, CATEGORY_MASK, NODE, Nodes
from soop.model.trees.trees import Trees
from soop.runtime.arrays import Int32s


def join_grown(nodes: Sequence[Nodes], levels: Sequence[Int32s], n_outputs: int) -> Trees:
    """Whole rounds of trees, each given by its nodes and its levels."""
    joined = np.frombuffer(bytearray().join(own.tobytes() for own in nodes), NODE)  # NumPy joins records slowly
    starts = np.zeros((len(nodes) + 1, 3), np.int64)
    starts[1:, 0], starts[1:, 1] = list(map(len, nodes)), list(map(len, levels))
    return Trees(
        nodes=joined,
        categories=np.concatenate([np.empty(0, np.int32), *levels]),
        vectors=np.empty((0, 1)),
        starts=starts.cumsum(axis=0),
        output_columns=np.arange(len(nodes)) % n_outputs,
        has_categories=bool((joined["test"] & (CATEGORY_MASK | CATEGORY_LIST)).any()),
    )
