"""Loss objects in both boosters: soop's, scikit-learn's and the user's."""

import numpy as np
import pytest
import sklearn.ensemble
from sklearn._loss import loss as sklearn_losses
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.dummy import DummyRegressor

import soop
from soop.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier, HistGradientBoostingRegressor
from soop.losses import Huber, Loss, Pinball, Tweedie, inline, log, where

X, Y = make_friedman1(1000, 5, noise=1, random_state=0)
X, CLAIMS = X.round(2), np.abs(Y) * (np.arange(1000) % 3 > 0)
SMALL = {"max_iter": 10, "max_leaf_nodes": 8, "early_stopping": True, "validation_fraction": None}


class Cauchy(Loss):
    scale: float

    @inline
    def terms(self, targets, scores):
        errors = (scores - targets) / self.scale
        spread = 1.0 + errors * errors
        return 0.5 * self.scale**2 * log(spread), self.scale * errors / spread, (2.0 - spread) / (spread * spread)


class ExactHuber(Loss):
    @inline
    def terms(self, targets, scores):
        errors = scores - targets
        is_small = abs(errors) < 1.0
        gradients = where(is_small, errors, errors / abs(errors))
        return gradients * (errors - 0.5 * gradients), gradients, where(is_small, 1.0, 0.0)


@pytest.mark.parametrize("booster", [HistGradientBoostingRegressor, GradientBoostingRegressor])
@pytest.mark.parametrize("scale", [1.0, 3.0])
def test_a_loss_with_negative_hessians_ignores_outliers(booster, scale):
    with_outliers = Y + 50 * (np.arange(1000) % 20 == 0)
    assert booster(loss=Cauchy(scale=scale), random_state=0).fit(X, with_outliers).score(X, Y) > 0.8


def test_a_forgotten_decorator_is_named():
    with pytest.raises(TypeError, match=r"must be decorated with @soop\.losses\.inline"):
        type("Plain", (Loss,), {"terms": lambda self, targets, scores: None})


def test_a_leaf_without_a_hessian_takes_no_unbounded_step():
    predictions = GradientBoostingRegressor(loss=ExactHuber(), n_estimators=3, random_state=0).fit(X, Y).predict(X)
    assert abs(predictions).max() < 1000


@pytest.mark.parametrize(("power", "y"), [(1.0, CLAIMS), (1.3, CLAIMS), (2.0, CLAIMS + 1)])
def test_the_tweedie_loss_equals_scikit_learns(power, y):
    loss = sklearn_losses.HalfTweedieLoss(power=power)
    theirs = sklearn.ensemble.HistGradientBoostingRegressor(loss, **SMALL).fit(X, y)
    for given in (loss, Tweedie(power=power)):
        ours = clone(HistGradientBoostingRegressor(given, **SMALL)).fit(X, y)
        np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
        np.testing.assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-5)


@pytest.mark.parametrize(
    ("given", "named", "y"),
    [
        (sklearn_losses.HalfTweedieLoss(), HistGradientBoostingRegressor("tweedie"), CLAIMS),
        (sklearn_losses.PinballLoss(quantile=0.8), HistGradientBoostingRegressor("quantile", quantile=0.8), Y),
        (sklearn_losses.HuberLoss(delta=2), HistGradientBoostingRegressor(Huber(delta=2)), Y),
        (sklearn_losses.HalfMultinomialLoss(n_classes=3), HistGradientBoostingClassifier(), np.digitize(Y, [12, 17])),
    ],
)
def test_scikit_learns_losses_are_recognised_and_saved(given, named, y, tmp_path):
    expected = named.set_params(**SMALL).fit(X, y).predict(X)
    model = clone(named).set_params(loss=given).fit(X, y)
    soop.save(model, tmp_path / "model.soop")
    assert model.loss is given
    for fitted in (model, soop.load(tmp_path / "model.soop"), soop.load(tmp_path / "model.soop").fit(X, y)):
        np.testing.assert_array_equal(fitted.predict(X), expected)


def test_the_classic_booster_follows_the_link_and_leaves_the_loss_unchanged():
    from_constant = GradientBoostingRegressor(loss=Tweedie(), n_estimators=5, random_state=0)
    from_dummy = clone(from_constant).set_params(init=DummyRegressor())
    np.testing.assert_allclose(from_dummy.fit(X, CLAIMS).predict(X), from_constant.fit(X, CLAIMS).predict(X))
    assert from_constant.predict(X).mean() == pytest.approx(CLAIMS.mean(), rel=0.05)
    assert GradientBoostingRegressor(loss=Huber(delta=0.25), n_estimators=2).fit(X, Y).loss.delta == 0.25


@pytest.mark.parametrize(
    ("loss", "y", "message"),
    [
        ("tweedie", CLAIMS - 1, "non-negative y"),
        (Tweedie(power=2.5), CLAIMS, "strictly positive y"),
        (sklearn_losses.HalfPoissonLoss(), CLAIMS - 1, "non-negative y"),
        (Pinball(quantile=1.5), Y, "needs a quantile"),
        (sklearn_losses.HalfMultinomialLoss(), Y, "not a loss for regression"),
        (sklearn_losses.HalfTweedieLossIdentity(), Y, "an instance of soop.losses.Loss"),
    ],
)
def test_refusals(loss, y, message):
    with pytest.raises(ValueError, match=message):
        HistGradientBoostingRegressor(loss).fit(X, y)


@pytest.mark.parametrize("delta", [0.0, -1.0, float("nan")])
def test_a_huber_loss_that_could_learn_nothing_is_refused(delta):
    with pytest.raises(ValueError, match="needs a delta above 0"):
        HistGradientBoostingRegressor(loss=Huber(delta=delta)).fit([[0], [1]], [0, 1])
