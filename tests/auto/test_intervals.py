import numpy as np
import pandas as pd
import pytest

import soop
from soop import AutoRegressor
from soop.auto.ensemble.conformal import averaging_gain, fit_conformal
from soop.auto.problem import EncodedRows


def uneven(n_rows, seed):
    """The noise is five times as large where the second column is positive."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, 3))
    return X, 3 * X[:, 0] + np.where(X[:, 1] > 0, 2.5, 0.5) * generator.normal(size=n_rows)


def holds(intervals, y):
    return (intervals[:, 0] <= y) & (y <= intervals[:, 1])


@pytest.fixture(scope="module")
def model():
    return AutoRegressor(models="linear", trials=1).fit(*uneven(4000, 0))


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_intervals_cover_and_are_wider_where_the_noise_is(model, coverage):
    X, y = uneven(20_000, 1)
    intervals, is_noisy = model.predict_interval(X, coverage=coverage), X[:, 1] > 0
    widths = intervals[:, 1] - intervals[:, 0]
    assert holds(intervals, y).mean() == pytest.approx(coverage, abs=0.02)
    assert holds(intervals, y)[is_noisy].mean() == pytest.approx(coverage, abs=0.06)
    assert widths[is_noisy].mean() > 3 * widths[~is_noisy].mean()
    assert holds(intervals, model.predict(X)).all()


def test_intervals_survive_saving(model, tmp_path):
    X, _ = uneven(50, 1)
    soop.save(model, tmp_path / "model.soop")
    assert (soop.load(tmp_path / "model.soop").predict_interval(X) == model.predict_interval(X)).all()


def test_few_rows_cover_on_average():
    generator, rates = np.random.default_rng(0), []
    for _ in range(300):
        rows = EncodedRows(np.zeros((19, 1)), generator.standard_t(3, 19), None)
        conformal = fit_conformal(rows, np.zeros(19), np.arange(19) < 9, is_nonnegative=False)
        rates.append(holds(conformal.intervals(rows.codes[:1], np.zeros(1), 0.8), generator.standard_t(3, 500)).mean())
    assert np.mean(rates) == pytest.approx(0.8, abs=0.015)


def test_errors_shrink_only_as_far_as_the_folds_disagree():
    y, noise = np.zeros(500), np.random.default_rng(0).normal(size=(4, 500))
    assert averaging_gain(y, np.tile(noise[0], (4, 1))) == pytest.approx(1)
    assert averaging_gain(y, noise) == pytest.approx(0.5, abs=0.05)


def test_a_skewed_target_gets_a_longer_upper_side_and_no_negative_end():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1000, 2))
    fitted = AutoRegressor(models="tree", trials=1).fit(X, np.exp(0.3 * X[:, 0] + generator.normal(size=1000)))
    (low, high), middle = fitted.predict_interval(X, 0.98).T, fitted.predict(X)
    assert low.min() >= 0
    assert (high - middle).mean() > 2 * (middle - low).mean()


def test_a_new_entity_gets_a_wider_interval_than_a_known_one():
    generator = np.random.default_rng(0)
    shops = generator.integers(60, size=1500)
    X = pd.DataFrame({"shop": [f"s{each}" for each in shops], "x": generator.normal(size=1500)})
    y = 5 * generator.normal(size=60)[shops] + X.x + 0.3 * generator.normal(size=1500)
    fitted = AutoRegressor(models="linear", trials=1).fit(X, y, groups=shops)
    known, new = np.diff(fitted.predict_interval(pd.DataFrame({"shop": ["s1", "other"], "x": [0.0, 0.0]}))).ravel()
    assert new > 5 * known


@pytest.mark.parametrize(("coverage", "message"), [(90, "must be a float in the range"), (0.9999, "needs more rows")])
def test_a_coverage_that_cannot_be_had_is_refused(model, coverage, message):
    with pytest.raises(ValueError, match=message):
        model.predict_interval(np.zeros((1, 3)), coverage)
