import numpy as np
import pytest
from sklearn import metrics

from soop.auto.metrics import CLASSIFICATION


@pytest.mark.parametrize("n_classes", [2, 4])
def test_scores_equal_scikit_learns(n_classes):
    generator = np.random.default_rng(0)
    y, probabilities = generator.integers(n_classes, size=200), generator.dirichlet(np.ones(n_classes), 200)
    labels, average = probabilities.argmax(axis=1), "binary" if n_classes == 2 else "macro"
    expected = {
        "log_loss": metrics.log_loss(y, probabilities),
        "accuracy": metrics.accuracy_score(y, labels),
        "precision": metrics.precision_score(y, labels, average=average),
        "recall": metrics.recall_score(y, labels, average=average),
        "f1": metrics.f1_score(y, labels, average=average),
        "macro_f1": metrics.f1_score(y, labels, average="macro"),
        "auc": metrics.roc_auc_score(y, probabilities[:, 1] if n_classes == 2 else probabilities, multi_class="ovr"),
    }
    assert {name: metric.score(y, probabilities) for name, metric in CLASSIFICATION.items()} == pytest.approx(expected)
