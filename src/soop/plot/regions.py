"""What a model of one or two columns predicts everywhere, and how an SVM gets there."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.pipeline import Pipeline

from soop.plot.canvas import INK, add_legend, add_legend_strip, own_axes
from soop.plot.plane import Plane, table_for
from soop.plot.text import plain, shortened
from soop.runtime.arrays import Ints
from soop.tree.node_labels import PALETTE


def boundary(estimator: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The regions of any classifier of two columns, or the predictions of any regressor of one or two.

    `X` sets the range, and with `y` its rows are drawn as points.
    """
    plane = Plane(estimator, X, y)
    predicted, ax = plane.predicted(estimator), own_axes(ax)
    plane.draw_predictions(ax, predicted)
    if plane.classes is None and not plane.is_line:
        name = shortened(plane.names[2])
        ax.figure.colorbar(ax.collections[-1], ax=ax).set_label(name, **plain([name]))
    plane.name_axes(ax)
    if entries := plane.draw_rows(ax):
        add_legend(ax, entries)
    return ax


def margin(estimator: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """An SVM on its training rows, with the support vectors ringed. It may end a pipeline.

    A classifier of two columns shows its boundary and, for two classes, its margins. A regressor of one column
    shows its tube.
    """
    machine = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    plane = Plane(estimator, X, y)
    if not hasattr(machine, "support_") and not type(machine).__name__.startswith("LinearSV"):
        raise TypeError(f"margin draws an SVM, not a {type(machine).__name__}. boundary takes any model.")
    if y is None or getattr(machine, "shape_fit_", X.shape if hasattr(X, "shape") else [len(X)])[0] != len(plane.rows):
        raise ValueError("margin needs the X and y that the SVM was fitted to.")
    if plane.classes is None and not plane.is_line:
        raise ValueError("margin draws the tube of a regressor of one column. boundary takes two.")
    ax = own_axes(ax)
    support, entries = (_draw_tube if plane.is_line else _draw_margins)(ax, plane, estimator, machine)
    entries = plane.draw_rows(ax) + entries
    rings = plane.positions()[np.intersect1d(support, plane.shown)]
    size = np.clip(16_000 / len(plane.shown), 25, 110)
    ring = ax.scatter(rings[:, 0], rings[:, 1], size, facecolors="none", edgecolors=INK, linewidths=0.7, zorder=2)
    plane.name_axes(ax)
    add_legend_strip(ax, [*entries, (ring, f"{len(support):,} support vectors")])
    return ax


def _draw_margins(ax: Axes, plane: Plane, estimator: Any, machine: Any) -> tuple[Ints, list[tuple[Any, str]]]:
    scores = estimator.decision_function(table_for(estimator, plane.grid))
    plane.draw_predictions(ax, plane.predicted(estimator))
    if scores.ndim == 1:
        lines: dict[str, Any] = {"colors": INK, "linestyles": ["--", "-", "--"], "linewidths": [0.8, 1.5, 0.8]}
        ax.contour(*plane.axes, plane.on_grid(scores), [-1, 0, 1], **lines)
    entries = [(Line2D([], [], color=INK, linestyle="--", linewidth=0.8), "margin")] * (scores.ndim == 1)
    if hasattr(machine, "support_"):
        return machine.support_, entries
    own = estimator.decision_function(table_for(estimator, plane.rows)).reshape(len(plane.rows), -1)
    is_member = plane.numbers(plane.targets)[:, None] == (np.arange(own.shape[1]) if scores.ndim > 1 else 1)
    return np.flatnonzero((np.where(is_member, own, -own) <= 1 + 1e-3).any(axis=1)), entries


def _draw_tube(ax: Axes, plane: Plane, estimator: Any, machine: Any) -> tuple[Ints, list[tuple[Any, str]]]:
    line = plane.predicted(estimator)
    misses = np.abs(estimator.predict(table_for(estimator, plane.rows)) - plane.positions()[:, 1])
    support = machine.support_ if hasattr(machine, "support_") else np.flatnonzero(misses >= machine.epsilon * 0.999)
    # NuSVR finds its own width: the nearest support vectors lie on the tube.
    width = misses[support].min() if hasattr(machine, "nu") and len(support) else getattr(machine, "epsilon", 0.0)
    tube = ax.fill_between(plane.axes[0], line - width, line + width, color=PALETTE[1], alpha=0.2, linewidth=0)
    plane.draw_predictions(ax, line)
    return support, [(tube, f"tube, ±{width:.3g}")]
