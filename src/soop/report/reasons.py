"""The reasons for the predictions of a few holdout rows."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from soop.auto.explain import explain_codes
from soop.inspection.reasons import top_reasons
from soop.inspection.sampled_shap import default_permutations
from soop.report.facts import ExplainedRow
from soop.runtime.arrays import Ints

_QUANTILES = (0.98, 0.5, 0.02)
_MIN_PERMUTATIONS, _MIN_PREDICTIONS = 8, 10_000


def explained_rows(model: Any, table_rows: Ints, n_predictions: float) -> list[ExplainedRow]:
    """Explain a high, a middling and a low prediction with about `n_predictions`, or none if that is far too few."""
    holdout, encoder = model.holdout_, model.holdout_.model.encoder_
    per_permutation = 2 * len(encoder.features_) * len(_QUANTILES)
    if _MIN_PERMUTATIONS * per_permutation > max(4 * n_predictions, _MIN_PREDICTIONS):
        return []
    n_permutations = np.clip(n_predictions / per_permutation, _MIN_PERMUTATIONS, None)
    n_permutations = int(min(n_permutations, default_permutations(len(encoder.features_))))
    scores = holdout.predictions
    ranked = np.argsort(scores[:, model.positive_] if scores.shape[1] == 2 else scores.max(axis=1), kind="stable")
    rows = ranked[(np.array(_QUANTILES) * len(ranked)).astype(int)]
    typed = encoder.convert(holdout.model._match_columns(holdout.X.take(rows, axis=0)), warn=False)
    explained = explain_codes(encoder, holdout.model.members_, encoder.codes(typed), None, n_permutations)
    classes = model.decision_.classes(scores[rows]) if is_classifier(model) else None
    found = []
    for place, (row, reasons) in enumerate(zip(rows, top_reasons(explained, classes, typed), strict=True)):
        output = 0 if classes is None else int(classes[place])
        score, base = float(scores[row, output]), float(np.ravel(explained.base_values[place])[output])
        predicted = score if classes is None else output
        number = int(table_rows[holdout.rows[row]] if model.sample_rows_ is None else holdout.rows[row]) + 1
        found.append(ExplainedRow(number, holdout.y[row].item(), predicted, score, base, reasons))
    return found
