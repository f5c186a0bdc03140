"""Partial dependence: the mean prediction as some features take each value of a grid and the others stay as they are.

The curve of one row alone is its individual conditional expectation.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from soop.columns.errors import DriftWarning
from soop.compat.scikit_learn import AVERAGES_CATEGORIES_BY_BRUTE_FORCE, dependence_by_recursion
from soop.ensemble.boosting.base import Boosting
from soop.ensemble.delegation import take_rows
from soop.ensemble.forest.estimators import RandomForestRegressor
from soop.estimator.arguments import check_arguments, with_python_scalars
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import ARRAY, DICT, NONE, has_methods, one_of, whole
from soop.estimator.weights import row_weights
from soop.inspection import grid
from soop.inspection.tree_sums import NotTreeSumError, TreeSum, boosted_trees, tree_sum
from soop.model.explain.dependence import average_sums, individual_sums
from soop.runtime.arrays import Array, Floats, FloatTable, Ints
from soop.runtime.memory import require_memory
from soop.runtime.parallel.threads import checkpoint, run_blocks, thread_count
from soop.runtime.warning import warn_caller
from soop.tree.single import DecisionTreeRegressor

DEPENDENCE_ENTRIES = """
estimator : estimator
    Any fitted classifier or regressor, from soop or from another library. A classifier must have one output.
X : {array-like, sparse matrix, data frame} of shape (n_samples, n_features)
    The rows that give the grid its range, and over which the brute method averages.
sample_weight : array-like of shape (n_samples,), default=None
    The weights of the rows in the mean. They need the brute method.
categorical_features : array-like of str, int or bool, default=None
    The columns of numbers that are categories, by name, by position or as a mask. Text is always categorical.
feature_names : array-like of shape (n_features,), default=None
    Names for the columns. By default they are those of a data frame, or else "x0", "x1" and so on.
response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
    The output of a classifier. "auto" takes the first of the two that it has, or with recursion the second.
percentiles : tuple of two floats, default=(0.05, 0.95)
    The quantiles of a numeric feature at which its grid starts and ends.
grid_resolution : int, default=100
    The number of evenly spaced values in a feature's grid. A feature with fewer distinct values, or a categorical
    one, takes those, followed by NaN if some are missing.
custom_values : dict, default=None
    The grid of each feature that it has, by name or position.
method : {"auto", "recursion", "brute"}, default="auto"
    "brute" averages the predictions for the rows of `X`. "recursion" weights the branches of each tree by their
    training rows instead. It is for gradient boosting, `DecisionTreeRegressor` and `RandomForestRegressor`, and "auto"
    takes it for those unless there are sample weights, individual curves or an `init` estimator. From scikit-learn
    1.10 on, it also avoids recursion for a feature that the model takes as categorical.
