"""The four forests, which differ only in their kind of tree and their defaults."""

from soop.ensemble.forest.base import ForestClassifier, ForestRegressor
from soop.ensemble.forest.docstrings import FOREST_ENTRIES, bootstrap_entry
from soop.estimator.docstrings import shared_docs
from soop.estimator.parameters import with_parameters
from soop.tree.docstrings import CLASSIFIER_ENTRIES, REGRESSOR_ENTRIES, TREE_ENTRIES, max_features_entry
from soop.tree.single import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor


@shared_docs(
    TREE_ENTRIES, CLASSIFIER_ENTRIES, FOREST_ENTRIES, max_features_entry('"sqrt"'), bootstrap_entry(default=True)
)
class RandomForestClassifier(ForestClassifier):
    """A random forest for classification.

    It averages the class probabilities of decision trees that each learn from a bootstrap sample. The input may be
    dense or sparse, and may have missing values and categories.

    Parameters
    ----------
    $n_estimators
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
    $bootstrap
    $max_samples
    $oob_score
    $n_jobs
    $verbose
    $warm_start
    $class_weight

    Attributes
    ----------
    $estimator_
    $estimators_
    $estimators_samples_
    $oob_score_
    $oob_decision_function_
    $classes_
    $n_classes_
    $n_outputs_
    $feature_importances_
    $is_categorical_
    $categories_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it takes category and text columns by default, with every criterion, and it splits on the
    values as given, without rounding them to float32. Random draws differ, so the same seed can give another forest.
    By default it uses every core. Rows that every tree drew are left out of the out-of-bag score, and a few extreme
    sample weights do not take every draw of the bootstrap.

    References
    ----------
    - L. Breiman, "Random forests", Machine Learning 45, 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from soop.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> forest.predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    _member = DecisionTreeClassifier


@shared_docs(TREE_ENTRIES, REGRESSOR_ENTRIES, FOREST_ENTRIES, max_features_entry("1.0"), bootstrap_entry(default=True))
class RandomForestRegressor(ForestRegressor):
    """A random forest for regression.

    It averages the predictions of decision trees that each learn from a bootstrap sample. The input may be
    dense or sparse, and may have missing values and categories.

    Parameters
    ----------
    $n_estimators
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
    $bootstrap
    $max_samples
    $oob_score
    $n_jobs
    $verbose
    $warm_start
    $keep_rows

    Attributes
    ----------
    $estimator_
    $estimators_
    $estimators_samples_
    $oob_score_
    $oob_prediction_
    $n_outputs_
    $feature_importances_
    $is_categorical_
    $categories_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it takes category and text columns by default, with every criterion, and it splits on the
    values as given, without rounding them to float32. Random draws differ, so the same seed can give another forest.
    By default it uses every core. Rows that every tree drew are left out of the out-of-bag score, and a few extreme
    sample weights do not take every draw of the bootstrap.

    References
    ----------
    - L. Breiman, "Random forests", Machine Learning 45, 2001.
    - N. Meinshausen, "Quantile regression forests", Journal of Machine Learning Research 7, 2006.

    Examples
    --------
    >>> import numpy as np
    >>> from soop.ensemble import RandomForestRegressor
    >>> X = np.arange(100.0)[:, None]
    >>> forest = RandomForestRegressor(n_estimators=20, random_state=0).fit(X, np.where(X[:, 0] < 50, 1.0, 5.0))
    >>> forest.predict([[10], [90]]).tolist()
    [1.0, 5.0]
    """

    _member = DecisionTreeRegressor


@shared_docs(
    TREE_ENTRIES, CLASSIFIER_ENTRIES, FOREST_ENTRIES, max_features_entry('"sqrt"'), bootstrap_entry(default=False)
)
@with_parameters
class ExtraTreesClassifier(ForestClassifier):
    """A forest of extremely randomised trees for classification.

    It averages the class probabilities of trees that try one random threshold for each feature. The input may be
    dense or sparse, and may have missing values and categories.

    Parameters
    ----------
    $n_estimators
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
    $bootstrap
    $max_samples
    $oob_score
    $n_jobs
    $verbose
    $warm_start
    $class_weight

    Attributes
    ----------
    $estimator_
    $estimators_
    $estimators_samples_
    $oob_score_
    $oob_decision_function_
    $classes_
    $n_classes_
    $n_outputs_
    $feature_importances_
    $is_categorical_
    $categories_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it takes category and text columns by default, with every criterion, and it splits on the
    values as given, without rounding them to float32. Random draws differ, so the same seed can give another forest.
    By default it uses every core. Rows that every tree drew are left out of the out-of-bag score, and a few extreme
    sample weights do not take every draw of the bootstrap.

    References
    ----------
    - P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine Learning 63, 2006.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from soop.ensemble import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = ExtraTreesClassifier(n_estimators=20, random_state=0).fit(X, y)
    >>> forest.predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """

    bootstrap: bool = False

    _member = ExtraTreeClassifier


@shared_docs(TREE_ENTRIES, REGRESSOR_ENTRIES, FOREST_ENTRIES, max_features_entry("1.0"), bootstrap_entry(default=False))
@with_parameters
class ExtraTreesRegressor(ForestRegressor):
    """A forest of extremely randomised trees for regression.

    It averages the predictions of trees that try one random threshold for each feature. The input may be
    dense or sparse, and may have missing values and categories.

    Parameters
    ----------
    $n_estimators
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
    $bootstrap
    $max_samples
    $oob_score
    $n_jobs
    $verbose
    $warm_start
    $keep_rows

    Attributes
    ----------
    $estimator_
    $estimators_
    $estimators_samples_
    $oob_score_
    $oob_prediction_
    $n_outputs_
    $feature_importances_
    $is_categorical_
    $categories_
    $n_features_in_
    $feature_names_in_

    Notes
    -----
    Unlike scikit-learn's, it takes category and text columns by default, with every criterion, and it splits on the
    values as given, without rounding them to float32. Random draws differ, so the same seed can give another forest.
    By default it uses every core. Rows that every tree drew are left out of the out-of-bag score, and a few extreme
    sample weights do not take every draw of the bootstrap.

    References
    ----------
    - P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine Learning 63, 2006.
    - N. Meinshausen, "Quantile regression forests", Journal of Machine Learning Research 7, 2006.

    Examples
    --------
    >>> import numpy as np
    >>> from soop.ensemble import ExtraTreesRegressor
    >>> X = np.arange(100.0)[:, None]
    >>> forest = ExtraTreesRegressor(n_estimators=20, random_state=0).fit(X, np.where(X[:, 0] < 50, 1.0, 5.0))
    >>> forest.predict([[10], [90]]).tolist()
    [1.0, 5.0]
    """

    bootstrap: bool = False

    _member = ExtraTreeRegressor
