"""A chapter's pictures as SVG whose text stays text. Each is narrow enough to be read on a phone."""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from soop import plot
from soop.auto.validation.metrics import METRICS
from soop.plot.canvas import LINE_COLOUR, TEXT_COLOUR, add_legend, label_axes
from soop.plot.text import literal_text, shortened
from soop.report.facts import (
    DepthFacts,
    HoldoutPredictions,
    Importances,
    PartialDependence,
    TargetFacts,
    most_common_classes,
)
from soop.report.parts import OptionalParts
from soop.report.summaries import precision_recall
from soop.runtime.arrays import Ints
from soop.tree.node_labels import PALETTE

_WIDTH = 4.2  # inches
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9.5,
    "axes.prop_cycle": "cycler(color=['#2f7ebc'])",
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), TEXT_COLOUR),
}
_MAX_POINTS, _MAX_CELLS, _MAX_LINES, _MAX_BARS = 700, 26, 5, 12
_GUIDE: dict[str, Any] = {"color": LINE_COLOUR, "linewidth": 0.9, "linestyle": "--"}


def draw(chapter: TargetFacts, parts: OptionalParts) -> dict[str, Markup]:
    pictures: dict[str, Markup] = {}

    def add(name: str, height: float, painter: Callable[..., None], *arguments: Any) -> None:
        if svg := parts.make(f"The {name} picture", _svg, f"{chapter.target} {name}", height, painter, *arguments):
            pictures[name] = svg

    holdout, labels = chapter.holdout, chapter.labels
    if holdout and labels:
        add("confusion", 2.9 if len(labels) < 4 else 4.0, _confusion, holdout, labels)
        if holdout.actual.min() < holdout.actual.max():
            add("roc", 3.2, _roc, holdout, labels)
        if (featured := holdout.featured_class()) is not None:
            add("precision-recall", 3.2, _precision_recall, holdout, labels, featured)
        add("calibration", 3.2, _calibration, holdout, labels)
    elif holdout:
        add("predictions", 3.3, _predictions, holdout)
        add("residuals", 3.3, _residuals, holdout)
    if importances := chapter.importances:
        height = 0.8 + 0.24 * min(len(importances.names), _MAX_BARS)
        add("importances", height, _importances, importances, chapter.assessment.metric)
    for place, effect in enumerate(chapter.effects or ()):
        add(f"effect {place}", 2.7 if labels and len(labels) > 2 else 2.3, _effect, effect, chapter)
    if chapter.depths:
        add("depths", 2.9, _depths, chapter.depths)
    return pictures


