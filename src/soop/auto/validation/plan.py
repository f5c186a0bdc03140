"""Decides what a fit is scored on: which columns leak, whether the rows have entities or times, and what to search.

A table with structure has two uses, and each gets its own search and its own score. The headline is the use that a
test table shows, and without one the harder: new entities, or later times.
"""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from soop.auto.dataset import Dataset, Order, with_columns, with_split
from soop.auto.problem import Problem
from soop.auto.validation.assessment import NEW_SCOPE, SEEN_SCOPE, WITHIN_SCOPE
from soop.auto.validation.entities import Entity, entity_codes, find_entity, repeating_columns
from soop.auto.validation.leaks import Leak, presence_leaks, value_leaks
from soop.auto.validation.ordering import find_order, follows, order_of, row_counters, time_candidates
from soop.auto.validation.probe import Probe, cell_values
from soop.auto.validation.splits import intersect_splits
from soop.columns.arrow import floats, is_number, whole_array
from soop.columns.kinds import ENTITY, ORDERS_ROWS, convert_column
from soop.columns.spelling import listed
from soop.runtime.arrays import Floats, FloatTable, Ints

LEAKS = "it leaks the target"  # how the reason for leaving such a column out begins

_MIN_ROWS = 100  # a smaller table gives the probe too little to go on
_MIN_TEST_ROWS = 10
_LACKING_SHARE = 0.1  # a test table lacks a column if it has less than this share of the values that are expected
_NEW_SHARE = 0.5  # of the scored rows; with more of new entities, a score is one for new entities
_MAX_SURPRISE = 0.1  # a test table may have this share of new entities beyond what the holdout has
_EQUAL_SHARE, _MINOR_SHARE = 0.5, 0.2  # of the time, for the use that is not the headline


class MissingColumns(ValueError):
    """The test table lacks columns that the model would need."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(names)
        self.names = names

    def __str__(self) -> str:
        return f"X_test has no column {listed(self.names)}, which the model needs."


class Use(NamedTuple):
    dataset: Dataset  # with the split and the scope of this use
    is_known: bool = True  # False for new entities or later times


class Plan(NamedTuple):
    headline: Use
    other: Use | None = None
    other_share: float = 0.0  # of the time
    entity: str | None = None  # the column of entities
    order: str | None = None  # the column of times, if it was found and not given
    order_cause: str = ""  # what showed that the times matter
    suspects: Mapping[str, str] = MappingProxyType({})  # the reason for each column that may leak, and stays
    leaks: Mapping[str, str] = MappingProxyType({})  # the reason for each that was left out

    def is_routed(self) -> bool:
        """Whether the model gets a blend for each use. If not, the other use gives only a score."""
        return self.other is not None and (self.entity or self.order) in self.headline.dataset.typed.column_names

    def to_repeat(self) -> tuple[str, "Structure"]:
        """The last two arguments of `plan_fit` that give this plan's entities and times for other rows."""
        scopes = [use.dataset.scope for use in (self.headline, self.other) if use is not None]
        return "auto" if self.entity or self.order else "random", Structure.of(self.entity, self.order, scopes)

    def warnings(self) -> list[str]:
        """One message for the columns that were left out, and one for those that stay."""
        kinds = (
            (self.leaks, "Left out {} as a leak of the target ({}). keep= restores a column."),
            (self.suspects, "The target may leak through {} ({}). Drop what will not be known when you predict."),
        )
        return [text.format(listed(list(own)), "; ".join(dict.fromkeys(own.values()))) for own, text in kinds if own]


class Structure(NamedTuple):
    """The columns of entities and times of an earlier fit. A refit keeps them, since each use has its own recipe."""

    entity: str | None
    order: str | None
    is_new: bool | None  # as from `_find_structure`

    @classmethod
    def of(cls, entity: str | None, order: str | None, scopes: list[str]) -> "Structure":
        """`scopes` are those of the fit's studies, starting with the headline's."""
        if entity is not None:
            return cls(entity, order, False if scopes[0].startswith(SEEN_SCOPE) else None)
        return cls(None, order, None if any(scope.startswith(WITHIN_SCOPE) for scope in scopes) else True)


