"""Converts kernel SVMs, which scikit-learn evaluates with LIBSVM."""

from copy import deepcopy
from typing import Any

import numpy as np

from soop.export import internals
from soop.export.copies import Convert, refuse, unfitted_copy, with_attributes

_PROBES = 32
_LARGEST_ERROR = 1e-6  # of a decision value, relative to their size


def kernel_svm(model: Any, X: Any, convert: Convert) -> Any:
    has_probabilities = len(getattr(model, "probA_", ())) > 0
    if has_probabilities and len(model.classes_) > 2:
        refuse(
            model,
            "with probability=True and more than two classes, its predict goes by votes and not by the probabilities, "
            "which it only approximates. Fit with probability=False, inside CalibratedClassifierCV if you need them.",
        )
    sk_model = with_attributes(unfitted_copy(model, probability="deprecated"), model)
    for name in ("probA_", "probB_"):
        vars(sk_model).pop(name, None)
    internals.set_support_vectors(sk_model, model, model._gamma, deepcopy(model._training_rows))
    _check_digits(model, sk_model)
    # scikit-learn's own replacement for probability=True, which also predicts the more probable class.
    return internals.calibrated(sk_model, model.probA_[0], -model.probB_[0]) if has_probabilities else sk_model


def _check_digits(model: Any, sk_model: Any) -> None:
    """LIBSVM neither centres the rows nor compensates its sums, so on raw columns it can lose the answer."""
    probes = model.support_vectors_[:_PROBES]
    if not probes.shape[0]:
        return
    method = "decision_function" if hasattr(model, "classes_") else "predict"
    ours, theirs = (getattr(_unnamed(one), method)(probes) for one in (model, sk_model))
    if not (error := abs(ours - theirs).max()) <= _LARGEST_ERROR * np.abs(ours).max():
        refuse(model, f"its sums lose digits on these columns, and are off by {error:.2g}. Scale them and fit again.")


def _unnamed(machine: Any) -> Any:
    bare = object.__new__(type(machine))
    vars(bare).update(vars(machine), decision_function_shape="ovo")
    vars(bare).pop("feature_names_in_", None)
    return bare
