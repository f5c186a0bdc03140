"""report.html."""

from collections.abc import Sequence
from pathlib import Path

from soop.auto.dataset import FitInputs
from soop.auto.table_model import Predictor
from soop.cli.console import say_notes
from soop.report.attempts import Attempts
from soop.report.facts import Run
from soop.report.gathering import gather
from soop.report.page import render


def write_report(path: Path, run: Run, fits: Sequence[tuple[Predictor, FitInputs]]) -> None:
    """Whatever goes wrong, Ctrl-C included, costs at most the report."""
    parts, whole = Attempts(interrupted=any(predictor.model.interrupted_ for predictor, _ in fits)), Attempts()

    def write() -> int:
        return path.write_text(render(run, gather(fits, run.seconds, parts), parts), "utf-8", "replace")

    if not whole.make("the report", write):
        path.unlink(missing_ok=True)
    say_notes(path.name, parts.failures + whole.failures)
