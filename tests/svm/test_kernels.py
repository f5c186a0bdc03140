"""The Laplacian kernel, and the recipe for adding a kernel."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as libsvm
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel

import soop
from soop import svm
from soop.model.svm.kernels import KERNELS, KernelFunction
from tests.svm.reference import classes, dense, sparse_classes

pytestmark = pytest.mark.filterwarnings("error")


def decisions(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def with_unix_times(n_rows):
    X, y = sparse_classes(n_rows)
    times = (np.arange(n_rows) % 3 == 0) * (1.7e9 + np.arange(n_rows) % 5)
    return sparse.hstack([X, times[:, None]], format="csr"), y


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR"])
@pytest.mark.parametrize(
    "data",
    [classes(150, n_classes=3), classes(650), classes(200, 130), sparse_classes(650), with_unix_times(300)],
    ids=["small", "float32", "wide", "sparse", "huge values"],
)
def test_the_laplacian_kernel_gives_the_model_of_its_precomputed_matrix(name, data):
    X, y = data
    gram = laplacian_kernel(dense(X), gamma=0.05)
    expected = getattr(libsvm, name)(kernel="precomputed", tol=1e-7).fit(gram, y)
    model = getattr(svm, name)(kernel="laplacian", gamma=0.05, tol=1e-7).fit(X, y)
    assert_allclose(decisions(model, X), decisions(expected, gram), atol=1e-4)
    assert_allclose(model.predict(X), expected.predict(gram), atol=1e-4)


def test_a_laplacian_model_is_saved_and_converted(tmp_path):
    X, y = classes(100, n_classes=3)
    model = svm.SVC(kernel="laplacian").fit(X, y)
    soop.save(model, tmp_path / "model.soop")
    assert_array_equal(soop.load(tmp_path / "model.soop").decision_function(-X), model.decision_function(-X))
    assert_allclose(soop.to_sklearn(model).decision_function(-X), model.decision_function(-X))


def test_the_documented_recipe_adds_a_kernel(request, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "svm.md").read_text("utf-8")
    recipe = re.search(r"## Adding a kernel.*?```python\n(.*?)```", page, re.DOTALL)[1]
    request.addfinalizer(lambda: KERNELS.pop("chi2"))
    exec(recipe, {"__name__": "__main__"})
    X, y = sparse_classes(620)
    gram = chi2_kernel(dense(X), gamma=0.1)
    expected = svm.SVC(kernel="precomputed", tol=1e-7).fit(gram, y).decision_function(gram)
    for form in (X, dense(X)):
        model = svm.SVC(kernel="chi2", gamma=0.1, tol=1e-7).fit(form, y)
        assert_allclose(model.decision_function(form), expected, atol=1e-5)
        assert_array_equal(model.predict(form), expected > 0)
    soop.save(model, tmp_path / "model.soop")
    assert_array_equal(soop.load(tmp_path / "model.soop").predict(form), expected > 0)


def test_a_kernel_in_plain_python_is_told_to_use_inline():
    with pytest.raises(TypeError, match=r"Plain\.term must be decorated"):
        type("Plain", (KernelFunction,), {"term": lambda self, x, z: x * z})
