"""The only classes that a model file can name.

To add one, add its line. Files refer to the names, so when a class moves or is renamed, only its address here changes.
A class is an estimator, a `NamedTuple`, a dataclass or a `Struct`.
"""

import dataclasses
import inspect
from functools import cache
from pkgutil import resolve_name
from typing import Any, ClassVar, get_origin, get_type_hints

from sklearn.base import BaseEstimator

from soop.storage.errors import require

CLASSES = {
    "DecisionTreeClassifier": "soop.tree:DecisionTreeClassifier",
    "DecisionTreeRegressor": "soop.tree:DecisionTreeRegressor",
    "ExtraTreeClassifier": "soop.tree:ExtraTreeClassifier",
    "ExtraTreeRegressor": "soop.tree:ExtraTreeRegressor",
    "RandomForestClassifier": "soop.ensemble:RandomForestClassifier",
    "RandomForestRegressor": "soop.ensemble:RandomForestRegressor",
    "ExtraTreesClassifier": "soop.ensemble:ExtraTreesClassifier",
    "ExtraTreesRegressor": "soop.ensemble:ExtraTreesRegressor",
    "RandomTreesEmbedding": "soop.ensemble:RandomTreesEmbedding",
    "IsolationForest": "soop.ensemble:IsolationForest",
    "TrainingRows": "soop.ensemble.forest.quantiles:TrainingRows",
    "Trees": "soop.model.trees.trees:Trees",
    "FittedTrees": "soop.model.trees.statistics:FittedTrees",
    "Impurity": "soop.model.trees.statistics:Impurity",
    # Boosting
    "GradientBoostingClassifier": "soop.ensemble:GradientBoostingClassifier",
    "GradientBoostingRegressor": "soop.ensemble:GradientBoostingRegressor",
    "HistGradientBoostingClassifier": "soop.ensemble:HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor": "soop.ensemble:HistGradientBoostingRegressor",
    "BoostedTrees": "soop.model.trees.boosted:BoostedTrees",
    "LinearLeaves": "soop.model.trees.linear:LinearLeaves",
    "CategoryStatistics": "soop.model.trees.target_encoding:TargetEncoding",
    "BinomialLoss": "soop.engine.losses.classification:Binomial",
    "ExponentialLoss": "soop.engine.losses.classification:Exponential",
    "MultinomialLoss": "soop.engine.losses.classification:Multinomial",
    "SquaredLoss": "soop.engine.losses.regression:SquaredError",
    "AbsoluteLoss": "soop.engine.losses.regression:AbsoluteError",
    "PinballLoss": "soop.engine.losses.regression:Pinball",
    "HuberLoss": "soop.engine.losses.regression:Huber",
    "PoissonLoss": "soop.engine.losses.regression:Poisson",
    "GammaLoss": "soop.engine.losses.regression:Gamma",
    "TweedieLoss": "soop.engine.losses.regression:Tweedie",
    # Ensembles of any estimator
    "AdaBoostClassifier": "soop.ensemble:AdaBoostClassifier",
    "AdaBoostRegressor": "soop.ensemble:AdaBoostRegressor",
    "BaggingClassifier": "soop.ensemble:BaggingClassifier",
    "BaggingRegressor": "soop.ensemble:BaggingRegressor",
    "VotingClassifier": "soop.ensemble:VotingClassifier",
    "VotingRegressor": "soop.ensemble:VotingRegressor",
    "StackingClassifier": "soop.ensemble:StackingClassifier",
    "StackingRegressor": "soop.ensemble:StackingRegressor",
    "BaggingDraws": "soop.ensemble.bagging.draws:RowDraws",
    # Support vector machines and linear models
    "SVC": "soop.svm:SVC",
    "SVR": "soop.svm:SVR",
    "NuSVC": "soop.svm:NuSVC",
    "NuSVR": "soop.svm:NuSVR",
    "OneClassSVM": "soop.svm:OneClassSVM",
    "KernelMachine": "soop.model.svm.machine:KernelMachine",
    "Kernel": "soop.model.svm.kernels:KernelParams",
    "LinearSVC": "soop.svm:LinearSVC",
    "LinearSVR": "soop.svm:LinearSVR",
    "LinearRegression": "soop.linear_model:LinearRegression",
    "LogisticRegression": "soop.linear_model:LogisticRegression",
    "Ridge": "soop.linear_model:Ridge",
    "RidgeClassifier": "soop.linear_model:RidgeClassifier",
    "Lasso": "soop.linear_model:Lasso",
    "ElasticNet": "soop.linear_model:ElasticNet",
    # Naive Bayes
    "BernoulliNB": "soop.naive_bayes:BernoulliNB",
    "CategoricalNB": "soop.naive_bayes:CategoricalNB",
    "ComplementNB": "soop.naive_bayes:ComplementNB",
    "GaussianNB": "soop.naive_bayes:GaussianNB",
    "MultinomialNB": "soop.naive_bayes:MultinomialNB",
    "CategoryCounts": "soop.engine.bayes.counts:CategoryCounts",
    "Moments": "soop.engine.bayes.moments:Moments",
    # Columns
    "Schema": "soop.columns.schema:Schema",
    "ColumnEncoder": "soop.columns.encoder:ColumnEncoder",
    "Column": "soop.columns.kinds:Column",
    "ColumnFormat": "soop.columns.formats:Format",
    "ColumnFeatures": "soop.columns.features:Features",
    "ColumnPart": "soop.columns.parts:Part",
    "NgramModel": "soop.model.ngrams:NgramModel",
    "NgramVectorizer": "soop.model.ngrams:Vectorizer",
    "ColumnScaling": "soop.columns.scaling:Scaling",
    "ColumnSummary": "soop.columns.drift:Summary",
    "ScaledColumn": "soop.columns.scaling:Scaled",
    "MarkedColumn": "soop.columns.scaling:Marks",
    # The search, and the model of a run
    "AutoClassifier": "soop.auto:AutoClassifier",
    "AutoRegressor": "soop.auto:AutoRegressor",
    "AutoMember": "soop.auto.ensemble.members:Member",
    "Network": "soop.model.network:Network",
    "AutoLink": "soop.auto.ensemble.members:Link",
    "AutoCalibration": "soop.auto.ensemble.calibration:Calibration",
    "AutoDecision": "soop.auto.validation.metrics:Decision",
    "TreeView": "soop.auto.features.preprocessors:TreePreprocessor",
    "ScaledView": "soop.auto.features.preprocessors:ScaledPreprocessor",
    "ViewPairs": "soop.auto.features.preprocessors:Pairs",
    "ViewGroupMean": "soop.auto.features.preprocessors:GroupMean",
    "ViewFrequency": "soop.auto.features.preprocessors:Frequency",
    "ViewCycle": "soop.auto.features.preprocessors:Cycle",
    "ViewCross": "soop.auto.features.preprocessors:Cross",
    "AutoConformal": "soop.auto.ensemble.conformal:Conformal",
    "AutoErrorModel": "soop.auto.ensemble.conformal:ErrorModel",
    "AutoHistory": "soop.auto.search.history:History",
    "AutoTrialRecord": "soop.auto.search.history:TrialRecord",
    "Unsaved": "soop.storage.unsaved:Unsaved",
    "Assessment": "soop.auto.validation.assessment:Assessment",
    "AssessedPeriod": "soop.auto.validation.assessment:Period",
    "NaiveBaseline": "soop.auto.validation.assessment:Baseline",
    "AutoRoute": "soop.auto.ensemble.members:Route",
    "Standing": "soop.auto.search.trials:LeaderboardRow",
    "TableModel": "soop.auto.table_model:TableModel",
    "TablePredictor": "soop.auto.table_model:Predictor",
}
_DERIVED = (
    "_soop_version",  # a model file records the version once
    "_cached_log_odds",
    "_cached_table",
    "_voting_trees",
)  # kept in a pickle, but made again by `_check_loaded`


