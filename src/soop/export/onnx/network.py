"""The converter of the search's neural network."""

import numpy as np

from soop.export.onnx.graph import Tensor, concat
from soop.model.network import CLIP, EMBEDDING_SIZE, MAX_LOGIT, WAVE_HEIGHT, Network


def network_scores(network: Network, X: Tensor) -> Tensor:
    """Return the result of `Network.scores`. The waves' mixtures are multiplied into the first layer."""
    z = (X.columns(network.columns) - network.centres) / network.spreads
    z = z / (z * z / CLIP**2 + 1).op("Sqrt")
    waves, (first, *others) = network.waves.astype(float), (layer.astype(float).T for layer in network.layers)
    n_embedded, n_waves, _ = waves.shape
    if n_embedded and n_waves:
        turns = z.columns(network.embedded.repeat(n_waves)) * waves[..., 0].ravel() + waves[..., 1].ravel()
        part = turns - (turns + 0.5).op("Floor")
        z = concat([part - 4 * part * part * part, z])
    of_embeddings, of_columns = np.split(first, [EMBEDDING_SIZE * n_embedded])
    mixed = WAVE_HEIGHT * waves[..., 2:] @ of_embeddings.reshape(n_embedded, EMBEDDING_SIZE, first.shape[1])
    values = z @ np.vstack([*mixed, of_columns[:-1]]) + first[-1]
    for layer in others:
        values = (values / (values.op("Neg").clip(-MAX_LOGIT, MAX_LOGIT).op("Exp") + 1)) @ layer[:-1] + layer[-1]
    return values
