import numpy as np
import onnxruntime
import pandas as pd

import soop as library
from soop.inspection import shap_values


def test_export_writes_a_graph_and_keeps_other_files(soop):
    soop.train("train.csv --target label --exportable")
    assert "Inputs: 'x', 'kind'" in soop("export runs/1 --onnx model.onnx")
    feeds = {"x": np.array([90.0, 5.0]), "kind": np.array(["a", ""])}
    assert onnxruntime.InferenceSession("model.onnx").run(["label"], feeds)[0].tolist() == ["yes", "no"]
    assert "another --onnx" in soop.fails("export runs/1 --onnx model.onnx")
    assert "one of the inputs" in soop.fails("export runs/1 --onnx runs/1/model.soop --overwrite")


def test_several_targets_are_exported_and_explained_one_by_one(soop):
    soop.train("train.csv --target label --target x")
    assert "'label', 'x' with --target" in soop.fails("export runs/1 --onnx model.onnx")
    assert "Outputs: 'prediction'" in soop("export runs/1 --onnx model.onnx --target x")
    soop("predict runs/1 test.csv --explain")
    assert {"label reason 1", "x effect 3"} < set(soop.read("predictions.csv")[0])


def test_explain_gives_the_largest_shap_values_of_the_predicted_class(soop):
    soop.train("train.csv --target label")
    soop("predict runs/1 test.csv --explain")
    written = pd.read_csv("predictions.csv")
    assert written["reason 1"].tolist() == ["x = 90", "x = 5", "x = 80"]
    assert written["reason 3"].isna().all()
    result = shap_values(library.load("runs/1/model.soop"), pd.read_csv("test.csv"))
    expected = result.values[np.arange(3), result.feature_names.index("x"), [1, 0, 1]]
    np.testing.assert_allclose(written["effect 1"], expected, rtol=1e-6)
    assert (expected > 0.2).all()


def test_the_report_explains_rows_and_predict_names_a_drifted_column(soop):
    soop.train("train.csv --target label")
    with open("runs/1/report.html", encoding="utf-8") as report:
        assert "Why does a row get its prediction?" in report.read()
    pd.read_csv("train.csv").eval("x = x * 30").to_csv("moved.csv", index=False)
    assert "drifted" not in soop("predict runs/1 train.csv")
    assert "'x' has drifted" in soop("predict runs/1 moved.csv --overwrite")