"""

# The models for which scikit-learn has recursion. They are matched by name, which covers both libraries.
_RECURSIVE = (
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "DecisionTreeRegressor",
    "RandomForestRegressor",
)
_BLOCK_VALUES, _MAX_BLOCK_ROWS = 2**18, 2048  # the sums of a block of rows stay in the cache


@with_python_scalars
@shared_docs(DEPENDENCE_ENTRIES)
def partial_dependence(
    estimator: Any,
    X: Any,
    features: Any,
    *,
    sample_weight: Any = None,
    categorical_features: Any = None,
    feature_names: Any = None,
    response_method: str = "auto",
    percentiles: Sequence[float] = (0.05, 0.95),
    grid_resolution: int = 100,
    custom_values: dict[Any, Any] | None = None,
    method: str = "auto",
    kind: str = "average",
) -> Any:
    """Compute how a fitted model's mean prediction depends on one feature, or on several together.

    Parameters
    ----------
    $estimator
    $X
    features : int, str or array-like of int, str or bool
        The features to vary together, by name, by position or as a mask.
    $sample_weight
    $categorical_features
    $feature_names
    $response_method
    $percentiles
    $grid_resolution
    $custom_values
    $method
    kind : {"average", "individual", "both"}, default="average"
        Whether to return the mean over the rows, each row's own curve, or both.

    Returns
    -------
    result : Bunch
        ``grid_values`` lists the values of each feature. ``average`` has the shape (n_outputs, len(grid_values[0]),
        len(grid_values[1]), ...), and ``individual`` has an axis for the rows after the first. A classifier has an
        output for each class, or with two classes only for the second.

    Notes
    -----
    The units are those that scikit-learn gives for its model of the same name. So for gradient boosting, recursion
    gives the raw score, such as the log odds, less the constant that boosting starts from. ``method="brute"`` gives
    probabilities, or the units of the target.

    Unlike scikit-learn's function, this one takes columns of integers and of text with missing values, leaves missing
    values out of the percentiles, and follows categorical splits in recursion. It also takes a histogram booster that
    was fitted with sample weights, whose training rows then count equally.

    References
    ----------
    * J. Friedman, "Greedy function approximation: a gradient boosting machine", 2001.
    * A. Goldstein, A. Kapelner, J. Bleich and E. Pitkin, "Peeking inside the black box", 2015.

    Examples
    --------
    >>> from soop.inspection import partial_dependence
    >>> from soop.tree import DecisionTreeRegressor
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 2, 10, 12]
    >>> result = partial_dependence(DecisionTreeRegressor().fit(X, y), X, [0])
    >>> result.grid_values[0].tolist(), result.average.tolist()
    ([0, 1], [[1.0, 11.0]])
    """
    check_arguments(
        "partial_dependence",
        estimator=(estimator, has_methods("fit")),
        response_method=(response_method, one_of("auto", "predict_proba", "decision_function")),
        percentiles=(percentiles, ARRAY),
        grid_resolution=(grid_resolution, whole(2)),
        custom_values=(custom_values, DICT | NONE),
        method=(method, one_of("auto", "recursion", "brute")),
        kind=(kind, one_of("average", "individual", "both")),
    )
    if len(percentiles) != 2 or not 0 <= percentiles[0] < percentiles[1] <= 1:
        raise ValueError(f"percentiles must be two rising numbers from 0 to 1. Got {percentiles!r}.")
    _check_estimator(estimator, response_method)
    X = grid.as_table(X)
    weights, names = row_weights(sample_weight, X.shape[0]), grid.names_of(X, feature_names)
    columns, custom = grid.find_columns(features, names, X), grid.custom_grids(custom_values, names, X)
    if not columns or len(set(columns)) < len(columns):
        raise ValueError(f"features must name at least one column, and none twice. Got {features!r}.")
    is_categorical = grid.categorical_mask(categorical_features, names, X)
    if (known := getattr(estimator, "is_categorical_", None)) is not None and len(known) == X.shape[1]:
        is_categorical |= known
        if method == "auto" and known[columns].any() and AVERAGES_CATEGORIES_BY_BRUTE_FORCE:
            method = "brute"
    is_recursion = _uses_recursion(estimator, method, kind, response_method, is_weighted=sample_weight is not None)
    options: dict[str, Any] = {"percentiles": percentiles, "resolution": grid_resolution}
    axes = [
        custom[column]
        if column in custom
        else grid.grid_values(X, column, is_categorical=is_categorical[column], **options)
        for column in columns
    ]

    shape, result = tuple(map(len, axes)), Bunch(grid_values=axes)
    n_outputs = len(getattr(estimator, "classes_", [0]))
    n_curves = 1 if kind == "average" else 2 * X.shape[0]
    require_memory(8 * math.prod(shape) * (len(axes) + n_outputs * n_curves), "the predictions on this grid")
    if is_recursion:
        curves = _by_recursion(estimator, X, columns, axes)
    else:
        curves = _by_brute_force(estimator, X, columns, axes, response_method, weights, is_mean=kind == "average")
    if kind != "average":
        result.individual = curves.reshape(-1, X.shape[0], *shape)
    if kind != "individual":
        result.average = (curves if kind == "average" else np.average(curves, 1, weights)).reshape(-1, *shape)
    return result


def _check_estimator(estimator: Any, response_method: str) -> None:
    check_is_fitted(estimator)
    if not (is_classifier(estimator) or is_regressor(estimator)):
        raise ValueError("'estimator' must be a fitted regressor or classifier.")
    if is_classifier(estimator) and np.ndim(estimator.classes_[0]):
        raise ValueError("Multiclass-multioutput estimators are not supported: fit a classifier for each output.")
    if is_regressor(estimator) and response_method != "auto":
        raise ValueError("The response_method parameter is ignored for regressors, so leave it at 'auto'.")


def _uses_recursion(estimator: Any, method: str, kind: str, response_method: str, *, is_weighted: bool) -> bool:
    bases = [base for base in type(estimator).__mro__ if base.__module__.startswith(("soop.", "sklearn."))]
    has_recursion = any(base.__name__ in _RECURSIVE for base in bases)
    if method == "auto":
        is_plain = kind == "average" and not is_weighted and getattr(estimator, "init", None) is None
        method = "recursion" if has_recursion and is_plain else "brute"
    if method == "brute":
        return False
    if kind != "average":
        raise ValueError("The 'recursion' method only applies when 'kind' is set to 'average'.")
    if is_weighted:
        raise ValueError("The 'recursion' method can only be applied when there is no sample_weight.")
    if not has_recursion:
        raise ValueError(f"Only the following estimators support the 'recursion' method: {', '.join(_RECURSIVE)}.")
    if response_method == "predict_proba":
        raise ValueError(
            "With the 'recursion' method, the response_method must be 'decision_function'. For probabilities, pass "
            "method='brute'."
        )
    return True


def _by_recursion(estimator: Any, X: Any, columns: list[int], axes: list[Array]) -> FloatTable:
    """Return the shape (n_outputs, n_points). The points are the product of the axes, with the last varying fastest."""
    if isinstance(estimator, DecisionTreeRegressor | RandomForestRegressor):
        model = tree_sum(estimator)
    elif not isinstance(estimator, Boosting):  # scikit-learn's own model, whose trees it knows best
        return dependence_by_recursion(estimator, X, columns, axes)
    elif estimator._model.linear is not None:  # linear leaves need the other features' values, so X supplies them
        baseline = estimator._model.baseline
        return _predict_grid(lambda table: estimator._scores(table) - baseline, X, columns, axes, None, is_mean=True)
    else:
        model = boosted_trees(estimator)
        if not isinstance(estimator._init, str | None):
            warn_caller("Using recursion method with a non-constant init predictor, whose part is left out.")
    (seen, points), n_jobs = _points(model, X, columns, axes), getattr(estimator, "n_jobs", None)
    return model.scale * average_sums(model.trees, model.leaf_covers, seen, points, n_jobs)


def _points(model: TreeSum, X: Any, columns: list[int], axes: list[Array]) -> tuple[Ints, FloatTable]:
    """Return the columns that the trees see for the features, and their values at each point of the grid."""
    sizes = tuple(map(len, axes))
    table = grid.editable_copy(take_rows(X, np.zeros(max(sizes), int)), axes)
    for column, axis in zip(columns, axes, strict=True):
        table = grid.set_column(table, column, axis[np.arange(max(sizes)) % len(axis)])
    matrix, seen = model.matrix(table), np.flatnonzero((model.trees.sources[:, None] == columns).any(axis=1))
    encoded = matrix[:, seen].toarray() if issparse(matrix) else matrix[:, seen]
    positions = np.indices(sizes).reshape(len(sizes), -1)[[columns.index(own) for own in model.trees.sources[seen]]]
    return seen, np.ascontiguousarray(encoded[positions, np.arange(len(seen))[:, None]], np.float64)


def _by_brute_force(
    estimator: Any, X: Any, columns: list[int], axes: list[Array], asked: str, weights: Floats | None, *, is_mean: bool
) -> Array:
    """Return the shape (n_outputs, n_rows, n_points), or with `is_mean` its weighted mean over the rows."""
    methods = ["predict_proba", "decision_function"] if asked == "auto" else [asked]
    method = "predict" if is_regressor(estimator) else next((m for m in methods if hasattr(estimator, m)), None)
    if method is None:
        raise AttributeError(f"{type(estimator).__name__} has no {' or '.join(methods)}.")

    def respond(model: Any, table: Any) -> FloatTable:
        outputs = np.asarray(getattr(model, method)(table)).reshape(table.shape[0], -1)
        return outputs[:, 1:] if method == "predict_proba" and outputs.shape[1] == 2 else outputs

    if issparse(X) or (model := _as_trees(estimator)) is None:
        return _predict_grid(lambda table: respond(estimator, table), X, columns, axes, weights, is_mean=is_mean)
    matrix, (seen, points) = model.matrix(X), _points(model, X, columns, axes)
    shares = np.full(len(matrix), 1 / len(matrix)) if weights is None else weights / weights.sum()

    def predict_block(start: int, stop: int) -> Array:
        sums = individual_sums(model.trees, matrix[start:stop], seen, points).swapaxes(1, 2)
        curves = respond(model.from_sums, sums.reshape(-1, sums.shape[2])).reshape(*sums.shape[:2], -1)
        return np.einsum("r,rpo->op", shares[start:stop], curves) if is_mean else curves.transpose(2, 0, 1)

    n_rows = min(_MAX_BLOCK_ROWS, max(32, _BLOCK_VALUES // (points.shape[1] * model.trees.n_outputs)))
    blocks = run_blocks(predict_block, len(matrix), n_rows, thread_count(getattr(estimator, "n_jobs", None)))
    return np.sum(blocks, axis=0) if is_mean else np.concatenate(blocks, axis=1)


def _as_trees(estimator: Any) -> TreeSum | None:
    try:  # a subclass may predict in its own way
        return tree_sum(estimator) if type(estimator).__module__.startswith("soop.") else None
    except NotTreeSumError:
        return None


def _predict_grid(
    respond: Callable[[Any], FloatTable],
    X: Any,
    columns: list[int],
    axes: list[Array],
    weights: Floats | None,
    *,
    is_mean: bool,
) -> Array:
    """Like `_by_brute_force`, with one call of `respond` for each point."""
    table, by_point = grid.editable_copy(X, axes), []
    for point in product(*(axis[:, None] for axis in axes)):
        checkpoint()
        for column, value in zip(columns, point, strict=True):
            table = grid.set_column(table, column, value.repeat(X.shape[0]))
        with warnings.catch_warnings(action="ignore", category=DriftWarning):  # The column is constant on purpose.
            outputs = respond(table)
        by_point.append(np.average(outputs, 0, weights) if is_mean else outputs.copy())  # it may be a view of the table
    return np.array(by_point).T
