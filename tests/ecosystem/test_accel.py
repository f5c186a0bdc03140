import pickle
import subprocess
import sys

import joblib
import pytest
import sklearn.ensemble
import sklearn.naive_bayes
from sklearn.datasets import load_iris

import soop
from soop import accel

X, y = load_iris(return_X_y=True)


@pytest.fixture
def installed():
    accel.install()
    yield
    accel.uninstall()


def library_of(line, name):
    names = {}
    exec(line, names)
    return eval(name, names).__module__.partition(".")[0]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("from sklearn.svm import SVC", "SVC"),
        ("from sklearn.naive_bayes import *", "GaussianNB"),
        ("from sklearn import tree", "tree.export_text"),
        ("import sklearn.ensemble as models", "getattr(models, 'BaggingRegressor')"),
        ("import sklearn.naive_bayes", "getattr(sklearn.naive_bayes, 'BernoulliNB')"),
    ],
)
def test_every_way_to_import_gives_ours_until_it_is_undone(line, name, installed):
    assert library_of(line, name) == "soop"
    accel.uninstall()
    assert library_of(line, name) == "sklearn"


def test_libraries_keep_the_real_classes_unless_they_are_named(installed):
    code = compile("from sklearn.svm import SVC", "/somewhere/site-packages/tool/models.py", "exec")
    for packages, expected in (((), "sklearn"), (["tool"], "soop")):
        accel.install(packages)
        exec(code, names := {"__name__": "tool.models"})
        assert names["SVC"].__module__.startswith(expected)


def test_scikit_learns_own_code_and_the_export_still_work(installed):
    from sklearn.linear_model import RANSACRegressor

    assert type(RANSACRegressor(random_state=0).fit(X, y).estimator_).__module__.startswith("sklearn")
    copy = soop.to_sklearn(sklearn.ensemble.RandomForestClassifier(3).fit(X, y))
    assert type(copy).__module__.startswith("sklearn")


def test_pickles_keep_their_library():
    theirs = sklearn.naive_bayes.GaussianNB().fit(X, y)
    accel.install()
    try:
        ours = sklearn.naive_bayes.GaussianNB().fit(X, y)
        assert type(ours) is soop.naive_bayes.GaussianNB
        for model in (ours, theirs):
            assert type(pickle.loads(pickle.dumps(model))) is type(model)
    finally:
        accel.uninstall()


def test_joblib_workers_follow_even_if_they_were_started_earlier():
    def in_worker():
        from sklearn.svm import SVC

        return SVC.__module__.partition(".")[0]

    def libraries():
        return set(joblib.Parallel(2)(joblib.delayed(in_worker)() for _ in range(4)))

    assert libraries() == {"sklearn"}
    accel.install()
    try:
        assert libraries() == {"soop"}
    finally:
        accel.uninstall()
    assert libraries() == {"sklearn"}


def test_the_command_runs_a_script_as_python_would(tmp_path):
    (tmp_path / "beside.py").write_text("from sklearn.svm import SVC, l1_min_c")
    (tmp_path / "script.py").write_text("import sys, beside; print(__name__, sys.argv[1:], beside.SVC); sys.exit(3)")
    command = [sys.executable, "-m", "soop.accel", "--report", tmp_path / "script.py", "--report", "-m"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 3
    assert result.stdout.startswith("__main__ ['--report', '-m'] <class 'soop.")
    assert result.stderr == "Accelerated by soop:\n  sklearn.svm.SVC\nLeft to scikit-learn:\n  sklearn.svm.l1_min_c\n"


def test_the_notebook_extension():
    cell = "from sklearn.svm import SVC; print(SVC.__module__[:4])"
    cells = ["%load_ext soop.accel", cell, "%unload_ext soop.accel", cell]
    program = f"from IPython import InteractiveShell as Shell; list(map(Shell.instance().run_cell, {cells}))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["soop", "skle"]
