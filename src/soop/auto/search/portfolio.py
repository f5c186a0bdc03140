"""The portfolio: the learners that the search tries, with their search spaces. A new one is an entry in `LEARNERS`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from soop import ensemble, linear_model, naive_bayes, svm, tree
from soop.auto.features.preprocessors import Preprocessor
from soop.auto.problem import Problem
from soop.runtime.arrays import FloatTable

Settings = dict[str, Any]

# The kinds of derived columns. A booster's input may join several, as in "pairs and crosses".
DERIVED = ("pairs", "crosses", "triples", "groups", "counts")

_MAX_CATEGORIES = 32  # with more, exact trees treat a column's codes, which are ranks by frequency, as numbers
_MAX_LEAVES = 20_000  # in a tree of a forest, which bounds the model's size


class LearnerInput(NamedTuple):
    """What a learner's `build` function may look at, beside its settings."""

    problem: Problem
    preprocessor: Preprocessor
    X: FloatTable  # the preprocessed training rows

    def estimator(self, classifier: Any, regressor: Any, **parameters: Any) -> Any:
        """Build the class that suits the problem, with the seed and the categorical columns if it takes them."""
        estimator = (classifier if self.problem.n_classes else regressor)(**parameters)
        n_categories = self.preprocessor.output_categories()
        is_categorical = (n_categories > 2) & (n_categories <= _MAX_CATEGORIES)
        common = {
            "random_state": self.problem.seed,
            "categorical_features": is_categorical if is_categorical.any() else None,
        }
        return estimator.set_params(**{name: common[name] for name in common.keys() & estimator.get_params(deep=False)})


