"""Plots of results that are already computed: importances, the depth curve and a confusion matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from soop.estimator.arguments import check_arguments, column_names, with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import NONE, instance_of, one_of, whole
from soop.inspection import DepthCurve, ShapValues
from soop.plot.canvas import LINE_COLOUR, TEXT_COLOUR, add_legend, axes_or_new, label_axes, size_in_points
from soop.plot.docstrings import PLOT_DOCS
from soop.plot.text import display_width, literal_text, shortened
from soop.runtime.arrays import Floats
from soop.tree.node_labels import PALETTE

_BLUES = LinearSegmentedColormap.from_list("blues", ["#f7fafd", "#7fb2db", "#174f7f"])
_MAX_CLASSES = 200
_MIN_FONT_POINTS = 4.5


@with_python_scalars
@shared_docs(PLOT_DOCS)
def importances(source: Any, *, top: int | None = 15, feature_names: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a bar for each of the most important columns, with its uncertainty where that is known.

    Parameters
    ----------
    source : estimator, Bunch or ShapValues
        A fitted model with ``feature_importances_``, or a result of `soop.inspection.permutation_importance` or
        `soop.inspection.shap_values`.
    top : int or None, default=15
        The number of columns to draw. None draws all.
    feature_names : array-like of str, default=None
        The names of the columns. By default they are taken from `source`.
    $ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Notes
    -----
    A whisker spans one standard deviation over the repeats of a permutation importance, and two standard errors over
    the rows of SHAP values or the trees of a forest.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from soop import plot
    >>> from soop.tree import DecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.importances(DecisionTreeClassifier(random_state=0).fit(X, y), top=2)
    >>> ax.get_ylabel()
    'top 2 of 4'
    """
    check_arguments("importances", top=(top, whole(1) | NONE))
    names, values, spreads, meaning = _read_importances(source)
    names = names if feature_names is None else list(feature_names)
    if len(names) != len(values):
        raise ValueError(f"feature_names must contain {len(values)} elements, got {len(names)}")
    order = np.argsort(-values, kind="stable")[:top]
    labels, positions = [shortened(names[index]) for index in order], np.arange(len(order))
    ax = axes_or_new(ax, 6.4, 1.0 + 0.26 * len(order))
    errors, whiskers = None if spreads is None else spreads[order], {"ecolor": TEXT_COLOUR, "elinewidth": 1}
    ax.barh(positions, values[order], 0.7, xerr=errors, color=PALETTE[0], alpha=0.8, error_kw=whiskers)
    ax.axvline(0, color=LINE_COLOUR, linewidth=0.8)
    label_axes(ax, meaning, f"top {len(order)} of {len(values):,}" if len(order) < len(values) else "")
    ax.set_yticks(positions, labels, **literal_text(labels))
    ax.set_ylim(len(order) - 0.4, -0.6)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return ax


def _read_importances(source: Any) -> tuple[list[str], Floats, Floats | None, str]:
    if isinstance(source, ShapValues):
        sizes = np.abs(source.values).reshape(*source.values.shape[:2], -1).mean(axis=2)
        errors = 2 * sizes.std(axis=0) / np.sqrt(len(sizes))
        return source.feature_names, sizes.mean(axis=0), errors, "mean |SHAP value|, ± 2 standard errors"
    if isinstance(source, Mapping):
        if "importances_mean" not in source:
            raise ValueError(
                f"This result has several metrics. Pass one of them, such as result[{next(iter(source))!r}]."
            )
        means = source["importances_mean"]
        names = source.get("names") or [f"x[{column}]" for column in range(len(means))]
        return names, means, source["importances_std"], "drop in score when shuffled, ± 1 deviation"
    check_is_fitted(source)
    if (fractions := getattr(source, "feature_importances_", None)) is None:
        raise TypeError(
            f"{type(source).__name__} has no feature_importances_. Pass a result of permutation_importance."
        )
    if not hasattr(source, "bootstrap"):  # only a forest's trees are independent draws
        return column_names(source), fractions, None, "fraction of the decrease in impurity"
    by_tree = np.array([tree.feature_importances_ for tree in source.estimators_])
    errors = 2 * by_tree.std(axis=0) / np.sqrt(len(by_tree))
    return column_names(source), fractions, errors, "fraction of impurity removed, ± 2 standard errors"


