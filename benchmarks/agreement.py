"""Every estimator beside scikit-learn's, on every table, in the forms in which users pass them.

    python -m benchmarks.agreement FOLDER [--only PATTERN] [--rows 2000]

It lists the cases where soop refuses what scikit-learn takes, scores materially worse on the test rows, or, for a
learner that draws no random numbers, predicts otherwise. `--only` is matched against "table form estimator".
"""

import argparse
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.model_selection import train_test_split

from benchmarks.data import Data, Tables
from benchmarks.learners import HOMES, UNSUPERVISED, learner, set_if_taken, shorten

MATERIAL = 0.02  # of accuracy or R², or of the predictions that differ
_N_SPLITS = 10  # a learner that looks worse is judged by its mean over this many other splits and seeds
_RANDOMISED = ("tree", "ensemble")
_N_MEMBERS = 10
_MAX_COLUMNS = 150
_MAX_CATEGORIES = 60  # rarer ones share an indicator, as users arrange for high-cardinality columns


class Form(NamedTuple):
    name: str
    X: pd.DataFrame
    encoded: pd.DataFrame | None = None  # for scikit-learn, where it refuses the text or missing values of `X`
    class_weight: str | None = None
    is_weighted: bool = False


class Outcome(NamedTuple):
    score: float
    predictions: Any
    has_converged: bool


def forms(frame: pd.DataFrame) -> Iterator[Form]:
    text = frame.select_dtypes(exclude=["number", "bool"])
    # Codes in order of appearance. Sorted codes would tell scikit-learn the spelling of categories that it never saw.
    ordinal = frame.assign(**{name: pd.factorize(text[name])[0] for name in text}).astype(float)
    ordinal = ordinal.fillna(ordinal.median()).fillna(0)
    common = {
        name: text[name].where(text[name].isin(text[name].value_counts().index[:_MAX_CATEGORIES])) for name in text
    }
    dummies = pd.get_dummies(ordinal.assign(**common), columns=list(text))
    scaled = (dummies - dummies.mean()).astype(float) / dummies.std().replace(0, 1)
    yield Form("raw", frame, ordinal)
    yield Form("astype(str)", frame.astype(str), ordinal)
    yield Form("get_dummies", dummies)
    yield Form("scaled", scaled)
    yield Form("class_weight", scaled, class_weight="balanced")
    yield Form("sample_weight", dummies if len(text.columns) else scaled, is_weighted=True)


def attempt(library: str, name: str, form: Form, X: Any, y: Any, seed: int = 0) -> Outcome | Exception:
    """Fit and score on the split of this seed, or return the error with which the library refuses the table."""
    data = Data(*train_test_split(X, y, test_size=0.2, random_state=seed))
    model = set_if_taken(shorten(learner(library, name), _N_MEMBERS), random_state=seed, class_weight=form.class_weight)
    weights = {"sample_weight": np.random.default_rng(0).lognormal(size=len(data.y))} if form.is_weighted else {}
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            predictions = model.fit(data.X, data.y, **weights).predict(data.X_test)
        except (ValueError, TypeError, IndexError) as error:
            return error
    metric = balanced_accuracy_score if form.class_weight else accuracy_score if is_classifier(model) else r2_score
    has_converged = not any(issubclass(warning.category, ConvergenceWarning) for warning in caught or ())
    return Outcome(metric(data.y_test, predictions), predictions, has_converged)


def compare(name: str, form: Form, y: Any) -> tuple[str, str]:
    """Return the verdict, and the figures behind it."""
    ours, theirs = (attempt(library, name, form, form.X, y) for library in ("soop", "sklearn"))
    if isinstance(ours, Exception):
        return ("both refuse", "") if isinstance(theirs, Exception) else ("REFUSED", f"{ours!s:.150}")
    their_X = form.X
    if isinstance(theirs, Exception) and form.encoded is not None:
        theirs = attempt("sklearn", name, form, their_X := form.encoded, y)
    if isinstance(theirs, Exception):
        return "only soop accepts", ""
    if is_worse(ours.score, theirs.score):
        pairs = (("soop", form.X), ("sklearn", their_X))
        runs = [[attempt(library, name, form, X, y, seed) for library, X in pairs] for seed in range(1, 1 + _N_SPLITS)]
        scores = np.array(
            [[one.score for one in pair] for pair in runs if all(isinstance(one, Outcome) for one in pair)]
        )
        (ours_mean, theirs_mean), differences = scores.mean(axis=0), scores[:, 1] - scores[:, 0]
        if is_worse(ours_mean, theirs_mean) and differences.mean() > differences.std() / np.sqrt(len(scores)):
            note = "" if theirs.has_converged else ", which did not converge"
            return (
                "WORSE",
                f"soop {ours_mean:.3f}, scikit-learn {theirs_mean:.3f}{note} (means of {len(scores)} splits)",
            )
    if HOMES[name] in _RANDOMISED or their_X is not form.X or not theirs.has_converged:
        return "as good", ""
    tolerance = MATERIAL * np.std(y) if y.dtype.kind == "f" else 0
    differing = np.mean(np.abs(ours.predictions - theirs.predictions) > tolerance)
    figures = f"soop {ours.score:.3f}, scikit-learn {theirs.score:.3f}; {differing:.0%} of the predictions differ"
    return "DIFFERENT" if differing > MATERIAL else "same", figures


def is_worse(ours: float, theirs: float) -> bool:
    return theirs - ours > MATERIAL * max(1, abs(theirs))


def cases(tables: Tables, n_rows: int) -> Iterator[tuple[str, str, Form, Any]]:
    for table in tables.catalog():
        frame, y = tables.frame(table)
        rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
        for form in forms(frame.iloc[rows, :_MAX_COLUMNS]):
            for name in HOMES:
                model = learner("soop", name)
                takes_form = not form.class_weight or "class_weight" in model.get_params()
                if name not in UNSUPERVISED and takes_form and is_classifier(model) == (y.dtype.kind != "f"):
                    yield f"{table} {form.name} {name}", name, form, y[rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", metavar="PATTERN")
    parser.add_argument("--rows", type=int, default=2000, help="how many rows of each table to use")
    arguments = parser.parse_args()
    verdicts = Counter[str]()
    for label, name, form, y in cases(Tables(arguments.folder), arguments.rows):
        if re.search(arguments.only, label):
            verdict, figures = compare(name, form, y)
            verdicts[verdict] += 1
            if verdict.isupper():
                print(f"{verdict} {label}: {figures}", flush=True)
    print(", ".join(f"{count} {verdict.lower()}" for verdict, count in verdicts.most_common()))


if __name__ == "__main__":
    main()
