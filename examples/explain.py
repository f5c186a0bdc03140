"""
Explaining a model
==================

Which columns matter, why one row gets its prediction, and how sure a forest is.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from soop import plot
from soop.ensemble import RandomForestClassifier, RandomForestRegressor
from soop.inspection import permutation_importance, shap_values

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
forest = RandomForestClassifier(random_state=0).fit(X, y)

# Radius, perimeter and area stand in for each other: shuffled one at a time, none would seem to matter.
kinds = {"size": "radius|perimeter|area", "outline": "concav|compact", "texture": "texture", "other": "smooth|sym|frac"}
groups = {kind: X.filter(regex=pattern).columns for kind, pattern in kinds.items()}
drops = permutation_importance(forest, X, y, groups=groups, out_of_bag=True, n_repeats=10, random_state=0)
print(f"out of bag: accuracy {drops.score:.3f}, without size {drops.score - drops.importances_mean[0]:.3f}")

shap = shap_values(forest, X)
print(f"row 0: base {shap.base_values[0, 1]:.3f}, columns {shap.values[0, :, 1].sum():.3f}")
print(f"row 0 is benign: probability {forest.predict_proba(X[:1])[0, 1]:.3f}")

generator = np.random.default_rng(0)
x = generator.uniform(0, 10, (3000, 1))
x, x_test, target, target_test = train_test_split(
    x, np.sin(x[:, 0]) + generator.normal(0, x[:, 0] / 15), random_state=0
)
regressor = RandomForestRegressor(min_samples_leaf=30, keep_rows=True, random_state=0).fit(x, target)
order = x_test[:, 0].argsort()
low, high = regressor.predict_quantiles(x_test[order], [0.05, 0.95]).T
print(f"90% intervals: cover {np.mean((low <= target_test[order]) & (target_test[order] <= high)):.3f}")

_, axes = plt.subplot_mosaic("ps;qs", num="explain", figsize=(9.5, 5), height_ratios=[1, 2], layout="constrained")
plot.importances(drops, ax=axes["p"])
plot.importances(shap, ax=axes["s"])
axes["q"].fill_between(x_test[order, 0], low, high, color="tab:orange", alpha=0.2, linewidth=0)
plot.boundary(regressor, x_test, target_test, ax=axes["q"])
plt.show()
