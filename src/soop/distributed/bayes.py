"""Naive Bayes on a cluster: each partition is counted where it lies, and the counts are added up."""

from contextlib import closing
from typing import Any

from distributed import Client

from soop.distributed.global_schema import blank_row, global_schema, weights_of
from soop.distributed.partitions import sent
from soop.distributed.rows import DistributedTable, PartitionRows, summed, with_recovery
from soop.estimator.fitting import fitting
from soop.naive_bayes.base import NaiveBayes, SufficientStatistics
from soop.naive_bayes.categorical import CategoricalNB


@fitting
def fit_bayes(estimator: NaiveBayes, client: Client, X: Any, y: Any, sample_weight: Any) -> None:
    estimator._matrix(blank_row(estimator, X, y), reset=True)

    def attempt() -> SufficientStatistics:
        partitions = table.partitions()
        if isinstance(estimator, CategoricalNB):
            found = global_schema(client, partitions, estimator, "from_dtype")
            estimator._schema = found.schema
        else:
            found = global_schema(client, partitions, estimator)
        estimator.classes_ = found.targets
        return summed(client, partitions, _statistics_of, sent(client, estimator))

    with closing(DistributedTable(client, X, y, sample_weight)) as table:
        estimator._set_statistics(with_recovery(attempt))


def _statistics_of(rows: PartitionRows, estimator: NaiveBayes) -> SufficientStatistics:
    matrix = estimator._matrix(rows.X, reset=False)
    return estimator._summarize(matrix, estimator._class_numbers(rows.y, matrix.n_rows), weights_of(rows))
