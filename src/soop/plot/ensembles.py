"""Members beside their ensemble, in a panel each."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier

from soop.engine.boosting.adaboost.rounds import R2, Samme
from soop.estimator.arguments import check_arguments
from soop.estimator.parameters import whole
from soop.estimator.weights import row_weights
from soop.plot.canvas import FAINT, add_legend, panels, size_in_points
from soop.plot.plane import Plane, table_for
from soop.plot.text import n_columns, plain, shortened
from soop.runtime.arrays import Array, Floats, FloatTable

_LARGEST_DOT = 14  # times the usual area


def members(ensemble: Any, X: Any, y: Any = None, *, n_members: int = 5, ax: Any = None) -> list[Axes]:
    """The first members of a forest, or of a bagging, voting or AdaBoost ensemble, and then the whole.

    `X` and `y` are as in `boundary`. `ax` is an Axes for each panel, or one to divide. The panels are returned.
    """
    check_arguments("members", n_members=(n_members, whole(1, 100)))
    plane = Plane(ensemble, X, y)
    if not isinstance(getattr(ensemble, "estimators_", None), list):
        raise TypeError(f"{type(ensemble).__name__} has no members that each predict the target.")
    names = [name for name, member in getattr(ensemble, "named_estimators_", {}).items() if not isinstance(member, str)]
    n_all = len(ensemble.estimators_)
    axes = panels(ax, min(n_members, n_all) + 1)
    for index, panel in enumerate(axes[:-1]):
        title = names[index] if names else f"Member {index + 1}"
        _draw_panel(panel, plane, _ask_member(ensemble, index, plane, plane.grid), title)
    _draw_whole(axes, plane, ensemble, f"All {n_all} together")
    return axes


def rounds(
    ensemble: Any, X: Any, y: Any, *, n_rounds: int = 5, sample_weight: Any = None, ax: Any = None
) -> list[Axes]:
    """AdaBoost's first members with their errors and votes, and then the whole. Points are sized by their weights.

    `X`, `y` and `sample_weight` are those of the fit, and `ax` is as in `members`.
    """
    check_arguments("rounds", n_rounds=(n_rounds, whole(1, 100)))
    plane = Plane(ensemble, X, y)
    if not hasattr(ensemble, "estimator_errors_"):
        raise TypeError(f"rounds draws AdaBoost, not a {type(ensemble).__name__}.")
    if plane.targets is None:
        raise ValueError("rounds needs the y of the fit.")
    n_all, given = len(ensemble.estimators_), row_weights(sample_weight, len(plane.rows))
    weights, scheme = np.ones(len(plane.rows)) if given is None else given.copy(), _scheme(ensemble, plane)
    axes = panels(ax, min(n_rounds, n_all) + 1)
    for index, panel in enumerate(axes[:-1]):
        error, vote, weights = (
            ensemble.estimator_errors_[index],
            ensemble.estimator_weights_[index],
            weights / weights.sum(),
        )
        title = f"Round {index + 1}: error {error:.2f}, vote {vote:.2f}"
        sizes = weights * len(weights)
        sizes *= min(1, _LARGEST_DOT / sizes.max())
        _draw_panel(panel, plane, _ask_member(ensemble, index, plane, plane.grid), title, np.maximum(sizes, 0.1))
        scheme.error(_ask_member(ensemble, index, plane, plane.rows).astype(np.float64), weights)
        scheme.reweigh(weights, float(vote))
    _draw_whole(axes, plane, ensemble, f"After {n_all} round{'s' * (n_all > 1)}")
    return axes


def _scheme(ensemble: Any, plane: Plane) -> Samme | R2:
    if plane.classes is None:
        return R2(np.asarray(plane.targets, np.float64), ensemble.loss)
    return Samme(plane.numbers(plane.targets), len(plane.classes))


def _ask_member(ensemble: Any, index: int, plane: Plane, rows: FloatTable) -> Array:
    """Values, or class numbers. Only AdaBoost's members know the classes by their labels."""
    member = ensemble.estimators_[index]
    own = rows[:, ensemble.estimators_features_[index]] if hasattr(ensemble, "estimators_features_") else rows
    answers = np.ravel(member.predict(table_for(member, own)))
    return plane.numbers(answers) if is_classifier(ensemble) and hasattr(ensemble, "estimator_errors_") else answers


def _draw_panel(ax: Axes, plane: Plane, predicted: Array, title: str, sizes: Floats | float = 1.0) -> list[Any]:
    plane.draw_predictions(ax, predicted)
    title = shortened(title, 40)
    ax.set_title(title, fontsize=min(10, size_in_points(ax)[0] / (0.56 * max(n_columns(title), 16))), **plain([title]))
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_color(FAINT)
    return plane.draw_rows(ax, 0.8 * sizes)


def _draw_whole(axes: list[Axes], plane: Plane, ensemble: Any, title: str) -> None:
    if entries := _draw_panel(axes[-1], plane, plane.predicted(ensemble), title):
        add_legend(axes[-1], entries)
    axes[-1].title.set_fontweight("bold")
    limits = np.array([panel.get_ylim() for panel in axes])
    for panel in axes:
        panel.set_ylim(limits.min(), limits.max())