def _svg(salt: str, height: float, painter: Callable[..., None], *arguments: Any) -> Markup:
    """matplotlib escapes the text. The salt keeps the ids of a page's pictures apart."""
    file = io.StringIO()
    with style.context(["default", _STYLE | {"svg.hashsalt": ascii(salt)}]):
        figure = Figure((_WIDTH, height), layout="constrained")
        painter(figure.add_subplot(), *arguments)
        figure.savefig(
            file, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    text = file.getvalue()
    return Markup(re.sub(r'(?<=<g) id="[^"]*"|(?<=>)\n +(?=<)', "", text[text.index("<svg") :]))


def _confusion(ax: Axes, holdout: HoldoutPredictions, labels: list[str]) -> None:
    codes = np.arange(2) if len(labels) == 2 else most_common_classes(holdout, _MAX_CELLS)
    cells, places = np.unique(holdout.actual.astype(np.int64) * len(labels) + holdout.predicted, return_inverse=True)
    names = np.array(labels)  # one weighted row for each cell, since text is slow to count
    actual, predicted = names[cells // len(labels)], names[cells % len(labels)]
    plot.confusion(actual, predicted, labels=names[codes], sample_weight=np.bincount(places, holdout.weights), ax=ax)


def _classes_to_draw(holdout: HoldoutPredictions) -> Ints:
    return most_common_classes(holdout, _MAX_LINES) if holdout.positive is None else np.array([holdout.positive])


def _colours(codes: Any) -> list[str]:
    """A class keeps its colour throughout the page, unless there are more classes than colours."""
    return [PALETTE[code] for code in (codes if max(codes, default=0) < len(PALETTE) else range(len(codes)))]


def _roc(ax: Axes, holdout: HoldoutPredictions, labels: list[str]) -> None:
    assert holdout.probabilities is not None
    entries, codes = [], np.intersect1d(_classes_to_draw(holdout), holdout.actual)
    ax.plot([0, 1], [0, 1], **_GUIDE)
    for code, colour in zip(codes, _colours(codes), strict=True):
        is_own = holdout.actual == code
        probability = holdout.probabilities[:, code]
        fpr, tpr, _ = roc_curve(is_own, probability, sample_weight=holdout.weights)
        auc = METRICS["auc"].score(is_own.astype(int), np.c_[1 - probability, probability], holdout.weights)
        kept = np.linspace(0, len(tpr) - 1, min(len(tpr), _MAX_POINTS)).astype(int)
        (line,) = ax.plot(fpr[kept], tpr[kept], color=colour, linewidth=1.8)
        entries.append((line, f"{shortened(labels[code], 16)}: AUC {auc:.3f}"))
    _percent_axes(ax, "false positive rate", "true positive rate", 1.0)
    add_legend(ax, entries, "lower right")


def _precision_recall(ax: Axes, holdout: HoldoutPredictions, labels: list[str], code: int) -> None:
    _, _, precision, recall = precision_recall(holdout, code)
    steps = np.flatnonzero(np.diff(recall, prepend=0))
    kept = steps[np.linspace(0, len(steps) - 1, min(len(steps), _MAX_POINTS)).astype(int)]
    ax.axhline(precision[-1], **_GUIDE)
    x, y = np.r_[0, recall[kept]], np.r_[precision[kept[0]], precision[kept]]
    (line,) = ax.step(x, y, where="pre", color=_colours([code])[0], linewidth=1.8)
    average = (np.diff(recall, prepend=0) * precision).sum()
    _percent_axes(ax, "recall", "precision", 1.0)
    add_legend(ax, [(line, f"{shortened(labels[code], 16)}: average {average:.3f}")], "best")


def _calibration(ax: Axes, holdout: HoldoutPredictions, labels: list[str]) -> None:
    """Draw a reliability diagram: of the positive one of two classes, or else of each row's most probable class."""
    assert holdout.probabilities is not None
    n_rows, positive = len(holdout.actual), holdout.positive
    codes = holdout.probabilities.argmax(axis=1) if positive is None else np.full(n_rows, positive)
    stated, n_bins = holdout.probabilities[np.arange(n_rows), codes], 5 if n_rows < 500 else 10
    bins = np.unique(np.minimum(stated / (stated.max() or 1) * n_bins, n_bins - 1).astype(int), return_inverse=True)[1]
    weights = np.ones(n_rows) if holdout.weights is None else holdout.weights
    totals = np.bincount(bins, weights)
    x, y = (np.bincount(bins, weights * values) / totals for values in (stated, holdout.actual == codes))
    colour = PALETTE[positive or 0]
    ax.plot([0, 1], [0, 1], **_GUIDE)
    ax.plot(x, y, color=colour, linewidth=1, alpha=0.5)
    ax.scatter(x, y, 12 + 130 * totals / totals.max(), color=colour, edgecolors="white", zorder=3, clip_on=False)
    subject = "the top class" if positive is None else shortened(labels[positive], 20)
    _percent_axes(ax, f"probability of {subject}", "observed frequency", min(1, 1.1 * max(*x, *y)))


def _percent_axes(ax: Axes, x: str, y: str, top: float) -> None:
    label_axes(ax, x, y)
    for axis, set_limits in ((ax.xaxis, ax.set_xlim), (ax.yaxis, ax.set_ylim)):
        set_limits(-0.03 * top, 1.03 * top)
        axis.set(major_locator=MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]), major_formatter=_percent_tick)


def _scatter(ax: Axes, x: Any, y: Any) -> None:
    rows = np.random.default_rng(0).permutation(len(x))[:_MAX_POINTS]
    ax.plot(x[rows], y[rows], "o", markersize=3.6, markeredgewidth=0, alpha=0.7 if len(rows) < 200 else 0.4)
    _few_ticks(ax.xaxis, ax.yaxis)


def _few_ticks(*axes: Any) -> None:
    for axis in axes:
        is_long = max(len(_tick(tick)) for tick in MaxNLocator(5).tick_values(*axis.get_view_interval())) > 6
        axis.set(major_locator=MaxNLocator(3 if is_long else 5, steps=[1, 2, 5, 10]), major_formatter=_tick)


