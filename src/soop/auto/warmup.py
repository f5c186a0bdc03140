"""A small fit that compiles the kernels that only the search uses."""

import numpy as np
import pyarrow as pa

from soop.engine.linear.many_ridges import solve_ridges
from soop.model.ngrams import Vectorizer


def text_models() -> None:
    _, vectors = Vectorizer.learn(pa.array(["a b", "a c"]), 2, 100)
    ones = np.ones((2, 1), np.float32)
    solve_ridges(vectors, ones, ones, 1, 0)


STEPS = [text_models]
