"""
Forests
=======

Averaging many high-variance trees gives one stable model.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.model_selection import train_test_split

from soop import plot
from soop.ensemble import ExtraTreesClassifier, RandomForestClassifier

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
models = {"random forest": RandomForestClassifier(random_state=0), "extra trees": ExtraTreesClassifier(random_state=0)}
for name, model in models.items():
    print(f"{name}: train {model.fit(X, y).score(X, y):.3f}, test {model.score(X_test, y_test):.3f}")

X, y = make_moons(100, noise=0.25, random_state=3)
X, _, y, _ = train_test_split(X, y, stratify=y, random_state=42)
_, axes = plt.subplots(2, 3, num="forests", figsize=(8.5, 5), layout="constrained")
plot.members(RandomForestClassifier(5, random_state=2).fit(X, y), X, y, ax=axes)
plt.show()
