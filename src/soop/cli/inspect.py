"""`soop inspect`."""

from argparse import Namespace

import numpy as np

from soop.cli.console import clipped, say, say_table
from soop.cli.inputs import Input, read_input
from soop.cli.quoting import training_command
from soop.columns.arrow import Values, as_text, is_date, is_number, is_text
from soop.columns.formats import Format
from soop.columns.kinds import USED_KINDS
from soop.columns.spelling import listed
from soop.tables.reading import naming


def run(arguments: Namespace) -> None:
    given = read_input(arguments)
    judged = {name: (kind, reason) for name, kind, reason, _ in given.columns}
    judged |= {name: ("target", _task(given, name)) for name in given.targets}
    rows = [("column", "kind", "gaps", "reason", "examples")]
    for name, format in given.typed.formats.items():
        values, (kind, reason) = given.typed.table[name], judged[name]
        rows.append(
            (clipped(name, 40), kind, f"{values.null_count:,}", reason + _style(values, format), _examples(values))
        )
    say()
    say_table(rows, right={2})
    say()
    if left_out := [column.name for column in given.columns if column.kind not in USED_KINDS]:
        say(f"Left out of training: {listed(left_out, 20)}")
    say("To override a kind: --number, --category, --date, --text, --id or --drop COLUMN.")
    say(f"Next: {training_command(arguments)}{'' if arguments.target else ' --target COLUMN'}")


def _task(given: Input, name: str) -> str:
    from soop.auto.targets import read_target  # which loads scikit-learn

    with naming(given.cells.source):
        target = read_target(given.cells, name, given.typed.table[name], None)
    return f"{'regression' if target.labels is None else 'classification'}, {target.reason}"


def _style(values: Values, format: Format) -> str:
    style = {"point": "", "comma": "decimal comma" * (values.type != "int64")}.get(format.style, format.style)
    return "".join(f", {part}" for part in (style, format.unit and f"in {format.unit}") if part)


def _examples(values: Values) -> str:
    """From the top, and from further down if the top is all alike."""
    if not (is_text(values) or is_number(values) or is_date(values)):
        return ""
    present = values.drop_null()
    rows = np.r_[: min(len(present), 20), : len(present) : len(present) // 1000 + 1]
    return " | ".join(clipped(example, 20) for example in as_text(present.take(rows).unique()[:3]).to_pylist())
