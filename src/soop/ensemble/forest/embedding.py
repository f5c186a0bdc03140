"""Totally random trees as a sparse code (Moosmann, Triggs and Jurie, "Fast discriminative visual codebooks using
randomized clustering forests", 2006).

Each split takes one random feature and a random threshold. A row's code has a column for each leaf of each tree, with
a 1 at the leaves that it reaches.
"""

from typing import Any, ClassVar, Self

import numpy as np
import sklearn  # its encoders load on first use
from sklearn.base import TransformerMixin

from soop.compat.scikit_learn import csr_class
from soop.engine.cart.targets import TreeTargets
from soop.ensemble.forest.base import BaseForest
from soop.ensemble.forest.docstrings import FOREST_ENTRIES
from soop.estimator.docstrings import shared_docs
from soop.estimator.inputs import input_names
from soop.estimator.parameters import FLAG, parameter, with_parameters
from soop.estimator.seeds import seed_from
from soop.model.trees.predict import find_leaves
from soop.model.trees.trees import NODES
from soop.runtime.arrays import Array, Floats, Ints
from soop.runtime.memory import require_memory
from soop.tree.builder import TrainingSet
from soop.tree.docstrings import TREE_ENTRIES
from soop.tree.single import ExtraTreeRegressor

_LEAVES_PER_BLOCK = 2**20  # few enough to be transposed within the cache

documented = shared_docs(TREE_ENTRIES, FOREST_ENTRIES)


