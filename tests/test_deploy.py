"""The manual's page on deployment, with its last program in a process that can import only onnxruntime and NumPy."""

import subprocess
import sys

import pandas as pd
import pytest

from soop.columns.errors import DriftWarning
from tests.test_docs import blocks

ONLY_ONNXRUNTIME = """
import sys

class Refuse:
    def find_spec(name, path, target=None):
        if name.partition(".")[0] not in {"numpy", "onnxruntime", *sys.stdlib_module_names}:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Refuse)
"""


def test_from_a_table_to_a_process_with_only_onnxruntime(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, export, serve, record, drift = blocks("deploy.md", "python")
    exec(train + export + record, names := {})
    served = subprocess.run([sys.executable, "-c", ONLY_ONNXRUNTIME + serve], capture_output=True, text=True)
    rows, model = pd.DataFrame([names["record"], {"tenure": 60}]), names["run"].model
    assert model.predict(rows).tolist() == ["yes", "no"]
    assert served.stdout == f"['yes', 'no'] {model.predict_proba(rows)[:, 1].round(6).tolist()}\n", served.stderr
    with pytest.warns(DriftWarning, match=drift.partition("DriftWarning: ")[2].strip()):
        exec(drift, names)
