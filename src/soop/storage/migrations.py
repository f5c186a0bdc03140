"""The version of the format, and the steps that bring an older file up to it.

When what a class stores changes (a field or parameter added, dropped or renamed, a new dtype or meaning), append a
step. It edits the file's records in place, and may append to its arrays, before any class is built from them:

    def _add_tree_smoothing(records: list[Record], arrays: list[Array]) -> None:
        for fields in fields_of(records, "DecisionTreeClassifier", "DecisionTreeRegressor"):
            fields["smoothing"] = 0.0

A released step never changes. It must not call on the estimators, which will have moved on, nor give a kernel
what it reads, which is not checked yet. An unfitted estimator has only its parameters.
"""

from collections.abc import Callable

from soop.runtime.arrays import Array
from soop.storage.encoding import Record


def _record_growth_parameters(records: list[Record], arrays: list[Array]) -> None:
    """An exact booster now knows the parameters that each run of its rounds was grown with."""
    names = ["max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf"]
    names += ["max_features", "max_leaf_nodes", "min_impurity_decrease", "ccp_alpha"]
    for fields in fields_of(records, "GradientBoostingClassifier", "GradientBoostingRegressor"):
        if "_model" in fields:
            parameters = {"dict": [part for name in names for part in (name, fields[name])]}
            fields["_growths"] = [{"tuple": [0, parameters]}]


def _to_version_2(records: list[Record], arrays: list[Array]) -> None:
    _record_growth_parameters(records, arrays)
    for fields in fields_of(records, "KernelMachine"):
        fields["remainders"] = None


# The first leads from version 1 to version 2.
STEPS: list[Callable[[list[Record], list[Array]], None]] = [_to_version_2]


def current_version() -> int:
    return len(STEPS) + 1


def migrate(version: int, records: list[Record], arrays: list[Array]) -> None:
    for step in STEPS[version - 1 :]:
        step(records, arrays)


def fields_of(records: list[Record], *names: str) -> list[Record]:
    return [record["fields"] for record in records if record["class"] in names]
