"""The four forests, which differ only in their kind of tree and their defaults."""

from typing import Any

from soop.ensemble.forest.base import ForestClassifier, ForestRegressor
from soop.estimator.parameters import keep_parameters
from soop.tree.single import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor


class RandomForestClassifier(ForestClassifier):
    """Averages the class shares of exact trees, each grown on a bootstrap sample.

    It takes missing values, and category or text columns. The parameters and attributes are scikit-learn's;
    docs/trees.md describes what soop adds. Beside those of `DecisionTreeClassifier`:

    - `n_estimators` trees each draw `max_samples` rows (a count, a share, or None for as many as there are), or with
      `bootstrap=False` take every row once.
    - `oob_score` is True or a function `metric(y, predicted)`. It sets `oob_score_` from the rows left undrawn.
    - `class_weight="balanced_subsample"` balances each tree's own rows.
    - `warm_start=True` keeps the trees of the last fit and adds more.
    - `n_jobs` is the number of threads, by default one per core. `verbose=1` shows a bar.
    """

    _member = DecisionTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        keep_parameters(self, locals())


class RandomForestRegressor(ForestRegressor):
    """Averages exact regression trees, each grown on a bootstrap sample.

    The parameters are those of `DecisionTreeRegressor` and `RandomForestClassifier`.
    With `keep_rows=True` the model keeps a copy of the training rows, which `predict_quantiles` needs.
    """

    _member = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        keep_rows: bool = False,
    ) -> None:
        keep_parameters(self, locals())


class ExtraTreesClassifier(ForestClassifier):
    """Averages the class shares of trees with random cuts. The parameters are `RandomForestClassifier`'s."""

    _member = ExtraTreeClassifier

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        keep_parameters(self, locals())


class ExtraTreesRegressor(ForestRegressor):
    """Averages regression trees with random cuts. `keep_rows` is as in `RandomForestRegressor`."""

    _member = ExtraTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        keep_rows: bool = False,
    ) -> None:
        keep_parameters(self, locals())
