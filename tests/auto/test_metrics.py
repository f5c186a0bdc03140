import numpy as np
import pytest
from sklearn import metrics

from soop.auto.validation.metrics import CLASSIFICATION, REGRESSION, Decision


@pytest.mark.parametrize("n_classes", [2, 4])
def test_scores_equal_scikit_learns(n_classes):
    generator = np.random.default_rng(0)
    y, probabilities = generator.integers(n_classes, size=200), generator.dirichlet(np.ones(n_classes), 200)
    labels, average = probabilities.argmax(axis=1), "binary" if n_classes == 2 else "macro"
    chances = probabilities[:, 1] if n_classes == 2 else probabilities
    expected = {
        "log_loss": metrics.log_loss(y, probabilities),
        "accuracy": metrics.accuracy_score(y, labels),
        "precision": metrics.precision_score(y, labels, average=average),
        "recall": metrics.recall_score(y, labels, average=average),
        "f1": metrics.f1_score(y, labels, average=average),
        "macro_f1": metrics.f1_score(y, labels, average="macro"),
        "auc": metrics.roc_auc_score(y, chances, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(
            y, probabilities[:, 1] if n_classes == 2 else probabilities
        ),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, labels),
        "mcc": metrics.matthews_corrcoef(y, labels),
        "quadratic_kappa": metrics.cohen_kappa_score(y, labels, weights="quadratic"),
    }
    assert {name: metric.score(y, probabilities) for name, metric in CLASSIFICATION.items()} == pytest.approx(expected)


@pytest.mark.parametrize("positive", [0, 1])
def test_weighted_scores_of_either_class_equal_scikit_learns(positive):
    generator = np.random.default_rng(0)
    y, chance, weights = generator.integers(2, size=200), generator.random(200).round(1), generator.random(200)
    decision, probabilities = Decision(np.array([1.0, 3.0]), positive), np.c_[1 - chance, chance]
    expected = {
        name: getattr(metrics, f"{name}_score")(y, chance > 0.25, pos_label=positive, sample_weight=weights)
        for name in ("precision", "recall", "f1", "jaccard")
    } | {
        "auc": metrics.roc_auc_score(y, chance, sample_weight=weights),
        "average_precision": metrics.average_precision_score(
            y == positive, probabilities[:, positive], sample_weight=weights
        ),
        "mcc": metrics.matthews_corrcoef(y, chance > 0.25, sample_weight=weights),
        "quadratic_kappa": metrics.cohen_kappa_score(y, chance > 0.25, weights="quadratic", sample_weight=weights),
        "neg_brier_score": -metrics.brier_score_loss(y, chance, sample_weight=weights),
    }
    assert {name: decision.score(name, y, probabilities, weights) for name in expected} == pytest.approx(expected)


def test_weighted_errors_equal_scikit_learns():
    y, predictions, weights = np.random.default_rng(0).random((3, 200))
    theirs = (
        metrics.root_mean_squared_error,
        metrics.mean_absolute_error,
        metrics.r2_score,
        metrics.root_mean_squared_log_error,
        metrics.mean_absolute_percentage_error,
    )
    expected = [score(y, predictions, sample_weight=weights) for score in theirs]
    assert [metric.score(y, predictions, weights) for metric in REGRESSION.values()] == pytest.approx(expected)
