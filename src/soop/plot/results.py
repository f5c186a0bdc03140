"""Pictures of numbers that are already known: importances, the depth curve and a confusion matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import confusion_matrix
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from soop.estimator.arguments import check_arguments, column_names
from soop.estimator.parameters import NONE, instance_of, one_of, whole
from soop.inspection import DepthCurve, ShapValues
from soop.plot.canvas import FAINT, INK, add_legend, label_axes, own_axes, size_in_points
from soop.plot.text import n_columns, plain, shortened
from soop.runtime.arrays import Floats
from soop.tree.node_labels import PALETTE

_BLUES = LinearSegmentedColormap.from_list("blues", ["#f7fafd", "#7fb2db", "#174f7f"])
_MOST_CLASSES = 200
_SMALLEST_POINTS = 4.5


def importances(source: Any, *, top: int | None = 15, feature_names: Any = None, ax: Axes | None = None) -> Axes:
    """Bars for the `top` columns, with their uncertainty.

    `source` is a result of `permutation_importance` or `shap_values`, or a model with `feature_importances_`.
    """
    check_arguments("importances", top=(top, whole(1) | NONE))
    names, amounts, spreads, meaning = _read_importances(source)
    names = names if feature_names is None else list(feature_names)
    if len(names) != len(amounts):
        raise ValueError(f"feature_names must contain {len(amounts)} elements, got {len(names)}")
    order = np.argsort(-amounts, kind="stable")[:top]
    labels, places = [shortened(names[index]) for index in order], np.arange(len(order))
    ax = own_axes(ax, 6.4, 1.0 + 0.26 * len(order))
    whiskers = {"ecolor": INK, "elinewidth": 1}
    ax.barh(
        places,
        amounts[order],
        0.7,
        xerr=None if spreads is None else spreads[order],
        color=PALETTE[0],
        alpha=0.8,
        error_kw=whiskers,
    )
    ax.axvline(0, color=FAINT, linewidth=0.8)
    label_axes(ax, meaning, f"top {len(order)} of {len(amounts):,}" if len(order) < len(amounts) else "")
    ax.set_yticks(places, labels, **plain(labels))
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
    if (shares := getattr(source, "feature_importances_", None)) is None:
        raise TypeError(
            f"{type(source).__name__} has no feature_importances_. Pass a result of permutation_importance."
        )
    if not hasattr(source, "bootstrap"):  # only in a forest are the members draws of one thing
        return column_names(source), shares, None, "share of the decrease in impurity"
    by_tree = np.array([tree.feature_importances_ for tree in source.estimators_])
    errors = 2 * by_tree.std(axis=0) / np.sqrt(len(by_tree))
    return column_names(source), shares, errors, "share of impurity removed, ± 2 standard errors"


def depth_curve(curve: DepthCurve, *, ax: Axes | None = None) -> Axes:
    """A result of `soop.inspection.depth_curve`: mean scores, their range over the folds, and the depth to pick."""
    check_arguments("depth_curve", curve=(curve, instance_of(DepthCurve, "a result of soop.inspection.depth_curve")))
    ax, entries = own_axes(ax), []
    for name, scores, colour in (
        ("train", curve.train_scores, PALETTE[1]),
        ("validation", curve.validation_scores, PALETTE[0]),
    ):
        ax.fill_between(curve.depths, np.nanmin(scores, 1), np.nanmax(scores, 1), color=colour, alpha=0.18, linewidth=0)
        entries.append((ax.plot(curve.depths, np.nanmean(scores, 1), color=colour, marker="o", markersize=3)[0], name))
    best = np.nanmean(curve.validation_scores[curve.depths.searchsorted(curve.best_depth)])
    ax.axvline(curve.best_depth, color=FAINT, linewidth=0.8, linestyle=":")
    (ring,) = ax.plot(curve.best_depth, best, "o", markersize=10, markerfacecolor="none", color=INK)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    label_axes(ax, "max_depth", "R²" if curve.metric == "r2" else curve.metric)
    add_legend(ax, [*entries, (ring, f"best: depth {curve.best_depth}, {best:.4g}")], "lower right")
    return ax


def confusion(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A confusion matrix, with the parameters of `sklearn.metrics.confusion_matrix`.

    Counts are shaded by their share of the actual class, so that a rare class shows as clearly as a common one.
    """
    check_arguments("confusion", normalize=(normalize, one_of("true", "pred", "all") | NONE))
    labels = unique_labels(y_true, y_pred) if labels is None else np.asarray(labels)
    if len(labels) > _MOST_CLASSES:
        raise ValueError(f"A picture holds at most {_MOST_CLASSES} classes, not {len(labels)}. Choose some by labels=.")
    cells = confusion_matrix(y_true, y_pred, labels=labels, sample_weight=sample_weight, normalize=normalize)
    totals = cells.max(keepdims=True) if normalize else cells.sum(axis=1, keepdims=True)
    shades, names, n_classes = (
        cells / np.where(totals, totals, 1),
        [shortened(name, 20) for name in labels],
        len(labels),
    )
    side = min(12, 3 + 0.25 * n_classes)
    ax, edges = own_axes(ax, side + 0.4, side), np.arange(n_classes + 1) - 0.5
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
    for (row, column), text in written.items() if points >= _SMALLEST_POINTS else ():
        colour = "white" if shades[row, column] > 0.65 else INK
        ax.text(column, row, text, ha="center", va="center", size=points, color=colour, in_layout=False)
    label_axes(ax, "predicted", "actual")
    style: dict[str, Any] = plain(names) | {"size": min(10, 0.85 * cell_points)}
    is_crowded = max(map(n_columns, names)) * 0.52 * style["size"] > cell_points
    turned: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if cell_points > 18 else {"rotation": 90}
    ax.set_xticks(range(n_classes), names, **style, **(turned if is_crowded else {}))
    ax.set_yticks(range(n_classes), names, **style)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax
