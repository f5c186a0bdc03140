"""
Voting
======

Different models make different mistakes, so a majority vote can be right more often than any one of them.
"""

import matplotlib.pyplot as plt
from scipy.stats import binom
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

from soop import plot
from soop.ensemble import RandomForestClassifier, VotingClassifier
from soop.linear_model import LogisticRegression
from soop.svm import SVC

# If each voter is right 51% of the time, independently. Models that saw the same rows gain far less.
for n_voters in (100, 1000, 10_000):
    print(f"{n_voters} voters: at least half are right {binom.sf(n_voters / 2 - 1, n_voters, 0.51):.3f}")

X, X_test, y, y_test = train_test_split(*make_moons(500, noise=0.3, random_state=42), random_state=42)
members = {
    "logistic": LogisticRegression(solver="liblinear"),
    "forest": RandomForestClassifier(10, random_state=0),
    "SVM": SVC(gamma="auto"),
}
with_probabilities = members | {"SVM": CalibratedClassifierCV(members["SVM"], ensemble=False)}
votes = {
    "hard vote": VotingClassifier(list(members.items())),
    "soft vote": VotingClassifier(list(with_probabilities.items()), voting="soft"),
}
for name, model in (members | votes).items():
    print(f"{name}: train {model.fit(X, y).score(X, y):.3f}, test {model.score(X_test, y_test):.3f}")

_, axes = plt.subplots(1, 4, num="voting", figsize=(9.5, 2.6), layout="constrained")
plot.members(votes["soft vote"], X, y, ax=axes)
plt.show()
