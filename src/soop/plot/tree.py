"""A drawn tree: from the top down or, where that leaves the text too small, from left to right."""

import textwrap
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.text import Annotation
from matplotlib.textpath import text_to_path

from soop.estimator.arguments import check_arguments, with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import NONE, real, whole
from soop.plot.canvas import LINE_COLOUR, TEXT_COLOUR, size_in_points
from soop.plot.layout import TreeLayout, lay_out
from soop.plot.text import literal_text, shortened
from soop.runtime.arrays import FloatTable, Ints
from soop.tree.docstrings import DISPLAY_ENTRIES
from soop.tree.node_labels import LabelOptions, NodeLabels, Visit

_MAX_BOXES, _BOXES_BY_DEFAULT, _LEVELS_BY_DEFAULT = 5000, 500, 30
_LINE, _PAD, _MARGIN = 1.24, 0.35, 0.6  # in units of the font size
_GOOD_POINTS, _MAX_POINTS = 9.0, 12.0
_PAGE_POINTS = np.array([13.0, 13.0]) * 72  # the room that a figure of our own may take
_FORMS = ((False, False), (True, False), (True, True))  # whether sideways, and whether the last level is flattened
_LETTERS_PER_LINE, _MAX_CATEGORIES = 28, 5


class _Drawing(NamedTuple):
    texts: list[str]
    layout: TreeLayout
    is_sideways: bool

    def placed(self, points: FloatTable) -> FloatTable:
        """From the layout's coordinates to x and y, with y running down."""
        return points[..., ::-1] if self.is_sideways else points

    def font_points(self, room: FloatTable) -> float:
        return float((room / (self.placed(self.layout.extent) + 2 * _MARGIN)).min())


class _Box(Annotation):
    """A node whose font size follows the Axes, which a layout, a window or a zoom may resize after the call."""

    fitted_points: float | None = None  # a size that the user sets is left alone

    def draw(self, renderer: Any) -> None:
        if self.get_fontsize() == self.fitted_points:
            ax: Any = self.axes
            unit = np.abs(size_in_points(ax) / ax.viewLim.size).min()
            self.fitted_points = float(np.clip(unit, 1, _MAX_POINTS))
            self.set_fontsize(self.fitted_points)
        super().draw(renderer)


@with_python_scalars
@shared_docs(DISPLAY_ENTRIES)
def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Axes | None = None,
    fontsize: float | None = None,
    fill_colors: Any = None,
) -> list[Annotation]:
    """Draw a tree with Matplotlib.

    Parameters
    ----------
    $decision_tree
    max_depth : int, default=None
        The deepest level to draw. With None, it draws up to 30 levels and 500 boxes. A split whose branches are left
        out has a dashed edge.
    $feature_names
    class_names : array-like of shape (n_classes,) or bool, default=None
        Names for the classes, in the order of ``classes_``. By default they are the labels themselves. True numbers
        them, and False shows no class.
    $label
    $filled
    $impurity
    $node_ids
    $proportion
    $rounded
    $precision
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default they are the current ones or, if no figure is open, those of a new figure of the
        size that the tree needs.
    fontsize : float, default=None
        The size of the text in points. By default it is fitted to the axes.
    $fill_colors

    Returns
    -------
    list of matplotlib.text.Annotation
        The box of each node that was drawn, in preorder.

    Notes
    -----
    Unlike scikit-learn's, it names columns, categories and classes as in the fit, and the result holds only the boxes,
    without the labels of the root's branches.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from soop.tree import DecisionTreeClassifier, plot_tree
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> len(plot_tree(tree, filled=True, ax=Figure().add_subplot()))
    3
    """
    check_arguments(
        "plot_tree", max_depth=(max_depth, whole(0) | NONE), fontsize=(fontsize, real(0, brackets="()") | NONE)
    )
    details = LabelOptions(label, impurity, node_ids, proportion, precision).checked("plot_tree")
    labels = NodeLabels(decision_tree, feature_names, class_names)
    colours, limit = labels.colours(fill_colors), _depth_to_draw(labels, max_depth)
    visits = list(labels.walk(limit))
    places = {visit.node: place for place, visit in enumerate(visits)}
    parents = np.array([places.get(visit.parent, -1) for visit in visits])
    contents = [_content(labels, visit.node, details, class_names is not False) for visit in visits]
    style = literal_text(line for content in contents for part in content for line in part)
    drawings = [_arrange(contents, visits, parents, tuple(style["fontfamily"]), *form) for form in _FORMS]
    ax, drawing, points = _fit(ax, drawings, fontsize)

    _draw_branches(ax, drawing, parents, points)
    boxes: list[Any] = []
    for (node, depth, _, _), text, (x, y) in zip(
        visits, drawing.texts, drawing.placed(drawing.layout.centres), strict=True
    ):
        box = {
            "boxstyle": f"{'round' if rounded else 'square'},pad={_PAD}",
            "facecolor": labels.fill(node, colours) if filled else "white",
            "edgecolor": LINE_COLOUR,
            "linewidth": min(0.8, points / 10),
            "linestyle": "--" if depth == limit and not labels.is_leaf(node) else "-",
        }
        drawn = _Box(
            text, (x, y), bbox=box, ha="center", va="center", size=points, color=TEXT_COLOUR, in_layout=False, **style
        )
        drawn.fitted_points = None if fontsize else points
        boxes.append(ax.add_artist(drawn))
    return boxes


