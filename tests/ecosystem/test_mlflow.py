"""MLflow with a store in a temporary folder. Autologging patches classes for good, so it runs in its own process."""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.skipif(not (find_spec("mlflow") and find_spec("skops")), reason="needs MLflow and skops")

PROGRAM = """
import mlflow.sklearn
import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import soop.accel
from soop.ensemble import RandomForestClassifier, StackingClassifier

X = np.random.default_rng(0).normal(size=(1200, 3))
y = X[:, 0] > 0
model = make_pipeline(SimpleImputer(), RandomForestClassifier(3)).fit(X, y)
options = {"skops_trusted_types": soop.trusted_types(), "pip_requirements": ["soop", "skops"]}
mlflow.sklearn.save_model(model, "saved", **options)
with mlflow.start_run():
    logged = mlflow.sklearn.log_model(model, name="model", **options)
assert logged.flavors["sklearn"]["serialization_format"] == "skops"
for place in ("saved", logged.model_uri):
    assert (mlflow.sklearn.load_model(place).predict_proba(X) == model.predict_proba(X)).all()

soop.accel.install()
mlflow.sklearn.autolog(log_models=False, log_datasets=False)
soop.accel.uninstall()

forest = RandomForestClassifier(7).fit(X, y)
score = forest.score(X[:50], y[:50])
run = mlflow.get_run(mlflow.last_active_run().info.run_id).data
assert run.params["n_estimators"] == "7", run
assert run.metrics["training_accuracy_score"] > 0.9, run
assert [value for name, value in run.metrics.items() if name.startswith("RandomForestClassifier_score")] == [score], run
soop.save(forest, "forest.soop")
assert soop.load("forest.soop").score(X[:50], y[:50]) == score

members = [(name, RandomForestClassifier(2)) for name in "abc"]
StackingClassifier(members, cv=2, n_jobs=2).fit(X, y)
runs = mlflow.search_runs(output_format="list")
assert len(runs) == 3, [run.data.tags.get("estimator_name") for run in runs]  # the members have none of their own
"""


def test_the_default_format_and_autologging(tmp_path):
    settings = {
        "MLFLOW_TRACKING_URI": (tmp_path / "runs").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "DO_NOT_TRACK": "true",
    }
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")} | settings
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
