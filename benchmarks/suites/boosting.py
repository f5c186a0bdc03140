"""Histogram boosting: 100 trees of 31 leaves, without early stopping."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.metrics import log_loss, mean_squared_error

from benchmarks.compiled_predictors import CompiledPredictor, compiled_predictors
from benchmarks.data import Data, Tables, classes, curve
from benchmarks.workload import Comparison, Factory, Workload, imported

TRAINERS = ("scikit-learn", "LightGBM", "LightGBM quantized", "XGBoost", "hessboost", "bonsai-gbt")
FIT = Comparison("Histogram boosting, fit", "fit", against=TRAINERS)
BATCH = Comparison("Boosted trees, batch prediction", "predict")
ONE_ROW = Comparison("Boosted trees, one row", "one row")
MEMORY = Comparison("Histogram boosting, peak memory", "peak memory", against=("LightGBM", "hessboost", "bonsai-gbt"))


class Yggdrasil:
    """ydf, with bins and with trees of the same size. Only its predictions are compared."""

    def __init__(self, is_regression: bool) -> None:
        import ydf

        ydf.verbose(0)
        self._learner = ydf.GradientBoostedTreesLearner(
            label="y",
            task=ydf.Task.REGRESSION if is_regression else ydf.Task.CLASSIFICATION,
            num_trees=100,
            growing_strategy="BEST_FIRST_GLOBAL",
            max_num_nodes=31,
            max_depth=-1,
            min_examples=20,
            validation_ratio=0.0,
            early_stopping="NONE",
            discretize_numerical_columns=True,
        )

    def fit(self, X: Any, y: Any) -> Self:
        self._model = self._learner.train({"x": X, "y": y})
        return self

    def predict(self, X: Any) -> Any:
        return self._model.predict({"x": X})


class Converted:
    """LightGBM's model, converted by intelex."""

    def __init__(self, lightgbm: Factory) -> None:
        import daal4py

        self._lightgbm, self._convert = lightgbm(), daal4py.mb.convert_model

    def fit(self, X: Any, y: Any) -> Self:
        self.predict = self._convert(self._lightgbm.fit(X, y)).predict
        return self


def loss_on_test_rows(model: Any, data: Data) -> float:
    """Log loss or squared error. ydf and intelex, which only predict, have none."""
    if isinstance(model, CompiledPredictor):
        return model.loss(data)
    if isinstance(model, Yggdrasil | Converted):
        return np.nan
    if hasattr(model, "predict_proba"):
        return log_loss(data.y_test, model.predict_proba(data.X_test))
    return mean_squared_error(data.y_test, model.predict(data.X_test))


def workload(name: str, data: Callable[[], Data], kind: str, *comparisons: Comparison, rounds: int = 100) -> Workload:
    like_sklearn = {"max_iter": rounds, "early_stopping": False, "random_state": 0}
    lightgbm = partial(imported, f"lightgbm.LGBM{kind}", n_estimators=rounds, verbose=-1, n_jobs=-1)
    leaf_wise = {"learning_rate": 0.1, "max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide"}
    unpenalised = {"tree.lambda_l2": 0.0, "tree.min_child_hess": 1e-3}
    like_lightgbm = {"learning_rate": 0.1, "max_leaves": 31, "max_depth": 255, "params": unpenalised}
    peers = {
        "scikit-learn": imported(f"sklearn.ensemble.HistGradientBoosting{kind}", **like_sklearn),
        "LightGBM": lightgbm(),
        "LightGBM quantized": lightgbm(use_quantized_grad=True),
        "XGBoost": imported(f"xgboost.XGB{kind}", n_estimators=rounds, **leaf_wise),
        "hessboost": imported(f"hessboost.sklearn.Hessboost{kind}", n_estimators=rounds, **leaf_wise),
        "bonsai-gbt": imported(f"bonsai.Bonsai{kind}", n_iters=rounds, **like_lightgbm),
    }
    if BATCH in comparisons:
        peers |= {"ydf": partial(Yggdrasil, kind == "Regressor"), "intelex": partial(Converted, lightgbm())}
        peers |= compiled_predictors(lightgbm())
    ours = imported(f"soop.ensemble.boosting.HistGradientBoosting{kind}", **like_sklearn)
    return Workload(name, data, ours, peers, (FIT, *comparisons), loss_on_test_rows)


def workloads(tables: Tables) -> Iterator[Workload]:
    yield workload("2k x 28", partial(classes, 2_000, 28), "Classifier")
    yield workload("20k x 28", partial(classes, 20_000, 28), "Classifier", BATCH, ONE_ROW)
    yield workload("200k x 28", partial(classes, 200_000, 28), "Classifier", BATCH, ONE_ROW)
    yield workload("600k x 40, 40 rounds", partial(classes, 600_000, 40), "Classifier", rounds=40)
    yield workload("2M x 28, 10 rounds", partial(classes, 2_000_000, 28), "Classifier", MEMORY, rounds=10)
    yield workload("wide 20k x 500, 20 rounds", partial(classes, 20_000, 500), "Classifier", rounds=20)
    yield workload("10 classes 20k x 28, 30 rounds", partial(classes, 20_000, 28, 10), "Classifier", rounds=30)
    yield workload("100 classes 10k x 28, 5 rounds", partial(classes, 10_000, 28, 100), "Classifier", rounds=5)
    yield workload("regression 200k x 20", partial(curve, 200_000, 20), "Regressor")
    yield workload("regression 800 x 10, 1,000 rounds", partial(curve, 800, 10), "Regressor", rounds=1000)
    for name in ("adult", "airline"):
        yield workload(name, partial(tables.coded, name), "Classifier", BATCH, ONE_ROW)
    for name in ("spam", "flights"):
        yield workload(name, partial(tables.coded, name), "Classifier")
    yield workload("letter, 30 rounds", partial(tables.coded, "letter"), "Classifier", rounds=30)
    yield workload("california", partial(tables.coded, "california"), "Regressor")
    yield workload("diamonds", partial(tables.coded, "diamonds"), "Regressor", BATCH, ONE_ROW)
