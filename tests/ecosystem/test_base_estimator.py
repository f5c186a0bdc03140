import io
import pickle
from dataclasses import is_dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import joblib
import pytest
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils import estimator_html_repr

import soop
from soop.tree import DecisionTreeRegressor
from tests.faults.learners import ALL, SEARCHES, counts, make

each = pytest.mark.parametrize("name", sorted(ALL | SEARCHES))


@each
@pytest.mark.filterwarnings("error::sklearn.exceptions.InconsistentVersionWarning")
def test_only_a_pickle_from_another_version_warns(name, monkeypatch):
    pickled = pickle.dumps(make(name).fit(*counts(60)))
    assert not hasattr(pickle.loads(pickled), "_soop_version")
    written = soop.__version__
    monkeypatch.setattr(soop, "__version__", "99.0")
    with pytest.warns(InconsistentVersionWarning, match=f"pickled by soop {written}, and this is soop 99.0"):
        pickle.loads(pickled)


@pytest.mark.parametrize("library", [pickle, joblib])
def test_a_pickle_that_names_a_module_which_has_moved_says_why_it_fails(library):
    with pytest.raises(ModuleNotFoundError, match="another version of soop"):
        library.load(io.BytesIO(b"csoop.ensemble.forests\nRandomForestClassifier\n."))


@each
def test_the_notebook_repr_links_to_the_page_about_the_estimator(name, monkeypatch):
    link = (model := make(name))._get_doc_link()
    assert link in estimator_html_repr(model)
    page = Path(url2pathname(urlsplit(link).path))
    assert name.removesuffix("Classifier").removesuffix("Regressor") in page.read_text("utf-8")
    monkeypatch.setenv("SOOP_MANUAL_URL", "https://example.org/soop/")
    assert model._get_doc_link() == f"https://example.org/soop/{page.stem}.html"


@each
def test_no_estimator_is_a_dataclass_which_libraries_would_identify_by_its_parameters(name):
    assert not is_dataclass(make(name))


def test_dask_tells_apart_two_fits_with_the_same_parameters():
    dask = pytest.importorskip("dask")
    models = [DecisionTreeRegressor().fit([[0]], [target]) for target in (1, 2)]
    predict = dask.delayed(DecisionTreeRegressor.predict, pure=True)
    assert dask.compute(*(predict(model, [[0]])[0] for model in models), scheduler="synchronous") == (1, 2)


def test_a_mistyped_import_is_not_blamed_on_a_pickle():
    with pytest.raises(ModuleNotFoundError, match="No module named"):
        exec("import soop.forests\njson.loads('1')")
