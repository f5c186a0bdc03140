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
from soop.storage.migrations import version_2, version_3

# The first leads from version 1 to version 2.
STEPS: list[Callable[[list[Record], list[Array]], None]] = [version_2.migrate, version_3.migrate]


def current_version() -> int:
    return len(STEPS) + 1


def migrate(version: int, records: list[Record], arrays: list[Array]) -> None:
    for step in STEPS[version - 1 :]:
        step(records, arrays)
