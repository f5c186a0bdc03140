"""The decision tree estimators."""

from typing import Any, ClassVar, Self
from weakref import WeakSet

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from soop.columns.frames import is_frame
from soop.engine.cart.pruning import pruning_path
from soop.estimator.docstrings import shared_docs
from soop.estimator.fitting import fitting
from soop.estimator.inputs import as_matrix, check_fitted
from soop.estimator.parameters import (
    one_of,
    parameter,
    with_parameters,
)
from soop.estimator.seeds import seed_from
from soop.model.trees.predict import find_leaves
from soop.model.trees.view import TreeView
from soop.runtime.arrays import Array, Ints
from soop.storage.checks import check_types, require
from soop.tree.base import BaseTreeModel, TreeClassifierMixin, TreeRegressorMixin
from soop.tree.builder import Cache, TreeBuilder
from soop.tree.docstrings import (
    CLASSIFIER_ENTRIES,
    RANDOM_SPLITTER_ENTRY,
    REGRESSOR_ENTRIES,
    TREE_ENTRIES,
    max_features_entry,
)
from soop.tree.params import feature_count

_NOT_METADATA = {"check_input": UNUSED}
# The trees that a booster has handed out. They carry no flag, so that a copy or a saved file of one is a plain tree.
BOOSTED_TREES: WeakSet[Any] = WeakSet()


@shared_docs(TREE_ENTRIES, max_features_entry("None"))
class BaseDecisionTree(BaseTreeModel):
    """The base class of the decision trees, for use with ``isinstance``. It is not meant to be fitted itself.

    Parameters
    ----------
    $max_depth
    $min_samples_split
    $min_samples_leaf
    $min_weight_fraction_leaf
    $max_features
    $max_leaf_nodes
    $min_impurity_decrease
    $ccp_alpha
    $categorical_features
    $random_state

    Examples
    --------
    >>> from soop.tree import BaseDecisionTree, ExtraTreeRegressor
    >>> isinstance(ExtraTreeRegressor(), BaseDecisionTree)
    True
    """

    __metadata_request__fit: ClassVar = _NOT_METADATA
    __metadata_request__predict: ClassVar = _NOT_METADATA

    @shared_docs(TREE_ENTRIES)
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree.

        Parameters
        ----------
        $X
        $y
        $sample_weight
        $check_input

        Returns
        -------
        self
            The fitted estimator.
        """
        if self in BOOSTED_TREES:
            raise ValueError("This tree is a read-only member of a booster, which would not change. Fit a clone of it.")
        if issparse(y):  # the forests raise ValueError, as in scikit-learn
            raise TypeError("Sparse data was passed for y, but dense data is required: pass y.toarray().")
        return self._fit(X.to_numpy() if is_frame(X) and not check_input else X, y, sample_weight)

    @fitting
    def _fit(self, X: Any, y: Any, sample_weight: Any = None, *, cache: Cache | None = None) -> Self:
        data = self._training_set(X, y, sample_weight, random_splits=self.splitter == "random")
        builder = TreeBuilder(data, self._n_categories(), self.ccp_alpha)
        self._trees = builder.grow(np.array([seed_from(self.random_state)]), columns=builder.rank(cache))
        self._describe_growth()
        return self

    def _describe_growth(self) -> None:
        """Set the attributes that follow from the parameters. Ensembles call it for the members that they derive."""
        self.max_features_ = feature_count(self.max_features, self.n_features_in_)
        self._in_preorder = self.max_leaf_nodes is None or self.ccp_alpha > 0

    @property
    def tree_(self) -> TreeView:
        """The nodes as read-only arrays, named and numbered as in scikit-learn."""
        fitted = self._fitted_trees()
        if "_views" not in vars(self):
            self._views = TreeView(fitted, self.n_features_in_, self._output_sizes(), in_preorder=self._in_preorder)
        return self._views

    @shared_docs(TREE_ENTRIES)
    def predict(self, X: Any, check_input: bool = True) -> Array:
        """Predict the most probable class, or the value, of each row's leaf.

        Parameters
        ----------
        $X
        $check_input

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted labels or numbers.
        """
        return self._predictions(self._mean(self._matrix(X, check_input)))

    @shared_docs(TREE_ENTRIES)
    def apply(self, X: Any, check_input: bool = True) -> Ints:
        """Find the leaf that each row falls into.

        Parameters
        ----------
        $X
        $check_input

        Returns
        -------
        ndarray of shape (n_samples,)
            The leaves' node numbers in `tree_`.
        """
        return self.tree_.number_leaves(self._leaves(X, check_input))

    @shared_docs(TREE_ENTRIES)
    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Find the nodes that each row passes through.

        Parameters
        ----------
        $X
        $check_input

        Returns
        -------
        sparse matrix of shape (n_samples, n_nodes)
            A CSR matrix with a 1 for each node on the row's path.
        """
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
        """Return the depth of the tree.

        Returns
        -------
        int
            The greatest number of splits between the root and a leaf.
        """
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the size of the tree.

        Returns
        -------
        int
            The number of leaves.
        """
        return self.tree_.n_leaves

    @shared_docs(TREE_ENTRIES)
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned copy of the tree, and find the values of `ccp_alpha` at which it loses splits.

        Parameters
        ----------
        $X
        $y
        $sample_weight

        Returns
        -------
        Bunch
            ``ccp_alphas`` holds those values in ascending order, from 0. ``impurities`` holds the total weighted
            impurity of the leaves at each of them.
        """
        alphas, impurities = pruning_path(clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)._trees)
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def _check_loaded(self) -> None:
        super()._check_loaded()
        check_types(self, _in_preorder=bool, max_features_=int)
        require(self._trees.trees.n_trees == 1, "it does not have exactly one tree")