class _TestTable:
    """The rows that will be predicted, as the probe's numbers. A column that they lack is missing throughout."""

    def __init__(self, table: pa.Table, dataset: Dataset, probe: Probe) -> None:
        self._table, self._typed, self._columns = table, dataset.typed, probe.columns
        self.absent = {index for index, column in enumerate(probe.columns) if column.name not in table.column_names}

    def values(self, index: int) -> Floats:
        if index in self.absent:
            return np.full(len(self._table), np.nan)
        own = convert_column(self._table[self._columns[index].name], self._columns[index])
        if self._columns[index].kind in ("category", "text"):  # The training rows come first, and keep their codes.
            own = pa.concat_arrays([whole_array(part).cast(pa.large_string()) for part in (self._typed[index], own)])
        values: FloatTable = cell_values(pa.table({"values": own}))
        return values[len(own) - len(self._table) :, 0]

    def continues(self, counter: Order) -> bool:
        has_numbers = counter.name in self._table.column_names and is_number(self._table[counter.name])
        return has_numbers and follows(counter.values, floats(self._table[counter.name]))

    def lacks(self, index: int, training: Floats) -> bool:
        """Whether the column is absent, empty or one placeholder, although in training it is not."""
        if index in self.absent or len(values := self.values(index)) < _MIN_TEST_ROWS:
            return index in self.absent
        distinct, counts = np.unique(values, return_counts=True)
        filler = distinct[counts.argmax()]
        is_filler = np.isnan(training) if np.isnan(filler) else training == filler
        n_expected = (1 - is_filler.mean()) * len(values)
        return bool(n_expected >= _MIN_TEST_ROWS / 2 and len(values) - counts.max() < _LACKING_SHARE * n_expected)


def plan_fit(
    dataset: Dataset,
    problem: Problem,
    X_test: pa.Table | None,
    keep: Collection[str],
    split: str,
    earlier: Structure | None = None,
) -> Plan:
    """`split` is "auto" or "random". Groups or an order that came with `dataset` overrule the search for them."""
    if not dataset.typed.num_columns:
        return Plan(Use(dataset))
    probe = Probe(dataset, problem)
    test = None if X_test is None else _TestTable(X_test, dataset, probe)
    # A leak would make every split look alike.
    probe.ignored = set(presence_leaks(probe, dataset.split.train, dataset.split.units))
    entity, order, is_new = None, None, None
    if dataset.groups is not None:
        entity = _given_entity(probe, dataset.groups, dataset.group_name) if dataset.order is None else None
    elif split == "auto" and dataset.order is None:
        if earlier is not None and (earlier.entity or earlier.order):
            entity, order, is_new = _kept_structure(probe, dataset, test, earlier)
        else:
            entity, order, is_new = _find_structure(probe, dataset, test)
    probe.ignored = set()
    plan = _uses(dataset, probe, entity, order, is_new)
    cause = "later rows are harder to predict" if test is None else "the test table follows the training rows"
    plan = plan._replace(order_cause="the earlier fit did" if earlier and earlier.order else cause)

    names = [column.name for column in probe.columns]
    time = plan.order or (dataset.order and dataset.order.name)
    structural = [index for index, name in enumerate(names) if name in (plan.entity, time)]
    found = _find_leaks(probe, plan.headline.dataset, structural)
    suspects: dict[str, str] = {}
    leaks: dict[str, str] = {}
    for index, leak in found.items():
        is_lacking = test is not None and test.lacks(index, probe.values[:, index])
        is_droppable = names[index] not in keep and len(leaks) + 1 < len(names)
        if is_droppable and (is_lacking or leak.is_after_outcome):
            leaks[names[index]] = leak.reason + ", and the test table does not have its values" * is_lacking
        else:
            suspects[names[index]] = leak.reason
    if test is not None and (missing := [names[index] for index in sorted(test.absent) if names[index] not in leaks]):
        raise MissingColumns(missing)

    changes = {name: ("dropped", f"{LEAKS}: {reason}") for name, reason in leaks.items()}
    if plan.entity is not None:
        changes[plan.entity] = ("category", ENTITY)
    if plan.order is not None and plan.order not in names and test is not None:
        changes[plan.order] = ("number", ORDERS_ROWS)  # A counter that the test table continues may carry a trend.
    for index, column in enumerate(probe.columns):
        if column.name == time and column.kind in ("date", "number") and np.isnan(probe.values[:, index]).mean() < 0.5:
            changes.setdefault(column.name, (column.kind, ORDERS_ROWS))
    headline = plan.headline._replace(dataset=with_columns(plan.headline.dataset, changes))
    other = plan.other and plan.other._replace(dataset=with_columns(plan.other.dataset, changes))
    return plan._replace(headline=headline, other=other, suspects=suspects, leaks=leaks)


