"""Every classifier predicts labels of the type that it was given."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

from soop import AutoClassifier, ensemble, linear_model, naive_bayes, svm, tree
from soop.estimator.targets import target_array

X = np.c_[np.arange(40.0) % 2, np.arange(40.0) % 3]
FLAGS = X[:, 0] > 0
CLASSIFIERS = [
    AutoClassifier(models="linear", trials=1),
    tree.DecisionTreeClassifier(),
    ensemble.RandomForestClassifier(3),
    ensemble.GradientBoostingClassifier(n_estimators=3),
    ensemble.HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=1),
    ensemble.AdaBoostClassifier(n_estimators=3),
    ensemble.BaggingClassifier(n_estimators=3),
    ensemble.VotingClassifier([("tree", tree.DecisionTreeClassifier())]),
    linear_model.LogisticRegression(),
    svm.SVC(),
    svm.LinearSVC(),
    naive_bayes.GaussianNB(),
    naive_bayes.BernoulliNB(),
]


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda classifier: type(classifier).__name__)
def test_nullable_and_object_booleans_are_predicted_as_booleans(classifier):
    for dtype in ("boolean", object, "bool[pyarrow]", "category"):
        predicted = clone(classifier).fit(X, pd.Series(FLAGS).astype(dtype)).predict(X)
        assert predicted.dtype == bool
        assert (predicted == FLAGS).all()


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (FLAGS.astype(object), "b"),
        (pl.Series(FLAGS), "b"),
        (pd.DataFrame({"a": FLAGS, "b": ~FLAGS}, dtype="boolean"), "b"),
        (pd.Series(FLAGS + 0, dtype="Int64"), "i"),
    ],
)
def test_labels_keep_their_type(y, kind):
    assert target_array(None, y, 40, multi_output=True).dtype.kind == kind


@pytest.mark.parametrize("dtype", ["boolean", object])
def test_a_missing_boolean_is_named(dtype):
    with pytest.raises(ValueError, match=r"NaN.*row 39"):
        tree.DecisionTreeClassifier().fit(X, pd.Series([*FLAGS[:39].tolist(), None], dtype=dtype))
