"""A small model of every kind, on made-up data. Between them they set every field that a file can hold."""

import warnings
from contextlib import chdir
from functools import cache
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold

import soop
from soop import ensemble, linear_model, naive_bayes, svm, tree
from soop.auto.features.preprocessors import Pairs, learn_cross, learn_frequency, learn_group_mean
from soop.cli import main
from soop.columns.encoder import ColumnEncoder

N_ROWS = 36
METHODS = ("predict", "predict_proba", "decision_function", "transform")


def table(kind, rows):
    """Arithmetic on the rows' numbers, so it is the same for ever. The kept predictions depend on that."""
    rows = np.asarray(rows)
    numbers = np.stack([rows * 7 % 36, rows * 11 % 13 * 2, rows * 5 % 17], axis=1) / 8
    colours = np.array(["red", "green", "파랑"])[rows * 7 % 36 // 12]
    if kind == "numbers":
        return numbers
    if kind == "sparse":
        return sparse.csr_array(
            (numbers.ravel(), (rows[:, None] % 2 + [0, 2, 4]).ravel(), np.arange(len(rows) + 1) * 3), (len(rows), 6)
        )
    if kind == "products":
        return numbers @ table("numbers", range(N_ROWS)).T
    if kind == "frame":
        return pd.DataFrame({"size": np.where(rows % 9 == 4, np.nan, numbers[:, 1]), "colour": colours})
    if kind == "levels":
        return pd.DataFrame({"size": numbers[:, 1], "shop": pd.Categorical(rows * 7 % 300)})
    if kind == "days":
        return pd.DataFrame({"size": numbers[:, 1], "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rows * 2, "D")})
    if kind == "codes":
        return pd.DataFrame({"size": numbers[:, 1], "cabin": [f"{'ABC'[row % 3]}/{row}" for row in rows]})
    assert kind == "raw"
    notes = [
        f"the {colour} one came {'late' if row % 2 else 'early'} in box {row} today"
        for row, colour in zip(rows, colours, strict=True)
    ]
    days = [f"2020-0{1 + row % 3}-{1 + row % 28:02}" for row in rows]
    return table("frame", rows).assign(day=days, note=notes)


def target(kind, n_rows):
    rows = np.arange(n_rows)
    amounts = (rows * 7 % 36 + rows * 11 % 13) / 4 + 1
    return {
        "amount": amounts,
        "trend": amounts + rows,
        "amounts": np.stack([amounts, rows % 3], axis=1),
        "two": amounts > 6.5,
        "three": np.array(["low", "mid", "높음"])[np.digitize(amounts, [5, 8])],
        "twos": np.stack([amounts > 6.5, rows % 3 == 0], axis=1).astype(np.int64),
    }[kind]


def _hist(kind, **parameters):
    return kind(max_iter=2, max_leaf_nodes=3, min_samples_leaf=3, **parameters)


def _stump(kind=tree.DecisionTreeClassifier):
    return kind(max_depth=1, random_state=0)


_FOREST = {"n_estimators": 3, "max_depth": 2}
_EXACT = {"n_estimators": 2, "max_depth": 2}
_HistClassifier, _HistRegressor = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
_VOTERS = [("tree", _stump()), ("none", "drop"), ("bayes", naive_bayes.GaussianNB())]

# By name: the estimator, its table and its target. Once a sample is released, its name and table stay.
SAMPLES = {
    "tree-classifier": (tree.DecisionTreeClassifier(max_depth=2, class_weight={"low": 2.0}), "frame", "three"),
    "tree-regressor": (tree.DecisionTreeRegressor(max_depth=2, criterion="absolute_error"), "numbers", "amount"),
    "tree-of-many-levels": (tree.DecisionTreeRegressor(max_depth=2), "levels", "amount"),
    "extra-tree-classifier": (tree.ExtraTreeClassifier(max_depth=2, criterion="entropy"), "numbers", "twos"),
    "extra-tree-regressor": (tree.ExtraTreeRegressor(max_leaf_nodes=3), "sparse", "amounts"),
    "forest-classifier": (ensemble.RandomForestClassifier(oob_score=True, **_FOREST), "frame", "two"),
    "forest-regressor": (ensemble.RandomForestRegressor(oob_score=True, **_FOREST), "numbers", "amount"),
    "quantile-forest": (ensemble.RandomForestRegressor(keep_rows=True, **_FOREST), "sparse", "amount"),
    "quantile-extra-trees": (ensemble.ExtraTreesRegressor(keep_rows=True, **_FOREST), "frame", "amount"),
    "weighted-forest": (ensemble.RandomForestClassifier(class_weight="balanced", **_FOREST), "numbers", "three"),
    "extra-trees-classifier": (ensemble.ExtraTreesClassifier(**_FOREST), "numbers", "three"),
    "extra-trees-regressor": (ensemble.ExtraTreesRegressor(**_FOREST), "frame", "amounts"),
    "boosting-classifier": (ensemble.GradientBoostingClassifier(subsample=0.8, **_EXACT), "frame", "three"),
    "boosting-exponential": (
        ensemble.GradientBoostingClassifier(loss="exponential", init=_stump(), **_EXACT),
        "numbers",
        "two",
    ),
    "boosting-regressor": (ensemble.GradientBoostingRegressor(loss="huber", **_EXACT), "sparse", "amount"),
    "boosting-absolute": (
        ensemble.GradientBoostingRegressor(loss="absolute_error", init="zero", **_EXACT),
        "numbers",
        "amount",
    ),
    "histogram-classifier": (_hist(_HistClassifier, early_stopping=True), "frame", "two"),
    "histogram-multiclass": (_hist(_HistClassifier), "numbers", "three"),
    "histogram-linear-leaves": (_hist(_HistRegressor, linear_leaves=True), "numbers", "amount"),
    "histogram-of-many-levels": (_hist(_HistRegressor, loss="poisson"), "levels", "amount"),
    "histogram-gamma": (_hist(_HistRegressor, loss="gamma"), "numbers", "amount"),
    "histogram-tweedie": (_hist(_HistRegressor, loss="tweedie"), "numbers", "amount"),
    "histogram-quantile": (_hist(_HistRegressor, loss="quantile", quantile=0.8), "numbers", "amount"),
    "adaboost-classifier": (ensemble.AdaBoostClassifier(n_estimators=3), "frame", "three"),
    "adaboost-of-bayes": (ensemble.AdaBoostClassifier(naive_bayes.MultinomialNB(), n_estimators=2), "numbers", "two"),
    "adaboost-regressor": (
        ensemble.AdaBoostRegressor(_stump(tree.DecisionTreeRegressor), n_estimators=3),
        "numbers",
        "amount",
    ),
    "bagging-classifier": (ensemble.BaggingClassifier(_stump(), 3, max_features=2, oob_score=True), "numbers", "three"),
    "bagging-of-logistic": (ensemble.BaggingClassifier(linear_model.LogisticRegression(), 2), "numbers", "two"),
    "bagging-regressor": (
        ensemble.BaggingRegressor(linear_model.Ridge(), 2, max_features=2, oob_score=True),
        "numbers",
        "amount",
    ),
    "voting-hard": (ensemble.VotingClassifier(_VOTERS), "numbers", "three"),
    "voting-soft": (ensemble.VotingClassifier(_VOTERS, voting="soft", weights=[2, 1, 1]), "numbers", "two"),
    "voting-regressor": (
        ensemble.VotingRegressor([("ridge", linear_model.Ridge()), ("line", linear_model.LinearRegression())]),
        "numbers",
        "amount",
    ),
    "stacking-classifier": (ensemble.StackingClassifier(_VOTERS, cv=2), "numbers", "three"),
    "stacking-regressor": (
        ensemble.StackingRegressor([("tree", _stump(tree.DecisionTreeRegressor))], cv=2, passthrough=True),
        "numbers",
        "amount",
    ),
    "isolation-forest": (
        ensemble.IsolationForest(n_estimators=3, max_samples=8, contamination=0.2, max_features=1),
        "frame",
        "two",
    ),
    "tree-embedding": (ensemble.RandomTreesEmbedding(sparse_output=False, **_FOREST), "frame", "two"),
    "svc": (svm.SVC(probability=True), "numbers", "three"),
    "svc-precomputed": (svm.SVC(kernel="precomputed"), "products", "two"),
    "nu-svc": (svm.NuSVC(nu=0.3, kernel="poly", degree=2), "sparse", "two"),
    "svr-laplacian": (svm.SVR(kernel="laplacian"), "numbers", "amount"),
    "svr": (svm.SVR(kernel="linear"), "numbers", "amount"),
    "nu-svr": (svm.NuSVR(kernel="sigmoid", gamma=0.01), "numbers", "amount"),
    "one-class-svm": (svm.OneClassSVM(nu=0.2), "numbers", "two"),
    "linear-svc": (svm.LinearSVC(), "numbers", "three"),
    "linear-svr": (svm.LinearSVR(fit_intercept=False), "sparse", "amount"),
    "linear-regression": (linear_model.LinearRegression(), "numbers", "amounts"),
    "logistic": (linear_model.LogisticRegression(), "numbers", "three"),
    "logistic-sparsified": (linear_model.LogisticRegression(), "sparse", "two"),
    "ridge": (linear_model.Ridge(), "sparse", "amount"),
    "ridge-classifier": (linear_model.RidgeClassifier(), "numbers", "three"),
    "lasso": (linear_model.Lasso(alpha=0.01), "sparse", "amount"),
    "elastic-net": (linear_model.ElasticNet(alpha=0.01), "numbers", "amounts"),
    "bernoulli": (naive_bayes.BernoulliNB(binarize=1.0), "numbers", "two"),
    "categorical": (naive_bayes.CategoricalNB(), "frame", "three"),
    "complement": (naive_bayes.ComplementNB(), "sparse", "three"),
    "gaussian": (naive_bayes.GaussianNB(), "numbers", "three"),
    "multinomial": (naive_bayes.MultinomialNB(), "sparse", "two"),
    "column-encoder": (ColumnEncoder({"note": "text"}, output="scaled"), "raw", "two"),
    "auto-classifier": (soop.AutoClassifier(models="linear", trials=1), "raw", "three"),
    "auto-regressor": (soop.AutoRegressor(models="tree", trials=1), "frame", "amount"),
    "auto-network": (soop.AutoClassifier(models="network", trials=1), "frame", "three"),
    "auto-with-codes": (soop.AutoRegressor(models="linear", trials=1, kinds={"cabin": "category"}), "codes", "amount"),
    "auto-with-new-columns": (soop.AutoRegressor(models="tree", trials=1), "frame", "amount"),
    "auto-with-time": (soop.AutoRegressor(models="linear", trials=1), "days", "trend"),
    "auto-with-splitter": (soop.AutoRegressor(models="linear", trials=1, cv=KFold(2)), "numbers", "amount"),
    "run": (None, "raw", "three"),
}


@cache
def fitted(name):
    """Shared between tests, so not to be changed."""
    model, table_kind, target_kind = SAMPLES[name]
    n_rows = 300 if table_kind in ("levels", "days", "codes") else N_ROWS
    X, y = table(table_kind, range(n_rows)), target(target_kind, n_rows)
    if model is None:
        return _trained_by_command(X.assign(grade=y))
    if "random_state" in model.get_params(deep=False):
        model.set_params(random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    if name == "auto-with-new-columns":
        _add_columns(model, X, y)
    return model.sparsify() if name.endswith("sparsified") else model


def _add_columns(model, X, y):
    """Give the member a pair, a cross, a group mean and a count, which a search finds only by chance."""
    member, codes = model.members_[0], model.encoder_.transform(X)
    means = learn_group_mean(codes, 0, int(model.encoder_.categorical_.argmax()))
    pair = Pairs(np.zeros((1, 3), np.int64), np.array([2.0]))
    preprocessor = member.preprocessor._replace(
        pairs=pair,
        crosses=[learn_cross(codes, np.arange(2))],
        group_means=(means,),
        frequencies=(learn_frequency(codes, 1),),
    )
    learner = tree.DecisionTreeRegressor(max_depth=3, random_state=0).fit(
        preprocessor.apply(codes), member.link.forward(y)
    )
    model.members_ = [member._replace(preprocessor=preprocessor, learner=learner)]


def _trained_by_command(frame):
    with TemporaryDirectory() as folder, chdir(folder):
        frame.to_csv("table.csv", index_label="id")
        assert (
            main(["train", "table.csv", "--target", "grade", "--models", "tree", "--trials", "1", "--out", "run"]) == 0
        )
        return soop.load("run/model.soop")


def answers(model, name, rows=range(40, 46)):
    """What each method gives for rows that the sample has not seen."""
    X = table(SAMPLES[name][1], rows)
    methods = ("predict", "predict_quantiles") if name.startswith("quantile") else METHODS
    return {method: np.asarray(getattr(model, method)(X)) for method in methods if hasattr(model, method)}
