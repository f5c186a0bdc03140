"""
Three workflows on public tables
================================

soop does not ship the tables. Run ``python examples/public_tables.py FOLDER``, where the folder holds
ram_price.parquet, airline.parquet and h1n1.parquet. The submission goes to the current folder.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score, f1_score, precision_score, recall_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from soop.inspection import depth_curve
from soop.linear_model import LinearRegression, LogisticRegression
from soop.svm import SVC
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor

if len(sys.argv) != 2:
    sys.exit(__doc__)
folder = Path(sys.argv[1])
METRICS = {"accuracy": accuracy_score, "precision": precision_score, "recall": recall_score, "F1": f1_score}


def report(name: str, actual: pd.Series, predicted: np.ndarray) -> None:
    print(f"{name}:", ", ".join(f"{title} {metric(actual, predicted):.3f}" for title, metric in METRICS.items()))


def tuned_tree(X: pd.DataFrame, y: pd.Series) -> DecisionTreeClassifier:
    """Text columns and gaps go in as they are, and the test rows have no say in the depth."""
    tree = DecisionTreeClassifier(criterion="entropy", min_samples_split=5, random_state=0)
    return tree.set_params(max_depth=depth_curve(tree, X, y, depths=range(3, 30)).best_depth).fit(X, y)


prices = pd.read_parquet(folder / "ram_price.parquet")
early, late = prices[prices["date"] < 2000], prices[prices["date"] >= 2000]
for name, model in (("tree", DecisionTreeRegressor()), ("line", LinearRegression())):
    model.fit(early[["date"]], np.log(early["price"]))
    print(f"memory prices, {name}: score {model.score(late[['date']], np.log(late['price'])):.3f}")

airline = pd.read_parquet(folder / "airline.parquet").drop(columns="ID", errors="ignore")
satisfied = airline.pop("Satisfaction").str.lower() == "satisfied"
X, X_test, y, y_test = train_test_split(airline, satisfied, random_state=0)
numbers = pd.get_dummies(airline)
for name, model in (("logistic", LogisticRegression()), ("SVM", SVC(C=0.1))):
    scaled = make_pipeline(SimpleImputer(), StandardScaler(), model).fit(numbers.loc[X.index], y)
    report(f"airline, {name}", y_test, scaled.predict(numbers.loc[X_test.index]))
tree = tuned_tree(X, y)
report(f"airline, tree of depth {tree.max_depth}", y_test, tree.predict(X_test))

survey = pd.read_parquet(folder / "h1n1.parquet").set_index("unique_id")
X, X_test, y, y_test = train_test_split(survey.drop(columns="h1n1_vaccine"), survey["h1n1_vaccine"], random_state=0)
print(f"h1n1, always no: accuracy {DummyClassifier().fit(X, y).score(X_test, y_test):.3f}")
tree = tuned_tree(X, y)
answers = pd.Series(tree.predict(X_test), X_test.index, name=y.name)
report(f"h1n1, tree of depth {tree.max_depth}", y_test, answers.to_numpy())
answers.to_csv("h1n1_submission.csv")