@shared_docs(PLOT_DOCS)
def depth_curve(curve: DepthCurve, *, ax: Axes | None = None) -> Axes:
    """Draw a tree's training and validation scores against its depth, and mark the best depth.

    The lines are means over the folds, and the bands span the folds.

    Parameters
    ----------
    curve : DepthCurve
        A result of `soop.inspection.depth_curve`.
    $ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from soop import plot
    >>> from soop.inspection import depth_curve
    >>> from soop.tree import DecisionTreeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> plot.depth_curve(depth_curve(DecisionTreeClassifier(random_state=0), X, y)).get_xlabel()
    'max_depth'
    """
    check_arguments("depth_curve", curve=(curve, instance_of(DepthCurve, "a result of soop.inspection.depth_curve")))
    ax, entries = axes_or_new(ax), []
    for name, scores, colour in (
        ("train", curve.train_scores, PALETTE[1]),
        ("validation", curve.validation_scores, PALETTE[0]),
    ):
        ax.fill_between(curve.depths, np.nanmin(scores, 1), np.nanmax(scores, 1), color=colour, alpha=0.18, linewidth=0)
        entries.append((ax.plot(curve.depths, np.nanmean(scores, 1), color=colour, marker="o", markersize=3)[0], name))
    best = np.nanmean(curve.validation_scores[curve.depths.searchsorted(curve.best_depth)])
    ax.axvline(curve.best_depth, color=LINE_COLOUR, linewidth=0.8, linestyle=":")
    (ring,) = ax.plot(curve.best_depth, best, "o", markersize=10, markerfacecolor="none", color=TEXT_COLOUR)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    label_axes(ax, "max_depth", "R²" if curve.metric == "r2" else curve.metric)
    add_legend(ax, [*entries, (ring, f"best: depth {curve.best_depth}, {best:.4g}")], "lower right")
    return ax


@shared_docs(PLOT_DOCS)
def confusion(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a confusion matrix, with a row for each actual class and a column for each predicted class.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The actual classes.
    y_pred : array-like of shape (n_samples,)
        The predicted classes.
    labels : array-like, default=None
        The classes to draw, in order, and at most 200. By default they are all that occur, sorted.
    $sample_weight
    normalize : {"true", "pred", "all"}, default=None
        Show fractions of each row, of each column or of the total, instead of counts.
    $ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Notes
    -----
    Unlike in scikit-learn's ``ConfusionMatrixDisplay``, counts are shaded by their fraction of the actual class, so
    that a rare class shows as clearly as a common one.

    Examples
    --------
    >>> from soop import plot
    >>> ax = plot.confusion(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    >>> [text.get_text() for text in ax.texts]
    ['1', '1', '0', '1']
    """
    check_arguments("confusion", normalize=(normalize, one_of("true", "pred", "all") | NONE))
    labels = unique_labels(y_true, y_pred) if labels is None else np.asarray(labels)
    if len(labels) > _MAX_CLASSES:
        raise ValueError(f"A picture holds at most {_MAX_CLASSES} classes, not {len(labels)}. Choose some by labels=.")
    cells = confusion_matrix(y_true, y_pred, labels=labels, sample_weight=sample_weight, normalize=normalize)
    totals = cells.max(keepdims=True) if normalize else cells.sum(axis=1, keepdims=True)
    shades = cells / np.where(totals, totals, 1)
    names, n_classes = [shortened(name, 20) for name in labels], len(labels)
    side = min(12, 3 + 0.25 * n_classes)
    ax, edges = axes_or_new(ax, side + 0.4, side), np.arange(n_classes + 1) - 0.5
    ax.pcolormesh(
        edges, edges, shades, cmap=_BLUES, vmin=0, vmax=1, edgecolors="white", linewidth=min(1, 10 / n_classes)
    )
    ax.set(ylim=edges[[-1, 0]], aspect="equal")
    cell_points = size_in_points(ax).min() / n_classes
    written = {
        cell: f"{value:.0%}" if normalize else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        for cell, value in np.ndenumerate(cells)
        if value or n_classes <= 6
    }
    points = min(12, cell_points / (0.62 * max(map(len, written.values()), default=1) + 0.4))
    if points >= _MIN_FONT_POINTS:
        for (row, column), text in written.items():
            colour = "white" if shades[row, column] > 0.65 else TEXT_COLOUR
            ax.text(column, row, text, ha="center", va="center", size=points, color=colour, in_layout=False)
    label_axes(ax, "predicted", "actual")
    style: dict[str, Any] = literal_text(names) | {"size": min(10, 0.85 * cell_points)}
    is_crowded = max(map(display_width, names)) * 0.52 * style["size"] > cell_points
    turned: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if cell_points > 18 else {"rotation": 90}
    ax.set_xticks(range(n_classes), names, **style, **(turned if is_crowded else {}))
    ax.set_yticks(range(n_classes), names, **style)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
