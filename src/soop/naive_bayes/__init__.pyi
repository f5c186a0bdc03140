from sklearn.naive_bayes import *  # noqa: F403

from soop.naive_bayes.categorical import CategoricalNB as CategoricalNB
from soop.naive_bayes.counts import BernoulliNB as BernoulliNB
from soop.naive_bayes.counts import ComplementNB as ComplementNB
from soop.naive_bayes.counts import MultinomialNB as MultinomialNB
from soop.naive_bayes.gaussian import GaussianNB as GaussianNB
