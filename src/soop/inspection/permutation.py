"""Permutation importance: how much a score drops when a column is shuffled."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_pandas_dataframe
from sklearn.utils import Bunch, check_array, check_consistent_length, check_random_state
from sklearn.utils.random import sample_without_replacement

from soop.columns.frames import is_frame
from soop.ensemble.delegation import is_thread_safe, run_members, take_rows
from soop.estimator.arguments import check_arguments, column_names, with_python_scalars
from soop.estimator.parameters import FLAG, JOBS, SEED, fraction, has_methods, whole
from soop.estimator.weights import row_weights
from soop.inspection.scoring import reads_only_predictions, scorer_on
from soop.inspection.tree_sums import NotTreeSumError, TreeSum, drawn_rows, tree_sum
from soop.model.explain.permutation import PermutedSums
from soop.runtime.arrays import Array, ByteTable, Floats, Ints
from soop.runtime.parallel.threads import checkpoint, thread_count


@with_python_scalars
def permutation_importance(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    scoring: Any = None,
    n_repeats: int = 5,
    n_jobs: int | None = None,
    random_state: Any = None,
    sample_weight: Any = None,
    max_samples: float = 1.0,
    groups: Any = None,
    out_of_bag: bool = False,
) -> Any:
    """Measure how much the score of a fitted estimator drops when one column at a time is shuffled.

    Parameters
    ----------
    estimator : estimator
        Any fitted estimator, from soop or from another library.
    X : {array-like, data frame} of shape (n_samples, n_features)
        The rows to score, usually held out from the fit.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        Their class labels or target values.
    scoring : str, callable, list, tuple or dict, default=None
        One metric or several, as in scikit-learn. None uses the estimator's `score`.
    n_repeats : int, default=5
        How many times each column is shuffled.
    n_jobs : int, default=None
        The number of threads or workers. With None, soop's estimators use every core, and others use one.
    random_state : int, RandomState instance or None, default=None
        Seeds the shuffles. A seed gives the same shuffles as in scikit-learn.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights of the rows in the score.
    max_samples : int or float, default=1.0
        How many rows to use. A float is a fraction of them.
    groups : dict or list of lists, default=None
        Columns to shuffle together, such as those of a one-hot encoding or strongly correlated ones. Each group is a
        list of column names or positions, and a dict gives the groups names. Groups may overlap.
    out_of_bag : bool, default=False
        Whether to predict each row only by the trees that did not draw it, so that no rows need be held out. It needs a
        bootstrapped forest or bagged trees, and the training rows, in their order, as `X` and `y`.

    Returns
    -------
    result : Bunch or dict of Bunch
        With several metrics, one result for each. A result has ``importances`` of shape (n_groups, n_repeats),
        ``importances_mean`` and ``importances_std`` over the repeats, the ``names`` of the columns or groups, and the
        unshuffled ``score``.

    Notes
    -----
    scikit-learn's function lacks `groups`, `out_of_bag`, ``names`` and ``score``. In soop's tree models, a row is
    traversed again only from the node at which the shuffled value takes the other branch.

    References
    ----------
    * L. Breiman, "Random Forests", 2001.

    Examples
    --------
    >>> from soop.inspection import permutation_importance
    >>> from soop.tree import DecisionTreeClassifier
    >>> X, y = [[0, 7], [1, 7]] * 20, [0, 1] * 20
    >>> result = permutation_importance(DecisionTreeClassifier().fit(X, y), X, y, random_state=0)
    >>> (result.importances_mean > 0).tolist()
    [True, False]
    """
    check_arguments(
        "permutation_importance",
        estimator=(estimator, has_methods("fit")),
        n_repeats=(n_repeats, whole(1)),
        n_jobs=(n_jobs, JOBS),
        random_state=(random_state, SEED),
        max_samples=(max_samples, whole(1) | fraction("(]")),
        out_of_bag=(out_of_bag, FLAG),
    )
    if not is_frame(X):
        X = check_array(X, dtype=None if hasattr(X, "shape") else _list_dtype(X), ensure_all_finite=False)
    check_consistent_length(X, y)
    names, columns = _read_groups(groups, column_names(estimator, X), list(X.columns) if is_frame(X) else None)
    weights, n_rows = row_weights(sample_weight, len(X)), len(X)
    rows, permutations = _draw_permutations(n_rows, max_samples, n_repeats, random_state)
    if len(rows) < n_rows:
        X, y, weights = (None if part is None else take_rows(part, rows) for part in (X, y, weights))

    if (model := _as_trees(estimator, scoring, required=out_of_bag)) is not None:
        bags = _in_bag_masks(estimator, n_rows, rows) if out_of_bag else None
        plain, scores = _scores_of_trees(model, X, y, weights, scoring, columns, permutations, bags, n_jobs)
    else:
        plain = scorer_on(estimator, scoring, y, weights)(X)
        task = partial(partial, _scores_of_group, estimator, X, y, weights, scoring, permutations)
        on_threads = is_thread_safe(estimator) if hasattr(estimator, "get_params") else False
        scores = list(run_members(lambda i: task(columns[i]), len(columns), len(X), n_jobs, on_threads=on_threads))
    if not isinstance(plain, dict):
        return _summary(names, plain, scores)
    return {key: _summary(names, plain[key], [[one[key] for one in group] for group in scores]) for key in plain}


def _list_dtype(rows: Any) -> Any:
    """Return `object` for a list of mixed rows, whose numbers NumPy would otherwise turn into text."""
    return object if np.asarray(rows).dtype.kind in "US" else None


def _summary(names: list[str], plain: float, scores: list[Any]) -> Bunch:
    drops = plain - np.array(scores)
    means, deviations = drops.mean(axis=1), drops.std(axis=1)
    return Bunch(importances_mean=means, importances_std=deviations, importances=drops, names=names, score=plain)


def _read_groups(groups: Any, names: list[str], labels: list[Any] | None) -> tuple[list[str], list[Ints]]:
    if groups is None:
        return names, list(np.arange(len(names))[:, None])
    positions = {label: position for position, label in enumerate(labels or names) if isinstance(label, str)}

    def locate(column: Any) -> int:
        if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(names):
            return int(column)
        if isinstance(column, str) and column in positions:
            return positions[column]
        raise ValueError(f"groups has {column!r}, which is neither the name nor the position of a column of X.")

    listed = groups.values() if isinstance(groups, Mapping) else groups
    columns = [
        [locate(column) for column in (group if np.iterable(group) and not isinstance(group, str) else [group])]
        for group in listed
    ]
    if not columns or not all(columns):
        raise ValueError("groups must hold at least one group, and each group at least one column.")
    titles = map(str, groups) if isinstance(groups, Mapping) else (" + ".join(names[i] for i in own) for own in columns)
    return list(titles), [np.unique(own) for own in columns]


def _draw_permutations(n_rows: int, max_samples: float, n_repeats: int, random_state: Any) -> tuple[Ints, list[Ints]]:
    """Return the rows to use, and a permutation of them for each repeat. The draws are those of scikit-learn."""
    n_used = int(max_samples if isinstance(max_samples, Integral) else max(1, max_samples * n_rows))
    if n_used > n_rows:
        raise ValueError(f"max_samples must be <= n_samples, but {n_used} > {n_rows}.")
    generator = check_random_state(check_random_state(random_state).randint(2**31, dtype=np.int64))
    rows = sample_without_replacement(n_rows, n_used, random_state=generator) if n_used < n_rows else np.arange(n_rows)
    step, permutations = np.arange(n_used), [np.arange(n_used)]
    for _ in range(n_repeats):
        generator.shuffle(step)
        permutations.append(permutations[-1][step])
    return rows.astype(np.int64, copy=False), permutations[1:]  # RandomState's integers have 32 bits on Windows


def _as_trees(estimator: Any, scoring: Any, *, required: bool) -> TreeSum | None:
    try:
        if not type(estimator).__module__.startswith("soop."):  # a subclass may predict or score in its own way
            raise NotTreeSumError(f"{type(estimator).__name__} is not one of soop's own classes")
        if not reads_only_predictions(scoring):
            raise NotTreeSumError("scoring is a function; give a name or the result of make_scorer")
        return tree_sum(estimator)
    except NotTreeSumError as error:
        if required:
            raise ValueError(f"out_of_bag cannot be used: {error}.") from None
        return None


def _in_bag_masks(estimator: Any, n_rows: int, rows: Ints) -> tuple[ByteTable, Ints]:
    """Return the packed bits of the `rows` that each tree drew, and for each row the number of trees that did not."""
    masks, n_unseen = [], np.zeros(len(rows), np.int64)
    for drawn in drawn_rows(estimator, n_rows):
        is_drawn = np.bincount(drawn, minlength=n_rows)[rows] > 0
        masks.append(np.packbits(is_drawn, bitorder="little"))
        n_unseen += ~is_drawn
    if not n_unseen.any():
        raise ValueError("out_of_bag cannot be used: every tree drew every row.")
    return np.array(masks), n_unseen


def _scores_of_trees(
    model: TreeSum,
    X: Any,
    y: Any,
    weights: Floats | None,
    scoring: Any,
    columns: list[Ints],
    permutations: list[Ints],
    bags: tuple[ByteTable, Ints] | None,
    n_jobs: int | None,
) -> tuple[Any, list[Any]]:
    sums_of = PermutedSums(model.trees, model.matrix(X), bags[0] if bags else None, thread_count(n_jobs))
    if bags is None:
        score = scorer_on(model.from_sums, scoring, y, weights)
    else:
        kept = np.flatnonzero(bags[1])
        score_kept = scorer_on(model.from_sums, scoring, take_rows(y, kept), None if weights is None else weights[kept])
        n_unseen, n_trees = bags[1][kept, None], len(bags[0])

        def score(sums: Array) -> Any:
            return score_kept(sums[kept] / n_unseen * n_trees)

    by_repeat = [list(map(score, sums_of.permuted_sums(columns, permutation))) for permutation in permutations]
    return score(sums_of.plain_sums()), list(zip(*by_repeat, strict=True))


def _scores_of_group(
    estimator: Any, X: Any, y: Any, weights: Floats | None, scoring: Any, permutations: list[Ints], columns: Ints
) -> list[Any]:
    score: Callable[[Any], Any] = scorer_on(estimator, scoring, y, weights)
    return [score(table) for table in _permuted_tables(X, columns.tolist(), permutations)]


def _permuted_tables(X: Any, columns: list[int], permutations: list[Ints]) -> Iterator[Any]:
    table: Any = X.copy("K") if isinstance(X, np.ndarray) else X.copy(deep=False) if is_pandas_dataframe(X) else X
    for permutation in permutations:
        checkpoint()
        for column in columns:
            if is_pandas_dataframe(X):
                own = X.iloc[:, column]
                table.isetitem(column, pd.Series(own.array.take(permutation), X.index, own.dtype, copy=False))
            elif is_frame(X):
                table = table.with_columns(X.to_series(column).gather(permutation))
            else:
                table[:, column] = X[permutation, column]
        yield table
