"""The columns that `soop predict --explain` adds."""

import pyarrow as pa
from tqdm import tqdm

from soop.auto.explain import explain_codes
from soop.auto.table_model import Predictor
from soop.inspection.reasons import N_REASONS, Reason, top_reasons
from soop.inspection.shap import shap_values
from soop.runtime.arrays import FloatTable

_STEP_ROWS = 64
_QUIET_SECONDS = 3


def with_reasons(
    predictions: pa.Table, predictors: list[Predictor], features: pa.Table, scores: list[FloatTable], *, verbose: bool
) -> pa.Table:
    """Add "reason 1", "effect 1" and so on. With several targets, each name starts with its target's."""
    for predictor, scored in zip(predictors, scores, strict=True):
        reasons, prefix = _reasons(predictor, features, scored, verbose), f"{predictor.target} " * (len(predictors) > 1)
        for place in range(N_REASONS):
            found = [own[place] if place < len(own) else None for own in reasons]
            texts = pa.array([reason and str(reason) for reason in found], pa.string())
            effects = pa.array([reason and reason.effect for reason in found], pa.float64())
            predictions = predictions.append_column(f"{prefix}reason {place + 1}", texts)
            predictions = predictions.append_column(f"{prefix}effect {place + 1}", effects)
    return predictions


def _reasons(predictor: Predictor, features: pa.Table, scores: FloatTable, verbose: bool) -> list[list[Reason]]:
    classes = None if predictor.labels is None else predictor.decision().classes(scores)
    if not len(features):
        return []
    if (encoder := predictor.encoder()) is None:
        if getattr(predictor.model, "decision_function_shape", None) == "ovo" and scores.shape[1] > 2:
            raise ValueError("--explain needs a score for each class, but this model has one for each pair")
        return top_reasons(shap_values(predictor.model, features.to_pandas()), classes, features)
    typed, reasons = encoder.convert(features, warn=False), list[list[Reason]]()
    hidden = None if verbose else True  # None hides the bar unless it goes to a terminal
    with tqdm(
        desc="Explaining", total=len(typed), unit="row", delay=_QUIET_SECONDS, leave=False, disable=hidden
    ) as bar:
        for start in range(0, len(typed), _STEP_ROWS):
            rows = typed.slice(start, _STEP_ROWS)
            explained = explain_codes(encoder, predictor.model.members_, encoder.codes(rows))
            reasons += top_reasons(explained, None if classes is None else classes[start : start + _STEP_ROWS], rows)
            bar.update(len(rows))
    return reasons
