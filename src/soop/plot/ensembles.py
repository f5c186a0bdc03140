"""Plots of an ensemble's members beside the whole ensemble."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from soop.engine.boosting.adaboost.rounds import R2, Samme
from soop.estimator.arguments import check_arguments, with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import whole
from soop.estimator.weights import row_weights
from soop.plot.canvas import LINE_COLOUR, add_legend, panels, size_in_points
from soop.plot.docstrings import PANEL_DOCS, PLOT_DOCS
from soop.plot.grid import PredictionGrid, with_feature_names
from soop.plot.text import display_width, literal_text, shortened
from soop.runtime.arrays import Array, Floats, FloatTable

_LARGEST_DOT = 14  # times the usual area


@with_python_scalars
@shared_docs(PLOT_DOCS, PANEL_DOCS)
def members(ensemble: Any, X: Any, y: Any = None, *, n_members: int = 5, ax: Any = None) -> list[Axes]:
    """Draw the predictions of an ensemble's first members, each in a panel, and then those of the whole.

    Parameters
    ----------
    ensemble : estimator
        A fitted forest, or a bagging, voting or AdaBoost ensemble.
    $X
    $y
    n_members : int, default=5
        The number of members to draw, up to 100.
    $ax

    Returns
    -------
    list of matplotlib.axes.Axes
        The panels. The last one shows the whole ensemble.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from soop import plot
    >>> from soop.ensemble import RandomForestClassifier
    >>> X, y = make_moons(60, noise=0.2, random_state=0)
    >>> forest = RandomForestClassifier(10, random_state=0).fit(X, y)
    >>> [panel.get_title() for panel in plot.members(forest, X, y, n_members=2)]
    ['Member 1', 'Member 2', 'All 10 together']
    """
    check_arguments("members", n_members=(n_members, whole(1, 100)))
    grid = PredictionGrid(ensemble, X, y)
    if not isinstance(getattr(ensemble, "estimators_", None), list):
        raise TypeError(f"{type(ensemble).__name__} has no members that each predict the target.")
    names = [name for name, member in getattr(ensemble, "named_estimators_", {}).items() if not isinstance(member, str)]
    n_all = len(ensemble.estimators_)
    axes = panels(ax, min(n_members, n_all) + 1)
    for index, panel in enumerate(axes[:-1]):
        title = names[index] if names else f"Member {index + 1}"
        _draw_panel(panel, grid, _member_predictions(ensemble, index, grid, grid.points), title)
    _draw_ensemble(axes, grid, ensemble, f"All {n_all} together")
    return axes


@with_python_scalars
@shared_docs(PANEL_DOCS)
def rounds(
    ensemble: Any, X: Any, y: Any, *, n_rounds: int = 5, sample_weight: Any = None, ax: Any = None
) -> list[Axes]:
    """Draw AdaBoost's first rounds, each in a panel, and then the whole ensemble.

    A title has the member's weighted error and its vote. The area of a point shows the row's weight in that round.

    Parameters
    ----------
    ensemble : AdaBoostClassifier or AdaBoostRegressor
        The fitted ensemble.
    X : array-like or data frame of shape (n_samples, 2) or (n_samples, 1)
        The rows that it was fitted to.
    y : array-like of shape (n_samples,)
        The targets that it was fitted to.
    n_rounds : int, default=5
        The number of rounds to draw, up to 100.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that it was fitted with.
    $ax

    Returns
    -------
    list of matplotlib.axes.Axes
        The panels. The last one shows the whole ensemble.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from soop import plot
    >>> from soop.ensemble import AdaBoostClassifier
    >>> X, y = make_moons(60, noise=0.2, random_state=0)
    >>> boosted = AdaBoostClassifier(n_estimators=10, random_state=0).fit(X, y)
    >>> len(plot.rounds(boosted, X, y, n_rounds=3))
    4
    """
    check_arguments("rounds", n_rounds=(n_rounds, whole(1, 100)))
    grid = PredictionGrid(ensemble, X, y)
    if not hasattr(ensemble, "estimator_errors_"):
        raise TypeError(f"rounds draws AdaBoost, not a {type(ensemble).__name__}.")
    if grid.targets is None:
        raise ValueError("rounds needs the y of the fit.")
    n_all, given = len(ensemble.estimators_), row_weights(sample_weight, len(grid.rows))
    weights, scheme = np.ones(len(grid.rows)) if given is None else given.copy(), _scheme(ensemble, grid)
    axes = panels(ax, min(n_rounds, n_all) + 1)
    for index, panel in enumerate(axes[:-1]):
        error, vote = ensemble.estimator_errors_[index], ensemble.estimator_weights_[index]
        weights = weights / weights.sum()
        title = f"Round {index + 1}: error {error:.2f}, vote {vote:.2f}"
        sizes = weights * len(weights)
        sizes *= min(1, _LARGEST_DOT / sizes.max())
        _draw_panel(panel, grid, _member_predictions(ensemble, index, grid, grid.points), title, np.maximum(sizes, 0.1))
        scheme.error(_member_predictions(ensemble, index, grid, grid.rows).astype(np.float64), weights)
        scheme.reweigh(weights, float(vote))
    _draw_ensemble(axes, grid, ensemble, f"After {n_all} round{'s' * (n_all > 1)}")
    return axes


def _scheme(ensemble: Any, grid: PredictionGrid) -> Samme | R2:
    if grid.classes is None:
        return R2(np.asarray(grid.targets, np.float64), ensemble.loss)
    return Samme(grid.class_codes(grid.targets), len(grid.classes))


def _member_predictions(ensemble: Any, index: int, grid: PredictionGrid, rows: FloatTable) -> Array:
    """Give values or class codes. AdaBoost's members predict labels, and those of other ensembles codes."""
    member = ensemble.estimators_[index]
    own = rows[:, ensemble.estimators_features_[index]] if hasattr(ensemble, "estimators_features_") else rows
    predictions = np.ravel(member.predict(with_feature_names(member, own)))
    return (
        grid.class_codes(predictions)
        if is_classifier(ensemble) and hasattr(ensemble, "estimator_errors_")
        else predictions
    )


def _draw_panel(ax: Axes, grid: PredictionGrid, predicted: Array, title: str, sizes: Floats | float = 1.0) -> list[Any]:
    grid.draw_predictions(ax, predicted)
    title = shortened(title, 40)
    ax.set_title(
        title, fontsize=min(10, size_in_points(ax)[0] / (0.56 * max(display_width(title), 16))), **literal_text([title])
    )
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_color(LINE_COLOUR)
    return grid.draw_rows(ax, 0.8 * sizes)


def _draw_ensemble(axes: list[Axes], grid: PredictionGrid, ensemble: Any, title: str) -> None:
    if entries := _draw_panel(axes[-1], grid, grid.predicted(ensemble), title):
        add_legend(axes[-1], entries)
    axes[-1].title.set_fontweight("bold")
    limits = np.array([panel.get_ylim() for panel in axes])
    for panel in axes:
        panel.set_ylim(limits.min(), limits.max())