def _depth_to_draw(labels: NodeLabels, max_depth: int | None) -> int:
    n_boxes = np.bincount(labels.tree.compute_node_depths() - 1).cumsum()
    if max_depth is None:
        return min(_LEVELS_BY_DEFAULT, int(n_boxes.searchsorted(_BOXES_BY_DEFAULT, "right"))) - 1
    if n_boxes[min(max_depth, len(n_boxes) - 1)] > _MAX_BOXES:
        deepest = n_boxes.searchsorted(_MAX_BOXES, "right") - 1
        raise ValueError(
            f"A picture holds at most {_MAX_BOXES} nodes: use max_depth={deepest} or less, or export_text."
        )
    return max_depth


def _content(labels: NodeLabels, node: int, details: LabelOptions, with_class: bool) -> tuple[list[str], list[str]]:
    """Give the lines of the node's split condition, and those of its statistics."""
    facts = [shortened(fact, 4 * _LETTERS_PER_LINE) for fact in labels.facts(node, details, with_class=with_class)]
    facts = [f"#{node}"] * bool(details.node_ids) + facts
    if labels.is_leaf(node):
        return [], facts
    test = labels.test(node, 0, lambda cut: round(cut, details.precision), _MAX_CATEGORIES)
    name, test = shortened(labels.column(node)), shortened("≤" + test[2:] if test.startswith("<=") else test, 160)
    is_short = len(name) + len(test) < _LETTERS_PER_LINE
    return [f"{name} {test}"] if is_short else [name, *_wrapped(test)], facts


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, _LETTERS_PER_LINE, break_on_hyphens=False)


def _arrange(
    contents: list[tuple[list[str], list[str]]],
    visits: list[Visit],
    parents: Ints,
    fonts: tuple[str, ...],
    sideways: bool,
    flattened: bool,
) -> _Drawing:
    """Sideways, the last level is the crowded one, so it may pay to give its boxes long lines instead of many."""
    depths = np.array([visit.depth for visit in visits])
    texts, sizes = [], np.empty((len(visits), 2))
    for box, (test, facts) in enumerate(contents):
        if flattened and depths[box] == depths.max():
            lines = [" ".join(test)] * bool(test) + [",  ".join(facts)]
        else:
            lines = test + [line for fact in facts for line in _wrapped(fact)]
        width = max(sum(_advance(letter, fonts) for letter in line) for line in lines)
        texts.append("\n".join(lines))
        sizes[box] = width + 2 * _PAD, _LINE * len(lines) + 2 * _PAD
    return _Drawing(texts, lay_out(sizes[:, ::-1] if sideways else sizes, parents, depths), sideways)


@cache
def _advance(letter: str, fonts: tuple[str, ...]) -> float:
    """How far a letter moves the pen, with a little to spare for hinting and for a browser's fonts."""
    font = FontProperties(family=list(fonts), size=100)
    with_letter, without = (
        text_to_path.get_text_width_height_descent(text, font, False)[0] for text in (f"|{letter}|", "||")
    )
    return 1.03 * (with_letter - without) / 100


def _fit(ax: Axes | None, drawings: list[_Drawing], fontsize: float | None) -> tuple[Axes, _Drawing, float]:
    """Choose a drawing and a font size, and give the Axes the drawing's coordinates."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca() if pyplot.get_fignums() else None
    room = _PAGE_POINTS if ax is None else size_in_points(ax)
    drawing = max(drawings, key=lambda one: min(one.font_points(room), _GOOD_POINTS) * (0.75 if one.is_sideways else 1))
    extent = drawing.placed(drawing.layout.extent)
    if ax is None:
        size = (extent + 2 * _MARGIN) * (fontsize or _GOOD_POINTS)
        room = size * min(1, 4 * _PAGE_POINTS.max() / size.max())
        ax = pyplot.figure(figsize=tuple(room / 72), layout="none").add_axes((0, 0, 1, 1))
    points = max(1.0, min(drawing.font_points(room), _MAX_POINTS))
    shown = np.maximum(extent + 2 * _MARGIN, room / (points * 1.3))  # spare room spreads the boxes, but only so far
    (left, top), (right, bottom) = (extent - shown) / 2, (extent + shown) / 2
    ax.set(xlim=(left, right), ylim=(bottom, top))
    ax.set_axis_off()
    return ax, drawing, fontsize or points


def _draw_branches(ax: Axes, drawing: _Drawing, parents: Ints, points: float) -> None:
    centres, joints = drawing.layout.centres, drawing.layout.joints
    starts = centres[parents]
    corners = np.stack([starts, np.c_[starts[:, 0], joints[:, 1]], joints, centres], axis=1)[1:]
    lines = LineCollection(list(drawing.placed(corners)), colors=LINE_COLOUR, linewidths=min(0.9, points / 9))
    ax.add_collection(lines, autolim=False)
    for box, answer in zip(np.flatnonzero(parents == 0), ("True", "False"), strict=False):
        x, y = drawing.placed(np.array([(centres[0, 0] + joints[box, 0]) / 2, joints[box, 1]]))
        backing = {"facecolor": ax.figure.get_facecolor(), "edgecolor": "none", "pad": 0.1 * points}
        turn = 90 * drawing.is_sideways
        ax.text(x, y, answer, size=points, color=TEXT_COLOUR, ha="center", va="center", rotation=turn, bbox=backing)
