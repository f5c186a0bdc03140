import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def mixed():
    """A frame with missing values, few-valued columns, a few categories and very many, and a numeric signal."""

    def make(n_rows, seed=0):
        rng = np.random.default_rng(seed)
        x, few, many = rng.normal(size=(3, n_rows)), rng.integers(0, 12, n_rows), rng.integers(0, 400, n_rows)
        steps = rng.integers(0, 4, (2, n_rows))
        signal = x[0] + x[1] * steps[0] / 2 + np.sin(few * 5) + np.cos(many * 7) + rng.normal(size=n_rows) / 2
        frame = pd.DataFrame(
            {"a": x[0], "b": x[1], "c": x[2], "s": steps[0], "t": steps[1] * 1.0, "few": few, "many": many}
        ).astype({"few": "category", "many": str})
        frame["many"] = "id " + frame["many"]  # Text that holds only numbers would be read as numbers.
        for name in ("b", "t", "few", "many"):
            frame.loc[rng.random(n_rows) < 0.1, name] = None
        return frame, signal

    return make


@pytest.fixture(scope="session")
def same_model():
    def check(first, second):
        one, other = first._model, second._model
        assert one.fitted.trees.nodes.tobytes() == other.fitted.trees.nodes.tobytes()
        np.testing.assert_array_equal(one.fitted.trees.categories, other.fitted.trees.categories)
        for name in ("baseline", "linear"):
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
        np.testing.assert_equal(tuple(one.target_encoding or ()), tuple(other.target_encoding or ()))
        np.testing.assert_array_equal(first.train_score_, second.train_score_)
        np.testing.assert_array_equal(getattr(first, "validation_score_", 0), getattr(second, "validation_score_", 0))

    return check
