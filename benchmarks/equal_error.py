"""A race with fastforest, whose splits are approximate, so that equal parameters would not mean equal work.

Both libraries first fit the same number of trees, and the lower of their test scores is the goal. Each is then timed
with the fewest trees that reach it.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from sklearn.metrics import accuracy_score, r2_score

from benchmarks.data import Data
from benchmarks.workload import Comparison, Workload, imported

EQUAL_ERROR = Comparison("Random forest, fit to an equal test score", "fit")
_FEWER = 0.7  # each try has this fraction of the trees of the one before

Forest = Callable[[int], Any]  # from a number of trees to an unfitted model


def against_fastforest(name: str, kind: str, n_trees: int, load: Callable[[], Data]) -> Workload:
    data, metric = cache(load), r2_score if kind == "Regressor" else accuracy_score

    def ours(size: int) -> Any:
        return imported(f"soop.ensemble.RandomForest{kind}", n_estimators=size, n_jobs=2, random_state=0)()

    def theirs(size: int) -> Any:
        return imported(f"fastforest.FastForest{kind.removeprefix('Regressor')}", n_trees=size, seed=0)()

    def score(model: Any, table: Data) -> float:
        return metric(table.y_test, model.predict(table.X_test))

    @cache
    def score_with(forest: Forest, size: int) -> float:
        return score(forest(size).fit(data().X, data().y), data())

    def smallest(forest: Forest) -> Any:
        size = n_trees
        try:
            goal = min(score_with(theirs, size), score_with(ours, size))
        except (ImportError, FileNotFoundError):  # the runner reports a missing peer or table when it meets it
            return forest(size)
        while size > 1 and score_with(forest, int(size * _FEWER)) >= goal:
            size = int(size * _FEWER)
        return forest(size)

    peers = {"fastforest": partial(smallest, theirs)}
    return Workload(f"{name}, up to {n_trees} trees", data, partial(smallest, ours), peers, [EQUAL_ERROR], score)
