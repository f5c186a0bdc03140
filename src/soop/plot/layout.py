"""The layout of a drawn tree, after Reingold and Tilford, "Tidier Drawings of Trees" (1981).

Each subtree is described by its left and right contour, an array of shape (n_levels, 2). Sibling subtrees are moved
together until their contours touch, and their parent is centred above them.
"""

from typing import NamedTuple

import numpy as np

from soop.runtime.arrays import FloatTable, Ints

_GAP, _LEVEL_GAP = 0.5, 1.7  # in units of the font size, like all sizes here


class TreeLayout(NamedTuple):
    """The first coordinate runs across the tree and the second away from the root."""

    centres: FloatTable
    sizes: FloatTable
    joints: FloatTable  # where the line into each box turns towards it
    extent: FloatTable


def lay_out(sizes: FloatTable, parents: Ints, depths: Ints) -> TreeLayout:
    """Place boxes of `sizes` (n_boxes, 2), which come in preorder. `parents` holds indices in that order."""
    shifts = np.zeros(len(sizes))  # from the parent
    contours: dict[int, FloatTable] = {}  # of the subtrees whose parent has not been placed
    children: dict[int, list[int]] = {}
    for box in range(len(sizes) - 1, -1, -1):
        contour = np.array([[-0.5, 0.5]]) * sizes[box, 0]
        if box in children:
            second, first = children[box]
            before, after = contours.pop(first), contours.pop(second)
            shared = min(len(before), len(after))
            half = ((before[:shared, 1] - after[:shared, 0]).max() + _GAP) / 2
            shifts[first], shifts[second], before, after = -half, half, before - half, after + half
            contour = np.vstack(
                [contour, np.c_[before[:shared, 0], after[:shared, 1]], before[shared:], after[shared:]]
            )
        contours[box] = contour
        children.setdefault(int(parents[box]), []).append(box)
    across = np.full(len(sizes), -contours[0][:, 0].min())
    for box in range(1, len(sizes)):
        across[box] = across[parents[box]] + shifts[box]
    thickness = np.zeros(depths.max() + 1)
    np.maximum.at(thickness, depths, sizes[:, 1])
    ends = np.cumsum(thickness + _LEVEL_GAP) - _LEVEL_GAP
    starts = (ends - thickness)[depths]
    extent = np.array([np.ptp(contours[0]), ends[-1]])
    return TreeLayout(np.c_[across, starts + sizes[:, 1] / 2], sizes, np.c_[across, starts - _LEVEL_GAP / 2], extent)
