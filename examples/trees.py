"""
Decision trees
==============

Read a tree, choose its depth without the test set, and see what a tree cannot do.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from soop import plot
from soop.inspection import depth_curve
from soop.tree import DecisionTreeClassifier, export_text, plot_tree

cancer = load_breast_cancer(as_frame=True)
X, X_test, y, y_test = train_test_split(cancer.data, cancer.target, stratify=cancer.target, random_state=42)

curve = depth_curve(DecisionTreeClassifier(random_state=0), X, y)
models = {
    "always the commonest class": DummyClassifier(),
    "full tree": DecisionTreeClassifier(random_state=0),
    "depth 4": DecisionTreeClassifier(max_depth=4, random_state=0),
    "depth by cross-validation": DecisionTreeClassifier(max_depth=curve.best_depth, random_state=0),
}
for name, model in models.items():
    print(f"{name}: train {model.fit(X, y).score(X, y):.3f}, test {model.score(X_test, y_test):.3f}")

stump = DecisionTreeClassifier(max_depth=1).fit(*make_moons(100, noise=0.25, random_state=3))
print(export_text(stump, decimals=4, show_weights=True))

# A tree cuts along the axes, so a slanted boundary takes a staircase. Turned back, it takes one cut.
half = np.random.default_rng(6).uniform([-1, 0], [1, 0.6], (150, 2))
upright = np.vstack([half, half * [1, -1]])
slanted, side = upright @ np.array([[1, 1], [-1, 1]]), upright[:, 0] > 0
staircase = DecisionTreeClassifier(random_state=0).fit(slanted, side)
turned = make_pipeline(PCA(), DecisionTreeClassifier(random_state=0)).fit(slanted, side)
print(f"leaves: {staircase.get_n_leaves()} as it is, {turned[-1].get_n_leaves()} after PCA")

_, axes = plt.subplot_mosaic("tt;cs", num="trees", figsize=(8.5, 6.4), layout="constrained")
plot_tree(models["depth 4"], max_depth=2, class_names=cancer.target_names, filled=True, rounded=True, ax=axes["t"])
plot.depth_curve(curve, ax=axes["c"])
plot.boundary(staircase, slanted, side, ax=axes["s"])
plt.show()
