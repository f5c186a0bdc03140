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

from benchmarks.data import Data, Tables, split
from benchmarks.learners import HOMES, learner, set_if_taken, shorten

MATERIAL = 0.02  # of accuracy or R², or of the predictions that differ
_N_SEEDS = 8  # a randomised learner that looks worse is judged by its mean over this many seeds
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
    ordinal = frame.assign(**{name: pd.factorize(text[name], sort=True)[0] for name in text}).astype(float)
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


def run(library: str, name: str, form: Form, data: Data, seed: int) -> Outcome:
    model = set_if_taken(shorten(learner(library, name), _N_MEMBERS), random_state=seed, class_weight=form.class_weight)
    weights = {"sample_weight": np.random.default_rng(0).lognormal(size=len(data.y))} if form.is_weighted else {}
    with warnings.catch_warnings(record=True, action="always") as caught:
        predictions = model.fit(data.X, data.y, **weights).predict(data.X_test)
    metric = balanced_accuracy_score if form.class_weight else accuracy_score if is_classifier(model) else r2_score
    has_converged = not any(issubclass(warning.category, ConvergenceWarning) for warning in caught or ())
    return Outcome(metric(data.y_test, predictions), predictions, has_converged)


def compare(name: str, form: Form, y: Any) -> tuple[str, str]:
    """Return the verdict, and the figures behind it."""
    ours_data = theirs_data = split(form.X, y)
    refusal = ours = theirs = None
    try:
        ours = run("soop", name, form, ours_data, 0)
    except (ValueError, TypeError) as error:
        refusal = error
    try:
        theirs = run("sklearn", name, form, theirs_data, 0)
    except (ValueError, TypeError, IndexError):
        if ours is None or form.encoded is None:
            return ("both refuse" if ours is None else "only soop accepts"), ""
        theirs_data = split(form.encoded, y)
        try:
            theirs = run("sklearn", name, form, theirs_data, 0)
        except (ValueError, IndexError):
            return "only soop accepts", ""
    if ours is None:
        return "REFUSED", f"{refusal!s:.150}"
    scores = np.array([[ours.score, theirs.score]])
    is_randomised = HOMES[name] in ("tree", "ensemble")
    if is_randomised and ours.score < theirs.score - MATERIAL:
        pairs = (("soop", ours_data), ("sklearn", theirs_data))
        scores = np.array([[run(own, name, form, data, seed).score for own, data in pairs] for seed in range(_N_SEEDS)])
    ours_mean, theirs_mean = scores.mean(axis=0)
    figures = f"soop {ours_mean:.3f}, scikit-learn {theirs_mean:.3f}"
    standard_error = np.sqrt(scores.var(axis=0).sum() / len(scores))
    if theirs_mean - ours_mean > max(MATERIAL * max(1, abs(theirs_mean)), 2 * standard_error):
        return "WORSE", figures + ("" if theirs.has_converged else ", which did not converge")
    if is_randomised or theirs_data is not ours_data or not theirs.has_converged:
        return "as good", figures
    tolerance = MATERIAL * np.std(y) if y.dtype.kind == "f" else 0
    differing = np.mean(np.abs(ours.predictions - theirs.predictions) > tolerance)
    return ("DIFFERENT" if differing > MATERIAL else "same"), f"{figures}; {differing:.0%} of the predictions differ"


def cases(tables: Tables, n_rows: int) -> Iterator[tuple[str, str, Form, Any]]:
    for table in tables.catalog():
        frame, y = tables.frame(table)
        rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
        for form in forms(frame.iloc[rows, :_MAX_COLUMNS]):
            for name in HOMES:
                model = learner("soop", name)
                takes_form = not form.class_weight or "class_weight" in model.get_params()
                if takes_form and is_classifier(model) == (y.dtype.kind != "f"):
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
