"""Times soop.inspection beside its peers, and measures the coverage of quantile intervals.

python -m benchmarks.inspection --tables FOLDER [permutation dependence shap depth quantiles]
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import sklearn.ensemble
import sklearn.inspection
import sklearn.tree
from sklearn.model_selection import validation_curve

import soop
from benchmarks.data import Tables, classes
from benchmarks.learners import learner, set_if_taken
from benchmarks.report import amount
from soop.inspection import depth_curve, shap_values
from soop.inspection.warmup import explanations

_SLOW = 1.0  # seconds; a slower call runs once
_QUICK = 0.1  # seconds; a quicker call is repeated until they are used up
_HEADER = "| Workload | soop | Peer | Ratio | {} |\n| --- | --- | --- | --- | --- |"


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    seconds: list[float] = []
    while (len(seconds) < 3 or sum(seconds) < _QUICK) and max(seconds, default=0) < _SLOW:
        start, result = time.perf_counter(), call()
        seconds.append(time.perf_counter() - start)
    return median(seconds), result


def _race(name: str, ours: Callable[[], Any], peer: Callable[[], Any], compare: Callable[[Any, Any], str]) -> str:
    (own_time, own), (peer_time, theirs) = _timed(ours), _timed(peer)
    cells = [name, amount("fit", own_time), amount("fit", peer_time), f"{peer_time / own_time:.1f}x"]
    return f"| {' | '.join(cells)} | {compare(own, theirs)} |"


def permutation(tables: Tables) -> Iterator[str]:
    """Each library on its own forest. scikit-learn's predicts on every core."""
    yield _HEADER.format("Correlation of the importances")
    for name, kind, data in [
        ("small 500 x 20", "Classifier", classes(500, 20)),
        ("adult", "Classifier", tables.coded("adult")),
        ("airline, 30k rows", "Classifier", tables.coded("airline", 30_000)),
        ("letter, 26 classes", "Classifier", tables.coded("letter")),
        ("california", "Regressor", tables.coded("california")),
    ]:
        calls = [
            partial(
                library.inspection.permutation_importance,
                getattr(library.ensemble, f"RandomForest{kind}")(n_jobs=-1, random_state=0).fit(data.X, data.y),
                data.X_test,
                data.y_test,
                random_state=0,
            )
            for library in (soop, sklearn)
        ]
        yield _race(name, *calls, lambda a, b: f"{np.corrcoef(a.importances_mean, b.importances_mean)[0, 1]:.3f}")


def dependence(tables: Tables) -> Iterator[str]:
    """Each library on its own model, for the column with the most distinct values and a grid of 100."""
    yield _HEADER.format("Correlation of the curves")
    for table, name, n_rows, options in [
        ("california", "DecisionTreeRegressor", 2000, {}),
        ("california", "RandomForestRegressor", 2000, {}),
        ("california", "GradientBoostingRegressor", 2000, {}),
        ("california", "HistGradientBoostingRegressor", 2000, {}),
        ("california", "HistGradientBoostingRegressor", 2000, {"features": [0, 5], "grid_resolution": 50}),
        ("california", "HistGradientBoostingRegressor", 1000, {"kind": "both"}),
        ("california", "GradientBoostingRegressor", 1000, {"kind": "both"}),
        ("california", "ExtraTreesRegressor", 500, {}),
        ("spam", "HistGradientBoostingClassifier", 500, {}),
        ("spam", "RandomForestClassifier", 500, {}),
        ("letter", "RandomForestClassifier", 1000, {}),
    ]:
        data, calls = tables.coded(table), []
        X = data.X_test[:n_rows].astype(np.float64)
        arguments = {"features": [int(np.argmax([len(np.unique(column)) for column in X.T]))]} | options
        for library in (soop, sklearn):
            model = set_if_taken(learner(library.__name__, name), n_jobs=-1).fit(data.X, data.y)
            calls.append(partial(library.inspection.partial_dependence, model, X, **arguments))
        label = ", ".join([table, name, *(f"{key}={value}" for key, value in options.items())])
        yield _race(label, *calls, lambda a, b: f"{np.corrcoef(a.average.ravel(), b.average.ravel())[0, 1]:.3f}")


