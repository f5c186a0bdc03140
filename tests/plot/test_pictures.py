import io
import subprocess
import sys
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from sklearn.datasets import make_blobs, make_moons
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from soop import ensemble, inspection, plot, svm
from soop.plot.text import korean_font, shortened
from soop.tree import DecisionTreeClassifier, DecisionTreeRegressor, plot_tree
from tests.inspection.models import table

MOONS = make_moons(80, noise=0.25, random_state=3)
needs_korean = pytest.mark.skipif(not korean_font(), reason="no Korean font is installed, such as fonts-nanum")


def new_axes(*size):
    return FigureCanvasAgg(Figure(size or None, layout="constrained")).figure.add_subplot()


def dots(ax):
    return [one for one in ax.collections if isinstance(one, PathCollection)]


def every_picture(names, classes):
    X, y = pd.DataFrame(MOONS[0], columns=names), np.array(classes)[MOONS[1]]
    tree = DecisionTreeClassifier(max_depth=2).fit(X, y)
    vote = ensemble.VotingClassifier([(names[0], tree)]).fit(X, y)
    for draw in (
        lambda ax: plot_tree(tree, ax=ax),
        lambda ax: plot.importances(tree, ax=ax),
        lambda ax: plot.boundary(tree, X, y, ax=ax),
        lambda ax: plot.margin(svm.SVC().fit(X, y), X, y, ax=ax),
        lambda ax: plot.members(vote, X, y, ax=ax),
        lambda ax: plot.rounds(ensemble.AdaBoostClassifier(n_estimators=1).fit(X, y), X, y, ax=ax),
        lambda ax: plot.confusion(y, tree.predict(X), ax=ax),
    ):
        draw(ax := new_axes())
        yield ax.figure


def test_dollars_and_markup_stay_text():
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        for figure in every_picture([r"$\nope$ a", "$b$"], [r"_$\nope$", "<i>"]):
            figure.savefig(page := io.StringIO(), format="svg")
            assert r"$\nope$" in page.getvalue()
            assert "<i>" not in page.getvalue()


@needs_korean
@pytest.mark.filterwarnings("error")  # matplotlib warns of each letter that no font has
def test_hangul_draws_with_no_set_up():
    before = dict(matplotlib.rcParams)
    for figure in every_picture(["나이", "소득"], ["예", "아니요"]):
        figure.savefig(io.BytesIO(), dpi=40)
    assert dict(matplotlib.rcParams) == before


@needs_korean
@pytest.mark.filterwarnings("error")
def test_a_font_installed_after_matplotlib_listed_them(monkeypatch):
    monkeypatch.setattr(fontManager, "ttflist", [font for font in fontManager.ttflist if "DejaVu" in font.name])
    family = korean_font.__wrapped__()
    assert family in {font.name for font in fontManager.ttflist}
    assert "DejaVu" not in family


def test_pyplot_is_not_imported():
    code = (
        "import sys, sklearn.tree, soop.tree; assert 'matplotlib' not in sys.modules\n"
        "from matplotlib.figure import Figure\n"
        "soop.plot.confusion([0, 1], [0, 0], ax=Figure().add_subplot())\n"
        "soop.tree.plot_tree(sklearn.tree.DecisionTreeRegressor().fit([[0]], [0]), ax=Figure().add_subplot())\n"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("depth", "size", "least_points"), [(2, (8, 5), 7), (5, (14, 14), 7), (5, (40, 9), 7)])
def test_a_tree_is_readable_and_no_boxes_overlap(depth, size, least_points):
    model, ax = DecisionTreeClassifier(max_depth=depth, random_state=0).fit(*table(3, 2000, 0)), new_axes(*size)
    boxes = plot_tree(model, filled=True, ax=ax)
    ax.figure.canvas.draw()
    frames = [box.get_bbox_patch().get_window_extent() for box in boxes]
    assert len(boxes) == model.tree_.node_count
    assert not any(first.overlaps(second) for first, second in combinations(frames, 2))
    assert all(ax.figure.bbox.contains(*corner) for frame in frames for corner in frame.corners())
    assert min(box.get_fontsize() for box in boxes) >= least_points
    assert any("in {t" in box.get_text() for box in boxes)


def test_a_font_size_that_is_asked_for_stays():
    model, ax = DecisionTreeRegressor(max_depth=1).fit(*MOONS), new_axes()
    given, changed = plot_tree(model, fontsize=20, ax=ax)[0], plot_tree(model, ax=ax)[0]
    changed.set_fontsize(3)
    ax.figure.canvas.draw()
    assert (given.get_fontsize(), changed.get_fontsize()) == (20, 3)


