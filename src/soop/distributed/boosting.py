"""Histogram boosting on a cluster: every worker runs the one-machine fit on its rows, joined by a `Communicator`."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
from distributed import Client
from sklearn.base import is_classifier

from soop.distributed.collective import Collective, Outcome, Share
from soop.distributed.communicator import DaskCommunicator
from soop.distributed.global_schema import blank_row, global_schema, weights_of
from soop.distributed.rows import (
    DistributedTable,
    Partition,
    PartitionRows,
    annotating_errors,
    needed_by,
    rows_of,
    with_recovery,
)
from soop.engine.boosting.gradients import Samples
from soop.engine.boosting.sampling import VALIDATION, initial_roles
from soop.estimator.fitting import fitting
from soop.estimator.targets import encode_classes, regression_target, target_array
from soop.runtime.arrays import Array, Floats
from soop.runtime.parallel.threads import run_tasks, thread_count


@fitting
def fit_booster(
    estimator: Any,
    client: Client,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
) -> None:
    estimator._begin(blank_row(estimator, X, y), sparse=False)  # once, so that all attempts have one seed
    given = {"": (X, y, sample_weight)}
    if X_val is not None or y_val is not None or sample_weight_val is not None:
        estimator._check_validation(X_val, y_val)
        given["_val"] = X_val, y_val, sample_weight_val
    with ExitStack() as stack:
        tables = [
            stack.enter_context(closing(DistributedTable(client, *data, suffix))) for suffix, data in given.items()
        ]
        is_weighted = [weights is not None for _, _, weights in given.values()]
        collective = stack.enter_context(closing(Collective(client)))

        def attempt() -> Any:
            partitions = [own.partitions() for own in tables]
            return _attempt(client, collective, collective.latest_checkpoint() or estimator, partitions, is_weighted)

        fitted = with_recovery(attempt)
    parameters = estimator.get_params(deep=False)
    vars(estimator).update({name: value for name, value in vars(fitted).items() if name not in parameters})


def _attempt(
    client: Client, collective: Collective, estimator: Any, tables: list[list[Partition]], is_weighted: list[bool]
) -> Any:
    """A checkpoint is an estimator with the rounds so far, which a warm start continues."""
    _learn_classes_and_categories(client, estimator, *tables)
    partitions = [own for table in tables for own in table]
    shares = {own.worker: Share([[] for _ in tables], []) for own in partitions}
    start = 0  # The numbers of any rows for validation follow those of the training rows.
    for index, table in enumerate(tables):
        for own in table:
            shares[own.worker].contents[index].append(own.contents)
            shares[own.worker].row_ranges.append(range(start, start := start + own.n_rows))
    n_rounds = estimator.max_iter - (estimator.n_iter_ if estimator._continues() else 0)
    fit = partial(_fit_own_rows, estimator, is_weighted)
    return collective.run(fit, shares, needed_by(partitions), n_rounds if estimator.verbose else 0)


def _learn_classes_and_categories(
    client: Client, estimator: Any, training: list[Partition], validation: Sequence[Partition] = ()
) -> None:
    """Give the estimator its classes and categories, and let it check the range of the targets."""
    if estimator._continues():
        found = global_schema(client, training, estimator)
    else:
        found = global_schema(client, training, estimator, estimator.categorical_features)
        estimator._schema = found.schema
    estimator._read_targets(found.targets, len(found.targets))
    if validation:
        targets = global_schema(client, validation, estimator).targets
        estimator._validation_targets(targets, len(targets))


def _fit_own_rows(
    estimator: Any, is_weighted: list[bool], comm: DaskCommunicator, contents: list[list[Any]]
) -> Outcome:
    tables = [[rows_of(own) for own in table] for table in contents]
    estimator, held = copy.copy(estimator), [rows for table in tables for rows in table]

    def matrix_of(index: int) -> Array:
        with annotating_errors(held[index]):
            return estimator._matrix(held[index].X)

    parts = run_tasks(matrix_of, len(held), thread_count())
    with comm.connected():
        targets, weights = _targets_and_weights(estimator, tables[0], is_weighted[0])
        weights = estimator._weigh_classes(targets, weights, comm)
        samples = Samples(targets, weights, initial_roles(weights, len(targets)))
        if has_validation := len(tables) > 1:
            targets, weights = _targets_and_weights(estimator, tables[1], is_weighted[1])
            samples = samples.concatenate(Samples(targets, weights, initial_roles(weights, len(targets), VALIDATION)))
        estimator._fit_shard(parts, samples, comm, has_validation=has_validation)
    return Outcome.of(estimator._model, estimator)


def _targets_and_weights(estimator: Any, table: list[PartitionRows], is_weighted: bool) -> tuple[Array, Floats | None]:
    dtype = np.uint8 if is_classifier(estimator) and len(estimator.classes_) <= 256 else np.float64

    def targets_of(rows: PartitionRows) -> Array:
        if not is_classifier(estimator):
            return regression_target(estimator, rows.y, rows.X.shape[0])
        labels, codes = encode_classes(target_array(estimator, rows.y, rows.X.shape[0]))
        return estimator._class_numbers(labels, "y").astype(dtype)[codes]

    targets = np.concatenate([np.empty(0, dtype), *map(targets_of, table)])
    return targets, np.concatenate([np.empty(0), *map(weights_of, table)]) if is_weighted else None
