"""`soop.inspect_table`."""

from typing import Any

import numpy as np
import pandas as pd

from soop.columns.arrow import Values, as_text, is_date, is_number, is_text
from soop.columns.formats import Format
from soop.columns.kinds import USED_KINDS
from soop.columns.spelling import listed
from soop.estimator.docstrings import shared_docs
from soop.runs.commands import training_command
from soop.runs.inputs import TrainingTable, read_training_table
from soop.runs.log import Log, truncate
from soop.runs.options import SHARED_DOCS, Columns, TrainOptions
from soop.tables.reading import naming

_HEADER = ("column", "kind", "missing", "reason", "examples")


@shared_docs(SHARED_DOCS)
def inspect_table(
    table: Any,
    target: Columns = (),
    *,
    drop: Columns = (),
    id: Columns = (),
    number: Columns = (),
    category: Columns = (),
    date: Columns = (),
    text: Columns = (),
    verbose: bool = False,
    **reading: Any,
) -> pd.DataFrame:
    """Show how `soop.train` would read a table and treat each of its columns.

    This is the function behind ``soop inspect``.

    Parameters
    ----------
    $table
    target : str or list of str, default=()
        Columns to describe as targets, with the task that each makes.
    $drop
    $id
    $number
    $category
    $date
    $text
    $verbose
    **reading : dict
        The options of `soop.read_table`, such as ``encoding`` or ``na``.

    Returns
    -------
    pandas.DataFrame
        For each column, its ``kind``, the number of ``missing`` values, the ``reason`` for the kind and a few
        ``examples``. The index has the names of the columns.

    Examples
    --------
    >>> import pandas as pd
    >>> import soop
    >>> frame = pd.DataFrame({"price": [1.5, 2.0, None], "city": ["Seoul", "Busan", "Seoul"]})
    >>> soop.inspect_table(frame)["kind"].to_dict()
    {'price': 'number', 'city': 'category'}
    """
    options, log = TrainOptions.from_arguments(locals()), Log(verbose)
    read = read_training_table(options, log)
    kinds = {column.name: (column.kind, column.reason) for column in read.columns}
    kinds |= {name: ("target", _describe_task(read, name)) for name in read.targets}
    rows = []
    for name, format in read.typed.formats.items():
        values, (kind, reason) = read.typed.table[name], kinds[name]
        rows.append((name, kind, values.null_count, reason + _describe_format(values, format), _examples(values)))
    log.info("")
    log.table([_HEADER, *((truncate(name, 40), kind, f"{n:,}", *rest) for name, kind, n, *rest in rows)], {2})
    log.info("")
    if left_out := [column.name for column in read.columns if column.kind not in USED_KINDS]:
        log.info(f"Left out of training: {listed(left_out, 20)}")
    log.info("To override a kind: --number, --category, --date, --text, --id or --drop COLUMN.")
    log.info(f"Next: {training_command(options)}{'' if options.target else ' --target COLUMN'}")
    return pd.DataFrame(rows, columns=_HEADER).set_index("column")


def _describe_task(table: TrainingTable, name: str) -> str:
    from soop.auto.targets import read_target  # this loads the learners, which only a target needs

    with naming(table.cells.source):
        target = read_target(table.cells, name, table.typed.table[name], None)
    return f"{target.task()}, {target.reason}"


def _describe_format(values: Values, format: Format) -> str:
    style = {"point": "", "comma": "" if values.type == "int64" else "decimal comma"}.get(format.style, format.style)
    return "".join(f", {part}" for part in (style, format.unit and f"in {format.unit}") if part)


def _examples(values: Values) -> str:
    """Give three distinct values from the first rows, or from further down if those are all alike."""
    if not (is_text(values) or is_number(values) or is_date(values)):
        return ""
    present = values.drop_null()
    rows = np.r_[: min(len(present), 20), : len(present) : len(present) // 1000 + 1]
    return " | ".join(truncate(example, 20) for example in as_text(present.take(rows).unique()[:3]).to_pylist())