@documented
@with_parameters
class RandomTreesEmbedding(TransformerMixin, BaseForest):
    """A sparse binary code for rows: the leaves that they reach in totally random trees.

    Rows that are close share many leaves, so a linear model on the code can learn a non-linear function.

    Parameters
    ----------
    $n_estimators
    max_depth : int, default=5
        The greatest number of splits between the root and a leaf. Each tree gives at most ``2**max_depth`` columns.
    $min_samples_split
    $min_samples_leaf
    $min_weight_fraction_leaf
    $max_leaf_nodes
    $min_impurity_decrease
    sparse_output : bool, default=True
        Whether `transform` returns a CSR matrix rather than an array.
    $categorical_features
    $n_jobs
    $random_state
    $verbose
    $warm_start

    Attributes
    ----------
    $estimator_
    $estimators_
    $estimators_samples_
    one_hot_encoder_ : OneHotEncoder
        Turns the result of `apply` into that of `transform`. It is made at each access, and `transform` does not use
        it.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the decrease in impurity. The trees are fitted to noise, so it says little.
    n_outputs_ : int
        Always 1.
    $is_categorical_
    $categories_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it takes text and categorical columns, and uses every core by default. A seed gives other
    trees than it does there.

    References
    ----------
    * P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", 2006.
    * F. Moosmann, B. Triggs and F. Jurie, "Fast discriminative visual codebooks using randomized clustering forests",
      2006.

    Examples
    --------
    >>> from soop.ensemble import RandomTreesEmbedding
    >>> RandomTreesEmbedding(2, max_depth=1).fit_transform([[0], [1]]).toarray().tolist()
    [[1.0, 0.0, 1.0, 0.0], [0.0, 1.0, 0.0, 1.0]]
    """

    max_depth: int | None = 5
    sparse_output: bool = parameter(FLAG, default=True)

    _member: ClassVar = ExtraTreeRegressor
    criterion: ClassVar = "squared_error"
    monotonic_cst: ClassVar = None
    # The other forests have these as parameters.
    max_features: ClassVar = 1  # type: ignore[misc]
    ccp_alpha: ClassVar = 0.0  # type: ignore[misc]
    bootstrap: ClassVar = False  # type: ignore[misc]
    oob_score: ClassVar = False  # type: ignore[misc]
    max_samples: ClassVar = None  # type: ignore[misc]

    @documented
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        $X
        y : None
            Not used. It is there for pipelines.
        $sample_weight

        Returns
        -------
        self
            The fitted estimator.
        """
        self._fit(X, None, sample_weight)._node_numbering()  # so that `transform` changes nothing
        return self

    @documented
    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Grow the trees, and return the code of the same rows.

        Parameters
        ----------
        $X
        y : None
            Not used. It is there for pipelines.
        $sample_weight

        Returns
        -------
        code : {sparse matrix, ndarray} of shape (n_samples, n_leaves)
            As from `transform`.
        """
        return self.fit(X, y, sample_weight).transform(X)

    def _read_targets(self, y: Any, weights: Floats | None, n_rows: int) -> tuple[Array, Floats | None, TreeTargets]:
        targets = TreeTargets.from_noise(n_rows, seed_from(self.random_state))
        return targets.values, weights, targets

    def _training_set(self, *arguments: Any, **keywords: Any) -> TrainingSet:
        data = super()._training_set(*arguments, **keywords)
        data.params.is_unsupervised = True
        return data

    def _leaves(self) -> tuple[Ints, Ints, Ints]:
        """Return, for each column of the code, its leaf's index among all nodes, its tree and its number there."""
        numbering = self._node_numbering()
        trees, leaves = numbering.trees, np.flatnonzero(numbering.trees.nodes["jump"] == 0)
        owners = trees.owners(leaves)
        roots = trees.starts[owners, NODES]
        numbers = np.where(numbering.in_preorder[owners], numbering.preorder[leaves], leaves - roots)
        return leaves[np.argsort(roots + numbers)], owners, np.sort(roots + numbers) - roots

    @documented
    def transform(self, X: Any) -> Any:
        """Return the code of each row.

        Parameters
        ----------
        $X

        Returns
        -------
        code : {sparse matrix, ndarray} of shape (n_samples, n_leaves)
            A 1 for the leaf that the row reaches in each tree. The columns are ordered by tree and by node number.
        """
        X, trees, leaves = self._matrix(X), self._fitted_trees().trees, self._leaves()[0]
        n_rows, n_trees = X.shape[0], trees.n_trees
        require_memory(n_rows * (12 * n_trees + 8 * len(leaves) * (not self.sparse_output)), "the code of the rows")
        index_type = np.int32 if max(n_rows * n_trees, len(leaves)) < 2**31 else np.int64
        column_of, columns = np.empty(len(trees.nodes), index_type), np.empty((n_rows, n_trees), index_type)
        column_of[leaves] = np.arange(len(leaves))
        step = max(1, _LEAVES_PER_BLOCK // n_trees)
        for start in range(0, n_rows, step):
            reached = find_leaves(trees, X[start : start + step], self.n_jobs) + trees.starts[:-1, :1]
            columns[start : start + step] = column_of.take(reached).T
        parts = np.ones(columns.size), columns.ravel(), np.arange(n_rows + 1, dtype=index_type) * n_trees
        code = csr_class()(parts, shape=(n_rows, len(leaves)))
        return code if self.sparse_output else code.toarray()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the columns of `transform`.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns. They are only checked against those seen by `fit`.

        Returns
        -------
        names : ndarray of str
            The prefix ``randomtreesembedding_``, the number of a tree and that of one of its leaves.
        """
        _, owners, numbers = self._leaves()
        input_names(self, input_features)
        pairs = zip(owners.tolist(), numbers.tolist(), strict=True)
        return np.array([f"randomtreesembedding_{tree}_{leaf}" for tree, leaf in pairs], object)

    @property
    def one_hot_encoder_(self) -> Any:
        """A scikit-learn encoder from the result of `apply` to that of `transform`."""
        _, owners, numbers = self._leaves()
        categories = np.split(numbers, np.flatnonzero(np.diff(owners)) + 1)
        encoder = sklearn.preprocessing.OneHotEncoder(categories=categories, sparse_output=self.sparse_output)
        return encoder.fit(np.array([[of_tree[0] for of_tree in categories]]))
