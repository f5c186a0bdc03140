"""Small fits that compile the kernels that only the search uses."""

import numpy as np
import pyarrow as pa

from soop.engine.linear.many_ridges import solve_ridges
from soop.engine.network.training import Examples, NetworkParams, train_network
from soop.model.ngrams import Vectorizer


def text_models() -> None:
    cells = pa.array(["a b", "a c"])
    vectorizer, vectors = Vectorizer.learn(cells, 2, 100)
    vectorizer.products(cells, np.ones((vectors.shape[1], 1), np.float32))
    ones = np.ones((2, 1), np.float32)
    solve_ridges(vectors, ones, ones, 1, 0)


def network() -> None:
    X = np.arange(6.0).reshape(3, 2)
    rows = Examples(X, X[:, :1], None)
    params = NetworkParams(width=16, n_steps=1, rate=0.01, decay=0.0, dropout=0.0, frequency=1.0, seed=0, n_rounds=1)
    train_network(rows, rows, np.ones(2), params, lambda: False)[0][-1].scores(X)


STEPS = [text_models, network]
