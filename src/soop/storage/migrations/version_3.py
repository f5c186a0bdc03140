"""From format version 2 to version 3, one family of models at a time."""

from soop.runtime.arrays import Array
from soop.storage.encoding import Record, fields_of


def migrate(records: list[Record], arrays: list[Array]) -> None:
    _migrate_ensembles(records, arrays)
    _migrate_svm(records, arrays)
    _migrate_naive_bayes(records, arrays)
    _migrate_columns(records, arrays)
    _migrate_search(records, arrays)
    _migrate_steering(records, arrays)
    _migrate_runs(records, arrays)


def _migrate_ensembles(records: list[Record], arrays: list[Array]) -> None:
    """Some fields of the tree representation and of bagging have new names."""
    for fields in fields_of(records, "BaggingClassifier", "BaggingRegressor"):
        if "estimators_features_" in fields:
            fields["_features"] = fields.pop("estimators_features_")
    for fields in fields_of(records, "Trees"):
        fields["categories"], fields["has_categories"] = fields.pop("levels"), fields.pop("has_levels")
    for fields in fields_of(records, "BoostedTrees"):
        fields["target_encoding"] = fields.pop("statistics")


def _migrate_svm(records: list[Record], arrays: list[Array]) -> None:
    """A machine's fields have LIBSVM's names. A classifier with probabilities goes on predicting the most probable."""
    for fields in fields_of(records, "KernelMachine"):
        fields["support_vectors"], fields["n_support"] = fields.pop("vectors"), fields.pop("counts")
        fields["dual_coef"], fields["intercept"] = fields.pop("coefficients"), fields.pop("intercepts")
    for fields in fields_of(records, "SVC", "NuSVC"):
        if "probA_" in fields:
            fields["_predicts_most_probable"] = arrays[fields["probA_"]["array"]].size > 0


def _migrate_naive_bayes(records: list[Record], arrays: list[Array]) -> None:
    """The discrete models read their public attributes, and no longer keep private copies of them."""
    for fields in fields_of(records, "BernoulliNB", "CategoricalNB", "ComplementNB", "MultinomialNB"):
        for name in ("_statistics", "_weights", "_offsets", "_table"):
            fields.pop(name, None)


def _migrate_columns(records: list[Record], arrays: list[Array]) -> None:
    for fields in fields_of(records, "Schema"):
        fields["categories"] = fields.pop("levels")
        fields["formats"] = {"tuple": [None] * len(fields["categories"]["tuple"])}
        fields["n_rows"] = 0
    for fields in fields_of(records, "ColumnFormat"):
        fields |= {"last_year": 2049, "has_words": True}  # these models took every word among numbers as missing
    for fields in fields_of(records, "ColumnFeatures"):
        fields |= {"parts": {"tuple": []}, "ngrams": None}
    for fields in fields_of(records, "ColumnEncoder"):
        if "columns_" in fields:
            fields["n_rows_"], fields["summary_"] = 0, None


def _migrate_search(records: list[Record], arrays: list[Array]) -> None:
    """Fields have new names, and a model records what its score is a score of."""
    renamed = {
        "AutoClassifier": {"standings_": "leaderboard_rows_"},
        "AutoRegressor": {"standings_": "leaderboard_rows_"},
        "AutoMember": {"view": "preprocessor"},
        "AutoLink": {"centre": "mean", "spread": "scale", "lowest": "lower", "highest": "upper"},
        "AutoCalibration": {"sharpness": "scale", "lean": "prior_power"},
        "TreeView": {"n_levels": "n_categories"},
        "ScaledView": {"bends": "quantile_maps", "stretches": "column_weights"},
    }
    for record in records:
        if names := renamed.get(record["class"]):
            record["fields"] = {names.get(name, name): value for name, value in record["fields"].items()}
    for fields in fields_of(records, "AutoClassifier", "AutoRegressor"):
        fields |= {"split": "auto", "keep": None}
        if "members_" in fields:
            fields |= {"entity_": None, "order_": None, "leaks_": []}
    for fields in fields_of(records, "AutoMember"):
        fields["route"] = None
    for fields in fields_of(records, "Assessment"):
        fields |= {"scope": "for its holdout"} | {name: {"tuple": []} for name in ("alternatives", "naive", "periods")}


def _migrate_steering(records: list[Record], arrays: list[Array]) -> None:
    """The search has new parameters and results, which an older model lacks."""
    for fields in fields_of(records, "AutoClassifier"):
        fields |= dict.fromkeys(["threshold", "false_positive_cost", "false_negative_cost"])
    for fields in fields_of(records, "AutoClassifier", "AutoRegressor"):
        fields |= {"cv": None, "warm_start": False}
        if "members_" in fields:
            fields |= {"_out_of_fold": None, "_conformals": [], "_histories": [], "sample_rows_": None}
    for fields in fields_of(records, "TableModel"):
        fields["options_"] = {"dict": []}
    for fields in fields_of(records, "AutoDecision"):
        fields |= {"gains": None, "is_fixed": False, "scorer": None}
    for fields in fields_of(records, "AutoClassifier", "AutoRegressor"):
        fields["exportable"] = False
    for fields in fields_of(records, "AutoCalibration"):
        fields["shift"] = 0.0
    for fields in fields_of(records, "TreeView"):
        fields |= {"group_means": {"tuple": []}, "frequencies": {"tuple": []}}
    for fields in fields_of(records, "ScaledView"):
        fields |= {"limits": None, "cycles": {"tuple": []}}


def _migrate_runs(records: list[Record], arrays: list[Array]) -> None:
    for fields in fields_of(records, "TableModel"):
        fields["missing_values_"] = fields.pop("gaps_")