def test_importance_bars_are_sorted_and_have_whiskers():
    X, y = table()
    forest = ensemble.RandomForestRegressor(5, random_state=0).fit(X, y)
    drops, shap = inspection.permutation_importance(forest, X, y), inspection.shap_values(forest, X)
    amounts = (drops.importances_mean, np.abs(shap.values).mean(axis=0), forest.feature_importances_)
    for source, expected in zip((drops, shap, forest), amounts, strict=True):
        ax, order = plot.importances(source, top=3, ax=new_axes()), np.argsort(-expected)[:3]
        assert [label.get_text() for label in ax.get_yticklabels()] == list(X.columns[order])
        np.testing.assert_allclose([bar.get_width() for bar in ax.patches], expected[order])
        assert all(np.ptp(whisker[:, 0]) > 0 for whisker in ax.collections[0].get_segments())


def test_regions_are_where_the_model_predicts():
    X, y = make_blobs(60, centers=[[0, 0], [9, 0], [0, 20]], random_state=0)
    ax = plot.boundary(DecisionTreeClassifier().fit(X, y), X, y, ax=new_axes())
    for number, region in enumerate(ax.collections[:3]):
        assert (region.get_paths()[0].contains_points(X) == (y == number)).all()


def test_members_see_their_own_columns():
    X, y = MOONS
    model = ensemble.BaggingClassifier(n_estimators=4, max_features=1, bootstrap=False, random_state=0).fit(X, y)
    axes = plot.members(model, X, y, ax=new_axes())
    assert [ax.get_title() for ax in axes[3:]] == ["Member 4", "All 4 together"]
    assert all((ax.collections[1].get_paths()[0].contains_points(X) == y).mean() > 0.8 for ax in axes)


def test_points_have_the_weights_of_each_round():
    X, y = MOONS[0], np.array(["no", "yes"])[MOONS[1]]
    model = ensemble.AdaBoostClassifier(n_estimators=3, learning_rate=0.7).fit(X, y)
    axes, order = plot.rounds(model, X, y, ax=new_axes()), np.argsort(y, kind="stable")
    for ax, stump, error in zip(axes, model.estimators_, model.estimator_errors_, strict=False):
        sizes = np.concatenate([one.get_sizes() for one in dots(ax)])
        assert np.average((stump.predict(X) != y)[order], weights=sizes) == pytest.approx(error)
        assert f"error {error:.2f}" in ax.get_title()


def test_support_vectors_are_ringed_in_the_users_units():
    X, y = MOONS
    model = make_pipeline(StandardScaler(), svm.SVC()).fit(X, y)
    np.testing.assert_array_equal(
        dots(plot.margin(model, X, y, ax=new_axes()))[-1].get_offsets(), X[np.sort(model[1].support_)]
    )
    linear = svm.LinearSVC().fit(X, y)
    rings = dots(plot.margin(linear, X, y, ax=new_axes()))[-1].get_offsets()
    assert len(rings) == ((2 * y - 1) * linear.decision_function(X) <= 1.001).sum()


@pytest.mark.parametrize("model", [svm.SVR(epsilon=0.3), svm.NuSVR(), svm.LinearSVR(epsilon=0.3)])
def test_rows_outside_the_tube_are_the_support_vectors(model):
    x, y = MOONS[0][:, :1], MOONS[0][:, 1]
    ax = plot.margin(model.fit(x, y), x, y, ax=new_axes())
    is_inside = ax.collections[0].get_paths()[0].contains_points(MOONS[0])
    assert abs((~is_inside).sum() - len(dots(ax)[-1].get_offsets())) <= 8
    assert 10 < is_inside.sum() < 70


def test_depth_curve_marks_the_best_depth():
    curve = inspection.depth_curve(DecisionTreeClassifier(random_state=0), *MOONS)
    ax = plot.depth_curve(curve, ax=new_axes())
    np.testing.assert_allclose(ax.lines[1].get_ydata(), curve.validation_scores.mean(axis=1))
    assert ax.lines[-1].get_xydata().tolist() == [[curve.best_depth, curve.validation_scores.mean(axis=1).max()]]


def test_confusion_has_actual_classes_down_the_side():
    for normalize, expected in ((None, ["1", "2", "0", "1"]), ("true", ["33%", "67%", "0%", "100%"])):
        ax = plot.confusion(list("aaab"), list("abbb"), normalize=normalize, ax=new_axes())
        assert [text.get_text() for text in ax.texts] == expected
        assert ax.texts[1].get_position() == (1, 0)


def test_long_names_keep_both_ends():
    assert shortened("a" * 50 + "z", 10) == "aaaaaa…aaz"
    assert shortened("line\nbreak") == "line break"


def test_bad_input():
    X, y = make_blobs(30, 3, random_state=0)
    tree = DecisionTreeClassifier().fit(*MOONS)
    with pytest.raises(ValueError, match="two columns"):
        plot.boundary(DecisionTreeClassifier().fit(X, y), X, y)
    with pytest.raises(ValueError, match="fitted to"):
        plot.margin(svm.SVC().fit(*MOONS), MOONS[0][:9], MOONS[1][:9])
    for draw in (plot.margin, plot.members, plot.rounds):
        with pytest.raises(TypeError, match="DecisionTreeClassifier"):
            draw(tree, *MOONS)
    with pytest.raises(TypeError, match="permutation_importance"):
        plot.importances(svm.SVC().fit(*MOONS))
