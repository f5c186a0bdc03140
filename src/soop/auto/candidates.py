"""The table of candidates. A new learner joins with one line in `CANDIDATES`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from soop import ensemble, linear_model, naive_bayes, svm, tree
from soop.auto.members import Member, fit_member
from soop.auto.problem import Training

_SMALL, _LARGE = 3_000, 50_000  # rows


class Candidate(NamedTuple):
    name: str
    family: str
    build: Callable[[Training], Any]
    scaled: bool = False  # it takes imputed, scaled, one-hot input rather than codes
    most_rows: Callable[[Training], int | None] = lambda training: None  # above which it learns from a sample
    objection: Callable[[Training], str] = lambda training: ""  # why it does not suit a table

    def fit(self, training: Training) -> Member:
        training = training.at_most(self.most_rows(training))
        return fit_member(self.build(training), training, scaled=self.scaled)


def _learner(training: Training, classifier: Any, regressor: Any, **parameters: Any) -> Any:
    """The one that suits the task, told whatever it takes of the seed and the categories."""
    learner = (classifier if training.task.n_classes else regressor)(**parameters)
    categorical = training.encoder.categorical_
    shared = {
        "random_state": training.task.seed,
        "categorical_features": categorical if categorical.any() else None,
    }
    return learner.set_params(**{name: shared[name] for name in shared.keys() & learner.get_params(deep=False)})


def _decision_tree(training: Training, **parameters: Any) -> Any:
    parameters = parameters or {"min_samples_leaf": max(1, round(len(training.y) ** 0.5 / 3))}
    return _learner(training, tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, **parameters)


def _forest(training: Training, classifier: Any, regressor: Any) -> Any:
    n_rows, n_features = training.codes.shape
    return _learner(
        training,
        classifier,
        regressor,
        n_estimators=100 if n_rows > _LARGE / 10 else 200,
        min_samples_leaf=1 + n_rows // _LARGE,
        max_features=min(n_features, round(n_features**0.5 * (1.5 if training.task.n_classes else 3))),
    )


def _random_forest(training: Training) -> Any:
    return _forest(training, ensemble.RandomForestClassifier, ensemble.RandomForestRegressor)


def _extra_trees(training: Training) -> Any:
    return _forest(training, ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor)


def _histogram_boosting(training: Training) -> Any:
    n_rows = len(training.y)
    small = {
        "max_iter": 150,
        "learning_rate": 0.05,
        "max_leaf_nodes": 12,
        "min_samples_leaf": min(10, 1 + n_rows // 30),
    }
    large = {"max_iter": 500, "early_stopping": True}
    return _learner(
        training,
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
        max_features=0.7,
        l2_regularization=1.0,
        **(small if n_rows < _SMALL else large),
    )


def _gradient_boosting(training: Training) -> Any:
    return _learner(
        training, ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor, max_depth=4, subsample=0.8
    )


def _exact_boosting_rows(training: Training) -> int:
    """Each round grows a tree for each class."""
    return max(_SMALL, 8 * _LARGE // max(2, training.task.n_classes))


def _adaboost(training: Training) -> Any:
    member = _decision_tree(training, max_depth=2 if training.task.n_classes == 2 else 5)
    return _learner(training, ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor, estimator=member)


def _bagging(training: Training) -> Any:
    member = _decision_tree(training, min_samples_leaf=2 + len(training.y) // _LARGE)
    return _learner(training, ensemble.BaggingClassifier, ensemble.BaggingRegressor, estimator=member, n_estimators=30)


def _linear(training: Training) -> Any:
    return _learner(training, linear_model.LogisticRegression, linear_model.Ridge)


def _naive_bayes(training: Training) -> Any:
    scaling = training.encoder.scaling_
    if training.encoder.roles().count("number") < scaling.width() / 2:  # mostly tokens and levels
        return naive_bayes.BernoulliNB()
    return naive_bayes.GaussianNB(var_smoothing=1e-2)


def _needs_classes(training: Training) -> str:
    return "" if training.task.n_classes else "it predicts only classes"


def _kernel_svm(training: Training) -> Any:
    parameters = {"probability": True} if training.task.n_classes else {}
    return _learner(training, svm.SVC, svm.SVR, C=2.0, **parameters)


def _svm_rows(training: Training) -> int:
    """The work grows with the columns and the square of the rows."""
    return int(np.clip(60_000 / training.encoder.scaling_.width() ** 0.5, 2_000, 10_000))


CANDIDATES = (
    Candidate("baseline", "baseline", lambda training: None),
    Candidate("naive Bayes", "bayes", _naive_bayes, scaled=True, objection=_needs_classes),
    Candidate("linear", "linear", _linear, scaled=True),
    Candidate("decision tree", "tree", _decision_tree),
    Candidate("histogram boosting", "boosting", _histogram_boosting),
    Candidate("random forest", "forest", _random_forest),
    Candidate("extra trees", "forest", _extra_trees),
    Candidate("bagged trees", "bagging", _bagging),
    Candidate("gradient boosting", "boosting", _gradient_boosting, most_rows=_exact_boosting_rows),
    Candidate("AdaBoost", "adaboost", _adaboost),
    Candidate("kernel SVM", "svm", _kernel_svm, scaled=True, most_rows=_svm_rows),
)
VOTING = "voting"  # not fitted by itself: it averages the best of the others
FAMILIES = (*dict.fromkeys(candidate.family for candidate in CANDIDATES), VOTING)
