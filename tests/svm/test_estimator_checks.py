import doctest

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from soop.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM, classifiers, regressors

MODELS = [SVC(), SVR(), SVC(kernel="linear", probability=True), SVC(kernel="precomputed")]
MODELS += [
    SVC(kernel="laplacian", gamma="auto"),
    SVC(gamma="auto"),
    NuSVC(gamma="auto", nu=0.3),
    SVR(gamma="auto"),
    NuSVR(gamma="auto"),
    OneClassSVM(gamma="auto"),
]
WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")]


def expected_failures(model):
    failures = {}
    if getattr(model, "probability", False):
        failures = dict.fromkeys(WEIGHT_CHECKS, "repeated rows fall into different folds")
        failures["check_classifiers_train"] = "as in LIBSVM, predict goes by the votes and not by the probabilities"
    elif model.kernel == "rbf" and model.gamma == "scale":
        failures = dict.fromkeys(WEIGHT_CHECKS, "as in scikit-learn, gamma='scale' ignores the weights")
    if isinstance(model, NuSVC):
        failures["check_class_weight_classifiers"] = "weights of 1000 and 0.0001 make nu infeasible"
    return failures


@parametrize_with_checks(MODELS, expected_failed_checks=expected_failures)
def test_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("module", [classifiers, regressors])
def test_docstring_examples_run(module):
    result = doctest.testmod(module)
    assert result.attempted
    assert not result.failed