def _tick(value: float, _: Any = None) -> str:
    """Write the full value, so that the axis needs no power of ten in its corner."""
    size, suffix = next((unit for unit in ((1e9, "B"), (1e6, "M")) if unit[0] <= abs(value) < 1e13), (1, ""))
    return f"{value / size + 0.0:,.10g}{suffix}".replace("-", "\N{MINUS SIGN}")


def _percent_tick(share: float, _: Any = None) -> str:
    return f"{round(100 * share, 6) + 0.0:g}%"


def _predictions(ax: Axes, holdout: HoldoutPredictions) -> None:
    _scatter(ax, holdout.actual, holdout.predicted)
    middle = float(np.median(holdout.predicted))
    ax.axline((middle, middle), slope=1, **_GUIDE)
    label_axes(ax, "actual", "predicted")


def _residuals(ax: Axes, holdout: HoldoutPredictions) -> None:
    _scatter(ax, holdout.predicted, holdout.actual - holdout.predicted)
    ax.axhline(0, **_GUIDE)
    label_axes(ax, "predicted", "actual minus predicted")


def _importances(ax: Axes, importances: Importances, metric: str) -> None:
    names = [shortened(name, 22) for name in importances.names]
    result = {"names": names, "importances_mean": importances.means, "importances_std": importances.spreads}
    plot.importances(result, top=_MAX_BARS, ax=ax)
    ax.set_xlabel(f"how much worse {METRICS[metric].title} gets", loc="right")
    ax.set_ylabel("")
    ax.xaxis.set(major_locator=MaxNLocator(3, steps=[1, 2, 5, 10], min_n_ticks=3), major_formatter=_tick)


def _effect(ax: Axes, effect: PartialDependence, chapter: TargetFacts) -> None:
    """Draw a partial dependence. Those of one target share their scale, so that a weak one looks weak."""
    effects, labels = chapter.effects or [effect], chapter.labels
    codes, meaning = _effect_lines(effects, chapter)
    entries = []
    is_named = effect.values.dtype == object
    order = np.argsort(effect.means[:, codes[0]]) if is_named else np.arange(len(effect.values))
    for code, colour in zip(codes, _colours(codes), strict=True):
        means = effect.means[order, code]
        shape = (means, range(len(means)), "o") if is_named else (effect.values, means, ".-")
        entries.append((ax.plot(*shape, color=colour)[0], shortened(labels[code], 12) if labels else ""))
    scale = ax.xaxis if is_named else ax.yaxis
    every = np.concatenate([each.means[:, codes] for each in effects])
    margin = 0.08 * (np.ptp(every) or 1)
    (ax.set_xlim if is_named else ax.set_ylim)(every.min() - margin, every.max() + margin)
    _few_ticks(scale)
    if labels:
        scale.set_major_formatter(_percent_tick)
    label_axes(ax, *((meaning, "") if is_named else ("", meaning)))
    _mark_values(ax, effect.values[order])
    if len(codes) > 1:
        add_legend(ax, entries, "lower right", ncols=2, bbox_to_anchor=(1, 1), borderaxespad=0)


def _effect_lines(effects: Sequence[PartialDependence], chapter: TargetFacts) -> tuple[list[int], str]:
    """Choose the outputs to draw and the label of their axis. Of many classes, take those that vary most."""
    if not chapter.labels:
        return [0], "average prediction"
    if chapter.holdout and (positive := chapter.holdout.positive) is not None:
        return [positive], f"probability of {shortened(chapter.labels[positive], 16)}"
    swings = np.max([np.ptp(effect.means, axis=0) for effect in effects], axis=0)
    return sorted(np.argsort(-swings)[: _MAX_LINES - 1].tolist()), "probability of the class"


def _mark_values(ax: Axes, values: Any) -> None:
    if values.dtype == object:
        names = [shortened(value, 18) for value in values]
        ax.set_yticks(range(len(names)), names, **literal_text(names))
        ax.set_ylim(-0.6, len(names) - 0.4)
        ax.grid(axis="y", color="#e6e9ec")
    elif values.dtype.kind == "M":
        locator = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif len(values) == 2:
        ax.set_xticks(values, map(_tick, values))
    else:
        _few_ticks(ax.xaxis)


def _depths(ax: Axes, depths: DepthFacts) -> None:
    plot.depth_curve(depths.curve, ax=ax)
    ax.set_xlabel("depth of the tree")