def _find_leaks(probe: Probe, dataset: Dataset, structural: list[int]) -> dict[int, Leak]:
    rows, units = dataset.split.train, dataset.split.units if dataset.groups is None else dataset.groups
    by_presence = presence_leaks(probe, rows, units)
    probe.ignored = set(by_presence)
    found = value_leaks(probe, rows, units, structural) | by_presence
    return {index: found[index] for index in sorted(found) if index not in structural}


def _given_entity(probe: Probe, groups: Ints, name: str | None) -> Entity | None:
    """The column of the table that holds the groups, if there is one. One with their name need not look like ids."""
    candidates, do_repeat = repeating_columns(probe), 2 * len(np.unique(groups)) <= len(groups)
    for index, column in enumerate(probe.columns):
        if column.name == name and column.kind != "date" and do_repeat:
            candidates = {index: entity_codes(probe.values[:, index])} | candidates
    for index, codes in candidates.items():
        if len(np.unique(codes * (groups.max() + 1) + groups)) == codes.max() + 1 == len(np.unique(groups)):
            return Entity(index, codes, np.nan)
    return None


def _kept_structure(
    probe: Probe, dataset: Dataset, test: _TestTable | None, earlier: Structure
) -> tuple[Entity | None, Order | None, bool | None]:
    """The earlier structure in the new rows. A test table can still tell whether its entities are new."""
    indices = {column.name: index for index, column in enumerate(probe.columns)}
    entity, order, is_new = None, None, earlier.is_new
    if earlier.order is not None and earlier.order in indices:
        order = order_of(probe, indices[earlier.order])
    elif earlier.order is not None:
        order = next((each for each in row_counters(probe, dataset) if each.name == earlier.order), None)
        if order is None:
            raise ValueError(f"The model was split by time on {earlier.order!r}, which does not count the new rows.")
    if earlier.entity is not None:
        index = indices[earlier.entity]
        entity = Entity(index, entity_codes(probe.values[:, index]), np.nan)
        if test is not None:
            held = dataset if order is None else with_split(dataset, probe.problem, order=order)
            is_new = _surprise(probe, test, index, entity.codes, held) > _MAX_SURPRISE
    return entity, order, is_new


def _surprise(probe: Probe, test: _TestTable, index: int, codes: Ints, held: Dataset) -> float:
    """The share of the test table's rows that have a new value in this column, beyond that of the holdout."""
    values = test.values(index)
    is_unseen = ~np.isin(values, probe.values[:, index]) & ~np.isnan(values)
    return float(is_unseen.mean()) - _new_share(codes, held) if len(values) else 0.0


