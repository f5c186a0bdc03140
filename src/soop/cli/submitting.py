"""What goes into `submission.csv`: labels, probabilities or numbers."""

from argparse import Namespace

import pyarrow as pa

from soop.auto.table_model import TableModel
from soop.auto.validation.metrics import METRICS
from soop.cli.console import say
from soop.columns.arrow import Values
from soop.runtime.arrays import FloatTable
from soop.tables.submission import Submission


def wants_probabilities(arguments: Namespace, submission: Submission, target: str, labels: list[str] | None) -> bool:
    """Decide it, and say what was decided and why."""
    if labels is None:
        if arguments.submit:
            raise ValueError(f"--submit needs a target with classes, and {target!r} is taken for amounts; see --task")
        return False
    by_class = len(submission.slots[target]) > 1
    if arguments.submit:
        wanted, why = arguments.submit == "probabilities", "as asked"
    elif submission.asks_for_probabilities(target, labels):
        wanted, why = True, "as the sample does (--submit overrides this)"
    elif arguments.metric and METRICS[arguments.metric].needs_probabilities and len(labels) == 2:
        wanted, why = True, f"as {METRICS[arguments.metric].title} needs (--submit overrides this)"
    else:
        wanted, why = False, "since nothing calls for probabilities (--submit overrides this)"
    if wanted and not by_class and len(labels) > 2:
        raise ValueError(f"the sample has one column for the {len(labels)} classes of {target!r}; give --submit labels")
    positive = labels[1] if arguments.positive is None else arguments.positive
    what = "labels" if not wanted else "each class's probability" if by_class else f"the probability of {positive!r}"
    say(f"For {target!r} the submission holds {what}, {why}")
    return wanted


def fill_submission(
    submission: Submission, model: TableModel, scores: list[FloatTable], probabilities: dict[str, bool]
) -> dict[str, Values]:
    """The answers for each row of the test file, by column of the sample."""
    answers = {}
    for predictor, scored in zip(model.predictors_, scores, strict=True):
        slots, wanted = submission.slots[predictor.target], probabilities[predictor.target]
        decision = predictor.decision()
        if len(slots) == 1:
            answers[slots[0]] = pa.array(scored[:, decision.positive]) if wanted else predictor.answers(scored)
        else:
            for index, slot in enumerate(slots):
                answers[slot] = pa.array(
                    scored[:, index] if wanted else (decision.classes(scored) == index).astype(int)
                )
    return answers
