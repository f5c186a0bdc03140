"""Renders the report as one HTML file that loads nothing else. The templates escape all text."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

import soop
from soop.auto.validation.assessment import RANDOM_SCOPE
from soop.auto.validation.metrics import METRICS
from soop.auto.validation.plan import LEAKS
from soop.columns.kinds import USED_KINDS
from soop.columns.spelling import counted
from soop.report import summaries
from soop.report.facts import RunFacts, TargetFacts
from soop.report.gathering import TargetFit, gather
from soop.report.parts import OptionalParts
from soop.tree.node_labels import class_colours, one_line

_MAX_CHAPTERS = 30  # further targets get only their line at the top


def make_report(run: RunFacts, fits: Sequence[TargetFit], parts: OptionalParts) -> str:
    return render(run, gather(fits, run.seconds, parts), parts)


def render(run: RunFacts, chapters: Sequence[TargetFacts], parts: OptionalParts) -> str:
    shown = chapters[:_MAX_CHAPTERS]
    pictures = [chapter.is_drawn and parts.make("The pictures", _draw, chapter, parts) for chapter in shown]
    left_out: dict[tuple[str, str], list[str]] = {}
    for column in run.columns:
        if column.kind not in USED_KINDS:
            left_out.setdefault((column.kind, column.reason), []).append(column.name)
    return (
        environment()
        .get_template("page.html")
        .render(
            run=run,
            chapters=chapters,
            shown=[(chapter, drawn or {}) for chapter, drawn in zip(shown, pictures, strict=True)],
            used=[column for column in run.columns if column.kind in USED_KINDS],
            left_out=left_out,
            suspects=list(dict.fromkeys(name for chapter in chapters for name in chapter.suspects)),
            has_leaks=any(reason.startswith(LEAKS) for _, reason in left_out),
            parts=parts,
            version=soop.__version__,
        )
    )


def _draw(chapter: TargetFacts, parts: OptionalParts) -> Mapping[str, Any]:
    from soop.report.pictures import draw  # an interrupted run does not wait for matplotlib to load

    return draw(chapter, parts)


def environment() -> Environment:
    templates = Environment(
        loader=PackageLoader("soop.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(summaries=summaries, metrics=METRICS, random_scope=RANDOM_SCOPE, colour=_colour)
    templates.filters.update(
        format_number=summaries.format_number, percent=summaries.percent, counted=counted, one_line=one_line
    )
    templates.filters["verdict"] = summaries.verdict
    templates.tests["known"] = lambda value: value == value
    return templates


def _colour(code: int, n_classes: int) -> str:
    return "#" + bytes((255 * class_colours(n_classes)[code]).round().astype("uint8")).hex()
