"""How much a score drops when a column is shuffled."""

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
from soop.estimator.arguments import check_arguments, column_names
from soop.estimator.parameters import FLAG, JOBS, SEED, fraction, has_methods, whole
from soop.estimator.weights import row_weights
from soop.inspection.scoring import reads_only_predictions, scorer_on
from soop.inspection.sums import NotTreeSumError, TreeSum, drawn_rows, tree_sum
from soop.model.explain.shuffles import Shuffler
from soop.runtime.arrays import Array, ByteTable, Floats, Ints
from soop.runtime.parallel.threads import checkpoint, thread_count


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
    """The drop in the score of any fitted estimator when one column at a time is shuffled.

    The parameters are scikit-learn's, a seed gives the same shuffles, and there are two more:

    groups
        Columns to shuffle together, such as those of one one-hot encoding or some that stand in for each other:
        a dict from a name to a list of column names or positions, or a list of such lists.
    out_of_bag
        For a forest or bagged trees, with the training rows as `X` and `y`: each row is predicted by the trees that
        did not draw it, so no rows need be held out.

    The result has `importances` by column or group and repeat, `importances_mean`, `importances_std`, `names`, and
    the unshuffled `score`. With several metrics it is a dict of such results.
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
    rows, shuffles = _draw(n_rows, max_samples, n_repeats, random_state)
    if len(rows) < n_rows:
        X, y, weights = (None if part is None else take_rows(part, rows) for part in (X, y, weights))

    if (model := _as_trees(estimator, scoring, required=out_of_bag)) is not None:
        bags = _bags(estimator, n_rows, rows) if out_of_bag else None
        plain, scores = _scores_of_trees(model, X, y, weights, scoring, columns, shuffles, bags, n_jobs)
    else:
        plain = scorer_on(estimator, scoring, y, weights)(X)
        task = partial(partial, _scores_of_group, estimator, X, y, weights, scoring, shuffles)
        on_threads = is_thread_safe(estimator) if hasattr(estimator, "get_params") else False
        scores = list(run_members(lambda i: task(columns[i]), len(columns), len(X), n_jobs, on_threads=on_threads))
    if not isinstance(plain, dict):
        return _summary(names, plain, scores)
    return {key: _summary(names, plain[key], [[one[key] for one in line] for line in scores]) for key in plain}


def _list_dtype(rows: Any) -> Any:
    """Objects, where NumPy would turn the numbers in mixed rows into text."""
    return object if np.asarray(rows).dtype.kind in "US" else None


def _summary(names: list[str], plain: float, scores: list[Any]) -> Bunch:
    drops = plain - np.array(scores)
    return Bunch(
        importances_mean=drops.mean(axis=1),
        importances_std=drops.std(axis=1),
        importances=drops,
        names=names,
        score=plain,
    )


def _read_groups(groups: Any, names: list[str], labels: list[Any] | None) -> tuple[list[str], list[Ints]]:
    if groups is None:
        return names, list(np.arange(len(names))[:, None])
    places = {label: place for place, label in enumerate(labels or names) if isinstance(label, str)}

    def locate(column: Any) -> int:
        if isinstance(column, Integral) and not isinstance(column, bool) and 0 <= int(column) < len(names):
            return int(column)
        if isinstance(column, str) and column in places:
            return places[column]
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


def _draw(n_rows: int, max_samples: float, n_repeats: int, random_state: Any) -> tuple[Ints, list[Ints]]:
    """The rows to use and, for each repeat, the row among them from which each takes its value."""
    n_used = int(max_samples if isinstance(max_samples, Integral) else max(1, max_samples * n_rows))
    if n_used > n_rows:
        raise ValueError(f"max_samples must be <= n_samples, but {n_used} > {n_rows}.")
    generator = check_random_state(check_random_state(random_state).randint(2**31, dtype=np.int64))
    rows = sample_without_replacement(n_rows, n_used, random_state=generator) if n_used < n_rows else np.arange(n_rows)
    step, shuffles = np.arange(n_used), [np.arange(n_used)]
    for _ in range(n_repeats):
        generator.shuffle(step)
        shuffles.append(shuffles[-1][step])
    return rows, shuffles[1:]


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


def _bags(estimator: Any, n_rows: int, rows: Ints) -> tuple[ByteTable, Ints]:
    """Which of `rows` each tree drew, in bits, and how many trees did not draw each."""
    lines, n_unseen = [], np.zeros(len(rows), np.int64)
    for drawn in drawn_rows(estimator, n_rows):
        is_drawn = np.bincount(drawn, minlength=n_rows)[rows] > 0
        lines.append(np.packbits(is_drawn, bitorder="little"))
        n_unseen += ~is_drawn
    if not n_unseen.any():
        raise ValueError("out_of_bag cannot be used: every tree drew every row.")
    return np.array(lines), n_unseen


def _scores_of_trees(
    model: TreeSum,
    X: Any,
    y: Any,
    weights: Floats | None,
    scoring: Any,
    columns: list[Ints],
    shuffles: list[Ints],
    bags: tuple[ByteTable, Ints] | None,
    n_jobs: int | None,
) -> tuple[Any, list[Any]]:
    shuffler = Shuffler(model.trees, model.matrix(X), bags[0] if bags else None, thread_count(n_jobs))
    if bags is None:
        score = scorer_on(model.reader, scoring, y, weights)
    else:
        kept = np.flatnonzero(bags[1])
        score_kept = scorer_on(model.reader, scoring, take_rows(y, kept), None if weights is None else weights[kept])
        n_unseen, n_trees = bags[1][kept, None], len(bags[0])

        def score(sums: Array) -> Any:
            return score_kept(sums[kept] / n_unseen * n_trees)

    by_repeat = [list(map(score, shuffler.shuffled_sums(columns, others))) for others in shuffles]
    return score(shuffler.plain_sums()), list(zip(*by_repeat, strict=True))


def _scores_of_group(
    estimator: Any, X: Any, y: Any, weights: Floats | None, scoring: Any, shuffles: list[Ints], columns: Ints
) -> list[Any]:
    score: Callable[[Any], Any] = scorer_on(estimator, scoring, y, weights)
    return [score(table) for table in _shuffled_tables(X, columns.tolist(), shuffles)]


def _shuffled_tables(X: Any, columns: list[int], shuffles: list[Ints]) -> Iterator[Any]:
    table: Any = X.copy("K") if isinstance(X, np.ndarray) else X.copy(deep=False) if is_pandas_dataframe(X) else X
    for others in shuffles:
        checkpoint()
        for column in columns:
            if is_pandas_dataframe(X):
                own = X.iloc[:, column]
                table.isetitem(column, pd.Series(own.array.take(others), X.index, own.dtype, copy=False))
            elif is_frame(X):
                table = table.with_columns(X.to_series(column).gather(others))
            else:
                table[:, column] = X[others, column]
        yield table
