import numpy as np
import pytest
from scipy.special import logsumexp

from soop.engine.losses.base import LossBatch, evaluate
from soop.engine.losses.classification import Binomial, Exponential, Multinomial
from soop.engine.losses.margin import EpsilonInsensitive, Hinge
from soop.engine.losses.regression import AbsoluteError, Gamma, Huber, Pinball, Poisson, SquaredError, Tweedie


def huber(y, s):
    error = abs(s[0] - y)
    return np.where(error < 0.7, error**2 / 2, 0.7 * (error - 0.35))


# Each loss with its number of classes, 0 for regression, and its textbook formula.
CASES = {
    "squared": (SquaredError(), 0, lambda y, s: (s[0] - y) ** 2 / 2),
    "absolute": (AbsoluteError(), 0, lambda y, s: abs(s[0] - y)),
    "pinball": (Pinball(quantile=0.8), 0, lambda y, s: np.maximum(0.8 * (y - s[0]), 0.2 * (s[0] - y))),
    "huber": (Huber(delta=0.7), 0, huber),
    "poisson": (Poisson(), 0, lambda y, s: np.exp(s[0]) - y * s[0]),
    "gamma": (Gamma(), 0, lambda y, s: s[0] + y / np.exp(s[0])),
    "tweedie": (Tweedie(power=1.5), 0, lambda y, s: 2 * np.exp(s[0] / 2) + 2 * y * np.exp(-s[0] / 2)),
    "binomial": (Binomial(), 2, lambda y, s: np.logaddexp(0, s[0]) - y * s[0]),
    "exponential": (Exponential(), 2, lambda y, s: y * np.exp(-s[0]) + (1 - y) * np.exp(s[0])),
    "squared hinge": (Hinge(), 2, lambda y, s: np.maximum(0, 1 - (2 * y - 1) * s[0]) ** 2),
    "squared tube": (EpsilonInsensitive(epsilon=0.3), 0, lambda y, s: np.maximum(0, abs(s[0] - y) - 0.3) ** 2),
    "rounded tube": (EpsilonInsensitive(epsilon=0, smoothing=1, max_slope=0.7), 0, huber),
    "multinomial": (Multinomial(n_classes=4), 4, lambda y, s: logsumexp(s, 0) - np.choose(y.astype(int), s)),
}


def draw(n_classes, n_rows):
    random = np.random.default_rng(n_rows)
    targets = random.integers(n_classes, size=n_rows).astype(float) if n_classes else random.gamma(2, size=n_rows)
    return targets, random.normal(size=(n_classes if n_classes > 2 else 1, n_rows)), random.uniform(0, 2, n_rows)


def with_derivatives(**fields):
    gradients, hessians = np.full((2, *fields["scores"].shape), 99.0)
    return LossBatch(gradients=gradients, hessians=hessians, **fields)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("start", "stop"), [(0, 1), (0, 8), (3, 14), (0, 37)])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_batch_matches_the_formula_and_its_differences(name, start, stop, weighted):
    loss, n_classes, formula = CASES[name]
    targets, scores, weights = draw(n_classes, 37)
    given = {"targets": targets, "scores": scores} | ({"weights": weights} if weighted else {})
    weights = weights if weighted else np.ones(37)
    rows, batch = with_derivatives(**given), slice(start, stop)
    values = weights * formula(targets, scores)
    assert evaluate(loss, rows, start, stop, True) == pytest.approx(values[batch].sum(), rel=1e-13)
    assert evaluate(loss, LossBatch(**given), start, stop, True) == pytest.approx(values[batch].sum(), rel=1e-13)
    for output, step in enumerate(1e-4 * np.eye(len(scores))[:, :, None]):
        above, below = (weights * formula(targets, scores + sign * step) for sign in (1, -1))
        hessians = weights if loss.leaf_quantile else (above - 2 * values + below) / 1e-8
        np.testing.assert_allclose(rows.gradients[output, batch], ((above - below) / 2e-4)[batch], atol=1e-6)
        np.testing.assert_allclose(rows.hessians[output, batch], hessians[batch], atol=1e-5)
    assert (np.delete(rows.gradients, batch, axis=1) == 99).all()


@pytest.mark.parametrize(
    "name", [name for name, (loss, *_) in CASES.items() if not (isinstance(loss, Hinge) or loss.leaf_quantile)]
)
def test_the_best_constant_is_a_minimum_and_the_link_inverts(name):
    loss, n_classes, formula = CASES[name]
    targets, scores, weights = draw(n_classes, 200)
    best = loss.best_constant(targets, weights)[:, None] + np.zeros(200)
    for step in np.random.default_rng(0).choice([-0.1, 0.1], (8, len(scores), 1)):
        assert weights @ formula(targets, best) <= weights @ formula(targets, best + step) + 1e-9
    scores -= scores.mean(axis=0) if n_classes > 2 else 0
    np.testing.assert_allclose(loss.link(loss.inverse_link(scores)), scores, atol=1e-12)


def test_confident_rows_keep_their_tiny_loss_and_gradient():
    rows = with_derivatives(targets=np.array([1.0, 0, 0]), scores=np.array([[50.0, -50, 5000]]))
    np.testing.assert_allclose(evaluate(Binomial(), rows, 0, 2, True), 2 * np.exp(-50), rtol=1e-13)
    assert evaluate(Binomial(), rows, 2, 3, True) == 5000
    np.testing.assert_allclose(rows.gradients[0], [-np.exp(-50), np.exp(-50), 1], rtol=1e-13)
