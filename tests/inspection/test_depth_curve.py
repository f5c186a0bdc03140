import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, validation_curve

from soop.ensemble import RandomForestClassifier, RandomForestRegressor
from soop.inspection import depth_curve
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier
from tests.inspection.models import table


def assert_like_refitting(model, X, y, **options):
    depths = [1, 2, 3, 5, 8, 40, 50]
    curve = depth_curve(model.set_params(random_state=0), X, y, depths=depths, **options)
    train, validation = validation_curve(model, X, y, param_name="max_depth", param_range=depths, **options)
    np.testing.assert_allclose(curve.train_scores, train, atol=1e-9)
    np.testing.assert_allclose(curve.validation_scores, validation, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "n_classes", "scoring"),
    [
        (DecisionTreeClassifier(criterion="entropy", min_samples_split=5), 2, None),
        (DecisionTreeClassifier(max_features=2), 3, "f1_macro"),
        (DecisionTreeClassifier(monotonic_cst=[1, 0, 0, 0]), 2, "roc_auc"),
        (ExtraTreeClassifier(class_weight={"x": 2}), 3, None),
        (RandomForestClassifier(3), 3, "neg_log_loss"),
        (DecisionTreeRegressor(), 0, None),
        (DecisionTreeRegressor(criterion="absolute_error"), 0, "neg_mean_absolute_error"),
        (RandomForestRegressor(3, min_impurity_decrease=0.001), 0, None),
    ],
)
def test_equals_a_fit_for_each_depth(model, n_classes, scoring):
    assert_like_refitting(model, *table(n_classes), scoring=scoring, cv=3)


def test_sparse_rows_groups_and_several_outputs():
    X, y = make_regression(120, 5, n_targets=2, random_state=0)
    assert_like_refitting(DecisionTreeRegressor(), csr_matrix(X), y, cv=GroupKFold(3), groups=np.arange(120) % 7)


def test_picks_the_depth_of_the_truth():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(3000, 5))
    y = (X[:, :3] > -0.8).all(axis=1) ^ (generator.random(3000) < 0.15)
    model = DecisionTreeClassifier(random_state=0)
    curve = depth_curve(model, X, y)
    assert curve.simplest_depth == 3 <= curve.best_depth <= 4
    assert (curve.train_scores[-1] == 1).all()
    assert (curve.train_scores[-2] < 1).any()
    np.testing.assert_array_equal(depth_curve(model, X, y, n_jobs=1).validation_scores, curve.validation_scores)
    assert model.max_depth is None
    assert depth_curve(model.set_params(max_depth=4), X, y).depths.tolist() == [1, 2, 3, 4]


def test_rows_of_no_weight_do_not_count():
    X, y = make_classification(200, 4, random_state=0)
    model, weights, rows = DecisionTreeClassifier(random_state=0), np.arange(200) % 2, np.arange(200)
    weighted = depth_curve(model, X, y, cv=[(rows[:120], rows[120:])], sample_weight=weights)
    dropped = depth_curve(model, X, y, cv=[(rows[1:120:2], rows[121::2])])
    np.testing.assert_allclose(weighted.validation_scores, dropped.validation_scores)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Ridge(), {}, "trees or forests"),
        (DecisionTreeRegressor(ccp_alpha=0.1), {}, "not the top"),
        (DecisionTreeRegressor(max_leaf_nodes=4), {}, "not the top"),
        (DecisionTreeRegressor(), {"depths": [0, 1]}, "from 1 up"),
        (DecisionTreeRegressor(), {"scoring": lambda *_: 0}, "make_scorer"),
    ],
)
def test_bad_arguments(model, options, message):
    with pytest.raises(ValueError, match=message):
        depth_curve(model, *make_regression(30, 2, random_state=0), **options)
