"""Naive Bayes classifiers."""

from soop.naive_bayes.categorical import CategoricalNB
from soop.naive_bayes.counts import BernoulliNB, ComplementNB, MultinomialNB
from soop.naive_bayes.gaussian import GaussianNB

__all__ = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"]
