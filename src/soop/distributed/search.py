"""`soop.distributed.fit` for the Auto estimators: a table that fits is gathered, and a larger one stays where it is."""

from contextlib import closing
from typing import Any

import pandas as pd
from dask.sizeof import sizeof
from distributed import Client
from scipy import sparse
from sklearn.base import clone, is_classifier

from soop.auto.dataset import FitInputs
from soop.auto.large import table as sizes
from soop.auto.large.sample import draw_sample
from soop.auto.large.survey import TargetColumn
from soop.auto.large.table import RowReader, check_parameters_for_sample
from soop.distributed.cluster import gather
from soop.distributed.full_fit import FullFit
from soop.distributed.global_schema import blank_row
from soop.distributed.partitions import as_single_futures, futures_of, is_collection
from soop.distributed.rows import DistributedTable
from soop.distributed.tables import GROUPS, ORDER, TARGET, WEIGHT, ClusterTable
from soop.distributed.trials import DaskExecutor
from soop.estimator.parameters import check_parameters
from soop.estimator.seeds import seed_from


def fit_search(
    estimator: Any,
    client: Client,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    groups: Any = None,
    order: Any = None,
    X_test: Any = None,
) -> None:
    check_parameters(estimator)
    given = FitInputs(X, y, sample_weight, groups, order, X_test)
    pieces = futures_of(client, *filter(is_collection, given[:5]))  # Holding them keeps them from being computed twice.
    if is_collection(X) and not sparse.issparse(X._meta):
        # Not `client.nbytes`, which gives -1 for a partition that an earlier fit released and Dask is computing again.
        n_bytes = sum(gather(client, client.map(sizeof, pieces[0], pure=False)))
        if n_bytes > sizes.GATHERED_BYTES:
            _fit_in_place(estimator, client, given, n_bytes)
            return
    collected = iter(gather(client, [*filter(None, as_single_futures(client, *filter(is_collection, given)))]))
    inputs = FitInputs._make(next(collected) if is_collection(each) else each for each in given)
    estimator._fit(inputs, DaskExecutor(client, estimator.n_jobs))


def _fit_in_place(estimator: Any, client: Client, given: FitInputs, n_bytes: int) -> None:
    X, y, weights, groups, order, X_test, _ = given
    blank_row(estimator, X, y)
    check_parameters_for_sample(estimator.cv, resumes=estimator.warm_start and hasattr(estimator, "members_"))
    if is_collection(X_test):
        raise ValueError("X_test must be in memory for a table this large. A sample of its rows will do.")
    others = {name: own for name, own in (("groups", groups), ("order", order)) if own is not None}
    with closing(DistributedTable(client, X, y, weights, others=others)) as rows:
        table = ClusterTable.of_frame(client, rows, clone(estimator), n_bytes)
        task = "classification" if is_classifier(estimator) else "regression"
        seed = seed_from(estimator.random_state)
        sample = draw_sample(table, TargetColumn(TARGET, None), task, GROUPS, sizes.CLUSTER_SAMPLE_BYTES, seed)
        cells = sample.cells.table

        def argument(column: str, like: Any) -> pd.Series | None:
            return (
                None
                if like is None
                else cells[column].to_pandas().rename(getattr(like, "name", None) if hasattr(like, "index") else None)
            )

        frame = cells.select([name for name in cells.column_names if not name.startswith("\0")]).to_pandas()
        labels = cells[TARGET].to_pandas()
        inputs = FitInputs(
            frame.set_axis(X.columns, axis=1) if hasattr(X, "columns") else frame.to_numpy(),
            labels.astype(y.dtype) if getattr(getattr(y, "dtype", None), "ordered", False) else labels,
            argument(WEIGHT, weights),
            argument(GROUPS, groups),
            argument(ORDER, order),
            X_test,
            sample.factors,
        )
        weight, group, time = (name if name in cells.column_names else None for name in (WEIGHT, GROUPS, ORDER))
        large = FullFit(table, sample, sample.positions, RowReader(cells.schema, TARGET, weight, group, time))
        estimator._fit(inputs, DaskExecutor(client, estimator.n_jobs), large=large)
