"""What a notebook shows of a run: its scores with the head of its leaderboard, or its whole report."""

from collections.abc import Sequence
from html import escape

from soop.auto.table_model import Predictor
from soop.report.page import environment
from soop.report.summaries import count_trials, leading_rows


class Page(str):
    """An HTML page. A notebook shows it in a frame, which keeps its styles apart from the notebook's."""

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self)}" style="width: 100%; height: 80vh; border: 0"></iframe>'


def run_html(predictors: Sequence[Predictor]) -> str:
    models = [(each.target, each.model, leading_rows(each.model), count_trials(each.model)) for each in predictors]
    return environment().get_template("notebook.html").render(models=models)
