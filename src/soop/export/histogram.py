"""Converts histogram boosting. scikit-learn compares in float64 here, so every threshold is kept as it is."""

from functools import partial
from typing import Any

import numpy as np

from soop.engine.losses.classification import Binomial, Multinomial
from soop.engine.losses.regression import AbsoluteError, Gamma, Pinball, Poisson, SquaredError
from soop.export import internals
from soop.export.categories import learn_codes, left_codes
from soop.export.copies import Convert, refuse, unfitted_copy, with_attributes
from soop.export.thresholds import check_for_dates
from soop.model.trees.boosted import BoostedTrees
from soop.model.trees.view import TreeView
from soop.runtime.arrays import Ints
from soop.runtime.parallel.threads import checkpoint

_LOSSES = {
    Binomial: "log_loss",
    Multinomial: "log_loss",
    SquaredError: "squared_error",
    AbsoluteError: "absolute_error",
    Pinball: "quantile",
    Poisson: "poisson",
    Gamma: "gamma",
}


def histogram_booster(model: Any, X: Any, convert: Convert) -> Any:
    boosted, is_categorical = model._model, model.is_categorical_
    if boosted.linear is not None:
        refuse(model, "its leaves are constants. Fit again with linear_leaves=False.")
    if type(model._loss) not in _LOSSES:
        refuse(model, f"it has no {type(model._loss).__name__} loss.")
    if X is None:
        check_for_dates(model, boosted.fitted.trees)
    sk_model = unfitted_copy(
        model,
        loss=_LOSSES[type(model._loss)],
        quantile=model._loss.leaf_quantile if type(model._loss) is Pinball else None,
        categorical_features=is_categorical,
    )
    internals.set_booster_loss(with_attributes(sk_model, model))
    positions, codes = np.arange(model.n_features_in_), {}
    if is_categorical is None:
        internals.fit_booster_encoder(sk_model, None)
    else:
        positions = np.argsort(~is_categorical, kind="stable").argsort()
        codes = learn_codes(model, partial(internals.fit_booster_encoder, sk_model), positions)
    sources, n_outputs = boosted.sources(model.n_features_in_), len(boosted.baseline)
    by_round = [
        [_predictor(boosted, index, sources, positions, codes) for index in range(first, first + n_outputs)]
        for first in range(0, boosted.fitted.trees.n_trees, n_outputs)
    ]
    internals.set_predictors(sk_model, by_round, boosted.baseline)
    return sk_model


def _predictor(boosted: BoostedTrees, index: int, sources: Ints, positions: Ints, codes: dict[int, Ints]) -> Any:
    checkpoint()
    view = TreeView(boosted.fitted.select(index, index + 1), len(sources), [1], in_preorder=True)
    missing_go_left, by_split = view.missing_go_to_left.copy(), left_codes(view, codes)
    # A threshold on a target-encoded column becomes a split of the categories themselves.
    for node in np.flatnonzero(view.feature >= len(positions)).tolist():
        assert boosted.target_encoding is not None
        by_id = boosted.target_encoding.tables[view.feature[node] - len(positions)]
        goes_left = np.where(np.isnan(by_id), missing_go_left[node] == 1, by_id <= view.threshold[node])
        missing_go_left[node], by_split[node] = goes_left[0], codes[sources[view.feature[node]]][goes_left[1:]]
    return internals.new_predictor(view, positions[sources[np.maximum(view.feature, 0)]], missing_go_left, by_split)
