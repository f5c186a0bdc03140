"""From format version 1 to version 2."""

from soop.runtime.arrays import Array
from soop.storage.encoding import Record, fields_of


def _record_growth_parameters(records: list[Record], arrays: list[Array]) -> None:
    """An exact booster now knows the parameters that each run of its rounds was grown with."""
    names = ["max_depth", "min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf"]
    names += ["max_features", "max_leaf_nodes", "min_impurity_decrease", "ccp_alpha"]
    for fields in fields_of(records, "GradientBoostingClassifier", "GradientBoostingRegressor"):
        if "_model" in fields:
            parameters = {"dict": [part for name in names for part in (name, fields[name])]}
            fields["_growths"] = [{"tuple": [0, parameters]}]


def migrate(records: list[Record], arrays: list[Array]) -> None:
    _record_growth_parameters(records, arrays)
    for fields in fields_of(records, "KernelMachine"):
        fields["remainders"] = None