@shared_docs(TREE_ENTRIES, CLASSIFIER_ENTRIES, max_features_entry("None"))
@with_parameters
class DecisionTreeClassifier(TreeClassifierMixin, BaseDecisionTree):
    """A CART decision tree for classification.

    Each node takes the split that lowers its impurity most, and each leaf predicts the class fractions of its training
    rows. The input may be dense or sparse, and may have missing values and categories.

    Parameters
    ----------
    $criterion
    $max_depth
    $min_samples_split
    $min_samples_leaf
    $min_weight_fraction_leaf
    $max_features
    $max_leaf_nodes
    $min_impurity_decrease
    $ccp_alpha
    $monotonic_cst
    $categorical_features
    $random_state
    $splitter
    $class_weight

    Attributes
    ----------
    $classes_
    $n_classes_
    $tree_
    $max_features_
    $n_outputs_
    $feature_importances_
    $is_categorical_
    $categories_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it takes category and text columns by default, with every criterion, and it splits on the
    values as given, without rounding them to float32. Random draws differ, so the same seed can give another tree.

    References
    ----------
    - L. Breiman, J. Friedman, R. Olshen and C. Stone, "Classification and Regression Trees", 1984.

    Examples
    --------
    >>> import pandas as pd
    >>> from soop.tree import DecisionTreeClassifier
    >>> X = pd.DataFrame({"city": ["Seoul", "Busan", "Jeju", "Busan"], "age": [31, None, 58, 44]})
    >>> tree = DecisionTreeClassifier(random_state=0).fit(X, ["stays", "leaves", "stays", "leaves"])
    >>> tree.predict(X).tolist()
    ['stays', 'leaves', 'stays', 'leaves']
    """

    splitter: str = parameter(one_of("best", "random"), default="best")

    __metadata_request__predict_proba: ClassVar = _NOT_METADATA

    @shared_docs(TREE_ENTRIES)
    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Predict class probabilities: the classes' fractions of the training weight in each row's leaf.

        Parameters
        ----------
        $X
        $check_input

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or a list of those for several outputs
            The columns are in the order of `classes_`.
        """
        return self._probabilities(self._mean(self._matrix(X, check_input)))


@shared_docs(TREE_ENTRIES, REGRESSOR_ENTRIES, max_features_entry("None"))
@with_parameters
class DecisionTreeRegressor(TreeRegressorMixin, BaseDecisionTree):
    """A CART decision tree for regression.

    Each node takes the split that lowers its loss most, and each leaf predicts the mean or the median of its training
    rows. The input may be dense or sparse, and may have missing values and categories.

    Parameters
    ----------
    $criterion
    $max_depth
    $min_samples_split
    $min_samples_leaf
    $min_weight_fraction_leaf
    $max_features
    $max_leaf_nodes
    $min_impurity_decrease
    $ccp_alpha
    $monotonic_cst
    $categorical_features
    $random_state
    $splitter

    Attributes
    ----------
    $tree_
    $max_features_
    $n_outputs_
    $feature_importances_
    $is_categorical_
    $categories_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it takes category and text columns by default, with every criterion, and it splits on the
    values as given, without rounding them to float32. Random draws differ, so the same seed can give another tree.

    References
    ----------
    - L. Breiman, J. Friedman, R. Olshen and C. Stone, "Classification and Regression Trees", 1984.

    Examples
    --------
    >>> from soop.tree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3], [4]], [1.0, 2.0, 10.0, 12.0])
    >>> tree.predict([[0], [5]]).tolist()
    [1.5, 11.0]
    """

    splitter: str = parameter(one_of("best", "random"), default="best")


@shared_docs(TREE_ENTRIES, CLASSIFIER_ENTRIES, RANDOM_SPLITTER_ENTRY, max_features_entry('"sqrt"'))
@with_parameters
class ExtraTreeClassifier(DecisionTreeClassifier):
    """An extremely randomised tree for classification.

    Each node draws one threshold for each candidate feature and takes the best of those splits. One such tree is
    noisy, so it is meant as a member of an ensemble.

    Parameters
    ----------
    $criterion
    $max_depth
    $min_samples_split
    $min_samples_leaf
    $min_weight_fraction_leaf
    $max_features
    $max_leaf_nodes
    $min_impurity_decrease
    $ccp_alpha
    $monotonic_cst
    $categorical_features
    $random_state
    $splitter
    $class_weight

    Attributes
    ----------
    $classes_
    $n_classes_
    $tree_
    $max_features_
    $n_outputs_
    $feature_importances_
    $is_categorical_
    $categories_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it takes category and text columns by default, with every criterion, and it splits on the
    values as given, without rounding them to float32. Random draws differ, so the same seed can give another tree.

    References
    ----------
    - P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine Learning 63, 2006.

    Examples
    --------
    >>> from soop.tree import ExtraTreeClassifier
    >>> tree = ExtraTreeClassifier(random_state=0).fit([[1], [2], [3], [4]], ["low", "low", "high", "high"])
    >>> tree.predict([[0], [5]]).tolist()
    ['low', 'high']
    """

    splitter: str = "random"
    max_features: float | str | None = "sqrt"


@shared_docs(TREE_ENTRIES, REGRESSOR_ENTRIES, RANDOM_SPLITTER_ENTRY, max_features_entry("1.0"))
@with_parameters
class ExtraTreeRegressor(DecisionTreeRegressor):
    """An extremely randomised tree for regression.

    Each node draws one threshold for each candidate feature and takes the best of those splits. One such tree is
    noisy, so it is meant as a member of an ensemble.

    Parameters
    ----------
    $criterion
    $max_depth
    $min_samples_split
    $min_samples_leaf
    $min_weight_fraction_leaf
    $max_features
    $max_leaf_nodes
    $min_impurity_decrease
    $ccp_alpha
    $monotonic_cst
    $categorical_features
    $random_state
    $splitter

    Attributes
    ----------
    $tree_
    $max_features_
    $n_outputs_
    $feature_importances_
    $is_categorical_
    $categories_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it takes category and text columns by default, with every criterion, and it splits on the
    values as given, without rounding them to float32. Random draws differ, so the same seed can give another tree.

    References
    ----------
    - P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine Learning 63, 2006.

    Examples
    --------
    >>> from soop.tree import ExtraTreeRegressor
    >>> tree = ExtraTreeRegressor(random_state=0).fit([[1], [2], [3], [4]], [1.0, 2.0, 10.0, 12.0])
    >>> tree.predict([[0], [5]]).tolist()
    [1.0, 12.0]
    """

    splitter: str = "random"
    max_features: float | str | None = 1.0
