"""Helpers for members of any kind: selecting their rows and columns, seeding them, and running them in parallel."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import sklearn  # its pipelines load on first use, which spares a new process 0.4 s
from joblib.parallel import get_active_backend
from narwhals.dependencies import is_pandas_dataframe
from scipy.sparse import issparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from soop.columns.frames import is_frame
from soop.estimator.seeds import seed_from
from soop.runtime.arrays import Array, Ints
from soop.runtime.parallel.threads import checkpoint, run_tasks, thread_count

_ROWS_FOR_THREADS = 1000  # with fewer, members spend their time in Python and only wait for each other
_VALUES_PER_BATCH = 2**22  # bounds the memory of results that have not been yielded yet


def is_routing() -> bool:
    return get_config()["enable_metadata_routing"]


def refuse_without_routing(ensemble: Any, method: str, metadata: dict[str, Any]) -> None:
    if metadata and not is_routing():
        raise ValueError(
            f"Passing {sorted(metadata)} to {type(ensemble).__name__}.{method} is only supported if "
            "enable_metadata_routing=True, which sklearn.set_config sets."
        )


def take_rows(table: Any, rows: Array) -> Any:
    if hasattr(table, "iloc"):
        return table.iloc[rows]
    if isinstance(table, list | tuple):
        return [table[row] for row in rows]
    return (table.tocsr() if issparse(table) and table.format != "csc" else table)[rows]


def take_columns(X: Any, columns: Ints) -> Any:
    if len(columns) == X.shape[1] and (columns == np.arange(len(columns))).all():
        return X
    if not is_frame(X):
        return X[:, columns]
    names = distinct_names([X.columns[column] for column in columns.tolist()])
    if is_pandas_dataframe(X):
        return X.iloc[:, columns].set_axis(names, axis=1)
    return type(X)({name: X.to_series(column) for name, column in zip(names, columns.tolist(), strict=True)})


def distinct_names(names: Sequence[Any]) -> list[Any]:
    """Rename a repeated column to "name (2)". Repeated labels that are not strings are all replaced by positions."""
    if not all(isinstance(name, str) for name in names):
        return list(names) if len(set(names)) == len(names) else list(range(len(names)))
    seen: Counter[str] = Counter()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def seed_parameters(estimator: Any) -> dict[str, Any]:
    """Return every ``random_state`` parameter: the estimator's own first, and then the nested ones."""
    found = [item for item in estimator.get_params().items() if item[0].rpartition("__")[2] == "random_state"]
    return dict(sorted(found, key=lambda item: (item[0].count("__"), item[0])))


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return a clone whose first ``random_state`` is `seed`, and whose others are derived from it."""
    member = clone(estimator)
    if names := list(seed_parameters(member)):
        more = np.random.default_rng(seed).integers(2**31 - 1, size=len(names) - 1).tolist() if names[1:] else []
        member.set_params(**dict(zip(names, [seed, *more], strict=True)))
    return member


def draw_missing_seeds(estimator: Any) -> list[str]:
    """Set each ``random_state`` that is None, and return their names.

    Threads would draw from NumPy's global generator in any order.
    """
    names = [name for name, seed in seed_parameters(estimator).items() if seed is None]
    estimator.set_params(**{name: seed_from(None) for name in names})
    return names


def is_thread_safe(estimator: Any) -> bool:
    """Return whether the estimator is soop's, possibly in a pipeline behind scikit-learn's transformers.

    Other learners may share state between fits. LIBSVM and LIBLINEAR draw from one generator per process, so on
    threads a seed would no longer determine their result.
    """

    def is_safe(part: Any) -> bool:
        library = type(part).__module__.partition(".")[0]
        is_transformer = isinstance(part, sklearn.pipeline.Pipeline) or not hasattr(part, "predict")
        return library == "soop" or (library == "sklearn" and is_transformer)

    return all(is_safe(part) for part in (estimator, *estimator.get_params().values()) if hasattr(part, "fit"))


def fit_member(member: Any, X: Any, y: Any, metadata: dict[str, Any]) -> Any:
    member.fit(X, y, **metadata)
    return member


def run_members(
    prepare: Callable[[int], partial[Any]],
    n_members: int,
    n_rows: int,
    n_jobs: int | None,
    *,
    on_threads: bool,
    are_alike: bool = True,
    prefer: str | None = None,
    width: int = 1,
    advance: Callable[[int], None] = lambda steps: None,
) -> Iterator[Any]:
    """Yield the results of calling ``prepare(0)``, ``prepare(1)`` and so on, in that order.

    Without `on_threads`, the calls run as in scikit-learn: one after another, unless `n_jobs` or
    ``joblib.parallel_config`` asks for workers. Members that `are_alike` divide the threads among them. Otherwise each
    may use all threads, because one member often does most of the work. A result has `width` numbers for each row.
    """
    if not on_threads:
        calls = (delayed(call.func)(*call.args, **call.keywords) for call in map(prepare, range(n_members)))
        n_workers = None if n_jobs is None else min(thread_count(n_jobs), n_members)
        streams = get_active_backend(prefer)[0].supports_return_generator
        for result in Parallel(n_workers, prefer=prefer, return_as="generator" if streams else "list")(calls):
            checkpoint()
            advance(1)
            yield result
        return
    n_threads, config = thread_count(n_jobs), get_config()
    n_workers = min(n_threads, n_members) if n_rows >= _ROWS_FOR_THREADS else 1
    batch_size = max(4 * n_workers, _VALUES_PER_BATCH // (n_rows * width))
    results: dict[int, Any] = {}

    def work(unclaimed: Iterator[int], stop: int, worker: int) -> None:
        with config_context(**config):  # scikit-learn's settings belong to a thread
            while (index := next(unclaimed)) < stop:
                checkpoint()
                results[index] = prepare(index)()
                advance(1)

    for first in range(0, n_members, batch_size):
        stop = min(n_members, first + batch_size)
        run_tasks(partial(work, count(first), stop), n_workers, n_threads * (1 if are_alike else n_workers))
        yield from map(results.pop, range(first, stop))
