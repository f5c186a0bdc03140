"""Which estimator meets which input, and with which parameters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sklearn.base import is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils import get_tags

from benchmarks.corners.inputs import INPUTS, Table, table
from benchmarks.learners import HOMES, KERNEL_MACHINES, UNSUPERVISED, learner, set_if_taken, shorten

_COUNTERS = ("BernoulliNB", "CategoricalNB", "ComplementNB", "MultinomialNB")
_GRIDS = {"max_depth": [2, 6], "n_estimators": [5, 10], "C": [0.1, 1], "nu": [0.3, 0.5], "alpha": [0.1, 1]}


def _each(name: str, *values: Any, **others: Any) -> list[dict[str, Any]]:
    return [{name: value, **others} for value in values]


_CLASS_CRITERIA = _each("criterion", "entropy")
_NUMBER_CRITERIA = _each("criterion", "absolute_error", "poisson")
_KERNELS = _each("kernel", "linear", "poly", "sigmoid")
_VARIANTS: dict[str, list[dict[str, Any]]] = {
    "DecisionTreeClassifier": [*_CLASS_CRITERIA, {"max_leaf_nodes": 50}, {"ccp_alpha": 0.001}, {"max_depth": 1}],
    "DecisionTreeRegressor": _NUMBER_CRITERIA,
    "ExtraTreesClassifier": _CLASS_CRITERIA,
    "ExtraTreesRegressor": _NUMBER_CRITERIA,
    "RandomForestClassifier": [*_CLASS_CRITERIA, {"oob_score": True}, {"class_weight": "balanced_subsample"}],
    "RandomForestRegressor": _NUMBER_CRITERIA,
    "AdaBoostClassifier": _each("estimator", "GaussianNB"),
    "AdaBoostRegressor": _each("loss", "square", "exponential"),
    "BaggingClassifier": [*_each("estimator", "GaussianNB", "LogisticRegression"), {"max_features": 0.5}],
    "BaggingRegressor": _each("estimator", "Ridge"),
    "VotingClassifier": _each("voting", "soft"),
    "GradientBoostingClassifier": [{"loss": "exponential"}, {"subsample": 0.5}],
    "GradientBoostingRegressor": _each("loss", "absolute_error", "huber", "quantile"),
    "HistGradientBoostingRegressor": [
        *_each("loss", "absolute_error", "gamma", "poisson"),
        {"loss": "quantile", "quantile": 0.9},
        {"early_stopping": True},
    ],
    "SVC": [*_KERNELS, {"probability": True}, {"C": 100}],
    "NuSVC": _KERNELS,
    "SVR": _KERNELS,
    "NuSVR": _KERNELS,
    "LinearSVC": [{"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}],
    "LinearSVR": _each("loss", "squared_epsilon_insensitive"),
    "LogisticRegression": [
        *_each("solver", "liblinear", "newton-cg", "newton-cholesky", "sag"),
        *_each("solver", "liblinear", "saga", l1_ratio=1),
        {"solver": "saga", "l1_ratio": 0.5},
    ],
    "LinearRegression": [{"positive": True}],
    "Ridge": _each("solver", "svd", "lsqr", "sparse_cg", "sag"),
}


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    parameters: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{key}={value}' for key, value in self.parameters.items())}), {self.kind}"

    def table(self) -> Table:
        shape = INPUTS[self.kind]
        rows = min(shape.rows, shape.kernel_rows) if self.name in KERNEL_MACHINES else shape.rows
        if not is_classifier(learner("soop", self.name)):
            return table(self.kind, rows, "numbers")
        X, y, weights = table(self.kind, rows, "counts" if self.name in _COUNTERS else "classes")
        needs_two_classes = {"exponential", "liblinear"} & set(self.parameters.values())
        return Table(X, y > 0 if needs_two_classes else y, weights)

    def model(self, library: str, **if_taken: Any) -> Any:
        shape, model = INPUTS[self.kind], learner(library, self.name, **self.parameters)
        set_if_taken(model, **if_taken)
        if shape.n_members:
            shorten(model, shape.n_members)
        if shape.max_depth and self.name.startswith("Bagging"):
            model.estimator = learner(library, self.name.replace("Bagging", "DecisionTree"), max_depth=shape.max_depth)
        elif shape.max_depth and "Boost" not in self.name:
            set_if_taken(model, max_depth=shape.max_depth)
        if self.kind == "GridSearchCV":
            grid = next(({key: _GRIDS[key]} for key in _GRIDS if key in model.get_params()), {})
            return GridSearchCV(model, grid, cv=3)
        return _encoded(model) if self.kind == "text frame" and library == "sklearn" else model


def _encoded(model: Any) -> Any:
    """With the encoder that a user of scikit-learn would add."""
    text = make_column_selector(dtype_exclude="number")
    return make_pipeline(make_column_transformer((OrdinalEncoder(), text), remainder="passthrough"), model)


def cases() -> Iterator[Case]:
    for kind in INPUTS:
        for name in HOMES:
            tags = get_tags(learner("sklearn", name))
            allowed = {
                "100 classes": tags.estimator_type == "classifier",
                "sparse text": tags.input_tags.sparse,
                "text frame": bool(re.search("Tree|Forest|Boost|Bagging|Categorical", name)),
                "gaps": tags.input_tags.allow_nan,
                "GridSearchCV": name not in UNSUPERVISED,
            }
            if allowed.get(kind, True) and hasattr(learner("sklearn", name), "predict"):
                yield Case(name, kind)
            if kind in ("150 rows", "float64"):
                yield from (Case(name, kind, parameters) for parameters in _VARIANTS.get(name, ()))