def for_shap(members: Any, scale: float) -> dict[str, Any]:
    """The same trees, in the form in which shap takes any model."""
    return {
        "input_dtype": np.float64,
        "trees": [
            {
                "children_left": tree.children_left,
                "children_right": tree.children_right,
                "children_default": np.where(tree.missing_go_to_left, tree.children_left, tree.children_right),
                "features": tree.feature,
                "thresholds": tree.threshold,
                "values": tree.value[:, 0] * scale,
                "node_sample_weight": tree.weighted_n_node_samples,
            }
            for tree in (member.tree_ for member in members)
        ],
    }


def shap(tables: Tables) -> Iterator[str]:
    """Both on the same trees. The time to build shap's explainer is left out."""
    if not find_spec("shap"):
        yield "shap is missing"
        return
    from shap import TreeExplainer

    yield _HEADER.format("Largest difference, relative")
    forest, boosting = soop.ensemble.RandomForestClassifier(20), soop.ensemble.GradientBoostingRegressor()
    for name, table, model, n_rows in [
        ("forest of 20", "adult", forest, 64),
        ("forest of 20", "adult", forest, 1),
        ("forest of 20", "letter", forest, 64),
        ("forest of 20", "california", soop.ensemble.RandomForestRegressor(20), 64),
        ("100 boosted trees of depth 3", "california", boosting, 4000),
        ("100 boosted trees of depth 3", "california", boosting, 1),
    ]:
        data = tables.coded(table)
        X, members = data.X_test[:n_rows], model.set_params(random_state=0).fit(data.X, data.y).estimators_
        scale = model.learning_rate if model is boosting else 1 / len(members)
        explainer = TreeExplainer(for_shap(members[:, 0] if model is boosting else members, scale))
        yield _race(
            f"{table}, {name}, {n_rows} row{'s' * (n_rows > 1)}",
            partial(shap_values, model, X),
            partial(explainer.shap_values, X, check_additivity=False),
            lambda a, b: f"{np.abs(a.values - b).max() / np.abs(b).max():.0e}",
        )


def depth(tables: Tables) -> Iterator[str]:
    yield _HEADER.format("Best depth and accuracy: soop, peer")
    (X, _, y, _), depths = tables.coded("airline"), range(3, 30)
    ours, theirs = (
        library.tree.DecisionTreeClassifier(criterion="entropy", min_samples_split=5, random_state=0)
        for library in (soop, sklearn)
    )

    def best(scores: Any) -> str:
        return f"{depths[scores.mean(axis=1).argmax()]}, {scores.mean(axis=1).max():.4f}"

    yield _race(
        "airline, depths 3 to 29",
        partial(depth_curve, ours, X, y, depths=depths),
        partial(validation_curve, theirs, X, y, param_name="max_depth", param_range=depths, n_jobs=-1),
        lambda a, b: f"{best(a.validation_scores)}; {best(b[1])}",
    )


def quantiles(tables: Tables) -> Iterator[str]:
    """One split of a small table says little: the share of 67 rows has a standard deviation of 3 points."""
    yield "| Table | Splits x held-out rows | Random forest | Extra trees |\n| --- | --- | --- | --- |"
    for name, n_splits in (("california", 1), ("diamonds", 1), ("ram_price", 40)):
        data, cells = tables.coded(name), []
        X, y, n_fitted = np.r_[data.X, data.X_test], np.r_[data.y, data.y_test], len(data.y)
        for forest in (soop.ensemble.RandomForestRegressor, soop.ensemble.ExtraTreesRegressor):
            are_covered = []
            for seed in range(n_splits):
                order = np.random.default_rng(seed).permutation(len(y)) if seed else np.arange(len(y))
                fitted, held_out = np.split(order, [n_fitted])
                model = forest(keep_rows=True, random_state=seed).fit(X[fitted], y[fitted])
                low, high = model.predict_quantiles(X[held_out], [0.05, 0.95]).T
                are_covered.append((low <= y[held_out]) & (y[held_out] <= high))
            cells.append(f"{np.mean(are_covered):.1%}")
        yield f"| {name} | {n_splits} x {len(data.y_test):,} | {' | '.join(cells)} |"


def main() -> None:
    parts = {part.__name__: part for part in (permutation, dependence, shap, depth, quantiles)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inspection", description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--tables", type=Path, required=True, help="a folder of Parquet tables with datasets.json")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    explanations()
    small = classes(100, 4)
    for criterion in ("gini", "entropy"):
        depth_curve(soop.tree.DecisionTreeClassifier(criterion=criterion), small.X, small.y)
    for name in options.parts:
        print(f"\n### {name}\n")
        for line in parts[name](Tables(options.tables)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
