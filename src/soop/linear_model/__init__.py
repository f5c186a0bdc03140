"""Linear models."""

from soop.linear_model.least_squares import LinearRegression, Ridge
from soop.linear_model.logistic import LogisticRegression

__all__ = ["LinearRegression", "LogisticRegression", "Ridge"]
