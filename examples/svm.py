"""
Support vector machines
=======================

The margin, what C and the kernel do to it, and a regressor's epsilon tube.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_classification, make_moons

from soop import plot
from soop.svm import SVC, SVR

_, axes = plt.subplots(2, 3, num="svm", figsize=(10.5, 6.4), layout="constrained")

for ax, C, flip_y, class_sep in ((axes[0, 0], 1000, 0, 2), (axes[0, 1], 0.1, 0.06, 1.5)):
    X, y = make_classification(
        100, 2, n_redundant=0, n_clusters_per_class=1, flip_y=flip_y, class_sep=class_sep, random_state=5
    )
    model = SVC(kernel="linear", C=C).fit(X, y)
    (w0, w1), b = model.coef_[0], model.intercept_[0]
    print(f"C={C}: {len(model.support_)} support vectors, w ({w0:.3f}, {w1:.3f}), b {b:.3f}")
    plot.margin(model, X, y, ax=ax).set_title(f"linear, C={C}")

X, y = make_moons(100, noise=0.15, random_state=0)
models = {kernel: SVC(kernel=kernel).fit(X, y) for kernel in ("linear", "poly", "rbf", "sigmoid")}
for kernel, model in models.items():
    print(f"{kernel}: train {model.score(X, y):.3f}")
for ax, kernel in zip(axes[1], ("poly", "rbf", "sigmoid"), strict=True):
    plot.margin(models[kernel], X, y, ax=ax).set_title(kernel)

generator = np.random.default_rng(0)
x = generator.uniform(0, 10, (100, 1))
y = 2.3 + 3.5 * x[:, 0] + generator.normal(0, 6, 100)
models = {kernel: SVR(kernel=kernel, epsilon=5).fit(x, y) for kernel in ("linear", "poly", "rbf")}
for kernel, model in models.items():
    print(f"SVR, {kernel}: score {model.score(x, y):.3f}")
plot.margin(models["linear"], x, y, ax=axes[0, 2]).set_title("SVR, epsilon=5")
plt.show()
