"""The page: one file that asks for nothing else, from a template that escapes whatever it is given."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import soop
from soop.auto.validation.metrics import METRICS
from soop.columns.kinds import USED_KINDS
from soop.columns.spelling import counted
from soop.report import summaries
from soop.report.attempts import Attempts
from soop.report.facts import Chapter, Run
from soop.tree.node_labels import class_colours, one_line

_MOST_CHAPTERS = 30  # further targets get only their line at the top


def render(run: Run, chapters: Sequence[Chapter], attempts: Attempts) -> str:
    shown = chapters[:_MOST_CHAPTERS]
    pictures = [chapter.is_drawn and attempts.make("The pictures", _draw, chapter, attempts) for chapter in shown]
    left_out: dict[tuple[str, str], list[str]] = {}
    for name, kind, reason, _ in run.columns:
        if kind not in USED_KINDS:
            left_out.setdefault((kind, reason), []).append(name)
    return (
        _environment()
        .get_template("page.html")
        .render(
            run=run,
            chapters=chapters,
            shown=[(chapter, drawn or {}) for chapter, drawn in zip(shown, pictures, strict=True)],
            used=[column for column in run.columns if column.kind in USED_KINDS],
            left_out=left_out,
            suspects=list(dict.fromkeys(name for chapter in chapters for name in chapter.suspects)),
            attempts=attempts,
            version=soop.__version__,
        )
    )


def _draw(chapter: Chapter, attempts: Attempts) -> Mapping[str, Any]:
    from soop.report.pictures import draw  # an interrupted run does not wait for matplotlib to load

    return draw(chapter, attempts)


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("soop.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(summaries=summaries, metrics=METRICS, colour=_colour)
    environment.filters.update(amount=summaries.amount, percent=summaries.percent, counted=counted, one_line=one_line)
    environment.filters["verdict"] = summaries.verdict
    environment.tests["known"] = lambda value: value == value
    return environment


def _colour(code: int, n_classes: int) -> str:
    return "#" + bytes((255 * class_colours(n_classes)[code]).round().astype("uint8")).hex()