@cache
def named_class(name: str) -> Any:
    require(name in CLASSES, f"{name!r:.60} is not a class that a model file can hold")
    return resolve_name(CLASSES[name])


@cache
def class_name(kind: type) -> str | None:
    """Return the name of a class in files, or None for a class that is not listed, subclasses included."""
    namesakes = (name for name, address in CLASSES.items() if address.endswith(f":{kind.__name__}"))
    return next((name for name in namesakes if named_class(name) is kind), None)


@cache
def parameter_names(kind: Any) -> tuple[str, ...]:
    """What the class is constructed from: an estimator's parameters, or all the fields of anything else."""
    if issubclass(kind, BaseEstimator):
        return () if kind.__init__ is object.__init__ else tuple(inspect.signature(kind).parameters)
    if dataclasses.is_dataclass(kind):
        return tuple(field.name for field in dataclasses.fields(kind))
    return tuple(kind._fields)


@cache
def declared_fields(kind: Any) -> dict[str, Any]:
    """The annotations of the class and of those of its bases that are soop's, but for parameters that have rules."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("soop.")]
    own = {name for base in bases for name in inspect.get_annotations(base)} - set(getattr(kind, "_rules", ()))
    hints = get_type_hints(kind, include_extras=True)
    return {name: hint for name, hint in hints.items() if name in own and ClassVar not in (hint, get_origin(hint))}


def stored_fields(instance: Any) -> dict[str, Any]:
    if isinstance(instance, BaseEstimator):
        state = getattr(instance, "_state_without_code", instance.__getstate__)() or {}
        return {name: value for name, value in state.items() if name not in _DERIVED}
    return {name: getattr(instance, name) for name in parameter_names(type(instance))}  # type: ignore[arg-type]
