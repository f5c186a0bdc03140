"""Small fits that compile every kernel of naive Bayes."""

import numpy as np
from scipy.sparse import csr_array

from soop.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB


def naive_bayes() -> None:
    X = np.arange(24.0).reshape(12, 2) % 5
    for n_classes in (2, 3):
        y = np.arange(12) % n_classes
        for model in (GaussianNB(), CategoricalNB(), BernoulliNB(), MultinomialNB()):
            model.fit(X, y).predict(X)
            model.predict_proba(X)
        MultinomialNB().fit(csr_array(X), y).predict(csr_array(X))


STEPS = [naive_bayes]
