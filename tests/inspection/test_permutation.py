import numpy as np
import polars as pl
import pytest
from sklearn import inspection
from sklearn.base import is_classifier
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, median_absolute_error
from sklearn.pipeline import make_pipeline

from soop.ensemble import BaggingRegressor, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from soop.inspection import permutation_importance
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.inspection.models import CASES, model_for, table


def assert_like_sklearn(model, X, y, atol=1e-9, **options):
    ours, theirs = (
        function(model, X, y, n_repeats=2, random_state=1, **options)
        for function in (permutation_importance, inspection.permutation_importance)
    )
    for own, other in [(ours, theirs)] if "importances" in theirs else [(ours[key], theirs[key]) for key in theirs]:
        for key in other:
            np.testing.assert_allclose(own[key], other[key], atol=atol)


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_trees_give_what_predicting_again_gives(name, n_classes):
    model = model_for(name, n_classes).fit(*table(n_classes))
    X, y = table(n_classes, seed=1)
    assert_like_sklearn(model, X, y, atol=1.01 / len(y) if n_classes else 1e-9)  # a tie may fall either way
    scoring = "neg_log_loss" if is_classifier(model) else make_scorer(median_absolute_error)
    assert_like_sklearn(model, X, y, scoring=scoring, sample_weight=np.arange(len(y)) % 4)


def test_ties_survive_for_ranking_metrics():
    X, y = make_classification(300, 5, flip_y=0.3, random_state=0)
    assert_like_sklearn(DecisionTreeClassifier(max_depth=3).fit(X, y), X, y, scoring=["roc_auc", "accuracy"])


def test_more_columns_than_one_pass_takes_and_several_outputs():
    X, y = make_regression(200, 70, n_informative=70, n_targets=2, random_state=0)
    X = X.astype(np.float32)
    assert_like_sklearn(RandomForestRegressor(3, random_state=0).fit(X, y), X, y)


def test_any_model_and_any_scorer():
    X, y = make_regression(100, 4, random_state=0)
    X.flags.writeable = False
    assert_like_sklearn(Ridge().fit(X, y), X, y)
    assert_like_sklearn(DecisionTreeRegressor().fit(X, y), X, y, scoring=lambda model, X, y: model.apply(X) @ X[:, 0])


@pytest.mark.parametrize("convert", [lambda X: X, pl.from_pandas])
def test_groups_move_together_on_both_paths(convert):
    X, y = table()
    X, groups = convert(X), {"numbers": ["a", 1], "both": ["b", "kind"], "one": "town"}
    pipeline = make_pipeline(RandomForestRegressor(3, random_state=0)).fit(X, y)
    options = {"groups": groups, "random_state": 0, "max_samples": 0.5}
    slow, quick = (permutation_importance(model, X, y, **options) for model in (pipeline, pipeline[0]))
    np.testing.assert_allclose(quick.importances, slow.importances, atol=1e-9)
    assert quick.names == list(groups)
    assert quick.importances.min() > 0
    assert permutation_importance(pipeline[0], X, y, groups=[["a", "b"]]).names == ["a + b"]


def test_an_unused_column_scores_exactly_zero_on_a_sample_too():
    X, y = make_regression(200, 3, random_state=0)
    X[:, 1] = 0
    assert not permutation_importance(RandomForestRegressor(3).fit(X, y), X, y, max_samples=50).importances[1].any()


@pytest.mark.filterwarnings("ignore:.*(OOB|out.of.bag)")
@pytest.mark.parametrize("kind", [RandomForestRegressor, BaggingRegressor])
def test_out_of_bag_against_a_loop(kind):
    X, y = make_regression(1500, 40, noise=30, random_state=0)
    model = kind(n_estimators=8, oob_score=True, random_state=0).fit(X, y)
    unseen = np.array([np.bincount(rows, minlength=len(y)) == 0 for rows in model.estimators_samples_])
    kept = unseen.any(axis=0)

    def score(model, X, y):
        means = (unseen * [tree.predict(X) for tree in model.estimators_]).sum(axis=0)[kept] / unseen.sum(axis=0)[kept]
        return 1 - np.mean((means - y[kept]) ** 2) / y[kept].var()

    result = permutation_importance(model, X, y, out_of_bag=True, n_repeats=1, random_state=0)
    expected = inspection.permutation_importance(model, X, y, scoring=score, n_repeats=1, random_state=0)
    np.testing.assert_allclose(result.importances, expected.importances, atol=1e-9)
    assert result.score == pytest.approx(model.oob_score_)


def test_threads_change_nothing():
    X, y = make_classification(2000, 6, random_state=0)
    model = RandomForestClassifier(20, min_samples_leaf=5, random_state=0).fit(X, y)
    results = [permutation_importance(model, X, y, scoring="neg_log_loss", n_jobs=n, random_state=0) for n in (1, 5)]
    np.testing.assert_array_equal(*(result.importances for result in results))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Ridge(), {"out_of_bag": True}, "out_of_bag cannot"),
        (ExtraTreesRegressor(2), {"out_of_bag": True}, "bootstrap=True"),
        (RandomForestRegressor(2), {"out_of_bag": True}, "the 30 training rows"),
        (Ridge(), {"groups": [["nope"]]}, "'nope'"),
        (Ridge(), {"groups": [[]]}, "at least one"),
        (Ridge(), {"max_samples": 21}, "max_samples must be <= n_samples"),
        (Ridge(), {"n_repeats": 0}, "n_repeats"),
    ],
)
def test_bad_arguments(model, options, message):
    X, y = make_regression(30, 2, random_state=0)
    with pytest.raises(ValueError, match=message):
        permutation_importance(model.fit(X, y), X[:20], y[:20], **options)
