"""Decision regions of a model of one or two columns, and the margins of an SVM."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.pipeline import Pipeline

from soop.estimator.docstrings import shared_docs
from soop.plot.canvas import TEXT_COLOUR, add_legend, add_legend_strip, axes_or_new
from soop.plot.docstrings import PLOT_DOCS
from soop.plot.grid import PredictionGrid, with_feature_names
from soop.plot.text import literal_text, shortened
from soop.runtime.arrays import Ints
from soop.tree.node_labels import PALETTE


@shared_docs(PLOT_DOCS)
def boundary(estimator: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the decision regions of a classifier, or the predictions of a regressor.

    Parameters
    ----------
    estimator : estimator
        Any fitted model with one output, from soop or not.
    $X
    $y
    $ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from soop import plot
    >>> from soop.tree import DecisionTreeClassifier
    >>> X, y = make_moons(60, noise=0.2, random_state=0)
    >>> plot.boundary(DecisionTreeClassifier(max_depth=3).fit(X, y), X, y).get_xlabel()
    'x[0]'
    """
    grid = PredictionGrid(estimator, X, y)
    predicted, ax = grid.predicted(estimator), axes_or_new(ax)
    grid.draw_predictions(ax, predicted)
    if grid.classes is None and not grid.is_1d:
        name = shortened(grid.names[2])
        ax.figure.colorbar(ax.collections[-1], ax=ax).set_label(name, **literal_text([name]))
    grid.name_axes(ax)
    if entries := grid.draw_rows(ax):
        add_legend(ax, entries)
    return ax


@shared_docs(PLOT_DOCS)
def margin(estimator: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw an SVM on its training rows, with a ring round each support vector.

    A classifier of two columns shows its decision boundary and, for two classes, its margins. A regressor of one column
    shows its epsilon tube.

    Parameters
    ----------
    estimator : estimator
        A fitted kernel or linear SVM, or a pipeline that ends with one.
    X : array-like or data frame of shape (n_samples, 2) or (n_samples, 1)
        The rows that it was fitted to.
    y : array-like of shape (n_samples,)
        The targets that it was fitted to.
    $ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Notes
    -----
    A linear SVM stores no support vectors, so the rows on or inside its margin, or on or outside its tube, are ringed.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from soop import plot
    >>> from soop.svm import SVC
    >>> X, y = make_moons(60, noise=0.2, random_state=0)
    >>> ax = plot.margin(SVC().fit(X, y), X, y)
    """
    svm = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    grid = PredictionGrid(estimator, X, y)
    if not hasattr(svm, "support_") and not type(svm).__name__.startswith("LinearSV"):
        raise TypeError(f"margin draws an SVM, not a {type(svm).__name__}. boundary takes any model.")
    if y is None or getattr(svm, "shape_fit_", X.shape if hasattr(X, "shape") else [len(X)])[0] != len(grid.rows):
        raise ValueError("margin needs the X and y that the SVM was fitted to.")
    if grid.classes is None and not grid.is_1d:
        raise ValueError("margin draws the tube of a regressor of one column. boundary takes two.")
    ax = axes_or_new(ax)
    support, entries = (_draw_tube if grid.is_1d else _draw_margins)(ax, grid, estimator, svm)
    entries = grid.draw_rows(ax) + entries
    rings = grid.positions()[np.intersect1d(support, grid.shown)]
    size = np.clip(16_000 / len(grid.shown), 25, 110)
    ring = ax.scatter(
        rings[:, 0], rings[:, 1], size, facecolors="none", edgecolors=TEXT_COLOUR, linewidths=0.7, zorder=2
    )
    grid.name_axes(ax)
    add_legend_strip(ax, [*entries, (ring, f"{len(support):,} support vectors")])
    return ax


def _draw_margins(ax: Axes, grid: PredictionGrid, estimator: Any, svm: Any) -> tuple[Ints, list[tuple[Any, str]]]:
    scores = estimator.decision_function(with_feature_names(estimator, grid.points))
    grid.draw_predictions(ax, grid.predicted(estimator))
    if scores.ndim == 1:
        lines: dict[str, Any] = {"colors": TEXT_COLOUR, "linestyles": ["--", "-", "--"], "linewidths": [0.8, 1.5, 0.8]}
        ax.contour(*grid.axes, grid.reshaped(scores), [-1, 0, 1], **lines)
    entries = [(Line2D([], [], color=TEXT_COLOUR, linestyle="--", linewidth=0.8), "margin")] if scores.ndim == 1 else []
    if hasattr(svm, "support_"):
        return svm.support_, entries
    own = estimator.decision_function(with_feature_names(estimator, grid.rows)).reshape(len(grid.rows), -1)
    is_member = grid.class_codes(grid.targets)[:, None] == (np.arange(own.shape[1]) if scores.ndim > 1 else 1)
    return np.flatnonzero((np.where(is_member, own, -own) <= 1 + 1e-3).any(axis=1)), entries


def _draw_tube(ax: Axes, grid: PredictionGrid, estimator: Any, svm: Any) -> tuple[Ints, list[tuple[Any, str]]]:
    line = grid.predicted(estimator)
    errors = np.abs(estimator.predict(with_feature_names(estimator, grid.rows)) - grid.positions()[:, 1])
    support = svm.support_ if hasattr(svm, "support_") else np.flatnonzero(errors >= svm.epsilon * 0.999)
    # NuSVR finds its own width: the nearest support vectors lie on the tube.
    width = errors[support].min() if hasattr(svm, "nu") and len(support) else getattr(svm, "epsilon", 0.0)
    tube = ax.fill_between(grid.axes[0], line - width, line + width, color=PALETTE[1], alpha=0.2, linewidth=0)
    grid.draw_predictions(ax, line)
    return support, [(tube, f"tube, ±{width:.3g}")]
