"""The single trees."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from soop.columns.frames import is_frame
from soop.engine.cart.pruning import pruning_path
from soop.estimator.fitting import fitting
from soop.estimator.inputs import as_matrix, check_fitted
from soop.estimator.parameters import keep_parameters, one_of
from soop.estimator.seeds import seed_from
from soop.model.trees.predict import find_leaves
from soop.model.trees.view import TreeView
from soop.runtime.arrays import Array, Ints
from soop.storage.checks import check_types, require
from soop.tree.base import CLASSIFIER_RULES, REGRESSOR_RULES, BaseTreeModel, TreeClassifierMixin, TreeRegressorMixin
from soop.tree.builder import Cache, TreeBuilder
from soop.tree.params import GROWTH_RULES, feature_count

_TREE_RULES = GROWTH_RULES | {"splitter": one_of("best", "random")}
_NOT_METADATA = {"check_input": UNUSED}


class BaseDecisionTree(BaseTreeModel):
    """With `check_input=False`, a method takes `X` as a bare matrix: column names are neither kept nor compared.

    Its shape is checked all the same, since kernels rely on it.
    """

    __metadata_request__fit: ClassVar = _NOT_METADATA
    __metadata_request__predict: ClassVar = _NOT_METADATA

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree on an array, a sparse matrix or a data frame. `y` may have several columns."""
        if issparse(y):  # the forests raise ValueError, as in scikit-learn
            raise TypeError("Sparse data was passed for y, but dense data is required: pass y.toarray().")
        return self._fit(X.to_numpy() if is_frame(X) and not check_input else X, y, sample_weight)

    @fitting
    def _fit(self, X: Any, y: Any, sample_weight: Any = None, *, cache: Cache | None = None) -> Self:
        problem = self._training_set(X, y, sample_weight, random_splits=self.splitter == "random")
        planting = TreeBuilder(problem, self._n_levels(), self.ccp_alpha)
        self._trees = planting.grow(np.array([seed_from(self.random_state)]), columns=planting.rank(cache))
        self._describe_growth()
        return self

    def _describe_growth(self) -> None:
        self.max_features_ = feature_count(self.max_features, self.n_features_in_)
        self._in_preorder = self.max_leaf_nodes is None or self.ccp_alpha > 0

    @property
    def tree_(self) -> TreeView:
        """The nodes as read-only arrays, named and numbered as in scikit-learn."""
        fitted = self._fitted_trees()
        if "_views" not in vars(self):
            self._views = TreeView(fitted, self.n_features_in_, self._output_sizes(), in_preorder=self._in_preorder)
        return self._views

    def predict(self, X: Any, check_input: bool = True) -> Array:
        """The most probable class, or the value, of each row's leaf."""
        return self._predictions(self._mean(self._matrix(X, check_input)))

    def apply(self, X: Any, check_input: bool = True) -> Ints:
        """The number of each row's leaf."""
        return self.tree_.number_leaves(self._leaves(X, check_input))

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse matrix with a 1 for each node that a row passes."""
        return self.tree_.paths_to(self._leaves(X, check_input))

    def _matrix(self, X: Any, check_input: bool = True) -> Any:
        if check_input:
            return super()._matrix(X)
        check_fitted(self)
        if self._schema is None:
            X = as_matrix(self, X, "csr")
        elif not (is_frame(X) or isinstance(X, np.ndarray)):
            X = np.array(X, object)
        if X.shape[1:] != (self.n_features_in_,):
            raise ValueError(f"X has shape {X.shape}, but the tree is expecting {self.n_features_in_} features.")
        return X if self._schema is None else self._schema.encode(X)

    def _leaves(self, X: Any, check_input: bool) -> Array:
        return find_leaves(self._fitted_trees().trees, self._matrix(X, check_input))[0]

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which the full tree loses splits, and the leaves' total `impurities` from each on."""
        alphas, impurities = pruning_path(clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._trees)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_types(self, _in_preorder=bool, max_features_=int)
        require(self._trees.trees.n_trees == 1, "it does not have exactly one tree")


class DecisionTreeClassifier(TreeClassifierMixin, BaseDecisionTree):
    """An exact CART classifier that takes missing values, and category or text columns.

    The parameters and attributes are scikit-learn's; docs/trees.md describes what soop adds.

    - `criterion` is "gini", or "entropy" (also called "log_loss"). `splitter="random"` tries one cut per column.
    - `max_depth`, `max_leaf_nodes`, `min_samples_split`, `min_samples_leaf`, `min_weight_fraction_leaf` and
      `min_impurity_decrease` stop growth, and `ccp_alpha` prunes afterwards. A float count is a share of the rows.
    - `max_features` columns are drawn at each node: a count, a share, "sqrt", "log2", or None for all.
    - `class_weight` is a dict by label, a list of those for several outputs, or "balanced".
    - `monotonic_cst` has 1, -1 or 0 for each column: predictions must rise with it, must fall, or are free.
    - `categorical_features` is "from_dtype", a list of names or positions, a boolean mask, or None.

    >>> DecisionTreeClassifier().fit([[0.0], [1.0]], ["no", "yes"]).predict([[0.8]]).tolist()
    ['yes']
    """

    _rules: ClassVar = _TREE_RULES | CLASSIFIER_RULES
    __metadata_request__predict_proba: ClassVar = _NOT_METADATA

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        random_state: Any = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        keep_parameters(self, locals())

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The classes' shares of the weight in each row's leaf; a list of such arrays for several outputs."""
        return self._probabilities(self._mean(self._matrix(X, check_input)))


class DecisionTreeRegressor(TreeRegressorMixin, BaseDecisionTree):
    """An exact CART regressor. It takes the same input and parameters as `DecisionTreeClassifier`.

    `criterion` is "squared_error", "absolute_error" (leaves hold medians) or "poisson" (for counts).
    """

    _rules: ClassVar = _TREE_RULES | REGRESSOR_RULES

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        random_state: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        keep_parameters(self, locals())


class ExtraTreeClassifier(DecisionTreeClassifier):
    """A classifier that takes the best of one random cut per column, meant for ensembles."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        random_state: Any = None,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        keep_parameters(self, locals())


class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regressor that takes the best of one random cut per column, meant for ensembles."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        random_state: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
    ) -> None:
        keep_parameters(self, locals())
