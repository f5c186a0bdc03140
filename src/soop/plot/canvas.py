"""Axes to draw on, and the look that all pictures share."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.legend import Legend

from soop.plot.text import literal_text
from soop.runtime.arrays import Floats

TEXT_COLOUR, LINE_COLOUR = "#2b2f33", "#8a9097"
_PANEL_INCHES = (3.2, 2.8)


def axes_or_new(ax: Axes | None, width: float = 6.0, height: float = 4.2) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()


def panels(ax: Any, n_panels: int) -> list[Axes]:
    """Take the panels from a sequence of Axes, or divide one Axes or a new figure into them."""
    n_columns = n_panels if n_panels <= 3 else math.ceil(math.sqrt(n_panels))
    n_rows = math.ceil(n_panels / n_columns)
    if ax is None or isinstance(ax, Axes):
        whole = axes_or_new(ax, n_columns * _PANEL_INCHES[0], n_rows * _PANEL_INCHES[1])
        whole.set_axis_off()
        corners = (divmod(index, n_columns) for index in range(n_panels))
        size = (0.96 / n_columns, 0.86 / n_rows)
        return [whole.inset_axes(((x + 0.02) / n_columns, (n_rows - y - 0.98) / n_rows, *size)) for y, x in corners]
    given = np.ravel(ax).tolist()
    if len(given) < n_panels:
        raise ValueError(f"ax must be one Axes or at least {n_panels}, but it has {len(given)}.")
    for spare in given[n_panels:]:
        spare.set_axis_off()
    return given[:n_panels]


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, **literal_text([x]))
    ax.set_ylabel(y, **literal_text([y]))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(LINE_COLOUR)
    ax.tick_params(color=LINE_COLOUR)


def size_in_points(ax: Axes) -> Floats:
    return np.array(ax.bbox.size) * 72 / ax.figure.dpi


def add_legend(ax: Axes, entries: list[tuple[Any, str]], corner: Any = "best", **more: Any) -> Legend:
    handles, labels = zip(*entries, strict=True)
    placeholders = [" "] * len(labels)  # matplotlib would leave out a label that starts with an underscore
    options = {"fontsize": "small", "ncols": -(-len(labels) // 8), "labelspacing": 0.3, "handletextpad": 0.4} | more
    legend = ax.legend(handles, placeholders, loc=corner, edgecolor="none", framealpha=0.85, **options)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **literal_text(labels))
    return legend


def add_legend_strip(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    """Make room for a legend above the data, for a plot that has no empty corner."""
    tight = {"borderaxespad": 0, "borderpad": 0.2, "columnspacing": 0.8, "handlelength": 1.2}
    for n_lines in range(1, len(entries) + 1):
        box = add_legend(ax, entries, "upper center", ncols=-(-len(entries) // n_lines), **tight).get_window_extent()
        if box.width <= ax.bbox.width:
            break
    low, high = ax.get_ylim()
    ax.set_ylim(low, low + (high - low) / max(0.5, 1 - box.height / ax.bbox.height))
    ax.spines["left"].set_bounds(low, high)
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
