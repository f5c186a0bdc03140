"""Converts kernel SVMs, which scikit-learn evaluates with LIBSVM."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import FixedThresholdClassifier

from soop.compat.scikit_learn import NO_SVC_PROBABILITY
from soop.export import internals
from soop.export.copies import Convert, refuse, unfitted_copy, with_attributes

_LIBSVM_KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")
_PROBES = 32
_LARGEST_ERROR = 1e-6  # of a decision value, relative to their size


def kernel_svm(model: Any, X: Any, convert: Convert) -> Any:
    has_probabilities = len(getattr(model, "probA_", ())) > 0
    if has_probabilities and len(model.classes_) > 2:
        refuse(
            model,
            "with probability=True and more than two classes, LIBSVM only approximates the probabilities. "
            "Fit with probability=False, inside CalibratedClassifierCV if you need them.",
        )
    sk_model = with_attributes(unfitted_copy(model, probability=NO_SVC_PROBABILITY), model)
    for name in ("probA_", "probB_"):
        vars(sk_model).pop(name, None)
    internals.set_support_vectors(sk_model, model, model._gamma, deepcopy(model._training_rows))
    if hasattr(model, "offset_"):
        sk_model.offset_ = model.offset_.copy()
    if model.kernel == "laplacian":
        internals.set_kernel_function(sk_model, partial(laplacian_kernel, gamma=model._gamma))
    elif not callable(model.kernel) and model.kernel not in _LIBSVM_KERNELS:
        refuse(model, f"it has no {model.kernel} kernel.")
    _check_digits(model, sk_model)
    return _with_probabilities(model, sk_model) if has_probabilities else sk_model


def _with_probabilities(model: Any, sk_model: Any) -> Any:
    """Use scikit-learn's replacement for probability=True, with a threshold where the decision value is 0."""
    calibrated = internals.calibrated(sk_model, model.probA_[0], -model.probB_[0])
    if model._predicts_most_probable:
        return calibrated
    if not model.probA_[0] < 0:
        refuse(model, "its probabilities do not rise with its decision values. Fit with probability=False.")
    thresholded = FixedThresholdClassifier(
        calibrated, threshold=expit(model.probB_[0]), response_method="predict_proba"
    )
    thresholded.estimator_ = calibrated
    for name in vars(sk_model).keys() & {"n_features_in_", "feature_names_in_"}:
        setattr(thresholded, name, getattr(sk_model, name))
    return thresholded


def _check_digits(model: Any, sk_model: Any) -> None:
    """LIBSVM neither centres the rows nor compensates its sums, so on raw columns it can lose the answer."""
    probes = model.support_vectors_[:_PROBES]
    if not probes.shape[0]:
        return
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    ours, theirs = (getattr(_unnamed(one), method)(probes) for one in (model, sk_model))
    if not (error := abs(ours - theirs).max()) <= _LARGEST_ERROR * np.abs(ours).max():
        refuse(model, f"its sums lose digits on these columns, and are off by {error:.2g}. Scale them and fit again.")


def _unnamed(machine: Any) -> Any:
    bare = object.__new__(type(machine))
    vars(bare).update(vars(machine), decision_function_shape="ovo")
    vars(bare).pop("feature_names_in_", None)
    return bare