class Learner(NamedTuple):
    """An entry of the portfolio. The settings `input` and `target` are applied by the search, and not by `build`."""

    name: str
    family: str
    build: Callable[[Settings, LearnerInput], Any] | None  # gives an unfitted estimator
    space: dict[str, tuple[Any, ...]]  # the values of each setting, in order; the sampler moves between neighbours
    start: Settings  # the settings of its first trial
    cost: float  # a guess at the seconds that one thread takes for a million cells of training rows
    cost_exponent: float = 1.0  # the time grows with the number of rows to this power
    max_rows: float = np.inf
    needs_classes: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by name, since learners are compared by identity."""
        return _named, (self.name,)


def _named(name: str) -> Learner:
    return next(learner for learner in (BASELINE, *LEARNERS) if learner.name == name)


def _bayes(settings: Settings, data: LearnerInput) -> Any:
    if np.isin(data.X[:100], (0, 1)).all(axis=0).mean() > 0.5:  # Most columns are tokens or one-hot categories.
        return naive_bayes.BernoulliNB(alpha=30 * settings["smoothing"])
    return naive_bayes.GaussianNB(var_smoothing=settings["smoothing"])


def _linear(settings: Settings, data: LearnerInput) -> Any:
    if data.problem.n_classes:
        return linear_model.LogisticRegression(C=1 / settings["penalty"])
    return linear_model.Ridge(alpha=settings["penalty"])


def _tree(settings: Settings, data: LearnerInput) -> Any:
    leaf_rows = max(1, round(settings.get("leaf_size", 0) * len(data.X) ** 0.5), len(data.X) // _MAX_LEAVES)
    classes = tree.DecisionTreeClassifier, tree.DecisionTreeRegressor
    return data.estimator(*classes, max_depth=settings.get("depth"), min_samples_leaf=leaf_rows)


def _forest(classifier: Any, regressor: Any, settings: Settings, data: LearnerInput) -> Any:
    n_rows, n_columns = data.X.shape
    return data.estimator(
        classifier,
        regressor,
        n_estimators=100 if n_rows > 5000 else 200,
        min_samples_leaf=settings["leaf_rows"] + n_rows // _MAX_LEAVES,
        max_features=min(n_columns, max(1, round(settings["columns"] * n_columns**0.5))),
    )


def _bagging(settings: Settings, data: LearnerInput) -> Any:
    classes = ensemble.BaggingClassifier, ensemble.BaggingRegressor
    n_drawn = max(1, round(settings["rows"] * len(data.X)))
    return data.estimator(*classes, estimator=_tree(settings, data), n_estimators=30, max_samples=n_drawn)


def _adaboost(settings: Settings, data: LearnerInput) -> Any:
    classes = ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor
    return data.estimator(*classes, estimator=_tree(settings, data), n_estimators=settings["rounds"])


def _exact_boosting(settings: Settings, data: LearnerInput) -> Any:
    classes = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
    depth, n_rounds = settings["depth"], settings["rounds"]
    return data.estimator(*classes, max_depth=depth, n_estimators=n_rounds, subsample=0.8, max_features=0.5)


def _svm(settings: Settings, data: LearnerInput) -> Any:
    gamma = settings["gamma"] / (float(data.X[:: 1 + len(data.X) // 2000].var(axis=0).sum()) or 1.0)
    if data.problem.n_classes:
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
        "leaf_rows": (1, 2, 5, 10, 20, 50, 100, 300),
        "l2": (0.01, 0.1, 1.0, 5.0, 20.0, 80.0),
        "columns": (0.1, 0.2, 0.35, 0.5, 0.75, 1.0),
        "rows": (0.5, 0.8, 1.0),
        "linear": (False, True),
        "thresholds": ("best", "random"),
        "interactions": (1, 2, None),
        "input": ("codes", *DERIVED, "one-hot"),
    },
    {"rate": 0.1, "leaves": 32, "depth": None, "leaf_rows": 10, "l2": 1.0, "columns": 0.35, "rows": 1.0}
    | {"linear": False, "thresholds": "best", "interactions": None, "input": "codes"},
    cost=0.4,
)
NETWORK = Learner(
    "neural network",
    "network",
    None,
    {
        "length": (0.25, 0.5, 1, 2, 4, 8),
        "width": (64, 128, 256),
        "rate": (0.0025, 0.005, 0.01, 0.02),
        "decay": (0.25, 0.5, 1.0, 2.0, 4.0, 8.0),
        "dropout": (0.0, 0.05, 0.15, 0.3, 0.45),
        "frequency": (0.03, 0.1, 0.3, 1.0, 3.0),
        "input": ("scaled", "stretched", "normalised", "normalised and stretched"),
    },
    {"length": 1, "width": 128, "rate": 0.01, "decay": 2.0, "dropout": 0.15, "frequency": 0.3}
    | {"input": "normalised and stretched"},
    cost=0.5,
    cost_exponent=0.6,
)
# The cheapest learners come first.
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
        {"penalty": (0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1e3, 1e4), "input": ("scaled", "normalised")},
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
        partial(_forest, ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor),
        _FOREST,
        {"columns": 1.5, "leaf_rows": 1, "input": "codes"},
        cost=0.8,
        cost_exponent=1.1,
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
        cost_exponent=1.8,
        max_rows=30_000,
    ),
    NETWORK,
    Learner(
        "random forest",
        "forest",
        partial(_forest, ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
        _FOREST,
        {"columns": 1, "leaf_rows": 2, "input": "codes"},
        cost=0.6,
        cost_exponent=1.1,
    ),
    Learner(
        "bagged trees",
        "bagging",
        _bagging,
        {"leaf_size": _LEAF_SIZES[:5], "rows": (0.5, 1.0)},
        {"leaf_size": 0.05, "rows": 1.0, "input": "codes"},
        cost=0.4,
        cost_exponent=1.1,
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
VOTING = "voting"  # this family has no learner; it allows the others to be blended
FAMILIES = (BASELINE.family, *dict.fromkeys(learner.family for learner in LEARNERS), VOTING)
# Beside forests and boosters, these two take time and almost never get any weight.
DEFAULT_FAMILIES = tuple(family for family in FAMILIES if family not in ("bagging", "adaboost"))
