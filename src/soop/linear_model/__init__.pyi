from sklearn.linear_model import *  # noqa: F403

from soop.linear_model.elastic_net import ElasticNet as ElasticNet
from soop.linear_model.elastic_net import Lasso as Lasso
from soop.linear_model.least_squares import LinearRegression as LinearRegression
from soop.linear_model.logistic import LogisticRegression as LogisticRegression
from soop.linear_model.ridge import Ridge as Ridge
from soop.linear_model.ridge import RidgeClassifier as RidgeClassifier
