"""`soop inspect`."""

from argparse import Namespace

from soop.cli.console import clipped, say, say_table
from soop.cli.inputs import read_input
from soop.columns.arrow import Values, as_text, is_date, is_number, is_text
from soop.columns.formats import Format
from soop.columns.kinds import USED_KINDS
from soop.columns.spelling import listed


def run(arguments: Namespace) -> None:
    _, typed, _, columns = read_input(arguments)
    rows = [("column", "kind", "gaps", "reason", "examples")]
    for name, kind, reason, _ in columns:
        values = typed.table[name]
        rows.append(
            (clipped(name, 40), kind, f"{values.null_count:,}", reason + _style(typed.formats[name]), _examples(values))
        )
    say()
    say_table(rows, right={2})
    say()
    if left_out := [column.name for column in columns if column.kind not in USED_KINDS]:
        say(f"Left out of training: {listed(left_out, 20)}")
    say("To override a kind: --number, --category, --date, --text, --id or --drop COLUMN.")


def _style(format: Format) -> str:
    style = {"point": "", "comma": "decimal comma"}.get(format.style, format.style)
    return "".join(f", {part}" for part in (style, format.unit and f"in {format.unit}") if part)


def _examples(values: Values) -> str:
    if not (is_text(values) or is_number(values) or is_date(values)):
        return ""
    examples = as_text(values.drop_null()[:1000].unique()[:3]).to_pylist()
    return " | ".join(clipped(example, 20) for example in examples)
