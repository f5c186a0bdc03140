"""Later rows may hold values that the earlier ones hardly had."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import soop

QUICK = {"models": "linear", "trials": 1}


def canteen():
    """Three early days have a few people working from home, and are quiet by chance. The last 80 have hundreds."""
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"staff": generator.normal(size=400), "remote": 0.0})
    y = 2 * X.staff + generator.normal(size=400)
    X.loc[[50, 120, 200], "remote"], y[[50, 120, 200]] = [5.0, 6.0, 7.0], y[[50, 120, 200]] - 3
    X.loc[320:, "remote"] = generator.uniform(100, 500, 80)
    return X, y


def test_the_slope_of_a_nearly_constant_column_is_not_followed_far(tmp_path):
    X, y = canteen()
    model = soop.AutoRegressor(**QUICK, split="random").fit(X[:320], y[:320])
    soop.save(model, tmp_path / "model.soop")
    later = X[320:360]
    assert np.abs(model.predict(later) - y[320:360]).mean() < 10
    assert_allclose(soop.load(tmp_path / "model.soop").predict(later), model.predict(later))


def test_the_graph_clips_as_the_model_does():
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = canteen()
    model, later = soop.AutoRegressor(**QUICK, split="random").fit(X[:320], y[:320]), X[320:360]
    session = onnxruntime.InferenceSession(soop.to_onnx(model).SerializeToString())
    (predicted,) = session.run(None, {name: later[name].to_numpy() for name in later})
    assert_allclose(predicted, model.predict(later))


def test_the_final_model_follows_the_column_once_it_has_seen_it_vary():
    X, y = canteen()
    model = soop.AutoRegressor(**QUICK).fit(X, y - X.remote / 2, order=np.arange(400))
    few, many = model.predict(pd.DataFrame({"staff": 0.0, "remote": [100.0, 400.0]}))
    assert few - many == pytest.approx(150, rel=0.05)


@pytest.mark.filterwarnings("error")
def test_a_category_that_a_forward_window_lacks_is_no_cause_for_a_warning():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"season": np.repeat(["winter", "spring", "summer", "autumn"], 150)})
    X["x"] = generator.normal(size=600)
    y = X.x + generator.normal(size=600)
    model = soop.AutoRegressor(models="tree", trials=1).fit(X, y, order=np.arange(600))
    assert model.assessment_.score < model.assessment_.baseline
