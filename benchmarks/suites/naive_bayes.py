"""The five naive Bayes classifiers."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.data import Data, Tables, classes, split
from benchmarks.suites.linear import documents
from benchmarks.workload import Comparison, Workload, imported

COMPARISONS = (Comparison("Naive Bayes, fit", "fit"), Comparison("Naive Bayes, batch prediction", "predict"))


def counts(rows: int, columns: int, n_classes: int) -> Data:
    """Small whole numbers, whose rates depend on the class."""
    random = np.random.default_rng(0)
    y = random.integers(n_classes, size=rows * 5 // 4)
    return split(random.poisson(random.uniform(0.5, 1.5, (n_classes, columns))[y]), y)


def workloads(tables: Tables) -> Iterator[Workload]:
    words, texts = partial(tables.word_counts, "sms_spam"), partial(documents, 50_000, 50_000, 20)
    dense = partial(counts, 100_000, 50, 5)
    for model, name, data in [
        ("GaussianNB", "small 500 x 20", partial(classes, 500, 20)),
        ("GaussianNB", "letter, 26 classes", partial(tables.coded, "letter")),
        ("GaussianNB", "wide 20k x 500", partial(classes, 20_000, 500)),
        ("GaussianNB", "tall 1M x 28", partial(classes, 1_000_000, 28)),
        ("MultinomialNB", "sms_spam words", words),
        ("MultinomialNB", "texts 50k x 50k, 20 classes", texts),
        ("MultinomialNB", "counts 100k x 50", dense),
        ("ComplementNB", "sms_spam words", words),
        ("BernoulliNB", "sms_spam words", words),
        ("BernoulliNB", "counts 100k x 50", dense),
        ("CategoricalNB", "letter, 26 classes", partial(tables.coded, "letter")),
        ("CategoricalNB", "counts 100k x 50", dense),
    ]:
        options = {"min_categories": 20} if model == "CategoricalNB" else {}  # or the peer fails on a new code
        peers = {"scikit-learn": imported(f"sklearn.naive_bayes.{model}", **options)}
        yield Workload(f"{model}, {name}", data, imported(f"soop.naive_bayes.{model}", **options), peers, COMPARISONS)
