"""The search's neural network: its kernels against plain NumPy, and the member wherever a member is used."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax

import soop
from soop import AutoRegressor
from soop.auto.search import trials
from soop.engine.network.adam import BETA_1, BETA_2, Parameter
from soop.engine.network.backpropagation import Backpropagation
from soop.engine.network.training import N_ROUNDS, Examples, NetworkParams, shuffled_batches, train_network
from soop.model.network import Network

PARAMS = NetworkParams(width=16, n_steps=200, rate=0.01, decay=1.0, dropout=0.1, frequency=0.3, seed=0)


def random_network(random, n_outputs, embedded=(0, 2)):
    shapes = [(5, 4 * len(embedded) + 4), (7, 6), (n_outputs, 8)]
    layers = [random.normal(0, 0.5, shape).astype(np.float32) for shape in shapes]
    waves = random.normal(0, 0.5, (len(embedded), 3, 6)).astype(np.float32)
    return Network(
        np.arange(3), random.normal(size=3), 1 + random.random(3), np.array(embedded, np.int64), waves, layers
    )


def reference_scores(network, z, masks=(1, 1)):
    embeddings = []
    for column, waves in zip(network.embedded, network.waves.astype(float), strict=True):
        turns = z[:, [column]] * waves[:, 0] + waves[:, 1]
        part = turns - np.round(turns)
        embeddings.append(6 * 3**0.5 * part * (1 - 4 * part**2) @ waves[:, 2:])
    values = np.hstack([*embeddings, z])
    for layer, mask in zip(network.layers, masks, strict=False):
        values = values @ layer[:, :-1].T + layer[:, -1]
        values = values * expit(values) * mask
    return values @ network.layers[-1][:, :-1].T + network.layers[-1][:, -1]


@pytest.mark.parametrize(("n_rows", "embedded"), [(1, (0, 2)), (37, ()), (1030, (1,))])
def test_scores_match_the_formula(n_rows, embedded):
    random = np.random.default_rng(n_rows)
    network, X = random_network(random, 3, embedded), random.standard_cauchy((n_rows, 3))
    z = (X - network.centres) / network.spreads
    expected = reference_scores(network, z / np.sqrt(1 + (z / 3) ** 2))
    np.testing.assert_allclose(network.scores(X), expected, atol=1e-9)


@pytest.mark.parametrize(("n_outputs", "dropout", "embedded"), [(1, 0.0, (0, 2)), (3, 0.3, (0, 2)), (2, 0.3, ())])
def test_the_gradient_matches_finite_differences(n_outputs, dropout, embedded):
    random = np.random.default_rng(n_outputs)
    network, gradient = (random_network(random, n_outputs, embedded) for _ in range(2))
    z, noise = random.normal(size=(32, 3)).astype(np.float32), random.random(12 * 32, np.float32)
    targets = random.normal(size=(32, 1)) if n_outputs == 1 else np.eye(n_outputs)[random.integers(n_outputs, size=32)]
    Backpropagation(network, gradient, 32).run(z.T, targets.T.astype(np.float32), noise, dropout)
    masks = np.split((dropout <= noise.reshape(12, 32).T) / (1 - dropout), [5], axis=1)
    exact = network._replace(waves=network.waves.astype(float), layers=[each.astype(float) for each in network.layers])

    def loss():
        scores = reference_scores(exact, z.astype(float), masks)
        return ((scores - targets) ** 2 / 2 if n_outputs == 1 else -targets * log_softmax(scores, axis=1)).sum() / 32

    for weights, derivatives in zip([exact.waves, *exact.layers], [gradient.waves, *gradient.layers], strict=True):
        for index in np.ndindex(weights.shape):
            before = loss()
            weights[index] += 1e-7
            assert derivatives[index] == pytest.approx((loss() - before) / 1e-7, rel=1e-3, abs=1e-4)
            weights[index] -= 1e-7


def test_adam_matches_its_definition():
    random = np.random.default_rng(0)
    values = average = random.normal(size=(3, 7))
    parameter, mean, square = Parameter(values, rate=0.1, decay=0.02), 0, 0
    for step in range(1, 6):
        parameter.gradient[:] = gradient = random.normal(size=(3, 7))
        parameter.step(step, schedule=0.5, averaging=0.25)
        mean, square = BETA_1 * mean + (1 - BETA_1) * gradient, BETA_2 * square + (1 - BETA_2) * gradient**2
        values = 0.99 * values - 0.05 * mean / (1 - BETA_1**step) / np.sqrt(square / (1 - BETA_2**step))
        average = 0.75 * average + 0.25 * values
    np.testing.assert_allclose([parameter.values, parameter.average], [values, average], atol=1e-5)


@pytest.mark.parametrize("weights", [[1, 1, 1, 1, 1, 1], [0, 3, 1, 0, 2, 0]])
def test_rows_are_drawn_in_proportion_to_their_weights(weights):
    batches = shuffled_batches(0.37 * np.array(weights), 4, np.random.default_rng(0))
    drawn = np.concatenate([next(batches) for _ in range(15)])
    assert np.bincount(drawn, minlength=6).tolist() == [10 * weight for weight in weights]


def test_training_stops_when_validation_worsens_or_time_runs_out():
    X = np.random.default_rng(0).normal(size=(64, 2))
    rows, opposite = Examples(X, X[:, :1], None), Examples(X, -X[:, :1], None)
    networks, losses = train_network(rows, opposite, np.ones(2), PARAMS, lambda: False)
    assert networks[losses.argmin()].n_rounds == 1 < len(networks) < N_ROUNDS
    (late,), _ = train_network(rows, None, np.ones(2), PARAMS, lambda: True)
    (planned,), _ = train_network(rows, None, np.ones(2), PARAMS._replace(n_rounds=1), lambda: False)
    np.testing.assert_array_equal([late.scores(X), planned.scores(X)], [networks[0].scores(X)] * 2)


def test_all_folds_stop_at_one_round(monkeypatch):
    rounds, at_common_round = [], trials._at_common_round

    def watched(fits):
        stopped = at_common_round(fits)
        rounds.append([[fit.member.learner.n_rounds for fit in each if fit.curve] for each in (fits, stopped)])
        return stopped

    monkeypatch.setattr(trials, "_at_common_round", watched)
    X = np.random.default_rng(0).normal(size=(200, 4))
    AutoRegressor(models="network", trials=1, cv=4).fit(X[:, :3], X[:, 0] + X[:, 3])
    own, common = rounds[-1]
    assert len(set(own)) > len(set(common)) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda network: {"columns": np.array([0, 1, 3])},
        lambda network: {"embedded": np.array([0, 3])},
        lambda network: {"waves": network.waves[:1]},
        lambda network: {"waves": network.waves[..., :5]},
        lambda network: {"waves": network.waves * np.float32(np.nan)},
        lambda network: {"layers": network.layers[1:]},
        lambda network: {"layers": []},
        lambda network: {"spreads": np.zeros(3)},
    ],
)
def test_a_damaged_network_is_not_sound(damage):
    network = random_network(np.random.default_rng(0), 1)
    assert network.is_sound(3)
    assert not network._replace(**damage(network)).is_sound(3)


def table(n_rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"a": random.normal(size=n_rows), "b": random.normal(size=n_rows)})
    X["shop"] = random.choice(["web", "store", None], n_rows)
    return X, np.sin(2 * X.a) * X.b + (X.shop == "web")


@pytest.fixture(scope="module", params=[0, 2, 3], ids=["regression", "binary", "multiclass"])
def searched(request):
    (X, y), (X_new, y_new) = table(300, 0), table(100, 1)
    if request.param:
        y, y_new = (np.digitize(each, [0.5, -0.2][: request.param - 1]) for each in (y, y_new))
    model = (soop.AutoClassifier if request.param else soop.AutoRegressor)(models="network", trials=1, cv=2)
    return model.fit(X, y), X_new, y_new


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def test_the_member_learns_and_is_refitted(searched):
    model, X, y = searched
    assert [(type(member.learner), member.n_rows) for member in model.members_] == [(Network, 300)]
    assert model.score(X, y) > 0.7


def test_the_member_is_saved_explained_and_exported(searched, tmp_path):
    model, X, _ = searched
    soop.save(model, tmp_path / "model.soop")
    np.testing.assert_array_equal(outputs(soop.load(tmp_path / "model.soop"), X), outputs(model, X))
    shap = soop.inspection.shap_values(model, X[:5])
    np.testing.assert_allclose(shap.values.sum(axis=1) + shap.base_values, outputs(model, X[:5]), atol=1e-9)
    pytest.importorskip("onnxruntime")
    assert soop.to_onnx(model, X=X).graph.node  # It compares the graph with the model on these rows.


def test_threads_change_no_bit_and_weights_decide():
    X, y = table(200, 0)
    X, y, weights = pd.concat([X, X]), np.r_[y, y + 10], np.repeat([1.0, 0.001], 200)
    one, two = (
        soop.AutoRegressor(models="network", trials=1, cv=2, n_jobs=n_jobs).fit(X, y, sample_weight=weights).predict(X)
        for n_jobs in (1, 2)
    )
    np.testing.assert_array_equal(one, two)
    assert abs(one.mean() - y[:200].mean()) < 0.5
