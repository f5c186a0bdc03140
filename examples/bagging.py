"""
Bagging
=======

Any model can be fitted on many bootstrap samples. The rows that a sample leaves out give an out-of-bag score.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.model_selection import train_test_split

from soop import plot
from soop.ensemble import BaggingClassifier
from soop.linear_model import LogisticRegression
from soop.tree import DecisionTreeClassifier

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
for name, member in {"logistic": LogisticRegression(solver="liblinear"), "trees": DecisionTreeClassifier()}.items():
    model = BaggingClassifier(member, 100, oob_score=True, random_state=0).fit(X, y)
    scores = f"train {model.score(X, y):.3f}, test {model.score(X_test, y_test):.3f}"
    print(f"{name}: {scores}, out of bag {model.oob_score_:.3f}")

X, y = make_moons(100, noise=0.25, random_state=3)
_, axes = plt.subplots(1, 4, num="bagging", figsize=(9.5, 2.6), layout="constrained")
plot.members(BaggingClassifier(n_estimators=100, random_state=0).fit(X, y), X, y, n_members=3, ax=axes)
plt.show()
