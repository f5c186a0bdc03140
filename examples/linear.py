"""
Linear models
=============

They are the baseline to beat, and unlike a tree they extrapolate a trend beyond the training rows.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

from soop import plot
from soop.linear_model import LinearRegression, LogisticRegression
from soop.tree import DecisionTreeRegressor

_, axes = plt.subplots(1, 3, num="linear", figsize=(9.5, 3.2), layout="constrained")

X, X_test, y, y_test = train_test_split(*make_moons(500, noise=0.3, random_state=42), random_state=42)
model = LogisticRegression(solver="liblinear").fit(X, y)
print(f"logistic: train {model.score(X, y):.3f}, test {model.score(X_test, y_test):.3f}")
plot.boundary(model, X, y, ax=axes[0]).set_title("logistic regression")

year = np.linspace(1960, 2015, 111)[:, None]
log_price = 0.4 * (2005 - year[:, 0]) + np.random.default_rng(0).normal(0, 0.7, len(year))
early = year[:, 0] < 2000
for ax, name, model in ((axes[1], "line", LinearRegression()), (axes[2], "tree", DecisionTreeRegressor())):
    model.fit(year[early], log_price[early])
    print(f"{name}: later years {model.score(year[~early], log_price[~early]):.3f}")
    plot.boundary(model, year, log_price, ax=ax).set(
        title=f"{name}, fitted until 2000", xlabel="year", ylabel="log price"
    )
plt.show()
