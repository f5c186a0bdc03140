"""
AdaBoost
========

Each stump concentrates on the rows that the stumps before it got wrong.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.model_selection import train_test_split

from soop import plot
from soop.ensemble import AdaBoostClassifier

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
model = AdaBoostClassifier(n_estimators=100, random_state=0).fit(X, y)
print(f"100 stumps: train {model.score(X, y):.3f}, test {model.score(X_test, y_test):.3f}")

X, y = make_moons(100, noise=0.25, random_state=3)
X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=42)
model = AdaBoostClassifier(n_estimators=5, random_state=0).fit(X, y)
print(f"5 stumps on the moons: train {model.score(X, y):.3f}, test {model.score(X_test, y_test):.3f}")

_, axes = plt.subplots(2, 3, num="adaboost", figsize=(8.5, 5), layout="constrained")
plot.rounds(model, X, y, ax=axes)
plt.show()
