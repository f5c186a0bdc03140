from sklearn.linear_model import *  # noqa: F403

from soop.linear_model.least_squares import LinearRegression as LinearRegression
from soop.linear_model.least_squares import Ridge as Ridge
from soop.linear_model.logistic import LogisticRegression as LogisticRegression
