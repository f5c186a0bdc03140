"""
Naive Bayes
===========

These models only count, or only take means and variances.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

from soop import plot
from soop.naive_bayes import BernoulliNB, GaussianNB

rows = [[0, 1, 0, 1], [1, 0, 1, 1], [0, 0, 0, 1], [1, 0, 1, 0]]
print("ones by class and column:", BernoulliNB().fit(rows, [0, 1, 0, 1]).feature_count_.astype(int).tolist())

iris = load_iris(as_frame=True)
X, y = iris.data.iloc[:, :2], iris.target_names[iris.target]
model = GaussianNB().fit(X, y)
print(f"iris, from the sepals alone: train {model.score(X, y):.3f}")

_, axes = plt.subplots(1, 2, num="naive_bayes", figsize=(8.5, 3.6), layout="constrained")
plot.boundary(model, X, y, ax=axes[0])
plot.confusion(y, model.predict(X), ax=axes[1])
plt.show()
