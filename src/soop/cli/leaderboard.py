"""The leaderboard, printed and as a table to write."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from soop.auto.metrics import METRICS
from soop.auto.table_model import Predictor
from soop.cli.console import figure, say, say_table
from soop.columns.arrow import arrow_table


def say_leaderboard(predictor: Predictor) -> None:
    model = predictor.model
    first, *others = (METRICS[name].title for name in model.standings_[0].scores)
    rows = [["model", first, "spread", *others, "seconds", ""]]
    for name, _, scores, spread, seconds, note in model.standings_:
        deciding, *rest = map(figure, scores.values())
        rows.append([name, deciding, figure(spread), *rest, f"{seconds:.1f}", note])
    say()
    say_table(rows, right=range(1, len(rows[0]) - 1))
    say()
    score = next(standing.scores[model.metric_] for standing in model.standings_ if standing.model == model.best_name_)
    say(f"Chose {model.best_name_}, with {first} {figure(score)} in {model.n_folds_}-fold cross-validation.")
    say("The same folds chose it, so new rows may score a little worse.")


def leaderboard_table(predictors: Sequence[Predictor]) -> pa.Table:
    frame = pd.concat(predictor.model.leaderboard_.assign(target=predictor.target) for predictor in predictors)
    return arrow_table(frame.round({"seconds": 3})[["target", *frame.columns.drop("target")]])
