"""A grid over one or two columns, on which a model's predictions are drawn behind the rows of a table."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.base import is_classifier
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from soop.columns.frames import is_frame
from soop.estimator.arguments import column_names
from soop.plot.canvas import TEXT_COLOUR, label_axes
from soop.plot.text import shortened
from soop.runtime.arrays import Array, Floats, FloatTable
from soop.tree.node_labels import PALETTE, class_colours

_STEPS = {1: 600, 2: 250}
_MAX_POINTS = 3000
_MARKERS = "o^sDvP<X"


class PredictionGrid:
    """Its `points` cover the range of `X`. With one column, the second axis shows the target."""

    def __init__(self, estimator: Any, X: Any, y: Any) -> None:
        check_is_fitted(estimator)
        self.classes = estimator.classes_ if is_classifier(estimator) else None
        try:
            self.rows = np.asarray(X.to_numpy() if is_frame(X) else X, np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"This picture needs dense columns of numbers: {error}") from None
        if self.rows.ndim != 2 or self.rows.shape[1] not in ((1, 2) if self.classes is None else (2,)):
            raise ValueError(
                f"This picture needs a model of two columns, or a regressor of one, but X has shape {self.rows.shape}."
            )
        finite = self.rows[np.isfinite(self.rows).all(axis=1)]
        if not len(finite):
            raise ValueError("X has no row without a missing value, so there is nothing to draw.")
        check_consistent_length(self.rows, y)
        self.targets = None if y is None else column_or_1d(y)
        self.names = [*column_names(estimator, X if is_frame(X) else self.rows), getattr(y, "name", None) or "y"]
        pads = np.where(np.ptp(finite, axis=0) > 0, 0.08 * np.ptp(finite, axis=0), 0.5)
        self.axes = np.linspace(finite.min(axis=0) - pads, finite.max(axis=0) + pads, _STEPS[len(pads)]).T
        self.points = np.stack([part.ravel() for part in np.meshgrid(*self.axes)], axis=1)
        self.is_1d = len(pads) == 1
        self.shown = np.sort(np.random.default_rng(0).permutation(len(self.rows))[:_MAX_POINTS])

    def class_codes(self, labels: Any) -> Array:
        """Give each label's index in `classes`, or -1."""
        return pd.Index(self.classes).get_indexer(labels)

    def predicted(self, model: Any) -> Array:
        """Predict a value or a class code at each point of the grid."""
        predictions = model.predict(with_feature_names(model, self.points))
        if np.size(predictions) != len(self.points):
            raise ValueError("This picture needs a model with one output.")
        return np.ravel(predictions) if self.classes is None else self.class_codes(np.ravel(predictions))

    def reshaped(self, values: Array) -> FloatTable:
        return values.reshape(-1, self.axes.shape[1])

    def draw_predictions(self, ax: Axes, predicted: Array) -> None:
        if self.is_1d:
            ax.plot(self.axes[0], predicted, color=PALETTE[1], linewidth=2, zorder=3)
        elif self.classes is None:
            low, high = self._range(predicted)
            levels = MaxNLocator(12).tick_values(low, high)
            colours: dict[str, Any] = {"cmap": "viridis", "vmin": low, "vmax": high, "alpha": 0.55}
            ax.contourf(*self.axes, self.reshaped(predicted), levels, extend="both", **colours)
        else:
            for number, colour in enumerate(class_colours(len(self.classes))):
                if (is_inside := self.reshaped(predicted == number)).any():
                    ax.contourf(*self.axes, is_inside, [0.5, 1.5], colors=[1 - 0.22 * (1 - colour)])
        ax.set_xlim(*self.axes[0, [0, -1]])
        if not self.is_1d:
            ax.set_ylim(*self.axes[1, [0, -1]])

    def _range(self, predicted: Floats) -> tuple[float, float]:
        values = predicted if self.targets is None else self.targets.astype(np.float64)
        return values.min(), values.max() if np.ptp(values) else values.max() + 1

    def positions(self) -> FloatTable:
        return np.c_[self.rows, self.targets].astype(np.float64) if self.is_1d else self.rows

    def draw_rows(self, ax: Axes, sizes: Floats | float = 1.0) -> list[tuple[Any, str]]:
        """Returns the entries of a legend. Of very many rows, a sample is drawn."""
        if self.targets is None:
            return []
        usual = np.clip(5000 / len(self.shown), 7, 30)
        sizes, points = usual * np.broadcast_to(sizes, len(self.rows))[self.shown], self.positions()[self.shown]
        targets = self.targets[self.shown]
        look: dict[str, Any] = {"edgecolors": "white", "linewidths": usual / 60, "zorder": 2}
        if self.is_1d:
            ax.scatter(points[:, 0], points[:, 1], sizes, color=PALETTE[0], **look)
        elif self.classes is None:
            low, high = self._range(targets)
            ax.scatter(points[:, 0], points[:, 1], sizes, targets, cmap="viridis", vmin=low, vmax=high, **look)
        if self.classes is None:
            return []
        numbers, entries = self.class_codes(targets), []
        for number, colour in [*enumerate(class_colours(len(self.classes))), (-1, TEXT_COLOUR)]:
            if (own := numbers == number).any():
                marker = _MARKERS[number % len(_MARKERS)]
                dots = ax.scatter(points[own, 0], points[own, 1], sizes[own], color=colour, marker=marker, **look)
                entries.append((dots, shortened(self.classes[number] if number >= 0 else "other", 24)))
        return entries

    def name_axes(self, ax: Axes) -> None:
        label_axes(ax, *(shortened(name, 48) for name in self.names[:2]))


def with_feature_names(model: Any, rows: FloatTable) -> Any:
    """Give the rows the column names that the model was fitted with."""
    names = getattr(model, "feature_names_in_", None)
    return rows if names is None else pd.DataFrame(rows, columns=names)
