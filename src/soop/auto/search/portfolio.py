"""The learners that the search tries. A new one joins with an entry in `LEARNERS`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from soop import ensemble, linear_model, naive_bayes, svm, tree
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.problem import Problem
from soop.runtime.arrays import FloatTable

Settings = dict[str, Any]

_MOST_LEVELS = 32  # beyond these, exact trees take a category's codes as numbers: they rank it by frequency
_MOST_LEAVES = 20_000  # in a tree of a forest, which bounds the model's size


class Learner(NamedTuple):
    """`space` has each setting's values in order, and `start` the first to try. The search moves between neighbours.

    `input` and `target` are settings that the search applies itself. `cost` is a first guess at the seconds that one
    thread takes for a million cells of training rows; the time grows with the rows to the power `growth`.
    """

    name: str
    family: str
    build: (
        Callable[[Settings, Problem, Preprocessor, FloatTable], Any] | None
    )  # from the settings, problem, preprocessor and matrix
    space: dict[str, tuple[Any, ...]]
    start: Settings
    cost: float
    growth: float = 1.0
    most_rows: float = np.inf
    needs_classes: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """By name, since learners are told apart by identity."""
        return _named, (self.name,)


def _named(name: str) -> Learner:
    return next(learner for learner in (BASELINE, *LEARNERS) if learner.name == name)


def _estimator(problem: Problem, preprocessor: Preprocessor, classifier: Any, regressor: Any, **parameters: Any) -> Any:
    """The one that suits the problem, told whatever it takes of the seed and the categories."""
    estimator = (classifier if problem.n_classes else regressor)(**parameters)
    shared: dict[str, Any] = {"random_state": problem.seed, "categorical_features": None}
    if (few := (preprocessor.all_levels() > 2) & (preprocessor.all_levels() <= _MOST_LEVELS)).any():
        shared["categorical_features"] = few
    return estimator.set_params(**{name: shared[name] for name in shared.keys() & estimator.get_params(deep=False)})


def _bayes(settings: Settings, problem: Problem, preprocessor: Preprocessor, X: FloatTable) -> Any:
    if np.isin(X[:100], (0, 1)).all(axis=0).mean() > 0.5:  # mostly tokens and levels
        return naive_bayes.BernoulliNB(alpha=30 * settings["smoothing"])
    return naive_bayes.GaussianNB(var_smoothing=settings["smoothing"])


def _linear(settings: Settings, problem: Problem, preprocessor: Preprocessor, X: FloatTable) -> Any:
    if problem.n_classes:
        return linear_model.LogisticRegression(C=1 / settings["penalty"])
    return linear_model.Ridge(alpha=settings["penalty"])


def _tree(settings: Settings, problem: Problem, preprocessor: Preprocessor, X: FloatTable) -> Any:
    leaf_rows = max(1, round(settings.get("leaf_size", 0) * len(X) ** 0.5), len(X) // _MOST_LEAVES)
    classes = tree.DecisionTreeClassifier, tree.DecisionTreeRegressor
    return _estimator(problem, preprocessor, *classes, max_depth=settings.get("depth"), min_samples_leaf=leaf_rows)


def _forest(classifier: Any, regressor: Any) -> Callable[..., Any]:
    def build(settings: Settings, problem: Problem, preprocessor: Preprocessor, X: FloatTable) -> Any:
        n_rows, n_columns = X.shape
        return _estimator(
            problem,
            preprocessor,
            classifier,
            regressor,
            n_estimators=100 if n_rows > 5000 else 200,
            min_samples_leaf=settings["leaf_rows"] + n_rows // _MOST_LEAVES,
            max_features=min(n_columns, max(1, round(settings["columns"] * n_columns**0.5))),
        )

    return build


def _bagging(settings: Settings, problem: Problem, preprocessor: Preprocessor, X: FloatTable) -> Any:
    classes, member = (ensemble.BaggingClassifier, ensemble.BaggingRegressor), _tree(settings, problem, preprocessor, X)
    n_drawn = max(1, round(settings["rows"] * len(X)))
    return _estimator(problem, preprocessor, *classes, estimator=member, n_estimators=30, max_samples=n_drawn)


def _adaboost(settings: Settings, problem: Problem, preprocessor: Preprocessor, X: FloatTable) -> Any:
    classes, member = (
        (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor),
        _tree(settings, problem, preprocessor, X),
    )
    return _estimator(problem, preprocessor, *classes, estimator=member, n_estimators=settings["rounds"])


def _exact_boosting(settings: Settings, problem: Problem, preprocessor: Preprocessor, X: FloatTable) -> Any:
    classes = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
    return _estimator(
        problem,
        preprocessor,
        *classes,
        max_depth=settings["depth"],
        n_estimators=settings["rounds"],
        subsample=0.8,
        max_features=0.5,
    )


def _svm(settings: Settings, problem: Problem, preprocessor: Preprocessor, X: FloatTable) -> Any:
    gamma = settings["gamma"] / (float(X[:: 1 + len(X) // 2000].var(axis=0).sum()) or 1.0)
    if problem.n_classes:
        return svm.SVC(C=settings["C"], gamma=gamma, tol=0.01, decision_function_shape="ovo")
    return svm.SVR(C=settings["C"], gamma=gamma, tol=0.01)


_FOREST = {"columns": (0.5, 1, 1.5, 2.5, 4), "leaf_rows": (1, 2, 4, 8, 16), "input": ("codes", "pairs")}
_LEAF_SIZES = (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)  # times the square root of the rows

BASELINE = Learner("baseline", "baseline", None, {}, {"input": "codes"}, 0.0)
BOOSTER = Learner(
    "histogram boosting",
    "boosting",
    None,
    {
        "rate": (0.025, 0.05, 0.1, 0.2, 0.4),
        "leaves": (2, 4, 8, 16, 32, 64, 128, 256),
        "depth": (3, 4, 6, 8, 12, None),
        "leaf_rows": (2, 5, 10, 20, 50, 100),
        "l2": (0.01, 0.1, 1.0, 5.0, 20.0, 80.0),
        "columns": (0.1, 0.2, 0.35, 0.5, 0.75, 1.0),
        "rows": (0.5, 0.8, 1.0),
        "linear": (False, True),
        "input": ("codes", "pairs", "crosses", "pairs and crosses", "one-hot"),
    },
    {"rate": 0.1, "leaves": 32, "depth": None, "leaf_rows": 10, "l2": 1.0, "columns": 0.35, "rows": 1.0}
    | {"linear": False, "input": "codes"},
    cost=0.4,
)
# Cheapest first.
LEARNERS = (
    Learner(
        "naive Bayes",
        "bayes",
        _bayes,
        {"smoothing": (1e-4, 1e-3, 1e-2, 0.1), "input": ("scaled", "normalised")},
        {"smoothing": 1e-2, "input": "scaled"},
        cost=0.02,
        needs_classes=True,
    ),
    Learner(
        "linear",
        "linear",
        _linear,
        {"penalty": (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0), "input": ("scaled", "normalised")},
        {"penalty": 1.0, "input": "scaled"},
        cost=0.05,
    ),
    Learner(
        "decision tree",
        "tree",
        _tree,
        {"depth": (2, 3, 4, 6, 8, 12, None), "leaf_size": _LEAF_SIZES},
        {"depth": None, "leaf_size": 0.4, "input": "codes"},
        cost=0.05,
    ),
    BOOSTER,
    Learner(
        "extra trees",
        "forest",
        _forest(ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
        _FOREST,
        {"columns": 1.5, "leaf_rows": 1, "input": "codes"},
        cost=0.8,
        growth=1.1,
    ),
    Learner(
        "kernel SVM",
        "svm",
        _svm,
        {
            "C": (0.3, 1.0, 3.0, 10.0, 30.0, 100.0),
            "gamma": (0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0),
            "input": ("scaled", "stretched", "normalised", "normalised and stretched"),
        },
        {"C": 3.0, "gamma": 1.0, "input": "normalised and stretched"},
        cost=0.3,
        growth=1.8,
        most_rows=30_000,
    ),
    Learner(
        "random forest",
        "forest",
        _forest(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
        _FOREST,
        {"columns": 1, "leaf_rows": 2, "input": "codes"},
        cost=0.6,
        growth=1.1,
    ),
    Learner(
        "bagged trees",
        "bagging",
        _bagging,
        {"leaf_size": _LEAF_SIZES[:5], "rows": (0.5, 1.0)},
        {"leaf_size": 0.05, "rows": 1.0, "input": "codes"},
        cost=0.4,
        growth=1.1,
    ),
    Learner(
        "gradient boosting",
        "boosting",
        _exact_boosting,
        {"depth": (2, 3, 4, 6), "rounds": (50, 100, 200, 400)},
        {"depth": 4, "rounds": 100, "input": "codes"},
        cost=0.6,
    ),
    Learner(
        "AdaBoost",
        "adaboost",
        _adaboost,
        {"depth": (1, 2, 3, 5, 8, 12), "rounds": (25, 50, 100, 200)},
        {"depth": 3, "rounds": 50, "input": "codes"},
        cost=0.6,
    ),
)
VOTING = "voting"  # not fitted by itself: it blends the others
FAMILIES = (BASELINE.family, *dict.fromkeys(learner.family for learner in LEARNERS), VOTING)
