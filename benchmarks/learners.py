"""Every public estimator by name, from soop or from scikit-learn."""

from importlib import import_module
from typing import Any

from soop.lazy_imports import own_names

PACKAGES = ("tree", "ensemble", "svm", "linear_model", "naive_bayes")
HOMES = {
    name: package
    for package in PACKAGES
    for name in sorted(own_names(f"soop.{package}"))
    if name[0].isupper() and not name.startswith("Base")
}
UNSUPERVISED = ("IsolationForest", "RandomTreesEmbedding", "OneClassSVM")
KERNEL_MACHINES = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")


def learner(library: str, name: str, **parameters: Any) -> Any:
    """`library` is "soop" or "sklearn". A name given as `estimator` stands for that library's learner."""
    if isinstance(parameters.get("estimator"), str):
        parameters["estimator"] = learner(library, parameters["estimator"])
    if name.startswith(("Voting", "Stacking")):
        kind = name.removeprefix("Voting").removeprefix("Stacking")
        linear = "LogisticRegression" if kind == "Classifier" else "Ridge"
        tree = learner(library, f"DecisionTree{kind}", max_depth=6)
        parameters["estimators"] = [("tree", tree), ("linear", learner(library, linear))]
    model = getattr(import_module(f"{library}.{HOMES[name]}"), name)(**parameters)
    return set_if_taken(model, random_state=0)


def set_if_taken(model: Any, **parameters: Any) -> Any:
    taken = model.get_params(deep=False)
    return model.set_params(**{name: value for name, value in parameters.items() if name in taken})


def shorten(model: Any, n_members: int) -> Any:
    """Fewer trees or rounds, which changes the time of either library in proportion."""
    if type(model).__name__.startswith("Hist"):
        return model.set_params(max_iter=5 * n_members)
    return set_if_taken(model, n_estimators=n_members)
