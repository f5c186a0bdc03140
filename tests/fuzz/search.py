"""The search on odd little tables: it delivers a sound model, or names what is wrong."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from soop import AutoClassifier, AutoRegressor
from soop.auto.validation.metrics import CLASSIFICATION, REGRESSION

_REFUSALS = ("only one class", "two rows with a weight", "A split by", "never negative", "never 0")


def _frame(random, n_rows):
    columns = {
        "number": random.normal(size=n_rows) * random.choice([1e-9, 1, 1e9]),
        "missing": random.choice([np.nan, np.inf, 0, 1.5], n_rows),
        "category": random.choice(["a", "b", "c", None], n_rows),
        "constant": np.ones(n_rows),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(9, size=n_rows), unit="D"),
    }
    frame = pd.DataFrame(columns).iloc[:, random.permutation(5)[: random.integers(1, 6)]]
    return frame.iloc[random.integers(n_rows, size=n_rows)] if random.random() < 0.3 else frame


def check_search(random):
    n_rows, classifies = random.choice([2, 3, 5, 8, 20, 60]), random.random() < 0.5
    X, family = _frame(random, n_rows), str(random.choice(["linear", "tree", "svm", "bagging", "adaboost"]))
    if classifies:
        y = random.choice(4, n_rows, p=random.dirichlet(np.ones(4)))
    else:
        y = (random.lognormal(size=n_rows) * random.integers(2, size=n_rows) - random.choice([0, 0, 1])) * 1e3
    facts = {
        "sample_weight": np.r_[1, random.choice([0, 1, 50], n_rows - 1)],
        "groups": random.integers(random.integers(1, n_rows + 1), size=n_rows),
        "order": random.integers(random.integers(1, n_rows + 1), size=n_rows),
    }
    model = (AutoClassifier if classifies else AutoRegressor)(
        metric=str(random.choice(list(CLASSIFICATION if classifies else REGRESSION))),
        models=[family, "voting"],
        trials=random.integers(1, 3),
        random_state=random.integers(99),
    )
    facts = {name: values for name, values in facts.items() if random.random() < 0.3}
    try:
        model.fit(X, y, **facts)
    except ValueError as error:
        counted = X[facts.get("sample_weight", np.ones(n_rows)) > 0].replace(np.inf, np.nan)
        refusals = [*_REFUSALS, "no column is left"] if counted.nunique().max() <= 1 else _REFUSALS
        if any(refusal in str(error) for refusal in refusals):
            return
        raise
    assert not model.leaderboard_.note.str.startswith("failed").any(), model.leaderboard_.note.tolist()
    assert not any("at a time" in note for note in model.notes_)
    model._check_loaded()
    if classifies:
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    else:
        assert np.isfinite(model.predict(X)).all()
    _, score, low, high, *_ = model.assessment_
    assert np.isnan(low) or low - 1e-9 * abs(score) <= score <= high + 1e-9 * abs(score)
