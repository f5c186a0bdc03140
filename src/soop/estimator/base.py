"""The base class of every soop estimator."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning

import soop
from soop.estimator.parameters import Rule
from soop.runtime.arrays import Array
from soop.runtime.warning import warn_caller

# The page of the manual for each part of soop. The first prefix that matches an estimator's module decides.
_PAGES = {
    "soop.ensemble.boosting": "boosting",
    "soop.ensemble.forest": "trees",
    "soop.ensemble.isolation": "trees",
    "soop.ensemble": "ensembles",
    "soop.tree": "trees",
    "soop.svm.linear": "linear",
    "soop.svm": "svm",
    "soop.linear_model": "linear",
    "soop.naive_bayes": "naive-bayes",
    "soop": "search",
}


class PickleVersionWarning(InconsistentVersionWarning):
    """An estimator was pickled by another version of soop. Filters for scikit-learn's warning catch this one too."""

    def __str__(self) -> str:
        return (
            f"This {self.estimator_name} was pickled by soop {self.original_sklearn_version}, and this is soop "
            f"{self.current_sklearn_version}. It may fail or give wrong results. Open it with the version that wrote "
            "it and store it with soop.save, whose files open in every later version."
        )


class Estimator(BaseEstimator):
    """Adds to scikit-learn's base class a version in pickles, and a link to the manual in a notebook."""

    _rules: ClassVar[dict[str, Rule]]

    if TYPE_CHECKING:  # not at run time, where an annotation would make a model file require the field
        n_features_in_: int
        feature_names_in_: Array

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_soop_version": soop.__version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("_soop_version", "0.2.0 or earlier")) != soop.__version__:
            versions = {"current_sklearn_version": soop.__version__, "original_sklearn_version": version}
            warn_caller(PickleVersionWarning(estimator_name=type(self).__name__, **versions))
        super().__setstate__(state)

    def _get_doc_link(self) -> str:
        """Link to the manual that is installed with soop, or to the rendered one at ``SOOP_MANUAL_URL``."""
        module = next(kind.__module__ for kind in type(self).__mro__ if kind.__module__.startswith("soop."))
        page = next(page for prefix, page in _PAGES.items() if module.startswith(prefix))
        if site := os.environ.get("SOOP_MANUAL_URL"):
            return f"{site.rstrip('/')}/{page}.html"
        package = Path(soop.__file__).parent
        folder = package / "manual" if (package / "manual").is_dir() else package.parents[1] / "docs"  # a checkout
        return (folder / f"{page}.md").as_uri()
