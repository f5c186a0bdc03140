"""How often the 95% interval of a holdout score holds the truth, in a seeded simulation.

    python -m benchmarks.coverage [--repeats 400]

Each case draws holdouts from a known model. The truth is the score on 400,000 rows. The width is the median width of
the interval over that of the central 95% of the scores, so 1 is the least that can cover.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from soop.auto.validation.intervals import confidence_interval
from soop.auto.validation.metrics import Decision
from soop.runtime.arrays import Array, Floats, FloatTable

_TRUTH_ROWS = 400_000

# From a generator, and a standard normal for each row that its group shares in part, to targets and predictions.
Model = Callable[[np.random.Generator, Floats], tuple[Array, FloatTable]]


class Case(NamedTuple):
    name: str
    model: Model
    metric: str
    n_rows: int
    group_size: int = 1


def two_classes(share: float, generator: np.random.Generator, noise: Floats) -> tuple[Array, FloatTable]:
    y = (generator.random(len(noise)) < share).astype(np.int64)
    positive = expit(logit(share) + 2.5 * (2 * y - 1) * (1.25 + noise))
    return y, np.column_stack([1 - positive, positive])


def five_classes(generator: np.random.Generator, noise: Floats) -> tuple[Array, FloatTable]:
    shares = np.array([0.5, 0.3, 0.12, 0.06, 0.02])
    y, scores = generator.choice(5, len(noise), p=shares), generator.normal(size=(len(noise), 5))
    scores[np.arange(len(y)), y] = 2 + noise
    return y, softmax(2 * scores + np.log(shares), axis=1)


def normal(generator: np.random.Generator, noise: Floats) -> tuple[Array, FloatTable]:
    signal = generator.normal(10, 1.5, len(noise))
    return signal + noise, signal[:, None]


def lognormal(generator: np.random.Generator, noise: Floats) -> tuple[Array, FloatTable]:
    signal = generator.normal(3, 0.7, len(noise))
    return np.exp(signal + 0.7 * noise), np.exp(signal + 0.7**2 / 2)[:, None]


def cases() -> Iterator[Case]:
    of_classes = ("accuracy", "precision", "recall", "f1", "auc", "average_precision", "mcc", "log_loss")
    models: list[tuple[str, Model, tuple[str, ...], tuple[int, ...]]] = [
        ("balanced classes", partial(two_classes, 0.5), of_classes, (30, 600)),
        ("2% positives", partial(two_classes, 0.02), of_classes, (200, 2000)),
        ("five classes", five_classes, ("macro_f1", "log_loss"), (100, 1000)),
        ("normal errors", normal, ("rmse", "mae", "r2"), (30, 600)),
        ("lognormal target", lognormal, ("rmse", "mae", "r2", "rmsle"), (60, 600, 3000)),
    ]
    for name, model, metrics, sizes in models:
        for metric in metrics:
            yield from (Case(name, model, metric, n_rows) for n_rows in sizes)
            yield from (Case(name, model, metric, 800, group_size) for group_size in (100, 20))


def measure(case: Case, n_repeats: int) -> tuple[float, float]:
    """The share of intervals that hold the truth, and their relative width. Half the noise is common to a group."""
    generator = np.random.default_rng(0)
    y, predictions = case.model(generator, generator.normal(size=_TRUTH_ROWS))
    decision = Decision(np.ones(predictions.shape[1]))
    truth, units, found = decision.score(case.metric, y, predictions), np.arange(case.n_rows) // case.group_size, []
    for _ in range(n_repeats):
        noise = (generator.normal(size=case.n_rows) + generator.normal(size=units[-1] + 1)[units]) / 2**0.5
        y, predictions = case.model(generator, noise)
        interval = confidence_interval(case.metric, decision, y, predictions, None, units, in_time=False)
        found.append((decision.score(case.metric, y, predictions), *interval))
    scores, lows, highs = np.array([each for each in found if not np.isnan(each).any()]).T
    width = np.median(highs - lows) / np.ptp(np.quantile(scores, [0.025, 0.975]))
    return float(np.mean((lows <= truth) & (truth <= highs))), float(width)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=400, help="the holdouts to draw in each case")
    parser.add_argument("--only", nargs="*", metavar="METRIC", help="these metrics")
    arguments, results = parser.parse_args(), []
    print("| Model | Metric | Rows | Groups | Coverage | Width |\n" + "| --- " * 6 + "|")
    for case in cases():
        if not arguments.only or case.metric in arguments.only:
            results.append(result := measure(case, arguments.repeats))
            groups = case.n_rows // case.group_size if case.group_size > 1 else ""
            print(f"| {case.name} | {case.metric} | {case.n_rows} | {groups} | {result[0]:.1%} | {result[1]:.2f} |")
    coverages, widths = np.array(results).T
    print(
        f"\nCoverage is {coverages.min():.1%} at least and {coverages.mean():.1%} on average. "
        f"The median width is {np.median(widths):.2f}."
    )


if __name__ == "__main__":
    main()