def _find_structure(
    probe: Probe, dataset: Dataset, test: _TestTable | None
) -> tuple[Entity | None, Order | None, bool | None]:
    """The entities, the times, and whether the test table's rows are new in these. That is None with no test table."""
    order = None
    if test is not None:
        dates = (index for index, column in enumerate(probe.columns) if column.kind == "date")
        continued = (index for index in dates if follows(probe.values[:, index], test.values(index)))
        order = next((order_of(probe, index) for index in continued), None)
    if len(probe.y) < _MIN_ROWS:
        return None, order, None if test is None else True

    candidates, surprises = repeating_columns(probe), {}
    if test is not None:
        held = dataset if order is None else with_split(dataset, probe.problem, order=order)
        surprises = {index: _surprise(probe, test, index, codes, held) for index, codes in candidates.items()}
    # If most of the test table's entities are new, that settles it, even where the probe sees no gap.
    required = {index: 1.0 for index, share in surprises.items() if share >= _NEW_SHARE}
    entity = find_entity(probe, candidates, required)

    excluded = [] if entity is None else [entity.column]
    if test is None:
        order = _find_time(probe, dataset, time_candidates(probe, dataset, excluded), entity)
    elif order is None:
        numbers = [index for index, column in enumerate(probe.columns) if column.kind == "number"]
        numbers = [index for index in numbers if index not in excluded]
        later = [index for index in numbers if follows(probe.values[:, index], test.values(index))]
        counters = [each for each in row_counters(probe, dataset) if test.continues(each)]
        order = _find_time(probe, dataset, [order_of(probe, index) for index in later] + counters, entity)
    if entity is not None and order is not None and _is_implied(entity, order, dataset, probe.problem):
        entity = None
    if test is None:
        return entity, order, None
    return entity, order, entity is None or bool(surprises[entity.column] > _MAX_SURPRISE)


def _find_time(probe: Probe, dataset: Dataset, candidates: list[Order], entity: Entity | None) -> Order | None:
    if (order := find_order(probe, candidates)) is not None or entity is None:
        return order
    order = find_order(probe, candidates, entity)
    return None if order is None or _is_implied(entity, order, dataset, probe.problem) else order


def _is_implied(entity: Entity, order: Order, dataset: Dataset, problem: Problem) -> bool:
    """Where entities come and go, the latest rows are already those of new ones."""
    return _new_share(entity.codes, with_split(dataset, problem, order=order)) >= _NEW_SHARE


def _new_share(codes: Ints, dataset: Dataset) -> float:
    """The share of the holdout's rows whose entity has no training row."""
    return float(np.isin(codes[dataset.split.holdout], codes[dataset.split.train], invert=True).mean())


def _uses(dataset: Dataset, probe: Probe, entity: Entity | None, order: Order | None, is_new: bool | None) -> Plan:
    problem, order_name = probe.problem, order and order.name
    if entity is None and order is None:
        return Plan(Use(dataset))
    timed = dataset if order is None else with_split(dataset, problem, order=order)
    if entity is None:
        if is_new:
            return Plan(Use(timed, is_known=False), order=order_name)
        within = dataset._replace(scope=f"{WITHIN_SCOPE} {order_name!r} seen in training")
        return Plan(Use(timed, is_known=False), Use(within), _EQUAL_SHARE, order=order_name)

    name = probe.columns[entity.column].name
    new = with_split(dataset, problem, groups=entity.codes)._replace(scope=f"{NEW_SCOPE} values of {name!r}")
    seen = timed if dataset.groups is None else with_split(dataset, problem)
    train, holdout = seen.split.train, seen.split.holdout
    seen = seen._replace(
        split=seen.split._replace(holdout=holdout[np.isin(entity.codes[holdout], entity.codes[train])]),
        scope=f"{SEEN_SCOPE} {name!r} seen in training",
    )
    if order is not None:
        seen = seen._replace(scope=f"{seen.scope}, at a later {order_name!r}")
        if both := intersect_splits(timed.split, new.split):
            new = new._replace(split=both, order=order, scope=f"{new.scope}, at a later {order_name!r}")
    uses = Use(new, is_known=False), Use(seen)
    headline, other = uses[::-1] if is_new is False else uses
    return Plan(headline, other, _MINOR_SHARE if is_new is False else _EQUAL_SHARE, name, order_name)
