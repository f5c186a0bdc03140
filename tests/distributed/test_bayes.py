import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from soop.distributed import fit
from soop.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB

RANDOM = np.random.default_rng(0)
LABELS = np.repeat(["c", "a", "b"], 100)
COUNTS = RANDOM.poisson(1 + np.arange(300)[:, None] / 100, (300, 5))
WEIGHTS = RANDOM.integers(0, 4, 300) * (np.arange(300) >= 10)  # the first partition weighs nothing
CUTS = [10, 10, *range(30, 300, 30)]


@pytest.mark.parametrize(
    ("estimator", "X"),
    [
        (MultinomialNB(), sparse.csr_matrix(COUNTS)),
        (ComplementNB(), COUNTS),
        (BernoulliNB(binarize=1.5), pd.DataFrame(COUNTS, columns=[*"vwxyz"])),
        (CategoricalNB(), COUNTS),
        (CategoricalNB(), pd.DataFrame(COUNTS, columns=[*"vwxyz"]).astype({"v": str, "w": "category"})),
    ],
)
def test_counts_are_those_of_one_machine(estimator, X, spread):
    model = fit(clone(estimator), spread(X, CUTS), spread(pd.Series(LABELS), [150]), WEIGHTS)
    local = clone(estimator).fit(X, pd.Series(LABELS), WEIGHTS)
    assert vars(model).keys() == vars(local).keys()
    np.testing.assert_array_equal(model.classes_, local.classes_, strict=True)
    np.testing.assert_array_equal(model.predict_joint_log_proba(X), local.predict_joint_log_proba(X))


def test_moments_keep_their_digits_and_take_more_rows(spread):
    X = np.where(COUNTS == 0, np.nan, 1e6 + RANDOM.normal(size=COUNTS.shape))
    X[:100, 0], X[:, 1] = np.nan, 0.1
    model, local = fit(GaussianNB(), spread(X, CUTS), LABELS, WEIGHTS), GaussianNB().fit(X, LABELS, WEIGHTS)
    for own in (model, local):
        own.partial_fit(X[::7], LABELS[::7])
    np.testing.assert_allclose(model.theta_, local.theta_, rtol=1e-14)
    np.testing.assert_allclose(model.var_, local.var_, rtol=1e-8)
