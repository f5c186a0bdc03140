"""From the fields of one record to an instance that is safe to use."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from soop.storage.annotations import conforms
from soop.storage.classes import declared_fields, parameter_names, stored_fields
from soop.storage.errors import require


def build(kind: Any, fields: dict[str, Any]) -> Any:
    """The values of `fields` are built and checked already."""
    _require_present(parameter_names(kind), fields)
    if issubclass(kind, BaseEstimator):
        return _build_estimator(kind, fields)
    _refuse_unknown([name for name in fields if name not in parameter_names(kind)])
    _check_declared(kind, fields)
    return _checked(kind(**fields))


def _build_estimator(kind: Any, fields: dict[str, Any]) -> Any:
    declared, parameters = declared_fields(kind), parameter_names(kind)
    # A field must not stand in for a method, a class's constant or something that is derived on demand.
    _refuse_unknown([name for name in fields if hasattr(kind, name) and name not in (*declared, *parameters)])
    estimator = kind.__new__(kind)
    vars(estimator).update(fields)
    if any(name.endswith("_") or name in declared for name in fields.keys() - parameters):
        for name, rule in getattr(kind, "_rules", {}).items():
            require(rule.accepts(fields[name]), f"{name} must be {rule.wording}")
        _check_declared(kind, fields)
        _check_columns(fields)
        _checked(estimator)
    _refuse_unknown(sorted(fields.keys() - stored_fields(estimator).keys()))
    return estimator


def _checked(instance: Any) -> Any:
    if hasattr(instance, "_check_loaded"):
        instance._check_loaded()
    return instance


def _check_declared(kind: Any, fields: dict[str, Any]) -> None:
    declared = declared_fields(kind)
    _require_present([name for name in declared if not hasattr(kind, name)], fields)
    for name in declared.keys() & fields.keys():
        require(conforms(fields[name], declared[name]), f"{name} has the wrong type")


def _check_columns(fields: dict[str, Any]) -> None:
    """What scikit-learn's conventions give to every estimator."""
    n_columns = fields.get("n_features_in_", 1)
    require(conforms(n_columns, int) and n_columns > 0, "n_features_in_ is not a number of columns")
    if "feature_names_in_" in fields:
        names = fields["feature_names_in_"]
        is_row = type(names) is np.ndarray and names.shape == (n_columns,)
        require(is_row and all(isinstance(name, str) for name in names), "feature_names_in_ does not name each column")
    if (schema := fields.get("_schema")) is not None:
        require(len(schema.categories) == n_columns, "the schema does not describe each column")


def _require_present(names: Any, fields: dict[str, Any]) -> None:
    missing = [name for name in names if name not in fields]
    require(not missing, f"it lacks {', '.join(missing)}")


def _refuse_unknown(names: list[str]) -> None:
    require(not names, f"it cannot have a field {', '.join(names):.80}")
