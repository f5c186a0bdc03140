"""Plots of partial dependence. soop computes the curves, and scikit-learn's display draws them."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import inspection
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from soop.ensemble.delegation import is_thread_safe, run_members
from soop.estimator.arguments import check_arguments, with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import JOBS, NONE, VERBOSITY, fraction, whole
from soop.inspection import grid
from soop.inspection.dependence import DEPENDENCE_ENTRIES, partial_dependence
from soop.runtime.arrays import Array
from soop.runtime.progress import progress_bar

_DISPLAY_ENTRIES = """
kind : {"average", "individual", "both"} or a list of those, default="average"
    Whether each plot shows the mean curve, the rows' own curves, or both. Pairs of features and categorical features
    have only the mean.
subsample : int, float or None, default=1000
    How many of the rows' curves to draw: a count, a fraction, or with None all. The mean is always that of all rows.
random_state : int, RandomState instance or None, default=None
    Seeds the choice of those rows.
"""
documented = shared_docs(DEPENDENCE_ENTRIES, _DISPLAY_ENTRIES)


@documented
class PartialDependenceDisplay(inspection.PartialDependenceDisplay):
    """A grid of partial dependence plots. Make one with `from_estimator`, and draw it again with ``plot``.

    Parameters
    ----------
    pd_results : list of Bunch
        The result of `partial_dependence` for each plot.
    features : list of tuples of int
        The one or two columns of each plot.
    feature_names : list of str
        The names of all columns.
    target_idx : int
        The output to show.
    deciles : dict
        The deciles of each numeric column, which are marked on its axis.
    $kind
    $subsample
    $random_state
    is_categorical : list of tuples of bool, default=None
        Which of `features` are categorical.

    Attributes
    ----------
    figure_ : Figure
        The figure that holds the plots.
    bounding_ax_ : Axes or None
        The axes that were divided into a grid, or None if axes were given for each plot.
    axes_ : ndarray of Axes
        The axes of each plot, and None for an empty cell. The arrays below have the same layout.
    lines_, bars_, contours_, heatmaps_ : ndarray of Artist
        What is drawn for one numeric feature, one categorical feature, two numeric ones and two categorical ones.
    deciles_vlines_, deciles_hlines_ : ndarray of LineCollection
        The marks of the deciles on the horizontal and the vertical axis.

    Notes
    -----
    This is a subclass of scikit-learn's display, and looks the same. Text columns are drawn as categories without
    being listed, with a bar for missing values.

    Examples
    --------
    >>> from soop.inspection import PartialDependenceDisplay
    >>> from soop.tree import DecisionTreeRegressor
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 2, 10, 12]
    >>> display = PartialDependenceDisplay.from_estimator(DecisionTreeRegressor().fit(X, y), X, [0, 1])
    >>> display.lines_[0, 1].get_ydata().tolist()
    [5.0, 7.0]
    """

    @classmethod
    @with_python_scalars
    @documented
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        features: Any,
        *,
        sample_weight: Any = None,
        categorical_features: Any = None,
        feature_names: Any = None,
        target: Any = None,
        response_method: str = "auto",
        n_cols: int = 3,
        grid_resolution: int = 100,
        percentiles: tuple[float, float] = (0.05, 0.95),
        custom_values: dict[Any, Any] | None = None,
        method: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
        line_kw: dict[str, Any] | None = None,
        ice_lines_kw: dict[str, Any] | None = None,
        pd_line_kw: dict[str, Any] | None = None,
        contour_kw: dict[str, Any] | None = None,
        ax: Any = None,
        kind: Any = "average",
        centered: bool = False,
        subsample: float | None = 1000,
        random_state: Any = None,
    ) -> Self:
        """Compute the partial dependence of a fitted estimator on each of `features`, and plot it.

        Parameters
        ----------
        $estimator
        $X
        features : list of int, str or pairs of those
            The feature of each plot, by name or position. A pair gives a contour plot or, if both are categorical, a
            heat map.
        $sample_weight
        $categorical_features
        $feature_names
        target : label or int, default=None
            The class to show if there are more than two, or the position of a regressor's output if it has several.
        $response_method
        n_cols : int, default=3
            The most plots in a row, if the grid of axes is made here.
        $grid_resolution
        $percentiles
        $custom_values
        $method
        n_jobs : int, default=None
            The number of threads or workers. With None, soop's estimators use every core, and others use one.
        verbose : int, default=0
            Any value above 0 shows a progress bar.
        line_kw : dict, default=None
            Matplotlib's arguments for all curves.
        ice_lines_kw : dict, default=None
            The same for the rows' curves alone.
        pd_line_kw : dict, default=None
            The same for the mean curve alone.
        contour_kw : dict, default=None
            Matplotlib's arguments for contour plots.
        ax : Axes or array-like of Axes, default=None
            The axes to divide into a grid, or axes for each plot. None makes a new figure.
        $kind
        centered : bool, default=False
            Whether to shift each curve so that it starts at 0.
        $subsample
        $random_state

        Returns
        -------
        display : PartialDependenceDisplay
            The display, already drawn.
        """
        check_arguments(
            "PartialDependenceDisplay.from_estimator",
            n_jobs=(n_jobs, JOBS),
            verbose=(verbose, VERBOSITY),
            subsample=(subsample, whole(1) | fraction("()") | NONE),
        )
        check_is_fitted(estimator)
        X, target_index = grid.as_table(X), _class_index(estimator, target)
        names = grid.names_of(X, feature_names)
        plots = [tuple(grid.find_columns(entry, names, X)) for entry in features]
        if max((max(columns, default=0) for columns in plots), default=0) >= len(names):
            raise ValueError(f"All entries of features must be less than len(feature_names) = {len(names)}.")
        is_listed = grid.categorical_mask(categorical_features, names, X)
        values = {column: grid.sorted_column(X, column)[0] for columns in plots for column in columns}
        flags = [tuple(bool(is_listed[one] or values[one].dtype.kind in "OUS") for one in plot) for plot in plots]
        kinds = [kind] * len(plots) if isinstance(kind, str) else list(kind)
        _check_plots(flags, kinds)

        compute = partial(
            partial_dependence,
            estimator,
            X,
            sample_weight=sample_weight,
            categorical_features=is_listed,
            feature_names=feature_names,
            response_method=response_method,
            percentiles=percentiles,
            grid_resolution=grid_resolution,
            custom_values=custom_values,
            method=method,
        )
        calls = [partial(compute, columns, kind=own) for columns, own in zip(plots, kinds, strict=True)]
        on_threads = hasattr(estimator, "get_params") and is_thread_safe(estimator)
        with progress_bar(cls.__name__, len(calls), "plot", shown=bool(verbose)) as advance:
            options: dict[str, Any] = {"on_threads": on_threads, "are_alike": False, "advance": advance}
            results = list(run_members(calls.__getitem__, len(calls), X.shape[0], n_jobs, **options))
        for result in results:
            result.grid_values = list(map(_tick_labels, result.grid_values))
        if not is_classifier(estimator):
            target_index = _output_index(len(results[0].get("average", results[0].get("individual"))), target)

        numeric = {
            column: own
            for column, own in values.items()
            if len(own) and own.dtype.kind in "fiub" and not is_listed[column]
        }
        display = cls(
            results,
            features=plots,
            feature_names=names if feature_names is not None else list(map(_as_plain_text, names)),
            target_idx=target_index,
            deciles={column: grid.quantiles(own, np.arange(1, 10) / 10) for column, own in numeric.items()},
            kind=kind,
            subsample=subsample,
            random_state=random_state,
            is_categorical=flags,
        )
        styles = {"line_kw": line_kw, "ice_lines_kw": ice_lines_kw, "pd_line_kw": pd_line_kw, "contour_kw": contour_kw}
        return display.plot(ax=ax, n_cols=n_cols, centered=centered, **styles)


def _class_index(estimator: Any, target: Any) -> int:
    classes = list(estimator.classes_) if is_classifier(estimator) else []
    if len(classes) <= 2 or np.ndim(classes[0]):
        return 0
    if target is None:
        raise ValueError("target must be specified for multi-class models: name the class to show.")
    if target not in classes:
        raise ValueError(f"target not in est.classes_, got {target}")
    return classes.index(target)


def _output_index(n_outputs: int, target: Any) -> int:
    if n_outputs == 1:
        return 0
    if target is None:
        raise ValueError("target must be specified for multi-output regressors: give the position of the output.")
    if not (isinstance(target, Integral) and 0 <= int(target) < n_outputs):
        raise ValueError(f"target must be in [0, n_tasks], below the {n_outputs} outputs. Got {target!r}.")
    return int(target)


def _check_plots(flags: list[tuple[bool, ...]], kinds: list[str]) -> None:
    """`flags` tells for each plot which of its features are categorical."""
    if not flags or any(len(own) not in (1, 2) for own in flags):
        raise ValueError("Each entry in features must be either an int, a string or a pair of those.")
    if len(kinds) != len(flags):
        raise ValueError("When `kind` is provided as a list of strings, it should contain one for each of `features`.")
    for own, kind in zip(flags, kinds, strict=True):
        if len(set(own)) > 1:
            raise ValueError(
                "Two-way partial dependence plots are not supported for pairs of continuous and categorical features."
            )
        if len(own) == 2 and kind != "average":
            raise ValueError("ICE plot cannot be rendered for 2-way feature interactions: use kind='average' there.")
        if any(own) and kind != "average":
            raise ValueError("It is not possible to display individual effects for categorical features.")


def _as_plain_text(name: Any) -> Any:
    """Matplotlib reads the text between two dollar signs as a formula."""
    return name.replace("$", r"\$") if isinstance(name, str) else name


def _tick_labels(values: Array) -> Array:
    if values.dtype.kind != "O":
        return values
    return np.array(["missing" if pd.isna(value) else _as_plain_text(str(value)) for value in values], object)
