"""
Gradient boosting
=================

Small trees are added one at a time, and each corrects those before it.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.model_selection import train_test_split

from soop import plot
from soop.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
models = {
    "gradient boosting": GradientBoostingClassifier(random_state=0),
    "stumps": GradientBoostingClassifier(max_depth=1, random_state=0),
    "small steps": GradientBoostingClassifier(learning_rate=0.01, random_state=0),
    "histogram boosting": HistGradientBoostingClassifier(random_state=0),
}
for name, model in models.items():
    print(f"{name}: train {model.fit(X, y).score(X, y):.3f}, test {model.score(X_test, y_test):.3f}")

X, y = make_moons(500, noise=0.3, random_state=42)
_, axes = plt.subplots(1, 3, num="boosting", figsize=(9.5, 3.2), layout="constrained")
for ax, n_trees in zip(axes, (3, 50, 1000), strict=True):
    plot.boundary(GradientBoostingClassifier(n_estimators=n_trees, random_state=0).fit(X, y), X, y, ax=ax)
    ax.set_title(f"{n_trees} trees")
plt.show()
