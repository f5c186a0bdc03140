"""What a suite declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from benchmarks.data import Data

Operation = Literal["fit", "predict", "one row", "model size", "peak memory"]
Factory = Callable[[], Any]


@dataclass(frozen=True)
class Comparison:
    """One table of figures: an operation, timed or sized against the best peer on each workload."""

    title: str
    operation: Operation
    against: tuple[str, ...] | None = None  # the peers that count; by default all


def own_score(model: Any, data: Data) -> float:
    return model.score(data.X_test, data.y_test)


@dataclass(frozen=True)
class Workload:
    name: str
    data: Callable[[], Data]
    ours: Factory
    peers: Mapping[str, Factory]
    comparisons: Sequence[Comparison]
    score: Callable[[Any, Data], float] = own_score
    also_one_thread: bool = False  # for peers that cannot use threads


def imported(path: str, **parameters: Any) -> Factory:
    """A factory for the class at `path`, imported on first use so that a missing peer is only reported."""
    module, _, name = path.rpartition(".")
    return lambda: getattr(import_module(module), name)(**parameters)
