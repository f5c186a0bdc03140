"""The converters of linear models, linear SVMs and naive Bayes."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier

from soop.export.onnx.graph import INT64, NotExportableError, Outputs, Tensor, concat, two_class_probabilities
from soop.export.onnx.inputs import Table
from soop.export.onnx.trees import Convert
from soop.naive_bayes.base import quiet_log, with_finite_logs
from soop.naive_bayes.counts import log_odds


def linear(model: Any, table: Table, convert: Convert) -> Outputs:
    if vars(model).get("_is_multilabel"):
        raise NotExportableError("it predicts several labels for each row")
    coef = np.atleast_2d(model.coef_.toarray() if issparse(model.coef_) else model.coef_).astype(np.float64)
    # Values of this size give scores near 1, at which the probabilities show any difference.
    sizes = 1 / np.maximum(np.abs(coef).max(axis=0), 1e-9) / coef.shape[1] ** 0.5
    table.suggest_rows(np.outer([-2, -0.7, 0.3, 1, 2], sizes))
    scores = table.matrix(takes_missing=False) @ coef.T + np.asarray(model.intercept_, np.float64).reshape(-1)
    if not is_classifier(model):
        return Outputs(scores)
    probabilities = two_class_probabilities(scores) if len(coef) == 1 else scores.softmax()
    choice = (scores > 0).cast(INT64) if len(coef) == 1 else scores.argmax()
    return Outputs(probabilities if hasattr(model, "predict_proba") else None, choice, scores)


def _posterior(log_likelihoods: Tensor) -> Outputs:
    return Outputs(log_likelihoods.softmax(), log_likelihoods.argmax())


def gaussian_bayes(model: Any, table: Table, convert: Convert) -> Outputs:
    means, variances = np.asarray(model.theta_, np.float64), np.asarray(model.var_, np.float64)
    table.suggest_rows(np.vstack([means, means + variances**0.5]))
    X, is_used = table.matrix(), ~np.broadcast_to(model._ignored_columns(means, variances), means.shape)
    scales, log_norms = is_used * (2 * variances) ** -0.5, is_used * -0.5 * np.log(2 * np.pi * variances)
    by_class = []
    for mean, scale, log_norm in zip(means, scales, log_norms, strict=True):
        distances = (X - mean) * scale
        by_class.append((log_norm - distances * distances).filled(0).sum())
    return _posterior(concat(by_class) + quiet_log(model._per_class("class_prior_")))


def counting_bayes(model: Any, table: Table, convert: Convert) -> Outputs:
    log_prob = with_finite_logs(model._per_class("feature_log_prob_", model.n_features_in_))
    return _posterior(table.matrix(takes_missing=False) @ log_prob.T + model._intercepts())


def bernoulli_bayes(model: Any, table: Table, convert: Convert) -> Outputs:
    X = table.matrix(takes_missing=False)
    odds = log_odds(model._per_class("feature_log_prob_", model.n_features_in_))
    table.suggest_rows(np.outer([0, 1], np.ones(model.n_features_in_)) + (model.binarize or 0))
    present = X if model.binarize is None else (float(model.binarize) < X).cast()
    return _posterior(present @ odds.weights.T + (model._intercepts() + odds.all_absent))


def categorical_bayes(model: Any, table: Table, convert: Convert) -> Outputs:
    """A missing value or an unknown category takes a last row of zeros."""
    sizes, log_prob = np.asarray(model.n_categories_, np.float64), with_finite_logs(model._stacked("feature_log_prob_"))
    table.inputs.takes_negative = False
    for column, size in enumerate(sizes):
        if model._schema is None or model._schema.categories[column] is None:
            table.suggest(column, np.arange(size + 1))
    X = table.matrix(model._schema)
    rows = ((X >= 0) & (sizes > X)).choose(X.op("Floor") + (sizes.cumsum() - sizes), len(log_prob))
    terms = rows.cast(INT64).take_from(np.pad(log_prob, ((0, 1), (0, 0))))
    return _posterior(terms.sum(keepdims=False) + model._per_class("class_log_prior_"))
